#include "profiler/base/files.h"

#include <fcntl.h>
#include <glib.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * Takes `handle`, an O_PATH descriptor. Really opening a device or a FIFO can block or have side
 * effects, so the file's type is checked first.
 */
static int reopen_if_regular(int handle)
{
	struct stat status;
	int fd = -1;

	if (handle < 0)
		return -1;
	if (fstat(handle, &status) == 0 && S_ISREG(status.st_mode)) {
		g_autofree char *same_file = g_strdup_printf("/proc/self/fd/%d", handle);

		fd = open(same_file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	}
	close(handle);
	return fd;
}

int open_regular_file(const char *path)
{
	return reopen_if_regular(open(path, O_PATH | O_CLOEXEC));
}

static int open_with_flags(int root, const char *path, int flags)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC | flags,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };

	if (root == OUR_ROOT)
		return reopen_if_regular(open(path, (int)how.flags));
	return reopen_if_regular((int)syscall(SYS_openat2, root, path, &how, sizeof(how)));
}

int open_in_root(int root, const char *path)
{
	return open_with_flags(root, path, 0);
}

int open_no_link_in_root(int root, const char *path)
{
	return open_with_flags(root, path, O_NOFOLLOW);
}

int file_from_bytes(const void *bytes, size_t size)
{
	int fd = memfd_create("unspool", MFD_CLOEXEC);

	if (fd < 0 || write(fd, bytes, size) == (ssize_t)size)
		return fd;
	close(fd);
	return -1;
}

/* A container's many binaries share one descriptor of its root. */
struct shared_root {
	uint64_t inode;
	uint64_t mount;
	uint64_t device;
	int fd;
	unsigned users;
};

static GMutex roots_lock;
static GList *roots;

static struct shared_root identify(int directory, const char *path)
{
	struct statx status = { 0 };

	statx(directory, path, AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status);
	return (struct shared_root){ status.stx_ino, status.stx_mnt_id,
				     (uint64_t)status.stx_dev_major << 32 | status.stx_dev_minor,
				     directory };
}

static int compare_roots(gconstpointer a, gconstpointer b)
{
	return memcmp(a, b, offsetof(struct shared_root, fd));
}

int root_open(unsigned tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/root", tid);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&roots_lock);
	struct shared_root theirs = identify(open(path, O_PATH | O_CLOEXEC), ""),
			   ours = identify(AT_FDCWD, "/");
	const GList *known = g_list_find_custom(roots, &theirs, compare_roots);
	bool is_ours = theirs.inode && compare_roots(&theirs, &ours) == 0;

	if (theirs.fd < 0)
		return OUR_ROOT;
	if (known || is_ours)
		close(theirs.fd);
	if (is_ours)
		return OUR_ROOT;
	if (!known)
		known = roots = g_list_prepend(roots, g_memdup2(&theirs, sizeof(theirs)));
	((struct shared_root *)known->data)->users++;
	return ((struct shared_root *)known->data)->fd;
}

void root_close(int fd)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&roots_lock);

	for (GList *link = roots; fd != OUR_ROOT && link; link = link->next) {
		struct shared_root *root = link->data;

		if (root->fd == fd && --root->users == 0) {
			close(fd);
			g_free(root);
			roots = g_list_delete_link(roots, link);
			return;
		}
	}
}

char *read_proc(int pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
	char *text;

	return g_file_get_contents(path, &text, NULL, NULL) ? text : NULL;
}
