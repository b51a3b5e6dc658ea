#!/usr/bin/env bats
# Grouping and filtering, and the tables of report and diff.

load helpers

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	program stages -g
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	cp "$BATS_FILE_TMPDIR/stages" .
	# shellcheck disable=SC2034 # The helpers use it.
	started=()
}

# assert_table CONDITION ARGUMENT...: `row(NAME)` is the row of that name.
assert_table() {
	unspool "${@:2}" --json >table.json
	assert_json table.json "def row(\$name): .rows[] | select(.name == \$name); $1"
}

@test "the recipe tells processes of one name apart" {
	# shellcheck disable=SC2016
	echo './stages 200 0 0 & sh -c "sh -c \"./stages 0 100 0; :\"; :" & echo $! >job; wait' >jobs.sh
	run_recipe 'Which process, thread or library' 's,COMMAND,sh jobs.sh,; s,NAME,^stages,' | tee out.txt
	grep -Eq '^ *6[0-9]\.[0-9]+% .* stages \([0-9]+\) +\./stages 200 0 0$' out.txt
	grep -Eq '^ *(9[0-9]|100)\.[0-9]+% .* stages$' out.txt
	run ! grep -F '[kernel]' out.txt
	grep -Eq -- '-> stages \([0-9]+\)  mix$' out.txt
	assert_table 'row("./stages 0 100 0").self > 0.9 * .total' report --pid "$(<job)" --descendants --group-by command
	assert_table '.total < 10' report --pid "$(<job)"
	assert_table '(.rows | length) == 1 and (.rows[0].name | startswith("/"))' report --group-by cgroup
	assert_table "row(\"$PROGRAMS/stages.c\").self > 0.9 * .total" report --group-by file
	unspool report --comm stages -o copy.unspool
	assert_table 'row("./stages 200 0 0").self > 150' report copy.unspool --group-by command
}

@test "short processes have their own command lines" {
	for capture in auto perf; do
		# shellcheck disable=SC2016
		unspool record --capture "$capture" -- sh -c 'for i in $(seq 20); do ./stages 20 0 0.0$i; done'
		assert_table '[.rows[].name | select(startswith("./stages 20"))] | length == 20' report --group-by command
	done
}

@test "a process that is attached to has its command line and its parent" {
	start ./stages 5000 0 0
	unspool record -p $! -d 0.2
	assert_table '.rows[0].name == "./stages 5000 0 0"' report --group-by command --pid "$BASHPID" --descendants
}

@test "--callees, with a function's own weight, add up to its total" {
	printf 'app;%s\n' 'a 1' 'a;b 2' 'a;b;a 4' 'a;b;a;c 8' 'a;a;c;d 16' >in.folded
	assert_table 'all(.rows[]; .self + ([.callees[].total] | add // 0) == .total) and
		row("a").callees == [{name: "c", total: 24}, {name: "b", total: 2}]' report in.folded --callees
}

@test "--no-kernel charges the caller, in every output" {
	printf 'app;main;%s\n' 'write;sys_write_[k];copy_[k] 7' 'write 1' 'parse 2' >in.folded
	assert_table 'row("write").self == 8 and (.rows | length) == 3' report in.folded --no-kernel
	[ "$(unspool report in.folded --no-kernel --focus copy -o -)" = 'app;main;write 7' ]
}

@test "a filter that leaves nothing says what there was" {
	unspool record -- ./stages 50 0 0
	run -0 unspool report --comm nothing --pid 1 --focus nothing
	[[ $output == *"left no samples"*"processes: stages ("*"threads: stages ("*"functions: "*parse* ]]
	run -0 unspool report "$BATS_TEST_DIRNAME/../data/version-1.0.unspool" --group-by command
	[[ $output == *"does not record its processes' command lines"* ]]
	run -2 unspool report --group-by binary,binary
	run -2 unspool report --group-by binary -o out.svg
}

