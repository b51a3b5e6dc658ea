/*
 * A plain frame-pointer walk, as the lower bound on the cost of unwinding. It follows the chain of
 * frame records:
 *
 *   [fp + 8]  return address
 *   [fp]      caller's frame pointer
 *
 * Like libunspool, it walks several snapshots in turn, one in each lane, and prefetches each lane's
 * next frame, so that their cache misses overlap.
 */
#include <string.h>

#include "bench/unwinder.h"
#include "profiler/sources/perf/perf_record.h"

#define LANE_COUNT 32
#define FRAME_RECORD_SIZE 16

struct lane {
	uint64_t fp;
	/* Added to an address in the target's stack, gives the address of its copy. */
	uintptr_t copy_offset;
	/* The highest address at which a frame record fits in the snapshot. */
	uint64_t last;
	uint64_t *out;
	uint64_t *out_end;
	struct unspool_stack *stack;
};

/* If `fp` is out of range or the output is full, ends the lane's stack and returns false. */
static inline bool move_to_frame(struct lane *lane, uint64_t fp, uint64_t lowest)
{
	if (fp < lowest || fp > lane->last || lane->out == lane->out_end) {
		lane->stack->frame_count = (uint32_t)(lane->out - lane->stack->frames);
		return false;
	}
	__builtin_prefetch((const void *)(lane->copy_offset + fp));
	__builtin_prefetch((const void *)(lane->copy_offset + fp + sizeof(fp)));
	lane->fp = fp;
	return true;
}

static inline bool start_next_snapshot(struct lane *lane, struct timed_batch *batch,
				       size_t *started)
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
				       range->address + range->size - FRAME_RECORD_SIZE,
				       frames + 1,
				       frames + MAX_PEER_FRAMES,
				       &batch->stacks[index] };
		if (move_to_frame(lane, snapshot->registers[SAMPLED_FP], range->address))
			return true;
	}
	return false;
}

static void walk(void *state G_GNUC_UNUSED, struct timed_batch *batch)
{
	struct lane lanes[LANE_COUNT], *end = lanes;
	size_t started = 0;

	for (size_t i = 0; i < MIN(batch->count, LANE_COUNT); i++)
		__builtin_prefetch(&batch->snapshots[i].registers[SAMPLED_FP]);
	while (end < lanes + LANE_COUNT && start_next_snapshot(end, batch, &started))
		end++;
	while (end > lanes) {
		for (struct lane *lane = lanes; lane < end; lane++) {
			uint64_t record[2];

			memcpy(record, (const void *)(lane->copy_offset + lane->fp),
			       sizeof(record));
			*lane->out++ = record[1] - 1;
			if (!move_to_frame(lane, record[0], lane->fp + FRAME_RECORD_SIZE) &&
			    !start_next_snapshot(lane, batch, &started))
				*lane = *--end;
		}
	}
}

static void *create(const struct corpus *corpus G_GNUC_UNUSED)
{
	return NULL;
}

const struct unwinder unwinder_frame_pointer = { "frame-pointer", create, g_free, NULL, walk };
