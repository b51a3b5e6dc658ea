#include "profiler/runtimes/vms.h"

#include <errno.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/base/error.h"
#include "profiler/runtimes/runtime.h"
#include "profiler/target/proc.h"

/* For this long, a new process is always read as soon as can be. It may end at any moment. */
#define INFANCY_NS (10 * NS_PER_SECOND)

bool vms_detect(struct binary *binary, struct elf_file *file)
{
	for (const struct runtime *const *each = known_runtimes; *each; each++) {
		const struct virtual_machine *machine = (*each)->machine;
		struct vm_build *build = machine ? machine->detect(file) : NULL;

		if (!build)
			continue;
		build->machine = machine;
		build->segments = file->segments;
		if (unspool_image_arch(binary->image) != unspool_arch_find("x86_64"))
			build->problem = "is not built for x86-64";
		binary->vm = build;
		binary->runtime = machine->language;
		return true;
	}
	return false;
}

/* Whether the process began after the profiler did. */
static bool is_new(const struct process *process)
{
	uint64_t ours, theirs;

	return stat_fields(getpid(), 0, STAT_START_TIME, 1, &ours) &&
	       stat_fields((int)process->pid, 0, STAT_START_TIME, 1, &theirs) && theirs >= ours;
}

static struct vm *attach(const struct process *process, const struct mapping_event *mapping)
{
	const struct processes *processes = process->owner;
	struct vm_build *build = mapping->binary->vm;
	const struct virtual_machine *machine = build->machine;
	struct vm *vm;

	if (!processes->is_live && !processes->read_memory)
		return NULL;
	vm = g_rc_box_alloc0(machine->size);
	*vm = (struct vm){ machine, build, .labels = labels_new() };
	g_mutex_init(&vm->lock);
	vm->remote = (struct remote){
		.core = { processes->read_memory, processes->context },
		.fd = processes->is_live ? -1 : binary_reopen(mapping->binary),
		.segments = &build->segments,
		.bias = elf_segments_bias(&build->segments, mapping->start, mapping->offset),
	};
	/* The main thread is the least likely to end early. */
	if (processes->is_live)
		vm->remote.tid = (int)(thread_is_alive((int)process->pid) ? process->pid
									  : process->live_tid);
	if (processes->is_live && is_new(process))
		vm->remote.started_at = monotonic_ns();
	vm->code = facts_new(machine->code, vm, &vm->remote);
	vm->functions = facts_new(machine->functions, vm, &vm->remote);
	if (machine->init)
		machine->init(vm);
	return vm;
}

static void clear(gpointer pointer)
{
	struct vm *vm = pointer;

	if (vm->machine->clear)
		vm->machine->clear(vm);
	facts_free(vm->code);
	facts_free(vm->functions);
	labels_free(vm->labels);
	if (vm->remote.fd >= 0)
		close(vm->remote.fd);
	g_mutex_clear(&vm->lock);
}

static void release(struct vm *vm)
{
	g_rc_box_release_full(vm, clear);
}

/* NULL if the process has no machine that can be read. */
static struct vm *enter(const struct process *process)
{
	struct vm *vm = process->vm;

	if (!vm || vm->build->problem)
		return NULL;
	g_mutex_lock(&vm->lock);
	facts_tidy(vm->code);
	facts_tidy(vm->functions);
	return vm;
}

static void leave(struct vm *vm)
{
	code_view.surprises +=
		vm->remote.started_at && code_view.last < vm->remote.started_at + INFANCY_NS;
	if (vm->remote.refusal == EPERM)
		vm->build->is_forbidden = true;
	g_mutex_unlock(&vm->lock);
}

static enum unspool_code classify_code(void *context, uint64_t pc, bool is_return_address,
				       bool is_generated)
{
	struct vm *vm = enter(context);
	enum unspool_code code;

	if (!vm)
		return UNSPOOL_CODE_NATIVE;
	code = vm->machine->classify(vm, pc, is_return_address, is_generated);
	leave(vm);
	return code;
}

static uint32_t label_frame(void *context, const struct unspool_frame *frame, uint64_t cfa)
{
	struct vm *vm = enter(context);
	uint32_t label;

	if (!vm)
		return 0;
	label = vm->machine->label(vm, frame, cfa);
	/* Without permission, the frames stay native, and a perf map can still name them. */
	if (vm->remote.refusal == EPERM)
		label = 0;
	leave(vm);
	return label;
}

static bool leave_managed_frame(void *context, const struct unspool_frame *frame,
				struct unspool_step *ret)
{
	struct vm *vm = enter(context);
	bool has_caller = vm && vm->machine->leave(vm, frame, ret);

	if (vm)
		leave(vm);
	return has_caller;
}

const struct vm_hooks vm_hooks = { attach, release, classify_code, label_frame,
				   leave_managed_frame };

size_t vm_labels(struct vm *vm, uint32_t number, struct label ret[MAX_INLINE_DEPTH])
{
	size_t count = 0;

	g_mutex_lock(&vm->lock);
	for (; number && count < MAX_INLINE_DEPTH; number = ret[count++].outer)
		ret[count] = *labels_get(vm->labels, number);
	g_mutex_unlock(&vm->lock);
	return count;
}

void vms_report(const struct binaries *binaries)
{
	for (guint i = 0; i < binaries->all->len; i++) {
		const struct binary *binary = binaries->all->pdata[i];
		const struct vm_build *build = binary->vm;

		if (!build || !binary->is_sampled)
			continue;
		if (build->problem)
			say("only native frames are shown for %s: %s%s%s %s", binary->path,
			    build->machine->name, build->version ? " " : "", build->version ?: "",
			    build->problem);
		else if (build->is_forbidden)
			say("only native frames are shown for %s: there is no permission to read "
			    "its "
			    "process. Run as root, or as its user with `sudo sysctl "
			    "kernel.yama.ptrace_scope=0`",
			    binary->path);
	}
}
