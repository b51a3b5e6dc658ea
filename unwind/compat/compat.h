/* Shared by the parts of libunwind's interface, which is built for x86-64 alone. */
#pragma once

#include <libunwind.h>

#include "unwind/local/target.h"
#include "unwind/sources/cfi/table.h"

/* Under UNW_LOCAL_ONLY, libunwind's header gives a function this second name. */
#define ALSO_LOCAL_ONLY(name)                               \
	extern __typeof__(_Ux86_64_##name) _ULx86_64_##name \
		__attribute__((alias("_Ux86_64_" #name)))

/*
 * What `unwind_info` holds depends on `format`. With UNW_INFO_FORMAT_REMOTE_TABLE it is the address
 * of an FDE in the target. With this, it points to a struct rule that outlives the step, and
 * `unwind_info_size` is the size of the arguments that are pushed there.
 */
#define FORMAT_RULE 0x756e73

struct unw_addr_space {
	unw_accessors_t accessors;
	/* NULL until a policy asks for one. */
	struct brief_cache *cache;
	unw_caching_policy_t policy;
	/* Raising it forgets all that is known of the target's code. */
	_Atomic uint64_t generation;
};

/* What an unw_cursor_t holds. */
struct __attribute__((may_alias)) compat_cursor {
	struct direct_frame frame;
	unw_addr_space_t space;
	void *argument;
	/* The ucontext of the outermost signal handler that the cursor has left, or 0. */
	uint64_t signal_context;
	/* Once the pc is set to a landing pad: the bytes that were pushed for the call. */
	uint64_t pushed_arguments;
	bool is_interrupted;
	bool has_set_pc;
};

_Static_assert(sizeof(struct compat_cursor) <= sizeof(unw_cursor_t), "the cursor is too large");

extern struct unw_addr_space local_space;
extern struct own_process local_process;

/* An FDE and its CIE. It points into itself, so it must not move. */
struct fetched_fde {
	struct segment segments[2];
	struct object view;
	struct cfi_table table;
	struct fde fde;
	/* To be freed. NULL for the local space, which is read in place. */
	uint8_t *copy;
};

struct remote_target {
	struct direct_target head;
	unw_addr_space_t space;
	void *argument;
	/* What the last rule's expressions point into. */
	uint8_t *fde_copy;
};

void remote_target_init(struct remote_target *target, unw_addr_space_t space, void *argument);
void remote_target_clear(struct remote_target *target);
/* Through access_mem. Returns how many of the leading bytes it read. */
size_t read_through(unw_addr_space_t space, void *argument, uint64_t address, void *buffer,
		    size_t size);

/* `ret->copy` is set after a failure too. */
bool fetch_fde(unw_addr_space_t space, void *argument, uint64_t address, struct fetched_fde *ret);
/* The rule at an address, from what find_proc_info gave. `copy_ret` is as in struct fetched_fde. */
bool rule_from_procedure(unw_addr_space_t space, void *argument, const unw_proc_info_t *procedure,
			 uint64_t address, struct rule *ret, uint8_t **copy_ret);
/* From DW_CFA_GNU_args_size, or 0. */
uint64_t pushed_arguments_at(unw_addr_space_t space, void *argument, uint64_t address);
/* Cuts a name that does not fit, and returns libunwind's result. */
int copy_name(const char *name, char *buffer, size_t size);
/* The local space's get_proc_name. Safe in a signal handler. */
int find_own_name(unw_addr_space_t space, unw_word_t address, char *buffer, size_t size,
		  unw_word_t *offset_ret, void *argument);
/* The local space's resume. */
int resume_own_thread(unw_addr_space_t space, unw_cursor_t *cursor, void *argument);

/* libunwind exports these, but its headers do not declare them. */
int _Ux86_64_dwarf_search_unwind_table(unw_addr_space_t space, unw_word_t address,
				       unw_dyn_info_t *table, unw_proc_info_t *ret,
				       int needs_unwind_info, void *argument);
int _Ux86_64_dwarf_find_unwind_table(void);
