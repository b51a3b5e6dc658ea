#!/usr/bin/env bats
# Samples with typed values.
# shellcheck disable=SC2154 # bats sets $stderr

load helpers

DATA=$BATS_TEST_DIRNAME/../data

@test "--wall keeps running and waiting apart, in the file and through filters" {
	program lives
	unspool record --wall -o wall.unspool -- ./lives sleep 1
	unspool report wall.unspool -o both.folded
	unspool report wall.unspool --value waiting --tid "$(unspool report --threads wall.unspool -o - | grep -om1 '/[0-9]*' | tr -d /)" -o waits.unspool
	unspool report waits.unspool -o waiting.folded
	unspool report waits.unspool --value running -o running.folded
	unspool report waits.unspool --value preempted -o preempted.folded
	[ $(($(weight running.folded .) + $(weight waiting.folded .) + $(weight preempted.folded .))) = "$(weight both.folded .)" ]
	[ "$(weight waiting.folded ';nap;')" -gt 500000 ]
	[ "$(weight running.folded ';nap;')" -lt 50000 ]
	[ "$(weight running.folded ';leaf')" -gt 20000 ]
	unspool record --wall --value running -o live.folded -- ./lives sleep 0.5
	[ "$(weight live.folded ';leaf')" -gt "$(weight live.folded ';nap;')" ]
}

@test "every view leaves out the values that are not shown" {
	file=$DATA/version-1.1.unspool
	total=$(weight <(zcat "$DATA/version-1.1.folded.gz") .)
	unspool report "$file" -o out.pb.gz -o out.speedscope.json -o out.svg --stats stats.json
	pprof -top -unit us out.pb.gz | grep -F "of ${total}us total"
	assert_json out.speedscope.json "[.profiles[].weights[]] | add == $total"
	assert_json stats.json ".whole == $total"
	run ! grep -w leaf out.svg
}

@test "a value that is not there is refused, with those that are" {
	run --separate-stderr -1 unspool report --value bytes "$DATA/version-1.1.unspool"
	[[ $stderr == *"no value 'bytes'"*'running, waiting'* ]]
	run --separate-stderr -125 unspool record --value waiting -- touch ran
	[[ $stderr == *"no value 'waiting'"*cpu-clock* && ! -e ran ]]
}

@test "--wall and --off-cpu are neither merged nor compared, but for their waits" {
	program lives
	unspool record --wall -o wall.unspool -- ./lives sleep 0.3
	unspool record --off-cpu -o off.unspool -- ./lives sleep 0.3
	for wall in wall.unspool "$DATA/version-1.0-wall.unspool"; do
		for command in report diff; do
			run --separate-stderr -1 unspool "$command" "$wall" off.unspool
			[[ $stderr == *off-cpu* && $stderr == *' wall'* ]]
		done
	done
	unspool report wall.unspool "$DATA/version-1.0-wall.unspool" | grep ' s of wall'
	unspool report --value waiting wall.unspool off.unspool | grep 's of waiting'
}
