/* `unspool inspect`: prints the unwind rules of a binary's functions. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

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

static bool inspect(struct inspection *inspection, char **operands, GError **error)
{
	struct unspool_image_options options = { sizeof(options), open_debug_file, inspection };
	enum unspool_error result = UNSPOOL_ERROR_NOT_A_FILE;
	int fd;

	if (!operands[0] || g_strv_length(operands) > 2)
		return fail_usage(error, "inspect takes a binary, and at most one function");
	inspection->path = operands[0];
	inspection->wanted = operands[1];
	errno = 0;
	fd = open_regular_file(inspection->path);
	if (fd < 0 && errno)
		return fail(error, "cannot read %s: %s", inspection->path, g_strerror(errno));
	if (fd >= 0)
		result = unspool_image_open_fd(fd, &options, &inspection->image);
	if (result)
		return fail(error, "cannot use %s: %s", inspection->path,
			    unspool_error_text(result));
	return print_functions(inspection) ||
	       fail(error, "%s has no function '%s'. Without a function, inspect lists them all",
		    inspection->path, inspection->wanted);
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
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) operands = NULL;

	unwind_arguments_add(&inspection.unwind, &line);
	operands = command_line_parse(&line, arguments, &error);
	if (operands && parse_method(inspection.unwind.method, &inspection.method, &error))
		inspect(&inspection, operands, &error);
	unspool_image_unref(inspection.image);
	unwind_arguments_clear(&inspection.unwind);
	return error ? exit_with(error, EXIT_FAILURE) : EXIT_SUCCESS;
}
