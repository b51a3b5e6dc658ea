#include "report/formats/perf_script.h"

#include "report/formats/text_lines.h"
#include "report/model/values.h"

#define MAX_DEPTH 65536
#define LONGEST_HEADING 4096
#define LOWEST_KERNEL_ADDRESS (UINT64_C(0xffff) << 48)

/* -F can leave out any field but the command and the id. A command may hold spaces and digits. */
#define HEADING                                                           \
	"^\\s*(?<comm>\\S.{0,62}?)\\s+(?:(?<pid>-?\\d+)/)?(?<tid>-?\\d+)" \
	"(?:\\s+\\[(?<cpu>\\d+)\\])?(?:\\s+(?<time>\\d+\\.\\d+):)"
#define HEADING_END                                                                            \
	"(?:\\s+(?<period>\\d+)(?=\\s+\\S+:(?:\\s|$)|$))?(?:\\s+(?<event>\\S+):(?=\\s|$))?(?<" \
	"rest>.*)"
#define UNTIMED "?(?=\\s+(?:\\d+\\s+)?\\S+:(?:\\s|$)|$)"

struct script_reader {
	struct profile *profile;
	GRegex *timed_heading;
	GRegex *untimed_heading;
	/* From a path to its id, and from a frame's text, with those inlined there, to its id plus
	 * one. */
	GHashTable *binaries;
	GHashTable *locations;
	uint64_t first_time;

	/* The sample under way. Its weight is 0 if there is none. */
	struct profile_sample sample;
	GArray *frames;
	/* The lines of inlined calls that wait for the frame that holds them. */
	GString *inlined;
};

bool perf_script_recognise(const char *start)
{
	/* What --header prints, a heading with a time, or any line with a frame below it. */
	return g_regex_match_simple("\\A(?:\\xef\\xbb\\xbf)?# ========", start, G_REGEX_RAW, 0) ||
	       g_regex_match_simple("\\A(?:\\xef\\xbb\\xbf)?(?:#.*\\n|\\s*\\n)*"
				    "(?:[^;\\n]*\\s-?\\d+\\s+(?:\\[\\d+\\]\\s+)?\\d+\\.\\d+:\\s|"
				    ".*\\n\\s+[0-9a-f]+ .*\\)\\r?\\n)",
				    start, G_REGEX_RAW, 0);
}

static uint32_t binary_of(struct script_reader *reader, const char *path)
{
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(reader->binaries, path));

	if (!id && path[0] && strcmp(path, "[unknown]") != 0) {
		id = profile_add_binary(reader->profile, &(struct profile_binary){ .path = path });
		g_hash_table_insert(reader->binaries, g_strdup(path), GUINT_TO_POINTER(id));
	}
	return id;
}

/* Cuts "ADDRESS FUNCTION+0xOFFSET (PATH)" into pieces. A path may end in " (deleted)". */
static const char *split_frame(char *text, uint64_t *address_ret, const char **path_ret)
{
	char *name, *path, *offset;

	*address_ret = g_ascii_strtoull(text, &name, 16);
	*path_ret = "";
	path = strstr(name, " (/") ?: g_strrstr(name, " (");
	if (path && g_str_has_suffix(path, ")")) {
		path[strlen(path) - 1] = '\0';
		*path = '\0';
		*path_ret = path + 2;
	}
	offset = g_strrstr(name, "+0x");
	if (offset && !offset[3 + strspn(offset + 3, "0123456789abcdef")])
		*offset = '\0';
	return g_strstrip(name);
}

/* `frames` has a line for each inlined call, and then one for the function that holds them. */
static uint32_t add_location(struct script_reader *reader, const char *frames)
{
	g_auto(GStrv) texts = g_strsplit(frames, "\n", -1);
	g_autofree struct profile_line *lines = g_new0(struct profile_line, g_strv_length(texts));
	g_autofree char *base = NULL, *stand_in = NULL;
	enum location_kind kind = LOCATION_NATIVE;
	const char *path = "";
	uint64_t address = 0;
	size_t count = 0;
	uint32_t id;

	for (; texts[count]; count++)
		lines[count].function = split_frame(texts[count], &address, &path);
	path = strcmp(path, "inlined") == 0 ? "" : path;
	base = g_path_get_basename(path);
	if (address >= LOWEST_KERNEL_ADDRESS)
		kind = LOCATION_KERNEL;
	else if (g_str_has_prefix(base, "perf-") || g_str_has_prefix(base, "jitted-"))
		kind = LOCATION_GENERATED;
	if (path[0] == '/' && strcmp(lines[count - 1].function, "[unknown]") == 0)
		lines[count - 1].function = stand_in = g_strdup_printf("[%s]", base);
	id = profile_add_location(reader->profile, kind, binary_of(reader, path), address);
	profile_name_location(reader->profile, id, lines, count);
	return id;
}

static void end_frame(struct script_reader *reader)
{
	const char *frames = reader->inlined->str;
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(reader->locations, frames));

	if (!frames[0])
		return;
	if (!id) {
		id = add_location(reader, frames) + 1;
		g_hash_table_insert(reader->locations, g_strdup(frames), GUINT_TO_POINTER(id));
	}
	g_array_append_val(reader->frames, (uint32_t){ id - 1 });
	g_string_truncate(reader->inlined, 0);
}

static void add_frame(struct script_reader *reader, const char *text)
{
	GString *inlined = reader->inlined;

	/* perf marks a real frame as inlined too, if DWARF names it otherwise than its symbol does.
	 */
	if (strncmp(inlined->str, text, strcspn(text, " ") + 1) != 0)
		end_frame(reader);
	g_string_append_printf(inlined, "%s%s", inlined->len ? "\n" : "", text);
	if (!g_str_has_suffix(text, " (inlined)"))
		end_frame(reader);
}

