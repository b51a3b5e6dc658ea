#!/usr/bin/env bats
# The quick, seeded forms of the two oracles. scripts/oracles runs them in full.
# bats file_tags=untimed

load helpers
load ../oracles/matrix

SEED=${UNSPOOL_SEED:-1}

# steps SHORT_IN_AUTO COMMAND...: no wrong frame, and at most so many stacks cut short.
steps() {
	single-step "${@:2}" >result.json
	assert_json result.json ".instructions > 1000 and .auto.wrong + .prologue.wrong + .direct.wrong == 0
		and .auto.paths_differ + .prologue.paths_differ == 0
		and .auto.short <= $1 and .prologue.whole >= 0.995 * .instructions"
}

shapes_with() {
	"$@" "$PROGRAMS/shapes.c" -o shapes
	steps 10 ./shapes "$SEED"
}

agrees() {
	compare-cfi -s "$SEED" -n "$2" "$1" >result.json
	assert_json result.json '.compared > 1000 and .agree_percent >= 99.9 and .wrong_percent <= 0.01'
}

@test "single-step: gcc -O0" { shapes_with gcc -O0; }
@test "single-step: gcc -O2 with stack probes" { shapes_with gcc -O2 -fstack-clash-protection; }
@test "single-step: gcc, stripped, no tables" { shapes_with gcc -O2 -s -fno-asynchronous-unwind-tables; }
@test "single-step: clang and lld, stripped, no tables" {
	shapes_with clang -O2 -s -fuse-ld=lld -fstack-clash-protection -fno-asynchronous-unwind-tables
}

@test "single-step and names: builds from the matrix, picked by the seed" {
	list_builds | grep -E '^(gcc|clang) ' | grep -Ev 'mold|sanitize|xray' >builds
	awk -v seed="$SEED" '(NR + seed) % 8 == 0 || /thunk-inline -|mretpoline$/' builds >picked
	[ "$(wc -l <picked)" -ge 4 ]
	while read -r line; do
		echo "$line"
		build_shapes "$line" shapes -g
		single-step ./shapes $((SEED * 12)) 12 switch >result.json
		assert_json result.json '.instructions > 10000 and .auto.short < 250
			and ([.auto, .prologue, .direct | .wrong + .paths_differ] | add) == 0'
		[[ $line != *NO_TABLES* && $line != *icf* && $line != *static* ]] || continue
		/usr/bin/python3 "$ORACLES/compare_inlines.py" everywhere shapes >result.json
		assert_json result.json '.addresses > 500 and .differing == 0'
	done <picked
}

@test "single-step: C++ exceptions" {
	for compiler in g++ clang++; do
		"$compiler" -O2 -static-libstdc++ "$PROGRAMS/exceptions.cpp" -o exceptions
		steps 600 ./exceptions 0 4
	done
}

@test "single-step: Rust" {
	rustc -O "$PROGRAMS/collections.rs" -o collections
	steps 200 ./collections 4 1
}

@test "single-step: hand-written frames" {
	gcc "$PROGRAMS/by_hand.S" -o by_hand
	steps 0 ./by_hand
}

@test "analysis against CFI: libc" { agrees "$(gcc -print-file-name=libc.so.6)" 100000; }
@test "analysis against CFI: libstdc++" { agrees "$(g++ -print-file-name=libstdc++.so.6)" 100000; }
@test "analysis against CFI: python3" { agrees /usr/bin/python3 100000; }
@test "analysis against CFI: redis-server" { agrees /usr/bin/redis-server 100000; }
@test "analysis against CFI: cc1plus" { agrees "$(g++ -print-prog-name=cc1plus)" 3000; }

@test "analysis against CFI, with no function bounds from .eh_frame" {
	compare-cfi -b /usr/bin/redis-server >result.json
	assert_json result.json '.compared > 100000 and .agree_percent >= 99 and .wrong_percent <= 0.05'
}

@test "analysis against CFI: libc for i386 and for AArch64" {
	for case in lib32:0.03 aarch64-linux-gnu/lib:0.015; do
		compare-cfi -b "/usr/${case%:*}/libc.so.6" >result.json
		assert_json result.json '.agree_percent >= 99.3 and .wrong_percent <= 0.08'
		compare-cfi "/usr/${case%:*}/libc.so.6" >result.json
		assert_json result.json ".compared > 100000 and .agree_percent >= 99.9 and .wrong_percent <= ${case#*:}"
	done
}

@test "inspect: analysis stays in step over instructions newer than capstone" {
	gcc "$PROGRAMS/by_hand.S" -o by_hand
	run unspool inspect by_hand newer_instructions
	[[ $output == *"analysis"*"cfa=rsp+48 ra=[cfa-8] rbp=[cfa-16]"* && $output != *unknown* ]]
}

@test "inspect: unknown where paths disagree" {
	gcc "$PROGRAMS/by_hand.S" -o by_hand
	run unspool inspect by_hand paths_disagree
	[[ ${lines[-1]} == *unknown ]]
}

@test "inspect: megabytes of functions that nothing names or calls" {
	cat >stretch.s <<-'END'
		.rept 330000
		.p2align 4
		push %rbx
		pop %rbx
		ret
		.endr
	END
	gcc -shared -nostdlib -Wl,-Ttext=0x10000 stretch.s -o stretch.so
	run unspool inspect stretch.so 0x500001
	[[ ${lines[0]} == *0x500000-0x500010 && ${lines[2]} == *0x500001*cfa=rsp+16* ]]
}

@test "inspect: rows match readelf's" {
	build chains gcc -O2
	start_address=$(nm chains | awk '$3 == "middle" { print $1 }')
	readelf -wF chains | awk -v start="pc=$start_address" '
		index($0, start) { inside = 1; next }
		inside && NF == 0 { exit }
		inside && $2 != "CFA" { sub(/^0+/, "", $1); print "0x" $1, "cfa=" $2 }' >expected
	unspool inspect chains middle | awk 'NR > 1 { print $1, $3 }' >found
	[ "$(wc -l <expected)" -ge 3 ]
	diff expected found
}

@test "inspect: bad input" {
	run -1 unspool inspect "$PROGRAMS/chains.c"
	[[ $output == *"not an ELF file"* ]]
	head -c 2000 /usr/bin/redis-server >cut-short
	run -1 unspool inspect cut-short
	[[ $output == *"damaged or cut short"* ]]
	run -1 unspool inspect /usr/bin/redis-server no_such_function
	[[ $output == *"has no function"* ]]
}
