/*
 * HotSpot's compiled methods and its template interpreter on x86-64, for a space whose accessors do
 * not describe them. It goes by the conventions that every JVM from 8 to 25 shares.
 */
#include "unwind/arch/x86/x86.h"
#include "unwind/walk/guess.h"
#include "unwind/walk/runtime.h"

#define WORD 8
/*
 * A resume point is where a Java call returns to the interpreter. It restores the stack pointer
 * from the frame's last_sp slot, and begins to clear that slot within this many bytes.
 */
#define RESUME_POINT_SIZE 16
/* By how much the interpreter may extend its caller's frame, to hold the callee's locals. */
#define LARGEST_EXTENSION 65536

/* sub $N, %rsp. Returns N, or 0 for any other instruction. */
static int64_t take_allocation(struct reader *code)
{
	if (READER_MATCH(code, 0x48, 0x83, 0xec))
		return reader_signed(code, 1);
	return READER_MATCH(code, 0x48, 0x81, 0xec) ? reader_signed(code, 4) : 0;
}

/* mov %rbp, N(%rsp). Returns N, or -1 for any other instruction. */
static int64_t take_save_of_rbp(struct reader *code)
{
	if (READER_MATCH(code, 0x48, 0x89, 0x6c, 0x24))
		return reader_signed(code, 1);
	if (READER_MATCH(code, 0x48, 0x89, 0xac, 0x24))
		return reader_signed(code, 4);
	return READER_MATCH(code, 0x48, 0x89, 0x2c, 0x24) ? 0 : -1;
}

/*
 * Compiled code saves rbp below the return address, and then mostly uses it as any other register.
 * It has two prologues:
 *
 *	mov %eax, -N(%rsp)    a stack bang
 *	push %rbp
 *	sub $SIZE, %rsp       or, to keep a frame pointer, mov %rsp, %rbp
 *
 *	sub $SIZE, %rsp
 *	mov %rbp, SIZE-8(%rsp)
 */
static bool match_prologue(const uint8_t *bytes, size_t size, struct prologue *ret)
{
	struct reader code = reader_over(bytes, size, false);
	/* The CFA less the stack pointer, or 0 with a frame pointer. */
	int64_t depth = 0;

	if (READER_MATCH(&code, 0x89, 0x84, 0x24)) {
		if (reader_signed(&code, 4) >= 0 || !READER_MATCH(&code, 0x55))
			return false;
		if (!READER_MATCH(&code, 0x48, 0x8b, 0xec))
			depth = take_allocation(&code) + 2 * WORD;
	} else {
		depth = take_allocation(&code) + WORD;
		if (depth < 2 * WORD || take_save_of_rbp(&code) != depth - 2 * WORD)
			return false;
	}
	if (code.failed || depth < 0)
		return false;
	ret->length = (size_t)(code.at - bytes);
	rule_init_frame_record(&ret->body, &arch_x86_64);
	if (depth)
		ret->body.cfa =
			(struct place){ .kind = PLACE_REGISTER, .base = RSP, .offset = depth };
	return true;
}

/* Each bytecode's template ends by jumping through a table: jmp *(%r10,%rbx,8) */
static bool has_dispatch(const uint8_t *code, size_t size)
{
	static const uint8_t jump[] = { 0x41, 0xff, 0x24, 0xda };

	return memmem(code, size, jump, sizeof(jump));
}

static bool match_interpreter(const struct code_window *code, bool is_resume_point,
			      struct rule *ret)
{
	/* movq $0, -16(%rbp), up to its immediate */
	static const uint8_t clear_last_sp[] = { 0x48, 0xc7, 0x45, 0xf0 };

	if (is_resume_point ? !memmem(code->here, MIN(code->after, RESUME_POINT_SIZE),
				      clear_last_sp, sizeof(clear_last_sp))
			    : !has_dispatch(code->here - code->before, code->before + code->after))
		return false;
	rule_init_frame_record(ret, &arch_x86_64);
	/* The caller's stack pointer from before its frame was extended (sender_sp). */
	rule_save(ret, RSP,
		  (struct place){ .kind = PLACE_AT_REGISTER, .base = RBP, .offset = -WORD });
	return true;
}

/*
 * The interpreter's frame is:
 *
 *	rbp + 8     return address
 *	rbp         the caller's rbp
 *	rbp - 8     sender_sp, the caller's stack pointer
 *	rbp - 16    last_sp
 *
 * The code near the pc does not tell whether that is set up yet, so the stack is checked.
 */
static bool leave_interpreter(struct attempt *attempt)
{
	const struct rule *rule = attempt->callee->site.rule;
	uint64_t sp = attempt->callee->registers[RSP];

	if (!attempt_rule(attempt, rule))
		return false;
	if (attempt->cfa <= sp || attempt->caller.registers[RSP] - attempt->cfa > LARGEST_EXTENSION)
		return attempt_fail(attempt, UNSPOOL_STOP_NO_RULE);
	/*
	 * In a method's entry code, rbp is still some caller's, and the step would skip the frames
	 * in between. A return address into JIT code below the frame record reveals that, unless it
	 * is from one of the interpreter's direct calls to its own helpers.
	 */
	for (uint64_t slot = sp; !attempt->callee->is_caller && slot < attempt->cfa - WORD;
	     slot += WORD) {
		struct site site = site_in_slot(attempt, slot);

		if (site.kind == SITE_ORDINARY && site.is_generated &&
		    !(site.callee && site.leave == leave_interpreter))
			return attempt_fail(attempt, UNSPOOL_STOP_NO_RULE);
	}
	return true;
}

const struct runtime runtime_hotspot = {
	&arch_x86_64,
	.match_prologue = match_prologue,
	.match_interpreter = match_interpreter,
	.leave_interpreter = leave_interpreter,
};
