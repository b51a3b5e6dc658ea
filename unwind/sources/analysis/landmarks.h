/*
 * Divides a very large object that keeps frame pointers, such as a browser, into functions without
 * a code map, whose sweep would take seconds. A landmark is an aligned address whose surrounding
 * bytes alone show that a function begins there.
 */
#pragma once

#include "unwind/sources/analysis/analyser.h"

/* Whether the object is of that kind. If so, its code maps stay empty. */
bool landmarks_are_used(struct analyser *analyser);
enum landmark landmark_at(struct analyser *analyser, uint64_t address);
/* Narrows the span to the landmarks on both sides of the address. */
void landmarks_cut_span(struct analyser *analyser, uint64_t address, struct span *span);
