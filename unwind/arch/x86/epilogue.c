/* Runs x86-64 code forward to a return, and infers the frame from what it pops on the way. */
#include "unwind/arch/x86/x86.h"
#include "unwind/base/reader.h"

#define MOST_INSTRUCTIONS 1024
#define MOST_UNTRIED 8
#define MOST_JUMPS 32
#define WINDOW 64
#define WORD 8
#define STACK_ALIGNMENT 16
#define UNKNOWN NO_REGISTER

/* The value that %rsp or %rbp had at the first instruction, plus an offset. */
struct pointer {
	int32_t offset;
	uint8_t base;
};

struct path {
	uint64_t address;
	struct pointer sp;
	struct pointer fp;
	/* The stack pointer at the first call on the way. */
	struct pointer call_sp;
};

struct search {
	unspool_read_function *read;
	void *context;
	struct path path;
	struct path untried[MOST_UNTRIED];
	size_t untried_count;
	/* The low halves of the addresses that were jumped to, so that a loop is run once. */
	uint32_t taken[MOST_JUMPS];
	size_t taken_count;
	/* Where the path last popped each register from. */
	struct pointer popped[X86_REGISTER_COUNT];
	uint64_t window_start;
	size_t window_size;
	uint8_t window[WINDOW];
};

enum outcome { GOES_ON, DEAD_END, RETURNS };

static const uint8_t by_encoding[] = { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI,
				       R8,  R9,	 R10, R11, R12, R13, R14, R15 };

static struct pointer moved(struct pointer pointer, int64_t distance)
{
	int64_t offset = pointer.offset + distance;

	return (struct pointer){ (int32_t)offset,
				 offset == (int32_t)offset ? pointer.base : UNKNOWN };
}

static void pop(struct search *search, uint8_t number)
{
	struct path *path = &search->path;

	search->popped[number] = path->sp;
	path->sp = moved(path->sp, WORD);
	if (number == RSP)
		path->sp.base = UNKNOWN;
	else if (number == RBP)
		path->fp.base = UNKNOWN;
}

/* For an instruction that is none of the known ways to move the stack or the frame pointer. */
static void forget_written(struct path *path, const struct x86_encoding *encoding)
{
	uint8_t opcode = encoding->opcode, modrm = encoding->modrm, written = UNKNOWN;
	bool is_arithmetic = opcode < 0x38 && (opcode & 5) == 1;

	if (opcode == 0x8b || opcode == 0x8d || opcode == 0x63 || (is_arithmetic && (opcode & 2)))
		written = by_encoding[(modrm >> 3 & 7) | (encoding->rex & 4) << 1];
	else if (modrm >= 0xc0 && (opcode == 0x89 || opcode == 0x87 || is_arithmetic ||
				   ((opcode == 0x81 || opcode == 0x83) && modrm < 0xf8)))
		written = by_encoding[(modrm & 7) | (encoding->rex & 1) << 3];
	if (written == RSP || opcode == 0xc8)
		path->sp.base = UNKNOWN;
	else if (written == RBP)
		path->fp.base = UNKNOWN;
}

static void execute(struct search *search, const uint8_t *bytes,
		    const struct instruction_info *info)
{
	struct reader code = reader_over(bytes, info->length, false);
	struct path *path = &search->path;
	struct x86_encoding encoding;

	if (!x86_parse(bytes, info->length, WORD, &encoding) || encoding.is_vector ||
	    encoding.map != MAP_ONE_BYTE)
		return;
	if (info->pushes < 0) {
		pop(search, by_encoding[(encoding.opcode & 7) | (encoding.rex & 1) << 3]);
	} else if (info->stack_growth) {
		path->sp = moved(path->sp, -info->stack_growth);
	} else if (READER_MATCH(&code, 0xc9)) { /* leave */
		path->sp = path->fp;
		pop(search, RBP);
	} else if (READER_MATCH(&code, 0x48, 0x89, 0xe5) || READER_MATCH(&code, 0x48, 0x8b, 0xec)) {
		path->fp = path->sp;
	} else if (READER_MATCH(&code, 0x48, 0x89, 0xec) || READER_MATCH(&code, 0x48, 0x8b, 0xe5)) {
		path->sp = path->fp;
	} else if (READER_MATCH(&code, 0x48, 0x8d, 0x65)) { /* lea N(%rbp), %rsp */
		path->sp = moved(path->fp, reader_signed(&code, 1));
	} else if (READER_MATCH(&code, 0x48, 0x81, 0xc4)) { /* add $N, %rsp */
		path->sp = moved(path->sp, reader_signed(&code, 4));
	} else {
		forget_written(path, &encoding);
	}
}

