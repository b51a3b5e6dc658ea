#include "report/graphs/page_data.h"

#include <inttypes.h>
#include <string.h>

#include "report/graphs/packing.h"
#include "report/model/text.h"
#include "report/model/values.h"
#include "report/model/varint.h"

static const char *boolean(bool value)
{
	return value ? "true" : "false";
}

/* A diff has only the sum of what is shown. */
static void write_values(const struct profile *profile, bool is_diff, FILE *out)
{
	fputs(",\n\"values\":[", out);
	for (guint id = 0; id < (is_diff ? 1 : profile_value_count(profile)); id++) {
		struct value_type type =
			is_diff ? (struct value_type){ profile->event, profile->unit, 0, true }
				: profile_value_at(profile, id);

		fprintf(out,
			"%s{\"unit\":\"%s\",\"period\":%.3f,\"isShown\":%s,\"isSpan\":%s,"
			"\"isWait\":%s",
			id ? "," : "", profile_unit_name(type.unit), (double)type.period_ns / 1e3,
			boolean(type.is_shown), boolean(value_is_span(&type)),
			boolean(!is_diff && value_is_wait(&type)));
		pack_text("name", type.name, out);
		fputc('}', out);
	}
	fputc(']', out);
}

/* A thread has an entry in the profile for each of its names. Returns the page's id of each. */
static uint32_t *write_threads(const struct profile *profile, FILE *out)
{
	uint32_t *ids = g_new0(uint32_t, profile->threads->len + 1);
	g_autoptr(PairTable) known = pair_table_new();
	g_autoptr(GPtrArray) latest = g_ptr_array_new();

	for (guint id = 0; id < profile->threads->len; id++) {
		struct profile_thread *thread = profile_thread(profile, id);
		uint64_t key = pair_key(thread->tid ? thread->pid : id, thread->tid);

		if (!pair_table_find(known, key, &ids[id])) {
			ids[id] = pair_table_add(known, key, latest->len);
			g_ptr_array_add(latest, NULL);
		}
		latest->pdata[ids[id]] = thread;
	}
	fputs(",\n\"threads\":[", out);
	for (guint i = 0; i < latest->len; i++) {
		const struct profile_thread *thread = latest->pdata[i];
		g_autofree char *title = profile_thread_title(thread),
				*process = profile_process_title(thread);

		fprintf(out, "%s{\"pid\":%" PRIu32 ",\"tid\":%" PRIu32, i ? "," : "", thread->pid,
			thread->tid);
		pack_text("title", title, out);
		pack_text("process", process, out);
		fputc('}', out);
	}
	fputc(']', out);
	return ids;
}

static void write_totals(const struct profile *profile, const struct profile *baseline, FILE *out)
{
	g_autofree uint32_t *threads = write_threads(profile, out);
	GByteArray *totals = g_byte_array_new(), *before = g_byte_array_new();

	for (guint i = 0; i < profile->totals->len; i++) {
		const struct profile_total *total = profile_total(profile, i);

		put_number(totals, threads[total->thread]);
		put_number(totals, baseline ? 0 : total->value);
		put_number(totals,
			   !baseline || profile_shows(profile, total->value) ? total->weight : 0);
	}
	for (guint i = 0; baseline && i < baseline->totals->len; i++) {
		const struct profile_total *total = profile_total(baseline, i);

		put_number(before, profile_shows(baseline, total->value) ? total->weight : 0);
	}
	fprintf(out, ",\n\"totalCount\":%u", profile->totals->len);
	pack_numbers("totals", totals, out);
	pack_numbers("before", before, out);
}

/* `profile` may be NULL. */
static void find_leaves(struct call_tree *tree, const struct profile *profile, GArray *leaves)
{
	for (guint i = 0; profile && i < profile->totals->len; i++) {
		const struct profile_total *total = profile_total(profile, i);
		uint32_t node = call_tree_node(tree, profile, total->thread, total->stack);

		g_array_append_val(leaves, node);
	}
}

static void write_tree(struct call_tree *tree, const struct profile *profile, enum frames_view view,
		       FILE *out)
{
	g_autoptr(GArray) leaves = g_array_new(false, false, sizeof(uint32_t));
	GByteArray *numbers = g_byte_array_new();
	g_autofree uint32_t *places = NULL;

	call_tree_restart(tree, view);
	find_leaves(tree, tree->options.baseline, leaves);
	find_leaves(tree, profile, leaves);
	call_tree_sort(tree);
	fprintf(out, "{\"frames\":\"%s\"", frames_view_names[view]);
	places = pack_nodes(tree, out);
	for (guint i = 0; i < leaves->len; i++)
		put_number(numbers, places[g_array_index(leaves, uint32_t, i)]);
	pack_numbers("leaves", numbers, out);
	fputc('}', out);
}

/* One for each choice of --frames that differs, with the one that was asked for first. */
static void write_trees(struct call_tree *tree, const struct profile *profile,
			const struct view_options *options, FILE *out)
{
	fputs(",\n\"trees\":[", out);
	write_tree(tree, profile, options->frames, out);
	for (enum frames_view view = 0; profile->has_language_frames && frames_view_names[view];
	     view++) {
		if (view == options->frames)
			continue;
		fputc(',', out);
		write_tree(tree, profile, view, out);
	}
	fputc(']', out);
}

void page_data_write(const struct profile *profile, const struct view_options *options, FILE *out)
{
	g_autoptr(CallTree) tree = call_tree_new(options, NULL);
	g_autofree char *description = profile_describe(profile),
			*before = options->baseline ? profile_describe(options->baseline) : NULL;

	fprintf(out, "{\"duration\":%" PRIu64, profile->duration_ns / 1000 + 1);
	pack_text("title", profile->title, out);
	pack_text("event", profile->event, out);
	pack_text("description", description, out);
	pack_text("descriptionBefore", before ?: "", out);
	pack_comparison(profile, options, out);
	write_values(profile, options->baseline, out);
	write_totals(profile, options->baseline, out);
	write_trees(tree, profile, options, out);
	page_lines_write(profile, tree, out);
	pack_labels(tree, out);
	if (profile_has_timeline(profile) && !options->baseline && profile->duration_ns)
		page_samples_write(profile, out);
	fputc('}', out);
}
