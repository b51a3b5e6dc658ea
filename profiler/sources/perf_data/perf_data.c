#include "profiler/sources/perf_data/perf_data.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "profiler/base/error.h"
#include "profiler/base/files.h"
#include "profiler/events/relay.h"
#include "profiler/sources/perf/perf_names.h"
#include "profiler/sources/perf_data/deferred.h"
#include "profiler/sources/perf_data/header.h"
#include "profiler/sources/perf_data/records.h"
#include "report/model/pair_table.h"

#define MAGIC "PERFILE2"
#define SWAPPED_MAGIC "2ELIFREP"
#define MAX_SECTION_SIZE (64 << 20)
#define MAX_PARTS 4096
#define RECORDS_IN_A_TURN 8
#define HEADER_SIZE sizeof(struct perf_event_header)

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
	void (*show_progress)(void *context, uint64_t position, uint64_t size);
	void *progress_context;
	GError *error;
	uint64_t lost;
	uint64_t damaged;
	struct deferred_chains deferred;
	/* From the id of a group member's counter, mixed with a tid if threads inherit it, to its
	 * value. */
	GHashTable *counters;
	/* Of struct record_stream: `first`, and then the other files of a folder. */
	GPtrArray *parts;
	/* The one that is being read. */
	struct record_stream *part;
	struct record_stream first;
};

