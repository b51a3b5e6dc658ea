#include "unwind/image/image.h"

#include <unistd.h>

#include "unwind/base/sized.h"

struct unspool_image *image_create(const struct unspool_image_options *options)
{
	struct unspool_image *image = calloc(1, sizeof(*image));

	if (!image)
		return NULL;
	sized_read(&image->options, sizeof(image->options), options);
	atomic_init(&image->references, 1);
	pthread_mutex_init(&image->lock, NULL);
	image->debug_fd = -1;
	image->eh_frame.image = image->debug_frame.image = image;
	image->eh_frame.source = SOURCE_EH_FRAME;
	image->debug_frame.source = SOURCE_DEBUG_FRAME;
	return image;
}

enum unspool_error image_finish_opening(struct unspool_image *image, enum unspool_error error,
					struct unspool_image **ret)
{
	const struct mirror *file = &image->file;

	if (!error) {
		elf_version(EV_CURRENT);
		image->elf = file->fd >= 0 ? elf_begin(file->fd, ELF_C_READ, NULL)
					   : elf_memory((char *)file->bytes, file->size);
		error = image_read_headers(image);
	}
	if (error)
		unspool_image_unref(image);
	else
		*ret = image;
	return error;
}

enum unspool_error unspool_image_open_fd(int fd, const struct unspool_image_options *options,
					 struct unspool_image **ret)
{
	struct unspool_image *image = image_create(options);

	if (!image) {
		close(fd);
		return UNSPOOL_ERROR_NO_MEMORY;
	}
	return image_finish_opening(image, mirror_open_fd(&image->file, fd), ret);
}

enum unspool_error unspool_image_open_memory(const void *bytes, size_t size,
					     const struct unspool_image_options *options,
					     struct unspool_image **ret)
{
	struct unspool_image *image = image_create(options);

	if (!image)
		return UNSPOOL_ERROR_NO_MEMORY;
	return image_finish_opening(image, mirror_open_memory(&image->file, bytes, size), ret);
}

struct unspool_image *image_without_file(const struct unspool_arch *arch, uint64_t start,
					 uint64_t end, const struct unspool_range *contents)
{
	struct unspool_image *image = image_create(NULL);

	if (!image)
		return NULL;
	image->arch = arch;
	if (!mirror_open_memory(&image->file, contents->bytes, contents->size) &&
	    vector_push(&image->segments, (struct segment){ contents->address, contents->size }) &&
	    vector_push(&image->code, (struct code_section){ start, end, false }) &&
	    vector_push(&image->symbols.sorted,
			(struct symbol){ start, end, end, "", .is_function = true })) {
		image->symbols.loaded = true;
		return image;
	}
	unspool_image_unref(image);
	return NULL;
}

struct unspool_image *unspool_image_ref(struct unspool_image *image)
{
	atomic_fetch_add(&image->references, 1);
	return image;
}

void unspool_image_evict(struct unspool_image *image)
{
	pthread_mutex_lock(&image->lock);
	map_free_all(&image->eh_frame.profiles);
	map_free_all(&image->debug_frame.profiles);
	map_free_all(&image->go.profiles);
	map_free_all(&image->sframe.profiles);
	image->profile_bytes = 0;
	map_free_all(&image->analysed_profiles);
	pthread_mutex_unlock(&image->lock);
}

void unspool_image_unref(struct unspool_image *image)
{
	if (!image || atomic_fetch_sub(&image->references, 1) != 1)
		return;
	unspool_image_evict(image);
	rule_set_clear(&image->rules);
	if (image->decoder)
		image->arch->decoder_destroy(image->decoder);
	for (size_t kind = 0; kind < CODE_MAP_KINDS; kind++)
		code_map_clear(&image->code_maps[kind]);
	symbol_table_clear(&image->symbols);
	stubs_clear(&image->stubs);
	free(image->eh_frame.index.items);
	free(image->debug_frame.index.items);
	free(image->sframe.functions.items);
	elf_end(image->debug_elf);
	if (image->debug_fd >= 0)
		close(image->debug_fd);
	elf_end(image->elf);
	mirror_close(&image->file);
	free(image->segments.items);
	free(image->code.items);
	pthread_mutex_destroy(&image->lock);
	free(image);
}

