/* The types and constants that the BPF programs share with their loader in user space. */
#pragma once

#include <linux/types.h>

#include "profiler/bpf/machine.h"

/* Memory is sent in pieces of at most one page. */
#define PIECE_SIZE 4096
#define MAX_KERNEL_FRAMES 127
/* PID_MAX_LIMIT, the kernel's upper bound on process and thread ids. */
#define MAX_IDS (4 << 20)
/* Writers to a ring buffer take its lock, so only this many CPUs share one. */
#define CPUS_PER_RING 4
#define KERNEL_NAME_SIZE 512
#define MAX_PATH_SIZE 1024
#define MAX_PATH_PART 256

/* What triggered a snapshot. One can interrupt another on the same CPU, so each has its own
 * buffers. */
enum cause {
	CAUSE_EVENT,
	/* The end of a wait. */
	CAUSE_WAIT,
	CAUSE_EXIT,
	/* A sampling event that fired while a CPU was leaving idle for the thread. */
	CAUSE_WAKING,
	CAUSE_TRACEPOINT,
	/* These can be preempted, so each takes any of the remaining buffers that is free. */
	CAUSE_PROBE,
	/* An allocation whose MESSAGE_PLACED will follow, and one whose address will not be known.
	 */
	CAUSE_ALLOCATION,
	CAUSE_NEW,
};

#define BUFFER_COUNT (CAUSE_PROBE + 4)

/* An event's cookie has its index in its low bits, and above those its period, or 0 for a clock. */
#define EVENT_INDEX_BITS 3
#define EVENT_INDEX_MASK ((1 << EVENT_INDEX_BITS) - 1)

/* The cookie of an allocator's probe: which function's arguments it has, or that it is a return. */
enum heap_call {
	CALL_MALLOC,
	CALL_CALLOC,
	CALL_REALLOC,
	CALL_MEMALIGN,
	CALL_POSIX_MEMALIGN,
	CALL_NEW,
	CALL_FREE,
	CALL_RETURN,
	HEAP_CALL_COUNT
};

/* Which tasks are sampled: target processes, single threads, or all that the event hits. */
enum filter { FILTER_PROCESSES, FILTER_THREADS, FILTER_NONE };

/* Fixed before the program is loaded. */
struct settings {
	/* The inode of the pid namespace whose ids are used. */
	__u64 pid_namespace;
	__u64 period_ns;
	__u64 start_time;
	__u64 alloc_interval;
	/* The reader is woken once the ring holds this many bytes. */
	__u64 wake_at;
	__u32 stack_size;
	__u32 filter;
	__u32 counts_waiting;
	__u32 ring_count;
};

/* Global variables that both the programs and the loader access while sampling runs. */
struct counters {
	__u64 lost_samples;
	__u64 lost_tracking;
	/* The command that we started. It becomes a target at its next exec. */
	__u64 command_pid;
	/* When the loader last set a bit in `attached_ids`. */
	__u64 marked_at;
	/* Ends all sampling at one moment, as detaching the programs takes long. */
	__u64 is_stopped;
	/* By event, for the tracepoints and probes that have a period. */
	__u64 hits[EVENT_INDEX_MASK + 1];
	__u64 lost_frees;
	__u64 probed_calls;
	__u64 unfollowed_samples;
};

/* The two bits of each id in `attached_ids`: it is a target process, or a thread to sample. */
enum mark { MARK_PROCESS = 1, MARK_THREAD = 2 };
#define IDS_PER_WORD 32
/* The `verdicts` map packs this many 16-bit entries into each value. See targets.h. */
#define VERDICTS_PER_WORD 4

/* A thread's off-CPU state. */
struct wait {
	/* When the thread was switched out, or 0 while it is on a CPU. */
	__u64 since;
	/* Blocked and preempted time that no sample accounts for. Each adds up until it is a
	 * period. */
	__u64 owed_ns[2];
	__u32 pid;
	__u32 is_preempted;
};

enum message_kind {
	MESSAGE_PIECE,
	/* A message_head, then part of a chain's copy. It comes before its sample, as pieces do. */
	MESSAGE_OBJECTS,
	MESSAGE_SAMPLE,
	MESSAGE_MAPPING,
	MESSAGE_NAME,
	MESSAGE_FORK,
	MESSAGE_EXIT,
	/* Each is a block_message. */
	MESSAGE_PLACED,
	MESSAGE_FREE,
};

struct message_head {
	__u64 time;
	__u32 pid;
	__u32 tid;
	__u32 cpu;
	__u16 kind;
	__u16 buffer;
};

/* Copied memory. The sample_message with the same time, CPU and buffer follows its pieces. */
struct piece_message {
	struct message_head head;
	__u64 address;
	__u8 bytes[PIECE_SIZE];
};

struct trigger {
	__u64 cause;
	/* The length of a wait in ns, the period of an event that is no clock, or an allocation's
	 * size. */
	__u64 weight;
	__u16 event_index;
	__u16 was_preempted;
	/* As in byte_sampling.h. */
	__u32 hits;
};

struct sample_message {
	struct message_head head;
	__u64 registers[PT_COUNT];
	struct trigger trigger;
	__u64 chain_root;
	__u32 has_user_state;
	__u32 is_extent_guessed;
	__u64 kernel_frames[MAX_KERNEL_FRAMES];
};

struct block_message {
	struct message_head head;
	/* 0 if the allocation failed. */
	__u64 address;
	/* For MESSAGE_PLACED, the time of the allocation's sample. */
	__u64 sampled_at;
};

struct mapping_message {
	struct message_head head;
	__u64 start;
	__u64 end;
	__u64 page_offset;
	__u64 inode;
	__u32 device;
	__u16 is_vdso;
	__u16 path_size;
	/* The path's components in reverse, each ending in a NUL: "libc.so.6\0lib\0usr\0". */
	char path[MAX_PATH_SIZE + MAX_PATH_PART];
};

struct task_message {
	struct message_head head;
	__u32 parent_pid;
	__u32 parent_tid;
	__u64 is_exec;
	char name[16];
};
