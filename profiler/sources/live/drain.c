#include "profiler/sources/live/drain.h"

#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/sources/live/execs.h"
#include "profiler/sources/live/priority.h"

/* Waking the consumer costs more than a sample does, so it is woken for many at once. */
#define WAKE_AT_BYTES ((size_t)1 << 20)
/* The longest time between two passes over the rings. */
#define IDLE_PASS_MS 190
#define HURRIED_PASS_MS 8
/* Short, since an interpreter's frames are copied only once we have seen its mapping. */
#define PRELOAD_POLL_MS 2
/*
 * A process maps its libraries in a burst, and each record would wake us. So after a mapping, the
 * tracking rings are not polled for this long.
 */
#define MAPPING_BURST_MS 2

struct drain {
	struct sampler *sampler;
	GThread *thread;
	sem_t has_started;
	int stop_fd;
	int ready_fd;
	/* Ends the wait for the next pass early. */
	int hurry_fd;
	atomic_bool is_hurried;

	/* Only the drain thread uses these. `pass` holds the events of the pass under way. */
	GPtrArray *pass;
	size_t pass_bytes;
	size_t room;
	bool saw_mapping;
	GQueue execs;
	uint64_t idle_at;
	_Atomic uint64_t dropped;

	/* Guards the rest. */
	GMutex lock;
	GPtrArray *queue;
	size_t queued_bytes;
	/* Of the events that the consumer has taken, and may not have handled yet. */
	size_t held_bytes;
	bool has_new_pass;
};

static void take_event(void *context, struct event *event)
{
	struct drain *drain = context;

	/* Other events are small, and are always kept. */
	if (event->kind == EVENT_SAMPLE && drain->pass_bytes + event->size > drain->room) {
		drain->dropped++;
		event_free(event);
		return;
	}
	if (event->kind != EVENT_SAMPLE)
		chain_plans_apply(drain->sampler->chain_plans, event);
	else if (drain->sampler->pauser && !(event = pauser_extend(drain->sampler->pauser, event)))
		return;
	execs_note(&drain->execs, event);
	drain->saw_mapping |= event->kind == EVENT_MAPPING;
	drain->pass_bytes += event->size;
	g_ptr_array_add(drain->pass, event);
}

static void make_pass(struct drain *drain, bool was_idle)
{
	struct event *tick = event_new(EVENT_TICK, 0);
	bool is_worth_waking;

	g_mutex_lock(&drain->lock);
	drain->room =
		MAX_QUEUED_BYTES - MIN(drain->queued_bytes + drain->held_bytes, MAX_QUEUED_BYTES);
	g_mutex_unlock(&drain->lock);
	drain->pass_bytes = 0;
	drain->saw_mapping = false;
	tick->time = monotonic_ns();
	take_event(drain, tick);
	sampler_read(drain->sampler, take_event, drain);
	execs_describe(&drain->execs, take_event, drain);
	g_mutex_lock(&drain->lock);
	g_ptr_array_extend(drain->queue, drain->pass, NULL, NULL);
	drain->queued_bytes += drain->pass_bytes;
	drain->has_new_pass = true;
	/*
	 * Mapped files can vanish and JIT code can change, so even a few events should not wait
	 * long.
	 */
	is_worth_waking = was_idle || drain->is_hurried || drain->saw_mapping ||
			  drain->queued_bytes >= WAKE_AT_BYTES;
	g_mutex_unlock(&drain->lock);
	g_ptr_array_set_size(drain->pass, 0);
	if (is_worth_waking)
		eventfd_write(drain->ready_fd, 1);
}

static bool has_short_queue(struct drain *drain)
{
	bool is_short;

	g_mutex_lock(&drain->lock);
	is_short = drain->queued_bytes < MAX_QUEUED_BYTES / 4;
	g_mutex_unlock(&drain->lock);
	return is_short;
}

/*
 * Waits until a pass is needed, and returns 0 if it is the periodic one. While the queue is long,
 * messages stay in the shared memory: the target then drops whole samples, and sends no frees for
 * them.
 */
static int poll_preload(struct drain *drain, struct pollfd *fds, nfds_t count)
{
	for (;;) {
		int ready = poll(fds, count, PRELOAD_POLL_MS);
		bool is_due = monotonic_ns() >= drain->idle_at + IDLE_PASS_MS * NS_PER_MS;

		if (!ready && !has_short_queue(drain))
			continue;
		if (is_due)
			drain->idle_at = monotonic_ns();
		if (ready || is_due || preload_has_events(drain->sampler->preload))
			return !is_due;
	}
}

