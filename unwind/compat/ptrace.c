/* The accessors for a process that the caller has stopped with ptrace. */
#include <errno.h>
#include <libunwind-ptrace.h>
#include <sys/ptrace.h>
#include <sys/reg.h>

#include "unwind/compat/compat.h"
#include "unwind/compat/tracee.h"
#include "unwind/image/lookup.h"
#include "unwind/sources/cfi/program.h"

void *_UPT_create(pid_t pid)
{
	return tracee_create(pid);
}

void _UPT_destroy(void *tracee)
{
	tracee_destroy(tracee);
}

static const struct mapping *find_function(unw_addr_space_t space, void *tracee, uint64_t address,
					   struct unspool_function *ret)
{
	const struct mapping *mapping = tracee_mapping(tracee, space->generation, address);

	*ret = (struct unspool_function){ .size = sizeof(*ret) };
	return mapping && !unspool_image_function(mapping->image, address - mapping->bias, ret)
		       ? mapping
		       : NULL;
}

/* The files can be read here, so the rule comes from any of the library's sources. */
int _UPT_find_proc_info(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *ret,
			int needs_unwind_info, void *tracee)
{
	struct unspool_function function;
	const struct mapping *mapping = find_function(space, tracee, address, &function);
	uint64_t pushed = 0;
	struct fde fde;

	if (!mapping)
		return -UNW_ENOINFO;
	if (image_find_fde(mapping->image, address - mapping->bias, &fde))
		pushed = cfi_argument_size_at(&fde, address - mapping->bias);
	else
		fde = (struct fde){ function.start, function.end };
	*ret = (unw_proc_info_t){ .start_ip = fde.start + mapping->bias,
				  .end_ip = fde.end + mapping->bias,
				  .lsda = fde.lsda ? fde.lsda + mapping->bias : 0,
				  .handler = fde.personality ? fde.personality + mapping->bias : 0,
				  .format = FORMAT_RULE,
				  .unwind_info_size = (int)MIN(pushed, INT32_MAX) };
	if (fde.is_personality_indirect &&
	    read_through(space, tracee, ret->handler, &ret->handler, 8) != 8)
		ret->handler = 0;
	if (needs_unwind_info)
		ret->unwind_info = (void *)image_rule(mapping->image, UNSPOOL_METHOD_AUTO,
						      address - mapping->bias, true);
	return 0;
}

int _UPT_get_proc_name(unw_addr_space_t space, unw_word_t address, char *buffer, size_t size,
		       unw_word_t *offset_ret, void *tracee)
{
	struct unspool_function function;
	const struct mapping *mapping = find_function(space, tracee, address, &function);

	if (!mapping || !function.name)
		return -UNW_ENOINFO;
	if (offset_ret)
		*offset_ret = address - mapping->bias - function.start;
	return copy_name(function.name, buffer, size);
}

void _UPT_put_unwind_info(unw_addr_space_t space __attribute__((unused)),
			  unw_proc_info_t *procedure __attribute__((unused)),
			  void *tracee __attribute__((unused)))
{
}

int _UPT_get_dyn_info_list_addr(unw_addr_space_t space __attribute__((unused)),
				unw_word_t *ret __attribute__((unused)),
				void *tracee __attribute__((unused)))
{
	return -UNW_ENOINFO;
}

static bool access_word(const struct tracee *tracee, enum __ptrace_request request,
			uint64_t address, unw_word_t *value, bool is_write)
{
	long result;

	errno = 0;
	result = ptrace(request, tracee->pid, address, is_write ? *value : 0);
	if (!is_write && !errno)
		*value = (unw_word_t)result;
	return !errno;
}

int _UPT_access_mem(unw_addr_space_t space __attribute__((unused)), unw_word_t address,
		    unw_word_t *value, int is_write, void *tracee)
{
	return access_word(tracee, is_write ? PTRACE_POKEDATA : PTRACE_PEEKDATA, address, value,
			   is_write)
		       ? 0
		       : -UNW_EINVAL;
}

int _UPT_access_reg(unw_addr_space_t space __attribute__((unused)), unw_regnum_t number,
		    unw_word_t *value, int is_write, void *tracee)
{
	static const uint8_t slots[] = { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8,
					 R9,  R10, R11, R12, R13, R14, R15, RIP };

	return (size_t)number < sizeof(slots) &&
			       access_word(tracee, is_write ? PTRACE_POKEUSER : PTRACE_PEEKUSER,
					   slots[number] * sizeof(*value), value, is_write)
		       ? 0
		       : -UNW_EBADREG;
}

int _UPT_access_fpreg(unw_addr_space_t space __attribute__((unused)),
		      unw_regnum_t number __attribute__((unused)),
		      unw_fpreg_t *value __attribute__((unused)),
		      int is_write __attribute__((unused)), void *tracee __attribute__((unused)))
{
	return -UNW_EBADREG;
}

int _UPT_resume(unw_addr_space_t space __attribute__((unused)),
		unw_cursor_t *cursor __attribute__((unused)), void *tracee)
{
	return ptrace(PTRACE_CONT, ((struct tracee *)tracee)->pid, 0, 0) ? -UNW_EINVAL : 0;
}

unw_accessors_t _UPT_accessors = {
	_UPT_find_proc_info, _UPT_put_unwind_info, _UPT_get_dyn_info_list_addr,
	_UPT_access_mem,     _UPT_access_reg,	   _UPT_access_fpreg,
	_UPT_resume,	     _UPT_get_proc_name,
};
