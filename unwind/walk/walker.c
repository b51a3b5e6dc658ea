#include "unwind/walk/walker.h"

#include <string.h>

#include "unwind/base/sized.h"
#include "unwind/image/image.h"

#define FIRST_CAPACITY 16

/* A key for `image_rules`, or 0 if the rule may depend on more than the image. */
static uint64_t image_key(struct unspool_walker *walker, const struct unspool_space *space,
			  uint64_t pc, bool is_return)
{
	const struct mapping *mapping;

	walker->first_version = walker->first_version ?: space->version;
	if (space->version == walker->first_version || space->tables.count ||
	    space->options.is_special_frame)
		return 0;
	mapping = space_find(space, pc);
	if (!mapping || !mapping->image || pc - mapping->start < CODE_PEEK)
		return 0;
	return pc - mapping->bias +
	       (is_return ? mapping->image->version : -mapping->image->version);
}

const struct cache_entry *walker_cache_rule(struct unspool_walker *walker,
					    const struct unspool_space *space, uint64_t pc,
					    bool is_return)
{
	struct rule_cache *cache = is_return ? &walker->caller_rules : &walker->leaf_rules;
	uint64_t shared_key = image_key(walker, space, pc, is_return);
	const struct cache_entry *shared = rule_cache_probe(&walker->image_rules, shared_key);
	struct packed_rule packed;
	struct rule scratch;
	struct site site;

	if (shared->key)
		return rule_cache_add(cache, site_key(space, pc, is_return), shared->rule);
	site = site_find_in_image(&walker->finder, space, pc, is_return, &scratch);
	/* A new mapping can fill a gap with no change of the space's version. */
	if (site.kind == SITE_UNMAPPED || site.kind == SITE_SPECIAL)
		return NULL;
	packed = rule_pack(site.kind == SITE_ORDINARY && !site.leave && !site.code ? site.rule
										   : NULL,
			   space->arch, is_return);
	if (shared_key && packed.kind != PACKED_COMPLEX && !site.is_patched)
		rule_cache_add(&walker->image_rules, shared_key, packed);
	return rule_cache_add(cache, site_key(space, pc, is_return), packed);
}

static bool reserve_buffers(struct unspool_walker *walker, size_t count)
{
	if (!vector_reserve(&walker->buffers, count) ||
	    !vector_reserve(&walker->restored_fps, count))
		return false;
	for (; walker->buffers.count < count; walker->buffers.count++) {
		struct frame_buffer *buffer = &walker->buffers.items[walker->buffers.count];

		*buffer = (struct frame_buffer){ 0 };
		if (!vector_reserve(&buffer->frames, FIRST_CAPACITY))
			return false;
	}
	return true;
}

enum unspool_error unspool_walk(struct unspool_walker *walker,
				const struct unspool_snapshot *snapshots, size_t count,
				struct unspool_stack *stacks)
{
	if (count > UINT32_MAX || !reserve_buffers(walker, count))
		return UNSPOOL_ERROR_NO_MEMORY;
	walker->snapshots = snapshots;
	walker->stacks = stacks;
	walker->count = count;
	walker->out_of_memory = false;
	walker->finder.call++;
	lanes_walk_batch(walker);
	/* A file was rewritten, so any new rule may have come from the wrong bytes. */
	if (!site_finder_verify(&walker->finder)) {
		rule_cache_empty(&walker->caller_rules);
		rule_cache_empty(&walker->leaf_rules);
		rule_cache_empty(&walker->image_rules);
		walker->finder.blocks->is_wary = true;
		lanes_walk_batch(walker);
		walker->finder.blocks->is_wary = false;
	}
	return walker->out_of_memory ? UNSPOOL_ERROR_NO_MEMORY : UNSPOOL_OK;
}

void unspool_check_chain(struct unspool_walker *walker, const struct unspool_space *space,
			 struct unspool_stack *stack)
{
	struct code_blocks *blocks = walker->finder.blocks;

	walker->finder.call++;
	if (blocks)
		blocks->is_wary = true;
	stack->stop = stack->frame_count ? UNSPOOL_STOP_NO_RULE : UNSPOOL_STOP_NO_USER_STACK;
	for (uint32_t i = 0; i < stack->frame_count; i++) {
		struct site site =
			site_find(&walker->finder, space, stack->frames[i] + (i > 0), i > 0);

		if (site.kind == SITE_UNMAPPED || site.kind == SITE_IMPOSSIBLE) {
			stack->frame_count = MAX(i, 1);
			stack->stop = i ? UNSPOOL_STOP_BAD_FRAME : UNSPOOL_STOP_NO_MAPPING;
		} else if (site.kind == SITE_FIBER_END || (site.rule && rule_is_root(site.rule))) {
			stack->frame_count = i + 1;
			stack->stop = UNSPOOL_STOP_WHOLE;
		}
	}
	if (blocks)
		blocks->is_wary = false;
}

enum unspool_error unspool_walker_create(const struct unspool_walker_options *options,
					 struct unspool_walker **ret)
{
	struct unspool_walker_options given;
	struct unspool_walker *walker;

	sized_read(&given, sizeof(given), options);
	if (given.method > UNSPOOL_METHOD_FRAME_POINTER)
		return UNSPOOL_ERROR_INVALID_ARGUMENT;
	given.no_rule_cache |= given.no_profile_cache;
	walker = calloc(1, sizeof(*walker));
	if (!walker || !rule_cache_init(&walker->caller_rules) ||
	    !rule_cache_init(&walker->leaf_rules) || !rule_cache_init(&walker->image_rules) ||
	    (!given.no_profile_cache &&
	     !(walker->finder.blocks = calloc(1, sizeof(struct code_blocks))))) {
		unspool_walker_destroy(walker);
		return UNSPOOL_ERROR_NO_MEMORY;
	}
	walker->finder.options = given;
	*ret = walker;
	return UNSPOOL_OK;
}

void unspool_walker_destroy(struct unspool_walker *walker)
{
	if (!walker)
		return;
	for (size_t i = 0; i < walker->buffers.count; i++)
		free(walker->buffers.items[i].frames.items);
	free(walker->buffers.items);
	free(walker->restored_fps.items);
	rule_cache_clear(&walker->caller_rules);
	rule_cache_clear(&walker->leaf_rules);
	rule_cache_clear(&walker->image_rules);
	site_finder_clear(&walker->finder);
	free(walker);
}
