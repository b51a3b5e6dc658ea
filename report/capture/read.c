#include <errno.h>
#include <inttypes.h>

#include "report/capture/capture.h"
#include "report/capture/chunks.h"
#include "report/model/pair_table.h"
#include "report/model/values.h"
#include "report/model/varint.h"

/* The name of any string, frame or thread that was defined in a damaged chunk. */
#define DAMAGED "[damaged]"
/* Bounds memory use, since a small file can decompress to any size. */
#define MAX_DEFINITIONS 100000000

/* Ids count up, so an array serves unless a damaged chunk leaves a wide gap. */
struct id_map {
	/* The profile's id plus one, or 0. */
	GArray *dense;
	struct pair_table *sparse;
};

struct capture_reader {
	struct profile *profile;
	/* For each kind of definition, from the file's ids to the profile's. */
	struct id_map ids[RECORD_KIND_COUNT];
	GPtrArray *strings;
	GArray *lines;
	/* Of struct profile_thread, with what RECORD_IDENTITIES says of threads that are to come.
	 */
	GArray *identities;
	/* The current record's body. Setting `overrun` rejects the rest of it as malformed. */
	struct number_reader in;
	/* From the file's value type ids to the profile's. */
	uint32_t value_ids[MAX_VALUE_TYPES];
	uint32_t value_count;
	/*
	 * The value type of each sample in this record, from the RECORD_VALUES_OF_NEXT before it.
	 */
	struct number_reader values;
	/* For delta coding: the previous address, id or time, and the previous interval in time. */
	uint64_t previous;
	uint64_t step;
	uint64_t definitions;
	/* The record holds samples of values that are not shown. */
	bool is_hidden;
	bool is_malformed;
	bool has_ended;
};

static inline bool find_id(const struct capture_reader *reader, enum record_kind kind, uint64_t id,
			   uint32_t *ret)
{
	const struct id_map *ids = &reader->ids[kind];

	if (id >= ids->dense->len)
		return pair_table_find(ids->sparse, id, ret);
	*ret = g_array_index(ids->dense, uint32_t, id) - 1;
	return *ret != UINT32_MAX;
}

static inline void define_id(struct capture_reader *reader, enum record_kind kind, uint64_t id,
			     uint32_t profile_id)
{
	struct id_map *ids = &reader->ids[kind];

	reader->definitions++;
	if (reader->in.overrun)
		return;
	if (id >= ids->dense->len && id < 2 * reader->definitions + 64 && !ids->sparse->count)
		g_array_set_size(ids->dense, 2 * (guint)id + 64);
	if (id < ids->dense->len)
		g_array_index(ids->dense, uint32_t, id) = profile_id + 1;
	else
		pair_table_add(ids->sparse, id, profile_id);
}

static const char *take_text(struct capture_reader *reader)
{
	struct number_reader run = take_run(&reader->in);
	g_autofree char *text = g_strndup((const char *)run.at, (size_t)(run.end - run.at));

	return profile_string(reader->profile, text);
}

/* Reads a string id. take_text, in contrast, reads a length and the bytes themselves. */
static inline const char *take_string(struct capture_reader *reader, const char *if_lost)
{
	uint32_t index;

	return find_id(reader, RECORD_STRINGS, take_number(&reader->in), &index)
		       ? reader->strings->pdata[index]
		       : profile_string(reader->profile, if_lost);
}

static inline uint32_t stack_of(struct capture_reader *reader, uint64_t id)
{
	uint32_t stack = EMPTY_STACK;

	if (id == EMPTY_STACK || find_id(reader, RECORD_STACKS, id, &stack))
		return stack;
	return profile_push_frame(reader->profile, EMPTY_STACK,
				  profile_remark(reader->profile, DAMAGED));
}

static void read_string(struct capture_reader *reader, uint64_t id)
{
	g_ptr_array_add(reader->strings, (gpointer)take_text(reader));
	define_id(reader, RECORD_STRINGS, id, reader->strings->len - 1);
}

static void read_binary(struct capture_reader *reader, uint64_t id)
{
	struct profile_binary binary = { .path = take_string(reader, DAMAGED) };

	binary.build_id = take_string(reader, "");
	binary.text_start = take_number(&reader->in);
	binary.text_end = take_number(&reader->in);
	binary.text_offset = take_number(&reader->in);
	define_id(reader, RECORD_BINARIES, id, profile_add_binary(reader->profile, &binary));
}

