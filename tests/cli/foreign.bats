#!/usr/bin/env bats
# AArch64, ARM and Mach-O, against single-stepping under qemu and against other readers of their tables.
# bats file_tags=untimed

load helpers
load ../oracles/foreign

# steps CONDITION FILE...: nothing wrong by the default method, and the condition holds.
steps() {
	# The timeout only catches a hang. It is long because this file runs at idle priority.
	timeout 900 step-emulated "${@:2}" >result.json
	assert_json result.json "def flawless: .wrong + .wrong_registers + .paths_differ == 0;
		.instructions > 900 and (.auto | flawless) and $1"
}

with_libc() {
	cross_compile "$@" -static -DWITH_LIBC "$PROGRAMS/frames.c" -o frames
}

@test "single-step: AArch64, with tables, with signed return addresses, and stripped of both" {
	for flags in '-O2 -funwind-tables' '-O0 -funwind-tables -mbranch-protection=standard' \
		'-O2 -s -fno-unwind-tables -fno-asynchronous-unwind-tables'; do
		# shellcheck disable=SC2086
		with_libc aarch64-linux-gnu $flags
		steps '(.prologue | flawless) and .auto.whole >= 0.999 * .instructions' frames
	done
}

# The C library has no tables for most of its functions, and some of those never return.
@test "single-step: ARM's .ARM.exidx, in stripped Thumb and ARM code" {
	for set in -mthumb -marm; do
		with_libc arm-linux-gnueabihf -O2 -funwind-tables "$set" -s
		steps '(.cfi | flawless) and .auto.whole >= 0.8 * .instructions and .cfi.whole > 1400' frames
	done
}

@test "exidx against the compiler's CFI, at every call" {
	for set in -mthumb -marm; do
		cross_compile arm-linux-gnueabihf -O2 -g -funwind-tables "$set" -shared -fPIC -nostdlib -w -D_GNU_SOURCE \
			-I"$BATS_TEST_DIRNAME/../.." -idirafter /usr/include "$PROGRAMS/frames.c" \
			"$BATS_TEST_DIRNAME"/../../unwind/{sources/analysis/{flow,range,state},walk/site,object/elf_headers}.c -o library
		compare-calls -v library >result.json
		assert_json result.json '.table.agree > 300 and .table.wrong + .table.unknown + .followed.wrong == 0
			and .followed.agree >= 0.95 * .table.agree'
	done
}

@test "single-step: Mach-O, with frame pointers and frameless" {
	for arch in x86_64 arm64; do
		for flags in -O2 '-O2 -fomit-frame-pointer' -O0; do
			# shellcheck disable=SC2086
			macho_frames "$arch" frames $flags
			wrap_macho "$arch" frames
			steps '.auto.whole >= 0.99 * .instructions' frames.elf frames
			[ "$flags" != -O2 ] || steps '(.cfi | flawless) and .cfi.whole == .instructions' frames.elf frames
			compare-calls -v frames >result.json
			assert_json result.json '.table.agree > 0 and .table.wrong == 0'
		done
	done
}

@test "a stripped Mach-O file still has its functions' bounds" {
	macho_frames x86_64 frames -O2
	unspool inspect frames | awk '/^[^ ]/ { print $2 }' >named
	llvm-strip frames
	unspool inspect frames | awk '/^[^ ]/ { print $2 }' | diff named -
	[ "$(wc -l <named)" -gt 10 ]
}

# Function N has a frame of 16 * SIZE bytes, where SIZE is N modulo the given number, plus 1.
many_frames() {
	seq 0 1499 | awk -v sizes="$1" '{ size = 16 * ($1 % sizes + 1); pages = int(size / 4096) ", lsl 12"
		print ".globl _f" $1 "\n_f" $1 ": .cfi_startproc\nsub sp, sp, " pages "\nsub sp, sp, " size % 4096
		print ".cfi_def_cfa_offset " size "\nnop\nadd sp, sp, " pages "\nadd sp, sp, " size % 4096 "\nret\n.cfi_endproc" }' |
		clang --target=arm64-apple-macos11 -x assembler -c - -o many.o
	link_macho arm64 many -dylib many.o
}

@test "compact unwind in compressed and regular pages agrees with llvm-objdump" {
	for case in 200:compressed 1500:regular; do
		many_frames "${case%:*}"
		llvm-objdump --unwind-info many >pages
		# Only a compressed page numbers its encodings.
		grep -q "offset=0x[0-9a-f]*, encoding$([ "${case#*:}" = regular ] && echo '=' || echo '\[')" pages
		sed -nE 's/.*: function offset=0x0*(.*), encoding.*=0x02(...)000$/\1 \2/p' pages |
			/usr/bin/python3 -c 'for start, size in map(str.split, open(0)): print(f"0x{start} cfa=sp+{16 * int(size, 16)}")' >theirs
		unspool inspect --unwind cfi many |
			awk '/^f/ { sub("-.*", "", $2); start = $2 } $2 == "__unwind_info" && start { print start, $3; start = "" }' | diff theirs -
		[ "$(wc -l <theirs)" = 1500 ]
	done
}

@test "compact unwind falls back to __eh_frame" {
	clang --target=x86_64-apple-macos11 -c "$PROGRAMS/macho_dwarf.s" -o dwarf.o
	link_macho x86_64 dwarf dwarf.o
	# Before version 15, lld does not relocate an FDE's address, which lies 32 bytes into the section.
	read -r main field < <(llvm-objdump --macho --private-headers dwarf |
		awk '$2 == "__eh_frame" { wanted = 1 } wanted && $1 == "offset" { at = $2; wanted = 0 } $1 == "entryoff" { print $2, at + 32 }')
	/usr/bin/python3 -c "import struct; file = open('dwarf', 'r+b'); file.seek($field); file.write(struct.pack('<q', $main - $field))"
	llvm-objdump --unwind-info dwarf | grep 'encoding.*=0x04'
	unspool inspect dwarf main | grep '.eh_frame  *cfa=rbx+16 '
	wrap_macho x86_64 dwarf
	step-emulated dwarf.elf dwarf >result.json
	assert_json result.json '.cfi.whole == .instructions and .cfi.wrong_registers == 0'
}

@test "a fat file: inspect shows each image, or the one asked for, and a walk takes its own" {
	macho_frames x86_64 intel -O2
	macho_frames arm64 apple -O2
	llvm_tool llvm-lipo -create intel apple -output fat
	unspool inspect --arch aarch64 fat | diff <(unspool inspect apple) -
	unspool inspect fat main | diff <(echo '# x86_64'; unspool inspect intel main; echo '# aarch64'; unspool inspect apple main) -
	run -1 unspool inspect --arch aarch64 intel
	[[ $output == *"has no image for aarch64"* ]]
	run -2 unspool inspect --arch vax fat
	wrap_macho arm64 apple
	steps '.auto.whole == .instructions' apple.elf fat
}

@test "a Mach-O file that is cut short, or is no program, gets an error" {
	macho_frames arm64 frames -O2
	for size in 20 100 2000; do
		head -c "$size" frames >short
		run -1 unspool inspect short
		[[ $output == *"damaged or cut short"* ]]
	done
	run -1 unspool inspect frames.o
	[[ $output == *"not a program"* ]]
}
