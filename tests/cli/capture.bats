#!/usr/bin/env bats
# The .unspool file.
# shellcheck disable=SC2154 # bats sets $stderr

load helpers

DATA=$BATS_TEST_DIRNAME/../data

@test "it is the default, and needs no binaries" {
	build chains gcc -O2 -g
	unspool record -- ./chains plain
	unspool record --lines -o both.unspool -o direct.folded -- ./chains plain
	rm chains
	unspool report | grep -q ' leaf$'
	unspool report --lines both.unspool -o - | cmp - direct.folded
	unspool report both.unspool -o again.unspool
	unspool report --lines again.unspool -o - | cmp - direct.folded
}

@test "a file of each version still reads the same" {
	for file in "$DATA"/version-*.unspool; do
		unspool report --lines --threads --annotate "$file" -o - | cmp - <(zcat "${file%.unspool}.folded.gz")
	done
}

@test "a killed recorder loses at most the last second" {
	build chains gcc -O2
	start ./chains plain 60
	start unspool record -p $! -o killed.unspool
	has_run() { [ -n "$(unspool report killed.unspool --from "$1" -o -)" ]; }
	wait_until has_run 2
	kill -KILL $!
	run --separate-stderr -0 unspool report killed.unspool -o -
	[[ $output == *';outer;middle;leaf '* && $stderr == *killed.unspool* ]]
}

@test "a newer major version is refused by name, and unknown records are skipped" {
	/usr/bin/python3 - "$DATA/version-1.0.unspool" <<-'EOF'
		import struct, subprocess, sys, zlib
		old = open(sys.argv[1], "rb").read()
		open("major.unspool", "wb").write(old[:8] + struct.pack("<HH", 2, 0) + old[12:])
		record = bytes([99, 3, 1, 2, 3])
		packed = subprocess.check_output(["zstd", "-c"], input=record)
		head = b"\xf5UC\x9d" + struct.pack("<III", len(packed), len(record), zlib.crc32(packed))
		chunk = head + struct.pack("<I", zlib.crc32(head)) + packed
		open("minor.unspool", "wb").write(old[:8] + struct.pack("<HH", 1, 7) + chunk + old[12:])
	EOF
	run -1 unspool report major.unspool
	[[ $output == *'version 2'* ]]
	unspool report --lines --threads --annotate minor.unspool -o - 2>&1 | cmp - <(zcat "$DATA/version-1.0.folded.gz")
}

@test "a cut or damaged file gives its intact chunks, and a warning" {
	file=$DATA/version-1.0.unspool
	size=$(stat -c %s "$file")
	whole=$(weight <(zcat "$DATA/version-1.0.folded.gz") .)
	so_far=0
	for length in $(seq 12 997 $((size - 1))) $((size - 1)); do
		head -c "$length" "$file" | unspool report - -o - >cut.folded 2>warning
		[ -s warning ]
		[ "$(weight cut.folded .)" -ge "$so_far" ]
		so_far=$(weight cut.folded .)
	done
	[ "$so_far" = "$whole" ]
	cp "$file" damaged.unspool
	printf 'damage' | dd of=damaged.unspool bs=1 seek=$((size * 2 / 3)) conv=notrunc
	unspool report damaged.unspool -o rest.folded 2>warning
	grep -q damaged warning
	[ "$(weight rest.folded .)" -gt $((whole / 2)) ]
	[ "$(weight rest.folded .)" -lt "$whole" ]
}

@test "a write that fails midway keeps the earlier file, and what was collected" {
	echo earlier >out.unspool
	run -125 bash -c 'ulimit -f 16; exec unspool record -d 4 -o out.unspool -- /usr/bin/python3 -c "
import json, re, time
time.sleep(0.5)
while True: re.compile(str(time.time())); json.loads(json.dumps([1.5] * 9))"'
	[[ $output == *'File too large'* ]]
	[ "$(cat out.unspool)" = earlier ]
	unspool report out.unspool.* -o - | grep -q '^python3;'
}
