#include "profiler/continuous/units.h"

#include <glib.h>

/* As `docker ps` shortens it. */
#define SHORT_ID 12

/* Docker, containerd, CRI-O and Podman, with either cgroup driver. conmon is a container's monitor.
 */
#define CONTAINER "(?:/|:|(?<!conmon)-)([0-9a-f]{64})(?:\\.scope)?(?:/|$)"
#define LXC_CONTAINER "/lxc(?:\\.payload\\.|/)([^/]+)"
/* The systemd driver writes a pod's UID with underscores. A static pod has a hash in its place. */
#define POD "[-/]pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})"
/* The innermost, as a user's units lie within user@UID.service. */
#define SYSTEMD_UNIT "^.*/([^/]+\\.(?:service|scope|socket|mount))(?:/|$)"

/* The pattern's group, for g_free, or NULL. */
static char *find(const char *pattern, const char *path)
{
	g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	return g_regex_match(regex, path, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

struct unit unit_of_cgroup(const char *path)
{
	struct unit unit = { .container_id = find(CONTAINER, path), .pod_id = find(POD, path) };

	if (unit.pod_id)
		g_strdelimit(unit.pod_id, "_", '-');
	if (unit.container_id)
		unit.service = g_strdup_printf("container-%.*s", SHORT_ID, unit.container_id);
	else if ((unit.container_id = find(LXC_CONTAINER, path)))
		unit.service = g_strconcat("container-", unit.container_id, NULL);
	else
		unit.service = g_strdup(unit.systemd_unit = find(SYSTEMD_UNIT, path));
	return unit;
}

void unit_clear(struct unit *unit)
{
	g_free(unit->service);
	g_free(unit->systemd_unit);
	g_free(unit->container_id);
	g_free(unit->pod_id);
}
