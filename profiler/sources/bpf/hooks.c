#include "profiler/sources/bpf/hooks.h"

#include "config.h"

#ifdef HAVE_LIBBPF
#include <bpf/libbpf.h>
#include <errno.h>
#include <unistd.h>

#include "profiler/sources/perf/ring.h"

#define MISSES_LABEL "recursion_misses:"

struct hook {
	struct perf_event_spec event;
	const struct bpf_program *program;
	uint64_t cookie;
	/* A tracepoint runs its program wherever it fires, however many events are open on it. */
	bool is_attached;
};

struct hooks {
	enum scope scope;
	GArray *list;
	GPtrArray *links;
	/* The events that only keep a probe set in a process. */
	GArray *fds;
};

#define hook_at(hooks, index) (&g_array_index((hooks)->list, struct hook, index))

struct hooks *hooks_new(enum scope scope)
{
	struct hooks hooks = { scope, g_array_new(false, false, sizeof(struct hook)),
			       g_ptr_array_new(), g_array_new(false, false, sizeof(int)) };

	return g_memdup2(&hooks, sizeof(hooks));
}

void hooks_close(struct hooks *hooks)
{
	while (hooks->links->len)
		bpf_link__destroy(g_ptr_array_steal_index(hooks->links, hooks->links->len - 1));
	for (guint i = 0; i < hooks->fds->len; i++)
		close(g_array_index(hooks->fds, int, i));
	g_array_set_size(hooks->fds, 0);
	for (guint i = 0; i < hooks->list->len; i++)
		hook_at(hooks, i)->is_attached = false;
}

void hooks_free(struct hooks *hooks)
{
	hooks_close(hooks);
	g_array_unref(hooks->list);
	g_ptr_array_unref(hooks->links);
	g_array_unref(hooks->fds);
	g_free(hooks);
}

static bool is_tracepoint(const struct hook *hook)
{
	return hook->event.attr.type == PERF_TYPE_TRACEPOINT;
}

static bool is_set_by_thread(const struct hooks *hooks, const struct hook *hook)
{
	return hook->event.probe.name && hooks->scope < SCOPE_CGROUP;
}

void hooks_add(struct hooks *hooks, const struct perf_event_spec *event,
	       const struct bpf_program *program, uint64_t cookie)
{
	struct hook hook = { *event, program, cookie };
	struct perf_event_attr *attr = &hook.event.attr;

	attr->size = sizeof(*attr);
	attr->sample_type = attr->sample_regs_user = attr->sample_stack_user = 0;
	attr->inherit = attr->enable_on_exec = false;
	attr->disabled = true;
	/* See on_event. */
	attr->exclude_idle = false;
	/* Its program sees every hit, and counts the period itself. */
	if (is_tracepoint(&hook))
		attr->sample_period = 0;
	g_array_append_val(hooks->list, hook);
}

/* Takes `fd`. */
static bool attach(struct hooks *hooks, struct hook *hook, int fd)
{
	struct bpf_perf_event_opts options = { .sz = sizeof(options), .bpf_cookie = hook->cookie };
	struct bpf_link *link = bpf_program__attach_perf_event_opts(hook->program, fd, &options);
	int cause = errno;

	if (link)
		g_ptr_array_add(hooks->links, link);
	else
		close(fd);
	errno = cause;
	hook->is_attached = link && is_tracepoint(hook);
	return link;
}

bool hooks_open_on_cpus(struct hooks *hooks, const struct cpus *cpus, int cgroup)
{
	for (guint i = 0; i < hooks->list->len; i++) {
		struct hook *hook = hook_at(hooks, i);

		for_each_cpu(cpu, cpus) {
			struct perf_event_attr attr;
			int fd;

			if (hook->is_attached || is_set_by_thread(hooks, hook) ||
			    !perf_event_on_cpu(&hook->event, cpu, &attr))
				continue;
			fd = perf_open(&attr, cgroup, cpu, cgroup < 0 ? 0 : PERF_FLAG_PID_CGROUP);
			/* The CPU has just gone offline. */
			if (fd < 0 && errno == ENODEV)
				continue;
			if (fd < 0 || !attach(hooks, hook, fd))
				return false;
		}
	}
	return true;
}

bool hooks_open_in_thread(struct hooks *hooks, int tid)
{
	for (guint i = 0; i < hooks->list->len; i++) {
		struct hook *hook = hook_at(hooks, i);
		struct perf_event_attr attr = hook->event.attr;
		int fd;

		if (!is_set_by_thread(hooks, hook))
			continue;
		/* The end of an inherited copy of this event would detach the program for all. */
		if (!hook->is_attached &&
		    ((fd = perf_open(&attr, tid, -1, 0)) < 0 || !attach(hooks, hook, fd)))
			return errno == ESRCH;
		attr.inherit = true;
		if ((fd = perf_open(&attr, tid, -1, 0)) < 0)
			return errno == ESRCH;
		g_array_append_val(hooks->fds, fd);
	}
	return true;
}

uint64_t hooks_missed(const struct hooks *hooks)
{
	for (guint i = 0; i < hooks->list->len; i++) {
		const struct hook *hook = hook_at(hooks, i);
		g_autofree char *path = NULL, *text = NULL;

		if (!is_tracepoint(hook) || hook->event.probe.name)
			continue;
		/* All tracepoints share one program. */
		path = g_strdup_printf("/proc/self/fdinfo/%d", bpf_program__fd(hook->program));
		return g_file_get_contents(path, &text, NULL, NULL) && strstr(text, MISSES_LABEL)
			       ? strtoull(strstr(text, MISSES_LABEL) + strlen(MISSES_LABEL), NULL,
					  10)
			       : 0;
	}
	return 0;
}
#endif
