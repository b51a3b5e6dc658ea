#include "profiler/target/identity.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "profiler/base/files.h"
#include "profiler/target/proc.h"

#define LONGEST_COMMAND 4096
/* A daemon that forks again and again would make the list grow for ever. */
#define LONGEST_ANCESTORS 512

static char *read_command(int pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", pid);
	char text[LONGEST_COMMAND + 1];
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size;

	if (fd < 0)
		return NULL;
	size = read(fd, text, LONGEST_COMMAND);
	close(fd);
	if (size <= 0)
		return NULL;
	for (ssize_t i = 0; i < size; i++) {
		if (!text[i])
			text[i] = ' ';
	}
	text[size] = '\0';
	return g_strconcat(g_strchomp(text), size == LONGEST_COMMAND ? "..." : "", NULL);
}

/* Beside version 1's hierarchies, the unified one may be unused, with everything in its root. */
static char *read_cgroup(int pid)
{
	static const char *const hierarchies[] = { "", "name=systemd", "perf_event" };
	g_autofree char *text = read_proc(pid, "cgroup");

	for (size_t i = 0; text && i < G_N_ELEMENTS(hierarchies); i++) {
		g_autofree char *start = g_strdup_printf(":%s:/", hierarchies[i]);
		const char *path = strstr(text, start);

		path = path ? path + strlen(start) - 1 : "/";
		if (strcspn(path, "\n") > 1)
			return g_strndup(path, strcspn(path, "\n"));
	}
	return text ? g_strdup("/") : NULL;
}

bool identity_read(int pid, const char *name, char **command_ret, char **cgroup_ret)
{
	g_autofree char *command = read_command(pid), *cgroup = read_cgroup(pid),
			*name_now = process_name(pid);

	if (!name_now || strcmp(name, name_now) != 0)
		return false;
	*command_ret = g_steal_pointer(&command);
	*cgroup_ret = g_steal_pointer(&cgroup);
	return true;
}

char *ancestors_read(int pid)
{
	GString *list = g_string_new(NULL);

	for (uint64_t id = (uint64_t)pid;
	     list->len < LONGEST_ANCESTORS && stat_fields((int)id, 0, STAT_PARENT, 1, &id) && id;)
		g_string_append_printf(list, "%s%" PRIu64, list->len ? " " : "", id);
	return g_string_free(list, false);
}

char *ancestors_of_child(unsigned parent, const char *parents_ancestors)
{
	char *list = g_strchomp(g_strdup_printf("%u %s", parent, parents_ancestors ?: ""));

	if (strlen(list) > LONGEST_ANCESTORS)
		*strrchr(list, ' ') = '\0';
	return list;
}
