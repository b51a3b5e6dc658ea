/* Which of the calling process's memory can be read without a fault. Safe in a signal handler. */
#pragma once

#include "unwind/base/span.h"

/* The smallest page of any host. */
#define PROBED_SIZE 4096

/* Asks the kernel, and keeps errno. */
bool is_readable(uint64_t address);
/*
 * A readable span around the address: much of the thread's own stack, which is remembered, or else
 * one page. It is empty if the address cannot be read.
 */
struct span readable_span(uint64_t address);

static inline bool span_holds(struct span span, uint64_t address, size_t size)
{
	return address >= span.start && address < span.end && span.end - address >= size;
}

/* The sanitizers would object to the words between a frame's variables. */
static inline __attribute__((no_sanitize("address", "thread"))) uint64_t load_own(uint64_t address)
{
	typedef uint64_t __attribute__((aligned(1), may_alias)) any_word;

	return *(const any_word *)(uintptr_t)address;
}
