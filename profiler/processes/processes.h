/* The target's processes and threads, as they stood at the time of the last event applied. */
#pragma once

#include "profiler/binaries/binaries.h"
#include "profiler/processes/copy_limit.h"
#include "profiler/processes/live_code.h"

#define NAME_SIZE 16
#define NOT_IN_PROFILE UINT32_MAX

struct process {
	uint32_t pid;
	char name[NAME_SIZE];
	struct unspool_space *space;
	/* Its threads, in the table or still in use. */
	unsigned references;
	/* Some thread that is alive: the first may have exited. */
	uint32_t live_tid;
	const struct processes *owner;
	/* Its first image has decided its architecture. */
	bool has_image;
	bool is_narrow;
	struct live_code code;
	/* Of struct placement: where its files are, in case their code is copied to anonymous
	 * memory. */
	GArray *placements;
	struct copy_limit copy_limit;
	/* For whoever reads its mappings anew: when that may next happen, and how often it has. */
	uint64_t next_resync;
	unsigned resyncs;
};

struct thread {
	uint32_t tid;
	char name[NAME_SIZE];
	struct process *process;
	/* When it exited, or 0. The kernel samples a thread a little longer than it reports it. */
	uint64_t exit_time;
	/* For each CPU, the descriptor that its samples are taken from. */
	GArray *streams;
	/* For whoever turns samples into a profile: its id there, under this process name. */
	uint32_t profile_id;
	char profiled_process_name[NAME_SIZE];
	/* Its waiting has been counted up to this time. */
	uint64_t counted_until;
	bool is_waiting;
	uint32_t waiting_cpu;
	uint32_t waiting_stack;
	/* The stack that it had when it began to exit, or 0. */
	uint32_t last_stack;
	enum unspool_stop last_stop;
	/* For --stitch, or NULL. */
	GHashTable *callers;
};

struct processes {
	bool is_live;
	GHashTable *by_pid;
	GHashTable *threads;
	/* Tids, oldest exit first. */
	GQueue exited;
	/* Generated code is read anew when this changes. */
	uint64_t code_epoch;
	/* For a target that is stopped, or NULL. */
	unspool_read_function *read_memory;
	void *context;
};

struct processes *processes_new(bool is_live);
void processes_free(struct processes *processes);
/* For every kind of event but a sample. */
void processes_apply(struct processes *processes, const struct event *event);
/* Frees the threads that exited well before `time`. */
void processes_reap(struct processes *processes, uint64_t time);
/* Sets `used_at` in every binary that a process has mapped. */
void processes_mark_binaries(const struct processes *processes, uint64_t time);
/* The event's thread, which is made up if nothing has told of it. */
struct thread *processes_thread(struct processes *processes, const struct event *event);
/* A thread that started during an attach may be followed twice. Says whether a sample is a twin. */
bool thread_is_sampled_twice(struct thread *thread, const struct sample_event *sample);
bool processes_knows(const struct processes *processes, const struct event *event);
