#include <string.h>

#include "report/capture/capture.h"
#include "report/capture/chunks.h"
#include "report/model/pair_table.h"
#include "report/model/varint.h"

/* A large update is split into chunks of about this size, so that damage to one loses little. */
#define TARGET_CHUNK_SIZE (256 << 10)
#define MAX_STRING_LENGTH (1 << 20)

struct capture_writer {
	const struct profile *profile;
	FILE *out;
	ZSTD_CCtx *compressor;
	GByteArray *chunk;
	/* The record being built, and the strings that it is the first to use. */
	GByteArray *record;
	GByteArray *strings;
	/* The value type of each sample in that record, if the profile lists types. */
	GByteArray *values;
	struct pair_table *string_ids;
	/* For each kind of record, the id of the next item to write. */
	size_t written[RECORD_KIND_COUNT];
	uint64_t lost_releases;
	/* Locations that were written before they had names. */
	GArray *unnamed;
	/* For delta coding: the previous address, id or time, and the previous interval in time. */
	struct {
		uint64_t value;
		uint64_t step;
	} previous;
};

struct capture_writer *capture_writer_new(const struct profile *profile, FILE *out)
{
	struct capture_writer *writer = g_new0(struct capture_writer, 1);

	writer->profile = profile;
	writer->out = out;
	writer->compressor = ZSTD_createCCtx();
	writer->chunk = g_byte_array_new();
	writer->record = g_byte_array_new();
	writer->strings = g_byte_array_new();
	writer->values = g_byte_array_new();
	writer->string_ids = pair_table_new();
	writer->unnamed = g_array_new(false, false, sizeof(uint32_t));
	chunks_write_header(out);
	return writer;
}

void capture_writer_free(struct capture_writer *writer)
{
	ZSTD_freeCCtx(writer->compressor);
	g_byte_array_unref(writer->chunk);
	g_byte_array_unref(writer->record);
	g_byte_array_unref(writer->strings);
	g_byte_array_unref(writer->values);
	pair_table_free(writer->string_ids);
	g_array_unref(writer->unnamed);
	g_free(writer);
}

static void put_text(GByteArray *out, const char *text)
{
	size_t length = strnlen(text, MAX_STRING_LENGTH);

	put_number(out, length);
	g_byte_array_append(out, (const uint8_t *)text, (guint)length);
}

/* Writes a string's id, and defines it on first use. Interned strings are keyed by address. */
static void put_string(struct capture_writer *writer, const char *text)
{
	uint32_t id;

	if (!pair_table_find(writer->string_ids, (uintptr_t)text, &id)) {
		id = pair_table_add(writer->string_ids, (uintptr_t)text,
				    (uint32_t)writer->string_ids->count);
		if (!writer->strings->len)
			put_number(writer->strings, id);
		put_text(writer->strings, text);
	}
	put_number(writer->record, id);
}

static void move_to_chunk(struct capture_writer *writer, enum record_kind kind, GByteArray *body)
{
	if (!body->len)
		return;
	put_number(writer->chunk, kind);
	put_number(writer->chunk, body->len);
	g_byte_array_append(writer->chunk, body->data, body->len);
	g_byte_array_set_size(body, 0);
}

static void end_chunk(struct capture_writer *writer)
{
	if (writer->chunk->len)
		chunks_write(writer->out, writer->compressor, writer->chunk);
	g_byte_array_set_size(writer->chunk, 0);
}

static void add_value_types(struct capture_writer *writer)
{
	g_autoptr(GByteArray) body = g_byte_array_new();

	for (guint id = 0; id < writer->profile->values->len; id++) {
		const struct value_type *type = profile_value(writer->profile, id);

		put_text(body, type->name);
		put_number(body, type->unit);
		put_number(body, type->period_ns);
		put_number(body, (type->is_shown ? VALUE_IS_SHOWN : 0) |
					 (type->is_level ? VALUE_IS_LEVEL : 0));
	}
	move_to_chunk(writer, RECORD_VALUE_TYPES, body);
}

static void end_record(struct capture_writer *writer, enum record_kind kind)
{
	move_to_chunk(writer, RECORD_STRINGS, writer->strings);
	/* Repeated before each record of samples, in case the chunk that first had them is lost. */
	if (writer->values->len || kind == RECORD_INFO)
		add_value_types(writer);
	move_to_chunk(writer, RECORD_VALUES_OF_NEXT, writer->values);
	move_to_chunk(writer, kind, writer->record);
	writer->previous.value = writer->previous.step = 0;
	if (writer->chunk->len >= TARGET_CHUNK_SIZE)
		end_chunk(writer);
}

static void end_record_if_full(struct capture_writer *writer, enum record_kind kind)
{
	if (writer->record->len + writer->strings->len >= TARGET_CHUNK_SIZE)
		end_record(writer, kind);
}

