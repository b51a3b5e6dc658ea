#!/usr/bin/env bats
# The command line of `unspool record`: statuses, signals, privileges and messages.
# shellcheck disable=SC2154 # `run` sets stderr and stderr_lines, and the helpers set as_user.

load helpers

# refused STATUS MESSAGE COMMAND...: it gives that one message.
refused() {
	run --separate-stderr "-$1" "${@:3}"
	echo "$stderr"
	[ "${#stderr_lines[@]}" -eq 1 ]
	[[ $stderr == *"$2"* ]]
}

is_sampling() {
	find "/proc/$1/task" -name comm -exec cat {} + | grep -q drain
}

@test "exits as the command does" {
	run -7 unspool record -o out.folded -- sh -c 'exit 7'
	run -137 unspool record -o out.folded -- sh -c 'kill -9 $$'
	refused 127 "cannot run 'no-such-program'" unspool record -o out.folded -- no-such-program
	touch plain-file
	refused 126 "Permission denied" unspool record -o out.folded -- ./plain-file
}

@test "refuses before the command runs" {
	refused 125 "unknown event 'nonsense'" unspool record -e nonsense -o out.folded -- touch ran
	refused 125 "cannot write missing/out.folded" unspool record -o missing/out.folded -- touch ran
	refused 125 "cannot write missing/s.json" unspool record -o o.folded --stats missing/s.json touch ran
	refused 125 "more than this kernel allows" unspool record -F 2000000000 -o out.folded -- touch ran
	[ "$(find . -mindepth 1 ! -name 'separate-stderr*' | wc -l)" -eq 0 ]
}

@test "wrong usage" {
	refused 2 "nothing to profile" unspool record
	refused 2 "not both" unspool record -p 1 -- true
	refused 2 "-d takes a time" unspool record -d soon -- true
	refused 2 "-F takes a whole number" unspool record -F0 -- true
	refused 2 "cannot tell a format" unspool record -o out.txt -- true
	refused 2 "--unwind takes" unspool record --unwind magic -- true
	refused 2 "Unknown option" unspool record --nonsense -- true
	refused 2 "no command 'recrod'" unspool recrod
}

@test "no such process" {
	refused 1 "there is no process 2147483647" unspool record -p 2147483647 -o out.folded
}

@test "a failed run leaves the earlier output" {
	echo earlier >out.folded
	run -127 unspool record -o out.folded -- no-such-program
	[ "$(cat out.folded)" = earlier ]
}

@test "a full disk is a failure" {
	build chains gcc -O2
	run -125 unspool record --format folded -o /dev/full -- ./chains plain 0.1
	[[ $output == *"No space left"* ]]
}

@test "-o - keeps stdout for stacks, and options after the command are its own" {
	build chains gcc -O2
	run --separate-stderr unspool record -g -F999 -o - sh -c 'echo -o hello; ./chains plain 0.1'
	[[ $stderr == *"-o hello"* && $output == *";leaf "* && $output != *hello* ]]
}

@test "-d ends a started command" {
	run -0 unspool record -d 200ms -o out.folded -- sleep 600
}

@test "SIGINT and SIGTERM finish the output and leave an attached target running" {
	build chains gcc -O2
	start ./chains plain 100
	target=$!
	for signal in INT TERM; do
		start unspool record --annotate -p "$target" -o "$signal.folded"
		wait_until is_sampling $!
		sleep 0.7
		kill "-$signal" $!
		wait $!
		assert_leaf_stack "$signal.folded" "chains;$TO_MAIN;outer;middle"
		grep -q '^State:.R' "/proc/$target/status"
	done
}

@test "SIGTERM reaches a started command" {
	start unspool record -o out.folded -- sh -c 'touch ready; exec sleep 600'
	wait_until test -e ready
	kill $!
	wait $! || status=$?
	[ "$status" -eq 143 ]
	[ -e out.folded ]
}

@test "an attach covers threads that already run, and ends with its target" {
	build chains gcc -O2
	start ./chains threads 1.5
	wait_until grep -rq second --include=comm "/proc/$!/task"
	unspool record --threads -p $! -o out.folded
	[ "$(weight out.folded '^chains;first/.*;leaf')" -ge 50 ]
	[ "$(weight out.folded '^chains;second/.*;leaf')" -ge 50 ]
}

@test "an ordinary user can start and attach" {
	enter_user_directory
	build chains gcc -O2
	"${as_user[@]}" ./unspool record --annotate -o started.folded -- ./chains plain
	assert_leaf_stack started.folded "chains;$TO_MAIN;outer;middle"
	start "${as_user[@]}" ./chains plain 100
	wait_until grep -q chains "/proc/$!/comm"
	"${as_user[@]}" ./unspool record --annotate -o attached.folded -p $! -d 0.7
	assert_leaf_stack attached.folded "chains;$TO_MAIN;outer;middle"
}

@test "rings shrink to the lock limit" {
	enter_user_directory
	build chains gcc -O2
	"${as_user[@]}" prlimit --memlock=0 ./unspool record -o out.folded --stats stats.json -- ./chains plain
	assert_json stats.json ".samples > 0 and .ring_bytes <= $(nproc --all) * $(cat /proc/sys/kernel/perf_event_mlock_kb) * 1024"
}

@test "another user's process is refused, with the cure" {
	[ "$(id -u)" = 0 ] || skip "it takes root to start a process as another user"
	enter_user_directory
	start sleep 600
	refused 1 "Run as root" "${as_user[@]}" ./unspool record -p $! -o out.folded
}

@test "kernel frames follow the user's" {
	[ "$(id -u)" = 0 ] || skip "it takes root to sample the kernel"
	unspool record --annotate -d 0.5 -o out.folded -- dd if=/dev/zero of=/dev/null bs=1M
	[ "$(weight out.folded ";_*(libc_)?read;$CANCELLATION_FRAMES"'[^;]+_\[k\];.*vfs_read_\[k\]')" -ge 50 ]
}

@test "another event, by period" {
	unspool events | grep -qE '^yes +page-faults'
	unspool record -e page-faults -c 100 -o out.folded --stats stats.json -- \
		/usr/bin/python3 -c 'import mmap
memory = mmap.mmap(-1, 20000 * 4096)
for page in range(20000): memory[page * 4096] = 1'
	assert_json stats.json '.samples >= 195 and .samples < 260 and .event == "page-faults"'
	[ "$(weight out.folded .)" = "$(jq '.samples * 100' stats.json)" ]
}

@test "another event, by frequency: a sample weighs the events that it stands for" {
	program page_faults
	unspool record -e page-faults -F 999 -o out.folded -- ./page_faults
	assert_share ';slowly' ';(slowly|quickly)' 0 5
	[ "$(weight out.folded ';quickly')" -gt 20000 ]
}

@test "a clock's period under the kernel's floor is raised, so that CPU time stays true" {
	build chains gcc -O2
	run -0 unspool record -e cpu-clock -c 2000 --stack-size 1024 -o out.folded --stats stats.json -- ./chains plain 0.1
	[[ $output == *10000* ]]
	assert_json stats.json '.sampled_cpu_seconds >= .samples * 0.0000099'
}

@test "a terminal gets a progress line" {
	build chains gcc -O2
	script -qec 'unspool record -o out.folded -- ./chains plain 1' terminal.txt </dev/null
	grep -q 'recording: .* samples' terminal.txt
}

@test "a process's name stays one frame" {
	build $'a;b\e 2' gcc -O2
	unspool record -o out.folded -- $'./a;b\e 2' plain 0.2
	[ "$(weight out.folded '^a:b _2;_start;')" -ge 50 ]
}
