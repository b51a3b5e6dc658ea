#include "profiler/stack/mutexes.h"

#include "profiler/target/thread_state.h"

/* glibc's pthread_mutex_t begins with three ints: the futex, a count of recursion, and the owner.
 */
#define OWNER_OFFSET 8
#define MAX_THREAD_ID (4 << 20)

struct mutex_wait mutex_wait_read(struct memory_reader target, const struct unspool_arch *arch,
				  uint64_t futex)
{
	uint8_t bytes[OWNER_OFFSET + sizeof(int)];
	uint64_t owner;

	if (!futex || target.read(target.context, futex, bytes, sizeof(bytes)) != sizeof(bytes) ||
	    !target_word(arch, bytes, sizeof(int)))
		return (struct mutex_wait){ 0 };
	owner = target_word(arch, bytes + OWNER_OFFSET, sizeof(int));
	return (struct mutex_wait){ futex, owner <= MAX_THREAD_ID ? (int)owner : 0 };
}

bool is_mutex_function(const char *name)
{
	return strstr(name, "pthread_mutex_") && strstr(name, "lock") && !strstr(name, "unlock");
}

static int compare_ids(gconstpointer a, gconstpointer b)
{
	return GPOINTER_TO_INT(a) - GPOINTER_TO_INT(b);
}

static GArray *list_cycle(GHashTable *owners, gpointer member)
{
	GArray *cycle = g_array_new(false, false, sizeof(int));
	gpointer lowest = member, tid;

	for (tid = g_hash_table_lookup(owners, member); tid != member;
	     tid = g_hash_table_lookup(owners, tid))
		lowest = compare_ids(tid, lowest) < 0 ? tid : lowest;
	for (tid = lowest; !cycle->len || tid != lowest; tid = g_hash_table_lookup(owners, tid))
		g_array_append_val(cycle, (int){ GPOINTER_TO_INT(tid) });
	return cycle;
}

GPtrArray *find_deadlocks(GHashTable *owners)
{
	GPtrArray *cycles = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
	g_autoptr(GList) waiters = g_list_sort(g_hash_table_get_keys(owners), compare_ids);
	/* From a thread to the one whose search reached it first. */
	g_autoptr(GHashTable) reached = g_hash_table_new(NULL, NULL);

	for (const GList *start = waiters; start; start = start->next) {
		gpointer tid = start->data;

		for (; tid && !g_hash_table_contains(reached, tid);
		     tid = g_hash_table_lookup(owners, tid))
			g_hash_table_insert(reached, tid, start->data);
		if (tid && g_hash_table_lookup(reached, tid) == start->data)
			g_ptr_array_add(cycles, list_cycle(owners, tid));
	}
	return cycles;
}
