/*
 * libunspool-alloc.so runs inside the target's calls of malloc. So it takes no lock and allocates
 * nothing, keeps errno and uses little stack. Once a program has started, it makes system calls
 * only after a dlopen, on a fiber or a signal stack, and for an interpreter's chain.
 *
 * This part joins the process to the profiler, and describes the process to it.
 */
#pragma once

#include <stdbool.h>

#include "profiler/events/heap_ring.h"

/* Any other model of thread-local storage can allocate. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#define HIDDEN __attribute__((visibility("hidden")))

struct process {
	/* NULL if it is not being profiled. */
	struct heap_ring *ring;
	struct heap_settings settings;
	uint32_t pid;
	uint64_t started_at;
	/* The thread pointer of the thread that runs on the first stack. */
	uintptr_t first_thread;
	/* The dynamic loader's code. */
	uintptr_t loader_start;
	uintptr_t loader_size;
	/* The loader may have mapped a library since the mappings were sent. */
	atomic_bool has_new_mappings;
};

extern HIDDEN struct process process;

/* False while it is too early to tell whether the process is being profiled. */
bool process_start(void);
/* Whether messages are wanted. Call it before sending one. */
bool process_is_profiled(void);
void process_send_new_mappings(void);

/* As memmove, to a lower address. A sanitizer would check libc's, and object to what is copied. */
static inline void copy_bytes(void *to, const void *from, size_t size)
{
#if defined(__x86_64__)
	asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
#else
	for (size_t i = 0; i < size; i++)
		((volatile char *)to)[i] = ((const char *)from)[i];
#endif
}

uint64_t now_ns(void);
uint32_t thread_id(void);
