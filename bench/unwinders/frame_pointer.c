/* The least that a walk can do. It interleaves and prefetches as libunspool does. */
#include <string.h>

#include "bench/unwinder.h"
#include "profiler/sources/perf/perf_record.h"

#define LANE_COUNT 32
#define LINK_SIZE 16

struct lane {
	uint64_t fp;
	uintptr_t to_copy;
	/* The last address at which a link fits in the snapshot. */
	uint64_t last;
	uint64_t *out;
	uint64_t *out_end;
	struct unspool_stack *stack;
};

static inline bool go_to(struct lane *lane, uint64_t fp, uint64_t lowest)
{
	if (fp < lowest || fp > lane->last || lane->out == lane->out_end) {
		lane->stack->frame_count = (uint32_t)(lane->out - lane->stack->frames);
		return false;
	}
	__builtin_prefetch((const void *)(lane->to_copy + fp));
	__builtin_prefetch((const void *)(lane->to_copy + fp + sizeof(fp)));
	lane->fp = fp;
	return true;
}

static inline bool refill(struct lane *lane, struct batch *batch, size_t *started)
{
	while (*started < batch->count) {
		size_t index = (*started)++;
		const struct unspool_snapshot *snapshot = &batch->snapshots[index];
		const struct unspool_range *range = snapshot->ranges;
		uint64_t *frames = frames_for(batch, index);

		if (index + LANE_COUNT < batch->count)
			__builtin_prefetch(&snapshot[LANE_COUNT].registers[SAMPLED_FP]);
		frames[0] = snapshot->pc;
		batch->stacks[index].frames = frames;
		*lane = (struct lane){ 0,
				       (uintptr_t)range->bytes - range->address,
				       range->address + range->size - LINK_SIZE,
				       frames + 1,
				       frames + MAX_PEER_FRAMES,
				       &batch->stacks[index] };
		if (go_to(lane, snapshot->registers[SAMPLED_FP], range->address))
			return true;
	}
	return false;
}

static void walk(void *state G_GNUC_UNUSED, struct batch *batch)
{
	struct lane lanes[LANE_COUNT], *end = lanes;
	size_t started = 0;

	for (size_t i = 0; i < MIN(batch->count, LANE_COUNT); i++)
		__builtin_prefetch(&batch->snapshots[i].registers[SAMPLED_FP]);
	while (end < lanes + LANE_COUNT && refill(end, batch, &started))
		end++;
	while (end > lanes) {
		for (struct lane *lane = lanes; lane < end; lane++) {
			uint64_t link[2];

			memcpy(link, (const void *)(lane->to_copy + lane->fp), sizeof(link));
			*lane->out++ = link[1] - 1;
			if (!go_to(lane, link[0], lane->fp + LINK_SIZE) &&
			    !refill(lane, batch, &started))
				*lane = *--end;
		}
	}
}

static void *create(const struct corpus *corpus G_GNUC_UNUSED)
{
	return NULL;
}

const struct unwinder unwinder_frame_pointer = { "frame-pointer", create, g_free, NULL, walk };
