#include "report/model/profile.h"

#include <inttypes.h>
#include <string.h>

#include "report/model/text.h"

/* Past this, duplicates would cost more memory than finding them costs time. */
#define MAX_DUPLICATE_TOTALS (1 << 20)

/*
 * Adds an element, and returns its index. GArray's own append costs several times as much. This
 * reserves room at each power of two, so the array must grow in no other way.
 */
static inline uint32_t lengthen(GArray *array)
{
	guint length = array->len;

	if (!(length & (length - 1)))
		g_array_set_size(array, MAX(2 * length, 1));
	array->len = length + 1;
	return length;
}

static guint hash_thread(gconstpointer key)
{
	const struct profile_thread *thread = key;

	return thread->tid ^ pair_hash(thread->name);
}

static gboolean threads_equal(gconstpointer a, gconstpointer b)
{
	/* The names are interned, and the struct has no padding. */
	return memcmp(a, b, sizeof(struct profile_thread)) == 0;
}

static struct profile *new_with_strings(GStringChunk *strings)
{
	struct profile *profile = g_new0(struct profile, 1);

	profile->values = g_array_new(false, false, sizeof(struct value_type));
	profile->binaries = g_array_new(false, false, sizeof(struct profile_binary));
	profile->locations = g_array_new(false, false, sizeof(struct profile_location));
	profile->lines = g_array_new(false, false, sizeof(struct profile_line));
	profile->stacks = g_array_new(false, false, sizeof(struct profile_stack));
	profile->threads = g_array_new(false, false, sizeof(struct profile_thread));
	profile->totals = g_array_new(false, false, sizeof(struct profile_total));
	profile->timeline = g_array_new(false, false, sizeof(struct profile_sample));
	profile->releases = g_array_new(false, false, sizeof(struct profile_release));
	profile->strings = strings;
	profile->stack_ids = pair_table_new();
	profile->thread_ids = g_hash_table_new_full(hash_thread, threads_equal, g_free, NULL);
	profile->total_ids = pair_table_new();
	profile->remark_ids = pair_table_new();
	profile->outer_ids = pair_table_new();
	profile->event = profile->title = profile_string(profile, NULL);
	profile_add_binary(profile, &(struct profile_binary){ 0 });
	lengthen(profile->stacks);
	*profile_stack(profile, EMPTY_STACK) = (struct profile_stack){ 0 };
	return profile;
}

struct profile *profile_new(void)
{
	return new_with_strings(g_string_chunk_new(65536));
}

struct profile *profile_new_borrowing(struct profile *lender)
{
	struct profile *profile = new_with_strings(lender->strings);

	profile->borrows_strings = true;
	return profile;
}

void profile_describe_like(struct profile *profile, const struct profile *original)
{
	profile->unit = original->unit;
	profile->event = profile_string(profile, original->event);
	profile->title = profile_string(profile, original->title);
	profile->period_ns = original->period_ns;
	profile->period_bytes = original->period_bytes;
	g_array_append_vals(profile->values, original->values->data, original->values->len);
	for (guint id = 0; id < profile->values->len; id++)
		profile_value(profile, id)->name =
			profile_string(profile, profile_value(original, id)->name);
}

struct profile *profile_new_like(const struct profile *original)
{
	struct profile *profile = profile_new();

	profile_describe_like(profile, original);
	profile->keeps_timeline = original->keeps_timeline;
	return profile;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	g_array_unref(profile->values);
	g_array_unref(profile->binaries);
	g_array_unref(profile->locations);
	g_array_unref(profile->lines);
	g_array_unref(profile->stacks);
	g_array_unref(profile->threads);
	g_array_unref(profile->totals);
	g_array_unref(profile->timeline);
	g_array_unref(profile->releases);
	if (!profile->borrows_strings)
		g_string_chunk_free(profile->strings);
	pair_table_free(profile->stack_ids);
	g_hash_table_unref(profile->thread_ids);
	pair_table_free(profile->total_ids);
	pair_table_free(profile->remark_ids);
	pair_table_free(profile->outer_ids);
	g_free(profile);
}

