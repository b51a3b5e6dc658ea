#include "profiler/sources/live/sampler.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/base/error.h"
#include "profiler/sources/bpf/bpf_sampler.h"
#include "profiler/sources/heap/allocators.h"
#include "profiler/sources/perf/perf_names.h"
#include "profiler/sources/perf/ring.h"
#include "profiler/target/blocked.h"

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define SMALLEST_RING (128 * KIB)
#define LARGEST_RING (64 * MIB)
#define LARGEST_TOTAL (1024 * MIB)
/* A ring should hold a tenth of a second of samples, in case the drain thread waits for a CPU. */
#define RING_FILLS_PER_SECOND 10
/* Samples a second, where the rate is not known: a fixed period of events, or context switches. */
#define ASSUMED_RATE 4000
/* Kept for binaries, debug files and outputs. */
#define SPARE_DESCRIPTORS 200

#define ring_at(channel, index) (&g_array_index((channel)->rings, struct ring, index))
#define for_each_channel(channel, sampler)               \
	for (__auto_type(channel) = (sampler)->channels; \
	     (channel) < (sampler)->channels + CHANNEL_COUNT; (channel)++)

/* On each fresh CPU that has none. Returns 0 or an errno value. */
static int add_rings(struct sampler *sampler)
{
	size_t size = sampler->ring_size,
	       tracking_size = MAX(MIN(size / 8, 512 * KIB), (size_t)getpagesize());

	for_each_cpu(cpu, &sampler->fresh) {
		for_each_channel(channel, sampler) {
			struct ring ring;
			int cause;

			if (!channel->is_used || cpus_has(&sampler->covered, cpu))
				continue;
			cause = channel == &sampler->channels[CHANNEL_TRACKING]
					? ring_open(&ring, cpu, tracking_size, 1)
					: ring_open(&ring, cpu, size,
						    sampler->pauser ? 1 : size / 4);
			if (cause)
				return cause;
			g_array_append_val(channel->rings, ring);
		}
		cpus_add(&sampler->covered, cpu);
	}
	return 0;
}

/* Returns 0 or an errno value. */
static int open_rings_of_size(struct sampler *sampler, size_t size)
{
	for_each_channel(channel, sampler)
		g_array_set_size(channel->rings, 0);
	sampler->covered = (struct cpus){ 0 };
	sampler->ring_size = size;
	return add_rings(sampler);
}

/*
 * Halves the ring size until it fits. The limit on locked memory is shared with the user's other
 * profilers, so what is left can only be found by trying.
 */
static bool open_rings(struct sampler *sampler, GError **error)
{
	const struct perf_event_attr *attr = &sampler->attributes.of[CHANNEL_SAMPLES].attr;
	uint64_t period_ns = perf_period_ns(attr),
		 rate = attr->freq ? attr->sample_freq : ASSUMED_RATE;
	size_t size = 4 * MIB;
	int cause;

	if (period_ns)
		rate = NS_PER_SECOND / period_ns;
	if (sampler->sampling.counts_waiting || sampler->attributes.count > CHANNEL_SAMPLES + 1)
		rate = MAX(rate, ASSUMED_RATE);
	while (size < LARGEST_RING && 2 * size * cpus_count(&sampler->online) <= LARGEST_TOTAL &&
	       size * RING_FILLS_PER_SECOND < rate * attr->sample_stack_user)
		size *= 2;
	for (; (cause = open_rings_of_size(sampler, size)); size /= 2) {
		if (cause != EPERM && cause != ENOMEM)
			return fail_to_open(&sampler->attributes.of[CHANNEL_SAMPLES], 0, cause,
					    error);
		if (size == SMALLEST_RING)
			return fail(error, "this user may lock too little memory for the sample "
					   "buffers. Stop other profilers, or raise `ulimit -l` or "
					   "kernel.perf_event_mlock_kb");
	}
	return true;
}

