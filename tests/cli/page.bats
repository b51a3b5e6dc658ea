#!/usr/bin/env bats
# The HTML page and the SVG, in browsers.

load helpers

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	build chains gcc -O2 -g
	unspool record -o threads.unspool -o threads.html -- ./chains threads 0.4
	printf 'app;main;%s\n' 'alpha;shared 10' 'beta;shared 20' 'gamma 70' | unspool report - -o known.html
	{
		seq 16 | awk '{ print "app;main;hay" $1 " 20000"; print "app;main;hay" $1 "x;needle" $1, $1 }'
		printf 'app;main;%s\n' 'zone;filler 2000' 'zone;needle17 17' 'hay17 1'
	} | unspool report - -o needles.unspool -o needles.html -o needles.svg
	printf 'app;main;%s\n' 'doubles 1000' 'steady 1000' 'goes 300' 'flickers 2' >before.folded
	printf 'app;main;%s\n' 'doubles 2000' 'steady 1030' 'comes 400' >after.folded
	unspool diff before.folded after.folded -o change.html
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	cp "$BATS_FILE_TMPDIR"/* .
}

@test "the page zooms, searches, inverts, and merges a function's boxes" {
	check_page explore known.html + neighbours known.html + thin needles.html
}

@test "the page's rows, callers, callees and lines are those of report" {
	printf 'app;%s\n' 'a 1' 'a;b_[i] 2' 'a;b;a 4' 'a;b;a;c 8' 'a;a;c;d 16' | unspool report - -o loops.unspool -o loops.html
	program stages -g
	unspool record -o lines.unspool -o lines.html -- ./stages 100 60 30
	check_page figures loops.html + figures lines.html
}

@test "the page narrows to a range, a thread and a process" {
	unspool record -o two.unspool -o two.html -- bash -c './chains threads 0.2 & exec ./chains threads 0.1'
	check_page narrow threads.html + processes two.html
}

@test "the page's view is in its address" {
	check_page state threads.html
}

@test "the page cuts waits to a range, tells them from running, and has them in time order" {
	need_root "sample context switches"
	program waits -D_GNU_SOURCE
	chrt --fifo 1 true || skip "real-time scheduling is not allowed here"
	unspool record --wall -o wall.unspool -o wall.html -- ./waits brief
	check_page waits wall.html
}

@test "the page has each of the heap's values" {
	plain_build_only
	program allocations -w -fno-builtin
	unspool record --alloc -o heap.unspool -o heap.html -- ./allocations sites 10
	check_page heap heap.html
}

@test "the page has each choice of frames, and a colour for the language" {
	need_bpf
	printf '%s\n' 'class Cart:' '    def total(self):' '        return sum(range(9000))' \
		'for _ in range(3000): Cart().total()' >job.py
	unspool record -o python.unspool -o python.html -- /usr/bin/python3 job.py
	check_page languages python.html
}

@test "a diff's page has the figures of diff, and both sides" {
	check_page change change.html before.folded after.folded
}

@test "the page copies, and can be used by keyboard in a narrow window" {
	check_page copies known.html + copies_over_http known.html + reach threads.html
}

@test "the page holds 100,000 stacks, and 600,000 samples" {
	awk -f "$PROGRAMS/many_stacks.awk" | unspool report - -o many.html
	mapfile -t copies < <(yes threads.unspool | head -n $((600000 / $(unspool report threads.unspool --json | jq .total))))
	unspool report "${copies[@]}" -o long.unspool -o long.html
	check_page holds many.html 100000 + narrow long.html
}

@test "the SVG leaves out thin frames, and still finds and zooms to them" {
	check_page picture needles.svg
}

@test "the page and the SVG work in Firefox" {
	BROWSER=firefox check_page explore known.html + copies known.html + state threads.html + \
		change change.html before.folded after.folded + picture needles.svg
}
