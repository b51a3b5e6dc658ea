#include "profiler/sources/live/pause.h"

#include <errno.h>
#include <signal.h>

#include "profiler/base/clock.h"
#include "profiler/runtimes/interpreters.h"
#include "profiler/target/blocked.h"
#include "profiler/target/proc.h"
#include "profiler/target/stopped.h"

#define STOP_TIMEOUT_NS (50 * NS_PER_MS)
#define REMEMBERED_STOPS 8
#define STOP_MEMORY_NS (100 * NS_PER_MS)
#define RED_ZONE 128
/* `syscall` leaves the pc in rcx, and rdx is the byte count of read, write and their kin. */
#define RCX 2
#define RDX 1
#define LONG_TRANSFER (64 << 10)

/* A thread's latest stops, newest first. */
struct stops {
	uint64_t began[REMEMBERED_STOPS];
	uint64_t ended[REMEMBERED_STOPS];
	/* A copy of the sample that was taken at the newest, or NULL. */
	struct event *sample;
};

struct pauser {
	struct chain_plans *plans;
	struct chain_reader reader;
	struct stop_options options;
	/* The tids that we have seized and could not yet release. */
	GArray *late;
	/* By tid. */
	GHashTable *stops;
	_Atomic bool was_refused;
	uint32_t stack_size;
	uint8_t *stack;
};

static void stops_free(gpointer stops)
{
	event_free(((struct stops *)stops)->sample);
	g_free(stops);
}

struct pauser *pauser_new(struct chain_plans *plans, uint32_t stack_size)
{
	struct pauser *pauser = g_new(struct pauser, 1);

	*pauser = (struct pauser){ plans,
				   .options = { unspool_arch_find(SAMPLED_ARCH), STOP_TIMEOUT_NS,
						true },
				   .late = g_array_new(false, false, sizeof(int)),
				   .stops = g_hash_table_new_full(NULL, NULL, NULL, stops_free),
				   .stack_size = stack_size,
				   .stack = g_malloc(stack_size) };
	chain_reader_init(&pauser->reader);
	/* Each stop would wake the main thread. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP },
		  NULL);
	return pauser;
}

void pauser_free(struct pauser *pauser)
{
	chain_reader_clear(&pauser->reader);
	g_array_unref(pauser->late);
	g_hash_table_unref(pauser->stops);
	g_free(pauser->stack);
	g_free(pauser);
}

/* Native frames hold the interpreter's pointers and positions, so equal bytes mean an equal chain.
 */
static bool is_where_it_was(struct pauser *pauser, const struct event *event, uint64_t pc,
			    uint64_t sp)
{
	const struct sample_event *sample = &event->sample;
	size_t size = MIN(sample->stack_size, MIN(pauser->stack_size, MAX_OBJECT_SIZE));

	return pc == sample->pc && sp == sample->stack_address &&
	       process_read((int)event->tid, sp, pauser->stack, size) == size &&
	       memcmp(pauser->stack, event_stack(event), size) == 0;
}

static bool is_blocked_where_it_was(struct pauser *pauser, const struct event *event)
{
	uint64_t sp, pc;

	return blocked_position((int)event->tid, &sp, &pc) &&
	       is_where_it_was(pauser, event, pc, sp);
}

/* A blocked thread is not disturbed. If it has moved on since the sample, that gets no chain. */
static struct event *extend_blocked(struct pauser *pauser, const struct chain_plan *plan,
				    struct event *event, uint64_t pc, uint64_t sp)
{
	if (!is_where_it_was(pauser, event, pc, sp))
		return event;
	event = chain_reader_extend(&pauser->reader, plan, event,
				    blocked_thread_pointer((int)event->tid));
	if (!is_blocked_where_it_was(pauser, event))
		event->sample.chain_root = 0;
	return event;
}

static struct event *retake(struct pauser *pauser, struct event *old,
			    const struct thread_state *state)
{
	struct event head = *old, *event;
	uint64_t start = state->sp - RED_ZONE;
	size_t size = process_read(state->tid, start, pauser->stack, pauser->stack_size);

	if (!size)
		size = process_read(state->tid, start = state->sp, pauser->stack,
				    pauser->stack_size);
	/* Mappings that came since the sample must be applied before this one. */
	head.time = monotonic_ns();
	head.sample.kernel_count = head.sample.user_count = 0;
	head.sample.stack_address = start;
	head.sample.stack_size = (uint32_t)size;
	head.sample.pc = state->pc;
	head.sample.known_registers = state->known_registers;
	memcpy(head.sample.registers, state->registers, sizeof(head.sample.registers));
	event = event_new_like(&head, size);
	memcpy(event->data, pauser->stack, size);
	event_free(old);
	return event;
}

/* One instant of running is as good as the next for a clock, but for no other event. */
static bool is_tick(const struct event *event)
{
	return event->sample.role == ROLE_RUNNING && !event->sample.event_count;
}

static struct event *copy_of(const struct event *event)
{
	struct event *copy = event_new_like(event, event->size - sizeof(*event));

