#include "profiler/sources/perf/uprobes.h"

#include <glob.h>

#include "profiler/binaries/binary.h"
#include "profiler/names/demangle.h"
#include "profiler/sources/perf/pmus.h"

static char *find_library(const char *name)
{
	static const char *const folders[] = { "/usr/lib/" SAMPLED_ARCH "-linux-gnu", "/usr/lib64",
					       "/usr/local/lib", "/usr/lib" };
	char *path = NULL;

	for (size_t i = 0; !path && i < G_N_ELEMENTS(folders); i++) {
		/* libc.so, without a version, may be a linker script. */
		g_autofree char *pattern = g_strdup_printf("%s/%s%s", folders[i], name,
							   strstr(name, ".so") ? "" : ".so.[0-9]*");
		glob_t found = { 0 };

		if (glob(pattern, 0, NULL, &found) == 0)
			path = g_strdup(found.gl_pathv[0]);
		globfree(&found);
	}
	return path;
}

static char *find_binary(const char *name)
{
	if (strchr(name, '/') || g_file_test(name, G_FILE_TEST_IS_REGULAR))
		return g_canonicalize_filename(name, NULL);
	return g_find_program_in_path(name) ?: find_library(name);
}

/* By the name that profiles show, with or without its parameters. Sets how many have it. */
static uint64_t find_demangled(struct unspool_image *image, const char *name, unsigned *count_ret)
{
	struct unspool_function function = { .size = sizeof(function) };
	uint64_t address = 0;

	*count_ret = 0;
	while (unspool_image_next_function(image, function.end, &function) == UNSPOOL_OK) {
		g_autofree char *shown = function.name ? demangle(function.name) : NULL;

		if (shown && g_str_has_prefix(shown, name) && strchr("(", shown[strlen(name)]) &&
		    !strstr(shown, "[clone .cold")) {
			address = function.start;
			++*count_ret;
		}
	}
	return address;
}

static bool find_offset(const struct binary *binary, const char *name, __u64 *ret, GError **error)
{
	uint64_t address, start, end, offset;
	unsigned count = 1;

	if (!binary->image)
		return fail(error, "%s is not a program or library that can be read", binary->path);
	if (unspool_image_symbol(binary->image, name, &address) != UNSPOOL_OK)
		address = find_demangled(binary->image, name, &count);
	if (count > 1)
		return fail(error,
			    "%s has %u functions of that name. Give the mangled one, from `nm`",
			    binary->path, count);
	unspool_image_text(binary->image, &start, &end, &offset);
	*ret = address - start + offset;
	return count || fail(error, "%s has no function '%s'", binary->path, name);
}

bool uprobe_encode(const char *text, struct perf_event_attr *attr, char **path_ret, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(text + strlen(UPROBE_PREFIX), ":", 2);
	struct binary *binary;
	bool is_found;

	if (g_strv_length(parts) != 2 || !parts[0][0] || !parts[1][0])
		return fail(error, "a probe is uprobe:BINARY:FUNCTION");
	if (!pmu_type("uprobe", &attr->type))
		return fail(error, "this kernel has no uprobes (CONFIG_UPROBE_EVENTS)");
	*path_ret = find_binary(parts[0]);
	if (!*path_ret)
		return fail(error, "there is no program or library '%s'. Give its path", parts[0]);
	binary = binary_new(*path_ret, NULL);
	binary_open_file(binary, open_regular_file(*path_ret));
	is_found = find_offset(binary, parts[1], &attr->probe_offset, error);
	binary_free(binary);
	attr->uprobe_path = (uintptr_t)*path_ret;
	return is_found;
}
