#include "report/model/levels.h"

#include "report/model/values.h"

/* Leaves out the CPU, which a release does not record. */
static uint64_t sample_key(const struct profile_sample *sample)
{
	return hash_mix(hash_mix(hash_mix(hash_mix(0, sample->time), sample->weight),
				 pair_key(sample->thread, sample->stack)),
			sample->value);
}

uint64_t *profile_release_times(const struct profile *profile)
{
	guint count = profile_has_timeline(profile) ? profile->releases->len : 0;
	uint64_t *times = g_new0(uint64_t, profile_sample_count(profile) + 1);
	/* The releases of equal samples form a list. A link is an index plus one. */
	g_autoptr(PairTable) heads = pair_table_new();
	g_autofree uint32_t *links = g_new0(uint32_t, count + 1);
	uint32_t link;

	for (guint i = 0; i < count; i++) {
		uint64_t key = sample_key(&profile_release(profile, i)->sample);

		links[i] = pair_table_find(heads, key, &link) ? link : 0;
		pair_table_add(heads, key, i + 1);
	}
	for (size_t i = 0; i < profile_sample_count(profile); i++) {
		uint64_t key = count ? sample_key(profile_sample(profile, i)) : 0;

		times[i] = NEVER_RELEASED;
		if (count && pair_table_find(heads, key, &link) && link) {
			times[i] = profile_release(profile, link - 1)->time;
			pair_table_add(heads, key, links[link - 1]);
		}
	}
	return times;
}

GArray *profile_shown_samples(const struct profile *profile)
{
	GArray *samples = g_array_new(false, false, sizeof(struct profile_sample));
	g_autofree uint64_t *releases = profile_release_times(profile);

	for (size_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample_at(profile, i);

		if (sample.weight && profile_shows(profile, sample.value) &&
		    releases[i] == NEVER_RELEASED)
			g_array_append_val(samples, sample);
	}
	return samples;
}

static bool has_levels(const struct profile *profile)
{
	for (guint id = 0; id < profile->values->len; id++) {
		if (profile_value(profile, id)->is_level)
			return true;
	}
	return false;
}

static uint64_t process_key(const struct profile_thread *thread)
{
	return pair_key(thread->pid, g_str_hash(thread->process_name));
}

static bool is_superseded(const struct profile *profile, const struct pair_table *processes,
			  const struct profile_sample *sample)
{
	uint32_t unused;

	return profile_value(profile, sample->value)->is_level &&
	       pair_table_find(processes, process_key(profile_thread(profile, sample->thread)),
			       &unused);
}

void levels_supersede(struct profile *profile, const struct profile *later)
{
	g_autoptr(PairTable) processes = NULL;

	if (!has_levels(profile) || !has_levels(later))
		return;
	processes = pair_table_new();
	for (guint id = 0; id < later->threads->len; id++) {
		if (profile_thread(later, id)->pid)
			pair_table_add(processes, process_key(profile_thread(later, id)), 0);
	}
	for (guint i = 0; i < profile->totals->len; i++) {
		const struct profile_total *total = profile_total(profile, i);
		struct profile_sample whole = { 0, total->weight, total->thread, total->stack,
						0, total->value };

		if (is_superseded(profile, processes, &whole))
			profile_add_release(profile, &(struct profile_release){ 0, whole });
	}
	for (guint i = 0; i < profile->timeline->len; i++) {
		if (is_superseded(profile, processes, profile_sample(profile, i)))
			profile_sample(profile, i)->weight = 0;
	}
	for (guint i = profile->releases->len; i-- > 0;) {
		if (is_superseded(profile, processes, &profile_release(profile, i)->sample))
			g_array_remove_index_fast(profile->releases, i);
	}
}
