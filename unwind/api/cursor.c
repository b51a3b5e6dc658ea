#include "unwind/api/cursor.h"

#include <inttypes.h>

#include "unwind/base/sized.h"
#include "unwind/image/lookup.h"

struct cursor_cache {
	struct space_cache head;
	struct site_finder finder;
};

static void destroy_cache(struct space_cache *head)
{
	struct cursor_cache *cache = (struct cursor_cache *)head;

	site_finder_clear(&cache->finder);
	pthread_mutex_destroy(&head->lock);
	free(cache);
}

/*
 * The space's cache, or the calling thread's, made on first use. UNSPOOL_CACHING_NONE gets one too,
 * because the finder also holds the decoder and the interned rules.
 */
static struct cursor_cache *cache_for(const struct unspool_space *space)
{
	struct cursor_cache *cache;
	struct space_cache *head;

	pthread_mutex_lock(&space->shared->lock);
	head = space->shared->caches;
	while (head && space->options.caching == UNSPOOL_CACHING_PER_THREAD &&
	       !pthread_equal(head->owner, pthread_self()))
		head = head->next;
	if (!head && (cache = calloc(1, sizeof(*cache)))) {
		head = (struct space_cache *)cache;
		*head = (struct space_cache){ space->shared->caches, pthread_self(),
					      .destroy = destroy_cache };
		pthread_mutex_init(&head->lock, NULL);
		space->shared->caches = head;
	}
	pthread_mutex_unlock(&space->shared->lock);
	return (struct cursor_cache *)head;
}

/* Locks the cache, which cursors with other methods may share, and gives it this one's options. */
static void take_cache(struct unspool_cursor *cursor)
{
	pthread_mutex_lock(&cursor->cache->head.lock);
	cursor->cache->finder.options = (struct unspool_walker_options){
		.method = cursor->options.method,
		.no_profile_cache = cursor->snapshot.space->options.caching == UNSPOOL_CACHING_NONE
	};
}

static void release_cache(struct cursor_cache *cache)
{
	cache->head.hits = cache->finder.hits;
	cache->head.misses = cache->finder.misses;
	pthread_mutex_unlock(&cache->head.lock);
}

enum unspool_error unspool_cursor_reset(struct unspool_cursor *cursor,
					const struct unspool_snapshot *snapshot)
{
	const struct unspool_arch *arch = snapshot->space->arch;

	if (snapshot->space != cursor->snapshot.space ||
	    !(snapshot->known_registers & REGISTER_BIT(arch->sp)))
		return UNSPOOL_ERROR_INVALID_ARGUMENT;
	cursor->snapshot = *snapshot;
	take_cache(cursor);
	cursor_init(&cursor->cursor, &cursor->cache->finder, &cursor->snapshot);
	release_cache(cursor->cache);
	cursor->cursor.saves = &cursor->saves;
	cursor->saves = (struct saves){ .pc.where = UNSPOOL_REGISTER_PC, .wide_known = UINT64_MAX };
	for (uint8_t number = 0; number < MAX_SAVED; number++)
		cursor->saves.of[number].where = arch_column(arch, number);
	cursor->steps_left = snapshot_most_frames(snapshot) - 1;
	cursor->has_all_wide = true;
	cursor->signal_wide = 0;
	return UNSPOOL_OK;
}

enum unspool_error unspool_cursor_create(const struct unspool_snapshot *snapshot,
					 const struct unspool_cursor_options *options,
					 struct unspool_cursor **ret)
{
	struct unspool_cursor *cursor = calloc(1, sizeof(*cursor));
	enum unspool_error error = UNSPOOL_ERROR_NO_MEMORY;

	if (cursor && (cursor->cache = cache_for(snapshot->space))) {
		sized_read(&cursor->options, sizeof(cursor->options), options);
		cursor->snapshot.space = snapshot->space;
		error = cursor->options.method > UNSPOOL_METHOD_FRAME_POINTER
				? UNSPOOL_ERROR_INVALID_ARGUMENT
				: unspool_cursor_reset(cursor, snapshot);
	}
	if (error)
		free(cursor);
	else
		*ret = cursor;
	return error;
}

void unspool_cursor_destroy(struct unspool_cursor *cursor)
{
	free(cursor);
}

/*
 * If the cursor is at a signal trampoline: where the kernel saved the interrupted code's
 * floating-point registers. Otherwise 0.
 */
static uint64_t find_signal_wide(const struct unspool_cursor *cursor)
{
	const struct unspool_arch *arch = cursor->snapshot.space->arch;
	uint64_t base = cursor->cursor.frame.registers[arch->sp];
	uint8_t pointer[8];

	if (cursor->cursor.frame.site.kind != SITE_TRAMPOLINE || !arch->wide.signal_offset)
		return 0;
	if (arch->wide.signal_pointer)
		base = snapshot_read(&cursor->snapshot, base + arch->wide.signal_pointer, pointer,
				     arch->word_size)
			       ? load_unsigned(pointer, arch->word_size, arch->big_endian)
			       : 0;
	return base ? base + arch->wide.signal_offset : 0;
}

