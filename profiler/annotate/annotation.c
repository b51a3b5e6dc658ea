#include "profiler/annotate/annotation.h"

#include <inttypes.h>

#include "profiler/base/by_address.h"
#include "profiler/base/error.h"
#include "profiler/names/demangle.h"
#include "report/model/text.h"

/* How many lines and instructions are shown on each side of one that has samples. */
#define LINES_AROUND 2
#define INSTRUCTIONS_AROUND 4

static void close_binary(gpointer pointer)
{
	struct annotated_binary *opened = pointer;

	g_clear_pointer(&opened->names, binary_names_free);
	g_clear_pointer(&opened->binary, binary_free);
	g_free(opened);
}

static const struct annotated_binary *open_binary(struct annotation *annotation, uint32_t id)
{
	const struct profile_binary *recorded = profile_binary(annotation->profile, id);
	struct annotated_binary *opened =
		g_hash_table_lookup(annotation->binaries, GUINT_TO_POINTER(id));
	const char *why_not;

	if (opened)
		return opened;
	opened = g_new0(struct annotated_binary, 1);
	g_hash_table_insert(annotation->binaries, GUINT_TO_POINTER(id), opened);
	if (!recorded->text_end)
		return opened;
	opened->binary = recorded_binary_open(recorded, &annotation->options.search, &why_not);
	if (opened->binary)
		opened->names = binary_names_new(opened->binary, &annotation->naming);
	else
		say("%s has no instructions to show: %s. Give the recorded one in --binaries",
		    recorded->path, why_not);
	return opened;
}

static const GPtrArray *read_source(struct annotation *annotation, const char *file,
				    uint32_t binary, uint64_t address)
{
	struct binary_names *names = file[0] == '/' ? NULL : open_binary(annotation, binary)->names;

	return source_files_read(annotation->sources, file,
				 names ? binary_names_directory(names, address) : NULL);
}

const char *annotation_source(struct annotation *annotation, const struct profile_line *line,
			      uint32_t binary, uint64_t address)
{
	return line->file && line->file[0]
		       ? source_line(read_source(annotation, line->file, binary, address),
				     line->number)
		       : NULL;
}

const char *annotation_source_of_spot(struct annotation *annotation, const struct spot *spot)
{
	const struct profile_location *location =
		profile_location(annotation->profile, spot->location);

	return annotation_source(annotation, spot_line(annotation->profile, spot), location->binary,
				 location->address);
}

static void add_weights(struct weights *sum, const struct weights *more)
{
	sum->self += more->self;
	sum->total += more->total;
}

static int compare_lines(gconstpointer a, gconstpointer b, gpointer profile)
{
	const struct profile_line *left = spot_line(profile, a), *right = spot_line(profile, b);

	return strcmp(left->file, right->file)
		       ?: (left->number > right->number) - (left->number < right->number);
}

static void mention_missing_source(struct annotation *annotation, const struct spot *spot)
{
	const struct profile_line *line = spot_line(annotation->profile, spot);

	/* Such as "<string>" and "[eval]", which were never files. */
	if (!line->number || strchr("<[", line->file[0]) ||
	    annotation_source_of_spot(annotation, spot))
		return;
	if (source_files_read(annotation->sources, line->file, NULL))
		say("%s has no line %" PRIu32 ", so it is not the source that was run", line->file,
		    line->number);
	else
		say("%s was not found. Give its folder in --source-dir", line->file);
}

