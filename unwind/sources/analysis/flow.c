#include "unwind/sources/analysis/flow.h"

/* Overlapping instructions can hide a loop's way in. Only a join then brings it to rest. */
#define MAX_REPLACEMENTS 64

/* The block being run. */
struct path {
	struct state state;
	struct comparison comparison;
	/* The call just made, while only padding has followed it. */
	struct node *call;
};

static bool has_ended(const struct flow *flow)
{
	return flow->must_restart || flow->steps_left == 0 || flow->graph.out_of_memory ||
	       (flow->is_guess && flow->evidence.is_contradicted);
}

static struct node_visit *visit_of(const struct flow *flow, struct node *node)
{
	if (node->attempt != flow->attempt) {
		node->attempt = flow->attempt;
		node->visit = (struct node_visit){ 0 };
	}
	return &node->visit;
}

/* Lowest address first, so that a loop comes to rest before the code after it is run. */
static void enqueue(struct flow *flow, struct node *block)
{
	size_t at = flow->queue.count;

	if (block->visit.is_queued)
		return;
	if (!vector_push(&flow->queue, block)) {
		flow->graph.out_of_memory = true;
		return;
	}
	block->visit.is_queued = true;
	for (; at > 0 && flow->queue.items[at - 1]->address < block->address; at--)
		flow->queue.items[at] = flow->queue.items[at - 1];
	flow->queue.items[at] = block;
}

/* Concludes that a call does not return, and takes back what was built on its returning. */
static void blame(struct flow *flow, struct node *call)
{
	call->blamed_in = flow->pass;
	flow->must_restart |= call->visit.has_returned;
}

/* Code that makes no sense is most often code that follows a call which never returns. */
static void contradict(struct flow *flow, const struct state *state)
{
	struct node *call = map_get(&flow->graph.nodes, state->last_call);

	if (state->is_root || flow->is_settling)
		return;
	if (call && call->attempt == flow->attempt && call->blamed_in != flow->pass)
		blame(flow, call);
	else
		flow->evidence.is_contradicted = true;
}

static bool frames_differ(const struct state *a, const struct state *b,
			  const struct unspool_arch *arch)
{
	struct value fp = a->registers[arch->fp];

	if (value_equal(a->registers[arch->sp], b->registers[arch->sp]))
		return a->is_root != b->is_root;
	if (state_depth(a, arch) != DEPTH_UNKNOWN && state_depth(b, arch) != DEPTH_UNKNOWN)
		return true;
	return !value_equal(fp, b->registers[arch->fp]) || fp.kind != VALUE_RELATIVE ||
	       fp.base == BASE_INITIAL + arch->fp;
}

static void meet_settled(struct flow *flow, struct node *node, const struct state *state,
			 struct node *call)
{
	int32_t depth = state_depth(state, flow->graph.arch);

	/* A call that never returns can end anywhere. One to an assembly subroutine does return. */
	if (call && (state->last_call || depth != node->depth ||
		     call->instruction.outline.flow != FLOW_CALL ||
		     !graph_returns_soon(&flow->graph, call->instruction.outline.target)))
		return;
	flow->evidence.meets_settled_code = true;
	if (depth == DEPTH_UNKNOWN || node->depth == DEPTH_UNKNOWN)
		return;
	if (depth == node->depth) {
		flow->evidence.proofs++;
		return;
	}
	contradict(flow, state);
	if (!vector_push(&flow->disputed, node))
		flow->graph.out_of_memory = true;
}

static void begin_block(struct flow *flow, struct node *node, const struct state *state)
{
	struct node_visit *visit = &node->visit;

	visit->state = malloc(sizeof(*state));
	if (!visit->state || !vector_push(&flow->blocks, node)) {
		free(visit->state);
		visit->state = NULL;
		flow->graph.out_of_memory = true;
		return;
	}
	*visit->state = *state;
	/* This splits a block, which must run again to hand over its state. */
	if (visit->block)
		enqueue(flow, visit->block);
	enqueue(flow, node);
}

static void join_block(struct flow *flow, struct node *node, const struct state *state,
		       struct node *call)
{
	const struct unspool_arch *arch = flow->graph.arch;
	struct node_visit *visit = &node->visit;
	struct rule rule;

	if (frames_differ(visit->state, state, arch) && (call || visit->call_before)) {
		blame(flow, call ? call : visit->call_before);
		return;
	}
	visit->is_join = true;
	if (!state_meet(visit->state, state, arch, node->anchor + 1))
		return;
	if (flow->is_guess && state_depth(state, arch) != DEPTH_UNKNOWN &&
	    !state_rule(visit->state, arch, &rule))
		contradict(flow, state);
	enqueue(flow, node);
}

