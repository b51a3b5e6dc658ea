#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The kernel that a recording was made on. */
struct kernel_reference {
	/* It is not the one that is running, so its functions cannot be named. */
	bool is_foreign;
	/* Where its text began, which changes with every boot. 0 means where it begins now. */
	uint64_t text_address;
};

struct naming_options {
	/* Either takes debug information. */
	bool with_inlines;
	bool with_lines;
	/* NULL, or a list that ends in NULL. */
	char **debug_directories;
	/* May be NULL. It is read when the first kernel address is named. */
	const struct kernel_reference *kernel;
};
