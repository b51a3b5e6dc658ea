/*
 * A private copy of a file, read piece by piece as it is needed. It gives stable pointers as mmap
 * would, but a file that shrinks makes a read fail instead of raising SIGBUS.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "unwind/unspool.h"

struct mirror {
	/* -1 if the bytes came from memory, or if `reopen` gives a descriptor for each read. */
	int fd;
	int (*reopen)(void *context);
	uint8_t *bytes;
	uint64_t size;
	/* For an image in the target's memory: reads from `address` on. */
	size_t (*read)(void *context, uint64_t address, void *buffer, size_t size);
	void *context;
	uint64_t address;
	unsigned chunk_bits;
	/* Whether each chunk has been read. NULL if all the bytes were copied at the start. */
	atomic_bool *loaded;
	/* Held while chunks are read. */
	pthread_mutex_t loading;
	/* The time of the last modification that is known to be harmless. Even readers update it.
	 */
	_Atomic int64_t *modified;
};

/* Owns `fd` whatever the result. Call mirror_close after a failure too. */
enum unspool_error mirror_open_fd(struct mirror *mirror, int fd);
enum unspool_error mirror_open_memory(struct mirror *mirror, const void *bytes, size_t size);
/* Mirrors the target's memory. The caller has set `read`, `context` and `address`. */
enum unspool_error mirror_open_remote(struct mirror *mirror, uint64_t size);
void mirror_release_fd(struct mirror *mirror, int (*reopen)(void *context), void *context);
void mirror_close(struct mirror *mirror);

/* Any thread may call the rest. */

/* The bytes stay until the mirror is closed. NULL if they cannot be had. */
const uint8_t *mirror_load(struct mirror *mirror, uint64_t offset, uint64_t size);
/* For bytes that are needed once. */
bool mirror_copy(const struct mirror *mirror, uint64_t offset, void *buffer, size_t size);
/* As mirror_copy, but the bytes may be a newer file's unless mirror_is_current holds afterwards. */
bool mirror_copy_unchecked(const struct mirror *mirror, uint64_t offset, void *buffer, size_t size);
/* False once the file has been written to. A new time alone, as from touch, does not count. */
bool mirror_is_current(const struct mirror *mirror);
