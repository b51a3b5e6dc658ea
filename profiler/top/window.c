#include "profiler/top/window.h"

#include "report/model/copy.h"
#include "report/model/merge.h"

static bool shows_level(const struct profile *profile)
{
	for (guint id = 0; id < profile->values->len; id++) {
		if (profile_shows(profile, id) && profile_value(profile, id)->is_level)
			return true;
	}
	return false;
}

/* Copies only what the shown totals refer to. */
static void copy_totals(const struct profile *from, struct profile *into)
{
	struct stack_copier copier;

	stack_copier_init(&copier, from, into);
	for (guint i = 0; i < from->totals->len; i++) {
		const struct profile_total *total = profile_total(from, i);
		struct profile_sample sample = { .weight = total->weight, .value = total->value };

		if (!total->weight || !profile_shows(from, total->value))
			continue;
		sample.thread = profile_add_thread(into, profile_thread(from, total->thread));
		sample.stack = stack_copy(&copier, total->stack);
		profile_add_sample(into, &sample);
	}
	stack_copier_clear(&copier);
}

void window_add(GQueue *window, const struct profile *profile, uint64_t duration_ns)
{
	struct profile *copy = profile_new_like(profile);

	copy->keeps_timeline = false;
	copy->duration_ns = duration_ns;
	copy_totals(profile, copy);
	/* A level's totals are all that is held now, and not only what is new. */
	while (window->length >= (shows_level(profile) ? 1 : WINDOW_INTERVALS))
		profile_free(g_queue_pop_head(window));
	g_queue_push_tail(window, copy);
}

void window_clear(GQueue *window)
{
	g_queue_clear_full(window, (GDestroyNotify)profile_free);
}

struct profile *window_merge(const GQueue *window, int tid)
{
	g_autoptr(GArray) tids = g_array_new(false, false, sizeof(int));
	struct filter filter = { .tids = g_array_append_vals(tids, &tid, tid != 0) };
	struct profile *merged = profile_new();
	struct merger *merger = merger_new(merged, &filter);

	for (const GList *link = window->head; link; link = link->next) {
		g_autoptr(Profile) input = merger_new_input(merger);

		profile_describe_like(input, link->data);
		input->duration_ns = ((const struct profile *)link->data)->duration_ns;
		copy_totals(link->data, input);
		merger_add(merger, input, "", NULL);
	}
	merger_free(merger);
	return merged;
}
