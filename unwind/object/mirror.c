#include "unwind/object/mirror.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unwind/base/vector.h"

#define FILE_CHUNK_BITS 14
#define REWRITTEN INT64_MIN
/* One page, because the target's next page may be unmapped. */
#define REMOTE_CHUNK_BITS 12

static enum unspool_error reserve(struct mirror *mirror, uint64_t size)
{
	void *bytes;

	if (size == 0)
		return UNSPOOL_ERROR_NOT_ELF;
	bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (bytes == MAP_FAILED)
		return UNSPOOL_ERROR_NO_MEMORY;
	/* With huge pages, one chunk would cost 2 MiB. */
	madvise(bytes, size, MADV_NOHUGEPAGE);
	mirror->bytes = bytes;
	mirror->size = size;
	return UNSPOOL_OK;
}

static enum unspool_error reserve_chunks(struct mirror *mirror, uint64_t size, unsigned chunk_bits)
{
	mirror->chunk_bits = chunk_bits;
	pthread_mutex_init(&mirror->loading, NULL);
	mirror->loaded = calloc((size >> chunk_bits) + 1, sizeof(*mirror->loaded));
	return mirror->loaded ? reserve(mirror, size) : UNSPOOL_ERROR_NO_MEMORY;
}

static int64_t modification_time(const struct stat *status)
{
	return (int64_t)((uint64_t)status->st_mtim.tv_sec * 1000000000 +
			 (uint64_t)status->st_mtim.tv_nsec);
}

enum unspool_error mirror_open_fd(struct mirror *mirror, int fd)
{
	enum unspool_error error;
	struct stat status;

	*mirror = (struct mirror){ .fd = fd };
	if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
		return UNSPOOL_ERROR_NOT_A_FILE;
	error = reserve_chunks(mirror, (uint64_t)status.st_size, FILE_CHUNK_BITS);
	if (!error && !(mirror->modified = malloc(sizeof(*mirror->modified))))
		error = UNSPOOL_ERROR_NO_MEMORY;
	if (!error)
		*mirror->modified = modification_time(&status);
	return error;
}

enum unspool_error mirror_open_remote(struct mirror *mirror, uint64_t size)
{
	return reserve_chunks(mirror, size + -size % (1 << REMOTE_CHUNK_BITS), REMOTE_CHUNK_BITS);
}

enum unspool_error mirror_open_memory(struct mirror *mirror, const void *bytes, size_t size)
{
	enum unspool_error error;

	*mirror = (struct mirror){ .fd = -1 };
	error = reserve(mirror, size);
	if (!error)
		memcpy(mirror->bytes, bytes, size);
	return error;
}

void mirror_release_fd(struct mirror *mirror, int (*reopen)(void *context), void *context)
{
	close(mirror->fd);
	mirror->fd = -1;
	mirror->reopen = reopen;
	mirror->context = context;
}

void mirror_close(struct mirror *mirror)
{
	if (mirror->bytes)
		munmap(mirror->bytes, mirror->size);
	if (mirror->fd >= 0)
		close(mirror->fd);
	free(mirror->loaded);
	free(mirror->modified);
}

/* The chunks that were read include the headers, the build id and the index of the unwind tables.
 */
static bool has_same_chunks(const struct mirror *mirror, int fd)
{
	uint8_t now[1024];

	for (uint64_t at = 0; at < mirror->size; at += sizeof(now)) {
		size_t size = MIN(sizeof(now), mirror->size - at);

		if (mirror->loaded[at >> mirror->chunk_bits] &&
		    (pread(fd, now, size, (off_t)at) != (ssize_t)size ||
		     memcmp(now, mirror->bytes + at, size) != 0))
			return false;
	}
	return mirror->loaded[0];
}

static bool is_unchanged(const struct mirror *mirror, int fd)
{
	struct stat status;

	if (*mirror->modified == REWRITTEN || fstat(fd, &status) != 0 ||
	    (uint64_t)status.st_size != mirror->size)
		return false;
	if (modification_time(&status) != *mirror->modified)
		*mirror->modified =
			has_same_chunks(mirror, fd) ? modification_time(&status) : REWRITTEN;
	return *mirror->modified != REWRITTEN;
}

bool mirror_is_current(const struct mirror *mirror)
{
	return mirror->fd < 0 || is_unchanged(mirror, mirror->fd);
}

static bool read_file(const struct mirror *mirror, uint64_t offset, void *buffer, size_t size)
{
	int fd = mirror->reopen ? mirror->reopen(mirror->context) : mirror->fd;
	bool is_read;

	if (fd < 0)
		return mirror->read && mirror->read(mirror->context, mirror->address + offset,
						    buffer, size) == size;
	is_read = TEMP_FAILURE_RETRY(pread(fd, buffer, size, (off_t)offset)) == (ssize_t)size &&
		  is_unchanged(mirror, fd);
	if (mirror->reopen)
		close(fd);
	return is_read;
}

static bool holds(const struct mirror *mirror, uint64_t offset, uint64_t size)
{
	return offset <= mirror->size && size <= mirror->size - offset;
}

static bool is_loaded(const struct mirror *mirror, uint64_t offset, uint64_t size)
{
	for (uint64_t chunk = offset >> mirror->chunk_bits;
	     mirror->loaded && chunk << mirror->chunk_bits < offset + size; chunk++) {
		if (!mirror->loaded[chunk])
			return false;
	}
	return true;
}

static bool load_chunks(struct mirror *mirror, uint64_t first, uint64_t last)
{
	for (uint64_t chunk = first; chunk <= last; chunk++) {
		uint64_t start = chunk << mirror->chunk_bits;

		if (mirror->loaded[chunk])
			continue;
		if (!read_file(mirror, start, mirror->bytes + start,
			       MIN(UINT64_C(1) << mirror->chunk_bits, mirror->size - start)))
			return false;
		mirror->loaded[chunk] = true;
	}
	return true;
}

const uint8_t *mirror_load(struct mirror *mirror, uint64_t offset, uint64_t size)
{
	bool has_loaded;

	if (!holds(mirror, offset, size))
		return NULL;
	if (!size || is_loaded(mirror, offset, size))
		return mirror->bytes + offset;
	pthread_mutex_lock(&mirror->loading);
	has_loaded = load_chunks(mirror, offset >> mirror->chunk_bits,
				 (offset + size - 1) >> mirror->chunk_bits);
	pthread_mutex_unlock(&mirror->loading);
	return has_loaded ? mirror->bytes + offset : NULL;
}

bool mirror_copy(const struct mirror *mirror, uint64_t offset, void *buffer, size_t size)
{
	if (!holds(mirror, offset, size))
		return false;
	if (!is_loaded(mirror, offset, size))
		return read_file(mirror, offset, buffer, size);
	memcpy(buffer, mirror->bytes + offset, size);
	return true;
}

bool mirror_copy_unchecked(const struct mirror *mirror, uint64_t offset, void *buffer, size_t size)
{
	if (mirror->fd < 0 || *mirror->modified == REWRITTEN || !holds(mirror, offset, size) ||
	    is_loaded(mirror, offset, size))
		return mirror_copy(mirror, offset, buffer, size);
	return pread(mirror->fd, buffer, size, (off_t)offset) == (ssize_t)size;
}
