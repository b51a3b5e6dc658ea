/*
 * One process's address space: its executable mappings, and the extra memory, unwind tables and
 * accessors that the library's user supplies. Walks get a const space, and change only `shared`.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "unwind/arch/arch.h"
#include "unwind/space/mappings.h"

/*
 * A mapping from the find_mapping accessor. During walks the list only grows, so it is read without
 * the lock.
 */
struct found_mapping {
	struct mapping mapping;
	struct found_mapping *next;
};

/* The head of a cursor cache (see api/cursor.c): enough for the space to count and free it. */
struct space_cache {
	struct space_cache *next;
	pthread_t owner;
	pthread_mutex_t lock;
	uint64_t hits;
	uint64_t misses;
	void (*destroy)(struct space_cache *cache);
};

/* What a space of the calling process keeps besides (see api/self.c). */
struct space_extension {
	void (*flush)(struct unspool_space *space);
	void (*count)(const struct space_extension *extension, struct unspool_counters *counters);
	void (*destroy)(struct space_extension *extension);
};

/* The part of a space that concurrent walks change. Adding to either list needs the lock. */
struct space_shared {
	pthread_mutex_t lock;
	struct found_mapping *_Atomic found;
	struct space_cache *_Atomic caches;
	atomic_uint_fast64_t evictions;
};

struct unspool_space {
	/*
	 * Random, and drawn again when a mapping changes. Walkers add it to addresses to make their
	 * cache keys, so one cache serves every space, and stale entries are never found.
	 */
	uint64_t version;
	const struct unspool_arch *arch;
	/*
	 * A fork may have the same version. Adding a mapping in a gap normally keeps the version,
	 * but then needs a new one, as the fork could map something else there.
	 */
	bool shares_version;
	uint64_t random_state;
	struct unspool_space_options options;
	struct mapping_set mappings;
	/* From unspool_space_add_table, sorted. Each image holds only .eh_frame entries. */
	VECTOR(struct mapping) tables;
	VECTOR(struct unspool_range) memory;
	struct space_shared *shared;
	/* May be NULL. */
	struct space_extension *extension;
};

/* The mapping that holds the address, or NULL. It may call the find_mapping accessor. */
const struct mapping *space_find(const struct unspool_space *space, uint64_t address);
/* From the mapping's image, or else through the accessor. Returns how many bytes it read. */
size_t space_read_code(const struct unspool_space *space, const struct mapping *mapping,
		       uint64_t address, void *buffer, size_t size);
/* From the added ranges, or else through the accessor. */
size_t space_read_memory(const struct unspool_space *space, uint64_t address, void *buffer,
			 size_t size);
/* The registered table that covers an address, or NULL. */
struct unspool_image *space_find_table(const struct unspool_space *space, uint64_t address);

/* The next four are only for the files of space/. */
void space_renew_version(struct unspool_space *space);
enum unspool_error mapping_from_public(const struct unspool_space *space,
				       const struct unspool_mapping *theirs, struct mapping *ret);
/* For an address outside `mappings`: tries found mappings, added tables, then the accessor. */
const struct mapping *space_find_on_demand(const struct unspool_space *space, uint64_t address);
/* Drops the found mappings of one image, or all of them for NULL. */
void space_forget_found(struct unspool_space *space, const struct unspool_image *image);

/* Marks `used`, which may be NULL, as just used, and evicts profiles that exceed the budget. */
void space_enforce_budget(const struct unspool_space *space, struct unspool_image *used);
/* Monotonic nanoseconds. */
uint64_t space_now(void);

static inline bool space_logs(const struct unspool_space *space, enum unspool_log_level level)
{
	return space->options.log && level <= space->options.log_level;
}

/* `since` is when the work began, from space_now, or 0 to log no duration. */
__attribute__((format(printf, 4, 5))) void space_log(const struct unspool_space *space,
						     enum unspool_log_level level, uint64_t since,
						     const char *format, ...);