/*
 * BPF samples whole CPUs. That suits clocks, but other counters are better kept for each thread. On
 * a tracepoint it sees every hit, so it cannot follow a frequency, nor the kernel's filter by
 * cgroup.
 */
static bool suits_bpf(const struct sampling *sampling, const struct perf_event_attr *attr)
{
	if (sampling->capture == CAPTURE_PERF)
		return false;
	if (attr->type == PERF_TYPE_TRACEPOINT)
		return !attr->freq && sampling->scope != SCOPE_CGROUP;
	return sampling->capture == CAPTURE_BPF || perf_event_is_clock(attr);
}

static bool choose_capture(struct sampler *sampler, GError **error)
{
	const struct sampling *sampling = &sampler->sampling;
	const struct perf_event_spec *by_bpf[MAX_SAMPLED_EVENTS] = { 0 };
	bool wants_bpf = sampling->alloc_interval;
	g_autoptr(GError) bpf_error = NULL;

	for (size_t kind = CHANNEL_SAMPLES; kind < sampler->attributes.count; kind++) {
		if (suits_bpf(sampling, &sampler->attributes.of[kind].attr)) {
			by_bpf[kind - CHANNEL_SAMPLES] = &sampler->attributes.of[kind];
			wants_bpf = true;
		} else if (sampling->capture == CAPTURE_BPF) {
			return fail(error, "BPF samples a tracepoint or a probe neither with -F "
					   "nor with --cgroup. Use --capture perf");
		}
	}
	if (wants_bpf)
		sampler->bpf = bpf_sampler_new(sampling, by_bpf, &sampler->online, &bpf_error);
	if (bpf_error && sampling->alloc_interval)
		return fail(error,
			    "--alloc -p needs BPF: %s. Without it, start the program with `--alloc "
			    "-- COMMAND`",
			    bpf_error->message);
	if (bpf_error && sampling->capture == CAPTURE_BPF)
		return fail(error, "cannot capture with BPF: %s", bpf_error->message);
	if (bpf_error)
		sampler->why_not_bpf = g_strdup(bpf_error->message);
	if (!sampler->bpf && sampling->stack_size > MAX_PERF_STACK_SIZE + 8)
		say("perf copies at most %d bytes of a stack. More takes --capture bpf",
		    MAX_PERF_STACK_SIZE);
	if (!sampler->bpf && sampling->pauses)
		sampler->pauser =
			pauser_new(sampler->chain_plans,
				   MIN(sampling->stack_size ?: UINT32_MAX, MAX_PERF_STACK_SIZE));
	sampler->channels[CHANNEL_TRACKING].is_used = true;
	for (size_t kind = CHANNEL_SAMPLES; kind < sampler->attributes.count; kind++)
		sampler->channels[kind].is_used = sampling->counts_running &&
						  !(sampler->bpf && by_bpf[kind - CHANNEL_SAMPLES]);
	sampler->channels[CHANNEL_SWITCHES].is_used = !sampler->bpf && sampling->counts_waiting;
	return true;
}

static void close_fd(gpointer fd)
{
	close(*(int *)fd);
}

struct sampler *sampler_new(const struct sampling *sampling, struct preload *preload,
			    GError **error)
{
	struct sampler *sampler = g_new0(struct sampler, 1);
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	sampler->sampling = *sampling;
	sampler->online = sampler->fresh = cpus_online();
	sampler->cgroup = -1;
	sampler->preload = preload;
	sampler->chain_plans = chain_plans_new();
	for_each_channel(channel, sampler) {
		channel->rings = g_array_new(false, false, sizeof(struct ring));
		channel->fds = g_array_new(false, false, sizeof(int));
		g_array_set_clear_func(channel->rings, (GDestroyNotify)ring_close);
		g_array_set_clear_func(channel->fds, close_fd);
	}
	if (preload || (attributes_choose(&sampler->attributes, sampling, error) &&
			choose_capture(sampler, error) && open_rings(sampler, error)))
		return sampler;
	sampler_free(sampler);
	return NULL;
}

