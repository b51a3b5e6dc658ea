/*
 * The batch walk. Each snapshot runs in a lane that tracks only sp and fp. The lanes take one step
 * each in turn, so that one's cache misses overlap with the work of the others. When a packed rule
 * is not enough, the lane hands its frame to the full-register cursor, and takes over again when it
 * can.
 */
#include "unwind/base/reader.h"
#include "unwind/base/sized.h"
#include "unwind/image/image.h"
#include "unwind/walk/cursor.h"
#include "unwind/walk/rule_cache.h"

#define LANE_COUNT 28
/* How many snapshots ahead of the next one to start are prefetched. */
#define STARTS_AHEAD 16
/* In bytes, for a snapshot that is walked alone. */
#define STACK_AHEAD 1024
#define CACHE_LINE 64
#define WORD 8
#define FIRST_CAPACITY 16

struct frame_buffer {
	VECTOR(uint64_t) frames;
};

/* One walk in progress. It is always at a caller's frame, whose pc is the word just below `sp`. */
struct lane {
	uint64_t sp;
	/* Points at the frame's fp, which is not loaded until a rule needs it. Most never do. */
	const void *fp_slot;
	/* Add this to an address in the current range to get that of the snapshot's copy. */
	uintptr_t to_copy;
	uint64_t range_end;
	/* The space's version, for cache keys. */
	uint64_t version;
	uint64_t *out;
	uint64_t *out_end;
	/* The snapshot's place in the batch. */
	size_t index;
};

struct unspool_walker {
	struct lane lanes[LANE_COUNT];
	/*
	 * Rules for return addresses, and for the sampled pcs of innermost frames. Those pcs are
	 * many and seldom repeat, so in one cache they would crowd out the return addresses.
	 */
	struct rule_cache caller_rules;
	struct rule_cache leaf_rules;
	/*
	 * Rules by image and ELF address, so that a new process need not find them again. It is
	 * filled only once the walker has met a second space.
	 */
	struct rule_cache image_rules;
	uint64_t first_version;
	/* Both have an item for each snapshot of a batch. */
	VECTOR(struct frame_buffer) buffers;
	/* What `fp_slot` points at when the cursor has handed a frame back. */
	VECTOR(uint64_t) restored_fps;

	/* The batch under way. */
	const struct unspool_snapshot *snapshots;
	struct unspool_stack *stacks;
	size_t count;
	size_t started;
	bool out_of_memory;

	struct site_finder finder;
};

static inline uint64_t load_word(const void *address)
{
	uint64_t word;

	memcpy(&word, address, sizeof(word));
	return word;
}

static inline const void *copy_of(const struct lane *lane, uint64_t address)
{
	return (const void *)(uintptr_t)(address + lane->to_copy);
}

static void finish(struct unspool_walker *walker, const struct lane *lane, enum unspool_stop stop)
{
	const uint64_t *frames = walker->buffers.items[lane->index].frames.items;

	walker->stacks[lane->index] =
		(struct unspool_stack){ frames, (uint32_t)(lane->out - frames), stop, lane->sp };
}

static bool make_room(struct unspool_walker *walker, struct lane *lane)
{
	struct frame_buffer *buffer = &walker->buffers.items[lane->index];
	size_t used = (size_t)(lane->out - buffer->frames.items);

	if (!vector_reserve(&buffer->frames, used + 1)) {
		walker->out_of_memory = true;
		finish(walker, lane, UNSPOOL_STOP_NO_RULE);
		return false;
	}
	lane->out = buffer->frames.items + used;
	lane->out_end = buffer->frames.items + buffer->frames.capacity;
	return true;
}

static bool append(struct unspool_walker *walker, struct lane *lane, uint64_t frame)
{
	if (lane->out == lane->out_end && !make_room(walker, lane))
		return false;
	*lane->out++ = frame;
	return true;
}

static void rewind_output(struct unspool_walker *walker, struct lane *lane)
{
	const struct frame_buffer *buffer = &walker->buffers.items[lane->index];

	lane->out = buffer->frames.items;
	lane->out_end = lane->out + buffer->frames.capacity;
}

/* Applies a packed rule, unless that leaves the range or goes down the stack. */
static inline bool step(struct lane *lane, const struct packed_rule *rule)
{
	uint64_t sp = lane->sp;
	const void *fp_slot = lane->fp_slot;
	uint64_t base = load_word(rule->from_fp ? fp_slot : &lane->sp);
	uint64_t cfa = base + rule->cfa_offset;
	const char *copy;

	/* The signed comparison also rejects a base so high that the sum would wrap. */
	if (__builtin_expect((int64_t)base < (int64_t)sp || cfa > lane->range_end, false))
		return false;
	copy = copy_of(lane, cfa);
	__builtin_prefetch(copy - WORD);
	__builtin_prefetch(copy - 2 * WORD);
	lane->fp_slot = rule->fp_offset ? copy + rule->fp_offset : fp_slot;
	lane->sp = cfa;
	return true;
}

