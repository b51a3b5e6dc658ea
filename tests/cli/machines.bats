#!/usr/bin/env bats
# Namespaces, filters, limits and CPUs that are not this machine's. Hot-plugged CPUs are in tests/vm.
# shellcheck disable=SC2030,SC2031,SC2154 # The helpers set these variables.
# bats file_tags=alone

load helpers

CHAIN="chains;$TO_MAIN;outer;middle"

@test "a time namespace whose clocks are behind, or ahead" {
	need_root "make namespaces"
	unshare --time true || skip "this kernel has no time namespaces"
	program chains
	for offset in -30 1000; do
		in_namespace=(unshare --time --monotonic "$offset" --boottime "$offset" --fork)
		"${in_namespace[@]}" unspool record --annotate -o out.folded -- ./chains plain 2.5
		assert_leaf_stack out.folded "$CHAIN"
		"${in_namespace[@]}" sh -c './chains plain 1 & unspool record --annotate -o out.folded -p $!'
		assert_leaf_stack out.folded "$CHAIN"
	done
}

@test "a jitdump from another time namespace" {
	need_root "make namespaces"
	unshare --time true || skip "this kernel has no time namespaces"
	program generated
	record -- unshare --time --monotonic 1000 --fork ./generated dump 0.2
	assert_share 'second two.js:2_\[j\];in_second' ';in_second' 100 100
}

@test "a pid namespace with the outer /proc" {
	need_root "make namespaces"
	program chains
	unshare --pid --fork unspool record --annotate -o out.folded -- ./chains plain
	assert_leaf_stack out.folded "$CHAIN"
	run -125 unshare --pid --fork setpriv --bounding-set=-sys_admin unspool record -o out.folded -- true
	[[ $output == *'/proc is not that of this pid namespace'* ]]
}

@test "without pidfd_open, an attach still ends with its target" {
	program chains
	program without_call
	start ./chains plain 1
	timeout 30 ./without_call 434 unspool record --annotate -o out.folded -p $!
	assert_leaf_stack out.folded "$CHAIN"
}

@test "more libraries than descriptors" {
	program many
	gcc -O2 -g -shared -fPIC -Wl,--build-id=0x2323232323232323 "$PROGRAMS/plugin.c" -o plugin.so
	/usr/bin/python3 "$PROGRAMS/copy_library.py" plugin.so ./copy 400
	prlimit --nofile=128 unspool record --lines -o out.folded -- ./many libraries 400 ./copy
	assert_share ';main;run_libraries;first \([^;]*plugin.c:[0-9]+\);moment' ';moment' 100 100
}

@test "-e takes perf's syntax" {
	program chains
	for event in cpu-clock:pp software/config=0/ cpu-clock/period=1000000/u task-clock:uP \
		'software/config=1,freq=999,name=mine/' '{cpu-clock,page-faults}:u' cpu-clock:period=1000000; do
		echo "$event"
		record -e "$event" -- ./chains plain 0.1
		assert_leaf_stack out.folded "$CHAIN"
	done
	for wrong in software/nonsense=1/ software/config=x/ cpu-clock/period=1 nonsense:pp; do
		run -125 unspool record -e "$wrong" -o out.folded -- true
		[[ $output == *"unknown event '$wrong': "* ]]
	done
}

# made_up_pmu NAME TYPE CPUS LOADS_EVENT
made_up_pmu() {
	mkdir -p "pmus/$1"/{format,events}
	echo "$2" >"pmus/$1/type"
	echo "$3" >"pmus/$1/cpus"
	echo config:0-7,32-35 >"pmus/$1/format/event"
	echo config:8-15 >"pmus/$1/format/umask"
	echo config1:0-15 >"pmus/$1/format/ldlat"
	echo "$4" >"pmus/$1/events/mem-loads"
}

encodings() {
	# shellcheck disable=SC2016
	unshare --mount sh -c 'mount --bind pmus /sys/bus/event_source/devices && encode-event "$0"' "$1" | paste -sd' '
}

