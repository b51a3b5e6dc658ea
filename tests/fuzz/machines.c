/* Virtual machines' objects. The input is a small memory, in which every pointer leads somewhere.
 */
#include "profiler/runtimes/hotspot/layout.h"
#include "profiler/runtimes/runtime.h"
#include "profiler/runtimes/v8/layout.h"
#include "profiler/runtimes/vms.h"
#include "tests/fuzz/fuzz.h"

#define FRAME_COUNT 8
/* Reads fail beyond this, so that a wild length ends them. */
#define MEMORY_SIZE (1 << 16)

extern const struct runtime hotspot_runtime, v8_runtime;

static size_t read_around(void *context, uint64_t address, void *buffer, size_t size)
{
	const GBytes *memory = context;
	size_t memory_size;
	const uint8_t *bytes = g_bytes_get_data((GBytes *)memory, &memory_size);

	size = MIN(size, MEMORY_SIZE);
	for (size_t i = 0; i < size; i++)
		((uint8_t *)buffer)[i] = bytes[(address + i) % memory_size];
	return size;
}

/* Fields of a byte each make most pointers small, and so most objects reachable. */
static void lay_out_hotspot(struct hotspot *jvm, const uint8_t *bytes)
{
	struct layout *layout = &jvm->layout;
	uint64_t place = 0;

#define X(name, names) layout->name = (struct field){ ++place, 1 };
	HOTSPOT_FIELDS(X)
#undef X
	layout->pc_size.place = layout->pc_scope.place + 1;
	layout->nmethod_size.place = layout->const_method_size.place = place;
	layout->immutable_data.width = layout->mutable_data.width = bytes[1] & 1;
	layout->version = 8 + bytes[2] % 18;
	layout->code_heaps[layout->heap_count++] = (struct code_heap){ 0, MEMORY_SIZE, 3, 10 };
	jvm->arch = unspool_arch_find("x86_64");
	jvm->is_ready = true;
}

/* The input's own bytes give the constants. */
static void lay_out_v8(struct v8_build *build, const uint8_t *bytes)
{
	size_t index = 0;

#define X(name, names, fallback) build->name = bytes[++index];
	V8_CONSTANTS(X)
#undef X
	build->bytecode_count = UINT8_MAX;
	memset(build->bytecode_sizes, 1 + bytes[1] % 3, sizeof(build->bytecode_sizes));
}

static void ask_about_frames(struct process *process, const uint8_t *bytes, size_t size)
{
	uint64_t registers[EVENT_REGISTERS];
	struct unspool_range stack = { 0, size, bytes };
	struct unspool_snapshot snapshot = { process->space, 0, registers, UINT16_MAX, &stack, 1 };
	struct label labels[MAX_INLINE_DEPTH];

	for (size_t i = 0; i < FRAME_COUNT; i++) {
		struct unspool_frame frame = { &snapshot, number_at(bytes, size - 2 * i - 2, 2),
					       i % 2,	  i > 1,
					       registers, UINT16_MAX };
		struct unspool_step step = { 0 };

		for (size_t each = 0; each < EVENT_REGISTERS; each++)
			registers[each] =
				bytes[size - 2 * FRAME_COUNT - 1 - i - each] * UINT64_C(8);
		vm_hooks.classify_code(process, frame.pc, frame.is_return_address,
				       frame.is_generated);
		vm_hooks.leave_managed_frame(process, &frame, &step);
		vm_labels(process->vm, step.label, labels);
	}
}

static void fuzz_machine(const uint8_t *bytes, size_t size)
{
	g_autoptr(GBytes) memory = g_bytes_new_static(bytes, size);
	struct processes *processes;
	struct v8_build *build;
	struct binary *binary;
	struct process *process;

	if (size < 128)
		return;
	processes = processes_new(false, &vm_hooks);
	processes->read_memory = read_around;
	processes->context = memory;
	build = g_new0(struct v8_build, 1);
	build->head.machine = (bytes[0] % 2 ? v8_runtime : hotspot_runtime).machine;
	lay_out_v8(build, bytes);
	binary = binary_new("", NULL);
	binary->reopened_inode = 1;
	binary->vm = &build->head;
	process = processes_thread(processes, &(struct event){ .pid = 1, .tid = 1 })->process;
	process->vm = vm_hooks.attach(process, &(struct mapping_event){ .binary = binary });
	if (bytes[0] % 2 == 0)
		lay_out_hotspot((struct hotspot *)process->vm, bytes);
	ask_about_frames(process, bytes, size);
	processes_free(processes);
	binary_free(binary);
}

const struct fuzz_target machine_targets[] = { { "machine", fuzz_machine }, { NULL } };
