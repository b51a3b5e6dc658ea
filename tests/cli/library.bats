#!/usr/bin/env bats
# libunspool as others use it.
# bats file_tags=untimed

load helpers

ROOT=$BATS_TEST_DIRNAME/../..

@test "the example builds against the installed library, from C and from C++" {
	plain_build_only
	make -s -C "$BUILD" install DESTDIR="$PWD/root" >/dev/null 2>&1
	library=$(dirname "$(find "$PWD/root" -name libunspool.so)")
	read -ra flags < <(PKG_CONFIG_PATH=$library/pkgconfig pkg-config --define-prefix --cflags --libs unspool)
	for compiler in 'gcc -std=c99' 'g++ -x c++'; do
		$compiler -Wall -Wextra -Wpedantic -Werror "$ROOT/examples/backtrace.c" "${flags[@]}" -o example
		LD_LIBRARY_PATH=$library ./example | tr '\n' ';' | grep -Ex 'main;[^;]+;[^;]+;_start;whole;'
	done
	if [ -e "$BUILD/libunwind/libunwind.so.8" ]; then
		for name in libunwind.so.8 libunwind-x86_64.so.8 libunwind-ptrace.so.0; do
			readelf -d "$library/unspool/libunwind/$name" | grep -F "soname: [$name]"
			[ ! -e "$library/$name" ]
		done
	fi
	nm -D --defined-only "$library/libunspool.so" | awk '$2 != "A" { sub(/@@UNSPOOL_1$/, "", $3); print $3 }' | sort >exported
	grep -o 'unspool_[a-z_]*(' "$ROOT/unwind/unspool.h" | tr -d '(' | grep -v read_function | sort -u | diff - exported
}

# Builds a program and the library's sources with ThreadSanitizer: build_with_tsan NAME [FLAG...]
build_with_tsan() {
	local sources includes libraries library=$BATS_FILE_TMPDIR/library.o

	mapfile -t sources < <(find "$ROOT/unwind" -name '*.c' -not -path '*/compat/*')
	read -ra includes < <(pkg-config --cflags libelf capstone)
	read -ra libraries < <(pkg-config --libs libelf capstone)
	local compile=(gcc -g -fsanitize=thread -D_GNU_SOURCE -I"$ROOT" "${includes[@]}")
	[ -e "$library" ] || "${compile[@]}" -r "${sources[@]}" -o "$library"
	"${compile[@]}" "$PROGRAMS/$1.c" "$library" "${libraries[@]}" "${@:2}" -o "$1"
}

@test "concurrent walks are clean under ThreadSanitizer" {
	plain_build_only
	build_with_tsan concurrent
	setarch -R ./concurrent
}

@test "threads that walk one cold image are clean under ThreadSanitizer, and a warm walk takes no lock" {
	plain_build_only
	build_with_tsan cold_image -Wl,--wrap=pthread_mutex_lock
	setarch -R ./cold_image "$(gcc -print-file-name=libc.so.6)"
}

@test "the profiler includes only the public header" {
	run ! grep -rE '#include "unwind/([^u]|u[^n])' "$ROOT/profiler" "$ROOT/report"
}

@test "the linter refuses an include that would make a cycle of folders" {
	cp -r "$ROOT"/{unwind,report,profiler} .
	"$ROOT/scripts/layers" .
	for case in unwind/sources/cfi/table.c:unwind/image/image.h profiler/names/namer.c:profiler/pipeline/pipeline.h \
		unwind/runtimes/v8/v8.c:unwind/runtimes/go/any.h report/model/merge.c:unwind/base/map.h; do
		echo "#include \"${case#*:}\"" >>"${case%:*}"
		run -1 "$ROOT/scripts/layers" .
		[[ $output == *"${case%:*}:"* ]]
	done
}
