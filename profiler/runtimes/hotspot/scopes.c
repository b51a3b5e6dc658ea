#include "profiler/runtimes/hotspot/scopes.h"

#include "profiler/runtimes/hotspot/methods.h"

#define WORD sizeof(uint64_t)
/* A scope begins with six numbers: its caller, method and bytecode, and three lists of values. */
#define SCOPE_HEAD 30
#define MAX_INSTRUCTIONS 1024
/* How far past its first PcDesc a route goes on, unless it is known to be in a loop. */
#define LOOP_SEARCH 96
#define MAX_LOOPS 8

struct scope {
	uint64_t method;
	uint32_t index;
	/* It says where its locals, operands or locks are, as it must at a safepoint. */
	bool has_values;
};

/* Returns the offset of its caller's scope, or 0. */
static uint64_t read_scope(struct hotspot *jvm, const struct blob *blob, uint64_t offset,
			   struct scope *ret)
{
	uint8_t bytes[SCOPE_HEAD];
	size_t size =
		remote_read_some(&jvm->vm.remote, blob->scopes + offset, bytes, sizeof(bytes));
	struct numbers numbers = { bytes, bytes + size, jvm->layout.version };

	offset = numbers_next(&numbers);
	ret->method =
		remote_word(&jvm->vm.remote, blob->metadata + (numbers_next(&numbers) - 1) * WORD);
	/* It is stored plus one, and is -1 at a method's entry. */
	ret->index = numbers_next(&numbers);
	ret->index -= ret->index > 0;
	ret->has_values = false;
	for (int list = 0; list < 3; list++)
		ret->has_values |= numbers_next(&numbers) != 0;
	return offset;
}

static uint64_t first_scope(const struct layout *layout, const struct blob *blob, size_t index)
{
	return index < blob->pc_count
		       ? field_in(blob->pcs + index * layout->pc_size.place, layout->pc_scope)
		       : 0;
}

/* Lists the methods of that PcDesc, innermost first. */
static size_t read_scopes(struct hotspot *jvm, const struct blob *blob, size_t index,
			  struct scope ret[MAX_INLINE_DEPTH])
{
	uint64_t offset = first_scope(&jvm->layout, blob, index);
	size_t count = 0;

	while (offset && count < MAX_INLINE_DEPTH)
		offset = read_scope(jvm, blob, offset, &ret[count++]);
	return count;
}

/* Many pcs share a PcDesc, and so a label. */
static uint32_t scope_label(struct hotspot *jvm, const struct blob *blob, size_t index)
{
	uint32_t key = blob_note(blob, NOTE_SCOPE_LABEL, blob->fact.start + index), label = 0;
	struct scope scopes[MAX_INLINE_DEPTH];
	size_t count;

	if (facts_recall(jvm->vm.code, &blob->fact, key, &label))
		return label;
	count = read_scopes(jvm, blob, index, scopes);
	if (!count)
		scopes[count++] = (struct scope){ blob->method, NO_BYTECODE };
	if (scopes[count - 1].method != blob->method)
		return LABEL_UNKNOWN;
	for (label = 0; count-- > 0;) {
		const struct method *method =
			facts_find_now(jvm->vm.functions, scopes[count].method);

		if (!method)
			return LABEL_UNKNOWN;
		label = method_label(jvm, method, scopes[count].index, blob->name, label);
	}
	return facts_still_hold(jvm->vm.code, &blob->fact)
		       ? facts_remember(jvm->vm.code, &blob->fact, key, label)
		       : LABEL_UNKNOWN;
}

/* For code between two PcDescs: the methods that both have, which it is nearly always in. */
static uint32_t label_between(struct hotspot *jvm, const struct blob *blob, size_t first,
			      size_t second)
{
	uint32_t before = scope_label(jvm, blob, first), after = scope_label(jvm, blob, second);

	return after == LABEL_UNKNOWN || before == LABEL_UNKNOWN
		       ? LABEL_UNKNOWN
		       : labels_common_part(jvm->vm.labels, before, after);
}

/* With DebugNonSafepoints, a PcDesc without values covers all the code since the one before. */
static bool covers_range(struct hotspot *jvm, const struct blob *blob, size_t index)
{
	struct scope scope;
	uint64_t offset = first_scope(&jvm->layout, blob, index);

	if (offset)
		read_scope(jvm, blob, offset, &scope);
	return offset && !scope.has_values;
}

/* The likely way through the code: it takes each backward branch once, and no forward one. */
struct route {
	uint64_t start;
	uint64_t pc;
	unsigned steps_left;
	/* It has come back to its start. */
	bool is_in_loop;
	uint64_t loops[MAX_LOOPS];
	size_t loop_count;
};

