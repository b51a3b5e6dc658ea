#include "profiler/runtimes/runtimes.h"

#include "profiler/base/clock.h"
#include "profiler/base/error.h"
#include "profiler/runtimes/runtime.h"
#include "report/model/pair_table.h"

#define UPDATE_INTERVAL_NS (20 * NS_PER_MS)
/* A mapping is heard of before its process is, so a new process is not yet among the known ones. */
#define SHORTEST_LIFE_NS (2 * NS_PER_SECOND)
/* Even a runtime that names its code leaves out a few stubs. */
#define NOTABLE_MISSES 20
#define GENERAL_ADVICE "Have its runtime write /tmp/perf-PID.map, or a jitdump file"

/* A process in which a runtime was detected, or generated code was sampled. */
struct host {
	uint64_t heard_at;
	struct code_table code;
	/* From an address to its location, which waits for a name. */
	GHashTable *unnamed;
	/* How many functions `code` had when those were last looked up. */
	guint count_when_tried;
	bool is_sampled;
	/* For each of the known runtimes, its state or NULL. */
	void *states[];
};

struct runtimes {
	bool is_live;
	size_t count;
	GHashTable *hosts;
	uint64_t updated_at;
	/* Of static strings, each once. */
	GPtrArray *advice_for_names;
	GPtrArray *advice_for_stacks;
};

static void host_free(gpointer pointer)
{
	struct host *host = pointer;

	for (size_t i = 0; known_runtimes[i]; i++) {
		if (host->states[i])
			known_runtimes[i]->free_state(host->states[i]);
	}
	code_table_clear(&host->code);
	g_hash_table_unref(host->unnamed);
	g_free(host);
}

struct runtimes *runtimes_new(bool is_live)
{
	struct runtimes *runtimes = g_new0(struct runtimes, 1);

	runtimes->is_live = is_live;
	while (known_runtimes[runtimes->count])
		runtimes->count++;
	runtimes->hosts = g_hash_table_new_full(NULL, NULL, NULL, host_free);
	runtimes->advice_for_names = g_ptr_array_new();
	runtimes->advice_for_stacks = g_ptr_array_new();
	return runtimes;
}

void runtimes_free(struct runtimes *runtimes)
{
	g_hash_table_unref(runtimes->hosts);
	g_ptr_array_unref(runtimes->advice_for_names);
	g_ptr_array_unref(runtimes->advice_for_stacks);
	g_free(runtimes);
}

static struct host *host_of(struct runtimes *runtimes, uint32_t pid)
{
	struct host *host = g_hash_table_lookup(runtimes->hosts, GUINT_TO_POINTER(pid));

	if (!host) {
		host = g_malloc0(sizeof(*host) + runtimes->count * sizeof(void *));
		host->heard_at = monotonic_ns();
		host->unnamed = pair_table_new();
		code_table_init(&host->code);
		g_hash_table_insert(runtimes->hosts, GUINT_TO_POINTER(pid), host);
	}
	return host;
}

void runtimes_detect(struct runtimes *runtimes, const struct event *mapping)
{
	struct host *host = g_hash_table_lookup(runtimes->hosts, GUINT_TO_POINTER(mapping->pid));

	for (size_t i = 0; known_runtimes[i]; i++) {
		const struct runtime *runtime = known_runtimes[i];
		void *state = host ? host->states[i] : NULL;
		bool has_news =
			runtime->detect && runtime->detect(&state, mapping, runtimes->is_live);

		if (!state)
			continue;
		host = host_of(runtimes, mapping->pid);
		host->states[i] = state;
		if (has_news && runtime->read_code_names)
			runtime->read_code_names(state, &host->code, false);
	}
}