	memcpy(copy->data, event->data, event->size - sizeof(*event));
	return copy;
}

/* When we lag, one stop serves all the ticks before it. More would only add to the lag. */
static struct event *share_stop(const struct event *latest, struct event *tick)
{
	struct event *copy = copy_of(latest);

	copy->sample.cpu = tick->sample.cpu;
	copy->sample.stream = tick->sample.stream;
	copy->sample.event_index = tick->sample.event_index;
	event_free(tick);
	return copy;
}

static struct event *extend_stopped(struct pauser *pauser, const struct chain_plan *plan,
				    struct event *event, const struct stopped_thread *stopped)
{
	const struct thread_state *state = &stopped->state;

	if (is_where_it_was(pauser, event, state->pc, state->sp))
		memcpy(event->sample.registers, state->registers, sizeof(event->sample.registers));
	else if (is_tick(event) && !stopped->was_waiting)
		event = retake(pauser, event, state);
	else
		return event;
	return chain_reader_extend(&pauser->reader, plan, event, state->thread_pointer);
}

/* A stop would end it early with a short count, as a signal does. */
static bool is_in_long_transfer(const struct sample_event *sample)
{
	return sample->kernel_count && sample->registers[RCX] == sample->pc &&
	       sample->registers[RDX] > LONG_TRANSFER && sample->registers[RDX] <= INT32_MAX;
}

static void remember_stop(struct pauser *pauser, const struct event *sample, uint64_t began,
			  uint64_t ended)
{
	struct stops *stops = g_hash_table_lookup(pauser->stops, GUINT_TO_POINTER(sample->tid));

	if (!stops)
		g_hash_table_insert(pauser->stops, GUINT_TO_POINTER(sample->tid),
				    stops = g_new0(struct stops, 1));
	memmove(stops->began + 1, stops->began, sizeof(stops->began) - sizeof(began));
	memmove(stops->ended + 1, stops->ended, sizeof(stops->ended) - sizeof(ended));
	stops->began[0] = began;
	stops->ended[0] = ended;
	event_free(stops->sample);
	stops->sample = sample->time > began ? copy_of(sample) : NULL;
}

static bool is_our_own_wait(const struct stops *stops, const struct event *event)
{
	for (size_t i = 0; event->sample.role == ROLE_WAITING && i < REMEMBERED_STOPS; i++) {
		if (event->time > stops->began[i] && event->time < stops->ended[i])
			return true;
	}
	return false;
}

static struct event *stop_and_extend(struct pauser *pauser, const struct chain_plan *plan,
				     struct event *event)
{
	uint64_t began = monotonic_ns(), ended;
	int tid = (int)event->tid;
	struct stopped_thread stopped;
	int cause = thread_stop(tid, &pauser->options, &stopped);

	if (!cause)
		event = extend_stopped(pauser, plan, event, &stopped);
	ended = monotonic_ns();
	if (!thread_release(tid))
		g_array_append_val(pauser->late, tid);
	else if (cause == EPERM && thread_is_alive(tid))
		pauser->was_refused = true;
	remember_stop(pauser, event, began, ended);
	return event;
}

struct event *pauser_extend(struct pauser *pauser, struct event *event)
{
	const struct stops *last = g_hash_table_lookup(pauser->stops, GUINT_TO_POINTER(event->tid));
	struct chain_plan plan;
	uint64_t sp, pc;

	if (event->sample.user_state != USER_STATE_SNAPSHOT ||
	    !chain_plans_get(pauser->plans, event->pid, &plan))
		return event;
	if (last && last->sample && is_tick(event) && event->time < last->ended[0])
		return share_stop(last->sample, event);
	/* It is not the program's, and must not lead to another stop. */
	if (last && is_our_own_wait(last, event)) {
		event_free(event);
		return NULL;
	}
	if (blocked_position((int)event->tid, &sp, &pc))
		return extend_blocked(pauser, &plan, event, pc, sp);
	return is_in_long_transfer(&event->sample) ? event : stop_and_extend(pauser, &plan, event);
}

static gboolean is_old(gpointer tid G_GNUC_UNUSED, gpointer stops, gpointer now)
{
	return ((const struct stops *)stops)->ended[0] + STOP_MEMORY_NS < *(const uint64_t *)now;
}

bool pauser_end_pass(struct pauser *pauser)
{
	g_hash_table_foreach_remove(pauser->stops, is_old, &(uint64_t){ monotonic_ns() });
	for (guint i = pauser->late->len; i-- > 0;) {
		if (thread_release(g_array_index(pauser->late, int, i)))
			g_array_remove_index_fast(pauser->late, i);
	}
	return pauser->late->len;
}

bool pauser_was_refused(const struct pauser *pauser)
{
	return pauser->was_refused;
}
