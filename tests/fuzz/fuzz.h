/* One program holds every target. FUZZ_TARGET chooses among them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct fuzz_target {
	const char *name;
	void (*run)(const uint8_t *bytes, size_t size);
};

/* Each list ends in a NULL name. */
extern const struct fuzz_target unwind_targets[], file_targets[], chain_targets[],
	machine_targets[], stand_in_targets[];
