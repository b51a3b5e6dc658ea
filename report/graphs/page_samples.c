#include <inttypes.h>

#include "report/graphs/packing.h"
#include "report/graphs/page_data.h"
#include "report/model/levels.h"
#include "report/model/values.h"
#include "report/model/varint.h"

#define NS_PER_US 1000
/* With more samples than this, equal ones are added up within each of TIME_SLOTS. */
#define MOST_EXACT_SAMPLES 500000
#define TIME_SLOTS 2000

/* Times are in microseconds. */
struct packed_sample {
	uint64_t time;
	uint64_t weight;
	/* The time from it to its release, plus one, or 0. */
	uint64_t life;
	uint32_t total;
	/* Only its time and its total matter, so it can be added to an equal one. */
	bool is_point;
};

static int compare_samples(const void *a, const void *b)
{
	const struct packed_sample *left = a, *right = b;

	if (left->time != right->time)
		return left->time < right->time ? -1 : 1;
	return (left->total > right->total) - (left->total < right->total);
}

static uint64_t total_key(uint32_t thread, uint32_t stack, uint32_t value)
{
	return pair_key(thread * MAX_VALUE_TYPES + value, stack);
}

static GArray *list_samples(const struct profile *profile, uint64_t resolution)
{
	GArray *samples = g_array_new(false, false, sizeof(struct packed_sample));
	g_autofree uint64_t *releases = profile_release_times(profile);
	g_autoptr(PairTable) totals = pair_table_new();

	for (guint i = 0; i < profile->totals->len; i++) {
		const struct profile_total *total = profile_total(profile, i);

		pair_table_add(totals, total_key(total->thread, total->stack, total->value), i);
	}
	for (guint i = 0; i < profile->timeline->len; i++) {
		const struct profile_sample *sample = profile_sample(profile, i);
		struct value_type type = profile_value_at(profile, sample->value);
		struct packed_sample packed = { sample->time / NS_PER_US, sample->weight,
						.is_point = !value_is_span(&type) &&
							    releases[i] == NEVER_RELEASED };

		if (!value_is_span(&type))
			packed.time -= packed.time % resolution;
		if (releases[i] != NEVER_RELEASED)
			packed.life = MAX(releases[i] / NS_PER_US, packed.time) - packed.time + 1;
		if (sample->weight &&
		    pair_table_find(totals, total_key(sample->thread, sample->stack, sample->value),
				    &packed.total))
			g_array_append_val(samples, packed);
	}
	g_array_sort(samples, compare_samples);
	return samples;
}

void page_samples_write(const struct profile *profile, FILE *out)
{
	uint64_t resolution = profile->timeline->len > MOST_EXACT_SAMPLES
				      ? profile->duration_ns / NS_PER_US / TIME_SLOTS + 1
				      : 1;
	g_autoptr(GArray) samples = list_samples(profile, resolution);
	GByteArray *numbers = g_byte_array_new();
	uint64_t last_time = 0;
	guint count = 0;

	for (guint i = 0; i < samples->len; i++) {
		struct packed_sample *sample = &g_array_index(samples, struct packed_sample, i);

		if (i + 1 < samples->len && sample->is_point && sample[1].is_point &&
		    compare_samples(sample, sample + 1) == 0) {
			sample[1].weight += sample->weight;
			continue;
		}
		put_number(numbers, sample->time - last_time);
		put_number(numbers, sample->total);
		put_number(numbers, sample->weight);
		put_number(numbers, sample->life);
		last_time = sample->time;
		count++;
	}
	fprintf(out, ",\n\"resolution\":%" PRIu64 ",\"sampleCount\":%u", resolution, count);
	pack_numbers("samples", numbers, out);
}