const struct unspool_arch *unspool_image_arch(const struct unspool_image *image)
{
	return image->arch;
}

int unspool_image_fd(const struct unspool_image *image)
{
	return image->file.fd;
}

size_t unspool_image_build_id(const struct unspool_image *image, const uint8_t **ret)
{
	*ret = image->build_id;
	return image->build_id_size;
}

const char *unspool_image_debug_link(const struct unspool_image *image, uint32_t *crc_ret)
{
	*crc_ret = image->debug_link_crc;
	return image->debug_link;
}

void unspool_image_text(const struct unspool_image *image, uint64_t *start_ret, uint64_t *end_ret,
			uint64_t *offset_ret)
{
	*start_ret = *end_ret = *offset_ret = 0;
	for (size_t i = 0; i < image->segments.count; i++) {
		const struct segment *segment = &image->segments.items[i];

		if (!(segment->flags & PF_X))
			continue;
		if (!*end_ret) {
			*start_ret = segment->address;
			*offset_ret = segment->offset;
		}
		*end_ret = MAX(*end_ret, segment->address + segment->file_size);
	}
}

bool image_has_decoder(struct unspool_image *image)
{
	if (!image->decoder && image->arch->decoder_create)
		image->decoder = image->arch->decoder_create();
	return image->decoder;
}

Elf *image_debug_elf(struct unspool_image *image)
{
	if (!image->sought_debug_file && image->options.open_debug_file) {
		image->sought_debug_file = true;
		image->debug_fd = image->options.open_debug_file(image->options.context, image);
		if (image->debug_fd >= 0)
			image->debug_elf = elf_begin(image->debug_fd, ELF_C_READ, NULL);
	}
	return image->debug_elf;
}

const struct segment *image_segment(const struct unspool_image *image, uint64_t address)
{
	for (size_t i = 0; i < image->segments.count; i++) {
		const struct segment *segment = &image->segments.items[i];

		if (address - segment->address < segment->file_size)
			return segment;
	}
	return NULL;
}

const struct code_section *image_code_section(const struct unspool_image *image, uint64_t address)
{
	size_t after = vector_count_up_to(&image->code, address);

	if (after && address < image->code.items[after - 1].end)
		return &image->code.items[after - 1];
	return NULL;
}

bool image_offset_bias(const struct unspool_image *image, uint64_t offset, uint64_t size,
		       uint64_t *ret)
{
	uint64_t most_shared = 0;

	/* lld lets segments share a page of the file, so the offset alone does not tell which. */
	for (size_t i = 0; i < image->segments.count; i++) {
		const struct segment *segment = &image->segments.items[i];
		uint64_t start = MAX(offset, segment->offset);
		uint64_t end = MIN(offset + size, segment->offset + segment->file_size);

		if ((segment->flags & PF_X) && start < end && end - start > most_shared) {
			most_shared = end - start;
			*ret = segment->address - segment->offset;
		}
	}
	return most_shared != 0;
}

static bool file_offset(const struct unspool_image *image, uint64_t address, size_t *size,
			uint64_t *ret)
{
	const struct segment *segment = image_segment(image, address);

	if (!segment)
		return false;
	*size = MIN(*size, segment->file_size - (address - segment->address));
	*ret = segment->position + (address - segment->address);
	return true;
}

const uint8_t *image_load(struct unspool_image *image, uint64_t address, size_t *size)
{
	uint64_t offset;

	if (!file_offset(image, address, size, &offset))
		return NULL;
	return mirror_load(&image->file, offset, *size);
}

size_t image_copy(const struct unspool_image *image, uint64_t address, void *buffer, size_t size)
{
	uint64_t offset;

	if (!file_offset(image, address, &size, &offset) ||
	    !mirror_copy(&image->file, offset, buffer, size))
		return 0;
	return size;
}

struct reader image_reader(struct unspool_image *image, uint64_t address, size_t size)
{
	const uint8_t *bytes = image_load(image, address, &size);

	return reader_over(bytes, size, image->arch->big_endian);
}
