/* `unspool inspect`: prints the unwind rules of a binary's functions. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "profiler/base/hexadecimal.h"
#include "profiler/binaries/debug_file.h"
#include "profiler/cli/options.h"
#include "profiler/commands/commands.h"
#include "profiler/names/demangle.h"
#include "report/model/text.h"

struct inspection {
	struct unwind_arguments unwind;
	enum unspool_method method;
	const char *path;
	/* NULL for every function. */
	const char *wanted;
	/* NULL for every image of a fat file. */
	char *arch;
	struct unspool_image *image;
};

static int open_debug_file(void *context, struct unspool_image *image)
{
	const struct inspection *inspection = context;

	return debug_file_open(image, OUR_ROOT, inspection->path,
			       inspection->unwind.debug_directories);
}

static void print_row(void *context G_GNUC_UNUSED, const struct unspool_row *row)
{
	printf("  0x%-10" PRIx64 " %-13s %s\n", row->start, row->source, row->rule);
}

static char *name_of(const struct inspection *inspection, const struct unspool_function *function)
{
	return function->name ? demangle(function->name)
			      : name_by_address(inspection->path, function->start);
}

static void print_function(const struct inspection *inspection,
			   const struct unspool_function *function)
{
	g_autofree char *name = name_of(inspection, function), *plain = plain_text(name);

	printf("%s  0x%" PRIx64 "-0x%" PRIx64 "\n", plain, function->start, function->end);
	unspool_image_rows(inspection->image, inspection->method, function->start, function->end,
			   print_row, NULL);
}

/* Matches the demangled name, with or without its parameter list. */
static bool is_wanted(const struct inspection *inspection, const struct unspool_function *function)
{
	g_autofree char *name = name_of(inspection, function);
	size_t length = strlen(inspection->wanted);

	return strncmp(name, inspection->wanted, length) == 0 &&
	       (!name[length] || name[length] == '(');
}

/* A symbol, "0xADDRESS", or "BASENAME+0xADDRESS" as stacks show it. */
static bool find_address(const struct inspection *inspection, uint64_t *ret)
{
	const char *digits = g_strrstr(inspection->wanted, "+0x");

	digits = digits ? digits + 1 : inspection->wanted;
	return (g_str_has_prefix(digits, "0x") &&
		g_ascii_string_to_unsigned(digits + 2, 16, 0, UINT64_MAX, ret, NULL)) ||
	       unspool_image_symbol(inspection->image, inspection->wanted, ret) == UNSPOOL_OK;
}

static bool print_functions(const struct inspection *inspection)
{
	struct unspool_function function = { .size = sizeof(function) };
	bool found = !inspection->wanted;
	uint64_t address = 0;

	if (inspection->wanted && find_address(inspection, &address)) {
		found = unspool_image_function(inspection->image, address, &function) == UNSPOOL_OK;
		if (found)
			print_function(inspection, &function);
		return found;
	}
	for (; unspool_image_next_function(inspection->image, address, &function) == UNSPOOL_OK &&
	       !ferror(stdout);
	     address = function.end) {
		if (!inspection->wanted || is_wanted(inspection, &function)) {
			print_function(inspection, &function);
			found = true;
		}
	}
	return found;
}

/* `arch` may be NULL. */
static enum unspool_error open_image(struct inspection *inspection, int fd, const char *arch)
{
	struct unspool_image_options options = { sizeof(options), open_debug_file, inspection,
						 .arch = arch ? unspool_arch_find(arch) : NULL };

	g_clear_pointer(&inspection->image, unspool_image_unref);
	return unspool_image_open_fd(dup(fd), &options, &inspection->image);
}

/* Only a fat Mach-O file has images for both of these. */
static bool print_images(struct inspection *inspection, int fd)
{
	static const char *const both[] = { "x86_64", "aarch64" };
	bool is_found = false;

	if (inspection->arch || open_image(inspection, fd, both[0]) ||
	    open_image(inspection, fd, both[1]))
		return !open_image(inspection, fd, inspection->arch) && print_functions(inspection);
	for (size_t i = 0; i < G_N_ELEMENTS(both); i++) {
		printf("# %s\n", both[i]);
		is_found |= !open_image(inspection, fd, both[i]) && print_functions(inspection);
	}
	return is_found;
}

static bool inspect_file(struct inspection *inspection, int fd, GError **error)
{
	enum unspool_error result =
		fd < 0 ? UNSPOOL_ERROR_NOT_A_FILE : open_image(inspection, fd, NULL);

	if (result)
		return fail(error, "cannot use %s: %s", inspection->path,
			    unspool_error_text(result));
	if (inspection->arch && open_image(inspection, fd, inspection->arch))
		return fail(error, "%s has no image for %s", inspection->path, inspection->arch);
	return print_images(inspection, fd) ||
	       fail(error, "%s has no function '%s'. Without a function, inspect lists them all",
		    inspection->path, inspection->wanted);
}

static bool inspect(struct inspection *inspection, char **operands, GError **error)
{
	bool is_done;
	int fd;

	if (!operands[0] || g_strv_length(operands) > 2)
		return fail_usage(error, "inspect takes a binary, and at most one function");
	if (g_strcmp0(inspection->arch, "arm64") == 0) {
		g_free(inspection->arch);
		inspection->arch = g_strdup("aarch64");
	}
	if (inspection->arch && !unspool_arch_find(inspection->arch))
		return fail_usage(error, "--arch takes x86_64 or aarch64, and not '%s'",
				  inspection->arch);
	inspection->path = operands[0];
	inspection->wanted = operands[1];
	errno = 0;
	fd = open_regular_file(inspection->path);
	if (fd < 0 && errno)
		return fail(error, "cannot read %s: %s", inspection->path, g_strerror(errno));
	is_done = inspect_file(inspection, fd, error);
	if (fd >= 0)
		close(fd);
	return is_done;
}

int command_inspect(char **arguments)
{
	struct command_line line = {
		.synopsis = "inspect [OPTIONS] BINARY [FUNCTION]",
		.summary = "Shows how each instruction is unwound, and where that rule came from.\n"
			   "FUNCTION is a name or an address.",
		.examples = "  unspool inspect /lib/x86_64-linux-gnu/libc.so.6 malloc\n"
			    "  unspool inspect --unwind prologue ./server 0x4a10\n",
	};
	struct inspection inspection = { 0 };
	const GOptionEntry arch = TEXT_OPTION("arch", 0, &inspection.arch, "NAME",
					      "In a fat Mach-O file, only x86_64 or aarch64");
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) operands = NULL;

	unwind_arguments_add(&inspection.unwind, &line);
	command_line_add(&line, &arch, 1);
	operands = command_line_parse(&line, arguments, &error);
	if (operands && parse_method(inspection.unwind.method, &inspection.method, &error))
		inspect(&inspection, operands, &error);
	unspool_image_unref(inspection.image);
	g_free(inspection.arch);
	unwind_arguments_clear(&inspection.unwind);
	return error ? exit_with(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
