#include "profiler/source/sampler.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "profiler/source/perf_names.h"

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define SMALLEST_RING (128 * KIB)
#define LARGEST_RING (64 * MIB)
#define LARGEST_TOTAL (1024 * MIB)
/* A ring should last this many times a second, to ride out a wait for a CPU. */
#define RING_FILLS_PER_SECOND 10
/* Assumed for an event that is sampled by count. */
#define ASSUMED_RATE 4000
#define NS_PER_SECOND UINT64_C(1000000000)

static long read_setting(const char *name)
{
	g_autofree char *path = g_strconcat("/proc/sys/kernel/", name, NULL), *text = NULL;

	return g_file_get_contents(path, &text, NULL, NULL) ? strtol(text, NULL, 10) : -1;
}

static bool fail_to_open(const struct sampler *sampler, int tid, int cause, GError **error)
{
	long paranoid = read_setting("perf_event_paranoid");
	long most_per_second = read_setting("perf_event_max_sample_rate");
	const struct perf_event_attr *attr = &sampler->sample_attr;

	if ((cause == EACCES || cause == EPERM) && paranoid > 2)
		return fail(error,
			    "no permission to profile: kernel.perf_event_paranoid is %ld. Run as "
			    "root, or allow it with `sudo sysctl kernel.perf_event_paranoid=2`",
			    paranoid);
	if ((cause == EACCES || cause == EPERM) && tid)
		return fail(error,
			    "no permission to profile process %d: it belongs to another user, or "
			    "has changed its privileges. Run as root",
			    tid);
	if (cause == EACCES || cause == EPERM || cause == ENOSYS)
		return fail(error,
			    "no permission to profile: perf_event_open is blocked (%s). In a "
			    "container, add CAP_PERFMON or allow the call in its seccomp profile",
			    g_strerror(cause));
	if (cause == EMFILE)
		return fail(error,
			    "too many threads for the limit on open files: each takes %u "
			    "descriptors. Raise it with `ulimit -Hn`",
			    2 * sampler->cpus->len);
	if (cause == EINVAL && attr->freq && attr->sample_freq > (uint64_t)most_per_second)
		return fail(error,
			    "%" PRIu64 " Hz is more than this kernel allows. Use -F %ld or less, "
			    "or raise kernel.perf_event_max_sample_rate",
			    (uint64_t)attr->sample_freq, most_per_second);
	return fail(error,
		    "the event '%s' cannot be sampled on this machine (%s). `unspool events` lists "
		    "those that can",
		    sampler->event, g_strerror(cause));
}

uint64_t perf_period_ns(const struct perf_event_attr *attr)
{
	if (!perf_event_is_clock(attr) || !attr->sample_period)
		return 0;
	return attr->freq ? NS_PER_SECOND / attr->sample_freq : attr->sample_period;
}

static void describe_events(struct sampler *sampler, const struct sampler_options *options)
{
	struct perf_event_attr *sample = &sampler->sample_attr, *tracking = &sampler->tracking_attr;

	/* The event's name may have set a period of its own. */
	if (!sample->sample_period) {
		sample->freq = options->period == 0;
		sample->sample_period = options->period ? options->period : options->frequency;
	}
	sample->sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			      PERF_SAMPLE_CPU | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
			      PERF_SAMPLE_STACK_USER;
	sample->sample_regs_user = perf_register_mask();
	sample->sample_stack_user = options->stack_size;
	sample->exclude_callchain_user = true;
	sample->exclude_callchain_kernel = sample->exclude_kernel;

	*tracking = (struct perf_event_attr){
		.size = sizeof(*tracking),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.exclude_kernel = true,
		.mmap = true,
		.mmap2 = true,
		.build_id = true,
		.comm = true,
		.comm_exec = true,
		.task = true,
	};
	for (struct perf_event_attr *attr = sample; attr; attr = attr == sample ? tracking : NULL) {
		attr->inherit = attr->exclude_hv = attr->use_clockid = true;
		attr->clockid = CLOCK_MONOTONIC;
		attr->read_format = PERF_FORMAT_LOST;
		attr->disabled = attr->enable_on_exec = options->from_exec;
	}
}

