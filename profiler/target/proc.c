#include "profiler/target/proc.h"

#include <errno.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/uio.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/base/error.h"
#include "profiler/base/files.h"

bool proc_prepare(GError **error)
{
	g_autofree char *status = NULL, *own = g_strdup_printf("\nNSpid:\t%d\n", getpid());

	/* NSpid lists our id in the namespace of /proc, and then in each one below that. */
	if (g_file_get_contents("/proc/self/status", &status, NULL, NULL) &&
	    (strstr(status, own) || !strstr(status, "\nNSpid:")))
		return true;
	if (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
	    mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0)
		return true;
	return fail(
		error,
		"/proc is not that of this pid namespace, and another cannot be mounted (%s). Use "
		"`unshare --mount-proc` or `nsenter --mount`",
		g_strerror(errno));
}

uint64_t status_field(int tid, const char *label)
{
	g_autofree char *status = read_proc(tid, "status"),
			*start = g_strdup_printf("\n%s:", label);
	char *at = strstr(status ?: "", start);
	uint64_t number = 0;

	for (at = at ? at + strlen(start) : ""; *at == '\t' && g_ascii_isdigit(at[1]);)
		number = strtoull(at, &at, 10);
	return number;
}

bool stat_fields(int pid, int tid, unsigned first, unsigned count, uint64_t *ret)
{
	g_autofree char *name = tid ? g_strdup_printf("task/%d/stat", tid) : g_strdup("stat");
	g_autofree char *text = read_proc(pid, name);
	/* Field 2, "(comm)", may itself contain spaces and parentheses. */
	const char *at = strrchr(text ?: "", ')');

	for (unsigned field = STAT_STATE; at && field < MAX(first + count, STAT_THREADS + 1);
	     field++) {
		if (!(at = strchr(at + 1, ' ')))
			return false;
		/* While a task is being reaped, its parent and most other fields read as 0. */
		if (field == STAT_THREADS && at[1] == '0')
			return false;
		if (field >= first && field < first + count)
			*ret++ = field == STAT_STATE ? (uint64_t)at[1] : strtoull(at, NULL, 10);
	}
	return at;
}

uint64_t ticks_to_ns(uint64_t ticks)
{
	return ticks * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

static GArray *list_numbers(const char *path)
{
	GArray *numbers = g_array_new(false, false, sizeof(int));
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);

	for (const char *name; directory && (name = g_dir_read_name(directory));) {
		int number = (int)strtol(name, NULL, 10);

		if (number > 0)
			g_array_append_val(numbers, number);
	}
	return numbers;
}

GArray *list_processes(void)
{
	return list_numbers("/proc");
}

GArray *list_threads(int pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);

	return list_numbers(path);
}

bool process_check(int pid, GError **error)
{
	int group = (int)status_field(pid, "Tgid");

	if (!group)
		return fail(error, "there is no process %d. Find the id with `pgrep NAME`", pid);
	if (group != pid)
		return fail(error, "%d is a thread of process %d. Use -p %d, or -t %d", pid, group,
			    group, pid);
	return true;
}

char *process_name(int pid)
{
	char *name = read_proc(pid, "comm");

	if (name && g_str_has_suffix(name, "\n"))
		name[strlen(name) - 1] = '\0';
	return name;
}

void add_descendants(GArray *family)
{
	g_autoptr(GArray) all_pids = list_processes();
	g_autoptr(GHashTable) members = g_hash_table_new(NULL, NULL);
	g_autofree uint64_t *parents = g_new0(uint64_t, all_pids->len);
	guint known = 0;

	for (guint i = 0; i < all_pids->len; i++)
		stat_fields(g_array_index(all_pids, int, i), 0, STAT_PARENT, 1, &parents[i]);
	/* A parent's id is mostly lower than its children's, so one pass finds most generations. */
	while (known < family->len) {
		for (; known < family->len; known++)
			g_hash_table_add(members,
					 GINT_TO_POINTER(g_array_index(family, int, known)));
		for (guint i = 0; i < all_pids->len; i++) {
			int pid = g_array_index(all_pids, int, i);

			if (g_hash_table_contains(members, GINT_TO_POINTER(parents[i])) &&
			    !g_hash_table_contains(members, GINT_TO_POINTER(pid)) &&
			    pid != getpid()) {
				g_array_append_val(family, pid);
				g_hash_table_add(members, GINT_TO_POINTER(pid));
			}
		}
	}
}

size_t process_read(int tid, uint64_t address, void *buffer, size_t size)
{
	struct iovec local = { buffer, size }, remote = { (void *)(uintptr_t)address, size };
	ssize_t copied = process_vm_readv(tid, &local, 1, &remote, 1, 0);

	return copied < 0 ? 0 : (size_t)copied;
}

size_t process_read_by_id(void *tid, uint64_t address, void *buffer, size_t size)
{
	return process_read(GPOINTER_TO_INT(tid), address, buffer, size);
}

bool thread_is_alive(int tid)
{
	uint64_t state;

	return stat_fields(tid, tid, STAT_STATE, 1, &state) && state != 'Z' && state != 'X';
}
