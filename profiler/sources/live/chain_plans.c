#include "profiler/sources/live/chain_plans.h"

#include "profiler/runtimes/interpreters.h"
#include "profiler/target/blocked.h"

struct chain_plans {
	GMutex lock;
	GHashTable *by_pid;
	struct chain_reader reader;
};

struct chain_plans *chain_plans_new(void)
{
	struct chain_plans *plans = g_new(struct chain_plans, 1);

	g_mutex_init(&plans->lock);
	plans->by_pid = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	chain_reader_init(&plans->reader);
	return plans;
}

void chain_plans_free(struct chain_plans *plans)
{
	g_mutex_clear(&plans->lock);
	g_hash_table_unref(plans->by_pid);
	chain_reader_clear(&plans->reader);
	g_free(plans);
}

/* NULL removes it. */
void chain_plans_set(struct chain_plans *plans, uint32_t pid, const struct chain_plan *plan)
{
	g_mutex_lock(&plans->lock);
	if (plan)
		g_hash_table_insert(plans->by_pid, GUINT_TO_POINTER(pid),
				    g_memdup2(plan, sizeof(*plan)));
	else
		g_hash_table_remove(plans->by_pid, GUINT_TO_POINTER(pid));
	g_mutex_unlock(&plans->lock);
}

bool chain_plans_get(struct chain_plans *plans, uint32_t pid, struct chain_plan *ret)
{
	const struct chain_plan *plan;

	g_mutex_lock(&plans->lock);
	plan = g_hash_table_lookup(plans->by_pid, GUINT_TO_POINTER(pid));
	if (plan)
		*ret = *plan;
	g_mutex_unlock(&plans->lock);
	return plan;
}

bool chain_plans_has_any(struct chain_plans *plans)
{
	bool has_any;

	g_mutex_lock(&plans->lock);
	has_any = g_hash_table_size(plans->by_pid);
	g_mutex_unlock(&plans->lock);
	return has_any;
}

void chain_plans_apply(struct chain_plans *plans, const struct event *event)
{
	struct chain_plan plan;

	if (event->pid != event->tid)
		return;
	if (event->kind == EVENT_FORK)
		chain_plans_set(plans, event->pid,
				chain_plans_get(plans, event->parent.pid, &plan) ? &plan : NULL);
	else if (event->kind == EVENT_EXIT || (event->kind == EVENT_NAME && event->is_exec))
		chain_plans_set(plans, event->pid, NULL);
}

struct event *chain_plans_extend(void *context, struct event *sample)
{
	struct chain_plans *plans = context;
	struct chain_plan plan;

	return chain_plans_get(plans, sample->pid, &plan)
		       ? chain_reader_extend(&plans->reader, &plan, sample,
					     blocked_thread_pointer((int)sample->tid))
		       : sample;
}
