/* The true stack of a single-stepped thread, kept from its calls, returns and signals alone. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct shadow_frame {
	/* As a walk should give it. */
	uint64_t address;
	/* The frame's stack pointer once its callee has gone. */
	uint64_t sp;
	/* It was interrupted, and so the next frame is a signal trampoline. */
	bool is_interrupted;
};

/* Callers, outermost first. */
typedef GArray ShadowStack;

ShadowStack *shadow_new(void);
void shadow_push(ShadowStack *stack, uint64_t address, uint64_t sp, bool is_interrupted);
/* After a return or a jump: drops the frames that control has come back to or gone past. */
void shadow_come_back(ShadowStack *stack, uint64_t pc, uint64_t sp);
/* After sigreturn. */
void shadow_end_signal(ShadowStack *stack);

/* How many of `callers`, innermost first, match the stack's first `depth` frames from the top. */
size_t shadow_matching(const ShadowStack *stack, size_t depth, const uint64_t *callers,
		       size_t count);
