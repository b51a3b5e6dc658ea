#!/usr/bin/env bats
# Python's frames, in programs whose stacks are known. scripts/languages runs these on every version.
# shellcheck disable=SC2154 # The helpers set these variables.
# bats file_tags=alone

load languages

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	use_language chains.py "$PYTHON"
	# Before 3.11, a code object has no qualified name.
	if "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
		CHECKOUT='checkout;Cart.total;price' LOCAL='[a-z_]+.<locals>.'
	else
		CHECKOUT='checkout;total;price' LOCAL=''
	fi
}

@test "Python: a started program has its true frames and lines" {
	profile -- "${chains[@]}" checkout 1
	assert_chain "<module>;$CHECKOUT"
	assert_lines '^leaf$' '<module>' checkout total price
	assert_all user.folded ';leaf [0-9]+$' "^[^;]+;_start;.*;<module>_\\[j\\];checkout_\\[j\\];.*;price_\\[j\\];.*ffi_call.*;leaf "
}

@test "Python: so does a running one, with BPF and with --pause" {
	start_ready "${chains[@]}" checkout 60
	profile -p "$target" -d 1 "${PAUSE[@]}"
	assert_chain "<module>;$CHECKOUT"
	profile -p "$target" -d 1
	assert_chain "<module>;$CHECKOUT"
	assert_lines '^leaf$' '<module>' checkout total price
	assert_mostly_whole 0.999
}

@test "Python: time in the evaluator goes to the running line" {
	profile -- "${chains[@]}" interpreted 1
	assert_lines 'count$' interpreted count
}

@test "Python: no leaf is under the wrong function, with BPF" { take_turns; }
@test "Python: no leaf is under the wrong function, with --pause" { take_turns "${PAUSE[@]}"; }

@test "Python: a callback from C has the C frames in between" {
	profile -- "${chains[@]}" callback 0.7
	assert_all user.folded ';leaf [0-9]+$' ";callback_\\[j\\];${FOREIGN}call_back;${FOREIGN}price_\\[j\\];"
}

@test "Python: entering and leaving the evaluator all the time" {
	start_ready "${chains[@]}" short_calls 60
	profile -p "$target" -d 1.5
	assert_mostly_whole
	assert_all language.folded '^[^[]' "^<module>;short_calls(;running|(;$LOCAL<genexpr>)?(;key)?)(;[^;]+)? [0-9]+\$"
}

@test "Python: a finalizer that runs while a frame is being left" {
	start_ready "${chains[@]}" finalizers 60
	profile -p "$target" -d 0.5
	assert_chain "<module>;finalizers;(${LOCAL}holder;)?[^;]*__del__;price"
}

@test "Python: generators and asyncio tasks are under whoever resumed them" {
	profile -- "${chains[@]}" generators 0.5
	assert_chain '<module>;generators;outer_generator;inner_generator;price'
	profile -- "${chains[@]}" tasks 1
	assert_chain "<module>;tasks;run;.*_run;${LOCAL}task;${LOCAL}step;price"
}

@test "Python: a greenlet's frames end at its own first function" {
	"$PYTHON" -c 'import gevent' 2>/dev/null || skip "gevent is not installed for $PYTHON"
	profile -- "${chains[@]}" greenlets 1.5
	assert_chain "(\\[incomplete: [a-z ]+\\];)?${LOCAL}green;price"
	run ! grep 'language frames.*;leaf ' language.folded
}

@test "Python: threads and forked workers" {
	profile -- "${chains[@]}" threads 1
	assert_no_mixup "_bootstrap;.*run_first;first" "_bootstrap;.*run_second;second"
	profile -- "${chains[@]}" forks 0.5
	assert_chain "<module>;forks;$CHECKOUT"
}

@test "Python: a freed code object never lends its name" {
	profile -- "${chains[@]}" reuse 1
	assert_no_mixup 'made_[0-9]+_a' 'made_[0-9]+_b'
}

@test "Python: 1,500 frames are whole, and 2,500 are marked" { assert_depths; }

@test "Python: names beyond ASCII, and a line far into its table" {
	profile -- "${chains[@]}" prüfen_价格 0.4
	assert_chain "<module>;prüfen_价格;$CHECKOUT"
	start_ready "${chains[@]}" far 60
	sleep 1
	profile -p "$target" -d 0.5
	unspool report out.unspool --lines --focus '^leaf$' -o lines.folded
	assert_all lines.folded . ';long \(<string>:30002\);'
}

@test "Python: unspool stack, for a hung process and a core" { assert_stack_command 2; }

# embed FOLDER FILE ENDING FLAG...: links with the library that those variables of sysconfig name.
embed() {
	local library
	library=$("$PYTHON" -c 'import sys, sysconfig as s; print(*map(s.get_config_var, sys.argv[1:]), sep="/")' "$1" "$2")
	[[ -f $library && $library == *$3* ]] || skip "$PYTHON has no $3 library"
	gcc -O2 "$LANGUAGES/embedder.c" -o embedder "$library" -Wl,-rpath,"${library%/*}" "${@:4}"
	PYTHONHOME=$("$PYTHON" -c 'import sys; print(sys.prefix)') profile -- ./embedder chains.py checkout 0.7
	assert_chain "<module>;$CHECKOUT"
	assert_all user.folded ';leaf [0-9]+$' ';main;run_script;.*<module>'
}

@test "Python: embedded in a program, through libpython" { embed LIBDIR INSTSONAME .so; }

@test "Python: linked into a program" {
	[ "$PYTHON" = /usr/bin/python3 ] || skip "it knows the libraries only of Debian's"
	# Debian 13's archive lacks the code behind its SHA-2 module, which is not used here.
	embed LIBPL LIBRARY .a -no-pie -rdynamic -lm -lz -lexpat -Wl,--warn-unresolved-symbols
}
