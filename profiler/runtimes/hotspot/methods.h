/* The names and lines of Java methods, by the addresses of their Methods. */
#pragma once

#include "profiler/runtimes/hotspot/layout.h"

struct method {
	struct fact fact;
	/* Such as "java.util.HashMap.get" and "java/util/HashMap.java". */
	const char *name;
	const char *file;
	/* Where its bytecodes are. */
	uint64_t bytecodes;
	uint64_t bytecode_size;
	/* Of pairs of a bytecode's index and its line. */
	GArray *lines;
};

#define NO_BYTECODE UINT32_MAX

extern const struct fact_kind method_facts;

/* A stream of HotSpot's UNSIGNED5 numbers. */
struct numbers {
	const uint8_t *at;
	const uint8_t *end;
	unsigned version;
};

/* 0 past the end. */
uint32_t numbers_next(struct numbers *numbers);

/* The label of that bytecode of the method, in that kind of code, inlined into `outer`. */
uint32_t method_label(struct hotspot *jvm, const struct method *method, uint32_t index,
		      const char *code, uint32_t outer);
