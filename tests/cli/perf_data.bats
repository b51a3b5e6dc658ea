#!/usr/bin/env bats
# What the real perf writes.

load helpers

DWARF=(--call-graph 'dwarf,16384')

perf_record() {
	HOME=$PWD perf record -q -e cpu-clock -F 999 "$@"
}

assert_chain() {
	unspool report --annotate -o out.folded "$@"
	assert_leaf_stack out.folded "chains;$TO_MAIN;outer;middle"
}

@test "perf.data: snapshots, with as many samples as perf counts" {
	build chains gcc -O2
	perf_record "${DWARF[@]}" ./chains plain
	assert_chain perf.data
	[ "$(weight out.folded .)" = "$(perf script -G -F tid | wc -l)" ]
}

@test "perf.data: a pipe, and compression" {
	build chains gcc -O2
	perf_record "${DWARF[@]}" -o - ./chains plain | assert_chain -
	perf_record "${DWARF[@]}" -z ./chains plain
	assert_chain perf.data
	perf_record "${DWARF[@]}" -z -o - ./chains plain | assert_chain -
}

@test "perf.data: frame pointers" {
	build chains gcc -O0
	perf_record -g ./chains plain
	unspool report perf.data -o - | grep -q ';main;outer;middle;leaf '
}

@test "perf.data: an attached process" {
	build chains gcc -O2
	start ./chains plain 30
	wait_until grep -q libc "/proc/$!/maps"
	perf_record "${DWARF[@]}" -p $! sleep 0.5
	assert_chain perf.data
}

@test "perf.data: several events" {
	build chains gcc -O2
	perf_record "${DWARF[@]}" -e page-faults/period=1/ ./chains plain
	assert_chain perf.data
	unspool report perf.data -e page-faults -o faults.folded
	[ "$(weight faults.folded .)" = "$(perf script -G -F event | grep -c page-faults)" ]
	run -1 unspool report perf.data -e cycles
	[[ $output == *page-faults* ]]
}

@test "perf.data: a rebuilt binary is reported, not used" {
	build chains gcc -O2
	perf_record "${DWARF[@]}" -N ./chains plain
	build chains gcc -O0
	HOME=$PWD run -0 unspool report perf.data -o out.folded
	[[ $output == *'chains was not used: its build id'* ]]
	run ! grep -q leaf out.folded
}

@test "perf.data: cut short" {
	build chains gcc -O2
	perf_record "${DWARF[@]}" ./chains plain
	head -c $(($(stat -c %s perf.data) / 2)) perf.data >half.data
	run -0 unspool report half.data -o out.folded
	[[ $output == *'cut short'* ]]
	grep -q ';outer;middle;leaf ' out.folded
}

@test "perf.data: generated code, after perf inject -j" {
	program generated
	perf_record "${DWARF[@]}" -k mono ./generated dump 0.2
	HOME=$PWD perf inject -j -i perf.data -o injected.data || skip "this perf cannot inject jitdumps"
	run -0 unspool report injected.data -o out.folded
	[[ $output != *'build id'* ]]
	grep -q 'first one.js:1;in_first;outer;middle;leaf ' out.folded
	grep -q 'second two.js:2;in_second;outer;middle;leaf ' out.folded
}

@test "perf.data: with --buildid-mmap, kernel frames keep their names after the kernel has moved" {
	need_root "sample the kernel"
	perf_record -g --buildid-mmap dd if=/dev/zero of=/dev/null bs=1M count=3000 2>/dev/null ||
		skip "this perf has no --buildid-mmap"
	unspool report perf.data -o here.folded
	grep -q ';vfs_read;' here.folded
	# As if it had been recorded before a reboot, with the kernel 16 MiB lower.
	/usr/bin/python3 - "$(awk '$3 == "_text" { print $1; exit }' /proc/kallsyms)" <<-'END'
		import struct, sys
		text, data = int(sys.argv[1], 16), bytearray(open("perf.data", "rb").read())
		start, size = struct.unpack_from("QQ", data, 40)
		for at in range(start, start + size, 8):
		    word, = struct.unpack_from("Q", data, at)
		    if 0 <= word - text < 64 << 20:
		        struct.pack_into("Q", data, at, word - (16 << 20))
		open("moved.data", "wb").write(data)
	END
	unspool report moved.data -o moved.folded
	[ "$(weight moved.folded ';vfs_read;')" = "$(weight here.folded ';vfs_read;')" ]
}

@test "perf.data: samples of an event weigh their periods" {
	program page_faults
	HOME=$PWD perf record -q -e page-faults -F 999 "${DWARF[@]}" ./page_faults
	unspool report perf.data -o out.folded
	[ "$(weight out.folded .)" = "$(perf script -G -F period | awk '{ sum += $1 } END { print sum }')" ]
}

@test "perf.data: the folder from --threads, compressed or not" {
	build chains gcc -O2
	for option in --threads '--threads -z'; do
		# shellcheck disable=SC2086
		perf_record "${DWARF[@]}" $option ./chains threads 0.3
		unspool report --annotate perf.data -o out.folded
		assert_leaf_stack out.folded "chains;$LIBC_FRAME;$LIBC_FRAME;worker;outer;middle"
		[ "$(weight out.folded .)" = "$(perf script -G -F tid | wc -l)" ]
	done
}

@test "perf.data: a group whose leader alone samples" {
	program page_faults
	HOME=$PWD perf record -q -e '{cpu-clock,page-faults}:S' "${DWARF[@]}" ./page_faults
	run -0 unspool report perf.data -o out.folded
	[[ $output == *'give -e page-faults'* ]]
	grep -q ';main;slowly;leaf' out.folded
	unspool report perf.data -e page-faults -o out.folded
	[ "$(weight out.folded .)" = "$(perf script -G -F event,period | awk '/page-faults/ { sum += $1 } END { print sum }')" ]
}

@test "perf.data: a killed perf's events keep their names" {
	build chains gcc -O2
	perf_record "${DWARF[@]}" -e page-faults ./chains plain
	# perf writes the size of the records, and the names after them, only when it ends.
	head -c 8 /dev/zero | dd of=perf.data bs=1 seek=48 conv=notrunc status=none
	run -0 unspool report perf.data
	[[ $output == *'was not finished'*'-e page-faults'*'samples of cpu-clock'* ]]
}

# Older perfs write neither, so the records are built from the kernel's description of them.
@test "perf.data: deferred call chains, and branch records" {
	gcc -O0 -no-pie -pthread "$PROGRAMS/chains.c" -o chains
	objdump -d chains | /usr/bin/python3 "$PROGRAMS/deferred_chains.py" "$PWD/chains" >perf.data
	run -0 unspool report perf.data -o out.folded
	[[ $output == *'branch records'* ]]
	cat out.folded
	[ "$(weight out.folded ';outer;middle;leaf;')" = 3 ]
	[ "$(weight out.folded 'no user stack')" = 1 ]
}
