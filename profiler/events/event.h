/* What every source of samples hands to the pipeline. An event is one block: free it with g_free.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "profiler/events/host.h"

#define MAX_BUILD_ID_SIZE 20

/* The most ranges in one snapshot. */
#define MAX_EVENT_RANGES 64

enum event_kind {
	EVENT_SAMPLE,
	EVENT_MAPPING,
	EVENT_NAME,
	EVENT_FORK,
	EVENT_EXIT,
	/* The thread has a CPU again. */
	EVENT_RESUME,
	/* Some events other than samples were lost. */
	EVENT_GAP,
	/* Nothing happened but that time has passed. */
	EVENT_TICK,
};

/* Why a thread's stack was taken. */
enum sample_role {
	ROLE_RUNNING,
	/* It is off its CPU, and has been for `wait_ns`. */
	ROLE_WAITING,
	/* It has just ended a wait, which stands for `wait_ns`. */
	ROLE_WAITED,
	/* It is exiting, and is about to lose its stack. */
	ROLE_EXITING,
};

struct event_range {
	uint64_t address;
	uint64_t size;
};

enum user_state {
	/* A kernel thread, or a thread that is exiting. */
	USER_STATE_NONE,
	USER_STATE_SNAPSHOT,
	/* The kernel followed frame pointers, and `user_count` frames are all there is. */
	USER_STATE_CHAIN,
	/* A snapshot of a 32-bit thread. */
	USER_STATE_FOREIGN,
};

/* `data` holds the kernel's frames, the user's frames, the other ranges, then all ranges' bytes. */
struct sample_event {
	/* Tells apart the descriptors that one thread's samples may come through. */
	uint64_t stream;
	uint32_t cpu;
	enum user_state user_state;
	uint32_t kernel_count;
	uint32_t user_count;
	enum sample_role role;
	/* Nothing told where the stack ends, so the process's copy limit was used. */
	bool is_extent_guessed;
	uint16_t other_range_count;
	/* The first range. */
	uint32_t stack_size;
	uint64_t stack_address;
	uint64_t wait_ns;
	uint64_t pc;
	uint64_t known_registers;
	/* By DWARF number. */
	uint64_t registers[EVENT_REGISTERS];
};

/* How to know a mapped file: by its build id if that has a size, or else by device and inode. */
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
	/* Not code, but a file's data next to anonymous code, which may be that file's, moved. */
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
	/* Of the whole block. */
	uint32_t size;
	union {
		struct sample_event sample;
		struct mapping_event mapping;
		/* EVENT_NAME, whose `data` holds the name. */
		bool is_exec;
		/* EVENT_FORK. */
		struct {
			uint32_t pid;
			uint32_t tid;
		} parent;
	};
	uint64_t data[];
};

/* Zeroed, but for its data. */
static inline struct event *event_new(enum event_kind kind, size_t data_size)
{
	struct event *event = g_malloc(sizeof(*event) + data_size);

	memset(event, 0, sizeof(*event));
	event->kind = kind;
	event->size = (uint32_t)(sizeof(*event) + data_size);
	return event;
}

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

/* What receives a source's events. */
struct event_sink {
	/* Takes ownership of the event. */
	void (*add)(void *context, struct event *event);
	/* Every ring has been read once more. */
	void (*end_round)(void *context);
	void *context;
};
