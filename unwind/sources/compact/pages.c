/*
 * Finds an address's encoding. A first level of 12-byte entries leads to pages, whose entries are
 * either a pair of words, or one word that picks an encoding from a list.
 */
#include "unwind/sources/compact/compact.h"

#define VERSION 1
#define PAGE_REGULAR 2
#define PAGE_COMPRESSED 3
#define INDEX_ENTRY_SIZE 12
#define COMPRESSED_OFFSET_MASK 0xffffff

struct lookup {
	struct object *object;
	uint64_t address;
	struct span *span;
	/* Where the entry that was found last begins, as an address of code. */
	uint64_t start;
	bool failed;
};

/* Sorted entries, each of which begins with a function's offset from `base`. */
struct entries {
	uint64_t offset;
	uint64_t count;
	size_t size;
	uint64_t base;
	uint32_t mask;
};

/* `offset` is in the section. */
static uint32_t field(struct lookup *lookup, uint64_t offset, size_t size)
{
	const struct section_addresses *sections = &lookup->object->sections;
	struct reader reader =
		object_reader(lookup->object, sections->compact_unwind + offset, size);
	uint32_t value = (uint32_t)reader_unsigned(&reader, size);

	lookup->failed |= reader.failed || offset + size > sections->compact_unwind_size;
	return value;
}

/* The offset of the last entry that starts at or before the address, or 0. */
static uint64_t search(struct lookup *lookup, const struct entries *entries)
{
	uint64_t low = 0, high = entries->count, found = 0;

	while (low < high && !lookup->failed) {
		uint64_t middle = low + (high - low) / 2,
			 entry = entries->offset + middle * entries->size;
		uint64_t start = entries->base + (field(lookup, entry, 4) & entries->mask);

		span_cut(lookup->span, lookup->address, start);
		if (start <= lookup->address) {
			found = entry;
			lookup->start = start;
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return found;
}

/* The section's common encodings come first, and then the page's own. */
static uint32_t listed_encoding(struct lookup *lookup, uint64_t page, uint32_t index)
{
	uint32_t common_count = field(lookup, 8, 4);

	if (index < common_count)
		return field(lookup, field(lookup, 4, 4) + UINT64_C(4) * index, 4);
	index -= common_count;
	lookup->failed |= index >= field(lookup, page + 10, 2);
	return field(lookup, page + field(lookup, page + 8, 2) + UINT64_C(4) * index, 4);
}

static uint32_t encoding_in_page(struct lookup *lookup, uint64_t page)
{
	uint32_t kind = field(lookup, page, 4);
	struct entries entries = { page + field(lookup, page + 4, 2), field(lookup, page + 6, 2), 8,
				   lookup->object->macho.header_address, UINT32_MAX };
	uint64_t entry;

	if (kind == PAGE_COMPRESSED) {
		entries.size = 4;
		entries.base = lookup->start;
		entries.mask = COMPRESSED_OFFSET_MASK;
	} else if (kind != PAGE_REGULAR) {
		return 0;
	}
	entry = search(lookup, &entries);
	if (!entry)
		return 0;
	return kind == PAGE_REGULAR ? field(lookup, entry + 4, 4)
				    : listed_encoding(lookup, page, field(lookup, entry, 4) >> 24);
}

bool compact_find_rule(struct object *object, uint64_t address, struct span *span, struct rule *ret)
{
	const struct code_section *section = object_code_section(object, address);
	struct lookup lookup = { object, address, span };
	uint64_t entry, page;
	uint32_t encoding;

	if (!object->sections.compact_unwind || field(&lookup, 0, 4) != VERSION)
		return false;
	entry = search(&lookup, &(struct entries){ field(&lookup, 20, 4), field(&lookup, 24, 4),
						   INDEX_ENTRY_SIZE, object->macho.header_address,
						   UINT32_MAX });
	/* The last entry only marks the end, and has no page. */
	page = entry ? field(&lookup, entry + 4, 4) : 0;
	encoding = page ? encoding_in_page(&lookup, page) : 0;
	span_cut_by_vector(span, address, &object->code);
	return !lookup.failed && section && !section->is_plt &&
	       compact_decode(object, encoding, lookup.start, ret);
}
