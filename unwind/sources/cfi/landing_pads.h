/* Where exceptions enter a function, from its language-specific data area. */
#pragma once

#include "unwind/sources/cfi/program.h"

struct call_site {
	uint64_t start;
	uint64_t end;
	uint64_t pad;
};

struct landing_pads {
	VECTOR(struct call_site) sites;
	struct argument_rows arguments;
};

/* Replaces what `pads` held. A damaged table gives the sites before the damage. */
void landing_pads_read(struct landing_pads *pads, const struct fde *fde);
void landing_pads_clear(struct landing_pads *pads);
/* The pad for an exception at `address`, or 0, and how many pushed bytes are gone by then. */
uint64_t landing_pad_for(const struct landing_pads *pads, uint64_t address, uint64_t *popped_ret);