void sampler_free(struct sampler *sampler)
{
	g_clear_pointer(&sampler->bpf, bpf_sampler_free);
	g_clear_pointer(&sampler->allocators, allocators_free);
	g_clear_pointer(&sampler->preload, preload_free);
	for_each_channel(channel, sampler) {
		g_array_unref(channel->fds);
		g_array_unref(channel->rings);
	}
	g_clear_pointer(&sampler->pauser, pauser_free);
	chain_plans_free(sampler->chain_plans);
	attributes_clear(&sampler->attributes);
	if (sampler->cgroup >= 0)
		close(sampler->cgroup);
	g_free(sampler->why_not_bpf);
	g_free(sampler);
}

bool sampler_probe_allocators(struct sampler *sampler, const GArray *pids, GError **error)
{
	return !sampler->sampling.alloc_interval ||
	       (sampler->allocators = allocators_probe(sampler->bpf, pids, error));
}

bool sampler_budget(struct sampler *sampler, size_t thread_count, GError **error)
{
	size_t needed = SPARE_DESCRIPTORS;
	struct rlimit files;

	for_each_channel(channel, sampler)
		needed += (thread_count + 1) * channel->rings->len;
	if (thread_count <= 1 || getrlimit(RLIMIT_NOFILE, &files) != 0 || needed <= files.rlim_cur)
		return true;
	if (sampler->bpf && bpf_sampler_track(sampler->bpf)) {
		sampler->channels[CHANNEL_TRACKING].is_used = false;
		return true;
	}
	return fail(error,
		    "%zu threads take %zu descriptors, and the limit on open files is %ju. Raise "
		    "it with `ulimit -n %zu`%s",
		    thread_count, needed, (uintmax_t)files.rlim_cur, needed,
		    sampler->bpf ? "" : ", or use --capture bpf as root");
}

/* On the fresh CPUs. Returns 0 or an errno value. */
static int open_channel(struct sampler *sampler, size_t kind, int target, unsigned long flags)
{
	struct channel *channel = &sampler->channels[kind];
	struct perf_event_attr attr;

	for (guint i = 0; channel->is_used && i < channel->rings->len; i++) {
		const struct ring *ring = ring_at(channel, i);
		int fd;

		if (!cpus_has(&sampler->fresh, ring->cpu) ||
		    !perf_event_on_cpu(&sampler->attributes.of[kind], ring->cpu, &attr))
			continue;
		fd = perf_open(&attr, target, ring->cpu, flags);
		/* The CPU has just gone offline. */
		if (fd < 0 && errno == ENODEV && sampler->sampling.scope >= SCOPE_CGROUP)
			continue;
		if (fd < 0)
			return errno;
		g_array_append_val(channel->fds, fd);
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0)
			return errno;
	}
	return 0;
}

bool sampler_follow(struct sampler *sampler, int pid, int tid, bool is_sampled, GError **error)
{
	for (size_t kind = 0; kind < (is_sampled ? sampler->attributes.count : 1); kind++) {
		int cause = open_channel(sampler, kind, tid, 0);

		if (cause)
			return cause == ESRCH ||
			       fail_to_open(&sampler->attributes.of[kind], tid, cause, error);
	}
	return !sampler->bpf || sampler->has_added_cpus ||
	       bpf_sampler_follow(sampler->bpf, pid, tid, is_sampled, error);
}

bool sampler_follow_cpus(struct sampler *sampler, int cgroup, GError **error)
{
	sampler->cgroup = cgroup;
	for (size_t kind = 0; kind < sampler->attributes.count; kind++) {
		int cause =
			open_channel(sampler, kind, cgroup, cgroup < 0 ? 0 : PERF_FLAG_PID_CGROUP);

		if (cgroup >= 0 && (cause == EBADF || cause == ENOENT))
			return fail(error,
				    "cannot sample that cgroup (%s). It takes a directory of "
				    "cgroup v2, or "
				    "of v1's perf_event controller",
				    g_strerror(cause));
		if (cause)
			return fail_to_open(&sampler->attributes.of[kind], -1, cause, error);
	}
	return !sampler->bpf ||
	       bpf_sampler_follow_cpus(sampler->bpf, &sampler->fresh, cgroup, error);
}

