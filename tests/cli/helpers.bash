# Shared by the test files. BUILD is the build directory, which tests/run sets.
bats_require_minimum_version 1.5.0

PROGRAMS=$BATS_TEST_DIRNAME/../programs
PATH=$BUILD:$BUILD/tests:$PATH
unset DEBUGINFOD_URLS

# A caller in the C library has a name only where its debug package is installed.
LIBC_FRAME='[^;]+'
# From 2.41, glibc makes a cancellable system call through these local functions.
# shellcheck disable=SC2034
CANCELLATION_FRAMES='((libc\.so\.6\+0x[0-9a-f]+|__[a-z_]*syscall_cancel[a-z_]*)(_\[i\])?;)*'
export PROGRAMS LIBC_FRAME
export TO_MAIN="_start;$LIBC_FRAME;$LIBC_FRAME;main"

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	started=()
}

teardown() {
	local pid
	for pid in "${started[@]}"; do
		kill "$pid" 2>/dev/null || true
	done
	[ -z "${shared_directory:-}" ] || rm -rf "$shared_directory"
}

# Starts a command that the test's end will stop. Its id is then in $!.
start() {
	"$@" >>started.log 2>&1 3>&- &
	started+=($!)
}

wait_until() {
	local _
	for _ in $(seq 300); do
		"$@" >/dev/null 2>&1 && return
		sleep 0.1
	done
	echo "never happened: $*" >&2
	return 1
}

free_port() {
	/usr/bin/python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# Moves to a directory where as_user, an ordinary user, can run unspool and write.
enter_user_directory() {
	shared_directory=$(mktemp -d /tmp/unspool-test.XXXXXX)
	chmod 777 "$shared_directory"
	cp "$BUILD/unspool" "$shared_directory"
	cd "$shared_directory" || return
	as_user=(env)
	[ "$(id -u)" != 0 ] || as_user=(setpriv --reuid=65534 --regid=65534 --clear-groups env HOME=/)
	"${as_user[@]}" ./unspool events --open | grep -q cpu-clock ||
		skip "kernel.perf_event_paranoid forbids an ordinary user to profile"
}

# build OUTPUT COMPILER FLAGS...: the chains program.
build() {
	"${@:2}" -pthread "$PROGRAMS/chains.c" -o "$1"
}

# The total count of the lines that match a pattern.
weight() {
	{ grep -E -- "$2" "$1" || true; } | awk '{ sum += $NF } END { printf "%.0f\n", sum }'
}

# At least 99.9% of the samples in `leaf` must have this stack. FILE was made with --annotate.
assert_leaf_stack() {
	local file=$1 stack=$2 in_leaf true_ones
	sed -E 's/;[^;]*_\[[ki]\]//g' "$file" >user.folded
	in_leaf=$(weight user.folded ';leaf [0-9]+$')
	true_ones=$(weight user.folded "^$stack;leaf [0-9]+\$")
	echo "$true_ones of $in_leaf are $stack, among:"
	grep ';leaf ' user.folded | cut -c1-300
	[ "$in_leaf" -ge 50 ]
	[ $((true_ones * 1000)) -ge $((in_leaf * 999)) ]
}

# assert_json FILE CONDITION, in jq's language.
assert_json() {
	cat "$1"
	jq -e "$2" "$1"
}

flamegraph() {
	perl "$(dpkg -L libdevel-nytprof-perl | grep 'flamegraph\.pl$' | head -n 1)" "$@"
}

# tests/browser/check_page.py CHECK FILE [ARGUMENT]
check_page() {
	timeout 120 /usr/bin/python3 -B "$BATS_TEST_DIRNAME/../browser/check_page.py" "$@" 3>&-
}

pprof() {
	go tool pprof -symbolize=none "$@"
}

# The tests of stacks run once for each way to capture them, which CAPTURE names.
record() {
	[ "${CAPTURE:-auto}" != bpf ] || need_bpf
	unspool record --capture "${CAPTURE:-auto}" --annotate -o out.folded --stats stats.json "$@"
}

need_bpf() {
	local refusal
	[ ! -e "$BATS_RUN_TMPDIR/has-bpf" ] || return 0
	refusal=$(unspool record --capture bpf -o - -- true 2>&1 >/dev/null) || {
		[[ $refusal == *"takes root"* || $refusal == *"left out"* || ! -e /sys/kernel/btf/vmlinux ]] &&
			skip "$refusal"
	}
	touch "$BATS_RUN_TMPDIR/has-bpf"
}

plain_build_only() {
	! grep -q '^CFLAGS.*fsanitize' "$BUILD/Makefile" || skip "the plain build covers it"
}

need_root() {
	[ "$(id -u)" = 0 ] || skip "it takes root to $1"
}

# program NAME [FLAG...]: builds tests/programs/NAME.c.
program() {
	gcc -O2 -pthread "$PROGRAMS/$1.c" -o "$1" "${@:2}"
}

# Starts a test program and waits until it says that it is ready. Its id is then in $target.
start_ready() {
	: >started.log
	start "$@"
	# shellcheck disable=SC2034
	target=$!
	wait_until grep -q '^ready' started.log
}

# assert_share PART WHOLE LEAST MOST: by patterns in out.folded, in percent.
assert_share() {
	local part whole
	part=$(weight out.folded "$1")
	whole=$(weight out.folded "$2")
	echo "$1: $part of $whole"
	[ "$whole" -gt 0 ] && [ $((part * 100)) -ge $((whole * $3)) ] && [ $((part * 100)) -le $((whole * $4)) ]
}

# run_recipe HEADING SED_SCRIPT: runs the first commands under that heading of the manual, as edited.
run_recipe() {
	awk -v heading="$1" 'sub(/^#+ /, "") { is_there = $0 == heading } is_there && /^```/ { if (fences++) exit; next } fences' \
		"$BATS_TEST_DIRNAME/../../docs/recipes.md" | sed "s/^sudo //; $2" >recipe.sh
	[ -s recipe.sh ]
	bash -e recipe.sh
}
