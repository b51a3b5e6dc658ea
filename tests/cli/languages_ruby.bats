#!/usr/bin/env bats
# Ruby's frames, in programs whose stacks are known. scripts/languages runs these on every version.
# shellcheck disable=SC2154,SC2030,SC2031 # The helpers set these variables, anew for each test.
# bats file_tags=alone

load languages

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	use_language chains.rb "$RUBY"
	# Before 3.3, a class does not point to its name.
	if "$RUBY" -e 'exit RUBY_VERSION >= "3.3"'; then
		PRICE='price;Fiddle::Function#call' CHECKOUT="checkout;Cart#total;$PRICE" OPEN=Cart.open
	else
		PRICE='price;call' CHECKOUT="checkout;total;$PRICE" OPEN=open
	fi
}

# A C method's name is read from the process, so these keep it alive until the recording has ended.
attach() {
	start_ready "${chains[@]}" "$1" 60
	sleep "${3:-0.1}"
	profile -p "$target" -d "${2:-0.5}"
	pkill -P "$target" || true
	kill "$target"
}

@test "Ruby: a started program has its true frames and lines" {
	profile -- "${chains[@]}" checkout 1.5
	assert_chain "<main>;$CHECKOUT"
	assert_lines '^leaf$' '<main>' checkout total price
}

@test "Ruby: so does a running one, with BPF and with --pause" {
	start_ready "${chains[@]}" singleton 60
	profile -p "$target" -d 1 "${PAUSE[@]}"
	assert_chain "<main>;singleton;$OPEN;$CHECKOUT"
	profile -p "$target" -d 1
	assert_chain "<main>;singleton;$OPEN;$CHECKOUT"
	assert_lines '^leaf$' checkout total price
	assert_mostly_whole 0.999
}

@test "Ruby: time in the evaluator goes to the running line" {
	profile -- "${chains[@]}" interpreted 1
	assert_lines '^count$' interpreted count
}

@test "Ruby: no leaf is under the wrong method, with BPF" { take_turns; }

@test "Ruby: no leaf is under the wrong method, with --pause" {
	# At its start, Ruby makes a frame as large as the stack's limit, which no snapshot of 64 KiB
	# holds. Debian 13's build then spends 2% of this run touching each page of it.
	chains=(prlimit --stack=$((256 << 10)) "${chains[@]}")
	take_turns "${PAUSE[@]}"
}

@test "Ruby: a callback from C has the C frames in between" {
	attach callback
	assert_all user.folded ';leaf [0-9]+$' ";callback_\\[j\\];${FOREIGN}call_back;${FOREIGN}block in callback_\\[j\\];price_"
}

@test "Ruby: blocks that C calls, and exceptions, all the time" {
	attach short_calls 1.5
	assert_mostly_whole
	assert_all language.folded ';key[; ]' '^<main>;short_calls;[^;]*sort_by;[^;]*each;block in short_calls;key'
}

@test "Ruby: threads, fibers and forked workers" {
	attach threads 1.5
	assert_no_mixup '^block in threads;first' '^block in threads;second'
	attach fibers
	assert_chain "block in fibers;$CHECKOUT"
	attach forks
	assert_chain "<main>;forks;[^;]*fork;([^;]*_fork;)?block in forks;$CHECKOUT"
}

@test "Ruby: a freed method never lends its name" {
	profile -- "${chains[@]}" reuse 1
	assert_no_mixup 'made_[0-9]+_a' 'made_[0-9]+_b'
}

@test "Ruby: 1,500 frames are whole, and 2,500 are marked" { assert_depths; }

@test "Ruby: names beyond ASCII, and a line far into its table" {
	export LC_ALL=C.UTF-8
	attach prüfen_价格
	assert_chain "<main>;prüfen_价格;$CHECKOUT"
	attach far 0.5 1
	unspool report out.unspool --lines --focus '^leaf$' -o lines.folded
	assert_all lines.folded . ';long \([^;]*eval[^;]*:30002\);'
}

@test "Ruby: unspool stack, for a hung process and a core" { assert_stack_command 2; }
