/*
 * JavaScript's frames in node on x86-64. V8 keeps frame pointers, so the library can unwind them,
 * and this mostly says what they run. Below rbp, an interpreted or a baseline frame has its
 * context, its closure, the number of its arguments, its bytecode, and an offset into that or its
 * feedback.
 */
#include "profiler/processes/live_code.h"
#include "profiler/runtimes/runtime.h"
#include "profiler/runtimes/v8/code.h"
#include "report/model/pair_table.h"

#define MAX_VERDICTS 65536
/* The register in which a call passes the closure. */
#define RDI 5

/* What a frame's slots hold. Each is 0 if the frame does not reach that far. */
struct slots {
	uint64_t context;
	uint64_t bytecode;
	/* In an interpreted frame, the second holder is the offset. */
	struct function_hints hints;
};

static uint64_t read_slot(const struct unspool_frame *frame, int64_t offset)
{
	uint64_t address = frame_register(frame, VM_RBP) + (uint64_t)offset;

	return address >= frame_register(frame, VM_RSP) ? frame_word(frame, address) : 0;
}

static struct slots read_slots(const struct v8_build *layout, const struct unspool_frame *frame,
			       uint64_t cfa)
{
	/* In a prologue, and in a routine with no frame, rbp is still the caller's. */
	if (cfa ? cfa != frame_register(frame, VM_RBP) + 2 * WORD : !frame->is_return_address)
		return (struct slots){ .hints.holders = { frame_register(frame, RDI) } };
	return (struct slots){ read_slot(frame, layout->slot_context),
			       read_slot(frame, layout->slot_bytecode),
			       { { read_slot(frame, layout->slot_function),
				   read_slot(frame, layout->slot_bytecode_offset),
				   read_slot(frame, layout->slot_bytecode_offset - WORD) },
				 frame_register(frame, VM_RBP) } };
}

static uint32_t bytecode_label(struct v8 *v8, const struct bytecode *bytecode, int64_t offset,
			       bool is_baseline)
{
	uint32_t key = (uint32_t)(offset + 1) << 1 | is_baseline, label;

	if (!bytecode)
		return LABEL_UNKNOWN;
	if (facts_recall(v8->vm.functions, &bytecode->fact, key, &label))
		return label;
	return facts_remember(v8->vm.functions, &bytecode->fact, key,
			      js_function_label(v8, &bytecode->function,
						position_at(bytecode->positions, offset),
						is_baseline ? "baseline code" : "interpreter", 0));
}

enum verdict { NOT_INTERPRETED, INTERPRETED, UNDECIDED };

/*
 * The frame of a built-in function can have a stale bytecode array in the same slot. So a pc counts
 * as the interpreter's only once a closure has been seen there with its own bytecode.
 */
static enum verdict judge_frame(struct v8 *v8, uint64_t pc, const struct slots *slots)
{
	const struct v8_build *layout = layout_of(v8);
	uint64_t with_closure = pc ^ slots->hints.holders[0] << 16, shared, data;
	uint32_t verdict;

	if (!is_object(slots->context) || !is_object(slots->hints.holders[0]) ||
	    !is_object(slots->bytecode) || !is_smi(slots->hints.holders[1]))
		return NOT_INTERPRETED;
	if (pair_table_find(v8->verdicts, pc, &verdict) ||
	    pair_table_find(v8->verdicts, with_closure, &verdict))
		return verdict;
	if (v8->verdicts->count == MAX_VERDICTS)
		pair_table_clear(v8->verdicts);
	shared = heap_field(v8, slots->hints.holders[0], layout->function_shared);
	data = heap_field(v8, shared, layout->shared_data);
	/* A built-in function has a number in place of bytecode. */
	if (heap_type(v8, shared) == layout->shared_type && is_smi(data))
		return pair_table_add(v8->verdicts, with_closure, NOT_INTERPRETED);
	if (bytecode_of(v8, data) == slots->bytecode)
		return pair_table_add(v8->verdicts, pc, INTERPRETED);
	return heap_type(v8, slots->bytecode) == layout->bytecode_type
		       ? UNDECIDED
		       : pair_table_add(v8->verdicts, with_closure, NOT_INTERPRETED);
}

static uint32_t interpreted_label(struct v8 *v8, uint64_t pc, const struct slots *slots)
{
	enum verdict verdict = judge_frame(v8, pc, slots);
	/* The frame's offset counts from the array's tagged address. */
	int64_t offset =
		(int64_t)smi_value(slots->hints.holders[1]) - (layout_of(v8)->bytecode_data - 1);

	if (verdict != INTERPRETED)
		return verdict == UNDECIDED ? LABEL_UNKNOWN : 0;
	return bytecode_label(v8, bytecode_find(v8, slots->bytecode, &slots->hints), offset, false);
}

/* What is remembered of a pc in compiled code. */
enum note { NOTE_INTERRUPTED, NOTE_RETURN, NOTE_HAS_FRAME };

static uint32_t note_key(const struct code *code, enum note note, uint64_t pc)
{
	return (uint32_t)(pc - code->fact.start) << 2 | note;
}

static bool is_javascript(const struct code *code)
{
	return code && (code->kind == CODE_BASELINE || code->kind == CODE_OPTIMISED);
}

/*
 * The collector moves code, so other code may have had the address at the sample. The next two
 * check it against the frame.
 */

