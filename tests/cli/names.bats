#!/usr/bin/env bats
# Names, inlined frames and lines, from wherever they are kept.

load helpers

# matches_llvm [FILE_WITH_DEBUG_INFORMATION]
matches_llvm() {
	unspool record -F 4999 -o out.pb.gz -- ./inlined 0.3
	/usr/bin/python3 "$BATS_TEST_DIRNAME/../oracles/compare_inlines.py" out.pb.gz inlined "$@" >result.json
	assert_json result.json '.inlined > 30 and .differing == 0'
}

compile() {
	"$@" -O2 "$PROGRAMS/inlined.cpp" -o inlined
}

has_names() {
	unspool record --lines -o out.folded "$@" -- ./chains plain 0.1
	grep -Eq ';middle \([^;]*chain\.h:[0-9]+\);leaf ' out.folded
}

split_off_debug_file() {
	build chains gcc -O2 -g "$@"
	objcopy --only-keep-debug chains chains.debug
	strip chains
}

@test "inlines: gcc, DWARF 4" { compile g++ -gdwarf-4 && matches_llvm; }
@test "inlines: clang, DWARF 5" { compile clang++ -gdwarf-5 && matches_llvm; }

@test "inlines: gcc, DWARF 5, plain and after zlib, zstd and dwz" {
	compile g++ -gdwarf-5
	cp inlined plain
	matches_llvm
	for method in zlib zstd; do
		objcopy --compress-debug-sections="$method" plain inlined
		matches_llvm plain
	done
	cp plain inlined
	cp plain twin
	dwz -m shared.debug -M shared.debug inlined twin
	matches_llvm plain
}

@test "inlines: split DWARF, from gcc and clang" {
	for compiler in g++ clang++; do
		"$compiler" -O2 -g -gsplit-dwarf -c "$PROGRAMS/inlined.cpp"
		"$compiler" inlined.o -o inlined
		"$compiler" -O2 -g "$PROGRAMS/inlined.cpp" -o plain
		matches_llvm plain
	done
	rm inlined.dwo
	mkfifo inlined.dwo
	timeout 60 unspool record -o - -- ./inlined 0.1 | grep -q ';main;'
}

@test "--no-inline and --annotate" {
	compile g++ -g
	unspool record -o out.unspool -- ./inlined 0.2
	unspool report out.unspool --annotate -o - | grep -q 'stable_sort[^;]*_\[i\];'
	unspool report out.unspool --annotate --no-inline -o plain.folded
	run ! grep -q '_\[i\]' plain.folded
}

@test "a debug file by build id, under --debug-dir" {
	split_off_debug_file
	run -0 unspool record -o out.folded -- ./chains plain 0.1
	[[ $output == *'no names in '*chains*DEBUGINFOD_URLS* ]]
	id=$(readelf -n chains | sed -n 's/.*Build ID: //p')
	install -D chains.debug "store/.build-id/${id:0:2}/${id:2}.debug"
	has_names --debug-dir store
}

@test "a debug link counts only if its checksum matches" {
	split_off_debug_file -Wl,--build-id=none
	objcopy --add-gnu-debuglink=chains.debug chains
	has_names
	echo changed >>chains.debug
	run ! has_names
}

@test "MiniDebugInfo" {
	split_off_debug_file
	objcopy --strip-debug chains.debug mini
	xz mini
	objcopy --add-section .gnu_debugdata=mini.xz chains
	rm chains.debug
	unspool record --annotate -o out.folded -- ./chains plain
	assert_leaf_stack out.folded "chains;$TO_MAIN;outer;middle"
}

@test "debuginfod" {
	split_off_debug_file
	mkdir served
	mv chains.debug served
	port=$(free_port)
	# It has no option for the address, so it gets a network of its own, with only loopback.
	unshare -n true || skip "making a network namespace is not permitted"
	export port PROGRAMS DEBUGINFOD_URLS=http://127.0.0.1:$port DEBUGINFOD_CACHE_PATH=$PWD/cache
	export -f has_names wait_until
	# shellcheck disable=SC2016
	unshare -n bash -ec 'ip link set lo up
		env -u DEBUGINFOD_URLS debuginfod -d :memory: -p "$port" -F served >log 2>&1 3>&- &
		trap "kill $!" EXIT
		id=$(readelf -n chains | sed -n "s/.*Build ID: //p")
		wait_until curl -f --noproxy "*" "$DEBUGINFOD_URLS/buildid/$id/debuginfo"
		no_proxy="*" has_names'
}

@test "stubs have objdump's names" {
	for linker in bfd lld; do
		build chains clang -O2 -fuse-ld="$linker"
		objdump -d chains | sed -n 's/^0*\([0-9a-f]*\) <\([a-z_]*@plt\)>:/\2 0x\1/p' | sort >theirs
		unspool inspect chains | sed -n 's/^\([^ ]*@plt\) *\(0x[0-9a-f]*\)-.*/\1 \2/p' | sort | diff - theirs
		[ "$(wc -l <theirs)" -gt 10 ]
	done
}

@test "among aliases, the public name" {
	unspool inspect "$(gcc -print-file-name=libc.so.6)" __libc_malloc | grep -q '^malloc '
}

@test "a recording of a stripped program is named afterwards, with or without the binary" {
	mkdir debug
	for id in sha1 none; do
		build chains gcc -O2 -g -Wl,--build-id=$id
		objcopy --only-keep-debug chains debug/chains.debug
		objcopy --strip-all --add-gnu-debuglink=debug/chains.debug chains
		unspool record -o stripped.unspool -- ./chains plain
		[ "$(weight <(unspool report stripped.unspool -o -) ';leaf')" = 0 ]
		unspool report --annotate --debug-dir debug stripped.unspool -o present.folded
		rm chains
		unspool report --debug-dir debug stripped.unspool -o named.unspool
		unspool report --annotate named.unspool -o gone.folded
		assert_leaf_stack present.folded "chains;$TO_MAIN;outer;middle"
		assert_leaf_stack gone.folded "chains;$TO_MAIN;outer;middle"
		unspool report --lines named.unspool -o - | grep -q 'leaf ([^;]*chain.h:[0-9]'
	done
}
