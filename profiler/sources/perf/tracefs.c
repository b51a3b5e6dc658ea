#include "profiler/sources/perf/tracefs.h"

#include <linux/mount.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "profiler/sources/perf/pmus.h"

/* Returns a descriptor of its root, or -1. */
static int mount_detached(void)
{
	int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC), root = -1;

	if (context < 0)
		return -1;
	if (syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		root = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
	close(context);
	return root;
}

const char *tracefs_find(GError **error)
{
	static char detached[sizeof("/proc/self/fd/2147483647")];
	int root;

	if (access("/sys/kernel/tracing/events", X_OK) == 0)
		return "/sys/kernel/tracing";
	if (!detached[0] && (root = mount_detached()) >= 0)
		g_snprintf(detached, sizeof(detached), "/proc/self/fd/%d", root);
	if (detached[0])
		return detached;
	fail(error, "tracepoints and probes need tracefs, which this user may not %s",
	     geteuid() ? "read. Run as root" : "mount. Mount it on /sys/kernel/tracing");
	return NULL;
}

bool tracepoint_id(const char *name, uint64_t *ret, GError **error)
{
	const char *tracefs = tracefs_find(error);
	g_autofree char *folder = g_strdelimit(g_strdup(name), ":", '/'), *path = NULL,
			*text = NULL;
	g_autoptr(GError) cause = NULL;

	if (!tracefs)
		return false;
	path = g_strconcat(tracefs, "/events/", folder, "/id", NULL);
	if (g_file_get_contents(path, &text, NULL, &cause)) {
		*ret = strtoull(text, NULL, 10);
		return true;
	}
	if (g_error_matches(cause, G_FILE_ERROR, G_FILE_ERROR_NOENT))
		return fail(error, "there is no such tracepoint");
	return fail(error, "this user may not read %s. Run as root", path);
}

char **tracepoints_list(void)
{
	const char *tracefs = tracefs_find(NULL);
	g_autofree char *pattern = NULL;

	if (!tracefs)
		return g_new0(char *, 1);
	pattern = g_strconcat(tracefs, "/events/*/*/id", NULL);
	return list_folders(pattern, strlen(tracefs) + strlen("/events/"));
}
