#include "profiler/processes/processes.h"

#include "profiler/base/cpus.h"
#include "profiler/events/sampling.h"
#include "profiler/processes/moved_code.h"

/* An exited thread is kept this long, for samples that follow its exit record. */
#define KEEP_EXITED_NS UINT64_C(2000000000)

static size_t read_live_code(void *context, uint64_t address, void *buffer, size_t size)
{
	struct process *process = context;

	return live_code_read(&process->code, (int)process->live_tid, address, buffer, size);
}

static void clear_address_space(struct process *process)
{
	unspool_space_destroy(process->space);
	live_code_clear(&process->code);
	g_clear_pointer(&process->placements, g_array_unref);
	process->extents = (struct stack_extents){ 0 };
	process->interpreter.binary = NULL;
	g_clear_pointer(&process->notes, g_hash_table_unref);
	g_clear_pointer(&process->blocks, g_hash_table_unref);
	if (process->vm)
		process->owner->vm_hooks->release(g_steal_pointer(&process->vm));
	process->next_resync = process->resyncs = 0;
}

static size_t read_stopped(void *context, uint64_t address, void *buffer, size_t size)
{
	const struct processes *processes = ((const struct process *)context)->owner;

	return processes->read_memory(processes->context, address, buffer, size);
}

/* Replaces the address space with a copy of the parent's, or an empty one if `parent` is NULL. */
static void reset_address_space(struct process *process, const struct process *parent,
				const struct unspool_arch *arch)
{
	const struct processes *processes = process->owner;
	struct unspool_space_options options = { sizeof(options),
						 processes->is_live ? read_live_code : NULL,
						 process,
						 processes->read_memory ? read_stopped : NULL };
	enum unspool_error error;

	if (processes->vm_hooks) {
		options.classify_code = processes->vm_hooks->classify_code;
		options.label_frame = processes->vm_hooks->label_frame;
		options.leave_managed_frame = processes->vm_hooks->leave_managed_frame;
	}
	clear_address_space(process);
	process->placements = parent ? g_array_copy(parent->placements)
				     : g_array_new(false, false, sizeof(struct placement));
	process->has_image = parent && parent->has_image;
	if (parent)
		process->interpreter = parent->interpreter;
	if (parent && parent->vm) {
		process->vm = g_rc_box_acquire(parent->vm);
		process->vm_binary = parent->vm_binary;
	}
	if (parent)
		error = unspool_space_fork(parent->space, &options, &process->space);
	else
		error = unspool_space_create(arch ?: unspool_arch_find(SAMPLED_ARCH), &options,
					     &process->space);
	if (error)
		g_error("%s", unspool_error_text(error));
	process->is_narrow = unspool_space_arch(process->space) == unspool_arch_find(NARROW_ARCH);
}

static struct process *add_process(struct processes *processes, uint32_t pid,
				   const struct process *parent)
{
	struct process *process = g_new0(struct process, 1);

	process->pid = pid;
	process->live_tid = pid;
	process->owner = processes;
	if (pid == 0)
		g_strlcpy(process->name, "swapper", NAME_SIZE);
	reset_address_space(process, parent, NULL);
	g_hash_table_insert(processes->by_pid, GUINT_TO_POINTER(pid), process);
	return process;
}

static void remove_thread(struct processes *processes, uint32_t tid)
{
	struct thread *thread = g_hash_table_lookup(processes->threads, GUINT_TO_POINTER(tid));
	struct process *process = thread ? thread->process : NULL;

	if (!thread)
		return;
	g_hash_table_remove(processes->threads, GUINT_TO_POINTER(tid));
	g_array_unref(thread->streams);
	g_clear_pointer(&thread->callers, g_hash_table_unref);
	g_free(thread);
	if (--process->references)
		return;
	if (g_hash_table_lookup(processes->by_pid, GUINT_TO_POINTER(process->pid)) == process)
		g_hash_table_remove(processes->by_pid, GUINT_TO_POINTER(process->pid));
	clear_address_space(process);
	identity_clear(&process->identity);
	g_free(process);
}

