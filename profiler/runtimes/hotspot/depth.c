#include "profiler/runtimes/hotspot/depth.h"

#include "report/model/pair_table.h"

#define WORD 8
#define PUSH_RBP 0x55
#define LARGEST_FRAME (1 << 20)
#define MAX_INSTRUCTIONS 2048
#define MAX_FORKS 32

/* A way through the code. */
struct path {
	uint64_t pc;
	/* By how much it has raised the stack pointer. */
	int64_t popped;
	bool has_pushed_rbp;
	bool has_popped_rbp;
	bool has_jumped_away;
	/* `popped` counts from rbp. */
	bool has_left;
};

struct scanner {
	struct hotspot *jvm;
	const struct blob *blob;
	const uint8_t *code;
	/* The instruction that was scanned last. */
	struct unspool_instruction last;
};

static bool is_outside(const struct blob *blob, uint64_t pc)
{
	return pc < blob->code_start || pc >= blob->code_end;
}

/* Moves the path past one instruction, or along a direct jump. */
static bool advance(struct scanner *scanner, struct path *path)
{
	struct unspool_instruction *last = &scanner->last;
	const struct blob *blob = scanner->blob;
	const uint8_t *at;

	if (is_outside(blob, path->pc))
		return false;
	at = scanner->code + (path->pc - blob->code_start);
	if (unspool_arch_scan(scanner->jvm->arch, at, blob->code_end - path->pc, path->pc, last) !=
	    UNSPOOL_OK)
		return false;
	path->pc = last->flow == UNSPOOL_FLOW_JUMP ? last->target : path->pc + last->length;
	path->popped -= last->stack_growth;
	path->has_pushed_rbp |= *at == PUSH_RBP;
	path->has_popped_rbp |= last->pops_frame_pointer && !path->has_pushed_rbp;
	return true;
}

/* The leave instruction also sets the stack pointer from rbp. */
static bool is_leave(const struct unspool_instruction *instruction)
{
	return instruction->pops_frame_pointer && !instruction->stack_growth;
}

/* Any path will do that comes to a return, or to a Java call, where the frame is complete. */
static int64_t scan_nmethod(struct scanner *scanner, struct path *path)
{
	const struct unspool_instruction *last = &scanner->last;
	const struct blob *blob = scanner->blob;
	/* The branch so far that leads furthest on. It is the way out of a loop. */
	struct path furthest = { 0 };

	for (unsigned count = 0; count < MAX_INSTRUCTIONS; count++) {
		uint64_t pc = path->pc;

		/* An indirect jump is a switch, or in a method with no frame, a tail call. */
		if (!advance(scanner, path) || is_leave(last) || last->flow == UNSPOOL_FLOW_TRAP ||
		    (last->flow == UNSPOOL_FLOW_JUMP && !last->target) ||
		    (last->flow == UNSPOOL_FLOW_CALL &&
		     blob_describes(scanner->jvm, blob, path->pc)))
			break;
		if (last->flow == UNSPOOL_FLOW_RETURN ||
		    (last->flow == UNSPOOL_FLOW_JUMP && is_outside(blob, path->pc)))
			return WORD + path->popped;
		if (last->flow == UNSPOOL_FLOW_BRANCH && last->target > furthest.pc &&
		    !is_outside(blob, last->target))
			furthest = (struct path){ last->target, path->popped };
		if (path->pc <= pc && furthest.pc > pc)
			*path = furthest;
	}
	return (int64_t)MAX(blob->frame_size, WORD) + path->popped;
}

/* Searches for a return, or else a jump away. Returns 0 if there is neither. */
static int64_t scan_stub(struct scanner *scanner, struct path *path)
{
	const struct unspool_instruction *last = &scanner->last;
	g_autoptr(PairTable) seen = pair_table_new();
	struct path forks[MAX_FORKS];
	struct path jump = { 0 };
	size_t fork_count = 0;
	uint32_t unused;

	while (seen->count < MAX_INSTRUCTIONS) {
		struct path before = *path;

		if (is_outside(scanner->blob, path->pc) && !jump.has_jumped_away) {
			jump = *path;
			jump.has_jumped_away = true;
		}
		if (is_outside(scanner->blob, path->pc) ||
		    pair_table_find(seen, path->pc, &unused) || !advance(scanner, path) ||
		    last->flow == UNSPOOL_FLOW_TRAP) {
			if (!fork_count)
				break;
			*path = forks[--fork_count];
			continue;
		}
		pair_table_add(seen, before.pc, 0);
		/* A stub that saves rbp does so first. */
		if (last->flow == UNSPOOL_FLOW_RETURN || path->has_pushed_rbp)
			return WORD + before.popped;
		if (is_leave(last)) {
			path->popped = WORD;
			path->has_left = true;
		}
		if (last->flow == UNSPOOL_FLOW_BRANCH && fork_count < MAX_FORKS) {
			forks[fork_count] = *path;
			forks[fork_count++].pc = last->target;
		}
	}
	*path = jump;
	return jump.has_jumped_away ? WORD + jump.popped : 0;
}

static struct depth scan(struct hotspot *jvm, const struct blob *blob, uint64_t pc)
{
	struct scanner scanner = {
		jvm, blob, blob_code(jvm, blob), { .size = sizeof(scanner.last) }
	};
	struct path path = { pc };
	int64_t bytes;

	if (!scanner.code)
		return (struct depth){ 0 };
	bytes = (blob->kind == BLOB_NMETHOD ? scan_nmethod : scan_stub)(&scanner, &path);
	return (struct depth){ bytes > 0 && bytes < LARGEST_FRAME ? (uint32_t)bytes : 0,
			       path.has_left, path.has_popped_rbp, path.has_jumped_away };
}

struct depth depth_at(struct hotspot *jvm, const struct blob *blob, uint64_t pc)
{
	uint32_t key = blob_note(blob, NOTE_DEPTH, pc), packed;
	struct depth depth;

	if (facts_recall(jvm->vm.code, &blob->fact, key, &packed))
		return (struct depth){ packed >> 3, packed & 4, packed & 2, packed & 1 };
	depth = scan(jvm, blob, pc);
	facts_remember(jvm->vm.code, &blob->fact, key,
		       depth.bytes << 3 | depth.is_from_rbp << 2U | depth.pops_rbp << 1U |
			       depth.ends_in_jump);
	return depth;
}

bool follows_call(struct hotspot *jvm, const struct blob *blob, uint64_t pc)
{
	uint32_t key = blob_note(blob, NOTE_CALL, pc), does;

	return facts_recall(jvm->vm.code, &blob->fact, key, &does)
		       ? does
		       : facts_remember(jvm->vm.code, &blob->fact, key,
					remote_follows_call(&jvm->vm.remote, pc));
}
