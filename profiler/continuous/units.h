/* What a cgroup's path says of the systemd unit or the container that it belongs to. */
#pragma once

/* Each is NULL where the path does not say. */
struct unit {
	/* A name for it in a profile server: the unit's, or "container-" and a short id. */
	char *service;
	char *systemd_unit;
	char *container_id;
	char *pod_id;
};

struct unit unit_of_cgroup(const char *path);
void unit_clear(struct unit *unit);
