#!/usr/bin/env bats
# A program that takes its own stack with libunspool, in signal handlers.

load helpers

ROOT=$BATS_TEST_DIRNAME/../..
FROM_MAIN="main;$LIBC_FRAME;$LIBC_FRAME;_start;whole"

linked() {
	plain_build_only
	program "$@" -D_GNU_SOURCE -I"$ROOT" -L"$BUILD/.libs" -Wl,-rpath,"$BUILD/.libs" -Wl,-z,now -lunspool
}

plugin() {
	gcc -O2 -shared -fPIC "$PROGRAMS/plugin.c" -o "$@"
}

# prints STACK ARGUMENT...: on first sight of every function, and in the promised room.
prints() {
	./own_stack "${@:2}" | tee printed
	grep -Ex "$1" printed
	[ "$(awk '/bytes of stack/ { print $1 }' printed)" -le "$(awk '$2 == "UNSPOOL_BACKTRACE_STACK" { print $3 }' "$ROOT/unwind/unspool.h")" ]
}

storm() {
	linked signal_storm
	plugin small.so -DNAME=first -DPADDING=200 "${@:2}"
	plugin large.so -DNAME=first -DPADDING=600 "${@:2}"
	timeout 300 ./signal_storm "$1" ./small.so ./large.so >result.json
	assert_json result.json ".signals >= $1"' and .wrong + .allocations == 0 and .whole >= 0.999 * .signals
		and .in_plugins > 100 and .nested > 0'
}

@test "a million signals among malloc, dlopen and dlclose: no hang, no allocation, no wrong frame" {
	storm 1000000
}

@test "libraries without a build id take turns at one address too" {
	storm 100000 -Wl,--build-id=none
}

@test "a handler on a small stack gets the whole stack, with and without unwind tables" {
	for flags in -O0 -O2 '-O2 -fno-asynchronous-unwind-tables' '-O2 -no-pie -Wl,--no-eh-frame-hdr'; do
		# shellcheck disable=SC2086
		linked own_stack $flags
		prints "crash;middle;outer;$FROM_MAIN" crash
		prints "\?;middle;outer;$FROM_MAIN" null
	done
}

@test "a fiber's stack is whole" {
	linked own_stack
	prints "crash;middle;outer;$LIBC_FRAME;whole" fiber
}

@test "a library without unwind tables that is loaded after the set-up" {
	linked own_stack
	for level in -O0 -O2; do
		plugin bare.so "$level" -fno-asynchronous-unwind-tables
		prints "crash;middle;outer;first;$FROM_MAIN" crash ./bare.so
	done
}

@test "wild registers and a stack of garbage cause no fault" {
	linked own_stack
	./own_stack garbage | grep -E 'survived, with up to ([4-9]|[0-9]{2}) frames'
}

@test "a freed stack beside a thread's own, with no guard between, causes no fault" {
	linked own_stack
	[ "$(./own_stack unguarded)" = 'bad frame' ]
}

@test "a library with neither tables nor a build id does not get the rules of the one before it" {
	linked own_stack
	for size in 200 600; do
		plugin "$size.so" -DNAME=first -DPADDING=$size -fno-asynchronous-unwind-tables -Wl,--build-id=none,-z,noseparate-code \
			-x c <(echo 'void filler(void) { __asm__(".fill 300, 1, 0x90"); }')
	done
	prints "crash;middle;outer;first;$FROM_MAIN" crash ./600.so ./200.so
}

@test "a program that is started as the dynamic loader's argument" {
	linked own_stack -fno-asynchronous-unwind-tables
	"$(ldd own_stack | awk '/ld-linux/ { print $1 }')" ./own_stack crash | grep -Ex "crash;middle;outer;$FROM_MAIN"
}