/* Lanes need calls that push an 8-byte return address, in the host's byte order. */
static bool fits_lanes(const struct unspool_walker *walker, const struct unspool_arch *arch)
{
	return !walker->finder.options.no_rule_cache && arch->call_push == WORD &&
	       arch->big_endian == HOST_BIG_ENDIAN;
}

static inline bool enter_range(struct lane *lane, const struct unspool_range *range, uint64_t sp)
{
	lane->sp = sp;
	lane->to_copy = (uintptr_t)range->bytes - (uintptr_t)range->address;
	lane->range_end = range->address + MIN(range->size, MAX_PACKED_RANGE);
	return sp >= range->address && sp <= lane->range_end && lane->range_end <= INT64_MAX;
}

/* Hands the cursor's frame back to the lane, if the lane can take it from there. */
static bool resume(struct unspool_walker *walker, struct lane *lane, const struct cursor *cursor)
{
	const struct unspool_arch *arch = cursor->snapshot->space->arch;
	const struct frame *frame = &cursor->frame;
	uint64_t sp = frame->registers[arch->sp];
	const struct unspool_range *range = snapshot_range(cursor->snapshot, sp - WORD, WORD);

	if (!range || !frame->is_caller || frame->fp_is_suspect || frame->has_switched_stack ||
	    frame->site.is_generated || frame->site.code || frame->site.kind != SITE_ORDINARY ||
	    !(frame->known & REGISTER_BIT(arch->fp)) || !enter_range(lane, range, sp) ||
	    load_word(copy_of(lane, sp - WORD)) != frame->pc)
		return false;
	walker->restored_fps.items[lane->index] = frame->registers[arch->fp];
	lane->fp_slot = &walker->restored_fps.items[lane->index];
	return true;
}

/*
 * How the cursor's turn ended: the walk is over, the lane has it back, or it must be redone from
 * the first frame with the cursor alone.
 */
enum handover { HANDOVER_FINISHED, HANDOVER_RESUMED, HANDOVER_NEEDS_REGISTERS };

/*
 * Steps until the walk ends or, with `may_resume`, until the lane can take over. Only with
 * `may_resume` can the cursor lack registers that the lane did not track.
 */
static enum handover run_cursor(struct unspool_walker *walker, struct lane *lane,
				struct cursor *cursor, bool may_resume)
{
	size_t limit = snapshot_most_frames(cursor->snapshot);

	for (;;) {
		uint64_t address = cursor_frame_address(cursor);
		bool stepped;

		lane->sp = cursor->frame.registers[cursor->snapshot->space->arch->sp];
		if ((size_t)(lane->out - walker->buffers.items[lane->index].frames.items) >=
		    limit) {
			/*
			 * Lanes do not check the limit. Redo the walk, so that it is cut at the
			 * same frame as without them.
			 */
			if (may_resume)
				return HANDOVER_NEEDS_REGISTERS;
			finish(walker, lane, UNSPOOL_STOP_BAD_FRAME);
			return HANDOVER_FINISHED;
		}
		stepped = cursor_step(cursor);
		if ((cursor->label && !append(walker, lane, UNSPOOL_LABEL_BASE + cursor->label)) ||
		    !append(walker, lane, address))
			return HANDOVER_FINISHED;
		if (may_resume && cursor->missed_register)
			return HANDOVER_NEEDS_REGISTERS;
		if (!stepped) {
			finish(walker, lane, cursor->stop);
			return HANDOVER_FINISHED;
		}
		if (may_resume && resume(walker, lane, cursor))
			return HANDOVER_RESUMED;
	}
}

/* walk_by_cursor, hand_to_cursor, step_slowly and start return whether the lane goes on. */

/* Walks from the snapshot's first frame, with all of its registers. */
static bool walk_by_cursor(struct unspool_walker *walker, struct lane *lane, bool may_resume)
{
	enum handover handover;
	struct cursor cursor;

	do {
		rewind_output(walker, lane);
		if (!cursor_init(&cursor, &walker->finder, &walker->snapshots[lane->index])) {
			lane->sp = 0;
			finish(walker, lane, cursor.stop);
			return false;
		}
		handover = run_cursor(walker, lane, &cursor, may_resume);
		may_resume = false;
	} while (handover == HANDOVER_NEEDS_REGISTERS);
	return handover == HANDOVER_RESUMED;
}

