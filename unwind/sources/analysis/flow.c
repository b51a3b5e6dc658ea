#include "unwind/sources/analysis/flow.h"

/*
 * A block with one predecessor takes each new state from it, instead of merging them. Overlapping
 * instructions can form a loop in which no block has two predecessors, and which would never
 * converge. So after this many new states, a block is treated as a join.
 */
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

/* The node's data for this attempt, cleared if it is left over from an earlier one. */
static struct node_visit *visit_of(const struct flow *flow, struct node *node)
{
	if (node->attempt != flow->attempt) {
		node->attempt = flow->attempt;
		node->visit = (struct node_visit){ 0 };
	}
	return &node->visit;
}

/* Blocks run lowest address first, so that a loop converges before the code after it is run. */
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

/* If a state has already been carried past the call, the pass must start again without it. */
static void mark_noreturn(struct flow *flow, struct node *call)
{
	call->noreturn_pass = flow->pass;
	flow->must_restart |= call->visit.has_returned;
}

/*
 * The path has reached something impossible, such as a return with the frame still there. The usual
 * cause is that it ran past a noreturn call such as abort(), so the last call is suspected first.
 * Only if there is none does this count against the seed.
 */
static void contradict(struct flow *flow, const struct state *state)
{
	struct node *call = map_get(&flow->graph.nodes, state->last_call);

	if (state->is_root || flow->is_settling)
		return;
	if (call && call->attempt == flow->attempt && call->noreturn_pass != flow->pass)
		mark_noreturn(flow, call);
	else
		flow->evidence.is_contradicted = true;
}

/*
 * Whether two states cannot belong to the same instruction. Their stack pointers may differ only if
 * a depth is unknown, as after alloca, and both have set up the same frame pointer.
 */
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

/* An edge leads into code that an earlier pass settled. Their depths should agree. */
static void meet_settled(struct flow *flow, struct node *node, const struct state *state,
			 struct node *call)
{
	int32_t depth = state_depth(state, flow->graph.arch);

	/*
	 * Anything may follow a noreturn call, so the edge from a call is no evidence. The
	 * exception is a call to a short assembly subroutine, which does return: it is direct, and
	 * made with a misaligned stack.
	 */
	if (call &&
	    (state->last_call || depth != node->depth || call->instruction.info.flow != FLOW_CALL ||
	     !graph_returns_soon(&flow->graph, call->instruction.info.target)))
		return;
	flow->evidence.meets_settled_code = true;
	if (depth == DEPTH_UNKNOWN || node->depth == DEPTH_UNKNOWN)
		return;
	if (depth == node->depth) {
		flow->evidence.proofs++;
		return;
	}
	contradict(flow, state);
	if (!vector_push(&flow->depth_conflicts, node))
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

/*
 * Whether code without tables has set up a frame record. Its depth then says little about its
 * calls: V8's builtins neither align the stack nor pop the arguments that they push.
 */
static bool has_loose_depth(const struct node *node, const struct state *state,
			    const struct unspool_arch *arch)
{
	return node->range.kind == RANGE_UNBOUNDED && arch->call_push &&
	       value_equal(state->registers[arch->fp],
			   value_relative(BASE_CFA, -2 * arch->word_size));
}

/* Merges a state into a block that has several predecessors. */
static void join_block(struct flow *flow, struct node *node, const struct state *state,
		       struct node *call)
{
	const struct unspool_arch *arch = flow->graph.arch;
	struct node_visit *visit = &node->visit;
	struct rule rule;

