/*
 * Runs forward from an instruction to a return, and infers the frame from what the code pops on the
 * way. Values are relative to the registers at the starting instruction, so the state at the return
 * is that instruction's rule.
 */
#include "unwind/sources/analysis/analysis.h"
#include "unwind/sources/analysis/state.h"

#define MAX_STEPS 1500
#define MAX_WAITING_PATHS 16
/* So many returns that agree are enough. */
#define ENOUGH_RETURNS 3
#define WINDOW_SIZE 512

struct path {
	struct state state;
	uint64_t address;
	/* The stack pointer at the first call on the way, if there was one. */
	struct value call_sp;
};

struct search {
	const struct code_source *code;
	/* The taken sides of branches, which are still to be followed. */
	struct path waiting[MAX_WAITING_PATHS];
	size_t waiting_count;
	struct map visited;
	unsigned steps;
	unsigned returns;
	bool returns_disagree;
	/*
	 * After a call, the code loads a local through its original frame pointer, so it has a
	 * frame record. This is used if no return is found.
	 */
	bool uses_frame;
	struct rule *rule;
	uint64_t first_return;
	bool is_after_switch;
	/* The first indirect jump that may be a tail call. It stands in if no return is found. */
	bool has_tail_call;
	struct path tail_call;
	/*
	 * JIT code's movabs $TARGET, %r10; jmp *%r10. It is followed only if no return is found, as
	 * it may be a throw that leaves several frames.
	 */
	struct path absolute_jump;
	uint64_t window_start;
	size_t window_size;
	uint8_t window[WINDOW_SIZE];
};

static bool decode(struct search *search, uint64_t address, struct instruction *ret)
{
	const struct code_source *code = search->code;
	uint64_t offset = address - search->window_start;

	if (offset >= search->window_size || WINDOW_SIZE - offset < DECODE_WINDOW) {
		search->window_start = address;
		search->window_size =
			code->read(code->context, address, search->window, WINDOW_SIZE);
		offset = 0;
	}
	return code->arch->decode(code->decoder, search->window + offset,
				  search->window_size - offset, address, ret);
}

static bool is_generated(const struct search *search)
{
	return search->code->is_prologue;
}

/* Whether the value is relative to a register at the starting instruction. */
static bool is_initial(struct value value)
{
	return value.base >= BASE_INITIAL && value.base < BASE_ANCHOR;
}

/* Expresses a value that is known at the return as a place in the starting instruction's rule. */
static struct place place_of(struct value value, struct value cfa)
{
	struct place place = { .base = (uint8_t)(value.base - BASE_INITIAL),
			       .offset = value.offset };

	if (value.kind == VALUE_LOADED && value.base == cfa.base)
		return (struct place){ .kind = PLACE_AT_CFA, .offset = value.offset - cfa.offset };
	if ((value.kind != VALUE_LOADED && value.kind != VALUE_RELATIVE) || !is_initial(value))
		return (struct place){ .kind = PLACE_UNDEFINED };
	place.kind = value.kind == VALUE_LOADED ? PLACE_AT_REGISTER : PLACE_REGISTER;
	return place;
}

/* Whether the frame pointer was reloaded from the slot that it pointed at, as by leave. */
static bool has_popped_frame_record(const struct path *path, const struct unspool_arch *arch)
{
	return arch->call_push &&
	       value_equal(path->state.registers[arch->fp],
			   (struct value){ .kind = VALUE_LOADED, .base = BASE_INITIAL + arch->fp });
}

/* `jump_target` is NULL for a return instruction or a tail call. */
static void note_return(struct search *search, const struct path *path,
			const struct value *jump_target)
{
	const struct unspool_arch *arch = search->code->arch;
	struct value cfa = path->state.registers[arch->sp];
	struct rule rule;

	cfa.offset += jump_target ? 0 : arch->call_push;
	/*
	 * An epilogue that pops a variable number of arguments, as V8's do, loses track of the
	 * stack pointer. The frame record still gives the CFA.
	 */
	if (!is_initial(cfa) && has_popped_frame_record(path, arch))
		cfa = value_relative(BASE_INITIAL + arch->fp, 2 * arch->word_size);
	if (!is_initial(cfa))
		return;
	/*
	 * By this CFA, the call on the way had a misaligned stack. So that call does not return,
	 * and the path has run into another function.
	 */
	if (value_is_from(path->call_sp, cfa.base) &&
	    (cfa.offset - path->call_sp.offset) % arch->stack_alignment != 0)
		return;

	rule_init(&rule, SOURCE_ANALYSIS);
	rule.cfa = place_of(cfa, cfa);
	rule.return_address = (struct place){ .kind = PLACE_AT_CFA, .offset = -arch->call_push };
	if (jump_target)
		rule.return_address = place_of(*jump_target, cfa);
	else if (arch->link != NO_REGISTER)
		rule.return_address = place_of(path->state.registers[arch->link], cfa);
	if (rule_is_root(&rule))
		return;
	for (uint64_t left = arch->callee_saved; left; left &= left - 1) {
		uint8_t number = (uint8_t)__builtin_ctzll(left);
		struct value value = path->state.registers[number];

		if (!value_equal(value, value_relative(BASE_INITIAL + number, 0)))
			rule_save(&rule, number, place_of(value, cfa));
	}
	if (search->returns++ == 0) {
		*search->rule = rule;
		search->first_return = path->address;
	} else if (rule.cfa.base == search->rule->cfa.base) {
		search->returns_disagree |= rule.cfa.offset != search->rule->cfa.offset;
	}
}

