#include "report/model/merge.h"

#include <string.h>

#include "report/model/levels.h"
#include "report/model/pair_table.h"
#include "report/model/values.h"

#define PREFETCH_DISTANCE 16
#define NS_PER_US 1000
#define REJECTED UINT32_MAX

enum { MATCHES_FOCUS = 1, MATCHES_IGNORE = 2 };

struct merger {
	struct profile *into;
	const struct filter *filter;
	bool has_input;
	/* From a hash of an item to its id, so that inputs share their equal items. */
	struct pair_table *binary_ids;
	struct pair_table *location_ids;
};

/* Maps ids in the profile being added to ids in the merged one. */
struct translation {
	const struct profile *from;
	uint32_t *locations;
	/* EMPTY_STACK until a sample needs it. */
	uint32_t *stacks;
	/* For each stack, the MATCHES_ bits of all its frames. */
	uint8_t *stack_matches;
	/* The id plus one, REJECTED, or 0 until a sample needs it. */
	uint32_t *threads;
	uint32_t values[MAX_VALUE_TYPES];
	bool is_span[MAX_VALUE_TYPES];
};

struct sample_batch {
	size_t count;
	struct profile_sample samples[2 * PREFETCH_DISTANCE];
};

struct merger *merger_new(struct profile *into, const struct filter *filter)
{
	struct merger merger = { into, filter, false, pair_table_new(), pair_table_new() };

	return g_memdup2(&merger, sizeof(merger));
}

struct profile *merger_new_input(const struct merger *merger)
{
	return profile_new_borrowing(merger->into);
}

void merger_free(struct merger *merger)
{
	pair_table_free(merger->binary_ids);
	pair_table_free(merger->location_ids);
	g_free(merger);
}

/* Inputs borrow the merged profile's strings, so equal ones have equal addresses. */
static uint32_t merge_binary(struct merger *merger, const struct profile_binary *binary)
{
	uint64_t key = hash_mix(hash_mix(0, (uintptr_t)binary->path), (uintptr_t)binary->build_id);

	for (uint32_t id; pair_table_find(merger->binary_ids, key, &id); key++) {
		const struct profile_binary *known = profile_binary(merger->into, id);

		if (known->path == binary->path && known->build_id == binary->build_id &&
		    (binary->build_id[0] || known->debug_link_crc == binary->debug_link_crc))
			return id;
	}
	return pair_table_add(merger->binary_ids, key, profile_add_binary(merger->into, binary));
}

static bool has_lines(const struct profile *profile, const struct profile_location *location,
		      const struct profile_line *lines, size_t count)
{
	for (size_t i = 0; i < count && count == location->line_count; i++) {
		const struct profile_line *line = profile_line(profile, location->first_line + i);

		if (line->function != lines[i].function || line->file != lines[i].file ||
		    line->number != lines[i].number)
			return false;
	}
	return count == location->line_count;
}

static uint64_t location_key(const struct profile *from, const struct profile_location *location,
			     uint32_t binary)
{
	uint64_t key = hash_mix(location->address, binary);

	for (size_t i = 0; i < location->line_count; i++) {
		const struct profile_line *line = profile_line(from, location->first_line + i);

		key = hash_mix(hash_mix(key, (uintptr_t)line->function),
			       (uintptr_t)line->file + line->number);
	}
	return key;
}

static uint32_t merge_location(struct merger *merger, const struct profile *from,
			       const struct profile_location *location, uint32_t binary,
			       uint64_t key)
{
	const struct profile_line *lines =
		location->line_count ? profile_line(from, location->first_line) : NULL;
	uint32_t id;

	for (; pair_table_find(merger->location_ids, key, &id); key++) {
		const struct profile_location *known = profile_location(merger->into, id);

		if (known->address == location->address && known->binary == binary &&
		    known->kind == location->kind &&
		    has_lines(merger->into, known, lines, location->line_count))
			return id;
	}
	id = profile_add_location(merger->into, location->kind, binary, location->address);
	profile_set_lines(merger->into, id, lines, location->line_count);
	return pair_table_add(merger->location_ids, key, id);
}

