#include "unwind/image/image.h"

#include <time.h>
#include <unistd.h>

#include "unwind/base/map.h"
#include "unwind/base/sized.h"

static int open_debug_file(void *context)
{
	struct unspool_image *image = context;

	return image->options.open_debug_file(image->options.context, image);
}

/* The time tells it from an earlier image that had the same address. */
static void renew_version(struct unspool_image *image)
{
	struct timespec now;
	uint64_t seed[4] = { (uintptr_t)image, image->version };

	clock_gettime(CLOCK_MONOTONIC, &now);
	seed[2] = (uint64_t)now.tv_sec;
	seed[3] = (uint64_t)now.tv_nsec;
	image->version = hash_bytes(seed, sizeof(seed));
}

static struct unspool_image *image_create(const struct unspool_image_options *options)
{
	struct unspool_image *image = calloc(1, sizeof(*image));

	if (!image)
		return NULL;
	sized_read(&image->options, sizeof(image->options), options);
	atomic_init(&image->references, 1);
	renew_version(image);
	pthread_mutex_init(&image->lock, NULL);
	if (image->options.open_debug_file)
		image->object.debug = (struct debug_file){ open_debug_file, image };
	image->object.arch = image->options.arch;
	sources_init(&image->sources, &image->object);
	return image;
}

/* `error` is from opening the image's object. Frees the image if there is one. */
static enum unspool_error finish_opening(struct unspool_image *image, enum unspool_error error,
					 struct unspool_image **ret)
{
	if (!error && image->options.arch && image->options.arch != image->object.arch)
		error = UNSPOOL_ERROR_ARCHITECTURE;
	if (error) {
		unspool_image_unref(image);
		return error;
	}
	rule_init_frame_pointer(&image->frame_pointer_rule, image->object.arch);
	*ret = image;
	return UNSPOOL_OK;
}

enum unspool_error unspool_image_open_fd(int fd, const struct unspool_image_options *options,
					 struct unspool_image **ret)
{
	struct unspool_image *image = image_create(options);
	enum unspool_error error;

	if (!image) {
		close(fd);
		return UNSPOOL_ERROR_NO_MEMORY;
	}
	error = object_open_fd(&image->object, fd);
	if (!error && image->options.reopen_file)
		object_release_file(&image->object, image->options.reopen_file,
				    image->options.context);
	return finish_opening(image, error, ret);
}

enum unspool_error unspool_image_open_memory(const void *bytes, size_t size,
					     const struct unspool_image_options *options,
					     struct unspool_image **ret)
{
	struct unspool_image *image = image_create(options);

	if (!image)
		return UNSPOOL_ERROR_NO_MEMORY;
	return finish_opening(image, object_open_memory(&image->object, bytes, size), ret);
}

enum unspool_error unspool_image_open_loaded(uint64_t address, unspool_read_function *read,
					     void *context,
					     const struct unspool_image_options *options,
					     struct unspool_image **ret)
{
	struct unspool_image *image = image_create(options);

	if (!image)
		return UNSPOOL_ERROR_NO_MEMORY;
	return finish_opening(image, object_open_loaded(&image->object, address, read, context),
			      ret);
}

struct unspool_image *image_without_file(const struct unspool_arch *arch, uint64_t start,
					 uint64_t end, const struct unspool_range *contents)
{
	struct unspool_image *image = image_create(NULL), *opened = NULL;

	if (image)
		finish_opening(image, object_open_bare(&image->object, arch, start, end, contents),
			       &opened);
	return opened;
}

void unspool_image_detach(struct unspool_image *image)
{
	pthread_mutex_lock(&image->lock);
	object_detach(&image->object);
	pthread_mutex_unlock(&image->lock);
}

struct unspool_image *unspool_image_ref(struct unspool_image *image)
{
	atomic_fetch_add(&image->references, 1);
	return image;
}

void unspool_image_evict(struct unspool_image *image)
{
	pthread_mutex_lock(&image->lock);
	profile_index_clear(&image->profiles);
	renew_version(image);
	pthread_mutex_unlock(&image->lock);
}

void unspool_image_unref(struct unspool_image *image)
{
	if (!image || atomic_fetch_sub(&image->references, 1) != 1)
		return;
	profile_index_clear(&image->profiles);
	stubs_clear(&image->stubs);
	sources_clear(&image->sources);
	object_close(&image->object);
	pthread_mutex_destroy(&image->lock);
	free(image);
}

const struct unspool_arch *unspool_image_arch(const struct unspool_image *image)
{
	return image->object.arch;
}

int unspool_image_fd(const struct unspool_image *image)
{
	return image->object.file.fd;
}

size_t unspool_image_build_id(const struct unspool_image *image, const uint8_t **ret)
{
	*ret = image->object.build_id;
	return image->object.build_id_size;
}

const char *unspool_image_debug_link(const struct unspool_image *image, uint32_t *crc_ret)
{
	*crc_ret = image->object.debug_link_crc;
	return image->object.debug_link;
}

bool unspool_image_has_code(const struct unspool_image *image, uint64_t offset, uint64_t size)
{
	uint64_t bias;

	return object_offset_bias(&image->object, offset, size, &bias);
}

void unspool_image_text(const struct unspool_image *image, uint64_t *start_ret, uint64_t *end_ret,
			uint64_t *offset_ret)
{
	*start_ret = *end_ret = *offset_ret = 0;
	for (size_t i = 0; i < image->object.segments.count; i++) {
		const struct segment *segment = &image->object.segments.items[i];

		if (!(segment->flags & PF_X))
			continue;
		if (!*end_ret) {
			*start_ret = segment->address;
			*offset_ret = segment->offset;
		}
		*end_ret = MAX(*end_ret, segment->address + segment->file_size);
	}
}

size_t image_read_constant(struct unspool_image *image, uint64_t address, void *buffer, size_t size)
{
	const struct segment *segment = object_segment(&image->object, address);

	if (!segment || (segment->flags & (PF_W | PF_X)) == PF_W)
		return 0;
	if (!image->object.is_loaded)
		return object_copy(&image->object, address, buffer, size);
	/* The read may go to the target's memory, which another thread may be detaching from. */
	pthread_mutex_lock(&image->lock);
	size = object_copy(&image->object, address, buffer, size);
	pthread_mutex_unlock(&image->lock);
	return size;
}