/* Goes on from the lane's frame, with only sp and fp. */
static bool hand_to_cursor(struct unspool_walker *walker, struct lane *lane, uint64_t pc)
{
	const struct unspool_snapshot *snapshot = &walker->snapshots[lane->index];
	const struct unspool_arch *arch = snapshot->space->arch;
	struct cursor cursor = { .finder = &walker->finder, .snapshot = snapshot };
	struct frame *frame = &cursor.frame;
	enum handover handover = HANDOVER_NEEDS_REGISTERS;

	frame->pc = pc;
	frame->is_caller = true;
	frame->registers[arch->sp] = lane->sp;
	frame->registers[arch->fp] = load_word(lane->fp_slot);
	frame->known = REGISTER_BIT(arch->sp) | REGISTER_BIT(arch->fp);
	frame->site = site_find(&walker->finder, snapshot->space, pc, true);
	/*
	 * Whether a site of another kind is believed depends on the rule that led to it, which the
	 * lane has not kept. The walk is redone then.
	 */
	if (frame->site.kind == SITE_ORDINARY || frame->site.kind == SITE_TRAMPOLINE ||
	    frame->site.kind == SITE_FIBER_END)
		handover = run_cursor(walker, lane, &cursor, true);
	if (handover == HANDOVER_NEEDS_REGISTERS)
		return walk_by_cursor(walker, lane, false);
	return handover == HANDOVER_RESUMED;
}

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

static __attribute__((noinline)) const struct cache_entry *
cache_rule(struct unspool_walker *walker, const struct unspool_space *space, uint64_t pc,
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
			   space->arch);
	if (shared_key && packed.kind != PACKED_COMPLEX && !site.is_patched)
		rule_cache_add(&walker->image_rules, shared_key, packed);
	return rule_cache_add(cache, site_key(space, pc, is_return), packed);
}

/* The step that the tight loop could not take. */
static inline bool step_slowly(struct unspool_walker *walker, struct lane *lane)
{
	uint64_t pc = load_word(copy_of(lane, lane->sp - WORD));
	const struct cache_entry *entry =
		rule_cache_probe(&walker->caller_rules, pc + lane->version);

	if (!entry->key)
		entry = cache_rule(walker, walker->snapshots[lane->index].space, pc, true);
	if (lane->out == lane->out_end && !make_room(walker, lane))
		return false;
	if (entry && entry->rule.kind == PACKED_ROOT) {
		*lane->out++ = pc - 1;
		finish(walker, lane, UNSPOOL_STOP_WHOLE);
		return false;
	}
	if (!entry || !step(lane, &entry->rule))
		return hand_to_cursor(walker, lane, pc);
	*lane->out++ = pc - 1;
	return true;
}

static inline bool start(struct unspool_walker *walker, struct lane *lane, size_t index)
{
	const struct unspool_snapshot *snapshot = &walker->snapshots[index];
	const struct unspool_space *space = snapshot->space;
	const struct unspool_arch *arch = space->arch;
	uint64_t needed = REGISTER_BIT(arch->sp) | REGISTER_BIT(arch->fp);
	const struct cache_entry *entry;

	lane->index = index;
	lane->version = space->version;
	if (!fits_lanes(walker, arch))
		return walk_by_cursor(walker, lane, false);
	if ((snapshot->known_registers & needed) != needed || !snapshot->range_count ||
	    !enter_range(lane, snapshot->ranges, snapshot->registers[arch->sp]))
		return walk_by_cursor(walker, lane, true);

	entry = rule_cache_probe(&walker->leaf_rules, site_key(space, snapshot->pc, false));
	if (!entry->key)
		entry = cache_rule(walker, space, snapshot->pc, false);
	lane->fp_slot = &snapshot->registers[arch->fp];
	if (!entry || !step(lane, &entry->rule))
		return walk_by_cursor(walker, lane, true);
	rewind_output(walker, lane);
	*lane->out++ = snapshot->pc;
	return true;
}

/*
 * Prefetches what `start` will read. It must be inlined, because gcc drops a call to a function
 * that only prefetches.
 */
static inline __attribute__((always_inline)) void
prefetch_start(const struct unspool_walker *walker, size_t index)
{
	const struct unspool_snapshot *snapshot;
	uint64_t key;

	if (index >= walker->count || !walker->snapshots[index].registers)
		return;
	snapshot = &walker->snapshots[index];
	key = site_key(snapshot->space, snapshot->pc, false);
	__builtin_prefetch(snapshot->ranges);
	__builtin_prefetch(&snapshot->registers[snapshot->space->arch->sp]);
	__builtin_prefetch(&snapshot->registers[snapshot->space->arch->fp]);
	__builtin_prefetch(
		rule_cache_home(walker->leaf_rules.entries, walker->leaf_rules.mask, key));
}