static uint8_t match_name(const struct filter *filter, const char *name)
{
	return (filter->focus && g_regex_match(filter->focus, name, 0, NULL) ? MATCHES_FOCUS : 0) |
	       (filter->ignore && g_regex_match(filter->ignore, name, 0, NULL) ? MATCHES_IGNORE
									       : 0);
}

/* A lookup misses the cache thrice: in the table, at the location, and at its lines. */
static void prefetch_location(const struct merger *merger, const uint64_t *keys)
{
	const struct profile *into = merger->into;
	uint32_t id;

	pair_table_prefetch(merger->location_ids, keys[3 * PREFETCH_DISTANCE]);
	if (pair_table_find(merger->location_ids, keys[2 * PREFETCH_DISTANCE], &id))
		__builtin_prefetch(profile_location(into, id));
	if (pair_table_find(merger->location_ids, keys[PREFETCH_DISTANCE], &id) &&
	    profile_location(into, id)->line_count)
		__builtin_prefetch(profile_line(into, profile_location(into, id)->first_line));
}

static void translate_locations(struct merger *merger, struct translation *translation)
{
	const struct profile *from = translation->from;
	g_autofree uint32_t *binaries = g_new0(uint32_t, from->binaries->len);
	g_autofree uint64_t *keys = g_new0(uint64_t, from->locations->len + 3 * PREFETCH_DISTANCE);

	for (guint id = 1; id < from->binaries->len; id++)
		binaries[id] = merge_binary(merger, profile_binary(from, id));
	for (guint id = 0; id < from->locations->len; id++)
		keys[id] = location_key(from, profile_location(from, id),
					binaries[profile_location(from, id)->binary]);
	for (guint id = 0; id < from->locations->len; id++) {
		const struct profile_location *location = profile_location(from, id);

		prefetch_location(merger, keys + id);
		translation->locations[id] = merge_location(merger, from, location,
							    binaries[location->binary], keys[id]);
	}
}

static void match_stacks(const struct filter *filter, struct translation *translation)
{
	const struct profile *from = translation->from;
	g_autofree uint8_t *matches = g_new0(uint8_t, from->locations->len);

	for (guint id = 0; id < from->locations->len; id++) {
		const struct profile_location *location = profile_location(from, id);

		for (uint32_t i = 0; i < location->line_count; i++)
			matches[id] |= match_name(
				filter, profile_line(from, location->first_line + i)->function);
	}
	for (guint id = EMPTY_STACK + 1; id < from->stacks->len; id++) {
		const struct profile_stack *stack = profile_stack(from, id);

		translation->stack_matches[id] =
			translation->stack_matches[stack->callers] | matches[stack->location];
	}
}

/*
 * Each stack needs its callers' id, and costs a cache miss or two in a large profile. Stacks of one
 * depth do not wait for each other, so taking them depth by depth lets those misses overlap.
 */
static void translate_all_stacks(struct profile *into, struct translation *translation)
{
	const struct profile *from = translation->from;
	guint count = from->stacks->len;
	g_autofree uint32_t *depths = g_new0(uint32_t, count),
			    *starts = g_new0(uint32_t, count + 1),
			    *order = g_new0(uint32_t, count + PREFETCH_DISTANCE);
	uint32_t *ids = translation->stacks;

	for (guint id = EMPTY_STACK + 1; id < count; id++) {
		depths[id] = depths[profile_stack(from, id)->callers] + 1;
		starts[depths[id] + 1]++;
	}
	for (guint depth = 1; depth < count; depth++)
		starts[depth] += starts[depth - 1];
	for (guint id = EMPTY_STACK + 1; id < count; id++)
		order[starts[depths[id]]++] = id;
	for (guint i = 0; i + 1 < count; i++) {
		const struct profile_stack *stack = profile_stack(from, order[i]),
					   *ahead = profile_stack(from,
								  order[i + PREFETCH_DISTANCE]);

		if (order[i + PREFETCH_DISTANCE])
			profile_prefetch_frame(into, ids[ahead->callers],
					       translation->locations[ahead->location]);
		ids[order[i]] = profile_push_frame(into, ids[stack->callers],
						   translation->locations[stack->location]);
	}
}

