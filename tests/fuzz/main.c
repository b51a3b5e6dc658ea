#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const struct fuzz_target *find(const struct fuzz_target *list, const char *name)
{
	while (list->name && strcmp(list->name, name) != 0)
		list++;
	return list->name ? list : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static const struct fuzz_target *target;

	if (!target) {
		const char *name = getenv("FUZZ_TARGET") ?: "";

		target = find(unwind_targets, name) ?: find(file_targets, name) ?: find(chain_targets, name) ?: find(machine_targets, name) ?: find(stand_in_targets, name);
	}
	if (!target)
		abort();
	target->run(bytes, size);
	return 0;
}
