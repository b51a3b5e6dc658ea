#!/usr/bin/env bats
# PHP's frames, in programs whose stacks are known.
# shellcheck disable=SC2154 # The helpers set these variables.
# bats file_tags=alone

load languages

MAIN='[{]main}'
CHECKOUT='checkout;Cart::total;price;leaf'

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	use_language chains.php "$PHP"
}

@test "PHP: a started program has its true frames and lines" {
	profile -- "${chains[@]}" checkout 1
	assert_chain "$MAIN;$CHECKOUT"
	assert_lines '^leaf$' '{main}' checkout total price
}

@test "PHP: so does a running one, with BPF and with --pause" {
	start_ready "${chains[@]}" prüfen_价格 60
	profile -p "$target" -d 1 "${PAUSE[@]}"
	assert_chain "$MAIN;prüfen_价格;$CHECKOUT"
	profile -p "$target" -d 1
	assert_chain "$MAIN;prüfen_价格;$CHECKOUT"
	assert_lines '^leaf$' checkout total price
	assert_mostly_whole 0.999
}

@test "PHP: time in the evaluator goes to the running line" {
	profile -- "${chains[@]}" interpreted 1
	assert_lines '^count_up$' interpreted count_up
}

@test "PHP: no leaf is under the wrong function, with BPF" { take_turns; }
@test "PHP: no leaf is under the wrong function, with --pause" { take_turns "${PAUSE[@]}"; }

@test "PHP: a callback from C has the C frames in between" {
	profile -- "${chains[@]}" callback 0.7
	assert_all user.folded ';leaf [0-9]+$' ";callback_\\[j\\];${FOREIGN}call_back;${FOREIGN}price_\\[j\\];"
}

@test "PHP: entering and leaving the evaluator all the time" {
	start_ready "${chains[@]}" short_calls 60
	profile -p "$target" -d 1.5
	assert_mostly_whole
	assert_all language.folded ';compare[; ]' "^$MAIN;short_calls;usort;compare[; ]"
}

@test "PHP: generators, fibers and forked workers" {
	profile -- "${chains[@]}" generators 0.5
	assert_chain "$MAIN;generators;inner_generator;price;leaf"
	profile -- "${chains[@]}" fibers 0.5
	assert_chain "$CHECKOUT"
	profile -- "${chains[@]}" forks 0.5
	assert_chain "$MAIN;forks;$CHECKOUT"
}

@test "PHP: 1,500 frames are whole, and 2,500 are marked" { assert_depths; }
@test "PHP: unspool stack, for a hung process and a core" { assert_stack_command 1; }
