/* The library's parsers, and its walk. */
#include "tests/fuzz/fuzz.h"
#include "unwind/image/image.h"
#include "unwind/image/lookup.h"
#include "unwind/sources/cfi/expression.h"

#define CODE UINT64_C(0x1000)
#define CODE_END UINT64_C(0x1080)
#define TABLE UINT64_C(0x4000)
#define STACK UINT64_C(0x8000)
#define STACK_WORDS 64

static const struct unspool_arch *arch_of(uint8_t byte)
{
	const struct unspool_arch *const all[] = { &arch_x86_64, &arch_i386, &arch_aarch64,
						   &arch_arm, &arch_ppc };

	return all[byte % ARRAY_SIZE(all)];
}

static void ignore_row(void *context __attribute__((unused)), const struct unspool_row *row)
{
	if (row->end <= row->start)
		abort();
}

static void ignore_source(void *context __attribute__((unused)),
			  const struct unspool_source *source __attribute__((unused)))
{
}

static void explore(struct unspool_image *image, enum unspool_method method, uint64_t start,
		    uint64_t end)
{
	struct unspool_function function = { .size = sizeof(function) };

	if (!image)
		return;
	unspool_image_rows(image, method, start, end, ignore_row, NULL);
	for (int i = 0; i < 3 && unspool_image_next_function(image, start, &function) == UNSPOOL_OK;
	     i++, start = function.end) {
		unspool_image_source(image, (function.start + function.end) / 2, ignore_source,
				     NULL);
		if (method != UNSPOOL_METHOD_CFI)
			image_prologue_end(image, function.start,
					   MIN(function.end, function.start + 256));
	}
	unspool_image_unref(image);
}

/* The first byte picks the architecture, and the rest lies at TABLE. */
static struct unspool_image *image_with_table(const uint8_t *bytes, size_t size)
{
	return size < 2 ? NULL
			: image_without_file(arch_of(bytes[0]), CODE, CODE_END,
					     &(struct unspool_range){ TABLE, size - 1, bytes + 1 });
}

static void fuzz_cfi(const uint8_t *bytes, size_t size)
{
	struct unspool_image *image = image_with_table(bytes, size);

	if (image && bytes[0] & 0x80) {
		image->object.sections.eh_frame_hdr = TABLE;
	} else if (image) {
		image->object.sections.eh_frame = TABLE;
		image->object.sections.eh_frame_size = size - 1;
	}
	explore(image, UNSPOOL_METHOD_CFI, CODE, CODE_END);
}

static void fuzz_sframe(const uint8_t *bytes, size_t size)
{
	struct unspool_image *image = image_with_table(bytes, size);

	if (image)
		image->object.sections.sframe = TABLE;
	explore(image, UNSPOOL_METHOD_CFI, CODE, CODE_END);
}

static void fuzz_exidx(const uint8_t *bytes, size_t size)
{
	struct unspool_image *image = image_with_table(bytes, size);

	if (image) {
		image->object.arch = &arch_arm;
		image->object.sections.exidx = TABLE;
		image->object.sections.exidx_size = bytes[0];
	}
	explore(image, UNSPOOL_METHOD_CFI, CODE, CODE_END);
}

static void fuzz_compact(const uint8_t *bytes, size_t size)
{
	struct unspool_image *image = image_with_table(bytes, size);

	if (image) {
		image->object.arch = bytes[0] & 1 ? &arch_aarch64 : &arch_x86_64;
		image->object.sections.compact_unwind = TABLE;
		image->object.sections.compact_unwind_size = size - 1;
	}
	explore(image, UNSPOOL_METHOD_CFI, CODE, CODE_END);
}

/* The first byte picks x86-64 or ARM, the instruction set, and whether the pc follows a call. */
static void fuzz_epilogue(const uint8_t *bytes, size_t size)
{
	struct unspool_image *image =
		size < 2 ? NULL
			 : image_without_file(bytes[0] & 1 ? &arch_arm : &arch_x86_64, CODE,
					      CODE + size - 1,
					      &(struct unspool_range){ CODE, size - 1, bytes + 1 });

	if (!image)
		return;
	image->object.symbols.sorted.items[0].mode = bytes[0] >> 1 & 1;
	image->object.symbols.sorted.count = bytes[0] >> 2 & 1;
	for (uint64_t at = CODE; at < CODE + MIN(size, 16); at += 2)
		image_rule_from_epilogue(image, at, bytes[0] & 8,
					 bytes[0] & 16 ? &image->frame_pointer_rule : NULL);
	unspool_image_unref(image);
}

static void fuzz_go(const uint8_t *bytes, size_t size)
{
	struct unspool_image *image = image_with_table(bytes, size);

	if (image) {
		image->object.has_go_note = true;
		image->object.segments.items[0].flags = PF_W;
		image->object.symbols.loaded = false;
	}
	explore(image, UNSPOOL_METHOD_CFI, CODE, CODE_END);
}