static void read_location(struct capture_reader *reader, uint64_t id)
{
	uint64_t kind = take_number(&reader->in);
	uint32_t binary;

	if (!find_id(reader, RECORD_BINARIES, take_number(&reader->in), &binary))
		binary = 0;
	reader->previous = take_difference(&reader->in, reader->previous);
	define_id(reader, RECORD_LOCATIONS, id,
		  profile_add_location(reader->profile,
				       kind < LOCATION_KIND_COUNT ? kind : LOCATION_NATIVE, binary,
				       reader->previous));
}

static void read_names(struct capture_reader *reader, uint64_t unused G_GNUC_UNUSED)
{
	uint32_t location;
	uint64_t count;

	reader->previous = take_difference(&reader->in, reader->previous);
	count = take_number(&reader->in);
	reader->in.overrun |= count > UINT16_MAX;
	if (!reader->in.overrun && count > reader->lines->len)
		g_array_set_size(reader->lines, (guint)count);
	for (uint64_t i = 0; i < count && !reader->in.overrun; i++, reader->definitions++) {
		struct profile_line *line = &g_array_index(reader->lines, struct profile_line, i);

		line->function = take_string(reader, DAMAGED);
		line->file = take_string(reader, "");
		line->number = (uint32_t)take_number(&reader->in);
	}
	if (!reader->in.overrun && find_id(reader, RECORD_LOCATIONS, reader->previous, &location))
		profile_set_lines(reader->profile, location, (const void *)reader->lines->data,
				  count);
}

static void read_stack(struct capture_reader *reader, uint64_t id)
{
	uint32_t callers = stack_of(reader, id - take_number(&reader->in)), location;

	if (!find_id(reader, RECORD_LOCATIONS, take_number(&reader->in), &location))
		location = profile_remark(reader->profile, DAMAGED);
	define_id(reader, RECORD_STACKS, id,
		  profile_push_frame(reader->profile, callers, location));
}

static void read_identity(struct capture_reader *reader, uint64_t id)
{
	struct profile_thread thread = { .command = take_string(reader, "") };

	thread.cgroup = take_string(reader, "");
	thread.ancestors = take_string(reader, "");
	define_id(reader, RECORD_IDENTITIES, id,
		  g_array_append_val(reader->identities, thread)->len - 1);
}

static void read_thread(struct capture_reader *reader, uint64_t id)
{
	struct profile_thread thread = { 0 };
	uint32_t index;

	if (find_id(reader, RECORD_IDENTITIES, id, &index))
		thread = g_array_index(reader->identities, struct profile_thread, index);
	thread.pid = (uint32_t)take_number(&reader->in);
	thread.tid = (uint32_t)take_number(&reader->in);
	thread.process_name = take_string(reader, DAMAGED);
	thread.name = take_string(reader, DAMAGED);
	define_id(reader, RECORD_THREADS, id, profile_add_thread(reader->profile, &thread));
}

/* False if the sample's type is unknown, or is in the wrong kind of record (shown or hidden). */
static bool take_value_type(struct capture_reader *reader, uint32_t *ret)
{
	uint64_t value = take_number(&reader->values);

	if (!reader->value_count)
		return !reader->is_hidden;
	if (reader->values.overrun || value >= reader->value_count)
		return false;
	*ret = reader->value_ids[value];
	return profile_shows(reader->profile, *ret) != reader->is_hidden;
}

/* Reads the fields that samples and totals share, and adds the sample. */
static void finish_sample(struct capture_reader *reader, struct profile_sample sample)
{
	struct profile *profile = reader->profile;

	if (!find_id(reader, RECORD_THREADS, take_number(&reader->in), &sample.thread))
		sample.thread = profile_add_thread(
			profile, &(struct profile_thread){ .process_name = DAMAGED });
	sample.stack = stack_of(reader, take_number(&reader->in));
	sample.weight = take_number(&reader->in);
	reader->in.overrun |= !take_value_type(reader, &sample.value) ||
			      sample.weight > profile_weight_left(profile) ||
			      sample.time > MAX_TOTAL_WEIGHT;
	if (reader->in.overrun)
		return;
	profile_add_sample(profile, &sample);
	profile->duration_ns = MAX(profile->duration_ns, sample.time + 1);
}

static void read_total(struct capture_reader *reader, uint64_t unused G_GNUC_UNUSED)
{
	reader->profile->lacks_times = true;
	finish_sample(reader, (struct profile_sample){ 0 });
}