static uint32_t translate_stack(struct merger *merger, struct translation *translation, uint32_t id)
{
	g_autoptr(GArray) missing = NULL;
	uint32_t stack;

	if (id == EMPTY_STACK || translation->stacks[id])
		return translation->stacks[id];
	missing = g_array_new(false, false, sizeof(uint32_t));
	for (; id != EMPTY_STACK && !translation->stacks[id];
	     id = profile_stack(translation->from, id)->callers)
		g_array_append_val(missing, id);
	stack = translation->stacks[id];
	for (guint i = missing->len; i-- > 0;) {
		id = g_array_index(missing, uint32_t, i);
		stack = translation->stacks[id] = profile_push_frame(
			merger->into, stack,
			translation->locations[profile_stack(translation->from, id)->location]);
	}
	return stack;
}

/* Keeps the part of a wait that lies in the filter's range. The sample's time is the wait's end. */
static void clip_span(const struct filter *filter, struct profile_sample *sample)
{
	if (filter->to_ns && sample->time >= filter->to_ns) {
		sample->weight -= MIN(sample->weight, (sample->time - filter->to_ns) / NS_PER_US);
		sample->time = sample->weight ? filter->to_ns - 1 : sample->time;
	}
	if (filter->from_ns && sample->time >= filter->from_ns)
		sample->weight =
			MIN(sample->weight, (sample->time - filter->from_ns + 1) / NS_PER_US);
}

/* Gives it the merged profile's ids and time, if it passes the filter. */
static bool translate_sample(struct merger *merger, struct translation *translation,
			     struct profile_sample *given)
{
	struct profile_sample sample = *given;
	const struct filter *filter = merger->filter;
	const struct profile_thread *thread = profile_thread(translation->from, sample.thread);
	uint32_t *thread_id = &translation->threads[sample.thread];
	uint8_t matches = translation->stack_matches[sample.stack];

	/*
	 * The first frame of a folded stack is read as its process name, but in other tools' files
	 * it is a function, so the regular expressions apply to it too.
	 */
	if (!thread->pid && translation->from->lacks_times)
		matches |= match_name(filter, thread->process_name);
	if (translation->is_span[sample.value])
		clip_span(filter, &sample);
	if (*thread_id == REJECTED || matches != (filter->focus ? MATCHES_FOCUS : 0) ||
	    sample.time < filter->from_ns || (filter->to_ns && sample.time >= filter->to_ns))
		return false;
	if (!*thread_id)
		*thread_id = profile_add_thread(merger->into, thread) + 1;
	sample.thread = *thread_id - 1;
	sample.value = translation->values[sample.value];
	sample.stack = translate_stack(merger, translation, sample.stack);
	sample.time += merger->into->duration_ns - filter->from_ns;
	profile_prefetch_sample(merger->into, &sample);
	*given = sample;
	return true;
}

static void add_samples(struct merger *merger, struct translation *translation)
{
	const struct profile *from = translation->from;
	size_t count = profile_sample_count(from);
	typeof(merger->into->moments) moments;

	/* Totals are added as if each were one sample, which would overstate the noise. */
	memcpy(moments, merger->into->moments, sizeof(moments));
	for (guint id = 0; id < profile_value_count(from); id++) {
		moments[translation->values[id]].sum += from->moments[id].sum;
		moments[translation->values[id]].squares += from->moments[id].squares;
	}
	for (size_t next = 0; next < count;) {
		struct sample_batch batch = { 0 };

		while (next < count && batch.count < G_N_ELEMENTS(batch.samples)) {
			batch.samples[batch.count] = profile_sample_at(from, next++);
			batch.count +=
				translate_sample(merger, translation, &batch.samples[batch.count]);
		}
		for (size_t i = 0; i < batch.count; i++)
			profile_add_sample(merger->into, &batch.samples[i]);
	}
	memcpy(merger->into->moments, moments, sizeof(moments));
}

static void add_releases(struct merger *merger, struct translation *translation)
{
	const struct filter *filter = merger->filter;
	const struct profile *from = translation->from;

	for (guint i = 0; profile_has_timeline(from) && i < from->releases->len; i++) {
		struct profile_release release = *profile_release(from, i);

		if ((filter->to_ns && release.time >= filter->to_ns) ||
		    !translate_sample(merger, translation, &release.sample))
			continue;
		release.time += merger->into->duration_ns - filter->from_ns;
		profile_add_release(merger->into, &release);
	}
}

