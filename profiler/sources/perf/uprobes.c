#include "profiler/sources/perf/uprobes.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <link.h>
#include <signal.h>
#include <unistd.h>

#include "profiler/names/demangle.h"
#include "profiler/runtimes/elf_file.h"
#include "profiler/sources/perf/tracefs.h"

/* Our probes' subsystem is this, and then our pid. */
#define GROUP "unspool_"

/* Returns 0 or an errno value. */
static int write_command(const char *tracefs, const char *command)
{
	g_autofree char *path = g_strconcat(tracefs, "/uprobe_events", NULL);
	/* O_TRUNC would remove everyone's probes. */
	int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	int cause = fd < 0 || write(fd, command, strlen(command)) < 0 ? errno : 0;

	if (fd >= 0)
		close(fd);
	return cause;
}

/* A profiler that is killed leaves its definitions behind, though none of them fires any more. */
static void remove_stale(const char *tracefs)
{
	g_autofree char *pattern = g_strconcat(tracefs, "/events/" GROUP "*/probe_*", NULL);
	glob_t found = { 0 };

	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *name = found.gl_pathv[i] + strlen(tracefs) + strlen("/events/");
		g_autofree char *command = g_strconcat("-:", name, NULL);
		pid_t owner = (pid_t)strtol(name + strlen(GROUP), NULL, 10);

		if (owner == getpid() || (kill(owner, 0) != 0 && errno == ESRCH))
			write_command(tracefs, command);
	}
	globfree(&found);
}

bool uprobe_add(struct uprobe *probe, const char *path, uint64_t offset, bool is_return,
		GError **error)
{
	static unsigned count;
	const char *tracefs = tracefs_find(error);
	g_autofree char *command = NULL;
	int fd, cause;

	if (!tracefs)
		return false;
	if (!count)
		remove_stale(tracefs);
	if (!probe->name)
		probe->name = g_strdup_printf(GROUP "%d/probe_%u", getpid(), count++);
	/* The command cannot hold a path with a space. */
	fd = open(path, O_PATH | O_CLOEXEC);
	command = g_strdup_printf("%c:%s /proc/self/fd/%d:%#" PRIx64, is_return ? 'r' : 'p',
				  probe->name, fd, offset);
	cause = write_command(tracefs, command);
	close(fd);
	if (cause == EACCES || cause == EPERM)
		return fail(error, "no permission to set a uprobe. Run as root");
	if (cause)
		return fail(error, "the kernel sets no uprobe in %s: %s", path, g_strerror(cause));
	return tracepoint_id(probe->name, &probe->id, error);
}

void uprobe_remove(struct uprobe *probe)
{
	g_autofree char *command = probe->name ? g_strconcat("-:", probe->name, NULL) : NULL;

	if (command)
		write_command(tracefs_find(NULL), command);
	g_clear_pointer(&probe->name, g_free);
}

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

static uint64_t offset_of(const struct binary *binary, uint64_t address)
{
	uint64_t start, end, offset;

	unspool_image_text(binary->image, &start, &end, &offset);
	return address - start + offset;
}

bool uprobe_find_symbol(const struct binary *binary, const char *name, uint64_t *offset_ret)
{
	uint64_t address;

	if (unspool_image_symbol(binary->image, name, &address) != UNSPOOL_OK)
		return false;
	*offset_ret = offset_of(binary, address);
	return true;
}

static void note_indirect(void *is_indirect, const char *rest_of_name, const GElf_Sym *symbol)
{
	*(bool *)is_indirect |= !rest_of_name[0] && GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC;
}

static bool is_indirect(const struct binary *binary, const char *name)
{
	struct elf_file file;
	bool is_found = false;

	if (elf_file_open(&file, binary_reopen(binary)))
		elf_file_symbols(&file, name, note_indirect, &is_found);
	elf_file_close(&file);
	return is_found;
}

/* Its symbol is that of a resolver. Our own loader has run that, if we have the same library. */
static bool find_indirect(const struct binary *binary, const char *name, uint64_t *ret,
			  GError **error)
{
	void *library = dlopen(binary->path, RTLD_LAZY | RTLD_NOLOAD);
	void *function = library ? dlsym(library, name) : NULL;
	struct link_map *ours = NULL, *home = NULL;
	Dl_info info;
	bool is_found = function && dlinfo(library, RTLD_DI_LINKMAP, &ours) == 0 &&
			dladdr1(function, &info, (void **)&home, RTLD_DL_LINKMAP) && home == ours;

	if (is_found) {
		*ret = offset_of(binary, (uintptr_t)function - ours->l_addr);
		say("the probe is on the variant of %s that suits this CPU, which related "
		    "functions may share",
		    name);
	}
	if (library)
		dlclose(library);
	return is_found || fail(error,
				"%s is an indirect function, whose variant is chosen at run time. "
				"Probe that variant by its own name",
				name);
}

static bool find_offset(const struct binary *binary, const char *name, uint64_t *ret,
			GError **error)
{
	unsigned count = 1;

	if (!binary->image)
		return fail(error, "%s is not a program or library that can be read", binary->path);
	if (is_indirect(binary, name))
		return find_indirect(binary, name, ret, error);
	if (!uprobe_find_symbol(binary, name, ret))
		*ret = offset_of(binary, find_demangled(binary->image, name, &count));
	if (count > 1)
		return fail(error,
			    "%s has %u functions of that name. Give the mangled one, from `nm`",
			    binary->path, count);
	return count || fail(error, "%s has no function '%s'", binary->path, name);
}

bool uprobe_parse(const char *text, struct uprobe *ret, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(text + strlen(UPROBE_PREFIX), ":", 2);
	g_autofree char *path = NULL;
	struct binary *binary;
	uint64_t offset = 0;
	bool is_found;

	if (g_strv_length(parts) != 2 || !parts[0][0] || !parts[1][0])
		return fail(error, "a probe is uprobe:BINARY:FUNCTION");
	path = find_binary(parts[0]);
	if (!path)
		return fail(error, "there is no program or library '%s'. Give its path", parts[0]);
	binary = binary_new(path, NULL);
	binary_open_file(binary, open_regular_file(path));
	is_found = find_offset(binary, parts[1], &offset, error);
	binary_free(binary);
	return is_found && uprobe_add(ret, path, offset, false, error);
}
