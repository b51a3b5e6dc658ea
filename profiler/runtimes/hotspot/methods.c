#include "profiler/runtimes/hotspot/methods.h"

#define WORD sizeof(uint64_t)
#define HAS_LINES 1
/* In a line table, this byte announces two numbers in place of two small steps. */
#define LONG_STEPS 255
#define MAX_LINE_TABLE (1 << 20)
/* From this version on, no byte of a number is 0. */
#define FIRST_WITHOUT_ZERO_BYTES 20
#define LOWEST_CONTINUING_BYTE 192
#define LAMBDA "$$Lambda"

struct line {
	uint32_t index;
	uint32_t number;
};

uint32_t numbers_next(struct numbers *numbers)
{
	uint32_t sum = 0, excluded = numbers->version >= FIRST_WITHOUT_ZERO_BYTES;

	for (unsigned i = 0; i < 5 && numbers->at < numbers->end; i++) {
		uint8_t byte = *numbers->at++;

		sum += (byte - excluded) << (6 * i);
		if (byte < LOWEST_CONTINUING_BYTE)
			break;
	}
	return sum;
}

static uint32_t next_signed(struct numbers *numbers)
{
	uint32_t zigzag = numbers_next(numbers);

	return zigzag >> 1 ^ -(zigzag & 1);
}

static void read_lines(struct hotspot *jvm, struct method *method, uint64_t end)
{
	uint64_t start = method->bytecodes + method->bytecode_size;
	g_autofree uint8_t *table =
		remote_copy(&jvm->vm.remote, start, end - start, MAX_LINE_TABLE);
	struct numbers numbers = { table, table ? table + (end - start) : NULL,
				   jvm->layout.version };
	struct line line = { 0 };

	while (numbers.at < numbers.end && *numbers.at) {
		uint8_t steps = *numbers.at++;

		line.index += steps == LONG_STEPS ? next_signed(&numbers) : steps >> 3U;
		line.number += steps == LONG_STEPS ? next_signed(&numbers) : steps & 7U;
		g_array_append_val(method->lines, line);
	}
}

/* The JVM writes a character outside the basic plane as two surrogates, of three bytes each. */
static void join_surrogates(GString *text)
{
	for (size_t i = 0; i + 6 <= text->len; i++) {
		const uint8_t *at = (uint8_t *)text->str + i;
		gunichar joined = 0x10000 + ((at[1] & 0xfU) << 16 | (at[2] & 0x3fU) << 10 |
					     (at[4] & 0xfU) << 6 | (at[5] & 0x3fU));

		if (at[0] == 0xed && at[1] >> 4 == 0xa && at[3] == 0xed && at[4] >> 4 == 0xb)
			g_string_insert_unichar(g_string_erase(text, (gssize)i, 6), (gssize)i,
						joined);
	}
}

/* Reads the Symbol that the word at `slot` points to. With a `fact`, both become its witnesses. */
static GString *read_symbol(struct hotspot *jvm, uint64_t slot, struct fact *fact)
{
	const struct layout *layout = &jvm->layout;
	struct remote *remote = &jvm->vm.remote;
	uint64_t symbol =
		(fact ? fact_read_witness(fact, remote, slot, WORD) : remote_word(remote, slot)) &
		~UINT64_C(1);
	size_t length =
		(uint16_t)(layout->symbol_length.width
				   ? field_read(jvm, symbol, layout->symbol_length)
				   : field_read(jvm, symbol, layout->symbol_length_and_count) >>
					     16);
	GString *text = g_string_set_size(g_string_new(NULL), length);

	if (!remote_read(remote, symbol + layout->symbol_body.place, text->str, length))
		g_string_truncate(text, 0);
	if (fact)
		fact_witness(fact, symbol + layout->symbol_body.place, text->str, text->len);
	join_surrogates(text);
	return text;
}

