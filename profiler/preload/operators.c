/*
 * Interposes C++'s operators new and delete. libstdc++'s call malloc and free, where they are
 * counted, so those are simply passed on. An allocator's own bypass malloc, and a C program may
 * load libstdc++ later, out of RTLD_NEXT's sight. In both cases ours call malloc and free instead.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>

#include "profiler/preload/malloc.h"

/* Each form has up to two more arguments: a size, an alignment, or a reference to nothrow. */
typedef void *new_function(size_t size, size_t second, size_t third);
typedef void delete_function(void *block, size_t second, size_t third);

/* Their mangled names, after "_Z". Each line has the form for an object, and that for an array. */
// clang-format off
#define EACH_NEW(X) \
	X(nwm, false) X(nam, false) \
	X(nwmRKSt9nothrow_t, false) X(namRKSt9nothrow_t, false) \
	X(nwmSt11align_val_t, true) X(namSt11align_val_t, true) \
	X(nwmSt11align_val_tRKSt9nothrow_t, true) X(namSt11align_val_tRKSt9nothrow_t, true)
#define EACH_DELETE(X) \
	X(dlPv) X(daPv) \
	X(dlPvm) X(daPvm) \
	X(dlPvRKSt9nothrow_t) X(daPvRKSt9nothrow_t) \
	X(dlPvSt11align_val_t) X(daPvSt11align_val_t) \
	X(dlPvmSt11align_val_t) X(daPvmSt11align_val_t) \
	X(dlPvSt11align_val_tRKSt9nothrow_t) X(daPvSt11align_val_tRKSt9nothrow_t)
// clang-format on

#define NEW_MEMBER(form, is_aligned) new_function *form;
#define DELETE_MEMBER(form) delete_function *form;
#define FIND(form, ...) next.form = find_optional("_Z" #form);

/* NULL where the call is not passed on. */
static struct {
	EACH_NEW(NEW_MEMBER)
	EACH_DELETE(DELETE_MEMBER)
} next;
static bool are_found;

static void *object_of(const void *function)
{
	Dl_info info;

	return function && dladdr(function, &info) ? info.dli_fbase : NULL;
}

__attribute__((constructor)) static void find_operators(void)
{
	void *home = are_found ? NULL : object_of(find_optional("_Znwm"));

	if (home && home != object_of(find_optional("malloc"))) {
		EACH_NEW(FIND)
		EACH_DELETE(FIND)
	}
	are_found = true;
}

/* Only the real operator can call the new-handler, and throw. */
static new_function *find_real_new(const char *name, const void *caller)
{
	new_function *real = find_optional(name);
	Dl_info info;
	void *library;

	if (!real && dladdr(caller, &info) &&
	    (library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD))) {
		real = dlsym(library, name);
		dlclose(library);
	}
	if (!real)
		abort();
	return real;
}

#define DEFINE_NEW(form, is_aligned)                                                               \
	EXPORTED new_function operator_##form asm("_Z" #form);                                     \
	void *operator_##form(size_t size, size_t second, size_t third)                            \
	{                                                                                          \
		if (!are_found)                                                                    \
			find_operators();                                                          \
		if (next.form)                                                                     \
			return next.form(size, second, third);                                     \
		return ((is_aligned) ? memalign(second, size) : malloc(size))                      \
			       ?: find_real_new("_Z" #form,                                        \
						__builtin_return_address(0))(size, second, third); \
	}
#define DEFINE_DELETE(form)                                            \
	EXPORTED delete_function operator_##form asm("_Z" #form);      \
	void operator_##form(void *block, size_t second, size_t third) \
	{                                                              \
		if (next.form)                                         \
			next.form(block, second, third);               \
		else                                                   \
			free(block);                                   \
	}

EACH_NEW(DEFINE_NEW)
EACH_DELETE(DEFINE_DELETE)
