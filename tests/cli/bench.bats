#!/usr/bin/env bats
# What unspool-bench reports. Speed itself is for `make bench`.

load helpers

@test "every unwinder is measured hot and cold, and the peers agree with us" {
	build chains gcc -O2 -fno-omit-frame-pointer
	unspool-bench --json -- ./chains plain 0.2 >bench.json
	assert_json bench.json '[.results[] | .unwinder + " " + .memory] | sort ==
		([("unspool", "unspool-uncached", "unspool-prologue", "libunwind", "libunwind-no-sigprocmask",
			"libdw", "frame-pointer") + (" hot", " cold")] | sort)'
	assert_json bench.json '.results | all(.ns_per_frame > 0 and .frames > 100)'
	assert_json bench.json '.results | all(.unwinder == "frame-pointer" or .agree > 0.9)'
}

@test "another build of the library is raced, for as many rounds as asked" {
	build chains gcc -O2
	unspool-bench --json --rounds 3 --unwinders libdw --baseline "$BUILD/.libs/libunspool.so" \
		-- ./chains plain 0.2 >bench.json
	assert_json bench.json '.rounds == 3 and ([.results[].unwinder] | unique) == ["baseline", "libdw", "unspool"]'
	assert_json bench.json '.results | all(.unwinder != "baseline" or .agree == 1)'
	assert_json bench.json '.results | all(.single_ns_per_frame > 0 and .first_pass_ns_per_frame > 0 and
		.ns_per_frame_quartiles[0] <= .ns_per_frame and .ns_per_frame <= .ns_per_frame_quartiles[1])'
	run -2 unspool-bench --unwinders libdw,framehop -- ./chains plain 0.2
	[[ $output == *"no unwinder framehop"* ]]
}

@test "a file that is no perf.data is refused" {
	echo 'a;b 1' >stacks.folded
	run -1 unspool-bench stacks.folded
	[[ $output == *stacks.folded* ]]
}