static struct thread *add_thread(struct processes *processes, struct process *process, uint32_t tid,
				 const char *name)
{
	struct thread *thread = g_new0(struct thread, 1);

	thread->tid = tid;
	thread->process = process;
	thread->streams = g_array_new(false, true, sizeof(uint64_t));
	thread->profile_id = NOT_IN_PROFILE;
	g_strlcpy(thread->name, name, NAME_SIZE);
	process->references++;
	remove_thread(processes, tid);
	g_hash_table_insert(processes->threads, GUINT_TO_POINTER(tid), thread);
	return thread;
}

static struct thread *find_thread(struct processes *processes, uint32_t pid, uint32_t tid)
{
	struct thread *thread = g_hash_table_lookup(processes->threads, GUINT_TO_POINTER(tid));
	struct process *process;

	if (thread && thread->process->pid == pid)
		return thread;
	process = g_hash_table_lookup(processes->by_pid, GUINT_TO_POINTER(pid));
	if (!process)
		process = add_process(processes, pid, NULL);
	return add_thread(processes, process, tid, process->name);
}

struct thread *processes_thread(struct processes *processes, const struct event *event)
{
	struct thread *thread = find_thread(processes, event->pid, event->tid);

	if (!thread->exit_time && thread->process->live_tid != thread->tid)
		thread->process->live_tid = thread->tid;
	return thread;
}

struct processes *processes_new(bool is_live, const struct vm_hooks *vm_hooks)
{
	struct processes *processes = g_new0(struct processes, 1);

	processes->is_live = is_live;
	processes->vm_hooks = vm_hooks;
	processes->by_pid = g_hash_table_new(NULL, NULL);
	processes->threads = g_hash_table_new(NULL, NULL);
	return processes;
}

void processes_free(struct processes *processes)
{
	g_autoptr(GList) tids = g_hash_table_get_keys(processes->threads);

	for (const GList *tid = tids; tid; tid = tid->next)
		remove_thread(processes, GPOINTER_TO_UINT(tid->data));
	g_hash_table_unref(processes->by_pid);
	g_hash_table_unref(processes->threads);
	g_queue_clear(&processes->exited);
	g_free(processes);
}

/* `parent` may be NULL. */
static void inherit_identity(struct process *child, struct process *parent,
			     const struct event *fork)
{
	if (parent && child->owner->is_live)
		identity_refresh(&parent->identity, parent->pid, parent->name, fork->time);
	identity_fork(&child->identity, parent ? &parent->identity : NULL, fork->parent.pid);
}

static void apply_fork(struct processes *processes, const struct event *event)
{
	const struct thread *parent =
		g_hash_table_lookup(processes->threads, GUINT_TO_POINTER(event->parent.tid));
	struct process *process =
		g_hash_table_lookup(processes->by_pid, GUINT_TO_POINTER(event->pid));

	if (!process || event->pid == event->tid) {
		process = add_process(processes, event->pid,
				      parent && event->pid == event->tid ? parent->process : NULL);
		if (parent)
			g_strlcpy(process->name, parent->name, NAME_SIZE);
		if (event->pid == event->tid && event->parent.pid)
			inherit_identity(process, parent ? parent->process : NULL, event);
	}
	add_thread(processes, process, event->tid, parent ? parent->name : process->name);
}

static void apply_name(struct processes *processes, const struct event *event)
{
	struct thread *thread = processes_thread(processes, event);

	g_strlcpy(thread->name, event_text(event), NAME_SIZE);
	thread->profile_id = NOT_IN_PROFILE;
	if (event->pid == event->tid)
		g_strlcpy(thread->process->name, thread->name, NAME_SIZE);
	if (event->is_exec) {
		/* An exec in another thread kills the main thread, and takes over its tid. */
		thread->exit_time = 0;
		thread->last_stack = 0;
		g_clear_pointer(&thread->callers, g_hash_table_unref);
		g_array_set_size(thread->streams, 0);
		identity_exec(&thread->process->identity);
		reset_address_space(thread->process, NULL, NULL);
	}
}