/* Returns 0 or an errno value. */
static int try_on_self(const struct perf_event_attr *given)
{
	struct perf_event_attr attr = *given;
	int fd;

	attr.disabled = true;
	fd = perf_open(&attr, 0, -1);
	if (fd < 0)
		return errno;
	close(fd);
	return 0;
}

/* Gives up what this kernel or this user cannot have. */
static bool negotiate(struct sampler *sampler, GError **error)
{
	struct perf_event_attr *sample = &sampler->sample_attr, *tracking = &sampler->tracking_attr;
	int cause;

	/* Linux 6.0 brought the first, and 5.12 the second. */
	if (try_on_self(tracking) == EINVAL)
		tracking->read_format = sample->read_format = 0;
	if (try_on_self(tracking) == EINVAL)
		tracking->build_id = false;
	cause = try_on_self(sample);
	if ((cause == EACCES || cause == EPERM) && !sample->exclude_kernel) {
		sample->exclude_kernel = sample->exclude_callchain_kernel = true;
		sampler->kernel_is_hidden = true;
		cause = try_on_self(sample);
	}
	if (!cause && sampler->kernel_is_hidden &&
	    (sample->exclude_user || sample->type == PERF_TYPE_TRACEPOINT ||
	     (sample->type == PERF_TYPE_SOFTWARE &&
	      (sample->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
	       sample->config == PERF_COUNT_SW_CPU_MIGRATIONS))))
		return fail(error,
			    "the event '%s' happens only in the kernel, which this user may not "
			    "sample. Run as root, or allow it with `sudo sysctl "
			    "kernel.perf_event_paranoid=1`",
			    sampler->event);
	return !cause || fail_to_open(sampler, 0, cause, error);
}

static void close_rings(struct sampler *sampler)
{
	for (guint i = 0; i < sampler->cpus->len; i++) {
		ring_close(&g_array_index(sampler->cpus, struct sampler_cpu, i).samples);
		ring_close(&g_array_index(sampler->cpus, struct sampler_cpu, i).tracking);
	}
	g_array_set_size(sampler->cpus, 0);
}

/* Returns 0 or an errno value. */
static int open_rings_of_size(struct sampler *sampler, size_t size)
{
	size_t tracking_size = MAX(MIN(size / 8, 512 * KIB), (size_t)getpagesize());

	for (int number = 0; number < get_nprocs_conf(); number++) {
		struct sampler_cpu cpu = { .number = number };
		int cause = ring_open(&cpu.tracking, number, tracking_size, 1);

		if (cause == ENODEV) /* The CPU is offline. */
			continue;
		if (cause)
			return cause;
		cause = ring_open(&cpu.samples, number, size, size / 4);
		if (cause) {
			ring_close(&cpu.tracking);
			return cause;
		}
		g_array_append_val(sampler->cpus, cpu);
	}
	return 0;
}

/* What the lock limit leaves depends on the user's other profilers, so only trying tells. */
static bool open_rings(struct sampler *sampler, GError **error)
{
	const struct perf_event_attr *attr = &sampler->sample_attr;
	uint64_t period_ns = perf_period_ns(attr);
	uint64_t rate = attr->freq ? attr->sample_freq : ASSUMED_RATE;
	size_t size = 4 * MIB;
	int cause;

	if (period_ns)
		rate = NS_PER_SECOND / period_ns;
	while (size < LARGEST_RING && 2 * size * (size_t)get_nprocs() <= LARGEST_TOTAL &&
	       size * RING_FILLS_PER_SECOND < rate * attr->sample_stack_user)
		size *= 2;
	for (; (cause = open_rings_of_size(sampler, size)); size /= 2) {
		close_rings(sampler);
		if (cause != EPERM && cause != ENOMEM)
			return fail_to_open(sampler, 0, cause, error);
		if (size == SMALLEST_RING)
			return fail(error, "this user may lock too little memory for the sample "
					   "buffers. Stop other profilers, or raise `ulimit -l` or "
					   "kernel.perf_event_mlock_kb");
	}
	return true;
}

