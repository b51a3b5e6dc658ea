#include "unwind/sources/analysis/bounds.h"

#include "unwind/sources/analysis/landmarks.h"

/* Narrows the span to the FDE that covers the address, or else to the gap between two. */
static bool is_in_table(struct analyser *analyser, uint64_t address, bool is_plt, struct span *span)
{
	struct fde fde;

	return cfi_find_span(analyser->eh_frame, address, span, &fde) ||
	       cfi_find_span(analyser->debug_frame, address, span, &fde) ||
	       (!is_plt && sframe_find(analyser->sframe, address, span));
}

/* Narrows the span to the symbol that covers the address, or else to the gap between two. */
static bool is_in_symbol(const struct symbol_table *symbols, uint64_t address, struct span *span)
{
	const struct symbol *covering = symbol_covering(symbols, address);
	size_t after;

	if (covering) {
		span_cut(span, address, covering->start);
		span_cut(span, address, covering->end);
		return true;
	}
	after = span_cut_by_vector(span, address, &symbols->sorted);
	if (after)
		span_cut(span, address, symbols->sorted.items[after - 1].highest_end);
	return false;
}

bool find_declared_range(struct analyser *analyser, uint64_t address, struct code_range *ret)
{
	const struct code_section *section = object_code_section(analyser->object, address);
	enum range_kind kind = RANGE_UNBOUNDED;
	struct span span;

	if (!section)
		return false;
	span = (struct span){ section->start, section->end };
	if (is_in_table(analyser, address, section->is_plt, &span))
		kind = RANGE_FDE;
	else if (!section->is_plt && is_in_symbol(object_symbols(analyser->object), address, &span))
		kind = RANGE_SYMBOL;
	else
		span_cut(&span, address, analyser->object->entry);
	*ret = (struct code_range){ span.start, span.end, kind, section->is_plt };
	return true;
}

bool find_code_range(struct analyser *analyser, uint64_t address, struct code_range *ret)
{
	const struct code_map *map;
	struct span span;

	if (!find_declared_range(analyser, address, ret))
		return false;
	if (ret->kind != RANGE_UNBOUNDED || ret->is_plt ||
	    ret->end - ret->start < SMALLEST_MAPPED_GAP)
		return true;
	span = (struct span){ ret->start, ret->end };
	if (landmarks_are_used(analyser))
		landmarks_cut_span(analyser, address, &span);
	map = code_map_get(analyser, CODE_MAP_WITHOUT_FDE);
	span_cut_by_vector(&span, address, &map->callees);
	span_cut_by_vector(&span, address, &map->splits);
	ret->start = span.start;
	ret->end = span.end;
	return true;
}

void narrow_span_to_range(struct analyser *analyser, uint64_t address, struct span *span)
{
	struct object *object = analyser->object;
	struct code_range range;
	size_t after;

	if (find_code_range(analyser, address, &range)) {
		span_cut(span, address, range.start);
		span_cut(span, address, range.end);
		/* A symbol inside another has a range of its own. */
		if (range.kind == RANGE_SYMBOL)
			symbol_cut_span(object_symbols(object), address, span);
		return;
	}
	after = span_cut_by_vector(span, address, &object->code);
	if (after)
		span_cut(span, address, object->code.items[after - 1].end);
}
