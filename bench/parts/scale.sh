# shellcheck shell=bash disable=SC2034,SC2154 # bench/run and its parts share variables.
# How the cost grows with each kind of size. Every scale_KIND N prints "SECONDS MIB".
# shellcheck disable=SC2317 # They are called by name.

scale_threads() {
	start ./lives crowd 0 "$1"
	until [ "$(find "/proc/$!/task" -maxdepth 1 | wc -l)" -gt "$1" ]; do sleep 0.1; done
	profiler_cost unspool --wall -p $! -d 1
	stop_all
}

scale_processes() {
	profiler_cost unspool -- ./lives short 0 "$1"
}

scale_libraries() {
	python3 "$ROOT/tests/programs/copy_library.py" plugin.so ./copy "$1"
	profiler_cost unspool -- ./many libraries "$1" ./copy
	rm copy*.so
}

scale_mappings() {
	profiler_cost unspool -- ./many mappings "$1"
}

scale_perf_map_lines() {
	profiler_cost unspool -- ./many map-lines "$1"
}

scale_stack_depth() {
	profiler_cost unspool -- ./many frames "$1"
}

scale_distinct_stacks() {
	head -n "$1" stacks.folded >some.folded
	cost_once unspool report some.folded -o out.unspool -o out.html -o out.folded
}

scale_merged_files() {
	local files

	mapfile -t files < <(yes minute.unspool | head -n "$1")
	cost_once unspool report "${files[@]}" -o out.folded
}

part_scale() {
	local name kind size

	for name in many lives; do
		gcc -O2 -pthread "$ROOT/tests/programs/$name.c" -o "$name"
	done
	gcc -O2 -g -shared -fPIC -Wl,--build-id=0x2323232323232323 "$ROOT/tests/programs/plugin.c" -o plugin.so
	awk -f "$ROOT/tests/programs/many_stacks.awk" >stacks.folded
	unspool record -F 9999 -o minute.unspool -- /usr/bin/python3 "$ROOT/bench/programs/workload.py" 3 2>/dev/null
	for size in threads:300 processes:1000 libraries:200 mappings:6000 perf_map_lines:100000 \
		stack_depth:1000 distinct_stacks:10000 merged_files:144; do
		kind=${size%:*} size=${size#*:}
		run_small() { "scale_$kind" "$size"; }
		run_large() { "scale_$kind" $((10 * size)); }
		take_turns 3 small large
		paste small.median large.median | awk -F'\t' -v label="${kind//_/ } | $size" '{
			split($1, a, " "); split($2, b, " ")
			printf "| %s | %s s, %s MiB | %s s, %s MiB | %.1f, %.1f |\n", label, a[1], a[2], b[1], b[2], b[1] / a[1], b[2] / a[2] }'
	done
}
