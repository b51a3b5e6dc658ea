# shellcheck shell=bash disable=SC2317 # take_turns calls the run_ functions.
# What --alloc costs the target, against heaptrack.

churn_loop() {
	gcc -O2 "$ROOT/bench/programs/churn.c" -o churn
	run_plain() { ./churn 50; }
	run_unspool() { unspool record --alloc -o out.unspool -- ./churn 50 2>/dev/null; }
	run_heaptrack() { heaptrack -o theirs ./churn 5 2>/dev/null | grep -E '^[0-9.]+ [0-9]+$'; }
	take_turns 7 plain unspool heaptrack
	paste {plain,unspool,heaptrack}.median | awk '{
		printf "A malloc and a free: %s ns alone, %s under unspool, %s under heaptrack. unspool adds 1/%.0f of what heaptrack does\n",
			$1, $3, $5, ($5 - $1) / ($3 - $1) }'
}

# A compile's time varies by more than the cost does. So this samples the CPU while --alloc runs, and
# gives the share of the compiler's time in the library, with the kernel's work for it.
compile() {
	local command=(g++ -O2 -DWITH_REGEX -c "$ROOT/tests/programs/inlined.cpp" -o /dev/null)

	timed() { "$@" bash -c 'TIMEFORMAT=%R; time "$@"' - "${command[@]}" 2>&1 | grep -E '^[0-9.]+$'; }
	run_plain() { timed; }
	run_unspool() { timed unspool record --alloc -o out.unspool --; }
	take_turns 15 plain unspool
	paste {plain,unspool}.median | awk '{ printf "A C++ compile: %s s alone, %s under unspool (%+.1f%%)\n", $1, $2, 100 * ($2 - $1) / $1 }'
	unspool record -F 9999 -o cost.folded -- unspool record --alloc -o out.unspool -- "${command[@]}" 2>/dev/null
	awk '/^cc1plus;/ { all += $NF }
		/^cc1plus;.*;(count_allocation|report_free|process_start|sampled_remove|is_unsampled|may_be_sampled)[; ]/ { ours += $NF }
		END { printf "%.2f%% of its samples are in the library\n", 100 * ours / all }' cost.folded
}

flat_memory() {
	local millions

	for millions in 100 1000; do
		unspool record --alloc --stats stats.json -o out.unspool -- ./churn "$millions" 2>/dev/null | cut -d ' ' -f 2 >target.peak
		jq -r --arg target "$(<target.peak)" \
			'"\(.samples) samples: the profiler peaked at \(.profiler_peak_bytes / 1048576 | round) MiB, the target at \($target)"' stats.json
	done
}

part_allocations() {
	churn_loop
	compile
	flat_memory
}