static void end_sample(struct script_reader *reader)
{
	struct profile_sample *sample = &reader->sample;

	end_frame(reader);
	for (guint i = reader->frames->len; i-- > 0;)
		sample->stack = profile_push_frame(reader->profile, sample->stack,
						   g_array_index(reader->frames, uint32_t, i));
	if (sample->weight)
		profile_add_sample(reader->profile, sample);
	g_array_set_size(reader->frames, 0);
	*sample = (struct profile_sample){ 0 };
}

/* A clock's period is in nanoseconds, and its samples count as one each. */
static const char *weigh_sample(struct script_reader *reader, const char *event, uint64_t period)
{
	struct profile *profile = reader->profile;
	bool is_clock =
		g_str_has_prefix(event, "cpu-clock") || g_str_has_prefix(event, "task-clock");
	struct value_type type = { event, is_clock || !period ? UNIT_SAMPLES : UNIT_EVENTS,
				   is_clock ? period : 0, !profile->values->len };

	if (type.is_shown) {
		profile->event = profile_string(profile, event);
		profile->unit = type.unit;
		profile->period_ns = type.period_ns;
	}
	if (!profile_add_value(profile, &type, &reader->sample.value))
		return "there are more than " G_STRINGIFY(MAX_VALUE_TYPES) " events";
	reader->sample.weight = type.unit == UNIT_EVENTS ? period : 1;
	return reader->sample.weight > profile_weight_left(profile)
		       ? "the counts add up to more than 2^62"
		       : NULL;
}

static double field(const GMatchInfo *match, const char *name)
{
	g_autofree char *text = g_match_info_fetch_named(match, name);

	return CLAMP(g_ascii_strtod(text ?: "", NULL), 0, (double)MAX_TOTAL_WEIGHT);
}

static void place_in_time(struct script_reader *reader, double seconds)
{
	uint64_t time = (uint64_t)MIN(seconds * 1e9, (double)MAX_TOTAL_WEIGHT);

	reader->first_time = reader->first_time ?: time;
	reader->sample.time = time - MIN(time, reader->first_time);
	reader->profile->lacks_times |= !time;
	if (time)
		reader->profile->duration_ns =
			MAX(reader->profile->duration_ns, reader->sample.time + 1);
}

static const char *begin_sample(struct script_reader *reader, const GMatchInfo *match)
{
	g_autofree char *comm = g_match_info_fetch_named(match, "comm"),
			*event = g_match_info_fetch_named(match, "event"),
			*rest = g_strchug(g_match_info_fetch_named(match, "rest"));
	uint32_t tid = (uint32_t)(uint64_t)field(match, "tid"),
		 pid = (uint32_t)(uint64_t)field(match, "pid");
	size_t digits = strspn(rest, "0123456789abcdef");

	end_sample(reader);
	/* From --show-mmap-events and the like. */
	if (g_str_has_prefix(rest, "PERF_RECORD_") || g_str_has_prefix(event ?: "", "PERF_RECORD_"))
		return NULL;
	reader->sample.thread = profile_add_thread(
		reader->profile, &(struct profile_thread){ pid ?: tid, tid, comm, comm });
	reader->sample.cpu = (uint32_t)(uint64_t)field(match, "cpu");
	place_in_time(reader, field(match, "time"));
	/* Without a call chain, the one frame ends the heading. */
	if (digits > 3 && rest[digits] == ' ' && g_str_has_suffix(rest, ")"))
		add_frame(reader, rest);
	return weigh_sample(reader, event ?: "", (uint64_t)field(match, "period"));
}

static bool match_heading(const GRegex *pattern, const char *line, GMatchInfo **ret)
{
	g_clear_pointer(ret, g_match_info_unref);
	return g_regex_match_full(pattern, line, (gssize)strnlen(line, LONGEST_HEADING), 0, 0, ret,
				  NULL);
}

static const char *read_line(void *context, char *line)
{
	struct script_reader *reader = context;
	const char *text = line + strspn(line, " \t");
	bool is_frame = text > line && g_ascii_isxdigit(*text) && reader->sample.weight &&
			strchr(" ", text[strspn(text, "0123456789abcdef")]);
	g_autoptr(GMatchInfo) match = NULL;

	if (!*text || line[0] == '#') {
		end_sample(reader);
		return NULL;
	}
	/* Without call chains, headings are indented too, and a command such as dd is hexadecimal.
	 */
	if (line[0] != '\t' &&
	    (match_heading(reader->timed_heading, line, &match) ||
	     (text == line && match_heading(reader->untimed_heading, line, &match))))
		return begin_sample(reader, match);
	if (reader->frames->len > MAX_DEPTH || reader->inlined->len > 16 * MAX_DEPTH)
		return "a stack has more than 65,536 frames";
	if (is_frame)
		add_frame(reader, text);
	/* Other indented lines are such as the source lines of -F +srcline. */
	return text > line ? NULL : "this is neither a heading of `perf script` nor a frame";
}

bool perf_script_read(FILE *in, const char *path, struct profile *profile, GError **error)
{
	g_autoptr(GRegex) timed =
		g_regex_new(HEADING HEADING_END, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
	g_autoptr(GRegex) untimed = g_regex_new(HEADING UNTIMED HEADING_END, G_REGEX_RAW, 0, NULL);
	g_autoptr(GHashTable) binaries =
				      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
			      locations =
				      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint32_t));
	g_autoptr(GString) inlined = g_string_new(NULL);
	struct script_reader reader = { profile,	   timed,     untimed,
					binaries,	   locations, .frames = frames,
					.inlined = inlined };

	if (!read_text_lines(in, path, read_line, &reader, error))
		return false;
	end_sample(&reader);
	return true;
}
