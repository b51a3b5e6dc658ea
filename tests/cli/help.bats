#!/usr/bin/env bats
# The manual pages, the reference and the completion are in step with --help.
# bats file_tags=untimed

load helpers

ROOT=$BATS_TEST_DIRNAME/../..

commands() {
	unspool --help | awk '/^  [a-z]+  / { print $1 }'
}

options_in() {
	grep -E '^  -' | sed -E 's/^  (-[a-zA-Z], )?(--[a-z-]+).*/\2/' | sort -u
}

options_in_page() {
	sed 's/\\-/-/g' "$ROOT/packaging/$1" | grep -oE -- '--[a-z][a-z-]+' | sort -u
}

# completions WORD...: the last word is the one being typed.
completions() {
	# shellcheck disable=SC2016
	bash -c '. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
		_unspool "$1" "${*: -1}" "${*: -2:1}"; printf "%s\n" "${COMPREPLY[@]}"' "$ROOT/packaging/completion.bash" "$@"
}

@test "help COMMAND is that command's --help" {
	for command in $(commands); do
		unspool help "$command" >help.txt
		unspool "$command" --help | cmp help.txt -
		[ "$command" = help ] || grep -q "^Usage: unspool $command" help.txt
	done
	run -2 unspool help nothing
}

@test "the manual pages have every command and option, and no other" {
	for command in $(commands); do
		grep -qx ".B $command" "$ROOT/packaging/unspool.1"
		grep -q "^| \`unspool $command" "$ROOT/docs/reference.md"
		unspool help "$command"
	done | options_in >all
	[ "$(wc -l <all)" -gt 50 ]
	options_in_page unspool.1 | diff all -
	unspool-bench --help | options_in | diff - <(options_in_page unspool-bench.1)
}

@test "completion has every command, option, format and key" {
	commands | sort | diff - <(completions unspool '')
	commands | sort | diff - <(completions unspool help '')
	for command in $(commands | grep -vx help); do
		unspool help "$command" | options_in | diff - <(completions unspool "$command" --)
	done
	for option in --format --group-by; do
		unspool report "$option" x 2>&1 | sed -E 's/.* of //; s/, (each|not) .*//; s/, /\n/g' | sort |
			diff - <(completions unspool report "$option" '')
	done
}