/* After a call, a prologue only shows that the call did not return, so it does not count. */
static bool is_at_prologue(const struct search *search, const struct path *path)
{
	const struct code_source *code = search->code;
	uint64_t offset = path->address - search->window_start;

	return code->is_prologue && path->call_sp.kind == VALUE_UNKNOWN &&
	       code->is_prologue(code->arch, search->window + offset, search->window_size - offset);
}

/* Keeps an indirect jump as a fallback. One with an index register is a switch, not a tail call. */
static void note_jump(struct search *search, const struct path *path,
		      const struct instruction *jump)
{
	bool may_be_tail_call = has_popped_frame_record(path, search->code->arch) ||
				(is_generated(search) && path->call_sp.kind == VALUE_UNKNOWN);
	struct value target = path->state.registers[SCRATCH_REGISTER];

	if (search->is_after_switch && path->call_sp.kind == VALUE_UNKNOWN)
		note_return(search, path, &target);
	if (is_generated(search) && target.kind == VALUE_CONSTANT &&
	    !search->absolute_jump.address) {
		search->absolute_jump = *path;
		search->absolute_jump.address = (uint64_t)target.offset;
	}
	if (may_be_tail_call && !search->has_tail_call &&
	    jump->operations[0].index == NO_REGISTER) {
		search->has_tail_call = true;
		search->tail_call = *path;
	}
}

/* Whether it is a load such as mov -8(%rbp), %rax, after a call and with the original rbp. */
static bool reads_local(const struct path *path, const struct instruction *instruction,
			const struct unspool_arch *arch)
{
	const struct operation *first = instruction->operations;

	return arch->call_push && path->call_sp.kind != VALUE_UNKNOWN &&
	       instruction->operation_count && first->kind == OPERATION_LOAD &&
	       first->base == arch->fp && first->index == NO_REGISTER && first->constant < 0 &&
	       value_equal(path->state.registers[arch->fp],
			   value_relative(BASE_INITIAL + arch->fp, 0));
}

static void follow(struct search *search, struct path *path)
{
	const struct unspool_arch *arch = search->code->arch;
	struct comparison comparison = NO_COMPARISON;
	struct instruction instruction;
	const struct instruction_info *info = &instruction.info;

	while (search->steps < MAX_STEPS && !map_get(&search->visited, path->address) &&
	       map_add(&search->visited, path->address, search) &&
	       decode(search, path->address, &instruction)) {
		if (is_at_prologue(search, path)) {
			note_return(search, path, NULL);
			search->returns = ENOUGH_RETURNS * !!search->returns;
			return;
		}
		search->uses_frame |= reads_local(path, &instruction, arch);
		state_apply(&path->state, arch, &instruction,
			    BASE_ANCHOR + (int32_t)search->steps++, &comparison);
		path->address += info->length;
		if (info->flow == FLOW_JUMP) {
			path->address = info->target;
		} else if (info->flow == FLOW_BRANCH) {
			/*
			 * Both sides learn from the condition: that which ends a stack-probe loop
			 * says where the stack pointer is.
			 */
			if (search->waiting_count < MAX_WAITING_PATHS) {
				struct path *taken = &search->waiting[search->waiting_count++];

				*taken = *path;
				taken->address = info->target;
				state_assume(&taken->state, arch, &comparison, info->condition,
					     true);
			}
			state_assume(&path->state, arch, &comparison, info->condition, false);
		} else if (is_call(info)) {
			if (path->call_sp.kind == VALUE_UNKNOWN)
				path->call_sp = path->state.registers[arch->sp];
		} else if (info->flow != FLOW_NEXT) {
			if (info->flow == FLOW_RETURN)
				note_return(search, path, NULL);
			else if (info->flow == FLOW_JUMP_INDIRECT)
				note_jump(search, path, &instruction);
			return;
		}
	}
}

static bool take_path(struct search *search, struct path *ret)
{
	if (search->waiting_count) {
		*ret = search->waiting[--search->waiting_count];
		return true;
	}
	*ret = search->absolute_jump;
	search->absolute_jump.address = 0;
	return ret->address && !search->returns;
}

bool follow_to_return(const struct code_source *code, uint64_t address, enum follow_start start,
		      struct rule *ret, uint64_t *end_ret)
{
	struct search *search = calloc(1, sizeof(*search));
	struct path path = { .address = address };
	bool found;

	if (!search)
		return false;
	search->code = code;
	search->rule = ret;
	state_init_middle(&path.state, code->arch);
	search->is_after_switch = start == FOLLOW_AFTER_SWITCH;
	search->first_return = address;
	if (start == FOLLOW_AFTER_CALL)
		path.call_sp = path.state.registers[code->arch->sp];
	follow(search, &path);
	while (search->returns < ENOUGH_RETURNS && take_path(search, &path))
		follow(search, &path);
	if (!search->returns && search->has_tail_call)
		note_return(search, &search->tail_call, NULL);
	found = search->returns && !search->returns_disagree;
	if (!search->returns && search->uses_frame) {
		rule_init_frame_record(ret, code->arch);
		found = true;
	}
	if (end_ret)
		*end_ret = search->first_return;
	map_clear(&search->visited);
	free(search);
	return found;
}
