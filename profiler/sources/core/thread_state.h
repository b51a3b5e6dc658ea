/* A stopped thread's registers, as ptrace and cores lay them out. */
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
	/* As a snapshot has them. */
	uint64_t registers[MAX_THREAD_REGISTERS];
	uint64_t known_registers;
};

/* From the kernel's elf_gregset_t for that architecture. False if it is too short. */
bool thread_state_read(struct thread_state *state, const struct unspool_arch *arch,
		       const uint8_t *bytes, size_t size);
/* A word in the architecture's size and byte order. */
uint64_t target_word(const struct unspool_arch *arch, const uint8_t *bytes, size_t size);
