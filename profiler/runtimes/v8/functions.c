#include "profiler/runtimes/v8/functions.h"

#include "profiler/base/clock.h"
#include "profiler/processes/live_code.h"
#include "profiler/runtimes/chain.h"
#include "report/model/pair_table.h"

/* A ScopeInfo with so many locals keeps their names in a hash table. */
#define MOST_INLINE_LOCALS 75
/* Where a ScopeInfo's locals begin, in the versions that have its position before them. */
#define LOCALS_AFTER_POSITION 5
#define LONGEST_SCRIPT (32 << 20)
#define MAX_SCRIPT_BYTES ((size_t)32 << 20)
#define POSITION_MASK ((UINT64_C(1) << 30) - 1)

static GArray *find_line_ends(const GArray *source)
{
	GArray *ends = g_array_new(false, false, sizeof(int32_t));
	const gunichar2 *units = (const gunichar2 *)source->data;

	for (int32_t at = 0; at < (int32_t)source->len; at++) {
		bool begins_crlf =
			units[at] == '\r' && at + 1 < (int32_t)source->len && units[at + 1] == '\n';

		if (units[at] == '\n' || (units[at] == '\r' && !begins_crlf) ||
		    units[at] == 0x2028 || units[at] == 0x2029)
			g_array_append_val(ends, at);
	}
	return ends;
}

/* V8 makes its own table of lines only on demand, so they are counted in the source. */
static GArray *line_ends_of(struct v8 *v8, uint64_t script, uint64_t id)
{
	gpointer key = GSIZE_TO_POINTER(script ^ id << 8);
	GArray *ends = g_hash_table_lookup(v8->scripts, key);
	g_autoptr(GArray) source = NULL;
	uint64_t string;

	if (ends)
		return g_array_ref(ends);
	string = heap_field(v8, script, layout_of(v8)->script_source);
	source = heap_units(v8, string, LONGEST_SCRIPT);
	if (!source || heap_field(v8, script, layout_of(v8)->script_source) != string)
		return NULL;
	ends = find_line_ends(source);
	v8->script_bytes += ends->len * sizeof(int32_t) + sizeof(GArray) * 8;
	if (v8->script_bytes > MAX_SCRIPT_BYTES) {
		g_hash_table_remove_all(v8->scripts);
		v8->script_bytes = 0;
	}
	g_hash_table_insert(v8->scripts, key, g_array_ref(ends));
	return ends;
}

static uint32_t line_at(const struct js_function *function, int32_t position)
{
	size_t low = 0, high = function->line_ends ? function->line_ends->len : 0;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (g_array_index(function->line_ends, int32_t, middle) < position)
			low = middle + 1;
		else
			high = middle;
	}
	return function->line_ends ? (uint32_t)function->first_line + (uint32_t)low : 0;
}

/*
 * After a function's locals, its ScopeInfo has its name, a number, the name that V8 inferred from
 * an assignment, and in older versions its position.
 */
static char *read_scope(struct v8 *v8, uint64_t scope, int32_t *start_ret)
{
	const struct v8_build *layout = layout_of(v8);
	int64_t count = smi_value(heap_field(v8, scope, WORD * (1 + layout->scope_local_count)));
	int64_t after = WORD * (1 + layout->scope_locals + count +
				(count < MOST_INLINE_LOCALS ? count : 1));
	uint64_t inferred = heap_field(v8, scope, after + 2 * WORD);

	*start_ret = smi_value(heap_field(v8, scope,
					  layout->scope_locals == LOCALS_AFTER_POSITION
						  ? WORD * (LOCALS_AFTER_POSITION - 1)
						  : after + (is_smi(inferred) ? 2 : 3) * WORD));
	return heap_text(v8, heap_field(v8, scope, after)) ?: heap_text(v8, inferred);
}

static void read_script(struct v8 *v8, uint64_t script, struct fact *fact, struct js_function *ret)
{
	const struct v8_build *layout = layout_of(v8);
	/* A script's id follows its line ends, and the offset of its first line follows its name.
	 */
	uint64_t id = heap_field(v8, script, layout->script_line_ends + WORD);
	g_autofree char *path = heap_text(v8, heap_field(v8, script, layout->script_name));
	/* An ES module goes by its URL. */
	g_autofree char *local = path ? g_filename_from_uri(path, NULL, NULL) : NULL;

	fact_witness(fact, field_address(script, layout->script_line_ends + WORD), &id, WORD);
	fact->is_transient |= !path;
	ret->script_id = smi_value(id);
	ret->file = labels_text(v8->vm.labels, local ?: path ?: "[eval]");
	ret->first_line =
		(int32_t)(1U +
			  (uint32_t)smi_value(heap_field(v8, script, layout->script_name + WORD)));
	ret->line_ends = line_ends_of(v8, script, id);
}

