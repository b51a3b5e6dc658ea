/*
 * Builds the profile of one range, by choosing where data-flow passes start and with what seed:
 *
 *	1. At the range's start, if a function is known to begin there.
 *	2. In its predecessors, the ranges that jump or fall into it. This is how a fragment
 *	   such as foo.cold gets the frame of foo.
 *	3. At any code that is still unreached, with the guessed seed that fits it best.
 */
#include "unwind/sources/analysis/analysis.h"
#include "unwind/sources/analysis/flow.h"

#define XRAY_SLED_SIZE 11
/* Instructions run for one range, over all its passes. */
#define MAX_STEPS 8000000
#define MAX_ANALYSED_RANGE (4 << 20)
/* How many jumps back we look for the function that a fragment belongs to. */
#define MAX_PREDECESSOR_LEVELS 3
#define MAX_SOLVED_RANGES 256
/* The PLT enters _dl_runtime_resolve with two words pushed below the return address. */
#define MAX_PUSHED_AT_ENTRY 16
/* Finding a range's last instruction means scanning all of it, so longer ones are skipped. */
#define MAX_FALL_THROUGH_SCAN 4096
/* How many entries are read from a jump table whose length is unknown. */
#define LONGEST_UNSIZED_TABLE 64

struct solver {
	struct flow flow;
	struct profile_builder profile;
	/* The starts of the ranges that are solved or under way. */
	uint64_t solved[MAX_SOLVED_RANGES];
	size_t solved_count;
	struct state entry_state;
};

/* Records that a function or fragment begins here, to divide an unbounded range for naming. */
static void note_entry(struct solver *solver, uint64_t address)
{
	const struct code_range *wanted = &solver->flow.wanted;

	if (wanted->kind == RANGE_UNBOUNDED && range_holds(wanted, address) &&
	    !vector_push(&solver->profile.entries, address))
		solver->profile.out_of_memory = true;
}

/* Runs a pass that takes the code at `address` to have no caller. */
static struct evidence try_root(struct solver *solver, uint64_t address)
{
	state_init_entry(&solver->entry_state, solver->flow.graph.arch, 0);
	solver->entry_state.is_root = true;
	return flow_run(&solver->flow, address, &solver->entry_state, true);
}

/*
 * The ELF entry point is a root. But linkers give some libraries one that is an ordinary function,
 * which shows by its returning.
 */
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

/*
 * Runs a pass that takes `address` to be a function's entry. If the code pops more than it pushed
 * and ends in a tail call, as _dl_runtime_resolve does, it was entered with that much extra on the
 * stack, and the pass is run again to match.
 */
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
	/*
	 * A symbol may be only a label inside a function, so a contradiction rules it out. The
	 * target of a call is an entry regardless.
	 */
	if (try_entry(solver, address).is_contradicted) {
		if (!code_map_is_callee(code_map_get(graph->analyser, graph->map_kind), address))
			return;
		run_from_entry(solver, address, 0, false);
	}
	flow_accept(&solver->flow);
}

/* How well the code bears out a guessed seed, from worst to best. */
enum verdict { VERDICT_FALSE, VERDICT_DOUBTFUL, VERDICT_POSSIBLE, VERDICT_LIKELY, VERDICT_PROVEN };

static enum verdict judge(const struct evidence *evidence)
{
	if (evidence->is_contradicted)
		return VERDICT_FALSE;
	if (evidence->proofs)
		return VERDICT_PROVEN;
	if (evidence->misaligned_calls)
		return VERDICT_DOUBTFUL;
	return evidence->tail_calls || evidence->aligned_calls || evidence->jumps_in_frame
		       ? VERDICT_LIKELY
		       : VERDICT_POSSIBLE;
}

/* Code that sets up a frame record of its own is a function, however its calls are aligned. */
static enum verdict judge_entry(const struct evidence *evidence)
{
	enum verdict verdict = judge(evidence);

	return verdict == VERDICT_DOUBTFUL && evidence->loose_calls == evidence->misaligned_calls
		       ? VERDICT_LIKELY
		       : verdict;
}

/*
 * The depth at the jump whose table leads to `address`. Jump tables lie side by side, so reading
 * past the end of one runs into the next. The address belongs to the table that has it at the
 * lowest index.
 */
static int32_t depth_by_tables(struct flow *flow, uint64_t address)
{
	int32_t depth = DEPTH_UNKNOWN;
	size_t lowest_index = LONGEST_UNSIZED_TABLE;
	uint64_t target;

	for (size_t i = 0; i < flow->unsized_tables.count; i++) {
		const struct unsized_table *unsized = &flow->unsized_tables.items[i];

		for (size_t k = 0; k < lowest_index &&
				   graph_table_target(&flow->graph, unsized->table, k, &target);
		     k++) {
			if (target == address) {
				lowest_index = k;
				depth = unsized->depth;
			}
		}
	}
	return depth;
}

