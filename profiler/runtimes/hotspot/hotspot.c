/* Java's frames in a HotSpot JVM on x86-64: steps out of compiled methods and stubs. */
#include "profiler/runtimes/hotspot/depth.h"
#include "profiler/runtimes/hotspot/frames.h"
#include "profiler/runtimes/hotspot/methods.h"
#include "profiler/runtimes/hotspot/scopes.h"
#include "profiler/runtimes/runtime.h"

/* The method on a carrier thread's stack that mounts a virtual thread. */
#define MOUNTING_METHOD "jdk.internal.vm.Continuation.run"
/* How far above a return barrier that method's frame is searched for. */
#define CARRIER_SEARCH 4096

static enum unspool_code classify(struct vm *vm, uint64_t pc, bool is_return_address,
				  bool is_generated)
{
	struct hotspot *jvm = (struct hotspot *)vm;

	if (!is_generated || !hotspot_is_ready(jvm) || !code_heap_of(&jvm->layout, pc))
		return UNSPOOL_CODE_NATIVE;
	return !is_return_address || blob_returned_to(jvm, pc) || facts_are_unsure(vm->code, pc)
		       ? UNSPOOL_CODE_MANAGED
		       : UNSPOOL_CODE_NO_RETURN;
}

static bool return_if_plausible(const struct walk *walk, struct caller caller)
{
	return is_plausible(walk, caller) && return_to(walk, caller);
}

static bool leave_nmethod(const struct walk *walk)
{
	const struct unspool_frame *frame = walk->frame;
	const struct blob *blob = walk->blob;
	uint64_t pc = frame->pc, depth;
	struct caller caller, with_live_fp;

	if (frame->is_return_address)
		pc = original_pc(walk, blob, &(struct caller){ pc, walk->sp });
	if (pc < blob->code_start || pc > blob->code_end)
		return false;
	walk->step->label = blob_label(walk->jvm, blob, pc, frame->is_return_address);
	if (frame->is_return_address && blob_describes(walk->jvm, blob, pc) && !blob->is_native)
		return return_to(walk, caller_below(walk, walk->sp + blob->frame_size));
	depth = depth_at(walk->jvm, blob, pc).bytes ?: blob->frame_size;
	with_live_fp = caller = caller_below(walk, walk->sp + depth);
	with_live_fp.fp = walk->fp;
	/* A prologue may not have saved rbp yet. Of two frames, the nearer one is the caller's. */
	if (!frame->is_return_address && walk->fp >= caller.sp &&
	    (walk->fp < caller.fp || caller.fp < caller.sp) &&
	    return_if_plausible(walk, with_live_fp))
		return true;
	return return_if_plausible(walk, caller) ||
	       return_if_plausible(walk, caller_below(walk, walk->sp + blob->frame_size)) ||
	       (blob->is_native &&
		return_if_plausible(walk, caller_below(walk, walk->fp + 2 * WORD)));
}

/* Whether the frame record at rbp is the stub's, and not that of some Java frame further out. */
static bool is_own_record(const struct walk *walk, struct caller caller)
{
	const struct blob *blob = blob_returned_to(walk->jvm, caller.pc);

	return blob && (caller.sp - walk->sp <= walk->blob->frame_size ||
			(caller.pc != walk->jvm->layout.entry_return &&
			 !blob_describes(walk->jvm, blob, caller.pc) &&
			 follows_call(walk->jvm, blob, caller.pc)));
}

static bool is_native(const struct walk *walk, struct caller caller)
{
	return caller.pc && !code_heap_of(&walk->jvm->layout, caller.pc);
}

/* A stub that passes an exception on pops its return address, and keeps it in rdx. */
static bool leave_throwing_stub(const struct walk *walk, uint64_t depth)
{
	return return_if_plausible(walk, caller_below(walk, walk->sp + depth - WORD)) ||
	       (depth == WORD &&
		return_if_plausible(walk, (struct caller){ frame_register(walk->frame, VM_RDX),
							   walk->sp, walk->fp }));
}

