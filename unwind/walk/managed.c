#include "unwind/walk/managed.h"

static struct unspool_frame public_frame(const struct attempt *attempt)
{
	const struct frame *frame = attempt->callee;

	return (struct unspool_frame){ attempt->cursor->snapshot, frame->pc,
				       frame->is_caller,	  frame->site.is_generated,
				       frame->registers,	  frame->known };
}

bool managed_leave(struct attempt *attempt)
{
	const struct unspool_arch *arch = attempt->arch;
	const struct unspool_space *space = attempt->cursor->snapshot->space;
	struct unspool_frame frame = public_frame(attempt);
	struct unspool_step step = { .stop = UNSPOOL_STOP_NO_RULE };
	struct frame *caller = &attempt->caller;
	bool has_caller = space->options.leave_managed_frame(space->options.context, &frame, &step);

	attempt->cursor->label = step.label;
	if (!has_caller)
		return attempt_fail(attempt, step.stop);
	/* Only interrupted code can have its return address in a register. */
	if (step.sp < frame.registers[arch->sp] + frame.is_return_address)
		return attempt_fail(attempt, UNSPOOL_STOP_BAD_FRAME);
	*caller = *attempt->callee;
	caller->pc = step.return_address;
	caller->registers[arch->sp] = attempt->cfa = step.sp;
	caller->registers[arch->fp] = step.fp;
	caller->known = REGISTER_BIT(arch->sp) | REGISTER_BIT(arch->fp);
	caller->is_caller = true;
	caller->fp_is_suspect = false;
	caller->site = site_find(attempt->cursor->finder, space, caller->pc, true);
	return (caller->site.kind != SITE_UNMAPPED && caller->site.kind != SITE_IMPOSSIBLE) ||
	       attempt_fail(attempt, UNSPOOL_STOP_BAD_FRAME);
}

void managed_label(struct attempt *attempt, bool has_stepped)
{
	const struct unspool_space_options *options = &attempt->cursor->snapshot->space->options;
	struct unspool_frame frame = public_frame(attempt);

	attempt->cursor->label =
		options->label_frame(options->context, &frame, has_stepped ? attempt->cfa : 0);
}
