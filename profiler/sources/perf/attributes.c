#include "profiler/sources/perf/attributes.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "profiler/base/error.h"
#include "profiler/sources/perf/perf_names.h"
#include "profiler/sources/perf/perf_record.h"
#include "profiler/sources/perf/ring.h"

#define ALLOW_KERNEL "Run as root, or allow it with `sudo sysctl kernel.perf_event_paranoid=1`"

long kernel_setting(const char *name)
{
	g_autofree char *path = g_strconcat("/proc/sys/kernel/", name, NULL), *text = NULL;

	return g_file_get_contents(path, &text, NULL, NULL) ? strtol(text, NULL, 10) : -1;
}

bool kernel_is_locked_down(void)
{
	g_autofree char *modes = NULL;

	return g_file_get_contents("/sys/kernel/security/lockdown", &modes, NULL, NULL) &&
	       strstr(modes, "[confidentiality]");
}

bool fail_to_open(const struct perf_event_spec *event, int tid, int cause, GError **error)
{
	long paranoid = kernel_setting("perf_event_paranoid");
	long max_rate = kernel_setting("perf_event_max_sample_rate");
	const struct perf_event_attr *attr = &event->attr;

	if ((cause == EACCES || cause == EPERM) && event->probe.name)
		return fail(error, "no permission to set a uprobe. Run as root");
	if ((cause == EACCES || cause == EPERM) && paranoid > 2)
		return fail(error,
			    "no permission to profile: kernel.perf_event_paranoid is %ld. Run as "
			    "root, or allow it with `sudo sysctl kernel.perf_event_paranoid=2`",
			    paranoid);
	if ((cause == EACCES || cause == EPERM) && tid < 0)
		return fail(error,
			    "no permission to profile whole CPUs, as -a and --cgroup do. Run as "
			    "root, or allow it with `sudo sysctl kernel.perf_event_paranoid=0`");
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
		return fail(
			error,
			"too many threads for the limit on open files. Raise it with `ulimit -n`");
	if (cause == EINVAL && attr->freq && attr->sample_freq > (uint64_t)max_rate)
		return fail(error,
			    "%" PRIu64 " Hz is more than this kernel allows. Use -F %ld or less, "
			    "or raise kernel.perf_event_max_sample_rate",
			    (uint64_t)attr->sample_freq, max_rate);
	return fail(error,
		    "the event '%s' cannot be sampled on this machine (%s). `unspool events` lists "
		    "those that can",
		    event->name, g_strerror(cause));
}

static void ask_for_stacks(struct perf_event_attr *attr, const struct sampling *sampling)
{
	attr->sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			    PERF_SAMPLE_CPU | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
			    PERF_SAMPLE_STACK_USER;
	attr->sample_regs_user = perf_register_mask();
	attr->sample_stack_user =
		MIN(sampling->stack_size ?: MAX_PERF_STACK_SIZE, MAX_PERF_STACK_SIZE) & ~7U;
	attr->exclude_callchain_user = true;
	attr->exclude_callchain_kernel = attr->exclude_kernel;
}

static void fill_sample_attributes(struct perf_event_spec *event, const struct sampling *sampling)
{
	struct perf_event_attr *sample = &event->attr;
	/* As in perf, each hit of a tracepoint or a probe is a sample, unless -F or -c is given. */
	bool counts_each = sample->type == PERF_TYPE_TRACEPOINT;

	/* The event's name may have set a period of its own. */
	if (!sample->sample_period) {
		sample->freq = !sampling->period && (sampling->frequency || !counts_each);
		sample->sample_period = sample->freq ? sampling->frequency ?: DEFAULT_FREQUENCY
						     : sampling->period ?: 1;
	}
	if (perf_event_is_clock(sample) && !sample->freq &&
	    sample->sample_period < SHORTEST_CLOCK_PERIOD_NS) {
		say("the kernel's timer fires at most every %d ns, so that is the period",
		    SHORTEST_CLOCK_PERIOD_NS);
		sample->sample_period = SHORTEST_CLOCK_PERIOD_NS;
	}
	sample->exclude_idle |= sample->type == PERF_TYPE_SOFTWARE;
	ask_for_stacks(sample, sampling);
	/* With a fixed period, asking for it would make a software event sample every occurrence.
	 */
	if (sample->freq && !perf_event_is_clock(sample))
		sample->sample_type |= PERF_SAMPLE_PERIOD;
}

