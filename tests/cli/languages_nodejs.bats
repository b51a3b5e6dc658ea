#!/usr/bin/env bats
# JavaScript's frames, in node.
# shellcheck disable=SC2030,SC2031,SC2154 # The helpers set these variables.

load virtual_machines

CHECKOUT='checkout;total;price;leaf'
MAIN='Module._compile;\(anonymous chains.js:1\)'
SHOP="$MAIN;shop;$CHECKOUT"

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	script=chains.js
	cp "$LANGUAGES/$script" .
	chains=(node "$script")
}

@test "node: a known chain has its true functions and lines" {
	sample -- "${chains[@]}" shop 1.5
	assert_true_chain "$SHOP"
	assert_share "$SHOP" ';shop' 95 100
	assert_all out.folded ';leaf' ";node::Start[^;]*;.*;$SHOP"
	unspool report out.unspool --from 0.8s --annotate -o marked.folded
	grep -E ';leaf_\[i\] ' marked.folded
	mv out.unspool whole.unspool
	unspool report whole.unspool --from 0.8s -o out.unspool
	assert_lines '^leaf$' shop checkout total price
}

@test "node: so it has when it is interpreted, and in baseline code" {
	for tier in 0:Interpreter 1:baseline; do
		sample -- node --max-opt="${tier%:*}" --no-enable-lazy-source-positions "$script" shop 0.7
		assert_true_chain "$SHOP"
		unspool report out.unspool --frames all -o all.folded
		[ "$(weight all.folded "${tier#*:}[^;]*;leaf")" -ge 500 ]
		assert_lines '^leaf$' shop checkout total price
	done
}

@test "node: closures that the collector moves keep their names" {
	sample -- "${chains[@]}" closures 1.5
	assert_all language.folded ';leaf ' ";$MAIN;closures;(\(anonymous chains.js:[0-9]+\)|\[unknown\]);(fresh|\[unknown\]);$CHECKOUT " 100
	assert_share ';closures;\(anonymous [^;]*;fresh;checkout' ';checkout' 95 100
}

@test "node: a regular expression is under its caller" {
	sample -- "${chains[@]}" matches 0.7
	assert_share ";$MAIN;matches;(.*;)?RegExp" ';matches' 80 100
}

@test "node: no leaf has the wrong caller while code is deoptimised, moved and freed" {
	assert_turns left rite -- node --allow-natives-syntax --expose-gc "$script"
}

@test "node: a program that has ended before its last samples are read keeps its names" {
	sample -- sh -c "for i in 1 2 3 4; do ${chains[*]} letters 0.2; done"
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
	assert_whole 0.995 '^(node|MainThread);_start;.*;uv_run;.*;[A-Za-z]+:.?handle [^;]*server.js[^;]*_\[j\]'
}
