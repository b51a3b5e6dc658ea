#include "report/model/filter.h"

static bool has_ids(const GArray *ids)
{
	return ids && ids->len;
}

bool filter_uses_ids(const struct filter *filter)
{
	return has_ids(filter->pids) || has_ids(filter->tids);
}

bool filter_uses_time(const struct filter *filter)
{
	return filter->from_ns || filter->to_ns;
}

bool filter_is_empty(const struct filter *filter)
{
	return !filter_uses_ids(filter) && !filter_uses_time(filter) && !filter->comm &&
	       !filter->focus && !filter->ignore;
}

static bool id_passes(const GArray *ids, uint64_t id)
{
	for (guint i = 0; ids && i < ids->len; i++) {
		if ((uint64_t)g_array_index(ids, int, i) == id)
			return true;
	}
	return !has_ids(ids);
}

static bool has_ancestor_among(const struct profile_thread *thread, const GArray *pids)
{
	uint64_t pid;

	for (char *at = (char *)thread->ancestors; (pid = g_ascii_strtoull(at, &at, 10));) {
		if (id_passes(pids, pid))
			return true;
	}
	return false;
}

bool filter_passes_thread(const struct filter *filter, const struct profile_thread *thread)
{
	return (id_passes(filter->pids, thread->pid) ||
		(filter->takes_descendants && has_ancestor_among(thread, filter->pids))) &&
	       id_passes(filter->tids, thread->tid) &&
	       (!filter->comm || g_regex_match(filter->comm, thread->name, 0, NULL) ||
		g_regex_match(filter->comm, thread->process_name, 0, NULL));
}

void profile_drop_kernel(struct profile *profile)
{
	guint count = profile->stacks->len;
	g_autofree uint32_t *kept = g_new0(uint32_t, count);

	for (guint id = EMPTY_STACK + 1; id < count; id++) {
		struct profile_stack stack = *profile_stack(profile, id);

		if (profile_location(profile, stack.location)->kind == LOCATION_KERNEL)
			kept[id] = kept[stack.callers];
		else if (kept[stack.callers] == stack.callers)
			kept[id] = id;
		else
			kept[id] = profile_push_frame(profile, kept[stack.callers], stack.location);
	}
	for (guint i = 0; i < profile->totals->len; i++)
		profile_total(profile, i)->stack = kept[profile_total(profile, i)->stack];
	for (guint i = 0; i < profile->timeline->len; i++)
		profile_sample(profile, i)->stack = kept[profile_sample(profile, i)->stack];
	for (guint i = 0; i < profile->releases->len; i++) {
		struct profile_sample *released = &profile_release(profile, i)->sample;

		released->stack = kept[released->stack];
	}
}
