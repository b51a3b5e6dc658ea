#include "profiler/runtimes/runtimes.h"

#include "profiler/base/clock.h"
#include "profiler/base/error.h"
#include "profiler/runtimes/interpreters.h"
#include "profiler/runtimes/runtime.h"
#include "profiler/runtimes/vms.h"
#include "report/model/pair_table.h"

#define UPDATE_INTERVAL_NS (20 * NS_PER_MS)
/*
 * Mappings reach us before events are sorted, so a new process is not in the process table yet. It
 * is not taken to have exited until this long after we first saw it.
 */
#define NEW_PROCESS_GRACE_NS (2 * NS_PER_SECOND)
/* Even a runtime that names its code leaves out a few stubs, so this many give no warning. */
#define TOLERATED_MISSES 20
/* Most binaries have less code than any runtime, and are not searched. */
#define SMALLEST_RUNTIME (1 << 20)
#define KIND_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)
#define MAX_GENERATIONS 64
#define GENERAL_ADVICE "Have its runtime write /tmp/perf-PID.map, or a jitdump file"

/* A process in which a runtime was detected, or generated code was sampled. */
struct jit_process {
	uint64_t first_seen_at;
	struct code_table code;
	/* From a hash of each sampled address that has no name yet, and its kind, to its location
	 * id plus one. */
	GHashTable *unnamed;
	/* How many functions `code` had when those were last looked up. */
	guint count_at_last_lookup;
	uint64_t read_at;
	bool is_sampled;
	/* Its virtual machine has described some of its code. */
	bool has_labels;
	bool has_generated_code;
	/* The process that it was forked from, whose code it has as of `forked_at`. NULL after an
	 * exec. */
	struct jit_process *parent;
	uint64_t forked_at;
	unsigned generation;
	/* For each of the known runtimes, its state or NULL. */
	void *states[];
};

struct runtimes {
	bool is_live;
	size_t count;
	GHashTable *by_pid;
	uint64_t updated_at;
	/* Of static strings, each once. */
	GPtrArray *advice_for_names;
	GPtrArray *advice_for_stacks;
};

static void jit_process_unref(gpointer process);

static void jit_process_clear(gpointer pointer)
{
	struct jit_process *process = pointer;

	for (size_t i = 0; known_runtimes[i]; i++) {
		if (process->states[i])
			known_runtimes[i]->free_state(process->states[i]);
	}
	code_table_clear(&process->code);
	g_hash_table_unref(process->unnamed);
	g_clear_pointer(&process->parent, jit_process_unref);
}

static void jit_process_unref(gpointer process)
{
	g_rc_box_release_full(process, jit_process_clear);
}

struct runtimes *runtimes_new(bool is_live)
{
	struct runtimes *runtimes = g_new0(struct runtimes, 1);

	runtimes->is_live = is_live;
	while (known_runtimes[runtimes->count])
		runtimes->count++;
	runtimes->by_pid = g_hash_table_new_full(NULL, NULL, NULL, jit_process_unref);
	runtimes->advice_for_names = g_ptr_array_new();
	runtimes->advice_for_stacks = g_ptr_array_new();
	return runtimes;
}

void runtimes_free(struct runtimes *runtimes)
{
	g_hash_table_unref(runtimes->by_pid);
	g_ptr_array_unref(runtimes->advice_for_names);
	g_ptr_array_unref(runtimes->advice_for_stacks);
	g_free(runtimes);
}

static struct jit_process *get_jit_process(struct runtimes *runtimes, uint32_t pid)
{
	struct jit_process *process = g_hash_table_lookup(runtimes->by_pid, GUINT_TO_POINTER(pid));

	if (!process) {
		process = g_rc_box_alloc0(sizeof(*process) + runtimes->count * sizeof(void *));
		process->first_seen_at = monotonic_ns();
		process->unnamed = g_hash_table_new(pair_hash, NULL);
		code_table_init(&process->code);
		g_hash_table_insert(runtimes->by_pid, GUINT_TO_POINTER(pid), process);
	}
	return process;
}

void runtimes_search(struct binary *binary)
{
	uint64_t start, end, offset;
	struct elf_file file;

	if (binary->is_searched || !binary->image)
		return;
	binary->is_searched = true;
	unspool_image_text(binary->image, &start, &end, &offset);
	if (end - start < SMALLEST_RUNTIME)
		return;
	if (elf_file_open(&file, binary_reopen(binary)) && !vms_detect(binary, &file))
		interpreters_detect(binary, &file);
	elf_file_close(&file);
}