static void close_fd(gpointer fd)
{
	close(*(int *)fd);
}

struct sampler *sampler_new(const struct sampler_options *options, GError **error)
{
	struct sampler *sampler = g_new0(struct sampler, 1);
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	sampler->event = options->event;
	sampler->cpus = g_array_new(false, false, sizeof(struct sampler_cpu));
	sampler->sample_fds = g_array_new(false, false, sizeof(int));
	sampler->tracking_fds = g_array_new(false, false, sizeof(int));
	g_array_set_clear_func(sampler->sample_fds, close_fd);
	g_array_set_clear_func(sampler->tracking_fds, close_fd);
	if (perf_event_encode(options->event, &sampler->sample_attr, error)) {
		describe_events(sampler, options);
		if (negotiate(sampler, error) && open_rings(sampler, error))
			return sampler;
	}
	sampler_free(sampler);
	return NULL;
}

void sampler_free(struct sampler *sampler)
{
	g_array_unref(sampler->sample_fds);
	g_array_unref(sampler->tracking_fds);
	close_rings(sampler);
	g_array_unref(sampler->cpus);
	g_free(sampler);
}

static bool open_into(const struct perf_event_attr *attr, int tid, int cpu, const struct ring *ring,
		      GArray *fds)
{
	int fd = perf_open(attr, tid, cpu);

	if (fd < 0)
		return false;
	g_array_append_val(fds, fd);
	return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0;
}

bool sampler_follow(struct sampler *sampler, int tid, GError **error)
{
	for (guint i = 0; i < sampler->cpus->len; i++) {
		const struct sampler_cpu *cpu =
			&g_array_index(sampler->cpus, struct sampler_cpu, i);

		if (!open_into(&sampler->tracking_attr, tid, cpu->number, &cpu->tracking,
			       sampler->tracking_fds) ||
		    !open_into(&sampler->sample_attr, tid, cpu->number, &cpu->samples,
			       sampler->sample_fds))
			return errno == ESRCH || fail_to_open(sampler, tid, errno, error);
	}
	return true;
}

void sampler_stop(struct sampler *sampler)
{
	for (guint i = 0; i < sampler->sample_fds->len; i++)
		ioctl(g_array_index(sampler->sample_fds, int, i), PERF_EVENT_IOC_DISABLE, 0);
}

/* A ring tells of a loss only with its next record. The descriptors know of the last ones too. */
static uint64_t count_lost(const struct sampler *sampler, bool of_samples)
{
	const GArray *fds = of_samples ? sampler->sample_fds : sampler->tracking_fds;
	uint64_t by_rings = 0, by_descriptors = 0;

	for (guint i = 0; i < sampler->cpus->len; i++) {
		const struct sampler_cpu *cpu =
			&g_array_index(sampler->cpus, struct sampler_cpu, i);

		by_rings += of_samples ? cpu->samples.lost : cpu->tracking.lost;
	}
	for (guint i = 0; i < fds->len; i++) {
		uint64_t count_and_lost[2];

		if (read(g_array_index(fds, int, i), count_and_lost, sizeof(count_and_lost)) ==
		    sizeof(count_and_lost))
			by_descriptors += count_and_lost[1];
	}
	return MAX(by_rings, by_descriptors);
}

uint64_t sampler_lost_samples(const struct sampler *sampler)
{
	return count_lost(sampler, true);
}

uint64_t sampler_lost_tracking(const struct sampler *sampler)
{
	return count_lost(sampler, false);
}

size_t sampler_ring_bytes(const struct sampler *sampler)
{
	const struct sampler_cpu *cpu = &g_array_index(sampler->cpus, struct sampler_cpu, 0);

	return sampler->cpus->len * (cpu->samples.size + cpu->tracking.size);
}
