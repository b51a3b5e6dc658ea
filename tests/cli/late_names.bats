#!/usr/bin/env bats
# A recording is named afterwards, by build id.

load helpers

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	g++ -O2 -g "$PROGRAMS/inlined.cpp" -o whole
	objcopy --only-keep-debug whole inlined.debug
	strip whole -o inlined
	gcc -O2 -g "$PROGRAMS/stages.c" -o another
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	mkdir -p debug/deep/inside moved
	cp "$BATS_FILE_TMPDIR/inlined" .
	cp "$BATS_FILE_TMPDIR/inlined.debug" debug/deep/inside/any-name
}

record_with_perf() {
	perf record -q -N -e cpu-clock --call-graph dwarf -F 2999 "$@" -- ./inlined 0.3
}

@test "with the binary gone, the stacks are those of naming at once" {
	record_with_perf
	unspool report perf.data -o bare.unspool
	cp "$BATS_FILE_TMPDIR/inlined.debug" .
	unspool report perf.data --debug-dir . --lines -o at-once.folded
	rm inlined inlined.debug
	unspool report bare.unspool -o - | grep -q 'inlined+0x'
	unspool report bare.unspool --debug-dir debug -o named.unspool
	unspool report named.unspool --lines -o - | diff at-once.folded -
	grep -q 'main (.*inlined.cpp:.*stable_sort' at-once.folded
	unspool diff bare.unspool bare.unspool --debug-dir debug -n 0 | grep -q ' main$'
}

@test "two recordings of one run agree, if one is named at once and the other later" {
	need_root "probe a function"
	g++ -O2 -g -x c++ - -o once <<-'END'
		#include <map>
		#include <string>
		int main() { std::map<int, std::string> m; for (int i = 0; i < 99; i++) m[i].assign(i, 'x'); }
	END
	objcopy --only-keep-debug once debug/once.debug
	strip once
	# Each call is a sample, so the two see the same stacks.
	unspool record -e uprobe:libc:malloc --lines --debug-dir debug -o at-once.folded -- ./once
	unspool record -e uprobe:libc:malloc -o bare.unspool -- ./once
	rm once
	unspool report bare.unspool --debug-dir debug --lines -o - | diff at-once.folded -
	grep -q 'main (.*std::map.*operator new' at-once.folded
}

@test "the recipe for naming later" {
	run_recipe 'Record in production, name later' 's,COMMAND,./inlined 0.2,; s,DIR,debug,' >table.txt
	grep -q 'std::' table.txt
	run ! grep -F 'inlined+0x' table.txt
}

@test "a file of another build is refused by name" {
	unspool record -o bare.unspool -- ./inlined 0.1
	cp "$BATS_FILE_TMPDIR/another" moved/inlined.debug
	run -0 unspool report bare.unspool --debug-dir moved
	[[ $output == *"moved/inlined.debug was not used for $PWD/inlined: its build id is"*inlined+0x* ]]
	rm moved/inlined.debug
	run -0 unspool report bare.unspool --debug-dir moved
	[[ $output == *"still have no names in $PWD/inlined"*"$(readelf -n inlined | sed -n 's/.*Build ID: //p')"* ]]
}

@test "--binaries serves a perf.data whose binaries have moved" {
	record_with_perf
	cp "$BATS_FILE_TMPDIR/whole" moved/renamed
	unspool report perf.data --debug-dir debug -o expected.folded
	rm inlined
	run -0 unspool report perf.data
	[[ $output == *"inlined was not used"*--binaries* ]]
	unspool report perf.data --binaries moved -o - | diff expected.folded -
	unspool annotate main perf.data --binaries moved | grep -q 'call'
	mv moved/renamed "$BATS_TEST_TMPDIR/right"
	cp "$BATS_FILE_TMPDIR/another" moved/inlined
	run -0 unspool report perf.data --binaries moved
	[[ $output == *"moved/inlined was not used"* ]]
}

@test "without a build id, a moved binary is taken by name, and that is said" {
	record_with_perf -B
	mv inlined moved
	run -0 unspool report perf.data --binaries moved -o out.folded
	[[ $output == *"by its name alone"* ]]
	assert_share incomplete . 0 5
}
