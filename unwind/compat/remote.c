/* The target of a direct walk that the caller's accessors describe. */
#include <libunwind-ptrace.h>

#include "unwind/compat/compat.h"
#include "unwind/compat/tracee.h"

static size_t read_code(void *context, uint64_t address, void *buffer, size_t size)
{
	const struct remote_target *target = context;

	return read_through(target->space, target->argument, address, buffer, size);
}

static bool read_word(struct direct_target *head, uint64_t address, uint64_t *ret)
{
	return read_code(head, address, ret, sizeof(*ret)) == sizeof(*ret);
}

static bool read_register(struct direct_target *head, uint8_t number, uint64_t *ret)
{
	const struct remote_target *target = (struct remote_target *)head;

	return target->space->accessors.access_reg(target->space, number, ret, 0,
						   target->argument) >= 0;
}

/* strace has one address space for all its processes, whose code may differ at one address. */
static uint64_t salt(struct direct_target *head, uint64_t address __attribute__((unused)))
{
	const struct remote_target *target = (struct remote_target *)head;
	uint64_t seed = target->space->generation;

	if (target->space->accessors.find_proc_info == _UPT_find_proc_info)
		seed += (uint64_t)((struct tracee *)target->argument)->pid << 32;
	return (seed + 1) * HASH_MULTIPLIER;
}

static bool find_rule(struct direct_target *head, uint64_t address, struct rule *ret,
		      uint64_t *start_ret)
{
	struct remote_target *target = (struct remote_target *)head;
	const unw_accessors_t *accessors = &target->space->accessors;
	unw_proc_info_t procedure = { 0 };

	remote_target_clear(target);
	if (accessors->find_proc_info(target->space, address, &procedure, 1, target->argument) < 0)
		return false;
	*start_ret = procedure.start_ip;
	if (procedure.format == UNW_INFO_FORMAT_DYNAMIC && accessors->put_unwind_info)
		accessors->put_unwind_info(target->space, &procedure, target->argument);
	return rule_from_procedure(target->space, target->argument, &procedure, address, ret,
				   &target->fde_copy);
}

void remote_target_init(struct remote_target *target, unw_addr_space_t space, void *argument)
{
	*target = (struct remote_target){
		.head = { .arch = &arch_x86_64,
			  .cache = space->policy == UNW_CACHE_NONE ? NULL : space->cache,
			  .may_lack_code = space->accessors.access_mem != _UPT_access_mem,
			  .read_word = read_word,
			  .read_register = read_register,
			  .read_code = read_code,
			  .salt = salt,
			  .find_rule = find_rule },
		.space = space,
		.argument = argument,
	};
}

void remote_target_clear(struct remote_target *target)
{
	free(target->fde_copy);
	target->fde_copy = NULL;
}
