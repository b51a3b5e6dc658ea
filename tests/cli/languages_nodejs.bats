#!/usr/bin/env bats
# JavaScript's frames, in node.
# shellcheck disable=SC2030,SC2031,SC2154 # The helpers set these variables.
# bats file_tags=alone

load virtual_machines

CHECKOUT='checkout;total;price;leaf'
MAIN='Module._compile;\(anonymous chains.js:1\)'
SHOP="$MAIN;shop;$CHECKOUT"

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	script=chains.js
	cp "$LANGUAGES/$script" .
	chains=(node "$script")
	# V8 does not say where in Maglev's code the inlined functions are: see docs/java-and-node.md.
	! has_option --no-maglev-inlining || chains=(node --no-maglev-inlining "$script")
}

has_option() {
	node "$1" -e 0 2>/dev/null
}

# Leaves out the time in which unspool analyses node's own binary, and lags: see docs/java-and-node.md.
keep_after_analysis() {
	unspool report out.unspool --from 4s -o out.folded
}

@test "node: a known chain has its true functions and lines" {
	start_ready node "$script" shop 60
	sleep 1.5
	sample -p "$target" -d 1
	assert_true_chain "$SHOP"
	assert_share "$SHOP" ';shop' 95 100
	assert_all out.folded ';leaf' ";node::Start[^;]*;.*;$SHOP"
	unspool report out.unspool --annotate -o - | grep -E ';price_\[i\];'
	assert_lines '^leaf$' shop checkout total price
}

@test "node: so it has when it is interpreted, and in baseline code" {
	local tier flags=(--no-opt --no-enable-lazy-source-positions)
	! has_option --no-maglev || flags+=(--no-maglev)
	for tier in 'no-sparkplug:(Interpreter|libnode)' always-sparkplug:baseline; do
		start_ready node "${flags[@]}" "--${tier%:*}" "$script" shop 60
		sample -p "$target" -d 0.7
		kill "$target"
		assert_true_chain "$SHOP"
		unspool report out.unspool --frames all -o all.folded
		[ "$(weight all.folded "${tier#*:}[^;]*;leaf")" -ge 500 ]
		assert_lines '^leaf$' shop checkout total price
	done
}

@test "node: closures that the collector moves keep their names" {
	sample -- "${chains[@]}" closures 5.5
	keep_after_analysis
	assert_share ';closures;\(anonymous [^;]*;fresh;checkout' ';checkout' 95 100
	sed -i '/\[unknown\]/d' language.folded
	assert_true_chain "$MAIN;closures;\(anonymous chains.js:[0-9]+\);fresh;$CHECKOUT"
}

@test "node: so does one that is moved before unspool first reads it, if it still runs" {
	local profiler
	start_ready "${chains[0]}" --expose-gc "${chains[@]:1}" moves 60
	start unspool record -p "$target" -F 1999 --frames language -o language.folded -o out.unspool
	profiler=$!
	wait_until sh -c 'unspool report out.unspool -o - | grep -q ";moves;"'
	kill -STOP "$profiler"
	touch go
	wait_until grep -q moved started.log
	kill -CONT "$profiler"
	kill -INT "$profiler"
	wait "$profiler"
	assert_true_chain "moves;young;work;$CHECKOUT"
}

@test "node: a regular expression is under its caller" {
	start_ready "${chains[@]}" matches 60
	sample -p "$target" -d 0.7
	assert_share ";$MAIN;matches;(.*;)?RegExp" ';matches' 80 100
}

@test "node: no leaf has the wrong caller while code is deoptimised, moved and freed" {
	# No such caller is named until unspool has analysed node's own code, and has caught up.
	TURN_SECONDS=${TURN_SECONDS:-10} assert_turns left rite -- node --allow-natives-syntax --expose-gc "$script"
}

@test "node: a program that has ended before its last samples are read keeps its names" {
	sample -- sh -c "for seconds in 4 0.2 0.2 0.2 0.2; do ${chains[*]} letters \$seconds; done"
	keep_after_analysis
	assert_true_chain "letters;named.größe𝒳;$CHECKOUT"
	assert_share ';leaf' ';letters|incomplete' 80 100
}

@test "node: unspool stack shows it, live and in a core" {
	assert_stack_command 2
}

@test "node: without root" {
	assert_unprivileged "$SHOP" "$script"
}

@test "node: in a container" {
	assert_contained "$SHOP"
}

@test "node: an unknown version has native frames" {
	gcc -O2 -rdynamic -x c - -o future <<-'END'
		int v8dbg_SmiShiftSize = 31, major asm("_ZN2v88internal7Version6major_E") = 99;
		asm(".text; .skip 1 << 20");
		int main(void) { for (volatile int i = 0; i < 200000000; i++); }
	END
	run -0 unspool record -o out.folded -- ./future
	[[ $output == *"only native frames are shown for $PWD/future: V8 99.0 is not a version"* ]]
	grep -q ';main' out.folded
}

@test "node: an HTTP service" {
	serve 1 node "$SERVERS/server.js"
	assert_service ';uv_run;.*;parserOnIncoming;emit;handle[; ]'
}

@test "node: a perf map gives the names, where there is one" {
	serve 1 node --perf-basic-prof --interpreted-frames-native-stack "$SERVERS/server.js"
	assert_whole 0.995 '^(node|MainThread);_start;.*;uv_run;.*;[A-Za-z]+:.{0,2}handle [^;]*server.js[^;]*_\[j\]'
}
