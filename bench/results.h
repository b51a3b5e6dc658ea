/* Prints the benchmark's results. */
#pragma once

#include "bench/measure.h"

void results_print_table(const struct corpus *corpus, const struct result *results, size_t count,
			 size_t rounds);
void results_print_json(const struct corpus *corpus, const struct result *results, size_t count,
			size_t rounds);