static void apply_mapping(struct processes *processes, const struct event *event)
{
	struct process *process = processes_thread(processes, event)->process;
	struct mapping_event reported = event->mapping;
	struct unspool_mapping mapping = { sizeof(mapping), reported.start, reported.end };

	if (reported.binary->image && !process->has_image &&
	    unspool_image_arch(reported.binary->image) != unspool_space_arch(process->space))
		reset_address_space(process, NULL, unspool_image_arch(reported.binary->image));
	process->has_image |= reported.binary->image != NULL;
	if (reported.binary->interpreter && !reported.is_data && !process->interpreter.binary)
		process->interpreter = reported;
	if (reported.binary->vm && !reported.is_data && !process->vm) {
		process->vm = processes->vm_hooks->attach(process, &reported);
		process->vm_binary = reported.binary;
	}
	if (!reported.binary->is_generated)
		placements_add(process->placements, &reported);
	else if (processes->is_live)
		placements_find_original(process->placements, (int)process->live_tid, &reported);
	if (reported.binary->is_generated)
		processes->code_fresh_since = MAX(processes->code_fresh_since, event->time);
	mapping.offset = reported.offset;
	mapping.image = reported.binary->image;
	mapping.tag = reported.binary;
	/* On failure the range stays unmapped, and walks that reach it stop with "no mapping". */
	if (!reported.is_data)
		unspool_space_map(process->space, &mapping);
}

static void apply_exit(struct processes *processes, const struct event *event)
{
	find_thread(processes, event->pid, event->tid)->exit_time = MAX(event->time, 1);
	g_queue_push_tail(&processes->exited, GUINT_TO_POINTER(event->tid));
	processes_reap(processes, event->time);
}

void processes_reap(struct processes *processes, uint64_t time)
{
	while (processes->exited.length) {
		const struct thread *oldest = g_hash_table_lookup(
			processes->threads, g_queue_peek_head(&processes->exited));

		if (oldest && oldest->exit_time && oldest->exit_time + KEEP_EXITED_NS > time)
			break;
		g_queue_pop_head(&processes->exited);
		if (oldest && oldest->exit_time)
			remove_thread(processes, oldest->tid);
	}
}

void processes_apply(struct processes *processes, const struct event *event)
{
	switch (event->kind) {
	case EVENT_FORK:
		apply_fork(processes, event);
		break;
	case EVENT_NAME:
		apply_name(processes, event);
		break;
	case EVENT_IDENTITY:
		if (processes_knows(processes, event))
			identity_apply(&processes_thread(processes, event)->process->identity,
				       event);
		break;
	case EVENT_MAPPING:
		apply_mapping(processes, event);
		break;
	case EVENT_EXIT:
		apply_exit(processes, event);
		break;
	default:
		break;
	}
}

bool thread_is_sampled_twice(struct thread *thread, const struct sample_event *sample)
{
	guint slot = sample->cpu * MAX_SAMPLED_EVENTS + sample->event_index;
	uint64_t *stream;

	if (!sample->stream || sample->cpu >= MAX_CPUS || sample->role != ROLE_RUNNING)
		return false;
	if (slot >= thread->streams->len)
		g_array_set_size(thread->streams, slot + 1);
	stream = &g_array_index(thread->streams, uint64_t, slot);
	if (!*stream)
		*stream = sample->stream;
	return *stream != sample->stream;
}

bool processes_knows(const struct processes *processes, const struct event *event)
{
	const struct thread *thread =
		g_hash_table_lookup(processes->threads, GUINT_TO_POINTER(event->tid));

	return thread && thread->process->pid == event->pid;
}

static void mark_binaries(const struct process *process, uint64_t time)
{
	struct unspool_mapping mapping = { .size = sizeof(mapping) };

	while (unspool_space_next_mapping(process->space, mapping.end, &mapping) == UNSPOOL_OK)
		((struct binary *)mapping.tag)->used_at = time;
	for (guint i = 0; i < process->placements->len; i++)
		g_array_index(process->placements, struct placement, i).binary->used_at = time;
	if (process->interpreter.binary)
		process->interpreter.binary->used_at = time;
	if (process->vm)
		process->vm_binary->used_at = time;
}

void processes_mark_binaries(const struct processes *processes, uint64_t time)
{
	g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
	GHashTableIter at;
	gpointer thread;

	/* Go through the threads, as `by_pid` lacks a process whose pid has been reused. */
	for (g_hash_table_iter_init(&at, processes->threads);
	     g_hash_table_iter_next(&at, NULL, &thread);) {
		if (g_hash_table_add(done, ((struct thread *)thread)->process))
			mark_binaries(((struct thread *)thread)->process, time);
	}
}
