#include "profiler/sources/heap/lane_reader.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/target/describe.h"
#include "profiler/target/proc.h"

/* Zeros after a message, so that no parser of its text can run past the end. */
#define PADDING 16
#define MAX_NAME_LENGTH 15

void lane_reader_init(struct lane_reader *reader, struct heap_ring *ring)
{
	*reader = (struct lane_reader){ ring, ring->settings, .message = g_byte_array_new(),
					.threads = g_hash_table_new(NULL, NULL) };
}

void lane_reader_clear(struct lane_reader *reader)
{
	g_byte_array_unref(reader->message);
	g_hash_table_unref(reader->threads);
}

bool lane_reader_has_messages(const struct lane_reader *reader)
{
	for (size_t i = 0; i < LANE_COUNT; i++) {
		if (reader->ring->lanes[i].head != reader->tails[i])
			return true;
	}
	return false;
}

static void emit(struct lane_reader *reader, const struct heap_message *message,
		 struct event *event)
{
	event->time = message->time;
	event->pid = message->pid;
	event->tid = message->tid;
	reader->take(reader->context, event);
}

/* A live process that we did not start. Its memory must not be read on a message's word. */
static bool is_stranger(uint64_t pid)
{
	for (uint64_t self = (uint64_t)getpid(); stat_fields((int)pid, 0, STAT_PARENT, 1, &pid);) {
		if (pid == self || !pid)
			return !pid;
	}
	return false;
}

/* False for a stranger. */
static bool meet_thread(struct lane_reader *reader, const struct heap_message *message)
{
	gpointer tid = GUINT_TO_POINTER(message->tid), pid = GUINT_TO_POINTER(message->pid), known;
	g_autofree char *name = NULL;
	uint64_t state;

	if (g_hash_table_lookup_extended(reader->threads, tid, NULL, &known) &&
	    (!known || known == pid))
		return known;
	if (g_hash_table_lookup(reader->threads, pid) != pid && is_stranger(message->pid))
		pid = NULL;
	g_hash_table_insert(reader->threads, tid, pid);
	if (pid && tid != pid &&
	    stat_fields((int)message->pid, (int)message->tid, STAT_STATE, 1, &state) &&
	    (name = process_name((int)message->tid)))
		emit(reader, message, event_new_with_text(EVENT_NAME, name, strlen(name)));
	return pid;
}

static void read_maps(struct lane_reader *reader, const struct heap_message *message,
		      const char *text)
{
	g_autoptr(GPtrArray) events = g_ptr_array_new();

	describe_code(text, (int)message->pid, (int)message->tid, events);
	for (guint i = 0; i < events->len; i++)
		emit(reader, message, events->pdata[i]);
}

static struct event *read_allocation(const struct lane_reader *reader,
				     const struct heap_message *message, size_t size)
{
	const struct heap_snapshot *snapshot = (const void *)(message + 1);
	struct event_range home;
	struct event *event;
	size_t range_size;

	if (size < sizeof(*snapshot))
		return NULL;
	size -= sizeof(*snapshot);
	home = (struct event_range){ snapshot->home_address, snapshot->home_size };
	range_size = home.size ? sizeof(home) : 0;
	if (snapshot->stack_size > size || home.size > size - snapshot->stack_size)
		return NULL;
	event = event_new(EVENT_SAMPLE, range_size + size);
	event->sample = (struct sample_event){
		.user_state = USER_STATE_SNAPSHOT,
		.is_in_hooks = true,
		.stack_size = (uint32_t)snapshot->stack_size,
		.stack_address = snapshot->registers[SAMPLED_SP],
		.chain_size = (uint32_t)(size - snapshot->stack_size - home.size),
		.other_range_count = home.size != 0,
		.chain_root = snapshot->chain_root,
		.block = message->subject,
		.pc = snapshot->pc,
		.known_registers =
			snapshot->known_registers & ((UINT64_C(1) << EVENT_REGISTERS) - 1),
	};
	memcpy(event->sample.registers, snapshot->registers, sizeof(snapshot->registers));
	memcpy(mempcpy(event->data, &home, range_size), snapshot + 1, size);
	sample_weigh_allocation(&event->sample, snapshot->size, snapshot->hits,
				reader->settings.interval);
	return event;
}