static bool jump(struct search *search, uint64_t target)
{
	for (size_t i = 0; i < search->taken_count; i++) {
		if (search->taken[i] == (uint32_t)target)
			return false;
	}
	if (search->taken_count == MOST_JUMPS)
		return false;
	search->taken[search->taken_count++] = (uint32_t)target;
	search->path.address = target;
	return true;
}

/* A call with a misaligned stack did not return: the path has run into another function. */
static bool is_true_return(const struct path *path)
{
	return path->sp.base != UNKNOWN && path->sp.offset >= 0 &&
	       (path->call_sp.base != path->sp.base ||
		((int64_t)path->sp.offset + WORD - path->call_sp.offset) % STACK_ALIGNMENT == 0);
}

static enum outcome follow_instruction(struct search *search)
{
	struct path *path = &search->path;
	uint64_t at = path->address - search->window_start;
	struct instruction_info info;

	if (at >= search->window_size || search->window_size - at < DECODE_WINDOW) {
		search->window_start = path->address;
		search->window_size =
			search->read(search->context, path->address, search->window, WINDOW);
		at = 0;
	}
	if (!x86_scan(search->window + at, search->window_size - at, path->address, &info))
		return DEAD_END;
	path->address += info.length;
	if (info.flow == FLOW_RETURN)
		return is_true_return(path) ? RETURNS : DEAD_END;
	if (info.flow == FLOW_JUMP)
		return jump(search, info.target) ? GOES_ON : DEAD_END;
	if (info.flow == FLOW_NEXT) {
		execute(search, search->window + at, &info);
	} else if (info.flow == FLOW_BRANCH) {
		if (search->untried_count < MOST_UNTRIED) {
			search->untried[search->untried_count] = *path;
			search->untried[search->untried_count++].address = info.target;
		}
	} else if (!is_call(&info)) {
		return DEAD_END;
	} else if (path->call_sp.base == UNKNOWN) {
		path->call_sp = path->sp;
	}
	return GOES_ON;
}

static void forget_pops(struct search *search)
{
	for (size_t number = 0; number < X86_REGISTER_COUNT; number++)
		search->popped[number].base = UNKNOWN;
}

static enum outcome take_other_branch(struct search *search)
{
	forget_pops(search);
	while (search->untried_count) {
		search->path = search->untried[--search->untried_count];
		if (jump(search, search->path.address))
			return GOES_ON;
	}
	return DEAD_END;
}

static void make_rule(const struct search *search, struct rule *rule)
{
	struct pointer sp = search->path.sp, fp = search->path.fp;
	int64_t cfa = (int64_t)sp.offset + WORD;

	rule_init(rule, SOURCE_ANALYSIS);
	rule->cfa = (struct place){ .kind = PLACE_REGISTER, .base = sp.base, .offset = cfa };
	rule->return_address = (struct place){ .kind = PLACE_AT_CFA, .offset = -WORD };
	for (uint64_t left = X86_CALLEE_SAVED; left; left &= left - 1) {
		uint8_t number = (uint8_t)__builtin_ctzll(left);
		struct pointer slot = search->popped[number];
		bool is_pushed_later = slot.base == RSP && slot.offset < 0;
		bool is_untouched = number == RBP && fp.base == RBP && !fp.offset;

		/* A register that is not popped may still be reloaded by a move. */
		if (slot.base == sp.base && !is_pushed_later)
			rule_save(rule, number,
				  (struct place){ .kind = PLACE_AT_CFA,
						  .offset = slot.offset - cfa });
		else if (!is_pushed_later && !is_untouched)
			rule_lose(rule, REGISTER_BIT(number));
	}
}

bool x86_rule_from_epilogue(const struct epilogue_query *query, struct rule *ret)
{
	struct search search = { query->read,
				 query->context,
				 { query->pc,
				   { 0, RSP },
				   { 0, RBP },
				   { 0, query->is_return_address ? RSP : UNKNOWN } } };
	enum outcome outcome = GOES_ON;

	forget_pops(&search);
	for (int count = 0; count < MOST_INSTRUCTIONS && outcome == GOES_ON; count++) {
		outcome = follow_instruction(&search);
		if (outcome == DEAD_END)
			outcome = take_other_branch(&search);
	}
	if (outcome == RETURNS)
		make_rule(&search, ret);
	return outcome == RETURNS;
}
