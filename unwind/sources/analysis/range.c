/*
 * Decides where passes start in a range, and in what state: at its entry, from the functions that
 * jump into it, and last at whatever code those passes did not reach.
 */
#include "unwind/sources/analysis/analysis.h"
#include "unwind/sources/analysis/flow.h"

/* Instructions run for one range, over all its passes. */
#define MAX_STEPS 8000000
#define MAX_ANALYSED_RANGE (4 << 20)
/* How many jumps back we look for the function that a piece belongs to. */
#define MAX_ANCESTRY 3
#define MAX_SOLVED_RANGES 256
/* The loader's resolver is entered with two words pushed. */
#define MAX_PUSHED_AT_ENTRY 16
/* Longer ranges are searched for a fall into the next one only if that is cheap. */
#define MAX_FALLING_RANGE 4096
#define LONGEST_OPEN_TABLE 64

struct solver {
	struct flow flow;
	struct profile_builder profile;
	/* The starts of the ranges that are solved or under way. */
	uint64_t solved[MAX_SOLVED_RANGES];
	size_t solved_count;
	struct state entry_state;
};

static void note_entry(struct solver *solver, uint64_t address)
{
	const struct code_range *wanted = &solver->flow.wanted;

	if (wanted->kind == RANGE_UNBOUNDED && range_holds(wanted, address) &&
	    !vector_push(&solver->profile.entries, address))
		solver->profile.out_of_memory = true;
}

static struct evidence try_root(struct solver *solver, uint64_t address)
{
	state_init_entry(&solver->entry_state, solver->flow.graph.arch, 0);
	solver->entry_state.is_root = true;
	return flow_run(&solver->flow, address, &solver->entry_state, true);
}

/* Linkers give some libraries an entry point that is an ordinary function, which returns. */
static bool solve_process_entry(struct solver *solver, uint64_t address)
{
	if (try_root(solver, address).returns &&
	    !object_starts_program_at(solver->flow.graph.analyser->object, address))
		return false;
	flow_accept(&solver->flow);
	return true;
}

static struct evidence run_from_entry(struct solver *solver, uint64_t address, int32_t pushed,
				      bool is_guess)
{
	state_init_entry(&solver->entry_state, solver->flow.graph.arch, pushed);
	return flow_run(&solver->flow, address, &solver->entry_state, is_guess);
}

/* A function that drops more than it took, and then jumps on, was entered with that much pushed. */
static struct evidence try_entry(struct solver *solver, uint64_t address)
{
	struct evidence evidence = run_from_entry(solver, address, 0, true);

	if (!evidence.overpopped || evidence.overpopped > MAX_PUSHED_AT_ENTRY || evidence.proofs)
		return evidence;
	evidence = run_from_entry(solver, address, evidence.overpopped, true);
	if (!evidence.is_contradicted && !evidence.overpopped && !evidence.returns &&
	    evidence.tail_calls && evidence.aligned_calls)
		return evidence;
	return run_from_entry(solver, address, 0, true);
}

static void solve_known_entry(struct solver *solver, uint64_t address)
{
	struct graph *graph = &solver->flow.graph;

	if (graph_is_settled(graph, address) ||
	    (address == graph->analyser->object->entry && solve_process_entry(solver, address)) ||
	    !graph_is_entry(graph, address))
		return;
	/* A name can stand at any label, but what is called is an entry whatever follows. */
	if (try_entry(solver, address).is_contradicted) {
		if (!code_map_is_callee(code_map_get(graph->analyser, graph->map_kind), address))
			return;
		run_from_entry(solver, address, 0, false);
	}
	flow_accept(&solver->flow);
}

enum verdict { VERDICT_FALSE, VERDICT_DOUBTFUL, VERDICT_POSSIBLE, VERDICT_LIKELY, VERDICT_PROVEN };

