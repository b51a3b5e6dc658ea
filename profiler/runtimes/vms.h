/* Finds virtual machines in binaries, and lets walks ask them about frames through vm.h. */
#pragma once

#include "profiler/binaries/binaries.h"
#include "profiler/processes/processes.h"
#include "profiler/runtimes/vm.h"

/* Sets the binary's `vm`, and returns true, if its file holds one. */
bool vms_detect(struct binary *binary, struct elf_file *file);

/* For processes_new. */
extern const struct vm_hooks vm_hooks;

/* Copies a label and those that it is inlined into, innermost first. Returns how many. */
size_t vm_labels(struct vm *vm, uint32_t number, struct label ret[MAX_INLINE_DEPTH]);

/* Says which sampled machines' frames are not shown. */
void vms_report(const struct binaries *binaries);
