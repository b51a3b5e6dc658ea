#!/usr/bin/env bats
# The Firefox Profiler's format. scripts/firefox-profiler runs these with the profiler's own loader.

load helpers

gecko() {
	/usr/bin/python3 "$BATS_TEST_DIRNAME/../oracles/read_gecko.py" "$@"
}

@test "Firefox's format has every sample, with its time" {
	build chains gcc -O2 -g
	unspool record -o out.unspool -o out.firefox.json -o out.folded -- ./chains threads 0.3
	gecko out.firefox.json | diff - out.folded
	gecko out.firefox.json 100 200 | diff - <(unspool report out.unspool --from 100ms --to 200ms -o -)
	assert_json out.firefox.json '[.threads[].name] | index("second")'
}

@test "in Firefox's format, a wait is spread over its time" {
	need_root "sample context switches"
	unspool record --wall -o out.firefox.json -- sleep 0.5
	gecko out.firefox.json 100 300 >out.folded
	[ "$(weight out.folded nanosleep)" -ge 198 ]
	[ "$(weight out.folded .)" -le 202 ]
}

@test "the Firefox Profiler loads it, with the same threads and shares" {
	command -v profiler-cli >/dev/null || skip "it needs node 24: run scripts/firefox-profiler"
	export PROFILER_CLI_NO_SYMBOLICATE=1 HOME=$PWD
	build chains gcc -O2 -g
	unspool record -o out.unspool -o out.firefox.json -- ./chains threads 0.3
	# It can give up waiting for its daemon, which then works all the same.
	profiler-cli load out.firefox.json 3>&- || true
	wait_until profiler-cli thread select t-0
	profiler-cli profile info --json >info.json
	profiler-cli thread select "$(jq -r '.processes[0].threads[] | select(.name == "second").threadHandle' info.json)"
	profiler-cli thread functions --json --limit 0 >theirs.json
	profiler-cli stop
	assert_json info.json '[.processes[].threads[].name] | contains(["first", "second"])'
	jq -e '.context.rootRange | .end - .start > 250' info.json
	unspool report out.unspool --tid "$(jq '.processes[0].threads[] | select(.name == "second").tid' info.json)" --group-by function,binary --json |
		jq -r '.rows[] | "\(.function) \(.binary) \(.self) \(.total)"' | sort >ours
	grep -q '^leaf ' ours
	jq -r '.functions[] | "\(.name) \(.library) \(.selfSamples) \(.totalSamples)"' theirs.json | sort | diff ours -
}
