#include "profiler/sources/perf_data/header.h"

#include <sys/utsname.h>

#include "profiler/base/error.h"
#include "profiler/sources/perf/perf_names.h"
#include "profiler/sources/perf/perf_record.h"
#include "report/model/pair_table.h"

#define MAX_EVENTS 65536
/* PERF_RECORD_MISC_BUILD_ID_SIZE. */
#define BUILD_ID_HAS_SIZE 0x8000
#define KERNEL_PATH "[kernel.kallsyms]"

/* perf's HEADER_BUILD_ID, _OSRELEASE, _ARCH, _CMDLINE, _EVENT_DESC and _DIR_FORMAT. */
enum feature {
	FEATURE_BUILD_IDS = 2,
	FEATURE_KERNEL_RELEASE = 4,
	FEATURE_ARCH = 6,
	FEATURE_COMMAND = 11,
	FEATURE_EVENT_NAMES = 12,
	FEATURE_DIRECTORY = 24,
};

/* A cursor over a section. A read past the end returns NULL, and leaves it empty. */
struct bytes {
	const char *at;
	size_t left;
};

static const char *take(struct bytes *bytes, uint64_t size)
{
	if (size > bytes->left) {
		bytes->left = 0;
		return NULL;
	}
	bytes->at += size;
	bytes->left -= size;
	return bytes->at - size;
}

static uint32_t take_u32(struct bytes *bytes)
{
	uint32_t count = 0;
	const char *at = take(bytes, sizeof(count));

	if (at)
		memcpy(&count, at, sizeof(count));
	return count;
}

static char *take_string(struct bytes *bytes)
{
	uint32_t size = take_u32(bytes);
	const char *text = take(bytes, size);

	return text ? g_strndup(text, size) : g_strdup("");
}

void perf_header_init(struct perf_header *header)
{
	*header = (struct perf_header){
		.events = g_array_new(false, false, sizeof(struct recorded_event)),
		.event_ids = pair_table_new(),
		.build_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
	};
}

void perf_header_clear(struct perf_header *header)
{
	for (guint i = 0; i < header->events->len; i++)
		g_free(recorded_event(header, i)->name);
	g_array_unref(header->events);
	pair_table_free(header->event_ids);
	g_hash_table_unref(header->build_ids);
	g_free(header->arch);
	g_free(header->command);
}

bool perf_header_add_event(struct perf_header *header, const void *attr, size_t attr_size,
			   const void *ids, size_t ids_size)
{
	struct recorded_event event = { 0 };
	uint64_t id;

	if (header->events->len == MAX_EVENTS)
		return false;
	memcpy(&event.attr, attr, MIN(attr_size, sizeof(event.attr)));
	/* The true names are at the file's end, which is missing if perf was killed. */
	event.name = g_strdup(perf_name_of(&event.attr))
			     ?: g_strdup_printf("event-%u", header->events->len + 1);
	for (size_t at = 0; at + sizeof(id) <= ids_size; at += sizeof(id)) {
		memcpy(&id, (const char *)ids + at, sizeof(id));
		pair_table_add(header->event_ids, id, header->events->len);
	}
	g_array_append_val(header->events, event);
	return true;
}

static bool is_running_kernel(const struct file_identity *identity)
{
	g_autofree char *notes = NULL;
	gsize size;

	return !g_file_get_contents("/sys/kernel/notes", &notes, &size, NULL) ||
	       memmem(notes, size, identity->build_id, identity->build_id_size);
}

void perf_header_set_kernel(struct perf_header *header, const struct mapping_event *text)
{
	header->kernel.text_address = text->offset;
	header->kernel.text_end = text->end;
	header->kernel.is_foreign |=
		text->identity.build_id_size && !is_running_kernel(&text->identity);
}

void perf_header_add_build_ids(struct perf_header *header, const void *start, size_t size)
{
	struct bytes bytes = { start, size };
	struct {
		struct perf_event_header header;
		uint32_t pid;
		uint8_t id[MAX_BUILD_ID_SIZE];
		uint8_t id_size;
		uint8_t padding[3];
	} record;

	for (const char *at; (at = take(&bytes, sizeof(record)));) {
		struct file_identity identity = { .build_id_size = MAX_BUILD_ID_SIZE };
		char *path;

		memcpy(&record, at, sizeof(record));
		at = take(&bytes, record.header.size - sizeof(record));
		if (!at)
			return;
		path = g_strndup(at, record.header.size - sizeof(record));
		memcpy(identity.build_id, record.id, sizeof(record.id));
		if (record.header.misc & BUILD_ID_HAS_SIZE)
			identity.build_id_size = MIN(record.id_size, MAX_BUILD_ID_SIZE);
		if (strcmp(path, KERNEL_PATH) == 0 && !is_running_kernel(&identity))
			header->kernel.is_foreign = true;
		g_hash_table_insert(header->build_ids, path,
				    g_memdup2(&identity, sizeof(identity)));
	}
}

