/* The settings of symbolization. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The kernel that a recording was made on. */
struct kernel_reference {
	/* It is not the one that is running, so its functions cannot be named. */
	bool is_foreign;
	/* The address of _text, which KASLR changes at each boot. 0 means the present one. */
	uint64_t text_address;
	uint64_t text_end;
};

struct naming_options {
	/* Either one makes the namer read DWARF. */
	bool with_inlines;
	bool with_lines;
	/* NULL, or a list that ends in NULL. */
	char **debug_directories;
	/* May be NULL. It is read when the first kernel address is named. */
	const struct kernel_reference *kernel;
};
