#!/usr/bin/env bats
# One program with known call chains, built and run in many ways.

load helpers

NO_TABLES=(-fno-asynchronous-unwind-tables -fno-unwind-tables -fomit-frame-pointer)

plain_chain_with() {
	build chains "$@"
	record -- ./chains plain
	assert_leaf_stack out.folded "chains;$TO_MAIN;outer;middle"
}

record_mode() {
	build chains gcc -O2
	record "${@:2}" -- ./chains "$1"
}

@test "gcc -O0" { plain_chain_with gcc -O0; }
@test "gcc -O2" { plain_chain_with gcc -O2; }
@test "clang -O0" { plain_chain_with clang -O0; }
@test "clang -O2" { plain_chain_with clang -O2; }
@test "not position independent" { plain_chain_with gcc -O2 -fno-pie -no-pie; }
@test "static, with no .eh_frame_hdr" { plain_chain_with gcc -O2 -static; }
@test "linked by lld" { plain_chain_with clang -O2 -fuse-ld=lld; }
@test "no build id" { plain_chain_with gcc -O2 -Wl,--build-id=none; }
@test "gcc, no unwind tables" { plain_chain_with gcc -O2 "${NO_TABLES[@]}"; }
@test "clang, no unwind tables" { plain_chain_with clang -O2 "${NO_TABLES[@]}"; }

@test "a first function that is written in C" {
	for options in -static -static-pie "-pie ${NO_TABLES[*]}"; do
		# shellcheck disable=SC2086
		program freestanding -nostdlib $options
		record -- ./freestanding
		assert_leaf_stack out.folded 'freestanding;_start'
	done
}

@test "stripped, no unwind tables: each function is one box, named by its start" {
	build full gcc -O2 "${NO_TABLES[@]}"
	strip full -o chains
	record -- ./chains plain 0.5
	mv out.folded stripped.folded
	nm full | awk '$2 ~ /[tT]/ { sub(/^0+/, "", $1); print "s/chains+0x" $1 "\\b/" $3 "/g" }' >names.sed
	sed -f names.sed stripped.folded >out.folded
	assert_leaf_stack out.folded "chains;$TO_MAIN;outer;middle"
	assert_json stats.json '.whole >= 0.98 * .samples'
}

@test ".debug_frame, compressed, in a separate file" {
	build chains gcc -O2 -g "${NO_TABLES[@]}"
	objcopy --only-keep-debug --compress-debug-sections chains chains.debug
	objcopy --strip-all --add-gnu-debuglink=chains.debug chains
	unspool inspect chains middle | grep -q '\.debug_frame'
	record --unwind cfi -- ./chains plain
	assert_leaf_stack out.folded "chains;$TO_MAIN;outer;middle"
}

@test "--unwind prologue" {
	record_mode plain --unwind prologue
	assert_leaf_stack out.folded "chains;$TO_MAIN;outer;middle"
}

@test "--unwind cfi stops where tables end" {
	build chains gcc -O2 "${NO_TABLES[@]}"
	record --unwind cfi -- ./chains plain
	assert_leaf_stack out.folded 'chains;\[incomplete: no rule\]'
}

@test "--unwind fp follows frame pointers" {
	build chains gcc -O0
	record --unwind fp -- ./chains plain
	assert_leaf_stack out.folded '.*;main;outer;middle'
}

@test "a signal handler, with its trampoline as one frame" {
	record_mode signal
	assert_leaf_stack out.folded "chains;$TO_MAIN;kill;$LIBC_FRAME;handler;outer;middle"
}

@test "threads, by name" {
	record_mode threads --threads
	assert_leaf_stack out.folded "chains;(first|second)/[0-9]+;$LIBC_FRAME;$LIBC_FRAME;worker;outer;middle"
	[ "$(weight out.folded '^chains;first/')" -ge 50 ]
	[ "$(weight out.folded '^chains;second/')" -ge 50 ]
}

@test "musl's threads, which have no tables" {
	build chains musl-gcc -O2 -static
	record -- ./chains threads
	assert_leaf_stack out.folded 'chains;_*clone;start;worker;outer;middle'
}

@test "a forked child" {
	record_mode fork
	assert_leaf_stack out.folded "chains;$TO_MAIN;in_child;outer;middle"
}