static bool is_printable_ascii(const char *text)
{
	while (g_ascii_isprint(*text))
		text++;
	return !*text;
}

const char *profile_string(struct profile *profile, const char *text)
{
	g_autofree char *plain = text && !is_printable_ascii(text) ? plain_text(text) : NULL;

	return g_string_chunk_insert_const(profile->strings, plain ?: text ?: "");
}

uint32_t profile_add_binary(struct profile *profile, const struct profile_binary *given)
{
	struct profile_binary binary = *given;

	binary.path = profile_string(profile, given->path);
	binary.build_id = profile_string(profile, given->build_id);
	binary.debug_link = profile_string(profile, given->debug_link);
	binary.runtime = profile_string(profile, given->runtime);
	return g_array_append_val(profile->binaries, binary)->len - 1;
}

uint32_t profile_add_location(struct profile *profile, enum location_kind kind, uint32_t binary,
			      uint64_t address)
{
	uint32_t id = lengthen(profile->locations);

	profile->has_language_frames |= kind == LOCATION_LANGUAGE;
	*profile_location(profile, id) =
		(struct profile_location){ .address = address, .binary = binary, .kind = kind };
	return id;
}

void profile_set_lines(struct profile *profile, uint32_t id, const struct profile_line *lines,
		       size_t count)
{
	struct profile_location *location = profile_location(profile, id);

	location->first_line = profile->lines->len;
	location->line_count = (uint16_t)MIN(count, UINT16_MAX);
	/* If there are too many lines, the outermost ones are kept. */
	for (size_t i = count - location->line_count; i < count; i++) {
		uint32_t added = lengthen(profile->lines);

		*profile_line(profile, added) = lines[i];
	}
}

void profile_name_location(struct profile *profile, uint32_t id, const struct profile_line *lines,
			   size_t count)
{
	profile_set_lines(profile, id, lines, count);
	for (guint i = profile_location(profile, id)->first_line; i < profile->lines->len; i++) {
		struct profile_line *line = profile_line(profile, i);

		line->function = profile_string(profile, line->function);
		line->file = profile_string(profile, line->file);
	}
}

bool is_remark(const char *name)
{
	return g_str_has_prefix(name, "[incomplete: ") || strcmp(name, "[stitched]") == 0;
}

uint32_t profile_remark(struct profile *profile, const char *text)
{
	struct profile_line line = { .function = profile_string(profile, text) };
	uint32_t id;

	if (pair_table_find(profile->remark_ids, (uintptr_t)line.function, &id))
		return id;
	id = profile_add_location(profile, LOCATION_REMARK, 0, 0);
	profile_name_location(profile, id, &line, 1);
	return pair_table_add(profile->remark_ids, (uintptr_t)line.function, id);
}

uint32_t profile_outer_location(struct profile *profile, uint32_t location, uint32_t dropped)
{
	struct profile_location outer = *profile_location(profile, location);
	uint32_t id = location;

	if (!dropped || pair_table_find(profile->outer_ids, pair_key(location, dropped), &id))
		return id;
	outer.first_line += dropped;
	outer.line_count -= dropped;
	id = profile_add_location(profile, outer.kind, outer.binary, outer.address);
	*profile_location(profile, id) = outer;
	return pair_table_add(profile->outer_ids, pair_key(location, dropped), id);
}

static uint32_t append_stack(struct profile *profile, uint32_t callers, uint32_t location)
{
	uint32_t id = lengthen(profile->stacks);

	*profile_stack(profile, id) = (struct profile_stack){ callers, location };
	return id;
}

uint32_t profile_push_frame(struct profile *profile, uint32_t callers, uint32_t location)
{
	struct profile_stack *parent = profile_stack(profile, callers);
	uint32_t id;

	if (profile->allows_duplicates)
		return append_stack(profile, callers, location);
	if (!parent->first_callee) {
		parent->first_callee = profile->stacks->len;
		parent->first_callee_location = location;
		return append_stack(profile, callers, location);
	}
	if (parent->first_callee_location == location)
		return parent->first_callee;
	if (pair_table_find(profile->stack_ids, pair_key(callers, location), &id))
		return id;
	return pair_table_add(profile->stack_ids, pair_key(callers, location),
			      append_stack(profile, callers, location));
}