static void read_message(struct lane_reader *reader, const struct heap_message *message)
{
	const char *text = (const char *)(message + 1);
	struct event *event = NULL;

	if (!message->pid || message->pid > INT_MAX || !message->tid || message->tid > INT_MAX ||
	    !meet_thread(reader, message))
		return;
	if (message->kind == HEAP_START) {
		event = event_new_with_text(EVENT_NAME, text, strnlen(text, MAX_NAME_LENGTH));
		event->is_exec = true;
		reader->starts++;
	} else if (message->kind == HEAP_FORK) {
		event = event_new(EVENT_FORK, 0);
		event->parent.pid = event->parent.tid = (uint32_t)message->subject;
	} else if (message->kind == HEAP_MAPS) {
		read_maps(reader, message, text);
	} else if (message->kind == HEAP_ALLOCATION) {
		event = read_allocation(reader, message, message->size - sizeof(*message));
	} else if (message->kind == HEAP_FREE) {
		event = event_new(EVENT_FREE, 0);
		event->freed_block = message->subject;
	}
	if (event)
		emit(reader, message, event);
}

static void copy_out(const struct lane_reader *reader, size_t index, void *buffer, size_t size)
{
	uint64_t lane_size = reader->settings.lane_size,
		 at = reader->tails[index] & (lane_size - 1);
	const uint8_t *lane = reader->ring->bytes + index * lane_size;
	size_t first = MIN(size, lane_size - at);

	memcpy(mempcpy(buffer, lane + at, first), lane, size - first);
}

static void read_lane(struct lane_reader *reader, size_t index)
{
	struct lane *lane = &reader->ring->lanes[index];
	uint64_t head = lane->head, *tail = &reader->tails[index], now = monotonic_ns();
	struct heap_message *message;
	uint32_t size;

	while (*tail != head) {
		copy_out(reader, index, &size, sizeof(size));
		if (size < sizeof(*message) || size > head - *tail ||
		    head - *tail > reader->settings.lane_size) {
			/* The program has overwritten the lane, which may have held frees. */
			reader->ring->lost_frees++;
			lane->tail = *tail = head;
			return;
		}
		message = (void *)g_byte_array_set_size(reader->message, size + PADDING)->data;
		copy_out(reader, index, message, size);
		memset((char *)message + size, 0, PADDING);
		atomic_store_explicit(&lane->tail, *tail += size, memory_order_release);
		reader->bytes += size;
		message->size = size;
		message->time = MIN(message->time, now);
		read_message(reader, message);
	}
}

void lane_reader_read(struct lane_reader *reader)
{
	for (size_t index = 0; index < LANE_COUNT; index++)
		read_lane(reader, index);
}

static bool has_ended(uint32_t tid)
{
	return tid > INT_MAX || (kill((pid_t)tid, 0) != 0 && errno == ESRCH);
}

void lane_reader_read_and_reap(struct lane_reader *reader)
{
	g_autoptr(GPtrArray) ended = g_ptr_array_new();
	GHashTableIter at;
	gpointer tid, pid;

	for (g_hash_table_iter_init(&at, reader->threads);
	     g_hash_table_iter_next(&at, &tid, NULL);) {
		if (has_ended(GPOINTER_TO_UINT(tid)))
			g_ptr_array_add(ended, tid);
	}
	lane_reader_read(reader);
	for (guint i = 0; i < ended->len; i++) {
		g_hash_table_steal_extended(reader->threads, ended->pdata[i], &tid, &pid);
		if (pid)
			emit(reader,
			     &(struct heap_message){ .pid = GPOINTER_TO_UINT(pid),
						     .tid = GPOINTER_TO_UINT(tid),
						     .time = monotonic_ns() },
			     event_new(EVENT_EXIT, 0));
	}
	for (struct lane *lane = reader->ring->lanes; lane < reader->ring->lanes + LANE_COUNT;
	     lane++) {
		uint32_t writer = lane->writer;

		if (writer && has_ended(writer))
			atomic_compare_exchange_strong(&lane->writer, &writer, 0);
	}
}
