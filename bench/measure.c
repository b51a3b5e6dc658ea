#include "bench/measure.h"

#include <inttypes.h>
#include <malloc.h>
#include <math.h>
#include <unistd.h>

#include "profiler/base/files.h"
#include "profiler/events/snapshots.h"
#include "profiler/sources/live/recording.h"

#define CACHE_LINE 64

/* Takes the samples from `first` on, as the pipeline would group them. False at the end. */
static bool fill_batch(const struct corpus *corpus, size_t first, struct timed_batch *batch)
{
	size_t bytes = 0;

	batch->events = (struct event **)corpus->samples->pdata + first;
	batch->worlds = (struct world **)corpus->sample_worlds->pdata + first;
	for (batch->count = 0; first + batch->count < corpus->samples->len &&
			       batch->count < WALK_BATCH && bytes <= MAX_BATCH_BYTES;
	     batch->count++) {
		const struct event *event = batch->events[batch->count];

		batch->snapshots[batch->count] =
			event_snapshot(event, NULL, &batch->ranges[batch->count]);
		bytes += event->size;
	}
	return batch->count;
}

static void flush_from_cpu_cache(const struct timed_batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		const char *bytes = (const char *)batch->events[i];
		size_t size = batch->events[i]->size;

		for (size_t at = 0; at < size + CACHE_LINE; at += CACHE_LINE) {
#ifdef __aarch64__
			__asm__ volatile("dc civac, %0"
					 :
					 : "r"(bytes + MIN(at, size - 1))
					 : "memory");
#else
			__asm__ volatile("clflushopt (%0)"
					 :
					 : "r"(bytes + MIN(at, size - 1))
					 : "memory");
#endif
		}
	}
	__sync_synchronize();
}

static uint64_t timed_walk(struct result *result, struct timed_batch *batch, enum pass pass)
{
	const struct unwinder *unwinder = result->unwinder;
	uint64_t start = monotonic_ns();

	if (pass == PASS_SINGLE_HOT || pass == PASS_SINGLE_COLD)
		unwinder->walk_singly(result->state, batch);
	else
		unwinder->walk(result->state, batch);
	return monotonic_ns() - start;
}

static void prepare(struct result *result, struct timed_batch *batch)
{
	if (result->unwinder->prepare)
		result->unwinder->prepare(result->state, batch);
}

/* Resident pages that no file backs. */
static uint64_t private_bytes(void)
{
	g_autofree char *text = NULL;
	uint64_t resident;
	char *rest;

	malloc_trim(0);
	text = read_proc(getpid(), "statm");
	if (!text)
		return 0;
	resident = strtoull(strchr(text, ' '), &rest, 10);
	return (resident - strtoull(rest, NULL, 10)) * (uint64_t)getpagesize();
}

/* Returns the time spent walking. */
static uint64_t make_pass(const struct corpus *corpus, struct result *result, enum pass pass,
			  struct timed_batch *batch)
{
	uint64_t spent = 0;

	for (size_t first = 0; fill_batch(corpus, first, batch); first += batch->count) {
		prepare(result, batch);
		/* An extra walk brings the snapshots into the CPU's cache. */
		if (pass == PASS_HOT || pass == PASS_SINGLE_HOT)
			timed_walk(result, batch, pass);
		else
			flush_from_cpu_cache(batch);
		spent += timed_walk(result, batch, pass);
	}
	return spent;
}

static uint64_t make_first_pass(const struct corpus *corpus, struct result *result,
				struct timed_batch *batch)
{
	uint64_t bytes_before, spent;

	g_clear_pointer(&result->state, result->unwinder->destroy);
	bytes_before = private_bytes();
	spent = -monotonic_ns();
	result->state = result->unwinder->create(corpus);
	spent += monotonic_ns();
	spent += make_pass(corpus, result, PASS_FIRST, batch);
	result->memory_bytes =
		result->memory_bytes ?: MAX(private_bytes(), bytes_before) - bytes_before;
	return spent;
}

