/*
 * Each run belongs under one native call of the evaluator. Mostly there are as many of each, and
 * they pair up in order. The counts differ while the evaluator is being entered or left, where the
 * walk or the chain is cut, and in a fiber that began a new chain. Then a run's anchor decides or,
 * if it has none, its position from the outer end.
 */
#include "profiler/runtimes/merge.h"

#include "profiler/runtimes/labels.h"

struct merge {
	struct chain *chain;
	const struct native_stack *native;
	const uint64_t *frames;
	uint32_t frame_count;
	bool is_too_deep;
	/* The indexes of the evaluator's native frames, and each run's host. Innermost first. */
	uint32_t *calls;
	uint32_t call_count;
	uint32_t *hosts;
	uint32_t run_count;
};

static const struct binary *binary_of(const struct merge *merge, uint32_t frame)
{
	struct unspool_location location = { .size = sizeof(location) };

	return unspool_space_locate(merge->native->snapshot->space, merge->frames[frame],
				    &location) == UNSPOOL_OK
		       ? location.tag
		       : NULL;
}

static bool is_generated(const struct merge *merge, uint32_t frame)
{
	const struct binary *binary = binary_of(merge, frame);

	return binary && binary->is_generated;
}

static bool is_in_evaluator(const struct merge *merge, uint32_t frame)
{
	return evaluator_holds(merge->native->evaluator,
			       merge->frames[frame] - merge->native->bias);
}

/* A JIT's code stands in for the evaluator, unless the evaluator or more such code called it. */
static bool is_jit_entry(const struct merge *merge, uint32_t frame)
{
	return !merge->native->build->has_anchors && is_generated(merge, frame) &&
	       (frame + 1 == merge->frame_count ||
		(binary_of(merge, frame + 1) == merge->native->binary &&
		 !is_in_evaluator(merge, frame + 1)));
}

static void list_calls(struct merge *merge)
{
	for (uint32_t i = 0; i < merge->frame_count; i++) {
		if (is_in_evaluator(merge, i) || is_jit_entry(merge, i))
			merge->calls[merge->call_count++] = i;
	}
}

/* Whether the fiber library has a frame between call number `call` and the next one inwards. */
static bool begins_fiber(const struct merge *merge, uint32_t call)
{
	const char *library = merge->native->build->interpreter->fiber_library;

	for (uint32_t i = call ? merge->calls[call - 1] : 0; library && i < merge->calls[call];
	     i++) {
		const struct binary *binary = binary_of(merge, i);

		if (binary && strstr(binary->path, library))
			return true;
	}
	return false;
}

/* Pairs runs with the calls from number `first` on. Those that are left over lie beyond the walk.
 */
static void pair_up(struct merge *merge, uint32_t first_run, uint32_t first_call)
{
	for (uint32_t run = first_run, call = first_call; run < merge->run_count; run++, call++)
		merge->hosts[run] =
			call < merge->call_count ? merge->calls[call] : merge->frame_count;
}

/* The innermost run has no call of the evaluator. It goes under the interpreter's last frame. */
static bool place_unstarted_run(struct merge *merge)
{
	uint32_t host = 0;

	while (host < merge->frame_count && binary_of(merge, host) != merge->native->binary)
		host++;
	merge->hosts[0] = host;
	pair_up(merge, 1, 0);
	return host < merge->frame_count;
}

static bool place_by_counting(struct merge *merge)
{
	uint32_t runs = merge->run_count, calls = merge->call_count;

	for (uint32_t own = runs; !merge->is_too_deep && own <= runs + 1 && own < calls; own++) {
		if (begins_fiber(merge, own))
			calls = own;
	}
	if (merge->is_too_deep ||
	    (calls < runs && merge->native->stack->stop != UNSPOOL_STOP_WHOLE))
		pair_up(merge, 0, 0);
	else if (calls == runs || calls == runs + 1)
		pair_up(merge, 0, calls - runs);
	else
		return calls + 1 == runs && merge->native->build->interpreter->has_unstarted_runs &&
		       place_unstarted_run(merge);
	return true;
}

/* Walks again with a cursor. Returns how many of the frames it gave a stack pointer. */
static uint32_t list_stack_pointers(const struct merge *merge, uint64_t *pointers)
{
	struct unspool_cursor_options options = { sizeof(options), merge->native->method };
	struct unspool_cursor *cursor;
	uint32_t count = 0;

	if (unspool_cursor_create(merge->native->snapshot, &options, &cursor) != UNSPOOL_OK)
		return 0;
	while (count < merge->frame_count &&
	       (unspool_cursor_address(cursor) == merge->frames[count] ||
		label_of_entry(merge->frames[count])) &&
	       unspool_cursor_get(cursor, UNSPOOL_REGISTER_SP, &pointers[count]) == UNSPOOL_OK) {
		if (!label_of_entry(merge->frames[count++]) && !unspool_cursor_step(cursor, NULL))
			break;
	}
	unspool_cursor_destroy(cursor);
	return count;
}

