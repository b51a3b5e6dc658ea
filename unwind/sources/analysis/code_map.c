#include "unwind/sources/analysis/code_map.h"

#include "unwind/sources/analysis/bounds.h"
#include "unwind/sources/analysis/landmarks.h"

#define WINDOW_SIZE 65536
#define MIN_SPLIT_DISTANCE 32768
#define SHORT_BRANCH UINT64_C(8192)
#define FEWEST_CROSSINGS 3

/* Aligned code after a return and any padding: a function may begin here. */
struct split_candidate {
	uint64_t address;
	/* How many more jumps pass over this candidate than over the one before. */
	int64_t jump_delta;
};

struct sweep {
	struct analyser *analyser;
	struct code_map *map;
	struct map seen_callees;
	/*
	 * Jumps within an unbounded range. They become cross jumps if a callee turns out to lie
	 * between their two ends, which is known only after the sweep.
	 */
	VECTOR(struct jump_edge) inner_jumps;
	/* Those of them that are conditional, and go at most SHORT_BRANCH bytes. */
	VECTOR(struct jump_edge) short_branches;
	VECTOR(struct split_candidate) candidates;
	uint64_t window_start;
	size_t window_size;
	uint8_t window[WINDOW_SIZE];
};

static void note_call(struct sweep *sweep, uint64_t target)
{
	if (!map_get(&sweep->seen_callees, target) &&
	    object_code_section(sweep->analyser->object, target) &&
	    map_add(&sweep->seen_callees, target, sweep))
		(void)vector_push(&sweep->map->callees, target);
}

static void note_jump(struct sweep *sweep, const struct code_range *range, struct jump_edge jump)
{
	if (!range_holds(range, jump.target))
		(void)vector_push(&sweep->map->cross_jumps, jump);
	else if (range->kind == RANGE_UNBOUNDED)
		(void)vector_push(&sweep->inner_jumps, jump);
}

/* The code at `address`, or NULL. It is read through a window, so the mirror does not grow. */
static const uint8_t *code_at(struct sweep *sweep, uint64_t address, size_t *size_ret)
{
	uint64_t offset = address - sweep->window_start;

	if (offset >= sweep->window_size || WINDOW_SIZE - offset < DECODE_WINDOW) {
		sweep->window_start = address;
		sweep->window_size =
			object_copy(sweep->analyser->object, address, sweep->window, WINDOW_SIZE);
		offset = 0;
	}
	*size_ret = sweep->window_size - offset;
	return *size_ret ? sweep->window + offset : NULL;
}

static void sweep_range(struct sweep *sweep, const struct code_range *range, uint64_t address)
{
	struct instruction_info info;
	bool follows_return = false;

	for (; address < range->end; address += info.length) {
		size_t size;
		const uint8_t *code = code_at(sweep, address, &size);

		if (!code)
			return;
		/*
		 * Zero padding decodes as two-byte instructions on x86. If its length is odd, the
		 * last of them would swallow the first byte of the aligned function that follows.
		 */
		if (code[0] == 0 && (address & 15) == 15 &&
		    (follows_return || (address > sweep->window_start && code[-1] == 0)))
			size = 1;
		if (!sweep->analyser->object->arch->scan(code, size, address, &info))
			info = (struct instruction_info){ .length = 1, .is_padding = code[0] == 0 };
		if (follows_return && !info.is_padding && address % FUNCTION_ALIGNMENT == 0 &&
		    range->kind == RANGE_UNBOUNDED)
			(void)vector_push(&sweep->candidates,
					  (struct split_candidate){ address, 0 });
		follows_return = info.flow == FLOW_RETURN || (follows_return && info.is_padding);
		if (info.flow == FLOW_CALL && info.target != address + info.length)
			note_call(sweep, info.target);
		else if (info.flow == FLOW_JUMP || info.flow == FLOW_BRANCH)
			note_jump(sweep, range, (struct jump_edge){ info.target, address });
		if (info.flow == FLOW_BRANCH && range->kind == RANGE_UNBOUNDED &&
		    info.target - address + SHORT_BRANCH < 2 * SHORT_BRANCH)
			(void)vector_push(&sweep->short_branches,
					  (struct jump_edge){ info.target, address });
	}
}

/*
 * Data among the code can decode as a call. If its target is unaligned, and short branches pass
 * over it, that is the middle of a function.
 */
