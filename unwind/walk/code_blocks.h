/*
 * A walker's recent reads of images' code. Each new site needs the instructions around it, and a
 * system call for them is the largest part of its cost.
 */
#pragma once

#include "unwind/space/space.h"

#define CODE_BLOCK_BITS 7
#define CODE_BLOCK_SIZE 512
/* Blocks overlap by the most that one read may ask for, so that none needs two. */
#define LONGEST_CODE_READ 128
#define MOST_UNVERIFIED 16

struct code_block {
	/* Its address plus the space's version, or 0. */
	uint64_t key;
	size_t size;
	uint8_t bytes[CODE_BLOCK_SIZE + LONGEST_CODE_READ];
};

/* Zeroed, it is empty. */
struct code_blocks {
	/* Images that were read with no check that their files are unchanged. */
	size_t unverified_count;
	struct unspool_image *unverified[MOST_UNVERIFIED];
	/* Turns the blocks off, so that each read is checked. */
	bool is_wary;
	struct code_block blocks[1 << CODE_BLOCK_BITS];
};

/* As space_read_code. `blocks` may be NULL. */
size_t code_blocks_read(struct code_blocks *blocks, const struct unspool_space *space,
			const struct mapping *mapping, uint64_t address, void *buffer, size_t size);
/*
 * Call this before the images can go, and before anything that came of the reads is used. False if
 * a file has been written to. The blocks are then empty.
 */
bool code_blocks_verify(struct code_blocks *blocks);