bool perf_data_is_streamed(const char *start)
{
	uint64_t size;

	memcpy(&size, start + offsetof(struct file_header, size), sizeof(size));
	return size == offsetof(struct file_header, attr_size);
}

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
	if (pread(data->first.input.fd, bytes, section.size, (off_t)section.offset) !=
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
	struct perf_input *input = &data->first.input;
	struct file_header header;

	input->can_seek = fstat(input->fd, &data->status) == 0 && S_ISREG(data->status.st_mode);
	input->end = (uint64_t)data->status.st_size;
	input->position = pipe_header_size;
	if (fread(&header, pipe_header_size, 1, input->stream) != 1)
		return fail(error, "%s is cut short inside its header", data->path);
	if (memcmp(header.magic, MAGIC, sizeof(header.magic)) != 0)
		return fail(error, "%s was recorded on a machine of the other byte order",
			    data->path);
	if (header.size == pipe_header_size)
		return true;
	if (!input->can_seek ||
	    fread(&header.attr_size, sizeof(header) - pipe_header_size, 1, input->stream) != 1 ||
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

/* A perf that was killed has not noted that it wrote a folder, but the names show it. */
static bool open_other_parts(struct perf_data *data, GError **error)
{
	bool may_have_parts = data->header.is_directory || g_str_has_suffix(data->path, "/data");

	while (may_have_parts) {
		g_autofree char *path = g_strdup_printf("%s.%u", data->path, data->parts->len - 1);
		int fd = open_regular_file(path);
		struct record_stream *part;

		if (fd < 0 && errno == ENOENT &&
		    (data->parts->len > 1 || !data->header.is_directory))
			break;
		if (fd < 0)
			return fail(error,
				    "cannot read %s, where `perf record --threads` put samples: %s",
				    path, g_strerror(errno));
		part = g_new0(struct record_stream, 1);
		part->input.stream = fdopen(fd, "r");
		part->input.fd = fd;
		part->input.can_seek = true;
		part->input.end = (uint64_t)MAX(lseek(fd, 0, SEEK_END), 0);
		g_ptr_array_add(data->parts, part);
		if (data->parts->len > MAX_PARTS + 1)
			return fail(error, "%s has more than %d files of samples", data->path,
				    MAX_PARTS);
	}
	return true;
}

struct perf_data *perf_data_open(FILE *in, const char *path, const char *event, GError **error)
{
	struct perf_data *data = g_new0(struct perf_data, 1);

	data->path = path;
	data->wanted_event = event;
	data->first.input.stream = in;
	data->first.input.fd = fileno(in);
	data->counters = g_hash_table_new(pair_hash, NULL);
	data->parts = g_ptr_array_new();
	g_ptr_array_add(data->parts, &data->first);
	perf_header_init(&data->header);
	if (!read_headers(data, error) || !open_other_parts(data, error))
		g_clear_pointer(&data, perf_data_free);
	return data;
}

void perf_data_free(struct perf_data *data)
{
	for (guint i = 1; i < data->parts->len; i++) {
		struct record_stream *part = data->parts->pdata[i];

		record_stream_clear(part);
		fclose(part->input.stream);
		g_free(part);
	}
	record_stream_clear(&data->first);
	g_ptr_array_unref(data->parts);
	g_hash_table_unref(data->counters);
	perf_header_clear(&data->header);
	g_free(data);
}

const struct kernel_reference *perf_data_kernel(const struct perf_data *data)
{
	return &data->header.kernel;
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

/*
 * Only a group's leader takes samples. For each other member, a sample stands for what that has
 * counted since the one before. Returns that for the chosen event, or 0.
 */
static uint64_t count_members(struct perf_data *data, const struct event *sample,
			      const struct record_extras *extras)
{
	uint64_t chosen_count = 0;
	uint32_t index;

	for (size_t i = 1; i < extras->counter_count; i++) {
		uint64_t id = extras->counters[i].id, value = extras->counters[i].value, before;
		struct recorded_event *member;

		if (!pair_table_find(data->header.event_ids, id, &index))
			continue;
		member = recorded_event(&data->header, index);
		id ^= member->attr.inherit ? (uint64_t)sample->tid << 40 : 0;
		before =
			GPOINTER_TO_SIZE(g_hash_table_lookup(data->counters, GSIZE_TO_POINTER(id)));
		g_hash_table_insert(data->counters, GSIZE_TO_POINTER(id), GSIZE_TO_POINTER(value));
		member->samples += value > before;
		if (member->is_chosen)
			chosen_count = value - MIN(before, value);
	}
	return chosen_count;
}

/* Takes the sample. */
static void handle_sample(struct perf_data *data, const struct recorded_event *source,
			  struct event *sample, const struct record_extras *extras)
{
	uint64_t member_count = count_members(data, sample, extras);

	if (!source->is_chosen)
		sample->sample.event_count = member_count;
	if (!source->is_chosen && !member_count)
		event_free(sample);
	else if (extras->is_deferred)
		deferred_add_sample(&data->deferred, sample, extras->cookie, data->sink);
	else
		data->sink->add(data->sink->context, sample);
}

static void handle_kernel_record(struct perf_data *data, const struct raw_record *record)
{
	bool is_sample = record->header.type == PERF_RECORD_SAMPLE;
	struct recorded_event *source;
	struct record_extras extras;
	struct event *event;

	if ((is_sample && !choose_event(data)) || !data->header.events->len)
		return;
	source = event_of(data, record);
	source->samples += is_sample;
	if (is_sample && !source->is_chosen && !(source->attr.read_format & PERF_FORMAT_GROUP))
		return;
	data->lost += perf_record_lost(record);
	event = perf_record_parse(record, &source->attr, &extras);
	data->damaged += extras.is_damaged;
	if (!event)
		return;
	data->part->time = MAX(data->part->time, event->time);
	if (is_sample)
		handle_sample(data, source, event, &extras);
	else if (extras.is_deferred)
		deferred_add_chain(&data->deferred, event, extras.cookie, data->sink);
	else if (event->kind != EVENT_MAPPING || complete_mapping(data, event))
		data->sink->add(data->sink->context, event);
	else
		event_free(event);
}

static void handle_record(struct perf_data *data, const struct raw_record *record)
{
	uint32_t type = record->header.type;
	g_autofree char *bytes = NULL;
	size_t size = record->header.size, attr_size;

	if (type < RECORD_ATTR)
		handle_kernel_record(data, record);
	/* In a folder, one file's round says nothing of the others. */
	if (type == RECORD_FINISHED_ROUND && data->parts->len == 1)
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
		attr_size = MIN(record_leading_number(record, 8) >> 32, size - HEADER_SIZE);
		data->damaged += !perf_header_add_event(&data->header, bytes + HEADER_SIZE,
							attr_size, bytes + HEADER_SIZE + attr_size,
							size - HEADER_SIZE - attr_size);
	} else if (!data->has_chosen) {
		perf_header_add_feature(&data->header, record_leading_number(record, 8),
					bytes + HEADER_SIZE + 8, size - HEADER_SIZE - 8);
	}
}

static void print_warnings(const struct perf_data *data)
{
	for (guint i = 0; i < data->parts->len; i++) {
		const struct perf_input *input =
			&((struct record_stream *)data->parts->pdata[i])->input;
		g_autofree char *suffix = i ? g_strdup_printf(".%u", i - 1) : NULL;

		if (input->is_cut_short)
			say("%s%s is damaged or cut short at byte %" PRIu64
			    ". What came before was read",
			    data->path, suffix ?: "", input->position);
	}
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
		if (event->is_chosen && (event->attr.sample_type & PERF_SAMPLE_BRANCH_STACK))
			say("%s has branch records (LBR), which are not used", data->path);
	}
}

/* The part that is furthest behind in time, or NULL at the end. Sums the bytes of all. */
static struct record_stream *next_part(const struct perf_data *data, uint64_t *position,
				       uint64_t *size)
{
	struct record_stream *earliest = NULL;

	*position = *size = 0;
	for (guint i = 0; i < data->parts->len; i++) {
		struct record_stream *part = data->parts->pdata[i];

		*position += part->input.position;
		*size += part->input.end;
		if (!part->has_ended && (!earliest || part->time < earliest->time))
			earliest = part;
	}
	return earliest;
}

static void read_records(void *context, const struct event_sink *sink)
{
	struct perf_data *data = context;
	const struct raw_record *record;
	uint64_t position, size;

	data->sink = sink;
	for (guint i = 0; i < data->parts->len; i++)
		((struct record_stream *)data->parts->pdata[i])->input.leaves_stacks =
			sink->reads_stacks;
	while (!data->error && (data->part = next_part(data, &position, &size))) {
		if (data->show_progress)
			data->show_progress(data->progress_context, position, size);
		for (int i = 0; i < RECORDS_IN_A_TURN && !data->error &&
				(record = record_stream_next(data->part));
		     i++)
			handle_record(data, record);
	}
	deferred_flush(&data->deferred, sink);
}

bool perf_data_read(struct perf_data *data, const struct event_sink *sink,
		    void (*show_progress)(void *context, uint64_t position, uint64_t size),
		    void *context, GError **error)
{
	data->show_progress = show_progress;
	data->progress_context = context;
	relay_run(read_records, data, sink);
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
			profile->unit = profile->period_ns ? UNIT_SAMPLES : UNIT_EVENTS;
		}
	}
	profile->title = profile_string(profile, data->header.command);
	profile->lost = data->lost;
}
