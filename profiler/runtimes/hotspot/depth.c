#include "profiler/runtimes/hotspot/depth.h"

#include "report/model/pair_table.h"

#define WORD 8
#define WINDOW_SIZE 1024
#define LONGEST_INSTRUCTION 15
#define LARGEST_FRAME (1 << 20)
/* An nmethod's frame is complete once so many instructions in a row have left rsp alone. */
#define SETTLED_AFTER 24
/* Limits on the search through a stub. */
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
	const struct unspool_arch *arch;
	uint64_t window_start;
	size_t window_size;
	uint8_t window[WINDOW_SIZE];
	/* The instruction that was scanned last. */
	struct unspool_instruction last;
};

/* Moves the path past one instruction, or along a direct jump. */
static bool advance(struct scanner *scanner, struct path *path)
{
	struct unspool_instruction *last = &scanner->last;
	size_t offset = path->pc - scanner->window_start;

	if (offset >= scanner->window_size || scanner->window_size - offset < LONGEST_INSTRUCTION) {
		scanner->window_start = path->pc;
		scanner->window_size = remote_read_some(&scanner->jvm->vm.remote, path->pc,
							scanner->window, WINDOW_SIZE);
		offset = 0;
	}
	last->size = sizeof(*last);
	if (!scanner->window_size ||
	    unspool_arch_scan(scanner->arch, scanner->window + offset,
			      scanner->window_size - offset, path->pc, last) != UNSPOOL_OK)
		return false;
	path->pc = last->flow == UNSPOOL_FLOW_JUMP ? last->target : path->pc + last->length;
	path->popped -= last->stack_growth;
	/* That is push %rbp. */
	path->has_pushed_rbp |= scanner->window[offset] == 0x55;
	path->has_popped_rbp |= last->pops_frame_pointer && !path->has_pushed_rbp;
	return true;
}

/* The leave instruction also sets the stack pointer from rbp. */
static bool is_leave(const struct unspool_instruction *instruction)
{
	return instruction->pops_frame_pointer && !instruction->stack_growth;
}

static bool is_outside(const struct blob *blob, uint64_t pc)
{
	return pc < blob->code_start || pc >= blob->code_end;
}

/* Any one path will do, as it soon returns or comes to a place where the frame is complete. */
static int64_t scan_nmethod(struct scanner *scanner, struct path *path)
{
	const struct unspool_instruction *last = &scanner->last;
	const struct blob *blob = scanner->blob;

	for (unsigned quiet = 0, count = 0; quiet < SETTLED_AFTER && count < MAX_INSTRUCTIONS &&
					    advance(scanner, path) && !is_leave(last);
	     count++) {
		/* An indirect jump is a switch, or in a method with no frame, a tail call. */
		if (last->flow == UNSPOOL_FLOW_JUMP && !last->target)
			break;
		if (last->flow == UNSPOOL_FLOW_RETURN ||
		    (last->flow == UNSPOOL_FLOW_JUMP && is_outside(blob, path->pc)))
			return WORD + path->popped;
		if (last->flow == UNSPOOL_FLOW_TRAP ||
		    (last->flow == UNSPOOL_FLOW_CALL &&
		     blob_describes(scanner->jvm, blob, path->pc)))
			break;
		quiet = last->stack_growth ? 0 : quiet + 1;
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

struct depth depth_at(struct hotspot *jvm, const struct blob *blob, uint64_t pc)
{
	uint32_t key = blob_note(blob, NOTE_DEPTH, pc), packed;

	if (!facts_recall(jvm->vm.code, &blob->fact, key, &packed)) {
		struct scanner scanner = { jvm, blob, unspool_arch_find("x86_64") };
		struct path path = { pc };
		int64_t bytes =
			(blob->kind == BLOB_NMETHOD ? scan_nmethod : scan_stub)(&scanner, &path);

		packed = bytes > 0 && bytes < LARGEST_FRAME ? (uint32_t)bytes << 3 : 0;
		if (!facts_still_hold(jvm->vm.code, &blob->fact))
			return (struct depth){ 0 };
		packed = facts_remember(jvm->vm.code, &blob->fact, key,
					packed | path.has_left << 2U | path.has_jumped_away << 1U |
						path.has_popped_rbp);
	}
	return (struct depth){ packed >> 3, packed & 4, packed & 1, packed & 2 };
}

bool follows_call(struct hotspot *jvm, const struct blob *blob, uint64_t pc)
{
	uint32_t key = blob_note(blob, NOTE_CALL, pc), does;

	return facts_recall(jvm->vm.code, &blob->fact, key, &does)
		       ? does
		       : facts_remember(jvm->vm.code, &blob->fact, key,
					remote_follows_call(&jvm->vm.remote, pc));
}
