#include "profiler/base/files.h"

#include <fcntl.h>
#include <glib.h>
#include <linux/openat2.h>
#include <stdbool.h>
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

int root_open(unsigned tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/root", tid);
	int root = open(path, O_PATH | O_CLOEXEC);
	struct statx theirs, ours;

	if (root < 0)
		return OUR_ROOT;
	if (statx(root, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &theirs) != 0 ||
	    statx(AT_FDCWD, "/", 0, STATX_INO | STATX_MNT_ID, &ours) != 0 ||
	    theirs.stx_ino != ours.stx_ino || theirs.stx_mnt_id != ours.stx_mnt_id)
		return root;
	close(root);
	return OUR_ROOT;
}

void root_close(int root)
{
	if (root != OUR_ROOT)
		close(root);
}

char *read_proc(int pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
	char *text;

	return g_file_get_contents(path, &text, NULL, NULL) ? text : NULL;
}
