/*
 * The events that every source (perf rings, BPF, perf.data, /proc) hands to the pipeline.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "profiler/events/host.h"

#define MAX_BUILD_ID_SIZE 20

/* The most memory that events may take while they wait, in all queues together. */
#define MAX_QUEUED_BYTES ((size_t)256 << 20)

/* The most memory ranges in one snapshot. */
#define MAX_EVENT_RANGES 64

enum event_kind {
	EVENT_SAMPLE,
	EVENT_MAPPING,
	/* A thread was renamed, or called exec (PERF_RECORD_COMM). */
	EVENT_NAME,
	/* Follows an exec. `data` holds two strings: the command line, and the cgroup. */
	EVENT_IDENTITY,
	EVENT_FORK,
	EVENT_EXIT,
	/* The thread was switched back onto a CPU. */
	EVENT_RESUME,
	/* The thread has just left its CPU although it could run on. */
	EVENT_PREEMPT,
	/* A sampled allocation was freed. */
	EVENT_FREE,
	/* Mapping, fork or name records may have been lost, so /proc must be read again. */
	EVENT_GAP,
	/* Only advances the pipeline's clock, while the target is idle. */
	EVENT_TICK,
};

/* Why a thread's stack was taken. */
enum sample_role {
	/* The sampling event fired while it was on a CPU. */
	ROLE_RUNNING,
	/* It is still off the CPU, and has been for `wait_ns`. */
	ROLE_WAITING,
	/* It is back on a CPU. `wait_ns` covers this wait, and earlier ones too short to sample. */
	ROLE_WAITED,
	/* It is exiting. The stack is not counted, but is used for later samples with none. */
	ROLE_EXITING,
	/* It has allocated memory. Its innermost frame is the allocator's, and is not shown. */
	ROLE_ALLOCATING,
};

struct event_range {
	uint64_t address;
	uint64_t size;
};

/* What a sample holds of its thread's user-mode stack. */
enum user_state {
	/* Nothing: a kernel thread, or a thread that is exiting. */
	USER_STATE_NONE,
	/* Registers and a copy of the stack, to be unwound. */
	USER_STATE_SNAPSHOT,
	/* Only a callchain of `user_count` frames, which the kernel found by frame pointers. */
	USER_STATE_CHAIN,
	/* A snapshot of a 32-bit thread, with 64-bit register numbers until sample_narrow(). */
	USER_STATE_FOREIGN,
};

/*
 * The event's `data` holds, in this order:
 *
 *   uint64_t[kernel_count]                 the kernel's frames, innermost first
 *   uint64_t[user_count]                   the user's frames, innermost first
 *   struct event_range[other_range_count]  the ranges after the first
 *   uint8_t[]                              the bytes of every range, in order
 *   uint8_t[chain_size]                    an interpreter's chain: see chain_copy.h
 */
struct sample_event {
	/* The id of the perf event that took it, or 0. See thread_is_sampled_twice(). */
	uint64_t stream;
	uint32_t cpu;
	enum user_state user_state;
	uint32_t kernel_count;
	uint32_t user_count;
	enum sample_role role;
	/* BPF could not find the top of the stack, and copied as much as the copy plan says. */
	bool is_extent_guessed;
	/* With ROLE_WAITED: it could have run, and waited only for a CPU. */
	bool was_preempted;
	/* With ROLE_ALLOCATING: more of its innermost frames are the preloaded library's. */
	bool is_in_hooks;
	/* Which of the recording's events took it. */
	uint8_t event_index;
	uint16_t other_range_count;
	/* The first range of copied memory. With perf it is the only one. */
	uint32_t stack_size;
	uint64_t stack_address;
	/* If not 0, `data` lacks that range's bytes. They are at this offset in the file
	 * `stack_fd`. */
	uint64_t stack_position;
	int stack_fd;
	uint32_t chain_size;
	/* The address at which the chain begins, or 0 if none was copied. */
	uint64_t chain_root;
	uint64_t wait_ns;
	/* How many events or allocated bytes it stands for, or 0 if the event is a clock. */
	uint64_t event_count;
	/* How many allocations it stands for, and its own one's address, or 0 if that is not known.
	 */
	uint64_t objects;
	uint64_t block;
	uint64_t pc;
	/* Bit N is set if registers[N] is valid. */
	uint64_t known_registers;
	/* By DWARF number. */
	uint64_t registers[EVENT_REGISTERS];
};

