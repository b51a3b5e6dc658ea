#include "unwind/sources/analysis/graph.h"

#include "unwind/sources/analysis/landmarks.h"

/* Bounds the memory for one range, the functions that jump into it included. */
#define MAX_NODES 300000
/* How much of a callee is looked at, to learn what a call does. */
#define LONGEST_CALLEE 4096
/* How many instructions graph_returns_soon looks at. */
#define LONGEST_SUBROUTINE 1024

void graph_clear(struct graph *graph)
{
	map_free_all(&graph->nodes);
	landing_pads_clear(&graph->pads);
}

/* Makes `graph->range` and `graph->pads` those of the address. False outside the code. */
static bool enter_range(struct graph *graph, uint64_t address)
{
	struct fde fde;

	if (range_holds(&graph->range, address))
		return true;
	if (!find_code_range(graph->analyser, address, &graph->range))
		return false;
	if (graph->range.kind != RANGE_FDE || !analyser_find_fde(graph->analyser, address, &fde))
		fde = (struct fde){ 0 };
	landing_pads_read(&graph->pads, &fde);
	return true;
}

static void refine_call(struct graph *graph, struct node *node)
{
	const struct instruction_info *call = &node->instruction.info;
	struct code_range callee;
	const uint8_t *code;
	size_t size;

	if (!find_declared_range(graph->analyser, call->target, &callee))
		return;
	size = MIN(callee.end - call->target, LONGEST_CALLEE);
	code = object_load(graph->analyser->object, call->target, &size);
	if (code)
		graph->arch->refine_call(code, size, node->address + call->length,
					 &node->instruction);
}

/* A jump to a return thunk or a retpoline acts as the instruction that the thunk replaces. */
static void inline_thunk(struct graph *graph, struct node *node)
{
	struct instruction_info jump = node->instruction.info, target;
	uint8_t code[DECODE_WINDOW];
	size_t size = object_copy(graph->analyser->object, jump.target, code, sizeof(code));

	if (!graph->arch->scan(code, size, jump.target, &target) || !target.is_thunk ||
	    is_call(&target) ||
	    !graph->arch->decode(graph->analyser->decoder, code, size, jump.target,
				 &node->instruction))
		return;
	node->instruction.info.length = jump.length;
}

static void decode(struct graph *graph, struct node *node)
{
	size_t size = DECODE_WINDOW;
	const uint8_t *code = object_load(graph->analyser->object, node->address, &size);
	uint64_t popped = 0;

	node->is_valid = code && graph->arch->decode(graph->analyser->decoder, code, size,
						     node->address, &node->instruction);
	if (!node->is_valid)
		node->instruction =
			(struct instruction){ .info = { .length = graph->arch->call_push ? 1 : 4,
							.flow = FLOW_TRAP } };
	if (node->instruction.info.flow == FLOW_CALL && graph->arch->refine_call)
		refine_call(graph, node);
	if (node->instruction.info.flow == FLOW_JUMP &&
	    (!range_holds(&node->range, node->instruction.info.target) ||
	     node->range.kind == RANGE_UNBOUNDED))
		inline_thunk(graph, node);
	node->landing_pad = landing_pad_for(&graph->pads, node->address, &popped);
	node->args_size = (uint32_t)popped;
}

struct node *graph_node(struct graph *graph, uint64_t address)
{
	struct node *node = map_get(&graph->nodes, address);

	if (node || graph->nodes.count >= MAX_NODES || !enter_range(graph, address))
		return node;
	node = calloc(1, sizeof(*node));
	if (!node || !map_add(&graph->nodes, address, node)) {
		free(node);
		graph->out_of_memory = true;
		return NULL;
	}
	node->address = address;
	node->range = graph->range;
	node->anchor = BASE_ANCHOR + 2 * (int32_t)graph->nodes.count;
	decode(graph, node);
	return node;
}

struct node *graph_next(struct graph *graph, struct node *node)
{
	if (!node->next)
		node->next = graph_node(graph, node->address + node->instruction.info.length);
	return node->next;
}

bool graph_is_settled(const struct graph *graph, uint64_t address)
{
	const struct node *node = map_get(&graph->nodes, address);

	return node && node->is_settled;
}

bool graph_is_entry(struct graph *graph, uint64_t address)
{
	const struct symbol *symbol = symbol_at(object_symbols(graph->analyser->object), address);

	if (symbol && symbol->is_function && !symbol_is_fragment(symbol))
		return true;
	if (landmarks_are_used(graph->analyser))
		return landmark_at(graph->analyser, address) == LANDMARK_ENTRY;
	return code_map_is_callee(code_map_get(graph->analyser, graph->map_kind), address);
}

bool graph_is_cross_jump_target(struct graph *graph, uint64_t address)
{
	const struct code_map *map = code_map_get(graph->analyser, graph->map_kind);
	size_t after = vector_count_up_to(&map->cross_jumps, address);

	return after && map->cross_jumps.items[after - 1].target == address;
}

bool graph_returns_soon(struct graph *graph, uint64_t address)
{
	struct node *node = graph_node(graph, address);

	for (unsigned count = 0; node && count < LONGEST_SUBROUTINE; count++) {
		const struct instruction_info *info = &node->instruction.info;

		if (info->flow == FLOW_JUMP)
			node = graph_node(graph, info->target);
		else if (falls_through(info))
			node = graph_next(graph, node);
		else
			return info->flow == FLOW_RETURN;
	}
	return false;
}

bool graph_table_target(struct graph *graph, struct value table, size_t index, uint64_t *ret)
{
	struct reader entry =
		object_reader(graph->analyser->object,
			      (uint64_t)table.offset + index * table.entry_size, table.entry_size);
	uint64_t number = table.is_entry_unsigned
				  ? reader_unsigned(&entry, table.entry_size)
				  : (uint64_t)reader_signed(&entry, table.entry_size);

	*ret = arch_truncate(graph->arch, (uint64_t)table.offset + (uint64_t)table.base +
						  (number << table.entry_shift));
	return !entry.failed && object_code_section(graph->analyser->object, *ret);
}
