#include <errno.h>
#include <string.h>

#include "report/formats/folded.h"
#include "report/model/text.h"

#define MAX_LINE_LENGTH ((size_t)16 << 20)

struct folded_reader {
	struct profile *profile;
	/* From the text of a frame, with those inlined into it, to its location id plus one. */
	GHashTable *locations;
	/* Scratch space for one location's lines, innermost first. */
	GArray *lines;
};

/* The letter in a name's _[k], _[i] or _[j] suffix, or 0 if it has none. */
static char annotation(const char *start, const char *end)
{
	return (char)(end - start > 4 && memcmp(end - 4, "_[", 2) == 0 && end[-1] == ']' &&
				      strchr("kij", end[-2])
			      ? end[-2]
			      : 0);
}

static enum location_kind kind_of(const char *name, char letter)
{
	if (letter == 'k' || letter == 'j')
		return letter == 'k' ? LOCATION_KERNEL : LOCATION_GENERATED;
	return g_str_has_prefix(name, "[incomplete: ") || strcmp(name, "[stitched]") == 0
		       ? LOCATION_REMARK
		       : LOCATION_NATIVE;
}

/* `frames` is a function and those inlined into it, as in "f;g_[i];h_[i]". It is overwritten. */
static uint32_t location_of(struct folded_reader *reader, char *frames)
{
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(reader->locations, frames));
	enum location_kind kind = LOCATION_NATIVE;

	if (id)
		return id - 1;
	g_hash_table_insert(reader->locations, g_strdup(frames),
			    GUINT_TO_POINTER(reader->profile->locations->len + 1));
	g_array_set_size(reader->lines, 0);
	for (char *name = NULL; name != frames;) {
		char *separator = strrchr(frames, ';'), *end, letter;

		name = separator ? separator + 1 : frames;
		end = name + strlen(name);
		letter = annotation(name, end);
		if (letter)
			end[-4] = '\0';
		if (separator)
			*separator = '\0';
		kind = kind_of(name, letter);
		g_array_append_val(reader->lines, (struct profile_line){ .function = name });
	}
	id = profile_add_location(reader->profile, kind, 0, 0);
	profile_name_location(reader->profile, id, (const void *)reader->lines->data,
			      reader->lines->len);
	return id;
}

static void add_stack(struct folded_reader *reader, char *rest, uint64_t weight)
{
	struct profile_thread thread = { .process_name = strsep(&rest, ";") };
	struct profile_sample sample = { .weight = weight,
					 .thread = profile_add_thread(reader->profile, &thread) };

	while (rest) {
		char *frames = rest, *end = strchrnul(rest, ';');

		while (*end && annotation(end + 1, strchrnul(end + 1, ';')) == 'i')
			end = strchrnul(end + 1, ';');
		rest = *end ? end + 1 : NULL;
		*end = '\0';
		sample.stack = profile_push_frame(reader->profile, sample.stack,
						  location_of(reader, frames));
	}
	profile_add_sample(reader->profile, &sample);
}

/* Returns what is wrong with the line, or NULL. */
static const char *read_line(struct folded_reader *reader, char *line, size_t length)
{
	char *count, *fraction;
	uint64_t weight;

	if (strlen(line) != length)
		return g_str_has_prefix(line, "\xff\xfe") || g_str_has_prefix(line, "\xfe\xff")
			       ? "the text is UTF-16. Save it as UTF-8"
			       : "this is not a .unspool file, a perf.data file or folded stacks";
	/* On every line, because concatenated files can have a mark in the middle. */
	line = after_byte_order_mark(line);
	if (!*g_strchomp(line))
		return NULL;
	if (strchr(line, '\r'))
		return "lines end in a bare carriage return. Save the file with LF or CRLF";
	count = line + strlen(line);
	while (count > line && !g_ascii_isspace(count[-1]))
		count--;
	/* A count such as "12.0" is a whole number too. */
	fraction = strchr(count, '.');
	if (fraction && !fraction[1 + strspn(fraction + 1, "0")])
		*fraction = '\0';
	if (count == line || !*count || count[strspn(count, "0123456789")])
		return line[0] == '#'
			       ? NULL
			       : "a line of folded stacks must end in a space and a whole number";
	if (!g_ascii_string_to_unsigned(count, 10, 0, profile_weight_left(reader->profile), &weight,
					NULL))
		return "the counts add up to more than 2^62";
	count[-1] = '\0';
	if (weight)
		add_stack(reader, g_strchomp(line), weight);
	return NULL;
}

/*
 * Like getline, but it stops at a NUL or past MAX_LINE_LENGTH, so that binary or endless input
 * cannot use up memory.
 */
static bool next_line(FILE *in, GString *line)
{
	int byte = 0;

	g_string_truncate(line, 0);
	while (line->len <= MAX_LINE_LENGTH && (byte = getc_unlocked(in)) != EOF && byte != '\n') {
		g_string_append_c(line, (char)byte);
		if (!byte)
			break;
	}
	return byte != EOF || line->len;
}

bool folded_read(FILE *in, const char *path, struct profile *profile, GError **error)
{
	g_autoptr(GHashTable) locations =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct profile_line));
	struct folded_reader reader = { profile, locations, lines };
	g_autoptr(GString) line = g_string_new(NULL);
	const char *fault = NULL;
	size_t number = 0;

	profile->lacks_times = true;
	for (; !fault && next_line(in, line); number++)
		fault = line->len > MAX_LINE_LENGTH ? "the line is longer than 16 MiB"
						    : read_line(&reader, line->str, line->len);
	if (!fault && ferror(in))
		fault = g_strerror(errno);
	if (fault)
		g_set_error(error, PROFILE_ERROR, 0, "%s:%zu: %s", path, number, fault);
	return !fault;
}
