/* The code of an interpreter's evaluator, with the cold parts that the compiler has split off. */
#pragma once

#include "profiler/binaries/binary.h"
#include "profiler/runtimes/elf_file.h"

#define MAX_EVALUATOR_PARTS 8

struct evaluator {
	size_t count;
	/* By ELF address. */
	struct event_range parts[MAX_EVALUATOR_PARTS];
};

/* `address` lies in its main part. It stays empty if that turns out not to be so. */
void evaluator_find(struct evaluator *evaluator, const struct binary *binary, uint64_t address);

static inline bool evaluator_holds(const struct evaluator *evaluator, uint64_t address)
{
	for (size_t i = 0; i < evaluator->count; i++) {
		if (address - evaluator->parts[i].address < evaluator->parts[i].size)
			return true;
	}
	return false;
}
