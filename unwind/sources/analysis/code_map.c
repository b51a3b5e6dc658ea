#include "unwind/sources/analysis/code_map.h"

#include "unwind/sources/analysis/bounds.h"

#define WINDOW_SIZE 65536
#define SHORTEST_STRETCH 32768

/* Aligned code after a return. */
struct seam {
	uint64_t address;
	/* How many more jumps pass over it than over the seam before. */
	int64_t more_jumps;
};

struct sweep {
	struct analyser *analyser;
	struct code_map *map;
	struct map seen_callees;
	/* Jumps inside unbounded ranges: whether they cross depends on callees still to come. */
	VECTOR(struct crossing) undecided;
	VECTOR(struct seam) seams;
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

static void note_jump(struct sweep *sweep, const struct code_range *range, struct crossing jump)
{
	if (!range_holds(range, jump.target))
		(void)vector_push(&sweep->map->crossings, jump);
	else if (range->kind == RANGE_UNBOUNDED)
		(void)vector_push(&sweep->undecided, jump);
}

/* The code at `address`, or NULL. Goes through a window, so that the scan keeps nothing. */
static const uint8_t *code_at(struct sweep *sweep, uint64_t address, size_t *size_ret)
{
	uint64_t offset = address - sweep->window_start;

	if (offset >= sweep->window_size || WINDOW_SIZE - offset < MAX_INSTRUCTION_LENGTH) {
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
	struct outline outline;
	bool follows_return = false;

	for (; address < range->end; address += outline.length) {
		size_t size;
		const uint8_t *code = code_at(sweep, address, &size);

		if (!code)
			return;
		/* An odd number of zeros would swallow the first byte of the next function. */
		if (code[0] == 0 && (address & 15) == 15 && address > sweep->window_start &&
		    code[-1] == 0)
			size = 1;
		if (!sweep->analyser->object->arch->scan(code, size, address, &outline))
			outline = (struct outline){ .length = 1 };
		if (follows_return && !outline.is_padding && address % FUNCTION_ALIGNMENT == 0 &&
		    range->kind == RANGE_UNBOUNDED)
			(void)vector_push(&sweep->seams, (struct seam){ address, 0 });
		follows_return =
			outline.flow == FLOW_RETURN || (follows_return && outline.is_padding);
		if (outline.flow == FLOW_CALL && outline.target != address + outline.length)
			note_call(sweep, outline.target);
		else if (outline.flow == FLOW_JUMP || outline.flow == FLOW_BRANCH)
			note_jump(sweep, range, (struct crossing){ outline.target, address });
	}
}

static void settle_crossings(struct sweep *sweep)
{
	struct code_map *map = sweep->map;
	size_t kept = 0;

	vector_sort(&map->callees, compare_keys);
	for (size_t i = 0; i < sweep->undecided.count; i++) {
		struct crossing jump = sweep->undecided.items[i];

		if (vector_count_up_to(&map->callees, jump.source) !=
		    vector_count_up_to(&map->callees, jump.target))
			(void)vector_push(&map->crossings, jump);
	}
	for (size_t i = 0; i < map->crossings.count; i++) {
		if (!map_get(&sweep->seen_callees, map->crossings.items[i].target))
			map->crossings.items[kept++] = map->crossings.items[i];
	}
	map->crossings.count = kept;
	vector_sort(&map->crossings, compare_keys);
}

/* A range is analysed as a whole, and assembly that is called by pointer can run to megabytes. */
static void choose_breaks(struct sweep *sweep)
{
	struct code_map *map = sweep->map;
	struct seam *seams = sweep->seams.items;
	uint64_t stretch_start = 0;
	int64_t jumps = 0;

	for (size_t i = 0; i < sweep->undecided.count; i++) {
		struct crossing jump = sweep->undecided.items[i];
		size_t first = vector_count_up_to(&sweep->seams, MIN(jump.source, jump.target)),
		       after = vector_count_up_to(&sweep->seams, MAX(jump.source, jump.target));

		if (first == after)
			continue;
		seams[first].more_jumps++;
		if (after < sweep->seams.count)
			seams[after].more_jumps--;
	}
	for (size_t i = 0; i < sweep->seams.count; i++) {
		size_t callees = vector_count_up_to(&map->callees, seams[i].address);

		jumps += seams[i].more_jumps;
		stretch_start = MAX(stretch_start,
				    callees ? map->callees.items[callees - 1] : seams[0].address);
		if (!jumps && seams[i].address >= stretch_start + SHORTEST_STRETCH &&
		    vector_push(&map->breaks, seams[i].address))
			stretch_start = seams[i].address;
	}
}

const struct code_map *code_map_get(struct analyser *analyser, enum code_map_kind kind)
{
	struct code_map *map = &analyser->code_maps[kind];
	struct sweep *sweep = map->built ? NULL : calloc(1, sizeof(*sweep));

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
			bool is_slack = range.kind == RANGE_UNBOUNDED &&
					range.end - range.start < SMALLEST_MAPPED_GAP;

			if (kind == CODE_MAP_WHOLE || (range.kind != RANGE_FDE && !is_slack))
				sweep_range(sweep, &range, address);
		}
	}
	settle_crossings(sweep);
	choose_breaks(sweep);
	free(sweep->seams.items);
	map_clear(&sweep->seen_callees);
	free(sweep->undecided.items);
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
	free(map->breaks.items);
	free(map->crossings.items);
	*map = (struct code_map){ 0 };
}