/* `call` is set if the edge is the return from that call. */
static void arrive(struct flow *flow, struct node *source, struct node *node,
		   const struct state *state, struct node *call)
{
	struct node_visit *visit;

	if (!node || flow->is_settling)
		return;
	if (node->is_settled) {
		meet_settled(flow, node, state, call);
		return;
	}
	visit = visit_of(flow, node);
	if (!visit->state) {
		visit->source = source;
		begin_block(flow, node, state);
	} else if (visit->source != source || visit->is_join) {
		join_block(flow, node, state, call);
	} else if (memcmp(visit->state, state, offsetof(struct state, slots)) != 0 ||
		   memcmp(visit->state->slots, state->slots,
			  state->slot_count * sizeof(struct slot)) != 0) {
		/* With one predecessor, its earlier states do not count. */
		*visit->state = *state;
		visit->is_join = ++visit->replacements == MAX_REPLACEMENTS;
		enqueue(flow, node);
	}
	if (call && call->blamed_in != flow->pass) {
		visit->call_before = call;
		call->visit.has_returned = true;
	}
}

static bool is_frameless(const struct flow *flow, const struct state *state)
{
	return state_depth(state, flow->graph.arch) == flow->graph.arch->call_push;
}

static bool is_tail_call(struct flow *flow, const struct node *source, const struct node *target,
			 const struct state *state)
{
	if (range_holds(&source->range, target->address))
		return false;
	if (target->range.holds_stubs)
		return true;
	if (is_frameless(flow, state) && target->address == target->range.start &&
	    source->instruction.outline.flow != FLOW_NEXT &&
	    !range_holds(&flow->wanted, target->address))
		return true;
	return target->address == target->range.start &&
	       graph_is_entry(&flow->graph, target->address);
}

static void jump(struct flow *flow, struct node *source, uint64_t address,
		 const struct state *state)
{
	struct node *target = graph_node(&flow->graph, address);

	if (!target)
		return;
	if (is_tail_call(flow, source, target, state)) {
		flow->evidence.tail_calls += is_frameless(flow, state);
		return;
	}
	/* Unbounded code has tail calls too, to functions that nothing else calls. */
	if (flow->is_settling && source->instruction.outline.flow == FLOW_JUMP &&
	    address % FUNCTION_ALIGNMENT == 0 && is_frameless(flow, state) &&
	    (state->had_frame || !range_holds(&source->range, address)))
		(void)vector_push(&flow->tail_callees, address);
	arrive(flow, source, target, state, NULL);
}

static bool frames_can_merge(const struct state *a, const struct state *b,
			     const struct unspool_arch *arch)
{
	return !frames_differ(a, b, arch) ||
	       (value_is_from(a->registers[arch->fp], BASE_CFA) &&
		value_equal(a->registers[arch->fp], b->registers[arch->fp]));
}

static void note_loose_end(struct flow *flow, const struct state *state, bool is_jump)
{
	const struct unspool_arch *arch = flow->graph.arch;
	struct loose_end *end = flow->loose_ends;

	if (!flow->is_settling || state->is_root)
		return;
	while (end < flow->loose_ends + flow->loose_end_count &&
	       (end->is_jump != is_jump ||
		(is_jump && !frames_can_merge(&end->state, state, arch))))
		end++;
	if (end == flow->loose_ends + MAX_LOOSE_ENDS) {
		memmove(flow->loose_ends, flow->loose_ends + 1,
			--flow->loose_end_count * sizeof(*end));
		end--;
	}
	if (end == flow->loose_ends + flow->loose_end_count) {
		flow->loose_end_count++;
		*end = (struct loose_end){ *state, is_jump };
	} else if (frames_can_merge(&end->state, state, arch)) {
		state_meet(&end->state, state, arch, BASE_ANCHOR);
	}
	end->state.last_call = 0;
}

