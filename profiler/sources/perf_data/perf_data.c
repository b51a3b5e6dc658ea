#include "profiler/sources/perf_data/perf_data.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "profiler/base/error.h"
#include "profiler/sources/perf/perf_names.h"
#include "profiler/sources/perf_data/header.h"
#include "profiler/sources/perf_data/input.h"
#include "report/model/pair_table.h"

#define MAGIC "PERFILE2"
#define SWAPPED_MAGIC "2ELIFREP"
#define MAX_SECTION_SIZE (64 << 20)
#define HEADER_SIZE sizeof(struct perf_event_header)

/* The record types that the perf tool adds to the kernel's (enum perf_user_event_type). */
enum {
	RECORD_ATTR = 64,
	RECORD_TRACING_DATA = 66,
	RECORD_BUILD_ID = 67,
	RECORD_FINISHED_ROUND = 68,
	RECORD_AUXTRACE = 71,
	RECORD_FEATURE = 80,
	RECORD_COMPRESSED = 81,
	RECORD_COMPRESSED_ALIGNED = 83,
};

struct section {
	uint64_t offset;
	uint64_t size;
};

/* struct perf_file_header, up to the first 64 feature bits. A pipe's header ends after `size`. */
struct file_header {
	char magic[8];
	uint64_t size;
	uint64_t attr_size;
	struct section attrs;
	struct section records;
	struct section unused;
	uint64_t features;
};

struct perf_data {
	const char *path;
	const char *wanted_event;
	struct stat status;
	struct perf_header header;
	bool has_chosen;
	const struct event_sink *sink;
	GError *error;
	uint64_t lost;
	uint64_t damaged;
	/* One zstd stream spans all compressed records, so an inner record may straddle two. */
	ZSTD_DStream *decompressor;
	size_t decompressed_size;
	uint8_t decompressed[4 * (UINT16_MAX + 1)];
	uint8_t body[UINT16_MAX + 1];
	struct perf_input input;
};

bool perf_data_has_magic(const char *start)
{
	return memcmp(start, MAGIC, 8) == 0 || memcmp(start, SWAPPED_MAGIC, 8) == 0;
}

/* For g_free. NULL if the file does not hold it. */
static char *read_section(const struct perf_data *data, struct section section)
{
	g_autofree char *bytes = NULL;

	if (section.size > MIN(MAX_SECTION_SIZE, (uint64_t)data->status.st_size))
		return NULL;
	bytes = g_malloc(section.size + 1);
	if (pread(fileno(data->input.stream), bytes, section.size, (off_t)section.offset) !=
	    (ssize_t)section.size)
		return NULL;
	return g_steal_pointer(&bytes);
}

static bool read_attrs(struct perf_data *data, const struct file_header *header)
{
	g_autofree char *attrs = read_section(data, header->attrs);
	uint64_t ids_left = MAX_SECTION_SIZE;
	struct section where;

	if (!attrs || header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(where))
		return false;
	for (uint64_t i = 0; i < header->attrs.size / header->attr_size;
	     i++, ids_left -= where.size) {
		const char *attr = attrs + i * header->attr_size;
		size_t attr_size = header->attr_size - sizeof(where);
		g_autofree char *ids = NULL;

		memcpy(&where, attr + attr_size, sizeof(where));
		ids = where.size <= ids_left ? read_section(data, where) : NULL;
		if (!ids || !perf_header_add_event(&data->header, attr, attr_size, ids, where.size))
			return false;
	}
	return true;
}

/* After the records comes a struct section for each feature bit that is set, in bit order. */
static void read_features(struct perf_data *data, const struct file_header *header)
{
	struct section entry = { header->records.offset + header->records.size, sizeof(entry) };

	for (uint64_t left = header->features; left;
	     left &= left - 1, entry.offset += sizeof(entry)) {
		g_autofree struct section *where = (void *)read_section(data, entry);
		unsigned feature = (unsigned)__builtin_ctzll(left);
		g_autofree char *bytes = where && perf_header_wants_feature(feature)
						 ? read_section(data, *where)
						 : NULL;

		if (bytes)
			perf_header_add_feature(&data->header, feature, bytes, where->size);
	}
}

