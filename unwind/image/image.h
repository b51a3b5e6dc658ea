/*
 * An object that threads share, with the profiles that its rule sources have given so far. The
 * first lookup in a function builds its profile under the lock. Later ones read it without.
 */
#pragma once

#include <pthread.h>

#include "unwind/image/profile_index.h"
#include "unwind/image/stubs.h"
#include "unwind/sources/sources.h"

struct unspool_image {
	struct unspool_image_options options;
	atomic_size_t references;
	/* When a walk last looked up a rule here, for a space's memory budget. */
	atomic_uint_fast64_t last_used;
	/* As a space's version, for rules that walkers cache by ELF address. Eviction renews it. */
	_Atomic uint64_t version;
	struct rule frame_pointer_rule;

	/* Guards the members below, except where their headers say that any thread may use them. */
	pthread_mutex_t lock;
	struct object object;
	struct sources sources;
	struct stubs stubs;
	struct profile_index profiles;
	/* Once this is set, any thread may search the header. */
	atomic_bool has_header;
	struct cfi_header header;
};

/* See object_open_bare. NULL if memory ran out. */
struct unspool_image *image_without_file(const struct unspool_arch *arch, uint64_t start,
					 uint64_t end, const struct unspool_range *contents);
/* Copies code, or other bytes that never change. Returns how many it copied. */
size_t image_read_constant(struct unspool_image *image, uint64_t address, void *buffer,
			   size_t size);
