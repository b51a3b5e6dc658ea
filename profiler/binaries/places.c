#include "profiler/binaries/places.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "profiler/base/files.h"
#include "profiler/base/hexadecimal.h"

#define MAX_DESCRIPTORS_TRIED 4096

/* map_files gives the mapped file itself, even if it is deleted, but needs CAP_SYS_ADMIN. */
static int open_in_map_files(const struct event *event)
{
	g_autofree char *path =
		g_strdup_printf("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, event->tid,
				event->mapping.start, event->mapping.end);

	return open_regular_file(path);
}

static int open_in_target_root(const struct event *mapping)
{
	int root = root_open(mapping->tid), fd = open_in_root(root, event_text(mapping));

	root_close(root);
	return fd;
}

static int open_proc_exe(const struct event *mapping)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/exe", mapping->tid);

	return open_regular_file(path);
}

/* A memfd or a deleted file that the process still has open. */
static int open_by_descriptor(const struct event *mapping)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/fd", mapping->tid);
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
	const char *name;

	for (int i = 0;
	     directory && i < MAX_DESCRIPTORS_TRIED && (name = g_dir_read_name(directory)); i++) {
		g_autofree char *link = g_build_filename(path, name, NULL),
				*target = g_file_read_link(link, NULL);

		if (target && g_str_has_prefix(target, event_text(mapping)))
			return open_regular_file(link);
	}
	return -1;
}

static int open_in_our_root(const struct event *mapping)
{
	return event_text(mapping)[0] == '/' ? open_regular_file(event_text(mapping)) : -1;
}

static int open_in_perf_cache(const struct event *event)
{
	const struct file_identity *identity = &event->mapping.identity;
	g_autofree char *id = hexadecimal(identity->build_id, identity->build_id_size),
			*path = NULL;

	if (!id)
		return -1;
	path = g_strdup_printf("%s/.debug/.build-id/%.2s/%s/%s", g_get_home_dir(), id, id + 2,
			       event_text(event)[0] == '[' ? "vdso" : "elf");
	return open_regular_file(path);
}

const struct file_place *file_places(bool is_live)
{
	static const struct file_place live[] = {
		{ open_in_map_files, PLACE_EXPECTED },
		{ open_in_target_root, PLACE_EXPECTED },
		{ open_proc_exe, PLACE_GUESSED },
		{ open_by_descriptor, PLACE_GUESSED },
		{ NULL },
	};
	static const struct file_place recorded[] = {
		{ open_in_our_root, PLACE_EXPECTED },
		{ open_in_perf_cache, PLACE_PERF_CACHE },
		{ NULL },
	};

	return is_live ? live : recorded;
}

static bool has_inode(int fd, const struct stat *status, const struct file_identity *identity)
{
	struct statfs filesystem;

	if (status->st_ino != identity->inode)
		return false;
	/* On overlayfs and btrfs, stat reports a different device than the mapping does. */
	return status->st_dev == identity->device ||
	       (fstatfs(fd, &filesystem) == 0 && (filesystem.f_type == OVERLAYFS_SUPER_MAGIC ||
						  filesystem.f_type == BTRFS_SUPER_MAGIC));
}

bool may_be_mapped_file(int fd, const struct stat *status, const struct file_identity *identity,
			time_t recorded_at)
{
	return (!identity->inode || has_inode(fd, status, identity)) &&
	       (!recorded_at || status->st_mtime <= recorded_at);
}