static bool read_headers(struct perf_data *data, GError **error)
{
	const size_t pipe_header_size = offsetof(struct file_header, attr_size);
	struct perf_input *input = &data->input;
	struct file_header header;

	input->can_seek =
		fstat(fileno(input->stream), &data->status) == 0 && S_ISREG(data->status.st_mode);
	input->end = (uint64_t)data->status.st_size;
	input->position = pipe_header_size;
	if (fread(&header, pipe_header_size, 1, input->stream) != 1)
		return fail(error, "%s is cut short inside its header", data->path);
	if (memcmp(header.magic, MAGIC, sizeof(header.magic)) != 0)
		return fail(error, "%s was recorded on a machine of the other byte order",
			    data->path);
	if (header.size == pipe_header_size)
		return true;
	if (!input->can_seek)
		return fail(error,
			    "%s is in perf's format for files, which cannot be read from a pipe. "
			    "Name the file, or use `perf record -o -`",
			    data->path);
	if (fread(&header.attr_size, sizeof(header) - pipe_header_size, 1, input->stream) != 1 ||
	    !read_attrs(data, &header) || header.records.offset > input->end)
		return fail(error, "%s has a header that is damaged or cut short", data->path);
	input->position = header.records.offset;
	if (header.records.size && header.records.size <= input->end - input->position) {
		input->end = input->position + header.records.size;
		read_features(data, &header);
	} else {
		say("%s was not finished, or has been cut short, so it lacks its build ids",
		    data->path);
	}
	return true;
}

struct perf_data *perf_data_open(FILE *in, const char *path, const char *event, GError **error)
{
	struct perf_data *data = g_new0(struct perf_data, 1);

	data->path = path;
	data->wanted_event = event;
	data->input.stream = in;
	perf_header_init(&data->header);
	if (!read_headers(data, error))
		g_clear_pointer(&data, perf_data_free);
	return data;
}

void perf_data_free(struct perf_data *data)
{
	ZSTD_freeDStream(data->decompressor);
	perf_header_clear(&data->header);
	g_free(data);
}

const struct kernel_reference *perf_data_kernel(const struct perf_data *data)
{
	return &data->header.kernel;
}

time_t perf_data_time(const struct perf_data *data)
{
	return data->input.can_seek ? data->status.st_mtime : 0;
}

/* In a pipe, the events are known only once their records have gone by. */
static bool choose_event(struct perf_data *data)
{
	if (!data->has_chosen && !data->error)
		data->has_chosen = perf_header_choose(&data->header, data->wanted_event, data->path,
						      &data->error);
	return data->has_chosen;
}

static struct recorded_event *event_of(struct perf_data *data, const struct raw_record *record)
{
	struct perf_header *header = &data->header;
	uint32_t index;

	if (header->events->len == 1 ||
	    !pair_table_find(header->event_ids,
			     perf_record_id(record, &recorded_event(header, 0)->attr), &index))
		index = 0;
	return recorded_event(header, index);
}

/*
 * Adds the build id from the header, and notes where the kernel's text was. Returns false for a
 * mapping of the kernel or a module, whose pid is -1.
 */
static bool complete_mapping(struct perf_data *data, struct event *event)
{
	const struct file_identity *known =
		g_hash_table_lookup(data->header.build_ids, event_text(event));

	if (strcmp(event_text(event), "[kernel.kallsyms]_text") == 0 &&
	    !data->header.kernel.text_address)
		perf_header_set_kernel(&data->header, &event->mapping);
	if (known && !event->mapping.identity.build_id_size)
		event->mapping.identity = *known;
	return event->pid != UINT32_MAX;
}

static void handle_kernel_record(struct perf_data *data, const struct raw_record *record)
{
	bool is_sample = record->header.type == PERF_RECORD_SAMPLE, is_damaged;
	struct recorded_event *source;
	struct event *event;

	if ((is_sample && !choose_event(data)) || !data->header.events->len)
		return;
	source = event_of(data, record);
	source->samples += is_sample;
	if (is_sample && !source->is_chosen)
		return;
	data->lost += perf_record_lost(record);
	event = perf_record_parse(record, &source->attr, &is_damaged);
	data->damaged += is_damaged;
	if (event && (event->kind != EVENT_MAPPING || complete_mapping(data, event)))
		data->sink->add(data->sink->context, event);
	else
		g_free(event);
}

/* The integer of `size` bytes at the start of the record's body. Missing bytes count as zeros. */
static uint64_t leading_number(const struct raw_record *record, size_t size)
{
	uint64_t number = 0;

	record->read(record, HEADER_SIZE, &number, MIN(size, record->header.size - HEADER_SIZE));
	return number;
}

static void handle_record(struct perf_data *data, const struct raw_record *record)
{
	uint32_t type = record->header.type;
	g_autofree char *bytes = NULL;
	size_t size = record->header.size, attr_size;

	if (type < RECORD_ATTR)
		handle_kernel_record(data, record);
	if (type == RECORD_FINISHED_ROUND)
		data->sink->end_round(data->sink->context);
	if ((type != RECORD_ATTR && type != RECORD_BUILD_ID && type != RECORD_FEATURE) ||
	    size < HEADER_SIZE + sizeof(uint64_t))
		return;
	bytes = g_malloc(size);
	record->read(record, 0, bytes, size);
	if (type == RECORD_BUILD_ID) {
		perf_header_add_build_ids(&data->header, bytes, size);
	} else if (type == RECORD_ATTR) {
		/*
		 * A perf_event_attr, whose second 32-bit field is its size, then the event's ids.
		 */
		attr_size = MIN(leading_number(record, 8) >> 32, size - HEADER_SIZE);
		data->damaged += !perf_header_add_event(&data->header, bytes + HEADER_SIZE,
							attr_size, bytes + HEADER_SIZE + attr_size,
							size - HEADER_SIZE - attr_size);
	} else if (!data->has_chosen) {
		perf_header_add_feature(&data->header, leading_number(record, 8),
					bytes + HEADER_SIZE + 8, size - HEADER_SIZE - 8);
	}
}

