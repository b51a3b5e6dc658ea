#include "report/model/call_tree.h"

#include <inttypes.h>

#include "report/model/pair_table.h"

/*
 * The node that a stack last mapped to. Threads share stacks but not always nodes, so the entry
 * holds only for the process or thread node `thread_root`.
 */
struct cached_node {
	uint32_t thread_root;
	uint32_t node;
};

/* `text` is interned, so its address identifies it. */
static uint64_t label_key(const char *text, enum label_kind kind)
{
	return (uint64_t)(uintptr_t)text << 3 | kind;
}

/* Frees `name`. */
static uint32_t intern_label(struct call_tree *tree, GString *name, enum label_kind kind)
{
	struct label label = { g_string_chunk_insert_const(tree->texts, name->str), kind };
	uint64_t key = label_key(label.text, tree->escape ? LABEL_NATIVE : kind);
	uint32_t id;

	g_string_free(name, true);
	if (pair_table_find(tree->label_ids, key, &id))
		return id;
	return pair_table_add(tree->label_ids, key,
			      g_array_append_val(tree->labels, label)->len - 1);
}

/* The same, for a name that is yet to be escaped and annotated. */
static uint32_t add_label(struct call_tree *tree, GString *name, enum label_kind kind)
{
	static const char *const suffixes[LABEL_THREAD + 1] = {
		[LABEL_KERNEL] = "_[k]",
		[LABEL_GENERATED] = "_[j]",
		[LABEL_INLINED] = "_[i]",
	};

	if (name->len == 0)
		g_string_assign(name, "[unknown]");
	if (tree->escape)
		tree->escape(name);
	if (tree->options.annotate && suffixes[kind])
		g_string_append(name, suffixes[kind]);
	return intern_label(tree, name, kind);
}

struct call_tree *call_tree_new(const struct view_options *options, void (*escape)(GString *name))
{
	struct call_tree *tree = g_new0(struct call_tree, 1);
	struct label root = { "all", LABEL_PROCESS };

	tree->options = *options;
	tree->escape = escape;
	tree->labels = g_array_new(false, false, sizeof(struct label));
	tree->nodes = g_array_new(false, true, sizeof(struct tree_node));
	tree->texts = g_string_chunk_new(65536);
	tree->label_ids = pair_table_new();
	tree->file_labels = pair_table_new();
	tree->node_ids = pair_table_new();
	tree->stack_nodes = g_array_new(false, true, sizeof(struct cached_node));
	tree->line_labels = g_array_new(false, true, sizeof(uint32_t));
	tree->function_labels = pair_table_new();
	tree->group_labels = pair_table_new();
	tree->thread_nodes = g_array_new(false, true, sizeof(uint32_t));
	g_array_append_val(tree->labels, root);
	g_array_set_size(tree->nodes, TREE_ROOT + 1);
	return tree;
}

void call_tree_free(struct call_tree *tree)
{
	g_array_unref(tree->labels);
	g_array_unref(tree->nodes);
	g_string_chunk_free(tree->texts);
	pair_table_free(tree->label_ids);
	pair_table_free(tree->file_labels);
	pair_table_free(tree->node_ids);
	g_array_unref(tree->stack_nodes);
	g_array_unref(tree->line_labels);
	pair_table_free(tree->function_labels);
	g_array_unref(tree->thread_nodes);
	pair_table_free(tree->group_labels);
	g_free(tree->binary_names);
	g_free(tree);
}

void call_tree_restart(struct call_tree *tree, enum frames_view frames)
{
	tree->options.frames = frames;
	tree->profile = NULL;
	g_array_set_size(g_array_set_size(tree->nodes, 0), TREE_ROOT + 1);
	pair_table_clear(tree->node_ids);
}

/* Most nodes have one child, so children go in `node_ids` only once there is a second. */
static uint32_t find_or_add_child(struct call_tree *tree, uint32_t parent, uint32_t label)
{
	uint32_t first = tree_node(tree, parent)->first_child, id;
	struct tree_node node = { parent, label, .next_sibling = first };

	if (first && tree_node(tree, first)->label == label)
		return first;
	if (first && !tree_node(tree, first)->next_sibling)
		pair_table_add(tree->node_ids, pair_key(parent, tree_node(tree, first)->label),
			       first);
	else if (first && pair_table_find(tree->node_ids, pair_key(parent, label), &id))
		return id;
	id = g_array_append_val(tree->nodes, node)->len - 1;
	tree_node(tree, parent)->first_child = id;
	return first ? pair_table_add(tree->node_ids, pair_key(parent, label), id) : id;
}

