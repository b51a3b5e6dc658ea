/* What tells a process from others of its name: its command line, its cgroup and its ancestors. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * Its arguments, joined by spaces, and its cgroup's path. Each is NULL or for g_free. False, with
 * neither set, if the process is gone or no longer has that name, as after another exec.
 */
bool identity_read(int pid, const char *name, char **command_ret, char **cgroup_ret);
/* As in struct profile_thread. Free it with g_free. */
char *ancestors_read(int pid);
/* The ancestors of a new child of `parent`, whose own may be NULL. Free it with g_free. */
char *ancestors_of_child(unsigned parent, const char *parents_ancestors);
