/* Names addresses in the running kernel and its modules, through BPF or /proc/kallsyms. */
#pragma once

#include <stdint.h>

struct kernel_symbols;

/* NULL if their addresses are hidden from this user. */
struct kernel_symbols *kernel_symbols_read(void);
void kernel_symbols_free(struct kernel_symbols *symbols);
/* NULL if no function holds the address. */
const char *kernel_symbols_find(struct kernel_symbols *symbols, uint64_t address);
/* Where the kernel's text begins. */
uint64_t kernel_symbols_text(const struct kernel_symbols *symbols);
