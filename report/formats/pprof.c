/*
 * In protocol buffers, concatenated messages parse as one, with their repeated fields joined. So
 * each string, mapping, function, location and sample is packed at once as a Profile message of its
 * own, and no tree of messages is kept in memory.
 */
#include "report/formats/pprof.h"

#include <string.h>
#include <zlib.h>

#include "report/formats/pprof.pb-c.h"
#include "report/model/pair_table.h"
#include "report/model/values.h"

#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define MAX_COLUMNS (2 * MAX_VALUE_TYPES)

/* One of pprof's sample types. */
struct column {
	/* A bit for each of the profile's value types that count in it, times `factor`. */
	uint32_t values;
	uint64_t factor;
	Pprof__ValueType type;
};

struct encoder {
	const struct profile *profile;
	const struct view_options *options;
	const struct pprof_part *part;
	GByteArray *out;
	GHashTable *string_ids;
	struct pair_table *function_ids;
	/* pprof's ids, indexed by the profile's binary and location ids. 0 until written. */
	uint64_t *mapping_ids;
	uint64_t *location_ids;
	uint64_t next_id;
	uint64_t too_deep_location;
	struct column columns[MAX_COLUMNS];
	size_t column_count;
	size_t shown_column;
};

static void emit(struct encoder *encoder, Pprof__Profile message)
{
	guint at = encoder->out->len;

	message.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor);
	g_byte_array_set_size(encoder->out, at + (guint)pprof__profile__get_packed_size(&message));
	pprof__profile__pack(&message, encoder->out->data + at);
}

static int64_t string_id(struct encoder *encoder, const char *text)
{
	gpointer id;

	if (!g_hash_table_lookup_extended(encoder->string_ids, text, NULL, &id)) {
		id = GUINT_TO_POINTER(g_hash_table_size(encoder->string_ids));
		g_hash_table_insert(encoder->string_ids, g_strdup(text), id);
		emit(encoder, (Pprof__Profile){ .n_strings = 1, .strings = (char **)&text });
	}
	return GPOINTER_TO_UINT(id);
}

static uint64_t mapping_id(struct encoder *encoder, uint32_t id)
{
	const struct profile_binary *binary = profile_binary(encoder->profile, id);
	Pprof__Mapping mapping = PPROF__MAPPING__INIT, *list = &mapping;

	if (encoder->mapping_ids[id])
		return encoder->mapping_ids[id];
	mapping.id = encoder->mapping_ids[id] = ++encoder->next_id;
	mapping.start = binary->text_start;
	mapping.end = binary->text_end ? binary->text_end : UINT64_MAX;
	mapping.offset = binary->text_offset;
	mapping.path = string_id(encoder, binary->path);
	mapping.build_id = string_id(encoder, binary->build_id);
	/*
	 * Without these flags, pprof would look for the binary and symbolize the addresses again.
	 */
	mapping.has_functions = mapping.has_files = mapping.has_line_numbers =
		mapping.has_inlined_frames = true;
	emit(encoder, (Pprof__Profile){ .n_mappings = 1, .mappings = &list });
	return mapping.id;
}

static uint64_t function_id(struct encoder *encoder, const struct profile_line *line)
{
	Pprof__Function function = PPROF__FUNCTION__INIT, *list = &function;
	uint64_t key;
	uint32_t id;

	/*
	 * system_name stays empty: if it equalled name, pprof would strip templates and parameters.
	 */
	function.name = string_id(encoder, line->function);
	function.file = string_id(encoder, line->file);
	key = pair_key((uint32_t)function.name, (uint32_t)function.file);
	if (pair_table_find(encoder->function_ids, key, &id))
		return id;
	function.id = pair_table_add(encoder->function_ids, key,
				     (uint32_t)encoder->function_ids->count + 1);
	emit(encoder, (Pprof__Profile){ .n_functions = 1, .functions = &list });
	return function.id;
}

static uint64_t emit_location(struct encoder *encoder, uint32_t binary, uint64_t address,
			      const struct profile_line *given, size_t count)
{
	Pprof__Location location = PPROF__LOCATION__INIT, *list = &location;
	g_autofree Pprof__Line *lines = g_new(Pprof__Line, count);
	g_autofree Pprof__Line **pointers = g_new(Pprof__Line *, count);

	for (size_t i = 0; i < count; i++) {
		pprof__line__init(pointers[i] = &lines[i]);
		lines[i].function_id = function_id(encoder, &given[i]);
		lines[i].number = given[i].number;
	}
	location.mapping_id = mapping_id(encoder, binary);
	location.id = ++encoder->next_id;
	location.address = address;
	location.n_lines = count;
	location.lines = pointers;
	emit(encoder, (Pprof__Profile){ .n_locations = 1, .locations = &list });
	return location.id;
}

static size_t shown_lines(const struct encoder *encoder, const struct profile_location *location)
{
	return encoder->options->no_inline ? 1 : MAX(location->line_count, 1);
}

