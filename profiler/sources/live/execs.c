#include "profiler/sources/live/execs.h"

#include "profiler/base/clock.h"
#include "profiler/target/identity.h"

/* perf reports an exec before the new program has its arguments. */
#define LONGEST_EXEC_NS NS_PER_SECOND

static int compare_pids(gconstpointer a, gconstpointer b)
{
	return ((const struct event *)a)->pid != ((const struct event *)b)->pid;
}

void execs_note(GQueue *pending, const struct event *event)
{
	GList *earlier;

	if (event->kind != EVENT_NAME || !event->is_exec)
		return;
	earlier = g_queue_find_custom(pending, event, compare_pids);
	if (!earlier) {
		g_queue_push_tail(pending, g_memdup2(event, event->size));
	} else if (((struct event *)earlier->data)->time < event->time) {
		g_free(earlier->data);
		earlier->data = g_memdup2(event, event->size);
	}
}

static struct event *new_identity(const struct event *exec, const char *command, const char *cgroup)
{
	struct event *event = event_new(EVENT_IDENTITY, strlen(command) + strlen(cgroup) + 2);

	g_stpcpy(g_stpcpy((char *)event->data, command) + 1, cgroup);
	event->time = exec->time + 1;
	event->pid = event->tid = exec->pid;
	return event;
}

void execs_describe(GQueue *pending, void (*emit)(void *context, struct event *event),
		    void *context)
{
	for (guint left = pending->length; left > 0; left--) {
		g_autofree struct event *exec = g_queue_pop_head(pending);
		g_autofree char *command = NULL, *cgroup = NULL;

		if (!identity_read((int)exec->pid, event_text(exec), &command, &cgroup))
			continue;
		if (command)
			emit(context, new_identity(exec, command, cgroup ?: ""));
		else if (monotonic_ns() < exec->time + LONGEST_EXEC_NS)
			g_queue_push_tail(pending, g_steal_pointer(&exec));
	}
}