@test "diff gives both amounts, and tells change from noise" {
	printf 'app;main;%s\n' 'doubles 1000' 'steady 1000' 'goes 100' 'flickers 2' >before.folded
	printf 'app;main;%s\n' 'doubles 2000' 'steady 1030' 'comes 100' >after.folded
	unspool diff before.folded after.folded --absolute | tee table.txt
	grep -Eq '^ +1000 +2000 +\+1000 .* grew +grew +doubles$' table.txt
	for verdict in noise:steady new:comes gone:goes noise:flickers; do
		grep -Eq " ${verdict%:*} +${verdict#*:}\$" table.txt
	done
	unspool diff before.folded after.folded | grep -A1 ' steady$' | grep -E '^ +1000 +1030 +\+30 .*\(shrank\)$'
	assert_table '.total_before == 2102 and (row("goes") | .self_before == 100 and .self == 0 and .self_beyond_noise)
		and (row("steady") | .self_change == 30 and .self_noise > 100 and (.self_beyond_noise | not))' \
		diff before.folded after.folded --absolute
	unspool diff before.folded after.folded --absolute -o - | grep -x 'app;main;doubles 1000 2000'
}

@test "--fail-above sees growth in callees, and with --absolute, growth throughout" {
	spread() { for leaf in a b c d e; do echo "app;main;$1;$1$leaf $2"; done; }
	{ spread parse 1000 && spread store 1000; } >before.folded
	{ spread parse 1200 && spread store 1000; } >callees.folded
	{ spread parse 1100 && spread store 1100; } >throughout.folded
	run -3 unspool diff before.folded callees.folded --fail-above 5 -o out.svg
	[[ $output == *'parse grew, with its callees, from 5000 to 6000, by 10.0%'* && -s out.svg ]]
	run -0 unspool diff before.folded callees.folded --fail-above 11
	run -0 unspool diff callees.folded before.folded --fail-above 5
	run -0 unspool diff before.folded throughout.folded --fail-above 5
	run -3 unspool diff before.folded throughout.folded --fail-above 5 --absolute
	run -2 unspool diff before.folded before.folded --fail-above much
}

@test "--fail-above says when there are too few samples to tell" {
	printf 'app;main;parse 750\napp;main;store 750\n' >before.folded
	printf 'app;main;parse 865\napp;main;store 750\n' >after.folded
	run -0 unspool diff before.folded after.folded --fail-above 5 -o out.svg
	[[ $output == *'parse grew from 750 to 865, by 7.7%'*'within sampling noise, so it passes'* ]]
	run -0 unspool diff before.folded after.folded --fail-above 8 -o out.svg
	[[ $output != *grew* && $output != *noise* ]]
	sed -i 's/$/0/' before.folded after.folded
	run -3 unspool diff before.folded after.folded --fail-above 5 -o out.svg
	[[ $output == *'parse grew from 7500 to 8650'* && $output != *noise* ]]
}

@test "--absolute converts between sampling rates" {
	unspool record -F 499 -o slow.unspool -- ./stages 300 0 0
	unspool record -F 3999 -o fast.unspool -- ./stages 300 0 0
	assert_table '.total_before / .total | . > 0.8 and . < 1.25' diff slow.unspool fast.unspool --absolute
}

# With 5,000 samples, the noise of the largest function is below the limit of 5%, so the limit decides.
@test "in 20 trials, the gate passes equal runs and fails a gain of 10%" {
	for trial in $(seq 0 20); do
		unspool record -F 9999 -o "equal$trial.unspool" -- ./stages 250 150 100 2>/dev/null &
		gains=(0 0 0)
		gains[trial % 3]=50
		unspool record -F 9999 -o "slower$trial.unspool" -- ./stages $((250 + gains[0])) $((150 + gains[1])) $((100 + gains[2])) 2>/dev/null
		wait $!
	done
	for trial in $(seq 20); do
		run -0 unspool diff --no-inline "equal$((trial - 1)).unspool" "equal$trial.unspool" --fail-above 5
		run -3 unspool diff --no-inline "equal$trial.unspool" "slower$trial.unspool" --fail-above 5
	done
}

@test "the recipe for a change" {
	run -3 run_recipe 'Did my change make it slower' 's,OLD_COMMAND,./stages 100 100 0,; s,NEW_COMMAND,./stages 100 300 0,'
	[[ $output == *"unspool: check grew"* && $output != *"unspool: parse grew"* && -s change.html ]]
}