static enum verdict judge(const struct evidence *evidence)
{
	if (evidence->is_contradicted)
		return VERDICT_FALSE;
	if (evidence->proofs)
		return VERDICT_PROVEN;
	if (evidence->misaligned_calls)
		return VERDICT_DOUBTFUL;
	return evidence->tail_calls || evidence->aligned_calls || evidence->dispatches
		       ? VERDICT_LIKELY
		       : VERDICT_POSSIBLE;
}

/* Tables lie side by side, so an address belongs to the one that has it soonest. */
static int32_t depth_by_tables(struct flow *flow, uint64_t address)
{
	int32_t depth = DEPTH_UNKNOWN;
	size_t soonest = LONGEST_OPEN_TABLE;
	uint64_t target;

	for (size_t i = 0; i < flow->open_tables.count; i++) {
		const struct open_table *open = &flow->open_tables.items[i];

		for (size_t k = 0;
		     k < soonest && graph_table_target(&flow->graph, open->table, k, &target);
		     k++) {
			if (target == address) {
				soonest = k;
				depth = open->depth;
			}
		}
	}
	return depth;
}

/* Tries the loose ends of one kind. Returns the best, or NULL if two are equally good. */
static const struct state *best_loose_end(struct solver *solver, uint64_t address, bool is_jump,
					  enum verdict *verdict_ret)
{
	struct flow *flow = &solver->flow;
	int32_t depth = is_jump ? depth_by_tables(flow, address) : DEPTH_UNKNOWN;
	const struct state *best = NULL;

	*verdict_ret = VERDICT_FALSE;
	for (size_t i = 0; i < flow->loose_end_count && *verdict_ret != VERDICT_PROVEN; i++) {
		const struct loose_end *end = &flow->loose_ends[i];
		struct evidence evidence;

		if (end->is_jump != is_jump ||
		    (depth != DEPTH_UNKNOWN && state_depth(&end->state, flow->graph.arch) != depth))
			continue;
		evidence = flow_run(flow, address, &end->state, true);
		if (judge(&evidence) >= *verdict_ret)
			best = judge(&evidence) > *verdict_ret ? &end->state : NULL;
		*verdict_ret = MAX(*verdict_ret, judge(&evidence));
	}
	return best;
}

static void accept_guess(struct solver *solver, uint64_t address, const struct state *seed)
{
	if (solver->flow.seed_state != seed)
		flow_run(&solver->flow, address, seed, true);
	flow_accept(&solver->flow);
}

static bool guess_entry(struct solver *solver, const struct code_range *range, uint64_t address,
			enum verdict needed)
{
	struct evidence evidence = try_entry(solver, address);

	if (judge(&evidence) < needed)
		return false;
	if (range->kind == RANGE_UNBOUNDED &&
	    (!evidence.meets_settled_code || address % FUNCTION_ALIGNMENT == 0)) {
		note_entry(solver, address);
		solver->flow.loose_end_count = 0;
	}
	flow_accept(&solver->flow);
	return true;
}

/* Code that no edge leads to: a case of a switch, another function, or data. */
static void guess(struct solver *solver, const struct code_range *range, uint64_t address)
{
	const struct unspool_arch *arch = solver->flow.graph.arch;
	bool may_be_entry = range->kind == RANGE_UNBOUNDED || address == range->start;
	enum verdict verdict;
	const struct state *best = best_loose_end(solver, address, true, &verdict);
	bool is_framed = best && state_depth(best, arch) != arch->call_push;

	if (range->holds_stubs) {
		note_entry(solver, address);
		guess_entry(solver, range, address, VERDICT_DOUBTFUL);
		return;
	}
	if (verdict == VERDICT_PROVEN && (is_framed || !may_be_entry)) {
		accept_guess(solver, address, best);
		return;
	}
	if (guess_entry(solver, range, address,
			may_be_entry && (verdict < VERDICT_LIKELY || !is_framed) ? VERDICT_LIKELY
										 : VERDICT_PROVEN))
		return;
	if (!best || verdict < (may_be_entry ? VERDICT_LIKELY : VERDICT_POSSIBLE)) {
		best = best_loose_end(solver, address, false, &verdict);
		if (verdict != VERDICT_PROVEN)
			return;
	}
	accept_guess(solver, address, best);
}

