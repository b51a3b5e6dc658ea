#include "profiler/pipeline/rewalk.h"

/* A walker for each version, so that neither evicts the other's rules or frames. */
struct rewalker {
	struct unspool_walker *before;
	struct unspool_walker *after;
};

struct rewalker *rewalker_new(enum unspool_method method)
{
	struct unspool_walker_options options = { .size = sizeof(options), .method = method };
	struct rewalker *rewalker = g_new(struct rewalker, 1);

	if (unspool_walker_create(&options, &rewalker->before) ||
	    unspool_walker_create(&options, &rewalker->after))
		g_error("out of memory");
	return rewalker;
}

void rewalker_free(struct rewalker *rewalker)
{
	unspool_walker_destroy(rewalker->before);
	unspool_walker_destroy(rewalker->after);
	g_free(rewalker);
}

static struct unspool_stack walk_with(struct unspool_walker *walker,
				      const struct unspool_snapshot *snapshot, uint64_t time,
				      bool is_before)
{
	struct unspool_stack stack;

	code_view.first = code_view.last = time;
	code_view.is_before = is_before;
	if (unspool_walk(walker, snapshot, 1, &stack))
		g_error("out of memory");
	code_view.is_before = false;
	return stack;
}

bool code_misfits(const struct unspool_stack *stack)
{
	return stack->stop == UNSPOOL_STOP_BAD_FRAME || stack->stop == UNSPOOL_STOP_NO_RULE;
}

bool rewalk(struct rewalker *rewalker, const struct unspool_snapshot *snapshot, uint64_t time,
	    struct unspool_stack *ret)
{
	struct unspool_stack before;
	uint32_t common = 0;

	code_view.saw_change = false;
	*ret = walk_with(rewalker->after, snapshot, time, false);
	if (!code_view.saw_change)
		return false;
	before = walk_with(rewalker->before, snapshot, time, true);
	while (common < MIN(before.frame_count, ret->frame_count) &&
	       before.frames[common] == ret->frames[common])
		common++;
	if (code_misfits(&before) != code_misfits(ret)) {
		*ret = code_misfits(ret) ? before : *ret;
		return false;
	}
	if (common == before.frame_count && common == ret->frame_count && before.stop == ret->stop)
		return false;
	ret->frame_count = common;
	ret->stop = UNSPOOL_STOP_NO_RULE;
	return !code_misfits(&before);
}
