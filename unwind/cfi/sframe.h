/* SFrame, versions 1 and 2. The caller holds the image's lock. */
#pragma once

#include "unwind/base/map.h"
#include "unwind/profile/profile.h"

struct unspool_image;

struct sframe_function {
	uint64_t start;
	uint64_t end;
	/* The ELF address of its rows. */
	uint64_t rows;
	uint32_t row_count;
	uint8_t row_start_size;
	/* Its rows repeat every so many bytes, as a PLT's do. 0 if they do not. */
	uint8_t period;
};

struct sframe_table {
	/* 0 if the image has none. */
	uint64_t address;
	bool is_indexed;
	/* From the CFA. 0 where each row says it. */
	int8_t fp_offset;
	int8_t return_offset;
	VECTOR(struct sframe_function) functions;
	/* By a function's start. */
	struct map profiles;
};

/* NULL if none holds the address. */
const struct sframe_function *sframe_find(struct unspool_image *image, uint64_t address);
/* NULL if memory ran out. */
struct profile *sframe_build_profile(struct unspool_image *image,
				     const struct sframe_function *function);
