#include "report/model/merge.h"

#include <string.h>

#include "report/model/pair_table.h"
#include "report/model/values.h"

enum { MATCHES_FOCUS = 1, MATCHES_IGNORE = 2 };

struct merger {
	struct profile *into;
	const struct filter *filter;
	bool has_input;
	/* From an item's contents to its id plus one, so that inputs share their equal items. */
	GHashTable *binary_ids;
	GHashTable *location_ids;
};

/* Maps ids in the profile being added to ids in the merged one. */
struct translation {
	const struct profile *from;
	uint32_t *locations;
	/* EMPTY_STACK until a sample needs it. */
	uint32_t *stacks;
	/* For each stack, the MATCHES_ bits of all its frames. */
	uint8_t *stack_matches;
	/* The id plus one, or 0 until a sample needs it. */
	uint32_t *threads;
	uint32_t values[MAX_VALUE_TYPES];
};

static bool has_ids(const GArray *ids)
{
	return ids && ids->len;
}

bool filter_uses_time(const struct filter *filter)
{
	return filter->from_ns || filter->to_ns;
}

bool filter_is_empty(const struct filter *filter)
{
	return !has_ids(filter->pids) && !has_ids(filter->tids) && !filter_uses_time(filter) &&
	       !filter->focus && !filter->ignore;
}

static GHashTable *bytes_table_new(void)
{
	return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
				     NULL);
}

struct merger *merger_new(struct profile *into, const struct filter *filter)
{
	struct merger merger = { into, filter, false, bytes_table_new(), bytes_table_new() };

	return g_memdup2(&merger, sizeof(merger));
}

void merger_free(struct merger *merger)
{
	g_hash_table_unref(merger->binary_ids);
	g_hash_table_unref(merger->location_ids);
	g_free(merger);
}

/* Frees `key`. Returns its id, which is `next_id` if the key is new. */
static uint32_t intern_key(GHashTable *table, GString *key, uint32_t next_id)
{
	g_autoptr(GBytes) bytes = g_string_free_to_bytes(key);
	uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(table, bytes));

	if (!known)
		g_hash_table_insert(table, g_bytes_ref(bytes), GUINT_TO_POINTER(next_id + 1));
	return known ? known - 1 : next_id;
}

static uint32_t merge_binary(struct merger *merger, const struct profile_binary *binary)
{
	GString *key = g_string_new(NULL);
	uint32_t next_id = merger->into->binaries->len, id;

	g_string_printf(key, "%s\n%s\n%x", binary->build_id, binary->path,
			binary->build_id[0] ? 0 : binary->debug_link_crc);
	id = intern_key(merger->binary_ids, key, next_id);
	return id == next_id ? profile_add_binary(merger->into, binary) : id;
}

static uint32_t merge_location(struct merger *merger, const struct profile *from,
			       const struct profile_location *location, uint32_t binary)
{
	const struct profile_line *lines =
		location->line_count ? profile_line(from, location->first_line) : NULL;
	const uint64_t place[] = { location->address, pair_key(binary, location->kind) };
	GString *key = g_string_new_len((const char *)place, sizeof(place));
	uint32_t next_id = merger->into->locations->len, id;

	for (size_t i = 0; i < location->line_count; i++)
		g_string_append_printf(key, "%s\n%s\n%u\n", lines[i].function, lines[i].file,
				       lines[i].number);
	id = intern_key(merger->location_ids, key, next_id);
	if (id == next_id) {
		profile_add_location(merger->into, location->kind, binary, location->address);
		profile_name_location(merger->into, id, lines, location->line_count);
	}
	return id;
}

static uint8_t match_name(const struct filter *filter, const char *name)
{
	return (filter->focus && g_regex_match(filter->focus, name, 0, NULL) ? MATCHES_FOCUS : 0) |
	       (filter->ignore && g_regex_match(filter->ignore, name, 0, NULL) ? MATCHES_IGNORE
									       : 0);
}

static void translate_frames(struct merger *merger, struct translation *translation)
{
	const struct profile *from = translation->from;
	g_autofree uint32_t *binaries = g_new0(uint32_t, from->binaries->len);
	g_autofree uint8_t *matches = g_new0(uint8_t, from->locations->len);

	for (guint id = 1; id < from->binaries->len; id++)
		binaries[id] = merge_binary(merger, profile_binary(from, id));
	for (guint id = 0; id < from->locations->len; id++) {
		const struct profile_location *location = profile_location(from, id);

		translation->locations[id] =
			merge_location(merger, from, location, binaries[location->binary]);
		for (uint32_t i = 0; i < location->line_count; i++)
			matches[id] |=
				match_name(merger->filter,
					   profile_line(from, location->first_line + i)->function);
	}
	for (guint id = EMPTY_STACK + 1; id < from->stacks->len; id++) {
		const struct profile_stack *stack = profile_stack(from, id);

		translation->stack_matches[id] =
			translation->stack_matches[stack->callers] | matches[stack->location];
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

static bool id_passes(const GArray *ids, uint32_t id)
{
	for (guint i = 0; ids && i < ids->len; i++) {
		if ((uint32_t)g_array_index(ids, int, i) == id)
			return true;
	}
	return !has_ids(ids);
}

static void add_sample(struct merger *merger, struct translation *translation,
		       struct profile_sample sample)
{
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
	if (!id_passes(filter->pids, thread->pid) || !id_passes(filter->tids, thread->tid) ||
	    matches != (filter->focus ? MATCHES_FOCUS : 0) || sample.time < filter->from_ns ||
	    (filter->to_ns && sample.time >= filter->to_ns))
		return;
	if (!*thread_id)
		*thread_id = profile_add_thread(merger->into, thread) + 1;
	sample.thread = *thread_id - 1;
	sample.value = translation->values[sample.value];
	sample.stack = translate_stack(merger, translation, sample.stack);
	sample.time += merger->into->duration_ns - filter->from_ns;
	profile_add_sample(merger->into, &sample);
}

static bool can_add(const struct merger *merger, struct profile *from, const char *path,
		    GError **error)
{
	struct profile *into = merger->into;
	const struct filter *filter = merger->filter;
	bool lacks_ids = from->threads->len && !profile_thread(from, 0)->tid;

	if (from->lacks_times && (filter_uses_time(filter) ||
				  (lacks_ids && (has_ids(filter->pids) || has_ids(filter->tids)))))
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
		into->start_time = from->start_time ? from->start_time + filter->from_ns : 0;
	}
	if (!into->event[0])
		into->event = profile_string(into, from->event);
	/* Inputs sampled at different rates have no common period. */
	if (into->period_ns != from->period_ns)
		into->period_ns = 0;
	into->duration_ns += end - MIN(end, filter->from_ns);
	into->lost += from->lost;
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
	translate_frames(merger, &translation);
	for (size_t i = 0; i < profile_sample_count(from); i++)
		add_sample(merger, &translation, profile_sample_at(from, i));
	merge_description(merger, from);
	return true;
}
