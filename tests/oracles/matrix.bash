# shellcheck shell=bash
# Builds tests/programs/shapes.c in the ways that builds.txt lists.

ORACLES=$(dirname "${BASH_SOURCE[0]}")

list_builds() {
	grep -v '^#' "$ORACLES/builds.txt"
}

# build_shapes LINE OUTPUT [FLAG...]
build_shapes() {
	local words

	read -ra words <<<"${1/NO_TABLES/-s -fno-asynchronous-unwind-tables -fno-unwind-tables}"
	"${words[0]}" "$ORACLES/../programs/shapes.c" "${words[@]:1}" "${@:3}" -o "$2"
}
