#!/usr/bin/env bats
# What threads wait for, and when.
# shellcheck disable=SC2030,SC2031,SC2154 # The helpers set these variables.

load helpers

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	started=()
	program waits -D_GNU_SOURCE
}

# for_each_capture FUNCTION
for_each_capture() {
	need_root "sample context switches"
	capture=perf "$1"
	need_bpf
	capture=bpf "$1"
}

# amount PATTERN OPTION...: in milliseconds.
amount() {
	unspool report "${@:2}" -o part.folded
	echo $(($(weight part.folded "$1") / 1000))
}

assert_causes() {
	unspool record --capture "$capture" --off-cpu -- ./waits causes
	unspool report | tee table.txt
	for row in 'nap \[timer\]' 'fetch \[I/O\]' 'reap \[child\]'; do
		[ "$(grep -c " $row\$" table.txt)" = 1 ]
		grep -E "^ *[0-9.]+% +(2[5-9]|3[0-9])[0-9]\.[0-9] ms .* $row\$" table.txt
	done
	run ! grep -E 'schedule|nanosleep' table.txt
}

@test "a table's row is the function that waited, with its cause and a time" { for_each_capture assert_causes; }

@test "a wait that is wholly in libc has a row for its cause, and none for the scheduler" {
	need_root "sample context switches"
	unspool record --off-cpu -- ./waits libc
	unspool report -n 0 | tee table.txt
	grep -E ' ms +\[timer\]$' table.txt
	run ! grep schedule table.txt
}

assert_preemption() {
	unspool record --capture "$capture" --wall -- taskset -c "$(taskset -cp $$ | grep -o '[0-9]*$')" ./waits crowded
	running=$(amount ';compute' --value running) preempted=$(amount ';compute' --value preempted)
	echo "$running ms running, and $preempted ms preempted"
	((preempted > 900 && running < 1100 && running + preempted > 1850 && running + preempted < 2150))
	[ "$(amount ';compute;spin' --value waiting)" -lt 50 ]
	[ "$(amount ';main;' --value waiting)" -gt 900 ]
	unspool report | grep ' spin \[preempted\]$'
}

@test "two threads on one CPU are preempted for half their time" { for_each_capture assert_preemption; }

assert_span() {
	unspool record --capture "$capture" --wall -o profile.unspool -- ./waits late
	whole=$(amount ';nap') first=$(amount ';nap' --to 2s) second=$(amount ';nap' --from 2s)
	echo "$first and $second of $whole ms"
	((whole > 1990 && first > 900 && first <= 1001 && first + second >= whole - 2 && first + second <= whole))
	[ "$(amount ';nap' --from 1.5 --to 1.75)" -ge 249 ]
	[ "$(amount . --from 1.5 --to 1.75)" -le 250 ]
	[ "$(amount ';nap' --to 0.9)" = 0 ]
	unspool report | grep -E ' (1\.99|2\.0[0-9]) s .* nap \[timer\]$'
}

@test "a sleep from second 1 to second 3 has half of its time in --to 2s" { for_each_capture assert_span; }

@test "the manual's recipe for a contended lock" {
	need_root "sample context switches"
	start_ready ./waits contended
	run_recipe 'A contended lock' "s/PID/$target/; s/-d 10/-d 1/" >said
	cat said
	grep -m 1 -E '^ *[0-9.]+% ' said | grep -E ' [23]\.[0-9]+ s .* transfer \[lock\]$'
}

is_deadlocked() {
	[ "$(unspool stack "$target" | grep -c 'waits for the mutex')" = 5 ]
}

thread_named() {
	grep -lx "$1" "/proc/$target"/task/*/comm | cut -d/ -f5
}

@test "the manual's recipe for a deadlock, and the same from a core" {
	start_ready ./waits deadlock
	wait_until is_deadlocked
	first=$(thread_named first) second=$(thread_named second)
	run_recipe 'A deadlock' "s/PID/$target/" >live.txt
	gcore -o core "$target" >/dev/null 2>&1
	unspool stack --core "core.$target" >core.txt
	for said in live.txt core.txt; do
		cat "$said"
		grep -A 1 "^Thread $first " "$said" | grep "held by thread $second "
		[ "$(grep -c "held by thread $second " "$said")" = 4 ]
		[ "$(grep -c '^Thread' "$said")/$(grep -c ' take_both ' "$said")" = 6/1 ]
		[ "$(grep -c '^Deadlock' "$said")" = 1 ]
		grep -xE "Deadlock: thread ($first waits for thread $second, which waits for thread $first|$second waits for thread $first, which waits for thread $second)" "$said"
	done
}

@test "a lock that is only contended is no deadlock, and -p takes descendants" {
	start_ready sh -c './waits contended; true'
	started+=("$(pgrep -P "$target")")
	for _ in $(seq 10); do
		unspool stack -p "$target"
	done >said
	grep -m 1 "^Process ${started[-1]}\$" said
	grep -m 1 'waits for the mutex at 0x[0-9a-f]*, held by thread [0-9]* (waits)' said
	run ! grep Deadlock said
}
