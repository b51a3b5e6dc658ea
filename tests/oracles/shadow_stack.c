#include "tests/oracles/shadow_stack.h"

#define frame_at(stack, index) (&g_array_index(stack, struct shadow_frame, index))

ShadowStack *shadow_new(void)
{
	return g_array_new(false, false, sizeof(struct shadow_frame));
}

void shadow_push(ShadowStack *stack, uint64_t address, uint64_t sp, bool is_interrupted)
{
	struct shadow_frame frame = { address, sp, is_interrupted };

	g_array_append_val(stack, frame);
}

void shadow_come_back(ShadowStack *stack, uint64_t pc, uint64_t sp)
{
	/* A function that has popped its return address, to keep it elsewhere, has no frame left.
	 */
	for (bool has_arrived = false;
	     stack->len && frame_at(stack, stack->len - 1)->sp <= sp && !has_arrived;
	     g_array_set_size(stack, stack->len - 1))
		has_arrived = frame_at(stack, stack->len - 1)->address + 1 == pc &&
			      frame_at(stack, stack->len - 1)->sp == sp;
}

void shadow_end_signal(ShadowStack *stack)
{
	for (bool found = false; stack->len && !found; g_array_set_size(stack, stack->len - 1))
		found = frame_at(stack, stack->len - 1)->is_interrupted;
}

size_t shadow_matching(const ShadowStack *stack, size_t depth, const uint64_t *callers,
		       size_t count)
{
	size_t matching = 0;

	while (matching < MIN(depth, count) &&
	       frame_at(stack, depth - 1 - matching)->address == callers[matching])
		matching++;
	return matching;
}