static void find_source_parts(struct annotation *annotation)
{
	const struct profile *profile = annotation->profile;
	g_autoptr(GArray) spots = g_array_copy(annotation->spots.lines);
	struct source_part *part = NULL;

	if (spots->len)
		mention_missing_source(annotation, spot_at(spots, 0));
	g_array_sort_with_data(spots, compare_lines, (gpointer)profile);
	for (guint i = 0; i < spots->len; i++) {
		const struct profile_line *line = spot_line(profile, spot_at(spots, i));
		struct source_part next = { .file = line->file,
					    .first = line->number -
						     MIN(line->number - 1, LINES_AROUND) };

		if (!annotation_source_of_spot(annotation, spot_at(spots, i)))
			continue;
		next.lines = source_files_read(annotation->sources, line->file, NULL);
		if (!part || part->file != next.file ||
		    (next.first > part->last + LINES_AROUND && !annotation->options.is_full)) {
			g_array_append_val(annotation->source_parts, next);
			part = &g_array_index(annotation->source_parts, struct source_part,
					      annotation->source_parts->len - 1);
		}
		part->last = MIN(line->number + LINES_AROUND, next.lines->len);
		add_weights(&part->weights, &spot_at(spots, i)->weights);
	}
	g_array_sort(annotation->source_parts, compare_weights);
}

static int compare_addresses(gconstpointer a, gconstpointer b, gpointer context)
{
	const struct profile *profile = context;
	const struct profile_location *left = profile_location(profile,
							       ((const struct spot *)a)->location),
				      *right = profile_location(profile,
								((const struct spot *)b)->location);

	return left->binary != right->binary ? (left->binary > right->binary ? 1 : -1)
					     : compare_starts(&left->address, &right->address);
}

static const struct profile_location *location_of(const struct annotation *annotation, guint index)
{
	return profile_location(annotation->profile,
				spot_at(annotation->spots.addresses, index)->location);
}

static const char *outermost_function(const struct annotation *annotation, guint index)
{
	const struct profile_location *location = location_of(annotation, index);

	return profile_line(annotation->profile, location->first_line + location->line_count - 1)
		->function;
}

/* A caller's address is the last byte of its call, so only an innermost frame's is a known start.
 */
static GArray *known_starts(const struct annotation *annotation, guint first, guint end)
{
	GArray *starts = g_array_new(false, false, sizeof(uint64_t));

	for (guint i = first; annotation->profile->period_ns && i < end; i++) {
		if (spot_at(annotation->spots.addresses, i)->weights.self &&
		    annotation->profile->unit == UNIT_SAMPLES)
			g_array_append_vals(starts, &location_of(annotation, i)->address, 1);
	}
	return starts;
}

/* The instructions of the function that has the spot `first`. `*end_ret` follows its last spot. */
static GArray *read_function(struct annotation *annotation, guint first, guint *end_ret)
{
	const struct profile_location *location = location_of(annotation, first);
	const struct binary *binary = open_binary(annotation, location->binary)->binary;
	struct unspool_function function = { .size = sizeof(function) };
	bool has_bounds = binary && unspool_image_function(binary->image, location->address,
							   &function) == UNSPOOL_OK;
	g_autoptr(GArray) starts = NULL;
	GArray *instructions;
	guint end = first + 1;

	while (end < annotation->spots.addresses->len &&
	       location_of(annotation, end)->binary == location->binary &&
	       (has_bounds ? location_of(annotation, end)->address < function.end
			   : outermost_function(annotation, end) ==
				     outermost_function(annotation, first)))
		end++;
	*end_ret = end;
	starts = known_starts(annotation, first, end);
	instructions = has_bounds ? disassemble(binary, &function, starts, annotation->strings)
				  : g_array_new(false, false, sizeof(struct instruction));
	for (guint i = instructions->len ? end : first; i < end; i++)
		g_array_append_val(instructions,
				   ((struct instruction){ location_of(annotation, i)->address }));
	g_ptr_array_add(annotation->functions, instructions);
	return instructions;
}