/* Grows the cache to hold `index`. An entry of 0 has not been computed yet. */
static uint32_t *cache_slot(GArray *array, uint32_t index)
{
	if (index >= array->len)
		g_array_set_size(array, index + 1);
	return &g_array_index(array, uint32_t, index);
}

static enum label_kind label_kind_of(const struct profile_location *location)
{
	static const enum label_kind kinds[LOCATION_KIND_COUNT] = {
		[LOCATION_NATIVE] = LABEL_NATIVE,	[LOCATION_KERNEL] = LABEL_KERNEL,
		[LOCATION_GENERATED] = LABEL_GENERATED, [LOCATION_REMARK] = LABEL_REMARK,
		[LOCATION_LANGUAGE] = LABEL_GENERATED,
	};

	return kinds[location->kind];
}

/* The first file to have a function of some name takes that name's label. Others get copies. */
static uint32_t label_in_file(struct call_tree *tree, uint32_t first, const char *path)
{
	/* Two versions of a program often lie in two folders. */
	const char *file = g_string_chunk_insert_const(
		tree->texts, tree->options.baseline ? file_name_of(path) : path);
	struct label *label = tree_label(tree, first), copy;
	uint64_t key = (uintptr_t)file * UINT64_C(0x9e3779b97f4a7c15) + first;
	uint32_t id;

	label->file = label->file ?: file;
	if (label->file == file)
		return first;
	if (pair_table_find(tree->file_labels, key, &id))
		return id;
	label->is_ambiguous = true;
	copy = *label;
	copy.file = file;
	return pair_table_add(tree->file_labels, key,
			      g_array_append_val(tree->labels, copy)->len - 1);
}

char *call_tree_title(const struct call_tree *tree, uint32_t id)
{
	const struct label *label = tree_label(tree, id);

	return label->is_ambiguous && label->file[0]
		       ? g_strdup_printf("%s (%s)", label->text, label->file)
		       : g_strdup(label->text);
}

uint32_t call_tree_label(struct call_tree *tree, const struct profile_location *location,
			 uint32_t index)
{
	const struct profile_line *line = profile_line(tree->profile, location->first_line + index);
	uint32_t *label = cache_slot(tree->line_labels, location->first_line + index);
	enum label_kind kind =
		index + 1 < location->line_count ? LABEL_INLINED : label_kind_of(location);
	uint64_t key = label_key(line->function, kind);
	GString *name;

	if (*label)
		return *label;
	if (tree->options.lines && line->file[0]) {
		name = g_string_new(line->function);
		g_string_append_printf(name, " (%s:%" PRIu32 ")", line->file, line->number);
		*label = add_label(tree, name, kind);
	} else {
		if (!pair_table_find(tree->function_labels, key, label))
			*label =
				pair_table_add(tree->function_labels, key,
					       add_label(tree, g_string_new(line->function), kind));
		if (location->kind == LOCATION_LANGUAGE && !tree->ignores_files)
			*label = label_in_file(tree, *label, line->file);
	}
	if (location->kind == LOCATION_LANGUAGE && !tree_label(tree, *label)->language)
		tree_label(tree, *label)->language = g_string_chunk_insert_const(
			tree->texts, profile_binary(tree->profile, location->binary)->path);
	return *label;
}

static uint32_t address_label(struct call_tree *tree, const struct profile_location *location)
{
	g_autofree char *name = name_by_address(
		profile_binary(tree->profile, location->binary)->path, location->address);

	return add_label(tree, g_string_new(name), label_kind_of(location));
}

/* The thread whose stack is being added, and the node at its root. */
struct origin {
	const struct profile_thread *thread;
	uint32_t node;
};