static uint64_t location_id(struct encoder *encoder, uint32_t id)
{
	const struct profile *profile = encoder->profile;
	const struct profile_location *location = profile_location(profile, id);
	size_t count = shown_lines(encoder, location);
	g_autofree char *address_name = NULL;

	if (encoder->location_ids[id])
		return encoder->location_ids[id];
	if (!location->line_count)
		address_name = name_by_address(profile_binary(profile, location->binary)->path,
					       location->address);
	return encoder->location_ids[id] = emit_location(
		       encoder, location->binary, location->address,
		       address_name ? &(struct profile_line){ address_name, "", 0 }
				    : profile_line(profile, location->first_line +
								    location->line_count - count),
		       count);
}

static void list_locations(struct encoder *encoder, uint32_t stack, GArray *ids)
{
	const struct profile *profile = encoder->profile;
	g_autoptr(GArray) shown = g_array_new(false, false, sizeof(uint32_t));
	size_t frames = 0;
	guint next = 0;

	frames_list(profile, stack, encoder->options->frames, shown);
	for (; next < shown->len; next++) {
		uint32_t location = g_array_index(shown, uint32_t, next);

		frames += shown_lines(encoder, profile_location(profile, location));
		if (encoder->part->most_frames && frames >= encoder->part->most_frames)
			break;
		g_array_append_val(ids, (uint64_t){ location_id(encoder, location) });
	}
	if (next == shown->len)
		return;
	if (!encoder->too_deep_location)
		encoder->too_deep_location = emit_location(
			encoder, 0, 0, &(struct profile_line){ "[too deep]", "", 0 }, 1);
	g_array_append_val(ids, encoder->too_deep_location);
}

static void add_label(struct encoder *encoder, Pprof__Sample *sample, const char *key,
		      const char *text, uint32_t number)
{
	Pprof__Label *label = sample->labels[sample->n_labels];

	if (!text[0] && !number)
		return;
	pprof__label__init(label);
	label->key = string_id(encoder, key);
	label->text = string_id(encoder, text);
	label->number = number;
	sample->n_labels++;
}

static void emit_sample(struct encoder *encoder, const struct profile_total *total)
{
	const struct profile *profile = encoder->profile;
	const struct profile_thread *thread = profile_thread(profile, total->thread);
	g_autoptr(GArray) ids = g_array_new(false, false, sizeof(uint64_t));
	Pprof__Sample sample = PPROF__SAMPLE__INIT, *list = &sample;
	Pprof__Label labels[4], *pointers[] = { labels, labels + 1, labels + 2, labels + 3 };
	int64_t values[MAX_COLUMNS];
	bool counts = false;

	for (size_t i = 0; i < encoder->column_count; i++) {
		const struct column *column = &encoder->columns[i];

		values[i] = (int64_t)((column->values >> total->value & 1) * total->weight *
				      column->factor);
		counts |= values[i] != 0;
	}
	if (!counts)
		return;
	list_locations(encoder, total->stack, ids);
	/*
	 * The process name becomes the root frame of an empty stack, and of a folded stack: in
	 * other tools' folded files, that first frame is a function.
	 */
	if (!ids->len || (profile->lacks_times && !thread->pid))
		g_array_append_val(
			ids, (uint64_t){ emit_location(
				     encoder, 0, 0,
				     &(struct profile_line){ thread->process_name, "", 0 }, 1) });
	sample.n_location_ids = ids->len;
	sample.location_ids = (void *)ids->data;
	sample.n_values = encoder->column_count;
	sample.values = values;
	sample.labels = pointers;
	add_label(encoder, &sample, "process", thread->process_name, 0);
	add_label(encoder, &sample, "thread", thread->name, 0);
	if (!encoder->part->omits_ids) {
		add_label(encoder, &sample, "pid", "", thread->pid);
		add_label(encoder, &sample, "tid", "", thread->tid);
	}
	emit(encoder, (Pprof__Profile){ .n_samples = 1, .samples = &list });
}

