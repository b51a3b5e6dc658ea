/* Reads a stopped thread's registers from the layout that ptrace and core files share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "unwind/unspool.h"

#define MAX_THREAD_REGISTERS 48

struct thread_state {
	int tid;
	uint64_t pc;
	uint64_t sp;
	/* 0 unless the thread is x86-64's. */
	uint64_t thread_pointer;
	/* The first argument of any system call that it is in. 0 where the kernel overwrites that.
	 */
	uint64_t call_argument;
	/* By DWARF number, as in struct unspool_snapshot. */
	uint64_t registers[MAX_THREAD_REGISTERS];
	uint64_t known_registers;
};

/* From the kernel's elf_gregset_t for that architecture. False if it is too short. */
bool thread_state_read(struct thread_state *state, const struct unspool_arch *arch,
		       const uint8_t *bytes, size_t size);
/* Decodes an integer of `size` bytes in the architecture's byte order. */
uint64_t target_word(const struct unspool_arch *arch, const uint8_t *bytes, size_t size);
