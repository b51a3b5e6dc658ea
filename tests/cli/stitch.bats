#!/usr/bin/env bats
# --stitch, on perf's snapshots.

load helpers

export CAPTURE=perf

@test "a cut stack is completed and marked, and only on request" {
	program depths
	record -- ./depths path 0.3
	assert_share '^depths;\[incomplete: snapshot ended\];.*leaf_a' ';leaf_a' 100 100
	record --stitch -- ./depths path 1
	assert_share "^depths;$TO_MAIN;path_a(;shared)+;\[stitched\](;shared)+;leaf_a" ';leaf_a' 70 100
	sed -i 's/;\[stitched\]//' out.folded
	assert_share ';path_a(;shared){30};leaf_a' ';path_a;.*leaf_a' 100 100
	assert_json stats.json '.stitched > 100 and .whole + .stitched <= .samples'
}

@test "where two callers have been seen, it gives neither" {
	program depths
	record --stitch -- ./depths paths 1
	assert_share '^depths;\[incomplete: snapshot ended\];.*leaf_[ab]' ';leaf_[ab]' 90 100
}