static void fill_attributes(struct attributes *attributes, const struct sampling *sampling)
{
	attributes->of[CHANNEL_SWITCHES].name = g_strdup("context-switches");
	attributes->of[CHANNEL_SWITCHES].attr = (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CONTEXT_SWITCHES,
		.sample_period = 1,
		.sample_id_all = true,
		.context_switch = true,
	};
	ask_for_stacks(&attributes->of[CHANNEL_SWITCHES].attr, sampling);
	attributes->of[CHANNEL_TRACKING].name = g_strdup("dummy");
	attributes->of[CHANNEL_TRACKING].attr = (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.exclude_kernel = true,
		.mmap = true,
		.mmap2 = true,
		.comm = true,
		.comm_exec = true,
		.task = true,
	};
	attr_set_build_id(&attributes->of[CHANNEL_TRACKING].attr, true);
	for (size_t kind = 0; kind < attributes->count; kind++) {
		struct perf_event_attr *attr = &attributes->of[kind].attr;

		if (kind >= CHANNEL_SAMPLES)
			fill_sample_attributes(&attributes->of[kind], sampling);
		attr->size = sizeof(*attr);
		attr->inherit = sampling->scope < SCOPE_THREADS ||
				(sampling->scope == SCOPE_THREADS && kind == CHANNEL_TRACKING);
		attr->exclude_hv = attr->use_clockid = true;
		attr->clockid = CLOCK_MONOTONIC;
		attr->read_format = FORMAT_LOST;
		attr->disabled = attr->enable_on_exec = sampling->scope == SCOPE_COMMAND;
	}
}

/* Returns 0 or an errno value. */
static int try_on_self(const struct perf_event_attr *given)
{
	struct perf_event_attr attr = *given;
	int fd;

	attr.disabled = true;
	fd = perf_open(&attr, 0, -1, 0);
	if (fd < 0)
		return errno;
	close(fd);
	return 0;
}

static bool happens_only_in_kernel(const struct perf_event_attr *attr)
{
	return attr->exclude_user || attr->type == PERF_TYPE_TRACEPOINT ||
	       (attr->type == PERF_TYPE_SOFTWARE &&
		(attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
		 attr->config == PERF_COUNT_SW_CPU_MIGRATIONS));
}

/* Lowers what the event asks for until it opens. */
static bool fit_to_rights(struct attributes *attributes, struct perf_event_spec *event,
			  GError **error)
{
	struct perf_event_attr *attr = &event->attr;
	int cause = try_on_self(attr);

	if ((cause == EACCES || cause == EPERM) && !attr->exclude_kernel) {
		attr->exclude_kernel = attr->exclude_callchain_kernel = true;
		attributes->kernel_is_hidden = true;
		cause = try_on_self(attr);
		if (!cause && happens_only_in_kernel(attr))
			return fail(
				error,
				"the event '%s' happens only in the kernel, which this user may "
				"not sample. " ALLOW_KERNEL,
				event->name);
	}
	for (attr->precise_ip |= event->wants_most_precise ? 3 : 0;
	     event->wants_most_precise && attr->precise_ip && try_on_self(attr);)
		attr->precise_ip--;
	return !cause || fail_to_open(event, 0, cause, error);
}

bool attributes_choose(struct attributes *attributes, const struct sampling *sampling,
		       GError **error)
{
	struct perf_event_attr *tracking = &attributes->of[CHANNEL_TRACKING].attr;

	memset(attributes, 0, sizeof(*attributes));
	attributes->count = CHANNEL_SAMPLES;
	for (const char *const *name = sampling->events; *name; name++) {
		struct perf_event_spec *event = &attributes->of[attributes->count++];

		if (!perf_event_parse(*name, event, error))
			return false;
		for (const struct perf_event_spec *other = &attributes->of[CHANNEL_SAMPLES];
		     other < event; other++) {
			if (strcmp(other->name, event->name) == 0)
				return fail_usage(error, "the event '%s' is given twice",
						  event->name);
		}
	}
	fill_attributes(attributes, sampling);
	if (sampling->counts_waiting && !perf_period_ns(&attributes->of[CHANNEL_SAMPLES].attr))
		return fail_usage(error,
				  "--wall and --off-cpu count time, so they cannot sample '%s'",
				  sampling->events[0]);
	/* Older kernels reject PERF_FORMAT_LOST (before 6.0) and build_id (before 5.12). */
	if (try_on_self(tracking) == EINVAL) {
		for (size_t kind = 0; kind < attributes->count; kind++)
			attributes->of[kind].attr.read_format = 0;
		attr_set_build_id(tracking, try_on_self(tracking) != EINVAL);
	}
	for (size_t kind = CHANNEL_SAMPLES; kind < attributes->count; kind++) {
		if (!fit_to_rights(attributes, &attributes->of[kind], error))
			return false;
	}
	return !attributes->kernel_is_hidden || !sampling->counts_waiting ||
	       fail(error, "waiting time is sampled at context switches, in the kernel, which this "
			   "user may not sample. " ALLOW_KERNEL);
}

void attributes_clear(struct attributes *attributes)
{
	for (size_t kind = 0; kind < attributes->count; kind++)
		perf_event_clear(&attributes->of[kind]);
}

bool perf_event_opens(const char *name)
{
	g_autofree struct perf_event_spec *event = g_new(struct perf_event_spec, 1);
	bool opens = perf_event_parse(name, event, NULL);

	event->attr.exclude_hv = true;
	event->attr.exclude_kernel = event->attr.type != PERF_TYPE_TRACEPOINT;
	event->attr.sample_period = 1000000;
	opens = opens && try_on_self(&event->attr) == 0;
	perf_event_clear(event);
	return opens;
}
