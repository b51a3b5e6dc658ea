# shellcheck shell=bash
# Shared by the scripts beside it: packages and builds.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

BUILD_PACKAGES=(build-essential autoconf automake libtool pkg-config libelf-dev libdw-dev
	libcapstone-dev libglib2.0-dev libjansson-dev libpfm4-dev libiberty-dev zlib1g-dev libzstd-dev
	liblzma-dev libprotobuf-c-dev protobuf-c-compiler libncurses-dev libunwind-dev libbpf-dev clang
	libcurl4-openssl-dev libdeflate-dev bpftool)
# shellcheck disable=SC2034
TEST_PACKAGES=(bats libcmocka-dev jq lld python3 redis-server redis-tools openssl libgmp-dev
	libdevel-nytprof-perl llvm chromium firefox-esr golang-go debuginfod dwz tmux python3-jsonschema zstd xz-utils
	iproute2 curl libclang-rt-dev nginx-light wrk gdb qemu-user gcc-multilib musl-tools
	python3-dev python3-django python3-numpy python3-gevent gunicorn ruby php-cli php-fpm tomcat10-common
	heaptrack libjemalloc2 libtcmalloc-minimal4 libgoogle-perftools4 strace
	libc6-dev-{arm64,armhf,powerpc}-cross libgcc-"$(gcc -dumpversion 2>/dev/null || echo 12)"-dev-{arm64,armhf,powerpc}-cross)

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the Debian packages that are missing, and those that any build needs.
install_packages() {
	local package missing=()

	for package in "${BUILD_PACKAGES[@]}" "$@"; do
		dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
			missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	echo "Installing ${missing[*]}" >&2
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

install_test_packages() {
	local more=()

	command -v rustc >/dev/null || more+=(rustc)
	command -v node >/dev/null || more+=(nodejs)
	command -v javac >/dev/null || more+=(default-jdk-headless)
	compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || more+=(postgresql)
	command -v dwp >/dev/null || more+=(binutils-gold)
	perf --version >/dev/null 2>&1 || more+=(linux-perf)
	install_packages "${TEST_PACKAGES[@]}" "${more[@]}" "$@"
}

# conda_prefix PACKAGE VERSION: prints where it is installed, after installing it if need be.
conda_prefix() {
	local prefix=${CONDA_PREFIXES:-$ROOT/build/conda}/$1-$2

	[ -d "$prefix/bin" ] || micromamba create -qy -p "$prefix" -c conda-forge "$1=$2" >&2 || return
	echo "$prefix"
}

# build DIRECTORY [OPTION...]: configures and builds there, under the source tree.
# build_targets may name one thing to make in place of everything.
build() {
	if [ -f "$ROOT/config.status" ]; then
		echo "Cleaning the build in the source tree, as autoconf allows none beside it." >&2
		make -s -C "$ROOT" distclean >/dev/null
	fi
	[ "$ROOT/configure" -nt "$ROOT/configure.ac" ] || autoreconf -fi "$ROOT"
	mkdir -p "$ROOT/$1"
	(cd "$ROOT/$1" && ../configure --quiet "${@:2}" && make -s -j"$(nproc)" generated &&
		make -s -j"$(nproc)" "${build_targets:-all}")
}

# One build serves the fuzzers and the tests under ASan and UBSan.
build_sanitized() {
	build build-sanitized CC=clang \
		CFLAGS='-O1 -g1 -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all'
}

# Debian forbids ordinary users to profile at all, unless it is told otherwise.
may_profile() {
	[ "$(id -u)" = 0 ] || [ "$(cat /proc/sys/kernel/perf_event_paranoid)" -le 2 ]
}

# Runs a command that profiles: through sudo, if that is the only way.
profiling() {
	if may_profile; then
		"$@"
	else
		echo "kernel.perf_event_paranoid is above 2, so this runs through sudo." >&2
		sudo env "PATH=$PATH" "$@"
	fi
}
