/* Stands in for copier.h where the code that copies chains runs in the target, and not in BPF. */
#pragma once

#include <stdbool.h>
#include <sys/cdefs.h>

#include "profiler/bpf/shared.h"

#define VERIFIED_ONCE static

/* Its user defines these two. Each returns 0 on success. */
long native_read(void *buffer, __u64 size, const void *address);
long native_send(void *message, __u64 size, bool may_wake);
#define bpf_probe_read_user native_read
#define send native_send

#define bpf_loop(count, callback, context, flags)                                        \
	do {                                                                             \
		for (__u32 turn = 0; turn < (count) && !callback(turn, context); turn++) \
			continue;                                                        \
	} while (0)

static inline __u64 bounded(__u64 value, __u64 mask)
{
	return value & mask;
}

static inline __u64 read_word(__u64 address)
{
	__u64 word;

	return address >= LOWEST_POINTER && native_read(&word, sizeof(word), (void *)address) == 0
		       ? word
		       : 0;
}
