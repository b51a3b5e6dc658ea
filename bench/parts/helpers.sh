# shellcheck shell=bash disable=SC2034,SC2154 # bench/run and its parts share variables.
# What the parts of bench/run share.

started=()
trap 'kill "${started[@]}" 2>/dev/null || true' EXIT

start() {
	"$@" >/dev/null 2>&1 &
	started+=($!)
}

stop_all() {
	kill "${started[@]}"
	wait "${started[@]}" 2>/dev/null || true
	started=()
}

free_port() {
	python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

start_redis() {
	port=$(free_port)
	start taskset -c 0 redis-server --bind 127.0.0.1 --port "$port" --save ''
	redis=$!
	until redis-cli -p "$port" ping >/dev/null 2>&1; do sleep 0.1; done
}

load_redis() {
	start taskset -c 1 redis-benchmark -h 127.0.0.1 -p "$port" -t set,get,incr,lpush,lpop -l -q
}

perf_record() {
	perf record -q -N -e cpu-clock -m 8M --call-graph dwarf,65528 "$@"
}

# Prints a command's CPU time in seconds, and its peak memory in MiB.
cost_once() {
	local TIMEFORMAT='%3U %3S'

	{ time command time -f %M -o time.txt "$@" >/dev/null 2>&1; } 2>&1 |
		awk '{ getline peak <"time.txt"; printf "%.3f %.0f\n", $1 + $2, peak / 1024 }'
}

# Prints a command's wall time in seconds, and its peak memory in MiB.
wall_once() {
	local before=$EPOCHREALTIME

	command time -f %M -o time.txt "$@" >/dev/null 2>&1
	echo "$before $EPOCHREALTIME $(<time.txt)" | awk '{ printf "%.3f %.0f\n", $2 - $1, $3 / 1024 }'
}

# profiler_cost PROGRAM ARGUMENT...: records, and prints the profiler's own CPU time and peak memory,
# and the share of whole stacks.
profiler_cost() {
	"$1" record -o out.unspool --stats stats.json "${@:2}" >/dev/null 2>&1 || true
	jq -r '"\(.profiler_cpu_seconds * 1000 | round / 1000) \(.profiler_peak_bytes / 1048576 | round) " +
		"\(.whole / .samples * 10000 | round / 100)"' stats.json
}

median() {
	sort -n | awk '{ line[NR] = $0 } END { print line[int((NR + 1) / 2)] }'
}

# cost RUNS COMMAND...: the median of several runs of cost_once.
cost() {
	local _
	for _ in $(seq "$1"); do
		cost_once "${@:2}"
	done | median
}

# versus LABEL "OUR_COST" "THEIR_COST": a table row. Each cost is "SECONDS MIB [PERCENT_WHOLE]".
versus() {
	printf '%s\n' "$2" "$3" | awk -v label="$1" '{ seconds[NR] = $1; row = row " | " $1 " s, " $2 " MiB" ($3 ? ", " $3 "% whole" : "") }
		END { printf "| %s%s | %.2f |\n", label, row, seconds[2] / seconds[1] }'
}

record_compile() {
	perf_record -F 1999 -o cc1plus.data -- \
		g++ -O2 -DWITH_REGEX -c "$ROOT/tests/programs/inlined.cpp" -o /dev/null
}

# take_turns RUNS NAME...: runs the functions run_NAME in turn, so that a change in the machine's
# speed falls on all alike. Each prints a line, and the median line is left in NAME.median.
take_turns() {
	local name _

	rm -f ./*.turns
	for _ in $(seq "$1"); do
		for name in "${@:2}"; do
			[[ $name == baseline && -z $baseline ]] || "run_$name" >>"$name.turns"
		done
	done
	for name in *.turns; do
		median <"$name" >"${name%.turns}.median"
	done
}

# versus_baseline LABEL: a row from take_turns' medians, if there is a baseline.
versus_baseline() {
	[ -z "$baseline" ] || versus "$1, against the baseline" "$(<unspool.median)" "$(<baseline.median)"
}
