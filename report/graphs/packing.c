#include "report/graphs/packing.h"

#include "report/model/text.h"
#include "report/model/varint.h"

void pack_numbers(const char *key, GByteArray *numbers, FILE *out)
{
	g_autofree char *text = g_base64_encode(numbers->data, numbers->len);

	fprintf(out, ",\n\"%s\":\"%s\"", key, text);
	g_byte_array_unref(numbers);
}

void pack_text(const char *key, const char *text, FILE *out)
{
	fprintf(out, ",\n\"%s\":", key);
	write_embedded_json_string(text, out);
}

/* A function has a label for each kind of frame that it is seen as. Its id is the first of those.
 */
static void pack_functions(const struct call_tree *tree, FILE *out)
{
	g_autoptr(PairTable) firsts = pair_table_new();
	GByteArray *distances = g_byte_array_new();

	for (uint32_t id = 0, first; id < tree->labels->len; id++) {
		const struct label *label = tree_label(tree, id);
		uint64_t key = hash_mix(hash_mix(0, (uintptr_t)label->text),
					(uintptr_t)label->file + (label->kind >= LABEL_PROCESS));

		if (!pair_table_find(firsts, key, &first))
			first = pair_table_add(firsts, key, id);
		put_number(distances, id - first);
	}
	pack_numbers("functions", distances, out);
}

static void pack_languages(const struct call_tree *tree, FILE *out)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	GByteArray *languages = g_byte_array_new();

	g_ptr_array_add(names, NULL);
	for (guint id = 0, index; id < tree->labels->len; id++) {
		const char *language = tree_label(tree, id)->language;

		if (!g_ptr_array_find(names, language, &index)) {
			index = names->len;
			g_ptr_array_add(names, (gpointer)language);
		}
		put_number(languages, index);
	}
	pack_numbers("languages", languages, out);
	fputs(",\n\"languageNames\":[\"\"", out);
	for (guint i = 1; i < names->len; i++) {
		fputc(',', out);
		write_embedded_json_string(names->pdata[i], out);
	}
	fputc(']', out);
}

void pack_labels(const struct call_tree *tree, FILE *out)
{
	GByteArray *kinds = g_byte_array_new();

	fputs(",\n\"names\":[", out);
	for (guint id = 0; id < tree->labels->len; id++) {
		g_autofree char *title = call_tree_title(tree, id);

		fputs(id ? "," : "", out);
		write_embedded_json_string(title, out);
		put_number(kinds, tree_label(tree, id)->kind);
	}
	fputc(']', out);
	pack_numbers("kinds", kinds, out);
	pack_functions(tree, out);
	pack_languages(tree, out);
}

/* Each node after the root is how many levels its parent lies above the previous node, and its
 * label. */
uint32_t *pack_nodes(const struct call_tree *tree, FILE *out)
{
	GByteArray *nodes = g_byte_array_new();
	uint32_t *places = g_new0(uint32_t, tree->nodes->len), depth = 0, count = 1;

	for (uint32_t id = TREE_ROOT, last_depth = 0;
	     (id = call_tree_next(tree, id, true, &depth)) != TREE_ROOT; last_depth = depth) {
		places[id] = count++;
		put_number(nodes, last_depth + 1 - depth);
		put_number(nodes, tree_node(tree, id)->label);
	}
	fprintf(out, ",\n\"nodeCount\":%u", count);
	pack_numbers("nodes", nodes, out);
	return places;
}

void pack_comparison(const struct profile *profile, const struct view_options *options, FILE *out)
{
	struct comparison comparison;

	if (!options->baseline) {
		fputs(",\n\"comparison\":null", out);
		return;
	}
	comparison = comparison_of(options->baseline, profile, options->is_absolute);
	fprintf(out,
		",\n\"comparison\":{\"isAbsolute\":%s,\"rate\":%.17g,\"whole\":[%.17g,%.17g],"
		"\"quantum\":[%.17g,%.17g],\"deviations\":%d}",
		comparison.is_absolute ? "true" : "false", comparison.rate, comparison.whole[0],
		comparison.whole[1], comparison.quantum[0], comparison.quantum[1],
		NOISE_DEVIATIONS);
}
