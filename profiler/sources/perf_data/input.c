#include "profiler/sources/perf_data/input.h"

#include <unistd.h>

/*
 * Most of a stack dump is unused space, so large records get little read-ahead. This much covers
 * the end of one sample and the registers of the next, so each costs two reads: this, and its
 * stack.
 */
#define SMALL_READ_AHEAD 512
#define LARGE_RECORD 4096

static void read_from_memory(const struct raw_record *record, size_t offset, void *buffer,
			     size_t size)
{
	memcpy(buffer, (const char *)record->source + offset, size);
}

struct raw_record record_in_memory(const void *bytes)
{
	struct raw_record record = { .read = read_from_memory, .source = (void *)bytes };

	memcpy(&record.header, bytes, sizeof(record.header));
	return record;
}

static size_t read_at(const struct perf_input *input, uint64_t position, void *buffer, size_t size)
{
	ssize_t got = pread(input->fd, buffer, size, (off_t)position);

	return got < 0 ? 0 : (size_t)got;
}

static bool window_holds(const struct perf_input *input, uint64_t position, size_t size)
{
	return position >= input->window_start &&
	       position - input->window_start + size <= input->window_size;
}

static void read_from_file(const struct raw_record *record, size_t offset, void *buffer,
			   size_t size)
{
	struct perf_input *input = record->source;
	uint64_t position = input->position + offset;

	if (size && size <= SMALL_READ_AHEAD / 2 && !window_holds(input, position, size)) {
		input->window_start = position;
		input->window_size =
			read_at(input, position, input->window,
				record->header.size >= LARGE_RECORD ? SMALL_READ_AHEAD
								    : sizeof(input->window));
	}
	if (window_holds(input, position, size)) {
		memcpy(buffer, input->window + (position - input->window_start), size);
	} else if (size && read_at(input, position, buffer, size) != size) {
		memset(buffer, 0, size);
		input->is_cut_short = true;
	}
}

static bool next_in_file(struct perf_input *input, uint64_t payload)
{
	struct raw_record *record = &input->record;
	struct perf_event_header header = { 0 };

	input->position += record->header.size;
	input->is_cut_short |=
		input->position > input->end || payload > input->end - input->position;
	input->position += payload;
	if (input->is_cut_short || input->position == input->end)
		return false;
	record->read = read_from_file;
	record->source = input;
	if (input->leaves_stacks) {
		record->position = input->position;
		record->fd = input->fd;
	}
	read_from_file(record, 0, &header, sizeof(header));
	record->header = header;
	input->is_cut_short |=
		header.size < sizeof(header) || header.size > input->end - input->position;
	return !input->is_cut_short;
}

static bool next_in_pipe(struct perf_input *input, uint64_t payload)
{
	const size_t header_size = sizeof(input->record.header);
	size_t got = 1;

	input->position += input->record.header.size + payload;
	for (; payload && got; payload -= got)
		got = fread(input->window, 1, MIN(payload, sizeof(input->window)), input->stream);
	got = fread(input->window, 1, header_size, input->stream);
	if (!got && !payload)
		return false;
	input->record = record_in_memory(input->window);
	if (got == header_size && input->record.header.size > header_size)
		got += fread(input->window + got, 1, input->record.header.size - got,
			     input->stream);
	input->is_cut_short = got < header_size || got != input->record.header.size;
	return !input->is_cut_short;
}

const struct raw_record *perf_input_next(struct perf_input *input, uint64_t payload)
{
	return (input->can_seek ? next_in_file : next_in_pipe)(input, payload) ? &input->record
									       : NULL;
}