static bool can_add(const struct merger *merger, struct profile *from, const char *path,
		    GError **error)
{
	struct profile *into = merger->into;
	const struct filter *filter = merger->filter;
	bool lacks_ids = from->threads->len && !profile_thread(from, 0)->tid;

	if (from->lacks_times &&
	    (filter_uses_time(filter) || (lacks_ids && filter_uses_ids(filter))))
		g_set_error(error, PROFILE_ERROR, 0, "%s holds no times or ids to filter by", path);
	else if (merger->has_input && from->unit != into->unit)
		g_set_error(error, PROFILE_ERROR, 0, "%s counts %s, and cannot be merged with %s",
			    path, profile_unit_name(from->unit), profile_unit_name(into->unit));
	else if (!profiles_count_alike(from, into))
		g_set_error(error, PROFILE_ERROR, 0, "%s counts %s, and cannot be merged with %s",
			    path, from->event, into->event);
	else if (!profile_raise_decimals(from, into->decimals) ||
		 !profile_raise_decimals(into, from->decimals) ||
		 from->total_weight + from->hidden_weight > profile_weight_left(into))
		g_set_error(error, PROFILE_ERROR, 0, "with %s, the counts add up to more than 2^62",
			    path);
	else
		return true;
	return false;
}

static bool translate_values(struct merger *merger, struct translation *translation,
			     const char *path, GError **error)
{
	for (guint id = 0; id < profile_value_count(translation->from); id++) {
		struct value_type type = profile_value_at(translation->from, id), *merged;

		if (!profile_add_value(merger->into, &type, &translation->values[id])) {
			g_set_error(error, PROFILE_ERROR, 0,
				    "with %s, there are more than %d types of value", path,
				    MAX_VALUE_TYPES);
			return false;
		}
		translation->is_span[id] = value_is_span(&type);
		merged = profile_value(merger->into, translation->values[id]);
		if (merged->period_ns != type.period_ns)
			merged->period_ns = 0;
	}
	return true;
}

static void merge_description(struct merger *merger, const struct profile *from)
{
	const struct filter *filter = merger->filter;
	struct profile *into = merger->into;
	uint64_t end = filter->to_ns ? MIN(filter->to_ns, from->duration_ns) : from->duration_ns;

	if (!merger->has_input) {
		into->unit = from->unit;
		into->title = profile_string(into, from->title);
		into->period_ns = from->period_ns;
		into->period_bytes = from->period_bytes;
		into->start_time = from->start_time ? from->start_time + filter->from_ns : 0;
	}
	if (!into->event[0])
		into->event = profile_string(into, from->event);
	/* Inputs sampled at different rates have no common period. */
	if (into->period_ns != from->period_ns)
		into->period_ns = 0;
	into->duration_ns += end - MIN(end, filter->from_ns);
	into->lost += from->lost;
	into->lost_releases += from->lost_releases;
	into->lacks_times |= from->lacks_times;
	merger->has_input = true;
}

bool merger_add(struct merger *merger, struct profile *from, const char *path, GError **error)
{
	g_autofree uint32_t *locations = g_new0(uint32_t, from->locations->len);
	g_autofree uint32_t *stacks = g_new0(uint32_t, from->stacks->len);
	g_autofree uint8_t *matches = g_new0(uint8_t, from->stacks->len);
	g_autofree uint32_t *threads = g_new0(uint32_t, from->threads->len);
	struct translation translation = { from, locations, stacks, matches, threads };

	if (!can_add(merger, from, path, error) ||
	    !translate_values(merger, &translation, path, error))
		return false;
	translate_locations(merger, &translation);
	for (guint id = 0; id < from->threads->len; id++)
		threads[id] = filter_passes_thread(merger->filter, profile_thread(from, id))
				      ? 0
				      : REJECTED;
	/* With a filter, only the stacks that pass are copied, when a sample needs them. */
	if (filter_is_empty(merger->filter))
		translate_all_stacks(merger->into, &translation);
	else if (merger->filter->focus || merger->filter->ignore)
		match_stacks(merger->filter, &translation);
	levels_supersede(merger->into, from);
	add_samples(merger, &translation);
	add_releases(merger, &translation);
	merge_description(merger, from);
	return true;
}
