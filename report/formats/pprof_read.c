#include <errno.h>

#include "report/formats/pprof.h"
#include "report/formats/pprof.pb-c.h"
#include "report/model/pair_table.h"
#include "report/model/values.h"
#include "report/model/varint.h"

/* Unpacked messages take many times the room of their bytes. */
#define MAX_PPROF_SIZE (128 << 20)
#define HIGHEST_FIELD 15
#define NOT_READ UINT32_MAX

struct column {
	/* The id of its value type in the profile, or NOT_READ. */
	uint32_t value;
	/* How many of its units make one of ours, or the reverse. */
	uint64_t divisor;
	uint64_t factor;
	/* What division has left over. It goes to the next sample, so that the sum stays true. */
	uint64_t remainder;
};

struct pprof_reader {
	const Pprof__Profile *message;
	struct profile *profile;
	/* From the message's ids to a binary's id, an index in `functions`, and a location's id. */
	struct pair_table *binaries;
	struct pair_table *functions;
	struct pair_table *locations;
	struct column columns[MAX_VALUE_TYPES];
	const char *program;
};

bool pprof_recognise(const uint8_t *start, size_t size)
{
	struct number_reader in = { start, start + size };
	bool has_control_bytes = false;

	for (size_t i = 0; i < size; i++)
		has_control_bytes |= start[i] < '\t';
	while (in.at < in.end && !in.overrun) {
		uint64_t key = take_number(&in), field = key >> 3;

		if (!in.overrun && (!field || field > HIGHEST_FIELD || (key & 5)))
			return false;
		if (key & 2)
			take_run(&in);
		else
			take_number(&in);
	}
	return has_control_bytes;
}

static const char *text_of(const struct pprof_reader *reader, int64_t index)
{
	return (uint64_t)index < reader->message->n_strings ? reader->message->strings[index] : "";
}

static bool has_type(const struct pprof_reader *reader, const Pprof__ValueType *type,
		     const char *name, const char *unit)
{
	return type && strcmp(text_of(reader, type->type), name) == 0 &&
	       strcmp(text_of(reader, type->unit), unit) == 0;
}

static struct value_type type_of(const struct pprof_reader *reader, const Pprof__ValueType *given,
				 struct column *column)
{
	static const struct {
		const char *name;
		enum profile_unit unit;
		uint64_t divisor, factor;
	} units[] = {
		{ "nanoseconds", UNIT_MICROSECONDS, 1000, 1 },
		{ "microseconds", UNIT_MICROSECONDS, 1, 1 },
		{ "milliseconds", UNIT_MICROSECONDS, 1, 1000 },
		{ "seconds", UNIT_MICROSECONDS, 1, 1000000 },
		{ "bytes", UNIT_BYTES, 1, 1 },
	};
	struct value_type type = { text_of(reader, given->type), UNIT_EVENTS };

	*column = (struct column){ NOT_READ, 1, 1 };
	if (g_str_has_suffix(type.name, "objects"))
		type.unit = UNIT_OBJECTS;
	else if (g_str_has_prefix(type.name, "sample"))
		type.unit = UNIT_SAMPLES;
	for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
		if (strcmp(text_of(reader, given->unit), units[i].name) == 0) {
			type.unit = units[i].unit;
			*column = (struct column){ NOT_READ, units[i].divisor, units[i].factor };
		}
	}
	return type;
}

/* As in pprof, the type that is shown is the last, unless the profile names another. */
static void read_types(struct pprof_reader *reader)
{
	const Pprof__Profile *message = reader->message;
	struct profile *profile = reader->profile;
	size_t count = message->n_sample_types, shown = count - 1;
	bool is_cpu_time = count == 2 && message->period > 0 &&
			   has_type(reader, message->sample_types[0], "samples", "count") &&
			   has_type(reader, message->sample_types[1], "cpu", "nanoseconds") &&
			   has_type(reader, message->period_type, "cpu", "nanoseconds");

	for (size_t i = 0; i < count; i++) {
		if (is_cpu_time
			    ? i == 0
			    : message->default_sample_type && message->sample_types[i]->type ==
								      message->default_sample_type)
			shown = i;
	}
	for (size_t i = 0; i < count; i++) {
		struct value_type type =
			type_of(reader, message->sample_types[i], &reader->columns[i]);
		guint before = profile->values->len;
		uint32_t id;

		type.is_shown = i == shown;
		if (is_cpu_time)
			type = (struct value_type){ "cpu", UNIT_SAMPLES, (uint64_t)message->period,
						    true };
		else if (count == 1 && strcmp(type.name, "samples") == 0)
			type.name = "";
		if (profile_add_value(profile, &type, &id) && profile->values->len > before)
			reader->columns[i].value = id;
		if (i != shown)
			continue;
		profile->event = profile_string(profile, type.name);
		profile->unit = type.unit;
		profile->period_ns = type.period_ns;
	}
}

