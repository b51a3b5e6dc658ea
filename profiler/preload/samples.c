#include "profiler/preload/samples.h"

#include <errno.h>

#include "profiler/preload/sampled.h"
#include "profiler/preload/snapshot.h"

THREAD_LOCAL struct byte_sampler byte_sampler;

/* SplitMix64, with a sequence for each thread. */
static uint32_t next_random(void)
{
	static THREAD_LOCAL uint64_t state;
	uint64_t bits;

	state = (state ?: now_ns() + (uintptr_t)&state) + UINT64_C(0x9e3779b97f4a7c15);
	/* The pid keeps the children of one parent from drawing the same numbers. */
	bits = state ^ (uint64_t)process.pid << 40;
	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return (uint32_t)(bits >> 32);
}

static void sample(void *block, size_t size)
{
	uint64_t interval = process.settings.interval;
	uint32_t hits = 0;

	if (sampled_size(size) < interval &&
	    !(hits = byte_sampler_take(&byte_sampler, sampled_size(size), interval, next_random())))
		return;
	process_send_new_mappings();
	if (!snapshot_send(block, size, hits))
		process.ring->lost_samples++;
	else if (!sampled_add(block))
		process.ring->lost_frees++;
}

void *count_allocation(void *block, size_t size)
{
	int saved_errno = errno;

	if (block && process_start()) {
		if (process_is_profiled())
			sample(block, size);
		else
			byte_sampler.left = UINT64_MAX;
	}
	errno = saved_errno;
	return block;
}

void report_free(const void *block, uint64_t time)
{
	struct heap_message message = { .kind = HEAP_FREE,
					.time = time,
					.subject = (uintptr_t)block };

	if (process_is_profiled() && !lanes_send(&message, NULL, 0))
		process.ring->lost_frees++;
}