/* Turns a function's label into its group's. `line` is NULL for a location that has no name. */
static uint32_t group_label(struct call_tree *tree, const struct origin *origin, uint32_t function,
			    uint32_t binary, const struct profile_line *line)
{
	const struct grouping *grouping = &tree->options.grouping;
	bool by_line = line && grouping_has(grouping, GROUP_LINE),
	     by_file = by_line || (line && grouping_has(grouping, GROUP_FILE));
	uint64_t key = hash_mix(hash_mix(hash_mix(0, pair_key(origin->node, function)),
					 pair_key(binary, by_line ? line->number : 0)),
				by_file ? (uintptr_t)line->file : 0);
	struct label label = *tree_label(tree, function);
	GString *name;
	uint32_t id;

	if (pair_table_find(tree->group_labels, key, &id))
		return id;
	name = g_string_new(NULL);
	grouping_write_name(grouping,
			    &(struct group_member){ origin->thread, label.text,
						    tree->binary_names[binary], line },
			    name);
	id = intern_label(tree, name, label.kind);
	if (label.file && grouping_has(grouping, GROUP_FUNCTION))
		id = label_in_file(tree, id, label.file);
	tree_label(tree, id)->language = label.language;
	return pair_table_add(tree->group_labels, key, id);
}

/* Descends from `node` through a location's function and those inlined there. Returns the last. */
static uint32_t add_location_frames(struct call_tree *tree, const struct origin *origin,
				    uint32_t node, uint32_t location_id)
{
	const struct profile_location *location = profile_location(tree->profile, location_id);
	const struct grouping *grouping = &tree->options.grouping;

	/* A remark lies in no file. */
	if (location->kind == LOCATION_REMARK && !grouping_has(grouping, GROUP_FUNCTION))
		return node;
	for (uint32_t index = MAX(location->line_count, 1); index-- > 0;) {
		uint32_t label = location->line_count ? call_tree_label(tree, location, index)
						      : address_label(tree, location);

		if (grouping->count)
			label = group_label(
				tree, origin, label, location->binary,
				location->line_count
					? profile_line(tree->profile, location->first_line + index)
					: NULL);
		node = find_or_add_child(tree, node, label);
		if (tree->options.no_inline)
			break;
	}
	return node;
}

static uint32_t thread_node(struct call_tree *tree, uint32_t id)
{
	const struct profile_thread *thread = profile_thread(tree->profile, id);
	uint32_t *node = cache_slot(tree->thread_nodes, id);
	GString *name;

	if (*node)
		return *node;
	if (tree->options.grouping.count) {
		name = g_string_new(NULL);
		grouping_write_name(&tree->options.grouping, &(struct group_member){ thread },
				    name);
		return *node = find_or_add_child(tree, TREE_ROOT,
						 intern_label(tree, name, LABEL_PROCESS));
	}
	*node = find_or_add_child(
		tree, TREE_ROOT,
		add_label(tree, g_string_new(thread->process_name), LABEL_PROCESS));
	if (tree->options.threads && thread->tid) {
		name = g_string_new(thread->name);
		g_string_append_printf(name, "/%" PRIu32, thread->tid);
		*node = find_or_add_child(tree, *node, add_label(tree, name, LABEL_THREAD));
	}
	return *node;
}

/* Whether a frame is shown depends on its callees, so a stack cannot build on its callers' node. */
static uint32_t add_shown_frames(struct call_tree *tree, const struct origin *origin,
				 uint32_t stack)
{
	uint32_t node = origin->node;
	g_autoptr(GArray) locations = g_array_new(false, false, sizeof(uint32_t));

	frames_list(tree->profile, stack, tree->options.frames, locations);
	for (guint i = locations->len; i-- > 0;)
		node = add_location_frames(tree, origin, node,
					   g_array_index(locations, uint32_t, i));
	return node;
}