static void find_code_parts(struct annotation *annotation)
{
	GArray *spots = annotation->spots.addresses, *parts = annotation->code_parts;
	guint around = annotation->options.is_full ? G_MAXINT : INSTRUCTIONS_AROUND;

	g_array_sort_with_data(spots, compare_addresses, (gpointer)annotation->profile);
	for (guint i = 0, end; i < spots->len;) {
		GArray *instructions = read_function(annotation, i, &end);

		for (struct code_part *part = NULL; i < end; i++) {
			guint at = count_starting_by(instructions,
						     location_of(annotation, i)->address) -
				   1;
			struct code_part next = { .binary = location_of(annotation, i)->binary,
						  .function = outermost_function(annotation, i),
						  .instructions = instructions,
						  .first = at - MIN(at, around) };

			if (!part || next.first > part->last + INSTRUCTIONS_AROUND) {
				g_array_append_val(parts, next);
				part = &g_array_index(parts, struct code_part, parts->len - 1);
			}
			part->last = MIN(at + around, instructions->len - 1);
			add_weights(&part->weights, &spot_at(spots, i)->weights);
			add_weights(&instruction_at(instructions, at)->weights,
				    &spot_at(spots, i)->weights);
			instruction_at(instructions, at)->spot = spot_at(spots, i);
		}
	}
	g_array_sort(parts, compare_weights);
}

struct annotation *annotation_new(const struct profile *profile, GHashTable *names,
				  const struct annotation_options *options)
{
	struct annotation *annotation = g_new(struct annotation, 1);

	*annotation = (struct annotation){
		profile,
		*options,
		hot_spots_find(profile, names),
		g_array_new(false, false, sizeof(struct source_part)),
		g_array_new(false, false, sizeof(struct code_part)),
		{ .with_inlines = true, .with_lines = true },
		g_hash_table_new_full(NULL, NULL, NULL, close_binary),
		source_files_new(options->source_directories, options->search.start_time),
		g_string_chunk_new(4096),
		g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
	};
	find_source_parts(annotation);
	find_code_parts(annotation);
	return annotation;
}

void annotation_free(struct annotation *annotation)
{
	hot_spots_clear(&annotation->spots);
	g_array_unref(annotation->source_parts);
	g_array_unref(annotation->code_parts);
	g_hash_table_unref(annotation->binaries);
	source_files_free(annotation->sources);
	g_string_chunk_free(annotation->strings);
	g_ptr_array_unref(annotation->functions);
	g_free(annotation);
}

static const char *keep_plain(struct annotation *annotation, const char *text)
{
	g_autofree char *plain = plain_text(text ?: "");

	return g_string_chunk_insert_const(annotation->strings, plain);
}

void annotation_locate(struct annotation *annotation, const struct code_part *part,
		       const struct instruction *instruction, GArray *lines)
{
	struct binary_names *names = open_binary(annotation, part->binary)->names;
	const struct profile *profile = annotation->profile;

	g_array_set_size(lines, 0);
	/* The recording may have had a debug file that is missing now. */
	if (instruction->spot) {
		const struct profile_location *location =
			profile_location(profile, instruction->spot->location);

		g_array_append_vals(lines, profile_line(profile, location->first_line),
				    location->line_count);
	} else if (names) {
		binary_names_find(names, instruction->address, lines);
	}
	for (guint i = 0; i < lines->len; i++) {
		struct profile_line *line = &g_array_index(lines, struct profile_line, i);

		line->function = keep_plain(annotation, line->function);
		line->file = keep_plain(annotation, line->file);
	}
}

char *annotation_name_target(struct annotation *annotation, const struct code_part *part,
			     const struct instruction *instruction)
{
	const struct binary *binary = open_binary(annotation, part->binary)->binary;
	struct unspool_function function = { .size = sizeof(function) };
	g_autofree char *name = NULL, *plain = NULL, *brief = NULL;

	if (!instruction->target ||
	    unspool_image_function(binary->image, instruction->target, &function) != UNSPOOL_OK)
		return NULL;
	/* Within a function, its name would only be in the way. */
	if (function.start == instruction_at(part->instructions, 0)->address &&
	    instruction->target != function.start)
		return g_strdup_printf("+0x%" PRIx64, instruction->target - function.start);
	name = function.name ? demangle(function.name)
			     : name_by_address(binary->path, function.start);
	brief = brief_name(name);
	plain = plain_text(brief);
	return instruction->target == function.start
		       ? g_steal_pointer(&plain)
		       : g_strdup_printf("%s+0x%" PRIx64, plain,
					 instruction->target - function.start);
}
