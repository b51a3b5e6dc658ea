/* Cursors: where they start, how they step, and their registers and procedures. */
#include "unwind/compat/compat.h"

/* The kernel writes the code segment into a signal's ucontext, and unw_getcontext does not. */
#define USER_CODE_SEGMENT 0x33

int unw_init_local2(unw_cursor_t *opaque, unw_context_t *context, int flags)
{
	struct compat_cursor *cursor = (struct compat_cursor *)opaque;

	if (flags & ~UNW_INIT_SIGNAL_FRAME)
		return -UNW_EINVAL;
	own_frame_init(&cursor->frame, context, !flags);
	cursor->space = &local_space;
	cursor->argument = context;
	cursor->is_interrupted = cursor->has_set_pc = false;
	cursor->pushed_arguments = 0;
	cursor->signal_context =
		flags && (uint16_t)context->uc_mcontext.gregs[REG_CSGSFS] == USER_CODE_SEGMENT
			? (uintptr_t)context
			: 0;
	return 0;
}
ALSO_LOCAL_ONLY(init_local2);

int unw_init_local(unw_cursor_t *opaque, unw_context_t *context)
{
	return unw_init_local2(opaque, context, 0);
}
ALSO_LOCAL_ONLY(init_local);

int unw_init_remote(unw_cursor_t *opaque, unw_addr_space_t space, void *argument)
{
	struct compat_cursor *cursor = (struct compat_cursor *)opaque;
	struct direct_frame *frame = &cursor->frame;
	int result;

	if (space == &local_space)
		return unw_init_local(opaque, argument);
	if (space->policy == UNW_CACHE_NONE)
		space->generation++;
	*cursor = (struct compat_cursor){ .space = space, .argument = argument };
	for (unsigned number = 0; number < UNW_X86_64_RIP; number++) {
		frame->holders[number] = HELD_IN_THREAD;
		frame->places[number] = number;
	}
	result = space->accessors.access_reg(space, UNW_X86_64_RIP, &frame->pc, 0, argument);
	if (result >= 0)
		result =
			space->accessors.access_reg(space, UNW_X86_64_RSP, &frame->sp, 0, argument);
	return MIN(result, 0);
}
ALSO_LOCAL_ONLY(init_remote);

/* Programs also pass a signal's context to unw_init_local, and set the pc to any instruction. */
static __attribute__((noinline)) void check_is_caller(struct direct_target *target,
						      struct direct_frame *frame)
{
	struct rule scratch;

	frame->brief = direct_brief(target, frame->pc, true, &scratch);
	frame->has_brief = frame->is_caller = frame->brief.kind < BRIEF_FIBER_END;
}

static int step(struct direct_target *target, struct compat_cursor *cursor)
{
	uint64_t sp = cursor->frame.sp;
	enum unspool_stop stop;

	if (!cursor->frame.has_brief && cursor->frame.is_caller)
		check_is_caller(target, &cursor->frame);
	if (direct_step(target, &cursor->frame, &stop)) {
		cursor->is_interrupted = !cursor->frame.is_caller;
		cursor->signal_context = cursor->is_interrupted ? sp : cursor->signal_context;
		cursor->has_set_pc = false;
		cursor->pushed_arguments = 0;
		return 1;
	}
	switch (stop) {
	case UNSPOOL_STOP_WHOLE:
		/* Some callers of libunwind loop until they see this. */
		cursor->frame.pc = 0;
		cursor->frame.brief.kind = BRIEF_ROOT;
		return 0;
	case UNSPOOL_STOP_NO_RULE:
		return -UNW_ENOINFO;
	case UNSPOOL_STOP_NO_MAPPING:
		return -UNW_EINVALIDIP;
	default:
		return -UNW_EBADFRAME;
	}
}

int unw_step(unw_cursor_t *opaque)
{
	struct compat_cursor *cursor = (struct compat_cursor *)opaque;
	struct remote_target remote;
	struct own_target own;
	int result;

	if (cursor->space == &local_space) {
		own_target_init(&own, &local_process);
		return step(&own.head, cursor);
	}
	remote_target_init(&remote, cursor->space, cursor->argument);
	result = step(&remote.head, cursor);
	remote_target_clear(&remote);
	return result;
}
ALSO_LOCAL_ONLY(step);

/* libunwind says this of the frame that the signal interrupted, and not of the trampoline. */
int unw_is_signal_frame(unw_cursor_t *opaque)
{
	return ((struct compat_cursor *)opaque)->is_interrupted;
}
ALSO_LOCAL_ONLY(is_signal_frame);

int unw_get_save_loc(unw_cursor_t *opaque, int number, unw_save_loc_t *ret)
{
	const struct compat_cursor *cursor = (struct compat_cursor *)opaque;
	const struct direct_frame *frame = &cursor->frame;
	uint8_t holder = HELD_NOWHERE;
	uint64_t place = 0;

	if ((unsigned)number > UNW_X86_64_CFA)
		return -UNW_EBADREG;
	if (number == UNW_X86_64_RIP && frame->pc_slot) {
		holder = HELD_IN_MEMORY;
		place = frame->pc_slot;
	} else if (number == UNW_X86_64_RIP && !frame->is_caller) {
		holder = HELD_IN_THREAD;
		place = UNW_X86_64_RIP;
	} else if (number < UNW_X86_64_RIP && number != UNW_X86_64_RSP) {
		holder = frame->holders[number];
		place = frame->places[number];
	}
	*ret = (unw_save_loc_t){ UNW_SLT_NONE };
	if (holder == HELD_IN_MEMORY)
		*ret = (unw_save_loc_t){ UNW_SLT_MEMORY, .u.addr = place };
	else if (holder == HELD_IN_THREAD)
		*ret = (unw_save_loc_t){ UNW_SLT_REG, .u.regnum = (unw_regnum_t)place };
	return 0;
}
ALSO_LOCAL_ONLY(get_save_loc);

