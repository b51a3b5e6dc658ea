#include "profiler/sources/bpf/bpf_sampler.h"

#include "config.h"

#ifdef HAVE_LIBBPF
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/base/error.h"
#include "profiler/bpf/shared.h"
#include "profiler/events/byte_sampling.h"
#include "profiler/sources/bpf/hooks.h"
#include "profiler/sources/bpf/messages.h"
#include "profiler/sources/perf/attributes.h"
#include "profiler/sources/perf/perf_names.h"
#include "profiler/sources/perf/ring.h"
#include "profiler/target/blocked.h"

/* These need the types in shared.h. */
#include "profiler/sources/bpf/sampling.skel.h"
#include "profiler/sources/bpf/tracking.skel.h"

#define SMALLEST_RING (UINT32_C(8) << 20)
#define MOST_RING_BYTES (UINT32_C(256) << 20)
#define RING_PER_CPU (UINT32_C(4) << 20)
#define WAKE_AT_BYTES (1 << 20)
#define MAX_WAITERS 65536
#define MAX_ALLOCATING_THREADS 16384
#define MAX_SAMPLED_BLOCKS 262144
#define MARKS_SIZE (MAX_IDS / IDS_PER_WORD * sizeof(uint64_t))

struct bpf_sampler {
	struct sampling sampling;
	const struct perf_event_spec *events[MAX_SAMPLED_EVENTS];
	struct hooks *hooks;
	struct unspool_sampling *program;
	/* Loaded only if needed, as it doubles the time spent loading. */
	struct unspool_tracking *tracking;
	/* What runs when a thread is back on a CPU, or NULL. */
	struct bpf_program *resume_hook;
	GPtrArray *links;
	/* The `attached_ids` map, mapped into our memory. */
	uint64_t *marks;
	struct counters *counters;
	uint32_t ring_size;
	uint32_t ring_count;
	/* The descriptors of the rings after the first. */
	GArray *more_rings;
	/* Waits that began by this time have been listed. */
	uint64_t listed_until;

	/* Only the drain thread uses the rest. */
	struct ring_buffer *ring;
	struct message_reader *reader;
	void (*take)(void *context, struct event *event);
	void *context;
	_Atomic uint64_t bytes;
	uint64_t lost_tracking;
};

static bool attach(struct bpf_sampler *bpf, const struct bpf_program *hook)
{
	struct bpf_link *link = bpf_program__attach(hook);

	if (link)
		g_ptr_array_add(bpf->links, link);
	return link;
}

static struct bpf_program *program_for(const struct bpf_sampler *bpf,
				       const struct perf_event_spec *event)
{
	if (event->attr.type != PERF_TYPE_TRACEPOINT)
		return bpf->program->progs.on_event;
	return event->probe.name ? bpf->program->progs.on_probe : bpf->program->progs.on_tracepoint;
}

static struct settings settings_for(const struct bpf_sampler *bpf)
{
	struct stat namespace = { 0 };
	struct settings settings = { .period_ns = bpf->events[0]
							  ? perf_period_ns(&bpf->events[0]->attr)
							  : 0,
				     .alloc_interval = bpf->sampling.alloc_interval,
				     .start_time = monotonic_ns(),
				     .wake_at = WAKE_AT_BYTES,
				     .stack_size = bpf->sampling.stack_size };

	stat("/proc/self/ns/pid", &namespace);
	settings.pid_namespace = namespace.st_ino;
	settings.ring_count = bpf->ring_count;
	settings.counts_waiting = bpf->sampling.counts_waiting;
	if (bpf->sampling.scope >= SCOPE_THREADS)
		settings.filter =
			bpf->sampling.scope == SCOPE_THREADS ? FILTER_THREADS : FILTER_NONE;
	return settings;
}

enum resume_hook { HOOK_TRACEPOINT, HOOK_FENTRY, HOOK_KPROBE, HOOK_NONE };