/* Tries each candidate of one kind at `address`. Returns the best, or NULL for none or a tie. */
static const struct state *best_candidate_seed(struct solver *solver, uint64_t address,
					       bool is_from_jump, enum verdict *verdict_ret)
{
	struct flow *flow = &solver->flow;
	int32_t depth = is_from_jump ? depth_by_tables(flow, address) : DEPTH_UNKNOWN;
	const struct state *best = NULL;

	*verdict_ret = VERDICT_FALSE;
	for (size_t i = 0; i < flow->candidate_count && *verdict_ret != VERDICT_PROVEN; i++) {
		const struct candidate_seed *end = &flow->candidates[i];
		struct evidence evidence;

		if (end->is_from_jump != is_from_jump ||
		    (depth != DEPTH_UNKNOWN && state_depth(&end->state, flow->graph.arch) != depth))
			continue;
		evidence = flow_run(flow, address, &end->state, true);
		if (judge(&evidence) >= *verdict_ret)
			best = judge(&evidence) > *verdict_ret ? &end->state : NULL;
		*verdict_ret = MAX(*verdict_ret, judge(&evidence));
	}
	return best;
}

/* Only the last pass can be accepted, so the seed is run again if another was tried since. */
static void accept_guess(struct solver *solver, uint64_t address, const struct state *seed)
{
	if (solver->flow.seed_state != seed)
		flow_run(&solver->flow, address, seed, true);
	flow_accept(&solver->flow);
}

/* Accepts `address` as a function's entry if the verdict on that is at least `needed`. */
static bool guess_entry(struct solver *solver, const struct code_range *range, uint64_t address,
			enum verdict needed)
{
	struct evidence evidence = try_entry(solver, address);

	if (judge_entry(&evidence) < needed)
		return false;
	if (range->kind == RANGE_UNBOUNDED &&
	    (!evidence.meets_settled_code || address % FUNCTION_ALIGNMENT == 0)) {
		note_entry(solver, address);
		solver->flow.candidate_count = solver->flow.unsized_tables.count = 0;
	}
	flow_accept(&solver->flow);
	return true;
}

/*
 * Finds a seed for code that no edge leads to, which may be a case of a switch, another function,
 * or data. In order of preference, it takes:
 *
 *	1. The state at an indirect jump, if that is proven and an entry would not fit as well.
 *	2. A function's entry.
 *	3. The state at an indirect jump, on weaker evidence.
 *	4. The state at the function's calls, if that is proven.
 *
 * If none fits, the code gets no rule.
 */
static void guess_seed(struct solver *solver, const struct code_range *range, uint64_t address)
{
	const struct unspool_arch *arch = solver->flow.graph.arch;
	bool may_be_entry = range->kind == RANGE_UNBOUNDED || address == range->start;
	enum verdict verdict;
	const struct state *best = best_candidate_seed(solver, address, true, &verdict);
	bool has_frame = best && state_depth(best, arch) != arch->call_push;

	if (range->is_plt) {
		note_entry(solver, address);
		guess_entry(solver, range, address, VERDICT_DOUBTFUL);
		return;
	}
	if (verdict == VERDICT_PROVEN && (has_frame || !may_be_entry)) {
		accept_guess(solver, address, best);
		return;
	}
	if (guess_entry(solver, range, address,
			may_be_entry && (verdict < VERDICT_LIKELY || !has_frame) ? VERDICT_LIKELY
										 : VERDICT_PROVEN))
		return;
	if (!best || verdict < (may_be_entry ? VERDICT_LIKELY : VERDICT_POSSIBLE)) {
		best = best_candidate_seed(solver, address, false, &verdict);
		if (verdict != VERDICT_PROVEN)
			return;
	}
	accept_guess(solver, address, best);
}

static bool is_zero_byte(struct graph *graph, uint64_t address)
{
	struct reader code = object_reader(graph->analyser->object, address, 1);

	return reader_byte(&code) == 0 && graph->arch->call_push;
}

/* The next instruction, from `address` on, that is neither settled nor padding. */
static struct node *next_unreached(struct graph *graph, uint64_t address, uint64_t end)
{
	while (address < end) {
		struct node *node = graph_node(graph, address);
		uint64_t next;

		if (!node)
			return NULL;
		next = address + node->instruction.info.length;
		/* An odd number of zero bytes before an aligned function would swallow its first
		 * byte. */
		if (!node->is_settled && address % FUNCTION_ALIGNMENT == FUNCTION_ALIGNMENT - 1 &&
		    is_zero_byte(graph, address))
			next = address + 1;
		/*
		 * Data that is decoded as code can overlap a settled instruction. Resume at that
		 * one.
		 */
		for (address++; !node->is_settled && address < next; address++) {
			if (graph_is_settled(graph, address))
				break;
		}
		if (node->is_settled)
			address = next;
		else if (address == node->address + node->instruction.info.length &&
			 node->is_valid && !node->instruction.info.is_padding)
			return node;
	}
	return NULL;
}

