/* V8's baseline (Sparkplug) code and builtins on x86-64. Its other code has frame records. */
#include "unwind/walk/guess.h"
#include "unwind/walk/runtime.h"

/*
 * A baseline function has a builtin make its frame:
 *
 *	mov $FRAME_SIZE, %ebx		or xor %ebx, %ebx
 *	movabs $BYTECODE, %r12
 *	call BaselineOutOfLinePrologue	directly, through %r10, or through a table at %r13
 */
static bool match_prologue(const uint8_t *bytes, size_t size, struct prologue *ret)
{
	struct reader code = reader_over(bytes, size, false);
	bool has_call;

	if (!((READER_MATCH(&code, 0xbb) && reader_take(&code, 4)) ||
	      READER_MATCH(&code, 0x33, 0xdb)) ||
	    !READER_MATCH(&code, 0x49, 0xbc) || !reader_take(&code, 8))
		return false;
	if (READER_MATCH(&code, 0x49, 0xba))
		has_call = reader_take(&code, 8) && READER_MATCH(&code, 0x41, 0xff, 0xd2);
	else
		has_call = (READER_MATCH(&code, 0xe8) || READER_MATCH(&code, 0x41, 0xff, 0x95)) &&
			   reader_take(&code, 4);
	if (!has_call)
		return false;
	ret->length = (size_t)(code.at - bytes);
	ret->ends_in_call = true;
	rule_init_frame_record(&ret->body, &arch_x86_64);
	return true;
}

/*
 * Builtins that shuffle a call's arguments change the stack pointer by amounts that only run time
 * knows, and then jump on. For most of their length the return address is on top of the stack.
 */
static bool leave_builtin(struct attempt *attempt)
{
	const struct unspool_arch *arch = attempt->arch;
	const struct frame *frame = attempt->callee;
	uint64_t second_slot = frame->registers[arch->sp] + arch->word_size,
		 frame_record = frame->registers[arch->fp];
	const struct site *caller = &attempt->caller.site;
	struct rule entry;

	rule_init_entry(&entry, arch);
	if (frame->is_caller || !(frame->known & REGISTER_BIT(arch->fp)) ||
	    !attempt_rule(attempt, &entry))
		return false;
	/*
	 * The caller is a baseline function in its call to BaselineOutOfLinePrologue. It has pushed
	 * nothing, so its own return address must be next:
	 *
	 *	sp + 8    return address into the function's caller
	 *	sp        return address into the baseline function
	 */
	if (caller->is_generated && rule_is_frameless(caller->rule, arch))
		return site_in_slot(attempt, second_slot).kind == SITE_ORDINARY;
	/*
	 * Otherwise rbp must still be the caller's. So it must point at a frame record, with no
	 * other return address between the top of the stack and that record.
	 */
	return lacks_return_address(attempt, second_slot, frame_record) &&
	       site_in_slot(attempt, frame_record + arch->word_size).kind == SITE_ORDINARY &&
	       returns_without_popping(attempt);
}

const struct runtime runtime_v8 = { &arch_x86_64, .match_prologue = match_prologue,
				    .guess = leave_builtin };