/* Sets errno. */
static bool load(struct bpf_sampler *bpf, enum resume_hook hook)
{
	const struct sampling *sampling = &bpf->sampling;
	uint32_t id_count = (uint32_t)MIN((unsigned long)kernel_setting("pid_max"), MAX_IDS);
	struct unspool_sampling *program;

	unspool_sampling__destroy(bpf->program);
	program = bpf->program = unspool_sampling__open();
	if (!program)
		return false;
	bpf->resume_hook = hook == HOOK_TRACEPOINT ? program->progs.on_resume
			   : hook == HOOK_FENTRY   ? program->progs.on_resume_old
			   : hook == HOOK_KPROBE   ? program->progs.on_resume_probed
						   : NULL;
	program->rodata->settings = settings_for(bpf);
	bpf_map__set_max_entries(program->maps.first_ring, bpf->ring_size);
	bpf_map__set_max_entries(program->maps.more_rings, MAX(bpf->ring_count - 1, 1));
	bpf_map__set_max_entries(program->maps.verdicts, sampling->scope < SCOPE_THREADS
								 ? id_count / VERDICTS_PER_WORD + 1
								 : 1);
	bpf_map__set_max_entries(program->maps.waits, sampling->counts_waiting ? MAX_WAITERS : 1);
	for (size_t i = 0; sampling->counts_running && i < MAX_SAMPLED_EVENTS; i++) {
		if (bpf->events[i])
			bpf_program__set_autoload(program_for(bpf, bpf->events[i]), true);
	}
	if (sampling->alloc_interval) {
		bpf_map__set_max_entries(program->maps.heap_threads, MAX_ALLOCATING_THREADS);
		bpf_map__set_max_entries(program->maps.sampled_blocks, MAX_SAMPLED_BLOCKS);
		bpf_program__set_autoload(program->progs.on_allocator, true);
	}
	bpf_program__set_autoload(program->progs.on_leave, sampling->counts_waiting);
	if (bpf->resume_hook)
		bpf_program__set_autoload(bpf->resume_hook, true);
	return unspool_sampling__load(program) == 0;
}

static int take_message(void *context, void *message, size_t size)
{
	struct bpf_sampler *bpf = context;
	struct event *event = message_read(bpf->reader, message, size);

	bpf->bytes += size + BPF_RINGBUF_HDR_SZ;
	if (event)
		bpf->take(bpf->context, event);
	return 0;
}

static void add_hooks(struct bpf_sampler *bpf)
{
	for (uint64_t index = 0; bpf->sampling.counts_running && index < MAX_SAMPLED_EVENTS;
	     index++) {
		const struct perf_event_spec *event = bpf->events[index];
		uint64_t period =
			!event || perf_event_is_clock(&event->attr) ? 0 : event->attr.sample_period;

		if (event)
			hooks_add(bpf->hooks, event, program_for(bpf, event),
				  MIN(period, UINT32_MAX) << EVENT_INDEX_BITS | index);
	}
}

/* Sets errno. */
static bool open_rings(struct bpf_sampler *bpf)
{
	g_autofree uint32_t *indices = g_new(uint32_t, bpf->ring_count);
	uint32_t count = bpf->ring_count - 1;

	bpf->ring = ring_buffer__new(bpf_map__fd(bpf->program->maps.first_ring), take_message, bpf,
				     NULL);
	if (!bpf->ring)
		return false;
	for (uint32_t i = 0; i < count; i++) {
		int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ring", 0, 0, bpf->ring_size, NULL);

		if (fd < 0)
			return false;
		g_array_append_val(bpf->more_rings, fd);
		indices[i] = i;
		if (ring_buffer__add(bpf->ring, fd, take_message, bpf) != 0)
			return false;
	}
	/* Each update of a map of maps waits for an RCU grace period, but a batch waits only once.
	 */
	return !count || bpf_map_update_batch(bpf_map__fd(bpf->program->maps.more_rings), indices,
					      bpf->more_rings->data, &count, NULL) == 0;
}

static void size_rings(struct bpf_sampler *bpf, uint32_t cpu_count)
{
	uint64_t wanted = MAX(RING_PER_CPU * MIN(cpu_count, CPUS_PER_RING),
			      16 * (uint64_t)bpf->sampling.stack_size);

	for (bpf->ring_size = SMALLEST_RING; bpf->ring_size < MIN(wanted, MOST_RING_BYTES);)
		bpf->ring_size *= 2;
	bpf->ring_count = CLAMP((cpu_count + CPUS_PER_RING - 1) / CPUS_PER_RING, 1,
				MOST_RING_BYTES / bpf->ring_size);
}

/* AArch64 has fentry only from Linux 6.4 on. */
static enum resume_hook hook_for_waits(void)
{
#ifdef __aarch64__
	return HOOK_KPROBE;
#else
	return HOOK_FENTRY;
#endif
}

static bool start(struct bpf_sampler *bpf, const struct cpus *cpus)
{
	const struct unspool_sampling *program;
	void *marks;

	/* Without waits, the hook only mends a clock's bias, which is not worth fentry's slow
	 * start. */
	if (!(settings_for(bpf).period_ns && load(bpf, HOOK_TRACEPOINT)) &&
	    !load(bpf, bpf->sampling.counts_waiting ? hook_for_waits() : HOOK_NONE))
		return false;
	add_hooks(bpf);
	program = bpf->program;
	marks = mmap(NULL, MARKS_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
		     bpf_map__fd(program->maps.attached_ids), 0);
	bpf->marks = marks == MAP_FAILED ? NULL : marks;
	bpf->counters = &program->bss->counters;
	if (!bpf->marks || !open_rings(bpf) ||
	    (bpf->resume_hook && !attach(bpf, bpf->resume_hook)) ||
	    !attach(bpf, program->progs.on_fork) || !attach(bpf, program->progs.on_exec))
		return false;
	if (bpf->sampling.scope >= SCOPE_CGROUP)
		return true;

	return attach(bpf, program->progs.on_exit) &&
	       (!bpf->sampling.counts_waiting || attach(bpf, program->progs.on_leave)) &&
	       hooks_open_on_cpus(bpf->hooks, cpus, -1);
}

