/*
 * Runs ARM or Thumb code forward to a return, and infers the frame from what it pops on the way.
 * Values are relative to the registers at the first instruction, so those at the return are its
 * rule.
 */
#include <capstone.h>

#include "unwind/arch/arm.h"
#include "unwind/base/reader.h"
#include "unwind/base/vector.h"

#define MOST_INSTRUCTIONS 4000
#define MOST_UNTRIED 48
#define MOST_JUMPS 512
#define ENOUGH_RETURNS 3
#define MOST_STORES 24
#define CALLER_SAVED (0xf | REGISTER_BIT(ARM_IP) | REGISTER_BIT(ARM_LINK))
#define SYSTEM_CALL_NUMBER 7
#define SYSTEM_CALL_EXIT 1

enum value_kind { VALUE_UNKNOWN, VALUE_CONSTANT, VALUE_RELATIVE, VALUE_LOADED };

/* base + offset, or the word at that address. */
struct value {
	uint8_t kind;
	uint8_t base;
	int32_t offset;
};

struct path {
	uint64_t address;
	bool is_thumb;
	/* The rest of an IT block, encoded as in the processor's ITSTATE. */
	uint8_t it_state;
	/* The condition that this path takes to hold until the next branch, or ARM_CC_INVALID. */
	uint8_t assumed;
	bool has_moved_sp;
	bool has_called;
	struct value registers[ARM_REGISTER_COUNT];
	size_t store_count;
	struct {
		struct value address;
		struct value content;
	} stores[MOST_STORES];
};

struct search {
	const struct epilogue_query *query;
	csh decoders[2];
	struct path path;
	/* A queue, since the oldest branch is the least likely to lie in data. */
	struct path untried[MOST_UNTRIED];
	size_t first_untried;
	size_t untried_count;
	uint64_t taken[MOST_JUMPS];
	size_t taken_count;
	unsigned returns;
	bool returns_disagree;
	/* What shows whether the frame was complete at the first instruction. */
	bool calls_with_same_sp;
	bool may_move_sp;
};

enum outcome { GOES_ON, DEAD_END, RETURNS, EXITS };

static uint8_t number_of(unsigned name)
{
	if (name >= ARM_REG_R0 && name <= ARM_REG_R12)
		return (uint8_t)(name - ARM_REG_R0);
	if (name == ARM_REG_SP)
		return ARM_SP;
	if (name == ARM_REG_LR)
		return ARM_LINK;
	return name == ARM_REG_PC ? ARM_PC : NO_REGISTER;
}

static uint8_t register_in(const cs_arm_op *operand)
{
	return operand->type == ARM_OP_REG && !operand->shift.type ? number_of(operand->reg)
								   : NO_REGISTER;
}

static struct value get(const struct path *path, uint8_t number)
{
	return number < ARM_PC ? path->registers[number] : (struct value){ 0 };
}

static void set(struct path *path, uint8_t number, struct value value)
{
	path->has_moved_sp |= number == ARM_SP;
	if (number != NO_REGISTER)
		path->registers[number] = value;
}

static struct value plus(struct value value, int64_t amount)
{
	if (value.kind == VALUE_LOADED && amount)
		return (struct value){ 0 };
	value.offset = (int32_t)((uint32_t)value.offset + (uint32_t)amount);
	return value;
}

static struct value load(const struct path *path, struct value address)
{
	if (address.kind != VALUE_RELATIVE)
		return (struct value){ 0 };
	for (size_t i = path->store_count; i-- > 0;) {
		if (path->stores[i].address.base == address.base &&
		    path->stores[i].address.offset == address.offset)
			return path->stores[i].content;
	}
	return (struct value){ VALUE_LOADED, address.base, address.offset };
}

/* Only pushes and the first few other stores count, as only a prologue saves registers. */
static void push(struct path *path, struct value address, uint8_t number)
{
	if (address.kind == VALUE_RELATIVE && path->store_count < MOST_STORES) {
		path->stores[path->store_count].address = address;
		path->stores[path->store_count++].content = get(path, number);
	}
}

/* push, pop, and the forms of ldm and stm that do the same. `first` is the first listed operand. */
static void transfer_list(struct path *path, const cs_arm *arm, int first, bool loads, int size)
{
	int64_t total = (int64_t)(arm->op_count - first) * size;
	struct value at = plus(get(path, ARM_SP), loads ? 0 : -total);

	set(path, ARM_SP, loads ? plus(at, total) : at);
	for (int i = first; i < arm->op_count; i++, at = plus(at, size)) {
		if (loads)
			set(path, register_in(&arm->operands[i]), load(path, at));
		else if (size == 4)
			push(path, at, register_in(&arm->operands[i]));
	}
}