uint32_t call_tree_node(struct call_tree *tree, const struct profile *profile, uint32_t thread,
			uint32_t stack)
{
	g_autoptr(GArray) uncached = NULL;
	struct cached_node *cache;
	struct origin origin = { profile_thread(profile, thread) };
	uint32_t thread_root, node;

	if (tree->profile != profile) {
		tree->profile = profile;
		g_array_set_size(tree->stack_nodes, 0);
		g_array_set_size(tree->line_labels, 0);
		pair_table_clear(tree->function_labels);
		g_array_set_size(tree->thread_nodes, 0);
		pair_table_clear(tree->group_labels);
		g_free(tree->binary_names);
		tree->binary_names =
			tree->options.grouping.count ? grouping_name_binaries(profile) : NULL;
	}
	thread_root = origin.node = thread_node(tree, thread);
	if (tree->options.grouping.count && !grouping_has_frames(&tree->options.grouping))
		return thread_root;
	cache = (void *)g_array_set_size(tree->stack_nodes, profile->stacks->len)->data;
	if (frames_may_be_hidden(profile, tree->options.frames) &&
	    cache[stack].thread_root != thread_root)
		cache[stack] =
			(struct cached_node){ thread_root, add_shown_frames(tree, &origin, stack) };
	for (; stack != EMPTY_STACK && cache[stack].thread_root != thread_root;
	     stack = profile_stack(profile, stack)->callers) {
		if (!uncached)
			uncached = g_array_new(false, false, sizeof(uint32_t));
		g_array_append_val(uncached, stack);
	}
	node = stack == EMPTY_STACK ? thread_root : cache[stack].node;
	for (guint i = uncached ? uncached->len : 0; i-- > 0;) {
		stack = g_array_index(uncached, uint32_t, i);
		node = add_location_frames(tree, &origin, node,
					   profile_stack(profile, stack)->location);
		cache[stack] = (struct cached_node){ thread_root, node };
	}
	return node;
}

static void weigh(struct call_tree *tree, const struct profile *profile)
{
	for (guint id = 0; id < tree->nodes->len; id++)
		tree_node(tree, id)->self = tree_node(tree, id)->total = 0;
	for (guint i = 0; i < profile->totals->len; i++) {
		const struct profile_total *total = profile_total(profile, i);
		uint32_t id;

		if (!profile_shows(profile, total->value))
			continue;
		id = call_tree_node(tree, profile, total->thread, total->stack);
		tree_node(tree, id)->self += total->weight;
	}
	/* Children have higher ids than their parents, so one backward pass sums the tree. */
	for (guint id = tree->nodes->len; id-- > 0;) {
		struct tree_node *node = tree_node(tree, id);

		node->total += node->self;
		if (id != TREE_ROOT)
			tree_node(tree, node->parent)->total += node->total;
	}
}

void call_tree_weigh(struct call_tree *tree, const struct profile *profile)
{
	const struct profile *baseline = tree->options.baseline;

	if (baseline) {
		tree->comparison = comparison_of(baseline, profile, tree->options.is_absolute);
		weigh(tree, baseline);
		for (guint id = 0; id < tree->nodes->len; id++) {
			struct tree_node *node = tree_node(tree, id);

			node->self_before = node->self;
			node->total_before = node->total;
		}
	}
	weigh(tree, profile);
}

static int compare_names(gconstpointer a, gconstpointer b, gpointer context)
{
	const struct call_tree *tree = context;

	return strcmp(tree_label(tree, tree_node(tree, *(const uint32_t *)a)->label)->text,
		      tree_label(tree, tree_node(tree, *(const uint32_t *)b)->label)->text);
}

void call_tree_sort(struct call_tree *tree)
{
	g_autoptr(GArray) children = g_array_new(false, false, sizeof(uint32_t));

	for (guint parent = 0; parent < tree->nodes->len; parent++) {
		uint32_t *link = &tree_node(tree, parent)->first_child;

		g_array_set_size(children, 0);
		for (uint32_t id = *link; id; id = tree_node(tree, id)->next_sibling)
			g_array_append_val(children, id);
		g_array_sort_with_data(children, compare_names, tree);
		for (guint i = 0; i < children->len; i++) {
			*link = g_array_index(children, uint32_t, i);
			link = &tree_node(tree, *link)->next_sibling;
		}
		*link = 0;
	}
}

uint32_t call_tree_next(const struct call_tree *tree, uint32_t node, bool descends, uint32_t *depth)
{
	if (descends && tree_node(tree, node)->first_child) {
		++*depth;
		return tree_node(tree, node)->first_child;
	}
	for (; node != TREE_ROOT && !tree_node(tree, node)->next_sibling; --*depth)
		node = tree_node(tree, node)->parent;
	return tree_node(tree, node)->next_sibling;
}

void call_tree_path(const struct call_tree *tree, uint32_t node, GArray *labels)
{
	guint depth = 0;

	for (uint32_t id = node; id != TREE_ROOT; id = tree_node(tree, id)->parent)
		depth++;
	g_array_set_size(labels, depth);
	for (uint32_t id = node; id != TREE_ROOT; id = tree_node(tree, id)->parent)
		g_array_index(labels, uint32_t, --depth) = tree_node(tree, id)->label;
}