static void jump_indirect(struct flow *flow, struct node *node, const struct state *state)
{
	struct value table = state->registers[SCRATCH_REGISTER];
	size_t count = table.kind == VALUE_TABLE_ENTRY ? table.entry_count : 0;
	uint64_t target;

	for (size_t i = 0; i < count; i++) {
		if (!graph_table_target(&flow->graph, table, i, &target))
			count = 0;
	}
	for (size_t i = 0; i < count && graph_table_target(&flow->graph, table, i, &target); i++)
		jump(flow, node, target, state);
	flow->steps_left -= MIN(flow->steps_left, count);
	if (!count && is_frameless(flow, state) && state_is_restored(state, flow->graph.arch))
		flow->evidence.tail_calls++;
	flow->evidence.dispatches += !is_frameless(flow, state);
	if (!count)
		note_loose_end(flow, state, true);
	if (!count && flow->is_settling && table.kind == VALUE_TABLE_ENTRY &&
	    flow->open_tables.count < MAX_OPEN_TABLES)
		(void)vector_push(
			&flow->open_tables,
			(struct open_table){ table, state_depth(state, flow->graph.arch) });
}

static void land(struct flow *flow, struct node *node, const struct state *state)
{
	struct state landing = *state;

	landing.registers[flow->graph.arch->sp].offset += node->popped_on_landing;
	landing.last_call = 0;
	arrive(flow, node, graph_node(&flow->graph, node->landing_pad), &landing, NULL);
}

/* Returns whether the path goes on. */
static bool call(struct flow *flow, struct node *node, struct path *path)
{
	int32_t depth = state_depth(&path->state, flow->graph.arch);
	bool is_aligned = depth == DEPTH_UNKNOWN || depth % flow->graph.arch->stack_alignment == 0;

	/* Running from one function into the next leaves the stack off by a return address. */
	if (!is_aligned && path->state.last_call && node->range.kind == RANGE_UNBOUNDED) {
		contradict(flow, &path->state);
		return false;
	}
	flow->evidence.aligned_calls += is_aligned;
	flow->evidence.misaligned_calls += !is_aligned;
	if (node->landing_pad)
		land(flow, node, &path->state);
	if (is_aligned)
		note_loose_end(flow, &path->state, false);
	path->state.last_call = is_aligned ? node->address : 0;
	path->call = node;
	return node->blamed_in != flow->pass;
}

static void leave(struct flow *flow, const struct state *state)
{
	const struct unspool_arch *arch = flow->graph.arch;

	flow->evidence.returns++;
	if (is_frameless(flow, state))
		flow->evidence.proofs += state_is_restored(state, arch);
	else if (state_depth(state, arch) != DEPTH_UNKNOWN)
		contradict(flow, state);
}

static void branch(struct flow *flow, struct node *node, struct path *path)
{
	const struct outline *outline = &node->instruction.outline;
	struct state taken = path->state;

	state_assume(&taken, flow->graph.arch, &path->comparison, outline->condition, true);
	jump(flow, node, outline->target, &taken);
	state_assume(&path->state, flow->graph.arch, &path->comparison, outline->condition, false);
}

/* Returns whether the path goes on to the next instruction. */
static bool execute(struct flow *flow, struct node *node, struct path *path)
{
	const struct unspool_arch *arch = flow->graph.arch;
	const struct outline *outline = &node->instruction.outline;
	int32_t depth;

	if (path->call && !outline->is_padding) {
		if (node->range.kind == RANGE_UNBOUNDED && node != path->call->next &&
		    node->address % FUNCTION_ALIGNMENT == 0)
			(void)vector_push(&flow->padded_calls,
					  (struct padded_call){ path->call, node });
		path->call->visit.has_returned = true;
		path->call = NULL;
	}
	state_apply(&path->state, arch, &node->instruction, node->anchor, &path->comparison);
	depth = state_depth(&path->state, arch);
	if (!node->is_valid || (depth < 0 && depth != DEPTH_UNKNOWN)) {
		if (node->is_valid)
			flow->evidence.overpopped = arch->call_push - depth;
		contradict(flow, &path->state);
		return false;
	}
	switch (outline->flow) {
	case FLOW_BRANCH:
		branch(flow, node, path);
		break;
	case FLOW_JUMP:
		jump(flow, node, outline->target, &path->state);
		break;
	case FLOW_JUMP_INDIRECT:
		jump_indirect(flow, node, &path->state);
		break;
	case FLOW_CALL:
	case FLOW_CALL_INDIRECT:
		return call(flow, node, path);
	case FLOW_RETURN:
		leave(flow, &path->state);
		break;
	default:
		break;
	}
	return runs_on(outline);
}

static void settle(struct flow *flow, struct node *node, const struct state *state)
{
	struct rule rule;

	node->is_settled = true;
	node->depth = state_depth(state, flow->graph.arch);
	if (!range_holds(&flow->wanted, node->address) || !node->is_valid ||
	    !state_rule(state, flow->graph.arch, &rule))
		return;
	node->rule = rule_set_intern(flow->graph.rules, &rule);
	flow->graph.out_of_memory |= !node->rule;
}