/* The next instruction, from `address` on, that is neither settled nor padding. */
static struct node *next_unreached(struct graph *graph, uint64_t address, uint64_t end)
{
	while (address < end) {
		struct node *node = graph_node(graph, address);
		uint64_t next;

		if (!node)
			return NULL;
		next = address + node->instruction.outline.length;
		/* Read as code, data can run over the start of a real instruction. */
		for (address++; !node->is_settled && address < next; address++) {
			if (graph_is_settled(graph, address))
				break;
		}
		if (node->is_settled)
			address = next;
		else if (address == next && node->is_valid && !node->instruction.outline.is_padding)
			return node;
	}
	return NULL;
}

/* Where the straight run of code from `node` ends. */
static uint64_t end_of_run(struct graph *graph, struct node *node, uint64_t end)
{
	while (runs_on(&node->instruction.outline) && !node->instruction.outline.is_padding) {
		struct node *next = graph_next(graph, node);

		if (!next || next->is_settled || next->address >= end)
			break;
		node = next;
	}
	return node->address + node->instruction.outline.length;
}

static void solve_unreached(struct solver *solver, const struct code_range *range, uint64_t address)
{
	struct graph *graph = &solver->flow.graph;
	struct node *node;

	while (solver->flow.steps_left && (node = next_unreached(graph, address, range->end))) {
		guess(solver, range, node->address);
		address = node->is_settled ? node->address : end_of_run(graph, node, range->end);
	}
}

static bool ends_by_running_on(struct graph *graph, const struct code_range *range)
{
	struct outline outline = { .flow = FLOW_TRAP };
	size_t size = range->end - range->start;
	const uint8_t *code = size <= MAX_FALLING_RANGE
				      ? object_load(graph->analyser->object, range->start, &size)
				      : NULL;

	for (size_t at = 0; code && at < size; at += outline.length) {
		if (!graph->arch->scan(code + at, size - at, range->start + at, &outline))
			return false;
	}
	return is_call(&outline) ? range->kind == RANGE_UNBOUNDED
				 : runs_on(&outline) && !outline.is_padding;
}

static void solve(struct solver *solver, const struct code_range *range, unsigned ancestry);