static void fuzz_analysis(const uint8_t *bytes, size_t size)
{
	struct unspool_image *image =
		size < 2 ? NULL
			 : image_without_file(arch_of(bytes[0] % 3), CODE, CODE + size - 1,
					      &(struct unspool_range){ CODE, size - 1, bytes + 1 });

	/* Without its symbol, it is code with no bounds. */
	if (image && bytes[0] & 0x80)
		image->object.symbols.sorted.count = 0;
	if (image)
		image_rule_by_following(image, CODE + size / 2, (bytes[0] >> 6) % 3);
	explore(image, UNSPOOL_METHOD_PROLOGUE, CODE, CODE + size - 1);
}

static void fuzz_file(const uint8_t *bytes, size_t size)
{
	struct unspool_image *image;
	uint64_t start, end, offset;

	if (unspool_image_open_memory(bytes, size, NULL, &image) != UNSPOOL_OK)
		return;
	unspool_image_text(image, &start, &end, &offset);
	start = image->object.sections.text ?: start;
	explore(image, UNSPOOL_METHOD_AUTO, start, start + MIN(end - start, 1024));
}

static bool read_register(void *context __attribute__((unused)), uint64_t number, uint64_t *ret)
{
	*ret = number * 0x0123456789abcdef;
	return number < 20;
}

static bool read_memory(void *context, uint64_t address, size_t size, uint64_t *ret)
{
	return read_register(context, address % 23 + size, ret);
}

static void fuzz_expression(const uint8_t *bytes, size_t size)
{
	uint64_t cfa = STACK, value;

	if (!size)
		return;
	expression_place(arch_of(bytes[0]), PLACE_EXPRESSION, bytes + 1, (uint32_t)size - 1);
	expression_evaluate(bytes + 1, size - 1,
			    &(struct expression_inputs){ arch_of(bytes[0]), 0,
							 bytes[0] & 0x80 ? &cfa : NULL,
							 read_register, read_memory },
			    &value);
}

static void walk_both_ways(const struct unspool_snapshot *snapshot)
{
	static struct unspool_walker *walker;
	struct unspool_cursor *cursor;
	struct unspool_stack stack;
	enum unspool_stop stop = UNSPOOL_STOP_WHOLE;
	uint32_t count = 0;

	if ((!walker && unspool_walker_create(NULL, &walker)) ||
	    unspool_walk(walker, snapshot, 1, &stack) ||
	    unspool_cursor_create(snapshot, NULL, &cursor))
		abort();
	do {
		if (count >= stack.frame_count ||
		    stack.frames[count++] != unspool_cursor_address(cursor))
			abort();
	} while (unspool_cursor_step(cursor, &stop));
	if (count != stack.frame_count || stop != stack.stop)
		abort();
	unspool_cursor_destroy(cursor);
}

/* A stack of words that point into the stack or the code, then that code. The two paths must agree.
 */
static void fuzz_walk(const uint8_t *bytes, size_t size)
{
	uint64_t words[STACK_WORDS], registers[MAX_REGISTERS];
	struct unspool_range stack = { STACK, sizeof(words), words },
			     code = { CODE, size - STACK_WORDS, bytes + STACK_WORDS };
	struct unspool_mapping mapping = { sizeof(mapping), CODE, CODE + code.size };
	struct unspool_space *space;

	if (size <= STACK_WORDS ||
	    unspool_space_create(arch_of(bytes[0] & 1 ? 0 : bytes[0]), NULL, &space) != UNSPOOL_OK)
		return;
	for (size_t i = 0; i < STACK_WORDS; i++)
		words[i] = bytes[i] & 0x80 ? STACK + 8 * (bytes[i] & 0x7f) : CODE + bytes[i];
	for (size_t i = 0; i < MAX_REGISTERS; i++)
		registers[i] =
			i == unspool_space_arch(space)->sp ? STACK : words[STACK_WORDS - 1 - i];
	mapping.image = image_without_file(unspool_space_arch(space), CODE, mapping.end, &code);
	mapping.image->object.segments.items[0].flags = PF_X;
	mapping.image->object.symbols.sorted.count = bytes[1] & 1;
	unspool_space_map(space, &mapping);
	walk_both_ways(&(struct unspool_snapshot){ space, CODE + bytes[2], registers, UINT64_MAX,
						   &stack, 1 });
	/* And as generated code. */
	unspool_image_unref(mapping.image);
	mapping.image = NULL;
	unspool_space_map(space, &mapping);
	unspool_space_add_memory(space, &code);
	if (bytes[1] & 2)
		walk_both_ways(&(struct unspool_snapshot){ space, CODE + bytes[2], registers,
							   UINT64_MAX, &stack, 1 });
	unspool_space_destroy(space);
}

const struct fuzz_target unwind_targets[] = {
	{ "cfi", fuzz_cfi },	       { "expression", fuzz_expression },
	{ "analysis", fuzz_analysis }, { "go", fuzz_go },
	{ "sframe", fuzz_sframe },     { "elf", fuzz_file },
	{ "macho", fuzz_file },	       { "exidx", fuzz_exidx },
	{ "compact", fuzz_compact },   { "epilogue", fuzz_epilogue },
	{ "walk", fuzz_walk },	       { NULL },
};
