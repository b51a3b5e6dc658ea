#!/usr/bin/env bats
# Go, from its own tables. GO names another toolchain than the one on the PATH.

load helpers

# perf copies only the stack that the thread is on.
CUT='switches;\[incomplete: snapshot ended\]'
TO_WORK='switches;runtime.goexit;runtime.main;main.main;main.work'

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	"${GO:-go}" build -o switches "$PROGRAMS"/switches{,_export}.go
	mkdir stripped
	"${GO:-go}" build -buildmode=pie -ldflags='-s -w' -o stripped/switches "$PROGRAMS"/switches{,_export}.go
}

run_mode() {
	record -- "$BATS_FILE_TMPDIR/switches" "$1"
	sed -i -E 's/;[^;]*_\[[ki]\]//g' out.folded
	cut -c1-400 out.folded
}

@test "names, inlined calls and lines, in a stripped and relocatable program" {
	record --lines -- "$BATS_FILE_TMPDIR/stripped/switches" plain
	line=$(grep -n '^func leaf' "$PROGRAMS/switches.go" | cut -d: -f1)
	assert_share ";main.work [^;]*;main.leaf \([^;]*switches.go:$line\);main.inlined [^;]*_\[i\]" . 80 100
	assert_share '^switches;runtime.goexit [^;]*;runtime.main [^;]*;main.main [^;]*;main.work ' ';main.work' 100 100
}

@test "the system stack" {
	run_mode system
	if [ "$(jq -r .capture stats.json)" = bpf ]; then
		assert_share "^$TO_WORK;runtime.(Stack|Callers);.*runtime.systemstack;" . 30 100
		assert_json stats.json '.whole >= 0.98 * .samples'
	else
		assert_share "^$CUT;runtime.systemstack;" . 30 100
	fi
	run ! grep '^switches;runtime.systemstack' out.folded
}

@test "a stack that grows" {
	run_mode grow
	if [ "$(jq -r .capture stats.json)" = bpf ]; then
		assert_share '^switches;runtime.goexit;[^;]*;main.grow(;main.recurse)+;runtime.morestack;runtime.newstack;(.*;)?runtime.copystack' ';runtime.copystack' 80 100
	else
		assert_share "^$CUT;runtime.morestack;runtime.newstack;(.*;)?runtime.copystack" ';runtime.copystack' 99 100
	fi
}

@test "a panic that a signal injected" {
	run_mode fault
	assert_share "^$TO_WORK;main.crash;main.dereference;runtime.sigpanic;(runtime.[^;]*;)+main.rescue;main.leaf" ';main.leaf' 99 100
}

@test "a call to C" {
	run_mode c
	if [ "$(jq -r .capture stats.json)" = bpf ]; then
		assert_share "^$TO_WORK;main._Cfunc_in_c;runtime.cgocall;runtime.asmcgocall;[^;]*in_c;spin" ';spin' 99 100
	else
		assert_share "^$CUT;runtime.asmcgocall;[^;]*in_c;spin" ';spin' 99 100
	fi
}

@test "a call back from C" {
	run_mode callback
	if [ "$(jq -r .capture stats.json)" = bpf ]; then
		assert_share "^$TO_WORK;main._Cfunc_in_c;runtime.cgocall;runtime.asmcgocall;[^;]*in_c;back;crosscall2;runtime.cgocallback;.*;main.leaf" ';main.leaf' 98 100
	else
		assert_share "^$CUT;(runtime.cgocallback;)?.*main.leaf" ';main.leaf' 99 100
	fi
}
