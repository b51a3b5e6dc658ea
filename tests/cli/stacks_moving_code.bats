#!/usr/bin/env bats
# Code that is unloaded, replaced, copied or generated, or that lives in another namespace.
# shellcheck disable=SC2030,SC2031,SC2154 # The helpers set these variables.

load helpers

THROUGH_FIRST="moving_code;$TO_MAIN;first;outer;middle"

prepare() {
	program moving_code
	gcc -O2 -shared -fPIC "$PROGRAMS/plugin.c" -o first.so "$@"
	gcc -O2 -shared -fPIC -DNAME=second -DPADDING=120 "$PROGRAMS/plugin.c" -o second.so "$@"
}

@test "dlclose, and another library at the same address" {
	prepare
	record -- ./moving_code reload 0.3
	assert_leaf_stack out.folded "moving_code;$TO_MAIN;(first|second);outer;middle"
	assert_share ';second;.*;leaf' ';leaf' 30 70
}

@test "a program that is deleted, and a library that an upgrade has replaced" {
	prepare
	start_ready ./moving_code plain 100
	rm moving_code
	mv second.so first.so
	record -p "$target" -d 0.3
	assert_leaf_stack out.folded "$THROUGH_FIRST"
}

@test "an ordinary user gets a replaced library from the target's memory" {
	enter_user_directory
	prepare
	start_ready "${as_user[@]}" ./moving_code plain 100
	mv second.so first.so
	"${as_user[@]}" ./unspool record --annotate -o out.folded -p "$target" -d 0.3
	assert_leaf_stack out.folded "$THROUGH_FIRST"
}

@test "a library in a memfd, as root and as an ordinary user" {
	prepare
	record -- ./moving_code memfd 0.3
	assert_leaf_stack out.folded "$THROUGH_FIRST"
	enter_user_directory
	prepare
	"${as_user[@]}" ./unspool record --annotate -o out.folded -- ./moving_code memfd 0.3
	assert_leaf_stack out.folded "$THROUGH_FIRST"
}

@test "a library inside an archive" {
	prepare
	{ printf 'PK%8190s' ''; cat first.so; echo 'the directory'; } >bundle.zip
	record -- ./moving_code archive 0.3 $((8192 + 0x$(nm first.so | awk '$3 == "first" { print $1 }')))
	assert_leaf_stack out.folded "$THROUGH_FIRST"
}

@test "code that is copied to anonymous memory keeps its file, started or attached" {
	prepare
	record -- ./moving_code huge 0.6
	assert_leaf_stack out.folded "$THROUGH_FIRST"
	start_ready ./moving_code huge 100
	record -p "$target" -d 0.3
	assert_leaf_stack out.folded "$THROUGH_FIRST"
}

@test "in another namespace, the same path is another file" {
	need_root "make namespaces"
	prepare -Wl,--build-id=none
	mv first.so inside.so
	mv second.so first.so
	start_ready unshare --mount --pid --fork --kill-child \
		sh -c 'mount --bind inside.so first.so && exec ./moving_code plain 100'
	record -p "$target" -d 0.3
	kill -KILL "$target"
	assert_leaf_stack out.folded "$THROUGH_FIRST"
}

@test "after mappings are lost, they are read again" {
	prepare
	start_ready ./moving_code flood 2
	start unspool record --capture "${CAPTURE:-auto}" --annotate -o out.folded --stats stats.json -p "$target"
	profiler=$!
	wait_until sh -c "ls -l /proc/$profiler/fd | grep -q first.so"
	kill -STOP "$profiler"
	touch stopped
	wait_until test -e reloaded
	kill -CONT "$profiler"
	sleep 1
	touch resumed
	wait "$profiler"
	assert_json stats.json '.lost_tracking > 0'
	assert_leaf_stack out.folded "moving_code;$TO_MAIN;second;outer;middle"
}

@test "generated code with no frame pointer and no names" {
	program generated
	record -- ./generated none 0.2 2>messages
	assert_leaf_stack out.folded "generated;$TO_MAIN;\[anonymous\]_\[j\];in_(first|second);outer;middle"
	grep 'perf-PID.map' messages
}

@test "generated code that reaches its end through a register" {
	program generated
	record -- ./generated far 0.2
	assert_leaf_stack out.folded "generated;$TO_MAIN;\[anonymous\]_\[j\];in_(first|second);outer;middle"
}

assert_named_in_turn() {
	assert_leaf_stack out.folded \
		"generated;$TO_MAIN;JS:(~first one.js:1_\[j\];in_first|\*second two.js:2_\[j\];in_second);outer;middle"
	assert_share ';in_second;.*;leaf' ';leaf' 30 70
}

@test "a perf map that grows, with an address that is used again" {
	program generated
	record -- ./generated map 0.2
	assert_named_in_turn
}

@test "a jitdump file, likewise" {
	program generated
	record -- ./generated dump 0.2
	assert_named_in_turn
}

@test "a forked child runs code that its parent generated and named" {
	program generated
	record -- ./generated fork 0.2
	assert_named_in_turn
}

@test "code that is generated into the program's own data" {
	program generated
	record -- ./generated data 0.2
	assert_named_in_turn
}

@test "code that is rewritten at once, with another frame size, gives no false stack" {
	program generated
	record -- ./generated hasty 0.3
	sed -E 's/;[^;]*_\[[ki]\]//g' out.folded | grep -v incomplete >whole.folded
	cat whole.folded
	true_ones=$(weight whole.folded "^generated;$TO_MAIN;[^;]*_\[j\];in_(first|second);outer;middle;leaf ")
	[ "$true_ones" = "$(weight whole.folded ';leaf ')" ]
	[ $((true_ones * 2)) -gt "$(weight out.folded ';leaf')" ]
}

@test "a call that is patched into a file's code" {
	program detours
	record -- ./detours patched 0.3
	assert_leaf_stack out.folded "detours;$TO_MAIN;patchable;tracer;outer;middle"
}

@test "a running program's file is touched" {
	program detours
	record -- ./detours touched 0.3
	assert_leaf_stack out.folded "detours;$TO_MAIN;after_touch(;far_away;outer;middle)?"
	grep -q ';far_away;outer;middle;leaf' out.folded
}

@test "a perf map inside a container" {
	need_root "make namespaces"
	program generated
	exec 5<generated
	record -- unshare --mount --pid --fork sh -c \
		'mount -t tmpfs none /tmp && cat <&5 >/tmp/generated && chmod +x /tmp/generated && exec /tmp/generated map 0.2'
	assert_named_in_turn
}
