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

@test "inlines: .dwp packages, of DWARF 4 and 5" {
	for tools in 'g++ -gdwarf-4:dwp' 'clang++ -gdwarf-5:llvm-dwp'; do
		read -ra compiler <<<"${tools%:*}"
		echo 'int first(int x) { return x + 1; }' >first.cpp
		"${compiler[@]}" -O2 -gsplit-dwarf -c first.cpp "$PROGRAMS/inlined.cpp"
		"${compiler[@]}" first.o inlined.o -o inlined
		"${tools#*:}" first.dwo inlined.dwo -o inlined.dwp
		# LLVM reads the same program through its .dwo files.
		cp inlined plain
		mkdir -p away
		mv ./*.dwo away
		unspool record -F 4999 -o out.pb.gz -- ./inlined 0.3
		mv away/*.dwo .
		/usr/bin/python3 "$BATS_TEST_DIRNAME/../oracles/compare_inlines.py" out.pb.gz inlined plain >result.json
		assert_json result.json '.inlined > 30 and .differing == 0'
	done
	llvm-dwp first.dwo -o inlined.dwp
	rm ./*.dwo
	run -0 unspool record -o out.folded -- ./inlined 0.1
	[[ $output == *"inlined.dwp was not used"*"another build"* ]]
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
		DEBUGINFOD_URLS= unspool record -o bare.unspool -- ./chains plain 0.1
		export no_proxy="*"
		has_names
		rm chains
		unspool report bare.unspool --lines -o - | grep "middle (.*chain.h:.*;leaf "'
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

# frames BINARY: each distinct chain of names in its code, outermost first.
frames() {
	objdump -d -j .text "$1" | awk -F: '/^ +[0-9a-f]+:\t/ { print $1 }' | tr -d ' ' | name-addresses "$1" |
		awk -F'\t' '{ chain[$1] = $2 (chain[$1] ? ";" chain[$1] : "") }
			END { for (address in chain) print chain[address] }' | sort -u
}

@test "g++'s inlined lambdas and file-local functions keep their scopes" {
	g++ -O1 -g "$PROGRAMS/scopes.cpp" -o scopes
	frames scopes | tee found
	grep -q '^main;(anonymous namespace)::Inbox::poll' found
	grep -q '^main;(anonymous namespace)::Outbox::poll' found
	grep -q '^main;disk::poll' found
	[ "$(grep -c '^main;main.*lambda' found)" = 2 ]
}

@test "a function that the linker folded never shows its twin's inlined calls" {
	cat >twins.c <<-'END'
		volatile int sink;
		static inline void in_left(int n) { while (n--) sink = n; }
		static inline void in_right(int n) { while (n--) sink = n; }
		__attribute__((noinline)) void left_with_a_long_name(int n) { in_left(n); }
		__attribute__((noinline)) void right(int n) { in_right(n); }
		int main(int n) { left_with_a_long_name(n); right(n); }
	END
	clang -w -O1 -g -ffunction-sections -fuse-ld=lld -Wl,--icf=all twins.c -o twins
	frames twins | grep ';in_' | tee found
	[[ $(cat found) == 'left_with_a_long_name;in_left' || $(cat found) == 'right;in_right' ]]
}

@test "lines of a function that the linker dropped are not given to another" {
	{
		echo 'int main(int n) { return n * 7 / 3; }'
		echo 'void dropped(void) {'
		yes '__asm__ volatile("nop; nop; nop");' | head -n 3000
		echo '}'
	} >dropped.c
	gcc -w -O1 -g -ffunction-sections -Wl,--gc-sections dropped.c -o dropped
	objdump -d --disassemble=main dropped | awk -F: '/^ +[0-9a-f]+:\t/ { print $1 }' | tr -d ' ' |
		name-addresses dropped | cut -f2,4 | sort -u >found
	[ "$(cat found)" = $'main\t1' ]
}

@test "an assembler's labels inside a function are not functions" {
	gcc -shared -nostdlib -x assembler - -o labels.so <<-'END'
		.globl kernel; .type kernel, @function
		kernel: push %rbx
		kernel.loop: dec %rdi; jnz kernel.loop
		kernel.done: pop %rbx; ret
	END
	[ "$(frames labels.so)" = kernel ]
	unspool inspect labels.so kernel | tail -n 2 | grep -q 'cfa=rsp+16'
}

@test "stripped functions that only zeros divide, as Free Pascal's are" {
	gcc -shared -nostdlib -s -Wl,-Ttext=0x10000 -x assembler - -o zeros.so <<-'END'
		.rept 3
		push %rbx; pop %rbx; ret
		.balign 16, 0
		.endr
	END
	frames zeros.so | tee found
	[ "$(paste -sd' ' found)" = 'zeros.so+0x10000 zeros.so+0x10010 zeros.so+0x10020' ]
}

@test "what dwz shares is found under --debug-dir and through .debug_sup, and is missed aloud" {
	compile g++ -gdwarf-5
	cp inlined plain
	cp plain twin
	dwz -5 -m shared.sup inlined twin
	matches_llvm plain

	cp plain inlined
	cp plain twin
	mkdir -p store/.dwz
	dwz -m store/.dwz/shared.debug -M /usr/lib/debug/.dwz/shared.debug inlined twin
	unspool record --debug-dir store --annotate -o out.folded -- ./inlined 0.2
	grep -q 'stable_sort[^;]*_\[i\];' out.folded
	run -0 unspool record -o out.folded -- ./inlined 0.2
	[[ $output == *shared.debug* ]]
}
