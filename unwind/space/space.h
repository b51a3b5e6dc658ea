#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "unwind/arch/arch.h"
#include "unwind/base/vector.h"
#include "unwind/image/image.h"

struct mapping {
	uint64_t start;
	uint64_t end;
	/* An address less this is its ELF address. */
	uint64_t bias;
	/* The file offset less the address. */
	uint64_t to_offset;
	struct unspool_image *image;
	void *tag;
};

/* From the accessor. The list only grows while the space is walked. */
struct found_mapping {
	struct mapping mapping;
	struct found_mapping *next;
};

/* One of the cursors' caches. The space frees it, but knows nothing else of it. */
struct space_cache {
	struct space_cache *next;
	pthread_t owner;
	pthread_mutex_t lock;
	uint64_t hits;
	uint64_t misses;
	void (*destroy)(struct space_cache *cache);
};

/* What walks change, under its lock. */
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
	/* A fork may hold the same version, so even a mapping in a gap needs a new one. */
	bool shares_version;
	uint64_t random_state;
	struct unspool_space_options options;
	/* Sorted, and not overlapping. */
	VECTOR(struct mapping) mappings;
	/* Sorted too. Each one's image is a table for its code. */
	VECTOR(struct mapping) tables;
	VECTOR(struct unspool_range) memory;
	struct space_shared *shared;
};

const struct mapping *space_find(const struct unspool_space *space, uint64_t address);
/* From the mapping's image, or else through the accessor. Returns how many bytes it read. */
size_t space_read_code(const struct unspool_space *space, const struct mapping *mapping,
		       uint64_t address, void *buffer, size_t size);
/* From the added ranges, or else through the accessor. */
size_t space_read_memory(const struct unspool_space *space, uint64_t address, void *buffer,
			 size_t size);
/* The registered table that covers an address, or NULL. */
struct unspool_image *space_find_table(const struct unspool_space *space, uint64_t address);

/* Among the space's own parts. */
void space_renew_version(struct unspool_space *space);
enum unspool_error mapping_from_public(const struct unspool_space *space,
				       const struct unspool_mapping *theirs, struct mapping *ret);
const struct mapping *space_find_on_demand(const struct unspool_space *space, uint64_t address);
/* Forgets those of one image, or for NULL, all. */
void space_forget_found(struct unspool_space *space, const struct unspool_image *image);

/* After work on an image, which may be NULL. */
void space_keep_budget(const struct unspool_space *space, struct unspool_image *used);
uint64_t space_now(void);

static inline bool space_logs(const struct unspool_space *space, enum unspool_log_level level)
{
	return space->options.log && level <= space->options.log_level;
}

/* `since` is from space_now, or 0. */
__attribute__((format(printf, 4, 5))) void space_log(const struct unspool_space *space,
						     enum unspool_log_level level, uint64_t since,
						     const char *format, ...);
