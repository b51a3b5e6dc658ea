#include "unwind/walk/guess.h"

#include "unwind/walk/generated.h"

#define LARGEST_SCANNED_FRAME 8192
#define LARGEST_SCANNED_FUNCTION 1024
#define LONGEST_STUB 512

struct site site_in_slot(struct attempt *attempt, uint64_t slot)
{
	uint64_t word;

	if (!attempt_read_word(attempt, slot, &word) ||
	    !space_find(attempt->cursor->snapshot->space, word))
		return (struct site){ .kind = SITE_UNMAPPED };
	return site_find(attempt->cursor->finder, attempt->cursor->snapshot->space, word, true);
}

static bool find_function(const struct unspool_space *space, uint64_t address,
			  struct unspool_function *ret)
{
	const struct mapping *mapping = space_find(space, address);

	*ret = (struct unspool_function){ .size = sizeof(*ret) };
	if (!mapping || !mapping->image ||
	    unspool_image_function(mapping->image, address - mapping->bias, ret))
		return false;
	ret->start += mapping->bias;
	ret->end += mapping->bias;
	return true;
}

/*
 * Whether a return address into `function` lies between the stack pointer and the frame record. If
 * so, the record is that function's, and the code that we are in is one of its callees. A frame
 * that is too large to scan counts as having one.
 */
static bool has_called_from_frame(struct attempt *attempt, const struct unspool_function *function)
{
	uint64_t sp = attempt->callee->registers[attempt->arch->sp],
		 word = attempt->arch->word_size, value;

	if (attempt->cfa - sp > LARGEST_SCANNED_FRAME)
		return true;
	for (uint64_t slot = sp; slot < attempt->cfa - word; slot += word) {
		if (attempt_read_word(attempt, slot, &value) && value > function->start &&
		    value <= function->end)
			return true;
	}
	return false;
}

/* Whether the function that starts at `entry` is known to make no tail call. */
static bool cannot_jump_away(const struct unspool_space *space, uint64_t entry)
{
	uint8_t code[LARGEST_SCANNED_FUNCTION];
	struct unspool_function function;
	struct instruction_info info;
	size_t size;

	if (!find_function(space, entry, &function) || function.start != entry)
		return false;
	size = function.end - entry;
	if (size > sizeof(code) ||
	    space_read_code(space, space_find(space, entry), entry, code, size) != size)
		return false;
	for (size_t at = 0; at < size; at += info.length) {
		if (!space->arch->scan(code + at, size - at, entry + at, &info) || info.is_thunk ||
		    info.flow == FLOW_JUMP_INDIRECT ||
		    ((info.flow == FLOW_JUMP || info.flow == FLOW_BRANCH) &&
		     info.target - entry >= size))
			return false;
	}
	/* Hand-written code can also run on into the next function. */
	return size && !falls_through(&info);
}

bool has_plausible_caller(struct attempt *attempt)
{
	const struct site *caller = &attempt->caller.site;

	return !attempt->callee->site.is_generated || caller->is_generated || !caller->callee ||
	       !attempt->arch->scan ||
	       !cannot_jump_away(attempt->cursor->snapshot->space, caller->callee) ||
	       attempt_fail(attempt, UNSPOOL_STOP_BAD_FRAME);
}

bool lacks_return_address(struct attempt *attempt, uint64_t start, uint64_t end)
{
	/* Within a frame, the link register may hold one. */
	if ((!attempt->arch->call_push && start < attempt->cfa) ||
	    end - start > LARGEST_SCANNED_FRAME)
		return false;
	for (uint64_t slot = start; slot < end; slot += attempt->arch->word_size) {
		if (site_in_slot(attempt, slot).kind == SITE_ORDINARY)
			return false;
	}
	return true;
}

bool rule_is_frameless(const struct rule *rule, const struct unspool_arch *arch)
{
	return rule && rule->cfa.kind == PLACE_REGISTER && rule->cfa.base == arch->sp &&
	       rule->cfa.offset == arch->call_push;
}