/* Puts the next snapshot that needs a lane into this one. */
static inline bool refill(struct unspool_walker *walker, struct lane *lane)
{
	while (walker->started < walker->count) {
		prefetch_start(walker, walker->started + STARTS_AHEAD);
		if (start(walker, lane, walker->started++))
			return true;
	}
	return false;
}

/* Steps lanes in turn, from `lane` on. Returns the first that needs more than a cached rule. */
static __attribute__((noinline)) struct lane *
run_lanes(const struct rule_cache *cache, struct lane *first, struct lane *end, struct lane *lane)
{
	struct cache_entry *entries = cache->entries;
	size_t mask = cache->mask;

	for (;; lane = first) {
		do {
			uint64_t pc = load_word(copy_of(lane, lane->sp - WORD));
			uint64_t key = pc + lane->version;
			const struct cache_entry *entry = rule_cache_home(entries, mask, key);
			uint64_t *out = lane->out;

			if (__builtin_expect(entry->key != key, false)) {
				entry = rule_cache_probe(cache, key);
				if (!entry->key)
					return lane;
			}
			if (__builtin_expect(out == lane->out_end, false) ||
			    !step(lane, &entry->rule))
				return lane;
			lane->out = out + 1;
			*out = pc - 1;
		} while (++lane < end);
	}
}

/* Prefetches the lane's copy from `*fetched` up to that many bytes above its stack pointer. */
static inline __attribute__((always_inline)) void prefetch_stack(const struct lane *lane,
								 uint64_t *fetched)
{
	uint64_t end = MIN(lane->sp + STACK_AHEAD, lane->range_end);

	for (*fetched = MAX(*fetched, lane->sp - WORD); *fetched < end; *fetched += CACHE_LINE)
		__builtin_prefetch(copy_of(lane, *fetched));
}

/* As run_lanes for one lane, which is kept in registers. */
static inline void run_alone(const struct rule_cache *cache, struct lane *lane, uint64_t *fetched)
{
	struct lane own = *lane;

	while (own.out != own.out_end) {
		uint64_t pc = load_word(copy_of(&own, own.sp - WORD));
		const struct cache_entry *entry = rule_cache_probe(cache, pc + own.version);

		if (!entry->key || !step(&own, &entry->rule))
			break;
		*own.out++ = pc - 1;
		prefetch_stack(&own, fetched);
	}
	*lane = own;
}

/* With no other snapshot to work on, the stack is fetched ahead of the walk, needed or not. */
static void walk_alone(struct unspool_walker *walker)
{
	const struct unspool_snapshot *snapshot = walker->snapshots;
	struct lane *lane = walker->lanes;
	uint64_t fetched = 0;

	prefetch_start(walker, 0);
	if (snapshot->range_count && enter_range(lane, snapshot->ranges, snapshot->ranges->address))
		prefetch_stack(lane, &fetched);
	for (bool goes_on = start(walker, lane, 0); goes_on; goes_on = step_slowly(walker, lane))
		run_alone(&walker->caller_rules, lane, &fetched);
}

static void walk_batch(struct unspool_walker *walker)
{
	struct lane *first = walker->lanes, *end = first, *lane = first;

	if (walker->count == 1) {
		walk_alone(walker);
		return;
	}
	walker->started = 0;
	for (size_t index = 0; index < STARTS_AHEAD; index++)
		prefetch_start(walker, index);
	while (end < first + LANE_COUNT && refill(walker, end))
		end++;
	while (end > first) {
		lane = run_lanes(&walker->caller_rules, first, end, lane);
		if (step_slowly(walker, lane) || refill(walker, lane))
			lane++;
		else
			*lane = *--end;
		if (lane >= end)
			lane = first;
	}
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
	if (!reserve_buffers(walker, count))
		return UNSPOOL_ERROR_NO_MEMORY;
	walker->snapshots = snapshots;
	walker->stacks = stacks;
	walker->count = count;
	walker->out_of_memory = false;
	walker->finder.call++;
	walk_batch(walker);
	/* A file was rewritten, so any new rule may have come from the wrong bytes. */
	if (!site_finder_verify(&walker->finder)) {
		rule_cache_empty(&walker->caller_rules);
		rule_cache_empty(&walker->leaf_rules);
		rule_cache_empty(&walker->image_rules);
		walker->finder.blocks->is_wary = true;
		walk_batch(walker);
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
