/*
 * The batch walk. Each snapshot runs in a lane that tracks only sp and fp. The lanes take one step
 * each in turn, so that one's cache misses overlap with the work of the others. When a packed rule
 * is not enough, the lane hands its frame to the full-register cursor, and takes over again when it
 * can.
 *
 * Functions that take a `mask` are compiled twice: with a constant 0 where calls push the return
 * address, and with the walker's `address_mask` where they put it in a link register.
 */
#include "unwind/base/reader.h"
#include "unwind/walk/walker.h"

/* How many snapshots ahead of the next one to start are prefetched. */
#define STARTS_AHEAD 16
/* In bytes, for a snapshot that is walked alone. */
#define STACK_AHEAD 1024
#define CACHE_LINE 64
#define WORD 8
#define INLINE static inline __attribute__((always_inline))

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

INLINE uint64_t pc_of(const struct lane *lane, uint64_t mask)
{
	return mask ? load_word(copy_of(lane, lane->sp - lane->pc_distance)) & mask
		    : load_word(copy_of(lane, lane->sp - WORD));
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
INLINE bool step(struct lane *lane, const struct packed_rule *rule, uint64_t mask)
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
	if (mask) {
		copy -= lane->pc_distance = rule->return_distance;
		__builtin_prefetch(copy);
		lane->fp_slot = rule->kind == PACKED_WITH_FP ? copy - WORD : fp_slot;
	} else {
		__builtin_prefetch(copy - WORD);
		__builtin_prefetch(copy - 2 * WORD);
		lane->fp_slot = rule->fp_offset ? copy + rule->fp_offset : fp_slot;
	}
	lane->sp = cfa;
	return true;
}

/* 0 if the architecture has no link register. */
static inline uint64_t address_mask_of(const struct unspool_space *space)
{
	unsigned bits = space->options.address_bits ?: space->arch->address_bits;

	if (space->arch->call_push)
		return 0;
	return bits && bits < 64 ? (UINT64_C(1) << bits) - 1 : UINT64_MAX;
}