/* ldr, str, ldrd and strd, whose memory operand follows `count` registers. */
static void transfer(struct path *path, const cs_arm *arm, int count, bool loads)
{
	const cs_arm_op *memory = &arm->operands[count], *after = memory + 1;
	uint8_t base = number_of(memory->mem.base);
	bool is_post_indexed = arm->op_count > count + 1;
	struct value at =
		memory->mem.index ? (struct value){ 0 } : plus(get(path, base), memory->mem.disp);

	if (is_post_indexed)
		set(path, base,
		    after->type == ARM_OP_IMM
			    ? plus(at, after->subtracted ? -abs(after->imm) : after->imm)
			    : (struct value){ 0 });
	else if (arm->writeback)
		set(path, base, at);
	for (int i = 0; i < count; i++, at = plus(at, 4)) {
		if (loads)
			set(path, register_in(&arm->operands[i]), load(path, at));
		else if (base == ARM_SP && (arm->writeback || path->store_count < MOST_STORES / 4))
			push(path, at, register_in(&arm->operands[i]));
	}
}

static struct value operand_value(const struct path *path, const cs_arm_op *operand)
{
	return operand->type == ARM_OP_IMM
		       ? (struct value){ VALUE_CONSTANT, .offset = operand->imm }
		       : get(path, register_in(operand));
}

/* With two operands, the first is also a source. */
static void add(struct path *path, const cs_arm *arm, int sign)
{
	struct value amount = operand_value(path, &arm->operands[arm->op_count - 1]);
	bool is_known = amount.kind == VALUE_CONSTANT && arm->op_count <= 3;

	set(path, register_in(arm->operands),
	    is_known ? plus(operand_value(path, &arm->operands[arm->op_count - 2]),
			    (int64_t)sign * amount.offset)
		     : (struct value){ 0 });
}

static void forget_written(struct search *search, const cs_insn *instruction)
{
	uint8_t read_count, count = 0;
	cs_regs read, written;

	cs_regs_access(search->decoders[search->path.is_thumb], instruction, read, &read_count,
		       written, &count);
	for (uint8_t i = 0; i < count; i++)
		set(&search->path, number_of(written[i]), (struct value){ 0 });
}

/* Returns whether it knows the instruction. */
static bool execute(struct path *path, const cs_insn *instruction)
{
	const cs_arm *arm = &instruction->detail->arm;
	const cs_arm_op *operands = arm->operands;
	unsigned id = instruction->id;
	int pair = id == ARM_INS_LDRD || id == ARM_INS_STRD ? 2 : 1;

	if (arm->op_count == 0)
		return false;
	if (id == ARM_INS_PUSH || id == ARM_INS_POP)
		transfer_list(path, arm, 0, id == ARM_INS_POP, 4);
	else if (id == ARM_INS_VPUSH || id == ARM_INS_VPOP)
		transfer_list(path, arm, 0, id == ARM_INS_VPOP,
			      operands->reg >= ARM_REG_D0 && operands->reg <= ARM_REG_D31 ? 8 : 4);
	else if ((id == ARM_INS_LDM || id == ARM_INS_STMDB) && arm->writeback &&
		 register_in(operands) == ARM_SP)
		transfer_list(path, arm, 1, id == ARM_INS_LDM, 4);
	else if ((id == ARM_INS_LDR || id == ARM_INS_STR || pair == 2) && arm->op_count > pair &&
		 operands[pair].type == ARM_OP_MEM)
		transfer(path, arm, pair, id == ARM_INS_LDR || id == ARM_INS_LDRD);
	else if ((id == ARM_INS_ADD || id == ARM_INS_ADDW) && arm->op_count > 1)
		add(path, arm, 1);
	else if ((id == ARM_INS_SUB || id == ARM_INS_SUBW) && arm->op_count > 1)
		add(path, arm, -1);
	else if ((id == ARM_INS_MOV || id == ARM_INS_MOVW) && arm->op_count == 2)
		set(path, register_in(operands), operand_value(path, operands + 1));
	else
		return false;
	return true;
}

