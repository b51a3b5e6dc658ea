#include "unwind/compat/tracee.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define KEPT_IMAGES 64

/* Traced processes mostly run the same libraries, and are flushed at each mmap. */
static struct kept_image {
	struct stat status;
	struct unspool_image *image;
} kept[KEPT_IMAGES];
static size_t kept_count;
static pthread_mutex_t keeping = PTHREAD_MUTEX_INITIALIZER;

/* One line of /proc/PID/maps. */
struct region {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t inode;
	const char *path;
	/* Where the same file's first byte is mapped. */
	uint64_t header;
};

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino &&
	       a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static struct unspool_image *open_file(const char *path, uint64_t inode)
{
	struct unspool_image *image = NULL;
	struct stat status;

	if (stat(path, &status) != 0 || status.st_ino != inode || !S_ISREG(status.st_mode))
		return NULL;
	pthread_mutex_lock(&keeping);
	for (size_t i = 0; !image && i < MIN(kept_count, KEPT_IMAGES); i++) {
		if (is_same_file(&kept[i].status, &status))
			image = unspool_image_ref(kept[i].image);
	}
	if (!image && !unspool_image_open_fd(open(path, O_RDONLY | O_CLOEXEC), NULL, &image)) {
		struct kept_image *oldest = &kept[kept_count++ % KEPT_IMAGES];

		unspool_image_unref(oldest->image);
		*oldest = (struct kept_image){ status, unspool_image_ref(image) };
	}
	pthread_mutex_unlock(&keeping);
	return image;
}

static size_t read_memory(void *tracee, uint64_t address, void *buffer, size_t size)
{
	struct iovec local = { buffer, size }, remote = { (void *)address, size };
	ssize_t copied = process_vm_readv(((struct tracee *)tracee)->pid, &local, 1, &remote, 1, 0);

	return copied < 0 ? 0 : (size_t)copied;
}

/* The vDSO and deleted files are read from the process. */
static struct unspool_image *open_image(struct tracee *tracee, const struct region *region)
{
	struct unspool_image *image;
	char path[PATH_MAX + 32];

	snprintf(path, sizeof(path), "/proc/%d/root%s", tracee->pid, region->path);
	image = open_file(path, region->inode);
	if (!image && (region->inode || strcmp(region->path, "[vdso]") == 0))
		unspool_image_open_loaded(region->header, read_memory, tracee, NULL, &image);
	return image;
}

static bool find_mapping(void *context, uint64_t address, struct unspool_mapping *ret)
{
	struct tracee *tracee = context;
	char path[32], permissions[5], *line = NULL;
	struct region region = { 0 };
	bool is_found = false;
	size_t capacity = 0;
	FILE *maps;

	snprintf(path, sizeof(path), "/proc/%d/maps", tracee->pid);
	maps = fopen(path, "re");
	while (maps && !is_found && getline(&line, &capacity, maps) > 0) {
		int path_start = 0;

		line[strcspn(line, "\n")] = '\0';
		if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 " %n",
			   &region.start, &region.end, permissions, &region.offset, &region.inode,
			   &path_start) != 5)
			continue;
		region.path = line + path_start;
		region.header = region.offset ? region.header : region.start;
		is_found = address >= region.start && address < region.end && permissions[2] == 'x';
	}
	if (is_found)
		*ret = (struct unspool_mapping){ ret->size, region.start, region.end, region.offset,
						 open_image(tracee, &region) };
	if (maps)
		fclose(maps);
	free(line);
	return is_found;
}

struct tracee *tracee_create(pid_t pid)
{
	struct tracee *tracee = calloc(1, sizeof(*tracee));
	struct unspool_space_options options = { sizeof(options), .context = tracee,
						 .find_mapping = find_mapping };

	if (!tracee || unspool_space_create(&arch_x86_64, &options, &tracee->space)) {
		free(tracee);
		return NULL;
	}
	tracee->pid = pid;
	return tracee;
}

void tracee_destroy(struct tracee *tracee)
{
	if (tracee)
		unspool_space_destroy(tracee->space);
	free(tracee);
}

const struct mapping *tracee_mapping(struct tracee *tracee, uint64_t generation, uint64_t address)
{
	const struct mapping *mapping;

	/* unspool_space_flush would also drop the profiles of images that are kept. */
	if (generation != tracee->generation)
		space_forget_found(tracee->space, NULL);
	tracee->generation = generation;
	mapping = space_find(tracee->space, address);
	return mapping && mapping->image ? mapping : NULL;
}
