#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "report/graphs/graphs.h"
#include "report/graphs/packing.h"
#include "report/model/varint.h"

/* In pixels. */
#define WIDTH 1200
#define MARGIN 10
#define HEADING_HEIGHT 74
#define ROW_HEIGHT 17
#define CHARACTER_WIDTH 6.7
#define NARROWEST_FRAME 1.0
/* In characters. */
#define LONGEST_TITLE 90

static const unsigned char style[] = {
#include "report/graphs/svg/style.css.inc"
	0
};

static const unsigned char script[] = {
#include "report/graphs/shared/tree.js.inc"

#include "report/graphs/shared/figures.js.inc"
#include "report/graphs/svg/zoom.js.inc"
	0
};

struct box {
	uint32_t node;
	uint32_t depth;
	double x;
	double width;
};

struct picture {
	const struct profile *profile;
	struct call_tree *tree;
	GArray *boxes;
	uint32_t deepest;
	double largest_change;
	FILE *out;
};

/* Against a baseline, a box's width counts both profiles, so code that vanished still has one. */
static double size_of(const struct picture *picture, uint32_t id)
{
	const struct tree_node *node = tree_node(picture->tree, id);

	return (double)node->total + (double)node->total_before * picture->tree->comparison.scale;
}

/* 0 if it is within noise. */
static double change_of(const struct picture *picture, const struct tree_node *node)
{
	const struct comparison *comparison = &picture->tree->comparison;

	return picture->tree->options.baseline &&
			       comparison_is_beyond_noise(comparison, node->total_before,
							  node->total)
		       ? comparison_change(comparison, node->total_before, node->total)
		       : 0;
}

static void lay_out(struct picture *picture)
{
	double scale = (WIDTH - 2 * MARGIN) / MAX(size_of(picture, TREE_ROOT), 1);
	/* For each depth, where the next box begins. */
	g_autoptr(GArray) edges = g_array_new(false, true, sizeof(double));
	struct box box = { TREE_ROOT };
	bool is_shown;

	do {
		const struct tree_node *node = tree_node(picture->tree, box.node);
		double *edge =
			&g_array_index(g_array_set_size(edges, box.depth + 2), double, box.depth);

		box.width = size_of(picture, box.node) * scale;
		/* Its first child starts at its own left edge. */
		box.x = edge[1] = edge[0];
		edge[0] += box.width;
		is_shown = box.width >= NARROWEST_FRAME;
		if (is_shown) {
			g_array_append_val(picture->boxes, box);
			picture->deepest = MAX(picture->deepest, box.depth);
			picture->largest_change =
				MAX(picture->largest_change, fabs(change_of(picture, node)));
		}
		box.node = call_tree_next(picture->tree, box.node, is_shown, &box.depth);
	} while (box.node != TREE_ROOT);
}

/* Interpolates between two 0xRRGGBB colours. */
static uint32_t blend(uint32_t from, uint32_t to, double fraction)
{
	uint32_t colour = 0;

	for (unsigned shift = 0; shift < 24; shift += 8)
		colour |= (uint32_t)((from >> shift & 0xff) * (1 - fraction) +
				     (to >> shift & 0xff) * fraction)
			  << shift;
	return colour;
}

static const struct {
	const char *legend;
	/* A hash of the frame's name picks a shade between these. */
	uint32_t colours[2];
} kinds[] = {
	[LABEL_NATIVE] = { "native", { 0xf39a6b, 0xf9d776 } },
	[LABEL_KERNEL] = { "kernel", { 0x8fb4ee, 0xb4d0f7 } },
	[LABEL_GENERATED] = { "generated", { 0x8ccf86, 0xbce3a0 } },
	[LABEL_REMARK] = { "incomplete", { 0xf0a0c8, 0xf0a0c8 } },
	[LABEL_INLINED] = { "inlined", { 0x8fd6cf, 0xbde9e0 } },
	[LABEL_PROCESS] = { NULL, { 0xd5d8de, 0xd5d8de } },
	[LABEL_THREAD] = { NULL, { 0xe2e4e9, 0xe2e4e9 } },
};

#define UNCHANGED 0xe9e9ec
#define GREW 0xff5a4f
#define SHRANK 0x4f8dff

static uint32_t label_colour(const struct label *label)
{
	return blend(kinds[label->kind].colours[0], kinds[label->kind].colours[1],
		     g_str_hash(label->text) % 97 / 96.0);
}

