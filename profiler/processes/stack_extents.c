#include "profiler/processes/stack_extents.h"

#include "profiler/base/clock.h"

#define SMALLEST_COPY (32 << 10)
#define WALKS_TO_LEARN_FROM 16
/* Other samples find the same stack a little deeper. */
#define ROOM_BELOW (8 << 10)
/* An address this close to a known stack is taken to be part of it. */
#define NEARBY (64 << 10)
#define UNNEEDED_NS (2 * NS_PER_SECOND)

/* The stacks that one walk went through. */
struct route {
	/* How much of the first was needed. */
	uint64_t first_depth;
	bool has_left_first;
	/* The address that it lacked, if that is on another stack than the first. */
	uint64_t missing;
};

static bool is_near(const struct extra_stack *extra, uint32_t tid, uint64_t address)
{
	return extra->size && extra->tid == tid &&
	       address - extra->start + NEARBY < (uint64_t)extra->size + 2 * NEARBY;
}

static bool has_extras(const struct copy_plan *plan, uint32_t tid)
{
	for (size_t i = 0; i < MAX_EXTRA_STACKS; i++) {
		if (plan->extras[i].size && plan->extras[i].tid == tid)
			return true;
	}
	return false;
}

static void note_needed(struct stack_extents *extents, const struct event *event, uint64_t sp)
{
	for (size_t i = 0; i < MAX_EXTRA_STACKS; i++) {
		if (is_near(&extents->plan.extras[i], event->tid, sp))
			extents->needed_at[i] = event->time;
	}
}

/* The batched walk gives only its last stack pointer, so this walks again. */
static struct route trace_route(struct stack_extents *extents, const struct walked_sample *sample,
				uint64_t first_sp)
{
	struct unspool_cursor_options options = { sizeof(options), sample->method };
	struct unspool_cursor *cursor;
	struct route route = { 0 };
	uint64_t sp;

	if (unspool_cursor_create(sample->snapshot, &options, &cursor) != UNSPOOL_OK)
		return route;
	while (unspool_cursor_step(cursor, NULL) &&
	       unspool_cursor_get(cursor, UNSPOOL_REGISTER_SP, &sp) == UNSPOOL_OK) {
		route.has_left_first |= sp - first_sp >= sample->most_bytes;
		if (route.has_left_first)
			note_needed(extents, sample->event, sp);
		else
			route.first_depth = MAX(route.first_depth, sp - first_sp);
	}
	route.missing = unspool_cursor_missing_address(cursor);
	unspool_cursor_destroy(cursor);
	if (route.missing && !route.has_left_first &&
	    route.missing - first_sp < sample->most_bytes + NEARBY) {
		route.first_depth = route.missing - first_sp;
		route.missing = 0;
	}
	route.has_left_first |= route.missing != 0;
	return route;
}

/* A cut stack raises it to all that is allowed. It then comes down to twice what the walks need. */
static void size_unknown_stacks(struct stack_extents *extents, const struct route *route,
				bool was_cut, uint32_t most_bytes)
{
	struct copy_plan *plan = &extents->plan;
	bool has_learned;

	extents->deepest = (uint32_t)MAX(extents->deepest, MIN(route->first_depth, INT32_MAX / 2));
	extents->has_left_first_stack |= route->has_left_first;
	extents->uncut_walks =
		was_cut && !route->missing ? 0 : MIN(extents->uncut_walks + 1, WALKS_TO_LEARN_FROM);
	has_learned = extents->uncut_walks == WALKS_TO_LEARN_FROM;
	if (!extents->uncut_walks)
		plan->unknown_size = most_bytes;
	else if (has_learned && (!plan->unknown_size || plan->unknown_size == most_bytes ||
				 3 * extents->deepest / 2 > plan->unknown_size))
		plan->unknown_size = MAX(2 * extents->deepest, SMALLEST_COPY);
	plan->skips_home = has_learned && !extents->has_left_first_stack;
}

/* A stack doubles each time that it falls short, as only a whole walk shows where it ends. */
static void cover(struct extra_stack *extra, uint64_t address, uint32_t most_bytes)
{
	uint64_t start = MIN(extra->start, address - ROOM_BELOW), end = extra->start + extra->size;

	if (address + sizeof(uint64_t) > end)
		end = address + MAX(extra->size, SMALLEST_COPY);
	extra->start = start;
	extra->size = (uint32_t)MIN(end - start, most_bytes);
}

static void add_missing(struct stack_extents *extents, const struct walked_sample *sample,
			uint64_t address)
{
	struct extra_stack *extras = extents->plan.extras;
	uint32_t tid = sample->event->tid;
	bool is_repeated = address - extents->last_missing + NEARBY < 2 * NEARBY;
	size_t chosen = 0;

	extents->last_missing = address;
	for (size_t i = 0; i < MAX_EXTRA_STACKS && !is_near(&extras[chosen], tid, address); i++) {
		if (is_near(&extras[i], tid, address) ||
		    extents->needed_at[i] < extents->needed_at[chosen])
			chosen = i;
	}
	if (!is_near(&extras[chosen], tid, address)) {
		/* A stack that is in use gives way only to one that is missed twice in a row. */
		if (extras[chosen].size && !is_repeated)
			return;
		extras[chosen] = (struct extra_stack){ address, 0, tid };
	}
	cover(&extras[chosen], address, sample->most_bytes);
	extents->needed_at[chosen] = sample->event->time;
}

bool stack_extents_learn(struct stack_extents *extents, const struct walked_sample *sample)
{
	const struct event *event = sample->event;
	/* The first range of a snapshot is the one that holds the stack pointer. */
	uint64_t sp = sample->snapshot->ranges[0].address;
	bool was_cut = sample->stack->stop == UNSPOOL_STOP_SNAPSHOT_ENDED,
	     is_guessed = event->sample.is_extent_guessed;
	struct route route = { sample->stack->outer_sp - sp };
	/* A stack of known extent that is merely deeper than --stack-size teaches nothing. */
	bool is_too_deep = route.first_depth - sample->most_bytes / 2 < sample->most_bytes;
	bool uses_extras = has_extras(&extents->plan, event->tid);
	struct copy_plan before;

	if ((!is_guessed && !uses_extras && (!was_cut || is_too_deep)) ||
	    event->sample.user_state != USER_STATE_SNAPSHOT)
		return false;
	before = extents->plan;
	if (was_cut || uses_extras || route.first_depth >= sample->most_bytes)
		route = trace_route(extents, sample, sp);
	if (is_guessed)
		size_unknown_stacks(extents, &route, was_cut, sample->most_bytes);
	if (route.missing > ROOM_BELOW)
		add_missing(extents, sample, route.missing);
	for (size_t i = 0; i < MAX_EXTRA_STACKS; i++) {
		if (extents->needed_at[i] + UNNEEDED_NS < event->time)
			extents->plan.extras[i].size = 0;
	}
	return memcmp(&before, &extents->plan, sizeof(before)) != 0;
}