@test "a fiber's first function is a root" {
	record_mode fiber
	assert_leaf_stack out.folded "chains;[^[;]+;in_fiber;outer;middle"
}

@test "no cap on frames" {
	record_mode deep
	sed -i -E 's/(;recurse){1500};/;recurse 1500 times;/' out.folded
	assert_leaf_stack out.folded "chains;$TO_MAIN;recurse 1500 times;outer;middle"
}

@test "a snapshot that is too small says so" {
	record_mode deep --stack-size 1024
	assert_leaf_stack out.folded 'chains;\[incomplete: snapshot ended\](;recurse)+;outer;middle'
}

@test "through the vDSO" {
	record_mode clock
	[ "$(weight out.folded ';read_clock;[^;]*clock_gettime[^;]*;')" -ge 50 ]
	[ "$(weight out.folded 'incomplete.*(vdso|clock_gettime)')" -eq 0 ]
}

@test "shares of 10, 20 and 70 percent are each within 2 points" {
	build chains gcc -O2
	record -F 4999 -- ./chains shares 3
	total=$(weight out.folded '_percent;leaf')
	for share in ten:10 twenty:20 seventy:70; do
		error=$(($(weight out.folded ";${share%:*}_percent;leaf") * 1000 / total - ${share#*:} * 10))
		echo "$share is off by $error per thousand"
		[ "${error#-}" -le 20 ]
	done
}

@test "C++ and Rust names are demangled" {
	g++ -O2 "$PROGRAMS/exceptions.cpp" -o exceptions
	unspool record -o cpp.folded -- ./exceptions 0 60000
	grep -q ';(anonymous namespace)::rethrower(long)' cpp.folded
	rustc -O "$PROGRAMS/collections.rs" -o collections
	unspool record -o rust.folded -- ./collections 0 40000
	grep -q ';collections::round[; ]' rust.folded
	run ! grep -E ';_(Z|R)[A-Z0-9]' cpp.folded rust.folded
}

@test "a 32-bit program" { plain_chain_with gcc -O2 -m32; }
@test "a 32-bit program with no unwind tables" { plain_chain_with gcc -O2 -m32 "${NO_TABLES[@]}"; }

@test "a 32-bit program's signal handler, through its vDSO" {
	build chains gcc -O2 -m32
	record -- ./chains signal
	assert_leaf_stack out.folded "chains;$TO_MAIN;kill;__kernel_vsyscall;__kernel_sigreturn;handler;outer;middle"
}

@test "32-bit signal trampolines with no tables, as musl has them" {
	program restorer -m32
	for restorer in restore_plain restore_with_info; do
		record -- ./restorer "$restorer"
		assert_leaf_stack out.folded "restorer;$TO_MAIN;kill;__kernel_vsyscall;$restorer;handler;outer;middle"
	done
}

@test "SFrame alone" {
	build full gcc -O2 -Wa,--gsframe
	objcopy --rename-section .eh_frame=.unused --set-section-flags .eh_frame_hdr=alloc full chains
	at=$(readelf -SW full | awk '{ sub(/.*\] /, "") } $1 == ".eh_frame_hdr" { print $4 }')
	printf '\0' | dd of=chains bs=1 seek=$((0x$at)) conv=notrunc status=none
	unspool inspect chains middle | grep -q '\.sframe'
	record --unwind cfi -- ./chains plain
	assert_leaf_stack out.folded ".*;main;outer;middle"
}

# Debian 12's assembler writes only version 1. tests/data/README.md says how these were made.
@test "SFrame versions 2 and 3, with a realigned frame" {
	for version in 2 3; do
		cp "$BATS_TEST_DIRNAME/../data/sframe-$version" frames
		unspool inspect frames plain | tee rows
		grep -q '\.sframe.*cfa=rsp+48 ra=\[cfa-8\] .*rbp=\[cfa-16\]' rows
	done
	unspool inspect frames realigned | tee rows
	grep -q '\.sframe.*cfa=r10 ra=\[cfa-8\]' rows
	grep -q '\.sframe.*cfa=\[rbp-8\] ra=\[cfa-8\] .*rbp=\[rbp\]' rows
}