static bool is_taken(struct route *route, const struct unspool_instruction *instruction)
{
	if (instruction->flow != UNSPOOL_FLOW_BRANCH)
		return instruction->flow == UNSPOOL_FLOW_JUMP;
	if (instruction->target > route->pc || route->loop_count == MAX_LOOPS)
		return false;
	for (size_t i = 0; i < route->loop_count; i++) {
		if (route->loops[i] == route->pc)
			return false;
	}
	route->loops[route->loop_count++] = route->pc;
	return true;
}

static bool advance(struct hotspot *jvm, const struct blob *blob, struct route *route)
{
	struct unspool_instruction instruction = { .size = sizeof(instruction) };

	if (route->pc < blob->code_start || route->pc >= blob->code_end ||
	    unspool_arch_scan(jvm->arch, blob->code + (route->pc - blob->code_start),
			      blob->code_end - route->pc, route->pc, &instruction) != UNSPOOL_OK ||
	    instruction.flow == UNSPOOL_FLOW_RETURN || instruction.flow == UNSPOOL_FLOW_TRAP)
		return false;
	route->pc =
		is_taken(route, &instruction) ? instruction.target : route->pc + instruction.length;
	return true;
}

/* Goes on to the next PcDesc, or to `stop`. Returns its index, or their count if none is reached.
 */
static size_t follow(struct hotspot *jvm, const struct blob *blob, struct route *route,
		     uint64_t stop)
{
	uint64_t from = route->pc, described = 0;
	size_t index = 0;

	for (; route->steps_left && advance(jvm, blob, route); from = route->pc) {
		route->steps_left--;
		if (route->pc == stop)
			return blob->pc_count;
		route->is_in_loop |= route->pc == route->start;
		if (route->pc < from || route->pc > described) {
			index = first_pc_from(&jvm->layout, blob, route->pc);
			described = index < blob->pc_count ? pc_at(&jvm->layout, blob, index)
							   : UINT64_MAX;
		}
		if (route->pc == described)
			return index;
	}
	return blob->pc_count;
}

/* Goes on from the PcDesc `first`. If that leads back to the start, the last one precedes it. */
static uint32_t label_in_loop(struct hotspot *jvm, const struct blob *blob, struct route *route,
			      size_t first)
{
	size_t none = blob->pc_count, last = first;

	for (size_t index;
	     route->pc != route->start && (index = follow(jvm, blob, route, route->start)) != none;)
		last = index;
	return route->pc == route->start ? label_between(jvm, blob, last, first) : 0;
}

/*
 * For code with no PcDesc of its own. The next one by address can lie on another path, so the code
 * is followed to the one that it runs into.
 */
static uint32_t label_by_route(struct hotspot *jvm, const struct blob *blob, uint64_t pc,
			       size_t next)
{
	struct route route = { pc, pc, MAX_INSTRUCTIONS };
	size_t none = blob->pc_count, first;
	uint32_t label;

	if (!blob_code(jvm, blob))
		return LABEL_UNKNOWN;
	first = follow(jvm, blob, &route, 0);
	label = label_between(jvm, blob, next ? next - 1 : none, first == none ? next : first);
	route.steps_left = route.is_in_loop ? route.steps_left : LOOP_SEARCH;
	if (first == none || label == scope_label(jvm, blob, first))
		return label;
	return label_in_loop(jvm, blob, &route, first) ?: label;
}

static uint32_t interrupted_label(struct hotspot *jvm, const struct blob *blob, uint64_t pc)
{
	size_t next = first_pc_from(&jvm->layout, blob, pc + 1);

	/* A safepoint's PcDesc is at its own instruction. */
	if (next && pc_at(&jvm->layout, blob, next - 1) == pc && !covers_range(jvm, blob, next - 1))
		return scope_label(jvm, blob, next - 1);
	return covers_range(jvm, blob, next) ? scope_label(jvm, blob, next)
					     : label_by_route(jvm, blob, pc, next);
}

/* A call of an intrinsic or of a barrier has no PcDesc. */
static uint32_t return_label(struct hotspot *jvm, const struct blob *blob, uint64_t pc)
{
	size_t next = first_pc_from(&jvm->layout, blob, pc);

	return blob_describes(jvm, blob, pc) || covers_range(jvm, blob, next)
		       ? scope_label(jvm, blob, next)
		       : label_by_route(jvm, blob, pc, next);
}

uint32_t blob_label(struct hotspot *jvm, const struct blob *blob, uint64_t pc,
		    bool is_return_address)
{
	uint32_t key = blob_note(blob, is_return_address ? NOTE_RETURN_LABEL : NOTE_LABEL, pc),
		 label;

	if (blob->kind != BLOB_NMETHOD)
		return labels_add(jvm->vm.labels, &(struct label){ blob->name });
	if (facts_recall(jvm->vm.code, &blob->fact, key, &label))
		return label;
	label = (is_return_address ? return_label : interrupted_label)(jvm, blob, pc);
	return label == LABEL_UNKNOWN ? label
				      : facts_remember(jvm->vm.code, &blob->fact, key, label);
}
