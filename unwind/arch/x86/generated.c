/* The shapes that compilers at run time give their frames on x86-64. */
#include "unwind/arch/arch.h"
#include "unwind/arch/x86/x86.h"
#include "unwind/base/reader.h"
#include "unwind/base/vector.h"
#include "unwind/profile/rule.h"

#define WORD 8
/* The reset comes after the one or two instructions that restore the stack pointer. */
#define RESUMPTION_SIZE 16

#define TAKE(reader, ...) \
	take(reader, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

static bool take(struct reader *code, const uint8_t *bytes, size_t size)
{
	return bytes_begin_with(code->at, reader_left(code), bytes, size) &&
	       reader_take(code, size);
}

/* sub $N, %rsp. 0 for anything else. */
static int64_t take_allocation(struct reader *code)
{
	if (TAKE(code, 0x48, 0x83, 0xec))
		return reader_signed(code, 1);
	return TAKE(code, 0x48, 0x81, 0xec) ? reader_signed(code, 4) : 0;
}

/* mov %rbp, N(%rsp). -1 for anything else. */
static int64_t take_save_of_rbp(struct reader *code)
{
	if (TAKE(code, 0x48, 0x89, 0x6c, 0x24))
		return reader_signed(code, 1);
	if (TAKE(code, 0x48, 0x89, 0xac, 0x24))
		return reader_signed(code, 4);
	return TAKE(code, 0x48, 0x89, 0x2c, 0x24) ? 0 : -1;
}

static void linked_frame(struct rule *rule)
{
	rule_init_frame_pointer(rule, &arch_x86_64);
	rule->source = SOURCE_ANALYSIS;
	rule_lose(rule, X86_CALLEE_SAVED & ~REGISTER_BIT(RBP));
}

/* V8's baseline code loads its frame's size and its bytecode, and calls for the rest. */
static bool take_call_for_frame(struct reader *code)
{
	if (!((TAKE(code, 0xbb) && reader_take(code, 4)) || TAKE(code, 0x33, 0xdb)) ||
	    !TAKE(code, 0x49, 0xbc) || !reader_take(code, 8))
		return false;
	if (TAKE(code, 0x49, 0xba))
		return reader_take(code, 8) && TAKE(code, 0x41, 0xff, 0xd2);
	return (TAKE(code, 0xe8) || TAKE(code, 0x41, 0xff, 0x95)) && reader_take(code, 4);
}

size_t x86_generated_prologue(const uint8_t *bytes, size_t size, struct rule *ret)
{
	struct reader code = reader_over(bytes, size, false);
	/* The CFA less the stack pointer, or 0 with a frame pointer. */
	int64_t depth = 0;

	if (take_call_for_frame(&code)) {
		linked_frame(ret);
		ret->flags = RULE_BUILT_BY_CALL;
		return (size_t)(code.at - bytes);
	}
	code = reader_over(bytes, size, false);
	if (TAKE(&code, 0x89, 0x84, 0x24)) {
		/* HotSpot touches the stack far below, then pushes rbp, which it uses as it likes.
		 */
		if (reader_signed(&code, 4) >= 0 || !TAKE(&code, 0x55))
			return 0;
		if (!TAKE(&code, 0x48, 0x8b, 0xec))
			depth = take_allocation(&code) + 2 * WORD;
	} else if (!TAKE(&code, 0x55, 0x48, 0x89, 0xe5) && !TAKE(&code, 0x55, 0x48, 0x8b, 0xec)) {
		/* For a small frame, it saves rbp in the same slot without a push. */
		depth = take_allocation(&code) + WORD;
		if (depth < 2 * WORD || take_save_of_rbp(&code) != depth - 2 * WORD)
			return 0;
	}
	if (code.failed || depth < 0)
		return 0;
	linked_frame(ret);
	if (depth)
		ret->cfa = (struct place){ .kind = PLACE_REGISTER, .base = RSP, .offset = depth };
	return (size_t)(code.at - bytes);
}

static bool has_dispatch(const uint8_t *code, size_t size)
{
	/* movabs $TABLE, %r10; jmp *(%r10,%rbx,8) */
	static const uint8_t jump[] = { 0x41, 0xff, 0x24, 0xda };

	for (const uint8_t *at = code + 10;
	     at < code + size && (at = memmem(at, (size_t)(code + size - at), jump, sizeof(jump)));
	     at++) {
		if (at[-10] == 0x49 && at[-9] == 0xba)
			return true;
	}
	return false;
}

bool x86_interpreter(const uint8_t *code, size_t size, bool is_planted, struct rule *ret)
{
	/* movq $0, -16(%rbp) */
	static const uint8_t reset[] = { 0x48, 0xc7, 0x45, 0xf0, 0, 0, 0, 0 };

	if (is_planted ? !memmem(code, MIN(size, RESUMPTION_SIZE), reset, sizeof(reset))
		       : !has_dispatch(code, size))
		return false;
	linked_frame(ret);
	ret->flags = RULE_INTERPRETER;
	/* It extends its caller's frame, and keeps where that ended. */
	rule_save(ret, RSP,
		  (struct place){ .kind = PLACE_AT_REGISTER, .base = RBP, .offset = -WORD });
	return true;
}
