#include "report/tables/waits.h"

#include <string.h>

#include "report/model/values.h"

#define PREEMPTED "preempted"
#define UNKNOWN_CAUSE "waiting"

/*
 * What a thread waits for, by parts of the names of the kernel's and the libraries' functions that
 * it is in. The first row that matches any of them decides.
 */
static const struct {
	const char *cause;
	const char *parts[24];
} causes[] = {
	{ PREEMPTED, { "preempt_schedule", "exit_to_user_mode", "_cond_resched", "sched_yield" } },
	{ "child",
	  { "do_wait", "wait4", "waitid", "waitpid", "vfork", "pthread_join", "pthread_clockjoin",
	    "pthread_timedjoin", "Thread.join" } },
	{ "timer", { "nanosleep", "Thread.sleep", "usleep" } },
	{ "condition", { "pthread_cond_", "Condvar", "condition_variable", "Object.wait" } },
	{ "lock",
	  { "futex", "pthread_mutex_", "pthread_rwlock_", "pthread_barrier_", "sem_wait",
	    "sem_timedwait", "sem_clockwait", "lll_lock", "flock", "fcntl", "semtimedop",
	    "rwsem_down", "mutex_lock", "Mutex" } },
	{ "signal", { "sigsuspend", "sigtimedwait", "sigwait", "pause", "get_signal" } },
	{ "I/O",
	  { "io_schedule", "poll", "select", "read", "write", "recv", "send", "accept", "connect",
	    "sync", "open", "splice", "io_uring", "io_getevents", "page_fault" } },
};

static const char *const system_libraries[] = { "libc.so",   "libc-",	  "libpthread", "ld-",
						"libstdc++", "libc++",	  "libgcc_s",	"librt",
						"[vdso]",    "libgomp.so" };
/* Standard libraries that are linked into the program. */
static const char *const system_prefixes[] = { "std::",	   "<std::",   "core::",    "__gthread",
					       "runtime.", "syscall.", "internal/", "java.",
					       "jdk.",	   "sun.",     "pthread_",  "__pthread_",
					       "__lll_",   "__libc_",  "__futex_" };

static bool has_any_prefix(const char *text, const char *const *prefixes, size_t count)
{
	while (count && !g_str_has_prefix(text, prefixes[count - 1]))
		count--;
	return count;
}

static bool is_system_code(const struct profile *profile, const struct profile_location *location)
{
	const struct profile_binary *binary = profile_binary(profile, location->binary);
	const char *slash = strrchr(binary->path, '/');

	if (location->kind == LOCATION_LANGUAGE)
		return false;
	return location->kind != LOCATION_NATIVE ||
	       (profile->has_language_frames && binary->runtime[0]) ||
	       has_any_prefix(slash ? slash + 1 : binary->path, system_libraries,
			      G_N_ELEMENTS(system_libraries));
}

/* The index of the first row of `causes` that the name matches, or `limit` if that is lower. */
static size_t match_cause(const char *name, size_t limit)
{
	for (size_t row = 0; row < limit; row++) {
		for (const char *const *part = causes[row].parts; *part; part++) {
			const char *found = strstr(name, *part);

			/* "read" must not match in "thread". */
			if (found && (found == name || !g_ascii_islower(found[-1]) ||
				      strlen(*part) > strlen("select")))
				return row;
		}
	}
	return limit;
}

/* The innermost function of a stack that is the program's own. */
struct waiter {
	/* The stack that ends in its location, or EMPTY_STACK, and the index of its line there. */
	uint32_t stack;
	uint32_t line;
	size_t cause;
};

static struct waiter find_waiter(const struct profile *profile, uint32_t stack)
{
	struct waiter waiter = { stack, 0, G_N_ELEMENTS(causes) };

	for (; waiter.stack != EMPTY_STACK;
	     waiter.stack = profile_stack(profile, waiter.stack)->callers) {
		const struct profile_location *location =
			profile_location(profile, profile_stack(profile, waiter.stack)->location);
		bool is_system = is_system_code(profile, location);

		for (waiter.line = 0; waiter.line < location->line_count; waiter.line++) {
			const char *name =
				profile_line(profile, location->first_line + waiter.line)->function;

			if (!is_system &&
			    !has_any_prefix(name, system_prefixes, G_N_ELEMENTS(system_prefixes)))
				return waiter;
			waiter.cause = match_cause(name, waiter.cause);
		}
	}
	return waiter;
}

static uint32_t push_cause(struct profile *profile, uint32_t callers, const char *function,
			   const char *cause)
{
	g_autofree char *text =
		g_strdup_printf("%s%s[%s]", function, function[0] ? " " : "", cause);

	return profile_push_frame(profile, callers, profile_remark(profile, text));
}

static uint32_t rewrite_stack(struct profile *profile, uint32_t stack, bool is_preempted)
{
	struct waiter waiter = find_waiter(profile, stack);
	const char *cause = is_preempted			  ? PREEMPTED
			    : waiter.cause < G_N_ELEMENTS(causes) ? causes[waiter.cause].cause
								  : UNKNOWN_CAUSE;
	struct profile_stack frame;

	if (waiter.stack == EMPTY_STACK)
		return push_cause(profile, stack, "", cause);
	frame = *profile_stack(profile, waiter.stack);
	frame.location = profile_outer_location(profile, frame.location, waiter.line);
	return push_cause(
		profile, profile_push_frame(profile, frame.callers, frame.location),
		profile_line(profile, profile_location(profile, frame.location)->first_line)
			->function,
		cause);
}

void waits_show_causes(struct profile *profile)
{
	g_autoptr(PairTable) rewritten = pair_table_new();

	for (guint i = 0; i < profile->totals->len; i++) {
		struct profile_total *total = profile_total(profile, i);
		struct value_type type = profile_value_at(profile, total->value);
		uint64_t key = pair_key(total->stack, total->value);
		uint32_t stack;

		/* The first release did not tell the waits of --wall from its running time. */
		if (!value_is_span(&type) || strcmp(type.name, "wall") == 0)
			continue;
		if (!pair_table_find(rewritten, key, &stack))
			stack = pair_table_add(
				rewritten, key,
				rewrite_stack(profile, total->stack,
					      strcmp(type.name, VALUE_PREEMPTED) == 0));
		total->stack = stack;
	}
}
