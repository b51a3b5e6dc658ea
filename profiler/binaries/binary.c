#include "profiler/binaries/binary.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "profiler/base/hexadecimal.h"
#include "profiler/binaries/debug_file.h"

/* The kernel appends this to the path of a file that has been unlinked. */
#define DELETED " (deleted)"

struct binary *binary_new(const char *path, char **debug_directories)
{
	struct binary *binary = g_new0(struct binary, 1);

	binary->path = g_strdup(path);
	if (g_str_has_suffix(path, DELETED))
		binary->path[strlen(path) - strlen(DELETED)] = '\0';
	binary->debug_directories = debug_directories;
	binary->root = OUR_ROOT;
	return binary;
}

void binary_free(struct binary *binary)
{
	unspool_image_unref(binary->image);
	root_close(binary->root);
	g_free(binary->path);
	g_free(binary->build_id);
	g_free(binary->interpreter);
	g_free(binary->vm);
	g_free(binary);
}

int binary_open_debug_file(const struct binary *binary, struct unspool_image *image)
{
	return binary->debug_path ? open_regular_file(binary->debug_path)
				  : debug_file_open(image, binary->root, binary->path,
						    binary->debug_directories);
}

static int open_debug_file(void *context, struct unspool_image *image)
{
	const struct binary *binary = context;
	int fd = binary_open_debug_file(binary, image), own;

	if (fd >= 0 || (own = binary_reopen(binary)) < 0)
		return fd;
	fd = open_mini_debug_info(own);
	close(own);
	return fd;
}

static void finish_opening(struct binary *binary, enum unspool_error error)
{
	const uint8_t *id;
	size_t id_size;

	/* Some JITs map a scratch file twice, once writable and once executable. It is not ELF. */
	binary->is_generated = error == UNSPOOL_ERROR_NOT_ELF;
	if (error) {
		binary->problem = binary->is_generated ? NULL : unspool_error_text(error);
		return;
	}
	id_size = unspool_image_build_id(binary->image, &id);
	binary->build_id = hexadecimal(id, id_size);
}

int binary_reopen(const struct binary *binary)
{
	struct stat status;
	int fd;

	if (!binary->reopened_inode)
		return fcntl(unspool_image_fd(binary->image), F_DUPFD_CLOEXEC, 0);
	fd = open_in_root(binary->root, binary->path);
	if (fd < 0 || (fstat(fd, &status) == 0 && status.st_ino == binary->reopened_inode))
		return fd;
	close(fd);
	return -1;
}

static int reopen_file(void *context)
{
	struct binary *binary = context;
	int fd = binary_reopen(binary);

	if (fd < 0)
		binary->was_lost = true;
	return fd;
}

void binary_open_file(struct binary *binary, int fd)
{
	struct unspool_image_options options = { sizeof(options), open_debug_file, binary,
						 binary->reopened_inode ? reopen_file : NULL };

	finish_opening(binary, unspool_image_open_fd(fd, &options, &binary->image));
}

void binary_open_loaded(struct binary *binary, uint64_t address, unspool_read_function *read,
			void *context)
{
	struct unspool_image_options options = { sizeof(options), open_debug_file, binary };

	finish_opening(binary,
		       unspool_image_open_loaded(address, read, context, &options, &binary->image));
}

bool binary_has_build_id(const struct binary *binary, const struct file_identity *identity)
{
	uint8_t padded[MAX_BUILD_ID_SIZE] = { 0 };
	const uint8_t *id;
	size_t size = binary->image ? unspool_image_build_id(binary->image, &id) : 0;

	if (!size)
		return false;
	/* perf pads a short build id with zeros, and truncates a long one to 20 bytes. */
	memcpy(padded, id, MIN(size, sizeof(padded)));
	return memcmp(padded, identity->build_id, identity->build_id_size) == 0;
}