bool sampler_copies_chains(const struct sampler *sampler)
{
	return sampler->bpf || sampler->pauser || sampler->preload;
}

void sampler_set_chain_plan(struct sampler *sampler, uint32_t pid, const struct chain_plan *plan)
{
	chain_plans_set(sampler->chain_plans, pid, plan);
	if (sampler->bpf)
		bpf_sampler_set_chain_plan(sampler->bpf, pid, plan);
	if (sampler->preload)
		preload_set_chain_plan(sampler->preload, pid, plan);
}

void sampler_snapshot_blocked(struct sampler *sampler, GArray *waiters,
			      const struct event_sink *sink)
{
	GPtrArray *events = g_ptr_array_new();

	snapshot_blocked(waiters, sampler->sampling.stack_size, chain_plans_extend,
			 sampler->chain_plans, events);
	event_sink_add_all(sink, events);
}

bool sampler_has_new_cpus(struct sampler *sampler)
{
	struct cpus now = cpus_online();

	for (size_t i = 0; i < G_N_ELEMENTS(now.bits); i++)
		sampler->fresh.bits[i] = now.bits[i] & ~sampler->online.bits[i];
	sampler->online = now;
	return cpus_count(&sampler->fresh);
}

/* The events of a whole CPU die when it goes offline. Those of a thread wait for its return. */
bool sampler_add_cpus(struct sampler *sampler, GError **error)
{
	struct cpus had_rings = sampler->covered;
	int cause = add_rings(sampler);

	sampler->has_added_cpus = true;
	if (cause)
		return fail(error, "its buffers cannot be made: %s", g_strerror(cause));
	if (sampler->sampling.scope >= SCOPE_CGROUP)
		return sampler_follow_cpus(sampler, sampler->cgroup, error);
	if (sampler->bpf && !bpf_sampler_follow_cpus(sampler->bpf, &sampler->fresh, -1, error))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(had_rings.bits); i++)
		sampler->fresh.bits[i] &= ~had_rings.bits[i];
	for (size_t kind = 0; kind < sampler->attributes.count; kind++)
		sampler->attributes.of[kind].attr.disabled =
			sampler->attributes.of[kind].attr.enable_on_exec = false;
	return true;
}

void sampler_stop(struct sampler *sampler)
{
	if (sampler->bpf)
		bpf_sampler_stop(sampler->bpf);
	if (sampler->preload)
		preload_stop(sampler->preload);
	for_each_channel(channel, sampler) {
		for (guint i = 0;
		     channel != &sampler->channels[CHANNEL_TRACKING] && i < channel->fds->len; i++)
			ioctl(g_array_index(channel->fds, int, i), PERF_EVENT_IOC_DISABLE, 0);
	}
}

void sampler_list_rings(const struct sampler *sampler, bool of_samples, GArray *pollfds)
{
	if (sampler->bpf && of_samples)
		g_array_append_val(pollfds,
				   ((struct pollfd){ bpf_sampler_fd(sampler->bpf), POLLIN, 0 }));
	for_each_channel(channel, sampler) {
		for (guint i = 0; (channel != &sampler->channels[CHANNEL_TRACKING]) == of_samples &&
				  i < channel->rings->len;
		     i++)
			g_array_append_val(pollfds,
					   ((struct pollfd){ ring_at(channel, i)->fd, POLLIN, 0 }));
	}
}

struct channel_reading {
	const struct sampler *sampler;
	size_t kind;
	void (*take)(void *context, struct event *event);
	void *context;
};

