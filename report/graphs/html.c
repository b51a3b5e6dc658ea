/*
 * Writes the HTML page: page/page.html with its style, its scripts and the profile filled in. The
 * profile is JSON, whose long lists are LEB128 numbers in base64. page/profile.js decodes it.
 */
#include <inttypes.h>
#include <string.h>

#include "report/graphs/graphs.h"
#include "report/model/levels.h"
#include "report/model/text.h"
#include "report/model/varint.h"

/* The timeline divides the recording into this many equal slots. */
#define TIME_SLOTS 1000
/* Scaled baseline weights are fractional, so they are written in fixed point: times this. */
#define BASELINE_PRECISION 256

static const unsigned char page[] = {
#include "report/graphs/page/page.html.inc"
	0
};

static const unsigned char style[] = {
#include "report/graphs/page/page.css.inc"
	0
};

static const unsigned char script[] = {
#include "report/graphs/page/frames.js.inc"
#include "report/graphs/page/graph.js.inc"

#include "report/graphs/page/profile.js.inc"
#include "report/graphs/page/table.js.inc"
#include "report/graphs/page/timeline.js.inc"
/* Last, because it runs on load and needs the classes above. */
#include "report/graphs/page/main.js.inc"
	0
};

/* The weight of one stack of one thread in one time slot. */
struct cell {
	uint32_t slot;
	uint32_t thread;
	uint32_t node;
	uint64_t weight;
};

static int compare_cells(gconstpointer a, gconstpointer b)
{
	const struct cell *left = a, *right = b;

	if (left->slot != right->slot)
		return left->slot < right->slot ? -1 : 1;
	if (left->thread != right->thread)
		return left->thread < right->thread ? -1 : 1;
	return (left->node > right->node) - (left->node < right->node);
}

/* Frees `numbers`. */
static void write_numbers(const char *key, GByteArray *numbers, FILE *out)
{
	g_autofree char *text = g_base64_encode(numbers->data, numbers->len);

	fprintf(out, ",\n\"%s\":\"%s\"", key, text);
	g_byte_array_unref(numbers);
}

/*
 * Writes the nodes after the root in depth-first order, each as two numbers: how many levels its
 * parent is above the previous node, and its label. The page numbers nodes in that order. Returns
 * those numbers, indexed by tree node id.
 */
static uint32_t *write_nodes(const struct call_tree *tree, FILE *out)
{
	GByteArray *nodes = g_byte_array_new(), *before = g_byte_array_new();
	uint32_t *page_ids = g_new0(uint32_t, tree->nodes->len), depth = 0, count = 1;

	for (uint32_t id = TREE_ROOT, last_depth = 0;
	     (id = call_tree_next(tree, id, true, &depth)) != TREE_ROOT; last_depth = depth) {
		const struct tree_node *node = tree_node(tree, id);

		page_ids[id] = count++;
		put_number(nodes, last_depth + 1 - depth);
		put_number(nodes, node->label);
		if (tree->options.baseline)
			put_number(before, (uint64_t)MIN((double)node->self_before *
									 tree->comparison.scale *
									 BASELINE_PRECISION +
								 0.5,
							 0x1p63));
	}
	fprintf(out, ",\n\"nodeCount\":%" PRIu32 ",\"beforePrecision\":%d", count,
		BASELINE_PRECISION);
	write_numbers("nodes", nodes, out);
	write_numbers("before", before, out);
	return page_ids;
}