static enum outcome jump(struct search *search, uint64_t target)
{
	for (size_t i = 0; i < search->taken_count; i++) {
		if (search->taken[i] == target)
			return DEAD_END;
	}
	search->may_move_sp |= search->taken_count == MOST_JUMPS;
	if (search->taken_count == MOST_JUMPS)
		return DEAD_END;
	search->taken[search->taken_count++] = target;
	search->path.address = target;
	search->path.assumed = ARM_CC_INVALID;
	search->path.it_state = 0;
	return GOES_ON;
}

static struct path *set_aside(struct search *search, const struct path *path)
{
	struct path *kept =
		&search->untried[(search->first_untried + search->untried_count) % MOST_UNTRIED];

	search->may_move_sp |= search->untried_count == MOST_UNTRIED;
	if (search->untried_count == MOST_UNTRIED)
		return NULL;
	search->untried_count++;
	*kept = *path;
	return kept;
}

static bool is_link(struct value value)
{
	return value.kind == VALUE_RELATIVE && value.base == ARM_LINK && !value.offset;
}

/*
 * After an instruction has set the pc from register `via`, or from memory that it points at. Any
 * other target than a return address is a switch's, unless lr is restored or the jump is a stub's.
 */
static enum outcome leave(struct search *search, uint8_t via)
{
	struct path *path = &search->path;
	struct value link = get(path, ARM_LINK), *target = &path->registers[ARM_PC];
	struct value sp = get(path, ARM_SP);
	bool is_popped =
		link.kind == VALUE_LOADED && link.base == sp.base && link.offset < sp.offset;

	if (via != ARM_SP && via != ARM_LINK)
		*target = is_popped || via == ARM_IP ? link : (struct value){ 0 };
	if (sp.kind == VALUE_RELATIVE && (sp.base != ARM_SP || sp.offset >= 0) &&
	    (is_link(*target) || (target->kind == VALUE_LOADED && target->base == sp.base)))
		return RETURNS;
	search->may_move_sp = true;
	return DEAD_END;
}

/* What follows a call that ends its function is another function. */
static enum outcome call(struct search *search)
{
	struct path *path = &search->path;

	path->has_called = true;
	search->calls_with_same_sp |= !path->has_moved_sp;
	for (uint64_t left = CALLER_SAVED; left; left &= left - 1)
		set(path, (uint8_t)__builtin_ctzll(left), (struct value){ 0 });
	return path->address == search->query->function_end ? DEAD_END : GOES_ON;
}

/* tbb or tbh: goes to the first case. */
static enum outcome enter_switch(struct search *search, size_t entry_size)
{
	const struct epilogue_query *query = search->query;
	uint8_t entry[2];

	return query->read(query->context, search->path.address, entry, entry_size) == entry_size
		       ? jump(search,
			      search->path.address + 2 * load_unsigned(entry, entry_size, false))
		       : DEAD_END;
}

static uint8_t source_register(const cs_insn *instruction)
{
	const cs_arm *arm = &instruction->detail->arm;
	const cs_arm_op *last = &arm->operands[MAX(arm->op_count, 1) - 1];

	if (instruction->id == ARM_INS_POP)
		return ARM_SP;
	if (instruction->id == ARM_INS_LDM)
		return register_in(arm->operands);
	if (arm->op_count > 1 && arm->operands[1].type == ARM_OP_MEM)
		return number_of(arm->operands[1].mem.base);
	return register_in(last);
}

static enum outcome run(struct search *search, const cs_insn *instruction)
{
	const cs_arm_op *first = instruction->detail->arm.operands;
	struct path *path = &search->path;
	struct value number = get(path, SYSTEM_CALL_NUMBER);

	switch (instruction->id) {
	case ARM_INS_BL:
	case ARM_INS_BLX:
		return call(search);
	case ARM_INS_B:
		return jump(search, (uint32_t)first->imm);
	case ARM_INS_CBZ:
	case ARM_INS_CBNZ:
		return jump(search, (uint32_t)first[1].imm);
	case ARM_INS_TBB:
	case ARM_INS_TBH:
		return enter_switch(search, instruction->id == ARM_INS_TBB ? 1 : 2);
	case ARM_INS_BX:
		if (register_in(first) == ARM_PC) {
			path->is_thumb = false;
			return jump(search, (instruction->address + 4) & ~UINT64_C(3));
		}
		path->registers[ARM_PC] = get(path, register_in(first));
		return leave(search, register_in(first));
	case ARM_INS_SVC:
		set(path, 0, (struct value){ 0 });
		return number.kind == VALUE_CONSTANT && number.offset == SYSTEM_CALL_EXIT ? EXITS
											  : GOES_ON;
	case ARM_INS_UDF:
	case ARM_INS_TRAP:
	case ARM_INS_BKPT:
		return DEAD_END;
	default:
		path->registers[ARM_PC] = (struct value){ VALUE_CONSTANT, ARM_PC };
		if (!execute(path, instruction))
			forget_written(search, instruction);
		return path->registers[ARM_PC].base == ARM_PC
			       ? GOES_ON
			       : leave(search, source_register(instruction));
	}
}