static void read_sample(struct capture_reader *reader, uint64_t unused G_GNUC_UNUSED)
{
	struct profile_sample sample = { .time = take_difference(&reader->in,
								 reader->previous + reader->step) };

	reader->step = sample.time - reader->previous;
	reader->previous = sample.time;
	sample.cpu = (uint32_t)take_number(&reader->in);
	finish_sample(reader, sample);
}

static void read_release(struct capture_reader *reader, uint64_t unused G_GNUC_UNUSED)
{
	struct profile_release release = { take_difference(&reader->in, reader->previous) };
	uint64_t value = take_number(&reader->values);
	bool has_thread;

	reader->previous = release.time;
	release.sample.time = take_difference(&reader->in, release.time);
	has_thread =
		find_id(reader, RECORD_THREADS, take_number(&reader->in), &release.sample.thread);
	release.sample.stack = stack_of(reader, take_number(&reader->in));
	release.sample.weight = take_number(&reader->in);
	reader->in.overrun |= reader->values.overrun || value >= reader->value_count ||
			      !profile_value(reader->profile, reader->value_ids[value])->is_level ||
			      release.sample.time > release.time || release.time > MAX_TOTAL_WEIGHT;
	if (reader->in.overrun || !has_thread)
		return;
	release.sample.value = reader->value_ids[value];
	profile_add_release(reader->profile, &release);
}

static enum profile_unit take_unit(struct capture_reader *reader)
{
	uint64_t unit = take_number(&reader->in);

	return unit < UNIT_COUNT ? unit : UNIT_SAMPLES;
}

static void read_value_types(struct capture_reader *reader)
{
	struct number_reader *in = &reader->in;

	/* Earlier samples had the implicit type 0, which this record would redefine. */
	in->overrun |= !reader->profile->values->len && reader->profile->totals->len;
	for (reader->value_count = 0; in->at < in->end && !in->overrun;) {
		struct value_type type = { .name = take_text(reader) };
		uint64_t flags;

		type.unit = take_unit(reader);
		type.period_ns = take_number(in);
		flags = take_number(in);
		type.is_shown = flags & VALUE_IS_SHOWN;
		type.is_level = flags & VALUE_IS_LEVEL;
		/* A release has to find its sample's total. */
		reader->profile->allows_duplicates &= !type.is_level;
		in->overrun |= reader->value_count == MAX_VALUE_TYPES;
		if (!in->overrun && profile_add_value(reader->profile, &type,
						      &reader->value_ids[reader->value_count]))
			reader->value_count++;
		else
			in->overrun = true;
	}
}

static void read_attribute(struct capture_reader *reader, uint64_t unused G_GNUC_UNUSED)
{
	uint64_t subject = take_number(&reader->in), id = take_number(&reader->in);
	const char *key = take_text(reader), *text = take_text(reader);
	struct profile_binary *binary;
	uint32_t profile_id;

	reader->definitions++;
	if (subject == RECORD_INFO && strcmp(key, ATTRIBUTE_PERIOD_BYTES) == 0)
		reader->profile->period_bytes = g_ascii_strtoull(text, NULL, 10);
	if (subject == RECORD_INFO && strcmp(key, ATTRIBUTE_LOST_RELEASES) == 0)
		reader->profile->lost_releases = g_ascii_strtoull(text, NULL, 10);
	if (subject != RECORD_BINARIES || !find_id(reader, RECORD_BINARIES, id, &profile_id))
		return;
	binary = profile_binary(reader->profile, profile_id);
	if (strcmp(key, ATTRIBUTE_DEBUG_LINK) == 0)
		binary->debug_link = text;
	else if (strcmp(key, ATTRIBUTE_DEBUG_LINK_CRC) == 0)
		binary->debug_link_crc = (uint32_t)g_ascii_strtoull(text, NULL, 16);
	else if (strcmp(key, ATTRIBUTE_RUNTIME) == 0)
		binary->runtime = text;
}

static void read_info(struct capture_reader *reader)
{
	struct profile *profile = reader->profile;

	profile->unit = take_unit(reader);
	profile->period_ns = take_number(&reader->in);
	profile->start_time = take_number(&reader->in);
	profile->event = take_text(reader);
	profile->title = take_text(reader);
}

static void read_end(struct capture_reader *reader)
{
	uint64_t duration = take_number(&reader->in);

	reader->profile->duration_ns = MAX(reader->profile->duration_ns, duration);
	reader->profile->lost = take_number(&reader->in);
	reader->has_ended = true;
}