/* A hidden class's name ends in its address, and before JDK 21, a lambda's has a serial number. */
static void make_stable(GString *class_name)
{
	const char *lambda = strstr(class_name->str, LAMBDA),
		   *address = strstr(class_name->str, "+0x");

	if (lambda || address)
		g_string_truncate(
			class_name,
			(size_t)((lambda ? lambda + strlen(LAMBDA) : address) - class_name->str));
}

static bool read_names(struct hotspot *jvm, struct method *method, uint64_t pool,
		       uint64_t name_index)
{
	const struct layout *layout = &jvm->layout;
	uint64_t slots = pool + layout->pool_size.place;
	uint64_t class = fact_read_witness(&method->fact, &jvm->vm.remote,
					   pool + layout->pool_holder.place, WORD);
	uint64_t file_index = layout->file_index_in_pool.width
				      ? field_read(jvm, pool, layout->file_index_in_pool)
				      : field_read(jvm, class, layout->file_index_in_class);
	g_autoptr(GString) name = read_symbol(jvm, slots + name_index * WORD, &method->fact);
	g_autoptr(GString) whole =
		read_symbol(jvm, class + layout->class_name.place, &method->fact);
	const char *package_end = strrchr(whole->str, '/');

	if (!name->len || !whole->len)
		return false;
	if (file_index) {
		g_autoptr(GString) file = read_symbol(jvm, slots + file_index * WORD, NULL);

		g_string_prepend_len(file, whole->str,
				     package_end ? package_end + 1 - whole->str : 0);
		method->file = labels_text(jvm->vm.labels, file->str);
	}
	make_stable(whole);
	g_strdelimit(whole->str, "/", '.');
	g_string_append_printf(whole, ".%s", name->str);
	method->name = labels_text(jvm->vm.labels, whole->str);
	return true;
}

static struct fact *read_method(void *context, uint64_t address, const void *hint)
{
	struct hotspot *jvm = context;
	const struct layout *layout = &jvm->layout;
	struct method *method = g_new0(struct method, 1);
	uint64_t constant = fact_read_witness(&method->fact, &jvm->vm.remote,
					      address + layout->const_method.place, WORD);
	uint8_t head[MAX_STRUCT_SIZE] = { 0 };

	(void)hint;
	method->lines = g_array_new(false, false, sizeof(struct line));
	if (!constant ||
	    !remote_read(&jvm->vm.remote, constant, head, layout->const_method_size.place))
		return fact_discard(&method->fact, &method_facts);
	fact_witness(&method->fact, constant + layout->constants.place,
		     head + layout->constants.place, layout->constants.width);
	fact_witness(&method->fact, constant + layout->name_index.place,
		     head + layout->name_index.place, layout->name_index.width);
	if (!read_names(jvm, method, field_in(head, layout->constants),
			field_in(head, layout->name_index)))
		return fact_discard(&method->fact, &method_facts);
	method->bytecodes = constant + layout->const_method_size.place;
	method->bytecode_size = field_in(head, layout->bytecode_size);
	if (field_in(head, layout->method_flags) & HAS_LINES)
		read_lines(jvm, method,
			   constant + field_in(head, layout->const_method_words) * WORD);
	method->fact.start = address;
	method->fact.end = address + 1;
	method->fact.identity = (uintptr_t)method->name ^ constant << 16;
	method->fact.bytes = sizeof(*method) + method->lines->len * sizeof(struct line);
	return &method->fact;
}

static void clear_method(struct fact *fact)
{
	g_array_unref(((struct method *)fact)->lines);
}

const struct fact_kind method_facts = { read_method, clear_method, .may_recur = true };

uint32_t method_label(struct hotspot *jvm, const struct method *method, uint32_t index,
		      const char *code, uint32_t outer)
{
	struct line best = { 0 };

	/* The entries need not be sorted. */
	for (guint i = 0; index != NO_BYTECODE && i < method->lines->len; i++) {
		const struct line *line = &g_array_index(method->lines, struct line, i);

		if (line->index <= index && (line->index > best.index || !best.number))
			best = *line;
	}
	return labels_add(jvm->vm.labels,
			  &(struct label){ code, method->name, method->file, best.number, outer });
}