bool js_function_read(struct v8 *v8, uint64_t shared, struct fact *fact, struct js_function *ret)
{
	const struct v8_build *layout = layout_of(v8);
	uint64_t name_or_scope = heap_field(v8, shared, layout->shared_name);
	uint64_t script_or_debug_info = heap_field(v8, shared, layout->shared_script);
	uint64_t script = heap_find(v8, script_or_debug_info, layout->script_type);
	g_autofree char *name = NULL;
	g_autofree char *file_name = NULL;

	*ret = (struct js_function){ 0 };
	if (heap_type(v8, shared) != layout->shared_type || !script)
		return false;
	fact_witness(fact, field_address(shared, layout->shared_script), &script_or_debug_info,
		     WORD);
	read_script(v8, script, fact, ret);
	name = heap_type(v8, name_or_scope) == layout->scope_type
		       ? read_scope(v8, name_or_scope, &ret->start)
		       : heap_text(v8, name_or_scope);
	/* Folded stacks have only names, and would merge all the anonymous functions. */
	file_name = g_path_get_basename(ret->file);
	if (!name)
		name = g_strdup_printf("(anonymous %s:%u)", file_name, line_at(ret, ret->start));
	if (heap_field(v8, shared, layout->shared_name) == name_or_scope)
		ret->name = labels_text(v8->vm.labels, name);
	return ret->name;
}

void js_function_clear(struct js_function *function)
{
	g_clear_pointer(&function->line_ends, g_array_unref);
}

/* A zigzag number in groups of seven bits. */
static int64_t next_delta(const uint8_t **at, const uint8_t *end)
{
	uint64_t zigzag = 0;

	for (unsigned shift = 0; *at < end && shift < 64; shift += 7) {
		uint8_t byte = *(*at)++;

		zigzag |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			break;
	}
	return (int64_t)(zigzag >> 1 ^ -(zigzag & 1));
}

source_position position_at(GBytes *table, int64_t offset)
{
	size_t size;
	const uint8_t *at = g_bytes_get_data(table, &size), *end = at ? at + size : NULL;
	source_position position = 0;

	/* A function's entry is at -1. The sign of a step only tells statements from expressions.
	 */
	for (int64_t reached = -1; at < end;) {
		int32_t step = (int32_t)next_delta(&at, end);

		reached += step < 0 ? ~step : step;
		if (reached > offset)
			break;
		position += (uint64_t)next_delta(&at, end);
	}
	/* The lowest bit marks a place in V8's own source. */
	return position & 1 ? position & ~(POSITION_MASK << 1 | 1) : position;
}

uint32_t js_function_label(struct v8 *v8, const struct js_function *function,
			   source_position position, const char *code, uint32_t outer)
{
	int32_t offset = (int32_t)(position >> 1 & POSITION_MASK) - 1;

	return labels_add(v8->vm.labels,
			  &(struct label){ code, function->name ?: UNKNOWN_FUNCTION, function->file,
					   line_at(function, offset < 0 ? function->start : offset),
					   outer });
}

int code_data_field(struct v8 *v8, uint64_t code)
{
	/* Older versions have the relocations first. */
	return heap_type(v8, heap_field(v8, code, WORD)) == layout_of(v8)->bytes_type ? 2 * WORD
										      : WORD;
}

uint64_t bytecode_of(struct v8 *v8, uint64_t data)
{
	const struct v8_build *layout = layout_of(v8);

	if (heap_type(v8, data) == layout->code_type)
		data = heap_field(v8, data, code_data_field(v8, data));
	if (heap_type(v8, data) == layout->interpreter_data_type)
		data = heap_field(v8, data, WORD);
	return heap_type(v8, data) == layout->bytecode_type ? data : 0;
}