static Pprof__ValueType value_type(struct encoder *encoder, const char *name, const char *unit)
{
	g_autofree char *plain =
		g_strcanon(g_strdup(name), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
	Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;

	type.type = string_id(encoder, plain);
	type.unit = string_id(encoder, unit);
	return type;
}

static void add_column(struct encoder *encoder, const char *name, const char *unit,
		       struct column column)
{
	column.type = value_type(encoder, name, unit);
	encoder->columns[encoder->column_count++] = column;
}

/* Samples of a clock have two columns: their count, and the CPU time that they stand for. */
static void add_columns(struct encoder *encoder, struct value_type type, uint32_t values)
{
	bool is_clock = type.unit == UNIT_SAMPLES && type.period_ns;
	const char *unit = type.unit == UNIT_BYTES || type.unit == UNIT_MICROSECONDS
				   ? profile_unit_name(type.unit)
				   : "count";

	/* Profile servers take any type with "cpu" in its name for CPU time. */
	if (strcmp(type.name, "off-cpu") == 0)
		type.name = VALUE_WAITING;
	add_column(encoder, is_clock || !type.name[0] ? "samples" : type.name, unit,
		   (struct column){ values, 1 });
	if (is_clock)
		add_column(encoder, "cpu", "nanoseconds",
			   (struct column){ values, type.period_ns });
	if (type.is_shown)
		encoder->shown_column = encoder->column_count - 1;
}

/* Times that are shown as one sum are one column. Any other value has its own. */
static void choose_columns(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	bool is_summed = profile->unit == UNIT_MICROSECONDS || profile->values->len < 2;
	uint32_t shown = 0;

	for (guint id = 0; id < profile_value_count(profile); id++) {
		shown |= (uint32_t)profile_shows(profile, id) << id;
		if (!is_summed)
			add_columns(encoder, profile_value_at(profile, id), 1U << id);
	}
	if (is_summed)
		add_columns(encoder,
			    (struct value_type){ profile->event, profile->unit, profile->period_ns,
						 true },
			    shown);
}

static void add_comment(struct encoder *encoder, const char *text, uint64_t count)
{
	g_autofree char *comment = g_strdup_printf("%s%" G_GUINT64_FORMAT, text, count);

	if (count)
		emit(encoder,
		     (Pprof__Profile){ .n_comments = 1,
				       .comments = &(int64_t){ string_id(encoder, comment) } });
}

static void emit_description(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	Pprof__ValueType period_type, *list[MAX_COLUMNS];
	Pprof__Profile message = { .sample_types = list, .period_type = &period_type };
	const struct column *shown;
	int64_t title;

	/* pprof requires string 0 to be empty. */
	string_id(encoder, "");
	choose_columns(encoder);
	for (size_t i = 0; i < encoder->column_count; i++)
		list[message.n_sample_types++] = &encoder->columns[i].type;
	shown = &encoder->columns[encoder->shown_column];
	if (encoder->shown_column + 1 < encoder->column_count)
		message.default_sample_type = shown->type.type;
	period_type = profile->period_bytes ? value_type(encoder, "space", "bytes") : shown->type;
	message.period = (int64_t)(profile->period_bytes ?: shown->factor);
	message.start_ns = (int64_t)profile->start_time;
	message.duration_ns = (int64_t)profile->duration_ns;
	title = string_id(encoder, profile->title);
	message.n_comments = title || profile->lost || profile->lost_releases;
	message.comments = &title;
	emit(encoder, message);
	add_comment(encoder, LOST_COMMENT, profile->lost);
	add_comment(encoder, LOST_RELEASES_COMMENT, profile->lost_releases);
}

/*
 * pprof takes the first mapping to be the main program. For each stack, find the outermost frame in
 * a file that is not a shared library, and choose the file with the most weight.
 */
static uint32_t main_binary(const struct profile *profile)
{
	g_autofree uint64_t *weights = g_new0(uint64_t, profile->binaries->len);
	g_autofree uint32_t *roots = g_new0(uint32_t, profile->stacks->len);
	uint32_t best = 0;

	for (guint id = EMPTY_STACK + 1; id < profile->stacks->len; id++) {
		const struct profile_stack *stack = profile_stack(profile, id);
		uint32_t binary = profile_location(profile, stack->location)->binary;
		const char *path = profile_binary(profile, binary)->path;

		roots[id] = roots[stack->callers];
		if (!roots[id] && path[0] == '/' && !strstr(path, ".so"))
			roots[id] = binary;
	}
	for (guint i = 0; i < profile->totals->len; i++) {
		uint32_t root = roots[profile_total(profile, i)->stack];

		weights[root] += root ? profile_total(profile, i)->weight : 0;
		best = weights[root] > weights[best] ? root : best;
	}
	return best;
}

static GBytes *gzip(const GByteArray *plain)
{
	z_stream stream = { .next_in = plain->data, .avail_in = plain->len };
	uint8_t *packed;

	if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		g_error("out of memory");
	stream.avail_out = (uInt)deflateBound(&stream, plain->len);
	stream.next_out = packed = g_malloc(stream.avail_out);
	deflate(&stream, Z_FINISH);
	deflateEnd(&stream);
	return g_bytes_new_take(packed, stream.total_out);
}

GBytes *pprof_encode(const struct profile *profile, const struct view_options *options,
		     const struct pprof_part *part, size_t *size_ret)
{
	g_autoptr(GByteArray) out = g_byte_array_new();
	g_autoptr(GHashTable) strings =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(PairTable) functions = pair_table_new();
	g_autofree uint64_t *mappings = g_new0(uint64_t, profile->binaries->len);
	g_autofree uint64_t *locations = g_new0(uint64_t, profile->locations->len);
	struct encoder encoder = { profile, options,   part,	 out,
				   strings, functions, mappings, locations };

	emit_description(&encoder);
	mapping_id(&encoder, main_binary(profile));
	for (size_t i = 0; i < part->total_count; i++)
		emit_sample(&encoder, profile_total(profile, part->first_total + i));
	*size_ret = out->len;
	return gzip(out);
}

void pprof_write(const struct profile *profile, const struct view_options *options, FILE *out)
{
	struct pprof_part whole = { .total_count = profile->totals->len };
	size_t size;
	g_autoptr(GBytes) bytes = pprof_encode(profile, options, &whole, &size);

	fwrite(g_bytes_get_data(bytes, NULL), 1, g_bytes_get_size(bytes), out);
}
