/* Asks the kernel for its functions' names, which costs far less than reading /proc/kallsyms. */
#pragma once

#include <stdint.h>

struct bpf_names;

/* NULL if BPF is unavailable. */
struct bpf_names *bpf_names_new(void);
void bpf_names_free(struct bpf_names *names);
/* NULL if no function holds the address. It lasts until the next call. */
const char *bpf_names_find(struct bpf_names *names, uint64_t address, uint64_t *start,
			   uint64_t *size);