static bool leave_stub(const struct walk *walk)
{
	const struct unspool_frame *frame = walk->frame;
	struct caller by_fp = caller_below(walk, walk->fp + 2 * WORD), by_code;
	struct depth depth;

	if (frame->pc == walk->jvm->layout.entry_return)
		return return_to(walk, by_fp);
	if (frame->is_return_address &&
	    return_if_plausible(walk, caller_below(walk, walk->sp + walk->blob->frame_size)))
		return true;
	/* It has just pushed rbp, and is about to set it. */
	if (!frame->is_return_address && frame_word(frame, walk->sp) == walk->fp &&
	    return_if_plausible(walk, caller_below(walk, walk->sp + 2 * WORD)))
		return true;
	depth = depth_at(walk->jvm, walk->blob, frame->pc);
	by_code = caller_below(walk, (depth.is_from_rbp ? walk->fp : walk->sp) + depth.bytes);
	if (depth.is_from_rbp)
		by_code.fp = by_fp.fp;
	if ((depth.ends_in_jump && leave_throwing_stub(walk, depth.bytes)) ||
	    ((!depth.is_from_rbp || is_own_record(walk, by_code)) &&
	     return_if_plausible(walk, by_code)) ||
	    (is_own_record(walk, by_fp) && return_if_plausible(walk, by_fp)))
		return true;
	/* The JVM's own code calls some stubs. The walk checks such a return address. */
	if (depth.pops_rbp && !depth.is_from_rbp)
		by_code = by_fp;
	return !depth.ends_in_jump && is_native(walk, by_code) && return_to(walk, by_code);
}

/* Once it has begun to replace a compiled frame, the interpreted ones hold no methods yet. */
static bool leave_deoptimiser(const struct walk *walk)
{
	struct caller caller = caller_below(walk, walk->sp + walk->blob->frame_size);
	const struct blob *blob = blob_returned_to(walk->jvm, caller.pc);

	return walk->frame->is_return_address && blob && blob->kind == BLOB_NMETHOD &&
	       return_if_plausible(walk, caller);
}

static bool is_mounting_frame(const struct walk *walk, struct caller at)
{
	const struct blob *blob = blob_returned_to(walk->jvm, at.pc);
	uint32_t label;

	if (!blob || !is_plausible(walk, at))
		return false;
	label = blob->kind == BLOB_INTERPRETER
			? interpreted_label(walk, at.fp, false)
			: blob_label(walk->jvm, blob, original_pc(walk, blob, &at), true);
	return g_strcmp0(labels_get(walk->jvm->vm.labels, label)->function, MOUNTING_METHOD) == 0;
}

/*
 * A virtual thread resumes with only its newest frames on the stack, above a return barrier that
 * fetches more. The JVM does not publish where the carrier's frames go on, but only the size of
 * some arguments and of a ContinuationEntry lies in between.
 */
static bool leave_return_barrier(const struct walk *walk)
{
	walk->step->label = LABEL_GAP;
	for (uint64_t above = 2 * WORD; above <= CARRIER_SEARCH; above += WORD) {
		struct caller caller = caller_below(walk, walk->sp + above);

		if (is_mounting_frame(walk, caller))
			return return_to(walk, caller);
	}
	return false;
}

static bool leave(struct vm *vm, const struct unspool_frame *frame, struct unspool_step *step)
{
	const struct walk walk = { (struct hotspot *)vm,
				   frame,
				   facts_find(vm->code, frame->pc, NULL),
				   frame_register(frame, VM_RSP),
				   frame_register(frame, VM_RBP),
				   step };

	step->label = LABEL_UNKNOWN;
	if (!walk.blob)
		return false;
	if (walk.blob->kind == BLOB_NMETHOD)
		return leave_nmethod(&walk);
	if (walk.blob->kind == BLOB_INTERPRETER)
		return leave_interpreter(&walk);
	step->label = blob_label(walk.jvm, walk.blob, frame->pc, false);
	switch (walk.blob->kind) {
	case BLOB_DISPATCH:
		return return_if_plausible(&walk, caller_below(&walk, walk.sp + WORD));
	case BLOB_ADAPTER:
		return frame->is_return_address ? leave_stub(&walk) : leave_adapter(&walk);
	case BLOB_DEOPTIMISER:
		return leave_deoptimiser(&walk);
	case BLOB_CONTINUATION:
		return leave_return_barrier(&walk);
	default:
		return leave_stub(&walk);
	}
}

/* For a walk by another method, such as frame pointers. */
static uint32_t label(struct vm *vm, const struct unspool_frame *frame, uint64_t cfa)
{
	struct unspool_step step = { 0 };

	(void)cfa;
	leave(vm, frame, &step);
	return step.label == LABEL_GAP ? 0 : step.label;
}

static const struct virtual_machine hotspot = {
	.name = "HotSpot",
	.language = "java",
	.size = sizeof(struct hotspot),
	.code = &blob_facts,
	.functions = &method_facts,
	.detect = hotspot_detect,
	.classify = classify,
	.label = label,
	.leave = leave,
};

const struct runtime hotspot_runtime = { .machine = &hotspot };
