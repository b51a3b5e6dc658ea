#!/usr/bin/env bats
# unspool stack, against gdb and against chains that are known by construction.
# shellcheck disable=SC2030,SC2031,SC2154 # The helpers set these variables.

load helpers

CHAIN='leaf;inlined;variable;large'

# Gives each thread a copy of the stack that it shares with others.
ungroup() {
	awk -v RS= -F '\n' '{
		frames = ""
		for (i = 1; i <= NF; i++) if ($i !~ /^Thread/) frames = frames "\n" $i
		for (i = 1; i <= NF; i++) if ($i ~ /^Thread/) print $i frames
	}'
}

# One line for each thread, innermost frame first.
chains_of() {
	tee /dev/stderr | ungroup | awk '/^Thread/ { if (line) print line; line = ""; next }
		/^#/ { line = line (line ? ";" : "") $3 } /incomplete/ { line = line ";incomplete" } END { print line }'
}

# The callers' return addresses, as "THREAD ADDRESS". Debug files would add gdb's guesses at tail calls.
# A thread that has not yet run has no caller, but gdb shows one at address 0.
by_gdb() {
	gdb -q -batch -nx -iex 'set debug-file-directory /nowhere' -iex 'set debuginfod enabled off' "$@" \
		-ex 'set backtrace past-main on' -ex 'set print frame-info location-and-address' \
		-ex 'thread apply all bt' 2>/dev/null |
		awk '/^Thread/ { match($0, /LWP [0-9]+/); thread = substr($0, RSTART + 4, RLENGTH - 4); first = "" }
			thread && /^#[0-9]+ +0x/ { if (!first) first = $2; else if ($2 != first && $2 !~ /^0x0+$/) print thread, $2 }' | sort -u
}

by_us() {
	local thread address
	unspool stack --no-inline "$@" | ungroup | awk '/^Thread/ { thread = $2 } /^#[1-9]/ { print thread, $2 }' |
		while read -r thread address; do printf '%s 0x%016x\n' "$thread" $((address + 1)); done | sort -u
}

