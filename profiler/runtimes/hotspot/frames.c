#include "profiler/runtimes/hotspot/frames.h"

#include "profiler/runtimes/hotspot/depth.h"

static bool is_deopt_handler(const struct blob *blob, uint64_t pc)
{
	return pc == blob->deopt_handlers[0] || pc == blob->deopt_handlers[1];
}

const struct blob *blob_returned_to(struct hotspot *jvm, uint64_t address)
{
	const struct blob *blob = code_heap_of(&jvm->layout, address)
					  ? facts_find(jvm->vm.code, address, NULL)
					  : NULL;

	if (!blob || address < blob->code_start || address > blob->code_end)
		return NULL;
	/* The interpreter and the return barrier are given to callees without a call. */
	return blob->kind == BLOB_INTERPRETER || blob->kind == BLOB_CONTINUATION ||
			       is_deopt_handler(blob, address) ||
			       blob_describes(jvm, blob, address) ||
			       follows_call(jvm, blob, address)
		       ? blob
		       : NULL;
}

uint64_t original_pc(const struct walk *walk, const struct blob *blob, const struct caller *at)
{
	return is_deopt_handler(blob, at->pc)
		       ? frame_word(walk->frame, at->sp + blob->original_pc_offset)
		       : at->pc;
}

struct caller caller_below(const struct walk *walk, uint64_t cfa)
{
	uint64_t words[2];

	if (cfa - walk->sp < 2 * WORD)
		return (struct caller){ cfa - walk->sp == WORD ? frame_word(walk->frame, walk->sp)
							       : 0,
					cfa, walk->fp };
	if (unspool_snapshot_read(walk->frame->snapshot, cfa - sizeof(words), words, sizeof(words)))
		return (struct caller){ words[1], cfa, words[0] };
	if (is_just_above(cfa, walk->sp))
		walk->step->stop = UNSPOOL_STOP_SNAPSHOT_ENDED;
	return (struct caller){ 0 };
}

bool is_plausible(const struct walk *walk, struct caller caller)
{
	struct hotspot *jvm = walk->jvm;
	const struct blob *blob = blob_returned_to(jvm, caller.pc);
	uint64_t next;

	if (!blob)
		return false;
	if (caller.pc == jvm->layout.entry_return)
		return is_just_above(caller.fp, caller.sp);
	if (blob->kind == BLOB_INTERPRETER)
		return is_interpreted_frame(walk, caller.sp, caller.fp);
	if (blob->kind != BLOB_NMETHOD ||
	    !(is_deopt_handler(blob, caller.pc) || blob_describes(jvm, blob, caller.pc)))
		return true;
	return !frame_read(walk->frame, caller.sp + blob->frame_size - WORD, &next) ||
	       blob_returned_to(jvm, next);
}

bool return_to(const struct walk *walk, struct caller caller)
{
	walk->step->return_address = caller.pc;
	walk->step->sp = MAX(caller.sp, walk->sp);
	walk->step->fp = caller.fp;
	return caller.pc;
}
