#include "profiler/sources/bpf/messages.h"

#include <sys/sysmacros.h>

#include "profiler/bpf/shared.h"
#include "profiler/events/sampling.h"

#define KERNEL_MINOR_BITS 20

/* The memory received so far for a sample whose sample_message has not arrived yet. */
struct partial_sample {
	uint64_t time;
	uint32_t tid;
	GByteArray *bytes;
	GByteArray *objects;
	size_t range_count;
	struct event_range ranges[MAX_EVENT_RANGES];
};

struct message_reader {
	/* By CPU and buffer. */
	GHashTable *partial_samples;
	uint64_t alloc_interval;
	/* An allocation's sample or its MESSAGE_PLACED, until the other comes: maybe in another
	 * ring. */
	GHashTable *halves;
};

static void partial_sample_free(gpointer pointer)
{
	struct partial_sample *partial = pointer;

	g_byte_array_unref(partial->bytes);
	g_byte_array_unref(partial->objects);
	g_free(partial);
}

struct message_reader *message_reader_new(uint64_t alloc_interval)
{
	struct message_reader *reader = g_new(struct message_reader, 1);

	reader->partial_samples = g_hash_table_new_full(NULL, NULL, NULL, partial_sample_free);
	reader->alloc_interval = alloc_interval;
	reader->halves = g_hash_table_new_full(NULL, NULL, NULL, event_free);
	return reader;
}

void message_reader_free(struct message_reader *reader)
{
	g_hash_table_unref(reader->partial_samples);
	g_hash_table_unref(reader->halves);
	g_free(reader);
}

static struct partial_sample *partial_sample_for(struct message_reader *reader,
						 const struct message_head *head)
{
	gpointer key = GUINT_TO_POINTER(head->cpu * BUFFER_COUNT + head->buffer);
	struct partial_sample *partial = g_hash_table_lookup(reader->partial_samples, key);

	if (!partial) {
		partial = g_new0(struct partial_sample, 1);
		partial->bytes = g_byte_array_new();
		partial->objects = g_byte_array_new();
		g_hash_table_insert(reader->partial_samples, key, partial);
	}
	/* A new sample begins. Any pieces here are of one that is finished or was lost. */
	if (partial->time != head->time || partial->tid != head->tid) {
		partial->time = head->time;
		partial->tid = head->tid;
		partial->range_count = 0;
		g_byte_array_set_size(partial->bytes, 0);
		g_byte_array_set_size(partial->objects, 0);
	}
	return partial;
}

/*
 * Extends the last range, or starts a new one after a gap. Once the ranges run out, gaps are filled
 * with zeros, which is what untouched pages hold.
 */
static void add_piece(struct partial_sample *partial, const struct piece_message *piece,
		      size_t size)
{
	struct event_range *last = &partial->ranges[MAX(partial->range_count, 1) - 1];
	uint64_t gap = piece->address - (last->address + last->size);
	guint used = partial->bytes->len;

	if (!partial->range_count || (gap && partial->range_count < MAX_EVENT_RANGES)) {
		last = &partial->ranges[partial->range_count++];
		*last = (struct event_range){ piece->address, 0 };
	} else if (gap > MAX_BPF_STACK_SIZE) {
		return;
	} else if (gap) {
		memset(g_byte_array_set_size(partial->bytes, used + (guint)gap)->data + used, 0,
		       gap);
		last->size += gap;
	}
	last->size += size;
	g_byte_array_append(partial->bytes, piece->bytes, (guint)size);
}

static void read_registers(const __u64 *words, struct sample_event *sample)
{
	static const uint8_t by_dwarf_number[] = { PT_BY_DWARF_NUMBER };

	sample->user_state = PT_IS_32_BIT(words) ? USER_STATE_FOREIGN : USER_STATE_SNAPSHOT;
	sample->pc = words[PT_IP];
	for (size_t number = 0; number < sizeof(by_dwarf_number); number++)
		sample->registers[number] = words[by_dwarf_number[number]];
	sample->known_registers = (UINT64_C(1) << sizeof(by_dwarf_number)) - 1;
}

static void read_trigger(const struct message_reader *reader, const struct trigger *trigger,
			 struct sample_event *sample)
{
	sample->event_index = (uint8_t)trigger->event_index;
	if (trigger->cause == CAUSE_ALLOCATION || trigger->cause == CAUSE_NEW) {
		sample_weigh_allocation(sample, trigger->weight, trigger->hits,
					reader->alloc_interval);
	} else if (trigger->cause == CAUSE_WAIT) {
		sample->role = ROLE_WAITED;
		sample->wait_ns = trigger->weight;
		sample->was_preempted = trigger->was_preempted;
	} else {
		sample->role = trigger->cause == CAUSE_EXIT ? ROLE_EXITING : ROLE_RUNNING;
		sample->event_count = trigger->weight;
	}
}

