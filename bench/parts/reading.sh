# shellcheck shell=bash disable=SC2034,SC2154 # bench/run and its parts share variables.
# Reading perf.data and core files, naming, and the page.
# shellcheck disable=SC2317 # take_turns calls the run_ functions.

part_report() {
	local seconds spent

	[ -f cc1plus.data ] || record_compile
	run_unspool() { cost_once unspool report --no-inline cc1plus.data -o -; }
	run_baseline() { cost_once "$baseline/unspool" report --no-inline cc1plus.data -o -; }
	run_perf() { cost_once perf script --no-inline -i cc1plus.data; }
	take_turns 15 unspool baseline perf
	versus "C++ compile, against perf script" "$(<unspool.median)" "$(<perf.median)"
	versus_baseline "C++ compile"
	for seconds in 2 20; do
		perf record -q -N -e cpu-clock -m 8M -F 4999 --call-graph dwarf,16384 -o scale.data -- \
			/usr/bin/python3 "$ROOT/bench/programs/workload.py" "$seconds"
		spent=$(cost 9 unspool report --no-inline scale.data -o out.folded --stats stats.json)
		echo "$(jq .samples stats.json) samples: $spent (s, MiB)"
	done
	rm scale.data
}

# Many processes' samples, unwound on one CPU and on two. The times are wall time.
part_cores() {
	local samples

	# shellcheck disable=SC2016
	perf record -q -N -e cpu-clock -m 16M -F 9999 --call-graph dwarf,8192 -o processes.data -- sh -c \
		'seq 40 | xargs -P 4 -n 1 sh -c "exec /usr/bin/python3 \"$0\" 1"' "$ROOT/bench/programs/workload.py"
	run_one() { wall_once taskset -c 0 unspool report --no-inline processes.data -o one.folded; }
	run_two() { wall_once taskset -c 0,1 unspool report --no-inline processes.data -o two.folded; }
	take_turns 15 one two
	cmp one.folded two.folded
	samples=$(awk '{ sum += $NF } END { print sum }' one.folded)
	versus "$samples samples, two CPUs against one" "$(<two.median)" "$(<one.median)"
	rm processes.data
}

part_names() {
	local source=$ROOT/tests/programs/inlined.cpp

	if [ ! -x inlined ]; then
		seq 64 | xargs -P "$(nproc)" -I {} g++ -O2 -g -DWITH_REGEX -DUNIT={} -c "$source" -o unit{}.o
		g++ -O2 -g "$source" unit*.o -o inlined
		rm unit*.o
	fi
	size -A inlined | awk '/^\.debug/ { sum += $2 } END { printf "%.0f MB of debug information\n", sum / 1e6 }'
	perf_record -F 999 -o inlined.data -- ./inlined 3
	unspool report inlined.data -o inlined.pb.gz 2>/dev/null
	python3 "$ROOT/tests/oracles/compare_inlines.py" inlined.pb.gz inlined
	echo "unspool report: $(cost 3 unspool report inlined.data -o out.folded) (s, MiB)"
	SECONDS=0
	timeout 400 perf script --inline -i inlined.data >/dev/null 2>&1 || echo "perf was stopped."
	echo "perf script --inline: $SECONDS s"
}

# Each view of a million samples, against the plain table of the baseline, or else of this build.
part_views() {
	local view hottest arguments

	# shellcheck disable=SC2016
	[ -f million.unspool ] || unspool record -F 19999 -d 32 -o million.unspool -- sh -c \
		'seq 99 | xargs -P 2 -n 1 sh -c "g++ -O2 -DWITH_REGEX -DUNIT=\$1 -c \"$0\" -o /dev/null" sh' "$ROOT/tests/programs/inlined.cpp" || true
	unspool report million.unspool -n 1 | head -n 1 | sed 's/.*: //'
	hottest=$(unspool report million.unspool --json -n 1 | jq -r '.rows[0].name')
	run_plain() { cost_once "${baseline:+$baseline/}unspool" report million.unspool; }
	run_view() { cost_once unspool "${arguments[@]}" million.unspool; }
	for view in '' --json --callers --callees --no-kernel '--comm cc1plus' '--focus malloc' \
		--group-by={line,file,binary,thread,process,command,cgroup,process\,function} annotate diff; do
		read -ra arguments <<<"report $view"
		[ "$view" != annotate ] || arguments=(annotate "$hottest")
		[ "$view" != diff ] || arguments=(diff million.unspool)
		take_turns 5 view plain
		versus "${view:-report}" "$(<plain.median)" "$(<view.median)"
	done
}

part_page() {
	local name

	awk -f "$ROOT/tests/programs/many_stacks.awk" >many.folded
	unspool report many.folded -o unspool.html
	[ -z "$baseline" ] || "$baseline/unspool" report many.folded -o baseline.html
	run_unspool() { python3 -B "$ROOT/tests/browser/time_page.py" unspool.html; }
	run_baseline() { python3 -B "$ROOT/tests/browser/time_page.py" baseline.html; }
	take_turns 9 unspool baseline
	echo '| Page | Drawn, ms | Slowest zoom | With details | Slowest search |'
	for name in unspool ${baseline:+baseline}; do
		echo "| $name | $(for field in 1 2 3 4; do cut -d' ' -f"$field" "$name.turns" | median; done | paste -sd'|' | sed 's/|/ | /g') |"
	done
}

# The fastest of five runs of wall_once.
elapsed() {
	local _
	for _ in 1 2 3 4 5; do
		wall_once "$@"
	done | sort -n | head -n 1
}

part_stack() {
	local ours

	start_redis
	gcore -o core "$redis" >/dev/null 2>&1
	ours=$(elapsed unspool stack "$redis")
	versus "live, gdb" "$ours" "$(elapsed gdb -nx -batch -p "$redis" -ex 'thread apply all bt')"
	versus "live, eu-stack" "$ours" "$(elapsed eu-stack -i -s -p "$redis")"
	ours=$(elapsed unspool stack --core "core.$redis")
	versus "core, gdb" "$ours" "$(elapsed gdb -nx -batch /usr/bin/redis-server "core.$redis" -ex 'thread apply all bt')"
	versus "core, eu-stack" "$ours" "$(elapsed eu-stack -i -s --core "core.$redis")"
	rm "core.$redis"
	stop_all
}

# Only path_a leads to leaf_a, and only path_b to leaf_b, so any other pair is a wrong join.
part_stitch() {
	local mode

	gcc -O2 "$ROOT/tests/programs/depths.c" -o depths
	for mode in path paths late-paths hidden-paths; do
		unspool record --capture perf --stitch -o - -- ./depths "$mode" 4 2>/dev/null | awk -v mode="$mode" '
			/;leaf_[ab]/ { cut += $NF }
			/stitched.*;leaf_[ab]/ { joined += $NF }
			/path_a.*stitched.*leaf_b|path_b.*stitched.*leaf_a/ { wrong += $NF }
			END { printf "| %s | %d | %d | %d |\n", mode, cut, joined, wrong }'
	done
}