bool returns_without_popping(const struct attempt *attempt)
{
	const struct frame *frame = attempt->callee;
	const struct rule *rule;

	if (frame->is_caller)
		return false;
	rule = generated_site_by_following(attempt->cursor->finder,
					   attempt->cursor->snapshot->space, frame->pc, false)
		       .rule;
	/* A smaller offset is that of code which pushes an address in order to return to it. */
	return rule && rule->cfa.kind == PLACE_REGISTER && rule->cfa.base == attempt->arch->sp &&
	       rule->cfa.offset <= attempt->arch->call_push;
}

/*
 * After a frame-pointer step: whether the frame record belongs to the current function. If that has
 * set up none, fp is some caller's, and the step would silently skip frames.
 */
static bool frame_pointer_is_own(struct attempt *attempt)
{
	const struct unspool_space *space = attempt->cursor->snapshot->space;
	uint64_t sp = attempt->callee->registers[attempt->arch->sp],
		 word = attempt->arch->word_size;
	uint64_t callee = attempt->caller.site.callee;
	struct unspool_function function;

	/*
	 * In an image, it does if the record's return address follows a direct call to this
	 * function. It also does if no return address lies below the record, as a skipped frame's
	 * would. The exception is the end of longjmp, which has loaded its target's sp and fp, and
	 * is about to jump there.
	 */
	if (!attempt->callee->site.is_generated)
		return (find_function(space, cursor_frame_address(attempt->cursor), &function) &&
			callee == function.start) ||
		       (lacks_return_address(attempt, sp, attempt->cfa - word) &&
			!returns_without_popping(attempt));
	if (callee && find_function(space, callee, &function) &&
	    has_called_from_frame(attempt, &function))
		return false;
	/* In a prologue, the true return address is still on top of the stack, or in a register. */
	for (uint64_t slot = sp; !attempt->callee->is_caller && slot <= sp + word; slot += word) {
		if (!attempt->arch->call_push ||
		    (slot != attempt->cfa - word &&
		     site_in_slot(attempt, slot).kind == SITE_ORDINARY))
			return false;
	}
	return true;
}

static bool step_by_frame_pointer(struct attempt *attempt)
{
	struct rule rule;

	rule_init_frame_pointer(&rule, attempt->arch);
	if (!attempt->arch->has_frame_records || !attempt_rule(attempt, &rule) ||
	    attempt->cfa % attempt->arch->word_size != 0 || !frame_pointer_is_own(attempt))
		return false;
	/* Where the other registers were saved is not known. */
	attempt->caller.known &= REGISTER_BIT(attempt->arch->sp) | REGISTER_BIT(attempt->arch->fp);
	return true;
}

/*
 * A JIT's dispatch stub only picks where to jump, and has no frame. The step is believed if the
 * return address follows a direct call to a place shortly before the pc.
 */
static bool step_out_of_stub(struct attempt *attempt)
{
	struct rule rule;

	rule_init_entry(&rule, attempt->arch);
	return !attempt->callee->is_caller && attempt_rule(attempt, &rule) &&
	       attempt->callee->pc - attempt->caller.site.callee < LONGEST_STUB;
}

/* For JIT code whose rule failed. If it had no rule, following the code has failed already. */
static bool step_by_following(struct attempt *attempt)
{
	const struct frame *frame = attempt->callee;
	const struct rule *rule =
		frame->site.rule ? generated_site_by_following(attempt->cursor->finder,
							       attempt->cursor->snapshot->space,
							       frame->pc, frame->is_caller)
					   .rule
				 : NULL;

	return rule && attempt_rule(attempt, rule) && has_plausible_caller(attempt);
}

bool step_by_guess(struct attempt *attempt)
{
	const struct site *site = &attempt->callee->site;
	/*
	 * If JIT code's rule says where fp is saved, either that rule was a frame-pointer step,
	 * which has just failed, or fp is in use as an ordinary register.
	 */
	bool may_have_frame_record =
		!site->is_generated || !site->rule || !rule_find(site->rule, attempt->arch->fp);

	return (site->is_generated &&
		(step_by_following(attempt) || (!site->rule && step_out_of_stub(attempt)))) ||
	       (may_have_frame_record && step_by_frame_pointer(attempt)) ||
	       (!site->is_generated && runtimes_guess(attempt)) ||
	       attempt_fail(attempt, UNSPOOL_STOP_NO_RULE);
}