uint32_t profile_add_thread(struct profile *profile, const struct profile_thread *given)
{
	struct profile_thread thread = { given->pid,
					 given->tid,
					 profile_string(profile, given->process_name),
					 profile_string(profile, given->name),
					 profile_string(profile, given->command),
					 profile_string(profile, given->cgroup),
					 profile_string(profile, given->ancestors) };
	gpointer id;

	if (!g_hash_table_lookup_extended(profile->thread_ids, &thread, NULL, &id)) {
		id = GUINT_TO_POINTER(g_array_append_val(profile->threads, thread)->len - 1);
		g_hash_table_insert(profile->thread_ids, g_memdup2(&thread, sizeof(thread)), id);
	}
	return GPOINTER_TO_UINT(id);
}

static uint64_t total_key(const struct profile_sample *sample)
{
	return pair_key(sample->thread * MAX_VALUE_TYPES + sample->value, sample->stack);
}

void profile_prefetch_sample(const struct profile *profile, const struct profile_sample *sample)
{
	pair_table_prefetch(profile->total_ids, total_key(sample));
}

void profile_add_sample(struct profile *profile, const struct profile_sample *sample)
{
	struct profile_total total = { sample->thread, sample->stack, 0, sample->value };
	uint64_t key = total_key(sample);
	uint32_t id;

	if (profile->allows_duplicates && profile->totals->len < MAX_DUPLICATE_TOTALS)
		id = g_array_append_val(profile->totals, total)->len - 1;
	else if (!pair_table_find(profile->total_ids, key, &id))
		id = pair_table_add(profile->total_ids, key,
				    g_array_append_val(profile->totals, total)->len - 1);
	profile_total(profile, id)->weight += sample->weight;
	profile->moments[sample->value].sum += (double)sample->weight;
	profile->moments[sample->value].squares += (double)sample->weight * (double)sample->weight;
	if (profile_shows(profile, sample->value))
		profile->total_weight += sample->weight;
	else
		profile->hidden_weight += sample->weight;
	if (profile_has_timeline(profile))
		g_array_append_vals(profile->timeline, sample, 1);
}

void profile_add_release(struct profile *profile, const struct profile_release *release)
{
	uint64_t weight;
	uint32_t id;

	/* A damaged file may have lost the sample. */
	if (!pair_table_find(profile->total_ids, total_key(&release->sample), &id))
		return;
	weight = MIN(release->sample.weight, profile_total(profile, id)->weight);
	profile_total(profile, id)->weight -= weight;
	if (profile_shows(profile, release->sample.value))
		profile->total_weight -= weight;
	else
		profile->hidden_weight -= weight;
	if (profile_has_timeline(profile))
		g_array_append_vals(profile->releases, release, 1);
}

bool profile_has_timeline(const struct profile *profile)
{
	return profile->keeps_timeline && !profile->lacks_times;
}

size_t profile_sample_count(const struct profile *profile)
{
	return profile_has_timeline(profile) ? profile->timeline->len : profile->totals->len;
}

struct profile_sample profile_sample_at(const struct profile *profile, size_t index)
{
	const struct profile_total *total;

	if (profile_has_timeline(profile))
		return *profile_sample(profile, index);
	total = profile_total(profile, index);
	return (struct profile_sample){ 0, total->weight, total->thread, total->stack,
					0, total->value };
}

uint64_t profile_weight_left(const struct profile *profile)
{
	return MAX_TOTAL_WEIGHT - profile->total_weight - profile->hidden_weight;
}