static void take_from_channel(void *context, struct event *event)
{
	const struct channel_reading *reading = context;

	/* A sample of the context-switch event is taken as its thread leaves the CPU. */
	if (event->kind == EVENT_SAMPLE && reading->kind == CHANNEL_SWITCHES)
		event->sample.role = ROLE_WAITING;
	else if (event->kind == EVENT_SAMPLE)
		event->sample.event_index = (uint8_t)(reading->kind - CHANNEL_SAMPLES);
	/* Only events that threads inherit can sample one twice. */
	if (event->kind == EVENT_SAMPLE && reading->sampler->sampling.scope >= SCOPE_CGROUP)
		event->sample.stream = 0;
	reading->take(reading->context, event);
}

void sampler_read(struct sampler *sampler, void (*take)(void *context, struct event *event),
		  void *context)
{
	bool has_gap = sampler->bpf && bpf_sampler_read(sampler->bpf, take, context);

	if (sampler->preload)
		preload_read(sampler->preload, take, context);
	for (size_t kind = sampler->attributes.count; kind-- > 0;) {
		struct channel_reading reading = { sampler, kind, take, context };

		for (guint i = 0; i < sampler->channels[kind].rings->len; i++) {
			struct ring *ring = ring_at(&sampler->channels[kind], i);
			uint64_t bytes_before = ring->bytes;

			ring_read(ring, &sampler->attributes.of[kind].attr, take_from_channel,
				  &reading);
			/*
			 * PERF_RECORD_LOST is written only before the next record, which may never
			 * come. So assume a loss if the ring had no room for one more mapping.
			 */
			has_gap |= kind == CHANNEL_TRACKING &&
				   ring->bytes - bytes_before + PATH_MAX > ring->size;
		}
	}
	if (has_gap) {
		struct event *gap = event_new(EVENT_GAP, 0);

		gap->time = monotonic_ns();
		take(context, gap);
	}
}

struct sampler_totals sampler_totals(const struct sampler *sampler)
{
	struct sampler_totals totals = { 0 };

	for (size_t kind = 0; kind < sampler->attributes.count; kind++) {
		const struct channel *channel = &sampler->channels[kind];
		uint64_t by_rings = 0, by_descriptors = 0;
		bool was_crowded = false;

		for (guint i = 0; i < channel->rings->len; i++) {
			by_rings += ring_at(channel, i)->lost;
			was_crowded |= ring_at(channel, i)->was_crowded;
			totals.throttles += ring_at(channel, i)->throttles;
			totals.ring_bytes += ring_at(channel, i)->size;
			totals.sample_bytes +=
				kind == CHANNEL_TRACKING ? 0 : ring_at(channel, i)->bytes;
		}
		/* PERF_FORMAT_LOST also counts the losses that no record has reported yet. */
		for (guint i = 0; i < channel->fds->len; i++) {
			uint64_t count_and_lost[2] = { 0 };

			if (read(g_array_index(channel->fds, int, i), count_and_lost,
				 sizeof(count_and_lost)) <= 0)
				continue;
			by_descriptors += count_and_lost[1];
			if (kind == CHANNEL_SAMPLES && sampler->sampling.scope != SCOPE_SYSTEM &&
			    perf_event_is_clock(&sampler->attributes.of[kind].attr))
				totals.clock_ns += count_and_lost[0];
		}
		if (kind == CHANNEL_TRACKING)
			totals.lost_tracking += MAX(by_rings, by_descriptors);
		else if (by_rings || was_crowded)
			totals.lost_samples += MAX(by_rings, by_descriptors);
		else
			totals.skipped_samples += by_descriptors;
	}
	if (sampler->bpf)
		bpf_sampler_add_totals(sampler->bpf, &totals);
	if (sampler->preload)
		preload_add_totals(sampler->preload, &totals);
	if (sampler->allocators)
		totals.probing_ns = totals.probed_calls * allocators_call_ns(sampler->allocators);
	return totals;
}
