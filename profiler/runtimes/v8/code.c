#include "profiler/runtimes/v8/code.h"

#define PAGE 4096
/* The heap consists of aligned chunks. Only a larger object than this lies in more than one. */
#define CHUNK (256 << 10)
#define LARGEST_CODE (16 << 20)
#define MAX_BYTECODES (1 << 20)
#define MAX_INLININGS 4096
#define MAX_EXITS 65536
#define REGEXP_KIND 3
/* The first bytecodes are prefixes: to the next one's operands, for a debugger too. */
#define PREFIX_COUNT 4
/* After the inlinings, deoptimisation data has the start of the exits and two counts of them. */
#define FIRST_EXIT_AFTER_INLININGS 4
/* An exit has three entries, of which the last is its offset. */
#define WORDS_PER_EXIT 3
#define SHORT_EXIT_SIZE 4
#define LONG_EXIT_SIZE 7

struct inlining {
	source_position call;
	/* An index into the literals, or -1 for the outermost function. */
	int32_t function;
};

/* The object that holds instructions: an InstructionStream, or in node 18, the Code itself. */
static uint64_t find_holder(struct v8 *v8, uint64_t pc)
{
	const struct v8_build *layout = layout_of(v8);
	int type = layout->stream_type < 0 ? layout->code_type : layout->stream_type;
	uint64_t words[PAGE / WORD];

	for (uint64_t end = pc / WORD * WORD, start; end % CHUNK; end = start) {
		start = (end - 1) / PAGE * PAGE;
		if (!remote_read(&v8->vm.remote, start, words, end - start))
			break;
		for (size_t i = (end - start) / WORD; i-- > 0;) {
			if (v8->holder_map ? words[i] == v8->holder_map
					   : words[i] >> 47 == 0 &&
						     heap_type_of_map(v8, words[i]) == type) {
				v8->holder_map = words[i];
				return start + i * WORD + 1;
			}
		}
	}
	return 0;
}

static bool read_baseline(struct v8 *v8, struct code *code, uint64_t data)
{
	uint64_t array = bytecode_of(v8, data);
	size_t size = (size_t)smi_value(heap_field(v8, array, WORD));
	void *copy = remote_copy(&v8->vm.remote, field_address(array, layout_of(v8)->bytecode_data),
				 size, MAX_BYTECODES);

	code->bytecode_array = array;
	code->bytecodes = g_bytes_new_take(copy, copy ? size : 0);
	code->fact.identity = array;
	code->fact.bytes += g_bytes_get_size(code->bytecodes);
	return array;
}

static void read_exits(struct v8 *v8, struct code *code, uint64_t data)
{
	const struct v8_build *layout = layout_of(v8);
	int64_t first = layout->deopt_inlinings + FIRST_EXIT_AFTER_INLININGS;
	size_t count = (size_t)((smi_value(heap_field(v8, data, WORD)) - first) / WORDS_PER_EXIT);
	g_autofree uint64_t *words =
		remote_copy(&v8->vm.remote, field_address(data, layout->array_data + first * WORD),
			    MIN(count, MAX_EXITS + 1) * WORDS_PER_EXIT * WORD,
			    MAX_EXITS * WORDS_PER_EXIT * WORD);

	code->exits_start = smi_value(heap_element(v8, data, layout->deopt_inlinings + 1));
	code->exits = g_array_new(false, false, sizeof(int32_t));
	for (size_t i = 1; words && i <= count; i++)
		g_array_append_val(code->exits,
				   (int32_t){ smi_value(words[i * WORDS_PER_EXIT - 1]) });
	code->fact.bytes += code->exits->len * sizeof(int32_t);
}

