# shellcheck shell=bash
# Builds programs for other architectures and for macOS. PROGRAMS is tests/programs.

# A tool of the same version as clang, as Debian has no plain name for some.
llvm_tool() {
	"$(dirname "$(realpath "$(command -v clang)")")/$1" "${@:2}"
}

# cross_compile TRIPLE ARGUMENT...
cross_compile() {
	clang --target="$1" -fuse-ld=lld -B "/usr/$1/lib" -L "/usr/$1/lib" "${@:2}"
}

# link_macho ARCH OUTPUT ARGUMENT...
link_macho() {
	llvm_tool ld64.lld -arch "$1" -platform_version macos 11.0 11.0 -o "$2" "${@:3}"
}

# macho_frames ARCH OUTPUT FLAG...: frames.c as a Mach-O program.
macho_frames() {
	clang --target="$1-apple-macos11" -ffreestanding -funwind-tables -fno-stack-protector -fno-stack-check \
		"${@:3}" -c "$PROGRAMS/frames.c" -o "$2.o"
	link_macho "$1" "$2" "$2.o"
}

# wrap_macho ARCH FILE: makes FILE.elf, which runs it.
wrap_macho() {
	local main

	main=$(llvm-objdump --macho --private-headers "$2" | awk '$1 == "entryoff" { print $2 }')
	clang --target="${1/arm64/aarch64}-linux-gnu" -fuse-ld=lld -nostdlib -static -DMACHO="\"$2\"" -DMAIN="$main" \
		-Wl,--image-base=0xfff00000,--section-start=.macho=0x100000000 "$PROGRAMS/run_macho.S" -o "$2.elf"
}
