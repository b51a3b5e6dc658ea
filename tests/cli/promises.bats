#!/usr/bin/env bats
# What was written against a release keeps working. tests/cli/capture.bats has the old files.

load helpers

ROOT=$BATS_TEST_DIRNAME/../..

# Each member of each struct, with its type and offset.
members() {
	clang -fsyntax-only -Xclang -fdump-record-layouts-complete -x c "$1" |
		awk '/^ +0 \| struct / { record = $4; next }
			record ~ /^unspool_/ && /^ +[0-9]+ \|/ { $1 = $1; print record, $0 }
			record ~ /^unspool_/ && /\[sizeof=/ { print record, $2 }' | sort
}

# constants HEADER NAMED_IN: the value in HEADER of each constant that NAMED_IN has.
constants() {
	{
		printf '#include <stdio.h>\n#include "%s"\nint main(void) {\n' "$1"
		grep -oE '^(	|#define )UNSPOOL_[A-Z_]+[ ,]' "$2" | grep -oE 'UNSPOOL_[A-Z_]+' | grep -v VERSION |
			sed 's/.*/printf("& %lld\\n", (long long)&);/'
		echo '}'
	} | gcc -x c - -o constants
	./constants
}

# Each function's prototype, without the names of its parameters.
prototypes() {
	gcc -fsyntax-only -aux-info prototypes -x c "$1"
	grep -o 'extern .*unspool_.*' prototypes | sort
}

@test "the header has every released function, member and constant unchanged" {
	for old in "$ROOT"/tests/data/release-*/unwind/unspool.h; do
		new=$ROOT/unwind/unspool.h
		# Only a struct that begins with its own size may grow.
		members "$old" | awk '/ 0 \| size_t size$/ { sized[$1] } !($1 in sized && /sizeof=/)' >old.members
		prototypes "$old" >old.prototypes
		constants "$old" "$old" >old.constants
		[ "$(cat old.members old.prototypes old.constants | wc -l)" -gt 150 ]
		members "$new" | diff old.members - | (! grep '^<')
		prototypes "$new" | diff old.prototypes - | (! grep '^<')
		constants "$new" "$old" | diff old.constants -
	done
}

@test "programs compiled against a released header run on this library" {
	plain_build_only
	for release in "$ROOT"/tests/data/release-*; do
		flags=(-O2 -D_GNU_SOURCE -pthread -I"$release" -I"$release/unwind" -I"$ROOT" -L"$BUILD/.libs" "-Wl,-rpath,$BUILD/.libs")
		gcc "$ROOT/examples/backtrace.c" "${flags[@]}" -O0 -lunspool -o example
		gcc "$PROGRAMS/concurrent.c" "${flags[@]}" -lunspool -o concurrent
		gcc "$ROOT/tests/unit/test_api.c" "${flags[@]}" -MD -lunspool -lcmocka -o api
		grep -qF "$release/unwind/unspool.h" api.d
		readelf -d api | grep -F '[libunspool.so.0]'
		./example | tr '\n' ';' | grep -Ex 'main;[^;]+;[^;]+;_start;whole;'
		./concurrent
		./api
	done
}
