/* Address spaces, their caches, and the functions that need neither. */
#include "unwind/compat/compat.h"

unw_addr_space_t unw_create_addr_space(unw_accessors_t *accessors, int byte_order)
{
	unw_addr_space_t space;

	if (byte_order && byte_order != __LITTLE_ENDIAN)
		return NULL;
	space = calloc(1, sizeof(*space));
	/* Later headers have more accessors than a caller may have allocated. */
	if (space)
		memcpy(&space->accessors, accessors,
		       offsetof(unw_accessors_t, get_proc_name) + sizeof(accessors->get_proc_name));
	return space;
}
ALSO_LOCAL_ONLY(create_addr_space);

void unw_destroy_addr_space(unw_addr_space_t space)
{
	if (!space || space == &local_space)
		return;
	free(space->cache);
	free(space);
}
ALSO_LOCAL_ONLY(destroy_addr_space);

unw_accessors_t *unw_get_accessors(unw_addr_space_t space)
{
	return &space->accessors;
}

void unw_flush_cache(unw_addr_space_t space, unw_word_t start __attribute__((unused)),
		     unw_word_t end __attribute__((unused)))
{
	if (space == &local_space)
		local_process.generation++;
	else if (space)
		space->generation++;
}

/* One cache serves both policies, as it takes no lock. The local one notices dlclose by itself. */
int unw_set_caching_policy(unw_addr_space_t space, unw_caching_policy_t policy)
{
	if (policy > UNW_CACHE_PER_THREAD)
		return -UNW_EINVAL;
	if (space == &local_space || policy == space->policy)
		return 0;
	if (!space->cache && !(space->cache = calloc(1, sizeof(*space->cache))))
		return -UNW_ENOMEM;
	space->policy = policy;
	space->generation++;
	return 0;
}
ALSO_LOCAL_ONLY(set_caching_policy);

int unw_set_cache_size(unw_addr_space_t space __attribute__((unused)),
		       size_t size __attribute__((unused)), int flags)
{
	return flags ? -UNW_EINVAL : 0;
}
ALSO_LOCAL_ONLY(set_cache_size);

int unw_is_fpreg(int number __attribute__((unused)))
{
	return 0;
}

const char *unw_regname(unw_regnum_t number)
{
	static const char *const names[] = { "RAX", "RDX", "RCX", "RBX", "RSI", "RDI",
					     "RBP", "RSP", "R8",  "R9",	 "R10", "R11",
					     "R12", "R13", "R14", "R15", "RIP" };

	return (size_t)number < ARRAY_SIZE(names) ? names[number] : "???";
}

const char *unw_strerror(int error)
{
	static const char *const texts[] = {
		[UNW_ESUCCESS] = "no error",
		[UNW_EUNSPEC] = "an error of no particular kind",
		[UNW_ENOMEM] = "not enough memory",
		[UNW_EBADREG] = "the frame has no such register",
		[UNW_EREADONLYREG] = "the register cannot be set",
		[UNW_ESTOPUNWIND] = "asked to stop unwinding",
		[UNW_EINVALIDIP] = "the instruction pointer is not in code",
		[UNW_EBADFRAME] = "the frame cannot be true",
		[UNW_EINVAL] = "not supported, or a bad argument",
		[UNW_EBADVERSION] = "the unwind information is of an unknown version",
		[UNW_ENOINFO] = "there is no unwind information",
	};
	size_t number = (size_t)labs(error);

	return number < ARRAY_SIZE(texts) ? texts[number] : "no such error";
}

int copy_name(const char *name, char *buffer, size_t size)
{
	size_t length = strlen(name), kept = MIN(length, size - 1);

	if (size) {
		memcpy(buffer, name, kept);
		buffer[kept] = '\0';
	}
	return length < size ? 0 : -UNW_ENOMEM;
}

/* These three pass structures that are private to libunwind. */

int unw_reg_states_iterate(unw_cursor_t *cursor __attribute__((unused)),
			   unw_reg_states_callback visit __attribute__((unused)),
			   void *context __attribute__((unused)))
{
	return -UNW_EINVAL;
}
ALSO_LOCAL_ONLY(reg_states_iterate);

int unw_apply_reg_state(unw_cursor_t *cursor __attribute__((unused)),
			void *state __attribute__((unused)))
{
	return -UNW_EINVAL;
}
ALSO_LOCAL_ONLY(apply_reg_state);

int _Ux86_64_dwarf_find_unwind_table(void)
{
	return -UNW_EINVAL;
}
ALSO_LOCAL_ONLY(dwarf_find_unwind_table);