static uint32_t baseline_label(struct v8 *v8, const struct code *code,
			       const struct unspool_frame *frame, const struct slots *slots)
{
	uint64_t pc = frame->pc - frame->is_return_address, array = code->bytecode_array;
	uint32_t key = note_key(code, NOTE_INTERRUPTED, pc), place;

	if (!facts_recall(v8->vm.code, &code->fact, key, &place))
		place = facts_remember(v8->vm.code, &code->fact, key,
				       (uint32_t)(code_bytecode_offset(v8, code, pc) + 1));
	if (slots->bytecode && slots->bytecode != array) {
		array = slots->bytecode;
		place = 0;
	} else if (!slots->bytecode && code_view.first < code->fact.trusted_from) {
		return LABEL_UNKNOWN;
	}
	return bytecode_label(v8, bytecode_find(v8, array, &slots->hints), (int64_t)place - 1,
			      true);
}

static uint32_t optimised_label(struct v8 *v8, const struct code *code,
				const struct unspool_frame *frame, const struct slots *slots)
{
	bool is_return = frame->is_return_address,
	     is_in_doubt = code_view.first < code->fact.trusted_from;
	uint32_t key = note_key(code, is_return ? NOTE_RETURN : NOTE_INTERRUPTED, frame->pc), label;

	/* A young closure is soon gone, so this check is made only where there is cause for doubt.
	 */
	if (is_in_doubt || code_view.first < code->fact.first_seen) {
		uint64_t shared =
			heap_field(v8, slots->hints.holders[0], layout_of(v8)->function_shared);

		if (shared != code->shared &&
		    (is_in_doubt ||
		     (slots->context && heap_type(v8, shared) == layout_of(v8)->shared_type)))
			return LABEL_UNKNOWN;
	}
	return facts_recall(v8->vm.code, &code->fact, key, &label)
		       ? label
		       : facts_remember(v8->vm.code, &code->fact, key,
					code_label(v8, code, frame->pc, is_return));
}

static uint32_t label(struct vm *vm, const struct unspool_frame *frame, uint64_t cfa)
{
	struct v8 *v8 = (struct v8 *)vm;
	const struct slots slots = read_slots(layout_of(v8), frame, cfa);
	const struct code *code;

	if (!frame->is_generated)
		return interpreted_label(v8, frame->pc, &slots);
	/* WebAssembly's code is not in the heap. Its frames have their type in place of a context.
	 */
	if (slots.context == (uint64_t)layout_of(v8)->wasm_frame << 1)
		return 0;
	code = facts_find(vm->code, frame->pc - frame->is_return_address, NULL);
	if (is_javascript(code))
		return (code->kind == CODE_BASELINE ? baseline_label
						    : optimised_label)(v8, code, frame, &slots);
	if (code && code->kind == CODE_REGEXP)
		return labels_add(vm->labels, &(struct label){ "RegExp" });
	return interpreted_label(v8, frame->pc, &slots)
		       ?: (!code && is_object(slots.context) && is_object(slots.hints.holders[0])
				   ? LABEL_UNKNOWN
				   : 0);
}

/* A function has its frame at every call, but for that with which baseline code has it built. */
static bool has_frame_at(struct v8 *v8, const struct code *code, uint64_t pc)
{
	if (code->kind == CODE_BASELINE && code_bytecode_offset(v8, code, pc - 1) < 0)
		return false;
	return (code->kind == CODE_OPTIMISED && (int64_t)(pc - code->start) >= code->exits_start) ||
	       remote_follows_call(&v8->vm.remote, pc);
}

/* A caller is left by its frame pointer, which is faster, and works after its code has moved. */
static enum unspool_code classify(struct vm *vm, uint64_t pc, bool is_return_address,
				  bool is_generated)
{
	const struct code *code =
		is_return_address && is_generated ? facts_find(vm->code, pc - 1, NULL) : NULL;
	uint32_t has_frame = false;

	if (is_javascript(code) &&
	    !facts_recall(vm->code, &code->fact, note_key(code, NOTE_HAS_FRAME, pc), &has_frame))
		has_frame =
			facts_remember(vm->code, &code->fact, note_key(code, NOTE_HAS_FRAME, pc),
				       has_frame_at((struct v8 *)vm, code, pc));
	return has_frame ? UNSPOOL_CODE_MANAGED : UNSPOOL_CODE_LABELLED;
}

static bool leave(struct vm *vm, const struct unspool_frame *frame, struct unspool_step *step)
{
	uint64_t fp = frame_register(frame, VM_RBP);

	step->sp = fp + 2 * WORD;
	step->label = label(vm, frame, step->sp);
	if (fp < frame_register(frame, VM_RSP))
		return false;
	step->stop = UNSPOOL_STOP_SNAPSHOT_ENDED;
	return frame_read(frame, fp, &step->fp) &&
	       frame_read(frame, fp + WORD, &step->return_address);
}

static void init(struct vm *vm)
{
	struct v8 *v8 = (struct v8 *)vm;

	v8->types = pair_table_new();
	v8->scripts = g_hash_table_new_full(pair_hash, NULL, NULL, (GDestroyNotify)g_array_unref);
	v8->verdicts = pair_table_new();
}

static void clear(struct vm *vm)
{
	struct v8 *v8 = (struct v8 *)vm;

	pair_table_free(v8->types);
	g_hash_table_unref(v8->scripts);
	pair_table_free(v8->verdicts);
}

static const struct virtual_machine v8 = {
	.name = "V8",
	.language = "javascript",
	.prefers_perf_map = true,
	.size = sizeof(struct v8),
	.code = &code_facts,
	.functions = &bytecode_facts,
	.detect = v8_detect,
	.init = init,
	.clear = clear,
	.classify = classify,
	.label = label,
	.leave = leave,
};

const struct runtime v8_runtime = { .machine = &v8 };