static bool read_optimised(struct v8 *v8, struct code *code, uint64_t data)
{
	const struct v8_build *layout = layout_of(v8);
	uint64_t shared =
		heap_find(v8, heap_element(v8, data, layout->deopt_shared), layout->shared_type);
	uint64_t literals = heap_element(v8, data, layout->deopt_literals);
	const struct inlining *inlinings;
	/* The code keeps these functions alive, so their witnesses are not needed. */
	struct fact inlined = { 0 };
	struct js_function function;
	size_t size;

	code->shared = shared;
	code->fact.identity = fact_read_witness(
		&code->fact, &v8->vm.remote,
		field_address(data, layout->array_data + layout->deopt_id * WORD), WORD);
	code->inlinings = heap_bytes(v8, heap_element(v8, data, layout->deopt_inlinings));
	inlinings = g_bytes_get_data(code->inlinings, &size);
	code->functions = g_array_new(false, false, sizeof(function));
	g_array_set_clear_func(code->functions, (GDestroyNotify)js_function_clear);
	js_function_read(v8, shared, &code->fact, &function);
	g_array_append_val(code->functions, function);
	if (!function.name)
		return false;
	code->fact.identity ^= js_function_identity(&function) * 31;
	for (size_t i = 0; i < MIN(size / sizeof(*inlinings), MAX_INLININGS); i++) {
		js_function_read(v8,
				 inlinings[i].function < 0
					 ? shared
					 : heap_element(v8, literals, inlinings[i].function),
				 &inlined, &function);
		g_array_append_val(code->functions, function);
	}
	code->fact.is_transient |= inlined.is_transient;
	g_clear_pointer(&inlined.witnesses, g_array_unref);
	code->fact.bytes += size + code->functions->len * sizeof(function);
	read_exits(v8, code, data);
	return true;
}

static enum code_kind kind_of(struct v8 *v8, uint64_t object)
{
	const struct v8_build *layout = layout_of(v8);
	int32_t kind = (int32_t)heap_field(v8, object, layout->code_flags) & layout->kind_mask;

	if (kind >= layout->baseline_kind)
		return kind == layout->baseline_kind ? CODE_BASELINE : CODE_OPTIMISED;
	return kind == REGEXP_KIND ? CODE_REGEXP : CODE_OTHER;
}

static struct fact *read_code(void *context, uint64_t pc, const void *hint)
{
	struct v8 *v8 = context;
	const struct v8_build *layout = layout_of(v8);
	uint64_t holder = find_holder(v8, pc), object = heap_find(v8, holder, layout->code_type),
		 data;
	struct code *code;
	int data_field;

	(void)hint;
	if (!object)
		return NULL;
	code = g_new(struct code, 1);
	*code = (struct code){ { field_address(holder, 0), .bytes = sizeof(*code) },
			       kind_of(v8, object) };
	fact_witness(&code->fact, code->fact.start, &v8->holder_map, WORD);
	fact_read_witness(&code->fact, &v8->vm.remote, field_address(holder, WORD), WORD);
	data_field = code_data_field(v8, object);
	data = fact_read_witness(&code->fact, &v8->vm.remote, field_address(object, data_field),
				 WORD);
	code->start = object == holder
			      ? field_address(object, layout->code_start)
			      : fact_read_witness(&code->fact, &v8->vm.remote,
						  field_address(object, layout->code_start), WORD);
	code->fact.end = code->start + (uint32_t)heap_field(v8, object, layout->code_size);
	code->table = heap_bytes(v8, heap_field(v8, object, data_field + WORD));
	code->fact.bytes += g_bytes_get_size(code->table);
	if (code->start - code->fact.start > PAGE || code->fact.end - code->start > LARGEST_CODE ||
	    (code->kind == CODE_BASELINE && !read_baseline(v8, code, data)) ||
	    (code->kind == CODE_OPTIMISED && !read_optimised(v8, code, data)))
		return fact_discard(&code->fact, &code_facts);
	return &code->fact;
}

