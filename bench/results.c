#include "bench/results.h"

#include <jansson.h>

static struct quartiles per_frame(const struct result *result, enum pass pass)
{
	double frames = (double)MAX(result->frames, 1);
	struct quartiles times = result->times[pass];

	return (struct quartiles){ times.low / frames, times.median / frames, times.high / frames };
}

static void add_times(json_t *row, const char *name, struct quartiles times)
{
	g_autofree char *spread_name = g_strconcat(name, "_quartiles", NULL);

	json_object_set_new(row, name, json_real(times.median));
	json_object_set_new(row, spread_name, json_pack("[ff]", times.low, times.high));
}

static json_t *json_row(const struct result *result, enum pass pass, double samples)
{
	json_t *row = json_pack(
		"{ss ss sI sf sI sI sf sf sI}", "unwinder", result->unwinder->name, "memory",
		pass == PASS_HOT ? "hot" : "cold", "frames", (json_int_t)result->frames, "agree",
		(double)result->equal / samples, "shorter", (json_int_t)result->shorter,
		"different", (json_int_t)result->different, "samples_per_second",
		samples * 1e9 / MAX(result->times[pass].median, 1), "first_pass_seconds",
		result->times[PASS_FIRST].median / 1e9, "memory_bytes",
		(json_int_t)result->memory_bytes);

	add_times(row, "ns_per_frame", per_frame(result, pass));
	add_times(row, "single_ns_per_frame", per_frame(result, pass + PASS_SINGLE_HOT));
	add_times(row, "first_pass_ns_per_frame", per_frame(result, PASS_FIRST));
	return row;
}

void results_print_json(const struct corpus *corpus, const struct result *results, size_t count,
			size_t rounds)
{
	json_t *rows = json_array();
	json_auto_t *root = json_pack("{sI sI so}", "samples", (json_int_t)corpus->samples->len,
				      "rounds", (json_int_t)rounds, "results", rows);

	for (const struct result *result = results; result < results + count; result++) {
		json_array_append_new(rows, json_row(result, PASS_HOT, corpus->samples->len));
		json_array_append_new(rows, json_row(result, PASS_COLD, corpus->samples->len));
	}
	json_dumpf(root, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(7));
	putchar('\n');
}

void results_print_table(const struct corpus *corpus, const struct result *results, size_t count,
			 size_t rounds)
{
	static const enum pass columns[] = { PASS_HOT, PASS_COLD, PASS_SINGLE_COLD, PASS_FIRST };
	double samples = corpus->samples->len;

	printf("%.0f samples, with %.1f frames and %.0f bytes each.\nTimes are ns a frame: the "
	       "median of %zu "
	       "rounds, and half the distance between their quartiles.\n\n",
	       samples, (double)results->frames / samples, (double)corpus->bytes / samples, rounds);
	printf("%-24s%15s%15s%15s%15s%10s%9s\n", "Unwinder", "Batches, hot", "Batches, cold",
	       "Singly, cold", "First pass", "Memory", "Agree");
	for (const struct result *result = results; result < results + count; result++) {
		printf("%-24s", result->unwinder->name);
		for (size_t i = 0; i < G_N_ELEMENTS(columns); i++) {
			struct quartiles times = per_frame(result, columns[i]);

			printf("%9.1f +-%2.0f%%", times.median,
			       50 * (times.high - times.low) / MAX(times.median, 1e-9));
		}
		printf("%6.1f MiB%8.2f%%\n", (double)result->memory_bytes / (1 << 20),
		       100 * (double)result->equal / samples);
	}
}
