#include "profiler/runtimes/hotspot/depth.h"

#include "report/model/pair_table.h"

#define WORD 8
#define PUSH_RBP 0x55
#define LARGEST_FRAME (1 << 20)
#define MAX_INSTRUCTIONS 2048
#define MAX_FORKS 64
#define FAR_BRANCH 1024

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

/* The depth at the path's start, if the instruction that it has just passed settles that. Else 0.
 */
static int64_t nmethod_depth(const struct scanner *scanner, struct path *path)
{
	const struct unspool_instruction *last = &scanner->last;
	const struct blob *blob = scanner->blob;
	bool is_jump = last->flow == UNSPOOL_FLOW_JUMP;

	if (last->flow == UNSPOOL_FLOW_RETURN ||
	    (is_jump && last->target && is_outside(blob, path->pc)))
		return WORD + path->popped;
	/* The frame is complete at a Java call, at a switch, and before an epilogue. */
	if ((last->flow == UNSPOOL_FLOW_CALL && blob_describes(scanner->jvm, blob, path->pc)) ||
	    (is_jump && !last->target) || is_leave(last))
		return (int64_t)MAX(blob->frame_size, WORD) + path->popped;
	return 0;
}

static int64_t stub_depth(const struct scanner *scanner, struct path *path)
{
	if (is_leave(&scanner->last)) {
		path->popped = WORD;
		path->has_left = true;
	}
	/* A stub that saves rbp does so first. */
	if (path->has_pushed_rbp)
		return 2 * WORD + path->popped;
	return scanner->last.flow == UNSPOOL_FLOW_RETURN ? WORD + path->popped : 0;
}

/* Searches the paths from a pc for one that settles the depth there. Returns 0 if none does. */
static int64_t search(struct scanner *scanner, struct path *path)
{
	const struct unspool_instruction *last = &scanner->last;
	const struct blob *blob = scanner->blob;
	g_autoptr(PairTable) seen = pair_table_new();
	struct path forks[MAX_FORKS], jump = { 0 };
	size_t fork_count = 0;
	uint32_t unused;

	for (unsigned count = 0; count < MAX_INSTRUCTIONS; count++) {
		uint64_t pc = path->pc;
		int64_t depth;

		if (is_outside(blob, pc) && !jump.has_jumped_away) {
			jump = *path;
			jump.has_jumped_away = true;
		}
		if (pair_table_find(seen, pc, &unused) || !advance(scanner, path) ||
		    last->flow == UNSPOOL_FLOW_TRAP) {
			if (!fork_count)
				break;
			*path = forks[--fork_count];
			continue;
		}
		if ((depth = (blob->kind == BLOB_NMETHOD ? nmethod_depth : stub_depth)(scanner,
										       path)))
			return depth;
		/* Every cycle has a jump or a branch. */
		if (last->target)
			pair_table_add(seen, pc, 0);
		if (last->flow == UNSPOOL_FLOW_BRANCH && fork_count < MAX_FORKS) {
			forks[fork_count] = *path;
			/* A far target is mostly an uncommon trap, which settles it at once. */
			if (blob->kind == BLOB_NMETHOD && last->target > pc + FAR_BRANCH)
				path->pc = last->target;
			else
				forks[fork_count].pc = last->target;
			fork_count++;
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
	bytes = search(&scanner, &path);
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
