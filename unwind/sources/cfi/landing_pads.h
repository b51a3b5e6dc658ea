/*
 * A function's landing pads, where exceptions enter it, from the call-site table of its LSDA
 * (language-specific data area). No jump leads to them, so analysis would not find them otherwise.
 */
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
/*
 * The landing pad for a call at `address`, or 0. Also gives the bytes of pushed arguments that the
 * unwinder pops before it jumps there.
 */
uint64_t landing_pad_for(const struct landing_pads *pads, uint64_t address, uint64_t *popped_ret);
