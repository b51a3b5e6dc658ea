#include "report/tables/own_code.h"

#include <string.h>

#include "report/model/values.h"
#include "report/tables/wait_causes.h"

static const char *const system_libraries[] = { "libc.so",   "libc-",	   "libpthread", "ld-",
						"libstdc++", "libc++",	   "libgcc_s",	 "librt",
						"[vdso]",    "libgomp.so", NULL };
/* How the names in standard libraries begin: those of C, C++, Rust and Go, and then Java's. */
static const char *const native_prefixes[] = {
	"pthread_", "__pthread_",  "__lll_",	   "__libc_", "__futex_", "__gthread",
	"std::",    "__gnu_cxx::", "operator new", "<std::",  "core::",	  "<core::",
	"alloc::",  "<alloc::",	   "__rust_",	   "__rdl_",  "runtime.", "runtime/",
	"syscall.", "internal/",   "os.",	   "net.",    "sync.",	  NULL
};
static const char *const language_prefixes[] = { "java.", "jdk.", "sun.", NULL };
/* Parts of the paths of standard libraries' sources, and of the packages that are installed among
 * them. */
static const char *const system_paths[] = {
	"/include/c++/", "/rustc/", "/lib/python3", "/lib/ruby/", "<frozen ", "<internal:", NULL
};
static const char *const package_paths[] = { "-packages/", "/gems/", NULL };

static bool begins_with_any(const char *text, const char *const *prefixes)
{
	while (*prefixes && !g_str_has_prefix(text, *prefixes))
		prefixes++;
	return *prefixes;
}

static bool contains_any(const char *text, const char *const *parts)
{
	while (*parts && !strstr(text, *parts))
		parts++;
	return *parts;
}

/* For a stack that has no function of the program's own, such as that of a runtime's helper thread.
 */
static bool is_outside_libc(const struct profile *profile, const struct profile_location *location,
			    const struct profile_line *line G_GNUC_UNUSED)
{
	const char *path = profile_binary(profile, location->binary)->path,
		   *slash = strrchr(path, '/');

	return location->kind == LOCATION_NATIVE &&
	       !begins_with_any(slash ? slash + 1 : path, system_libraries);
}

static bool is_outside_kernel(const struct profile *profile G_GNUC_UNUSED,
			      const struct profile_location *location,
			      const struct profile_line *line G_GNUC_UNUSED)
{
	return location->kind != LOCATION_KERNEL;
}

static bool is_own(const struct profile *profile, const struct profile_location *location,
		   const struct profile_line *line)
{
	/* A C++ template's name begins with its result's type. */
	const char *after_type = line->function + strcspn(line->function, " <(");

	if (contains_any(line->file, system_paths) && !contains_any(line->file, package_paths))
		return false;
	if (location->kind == LOCATION_LANGUAGE)
		return !begins_with_any(line->function, language_prefixes);
	return is_outside_libc(profile, location, line) &&
	       !(profile->has_language_frames &&
		 profile_binary(profile, location->binary)->runtime[0]) &&
	       !begins_with_any(line->function, native_prefixes) &&
	       !g_str_has_prefix(after_type, " std::");
}

/* The stack up to its innermost wanted function, or EMPTY_STACK. What lies within that sets
 * `*cause`.
 */
static uint32_t cut_stack(struct profile *profile, uint32_t stack, typeof(is_own) *is_wanted,
			  size_t *cause)
{
	for (; stack != EMPTY_STACK; stack = profile_stack(profile, stack)->callers) {
		struct profile_stack frame = *profile_stack(profile, stack);
		const struct profile_location *location = profile_location(profile, frame.location);

		for (uint32_t i = 0; i < location->line_count; i++) {
			const struct profile_line *line =
				profile_line(profile, location->first_line + i);

			if (is_wanted(profile, location, line))
				return profile_push_frame(
					profile, frame.callers,
					profile_outer_location(profile, frame.location, i));
			*cause = wait_cause_refine(*cause, line->function);
		}
	}
	return EMPTY_STACK;
}

static uint32_t rewrite_stack(struct profile *profile, uint32_t stack,
			      const struct value_type *type)
{
	size_t cause = UNKNOWN_CAUSE;
	uint32_t own = cut_stack(profile, stack, is_own, &cause)
			       ?: cut_stack(profile, stack, is_outside_libc, &cause);
	const char *function = "";
	g_autofree char *text = NULL;

	if (!value_is_span(type))
		return own ?: stack;
	if (own)
		function = profile_line(
				   profile,
				   profile_location(profile, profile_stack(profile, own)->location)
					   ->first_line)
				   ->function;
	text = g_strdup_printf("%s%s[%s]", function, own ? " " : "",
			       strcmp(type->name, VALUE_PREEMPTED) == 0 ? VALUE_PREEMPTED
									: wait_cause_name(cause));
	/* A wait wholly in libc is cut at its last user frame. A kernel thread's stays whole. */
	return profile_push_frame(
		profile, own ?: cut_stack(profile, stack, is_outside_kernel, &cause) ?: stack,
		profile_remark(profile, text));
}

void charge_own_code(struct profile *profile)
{
	g_autoptr(PairTable) rewritten = pair_table_new();

	for (guint i = 0; i < profile->totals->len; i++) {
		struct profile_total *total = profile_total(profile, i);
		struct value_type type = profile_value_at(profile, total->value);
		uint64_t key = pair_key(total->stack, total->value);
		uint32_t stack;

		if (!type.is_shown || !(value_is_wait(&type) || profile->period_bytes))
			continue;
		if (!pair_table_find(rewritten, key, &stack))
			stack = pair_table_add(rewritten, key,
					       rewrite_stack(profile, total->stack, &type));
		total->stack = stack;
	}
}
