#!/usr/bin/env bats
# What unspool-bench reports. Speed itself is for `make bench`.

load helpers

@test "every unwinder is measured hot and cold, and the peers agree with us" {
	build chains gcc -O2 -fno-omit-frame-pointer
	unspool-bench --json -- ./chains plain 0.2 >bench.json
	assert_json bench.json '[.results[] | .unwinder + " " + .memory] | sort ==
		([("unspool", "unspool-uncached", "unspool-prologue", "libunwind", "libdw", "frame-pointer")
			+ (" hot", " cold")] | sort)'
	assert_json bench.json '.results | all(.ns_per_frame > 0 and .frames > 100)'
	assert_json bench.json '.results | all(.unwinder == "frame-pointer" or .agree > 0.9)'
}

@test "a file that is no perf.data is refused" {
	echo 'a;b 1' >stacks.folded
	run -1 unspool-bench stacks.folded
	[[ $output == *stacks.folded* ]]
}
