#!/usr/bin/env bats
# Other tools' profiles, compressed files, and what cannot be read.

load helpers

perf_record() {
	HOME=$PWD perf record -q -e cpu-clock -F 999 "$@"
}

@test "folded stacks with fractions, alone and merged with whole counts" {
	printf 'app;a 1.5\napp;b 0.25\napp;a 2\n' >fractions.folded
	echo 'app;a 1' >whole.folded
	[ "$(unspool report fractions.folded -o - | paste -sd,)" = 'app;a 350,app;b 25' ]
	[ "$(unspool report whole.folded fractions.folded whole.folded -o - | paste -sd,)" = 'app;a 550,app;b 25' ]
	unspool report fractions.folded 2>&1 | grep 'multiplied by 100$'
}

@test "a diff's two counts are not taken for names" {
	printf 'app;a 1 2\napp;b 3 4\n' >diff.folded
	run -1 unspool report diff.folded
	[[ $output == *'two counts'* ]]
	printf 'app;worker 1 2\napp;b 3\n' | unspool report - -o - | grep '^app;worker_1 2$'
}

@test "pprof: our own comes back as it was" {
	build chains gcc -O2 -g
	unspool record --lines --threads -o out.pb.gz -o out.folded -- ./chains threads 0.2
	unspool report --lines --threads out.pb.gz -o - | diff - out.folded
}

@test "pprof: Go's CPU and heap profiles have the totals that pprof gives" {
	go build -o profiled "$PROGRAMS/profiled.go"
	./profiled
	for case in cpu:samples:cpu heap:alloc_objects:alloc_objects heap:inuse_space:inuse_space; do
		IFS=: read -r file theirs ours <<<"$case"
		unspool report --value "$ours" "$file.pb.gz" -o out.folded
		total=$(pprof -sample_index="$theirs" -unit=B -top "$file.pb.gz" | sed -En 's/.* of ([0-9]+)B? total/\1/p')
		[ "$(weight out.folded .)" = "$total" ]
		grep -q ';runtime.main;main.main;main.build' out.folded
	done
	unspool report heap.pb.gz 2>&1 | grep 'also has alloc_objects'
	gzip -dc heap.pb.gz | head -c 300 >cut.pb
	run -1 unspool report cut.pb
	[[ $output == *'as pprof: it is damaged or cut short'* ]]
}

@test "the text of perf script, with any fields" {
	build 'a b 2' gcc -O0 -g
	perf_record -g './a b 2' plain 0.2
	samples=$(perf script -G -F tid | wc -l)
	for fields in +pid -period +srcline comm,tid,ip,sym,dso comm,tid,time,event,ip,sym; do
		perf script --header -F "$fields" >script.txt
		unspool report script.txt -o out.folded
		[ "$(weight out.folded .)" = "$samples" ]
		assert_share '^a b_2;.*main;outer;middle;leaf' . 80 100
	done
	sed -i 's/$/\r/; 1s/^/\xef\xbb\xbf/' script.txt
	unspool report script.txt -o - | diff - out.folded
	perf script -G | unspool report - -o out.folded
	[ "$(weight out.folded .)" = "$samples" ]
	assert_share '^a b_2;leaf' . 80 100
}

@test "the text of perf script, with two events" {
	program page_faults
	perf_record -g -e page-faults ./page_faults
	perf script >script.txt
	unspool report script.txt --value page-faults -o out.folded
	[ "$(weight out.folded .)" = "$(perf script -G -F event,period | awk '/page-faults/ { sum += $1 } END { print sum }')" ]
}

@test "any input may be compressed with gzip or zstd" {
	build chains gcc -O2
	perf_record --call-graph dwarf ./chains plain 0.1
	unspool report perf.data -o in.unspool -o in.folded
	for file in perf.data in.unspool in.folded; do
		for pack in gzip zstd; do
			"$pack" -c "$file" >packed
			unspool report packed -o - | diff - in.folded
			unspool report - -o - <packed | diff - in.folded
			head -c -6 packed >short
			run -1 unspool report short
			[[ $output == *'compressed data is cut short'* ]]
		done
	done
	head -c 100G /dev/zero 2>/dev/null | zstd -q -1 2>/dev/null | { run -1 timeout 60 unspool report -; }
}

@test "other formats are refused by name" {
	echo 'app;a 1' >in.folded
	unspool report in.folded -o in.svg -o in.html -o in.speedscope.json
	xz -k in.folded
	tar cf in.tar in.folded
	echo '{"a": 1}' >in.json
	cp /bin/true in.elf
	for case in svg:SVG html:HTML speedscope.json:speedscope folded.xz:xz tar:tar json:JSON elf:program; do
		run -1 unspool report "in.${case%:*}"
		[[ $output == *"it is "*"${case#*:}"* ]]
	done
}

@test "a terminal gets a progress line during a long read" {
	script -qec "{ echo 'a;b 1'; for _ in 1 2 3; do yes 'a;b 1' | head -n 2000; sleep 0.4; done; } |
		unspool report -" terminal.txt </dev/null
	grep -q 'reading: ' terminal.txt
}

@test "--callers of every function add up to its total" {
	awk 'BEGIN { for (i = 0; i < 600; i++) print "app;main;f" i % 3 ";g" i % 200 ";f" i % 3, 1 }' >in.folded
	unspool report in.folded --callers -n 0 >table
	[ "$(grep -c ' <- f' table)" = 600 ]
	grep -A1 ' 200  f1$' table | grep ' 200    <- main$'
}