static gpointer drain_thread(gpointer context)
{
	struct drain *drain = context;
	/* The stop and hurry descriptors, the sample rings, then the tracking rings. */
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct pollfd));
	struct pollfd *fds;
	guint before_tracking;
	bool was_idle = false;

	/* At high rates a ring fills in milliseconds, and the target may be using every CPU. */
	prctl(PR_SET_TIMERSLACK, NS_PER_US);
	priority_raise();
	g_array_append_val(list, ((struct pollfd){ drain->stop_fd, POLLIN, 0 }));
	g_array_append_val(list, ((struct pollfd){ drain->hurry_fd, POLLIN, 0 }));
	sampler_list_rings(drain->sampler, true, list);
	before_tracking = list->len;
	sampler_list_rings(drain->sampler, false, list);
	sem_post(&drain->has_started);
	for (fds = (void *)list->data; !fds[0].revents; make_pass(drain, was_idle)) {
		bool has_late_threads =
			drain->sampler->pauser && pauser_end_pass(drain->sampler->pauser);

		if (drain->sampler->preload)
			was_idle = !poll_preload(drain, fds, list->len);
		else if (drain->saw_mapping || has_late_threads)
			was_idle = !poll(fds, before_tracking, MAPPING_BURST_MS);
		else
			was_idle = !poll(fds, list->len,
					 drain->is_hurried ? HURRIED_PASS_MS : IDLE_PASS_MS);
		if (fds[1].revents)
			eventfd_read(drain->hurry_fd, &(eventfd_t){ 0 });
	}
	return NULL;
}

struct drain *drain_start(struct sampler *sampler)
{
	struct drain *drain = g_new0(struct drain, 1);

	drain->sampler = sampler;
	drain->stop_fd = eventfd(0, EFD_CLOEXEC);
	drain->ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	drain->hurry_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	drain->pass = g_ptr_array_new();
	drain->queue = g_ptr_array_new();
	g_mutex_init(&drain->lock);
	sem_init(&drain->has_started, 0, 0);
	drain_resume(drain);
	return drain;
}

void drain_resume(struct drain *drain)
{
	drain->thread = g_thread_new("drain", drain_thread, drain);
	/* Until it has raised its priority, the thread would read a command's mappings late. */
	TEMP_FAILURE_RETRY(sem_wait(&drain->has_started));
}

void drain_set_held(struct drain *drain, size_t bytes)
{
	g_mutex_lock(&drain->lock);
	drain->held_bytes = bytes;
	g_mutex_unlock(&drain->lock);
}

uint64_t drain_dropped(const struct drain *drain)
{
	return drain->dropped;
}

void drain_hurry(struct drain *drain, bool is_hurried)
{
	if (!atomic_exchange(&drain->is_hurried, is_hurried) && is_hurried)
		eventfd_write(drain->hurry_fd, 1);
}

int drain_fd(const struct drain *drain)
{
	return drain->ready_fd;
}

GPtrArray *drain_take(struct drain *drain)
{
	GPtrArray *events = NULL;
	eventfd_t count;

	eventfd_read(drain->ready_fd, &count);
	g_mutex_lock(&drain->lock);
	if (drain->has_new_pass) {
		events = drain->queue;
		drain->queue = g_ptr_array_new();
		drain->held_bytes += drain->queued_bytes;
		drain->queued_bytes = 0;
		drain->has_new_pass = false;
	}
	g_mutex_unlock(&drain->lock);
	return events;
}

void drain_stop(struct drain *drain)
{
	if (drain->thread) {
		eventfd_write(drain->stop_fd, 1);
		g_thread_join(g_steal_pointer(&drain->thread));
		eventfd_read(drain->stop_fd, &(eventfd_t){ 0 });
	}
}

void drain_free(struct drain *drain)
{
	g_ptr_array_set_free_func(drain->queue, event_free);
	g_ptr_array_unref(drain->queue);
	g_ptr_array_unref(drain->pass);
	g_queue_clear_full(&drain->execs, g_free);
	g_mutex_clear(&drain->lock);
	sem_destroy(&drain->has_started);
	close(drain->stop_fd);
	close(drain->ready_fd);
	close(drain->hurry_fd);
	g_free(drain);
}