static void put_binary(struct capture_writer *writer, size_t id)
{
	const struct profile_binary *binary = profile_binary(writer->profile, id);

	put_string(writer, binary->path);
	put_string(writer, binary->build_id);
	put_number(writer->record, binary->text_start);
	put_number(writer->record, binary->text_end);
	put_number(writer->record, binary->text_offset);
}

static void put_location(struct capture_writer *writer, size_t id)
{
	const struct profile_location *location = profile_location(writer->profile, id);

	put_number(writer->record, location->kind);
	put_number(writer->record, location->binary);
	put_difference(writer->record, location->address, writer->previous.value);
	writer->previous.value = location->address;
	g_array_append_val(writer->unnamed, (uint32_t){ (uint32_t)id });
}

static void put_stack(struct capture_writer *writer, size_t id)
{
	const struct profile_stack *stack = profile_stack(writer->profile, id);

	put_number(writer->record, id - stack->callers);
	put_number(writer->record, stack->location);
}

static void put_thread(struct capture_writer *writer, size_t id)
{
	const struct profile_thread *thread = profile_thread(writer->profile, id);

	put_number(writer->record, thread->pid);
	put_number(writer->record, thread->tid);
	put_string(writer, thread->process_name);
	put_string(writer, thread->name);
}

static void put_identity(struct capture_writer *writer, size_t id)
{
	const struct profile_thread *thread = profile_thread(writer->profile, id);

	put_string(writer, thread->command);
	put_string(writer, thread->cgroup);
	put_string(writer, thread->ancestors);
}

static void put_total(struct capture_writer *writer, size_t id)
{
	struct profile_sample sample = profile_sample_at(writer->profile, id);

	put_number(writer->record, sample.thread);
	put_number(writer->record, sample.stack);
	put_number(writer->record, sample.weight);
	if (writer->profile->values->len)
		put_number(writer->values, sample.value);
}

static void put_sample(struct capture_writer *writer, size_t id)
{
	const struct profile_sample *sample = profile_sample(writer->profile, id);

	/* The interval between samples is nearly constant, so only its change is written. */
	put_difference(writer->record, sample->time,
		       writer->previous.value + writer->previous.step);
	writer->previous.step = sample->time - writer->previous.value;
	writer->previous.value = sample->time;
	put_number(writer->record, sample->cpu);
	put_total(writer, id);
}

static void put_release(struct capture_writer *writer, size_t id)
{
	const struct profile_release *release = profile_release(writer->profile, id);

	put_difference(writer->record, release->time, writer->previous.value);
	writer->previous.value = release->time;
	put_difference(writer->record, release->sample.time, release->time);
	put_number(writer->record, release->sample.thread);
	put_number(writer->record, release->sample.stack);
	put_number(writer->record, release->sample.weight);
	put_number(writer->values, release->sample.value);
}

static void put_new_items(struct capture_writer *writer, enum record_kind kind, size_t count,
			  void (*put)(struct capture_writer *writer, size_t id))
{
	for (size_t *id = &writer->written[kind]; *id < count; ++*id) {
		if (!writer->record->len)
			put_number(writer->record, *id);
		put(writer, *id);
		end_record_if_full(writer, kind);
	}
	end_record(writer, kind);
}

/*
 * Samples of hidden value types go in record kinds of their own. A reader of version 1.0 skips
 * those kinds, and so gets the same totals as a later reader shows.
 */
static void put_new_samples(struct capture_writer *writer, bool are_shown)
{
	const struct profile *profile = writer->profile;
	bool has_times = profile_has_timeline(profile);
	enum record_kind kind =
		are_shown ? (has_times ? RECORD_SAMPLES : RECORD_TOTALS)
			  : (has_times ? RECORD_HIDDEN_SAMPLES : RECORD_HIDDEN_TOTALS);

	for (size_t *id = &writer->written[kind]; *id < profile_sample_count(profile); ++*id) {
		if (profile_shows(profile, profile_sample_at(profile, *id).value) != are_shown)
			continue;
		if (!writer->record->len)
			put_number(writer->record, *id);
		(has_times ? put_sample : put_total)(writer, *id);
		end_record_if_full(writer, kind);
	}
	end_record(writer, kind);
}

static void put_attribute(struct capture_writer *writer, enum record_kind subject, size_t id,
			  const char *key, const char *text)
{
	if (!text[0])
		return;
	put_number(writer->record, subject);
	put_number(writer->record, id);
	put_text(writer->record, key);
	put_text(writer->record, text);
	end_record_if_full(writer, RECORD_ATTRIBUTES);
}

static void put_count(struct capture_writer *writer, const char *key, uint64_t count)
{
	g_autofree char *text = g_strdup_printf("%" G_GUINT64_FORMAT, count);

	put_attribute(writer, RECORD_INFO, 0, key, count ? text : "");
}