	/* If the frames conflict and one of them came from a call, that call does not return. */
	if (frames_differ(visit->state, state, arch) && (call || visit->call_before) &&
	    !(has_loose_depth(node, visit->state, arch) && has_loose_depth(node, state, arch))) {
		mark_noreturn(flow, call ? call : visit->call_before);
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

/* Carries a state from `source` to `node`. `call` is set if the edge is the return from it. */
static void follow_edge(struct flow *flow, struct node *source, struct node *node,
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
		/* The only predecessor has a new state, which replaces its old one. */
		*visit->state = *state;
		visit->is_join = ++visit->replacements == MAX_REPLACEMENTS;
		enqueue(flow, node);
	}
	if (call && call->noreturn_pass != flow->pass) {
		visit->call_before = call;
		call->visit.has_returned = true;
	}
}

static bool is_frameless(const struct flow *flow, const struct state *state)
{
	return state_depth(state, flow->graph.arch) == flow->graph.arch->call_push;
}

/*
 * Whether a jump leaves the function, as opposed to entering one of its fragments. It does if it
 * leads to the PLT or to a known entry point, or if it is frameless and leads to the start of a
 * range. The wanted range is exempt from the last test, because it may be the fragment of a
 * function that has no frame.
 */
static bool is_tail_call(struct flow *flow, const struct node *source, const struct node *target,
			 const struct state *state)
{
	if (range_holds(&source->range, target->address))
		return false;
	if (target->range.is_plt)
		return true;
	if (is_frameless(flow, state) && target->address == target->range.start &&
	    source->instruction.info.flow != FLOW_NEXT &&
	    !range_holds(&flow->wanted, target->address))
		return true;
	return target->address == target->range.start &&
	       graph_is_entry(&flow->graph, target->address);
}

static void follow_jump(struct flow *flow, struct node *source, uint64_t address,
			const struct state *state)
{
	struct node *target = graph_node(&flow->graph, address);

	if (!target)
		return;
	if (is_tail_call(flow, source, target, state)) {
		flow->evidence.tail_calls += is_frameless(flow, state);
		flow->evidence.exits++;
		return;
	}
	/*
	 * In unbounded code, a function that is only ever tail-called is not in the code map. Take
	 * a frameless jump to an aligned address to show one, if it follows an epilogue or leaves
	 * its range.
	 */
	if (flow->is_settling && source->instruction.info.flow == FLOW_JUMP &&
	    address % FUNCTION_ALIGNMENT == 0 && is_frameless(flow, state) &&
	    (state->had_frame || !range_holds(&source->range, address)))
		(void)vector_push(&flow->tail_callees, address);
	follow_edge(flow, source, target, state, NULL);
}

/* Also true at different depths, if the same frame pointer locates the CFA in both. */
static bool frames_can_merge(const struct state *a, const struct state *b,
			     const struct unspool_arch *arch)
{
	return !frames_differ(a, b, arch) ||
	       (value_is_from(a->registers[arch->fp], BASE_CFA) &&
		value_equal(a->registers[arch->fp], b->registers[arch->fp]));
}

/*
 * Keeps one candidate for each distinct frame among the indirect jumps, and one for all the calls.
 * When the list is full, the oldest is dropped.
 */
static void note_candidate_seed(struct flow *flow, const struct state *state, bool is_from_jump)
{
	const struct unspool_arch *arch = flow->graph.arch;
	struct candidate_seed *candidate = flow->candidates;

	if (!flow->is_settling || state->is_root)
		return;
	while (candidate < flow->candidates + flow->candidate_count &&
	       (candidate->is_from_jump != is_from_jump ||
		(is_from_jump && !frames_can_merge(&candidate->state, state, arch))))
		candidate++;
	if (candidate == flow->candidates + MAX_CANDIDATE_SEEDS) {
		memmove(flow->candidates, flow->candidates + 1,
			--flow->candidate_count * sizeof(*candidate));
		candidate--;
	}
	if (candidate == flow->candidates + flow->candidate_count) {
		flow->candidate_count++;
		*candidate = (struct candidate_seed){ *state, is_from_jump };
	} else if (frames_can_merge(&candidate->state, state, arch)) {
		state_meet(&candidate->state, state, arch, BASE_ANCHOR);
	}
	candidate->state.last_call = 0;
}

/* Follows a jump table if its length is known and all of its entries lead to code. */
static void execute_indirect_jump(struct flow *flow, struct node *node, const struct state *state)
{
	struct value table = state->registers[SCRATCH_REGISTER];
	size_t count = table.kind == VALUE_TABLE_ENTRY ? table.entry_count : 0;
	uint64_t target;

	for (size_t i = 0; i < count; i++) {
		if (!graph_table_target(&flow->graph, table, i, &target))
			count = 0;
	}
	for (size_t i = 0; i < count && graph_table_target(&flow->graph, table, i, &target); i++)
		follow_jump(flow, node, target, state);
	flow->steps_left -= MIN(flow->steps_left, count);
	if (!count && is_frameless(flow, state) && state_is_restored(state, flow->graph.arch))
		flow->evidence.tail_calls++;
	flow->evidence.exits += !count;
	flow->evidence.jumps_in_frame += !is_frameless(flow, state);
	if (!count)
		note_candidate_seed(flow, state, true);
	if (!count && flow->is_settling && table.kind == VALUE_TABLE_ENTRY &&
	    flow->unsized_tables.count < MAX_UNSIZED_TABLES)
		(void)vector_push(
			&flow->unsized_tables,
			(struct unsized_table){ table, state_depth(state, flow->graph.arch) });
}

static void follow_landing_pad(struct flow *flow, struct node *node, const struct state *state)
{
	struct state landing = *state;

	landing.registers[flow->graph.arch->sp].offset += node->args_size;
	landing.last_call = 0;
	follow_edge(flow, node, graph_node(&flow->graph, node->landing_pad), &landing, NULL);
}

/* Returns whether the path goes on. */
static bool execute_call(struct flow *flow, struct node *node, struct path *path)
{
	int32_t depth = state_depth(&path->state, flow->graph.arch);
	bool is_aligned = depth == DEPTH_UNKNOWN || depth % flow->graph.arch->stack_alignment == 0;
	bool is_loose = !is_aligned && has_loose_depth(node, &path->state, flow->graph.arch);

	/*
	 * A misaligned call after an aligned one: the earlier call did not return, and the path has
	 * run into the next function. That one's prologue allows for a return address that was
	 * never pushed.
	 */
	if (!is_aligned && !is_loose && path->state.last_call &&
	    node->range.kind == RANGE_UNBOUNDED) {
		contradict(flow, &path->state);
		return false;
	}
	/* A function saves the link register before it calls, so this code had a frame already. */
	if (flow->is_guess && !path->state.is_root &&
	    !state_has_return_address(&path->state, flow->graph.arch)) {
		contradict(flow, &path->state);
		return false;
	}
	flow->evidence.aligned_calls += is_aligned;
	flow->evidence.misaligned_calls += !is_aligned;
	flow->evidence.loose_calls += is_loose;
	if (node->landing_pad)
		follow_landing_pad(flow, node, &path->state);
	if (is_aligned)
		note_candidate_seed(flow, &path->state, false);
	path->state.last_call = is_aligned ? node->address : 0;
	path->call = node;
	if (flow->graph.arch->link != NO_REGISTER)
		path->state.registers[flow->graph.arch->link] =
			(struct value){ .kind = VALUE_CONSTANT };
	return node->noreturn_pass != flow->pass;
}

static void execute_return(struct flow *flow, const struct state *state)
{
	const struct unspool_arch *arch = flow->graph.arch;

	flow->evidence.returns++;
	if (is_frameless(flow, state))
		flow->evidence.proofs += state_is_restored(state, arch);
	else if (state_depth(state, arch) != DEPTH_UNKNOWN)
		contradict(flow, state);
}

static void execute_branch(struct flow *flow, struct node *node, struct path *path)
{
	const struct instruction_info *info = &node->instruction.info;
	struct state taken = path->state;

	state_assume(&taken, flow->graph.arch, &path->comparison, info->condition, true);
	follow_jump(flow, node, info->target, &taken);
	state_assume(&path->state, flow->graph.arch, &path->comparison, info->condition, false);
}

/*
 * Whether it stores the link register as a call left it, which execute_call marks with a 0. Only a
 * prologue would: the call did not return, and the path has run into the next function.
 */
static bool saves_spent_link(const struct node *node, const struct state *state,
			     const struct unspool_arch *arch)
{
	for (size_t i = 0;
	     state->last_call && arch->link != NO_REGISTER && i < node->instruction.operation_count;
	     i++) {
		const struct operation *operation = &node->instruction.operations[i];

		if (operation->kind == OPERATION_STORE && operation->value == arch->link)
			return value_equal(state->registers[arch->link],
					   (struct value){ .kind = VALUE_CONSTANT });
	}
	return false;
}

/* Returns whether the path goes on to the next instruction. */
static bool execute(struct flow *flow, struct node *node, struct path *path)
{
	const struct unspool_arch *arch = flow->graph.arch;
	const struct instruction_info *info = &node->instruction.info;
	int32_t depth;

	if (path->call && !info->is_padding) {
		if (node->range.kind == RANGE_UNBOUNDED && node != path->call->next &&
		    node->address % FUNCTION_ALIGNMENT == 0)
			(void)vector_push(&flow->padded_calls,
					  (struct padded_call){ path->call, node });
		path->call->visit.has_returned = true;
		path->call = NULL;
	}
	if (node->range.kind == RANGE_UNBOUNDED && saves_spent_link(node, &path->state, arch)) {
		contradict(flow, &path->state);
		return false;
	}
	state_apply(&path->state, arch, &node->instruction, node->anchor, &path->comparison);
	depth = state_depth(&path->state, arch);
	if (!node->is_valid || (depth < 0 && depth != DEPTH_UNKNOWN)) {
		if (node->is_valid)
			flow->evidence.overpopped = arch->call_push - depth;
		contradict(flow, &path->state);
		return false;
	}
	switch (info->flow) {
	case FLOW_BRANCH:
		execute_branch(flow, node, path);
		break;
	case FLOW_JUMP:
		follow_jump(flow, node, info->target, &path->state);
		break;
	case FLOW_JUMP_INDIRECT:
		execute_indirect_jump(flow, node, &path->state);
		break;
	case FLOW_CALL:
	case FLOW_CALL_INDIRECT:
		return execute_call(flow, node, path);
	case FLOW_RETURN:
		execute_return(flow, &path->state);
		break;
	default:
		break;
	}
	return falls_through(info);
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

/* Whether the code after a call belongs to another function, so that the call cannot return. */
static bool is_in_other_function(struct flow *flow, const struct node *call,
				 const struct node *next)
{
	if (!range_holds(&call->range, next->address))
		return call->range.kind != RANGE_UNBOUNDED ||
		       graph_is_entry(&flow->graph, next->address);
	/* The cold fragments of many functions lie back to back, and a jump enters each. */
	return call->range.kind == RANGE_UNBOUNDED && !range_holds(&call->range, flow->seed) &&
	       graph_is_cross_jump_target(&flow->graph, next->address);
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
		if (!next || (path.call && is_in_other_function(flow, path.call, next)))
			return;
		if (!range_holds(&node->range, next->address) && !path.call) {
			follow_jump(flow, node, next->address, &path.state);
			return;
		}
		if (next->is_settled || visit_of(flow, next)->state) {
			follow_edge(flow, node, next, &path.state, path.call);
			return;
		}
	}
}

static void begin_attempt(struct flow *flow)
{
	for (size_t i = 0; i < flow->blocks.count; i++)
		free(flow->blocks.items[i]->visit.state);
	flow->blocks.count = flow->queue.count = flow->depth_conflicts.count =
		flow->padded_calls.count = 0;
	flow->attempt++;
	flow->must_restart = false;
	flow->evidence = (struct evidence){ .overpopped = flow->evidence.overpopped };
}

/*
 * Compilers pad only before the target of a jump or a call. If no jump leads to the code after the
 * padding, it begins another function:
 *
 *	call abort
 *	nopw 0(%rax,%rax)
 *	push %rbp
 */
static void mark_padded_calls_noreturn(struct flow *flow)
{
	for (size_t i = 0; i < flow->padded_calls.count; i++) {
		struct padded_call padded = flow->padded_calls.items[i];

		if (!padded.after->visit.state)
			mark_noreturn(flow, padded.call);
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
		follow_edge(flow, NULL, graph_node(&flow->graph, address), seed, NULL);
		while (flow->queue.count && !has_ended(flow)) {
			struct node *block = flow->queue.items[--flow->queue.count];

			block->visit.is_queued = false;
			run_block(flow, block);
		}
		if (!has_ended(flow))
			mark_padded_calls_noreturn(flow);
	} while (flow->must_restart);
	flow->evidence.is_contradicted |= flow->steps_left == 0;
	return flow->evidence;
}

/*
 * Two passes reached these instructions at different depths. From there on, a rule whose CFA is
 * based on the stack pointer cannot be trusted.
 */
static void drop_conflicting_rules(struct flow *flow)
{
	while (flow->depth_conflicts.count) {
		struct node *node = flow->depth_conflicts.items[--flow->depth_conflicts.count];

		while (node && node->is_settled && node->depth != DEPTH_UNKNOWN) {
			const struct instruction_info *info = &node->instruction.info;

			node->depth = DEPTH_UNKNOWN;
			if (node->rule && node->rule->cfa.base == flow->graph.arch->sp)
				node->rule = NULL;
			if (info->flow == FLOW_BRANCH || info->flow == FLOW_JUMP)
				(void)vector_push(&flow->depth_conflicts,
						  map_get(&flow->graph.nodes, info->target));
			node = falls_through(info) || is_call(info) ? node->next : NULL;
		}
	}
}

void flow_accept(struct flow *flow)
{
	/* A pass that ran out of steps has not converged, so its states may be wrong. */
	if (flow->steps_left == 0)
		return;
	flow->is_guess = false;
	flow->is_settling = true;
	for (size_t i = 0; i < flow->blocks.count; i++)
		run_block(flow, flow->blocks.items[i]);
	flow->is_settling = false;
	drop_conflicting_rules(flow);
}

void flow_clear(struct flow *flow)
{
	begin_attempt(flow);
	free(flow->blocks.items);
	free(flow->queue.items);
	free(flow->depth_conflicts.items);
	free(flow->padded_calls.items);
	free(flow->tail_callees.items);
	free(flow->unsized_tables.items);
	graph_clear(&flow->graph);
}
