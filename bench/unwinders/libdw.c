/* elfutils' unwinder, with one session for each world, so that its tables stay parsed. */
#include <elfutils/libdwfl.h>
#include <unistd.h>

#include "bench/unwinders/modules.h"

struct session {
	Dwfl *dwfl;
	GArray *modules;
	const struct unspool_snapshot *snapshot;
	uint64_t *frames;
	uint32_t frame_count;
};

static int find_no_debug_file(Dwfl_Module *module G_GNUC_UNUSED, void **data G_GNUC_UNUSED,
			      const char *name G_GNUC_UNUSED, Dwarf_Addr base G_GNUC_UNUSED,
			      const char *path G_GNUC_UNUSED, const char *link G_GNUC_UNUSED,
			      GElf_Word checksum G_GNUC_UNUSED, char **found G_GNUC_UNUSED)
{
	return -1;
}

/* Reports a single thread, with id 1. */
static pid_t next_thread(Dwfl *dwfl G_GNUC_UNUSED, void *session, void **thread)
{
	bool is_first = !*thread;

	*thread = session;
	return is_first;
}

static bool read_memory(Dwfl *dwfl G_GNUC_UNUSED, Dwarf_Addr address, Dwarf_Word *ret,
			void *context)
{
	const struct session *session = context;

	return modules_read_word(session->modules, session->snapshot, address, ret);
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
	const struct session *session = context;

	dwfl_thread_state_register_pc(thread, session->snapshot->pc);
	return dwfl_thread_state_registers(thread, 0, EVENT_REGISTERS,
					   session->snapshot->registers);
}

static struct session *session_new(const struct world *world)
{
	static const Dwfl_Callbacks files = { .find_debuginfo = find_no_debug_file };
	static const Dwfl_Thread_Callbacks threads = { .next_thread = next_thread,
						       .memory_read = read_memory,
						       .set_initial_registers = set_registers };
	struct session *session = g_new0(struct session, 1);

	session->dwfl = dwfl_begin(&files);
	session->modules = modules_load(world);
	for (guint i = 0; i < session->modules->len; i++) {
		const struct module *module = &g_array_index(session->modules, struct module, i);
		int fd = dup(module->fd);

		if (!dwfl_report_elf(session->dwfl, "", "", fd, module->bias, true))
			close(fd);
	}
	dwfl_report_end(session->dwfl, NULL, NULL);
	dwfl_attach_state(session->dwfl, NULL, 1, &threads, session);
	return session;
}

static void session_free(gpointer pointer)
{
	struct session *session = pointer;

	if (!session)
		return;
	dwfl_end(session->dwfl);
	g_array_unref(session->modules);
	g_free(session);
}

static void *create(const struct corpus *corpus)
{
	GPtrArray *sessions = g_ptr_array_new_with_free_func(session_free);

	g_ptr_array_set_size(sessions, (gint)corpus->worlds->len);
	return sessions;
}

static int take_frame(Dwfl_Frame *frame, void *context)
{
	struct session *session = context;
	Dwarf_Addr pc;

	/* Asking for `isactivation` would make libdw unwind the next frame to find out. */
	if (session->frame_count == MAX_PEER_FRAMES || !dwfl_frame_pc(frame, &pc, NULL))
		return DWARF_CB_ABORT;
	session->frames[session->frame_count] = pc - (session->frame_count > 0);
	session->frame_count++;
	return DWARF_CB_OK;
}

static void walk(void *context, struct timed_batch *batch)
{
	GPtrArray *sessions = context;

	for (size_t i = 0; i < batch->count; i++) {
		gpointer *slot = &sessions->pdata[batch->worlds[i]->index];
		struct session *session = *slot ? *slot : (*slot = session_new(batch->worlds[i]));

		session->snapshot = &batch->snapshots[i];
		session->frames = frames_for(batch, i);
		session->frame_count = 0;
		dwfl_getthread_frames(session->dwfl, 1, take_frame, session);
		batch->stacks[i] = (struct unspool_stack){ session->frames, session->frame_count };
	}
}

const struct unwinder unwinder_libdw = { "libdw", create, (GDestroyNotify)g_ptr_array_unref, NULL,
					 walk };