static uint32_t colour_of(const struct picture *picture, const struct tree_node *node)
{
	double change = change_of(picture, node);

	if (picture->tree->options.baseline)
		return blend(UNCHANGED, change > 0 ? GREW : SHRANK,
			     sqrt(fabs(change) / picture->largest_change));
	return label_colour(tree_label(picture->tree, node->label));
}

/* Writes XML-escaped text, cut short with an ellipsis if it does not fit. */
static void write_text(const char *text, long max_characters, FILE *out)
{
	bool is_cut = g_utf8_strlen(text, -1) > max_characters;
	g_autofree char *escaped = NULL;

	if (max_characters < 3)
		return;
	escaped = g_markup_escape_text(
		text, is_cut ? g_utf8_offset_to_pointer(text, max_characters - 1) - text : -1);
	fprintf(out, "%s%s", escaped, is_cut ? "…" : "");
}

static void write_figures(const struct picture *picture, const struct tree_node *node)
{
	const struct comparison *comparison = &picture->tree->comparison;
	enum profile_unit unit = picture->profile->unit;
	double percent = 100 / (double)MAX(picture->profile->total_weight, 1);
	g_autofree char *amount = profile_amount(unit, node->total),
			*before = profile_amount(
				unit,
				(uint64_t)MIN((double)node->total_before * comparison->rate + 0.5,
					      0x1p62));

	fprintf(picture->out, " (%" PRIu64 " %s, %.2f%%", node->total, profile_unit_name(unit),
		(double)node->total * percent);
	if (picture->tree->options.baseline)
		fprintf(picture->out, "; %+.2f%%; %s before%s",
			comparison_change(comparison, node->total_before, node->total) * 100 /
				(comparison->whole[0] * comparison->scale),
			before, change_of(picture, node) == 0 ? ", within noise" : "");
	if (unit == UNIT_MICROSECONDS || unit == UNIT_BYTES)
		fprintf(picture->out, "; %s%s", amount,
			picture->tree->options.baseline ? " after" : "");
}

static void write_box(const struct picture *picture, const struct box *box)
{
	const struct tree_node *node = tree_node(picture->tree, box->node);
	const char *name = tree_label(picture->tree, node->label)->text;
	/* Callers are on top, so that one deep stack cannot push the rest out of sight. */
	uint32_t y = HEADING_HEIGHT + box->depth * ROW_HEIGHT;
	FILE *out = picture->out;

	fputs("<g><title>", out);
	write_text(name, LONG_MAX, out);
	write_figures(picture, node);
	fprintf(out,
		")</title><rect x=\"%.3f\" y=\"%" PRIu32
		"\" width=\"%.3f\" height=\"%d\" fill=\"#%06" PRIx32
		"\"/><text x=\"%.1f\" y=\"%" PRIu32 "\">",
		MARGIN + box->x, y, box->width, ROW_HEIGHT - 1, colour_of(picture, node),
		MARGIN + box->x + 3, y + 12);
	write_text(name, (long)((box->width - 4) / CHARACTER_WIDTH), out);
	fputs("</text></g>\n", out);
}

/* The legend is laid out from right to left: `*x` is where the item ends, and moves left. */
static void write_legend_item(FILE *out, int *x, uint32_t colour, const char *meaning)
{
	*x -= 26 + (int)((double)strlen(meaning) * CHARACTER_WIDTH);
	fprintf(out,
		"<rect x=\"%d\" y=\"37\" width=\"10\" height=\"10\" fill=\"#%06" PRIx32
		"\"/><text class=\"note\" x=\"%d\" y=\"46\">%s</text>\n",
		*x + 12, colour, *x + 26, meaning);
}

static char *describe_change(const struct profile *before, const struct profile *after,
			     bool is_absolute)
{
	GString *text = g_string_new(NULL);

	g_string_printf(text, "A width is the mean of the %s before and after",
			is_absolute ? "amounts" : "shares");
	if (before->lost || after->lost)
		g_string_append_printf(text,
				       ". Samples lost: %" PRIu64 " before, %" PRIu64 " after",
				       before->lost, after->lost);
	return g_string_free(text, false);
}

