#include "unwind/sources/cfi/landing_pads.h"

#include <dwarf.h>

#define LONGEST_HEADER 40
#define MAX_TABLE_SIZE (4 << 20)

void landing_pads_read(struct landing_pads *pads, const struct fde *fde)
{
	const struct cfi_table *table = fde->program.table;
	uint64_t pad_base = fde->start, size;
	struct cfi_reader reader;
	uint8_t encoding;

	pads->sites.count = pads->arguments.rows.count = 0;
	if (!fde->lsda)
		return;
	reader = cfi_reader_at(table, fde->lsda, LONGEST_HEADER);
	encoding = reader_byte(&reader.bytes);
	if (encoding != DW_EH_PE_omit)
		pad_base = cfi_read_pointer(&reader, encoding);
	/* The offset of the table of exception types. */
	if (reader_byte(&reader.bytes) != DW_EH_PE_omit)
		reader_uleb(&reader.bytes);
	encoding = reader_byte(&reader.bytes);
	size = reader_uleb(&reader.bytes);
	if (reader.bytes.failed || size > MAX_TABLE_SIZE)
		return;

	reader = cfi_reader_at(table, reader.end_address - reader_left(&reader.bytes), size);
	while (reader_left(&reader.bytes)) {
		uint64_t start = fde->start + cfi_read_pointer(&reader, encoding);
		uint64_t end = start + cfi_read_pointer(&reader, encoding);
		uint64_t pad = cfi_read_pointer(&reader, encoding);

		reader_uleb(&reader.bytes);
		if (reader.bytes.failed ||
		    (pad &&
		     !vector_push(&pads->sites, (struct call_site){ start, end, pad_base + pad })))
			break;
	}
	vector_sort(&pads->sites, compare_keys);
	cfi_read_argument_rows(fde, &pads->arguments);
}

void landing_pads_clear(struct landing_pads *pads)
{
	free(pads->sites.items);
	free(pads->arguments.rows.items);
	*pads = (struct landing_pads){ 0 };
}

uint64_t landing_pad_for(const struct landing_pads *pads, uint64_t address, uint64_t *popped_ret)
{
	size_t after_site = vector_count_up_to(&pads->sites, address);
	size_t after_row = vector_count_up_to(&pads->arguments.rows, address);

	if (!after_site || address >= pads->sites.items[after_site - 1].end)
		return 0;
	*popped_ret = after_row ? pads->arguments.rows.items[after_row - 1].size : 0;
	return pads->sites.items[after_site - 1].pad;
}