/* Writes the cells in time order, each as: slots since the previous cell, thread, node, weight. */
static void write_samples(const struct profile *profile, struct call_tree *tree,
			  const uint32_t *page_ids, uint32_t slots, FILE *out)
{
	g_autoptr(GArray) cells = g_array_new(false, false, sizeof(struct cell));
	g_autoptr(GArray) samples = profile_shown_samples(profile);
	GByteArray *numbers = g_byte_array_new();
	uint32_t last_slot = 0, count = 0;

	for (guint i = 0; i < samples->len; i++) {
		struct profile_sample sample = g_array_index(samples, struct profile_sample, i);
		double slot = (double)sample.time / (double)MAX(profile->duration_ns, 1) * slots;
		struct cell cell = { (uint32_t)MIN(slot, slots - 1), sample.thread, 0,
				     sample.weight };

		cell.node = page_ids[call_tree_node(tree, profile, sample.thread, sample.stack)];
		g_array_append_val(cells, cell);
	}
	g_array_sort(cells, compare_cells);
	for (guint i = 0; i < cells->len; i++) {
		struct cell *cell = &g_array_index(cells, struct cell, i);

		if (i + 1 < cells->len && compare_cells(cell, cell + 1) == 0) {
			cell[1].weight += cell->weight;
			continue;
		}
		put_number(numbers, cell->slot - last_slot);
		put_number(numbers, cell->thread);
		put_number(numbers, cell->node);
		put_number(numbers, cell->weight);
		last_slot = cell->slot;
		count++;
	}
	fprintf(out, ",\n\"slotCount\":%" PRIu32 ",\"sampleCount\":%" PRIu32, slots, count);
	write_numbers("samples", numbers, out);
}

static void write_names(const struct profile *profile, const struct call_tree *tree, FILE *out)
{
	GByteArray *kinds = g_byte_array_new();

	fputs(",\n\"names\":[", out);
	for (guint id = 0; id < tree->labels->len; id++) {
		fputs(id ? "," : "", out);
		write_json_string(tree_label(tree, id)->text, out);
		put_number(kinds, tree_label(tree, id)->kind);
	}
	fputs("],\n\"threads\":[", out);
	for (guint id = 0; id < profile->threads->len; id++) {
		g_autofree char *title = profile_thread_title(profile_thread(profile, id));

		fputs(id ? "," : "", out);
		write_json_string(title, out);
	}
	fputc(']', out);
	write_numbers("kinds", kinds, out);
}

static void write_data(const struct profile *profile, const struct view_options *options, FILE *out)
{
	g_autoptr(CallTree) tree = call_tree_new(options, NULL);
	g_autofree char *description = profile_describe(profile);
	g_autofree uint32_t *page_ids = NULL;
	bool has_times =
		profile_has_timeline(profile) && !options->baseline && profile->duration_ns;

	call_tree_weigh(tree, profile);
	call_tree_sort(tree);
	fputs("{\"title\":", out);
	write_json_string(profile->title, out);
	fputs(",\"description\":", out);
	write_json_string(description, out);
	if (options->baseline) {
		g_autofree char *before = profile_describe(options->baseline);

		fputs(",\"descriptionBefore\":", out);
		write_json_string(before, out);
	}
	fprintf(out, ",\"unit\":\"%s\",\"seconds\":%.9f,\"isChange\":%s",
		profile_unit_name(profile->unit), (double)profile->duration_ns / 1e9,
		options->baseline ? "true" : "false");
	write_names(profile, tree, out);
	page_ids = write_nodes(tree, out);
	write_samples(profile, tree, page_ids, has_times ? TIME_SLOTS : 1, out);
	fputc('}', out);
}

/* Writes the page up to a placeholder, and returns what follows it. */
static const char *write_up_to(const char *text, const char *placeholder, FILE *out)
{
	const char *found = strstr(text, placeholder);

	fwrite(text, 1, (size_t)(found - text), out);
	return found + strlen(placeholder);
}

void html_write(const struct profile *profile, const struct view_options *options, FILE *out)
{
	const char *rest = write_up_to((const char *)page, "/* STYLE */", out);

	fputs((const char *)style, out);
	rest = write_up_to(rest, "/* DATA */", out);
	write_data(profile, options, out);
	rest = write_up_to(rest, "/* SCRIPT */", out);
	fputs((const char *)script, out);
	fputs(rest, out);
}