@test "a hybrid CPU: each kind of core gets its own encoding" {
	need_root "mount a made-up sysfs tree"
	made_up_pmu cpu_core 4 0-1 event=0xcd,umask=0x1,ldlat=3
	made_up_pmu cpu_atom 10 2,3 event=0xd0,umask=0x5
	[ "$(encodings instructions)" = '0:400000001:0 0:400000001:0 0:a00000001:0 0:a00000001:0' ]
	[ "$(encodings r1a8)" = '4:1a8:0 4:1a8:0 10:1a8:0 10:1a8:0' ]
	[ "$(encodings mem-loads:pp)" = '4:1cd:3 4:1cd:3 10:5d0:0 10:5d0:0' ]
	[ "$(encodings cpu_atom/event=0x2c0,umask=2/k)" = '- - 10:2000002c0:0 10:2000002c0:0' ]
	[ "$(encodings cpu_atom/instructions/)" = '- - 0:a00000001:0 0:a00000001:0' ]
	encodings cpu_core/umask=0x100/ 2>&1 | grep 'too large'
}

@test "a command that puts itself in the background" {
	program chains
	record -d 20 -- setsid -f ./chains plain 0.5
	assert_leaf_stack out.folded "$CHAIN"
	run -0 unspool record -o out.folded -- sh -c 'sleep 2 >/dev/null 2>&1 3>&- &'
	[[ $output == *'running in the background'*'give -d'* ]]
}

@test "-d ends a command that is stopped" {
	timeout -s KILL 20 unspool record -d 0.3 -o out.folded -- sh -c 'kill -STOP $$; sleep 60'
}

@test "SIGQUIT finishes the outputs" {
	program chains
	start ./chains plain 100
	timeout --preserve-status -s QUIT 1.5 unspool record --annotate -o out.folded -p $!
	assert_leaf_stack out.folded "$CHAIN"
}

@test "an interrupted report leaves no temporary file" {
	awk -f "$PROGRAMS/many_stacks.awk" >in.folded
	echo 'earlier 1' >out.folded
	# The shell's limit on a file's size stops the write halfway, and so does a signal.
	run -1 prlimit --fsize=100000 unspool report in.folded -o out.folded
	run gdb -q -batch -ex 'handle SIGTERM nostop' -ex 'break folded_write' -ex run -ex 'signal SIGTERM' \
		--args "$BUILD/unspool" report in.folded -o out.folded
	[[ $output == *'terminated with signal SIGTERM'* ]]
	[ "$(echo out.folded*)" = out.folded ]
	[ "$(cat out.folded)" = 'earlier 1' ]
}

# stall SECONDS_BEFORE ARGUMENT...: records a busy program, and holds the profiler up for a second.
stall() {
	program chains
	start ./chains plain 100
	unspool record --capture perf -F 4999 --stats stats.json -p $! "${@:2}" 2>said 3>&- &
	profiler=$!
	wait_until sh -c "cat /proc/$profiler/task/*/comm | grep -q drain"
	sleep "$1"
	kill -STOP "$profiler"
	sleep 1
	kill -CONT "$profiler"
	wait "$profiler"
	lost=$(jq .lost stats.json)
	[ "$lost" -gt 100 ]
}

@test "lost samples are mentioned wherever a profile is shown" {
	stall 0.3 -d 2 -o out.unspool
	unspool report out.unspool | grep "$lost samples were lost"
	unspool diff out.unspool out.unspool | grep "^Before.*$lost samples were lost"
	unspool report out.unspool -o out.folded -o out.svg -o out.html -o out.pb.gz 2>&1 | grep "$lost samples were lost"
	unspool diff out.unspool out.unspool -o diff.svg
	grep -q "$lost samples were lost" out.svg
	grep -q "$lost samples were lost" out.html
	grep -q "Samples lost: $lost before" diff.svg
	pprof -comments out.pb.gz | grep "Samples lost: $lost"
}

@test "--every charges a loss to its own interval, and warns at once" {
	stall 0.5 -d 4.5 --every 1 -o '%s.unspool'
	files=(./*.unspool)
	grep -q 'samples were lost in the interval' said
	unspool report "${files[@]:0:3}" --stats early.json >/dev/null
	assert_json early.json ".lost > 0.9 * $lost"
}

@test "--every goes on after a write has failed" {
	mkdir out
	start sleep 30
	(sleep 1.4 && mv out away && touch out && sleep 1.2 && rm out && mv away out && touch mended) 3>&- &
	run -1 unspool record -p "${started[0]}" -d 5 --every 500ms -o 'out/%s.folded'
	[[ $output == *'recording goes on'*'after a gap of'*'intervals could not be written'* ]]
	[ -n "$(find out -name '*.folded' -newer mended)" ]
}
