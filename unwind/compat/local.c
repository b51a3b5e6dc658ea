/* The local address space. It needs no set-up, and all but registration is async-signal-safe. */
#include "unwind/compat/compat.h"
#include "unwind/local/memory.h"
#include "unwind/local/objects.h"
#include "unwind/local/walk.h"

/* A JIT's tables. Readers take no lock, so `next` is read and written atomically. */
static unw_dyn_info_t *registered;
static pthread_mutex_t registering = PTHREAD_MUTEX_INITIALIZER;

static unw_dyn_info_t *follow(unw_dyn_info_t **link)
{
	return __atomic_load_n(link, __ATOMIC_ACQUIRE);
}

void _U_dyn_register(unw_dyn_info_t *table)
{
	pthread_mutex_lock(&registering);
	table->prev = NULL;
	table->next = registered;
	if (registered)
		registered->prev = table;
	__atomic_store_n(&registered, table, __ATOMIC_RELEASE);
	pthread_mutex_unlock(&registering);
}

void _U_dyn_cancel(unw_dyn_info_t *table)
{
	pthread_mutex_lock(&registering);
	__atomic_store_n(table->prev ? &table->prev->next : &registered, table->next,
			 __ATOMIC_RELEASE);
	if (table->next)
		table->next->prev = table->prev;
	pthread_mutex_unlock(&registering);
}

static int find_registered(unw_word_t address, unw_proc_info_t *ret, int needs_unwind_info)
{
	for (unw_dyn_info_t *table = follow(&registered); table; table = follow(&table->next)) {
		if (address >= table->start_ip && address < table->end_ip)
			return _Ux86_64_dwarf_search_unwind_table(&local_space, address, table, ret,
								  needs_unwind_info, NULL);
	}
	return -UNW_ENOINFO;
}

static bool find_registered_rule(struct own_process *process __attribute__((unused)),
				 const struct own_object *object __attribute__((unused)),
				 uint64_t address, struct rule *ret)
{
	unw_proc_info_t procedure;
	uint8_t *no_copy;

	return find_registered(address, &procedure, true) == 0 &&
	       rule_from_procedure(&local_space, NULL, &procedure, address, ret, &no_copy);
}

static int find_procedure(unw_addr_space_t space __attribute__((unused)), unw_word_t address,
			  unw_proc_info_t *ret, int needs_unwind_info,
			  void *argument __attribute__((unused)))
{
	unw_dyn_info_t table = { .format = UNW_INFO_FORMAT_REMOTE_TABLE };
	struct own_object object;
	struct own_tables tables;

	if (!own_object_find(address, &object))
		return find_registered(address, ret, needs_unwind_info);
	own_tables_open(&tables, &object);
	table.u.rti.segbase = tables.view.sections.eh_frame_hdr;
	table.u.rti.table_data = (uintptr_t)tables.header.entries;
	table.u.rti.table_len = tables.header.count;
	return _Ux86_64_dwarf_search_unwind_table(&local_space, address, &table, ret,
						  needs_unwind_info, NULL);
}

static void put_unwind_info(unw_addr_space_t space __attribute__((unused)),
			    unw_proc_info_t *procedure __attribute__((unused)),
			    void *argument __attribute__((unused)))
{
}

static int find_no_list(unw_addr_space_t space __attribute__((unused)),
			unw_word_t *ret __attribute__((unused)),
			void *argument __attribute__((unused)))
{
	return -UNW_ENOINFO;
}

static int access_memory(unw_addr_space_t space __attribute__((unused)), unw_word_t address,
			 unw_word_t *value, int is_write, void *argument __attribute__((unused)))
{
	if (!span_holds(readable_span(address), address, sizeof(*value)))
		return -UNW_EINVAL;
	if (is_write)
		memcpy((void *)address, value, sizeof(*value));
	else
		*value = load_own(address);
	return 0;
}

/* The argument is an unw_context_t. */
static int access_register(unw_addr_space_t space __attribute__((unused)), unw_regnum_t number,
			   unw_word_t *value, int is_write, void *argument)
{
	if ((unsigned)number > UNW_X86_64_RIP)
		return -UNW_EBADREG;
	if (is_write)
		*context_register(argument, (unsigned)number) = *value;
	else
		*value = *context_register(argument, (unsigned)number);
	return 0;
}

static int access_no_register(unw_addr_space_t space __attribute__((unused)),
			      unw_regnum_t number __attribute__((unused)),
			      unw_fpreg_t *value __attribute__((unused)),
			      int is_write __attribute__((unused)),
			      void *argument __attribute__((unused)))
{
	return -UNW_EBADREG;
}

struct unw_addr_space local_space = {
	.accessors = { find_procedure, put_unwind_info, find_no_list, access_memory,
		       access_register, access_no_register, resume_own_thread, find_own_name },
	.policy = UNW_CACHE_GLOBAL,
};
unw_addr_space_t _Ux86_64_local_addr_space = &local_space;
unw_addr_space_t _ULx86_64_local_addr_space = &local_space;

/* It has no initialiser, which would put its whole cache into the file. */
struct own_process local_process;

static __attribute__((constructor)) void heed_registered_tables(void)
{
	local_process.find_other_rule = find_registered_rule;
}

int unw_backtrace(void **frames, int room)
{
	struct own_stack stack = { (uint64_t *)frames, (size_t)MAX(room, 0),
				   .has_return_addresses = true };
	struct own_registers registers;

	own_registers_take(&registers);
	own_walk_callers(&local_process, &registers, &stack);
	return (int)stack.count;
}