/* Takes the instruction's place in its IT block. capstone's conditions are one above the encoding.
 */
static uint8_t take_condition(struct path *path, const cs_insn *instruction)
{
	uint8_t state = path->it_state;

	if (instruction->id == ARM_INS_IT) {
		path->it_state = instruction->bytes[0];
		return ARM_CC_AL;
	}
	path->it_state = state & 7 ? (state & 0xe0) | (state << 1 & 0x1f) : 0;
	if (state)
		return (state >> 4) + 1;
	if (instruction->id == ARM_INS_CBZ || instruction->id == ARM_INS_CBNZ)
		return ARM_CC_INVALID;
	return instruction->detail->arm.cc ?: ARM_CC_AL;
}

/*
 * The path goes on as if the condition failed. If the instruction matters to the frame or the flow,
 * another path takes the condition to hold, for the instructions that share it too.
 */
static enum outcome run_conditionally(struct search *search, const cs_insn *instruction,
				      uint8_t condition)
{
	struct path skipped = search->path, *other;
	enum outcome outcome;

	search->path.assumed = condition;
	search->path.has_moved_sp = false;
	outcome = run(search, instruction);
	if (outcome == RETURNS)
		set_aside(search, &skipped);
	if (outcome == RETURNS || outcome == EXITS)
		return outcome;
	if (outcome == GOES_ON &&
	    (search->path.has_moved_sp || search->path.address != skipped.address) &&
	    (other = set_aside(search, &search->path)))
		other->has_moved_sp |= skipped.has_moved_sp;
	search->path = skipped;
	return GOES_ON;
}

/* cs_disasm forgets IT blocks between calls, so one path's cannot leak into another. */
static cs_insn *decode(const struct search *search, uint64_t address, bool is_thumb)
{
	const struct epilogue_query *query = search->query;
	uint8_t code[4];
	size_t size = query->read(query->context, address, code, sizeof(code));
	cs_insn *instruction;

	return cs_disasm(search->decoders[is_thumb], code, size, address, 1, &instruction)
		       ? instruction
		       : NULL;
}

static enum outcome follow_instruction(struct search *search)
{
	struct path *path = &search->path;
	cs_insn *instruction = decode(search, path->address, path->is_thumb);
	enum outcome outcome = GOES_ON;
	uint8_t condition;

	if (!instruction) {
		search->may_move_sp = true;
		return DEAD_END;
	}
	path->address += instruction->size;
	condition = take_condition(path, instruction);
	if (condition == ARM_CC_AL || (condition && condition == path->assumed))
		outcome = run(search, instruction);
	else
		outcome = run_conditionally(search, instruction, condition);
	search->may_move_sp |= path->has_moved_sp;
	cs_free(instruction, 1);
	return outcome;
}

/* Then the frame depends on the flags, which a snapshot lacks. */
static bool follows_conditional_pop(struct search *search)
{
	const struct path start = search->path;
	bool is_undecided = false;

	for (uint64_t back = 4; back <= (start.is_thumb ? 14 : 4); back += 2) {
		struct path *path = &search->path;
		cs_insn *instruction;

		path->address -= back;
		while (path->address < start.address &&
		       (instruction = decode(search, path->address, start.is_thumb))) {
			bool is_conditional = take_condition(path, instruction) != ARM_CC_AL;

			path->address += instruction->size;
			path->has_moved_sp = false;
			path->registers[ARM_PC].base = ARM_PC;
			is_undecided |= is_conditional && execute(path, instruction) &&
					path->has_moved_sp &&
					path->registers[ARM_PC].base == ARM_PC &&
					(path->it_state || !start.is_thumb);
			cs_free(instruction, 1);
			if (!path->it_state)
				break;
		}
		search->path = start;
	}
	return is_undecided;
}

