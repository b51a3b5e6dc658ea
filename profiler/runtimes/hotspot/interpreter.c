/*
 * Steps out of the template interpreter, and of the adapters that lead into and out of it. Its
 *frame:
 *
 *	rbp + 8     return address
 *	rbp         the caller's rbp
 *	rbp - 8     sender_sp: the caller's rsp, before the callee's locals extended its frame
 *	rbp - 16    last_sp: rsp at the Java call that this frame is making, or 0
 *	rbp - 24    the Method
 *	rbp - 64    the bytecode pointer, as last saved from r13 (rbp - 56 in JDK 8)
 *
 * While a frame is being built, r13 holds sender_sp and rbx the Method. While it is being removed,
 * rbx holds sender_sp, and the return address goes to r13.
 */
#include "profiler/runtimes/hotspot/depth.h"
#include "profiler/runtimes/hotspot/frames.h"
#include "profiler/runtimes/hotspot/methods.h"
#include "profiler/runtimes/hotspot/scopes.h"

#define SENDER_SP_SLOT (1 * WORD)
#define LAST_SP_SLOT (2 * WORD)
#define METHOD_SLOT (3 * WORD)

static uint64_t bytecode_slot(const struct hotspot *jvm)
{
	return (jvm->layout.version == 8 ? 7 : 8) * WORD;
}

static const struct method *method_at(const struct walk *walk, uint64_t address)
{
	return address && address % WORD == 0 ? facts_find(walk->jvm->vm.functions, address, NULL)
					      : NULL;
}

/* A method handle's linker drops an argument, which can leave sender_sp a little below `sp`. */
static bool is_sender_sp(uint64_t value, uint64_t sp)
{
	return is_just_above(value, sp - 2 * WORD);
}

static bool has_frame_record(const struct walk *walk, uint64_t sp, uint64_t fp)
{
	return fp % WORD == 0 && fp > sp && is_just_above(fp, sp) &&
	       is_sender_sp(frame_word(walk->frame, fp - SENDER_SP_SLOT), fp + 2 * WORD);
}

bool is_interpreted_frame(const struct walk *walk, uint64_t sp, uint64_t fp)
{
	uint64_t method = frame_word(walk->frame, fp - METHOD_SLOT);

	return has_frame_record(walk, sp, fp) &&
	       (method_at(walk, method) || facts_are_unsure(walk->jvm->vm.functions, method));
}

uint32_t interpreted_label(const struct walk *walk, uint64_t fp, bool is_innermost)
{
	const struct unspool_frame *frame = walk->frame;
	const struct method *method =
		method_at(walk, fp - METHOD_SLOT < walk->sp ? frame_register(frame, VM_RBX)
							    : frame_word(frame, fp - METHOD_SLOT));
	uint64_t index;
	uint32_t label;

	if (!method)
		return LABEL_UNKNOWN;
	index = frame_register(frame, VM_R13) - method->bytecodes;
	if (!is_innermost || index >= method->bytecode_size)
		index = frame_word(frame, fp - bytecode_slot(walk->jvm)) - method->bytecodes;
	index = index < method->bytecode_size ? index : NO_BYTECODE;
	if (!facts_recall(walk->jvm->vm.functions, &method->fact, (uint32_t)index, &label))
		label = facts_remember(
			walk->jvm->vm.functions, &method->fact, (uint32_t)index,
			method_label(walk->jvm, method, (uint32_t)index, "Interpreter", 0));
	return label;
}

/* Interpreted callers and the call stub find their frames by rbp, so any pc and sp will do. */
static bool are_alike(const struct walk *walk, struct caller a, struct caller b)
{
	const struct blob *blob = blob_returned_to(walk->jvm, a.pc);

	return blob && blob == blob_returned_to(walk->jvm, b.pc) &&
	       (blob->kind != BLOB_NMETHOD || (a.pc == b.pc && a.sp == b.sp));
}

/* Between two frames, the caller may be in several places. Steps if those that make sense agree. */
static bool return_to_only_fit(const struct walk *walk, const struct caller *candidates,
			       size_t count)
{
	struct caller found = { 0 };

	for (size_t i = 0; i < count; i++) {
		if (!is_sender_sp(candidates[i].sp, walk->sp) || !is_plausible(walk, candidates[i]))
			continue;
		if (found.pc && !are_alike(walk, found, candidates[i]))
			return false;
		found = found.pc ? found : candidates[i];
	}
	return return_to(walk, found);
}

