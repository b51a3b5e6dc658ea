#include <string.h>

#include "report/formats/folded.h"
#include "report/formats/text_lines.h"

#define MAX_DECIMALS 9

struct folded_reader {
	struct profile *profile;
	/* From the text of a frame, with those inlined into it, to its location id plus one. */
	GHashTable *locations;
	/* Scratch space for one location's lines, innermost first. */
	GArray *lines;
	/* How many lines have had a count, and how many of those another before it. */
	size_t counted_lines;
	size_t twice_counted_lines;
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
	return is_remark(name) ? LOCATION_REMARK : LOCATION_NATIVE;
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

/* Where the last word before `end` begins, if it is a number such as 12 or 1.5. Otherwise NULL. */
static char *last_number(const char *line, char *end)
{
	char *start = end, *rest;

	while (start > line && !g_ascii_isspace(start[-1]))
		start--;
	rest = start + strspn(start, G_CSET_DIGITS);
	if (rest > start && *rest == '.')
		rest += 1 + strspn(rest + 1, G_CSET_DIGITS);
	return start > line && start < end && rest == end ? start : NULL;
}

/* Weights are whole, so a fraction makes all of the profile's ten, or a hundred, times as large. */
static bool read_weight(struct profile *profile, char *number, uint64_t *ret)
{
	char *fraction = number, *whole = strsep(&fraction, ".");
	size_t given = MIN(strlen(fraction ?: ""), MAX_DECIMALS);

	while (given && fraction[given - 1] == '0')
		given--;
	if (!profile_raise_decimals(profile, (unsigned)given) ||
	    !g_ascii_string_to_unsigned(whole, 10, 0, MAX_TOTAL_WEIGHT, ret, NULL))
		return false;
	for (size_t i = 0; i < profile->decimals; i++) {
		if (*ret > MAX_TOTAL_WEIGHT / 10)
			return false;
		*ret = *ret * 10 + (i < given ? (uint64_t)(fraction[i] - '0') : 0);
	}
	return *ret <= profile_weight_left(profile);
}

static const char *read_line(void *context, char *line)
{
	struct folded_reader *reader = context;
	char *count = last_number(line, line + strlen(line));
	uint64_t weight;

	if (!count)
		return !line[0] || line[0] == '#'
			       ? NULL
			       : "a line of folded stacks must end in a space and a number";
	if (!read_weight(reader->profile, count, &weight))
		return "the counts add up to more than 2^62";
	count[-1] = '\0';
	g_strchomp(line);
	reader->counted_lines++;
	reader->twice_counted_lines += last_number(line, line + strlen(line)) != NULL;
	if (weight)
		add_stack(reader, line, weight);
	return NULL;
}

bool folded_read(FILE *in, const char *path, struct profile *profile, GError **error)
{
	g_autoptr(GHashTable) locations =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct profile_line));
	struct folded_reader reader = { profile, locations, lines };

	profile->lacks_times = true;
	if (!read_text_lines(in, path, read_line, &reader, error))
		return false;
	/* In some lines only, the number is part of a name, such as "worker 2". */
	if (!reader.counted_lines || reader.twice_counted_lines < reader.counted_lines)
		return true;
	g_set_error(
		error, PROFILE_ERROR, 0,
		"%s has two counts on each line, so it is the diff of two profiles. Give those to "
		"`unspool diff`, or this file to flamegraph.pl",
		path);
	return false;
}
