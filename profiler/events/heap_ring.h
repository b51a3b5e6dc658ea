/*
 * The memory that the profiler shares with the library that --alloc preloads.
 *
 * It is divided into *lanes*, each a ring buffer with one writer at a time. A thread takes any lane
 * that is free and has room, and otherwise counts a loss, so it never waits. A message becomes
 * visible only when it is complete, so a writer that is killed leaves nothing torn behind.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "profiler/events/chain_copy.h"
#include "profiler/events/host.h"

/* Its value is "INODE:PATH", of the shared memory. */
#define HEAP_RING_VARIABLE "UNSPOOL_ALLOC"
/* It changes with the structs below. */
#define HEAP_RING_VERSION 1
#define LANE_COUNT 32
#define PLAN_SLOTS 1024
#define CACHE_LINE 64

struct heap_settings {
	uint64_t version;
	/* The inode of the pid namespace whose ids are used. */
	uint64_t pid_namespace;
	uint64_t interval;
	uint64_t stack_size;
	/* A power of two. */
	uint64_t lane_size;
};

struct lane {
	/* The id of the thread that is writing, or 0. */
	_Alignas(CACHE_LINE) _Atomic uint32_t writer;
	/* How many bytes have ever been written, and read. */
	_Atomic uint64_t head;
	_Alignas(CACHE_LINE) _Atomic uint64_t tail;
};

/* The profiler tells a process here how to copy its interpreter's chains. */
struct plan_slot {
	/* When the rest was written, or 0 while it is being written. */
	_Atomic uint64_t set_at;
	uint64_t pid;
	struct chain_plan plan;
};

struct heap_ring {
	struct heap_settings settings;
	/* The recording is over. */
	_Atomic uint32_t is_closed;
	_Alignas(CACHE_LINE) _Atomic uint64_t lost_samples;
	_Atomic uint64_t lost_frees;
	_Atomic uint64_t lost_tracking;
	/* How many processes were left out, as they have a pid namespace of their own. */
	_Atomic uint64_t foreign_processes;
	struct lane lanes[LANE_COUNT];
	/* By pid, modulo their number. */
	struct plan_slot plans[PLAN_SLOTS];
	/* The bytes of each lane in turn. */
	_Alignas(CACHE_LINE) uint8_t bytes[];
};

enum heap_message_kind {
	/* The process has begun a program. Its name follows. */
	HEAP_START,
	/* `subject` is the parent's pid. */
	HEAP_FORK,
	/* Whole lines of /proc/PID/maps follow. */
	HEAP_MAPS,
	/* `subject` is the address. A struct heap_snapshot follows, then the stacks and the chain.
	 */
	HEAP_ALLOCATION,
	/* `subject` is the address. */
	HEAP_FREE,
};

struct heap_message {
	/* With what follows. */
	uint32_t size;
	uint32_t kind;
	uint32_t pid;
	uint32_t tid;
	uint64_t time;
	uint64_t subject;
};

struct heap_snapshot {
	uint64_t size;
	/* As in byte_sampling.h. 0 if the size is a whole interval or more. */
	uint64_t hits;
	uint64_t pc;
	uint64_t known_registers;
	uint64_t registers[EVENT_REGISTERS];
	uint64_t stack_size;
	/* If the thread is on another stack than its own: the top of its own, which follows. */
	uint64_t home_address;
	uint64_t home_size;
	uint64_t chain_root;
};

static inline size_t heap_ring_size(const struct heap_settings *settings)
{
	return sizeof(struct heap_ring) + LANE_COUNT * settings->lane_size;
}
