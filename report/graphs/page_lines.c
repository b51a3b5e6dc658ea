/* Each stack's source lines, as a prefix tree of its own. page/lines.js reads it when it is needed.
 */
#include "report/graphs/packing.h"
#include "report/graphs/page_data.h"
#include "report/model/text.h"
#include "report/model/varint.h"

struct line_tree {
	const struct profile *profile;
	struct call_tree *tree;
	GPtrArray *files;
	struct pair_table *file_ids;
	/* Each line is a label, a file and a number. */
	GByteArray *lines;
	struct pair_table *line_ids;
	/* Each node after the root is its distance from its parent, and its line. */
	GByteArray *nodes;
	struct pair_table *node_ids;
};

static uint32_t line_id(struct line_tree *lines, const struct profile_location *location,
			uint32_t index)
{
	const struct profile_line *line =
		profile_line(lines->profile, location->first_line + index);
	uint32_t label = call_tree_label(lines->tree, location, index), file, id;
	uint64_t key = hash_mix(hash_mix(0, (uintptr_t)line->file), pair_key(label, line->number));

	if (pair_table_find(lines->line_ids, key, &id))
		return id;
	if (!pair_table_find(lines->file_ids, (uintptr_t)line->file, &file)) {
		file = pair_table_add(lines->file_ids, (uintptr_t)line->file, lines->files->len);
		g_ptr_array_add(lines->files, (gpointer)line->file);
	}
	put_number(lines->lines, label);
	put_number(lines->lines, file);
	put_number(lines->lines, line->number);
	return pair_table_add(lines->line_ids, key, (uint32_t)lines->line_ids->count);
}

static uint32_t child_of(struct line_tree *lines, uint32_t parent, uint32_t line)
{
	uint32_t id;

	if (pair_table_find(lines->node_ids, pair_key(parent, line), &id))
		return id;
	id = pair_table_add(lines->node_ids, pair_key(parent, line),
			    (uint32_t)lines->node_ids->count + 1);
	put_number(lines->nodes, id - parent);
	put_number(lines->nodes, line);
	return id;
}

/* Frames that have no line are left out. */
static uint32_t add_location(struct line_tree *lines, uint32_t node, uint32_t id)
{
	const struct profile_location *location = profile_location(lines->profile, id);

	for (uint32_t index = location->line_count; index-- > 0;) {
		if (profile_line(lines->profile, location->first_line + index)->file[0])
			node = child_of(lines, node, line_id(lines, location, index));
		if (lines->tree->options.no_inline)
			break;
	}
	return node;
}

void page_lines_write(const struct profile *profile, struct call_tree *tree, FILE *out)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new();
	g_autoptr(PairTable) file_ids = pair_table_new(), line_ids = pair_table_new(),
			     node_ids = pair_table_new();
	struct line_tree lines = {
		profile, tree, files, file_ids, g_byte_array_new(), line_ids, g_byte_array_new(),
		node_ids
	};
	g_autofree uint32_t *nodes = g_new0(uint32_t, profile->stacks->len);
	GByteArray *leaves = g_byte_array_new();

	for (guint id = EMPTY_STACK + 1; profile->totals->len && id < profile->stacks->len; id++) {
		const struct profile_stack *stack = profile_stack(profile, id);

		nodes[id] = add_location(&lines, nodes[stack->callers], stack->location);
	}
	for (guint i = 0; files->len && i < profile->totals->len; i++)
		put_number(leaves, nodes[profile_total(profile, i)->stack]);
	fputs(",\n\"lines\":{\"files\":[", out);
	for (guint i = 0; i < files->len; i++) {
		fputs(i ? "," : "", out);
		write_embedded_json_string(files->pdata[i], out);
	}
	fputc(']', out);
	pack_numbers("lines", lines.lines, out);
	pack_numbers("nodes", lines.nodes, out);
	pack_numbers("leaves", leaves, out);
	fputc('}', out);
}
