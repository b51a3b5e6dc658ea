#!/usr/bin/env bats
# Threads and processes that come and go, and wait.
# shellcheck disable=SC2030,SC2031,SC2154 # The helpers set these variables.

load helpers

BUSY="$LIBC_FRAME;$LIBC_FRAME;busy;outer;middle"

# The samples must stand for the CPU time that the target used, within so many percent.
assert_all_seen() {
	assert_json stats.json "(.sampled_cpu_seconds / .target_cpu_seconds - 1 | fabs) < $1 / 100"
}

@test "an attach to 2000 threads samples the busy one once" {
	[ "$(ulimit -Hn)" -gt $((4400 * $(nproc --all))) ] || skip "the limit on open files is too low"
	program lives
	start_ready ./lives crowd 1 2000
	record -p "$target" -d 2
	assert_leaf_stack out.folded "lives;$BUSY"
	assert_all_seen 25
}

@test "threads and programs that start after an attach" {
	program lives
	program chains
	start_ready ./lives parent 0.05
	record -p "$target" -d 1.5
	assert_leaf_stack out.folded "(lives;$LIBC_FRAME;$LIBC_FRAME;worker|chains;$TO_MAIN);outer;middle"
	assert_share '^chains;' . 25 75
}

@test "a first thread that has exited" {
	program lives
	start_ready ./lives orphan 1
	wait_until grep -q zombie "/proc/$target/status"
	record -p "$target" -d 0.4
	assert_leaf_stack out.folded "lives;$BUSY"
}

@test "an exec by another thread than the first" {
	program lives
	program chains
	record -- ./lives exec 0.3
	assert_leaf_stack out.folded "chains;$TO_MAIN;outer;middle"
}

@test "-t samples one thread alone" {
	program chains
	start ./chains threads 100
	target=$!
	wait_until sh -c "grep -q second /proc/$target/task/*/comm"
	record --threads -d 0.5 -t "$(grep -l second "/proc/$target"/task/*/comm | cut -d/ -f5)"
	assert_leaf_stack out.folded "chains;second/[0-9]+;$LIBC_FRAME;$LIBC_FRAME;worker;outer;middle"
	run ! grep first/ out.folded
}

@test "an id that is used again belongs to the new process" {
	need_root "choose a process id"
	[ "${CAPTURE:-}" != bpf ] || need_bpf
	program lives
	program chains
	unshare --pid --fork --mount-proc bash -c \
		"unspool record --capture ${CAPTURE:-auto} --annotate -o out.folded -- ./lives reuse 0.2; true"
	assert_leaf_stack out.folded "(chains;$TO_MAIN|lives;$TO_MAIN;reuse_pid;worker);outer;middle"
	assert_share '^chains;.*;leaf' ';leaf' 30 70
}

@test "a thousand short processes have their mappings" {
	program lives
	record -F 9999 -- ./lives short 0 1000
	assert_leaf_stack out.folded "lives;$TO_MAIN"
}

@test "--wall shows a program that sleeps for 75% of the time" {
	need_root "sample context switches"
	program lives
	slept=$(record --wall -- ./lives sleep 3 | tail -n 1)
	assert_share ';main;work_and_sleep;nap;' . $((slept - 3)) $((slept + 3))
	total=$(weight out.folded .)
	[ "$total" -gt 2700000 ]
	[ "$total" -lt 3600000 ]
}

@test "--off-cpu counts threads that stay blocked all along" {
	need_root "sample context switches"
	program lives
	start_ready ./lives crowd 1 3
	sleep 0.2
	record --off-cpu -p "$target" -d 1.5
	duration=$(jq '.duration_seconds * 1e6 | floor' stats.json)
	blocked=$(weight out.folded "^lives;$LIBC_FRAME;$LIBC_FRAME;blocked;[^;]*pause")
	cat out.folded
	[ $((blocked * 100 / 3 / duration)) -ge 95 ]
	[ $((blocked * 100 / 3 / duration)) -le 100 ]
	[ "$(weight out.folded "^lives;$TO_MAIN;.*sleep")" -gt 1400000 ]
}

@test "--wall counts a wait that begins during the recording and outlasts it" {
	need_root "sample context switches"
	record --wall -d 1.6 -- sleep 30
	[ "$(weight out.folded '^sleep;[^[].*nanosleep')" -gt 1500000 ]
	[ "$(weight out.folded .)" -lt 1900000 ]
}
