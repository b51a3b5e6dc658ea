/* The target's processes and threads, as they stood at the time of the last event applied. */
#pragma once

#include "profiler/binaries/binaries.h"
#include "profiler/processes/identities.h"
#include "profiler/processes/live_code.h"
#include "profiler/processes/stack_extents.h"

#define NAME_SIZE 16
#define NOT_IN_PROFILE UINT32_MAX

struct process {
	uint32_t pid;
	char name[NAME_SIZE];
	struct identity identity;
	struct unspool_space *space;
	/* How many threads point to it. The last one frees it. */
	unsigned references;
	/* A live thread to read memory through, as the main thread may have exited. */
	_Atomic uint32_t live_tid;
	/* How many of its samples are in batches. Until they are done, it must not change. */
	size_t samples_in_batches;
	struct processes *owner;
	/* An ELF file has been mapped. The first one decides the process's architecture. */
	bool has_image;
	/* It is a 32-bit process. */
	bool is_narrow;
	struct live_code code;
	/* An array of struct placement: see moved_code.h. */
	GArray *placements;
	struct stack_extents extents;
	/* Its first mapping of a binary that holds an interpreter. The `binary` is NULL without
	 * one. */
	struct mapping_event interpreter;
	/* What that interpreter's reader remembers of the process, or NULL. */
	GHashTable *notes;
	/* Its virtual machine and the binary that holds it, or NULL. A fork shares its parent's. */
	struct vm *vm;
	struct binary *vm_binary;
	/* Its sampled allocations that are in use, by address, or NULL. See pipeline/heap.c. */
	GHashTable *blocks;
	/* When its chain_plan was last sent again. */
	uint64_t plan_resent_at;
	/*
	 * The pipeline's backoff for rereading /proc/PID/maps: the earliest next time, and the
	 * number of rereads so far.
	 */
	uint64_t next_resync;
	unsigned resyncs;
};

struct thread {
	uint32_t tid;
	char name[NAME_SIZE];
	struct process *process;
	/* When it exited, or 0. Samples can still arrive shortly after the exit record. */
	uint64_t exit_time;
	/* For each CPU and event, the id whose samples are kept. See thread_is_sampled_twice(). */
	GArray *streams;
	/*
	 * Its index in the profile's threads, or NOT_IN_PROFILE, and the process's name and version
	 * of its identity that it was entered with. A change gives it a new entry. See
	 * pipeline/tally.c.
	 */
	uint32_t profile_id;
	char profiled_process_name[NAME_SIZE];
	unsigned profiled_identity;
	/* Its blocked time, and then its preempted time, is in the profile up to this time. */
	uint64_t counted_until[2];
	/* It is off the CPU: it left `waiting_cpu`, and `waiting_stack` is its stack's id. */
	bool is_waiting;
	bool is_preempted;
	uint32_t waiting_cpu;
	uint32_t waiting_stack;
	/* Its stack's id at the start of its exit, or 0, and why that walk stopped. */
	uint32_t last_stack;
	unsigned last_stop;
	/* The stack pointer of the outermost frame of its latest whole stack, or 0. */
	uint64_t outer_sp;
	/* The frames that --stitch has seen in this thread, or NULL. */
	GHashTable *callers;
};

/* How a process gets a virtual machine, and how walks ask it. See runtimes/vms.h. */
struct vm_hooks {
	/* For a mapping whose binary has a `vm`. Returns a GRcBox, or NULL. */
	struct vm *(*attach)(const struct process *process, const struct mapping_event *mapping);
	void (*release)(struct vm *vm);
	/* Accessors, whose context is the process. */
	enum unspool_code (*classify_code)(void *process, uint64_t pc, bool is_return_address,
					   bool is_generated);
	uint32_t (*label_frame)(void *process, const struct unspool_frame *frame, uint64_t cfa);
	bool (*leave_managed_frame)(void *process, const struct unspool_frame *frame,
				    struct unspool_step *ret);
};

struct processes {
	bool is_live;
	/* May be NULL, if no binary is searched for a virtual machine. */
	const struct vm_hooks *vm_hooks;
	GHashTable *by_pid;
	GHashTable *threads;
	/* The tids of exited threads that are not freed yet, oldest first. */
	GQueue exited;
	/* A copy of JIT code that is older than this must be read again. */
	uint64_t code_fresh_since;
	/* Reads any memory of a stopped process or a core. NULL when sampling. */
	unspool_read_function *read_memory;
	void *context;
};

struct processes *processes_new(bool is_live, const struct vm_hooks *vm_hooks);
void processes_free(struct processes *processes);
/* For every kind of event but a sample. */
void processes_apply(struct processes *processes, const struct event *event);
/* Frees the threads that exited well before `time`. */
void processes_reap(struct processes *processes, uint64_t time);
/* Sets `used_at` in every binary that a process has mapped. */
void processes_mark_binaries(const struct processes *processes, uint64_t time);
/* The event's thread. It is created if no earlier event has mentioned it. */
struct thread *processes_thread(struct processes *processes, const struct event *event);
/*
 * Whether the sample is a duplicate, to be dropped. A thread that starts during an attach can
 * inherit its creator's perf event and also get one of its own. On each CPU, only the event that
 * delivered the first sample counts.
 */
bool thread_is_sampled_twice(struct thread *thread, const struct sample_event *sample);
/* Whether the event's thread exists already, so that processes_thread would not create it. */
bool processes_knows(const struct processes *processes, const struct event *event);