static struct advice advice_for(const struct host *host)
{
	for (size_t i = 0; known_runtimes[i]; i++) {
		struct advice advice = { 0 };

		if (host->states[i] && known_runtimes[i]->advise)
			advice = known_runtimes[i]->advise(host->states[i]);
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

uint32_t runtimes_locate(struct runtimes *runtimes, struct profile *profile, uint32_t pid,
			 uint32_t binary, uint64_t address, uint64_t time)
{
	struct host *host = host_of(runtimes, pid);
	struct generated_function *function = code_table_find(&host->code, address, time);
	uint32_t id;

	if (!host->is_sampled)
		add_once(runtimes->advice_for_stacks, advice_for(host).for_whole_stacks);
	host->is_sampled = true;
	if (function && !function->location) {
		function->location =
			profile_add_location(profile, LOCATION_GENERATED, binary, function->start) +
			1;
		set_name(profile, function->location - 1, function->name);
	}
	if (function)
		return function->location - 1;
	if (pair_table_find(host->unnamed, address, &id))
		return id;
	return pair_table_add(host->unnamed, address,
			      profile_add_location(profile, LOCATION_GENERATED, binary, address));
}

/* With `is_last`, an address that still has no name takes that of its memory, such as [anonymous].
 */
static void name_waiting(struct runtimes *runtimes, struct host *host, struct profile *profile,
			 bool is_last)
{
	GHashTableIter at;
	gpointer address;
	unsigned misses = 0;

	for (size_t i = 0; known_runtimes[i]; i++) {
		if (host->states[i] && known_runtimes[i]->read_code_names)
			known_runtimes[i]->read_code_names(host->states[i], &host->code, is_last);
	}
	if (!is_last && host->count_when_tried == host->code.functions->len)
		return;
	host->count_when_tried = host->code.functions->len;
	for (g_hash_table_iter_init(&at, host->unnamed);
	     g_hash_table_iter_next(&at, &address, NULL);) {
		const struct generated_function *function =
			code_table_find(&host->code, GPOINTER_TO_SIZE(address), 0);
		g_autofree char *memory = NULL;
		uint32_t id;

		if (!function && !is_last)
			continue;
		pair_table_find(host->unnamed, GPOINTER_TO_SIZE(address), &id);
		memory = g_path_get_basename(
			profile_binary(profile, profile_location(profile, id)->binary)->path);
		set_name(profile, id, function ? function->name : memory);
		misses += !function;
		g_hash_table_iter_remove(&at);
	}
	if (misses > (host->code.functions->len ? NOTABLE_MISSES : 0))
		add_once(runtimes->advice_for_names, advice_for(host).for_names);
}

void runtimes_update(struct runtimes *runtimes, struct profile *profile, GHashTable *processes)
{
	uint64_t now = monotonic_ns();
	GHashTableIter at;
	gpointer pid, value;

	if (now - runtimes->updated_at < UPDATE_INTERVAL_NS)
		return;
	runtimes->updated_at = now;
	for (g_hash_table_iter_init(&at, runtimes->hosts);
	     g_hash_table_iter_next(&at, &pid, &value);) {
		struct host *host = value;
		bool is_gone = !g_hash_table_contains(processes, pid) &&
			       now - host->heard_at > SHORTEST_LIFE_NS;

		name_waiting(runtimes, host, profile, is_gone);
		if (is_gone)
			g_hash_table_iter_remove(&at);
	}
}

void runtimes_settle(struct runtimes *runtimes, struct profile *profile)
{
	GHashTableIter at;
	gpointer value;

	for (g_hash_table_iter_init(&at, runtimes->hosts);
	     g_hash_table_iter_next(&at, NULL, &value);) {
		if (g_hash_table_size(((struct host *)value)->unnamed))
			name_waiting(runtimes, value, profile, true);
	}
}

void runtimes_forget_locations(struct runtimes *runtimes)
{
	GHashTableIter at;
	gpointer value;

	for (g_hash_table_iter_init(&at, runtimes->hosts);
	     g_hash_table_iter_next(&at, NULL, &value);) {
		GArray *functions = ((struct host *)value)->code.functions;

		for (guint i = 0; i < functions->len; i++)
			g_array_index(functions, struct generated_function, i).location = 0;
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
