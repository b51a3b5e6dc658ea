# shellcheck shell=bash disable=SC2034,SC2154 # bench/run and its parts share variables.
# The unwinders alone, on the same snapshots.

# A table of the JSON that unspool-bench prints.
unwinder_table() {
	jq -r --arg name "$1" '
		def ns: . * 10 | round / 10;
		def spread($field): (.[$field + "_quartiles"] | .[1] - .[0]) / .[$field] * 50 | round;
		def cell($field): "\(.[$field] | ns) ±\(spread($field))%";
		.results as $all | $all[] | select(.memory == "cold") | .unwinder as $who |
		[$name, $who, ($all[] | select(.memory == "hot" and .unwinder == $who) | cell("ns_per_frame")),
			cell("ns_per_frame"), cell("single_ns_per_frame"), cell("first_pass_ns_per_frame"),
			"\(.agree * 10000 | floor / 100)%"] | "| " + join(" | ") + " |"'
}

part_unwinders() {
	local corpus

	record_compile
	perf_record -F 1999 -o python3.data -- /usr/bin/python3 "$ROOT/bench/programs/workload.py" 5
	gcc -O2 -fno-omit-frame-pointer "$ROOT/bench/programs/random_paths.c" -o random_paths
	perf_record -F 1999 -o random_paths.data -- ./random_paths 5
	start_redis
	load_redis
	perf_record -F 1999 -o redis-server.data -p "$redis" -- sleep 6
	stop_all
	for corpus in cc1plus python3 redis-server random_paths; do
		LD_LIBRARY_PATH=$libunwind unspool-bench --json --rounds 9 \
			${baseline:+--baseline "$baseline/.libs/libunspool.so"} "$corpus.data" |
			tee "$corpus.json" | unwinder_table "$corpus"
	done
}
