#!/usr/bin/env bats
# Programs that were built for libunwind, run on the stand-in. The truth is libunwind itself.

load helpers

STAND_IN=$BUILD/libunwind

setup_file() {
	[ -e "$STAND_IN/libunwind.so.8" ] || skip "this build has no stand-in for libunwind"
}

on_stand_in() {
	LD_LIBRARY_PATH=$STAND_IN "$@"
}

uses_stand_in() {
	plain_build_only
	on_stand_in ldd -r "$1" >libraries 2>&1
	grep -q libunwind libraries || skip "$1 is not built with libunwind"
	run ! grep -E 'undefined symbol' libraries
	[ "$(grep libunwind libraries | grep -cv "$STAND_IN")" = 0 ]
}

client() {
	program unw_client "$@" -lunwind-ptrace -lunwind-generic -lunwind
	uses_stand_in ./unw_client
}

@test "a local cursor and unw_backtrace give what libunwind gives, through a signal too" {
	for flag in -DUNW_LOCAL_ONLY -O0; do
		client "$flag"
		./unw_client local >theirs
		on_stand_in ./unw_client local | diff theirs -
		[ "$(grep -c '^R15=5eed05 kind 1' theirs)" = 2 ]
	done
}

@test "so does a remote cursor, under each cache policy, and it can be resumed" {
	client
	./unw_client remote >theirs
	on_stand_in ./unw_client remote 2>resumed | diff theirs -
	[ "$(grep -c '^R15=5eed05 kind 1' theirs)" = 3 ]
	grep -x 'resumed with 100' resumed
}

@test "unw_resume restores an outer frame's registers, from a handler too" {
	client -DUNW_LOCAL_ONLY
	[ "$(on_stand_in ./unw_client resume)" = '7 100 100 100' ]
}

@test "a JIT's registered table is used" {
	client -DUNW_LOCAL_ONLY
	[ "$(on_stand_in ./unw_client registered)" = 100 ]
}

@test "C++ exceptions stay with libgcc, in a program that took them from libunwind" {
	plain_build_only
	g++ -O2 "$PROGRAMS/exceptions.cpp" -Wl,--no-as-needed -lunwind -o exceptions
	uses_stand_in ./exceptions
	on_stand_in ./exceptions
	run ! grep _Unwind_ <(nm -D --defined-only "$STAND_IN/libunwind.so.8")
}

# The file and the offset of each frame. The two libraries choose among a function's names apart.
strace_frames() {
	sed -nE 's/^ > ([^(]*)\(.*\) \[(.*)\]$/\1 \2/p; s/^([a-z_0-9]+)\(.*/\1/p' "$1"
}

@test "strace -k gives libunwind's stacks" {
	uses_stand_in "$(command -v strace)"
	command=(strace -E LD_LIBRARY_PATH -E PYTHONHASHSEED=1 -k -e 'trace=openat,write,getdents64' -o calls /usr/bin/python3 -I -c 'import json; print(1)')
	"${command[@]}"
	strace_frames calls >theirs
	on_stand_in "${command[@]}"
	strace_frames calls | diff theirs -
	[ "$(grep -c '(Py_BytesMain+0x' calls)" -gt 20 ]
	run ! grep backtracing_error calls
}

@test "strace -k goes on where there are no unwind tables, and follows children" {
	uses_stand_in "$(command -v strace)"
	build chains gcc -O2 -fno-asynchronous-unwind-tables
	on_stand_in strace -f -k -e trace=clock_gettime -o calls sh -c './chains plain 0.01; true'
	sed -nE 's/^ > .*chains\((.*)\+0x.*/\1/p' calls | tr '\n' ';' | grep 'middle;outer;main;_start;'
}

@test "perf script gives libunwind's stacks" {
	uses_stand_in "$(command -v perf)"
	perf record -q -e cpu-clock:u -F 999 --call-graph dwarf,32768 -o perf.data -- \
		sh -c "g++ -O1 -c '$PROGRAMS/exceptions.cpp' && /usr/bin/python3 -c 'import asyncio, json'"
	perf script --no-inline -F ip,dso,time >theirs
	on_stand_in perf script --no-inline -F ip,dso,time >ours
	/usr/bin/python3 "$BATS_TEST_DIRNAME/../oracles/compare_perf_stacks.py" theirs ours >result.json
	assert_json result.json '.samples > 200 and .frames > 10 * .samples and .same + .longer + .truer >= 0.99 * .samples'
}

@test "heaptrack gives libunwind's stacks" {
	uses_stand_in "$(dpkg -L libheaptrack | grep 'preload\.so$')"
	# The loader allocates for the stand-in's own libraries, so only the stacks under main count. Both
	# sides set the variable, since perl copies its environment.
	mkdir empty
	for side in theirs ours; do
		export LD_LIBRARY_PATH=$PWD/empty
		[ $side = theirs ] || LD_LIBRARY_PATH=$STAND_IN
		PERL_HASH_SEED=0 PERL_PERTURB_KEYS=0 setarch -R heaptrack -o "$side" /usr/bin/perl -e 'require Text::Wrap; print Text::Wrap::wrap("", "", "a b " x 999)' >/dev/null
		heaptrack_print -f "$side".[gz]* -F "$side.folded" >/dev/null
		sed -E 's/0x[0-9a-f]*([0-9a-f]{3});/\1;/g; s/ [0-9]+$//' "$side.folded" | grep -E '(^|;)main;' | sort -u >"$side.stacks"
	done
	diff theirs.stacks ours.stacks
	[ "$(wc -l <ours.stacks)" -gt 100 ]
}

@test "gperftools' CPU profiler gives the true stack" {
	profiler=$(realpath "$(gcc -print-file-name=libprofiler.so.0)")
	uses_stand_in "$profiler"
	build chains gcc -O2 -no-pie
	on_stand_in env TCMALLOC_STACKTRACE_METHOD=libunwind CPUPROFILE=cpu.prof CPUPROFILE_FREQUENCY=1000 \
		LD_PRELOAD="$profiler" ./chains plain 0.6
	# After five words of header, each record has a count, a depth and the addresses. pprof would
	# take callers that all samples share for the signal handler's frames.
	od -An -v -tu8 -w8 -j40 cpu.prof | awk '{ getline depth; if ($1 == 0) exit; line = ""
		while (depth-- > 0) { getline; line = line sprintf(" %x", $1 < 2^31 ? $1 : 0) }; print line }' >addresses
	while read -ra stack; do
		addr2line -f -e chains "${stack[@]}" | sed -n 'p; n' | paste -sd';'
	done <addresses | grep '^leaf;' | sort -u >stacks
	cat stacks
	[ "$(<stacks)" = 'leaf;middle;outer;main;??;??;_start' ]
}