static void put_new_binaries(struct capture_writer *writer)
{
	const struct profile *profile = writer->profile;
	size_t first = writer->written[RECORD_BINARIES];

	put_new_items(writer, RECORD_BINARIES, profile->binaries->len, put_binary);
	for (size_t id = first; id < profile->binaries->len; id++) {
		const struct profile_binary *binary = profile_binary(profile, id);
		g_autofree char *crc = g_strdup_printf("%08x", binary->debug_link_crc);

		put_attribute(writer, RECORD_BINARIES, id, ATTRIBUTE_DEBUG_LINK,
			      binary->debug_link);
		put_attribute(writer, RECORD_BINARIES, id, ATTRIBUTE_DEBUG_LINK_CRC,
			      binary->debug_link[0] ? crc : "");
		put_attribute(writer, RECORD_BINARIES, id, ATTRIBUTE_RUNTIME, binary->runtime);
	}
	end_record(writer, RECORD_ATTRIBUTES);
}

static void put_new_names(struct capture_writer *writer)
{
	uint32_t *ids = (void *)writer->unnamed->data;
	guint still_unnamed = 0;

	for (guint i = 0; i < writer->unnamed->len; i++) {
		const struct profile_location *location = profile_location(writer->profile, ids[i]);

		if (!location->line_count) {
			ids[still_unnamed++] = ids[i];
			continue;
		}
		put_difference(writer->record, ids[i], writer->previous.value);
		writer->previous.value = ids[i];
		put_number(writer->record, location->line_count);
		for (uint32_t k = 0; k < location->line_count; k++) {
			const struct profile_line *line =
				profile_line(writer->profile, location->first_line + k);

			put_string(writer, line->function);
			put_string(writer, line->file);
			put_number(writer->record, line->number);
		}
		end_record_if_full(writer, RECORD_NAMES);
	}
	g_array_set_size(writer->unnamed, still_unnamed);
	end_record(writer, RECORD_NAMES);
}

static void put_info(struct capture_writer *writer)
{
	const struct profile *profile = writer->profile;

	put_number(writer->record, profile->unit);
	put_number(writer->record, profile->period_ns);
	put_number(writer->record, profile->start_time);
	put_text(writer->record, profile->event);
	put_text(writer->record, profile->title);
	end_record(writer, RECORD_INFO);
	put_count(writer, ATTRIBUTE_PERIOD_BYTES, profile->period_bytes);
	end_record(writer, RECORD_ATTRIBUTES);
}

static void put_updates(struct capture_writer *writer)
{
	const struct profile *profile = writer->profile;

	if (!writer->written[RECORD_INFO]++) {
		put_info(writer);
		/* Binary 0 (none) and stack 0 (empty) are implicit. */
		writer->written[RECORD_BINARIES] = writer->written[RECORD_STACKS] = 1;
	}
	put_new_binaries(writer);
	put_new_items(writer, RECORD_LOCATIONS, profile->locations->len, put_location);
	put_new_names(writer);
	put_new_items(writer, RECORD_STACKS, profile->stacks->len, put_stack);
	put_new_items(writer, RECORD_IDENTITIES, profile->threads->len, put_identity);
	put_new_items(writer, RECORD_THREADS, profile->threads->len, put_thread);
	if (profile_has_timeline(profile)) {
		put_new_samples(writer, true);
		put_new_samples(writer, false);
		put_new_items(writer, RECORD_RELEASES, profile->releases->len, put_release);
	}
	/* As soon as it is known, since a file that is cut short must not show a false leak. */
	if (profile->lost_releases != writer->lost_releases)
		put_count(writer, ATTRIBUTE_LOST_RELEASES, profile->lost_releases);
	writer->lost_releases = profile->lost_releases;
	end_record(writer, RECORD_ATTRIBUTES);
}

void capture_writer_update(struct capture_writer *writer)
{
	put_updates(writer);
	end_chunk(writer);
}

void capture_writer_rewind(struct capture_writer *writer)
{
	writer->written[RECORD_SAMPLES] = writer->written[RECORD_HIDDEN_SAMPLES] = 0;
	writer->written[RECORD_RELEASES] = 0;
}

void capture_writer_finish(struct capture_writer *writer)
{
	const struct profile *profile = writer->profile;

	put_updates(writer);
	put_new_samples(writer, true);
	put_new_samples(writer, false);
	end_chunk(writer);
	/* Again, in case the first chunk is damaged. */
	put_info(writer);
	put_number(writer->record, profile->duration_ns);
	put_number(writer->record, profile->lost);
	end_record(writer, RECORD_END);
	end_chunk(writer);
}

void capture_write(const struct profile *profile, const struct view_options *options G_GNUC_UNUSED,
		   FILE *out)
{
	struct capture_writer *writer = capture_writer_new(profile, out);

	capture_writer_finish(writer);
	capture_writer_free(writer);
}