bool runtimes_detect(struct runtimes *runtimes, const struct event *mapping)
{
	struct jit_process *process =
		g_hash_table_lookup(runtimes->by_pid, GUINT_TO_POINTER(mapping->pid));

	for (size_t i = 0; known_runtimes[i]; i++) {
		const struct runtime *runtime = known_runtimes[i];
		void *state = process ? process->states[i] : NULL;
		bool should_read =
			runtime->detect && runtime->detect(&state, mapping, runtimes->is_live);

		if (!state)
			continue;
		process = get_jit_process(runtimes, mapping->pid);
		process->states[i] = state;
		if (should_read && runtime->read_code_names)
			runtime->read_code_names(state, &process->code, false);
	}
	if (!process || process->has_generated_code || !mapping->mapping.binary->is_generated)
		return false;
	return process->has_generated_code = true;
}

static void apply_fork(struct runtimes *runtimes, const struct event *event)
{
	struct jit_process *parent = g_hash_table_lookup(runtimes->by_pid,
							 GUINT_TO_POINTER(event->parent.pid)),
			   *child;

	/* perf makes up forks for the processes that were already running, with no parent thread.
	 */
	if (!parent || event->pid != event->tid || event->pid == event->parent.pid ||
	    event->parent.tid == UINT32_MAX)
		return;
	child = get_jit_process(runtimes, event->pid);
	g_clear_pointer(&child->parent, jit_process_unref);
	/* A long line of forks would make every lookup long, and one with reused ids a circle. */
	child->generation = parent->generation + 1;
	for (const struct jit_process *each = parent; each; each = each->parent) {
		if (each == child)
			return;
	}
	if (child->generation <= MAX_GENERATIONS)
		child->parent = g_rc_box_acquire(parent);
	child->forked_at = event->time;
	for (size_t i = 0; known_runtimes[i]; i++) {
		if (parent->states[i] && !child->states[i] && known_runtimes[i]->fork)
			child->states[i] = known_runtimes[i]->fork(parent->states[i], event,
								   runtimes->is_live);
	}
}

void runtimes_apply(struct runtimes *runtimes, const struct event *event)
{
	struct jit_process *process;

	if (event->kind == EVENT_FORK)
		apply_fork(runtimes, event);
	else if (event->kind == EVENT_NAME && event->is_exec &&
		 (process = g_hash_table_lookup(runtimes->by_pid, GUINT_TO_POINTER(event->pid))))
		g_clear_pointer(&process->parent, jit_process_unref);
}

static struct generated_function *find_function(const struct jit_process *process, uint64_t address,
						uint64_t time)
{
	struct generated_function *function = NULL;

	for (; process && !function;
	     time = MIN(time, process->forked_at), process = process->parent)
		function = code_table_find(&process->code, address, time);
	return function;
}

/* With those that it has inherited. */
static guint count_functions(const struct jit_process *process)
{
	guint count = 0;

	for (; process; process = process->parent)
		count += process->code.functions->len;
	return count;
}

static void read_code_names(struct jit_process *process, bool is_last)
{
	process->read_at = monotonic_ns();
	for (size_t i = 0; known_runtimes[i]; i++) {
		if (process->states[i] && known_runtimes[i]->read_code_names)
			known_runtimes[i]->read_code_names(process->states[i], &process->code,
							   is_last);
	}
}

static struct advice advice_for(const struct jit_process *process)
{
	for (size_t i = 0; known_runtimes[i]; i++) {
		struct advice advice = { 0 };

		if (process->states[i] && known_runtimes[i]->advise)
			advice = known_runtimes[i]->advise(process->states[i]);
		if (advice.for_names)
			return advice;
	}
	return (struct advice){ GENERAL_ADVICE };
}

static void add_once(GPtrArray *list, const char *text)
{
	if (text && !g_ptr_array_find_with_equal_func(list, text, g_str_equal, NULL))
		g_ptr_array_add(list, (gpointer)text);
}

static void set_name(struct profile *profile, uint32_t location, const char *name)
{
	profile_name_location(profile, location, &(struct profile_line){ .function = name }, 1);
}

const char *runtimes_code_name(struct runtimes *runtimes, const struct code_address *at)
{
	struct jit_process *process = get_jit_process(runtimes, at->pid);
	const struct generated_function *function;

	/* The line may be newer than the last update. */
	if (count_functions(process) && process->read_at < at->time)
		read_code_names(process, false);
	function = find_function(process, at->address, at->time);
	return function ? function->name : NULL;
}