/* Updates the registers' places after a step. `signal_wide` is from before that step. */
static void enter_caller(struct unspool_cursor *cursor, const struct saves *saves,
			 uint64_t signal_wide)
{
	const struct wide_registers *wide = &cursor->snapshot.space->arch->wide;

	cursor->saves = *saves;
	cursor->steps_left--;
	cursor->signal_wide = signal_wide;
	cursor->has_all_wide = signal_wide;
	for (uint8_t i = 0; signal_wide && i < wide->callee_saved_count; i++) {
		cursor->saves.of[MAX_REGISTERS + i] = (struct unspool_save){
			UNSPOOL_SAVED_IN_MEMORY,
			signal_wide + (uint64_t)(wide->first_callee_saved + i) * wide->size
		};
		cursor->saves.wide_known = UINT64_MAX;
	}
}

bool unspool_cursor_step(struct unspool_cursor *cursor, enum unspool_stop *stop_ret)
{
	uint64_t signal_wide = find_signal_wide(cursor);
	/*
	 * Applying a rule overwrites this. After a step without one, such as out of a special
	 * frame, no register has a known place.
	 */
	struct saves next = { .pc.kind = UNSPOOL_SAVED_NOWHERE };
	bool stepped;

	for (size_t number = 0; number < MAX_SAVED; number++)
		next.of[number].kind = UNSPOOL_SAVED_NOWHERE;
	cursor->cursor.next_saves = &next;
	cursor->cursor.stop = UNSPOOL_STOP_BAD_FRAME;
	take_cache(cursor);
	stepped = cursor->steps_left && cursor_step(&cursor->cursor);
	release_cache(cursor->cache);
	cursor->cursor.next_saves = NULL;
	if (stepped)
		enter_caller(cursor, &next, signal_wide);
	else if (cursor->cursor.stop != UNSPOOL_STOP_WHOLE)
		space_log(cursor->snapshot.space, UNSPOOL_LOG_WARNING, 0,
			  "stopped at %#" PRIx64 ": %s", cursor->cursor.frame.pc,
			  unspool_stop_text(cursor->cursor.stop));
	if (!stepped && stop_ret)
		*stop_ret = cursor->cursor.stop;
	return stepped;
}

uint64_t unspool_cursor_address(const struct unspool_cursor *cursor)
{
	return cursor_frame_address(&cursor->cursor);
}

uint32_t unspool_cursor_last_label(const struct unspool_cursor *cursor)
{
	return cursor->cursor.label;
}

uint64_t unspool_cursor_missing_address(const struct unspool_cursor *cursor)
{
	return cursor->cursor.stop == UNSPOOL_STOP_SNAPSHOT_ENDED ? cursor->cursor.unreadable : 0;
}

bool unspool_cursor_is_signal_frame(const struct unspool_cursor *cursor)
{
	const struct site *site = &cursor->cursor.frame.site;

	return site->kind == SITE_SPECIAL ||
	       (site->rule && (site->rule->flags & RULE_SIGNAL_FRAME));
}

static void describe_from_table(const struct unspool_cursor *cursor, struct unspool_image *image,
				uint64_t bias, struct unspool_procedure *procedure)
{
	uint8_t pointer[8], word = image->object.arch->word_size;
	struct fde fde;

	if (!image_find_fde(image, unspool_cursor_address(cursor) - bias, &fde))
		return;
	procedure->start = procedure->start ?: fde.start + bias;
	procedure->end = procedure->end ?: fde.end + bias;
	procedure->lsda = fde.lsda ? fde.lsda + bias : 0;
	procedure->personality = fde.personality ? fde.personality + bias : 0;
	/*
	 * The personality routine is usually in another image, so its pointer has to be read from
	 * the target's memory, where the loader has relocated it.
	 */
	if (fde.is_personality_indirect)
		procedure->personality =
			snapshot_read(&cursor->snapshot, procedure->personality, pointer, word)
				? load_unsigned(pointer, word, image->object.arch->big_endian)
				: 0;
}

enum unspool_error unspool_cursor_procedure(const struct unspool_cursor *cursor,
					    struct unspool_procedure *ret)
{
	const struct unspool_space *space = cursor->snapshot.space;
	uint64_t address = unspool_cursor_address(cursor);
	const struct mapping *mapping = space_find(space, address);
	struct unspool_procedure procedure = { .size = sizeof(procedure) };
	struct unspool_function function = { .size = sizeof(function) };
	struct unspool_image *table = space_find_table(space, address);

	if (mapping && mapping->image &&
	    !unspool_image_function(mapping->image, address - mapping->bias, &function)) {
		procedure.start = function.start + mapping->bias;
		procedure.end = function.end + mapping->bias;
		procedure.name = function.name;
		procedure.prologue_end =
			image_prologue_end(mapping->image, function.start, function.end) +
			mapping->bias;
		describe_from_table(cursor, mapping->image, mapping->bias, &procedure);
	} else if (space->options.find_procedure &&
		   !space->options.find_procedure(space->options.context, address, &procedure)) {
		procedure = (struct unspool_procedure){ .size = sizeof(procedure) };
	}
	if (table)
		describe_from_table(cursor, table, 0, &procedure);
	if (!procedure.end)
		return UNSPOOL_ERROR_NOT_FOUND;
	procedure.offset = cursor->cursor.frame.pc - procedure.start;
	procedure.source = rule_source_name(cursor->cursor.frame.site.rule);
	sized_write(ret, &procedure, sizeof(procedure));
	return UNSPOOL_OK;
}
