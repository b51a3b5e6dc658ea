#!/usr/bin/env bats
# Targets and machines that misbehave.
# shellcheck disable=SC2030,SC2031,SC2154 # The helpers set these variables.

load helpers

@test "a library that is truncated or overwritten while we hold it" {
	program moving_code
	for damage in 'truncate -s 100 first.so' 'cp /bin/sh first.so'; do
		gcc -O2 -g -shared -fPIC "$PROGRAMS/plugin.c" -o first.so
		start_ready ./moving_code plain 100
		kill -STOP "$target"
		start unspool record -p "$target" -d 5 -o out.folded
		profiler=$!
		wait_until sh -c "ls -l /proc/$profiler/fd | grep -q first.so"
		$damage
		kill -CONT "$target"
		sleep 0.3
		kill -KILL "$target" || true
		wait "$profiler"
		[ "$(weight out.folded ';outer;middle;leaf')" -gt 10 ]
	done
}

@test "a FIFO, a device or a link in place of a binary" {
	program chains
	perf record -q -N -e cpu-clock --call-graph dwarf -o perf.data -- ./chains plain 0.1
	for make in mkfifo 'ln -s /dev/zero'; do
		rm chains
		$make chains
		run -0 timeout 20 unspool report perf.data -o out.folded
		[[ $output == *"chains was not used"* ]]
	done
}

@test "a FIFO or a link in place of a perf map" {
	program generated
	echo '0 0 x' >secret
	for make in mkfifo "ln -s $PWD/secret"; do
		# shellcheck disable=SC2016
		record -d 0.7 -- sh -c "echo \$\$ >pid; $make"' /tmp/perf-$$.map;  exec ./generated none 0.2'
		rm "/tmp/perf-$(cat pid).map"
		assert_share '\[anonymous\]' ';leaf' 90 200
	done
}

@test "a link in a container does not lead out of its root" {
	need_root "change the root"
	program generated -static
	mkdir -p root/outside outside
	mv generated root
	ln -s ../outside root/tmp
	start chroot root /generated none 100
	target=$!
	wait_until grep rwxp "/proc/$target/maps"
	awk '/rwxp/ { sub(/-.*/, "", $1); print $1, "1000 secret" }' "/proc/$target/maps" >"outside/perf-$target.map"
	record -p "$target" -d 0.3
	assert_share ';main;\[anonymous\]_\[j\];in_first' ';leaf' 99 110
	sed s/secret/inside/ "outside/perf-$target.map" >"root/outside/perf-$target.map"
	record -p "$target" -d 0.3
	assert_share ';main;inside_\[j\];in_first' ';leaf' 99 110
}

@test "a full disk keeps the earlier file, and the other outputs are written" {
	need_root "mount a small disk"
	unshare -m true || skip "mount namespaces are not allowed here"
	program chains
	mkdir disk
	run -0 unshare -m sh -c 'mount -t tmpfs -o size=8k none disk && echo earlier >disk/out.html &&
		! unspool record -o disk/out.html -o out.folded -- ./chains plain 0.2 && ls disk && cat disk/out.html'
	[[ $output == *"cannot write disk/out.html: No space left"*$'\nout.html\nearlier' ]]
	grep -q leaf out.folded
}

@test "a closed pipe is a failure with a message, and other outputs are written" {
	program chains
	{ unspool record -o - -o out.folded -- ./chains plain 0.3 2>messages || echo $? >status; } | true
	grep 'cannot write to stdout' messages
	[ "$(cat status)" = 125 ]
	grep -q leaf out.folded
}

@test "a killed target ends the recording, and its samples are kept" {
	program chains
	run -137 unspool record -o out.folded -- timeout -s KILL 0.4 ./chains plain 100
	[ "$(weight out.folded ';main;outer;middle;leaf')" -gt 50 ]
}

@test "a profiler that is stopped and resumed counts what it lost" {
	program chains
	start ./chains plain 100
	start unspool record --capture perf -p $! -o out.unspool --stats stats.json
	profiler=$!
	wait_until test -s out.unspool
	kill -STOP "$profiler"
	sleep 1
	kill -CONT "$profiler"
	sleep 0.3
	kill "$profiler"
	wait "$profiler"
	assert_json stats.json '.lost > 100 and .whole == .samples and ((.samples + .lost) / 999 / .target_cpu_seconds - 1 | fabs) < 0.2'
	grep 'to lose fewer' started.log
}

@test "input past a limit is refused quickly, in little memory" {
	grep -q '^CFLAGS.*fsanitize' "$BUILD/Makefile" || ulimit -v 1000000
	run -1 timeout 20 sh -c "tr '\\0' a </dev/zero | unspool report -"
	[[ $output == *"longer than"* ]]
	run -2 unspool record --stack-size 99999999 -- true
}

@test "doctor explains what an ordinary user may not do" {
	enter_user_directory
	run -0 bash -c 'ulimit -l 0; exec "$@" ./unspool doctor' - "${as_user[@]}"
	[[ $output == "yes  profile this user's"*"no   BPF"*CAP_BPF*"no   lock"*"ulimit -l"* ]]
	[ "$(cat /proc/sys/kernel/perf_event_paranoid)" -le 1 ] || [[ $output == *"sysctl kernel.perf_event_paranoid=1"* ]]
}

@test "doctor and record name a seccomp filter" {
	program without_call
	run -1 ./without_call 298 unspool doctor
	[[ $output == "no "*seccomp* ]]
	run -125 ./without_call 298 unspool record -o out.folded -- true
	[[ $output == *seccomp* ]]
}

@test "completion offers commands, options and values" {
	# shellcheck source=packaging/completion.bash
	. "$BATS_TEST_DIRNAME/../../packaging/completion.bash"
	for case in 'rec:record' 'record --sti:--stitch' 'record --capture b:bpf'; do
		read -ra COMP_WORDS <<<"unspool ${case%:*}"
		COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
		_unspool unspool "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
		[ "${COMPREPLY[*]}" = "${case#*:}" ]
	done
}
