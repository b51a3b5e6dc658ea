/*
 * The interface to a virtual machine: a runtime whose frames are on the native stack, and which
 * keeps a description of its code in its own memory. A sample needs nothing but its snapshot, so
 * the description is read during the walk.
 */
#pragma once

#include "profiler/runtimes/facts.h"
#include "profiler/runtimes/labels.h"

/* What is known of one binary that holds a machine. It heads a larger struct, from g_malloc. */
struct vm_build {
	const struct virtual_machine *machine;
	struct elf_segments segments;
	/* Any walker may set the rest. The strings are static, interned or NULL. */
	const char *_Atomic version;
	/* Why its frames cannot be read. */
	const char *_Atomic problem;
	/* The kernel refused to let one of its processes be read. */
	_Atomic bool is_forbidden;
};

/* One process's machine. It heads a larger struct. */
struct vm {
	const struct virtual_machine *machine;
	struct vm_build *build;
	/* Held during each call of the machine's functions. It guards the rest. */
	GMutex lock;
	struct remote remote;
	struct labels *labels;
	/* Of its generated code, and of the language's functions. */
	struct facts *code;
	struct facts *functions;
};

struct virtual_machine {
	/* As people write it. */
	const char *name;
	/* What its frames' stand-in binary is called, such as "java" for [java]. */
	const char *language;
	/* A perf map's name for a function goes before the machine's own. */
	bool prefers_perf_map;
	/* Of the struct that begins with a struct vm. */
	size_t size;
	/* Their readers' context is that struct. */
	const struct fact_kind *code;
	const struct fact_kind *functions;

	/* NULL unless the binary holds this machine. */
	struct vm_build *(*detect)(struct elf_file *file);
	/* For the rest of the larger struct. Either may be NULL. */
	void (*init)(struct vm *vm);
	void (*clear)(struct vm *vm);

	/* As the accessors of unspool.h. */
	enum unspool_code (*classify)(struct vm *vm, uint64_t pc, bool is_return_address,
				      bool is_generated);
	uint32_t (*label)(struct vm *vm, const struct unspool_frame *frame, uint64_t cfa);
	bool (*leave)(struct vm *vm, const struct unspool_frame *frame, struct unspool_step *ret);
};

/* x86-64's registers, by DWARF number. */
enum { VM_RAX = 0, VM_RDX = 1, VM_RBX = 3, VM_RBP = 6, VM_RSP = 7, VM_R13 = 13 };

/* 0 if the frame does not know it. */
static inline uint64_t frame_register(const struct unspool_frame *frame, unsigned number)
{
	return frame->known_registers >> number & 1 ? frame->registers[number] : 0;
}

static inline bool frame_read(const struct unspool_frame *frame, uint64_t address, uint64_t *ret)
{
	return unspool_snapshot_read(frame->snapshot, address, ret, sizeof(*ret));
}

/* 0 if the snapshot lacks it. */
static inline uint64_t frame_word(const struct unspool_frame *frame, uint64_t address)
{
	uint64_t word;

	return frame_read(frame, address, &word) ? word : 0;
}