/* Identifies a mapped file: by build id if `build_id_size` is not 0, else by device and inode. */
struct file_identity {
	uint64_t device;
	uint64_t inode;
	uint8_t build_id[MAX_BUILD_ID_SIZE];
	uint8_t build_id_size;
};

/* Executable memory. `data` holds the path. */
struct mapping_event {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	struct file_identity identity;
	/*
	 * A non-executable mapping of a file, next to anonymous code. It only shows where the file
	 * is loaded, in case that code is a copy of the file's text: see processes/moved_code.h.
	 */
	bool is_data;
	/* Filled in by the pipeline. */
	struct binary *binary;
};

struct event {
	/* CLOCK_MONOTONIC, in nanoseconds. */
	uint64_t time;
	uint32_t pid;
	uint32_t tid;
	enum event_kind kind;
	/* In bytes, including `data`. */
	uint32_t size;
	/* The allocation that it shares with its neighbours. */
	void *block;
	union {
		struct sample_event sample;
		struct mapping_event mapping;
		/* EVENT_NAME, whose `data` holds the name. */
		bool is_exec;
		uint64_t freed_block;
		/* EVENT_FORK. */
		struct {
			uint32_t pid;
			uint32_t tid;
		} parent;
	};
	uint64_t data[];
};

/* The fixed part is zeroed. `data` is not initialised. */
struct event *event_new(enum event_kind kind, size_t data_size);
/* The fixed part is a copy of `head`. */
struct event *event_new_like(const struct event *head, size_t data_size);
/* Any thread may free an event. It takes a void pointer to serve as a GDestroyNotify. */
void event_free(void *event);
typedef struct event Event;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Event, event_free)

/* Sets the role and the weights. See byte_sampling.h for `hits`, which is 0 for a large size. */
void sample_weigh_allocation(struct sample_event *sample, uint64_t size, uint64_t hits,
			     uint64_t interval);

static inline struct event *event_new_with_text(enum event_kind kind, const char *text,
						size_t length)
{
	struct event *event = event_new(kind, length + 1);

	*(char *)mempcpy(event->data, text, length) = '\0';
	return event;
}

static inline const char *event_text(const struct event *event)
{
	return (const char *)event->data;
}

static inline const struct event_range *event_other_ranges(const struct event *event)
{
	return (const void *)(event->data + event->sample.kernel_count + event->sample.user_count);
}

static inline const void *event_stack(const struct event *event)
{
	return event_other_ranges(event) + event->sample.other_range_count;
}

static inline const uint8_t *event_chain(const struct event *event)
{
	return (const uint8_t *)event + event->size - event->sample.chain_size;
}

/* What receives a source's events. */
struct event_sink {
	/* Takes ownership of the event. */
	void (*add)(void *context, struct event *event);
	/* Ends a round: one pass over all the ring buffers. See order.h. */
	void (*end_round)(void *context);
	void *context;
	/* These two may be NULL. Whether events should come within milliseconds, whatever that
	 * costs. */
	bool (*wants_short_rounds)(void *context);
	/* The bytes of the events that it has not handled yet. */
	size_t (*held_bytes)(void *context);
	/* It takes samples whose stack is still in a file, which then has to stay open. */
	bool reads_stacks;
};

/* Takes the array with its events. */
void event_sink_add_all(const struct event_sink *sink, GPtrArray *events);