struct bpf_sampler *bpf_sampler_new(const struct sampling *sampling,
				    const struct perf_event_spec *const events[MAX_SAMPLED_EVENTS],
				    const struct cpus *cpus, GError **error)
{
	struct bpf_sampler *bpf = g_new(struct bpf_sampler, 1);
	int cause;

	*bpf = (struct bpf_sampler){ *sampling, .hooks = hooks_new(sampling->scope),
				     .links = g_ptr_array_new(),
				     .more_rings = g_array_new(false, false, sizeof(int)),
				     .reader = message_reader_new(sampling->alloc_interval) };
	bpf->sampling.stack_size = sampling->stack_size ?: DEFAULT_BPF_STACK_SIZE;
	memcpy(bpf->events, events, sizeof(bpf->events));
	size_rings(bpf, (uint32_t)cpus_count(cpus));
	if (!g_getenv("UNSPOOL_BPF_LOG"))
		libbpf_set_print(NULL);
	if (start(bpf, cpus))
		return bpf;
	cause = errno;
	bpf_sampler_free(bpf);
	if (kernel_is_locked_down())
		fail(error, "the kernel is locked down for confidentiality, which forbids BPF to "
			    "read its memory");
	else if (cause == EPERM || (cause == EACCES && geteuid() != 0))
		fail(error, "it takes root, or CAP_BPF and CAP_PERFMON");
	else
		fail(error, "this kernel refused the program (%s). It takes Linux 5.17 with BTF%s",
		     g_strerror(cause), sampling->counts_waiting ? " and ftrace" : "");
	return NULL;
}

void bpf_sampler_hook_allocator(struct bpf_sampler *bpf, uint64_t tracepoint, unsigned call)
{
	struct perf_event_spec event = { .attr = { .type = PERF_TYPE_TRACEPOINT,
						   .config = tracepoint },
					 .probe.name = "allocator" };

	hooks_add(bpf->hooks, &event, bpf->program->progs.on_allocator, call);
}

uint64_t bpf_sampler_run_probed(struct bpf_sampler *bpf, uint64_t (*function)(void))
{
	uint64_t result = hooks_open_in_thread(bpf->hooks, getpid()) ? function() : 0;

	hooks_close(bpf->hooks);
	return result;
}

void bpf_sampler_stop(struct bpf_sampler *bpf)
{
	bpf->counters->is_stopped = true;
}

void bpf_sampler_detach(struct bpf_sampler *bpf)
{
	hooks_close(bpf->hooks);
	while (bpf->links->len)
		bpf_link__destroy(g_ptr_array_steal_index(bpf->links, bpf->links->len - 1));
}

void bpf_sampler_free(struct bpf_sampler *bpf)
{
	bpf_sampler_detach(bpf);
	hooks_free(bpf->hooks);
	g_ptr_array_unref(bpf->links);
	ring_buffer__free(bpf->ring);
	for (guint i = 0; i < bpf->more_rings->len; i++)
		close(g_array_index(bpf->more_rings, int, i));
	g_array_unref(bpf->more_rings);
	if (bpf->marks)
		munmap(bpf->marks, MARKS_SIZE);
	unspool_tracking__destroy(bpf->tracking);
	unspool_sampling__destroy(bpf->program);
	message_reader_free(bpf->reader);
	g_free(bpf);
}

static bool share_map(struct bpf_map *map, const struct bpf_map *original)
{
	return bpf_map__reuse_fd(map, bpf_map__fd(original)) == 0;
}

bool bpf_sampler_track(struct bpf_sampler *bpf)
{
	const struct unspool_sampling *program = bpf->program;
	struct unspool_tracking *tracking = bpf->tracking = unspool_tracking__open();
	struct bpf_program *hook;

	if (!tracking)
		return false;
	tracking->rodata->settings = settings_for(bpf);
	if (!share_map(tracking->maps.first_ring, program->maps.first_ring) ||
	    !share_map(tracking->maps.attached_ids, program->maps.attached_ids) ||
	    !share_map(tracking->maps.verdicts, program->maps.verdicts) ||
	    !share_map(tracking->maps.bss, program->maps.bss) ||
	    unspool_tracking__load(tracking) != 0)
		return false;
	bpf_object__for_each_program(hook, tracking->obj) {
		if (!attach(bpf, hook))
			return false;
	}
	return true;
}

