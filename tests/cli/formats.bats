#!/usr/bin/env bats
# Each format, as its real readers see it.

load helpers

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	build chains gcc -O2 -g
	unspool record --stats stats.json -o t.unspool -o t.folded -o t.svg -o t.html -o t.pb.gz \
		-o t.speedscope.json -- ./chains threads 0.5
	rm chains
	printf 'app;main;%s\n' 'alpha;shared 10' 'beta;shared 20' 'gamma 70' >known.folded
	printf 'app;main;%s\n' 'alpha;shared 80' 'beta;shared 40' 'gamma 80' >after.folded
}

use_recording() {
	cp "$BATS_FILE_TMPDIR"/* .
	total=$(jq .samples stats.json)
}

valid_speedscope() {
	/usr/bin/python3 -m jsonschema -i "$1" "$BATS_TEST_DIRNAME/../data/speedscope/schema.json"
}

svg_titles() {
	/usr/bin/python3 -c 'import sys, xml.etree.ElementTree as tree
for title in tree.parse(sys.argv[1]).iterfind(".//{*}title"): print(title.text)' "$1"
}

@test "folded and SVG hold every sample" {
	use_recording
	flamegraph t.folded | sed 's/,//g' | grep -q "all ($total samples"
	svg_titles t.svg | grep -q "^all ($total samples"
}

@test "pprof has totals, units, mappings, lines and threads" {
	use_recording
	pprof -sample_index=samples -top t.pb.gz | grep -q "Total samples = $total "
	pprof -top t.pb.gz | grep -q '^Type: cpu'
	pprof -top t.pb.gz | grep -q '^File: chains'
	pprof -lines -top t.pb.gz | grep -Eq 'leaf .*chain\.h:[0-9]+'
	pprof -tags t.pb.gz | grep -q ': second'
}

@test "speedscope matches its schema, with a profile for each thread" {
	use_recording
	valid_speedscope t.speedscope.json
	jq -e '[.profiles[].name | select(test("first|second"))] | length == 2' t.speedscope.json
	jq -e "[.profiles[].weights[]] | add == $total" t.speedscope.json
}

@test "any name stays plain text in every format" {
	markup='</script>]]><img src=x onerror=alert(1)>&"'
	build plain gcc -O2
	objcopy --redefine-sym "outer=$markup" --redefine-sym $'middle=a;b\e[31m\xff\n' \
		--redefine-sym 'leaf=worker 2' plain '<!--x'
	unspool record -o n.unspool -- './<!--x' plain
	unspool report n.unspool -o n.folded -o n.svg -o n.html -o n.pb.gz -o n.speedscope.json
	unspool report n.unspool --callers >n.txt
	grep -qF ";main;$markup;a:b [31m"$'\xef\xbf\xbd'" ;worker_2 " n.folded
	run --separate-stderr flamegraph n.folded
	[ -z "$stderr" ]
	svg_titles n.svg | grep -qF "$markup"
	check_page shows n.html "$markup"
	pprof -raw n.pb.gz | grep -qF "$markup"
	valid_speedscope n.speedscope.json
	jq -r '.shared.frames[].name' n.speedscope.json | grep -qxF "$markup"
	for file in n.folded n.svg n.html n.speedscope.json n.txt; do
		iconv -f UTF-8 -t UTF-8 "$file" >/dev/null
		run ! grep -q $'\e' "$file"
	done
}

@test "the table has self, total and callers" {
	use_recording
	unspool report --callers known.folded | tee table.txt
	grep -Eq '^ *30\.00% +30 +30\.00% +30 +shared$' table.txt
	grep -Eq ' 20 +<- beta$' table.txt
	grep -Eq '^ *0\.00% +0 +100\.00% +100 +main$' table.txt
}

@test "diff compares shares" {
	use_recording
	unspool diff known.folded after.folded | tee table.txt
	grep -Eq '^ *70\.00% +40\.00% +-30\.00% .* gamma$' table.txt
	grep -Eq ' \+30\.00% +shared$' table.txt
	unspool diff known.folded after.folded -o change.svg -o change.html -o change.folded
	grep -qx 'app;main;beta;shared 40 40' change.folded
	svg_titles change.svg | grep -q '^gamma .*-30'
	check_page shows change.html gamma
}

@test "filters" {
	use_recording
	[ "$(unspool report known.folded --focus '^sha' --ignore alpha -o -)" = 'app;main;beta;shared 20' ]
	unspool report t.unspool --threads -o threads.folded
	tid=$(sed -n 's,^chains;second/\([0-9]*\);.*,\1,p' threads.folded | head -n 1)
	[ "$(weight <(unspool report t.unspool --tid "$tid" -o -) .)" = "$(weight threads.folded "/$tid;")" ]
	[ -z "$(unspool report t.unspool --pid 1 -o -)" ]
	early=$(weight <(unspool report t.unspool --to 200ms -o -) .)
	late=$(weight <(unspool report t.unspool --from 0.2 -o -) .)
	[ "$early" -gt 0 ]
	[ "$late" -gt 0 ]
	[ $((early + late)) = "$total" ]
}

@test "files of different kinds merge" {
	use_recording
	[ "$(weight <(unspool report t.unspool known.folded t.folded -o -) .)" = $((2 * total + 100)) ]
}

@test "a folded file as editors save it" {
	use_recording
	{ printf '\xef\xbb\xbf'; sed 's/$/\r\n\r/' known.folded; } >saved.folded
	unspool report saved.folded -o - | cmp - known.folded
	echo 'no count here' >>saved.folded
	run -1 unspool report saved.folded
	[[ $output == *saved.folded*7* ]]
}