# has_settled COUNT FUNCTION: so many of the target's threads are in that function.
has_settled() {
	[ "$(unspool stack --no-inline "$target" | ungroup | grep -Ec "^#[0-9]+ +[^ ]+ $2 ")" -eq "$1" ]
}

is_waiting() {
	[ "$(grep -lE '^(232|281) ' "/proc/$target"/task/*/syscall | wc -l)" -eq 2 ]
}

is_stopped() {
	! grep -h '^State' "/proc/$1"/task/*/status | grep -v stopped
}

same_as_gdb() {
	by_gdb "${@:2}" >theirs
	# shellcheck disable=SC2086
	by_us $1 >ours
	[ "$(wc -l <ours)" -ge 8 ]
	diff ours theirs
}

@test "--json has the frames that the text has" {
	program stopped -g
	start_ready ./stopped wait
	kill -STOP "$target"
	wait_until is_stopped "$target"
	unspool stack "$target" | chains_of | sort >text
	unspool stack --json "$target" >stack.json
	kill -CONT "$target"
	jq -r '.threads[] | select(.whole) | [.frames[].name] | join(";")' stack.json | sort | diff text -
	[ -s text ]
}

@test "running threads, with names, lines and inlined calls" {
	program stopped -g
	start_ready ./stopped spin
	wait_until has_settled 2 leaf
	unspool stack "$target" >stacks
	chains_of <stacks >chains
	grep -Ex "$CHAIN;main;$LIBC_FRAME;$LIBC_FRAME;_start" chains
	grep -Ex "$CHAIN;worker;$LIBC_FRAME;$LIBC_FRAME" chains
	grep "large at .*stopped.c:$(grep -n 'return (int)variable' "$PROGRAMS/stopped.c" | cut -d: -f1) (stopped)" stacks
	same_as_gdb "$target" -p "$target"
}

@test "a blocked process is left as it was, with its pending signal" {
	program stopped -g
	start_ready ./stopped wait
	wait_until is_waiting
	kill -USR1 "$target"
	grep -E '^(State|S..Pnd|SigBlk)' "/proc/$target/status" >before
	unspool stack "$target" | chains_of | grep -Ex "${CANCELLATION_FRAMES}epoll_wait;waiter;inlined;variable;large;main;.*;_start"
	wait_until is_waiting
	grep -E '^(State|S..Pnd|SigBlk)' "/proc/$target/status" | diff before -
	run ! grep interrupted started.log
}

@test "a stopped process stays stopped, and a handler's other stack is crossed" {
	program stopped -g
	start_ready ./stopped spin-signal
	wait_until has_settled 2 leaf
	kill -STOP "$target"
	wait_until is_stopped "$target"
	unspool stack "$target" | chains_of | grep -E "^$CHAIN;handler;[^;]+;.*(main;.*;_start|worker;[^;]+;[^;]+|clone3)\$"
	wait_until is_stopped "$target"
	kill -KILL "$target"
}

@test "a real server agrees with gdb, live and in a core" {
	port=$(free_port)
	start redis-server --bind 127.0.0.1 --port "$port" --save ''
	wait_until redis-cli -p "$port" ping
	kill -STOP $!
	wait_until is_stopped $!
	same_as_gdb $! -p $!
	gcore $! >/dev/null 2>&1
	same_as_gdb "--core core.$!" /usr/bin/redis-server "core.$!"
	kill -KILL $!
}

@test "a core whose program has changed says so, and takes --exe" {
	program stopped -g
	start_ready ./stopped spin
	wait_until has_settled 2 leaf
	gcore "$target" >/dev/null 2>&1
	mv stopped moved
	program stopped -O0
	run -0 unspool stack --core "core.$target"
	[[ $output == *"stopped was not used: its build id"* && $output != *" large "* ]]
	unspool stack --core "core.$target" --exe moved | chains_of | grep "^$CHAIN;main;"
}

@test "bad input" {
	run -1 unspool stack --core /bin/sh
	[[ $output == *"is not a core file"* ]]
	run -1 unspool stack 4194303
	[[ $output == *"no process"* ]]
	run -2 unspool stack
}

# foreign TRIPLE QEMU MODE FLAGS...: crashes it under emulation, and prints its stack.
foreign() {
	clang --target="$1" -O2 -g -static -pthread -fasynchronous-unwind-tables -fuse-ld=lld "${@:4}" \
		-B "/usr/$1/lib" -L "/usr/$1/lib" "$PROGRAMS/stopped.c" -o stopped
	[ "$(ulimit -Hc)" != 0 ] || skip "core files are not allowed"
	(
		ulimit -c 100000
		"$2" ./stopped "$3"
	) >/dev/null 2>&1 || true
	unspool stack --core qemu_stopped_*.core --exe stopped "${method[@]}" | chains_of >chains
	rm -f ./*core*
}

@test "AArch64, by tables and by analysis, with signed return addresses and a signal" {
	for name in cfi prologue; do
		method=(--unwind "$name")
		foreign aarch64-linux-gnu qemu-aarch64 crash -mbranch-protection=pac-ret
		grep -Ex "$CHAIN;main;[^;]+;[^;]+;_start" chains
	done
	method=()
	foreign aarch64-linux-gnu qemu-aarch64 signal -mbranch-protection=pac-ret
	grep -Ex "$CHAIN;handler;[^;]+;kill;main;[^;]+;[^;]+;_start" chains
}

@test "32-bit ARM, in both instruction sets" {
	for set in -marm -mthumb; do
		foreign arm-linux-gnueabihf qemu-arm crash "$set"
		grep -Ex "$CHAIN;main;[^;]+;[^;]+;_start" chains
	done
	foreign arm-linux-gnueabihf qemu-arm signal -g0
	# Without debug information, there is neither .debug_frame nor an inlined frame.
	grep -Ex "${CHAIN/inlined;/};handler;[^;]+;kill;main;[^;]+;[^;]+;_start" chains
}

@test "big-endian PowerPC" {
	foreign powerpc-linux-gnu qemu-ppc crash
	grep "^$CHAIN;main;" chains
}

@test "i386" {
	program stopped -g -m32
	start_ready ./stopped spin
	wait_until has_settled 2 leaf
	unspool stack "$target" | chains_of | grep -Ex "$CHAIN;main;$LIBC_FRAME;$LIBC_FRAME;_start"
}