static void compare(struct result *result, const struct unspool_stack *ours,
		    const struct unspool_stack *theirs, size_t sample, FILE *differences)
{
	uint32_t common = 0;

	/*
	 * Allow a difference of 1. The other unwinders here subtract 1 from every caller's pc, but
	 * unspool keeps the exact pc of a frame that a signal interrupted.
	 */
	while (common < MIN(ours->frame_count, theirs->frame_count) &&
	       ours->frames[common] - theirs->frames[common] <= 1)
		common++;
	result->frames += theirs->frame_count;
	if (common == ours->frame_count && common == theirs->frame_count) {
		result->equal++;
		return;
	}
	*(common == theirs->frame_count ? &result->shorter : &result->different) += 1;
	if (differences && result->unwinder != &unwinder_frame_pointer)
		fprintf(differences,
			"sample %zu: %s gives %" PRIu32 " frames, and unspool %" PRIu32
			" (%s). They part after frame %" PRIu32 ", at 0x%" PRIx64 "\n",
			sample, result->unwinder->name, theirs->frame_count, ours->frame_count,
			unspool_stop_text(ours->stop), common,
			common ? ours->frames[common - 1] : 0);
}

static void compare_all(const struct corpus *corpus, struct result *results, size_t count,
			struct timed_batch *batch, FILE *differences)
{
	struct unspool_stack reference[WALK_BATCH];

	for (size_t first = 0; fill_batch(corpus, first, batch); first += batch->count) {
		for (struct result *result = results; result < results + count; result++) {
			prepare(result, batch);
			timed_walk(result, batch, PASS_HOT);
			if (result == results)
				memcpy(reference, batch->stacks, sizeof(reference));
			for (size_t i = 0; i < batch->count; i++)
				compare(result, &reference[i], &batch->stacks[i], first + i,
					differences);
		}
	}
}

static int compare_times(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

static double quantile(const uint64_t *sorted, size_t count, double share)
{
	double place = share * (double)(count - 1), above = place - floor(place);

	return (double)sorted[(size_t)place] * (1 - above) +
	       (double)sorted[(size_t)ceil(place)] * above;
}

/* `times` has the rounds of each pass, one pass after another. */
static void time_round(const struct corpus *corpus, struct result *result,
		       struct timed_batch *batch, uint64_t *times, size_t rounds)
{
	times[PASS_FIRST * rounds] = make_first_pass(corpus, result, batch);
	for (enum pass pass = 0; pass < PASS_FIRST; pass++) {
		/* An unwinder with no batches has been timed one snapshot at a time already. */
		times[pass * rounds] = pass >= PASS_SINGLE_HOT && !result->unwinder->walk_singly
					       ? times[(pass - PASS_SINGLE_HOT) * rounds]
					       : make_pass(corpus, result, pass, batch);
	}
}

void measure(const struct corpus *corpus, struct result *results, size_t count, size_t rounds,
	     FILE *differences)
{
	g_autofree struct timed_batch *batch = g_new0(struct timed_batch, 1);
	g_autofree uint64_t *frames = g_new(uint64_t, WALK_BATCH * MAX_PEER_FRAMES);
	g_autofree uint64_t *times = g_new0(uint64_t, count * PASS_KINDS * rounds);

	/* Touch the pages now, so that they are not charged to an unwinder's time or memory. */
	batch->frames = memset(frames, 1, WALK_BATCH * MAX_PEER_FRAMES * sizeof(*frames));
	/* The unwinders take turns, so that noise from other load affects them all alike. */
	for (size_t round = 0; round < rounds; round++) {
		for (size_t i = 0; i < count; i++)
			time_round(corpus, &results[i], batch,
				   &times[i * PASS_KINDS * rounds + round], rounds);
	}
	compare_all(corpus, results, count, batch, differences);
	for (size_t i = 0; i < count; i++) {
		results[i].unwinder->destroy(results[i].state);
		for (enum pass pass = 0; pass < PASS_KINDS; pass++) {
			uint64_t *own = &times[(i * PASS_KINDS + pass) * rounds];

			qsort(own, rounds, sizeof(*own), compare_times);
			results[i].times[pass] = (struct quartiles){ quantile(own, rounds, 0.25),
								     quantile(own, rounds, 0.5),
								     quantile(own, rounds, 0.75) };
		}
	}
}