static void mark(struct bpf_sampler *bpf, int id, uint64_t bits)
{
	__atomic_fetch_or(&bpf->marks[id / IDS_PER_WORD], bits << id % IDS_PER_WORD * 2,
			  __ATOMIC_SEQ_CST);
}

bool bpf_sampler_follow(struct bpf_sampler *bpf, int pid, int tid, bool is_sampled, GError **error)
{
	if (pid >= MAX_IDS || tid >= MAX_IDS)
		return fail(error, "the id %d is too high for BPF. Use --capture perf",
			    MAX(pid, tid));
	bpf->counters->marked_at = monotonic_ns();
	if (bpf->sampling.scope == SCOPE_COMMAND)
		bpf->counters->command_pid = (uint64_t)pid;
	else
		mark(bpf, pid, MARK_PROCESS);
	if (is_sampled && bpf->sampling.scope == SCOPE_THREADS)
		mark(bpf, tid, MARK_THREAD);
	/* An allocator has many probes, and one thread's events set them in its whole process. */
	if (!is_sampled || (bpf->sampling.alloc_interval && tid != pid))
		return true;
	return hooks_open_in_thread(bpf->hooks, tid) ||
	       fail(error, "cannot set a probe in process %d: %s", pid, g_strerror(errno));
}

bool bpf_sampler_follow_cpus(struct bpf_sampler *bpf, const struct cpus *cpus, int cgroup,
			     GError **error)
{
	return hooks_open_on_cpus(bpf->hooks, cpus, cgroup) ||
	       fail(error, "cannot put the BPF program on the CPUs: %s. Use --capture perf",
		    g_strerror(errno));
}

int bpf_sampler_fd(const struct bpf_sampler *bpf)
{
	/*
	 * The ring's own descriptor polls readable as soon as it holds a byte. The epoll descriptor
	 * does so only once the program has asked for a wakeup.
	 */
	return ring_buffer__epoll_fd(bpf->ring);
}

bool bpf_sampler_read(struct bpf_sampler *bpf, void (*take)(void *context, struct event *event),
		      void *context)
{
	uint64_t lost_before = bpf->lost_tracking;
	struct epoll_event ignored;

	bpf->take = take;
	bpf->context = context;
	ring_buffer__consume(bpf->ring);
	/* Clear epoll's ready state, or the next message would count as a wakeup. */
	epoll_wait(bpf_sampler_fd(bpf), &ignored, 1, 0);
	bpf->lost_tracking = __atomic_load_n(&bpf->counters->lost_tracking, __ATOMIC_RELAXED);
	return bpf->lost_tracking != lost_before;
}

void bpf_sampler_set_plan(struct bpf_sampler *bpf, uint32_t pid, const struct copy_plan *plan)
{
	bpf_map_update_elem(bpf_map__fd(bpf->program->maps.copy_plans), &pid, plan, BPF_ANY);
}

void bpf_sampler_set_chain_plan(struct bpf_sampler *bpf, uint32_t pid,
				const struct chain_plan *plan)
{
	bpf_map_update_elem(bpf_map__fd(bpf->program->maps.chain_plans), &pid, plan, BPF_ANY);
}

GArray *bpf_sampler_new_waiters(struct bpf_sampler *bpf, uint64_t time)
{
	GArray *waiters = g_array_new(false, false, sizeof(struct waiter));
	g_autofree uint32_t *tids = g_new(uint32_t, MAX_WAITERS);
	g_autofree struct wait *waits = g_new(struct wait, MAX_WAITERS);
	uint32_t count = MAX_WAITERS, position;

	if (bpf_map_lookup_batch(bpf_map__fd(bpf->program->maps.waits), NULL, &position, tids,
				 waits, &count, NULL) != 0 &&
	    errno != ENOENT)
		count = 0;
	for (uint32_t i = 0; i < count; i++) {
		if (waits[i].since > bpf->listed_until && waits[i].since <= time &&
		    !waits[i].is_preempted)
			g_array_append_val(waiters,
					   ((struct waiter){ (int)waits[i].pid, (int)tids[i],
							     waits[i].since }));
	}
	bpf->listed_until = time;
	return waiters;
}

void bpf_sampler_add_totals(const struct bpf_sampler *bpf, struct sampler_totals *totals)
{
	totals->lost_samples += bpf->counters->lost_samples;
	totals->lost_tracking += bpf->counters->lost_tracking;
	totals->skipped_samples += hooks_missed(bpf->hooks);
	totals->lost_frees += bpf->counters->lost_frees;
	totals->probed_calls += bpf->counters->probed_calls;
	totals->unfollowed_samples += bpf->counters->unfollowed_samples;
	totals->ring_bytes += (uint64_t)bpf->ring_size * bpf->ring_count;
	totals->sample_bytes += bpf->bytes;
}
#endif
