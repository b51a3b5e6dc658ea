/* libunwind's remote API, set up as perf does (a search of .eh_frame_hdr), with a large cache. */
#include "config.h"

#ifdef HAVE_LIBUNWIND

#include <errno.h>
#include <libunwind.h>
#include <signal.h>
#include <string.h>

#include "bench/unwinders/modules.h"

#define CACHE_ENTRIES 32768
/*
 * The header of .eh_frame_hdr: a version byte, three encoding bytes, a 4-byte pointer to .eh_frame,
 * and a 4-byte count of the entries that follow.
 */
#define TABLE_HEADER_SIZE 12

/* Exported, but in no header. */
int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t space, unw_word_t pc, unw_dyn_info_t *table,
				       unw_proc_info_t *ret, int needs_details, void *context);

static bool skips_signal_masks;

/*
 * libunwind blocks signals around each use of its cache, which takes two system calls a frame. This
 * stands in for the C library's function, so that those can be left out.
 */
__attribute__((visibility("default"))) int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
	int cause = skips_signal_masks ? 0 : pthread_sigmask(how, set, old);

	if (cause)
		errno = cause;
	return cause ? -1 : 0;
}

struct session {
	unw_addr_space_t space;
	GArray *modules;
	const struct unspool_snapshot *snapshot;
};

static int find_procedure(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *ret,
			  int needs_details, void *context)
{
	const struct session *session = context;
	const struct module *module = modules_find(session->modules, pc);

	for (size_t i = 0; module && i < module->header_count; i++) {
		uint64_t address = module->bias + module->headers[i].p_vaddr;
		const uint32_t *header;
		unw_dyn_info_t table;

		if (module->headers[i].p_type != PT_GNU_EH_FRAME ||
		    !(header = module_bytes(module, address, TABLE_HEADER_SIZE)))
			continue;
		table = (unw_dyn_info_t){ .format = UNW_INFO_FORMAT_REMOTE_TABLE,
					  .start_ip = module->start,
					  .end_ip = module->end,
					  .u.rti = { .segbase = address,
						     .table_data = address + TABLE_HEADER_SIZE,
						     .table_len = header[2] } };
		return UNW_OBJ(dwarf_search_unwind_table)(space, pc, &table, ret, needs_details,
							  context);
	}
	return -UNW_ENOINFO;
}

static void release_nothing(unw_addr_space_t space G_GNUC_UNUSED,
			    unw_proc_info_t *procedure G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
}

static int find_no_list(unw_addr_space_t space G_GNUC_UNUSED, unw_word_t *ret G_GNUC_UNUSED,
			void *context G_GNUC_UNUSED)
{
	return -UNW_ENOINFO;
}

static int read_memory(unw_addr_space_t space G_GNUC_UNUSED, unw_word_t address, unw_word_t *ret,
		       int writes, void *context)
{
	const struct session *session = context;

	/*
	 * In an epilogue, CFI can still place a register in a slot that has been popped. That is
	 * just below the stack pointer, outside the snapshot, and failing the read would end the
	 * walk.
	 */
	if (!writes && address - session->snapshot->ranges->address > (unw_word_t)-256) {
		*ret = 0;
		return 0;
	}
	return !writes && modules_read_word(session->modules, session->snapshot, address, ret)
		       ? 0
		       : -UNW_EINVAL;
}

static int read_register(unw_addr_space_t space G_GNUC_UNUSED, unw_regnum_t number, unw_word_t *ret,
			 int writes, void *context)
{
	const struct session *session = context;

	if (writes || (number != UNW_REG_IP && (number < 0 || number >= EVENT_REGISTERS)))
		return -UNW_EBADREG;
	*ret = number == UNW_REG_IP ? session->snapshot->pc : session->snapshot->registers[number];
	return 0;
}

static struct session *session_new(const struct world *world)
{
	unw_accessors_t accessors = { .find_proc_info = find_procedure,
				      .put_unwind_info = release_nothing,
				      .get_dyn_info_list_addr = find_no_list,
				      .access_mem = read_memory,
				      .access_reg = read_register };
	struct session *session = g_new0(struct session, 1);

	session->space = unw_create_addr_space(&accessors, 0);
	session->modules = modules_load(world);
	unw_set_caching_policy(session->space, UNW_CACHE_GLOBAL);
	/* Called twice, because the first call only resets the size. */
	unw_set_cache_size(session->space, CACHE_ENTRIES, 0);
	unw_set_cache_size(session->space, CACHE_ENTRIES, 0);
	return session;
}

static void session_free(gpointer pointer)
{
	struct session *session = pointer;

	if (!session)
		return;
	unw_destroy_addr_space(session->space);
	g_array_unref(session->modules);
	g_free(session);
}

static void *create(const struct corpus *corpus)
{
	GPtrArray *sessions = g_ptr_array_new_with_free_func(session_free);

	g_ptr_array_set_size(sessions, (gint)corpus->worlds->len);
	return sessions;
}

static uint32_t walk_one(struct session *session, uint64_t *frames)
{
	unw_cursor_t cursor;
	uint32_t count = 0;
	unw_word_t pc;

	if (unw_init_remote(&cursor, session->space, session) != 0)
		return 0;
	while (count < MAX_PEER_FRAMES && unw_get_reg(&cursor, UNW_REG_IP, &pc) == 0) {
		frames[count] = pc - (count > 0);
		count++;
		if (unw_step(&cursor) <= 0)
			break;
	}
	return count;
}

static void walk(void *context, struct timed_batch *batch)
{
	GPtrArray *sessions = context;

	for (size_t i = 0; i < batch->count; i++) {
		gpointer *slot = &sessions->pdata[batch->worlds[i]->index];
		struct session *session = *slot ? *slot : (*slot = session_new(batch->worlds[i]));

		session->snapshot = &batch->snapshots[i];
		batch->stacks[i] =
			(struct unspool_stack){ frames_for(batch, i),
						walk_one(session, frames_for(batch, i)) };
	}
}

static void walk_unmasked(void *context, struct timed_batch *batch)
{
	skips_signal_masks = true;
	walk(context, batch);
	skips_signal_masks = false;
}

const struct unwinder unwinder_libunwind_unmasked = { "libunwind-no-sigprocmask", create,
						      (GDestroyNotify)g_ptr_array_unref, NULL,
						      walk_unmasked };
const struct unwinder unwinder_libunwind = { "libunwind", create, (GDestroyNotify)g_ptr_array_unref,
					     NULL, walk };

#endif