/* Whether what lies after a call belongs to some other function, so that it cannot return. */
static bool is_foreign(struct flow *flow, const struct node *call, const struct node *next)
{
	if (!range_holds(&call->range, next->address))
		return call->range.kind != RANGE_UNBOUNDED ||
		       graph_is_entry(&flow->graph, next->address);
	return call->range.kind == RANGE_UNBOUNDED && !range_holds(&call->range, flow->seed) &&
	       graph_is_crossed_to(&flow->graph, next->address);
}

static void run_block(struct flow *flow, struct node *block)
{
	struct path path = { *block->visit.state, NO_COMPARISON, NULL };

	for (struct node *node = block, *next; !has_ended(flow); node = next) {
		flow->steps_left -= !flow->is_settling;
		visit_of(flow, node)->block = block;
		if (flow->is_settling)
			settle(flow, node, &path.state);
		if (!execute(flow, node, &path))
			return;
		next = graph_next(&flow->graph, node);
		if (!next || (path.call && is_foreign(flow, path.call, next)))
			return;
		if (!range_holds(&node->range, next->address) && !path.call) {
			jump(flow, node, next->address, &path.state);
			return;
		}
		if (next->is_settled || visit_of(flow, next)->state) {
			arrive(flow, node, next, &path.state, path.call);
			return;
		}
	}
}

static void begin_attempt(struct flow *flow)
{
	for (size_t i = 0; i < flow->blocks.count; i++)
		free(flow->blocks.items[i]->visit.state);
	flow->blocks.count = flow->queue.count = flow->disputed.count = flow->padded_calls.count =
		0;
	flow->attempt++;
	flow->must_restart = false;
	flow->evidence = (struct evidence){ .overpopped = flow->evidence.overpopped };
}

/* Compilers align only what is jumped to or called. If nothing jumps there, a function begins. */
static void blame_padded_calls(struct flow *flow)
{
	for (size_t i = 0; i < flow->padded_calls.count; i++) {
		struct padded_call padded = flow->padded_calls.items[i];

		if (!padded.after->visit.state)
			blame(flow, padded.call);
	}
}

struct evidence flow_run(struct flow *flow, uint64_t address, const struct state *seed,
			 bool is_guess)
{
	flow->pass++;
	flow->evidence.overpopped = 0;
	flow->seed = address;
	flow->seed_state = seed;
	flow->is_guess = is_guess;
	do {
		begin_attempt(flow);
		arrive(flow, NULL, graph_node(&flow->graph, address), seed, NULL);
		while (flow->queue.count && !has_ended(flow)) {
			struct node *block = flow->queue.items[--flow->queue.count];

			block->visit.is_queued = false;
			run_block(flow, block);
		}
		if (!has_ended(flow))
			blame_padded_calls(flow);
	} while (flow->must_restart);
	flow->evidence.is_contradicted |= flow->steps_left == 0;
	return flow->evidence;
}

/* Where two ways in disagree, the rules that lean on the stack pointer become unknown. */
static void forget_disputed(struct flow *flow)
{
	while (flow->disputed.count) {
		struct node *node = flow->disputed.items[--flow->disputed.count];

		while (node && node->is_settled && node->depth != DEPTH_UNKNOWN) {
			const struct outline *outline = &node->instruction.outline;

			node->depth = DEPTH_UNKNOWN;
			if (node->rule && node->rule->cfa.base == flow->graph.arch->sp)
				node->rule = NULL;
			if (outline->flow == FLOW_BRANCH || outline->flow == FLOW_JUMP)
				(void)vector_push(&flow->disputed,
						  map_get(&flow->graph.nodes, outline->target));
			node = runs_on(outline) || is_call(outline) ? node->next : NULL;
		}
	}
}

void flow_accept(struct flow *flow)
{
	/* Short of its fixed point, a pass may hold states that a later edge would overturn. */
	if (flow->steps_left == 0)
		return;
	flow->is_guess = false;
	flow->is_settling = true;
	for (size_t i = 0; i < flow->blocks.count; i++)
		run_block(flow, flow->blocks.items[i]);
	flow->is_settling = false;
	forget_disputed(flow);
}

void flow_clear(struct flow *flow)
{
	begin_attempt(flow);
	free(flow->blocks.items);
	free(flow->queue.items);
	free(flow->disputed.items);
	free(flow->padded_calls.items);
	free(flow->tail_callees.items);
	free(flow->open_tables.items);
	graph_clear(&flow->graph);
}