static void write_heading(const struct picture *picture)
{
	const struct profile *baseline = picture->tree->options.baseline;
	g_autofree char *description = baseline
					       ? describe_change(baseline, picture->profile,
								 picture->tree->options.is_absolute)
					       : profile_describe(picture->profile);
	bool has_baseline = baseline;
	FILE *out = picture->out;
	int x = WIDTH - MARGIN;

	fprintf(out, "<text id=\"heading\" x=\"%d\" y=\"25\">", MARGIN);
	write_text(picture->profile->title[0] ? picture->profile->title : "Flame graph",
		   LONGEST_TITLE, out);
	fprintf(out, "</text><text class=\"note\" x=\"%d\" y=\"46\">", MARGIN);
	write_text(description, LONGEST_TITLE, out);
	fputs("</text>\n", out);
	if (has_baseline) {
		write_legend_item(out, &x, UNCHANGED, "within noise");
		write_legend_item(out, &x, SHRANK, "shrank");
		write_legend_item(out, &x, GREW, "grew");
	}
	for (size_t kind = LABEL_INLINED + 1; !has_baseline && kind-- > 0;)
		write_legend_item(out, &x, kinds[kind].colours[0], kinds[kind].legend);
}

/* The whole tree, for svg/zoom.js. */
static void write_data(const struct picture *picture)
{
	const struct call_tree *tree = picture->tree;
	GByteArray *weights = g_byte_array_new(), *boxes = g_byte_array_new(),
		   *colours = g_byte_array_new();
	g_autofree uint32_t *places = NULL;
	FILE *out = picture->out;

	fprintf(out,
		"{\"layout\":{\"margin\":%d,\"width\":%d,\"top\":%d,\"rowHeight\":%d,"
		"\"characterWidth\":%g,"
		"\"narrowest\":%g,\"largestChange\":%g,\"unchanged\":%d,\"grew\":%d,\"shrank\":%d}",
		MARGIN, WIDTH - 2 * MARGIN, HEADING_HEIGHT, ROW_HEIGHT, CHARACTER_WIDTH,
		NARROWEST_FRAME, picture->largest_change, UNCHANGED, GREW, SHRANK);
	pack_text("unit", profile_unit_name(picture->profile->unit), out);
	pack_comparison(picture->profile, &tree->options, out);
	pack_labels(tree, out);
	places = pack_nodes(tree, out);
	for (uint32_t id = TREE_ROOT, depth = 0;
	     (id = call_tree_next(tree, id, true, &depth)) != TREE_ROOT;) {
		put_number(weights, tree_node(tree, id)->self);
		if (tree->options.baseline)
			put_number(weights, tree_node(tree, id)->self_before);
	}
	for (guint i = 0; i < picture->boxes->len; i++)
		put_number(boxes, places[g_array_index(picture->boxes, struct box, i).node]);
	for (guint id = 0; !tree->options.baseline && id < tree->labels->len; id++)
		put_number(colours, label_colour(tree_label(tree, id)));
	pack_numbers("weights", weights, out);
	pack_numbers("boxes", boxes, out);
	pack_numbers("colours", colours, out);
	fputc('}', out);
}

void svg_write(const struct profile *profile, const struct view_options *options, FILE *out)
{
	g_autoptr(CallTree) tree = call_tree_new(options, NULL);
	g_autoptr(GArray) boxes = g_array_new(false, false, sizeof(struct box));
	struct picture picture = {
		.profile = profile, .tree = tree, .boxes = boxes, .largest_change = 1e-6, .out = out
	};
	uint32_t height;

	call_tree_weigh(tree, profile);
	call_tree_sort(tree);
	lay_out(&picture);
	height = HEADING_HEIGHT + (picture.deepest + 2) * ROW_HEIGHT;
	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg "
		"xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%" PRIu32
		"\" viewBox=\"0 0 %d %" PRIu32
		"\">\n<style>%s</style>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
		WIDTH, height, WIDTH, height, style);
	write_heading(&picture);
	fprintf(out,
		"<text id=\"search\" x=\"%1$d\" y=\"25\"></text>\n<text id=\"reset\" x=\"%1$d\" "
		"y=\"%3$d\"></text>\n"
		"<text id=\"details\" x=\"%2$d\" y=\"%3$d\"></text>\n<g id=\"frames\">\n",
		WIDTH - MARGIN, MARGIN, HEADING_HEIGHT - 9);
	for (guint i = 0; i < boxes->len; i++)
		write_box(&picture, &g_array_index(boxes, struct box, i));
	fputs("</g>\n<metadata id=\"data\"><![CDATA[", out);
	write_data(&picture);
	fprintf(out, "]]></metadata>\n<script><![CDATA[\n%s]]></script>\n</svg>\n", script);
}
