/* Clocks and time units, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t timespec_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return timespec_ns(now);
}

/*
 * CLOCK_MONOTONIC as the kernel stamps events with it, whatever time namespace we are in. Every
 * event's time is on this clock.
 */
uint64_t monotonic_ns(void);
/* How far a process's CLOCK_MONOTONIC is ahead of that. */
int64_t time_namespace_offset(int pid);
