#!/usr/bin/env bats
# What only BPF can capture. The proof of its filter is in tests/vm.
# shellcheck disable=SC2030,SC2031,SC2154 # The helpers set these variables.
# bats file_tags=alone

load helpers

export CAPTURE=bpf

deep_mode() {
	program depths
	record -- ./depths "$@"
	sed -i -E 's/(;recurse){100}/;recurse100/g; s/(;recurse100){50};/;5000 frames;/; s/(;heavy){300};/;300 KiB;/' out.folded
}

@test "5000 frames" {
	deep_mode frames
	assert_leaf_stack out.folded "depths;$TO_MAIN;5000 frames;outer;middle"
}

@test "300 KiB of recursion" {
	deep_mode heavy
	assert_leaf_stack out.folded "depths;$TO_MAIN;300 KiB;outer;middle"
}

@test "an untouched frame of 200 KiB costs nothing" {
	deep_mode untouched
	assert_leaf_stack out.folded "depths;$TO_MAIN;untouched;outer;middle"
	assert_json stats.json '.sample_bytes < 32768 * .samples'
}

@test "an alternate signal stack" {
	deep_mode altstack
	assert_leaf_stack out.folded "depths;$TO_MAIN;on_other_stack;kill;$LIBC_FRAME;handler;outer;middle"
}

@test "two deep paths with the same inner frames are never confused" {
	deep_mode paths 1
	assert_share ";main;path_a(;shared){30};leaf_a" ';leaf_a' 100 100
	assert_share ";main;path_b(;shared){30};leaf_b" ';leaf_b' 100 100
}

@test "a fiber inside a large heap does not cost the full limit" {
	deep_mode fiber 2
	assert_leaf_stack out.folded 'depths;[^[;]+;in_fiber(;heavy){20};outer;middle'
	assert_json stats.json '.sample_bytes < 100000 * .samples and .lost == 0'
}

@test "--stack-size limits the copy" {
	program depths
	record --stack-size 100000 -- ./depths heavy 2>summary
	grep 'a larger --stack-size' summary
	assert_leaf_stack out.folded 'depths;\[incomplete: snapshot ended\](;heavy){90,100};outer;middle'
}

@test "2000 mostly sleeping threads get their share, with few descriptors" {
	program lives
	# Before Linux 6.15, the time that a CPU takes to leave idle cannot be sampled: see docs/limits.md.
	if ! grep -qw __tracepoint_sched_exit_tp /proc/kallsyms; then
		for _ in $(seq "$(nproc)"); do start chrt --idle 0 sh -c 'while :; do :; done'; done
	fi
	start_ready ./lives drowsy 0 2000
	ulimit -n 1024
	record -p "$target" -F 4999 -d 3
	assert_json stats.json '(.sampled_cpu_seconds / .target_cpu_seconds - 1 | fabs) < 0.15'
	assert_leaf_stack out.folded "lives;$LIBC_FRAME;$LIBC_FRAME;drowsy"
}

@test "3000 short processes get their share" {
	program lives
	ulimit -n 1024
	record -- ./lives short 0 3000
	# The timer runs on while a hypervisor holds the CPU, but the scheduler charges that to nobody.
	assert_json stats.json '.sampled_cpu_seconds > 0.85 * .target_cpu_seconds
		and .sampled_cpu_seconds < 1.15 * .target_cpu_seconds + .stolen_seconds'
}

@test "with few descriptors, hooks tell of new threads and programs" {
	program lives
	program chains
	start_ready ./lives parent 0.05 600
	ulimit -n 1024
	record -p "$target" -d 1.5
	assert_leaf_stack out.folded "(lives;$LIBC_FRAME;$LIBC_FRAME;worker|chains;$TO_MAIN);outer;middle"
	assert_share '^chains;' . 25 75
	run -1 unspool record --capture perf -p "$target" -o out.folded
	[[ $output == *"ulimit -n "* ]]
}

@test "clang compiling heavy C++" {
	record --no-inline -- clang++ -O2 -DWITH_REGEX -c "$PROGRAMS/inlined.cpp"
	assert_json stats.json '.whole + .incomplete["no user stack"] >= 0.999 * .samples and .whole > 0.98 * .samples'
}

@test "nothing stays loaded after a kill" {
	need_bpf
	start sleep 30
	start unspool record --capture bpf -p $! -o out.folded
	profiler=$!
	wait_until sh -c "grep -q '^link_id' /proc/$profiler/fdinfo/*"
	id=$(awk '/^prog_id/ { print $2; exit }' "/proc/$profiler"/fdinfo/*)
	bpftool prog show id "$id"
	kill -KILL "$profiler"
	wait_until sh -c "! bpftool prog show id $id"
}

@test "without privilege, auto takes perf and says so, and bpf is refused" {
	enter_user_directory
	program depths
	run -0 "${as_user[@]}" ./unspool record -o out.folded --stats stats.json -- ./depths heavy 0.1
	[[ $output == *"by perf"*"CAP_BPF"*--stitch* ]]
	assert_json stats.json '.capture == "perf"'
	run -125 "${as_user[@]}" ./unspool record --capture bpf -o out.folded -- true
	[[ $output == *CAP_BPF* ]]
}
