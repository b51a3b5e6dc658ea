#!/usr/bin/env bats
# unspool annotate.

load helpers

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	mkdir src
	cp "$PROGRAMS/stages.c" src
	gcc -O2 -g src/stages.c -o stages
	hot_line=$(grep -n '; /\* the hot line' src/stages.c | cut -d: -f1)
}

@test "the recipe finds the known hot line" {
	run_recipe 'Which line' 's,COMMAND,./stages 300 30 0,; s,FUNCTION,parse,' | tee out.txt
	grep -A1 'Hottest lines' out.txt | grep -E "^ *(9[0-9]|100)\.[0-9]+% .* stages.c:$hot_line  STAGE"
	grep -q 'inlined: mix' out.txt
	grep -Eq '; stages.c:[0-9]+  return x \* 31.*\[in mix, inlined at stages.c:'"$hot_line" out.txt
	unspool annotate parse --json >out.json
	assert_json out.json ".rows[0].line == $hot_line and .rows[0].self >= 0.9 * .self and
		([.instructions[].self] | add) == .self and
		([.instructions[] | select(.is_target) | .address] - [.instructions[].target] | length) < 2"
	unspool annotate mix | grep -A1 'Hottest lines' | grep -F '100.00% 100.00%'
}

@test "it agrees with perf annotate, and with objdump" {
	perf record -q -N -e cpu-clock -F 4999 -- ./stages 300 0 0
	unspool annotate parse perf.data --full --json >out.json
	jq -r '.instructions[] | select(.self > 0) | "\(.address[2:]) \(.self)"' out.json >ours
	perf annotate --stdio -n -s parse | awk '$1 > 0 && $2 == ":" && sub(/:$/, "", $3) { print $3, $1 }' >theirs
	[ "$(wc -l <ours)" -gt 2 ]
	diff ours theirs
	objdump -d --no-show-raw-insn --disassemble=parse stages | sed -En 's/^ +([0-9a-f]+):.*/0x\1/p' >theirs
	jq -r '.instructions[].address' out.json | diff theirs -
}

@test "sources and binaries that have moved" {
	unspool record -- ./stages 100 0 0
	mkdir elsewhere
	(cd elsewhere && unspool annotate parse ../profile.unspool | grep -q 'the hot line')
	{ printf '\xef\xbb\xbf' && sed 's/$/\x1b[2J\r/' src/stages.c; } >elsewhere/stages.c
	rm -r src
	run -0 unspool annotate parse
	[[ $output == *"src/stages.c was not found"*"stages.c:$hot_line"*imul* ]]
	unspool annotate parse --source-dir elsewhere >out.txt
	grep -q 'the hot line' out.txt
	run ! grep -q '[[:cntrl:]]' out.txt
	mv stages elsewhere/renamed
	cp /bin/true stages
	run -0 unspool annotate parse
	[[ $output == *"another build has taken its place"*"stages.c:$hot_line"*Addresses* && $output != *imul* ]]
	unspool annotate parse --binaries elsewhere | grep -q imul
}

@test "a stripped function has its instructions, and a caller its calls" {
	unspool record -- ./stages 400 200 0
	unspool annotate main | grep -E '^ +6[0-9]\.[0-9]+% .*call.* <parse>$'
	strip stages
	unspool record -- ./stages 100 0 0
	unspool annotate "$(unspool report --json | jq -r '.rows[0].name')" | grep -E '% .*(imul|sub|add|mov|shr)'
}

@test "a name that is missing or in doubt gets suggestions" {
	printf 'app;main;%s 1\n' 'Cart::total(int)' 'Order::total(int)' parse_header >in.folded
	run -1 unspool annotate total in.folded
	[[ $output == *"several functions"*"'Cart::total(int)'"*"'Order::total(int)'"* ]]
	run -1 unspool annotate parse in.folded
	[[ $output == *"like it: 'parse_header'" ]]
	run -1 unspool annotate Cart::total in.folded
	[[ $output == *"no lines or addresses in Cart::total(int)"* ]]
	run -2 unspool annotate
}

@test "a Python function has its lines" {
	need_bpf
	printf '%s\n' 'import time' 'def work(end):' '    while time.process_time() < end:' \
		'        sorted(range(20000), reverse=True)' 'work(0.4)' >job.py
	unspool record -- /usr/bin/python3 job.py
	unspool annotate work --json >out.json
	assert_json out.json '.rows[0].line == 4 and .rows[0].self >= 0.9 * .total and
		(.rows[0].source | test("sorted")) and .instructions == []'
}
