/*
 * An interpreter keeps its frames in a chain outside the native stack, and reuses them at once. So
 * the chain is copied at the sample, with the names and line tables that it refers to. The BPF
 * programs share this header.
 */
#pragma once

#include <linux/types.h>

/* A longer chain keeps this many of its innermost frames. */
#define MAX_CHAIN_FRAMES 2000
/* Some links are not shown as frames. */
#define MAX_CHAIN_LINKS (2 * MAX_CHAIN_FRAMES + 8)
#define MAX_CHAIN_BYTES (1 << 20)
#define MAX_OBJECT_SIZE 4096
/* Of a function's name or a path. The rest is cut off. */
#define MAX_NAME_BYTES 1024

enum interpreter_kind { INTERPRETER_PYTHON = 1, INTERPRETER_PHP, INTERPRETER_RUBY };

/* How to find the chains of one process. */
struct chain_plan {
	__u64 kind;
	/* Added to an ELF address of the interpreter's binary, it gives the address in memory. */
	__u64 bias;
	/* 0 at first. What the BPF program leaves here, it finds again at the next sample. */
	__u64 learned;
	/* The struct in that interpreter's layout.h. */
	__u64 layout[12];
};

/*
 * A copy is a sequence of objects. Each is one word with its address and its size, and then its
 * bytes, padded to a whole word.
 */
#define OBJECT_SIZE_SHIFT 48
#define OBJECT_ADDRESS_MASK ((1ULL << OBJECT_SIZE_SHIFT) - 1)
#define PADDED_OBJECT_SIZE(size) (8 + (((size) + 7) & ~7))
