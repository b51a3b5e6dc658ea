/* What /proc says of processes and threads. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Fields of a stat file, as proc(5) counts them. */
enum {
	STAT_STATE = 3,
	STAT_PARENT = 4,
	STAT_USER_TIME = 14,
	STAT_THREADS = 20,
	STAT_START_TIME = 22
};

/*
 * Makes sure that /proc uses the ids of our own pid namespace, by mounting one that only we see if
 * need be. Call it before starting any thread, and after forking a command.
 */
bool proc_prepare(GError **error);

/* Arrays of int. */
GArray *list_processes(void);
GArray *list_threads(int pid);
/* Appends the descendants of the pids in `family`, except the profiler and its children. */
void add_descendants(GArray *family);

/* The last number on the line of /proc/TID/status with `label`, such as "Tgid". 0 if none. */
uint64_t status_field(int tid, const char *label);
/*
 * Reads `count` fields from field `first` on: of /proc/PID/stat, or of one thread's stat file if
 * `tid` is not 0. STAT_STATE gives the state's letter. False if the task is gone.
 */
bool stat_fields(int pid, int tid, unsigned first, unsigned count, uint64_t *ret);
uint64_t ticks_to_ns(uint64_t ticks);

/* Fails unless `pid` is a live process. For another thread's id, the error names its process. */
bool process_check(int pid, GError **error);
/* Whether it exists, and is not a zombie. */
bool thread_is_alive(int tid);
/* Free it with g_free. NULL if the process is gone. */
char *process_name(int pid);
/* Copies what is readable from `address` on, and returns how many bytes that was. */
size_t process_read(int tid, uint64_t address, void *buffer, size_t size);
/* The same as an unspool_read_function, whose context is the tid. */
size_t process_read_by_id(void *tid, uint64_t address, void *buffer, size_t size);