static void read_event_names(struct perf_header *header, struct bytes *bytes)
{
	uint32_t count = take_u32(bytes), attr_size = take_u32(bytes);

	for (guint i = 0; i < MIN(count, header->events->len) && take(bytes, attr_size); i++) {
		uint64_t id_count = take_u32(bytes);

		g_free(recorded_event(header, i)->name);
		recorded_event(header, i)->name = take_string(bytes);
		take(bytes, id_count * sizeof(uint64_t));
	}
}

/* The command after "--" in perf's command line, or without a "--", that whole line. */
static char *read_command(struct bytes *bytes)
{
	GString *command = g_string_new("perf");
	bool has_found_start = false;

	take_u32(bytes);
	g_free(take_string(bytes));
	while (bytes->left) {
		g_autofree char *word = take_string(bytes);

		if (!has_found_start && (has_found_start = strcmp(word, "--") == 0))
			g_string_truncate(command, 0);
		else
			g_string_append_printf(command, "%s%s", command->len ? " " : "", word);
	}
	return g_strchomp(g_string_free(command, false));
}

bool perf_header_wants_feature(uint64_t feature)
{
	return feature == FEATURE_BUILD_IDS || feature == FEATURE_KERNEL_RELEASE ||
	       feature == FEATURE_ARCH || feature == FEATURE_COMMAND ||
	       feature == FEATURE_EVENT_NAMES || feature == FEATURE_DIRECTORY;
}

void perf_header_add_feature(struct perf_header *header, uint64_t feature, const void *start,
			     size_t size)
{
	struct bytes bytes = { start, size };
	g_autofree char *release = NULL;
	struct utsname ours;

	switch (feature) {
	case FEATURE_BUILD_IDS:
		perf_header_add_build_ids(header, start, size);
		break;
	case FEATURE_KERNEL_RELEASE:
		release = take_string(&bytes);
		header->kernel.is_foreign |=
			uname(&ours) == 0 && strcmp(ours.release, release) != 0;
		break;
	case FEATURE_ARCH:
		g_free(header->arch);
		header->arch = take_string(&bytes);
		break;
	case FEATURE_COMMAND:
		g_free(header->command);
		header->command = read_command(&bytes);
		break;
	case FEATURE_EVENT_NAMES:
		read_event_names(header, &bytes);
		break;
	default:
		header->is_directory |= feature == FEATURE_DIRECTORY;
	}
}

/* On a machine with two kinds of core, "cpu_core/cycles/" and "cpu_atom/cycles/" are one event. */
static const char *without_core_pmu(const char *name)
{
	return g_str_has_prefix(name, "cpu_") && strchr(name, '/') ? strchr(name, '/') + 1 : name;
}

static bool has_name(const struct recorded_event *event, const char *wanted)
{
	const char *name = without_core_pmu(event->name);

	return strcmp(event->name, wanted) == 0 ||
	       (g_str_has_prefix(name, wanted) && strchr(":/", name[strlen(wanted)]));
}

bool perf_header_choose(struct perf_header *header, const char *wanted, const char *path,
			GError **error)
{
	g_autoptr(GString) names = g_string_new(NULL);
	const struct recorded_event *first = NULL;

	if (header->arch && strcmp(header->arch, SAMPLED_ARCH) != 0)
		return fail(error, "%s was recorded on %s. Read it on a machine of that kind", path,
			    header->arch);
	for (guint i = 0; i < header->events->len; i++) {
		struct recorded_event *event = recorded_event(header, i);

		if (event->attr.type == PERF_TYPE_SOFTWARE &&
		    event->attr.config == PERF_COUNT_SW_DUMMY)
			continue;
		g_string_append_printf(names, "%s%s", names->len ? ", " : "", event->name);
		event->is_chosen = first ? strcmp(first->name, event->name) != 0 &&
						   strcmp(without_core_pmu(first->name),
							  without_core_pmu(event->name)) == 0
					 : !wanted || has_name(event, wanted);
		if (event->is_chosen && !first)
			first = event;
	}
	if (!names->len)
		return fail(error, "%s has no event that was sampled", path);
	return first || fail(error, "%s has no event '%s'. It has: %s", path, wanted, names->str);
}