bool profile_raise_decimals(struct profile *profile, unsigned decimals)
{
	for (; profile->decimals < decimals; profile->decimals++) {
		if (profile->total_weight + profile->hidden_weight > MAX_TOTAL_WEIGHT / 10)
			return false;
		profile->total_weight *= 10;
		profile->hidden_weight *= 10;
		for (guint i = 0; i < profile->totals->len; i++)
			profile_total(profile, i)->weight *= 10;
		profile->lacks_times = true;
	}
	return true;
}

void profile_clear_samples(struct profile *profile)
{
	g_autoptr(GArray) totals = profile->totals;

	profile->totals = g_array_new(false, false, sizeof(struct profile_total));
	pair_table_clear(profile->total_ids);
	profile->total_weight = profile->hidden_weight = 0;
	for (guint i = 0; profile->values->len && i < totals->len; i++) {
		const struct profile_total *total = &g_array_index(totals, struct profile_total, i);

		if (total->weight && profile_value(profile, total->value)->is_level)
			profile_add_sample(
				profile, &(struct profile_sample){ 0, total->weight, total->thread,
								   total->stack, 0, total->value });
	}
	g_array_set_size(profile->timeline, 0);
	g_array_set_size(profile->releases, 0);
}

char *profile_amount(enum profile_unit unit, uint64_t amount)
{
	if (unit == UNIT_BYTES) {
		/* g_format_size would join the unit with a no-break space, and translate it. */
		static const char *const prefixes[] = { "Ki", "Mi", "Gi", "Ti", "Pi", "Ei" };
		unsigned power = (g_bit_storage(amount) - 1) / 10;

		return power ? g_strdup_printf("%.1f %sB",
					       (double)amount / (double)(1ULL << 10 * power),
					       prefixes[power - 1])
			     : g_strdup_printf("%" PRIu64 " B", amount);
	}
	if (unit != UNIT_MICROSECONDS)
		return g_strdup_printf("%" PRIu64, amount);
	if (amount < 1000)
		return g_strdup_printf("%" PRIu64 " us", amount);
	return amount < 1000000 ? g_strdup_printf("%.1f ms", (double)amount / 1e3)
				: g_strdup_printf("%.2f s", (double)amount / 1e6);
}

char *profile_describe(const struct profile *profile)
{
	g_autofree char *amount = profile_amount(profile->unit, profile->total_weight);
	GString *text = g_string_new(amount);

	if (profile->unit != UNIT_BYTES && profile->unit != UNIT_MICROSECONDS)
		g_string_append_printf(text, " %s", profile_unit_name(profile->unit));
	if (profile->event[0])
		g_string_append_printf(text, " of %s", profile->event);
	if (profile->duration_ns)
		g_string_append_printf(text, " in %.1f s", (double)profile->duration_ns / 1e9);
	if (profile->lost)
		g_string_append_printf(text, "; %" PRIu64 " samples were lost", profile->lost);
	if (profile->lost_releases)
		g_string_append_printf(text,
				       "; %" PRIu64 " frees were lost, so memory that is shown "
				       "as in use may have been freed",
				       profile->lost_releases);
	return g_string_free(text, false);
}

char *profile_thread_title(const struct profile_thread *thread)
{
	if (!thread->tid)
		return g_strdup(thread->process_name);
	if (thread->name == thread->process_name)
		return g_strdup_printf("%s (%" PRIu32 ")", thread->name, thread->tid);
	return g_strdup_printf("%s (%s, %" PRIu32 ")", thread->name, thread->process_name,
			       thread->tid);
}

char *profile_process_title(const struct profile_thread *thread)
{
	return thread->pid ? g_strdup_printf("%s (%" PRIu32 ")", thread->process_name, thread->pid)
			   : g_strdup(thread->process_name);
}

const char *file_name_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

const char *profile_unit_name(enum profile_unit unit)
{
	static const char *const names[UNIT_COUNT] = { "samples", "microseconds", "events", "bytes",
						       "objects" };

	return names[unit];
}

char *name_by_address(const char *path, uint64_t address)
{
	g_autofree char *base = g_path_get_basename(path);

	return path[0] ? g_strdup_printf("%s+0x%" PRIx64, base, address) : g_strdup("[unknown]");
}
