#include "tests/oracles/direct_walk.h"

#include "unwind/direct/step.h"
#include "unwind/image/lookup.h"
#include "unwind/sources/cfi/program.h"
#include "unwind/walk/cursor.h"

#define MOST_FRAMES 4096

static const struct unspool_snapshot *current;

static bool read_word(struct direct_target *target __attribute__((unused)), uint64_t address,
		      uint64_t *ret)
{
	return snapshot_range(current, address, sizeof(*ret)) &&
	       snapshot_read(current, address, ret, sizeof(*ret));
}

static size_t read_code(void *target __attribute__((unused)), uint64_t address, void *buffer,
			size_t size)
{
	const struct mapping *mapping = space_find(current->space, address);

	return mapping ? space_read_code(current->space, mapping, address, buffer, size) : 0;
}

static uint64_t salt(struct direct_target *target __attribute__((unused)),
		     uint64_t address __attribute__((unused)))
{
	return current->space->version;
}

static bool find_rule(struct direct_target *target __attribute__((unused)), uint64_t address,
		      struct rule *ret, uint64_t *start_ret)
{
	const struct mapping *mapping = space_find(current->space, address);
	struct fde fde;
	uint64_t end;

	if (!mapping || !mapping->image)
		return false;
	/* The dynamic loader's entry code has no CFI. A process finds it by its auxiliary vector.
	 */
	if (!cfi_find(&mapping->image->sources.eh_frame, address - mapping->bias, &fde)) {
		const struct rule *analysed = image_rule(mapping->image, UNSPOOL_METHOD_PROLOGUE,
							 address - mapping->bias, true);

		rule_init(ret, SOURCE_ANALYSIS);
		*start_ret = 0;
		return analysed && rule_is_root(analysed);
	}
	*start_ret = fde.start + mapping->bias;
	return cfi_rule_at(&fde, address - mapping->bias, ret, &end);
}

struct unspool_stack direct_walk(const struct unspool_snapshot *snapshot)
{
	static struct brief_cache cache;
	static uint64_t frames[MOST_FRAMES];
	const struct unspool_arch *arch = snapshot->space->arch;
	struct direct_target target = { arch,
					&cache,
					.read_word = read_word,
					.read_code = read_code,
					.salt = salt,
					.find_rule = find_rule };
	struct direct_frame frame = { snapshot->pc, snapshot->registers[arch->sp] };
	struct unspool_stack stack = { frames, .stop = UNSPOOL_STOP_SNAPSHOT_ENDED };

	current = snapshot;
	for (size_t number = 0; number < arch->register_count; number++) {
		frame.holders[number] = HELD_AS_VALUE;
		frame.places[number] = snapshot->registers[number];
	}
	do
		frames[stack.frame_count++] = direct_address(&frame);
	while (stack.frame_count < MOST_FRAMES && direct_step(&target, &frame, &stack.stop));
	return stack;
}
