/* The last resort: a step by the frame pointer, where the frame can show that it is its own. */
#include "unwind/walk/attempt.h"

static bool is_return_address(struct attempt *attempt, uint64_t slot)
{
	uint64_t word;

	return attempt_read_word(attempt, slot, &word) &&
	       site_find(attempt->cursor->finder, attempt->cursor->snapshot->space, word, true)
			       .kind == SITE_ORDINARY;
}

/* A function that keeps no frame pointer would be skipped, so the frame must prove its own. */
static bool frame_pointer_is_own(struct attempt *attempt)
{
	const struct unspool_space *space = attempt->cursor->snapshot->space;
	uint64_t address = cursor_frame_address(attempt->cursor);
	const struct mapping *mapping = space_find(space, address);
	uint64_t sp = attempt->callee->registers[attempt->arch->sp],
		 word = attempt->arch->word_size;
	uint64_t callee = attempt->caller.site.callee;
	struct unspool_function function = { .size = sizeof(function) };

	if (!mapping)
		return false;
	if (mapping->image)
		return !unspool_image_function(mapping->image, address - mapping->bias,
					       &function) &&
		       callee == function.start + mapping->bias;
	mapping = callee ? space_find(space, callee) : NULL;
	if (mapping && mapping->image)
		return false;
	/* In a prologue, the true return address is still on top of the stack. */
	for (uint64_t slot = sp; !attempt->callee->is_caller && slot <= sp + word; slot += word) {
		if (slot != attempt->cfa - word && is_return_address(attempt, slot))
			return false;
	}
	return true;
}

bool step_by_frame_pointer(struct attempt *attempt)
{
	struct rule rule;

	rule_init_frame_pointer(&rule, attempt->arch);
	if (!attempt_rule(attempt, &rule) || attempt->cfa % attempt->arch->word_size != 0 ||
	    !frame_pointer_is_own(attempt))
		return attempt_fail(attempt, UNSPOOL_STOP_NO_RULE);
	/* Where the other registers were saved is not known. */
	attempt->caller.known &= REGISTER_BIT(attempt->arch->sp) | REGISTER_BIT(attempt->arch->fp);
	return true;
}
