/* Opens files whose names a target chose. */
#pragma once

#include <stddef.h>

/* In place of a root directory's descriptor: the process sees the files that we see. */
#define OUR_ROOT (-1)

/* Opens a regular file for reading, and never blocks on anything else. Returns -1 on failure. */
int open_regular_file(const char *path);
/* The same, as a process with that root sees it. No link leads out of the root. */
int open_in_root(int root, const char *path);

/* The same, for a place where anyone can write: the file must not be a link. */
int open_no_link_in_root(int root, const char *path);
/* A file in memory, or -1. */
int file_from_bytes(const void *bytes, size_t size);

/* OUR_ROOT also if the thread is gone, or is not this user's to look into. */
int root_open(unsigned tid);
void root_close(int root);

/* The text of /proc/PID/NAME, for g_free, or NULL. */
char *read_proc(int pid, const char *name);