/* An adapter pops the return address to rax, keeps the caller's sp in r13, and pushes rax again. */
bool leave_adapter(const struct walk *walk)
{
	uint64_t top = frame_word(walk->frame, walk->sp), rax = frame_register(walk->frame, VM_RAX);
	const struct caller candidates[] = {
		{ top, walk->sp + WORD, walk->fp },
		{ rax, frame_register(walk->frame, VM_R13), walk->fp },
		{ rax == top ? 0 : rax, walk->sp, walk->fp },
	};

	return return_to_only_fit(walk, candidates, G_N_ELEMENTS(candidates));
}

static bool leave_method_entry(const struct walk *walk, uint64_t sender_sp)
{
	const struct unspool_frame *frame = walk->frame;
	uint64_t top = frame_word(frame, walk->sp);
	struct caller by_fp = caller_below(walk, walk->fp + 2 * WORD);
	const struct caller candidates[] = {
		{ top == walk->fp ? frame_word(frame, walk->sp + WORD) : top, sender_sp, walk->fp },
		{ frame_register(frame, VM_RAX), sender_sp, walk->fp },
	};
	const struct method *method;

	by_fp.sp = sender_sp;
	if (!(walk->fp >= walk->sp && walk->fp <= sender_sp &&
	      return_to_only_fit(walk, &by_fp, 1)) &&
	    !return_to_only_fit(walk, candidates, G_N_ELEMENTS(candidates)))
		return false;
	if ((method = method_at(walk, frame_register(frame, VM_RBX))))
		walk->step->label = method_label(walk->jvm, method, 0, walk->blob->name, 0);
	return true;
}

static bool leave_method_exit(const struct walk *walk, uint64_t sender_sp)
{
	const struct caller candidates[] = {
		{ frame_word(walk->frame, walk->sp), sender_sp, walk->fp },
		{ frame_register(walk->frame, VM_R13), sender_sp, walk->fp },
	};

	return frame_word(walk->frame, walk->fp - SENDER_SP_SLOT) != sender_sp &&
	       return_to_only_fit(walk, candidates, G_N_ELEMENTS(candidates));
}

/*
 * Compiled code may leave rbp as it found it. So if the frame at rbp is making a Java call, the
 * interpreter may be running for a callee several frames further in.
 */
static bool is_innermost_java_frame(const struct walk *walk)
{
	uint64_t last_sp = frame_word(walk->frame, walk->fp - LAST_SP_SLOT);

	if (!last_sp || walk->fp - LAST_SP_SLOT < walk->sp)
		return true;
	/* Newer JVMs count it in words from rbp. */
	if ((int64_t)last_sp < 0)
		last_sp = walk->fp + last_sp * WORD;
	for (uint64_t slot = walk->sp + 2 * WORD; slot < MIN(last_sp, walk->fp); slot += WORD) {
		if (blob_returned_to(walk->jvm, frame_word(walk->frame, slot)))
			return false;
	}
	return true;
}

bool leave_interpreter(const struct walk *walk)
{
	const struct unspool_frame *frame = walk->frame;
	bool is_innermost = !frame->is_return_address;
	uint64_t rbx = frame_register(frame, VM_RBX), r13 = frame_register(frame, VM_R13);
	struct caller caller;

	walk->step->label = blob_label(walk->jvm, walk->blob, frame->pc, false);
	if (is_innermost && ((is_sender_sp(r13, walk->sp) && leave_method_entry(walk, r13)) ||
			     (is_sender_sp(rbx, walk->sp) && leave_method_exit(walk, rbx))))
		return true;
	caller = caller_below(walk, walk->fp + 2 * WORD);
	if (!has_frame_record(walk, walk->sp, walk->fp) ||
	    ((is_innermost || follows_call(walk->jvm, walk->blob, frame->pc)) &&
	     !is_innermost_java_frame(walk)))
		return false;
	walk->step->label = interpreted_label(walk, walk->fp, is_innermost);
	caller.sp = frame_word(frame, walk->fp - SENDER_SP_SLOT);
	return return_to(walk, caller);
}
