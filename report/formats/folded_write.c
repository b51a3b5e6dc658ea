#include <inttypes.h>
#include <string.h>

#include "report/formats/folded.h"

/*
 * Rewrites names that flamegraph.pl would misread:
 *
 *   "a;b"     -> "a:b"      ';' separates frames
 *   "pool 2"  -> "pool_2"   a final number is taken for a count
 *   "-", "--" -> "-_", ...  these are drawn as separators
 *   "f_[k]"   -> "f_[k]_"   the suffix is taken for an annotation
 */
static void escape(GString *name)
{
	char *number = name->str + name->len;
	const char *end = number;

	g_strdelimit(name->str, ";", ':');
	while (number > name->str && (g_ascii_isdigit(number[-1]) || number[-1] == '.'))
		number--;
	if (number > name->str && number[-1] == ' ' && g_ascii_isdigit(*number))
		number[-1] = '_';
	if (strcmp(name->str, "-") == 0 || strcmp(name->str, "--") == 0 ||
	    (name->len >= 4 && strncmp(end - 4, "_[", 2) == 0 && strchr("kijw", end[-2]) &&
	     end[-1] == ']'))
		g_string_append_c(name, '_');
}

/*
 * Output still to be written: the end of one line, or the prefix of all the lines below a node.
 * Sorting the pieces of each node's children sorts the whole output, without holding it in memory.
 */
struct piece {
	/* "name COUNT" or "name;" */
	char *text;
	/* The node whose children follow, or TREE_ROOT for a finished line. */
	uint32_t node;
	/* The length of the callers' text, which comes before `text` on the line. */
	size_t prefix_length;
};

/* Descending, because pieces are popped from the end of the array. */
static int compare_descending(const void *a, const void *b)
{
	return strcmp(((const struct piece *)b)->text, ((const struct piece *)a)->text);
}

static void push_children(const struct call_tree *tree, uint32_t parent, size_t prefix_length,
			  GArray *pieces)
{
	guint first = pieces->len;

	for (uint32_t id = tree_node(tree, parent)->first_child; id;
	     id = tree_node(tree, id)->next_sibling) {
		const struct tree_node *node = tree_node(tree, id);
		const char *name = tree_label(tree, node->label)->text;
		struct piece piece = { NULL, TREE_ROOT, prefix_length };

		if (node->self || node->self_before) {
			piece.text = tree->options.baseline
					     ? g_strdup_printf("%s %.0f %" PRIu64, name,
							       (double)node->self_before *
								       tree->comparison.scale,
							       node->self)
					     : g_strdup_printf("%s %" PRIu64, name, node->self);
			g_array_append_val(pieces, piece);
		}
		if (node->first_child) {
			piece.text = g_strconcat(name, ";", NULL);
			piece.node = id;
			g_array_append_val(pieces, piece);
		}
	}
	if (pieces->len > first + 1)
		qsort(&g_array_index(pieces, struct piece, first), pieces->len - first,
		      sizeof(struct piece), compare_descending);
}

void folded_write(const struct profile *profile, const struct view_options *options, FILE *out)
{
	g_autoptr(CallTree) tree = call_tree_new(options, escape);
	g_autoptr(GArray) pieces = g_array_new(false, false, sizeof(struct piece));
	g_autoptr(GString) line = g_string_new(NULL);

	tree->ignores_files = true;
	call_tree_weigh(tree, profile);
	push_children(tree, TREE_ROOT, 0, pieces);
	while (pieces->len) {
		struct piece piece = g_array_index(pieces, struct piece, pieces->len - 1);

		g_array_set_size(pieces, pieces->len - 1);
		g_string_truncate(line, piece.prefix_length);
		g_string_append(line, piece.text);
		g_free(piece.text);
		if (piece.node != TREE_ROOT) {
			push_children(tree, piece.node, line->len, pieces);
		} else {
			g_string_append_c(line, '\n');
			fwrite(line->str, 1, line->len, out);
		}
	}
}