/* The SharedFunctionInfo that one of the holders points to and that has this bytecode, or 0. */
static uint64_t find_owner(struct v8 *v8, uint64_t array, const struct function_hints *hints)
{
	const struct v8_build *layout = layout_of(v8);

	for (size_t i = 0; i < G_N_ELEMENTS(hints->holders); i++) {
		uint64_t shared = heap_find(v8, hints->holders[i], layout->shared_type);

		if (shared && bytecode_of(v8, heap_field(v8, shared, layout->shared_data)) == array)
			return shared;
	}
	return 0;
}

/*
 * The collector may have moved the closure since the sample. If the call has not returned yet, the
 * thread's stack has the new address. While functions come and go, it may be another call.
 */
static uint64_t find_running_owner(struct v8 *v8, uint64_t array, uint64_t frame)
{
	const struct v8_build *layout = layout_of(v8);
	struct remote *remote = &v8->vm.remote;
	struct function_hints now = { 0 };

	if (!frame || facts_are_wary(v8->vm.functions) ||
	    remote_word(remote, frame + (uint64_t)layout->slot_bytecode) != array)
		return 0;
	now.holders[0] = remote_word(remote, frame + (uint64_t)layout->slot_function);
	return find_owner(v8, array, &now);
}

static struct fact *read_bytecode(void *context, uint64_t array, const void *hint)
{
	struct v8 *v8 = context;
	const struct v8_build *layout = layout_of(v8);
	const struct function_hints *hints = hint;
	uint64_t shared =
		find_owner(v8, array, hints) ?: find_running_owner(v8, array, hints->frame);
	uint64_t data = shared ? heap_field(v8, shared, layout->shared_data) : 0;
	struct bytecode *bytecode;

	if (!shared || bytecode_of(v8, data) != array)
		return NULL;
	bytecode = g_new0(struct bytecode, 1);
	bytecode->fact =
		(struct fact){ array, array + (uint64_t)layout->bytecode_data +
					      (uint32_t)smi_value(heap_field(v8, array, WORD)) -
					      1 };
	bytecode->shared = shared;
	fact_read_witness(&bytecode->fact, &v8->vm.remote, field_address(array, 0), WORD);
	/* V8 makes the table of positions only once it needs it. */
	bytecode->positions = heap_bytes(
		v8, fact_read_witness(
			    &bytecode->fact, &v8->vm.remote,
			    field_address(array, layout->before_bytecode_positions + WORD), WORD));
	fact_witness(&bytecode->fact, field_address(shared, layout->shared_data), &data, WORD);
	if (!js_function_read(v8, shared, &bytecode->fact, &bytecode->function))
		return fact_discard(&bytecode->fact, &bytecode_facts);
	bytecode->fact.identity = js_function_identity(&bytecode->function);
	bytecode->fact.bytes = sizeof(*bytecode) + g_bytes_get_size(bytecode->positions);
	return &bytecode->fact;
}

static void clear_bytecode(struct fact *fact)
{
	struct bytecode *bytecode = (struct bytecode *)fact;

	js_function_clear(&bytecode->function);
	g_bytes_unref(bytecode->positions);
}

const struct fact_kind bytecode_facts = { read_bytecode, clear_bytecode,
					  .may_miss_successor = true };

/*
 * An array does not point to its function. A dead function can lie intact, and so pass for alive,
 * while its array's address is in use again. So the frame's own pointers get the last word.
 */
const struct bytecode *bytecode_find(struct v8 *v8, uint64_t array,
				     const struct function_hints *hints)
{
	struct bytecode *bytecode = facts_find(v8->vm.functions, array, hints);
	uint64_t closure = hints->holders[0], now, owner;
	bool is_in_doubt, is_own_closure;

	if (!bytecode ||
	    (bytecode->closure == closure && bytecode->closure_seen_at >= code_view.last))
		return bytecode;
	now = monotonic_ns();
	is_in_doubt = bytecode->fact.is_transient || facts_are_wary(v8->vm.functions);
	is_own_closure =
		heap_field(v8, closure, layout_of(v8)->function_shared) == bytecode->shared;
	owner = is_own_closure ? bytecode->shared : find_owner(v8, array, hints);
	if (owner && owner != bytecode->shared) {
		facts_refute(&bytecode->fact);
		return facts_find(v8->vm.functions, array, hints);
	}
	/* Those pointers were read just now, when another function may have had the address. */
	if (is_in_doubt && !(owner && facts_still_hold(v8->vm.functions, &bytecode->fact)))
		return NULL;
	if (is_own_closure) {
		bytecode->closure = closure;
		bytecode->closure_seen_at = now;
	}
	return bytecode;
}
