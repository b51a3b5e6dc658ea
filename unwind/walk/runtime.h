/*
 * How the walk learns of frames that no rule describes: those of a JIT compiler, a scheduler that
 * switches stacks, or an unwinder in the middle of a throw. Each runtime has a folder in runtimes/.
 */
#pragma once

#include "unwind/walk/attempt.h"

/* Code on both sides of an address. */
struct code_window {
	const uint8_t *here;
	size_t before;
	size_t after;
};

/* An address that a walk has reached. */
struct site_query {
	struct site_finder *finder;
	const struct unspool_space *space;
	const struct mapping *mapping;
	uint64_t pc;
	bool is_return_address;
	/* NULL, or room for a rule that is not interned. */
	struct rule *scratch;
};

/* A prologue that was recognised in JIT code. */
struct prologue {
	size_t length;
	/* The rule of the code after it. */
	struct rule body;
	/*
	 * It ends by calling a routine that builds the frame, as V8's baseline code does. Until
	 * that returns, there is no frame.
	 */
	bool ends_in_call;
};

/* Any function may be NULL. */
struct runtime {
	/* NULL if it serves every architecture. */
	const struct unspool_arch *arch;

	/* Sees each site once its rule is found. It may replace the rule, and may set `leave`. */
	void (*examine)(const struct site_query *query, struct site *site);
	/* Whether the JIT code begins with one of this runtime's prologues. */
	bool (*match_prologue)(const uint8_t *code, size_t size, struct prologue *ret);
	/*
	 * Whether the code is this runtime's generated interpreter, and if so, the rule there.
	 * `is_resume_point` asks about a return address that follows no call, because the
	 * interpreter pushed it and then jumped.
	 */
	bool (*match_interpreter)(const struct code_window *code, bool is_resume_point,
				  struct rule *ret);
	/* The step out of a frame that `match_interpreter` has matched. */
	leave_function *leave_interpreter;
	/* The last resort for code in an image, once its rule and frame pointer have failed. */
	leave_function *guess;
};

/* In runtimes/runtimes.c. It ends with NULL. */
extern const struct runtime *const runtimes[];

/* Each of these asks the runtimes of the architecture in turn. */

void runtimes_examine(const struct site_query *query, struct site *site);
/* Also matches the ABI's own prologue. */
bool runtimes_match_prologue(const struct unspool_arch *arch, const uint8_t *code, size_t size,
			     struct prologue *ret);
bool runtimes_match_interpreter(const struct site_query *query, const struct code_window *code,
				bool is_resume_point, struct site *ret);
bool runtimes_guess(struct attempt *attempt);
