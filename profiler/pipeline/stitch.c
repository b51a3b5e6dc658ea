#include "profiler/pipeline/stitch.h"

#include "report/model/pair_table.h"

#define MAX_KNOWN_FRAMES 200000

/* An entry of thread->callers, keyed by its first three members. Only `is_ambiguous` ever changes.
 */
struct known_frame {
	uint64_t sp;
	uint64_t address;
	/* An interpreter's frames have the same addresses, whatever function they run. */
	uint64_t label;
	/* NULL for the root. */
	const struct known_frame *caller;
	/* It has been seen with another caller too. */
	bool is_ambiguous;
};

static guint hash_frame(gconstpointer key)
{
	const struct known_frame *frame = key;

	return pair_hash(GSIZE_TO_POINTER(frame->sp * 31 + frame->address));
}

static gboolean frames_equal(gconstpointer a, gconstpointer b)
{
	return memcmp(a, b, offsetof(struct known_frame, caller)) == 0;
}

/*
 * Unwinds again with a cursor, for each frame's stack pointer. Returns the callers, innermost
 * first. The sampled frame is left out, as its pc is not a call site.
 */
static GArray *list_frames(const struct unspool_snapshot *snapshot, enum unspool_method method,
			   uint32_t count)
{
	struct unspool_cursor_options options = { sizeof(options), method };
	GArray *frames = g_array_new(false, true, sizeof(struct known_frame));
	struct unspool_cursor *cursor;

	if (unspool_cursor_create(snapshot, &options, &cursor) != UNSPOOL_OK)
		return frames;
	for (bool goes_on = unspool_cursor_step(cursor, NULL);
	     goes_on && frames->len + 1 < count;) {
		struct known_frame frame = { .address = unspool_cursor_address(cursor) };

		unspool_cursor_get(cursor, UNSPOOL_REGISTER_SP, &frame.sp);
		goes_on = unspool_cursor_step(cursor, NULL);
		frame.label = unspool_cursor_last_label(cursor);
		g_array_append_val(frames, frame);
	}
	unspool_cursor_destroy(cursor);
	return frames;
}

/* Records each frame's caller. `caller` is that of the outermost frame, or NULL for a root. */
static void record_callers(GHashTable *known, GArray *frames, const struct known_frame *caller)
{
	for (guint i = frames->len; i-- > 0;) {
		struct known_frame *seen = &g_array_index(frames, struct known_frame, i),
				   *frame = g_hash_table_lookup(known, seen);

		if (!frame && g_hash_table_size(known) >= MAX_KNOWN_FRAMES)
			return;
		seen->caller = caller;
		if (frame)
			frame->is_ambiguous |= frame->caller != caller;
		else
			g_hash_table_add(known, frame = g_memdup2(seen, sizeof(*seen)));
		caller = frame;
	}
}

bool stitch(struct thread *thread, const struct unspool_snapshot *snapshot,
	    enum unspool_method method, const struct unspool_stack *stack, GArray *outer)
{
	g_autoptr(GArray) frames = NULL;
	const struct known_frame *join;
	bool is_certain = true;

	if (stack->stop != UNSPOOL_STOP_WHOLE && stack->stop != UNSPOOL_STOP_SNAPSHOT_ENDED)
		return false;
	if (!thread->callers)
		thread->callers = g_hash_table_new_full(hash_frame, frames_equal, g_free, NULL);
	frames = list_frames(snapshot, method, stack->frame_count);
	if (stack->stop == UNSPOOL_STOP_WHOLE)
		record_callers(thread->callers, frames, NULL);
	if (stack->stop == UNSPOOL_STOP_WHOLE || !frames->len ||
	    !(join = g_hash_table_lookup(thread->callers, &g_array_index(frames, struct known_frame,
									 frames->len - 1))))
		return false;
	record_callers(thread->callers, frames, join->caller);
	g_array_set_size(outer, 0);
	for (const struct known_frame *frame = join; is_certain && frame; frame = frame->caller) {
		is_certain = !frame->is_ambiguous;
		if (frame != join && frame->label)
			g_array_append_val(outer, (uint64_t){ UNSPOOL_LABEL_BASE + frame->label });
		if (frame != join)
			g_array_append_val(outer, frame->address);
	}
	return is_certain;
}