/* Where the straight run of code from `node` ends. */
static uint64_t end_of_run(struct graph *graph, struct node *node, uint64_t end)
{
	while (falls_through(&node->instruction.info) && !node->instruction.info.is_padding) {
		struct node *next = graph_next(graph, node);

		if (!next || next->is_settled || next->address >= end)
			break;
		node = next;
	}
	return node->address + node->instruction.info.length;
}

static void solve_unreached(struct solver *solver, const struct code_range *range, uint64_t address)
{
	struct graph *graph = &solver->flow.graph;
	struct node *node;

	while (solver->flow.steps_left && (node = next_unreached(graph, address, range->end))) {
		guess_seed(solver, range, node->address);
		address = node->is_settled ? node->address : end_of_run(graph, node, range->end);
	}
}

/*
 * Whether the range's last instruction goes on into the next range. A call at the end of a function
 * with known bounds is noreturn, so it does not.
 */
static bool falls_off_end(struct graph *graph, const struct code_range *range)
{
	struct instruction_info info = { .flow = FLOW_TRAP };
	size_t size = range->end - range->start;
	const uint8_t *code = size <= MAX_FALL_THROUGH_SCAN
				      ? object_load(graph->analyser->object, range->start, &size)
				      : NULL;

	for (size_t at = 0; code && at < size; at += info.length) {
		if (!graph->arch->scan(code + at, size - at, range->start + at, &info))
			return false;
	}
	return is_call(&info) ? range->kind == RANGE_UNBOUNDED
			      : falls_through(&info) && !info.is_padding;
}

static void solve(struct solver *solver, const struct code_range *range, unsigned level);

/* NOLINTNEXTLINE(misc-no-recursion): MAX_PREDECESSOR_LEVELS bounds it. */
static void solve_predecessors(struct solver *solver, const struct code_range *range,
			       unsigned level)
{
	struct graph *graph = &solver->flow.graph;
	const struct code_map *map = code_map_get(graph->analyser, graph->map_kind);
	struct code_range source;

	if (!graph_is_settled(graph, range->start) &&
	    find_code_range(graph->analyser, range->start - 1, &source) &&
	    falls_off_end(graph, &source))
		solve(solver, &source, level + 1);
	for (size_t i = vector_count_up_to(&map->cross_jumps, range->start - 1);
	     i < map->cross_jumps.count && map->cross_jumps.items[i].target < range->end; i++) {
		struct jump_edge jump = map->cross_jumps.items[i];
		size_t solved_before = solver->solved_count;

		if (graph_is_settled(graph, jump.target) ||
		    !find_code_range(graph->analyser, jump.source, &source))
			continue;
		if (range->kind == RANGE_UNBOUNDED)
			solver->flow.candidate_count = 0;
		solve(solver, &source, level + 1);
		if (solver->solved_count != solved_before && graph_is_settled(graph, jump.target))
			note_entry(solver, jump.target);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_PREDECESSOR_LEVELS bounds it. */
static void solve(struct solver *solver, const struct code_range *range, unsigned level)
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

	if (range->is_plt) {
		/*
		 * The first stub may be PLT0, which the others jump to after pushing a relocation's
		 * index. Solving them first gives it the right depth.
		 */
		first = graph_node(graph, range->start);
		if (first)
			solve_unreached(solver, range, end_of_run(graph, first, range->end));
	} else {
		solve_known_entry(solver, range->start);
		if (level < MAX_PREDECESSOR_LEVELS &&
		    next_unreached(graph, range->start, range->end))
			solve_predecessors(solver, range, level);
	}
	solve_unreached(solver, range, range->start);
}

/*
 * The length of a long nop after a jump or return, or 0. XRay overwrites the two with a call at run
 * time, so the nop gets the same rule.
 */
static uint64_t sled_after(struct graph *graph, const struct node *node)
{
	const struct instruction_info *info = &node->instruction.info;
	const struct node *next;

	if (info->flow != FLOW_RETURN && (info->flow != FLOW_JUMP || info->length > 2))
		return 0;
	next = graph_node(graph, node->address + info->length);
	return next && next->is_valid && next->instruction.info.is_padding &&
			       info->length + next->instruction.info.length == XRAY_SLED_SIZE
		       ? next->instruction.info.length
		       : 0;
}

static void add_rows(struct solver *solver, const struct code_range *range)
{
	uint64_t address = range->start;

	while (address < range->end) {
		const struct node *node = map_get(&solver->flow.graph.nodes, address);
		bool is_settled = node && node->is_settled;
		uint64_t next = address + (is_settled ? node->instruction.info.length : 1);

		profile_add_row(&solver->profile, address, is_settled ? node->rule : NULL);
		if (is_settled)
			next += sled_after(&solver->flow.graph, node);
		/* An instruction can begin inside another, as when a jump skips a lock prefix. */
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

bool analyse_never_returns(struct analyser *analyser, uint64_t address)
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
	return !evidence.returns && !evidence.exits && !evidence.is_contradicted &&
	       evidence.aligned_calls;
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
