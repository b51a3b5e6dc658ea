#include "unwind/image/bounds.h"

#include "unwind/image/image.h"

/* Narrows the range to the side of `cut` on which `address` lies. */
static void cut_at(struct code_range *range, uint64_t address, uint64_t cut)
{
	if (cut <= address)
		range->start = MAX(range->start, cut);
	else
		range->end = MIN(range->end, cut);
}

/* True if an FDE covers the address. Otherwise narrows the range to the gap between two. */
static bool narrow_by_table(struct cfi_table *table, uint64_t address, struct code_range *range)
{
	size_t after = cfi_count_up_to(table, address);
	struct fde fde;

	if (after && cfi_entry(table, after - 1, &fde)) {
		cut_at(range, address, fde.start);
		cut_at(range, address, fde.end);
		if (address < fde.end)
			range->kind = RANGE_FDE;
	}
	if (after < table->index.count)
		cut_at(range, address, table->index.items[after].start);
	return range->kind == RANGE_FDE;
}

static bool narrow_by_sframe(struct unspool_image *image, uint64_t address,
			     struct code_range *range)
{
	const struct sframe_function *function = sframe_find(image, address);

	if (function) {
		range->kind = RANGE_FDE;
		cut_at(range, address, function->start);
		cut_at(range, address, function->end);
	}
	return function;
}

static void narrow_by_symbols(const struct symbol_table *symbols, uint64_t address,
			      struct code_range *range)
{
	const struct symbol *covering = symbol_covering(symbols, address);
	size_t after = vector_count_up_to(&symbols->sorted, address);

	if (covering) {
		range->kind = RANGE_SYMBOL;
		cut_at(range, address, covering->start);
		cut_at(range, address, covering->end);
		return;
	}
	if (after)
		cut_at(range, address, symbols->sorted.items[after - 1].reach);
	if (after < symbols->sorted.count)
		cut_at(range, address, symbols->sorted.items[after].start);
}

bool image_declared_range(struct unspool_image *image, uint64_t address, struct code_range *ret)
{
	const struct code_section *section = image_code_section(image, address);

	if (!section)
		return false;
	*ret = (struct code_range){ section->start, section->end, RANGE_UNBOUNDED,
				    section->holds_stubs };
	if (!narrow_by_table(&image->eh_frame, address, ret) &&
	    !narrow_by_table(&image->debug_frame, address, ret) && !ret->holds_stubs &&
	    !narrow_by_sframe(image, address, ret))
		narrow_by_symbols(image_symbols(image), address, ret);
	if (ret->kind == RANGE_UNBOUNDED)
		cut_at(ret, address, image->entry);
	return true;
}

bool image_code_range(struct unspool_image *image, uint64_t address, struct code_range *ret)
{
	const struct code_map *map;
	size_t after;

	if (!image_declared_range(image, address, ret))
		return false;
	if (ret->kind != RANGE_UNBOUNDED || ret->holds_stubs ||
	    ret->end - ret->start < SMALLEST_MAPPED_GAP)
		return true;
	map = image_code_map(image, CODE_MAP_WITHOUT_FDE);
	after = vector_count_up_to(&map->callees, address);
	if (after)
		cut_at(ret, address, map->callees.items[after - 1]);
	if (after < map->callees.count)
		cut_at(ret, address, map->callees.items[after]);
	after = vector_count_up_to(&map->breaks, address);
	if (after)
		cut_at(ret, address, map->breaks.items[after - 1]);
	if (after < map->breaks.count)
		cut_at(ret, address, map->breaks.items[after]);
	return true;
}