/* Handles the complete records that have been decompressed, and keeps a partial one for later. */
static bool handle_decompressed(struct perf_data *data)
{
	size_t at = 0;

	while (data->decompressed_size - at >= HEADER_SIZE) {
		struct raw_record record = record_in_memory(data->decompressed + at);

		if (record.header.size < HEADER_SIZE)
			return false;
		if (record.header.size > data->decompressed_size - at)
			break;
		handle_record(data, &record);
		at += record.header.size;
	}
	data->decompressed_size -= at;
	memmove(data->decompressed, data->decompressed + at, data->decompressed_size);
	return true;
}

static bool decompress_record(struct perf_data *data, const struct raw_record *record)
{
	ZSTD_inBuffer in = { data->body, record->header.size - HEADER_SIZE, 0 };
	ZSTD_outBuffer out;

	record->read(record, HEADER_SIZE, data->body, in.size);
	if (record->header.type == RECORD_COMPRESSED_ALIGNED) {
		in.pos = MIN(sizeof(uint64_t), in.size);
		in.size = in.pos + MIN(leading_number(record, 8), in.size - in.pos);
	}
	if (!data->decompressor)
		data->decompressor = ZSTD_createDStream();
	do {
		out = (ZSTD_outBuffer){ data->decompressed, sizeof(data->decompressed),
					data->decompressed_size };
		if (ZSTD_isError(ZSTD_decompressStream(data->decompressor, &out, &in)))
			return false;
		data->decompressed_size = out.pos;
		if (!handle_decompressed(data))
			return false;
	} while (in.pos < in.size || out.pos == out.size);
	return true;
}

static void print_warnings(const struct perf_data *data)
{
	if (data->input.is_cut_short)
		say("%s is damaged or cut short at byte %" PRIu64 ". What came before was read",
		    data->path, data->input.position);
	if (data->damaged)
		say("%s: %" PRIu64 " damaged records were skipped", data->path, data->damaged);
	for (guint i = 0; i < data->header.events->len; i++) {
		const struct recorded_event *event = recorded_event(&data->header, i);

		if (!event->is_chosen && event->samples)
			say("%s also has %" PRIu64
			    " samples of another event. To see them, give -e %s",
			    data->path, event->samples, event->name);
		else if (event->is_chosen && !(event->attr.sample_type & PERF_SAMPLE_STACK_USER))
			say("%s holds no stack memory, so its stacks are only %s. For whole ones, "
			    "use `perf record --call-graph dwarf,65528`",
			    data->path,
			    event->attr.sample_type & PERF_SAMPLE_CALLCHAIN
				    ? "what frame pointers gave"
				    : "one frame deep");
	}
}

bool perf_data_read(struct perf_data *data, const struct event_sink *sink, GError **error)
{
	const struct raw_record *record;
	uint64_t payload = 0;

	data->sink = sink;
	while (!data->error && !data->input.is_cut_short &&
	       (record = perf_input_next(&data->input, payload))) {
		uint32_t type = record->header.type;

		payload = 0;
		/* These two are followed by data that their header's size does not count. */
		if (type == RECORD_TRACING_DATA || type == RECORD_AUXTRACE)
			payload = leading_number(record, type == RECORD_AUXTRACE ? 8 : 4);
		else if (type == RECORD_COMPRESSED || type == RECORD_COMPRESSED_ALIGNED)
			data->input.is_cut_short |= !decompress_record(data, record);
		else
			handle_record(data, record);
	}
	if (!choose_event(data)) {
		g_propagate_error(error, g_steal_pointer(&data->error));
		return false;
	}
	print_warnings(data);
	return true;
}

void perf_data_describe(const struct perf_data *data, struct profile *profile)
{
	for (guint i = data->header.events->len; i-- > 0;) {
		const struct recorded_event *event = recorded_event(&data->header, i);

		if (event->is_chosen) {
			profile->event = profile_string(profile, event->name);
			profile->period_ns = perf_period_ns(&event->attr);
			profile->unit =
				perf_event_is_clock(&event->attr) ? UNIT_SAMPLES : UNIT_EVENTS;
		}
	}
	profile->title = profile_string(profile, data->header.command);
	profile->lost = data->lost;
}
