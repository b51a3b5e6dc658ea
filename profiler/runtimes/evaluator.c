/*
 * In a stripped binary, a cold part has unwind rules of its own and no name. It is known by two
 * things: it begins with a frame already built, and the main part jumps into it.
 */
#include "profiler/runtimes/evaluator.h"

#include "profiler/runtimes/chain_memory.h"

#define MAX_EVALUATOR_SIZE (4 << 20)
/* The code is searched without decoding it, so one or two hits can be chance. */
#define LEAST_JUMPS 3
#define JMP_REL32 0xe9
#define TWO_BYTE_OPCODE 0x0f
#define JCC_REL32 0x80

static void note_entry_rule(void *is_entry, const struct unspool_row *row)
{
	*(bool *)is_entry = g_str_has_prefix(row->rule, "cfa=rsp+8 ");
}

static bool is_called(struct unspool_image *image, const struct unspool_function *function)
{
	bool is_entry = true;

	unspool_image_rows(image, UNSPOOL_METHOD_CFI, function->start, function->start + 1,
			   note_entry_rule, &is_entry);
	return is_entry;
}

static void add_part(struct evaluator *evaluator, const struct unspool_function *function)
{
	if (evaluator->count < MAX_EVALUATOR_PARTS)
		evaluator->parts[evaluator->count++] =
			(struct event_range){ function->start, function->end - function->start };
}

static void add_cold_parts(struct evaluator *evaluator, struct unspool_image *image,
			   const uint8_t *code, struct event_range main)
{
	g_autoptr(GHashTable) jumps = g_hash_table_new(NULL, NULL);

	for (size_t at = 1; at + 5 <= main.size; at++) {
		uint64_t target = main.address + at + 5 + (uint64_t)(int32_t)int_at(code, at + 1);
		struct unspool_function function = { .size = sizeof(function) };
		gpointer key;
		guint count;

		if ((code[at] != JMP_REL32 &&
		     (code[at - 1] != TWO_BYTE_OPCODE || (code[at] & 0xf0) != JCC_REL32)) ||
		    evaluator_holds(evaluator, target) ||
		    unspool_image_function(image, target, &function) != UNSPOOL_OK)
			continue;
		key = GSIZE_TO_POINTER(function.start);
		count = GPOINTER_TO_UINT(g_hash_table_lookup(jumps, key)) + 1;
		g_hash_table_insert(jumps, key, GUINT_TO_POINTER(count));
		if (count == LEAST_JUMPS && !is_called(image, &function))
			add_part(evaluator, &function);
	}
}

void evaluator_find(struct evaluator *evaluator, const struct binary *binary, uint64_t address)
{
	struct unspool_function function = { .size = sizeof(function) };
	g_autofree uint8_t *code = NULL;
	struct elf_file file;

	if (unspool_image_function(binary->image, address, &function) != UNSPOOL_OK ||
	    function.end - function.start > MAX_EVALUATOR_SIZE ||
	    !is_called(binary->image, &function))
		return;
	add_part(evaluator, &function);
	code = g_malloc(evaluator->parts[0].size);
	if (elf_file_open(&file, binary_reopen(binary)) &&
	    elf_file_read(&file, function.start, code, evaluator->parts[0].size))
		add_cold_parts(evaluator, binary->image, code, evaluator->parts[0]);
	elf_file_close(&file);
}
