/* Opens untrusted paths: those that a profiled process chose, perhaps inside a container. */
#pragma once

#include <stddef.h>

/* Stands for a root directory's descriptor when the process has the same root as we do. */
#define OUR_ROOT (-1)

/* Opens a regular file for reading, and never blocks on anything else. Returns -1 on failure. */
int open_regular_file(const char *path);
/* The same, with `path` resolved inside `root`. Symbolic links cannot lead out of it. */
int open_in_root(int root, const char *path);

/* The same, for a world-writable place such as /tmp: the file must not be a symbolic link. */
int open_no_link_in_root(int root, const char *path);
/* A memfd that holds a copy of the bytes, or -1. */
int file_from_bytes(const void *bytes, size_t size);

/*
 * Opens /proc/TID/root. Returns OUR_ROOT if that is our own root, and also if the thread is gone or
 * access is denied.
 */
int root_open(unsigned tid);
void root_close(int root);

/* The text of /proc/PID/NAME, for g_free, or NULL. */
char *read_proc(int pid, const char *name);