static void read_record(struct capture_reader *reader, uint64_t kind)
{
	static void (*const item_readers[RECORD_KIND_COUNT])(struct capture_reader *, uint64_t) = {
		[RECORD_STRINGS] = read_string,	       [RECORD_BINARIES] = read_binary,
		[RECORD_LOCATIONS] = read_location,    [RECORD_NAMES] = read_names,
		[RECORD_STACKS] = read_stack,	       [RECORD_THREADS] = read_thread,
		[RECORD_SAMPLES] = read_sample,	       [RECORD_TOTALS] = read_total,
		[RECORD_HIDDEN_SAMPLES] = read_sample, [RECORD_HIDDEN_TOTALS] = read_total,
		[RECORD_ATTRIBUTES] = read_attribute,  [RECORD_RELEASES] = read_release,
		[RECORD_IDENTITIES] = read_identity,
	};
	struct number_reader *in = &reader->in;

	reader->previous = reader->step = 0;
	reader->is_hidden = kind == RECORD_HIDDEN_SAMPLES || kind == RECORD_HIDDEN_TOTALS;
	if (kind == RECORD_INFO) {
		read_info(reader);
	} else if (kind == RECORD_END) {
		read_end(reader);
	} else if (kind == RECORD_VALUE_TYPES) {
		read_value_types(reader);
	} else if (kind < RECORD_KIND_COUNT && item_readers[kind]) {
		for (uint64_t id = kind == RECORD_NAMES || kind == RECORD_ATTRIBUTES
					   ? 0
					   : take_number(in);
		     in->at < in->end && !in->overrun; id++)
			item_readers[kind](reader, id);
	}
	reader->values = kind == RECORD_VALUES_OF_NEXT ? *in : (struct number_reader){ 0 };
	reader->is_malformed |= in->overrun;
}

static void read_chunks(struct capture_reader *reader, struct chunk_reader *chunks)
{
	while (reader->definitions <= MAX_DEFINITIONS && chunk_reader_next(chunks)) {
		struct number_reader records = { chunks->records->data, chunks->records->data,
						 false };

		if (chunks->records->len)
			records.end += chunks->records->len;
		reader->values = (struct number_reader){ 0 };
		while (records.at < records.end && !records.overrun) {
			uint64_t kind = take_number(&records);

			reader->in = take_run(&records);
			read_record(reader, records.overrun ? 0 : kind);
		}
	}
}

static char *describe_damage(const struct capture_reader *reader, uint64_t skipped_bytes,
			     const char *path)
{
	if (!reader->has_ended)
		return g_strdup_printf(
			"%s is cut short, or still being written. What is intact was read", path);
	if (skipped_bytes)
		return g_strdup_printf("%s is damaged: %" PRIu64
				       " bytes were skipped. What is intact was read",
				       path, skipped_bytes);
	return reader->is_malformed
		       ? g_strdup_printf("%s is damaged: some records were skipped", path)
		       : NULL;
}

bool capture_read(FILE *in, const char *path, struct profile *profile, char **warning_ret,
		  GError **error)
{
	g_autoptr(GPtrArray) strings = g_ptr_array_new();
	g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct profile_line));
	g_autoptr(GArray) identities = g_array_new(false, false, sizeof(struct profile_thread));
	struct capture_reader reader = {
		.profile = profile, .strings = strings, .lines = lines, .identities = identities
	};
	struct chunk_reader chunks;
	bool is_read = chunk_reader_init(&chunks, in, path, error);

	for (size_t kind = 0; kind < RECORD_KIND_COUNT; kind++)
		reader.ids[kind] = (struct id_map){ g_array_new(false, true, sizeof(uint32_t)),
						    pair_table_new() };
	if (is_read) {
		read_chunks(&reader, &chunks);
		is_read = !ferror(in) && reader.definitions <= MAX_DEFINITIONS;
		if (is_read)
			*warning_ret = describe_damage(&reader, chunks.skipped_bytes, path);
		else
			g_set_error(error, PROFILE_ERROR, 0, "cannot read %s: %s", path,
				    ferror(in)
					    ? g_strerror(errno)
					    : "it defines more than 100 million frames and stacks");
	}
	for (size_t kind = 0; kind < RECORD_KIND_COUNT; kind++) {
		g_array_unref(reader.ids[kind].dense);
		pair_table_free(reader.ids[kind].sparse);
	}
	chunk_reader_clear(&chunks);
	return is_read;
}