static void read_mappings(struct pprof_reader *reader)
{
	for (size_t i = 0; i < reader->message->n_mappings; i++) {
		const Pprof__Mapping *mapping = reader->message->mappings[i];
		struct profile_binary binary = { text_of(reader, mapping->path),
						 text_of(reader, mapping->build_id) };

		if (binary.path[0])
			pair_table_add(reader->binaries, mapping->id,
				       profile_add_binary(reader->profile, &binary));
		if (i == 0 && binary.path[0])
			reader->program = strrchr(binary.path, '/') ? strrchr(binary.path, '/') + 1
								    : binary.path;
	}
}

static void read_location(struct pprof_reader *reader, const Pprof__Location *location)
{
	g_autofree struct profile_line *lines = g_new0(struct profile_line, location->n_lines + 1);
	enum location_kind kind = LOCATION_NATIVE;
	uint32_t binary, id;

	if (!pair_table_find(reader->binaries, location->mapping_id, &binary))
		binary = 0;
	for (size_t i = 0; i < location->n_lines; i++) {
		const Pprof__Function *function =
			pair_table_find(reader->functions, location->lines[i]->function_id, &id)
				? reader->message->functions[id]
				: &(const Pprof__Function){ .name = 0 };

		lines[i] = (struct profile_line){
			text_of(reader, function->name ?: function->system_name),
			text_of(reader, function->file), (uint32_t)location->lines[i]->number
		};
	}
	if (g_str_has_prefix(profile_binary(reader->profile, binary)->path, "[kernel"))
		kind = LOCATION_KERNEL;
	else if (is_remark(lines[0].function ?: ""))
		kind = LOCATION_REMARK;
	id = profile_add_location(reader->profile, kind, binary, location->address);
	profile_name_location(reader->profile, id, lines, location->n_lines);
	pair_table_add(reader->locations, location->id, id);
}

/* These are the labels that unspool writes. Other profiles have one thread, named for the program.
 */
static uint32_t thread_of(struct pprof_reader *reader, const Pprof__Sample *sample)
{
	struct profile_thread thread = { .process_name = reader->program };

	for (size_t i = 0; i < sample->n_labels; i++) {
		const Pprof__Label *label = sample->labels[i];
		const char *key = text_of(reader, label->key);

		if (strcmp(key, "process") == 0)
			thread.process_name = text_of(reader, label->text);
		else if (strcmp(key, "thread") == 0)
			thread.name = text_of(reader, label->text);
		else if (strcmp(key, "pid") == 0)
			thread.pid = (uint32_t)label->number;
		else if (strcmp(key, "tid") == 0)
			thread.tid = (uint32_t)label->number;
	}
	return profile_add_thread(reader->profile, &thread);
}

/* pprof_write gives a stack with no frames, and a folded one, its process as a root. */
static bool is_process_frame(const struct profile *profile, uint32_t location, uint32_t thread)
{
	const struct profile_location *frame = profile_location(profile, location);

	return !frame->binary && !frame->address && frame->line_count == 1 &&
	       profile_line(profile, frame->first_line)->function ==
		       profile_thread(profile, thread)->process_name;
}