uint32_t runtimes_locate(struct runtimes *runtimes, struct profile *profile, uint32_t binary,
			 const struct code_address *at)
{
	struct jit_process *process = get_jit_process(runtimes, at->pid);
	struct generated_function *function = find_function(process, at->address, at->time);
	gpointer key = GSIZE_TO_POINTER(at->address + (uintptr_t)at->kind * KIND_MULTIPLIER);
	uint32_t id;

	if (!process->is_sampled && !at->kind)
		add_once(runtimes->advice_for_stacks, advice_for(process).for_whole_stacks);
	process->is_sampled = true;
	process->has_labels |= at->kind != NULL;
	if (function && !function->location) {
		function->location =
			profile_add_location(profile, LOCATION_GENERATED, binary, function->start) +
			1;
		set_name(profile, function->location - 1, function->name);
	}
	if (function)
		return function->location - 1;
	id = GPOINTER_TO_UINT(g_hash_table_lookup(process->unnamed, key));
	if (!id) {
		id = profile_add_location(profile, LOCATION_GENERATED, binary, at->address) + 1;
		g_hash_table_insert(process->unnamed, key, GUINT_TO_POINTER(id));
		if (at->kind)
			set_name(profile, id - 1, at->kind);
	}
	return id - 1;
}

/*
 * Reads new JIT names, and applies them to the unnamed locations. With `is_last`, a location that
 * still has none is named after its mapping, such as [anonymous].
 */
static void resolve_unnamed(struct runtimes *runtimes, struct jit_process *process,
			    struct profile *profile, bool is_last)
{
	GHashTableIter at;
	gpointer stored;
	unsigned misses = 0;

	read_code_names(process, is_last);
	for (struct jit_process *parent = process->parent; is_last && parent;
	     parent = parent->parent)
		read_code_names(parent, false);
	if (!is_last && process->count_at_last_lookup == count_functions(process))
		return;
	process->count_at_last_lookup = count_functions(process);
	for (g_hash_table_iter_init(&at, process->unnamed);
	     g_hash_table_iter_next(&at, NULL, &stored);) {
		uint32_t id = GPOINTER_TO_UINT(stored) - 1;
		const struct generated_function *function =
			find_function(process, profile_location(profile, id)->address, 0);
		g_autofree char *mapping_name = NULL;

		if (!function && !is_last)
			continue;
		mapping_name = g_path_get_basename(
			profile_binary(profile, profile_location(profile, id)->binary)->path);
		misses += !function && !profile_location(profile, id)->line_count;
		if (function || !profile_location(profile, id)->line_count)
			set_name(profile, id, function ? function->name : mapping_name);
		g_hash_table_iter_remove(&at);
	}
	if (misses > (count_functions(process) || process->has_labels ? TOLERATED_MISSES : 0))
		add_once(runtimes->advice_for_names, advice_for(process).for_names);
}

void runtimes_update(struct runtimes *runtimes, struct profile *profile, GHashTable *processes)
{
	uint64_t now = monotonic_ns();
	GHashTableIter at;
	gpointer pid, value;

	if (now - runtimes->updated_at < UPDATE_INTERVAL_NS)
		return;
	runtimes->updated_at = now;
	for (g_hash_table_iter_init(&at, runtimes->by_pid);
	     g_hash_table_iter_next(&at, &pid, &value);) {
		struct jit_process *process = value;
		bool is_gone = !g_hash_table_contains(processes, pid) &&
			       now - process->first_seen_at > NEW_PROCESS_GRACE_NS;

		resolve_unnamed(runtimes, process, profile, is_gone);
		if (is_gone)
			g_hash_table_iter_remove(&at);
	}
}

void runtimes_settle(struct runtimes *runtimes, struct profile *profile)
{
	GHashTableIter at;
	gpointer value;

	for (g_hash_table_iter_init(&at, runtimes->by_pid);
	     g_hash_table_iter_next(&at, NULL, &value);) {
		if (g_hash_table_size(((struct jit_process *)value)->unnamed))
			resolve_unnamed(runtimes, value, profile, true);
	}
}

void runtimes_forget_locations(struct runtimes *runtimes)
{
	GHashTableIter at;
	gpointer value;

	for (g_hash_table_iter_init(&at, runtimes->by_pid);
	     g_hash_table_iter_next(&at, NULL, &value);) {
		for (const struct jit_process *process = value; process;
		     process = process->parent) {
			for (guint i = 0; i < process->code.functions->len; i++)
				g_array_index(process->code.functions, struct generated_function, i)
					.location = 0;
		}
	}
}

void runtimes_report(const struct runtimes *runtimes, bool were_cut)
{
	for (guint i = 0; i < runtimes->advice_for_names->len; i++)
		say("some generated code has no names. %s",
		    (char *)runtimes->advice_for_names->pdata[i]);
	for (guint i = 0; were_cut && i < runtimes->advice_for_stacks->len; i++)
		say("for more whole stacks, %s", (char *)runtimes->advice_for_stacks->pdata[i]);
}

bool runtimes_name_in_binary(const struct binary *binary, uint64_t address, GArray *lines)
{
	for (const struct runtime *const *each = known_runtimes; *each; each++) {
		if ((*each)->name_in_binary && (*each)->name_in_binary(binary, address, lines))
			return true;
	}
	return false;
}