static void clear_code(struct fact *fact)
{
	struct code *code = (struct code *)fact;

	g_bytes_unref(code->table);
	g_bytes_unref(code->bytecodes);
	g_bytes_unref(code->inlinings);
	g_clear_pointer(&code->functions, g_array_unref);
	g_clear_pointer(&code->exits, g_array_unref);
}

const struct fact_kind code_facts = { read_code, clear_code, .may_recur = true,
				      .is_checked_by_user = true };

/* The size of the bytecode at `at`, with its prefix, or 0. */
static size_t bytecode_size(const struct v8_build *layout, const uint8_t *at, size_t left)
{
	bool has_prefix = left > 1 && at[0] < PREFIX_COUNT;
	size_t scale = has_prefix ? 1 + at[0] % 2U : 0;

	return left && at[has_prefix] < layout->bytecode_count
		       ? has_prefix + layout->bytecode_sizes[scale * layout->bytecode_count +
							     at[has_prefix]]
		       : 0;
}

int64_t code_bytecode_offset(const struct v8 *v8, const struct code *code, uint64_t pc)
{
	size_t table_size, bytecodes_size, offset = 0, size = 0;
	const uint8_t *table = g_bytes_get_data(code->table, &table_size);
	const uint8_t *bytecodes = g_bytes_get_data(code->bytecodes, &bytecodes_size);
	uint64_t end = code->start;
	bool is_prologue = true;

	/* The table has the size of the prologue, and then of each bytecode's machine code. */
	for (size_t at = 0, shift = 0; bytecodes && at < table_size && shift < 32; at++) {
		end += (uint64_t)(table[at] & 0x7f) << shift;
		shift = table[at] & 0x80 ? shift + 7 : 0;
		if (shift)
			continue;
		if (pc < end)
			return is_prologue ? -1 : (int64_t)offset;
		size = bytecode_size(layout_of(v8), bytecodes + offset, bytecodes_size - offset);
		offset += is_prologue ? 0 : size;
		if (!size || offset > bytecodes_size)
			break;
		is_prologue = false;
	}
	return -1;
}

/* A frame that is to be deoptimised returns to an exit. This gives the offset that it would have.
 */
static int64_t original_offset(const struct code *code, int64_t offset)
{
	int64_t room = (int64_t)(code->fact.end - code->start) - code->exits_start, index;

	if (!code->exits->len || offset < code->exits_start)
		return offset;
	index = (offset - code->exits_start) /
		(room / code->exits->len < LONG_EXIT_SIZE ? SHORT_EXIT_SIZE : LONG_EXIT_SIZE);
	offset = index < code->exits->len ? g_array_index(code->exits, int32_t, index) : -1;
	return offset < code->exits_start ? offset : -1;
}

uint32_t code_label(struct v8 *v8, const struct code *code, uint64_t pc, bool is_return_address)
{
	const struct js_function *functions = (const struct js_function *)code->functions->data;
	const struct inlining *inlinings = g_bytes_get_data(code->inlinings, NULL);
	int64_t offset = (int64_t)(pc - code->start);
	source_position chain[MAX_INLINE_DEPTH];
	size_t depth = 1;
	uint32_t label = 0;

	if (is_return_address && (offset = original_offset(code, offset)) < 0) {
		label = js_function_label(v8, functions, 0, "optimised code", 0);
		return code->functions->len == 1 ? label
						 : js_function_label(v8, &(struct js_function){ 0 },
								     0, "optimised code", label);
	}
	chain[0] = position_at(code->table, offset - is_return_address);
	for (int32_t inlining; (inlining = position_inlining(chain[depth - 1])) >= 0; depth++) {
		if (depth == MAX_INLINE_DEPTH || (guint)inlining + 1 >= code->functions->len)
			return LABEL_UNKNOWN;
		chain[depth] = inlinings[inlining].call;
	}
	while (depth-- > 0)
		label = js_function_label(v8, &functions[position_inlining(chain[depth]) + 1],
					  chain[depth], "optimised code", label);
	return label;
}