/* Lanes need 8-byte words in the host's byte order. */
INLINE bool fits_lanes(const struct unspool_walker *walker, const struct unspool_space *space,
		       uint64_t mask)
{
	const struct unspool_arch *arch = space->arch;

	return !walker->finder.options.no_rule_cache && arch->big_endian == HOST_BIG_ENDIAN &&
	       (mask ? arch->word_size == WORD && address_mask_of(space) == mask
		     : arch->call_push == WORD);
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
	uint64_t mask = walker->address_mask, distance = mask ? sp - frame->pc_slot : WORD;
	const struct unspool_range *range =
		snapshot_range(cursor->snapshot, sp - distance, distance);

	lane->pc_distance = (uint32_t)distance;
	if (!range || distance < WORD || distance > UINT16_MAX || !frame->is_caller ||
	    frame->fp_is_suspect || frame->has_switched_stack || frame->site.is_generated ||
	    frame->site.code || frame->site.kind != SITE_ORDINARY ||
	    !(frame->known & REGISTER_BIT(arch->fp)) || !enter_range(lane, range, sp) ||
	    pc_of(lane, mask) != frame->pc)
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

/* The step that the tight loop could not take. */
INLINE bool step_slowly(struct unspool_walker *walker, struct lane *lane, uint64_t mask)
{
	uint64_t pc = pc_of(lane, mask);
	const struct cache_entry *entry =
		rule_cache_probe(&walker->caller_rules, pc + lane->version);

	if (!entry->key)
		entry = walker_cache_rule(walker, walker->snapshots[lane->index].space, pc, true);
	if (lane->out == lane->out_end && !make_room(walker, lane))
		return false;
	if (entry && entry->rule.kind == PACKED_ROOT) {
		*lane->out++ = pc - 1;
		finish(walker, lane, UNSPOOL_STOP_WHOLE);
		return false;
	}
	if (!entry || !step(lane, &entry->rule, mask))
		return hand_to_cursor(walker, lane, pc);
	*lane->out++ = pc - 1;
	return true;
}

/*
 * With a link register, the first frame needs more care. Its return address may be in no slot, and
 * Go saves fp below the stack pointer, where the snapshot may not reach.
 */
static bool leave_first_frame(struct unspool_walker *walker, struct lane *lane,
			      const struct packed_rule *rule)
{
	const struct unspool_snapshot *snapshot = &walker->snapshots[lane->index];
	uint8_t link = snapshot->space->arch->link;
	uint64_t mask = walker->address_mask, sp = lane->sp, pc = snapshot->registers[link] & mask;
	const void *fp_slot = lane->fp_slot;
	const struct cache_entry *entry;

	if (!step(lane, rule, mask))
		return false;
	if (!lane->pc_distance) {
		if (!(snapshot->known_registers & REGISTER_BIT(link)))
			return false;
		entry = rule_cache_probe(&walker->caller_rules, pc + lane->version);
		if (!entry->key)
			entry = walker_cache_rule(walker, snapshot->space, pc, true);
		if (!entry || !step(lane, &entry->rule, mask))
			return false;
		*lane->out++ = pc - 1;
	}
	if (lane->sp - lane->pc_distance == sp)
		lane->fp_slot = fp_slot;
	return true;
}

INLINE bool start(struct unspool_walker *walker, struct lane *lane, size_t index, uint64_t mask)
{
	const struct unspool_snapshot *snapshot = &walker->snapshots[index];
	const struct unspool_space *space = snapshot->space;
	const struct unspool_arch *arch = space->arch;
	uint64_t needed = REGISTER_BIT(arch->sp) | REGISTER_BIT(arch->fp);
	const struct cache_entry *entry;

	lane->index = (uint32_t)index;
	lane->version = space->version;
	if (!fits_lanes(walker, space, mask))
		return walk_by_cursor(walker, lane, false);
	if ((snapshot->known_registers & needed) != needed || !snapshot->range_count ||
	    !enter_range(lane, snapshot->ranges, snapshot->registers[arch->sp]))
		return walk_by_cursor(walker, lane, true);

	entry = rule_cache_probe(&walker->leaf_rules, site_key(space, snapshot->pc, false));
	if (!entry->key)
		entry = walker_cache_rule(walker, space, snapshot->pc, false);
	lane->fp_slot = &snapshot->registers[arch->fp];
	if (!entry || (!mask && !step(lane, &entry->rule, 0)))
		return walk_by_cursor(walker, lane, true);
	rewind_output(walker, lane);
	*lane->out++ = snapshot->pc;
	return !mask || leave_first_frame(walker, lane, &entry->rule) ||
	       walk_by_cursor(walker, lane, true);
}

/*
 * Prefetches what `start` will read. It must be inlined, because gcc drops a call to a function
 * that only prefetches.
 */
INLINE void prefetch_start(const struct unspool_walker *walker, size_t index)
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
INLINE bool refill(struct unspool_walker *walker, struct lane *lane, uint64_t mask)
{
	while (walker->started < walker->count) {
		prefetch_start(walker, walker->started + STARTS_AHEAD);
		if (start(walker, lane, walker->started++, mask))
			return true;
	}
	return false;
}

/* Steps lanes in turn, from `lane` on. Returns the first that needs more than a cached rule. */
INLINE struct lane *run_lanes(const struct rule_cache *cache, struct lane *first, struct lane *end,
			      struct lane *lane, uint64_t mask)
{
	struct cache_entry *entries = cache->entries;
	size_t last_entry = cache->mask;

	for (;; lane = first) {
		do {
			uint64_t pc = pc_of(lane, mask);
			uint64_t key = pc + lane->version;
			const struct cache_entry *entry = rule_cache_home(entries, last_entry, key);
			uint64_t *out = lane->out;

			if (__builtin_expect(entry->key != key, false)) {
				entry = rule_cache_probe(cache, key);
				if (!entry->key)
					return lane;
			}
			if (__builtin_expect(out == lane->out_end, false) ||
			    !step(lane, &entry->rule, mask))
				return lane;
			lane->out = out + 1;
			*out = pc - 1;
		} while (++lane < end);
	}
}

/* These are not inlined, so that the loop has all the registers to itself. */

static __attribute__((noinline)) struct lane *run_pushing_lanes(const struct rule_cache *cache,
								struct lane *first,
								struct lane *end, struct lane *lane)
{
	return run_lanes(cache, first, end, lane, 0);
}

static __attribute__((noinline)) struct lane *run_linking_lanes(const struct rule_cache *cache,
								struct lane *first,
								struct lane *end, struct lane *lane,
								uint64_t mask)
{
	if (!mask)
		__builtin_unreachable();
	return run_lanes(cache, first, end, lane, mask);
}

/* Prefetches the lane's copy from `*fetched` up to that many bytes above its stack pointer. */
INLINE void prefetch_stack(const struct lane *lane, uint64_t *fetched)
{
	uint64_t end = MIN(lane->sp + STACK_AHEAD, lane->range_end);

	for (*fetched = MAX(*fetched, lane->sp - WORD); *fetched < end; *fetched += CACHE_LINE)
		__builtin_prefetch(copy_of(lane, *fetched));
}

/* As run_lanes for one lane, which is kept in registers. */
INLINE void run_alone(const struct rule_cache *cache, struct lane *lane, uint64_t *fetched,
		      uint64_t mask)
{
	struct lane own = *lane;

	while (own.out != own.out_end) {
		uint64_t pc = pc_of(&own, mask);
		const struct cache_entry *entry = rule_cache_probe(cache, pc + own.version);

		if (!entry->key || !step(&own, &entry->rule, mask))
			break;
		*own.out++ = pc - 1;
		prefetch_stack(&own, fetched);
	}
	*lane = own;
}

/* With no other snapshot to work on, the stack is fetched ahead of the walk, needed or not. */
INLINE void walk_alone(struct unspool_walker *walker, uint64_t mask)
{
	const struct unspool_snapshot *snapshot = walker->snapshots;
	struct lane *lane = walker->lanes;
	uint64_t fetched = 0;

	prefetch_start(walker, 0);
	if (snapshot->range_count && enter_range(lane, snapshot->ranges, snapshot->ranges->address))
		prefetch_stack(lane, &fetched);
	for (bool goes_on = start(walker, lane, 0, mask); goes_on;
	     goes_on = step_slowly(walker, lane, mask))
		run_alone(&walker->caller_rules, lane, &fetched, mask);
}

INLINE void walk_batch(struct unspool_walker *walker, uint64_t mask)
{
	struct lane *first = walker->lanes, *end = first, *lane = first;

	if (walker->count == 1) {
		walk_alone(walker, mask);
		return;
	}
	walker->started = 0;
	for (size_t index = 0; index < STARTS_AHEAD; index++)
		prefetch_start(walker, index);
	while (end < first + LANE_COUNT && refill(walker, end, mask))
		end++;
	while (end > first) {
		lane = mask ? run_linking_lanes(&walker->caller_rules, first, end, lane, mask)
			    : run_pushing_lanes(&walker->caller_rules, first, end, lane);
		if (step_slowly(walker, lane, mask) || refill(walker, lane, mask))
			lane++;
		else
			*lane = *--end;
		if (lane >= end)
			lane = first;
	}
}

void lanes_walk_batch(struct unspool_walker *walker)
{
	walker->address_mask = walker->count ? address_mask_of(walker->snapshots->space) : 0;
	if (walker->address_mask)
		walk_batch(walker, walker->address_mask);
	else
		walk_batch(walker, 0);
}
