#!/usr/bin/env bats
# Tracepoints, probes, and several events at once.
# shellcheck disable=SC2034,SC2154 # The helpers and bats share these variables.

load helpers

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	started=()
	need_root "use tracepoints and probes"
	program hits
}

# assert_count FILE PATTERN COUNT: whatever is missing must be stated as lost.
assert_count() {
	local seen
	seen=$(weight "$1" "$2")
	[ "$seen" -ge $(($3 / 10)) ]
	assert_json stats.json "$seen <= $3 and $seen + .lost + .skipped >= $3 and .whole == .samples"
}

@test "a probe counts every call, in threads and children" {
	need_bpf
	for capture in bpf perf; do
		unspool record --capture "$capture" -c 1 -e uprobe:./hits:hit -o out.folded --stats stats.json -- sh -c './hits && ./hits'
		assert_count out.folded ';descend;hit [0-9]+$' 6000
	done
}

@test "so does a tracepoint, and no other process's" {
	need_bpf
	start dd if=/dev/zero of=/dev/null bs=1M
	for capture in bpf perf; do
		unspool record --capture "$capture" -c 1 -e syscalls:sys_enter_write -o out.folded --stats stats.json -- ./hits
		assert_count out.folded ';descend;hit;' 3000
		run ! grep ^dd out.folded
	done
}

@test "-c takes a sample for so many hits, and counts them all" {
	need_bpf
	unspool record -c 100 -e uprobe:./hits:hit -o out.folded --stats stats.json -- ./hits
	[ "$(weight out.folded ';hit ')" = 3000 ]
	assert_json stats.json '.samples == 30'
}

@test "each of several events is a value, with deep stacks" {
	need_bpf
	unspool record -e uprobe:./hits:hit -e syscalls:sys_enter_write,cpu-clock -e page-faults -o out.unspool -o out.pb.gz -- ./hits deep
	for event in uprobe:./hits:hit syscalls:sys_enter_write; do
		unspool report out.unspool --value "$event" -o out.folded
		[ "$(weight out.folded '^hits;[^[].*(;descend){301};hit')" = 15 ]
	done
	[ "$(weight <(unspool report out.unspool --value page-faults -o -) .)" -gt 10 ]
	pprof -top -sample_index syscalls_sys_enter_write out.pb.gz | grep 'of 15 total'
}

@test "a probe in a running process, and in the child that it then starts" {
	start_ready sh -c 'echo ready; until [ -e go ]; do sleep 0.05; done; ./hits'
	unspool record -p "$target" -e uprobe:./hits:hit -o out.unspool -o out.folded --stats stats.json 3>&- &
	wait_until test -s out.unspool
	touch go
	wait $!
	assert_count out.folded ';descend;hit ' 3000
}

@test "a probe of an indirect function is on its variant, and not on its resolver" {
	gcc -O2 -fno-builtin -x c - -o lengths <<<'unsigned long strlen(const char *); int main(void) { for (int i = 0; i < 100; i++) strlen(""); }'
	unspool record -e uprobe:libc:strlen -o out.folded -- ./lengths
	[ "$(weight out.folded ';main;')" = 100 ]
}

list_probes() {
	unshare --mount sh -c 'mount -t tracefs none /sys/kernel/tracing 2>/dev/null; cat /sys/kernel/tracing/uprobe_events'
}

@test "a probe's definition is removed, even that of a profiler that was killed" {
	start unspool record -e uprobe:./hits:hit -- sleep 3
	killed=$!
	wait_until test -s profile.unspool
	list_probes | grep "unspool_$killed/"
	kill -KILL "$killed"
	wait "$killed" || true
	unspool record -e uprobe:./hits:hit -- ./hits 3>&- &
	wait $!
	run ! grep -E "unspool_($killed|$!)/" <(list_probes)
}

@test "events lists tracepoints, and a wrong one is named" {
	unspool events --open | grep -x 'yes *syscalls:sys_enter_write'
	run --separate-stderr -125 unspool record -e syscalls:sys_enter_nothing -- true
	[[ $stderr == *"'syscalls:sys_enter_nothing': there is no such tracepoint" ]]
	run --separate-stderr -125 unspool record -e uprobe:./hits:miss -- true
	[[ $stderr == *"has no function 'miss'" ]]
}
