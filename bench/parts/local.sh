# shellcheck shell=bash disable=SC2154 # bench/run and its parts share variables.
# libunspool in place of libunwind: in its own process, and under programs built for libunwind.

part_local() {
	gcc -O2 -I"$ROOT" "$ROOT/bench/programs/backtraces.c" -o backtraces \
		-L"$build/.libs" -Wl,-rpath,"$build/.libs" -lunspool -lunwind
	./backtraces 10 100
}

# race_stand_in LABEL COMMAND...
race_stand_in() {
	local command=("${@:2}")

	# shellcheck disable=SC2317 # take_turns calls these.
	run_libunwind() { cost_once "${command[@]}"; }
	# shellcheck disable=SC2317
	run_stand_in() { LD_LIBRARY_PATH=$build/libunwind cost_once "${command[@]}"; }
	take_turns 5 stand_in libunwind
	versus "$1" "$(<stand_in.median)" "$(<libunwind.median)"
}

part_stand_in() {
	local python=(/usr/bin/python3 -c 'import asyncio, decimal, json, unittest')

	record_compile
	perf_record -F 1999 -o python.data -- /usr/bin/python3 -c \
		'import argparse, ast, inspect; [ast.unparse(ast.parse(inspect.getsource(argparse))) for _ in range(100)]'
	echo "| Program | On the stand-in | On libunwind | Times faster |"
	race_stand_in "perf script, a compile" perf script --no-inline -i cc1plus.data
	race_stand_in "perf script, Python" perf script --no-inline -i python.data
	race_stand_in "strace -k" strace -E LD_LIBRARY_PATH -k -o /dev/null "${python[@]}"
	race_stand_in "heaptrack" env PYTHONMALLOC=malloc heaptrack -o heap "${python[@]}"
}
