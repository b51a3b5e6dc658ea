#include "profiler/preload/lanes.h"

/* Samples leave this share of each lane to the other messages: a lost free looks like a leak. */
#define RESERVED_SHARE 8

static size_t room_in(const struct lane *lane, enum heap_message_kind kind)
{
	uint64_t size = process.settings.lane_size, used = lane->head - lane->tail;

	if (kind == HEAP_ALLOCATION)
		size -= size / RESERVED_SHARE;
	return used < size ? size - used : 0;
}

bool draft_begin(struct draft *draft, enum heap_message_kind kind, size_t size)
{
	size += sizeof(struct heap_message);
	/* Always from the first, so that the later ones take no memory until they are needed. */
	for (unsigned index = 0; index < LANE_COUNT; index++) {
		struct lane *lane = &process.ring->lanes[index];
		uint32_t nobody = 0;

		if (lane->writer || room_in(lane, kind) < size ||
		    !atomic_compare_exchange_strong(&lane->writer, &nobody, thread_id()))
			continue;
		*draft = (struct draft){ index, lane->head, sizeof(struct heap_message),
					 room_in(lane, kind) };
		if (draft->room >= size)
			return true;
		draft_abandon(draft);
	}
	return false;
}

void draft_put(const struct draft *draft, size_t offset, const void *bytes, size_t size)
{
	uint64_t lane_size = process.settings.lane_size,
		 at = (draft->start + offset) & (lane_size - 1);
	uint8_t *lane = process.ring->bytes + draft->lane * lane_size;
	size_t first = size < lane_size - at ? size : lane_size - at;

	copy_bytes(lane + at, bytes, first);
	copy_bytes(lane, (const uint8_t *)bytes + first, size - first);
}

bool draft_append(struct draft *draft, const void *bytes, size_t size)
{
	if (size > draft->room - draft->size)
		return false;
	if (size)
		draft_put(draft, draft->size, bytes, size);
	draft->size += size;
	return true;
}

void draft_send(const struct draft *draft, struct heap_message *message)
{
	message->size = (uint32_t)draft->size;
	message->pid = process.pid;
	message->tid = thread_id();
	draft_put(draft, 0, message, sizeof(*message));
	process.ring->lanes[draft->lane].head = draft->start + draft->size;
	draft_abandon(draft);
}

void draft_abandon(const struct draft *draft)
{
	atomic_store_explicit(&process.ring->lanes[draft->lane].writer, 0, memory_order_release);
}

bool lanes_send(struct heap_message *message, const void *body, size_t size)
{
	struct draft draft;

	if (!draft_begin(&draft, message->kind, size))
		return false;
	draft_append(&draft, body, size);
	draft_send(&draft, message);
	return true;
}
