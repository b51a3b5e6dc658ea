# shellcheck shell=bash disable=SC2034,SC2154 # bench/run and its parts share variables.
# Python's and native frames together, against py-spy.
# shellcheck disable=SC2317 # take_turns calls the run_ functions.

requests_a_second() {
	taskset -c 1 wrk -t1 -c4 -d"$1" "http://127.0.0.1:$port/" | awk '/^Requests.sec/ { print $2 }'
}

# Prints the profiler's CPU time and peak memory, the service's loss of throughput in percent against
# unprofiled runs just before and after, and the number of samples. The profiler shares a CPU with the load generator.
under_profiler() {
	local before during

	before=$(requests_a_second 2)
	cost_once taskset -c 1 "$@" >profiler.cost &
	sleep 1
	during=$(requests_a_second 4)
	wait $!
	echo "$(<profiler.cost) $before $during $(requests_a_second 2)" |
		awk -v samples="$(awk '{ sum += $NF } END { print sum }' out.folded)" \
			'{ printf "%s %s %.1f %d\n", $1, $2, 100 * (1 - 2 * $4 / ($3 + $5)), samples }'
}

part_django() {
	local py_spy worker name

	command -v micromamba >/dev/null || {
		echo "Skipped, as py-spy comes from conda-forge, and micromamba is not installed."
		return
	}
	py_spy=$(conda_prefix py-spy 0.4)/bin/py-spy
	port=$(free_port)
	PYTHONDONTWRITEBYTECODE=1 start taskset -c 0 /usr/bin/gunicorn --chdir "$ROOT/tests/programs/servers" \
		-b "127.0.0.1:$port" shop:application
	until curl -s --noproxy '*' "http://127.0.0.1:$port/" >/dev/null; do sleep 0.1; done
	worker=$(pgrep -P $!)
	run_bpf() { under_profiler unspool record -F 999 -p "$worker" -d 6 -o out.folded; }
	run_pause() { under_profiler unspool record --capture perf --pause -F 999 -p "$worker" -d 6 -o out.folded; }
	run_pyspy() { under_profiler timeout --preserve-status -s INT 6 "$py_spy" record --native -r 999 -p "$worker" -f raw -o out.folded; }
	take_turns 5 bpf pause pyspy
	for name in bpf pause pyspy; do
		echo "| $name | $(awk '{ print $4 " | " $1 " s | " $2 " MiB" }' "$name.median") | $(cut -d' ' -f3 "$name.turns" | median)% |"
	done
	stop_all
}

# The cost of 30 s at 999 Hz, against that of perf, which has no Java names to show for it.
part_tomcat() {
	local server

	port=$(free_port)
	start "$ROOT/tests/programs/servers/tomcat" "$port"
	server=$!
	until curl -s --noproxy '*' "http://127.0.0.1:$port/" >/dev/null; do sleep 0.1; done
	start wrk -t1 -c8 -d1000 "http://127.0.0.1:$port/"
	sleep 20
	run_unspool() { profiler_cost unspool -F 999 -p "$server" -d 30; }
	run_perf() {
		cost_once perf record -q -N -e cpu-clock -F 999 --call-graph dwarf -p "$server" -o tomcat.data -- sleep 30 >record.cost
		cost_once perf script -i tomcat.data | paste - record.cost | awk '{ print $1 + $3, ($2 > $4 ? $2 : $4) }'
	}
	take_turns 3 unspool perf
	versus "Tomcat, $(jq .samples stats.json) samples" "$(<unspool.median)" "$(<perf.median)"
	awk '{ printf "unspool took %.1f%% of a core\n", 100 * $1 / 30 }' unspool.median
	stop_all
}