/* Beside those of empty runs, only the innermost call and those outside a fiber may lack a run. */
static bool accounts_for_calls(const struct merge *merge)
{
	uint32_t run = 0, unmatched = 0;

	for (uint32_t call = 0; call < merge->call_count; call++) {
		while (run < merge->run_count && merge->hosts[run] < merge->calls[call])
			run++;
		if (run == merge->run_count && (merge->is_too_deep || begins_fiber(merge, call)))
			break;
		unmatched += call &&
			     (run == merge->run_count || merge->hosts[run] != merge->calls[call]);
	}
	return unmatched <= merge->chain->empty_runs;
}

static bool place_by_anchors(struct merge *merge)
{
	g_autofree uint64_t *pointers = g_new(uint64_t, merge->frame_count);
	uint32_t known = list_stack_pointers(merge, pointers), host = 0, run = 0;

	for (guint i = 0; i < merge->chain->frames->len; i++) {
		const struct language_frame *frame = chain_frame(merge->chain, i);
		bool has_found_anchor;

		if (!frame->ends_run)
			continue;
		while (host + 1 < known &&
		       (frame->anchor < pointers[host] || frame->anchor >= pointers[host + 1] ||
			binary_of(merge, host) != merge->native->binary))
			host++;
		has_found_anchor = host + 1 < known;
		if (!has_found_anchor && merge->native->stack->stop == UNSPOOL_STOP_WHOLE)
			return false;
		if (has_found_anchor ||
		    (run < merge->call_count && merge->calls[merge->call_count - 1] == host))
			merge->hosts[run++] = host++;
		else
			merge->hosts[run++] = merge->frame_count;
	}
	return accounts_for_calls(merge);
}

static bool place_runs(struct merge *merge)
{
	bool is_plain = merge->call_count == merge->run_count &&
			merge->native->stack->stop == UNSPOOL_STOP_WHOLE;

	if (merge->chain->lacks_first_run && (!merge->call_count || merge->calls[0] != 0))
		return false;
	return merge->native->build->has_anchors && merge->run_count && !is_plain
		       ? place_by_anchors(merge)
		       : place_by_counting(merge);
}

/* For the outermost frames, if they are not a whole run. */
static uint32_t host_of_rest(const struct merge *merge)
{
	uint32_t inner = merge->run_count ? merge->hosts[merge->run_count - 1] + 1 : 0;

	for (uint32_t call = 0; merge->is_too_deep && call < merge->call_count; call++) {
		if (merge->calls[call] >= inner)
			return merge->calls[call];
	}
	return merge->is_too_deep || !inner ? merge->frame_count : MIN(inner, merge->frame_count);
}

/* The caller of the outermost native frame of that function, within these limits. Or `outer`. */
static uint32_t host_of_function(const struct merge *merge, uint64_t address, uint32_t inner,
				 uint32_t outer)
{
	struct unspool_location location = { .size = sizeof(location) };
	struct unspool_function function = { .size = sizeof(function) };

	if (unspool_space_locate(merge->native->snapshot->space, address, &location) !=
		    UNSPOOL_OK ||
	    !location.image ||
	    unspool_image_function(location.image, location.address, &function) != UNSPOOL_OK)
		return outer;
	for (uint32_t host = outer; host > inner; host--) {
		if (merge->frames[host - 1] - address < function.end - location.address)
			return host;
	}
	return outer;
}

/* From the outer end, so that no frame comes to lie outside its caller. */
static void place_frames(struct merge *merge)
{
	uint32_t run = merge->run_count, host = host_of_rest(merge);

	for (guint i = merge->chain->frames->len; i-- > 0;) {
		struct language_frame *frame = chain_frame(merge->chain, i);

		run -= frame->ends_run;
		if (frame->ends_run)
			host = MIN(host, merge->hosts[run]);
		if (frame->native_function)
			host = host_of_function(merge, frame->native_function,
						run ? merge->hosts[run - 1] : 0, host);
		frame->host = host;
	}
}

enum chain_fault merge_chain(struct chain *chain, enum chain_fault fault,
			     const struct native_stack *native)
{
	const struct unspool_stack *stack = native->stack;
	g_autofree uint32_t *indexes = g_new(uint32_t, stack->frame_count + chain->frames->len + 1);
	struct merge merge = { chain,
			       native,
			       stack->frames,
			       stack->frame_count,
			       fault == CHAIN_TOO_DEEP,
			       indexes,
			       .hosts = indexes + stack->frame_count };

	list_calls(&merge);
	for (guint i = 0; i < chain->frames->len; i++)
		merge.run_count += chain_frame(chain, i)->ends_run;
	if (fault == CHAIN_WHOLE || fault == CHAIN_TOO_DEEP) {
		if (place_runs(&merge)) {
			place_frames(&merge);
			return fault;
		}
		fault = CHAIN_TORN;
	} else if (!merge.call_count) {
		/* The thread is not running the language, so it lacks nothing. */
		fault = CHAIN_WHOLE;
	}
	chain_empty(chain);
	return fault;
}
