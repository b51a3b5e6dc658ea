#include "unwind/sources/analysis/analyser.h"

void *analyser_decoder(struct analyser *analyser)
{
	const struct unspool_arch *arch = analyser->object->arch;

	if (!analyser->decoder && arch->decoder_create)
		analyser->decoder = arch->decoder_create();
	return analyser->decoder;
}

bool analyser_find_fde(struct analyser *analyser, uint64_t address, struct fde *ret)
{
	return cfi_find(analyser->eh_frame, address, ret) ||
	       cfi_find(analyser->debug_frame, address, ret);
}

void analyser_clear(struct analyser *analyser)
{
	if (analyser->decoder)
		analyser->object->arch->decoder_destroy(analyser->decoder);
	for (size_t kind = 0; kind < CODE_MAP_KINDS; kind++)
		code_map_clear(&analyser->code_maps[kind]);
}
