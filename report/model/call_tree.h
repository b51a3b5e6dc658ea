/*
 * The call tree behind graphs, tables and text formats. A profile's stacks are lists of addresses;
 * here each frame is a label (its displayed name), and equal paths of labels share a node:
 *
 *   root -> process [-> thread] -> outermost function -> ... -> innermost function
 */
#pragma once

#include "report/model/comparison.h"
#include "report/model/frames.h"
#include "report/model/grouping.h"

enum label_kind {
	LABEL_NATIVE,
	LABEL_KERNEL,
	LABEL_GENERATED,
	LABEL_REMARK,
	LABEL_INLINED,
	LABEL_PROCESS,
	LABEL_THREAD,
};

struct view_options {
	bool no_inline;
	/* "name (file:line)" */
	bool lines;
	/* Add flamegraph.pl's suffixes: _[k] for kernel, _[i] for inlined and _[j] for JIT code. */
	bool annotate;
	/* A "name/tid" frame under the process. */
	bool threads;
	enum frames_view frames;
	/* If not NULL, the profile is shown as a change from this one. */
	const struct profile *baseline;
	/* That change is in amounts, and not in shares. */
	bool is_absolute;
	/* With any keys, a label is a group's name, and a stack's root is that of its thread. */
	struct grouping grouping;
};

struct label {
	const char *text;
	enum label_kind kind;
	/* For a language's function, its file, which tells it from others of its name. Else NULL.
	 */
	const char *file;
	/* There is such another. */
	bool is_ambiguous;
	/* For a language's function, its stand-in binary, such as "[python]". Else NULL. */
	const char *language;
};

/* A node's id is higher than its parent's. */
struct tree_node {
	uint32_t parent;
	uint32_t label;
	/* These two are 0 if there is no such node. */
	uint32_t first_child;
	uint32_t next_sibling;
	/* The weight of the stacks that end at this node, and of all that include it. */
	uint64_t self;
	uint64_t total;
	/* The same for the baseline. */
	uint64_t self_before;
	uint64_t total_before;
};

/* The node that stands for the whole profile. */
#define TREE_ROOT 0

struct call_tree {
	struct view_options options;
	/*
	 * If set, rewrites each name before any suffix is added. It also merges labels that have
	 * equal text but different kinds, such as the inlined and out-of-line copies of a function.
	 */
	void (*escape)(GString *name);
	/* Merge a language's functions of one name too, for a format that holds only names. */
	bool ignores_files;
	GArray *labels;
	GArray *nodes;
	/* Set by call_tree_weigh, if there is a baseline. */
	struct comparison comparison;

	GStringChunk *texts;
	struct pair_table *label_ids;
	/* From a label and a file to the label of that name in that file. */
	struct pair_table *file_labels;
	struct pair_table *node_ids;
	/* Caches from ids in `profile` to nodes and labels. They are reset for another profile. */
	const struct profile *profile;
	GArray *stack_nodes;
	GArray *line_labels;
	struct pair_table *function_labels;
	GArray *thread_nodes;
	/* From a thread's node and a line to its group's label. */
	struct pair_table *group_labels;
	const char **binary_names;
};

#define tree_label(tree, id) (&g_array_index((tree)->labels, struct label, id))
#define tree_node(tree, id) (&g_array_index((tree)->nodes, struct tree_node, id))

struct call_tree *call_tree_new(const struct view_options *options, void (*escape)(GString *name));
void call_tree_free(struct call_tree *tree);
typedef struct call_tree CallTree;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CallTree, call_tree_free)

/* Drops the nodes, to build them for another choice of frames. The labels keep their ids. */
void call_tree_restart(struct call_tree *tree, enum frames_view frames);

/* The node of a thread's stack, which is added if it is new. */
uint32_t call_tree_node(struct call_tree *tree, const struct profile *profile, uint32_t thread,
			uint32_t stack);
/* The label of one of a location's lines, in the profile that call_tree_node was last given. */
uint32_t call_tree_label(struct call_tree *tree, const struct profile_location *location,
			 uint32_t index);
/* Sets every node's weights to those of this profile, and of the baseline if there is one. */
void call_tree_weigh(struct call_tree *tree, const struct profile *profile);
/* Orders every node's children by name. */
void call_tree_sort(struct call_tree *tree);
/*
 * The node after `node` in depth-first order, or TREE_ROOT at the end. It skips the children of
 * `node` unless `descends` is set, and updates `*depth`.
 */
uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, bool descends,
			uint32_t *depth);
/* Its text, with its file if another label has the same text. Free it with g_free. */
char *call_tree_title(const struct call_tree *tree, uint32_t label);
/* Fills `labels` with the label ids on the path to `node`, outermost first, without the root. */
void call_tree_path(const struct call_tree *tree, uint32_t node, GArray *labels);