/* NOLINTNEXTLINE(misc-no-recursion): MAX_ANCESTRY bounds it. */
static void solve_ways_in(struct solver *solver, const struct code_range *range, unsigned ancestry)
{
	struct graph *graph = &solver->flow.graph;
	const struct code_map *map = code_map_get(graph->analyser, graph->map_kind);
	struct code_range source;

	if (!graph_is_settled(graph, range->start) &&
	    find_code_range(graph->analyser, range->start - 1, &source) &&
	    ends_by_running_on(graph, &source))
		solve(solver, &source, ancestry + 1);
	for (size_t i = vector_count_up_to(&map->crossings, range->start - 1);
	     i < map->crossings.count && map->crossings.items[i].target < range->end; i++) {
		struct crossing jump = map->crossings.items[i];
		size_t solved_before = solver->solved_count;

		if (graph_is_settled(graph, jump.target) ||
		    !find_code_range(graph->analyser, jump.source, &source))
			continue;
		if (range->kind == RANGE_UNBOUNDED)
			solver->flow.loose_end_count = 0;
		solve(solver, &source, ancestry + 1);
		if (solver->solved_count != solved_before && graph_is_settled(graph, jump.target))
			note_entry(solver, jump.target);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_ANCESTRY bounds it. */
static void solve(struct solver *solver, const struct code_range *range, unsigned ancestry)
{
	struct graph *graph = &solver->flow.graph;
	struct node *first;

	for (size_t i = 0; i < solver->solved_count; i++) {
		if (solver->solved[i] == range->start)
			return;
	}
	if (solver->solved_count == MAX_SOLVED_RANGES)
		return;
	solver->solved[solver->solved_count++] = range->start;

	if (range->holds_stubs) {
		/* The first stub may be the one that the others jump to, with a word pushed. */
		first = graph_node(graph, range->start);
		if (first)
			solve_unreached(solver, range, end_of_run(graph, first, range->end));
	} else {
		solve_known_entry(solver, range->start);
		if (ancestry < MAX_ANCESTRY && next_unreached(graph, range->start, range->end))
			solve_ways_in(solver, range, ancestry);
	}
	solve_unreached(solver, range, range->start);
}

static void add_rows(struct solver *solver, const struct code_range *range)
{
	uint64_t address = range->start;

	while (address < range->end) {
		const struct node *node = map_get(&solver->flow.graph.nodes, address);
		bool is_settled = node && node->is_settled;
		uint64_t next = address + (is_settled ? node->instruction.outline.length : 1);

		profile_add_row(&solver->profile, address, is_settled ? node->rule : NULL);
		/* A jump may skip an instruction's prefix. */
		address++;
		while (address < next && !graph_is_settled(&solver->flow.graph, address))
			address++;
	}
}

static struct solver *solver_create(struct analyser *analyser, const struct code_range *range,
				    struct rule_set *rules)
{
	struct solver *solver = calloc(1, sizeof(*solver));

	if (!solver)
		return NULL;
	solver->flow.graph.analyser = analyser;
	solver->flow.graph.rules = rules;
	solver->flow.graph.arch = analyser->object->arch;
	solver->flow.graph.map_kind =
		range->kind == RANGE_FDE ? CODE_MAP_WHOLE : CODE_MAP_WITHOUT_FDE;
	solver->flow.wanted = *range;
	solver->flow.steps_left = MAX_STEPS;
	return solver;
}

static void solver_destroy(struct solver *solver)
{
	flow_clear(&solver->flow);
	free(solver);
}

bool analyse_dead_end(struct analyser *analyser, uint64_t address)
{
	struct evidence evidence;
	struct code_range range;
	struct solver *solver;

	/* The pass is never accepted, so it makes no rules. */
	if (!analyser_decoder(analyser) || !find_code_range(analyser, address, &range) ||
	    !(solver = solver_create(analyser, &range, NULL)))
		return false;
	evidence = try_root(solver, address);
	solver_destroy(solver);
	return !evidence.returns && !evidence.is_contradicted && evidence.aligned_calls;
}

static struct profile *analyse_range(struct analyser *analyser, const struct code_range *range,
				     struct rule_set *rules)
{
	struct solver *solver = solver_create(analyser, range, rules);
	struct profile *profile;

	if (!solver)
		return NULL;
	if (analyser->decoder && range->end - range->start <= MAX_ANALYSED_RANGE) {
		solve(solver, range, 0);
		add_rows(solver, range);
	}
	for (size_t i = 0; i < solver->flow.tail_callees.count; i++)
		note_entry(solver, solver->flow.tail_callees.items[i]);
	solver->profile.out_of_memory |= solver->flow.graph.out_of_memory;
	profile = profile_finish(&solver->profile, range->start, range->end);
	solver_destroy(solver);
	return profile;
}

bool analyse_function(struct analyser *analyser, uint64_t address, struct rule_set *rules,
		      struct profile **ret)
{
	struct code_range range;
	struct fde fde;

	*ret = NULL;
	if (!find_code_range(analyser, address, &range))
		return true;
	if ((analyser->object->arch->decode && !analyser_decoder(analyser)) ||
	    !(*ret = analyse_range(analyser, &range, rules)))
		return false;
	(*ret)->is_signal_trampoline = range.kind == RANGE_FDE &&
				       analyser_find_fde(analyser, address, &fde) &&
				       fde.is_signal_frame;
	return true;
}