static int access_saved(const struct compat_cursor *cursor, const unw_save_loc_t *save,
			unw_word_t *value, bool is_write)
{
	unw_addr_space_t space = cursor->space;

	if (save->type == UNW_SLT_REG)
		return space->accessors.access_reg(space, save->u.regnum, value, is_write,
						   cursor->argument);
	return space->accessors.access_mem(space, save->u.addr, value, is_write, cursor->argument);
}

int unw_get_reg(unw_cursor_t *opaque, int number, unw_word_t *ret)
{
	const struct compat_cursor *cursor = (struct compat_cursor *)opaque;
	const struct direct_frame *frame = &cursor->frame;
	unw_save_loc_t save;

	if (number == UNW_X86_64_RIP)
		*ret = frame->pc;
	else if (number == UNW_X86_64_RSP || number == UNW_X86_64_CFA)
		*ret = frame->sp;
	else if (unw_get_save_loc(opaque, number, &save) || frame->holders[number] == HELD_NOWHERE)
		return -UNW_EBADREG;
	else if (save.type == UNW_SLT_NONE)
		*ret = frame->places[number];
	else
		return access_saved(cursor, &save, ret, false);
	return 0;
}
ALSO_LOCAL_ONLY(get_reg);

int unw_set_reg(unw_cursor_t *opaque, int number, unw_word_t value)
{
	struct compat_cursor *cursor = (struct compat_cursor *)opaque;
	struct direct_frame *frame = &cursor->frame;
	unw_save_loc_t save;

	if (number == UNW_X86_64_CFA ||
	    (number == UNW_X86_64_RSP && UNW_VERSION < UNW_VERSION_CODE(1, 8)))
		return -UNW_EREADONLYREG;
	if (number == UNW_X86_64_RSP) {
		frame->sp = value;
		return 0;
	}
	if (unw_get_save_loc(opaque, number, &save))
		return -UNW_EBADREG;
	if (number == UNW_X86_64_RIP) {
		if (!cursor->has_set_pc && frame->is_caller && value != frame->pc)
			cursor->pushed_arguments =
				pushed_arguments_at(cursor->space, cursor->argument, frame->pc - 1);
		cursor->has_set_pc |= value != frame->pc;
		frame->pc = value;
		frame->has_brief = false;
	} else if (save.type == UNW_SLT_NONE) {
		frame->holders[number] = HELD_AS_VALUE;
		frame->places[number] = value;
	}
	return save.type == UNW_SLT_NONE ? 0 : access_saved(cursor, &save, &value, true);
}
ALSO_LOCAL_ONLY(set_reg);

/* libunwind numbers no floating-point register on x86-64. */

int unw_get_fpreg(unw_cursor_t *opaque __attribute__((unused)), int number __attribute__((unused)),
		  unw_fpreg_t *ret __attribute__((unused)))
{
	return -UNW_EBADREG;
}
ALSO_LOCAL_ONLY(get_fpreg);

int unw_set_fpreg(unw_cursor_t *opaque __attribute__((unused)), int number __attribute__((unused)),
		  unw_fpreg_t value __attribute__((unused)))
{
	return -UNW_EBADREG;
}
ALSO_LOCAL_ONLY(set_fpreg);

int unw_get_proc_info_by_ip(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *ret,
			    void *argument)
{
	return space->accessors.find_proc_info(space, address, ret, 0, argument);
}
ALSO_LOCAL_ONLY(get_proc_info_by_ip);

/* As in libunwind, code without unwind information counts as a procedure of one byte. */
int unw_get_proc_info(unw_cursor_t *opaque, unw_proc_info_t *ret)
{
	const struct compat_cursor *cursor = (struct compat_cursor *)opaque;

	if (unw_get_proc_info_by_ip(cursor->space, direct_address(&cursor->frame), ret,
				    cursor->argument) < 0)
		*ret = (unw_proc_info_t){ cursor->frame.pc, cursor->frame.pc + 1 };
	return 0;
}
ALSO_LOCAL_ONLY(get_proc_info);

int unw_get_proc_name(unw_cursor_t *opaque, char *buffer, size_t size, unw_word_t *offset_ret)
{
	const struct compat_cursor *cursor = (struct compat_cursor *)opaque;
	uint64_t address = direct_address(&cursor->frame);
	unw_addr_space_t space = cursor->space;
	unw_word_t offset = 0;
	int result = -UNW_ENOINFO;

	if (size)
		buffer[0] = '\0';
	if (space->accessors.get_proc_name)
		result = space->accessors.get_proc_name(space, address, buffer, size, &offset,
							cursor->argument);
	if (offset_ret && (result >= 0 || result == -UNW_ENOMEM))
		*offset_ret = offset + cursor->frame.pc - address;
	return result;
}
ALSO_LOCAL_ONLY(get_proc_name);