static struct event *read_sample(struct message_reader *reader,
				 const struct sample_message *message, size_t size)
{
	const struct partial_sample *partial = partial_sample_for(reader, &message->head);
	size_t frames = (size - offsetof(struct sample_message, kernel_frames)) / sizeof(uint64_t);
	size_t others = MAX(partial->range_count, 1) - 1,
	       others_size = others * sizeof(struct event_range);
	struct event *event =
		event_new(EVENT_SAMPLE, frames * sizeof(uint64_t) + others_size +
						partial->bytes->len + partial->objects->len);
	struct sample_event *sample = &event->sample;

	sample->cpu = message->head.cpu;
	read_trigger(reader, &message->trigger, sample);
	sample->is_extent_guessed = message->is_extent_guessed;
	sample->kernel_count = (uint32_t)frames;
	/* Return addresses, less 1. Only the event's first frame is an interrupted pc. */
	for (size_t i = 0; i < frames; i++)
		event->data[i] = message->kernel_frames[i] -
				 (i > 0 || message->trigger.cause != CAUSE_EVENT);
	if (message->has_user_state)
		read_registers(message->registers, sample);
	if (partial->range_count) {
		sample->stack_address = partial->ranges[0].address;
		sample->stack_size = (uint32_t)partial->ranges[0].size;
		sample->other_range_count = (uint16_t)others;
		memcpy(mempcpy(event->data + frames, partial->ranges + 1, others_size),
		       partial->bytes->data, partial->bytes->len);
	}
	sample->chain_root = message->chain_root;
	sample->chain_size = partial->objects->len;
	if (sample->chain_size)
		memcpy((void *)event_chain(event), partial->objects->data, sample->chain_size);
	return event;
}

static struct event *read_mapping(const struct mapping_message *message)
{
	g_autoptr(GString) path = g_string_new(message->is_vdso ? "[vdso]" : "");
	struct event *event;

	for (size_t at = 0; at < message->path_size; at += strlen(message->path + at) + 1)
		g_string_prepend_c(g_string_prepend(path, message->path + at), '/');
	event = event_new_with_text(EVENT_MAPPING, path->str, path->len);
	event->mapping = (struct mapping_event){
		.start = message->start,
		.end = message->end,
		.offset = message->inode ? message->page_offset * PIECE_SIZE : 0,
		.identity = { makedev(message->device >> KERNEL_MINOR_BITS,
				      message->device & ((1 << KERNEL_MINOR_BITS) - 1)),
			      message->inode },
	};
	return event;
}

static struct event *read_task(const struct task_message *message)
{
	struct event *event;

	if (message->head.kind == MESSAGE_NAME) {
		event = event_new_with_text(EVENT_NAME, message->name,
					    strnlen(message->name, sizeof(message->name)));
		event->is_exec = message->is_exec;
		return event;
	}
	event = event_new(message->head.kind == MESSAGE_FORK ? EVENT_FORK : EVENT_EXIT, 0);
	event->parent.pid = message->parent_pid;
	event->parent.tid = message->parent_tid;
	return event;
}

/* Returns the whole sample once it has both halves. It has the time of the return. */
static struct event *join_halves(struct message_reader *reader, struct event *half,
				 uint64_t sampled_at)
{
	gpointer key = GSIZE_TO_POINTER(sampled_at ^ (uint64_t)half->tid << 40), other;
	struct event *sample, *placed;

	if (!g_hash_table_steal_extended(reader->halves, key, NULL, &other)) {
		g_hash_table_insert(reader->halves, key, half);
		return NULL;
	}
	sample = half->kind == EVENT_SAMPLE ? half : other;
	placed = half->kind == EVENT_SAMPLE ? other : half;
	sample->time = placed->time;
	sample->sample.block = placed->freed_block;
	event_free(placed);
	if (!sample->sample.block)
		g_clear_pointer(&sample, event_free);
	return sample;
}

static struct event *read_block(const struct block_message *message)
{
	struct event *event = event_new(EVENT_FREE, 0);

	event->freed_block = message->address;
	return event;
}

struct event *message_read(struct message_reader *reader, const void *message, size_t size)
{
	const struct message_head *head = message;
	struct event *event;

	if (head->kind == MESSAGE_PIECE) {
		add_piece(partial_sample_for(reader, head), message,
			  size - offsetof(struct piece_message, bytes));
		return NULL;
	}
	if (head->kind == MESSAGE_OBJECTS) {
		g_byte_array_append(partial_sample_for(reader, head)->objects,
				    (const uint8_t *)(head + 1), (guint)(size - sizeof(*head)));
		return NULL;
	}
	if (head->kind == MESSAGE_SAMPLE)
		event = read_sample(reader, message, size);
	else if (head->kind == MESSAGE_FREE || head->kind == MESSAGE_PLACED)
		event = read_block(message);
	else
		event = head->kind == MESSAGE_MAPPING ? read_mapping(message) : read_task(message);
	event->time = head->time;
	event->pid = head->pid;
	event->tid = head->tid;
	if (head->kind == MESSAGE_PLACED)
		return join_halves(reader, event,
				   ((const struct block_message *)message)->sampled_at);
	if (head->kind == MESSAGE_SAMPLE &&
	    ((const struct sample_message *)message)->trigger.cause == CAUSE_ALLOCATION)
		return join_halves(reader, event, event->time);
	return event;
}
