#include "unwind/sources/analysis/landmarks.h"

#include "unwind/sources/analysis/bounds.h"

/* A sweep of less code than this takes under 0.2 s, and gives better bounds. */
#define SMALLEST_SECTION (16 << 20)
#define PROBE_COUNT 64
#define PROBE_SIZE 8192
/* A stretch with no landmark is divided at multiples of this, which bounds each search. */
#define LONGEST_STRETCH (UINT64_C(4) << 20)

enum landmark landmark_at(struct analyser *analyser, uint64_t address)
{
	size_t size = 2 * LANDMARK_REACH;
	const uint8_t *code =
		address % FUNCTION_ALIGNMENT == 0
			? object_load(analyser->object, address - LANDMARK_REACH, &size)
			: NULL;

	return code && size == 2 * LANDMARK_REACH
		       ? analyser->object->arch->landmark(code + LANDMARK_REACH)
		       : LANDMARK_NONE;
}

/* Whether the code there has no declared bounds, and a frame's prologue soon after. */
static bool probe(struct analyser *analyser, uint64_t address)
{
	struct code_range range;

	if (!find_declared_range(analyser, address, &range) || range.kind != RANGE_UNBOUNDED)
		return false;
	address -= address % FUNCTION_ALIGNMENT;
	for (size_t offset = 0; offset < PROBE_SIZE; offset += FUNCTION_ALIGNMENT) {
		if (landmark_at(analyser, address + offset) == LANDMARK_ENTRY)
			return true;
	}
	return false;
}

bool landmarks_are_used(struct analyser *analyser)
{
	const struct object *object = analyser->object;

	for (size_t i = 0;
	     !analyser->has_probed && object->arch->landmark && i < object->code.count; i++) {
		uint64_t start = object->code.items[i].start,
			 size = object->code.items[i].end - start;
		size_t hits = 0;

		for (size_t k = 0; size >= SMALLEST_SECTION && k < PROBE_COUNT; k++)
			hits += probe(analyser, start + size / PROBE_COUNT * k);
		analyser->uses_landmarks |= hits >= PROBE_COUNT * 3 / 4;
	}
	analyser->has_probed = true;
	return analyser->uses_landmarks;
}

void landmarks_cut_span(struct analyser *analyser, uint64_t address, struct span *span)
{
	uint64_t aligned = address - address % FUNCTION_ALIGNMENT, at = aligned;

	while (at > span->start && at % LONGEST_STRETCH && !landmark_at(analyser, at))
		at -= FUNCTION_ALIGNMENT;
	span_cut(span, address, at);
	at = aligned + FUNCTION_ALIGNMENT;
	while (at < span->end && at % LONGEST_STRETCH && !landmark_at(analyser, at))
		at += FUNCTION_ALIGNMENT;
	span_cut(span, address, at);
}