/* Returns what is wrong with it, or NULL. */
static const char *read_sample(struct pprof_reader *reader, const Pprof__Sample *given)
{
	struct profile *profile = reader->profile;
	struct profile_sample sample = { .thread = thread_of(reader, given) };
	uint32_t location;

	if (given->n_values != reader->message->n_sample_types)
		return "a sample does not have a value of each type";
	for (size_t i = given->n_location_ids; i-- > 0;) {
		if (!pair_table_find(reader->locations, given->location_ids[i], &location))
			return "a sample has a location that is not defined";
		if (i + 1 < given->n_location_ids ||
		    !is_process_frame(profile, location, sample.thread))
			sample.stack = profile_push_frame(profile, sample.stack, location);
	}
	for (size_t i = 0; i < given->n_values; i++) {
		struct column *column = &reader->columns[i];
		uint64_t amount = (uint64_t)given->values[i] + column->remainder;

		if (given->values[i] < 0)
			return "it has negative values, as the difference of two profiles does";
		if (amount / column->divisor > profile_weight_left(profile) / column->factor)
			return "the counts add up to more than 2^62";
		column->remainder = amount % column->divisor;
		sample.weight = amount / column->divisor * column->factor;
		sample.value = column->value;
		if (sample.weight && column->value != NOT_READ)
			profile_add_sample(profile, &sample);
	}
	return NULL;
}

static const char *read_message(const Pprof__Profile *message, struct profile *profile)
{
	g_autoptr(PairTable) binaries = pair_table_new(), functions = pair_table_new(),
			     locations = pair_table_new();
	struct pprof_reader reader = { message,	  profile,   binaries,
				       functions, locations, .program = "[unknown]" };
	const char *fault = NULL;

	if (!message->n_strings || !message->n_sample_types)
		return "it is damaged or cut short: it has no strings or no sample types";
	if (message->n_sample_types > MAX_VALUE_TYPES)
		return "it has more than " G_STRINGIFY(MAX_VALUE_TYPES) " sample types";
	profile->lacks_times = true;
	profile->start_time = (uint64_t)MAX(message->start_ns, 0);
	profile->duration_ns = (uint64_t)CLAMP(message->duration_ns, 0, (int64_t)MAX_TOTAL_WEIGHT);
	profile->title = profile_string(
		profile, message->n_comments ? text_of(&reader, message->comments[0]) : "");
	for (size_t i = 0; i < message->n_comments; i++) {
		const char *comment = text_of(&reader, message->comments[i]);

		if (g_str_has_prefix(comment, LOST_COMMENT))
			profile->lost = g_ascii_strtoull(comment + strlen(LOST_COMMENT), NULL, 10);
		if (g_str_has_prefix(comment, LOST_RELEASES_COMMENT))
			profile->lost_releases =
				g_ascii_strtoull(comment + strlen(LOST_RELEASES_COMMENT), NULL, 10);
	}
	read_types(&reader);
	read_mappings(&reader);
	for (size_t i = 0; i < message->n_functions; i++)
		pair_table_add(functions, message->functions[i]->id, (uint32_t)i);
	for (size_t i = 0; i < message->n_locations; i++)
		read_location(&reader, message->locations[i]);
	for (size_t i = 0; !fault && i < message->n_samples; i++)
		fault = read_sample(&reader, message->samples[i]);
	return fault;
}

bool pprof_read(FILE *in, const char *path, struct profile *profile, GError **error)
{
	g_autoptr(GByteArray) bytes = g_byte_array_new();
	Pprof__Profile *message = NULL;
	uint8_t block[BUFSIZ];
	const char *fault;

	for (size_t size;
	     bytes->len <= MAX_PPROF_SIZE && (size = fread(block, 1, sizeof(block), in));)
		g_byte_array_append(bytes, block, (guint)size);
	if (ferror(in))
		fault = g_strerror(errno);
	else if (bytes->len > MAX_PPROF_SIZE)
		fault = "it is larger than 128 MiB";
	else if (!(message = pprof__profile__unpack(NULL, bytes->len, bytes->data)))
		fault = "it is damaged or cut short";
	else
		fault = read_message(message, profile);
	if (message)
		pprof__profile__free_unpacked(message, NULL);
	if (fault)
		g_set_error(error, PROFILE_ERROR, 0, "cannot read %s as pprof: %s", path, fault);
	return !fault;
}
