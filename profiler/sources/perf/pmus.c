#include "profiler/sources/perf/pmus.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <unistd.h>

#define DEVICES "/sys/bus/event_source/devices"

/* For g_free, without its newline, or NULL. */
static char *read_pmu_file(const char *pmu, const char *folder, const char *name)
{
	g_autofree char *path = g_build_filename(DEVICES, pmu, folder, name, NULL);
	char *text;

	return pmu[0] && name[0] && g_file_get_contents(path, &text, NULL, NULL) ? g_strchomp(text)
										 : NULL;
}

bool pmu_type(const char *pmu, uint32_t *ret)
{
	g_autofree char *text = read_pmu_file(pmu, ".", "type");

	*ret = text ? (uint32_t)strtoul(text, NULL, 10) : 0;
	return text;
}

bool pmu_cpus(const char *pmu, struct cpus *ret)
{
	g_autofree char *path = g_build_filename(DEVICES, pmu, "cpus", NULL);

	return cpus_read(path, ret);
}

char **list_folders(const char *pattern, size_t prefix_length)
{
	g_autoptr(GStrvBuilder) names = g_strv_builder_new();
	glob_t found = { 0 };

	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		g_autofree char *name = g_path_get_dirname(found.gl_pathv[i] + prefix_length);

		g_strv_builder_add(names, g_strdelimit(name, "/", ':'));
	}
	globfree(&found);
	return g_strv_builder_end(names);
}

char **pmus_of_cores(void)
{
	char **names = list_folders(DEVICES "/*/cpus", strlen(DEVICES "/"));

	if (names[0])
		return names;
	g_strfreev(names);
	return list_folders(DEVICES "/cpu/type", strlen(DEVICES "/"));
}

char *pmu_alias(const char *pmu, const char *name)
{
	return read_pmu_file(pmu, "events", name);
}

static __u64 *config_word(struct perf_event_attr *attr, const char *name)
{
	if (strcmp(name, "config") == 0)
		return &attr->config;
	if (strcmp(name, "config1") == 0)
		return &attr->config1;
	return strcmp(name, "config2") == 0 ? &attr->config2 : NULL;
}

/* A format such as "config:0-7,32-35" spreads the value's bits, lowest first, over its ranges. */
bool pmu_set_term(const char *pmu, const char *term, uint64_t value, struct perf_event_attr *attr,
		  GError **error)
{
	g_autofree char *format = read_pmu_file(pmu, "format", term);
	char *ranges = format;
	__u64 *word = config_word(attr, format ? strsep(&ranges, ":") : term);
	uint64_t left = value;

	if (!word)
		return fail(error, "%s has no term or event '%s'. See %s/%s/format",
			    pmu[0] ? pmu : "it", term, DEVICES, pmu[0] ? pmu : "*");
	if (!ranges) {
		*word = value;
		return true;
	}
	for (; g_ascii_isdigit(*ranges); ranges += *ranges == ',') {
		unsigned long first = strtoul(ranges, &ranges, 10),
			      last = *ranges == '-' ? strtoul(ranges + 1, &ranges, 10) : first;

		for (unsigned long bit = first; bit <= last && bit < 64; bit++, left >>= 1)
			*word = (*word & ~(UINT64_C(1) << bit)) | (left & 1) << bit;
	}
	return !left || fail(error, "%#" PRIx64 " is too large for the term '%s'", value, term);
}
