#include "profiler/names/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

/* The demangler recurses, and keeps tables on the stack, in proportion to a name's length. */
#define LONGEST_SYMBOL 16384
/* Back-references let a short symbol stand for a name of any length. */
#define LONGEST_NAME 65536

struct output {
	GString *name;
	jmp_buf too_long;
};

static void append(const char *text, size_t length, void *context)
{
	struct output *output = context;

	g_string_append_len(output->name, text, (gssize)length);
	if (output->name->len > LONGEST_NAME)
		longjmp(output->too_long, 1);
}

static bool demangle_into(const char *symbol, struct output *output)
{
	if (setjmp(output->too_long))
		return false;
	/* Legacy Rust symbols are also valid C++ manglings, so Rust is tried first. */
	if (rust_demangle_callback(symbol, DMGL_PARAMS, append, output))
		return true;
	g_string_truncate(output->name, 0);
	return cplus_demangle_v3_callback(symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
					  append, output);
}

char *demangle(const char *symbol)
{
	g_autofree char *bare = g_strndup(symbol, strcspn(symbol, "@"));
	struct output output = { .name = g_string_new(NULL) };

	if (bare[0] != '_' || strlen(bare) > LONGEST_SYMBOL || !demangle_into(bare, &output))
		g_string_assign(output.name, bare[0] ? bare : symbol);
	if (bare[0] && g_str_has_suffix(symbol, "@plt"))
		g_string_append(output.name, "@plt");
	return g_string_free(output.name, false);
}
