# shellcheck shell=bash disable=SC2034,SC2154 # bench/run and its parts share variables.
# What a live recording costs the profiler and its target.
# shellcheck disable=SC2317 # take_turns calls the run_ functions.

# Waits for a process to end, and prints its peak RSS in MiB, without the kernel's ring buffers.
watch_memory() {
	while awk '/^[0-9a-f]+-/ { is_ring = /perf_event|bpf-map/ } /^Rss:/ && !is_ring { sum += $2 }
		END { if (sum) print int(sum / 1024 + 0.5); else exit 1 }' "/proc/$1/smaps" 2>/dev/null; do
		sleep 1
	done | sort -n | tail -n 1
}

part_recording() {
	local rate capture memory

	start_redis
	load_redis
	for rate in 999 9999; do
		for capture in bpf perf; do
			unspool record --capture "$capture" -F "$rate" -p "$redis" -d 30 -o out.unspool --stats stats.json 2>/dev/null &
			memory=$(watch_memory $!)
			jq -r --arg rate "$rate" --arg memory "$memory" '"| \($rate) | \(.capture) | \(.samples) | \(.lost) | \(.skipped) | " +
				"\(.sampled_cpu_seconds / .target_cpu_seconds * 100 | round / 100) | " +
				"\(.profiler_cpu_seconds / .duration_seconds * 10000 | round / 100)% | " +
				"\($memory) MiB | \(.sample_bytes / .samples | round) |"' stats.json
		done
	done
	unspool record -p "$redis" -d 60 -o out.unspool --stats stats.json 2>/dev/null
	jq -r --argjson size "$(stat -c %s out.unspool)" \
		'"A 60 s file: \($size / .samples * 10 | round / 10) bytes a sample"' stats.json
	stop_all
}

# Requests a second, over about a second. Pipelining 64 requests makes the server the bottleneck.
throughput() {
	taskset -c 1 redis-benchmark -h 127.0.0.1 -p "$port" -t set -r 1000 -n 1000000 -P 64 --csv |
		awk -F'"' 'NR == 2 { print $4 }'
}

# The throughput under a warmed-up profiler, divided by the mean of unprofiled runs before and after.
share_under() {
	local before during profiler

	before=$(throughput)
	"$@" -p "$redis" >/dev/null 2>&1 &
	profiler=$!
	sleep 0.4
	throughput >/dev/null
	during=$(throughput)
	kill "$profiler"
	wait "$profiler" || true
	rm -f slow.data*
	echo "$before $during $(throughput)" | awk '{ print 2 * $2 / ($1 + $3) }'
}

part_slowdown() {
	local rate name _

	start_redis
	for rate in 999 9999; do
		rm -f ./*.shares
		for _ in $(seq 15); do
			share_under unspool record -F "$rate" -o out.unspool >>unspool.shares
			share_under perf record -N -e cpu-clock -F "$rate" --call-graph dwarf -o slow.data >>perf.shares
		done
		for name in unspool perf; do
			sort -n "$name.shares" | awk -v label="$rate Hz, $name" '{ loss[NR] = 100 * (1 - $1) }
				END { printf "%s: %.1f%% slower (quartiles %.1f and %.1f)\n", label, loss[8], loss[12], loss[4] }'
		done
	done
	stop_all
}

# How long each sample stops the program, which is far steadier than a server's throughput.
# The first run copies no stacks, so it shows the cost of the timer interrupt alone.
part_pauses() {
	local name _

	gcc -O2 "$ROOT/bench/programs/pauses.c" -o pauses
	rm -f ./*.pauses
	for _ in $(seq 9); do
		perf record -N -e cpu-clock -F 9999 -o pauses.data ./pauses >>perf.pauses
		perf record -N -e cpu-clock -F 9999 --call-graph dwarf -o pauses.data ./pauses >>perf-dwarf.pauses
		for name in bpf perf; do
			unspool record --capture "$name" -F 9999 -o out.unspool -- ./pauses >>"unspool-$name.pauses"
		done
	done 2>/dev/null
	rm pauses.data*
	for name in *.pauses; do
		echo "${name%.pauses}: $(median <"$name") µs a sample"
	done
}

part_attach() {
	start_redis
	load_redis
	run_unspool() { profiler_cost unspool -p "$redis" -d 10; }
	run_baseline() { profiler_cost "$baseline/unspool" -p "$redis" -d 10; }
	take_turns 5 unspool baseline
	echo "10 s of redis-server: $(<unspool.median) (s, MiB, % whole)"
	versus_baseline "10 s of redis-server"
	stop_all
}

# A large program with no symbols, and with no unwind tables for most of its code.
part_chromium() {
	local browse=(-d 3 -- chromium --headless --no-sandbox --user-data-dir="$PWD/chromium"
		--disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND'
		--remote-debugging-port=0 "file://$ROOT/bench/programs/busy.html")

	run_unspool() { profiler_cost unspool "${browse[@]}"; }
	run_baseline() { profiler_cost "$baseline/unspool" "${browse[@]}"; }
	take_turns 3 unspool baseline
	echo "3 s of Chromium: $(<unspool.median) (s, MiB, % whole)"
	versus_baseline "3 s of Chromium"
}
