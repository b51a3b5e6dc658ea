#include "profiler/sources/perf/ring.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int perf_open(const struct perf_event_attr *attr, int tid, int cpu, unsigned long flags)
{
	struct perf_event_attr copy = *attr;

	return (int)syscall(SYS_perf_event_open, &copy, tid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
}

int ring_open(struct ring *ring, int cpu, size_t size, size_t wake_at)
{
	/* The ring belongs to a dummy event on ourselves, so a target's exit gives no POLLHUP. */
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = true,
		.exclude_kernel = true,
		.exclude_hv = true,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
		.watermark = true,
		.wakeup_watermark = (uint32_t)wake_at,
	};
	size_t page = (size_t)getpagesize();
	void *mapped;
	int error;

	*ring = (struct ring){ .fd = perf_open(&attr, 0, cpu, 0), .cpu = cpu, .size = size };
	if (ring->fd < 0)
		return errno;
	mapped = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
	if (mapped == MAP_FAILED) {
		error = errno;
		close(ring->fd);
		return error;
	}
	ring->control = mapped;
	ring->data = (const uint8_t *)mapped + page;
	return 0;
}

void ring_close(struct ring *ring)
{
	munmap(ring->control, (size_t)getpagesize() + ring->size);
	close(ring->fd);
}

static void read_wrapped(const struct raw_record *record, size_t offset, void *buffer, size_t size)
{
	const struct ring *ring = record->source;
	size_t start = (ring->tail + offset) & (ring->size - 1);
	size_t before_wrap = MIN(size, ring->size - start);

	memcpy(buffer, ring->data + start, before_wrap);
	if (before_wrap < size)
		memcpy((char *)buffer + before_wrap, ring->data, size - before_wrap);
}

void ring_read(struct ring *ring, const struct perf_event_attr *attr,
	       void (*take)(void *context, struct event *event), void *context)
{
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	struct raw_record record = { .read = read_wrapped, .source = ring };

	if (head - ring->tail + UINT16_MAX > ring->size / 2)
		ring->was_crowded = true;
	ring->bytes += head - ring->tail;
	while (ring->tail != head) {
		struct event *event;
		struct record_extras extras;

		read_wrapped(&record, 0, &record.header, sizeof(record.header));
		if (record.header.type == PERF_RECORD_LOST)
			ring->lost += perf_record_lost(&record);
		if (record.header.type == PERF_RECORD_THROTTLE)
			ring->throttles++;
		event = perf_record_parse(&record, attr, &extras);
		ring->tail += record.header.size;
		__atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
		if (event)
			take(context, event);
	}
}