static struct place place_of(struct value value, struct value cfa)
{
	if (value.kind == VALUE_LOADED && value.base == cfa.base)
		return (struct place){ .kind = PLACE_AT_CFA,
				       .offset = (int64_t)value.offset - cfa.offset };
	if (value.kind != VALUE_LOADED && value.kind != VALUE_RELATIVE)
		return (struct place){ .kind = PLACE_UNDEFINED };
	return (struct place){ .kind = value.kind == VALUE_LOADED ? PLACE_AT_REGISTER
								  : PLACE_REGISTER,
			       .base = value.base,
			       .offset = value.offset };
}

static void make_rule(const struct path *path, struct rule *rule)
{
	struct value cfa = path->registers[ARM_SP];

	rule->cfa = place_of(cfa, cfa);
	rule->return_address = place_of(path->registers[ARM_PC], cfa);
	for (uint64_t left = ARM_CALLEE_SAVED; left; left &= left - 1) {
		uint8_t number = (uint8_t)__builtin_ctzll(left);
		struct value value = path->registers[number];

		if (value.kind != VALUE_RELATIVE || value.base != number || value.offset)
			rule_save(rule, number, place_of(value, cfa));
	}
}

/*
 * A call may never return, and the data after it may decode as a return. So a return that lies past
 * a call counts only if the others agree. Returns whether to look for more.
 */
static bool note_return(struct search *search, struct rule *ret)
{
	const struct path *path = &search->path;
	struct value sp = path->registers[ARM_SP];

	if (!search->returns++ || !path->has_called) {
		rule_init(ret, SOURCE_ANALYSIS);
		make_rule(path, ret);
		search->returns_disagree = false;
	} else if (sp.base == ret->cfa.base) {
		search->returns_disagree |= sp.offset != ret->cfa.offset;
	}
	return path->has_called && search->returns < ENOUGH_RETURNS;
}

static bool search_paths(struct search *search, struct rule *ret)
{
	const struct epilogue_query *query = search->query;
	enum outcome outcome = GOES_ON;
	int count = 0;

	if (query->is_return_address)
		outcome = call(search);
	else if (follows_conditional_pop(search))
		return false;
	search->path.has_called = false;
	for (; count < MOST_INSTRUCTIONS && outcome == GOES_ON; count++) {
		outcome = follow_instruction(search);
		if (outcome == RETURNS && !note_return(search, ret))
			break;
		if (outcome != GOES_ON && search->untried_count) {
			search->path = search->untried[search->first_untried++ % MOST_UNTRIED];
			search->untried_count--;
			outcome = GOES_ON;
		}
	}
	if (search->returns && !search->returns_disagree)
		return true;
	rule_init(ret, SOURCE_ANALYSIS);
	/* A thread's first function exits as soon as the one that it called has returned. */
	if (outcome == EXITS && query->is_return_address && count <= 3)
		return true;
	if (!query->at_calls ||
	    !(search->calls_with_same_sp || (outcome == DEAD_END && !search->may_move_sp)))
		return false;
	rule_copy(ret, query->at_calls);
	return true;
}

bool arm_rule_from_epilogue(const struct epilogue_query *query, struct rule *ret)
{
	uint8_t mode = query->mode == MODE_UNKNOWN ? arm_guess_mode(query) : query->mode;
	struct search *search = mode == MODE_UNKNOWN ? NULL : calloc(1, sizeof(*search));
	bool is_found = search;

	for (int is_thumb = 0; is_found && is_thumb < 2; is_thumb++)
		is_found = !cs_open(CS_ARCH_ARM, is_thumb ? CS_MODE_THUMB : CS_MODE_ARM,
				    &search->decoders[is_thumb]) &&
			   !cs_option(search->decoders[is_thumb], CS_OPT_DETAIL, CS_OPT_ON);
	if (is_found) {
		search->query = query;
		search->path.address = query->pc;
		search->path.is_thumb = mode;
		for (unsigned number = 0; number < ARM_PC; number++)
			search->path.registers[number] =
				(struct value){ VALUE_RELATIVE, (uint8_t)number };
		is_found = search_paths(search, ret);
	}
	for (int is_thumb = 0; search && is_thumb < 2; is_thumb++)
		cs_close(&search->decoders[is_thumb]);
	free(search);
	return is_found;
}
