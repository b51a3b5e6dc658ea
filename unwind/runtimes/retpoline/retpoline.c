/*
 * A thread that is interrupted inside a retpoline or a return thunk (see arch/x86/retpoline.h).
 * Analysis treats the sequence as one instruction, and this accounts for what it has pushed so far.
 */
#include "unwind/arch/x86/retpoline.h"

#include "unwind/base/reader.h"
#include "unwind/walk/runtime.h"

#define WORD 8
#define CALL_LENGTH 5

struct position {
	/* The register that has the target, or NO_REGISTER if the pc is in no retpoline. */
	uint8_t target;
	/* By the retpoline's own call. */
	uint64_t pushed;
	/* The address after its ret. */
	uint64_t end;
};

static struct position find_position(const struct unspool_space *space,
				     const struct mapping *mapping, uint64_t pc)
{
	uint8_t code[DECODE_WINDOW], target;
	size_t size = space_read_code(space, mapping, pc, code, sizeof(code));
	struct instruction_info thunk;

	if (x86_match_thunk(code, size, &thunk, &target) && thunk.flow == FLOW_JUMP_INDIRECT)
		return (struct position){ target, 0, pc + thunk.length };
	if (size && code[0] == 0xc3) {
		pc -= RETPOLINE_STORE_LENGTH;
		size = space_read_code(space, mapping, pc, code, sizeof(code));
	}
	return (struct position){ x86_retpoline_store(code, size), WORD,
				  pc + RETPOLINE_STORE_LENGTH + 1 };
}

/* The call that leads back into an inline retpoline that ends at `end`, or 0. */
static uint64_t find_inline_call(const struct unspool_space *space, const struct mapping *mapping,
				 uint64_t end)
{
	uint8_t bytes[1 + CALL_LENGTH];
	struct reader code = reader_over(
		bytes, space_read_code(space, mapping, end, bytes, sizeof(bytes)), false);
	uint64_t call = end + READER_MATCH(&code, 0xcc);
	int64_t distance = READER_MATCH(&code, 0xe8) ? reader_signed(&code, 4) : 0;

	return distance < 0 && distance > -DECODE_WINDOW ? call : 0;
}

/*
 * A retpoline that was jumped to does not know whether its function still has a frame, as it has
 * for a computed goto. But the frame is as its target expects, so the rule there serves.
 */
static bool leave_retpoline(struct attempt *attempt)
{
	const struct frame *frame = attempt->callee;
	const struct unspool_space *space = attempt->cursor->snapshot->space;
	const struct mapping *mapping = space_find(space, frame->pc);
	struct position position = find_position(space, mapping, frame->pc);
	uint64_t call = find_inline_call(space, mapping, position.end);
	struct site next;

	if (position.target == NO_REGISTER ||
	    (!call && !(frame->known & REGISTER_BIT(position.target))))
		return attempt_fail(attempt, UNSPOOL_STOP_NO_RULE);
	next = site_find(attempt->cursor->finder, space, call ?: frame->registers[position.target],
			 false);
	if (!next.rule || next.leave)
		return attempt_fail(attempt, UNSPOOL_STOP_NO_RULE);
	return attempt_rule_from(attempt, next.rule,
				 frame->registers[RSP] + position.pushed + (call ? WORD : 0));
}

static void examine(const struct site_query *query, struct site *site)
{
	uint8_t code[CODE_PEEK];
	struct rule rule;

	/* The audit hands every function with a thunk over to analysis. */
	if (query->is_return_address || !query->mapping->image || !site->rule ||
	    site->rule->source != SOURCE_ANALYSIS)
		return;
	if (find_position(query->space, query->mapping, query->pc).target != NO_REGISTER) {
		site->leave = leave_retpoline;
	} else if (x86_return_thunk_end(code, space_read_code(query->space, query->mapping,
							      query->pc, code, sizeof(code)))) {
		rule_init_entry(&rule, query->space->arch);
		rule.cfa.offset += WORD;
		site->rule = rule_set_intern(&query->finder->rules, &rule);
	}
}

const struct runtime runtime_retpoline = { &arch_x86_64, .examine = examine };