static void drop_false_callees(struct sweep *sweep)
{
	struct code_map *map = sweep->map;
	uint8_t *crossings = calloc(map->callees.count + 1, 1);
	size_t kept = 0;

	if (!crossings)
		return;
	for (size_t i = 0; i < sweep->short_branches.count; i++) {
		struct jump_edge branch = sweep->short_branches.items[i];
		size_t after =
			vector_count_up_to(&map->callees, MAX(branch.source, branch.target) - 1);

		if (after && map->callees.items[after - 1] > MIN(branch.source, branch.target))
			crossings[after - 1] += crossings[after - 1] < FEWEST_CROSSINGS;
	}
	for (size_t i = 0; i < map->callees.count; i++) {
		if (crossings[i] < FEWEST_CROSSINGS ||
		    map->callees.items[i] % FUNCTION_ALIGNMENT == 0)
			map->callees.items[kept++] = map->callees.items[i];
	}
	map->callees.count = kept;
	free(crossings);
}

static void collect_cross_jumps(struct sweep *sweep)
{
	struct code_map *map = sweep->map;
	size_t kept = 0;

	vector_sort(&map->callees, compare_keys);
	drop_false_callees(sweep);
	for (size_t i = 0; i < sweep->inner_jumps.count; i++) {
		struct jump_edge jump = sweep->inner_jumps.items[i];

		if (vector_count_up_to(&map->callees, jump.source) !=
		    vector_count_up_to(&map->callees, jump.target))
			(void)vector_push(&map->cross_jumps, jump);
	}
	for (size_t i = 0; i < map->cross_jumps.count; i++) {
		if (!map_get(&sweep->seen_callees, map->cross_jumps.items[i].target))
			map->cross_jumps.items[kept++] = map->cross_jumps.items[i];
	}
	map->cross_jumps.count = kept;
	vector_sort(&map->cross_jumps, compare_keys);
}

/*
 * A range is analysed as a whole, and assembly that is only called through pointers can run to
 * megabytes with no callee to divide it. So split it at candidates that no jump passes over, at
 * least MIN_SPLIT_DISTANCE after the last callee or split.
 */
static void choose_splits(struct sweep *sweep)
{
	struct code_map *map = sweep->map;
	struct split_candidate *candidates = sweep->candidates.items;
	uint64_t stretch_start = 0;
	int64_t jumps = 0;

	for (size_t i = 0; i < sweep->inner_jumps.count; i++) {
		struct jump_edge jump = sweep->inner_jumps.items[i];
		size_t first = vector_count_up_to(&sweep->candidates,
						  MIN(jump.source, jump.target)),
		       after = vector_count_up_to(&sweep->candidates,
						  MAX(jump.source, jump.target));

		if (first == after)
			continue;
		candidates[first].jump_delta++;
		if (after < sweep->candidates.count)
			candidates[after].jump_delta--;
	}
	for (size_t i = 0; i < sweep->candidates.count; i++) {
		size_t callees = vector_count_up_to(&map->callees, candidates[i].address);

		jumps += candidates[i].jump_delta;
		stretch_start = MAX(stretch_start, callees ? map->callees.items[callees - 1]
							   : candidates[0].address);
		if (!jumps && candidates[i].address >= stretch_start + MIN_SPLIT_DISTANCE &&
		    vector_push(&map->splits, candidates[i].address))
			stretch_start = candidates[i].address;
	}
}

const struct code_map *code_map_get(struct analyser *analyser, enum code_map_kind kind)
{
	struct code_map *map = &analyser->code_maps[kind];
	struct sweep *sweep =
		map->built || landmarks_are_used(analyser) ? NULL : calloc(1, sizeof(*sweep));

	if (!sweep)
		return map;
	map->built = true;
	sweep->analyser = analyser;
	sweep->map = map;
	for (size_t i = 0; i < analyser->object->code.count; i++) {
		const struct code_section *section = &analyser->object->code.items[i];
		struct code_range range;

		for (uint64_t address = section->start;
		     address < section->end && find_declared_range(analyser, address, &range);
		     address = range.end) {
			bool is_small_gap = range.kind == RANGE_UNBOUNDED &&
					    range.end - range.start < SMALLEST_MAPPED_GAP;

			if (kind == CODE_MAP_WHOLE || (range.kind != RANGE_FDE && !is_small_gap))
				sweep_range(sweep, &range, address);
		}
	}
	collect_cross_jumps(sweep);
	choose_splits(sweep);
	free(sweep->candidates.items);
	map_clear(&sweep->seen_callees);
	free(sweep->inner_jumps.items);
	free(sweep->short_branches.items);
	free(sweep);
	return map;
}

bool code_map_is_callee(const struct code_map *map, uint64_t address)
{
	size_t after = vector_count_up_to(&map->callees, address);

	return after && map->callees.items[after - 1] == address;
}

void code_map_clear(struct code_map *map)
{
	free(map->callees.items);
	free(map->splits.items);
	free(map->cross_jumps.items);
	*map = (struct code_map){ 0 };
}
