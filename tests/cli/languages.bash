# Shared by the tests of interpreters. PYTHON, RUBY and PHP choose other ones than Debian's.
# shellcheck disable=SC2034,SC2154
load helpers

LANGUAGES=$PROGRAMS/languages
PYTHON=${PYTHON:-/usr/bin/python3}
RUBY=${RUBY:-/usr/bin/ruby}
PHP=${PHP:-/usr/bin/php}
PAUSE=(--capture perf --pause)
# The native frames of an extension, of libffi, or of libc.
FOREIGN='([^;]+;)*'

# use_language SCRIPT INTERPRETER...: "${chains[@]}" MODE SECONDS then runs that script.
use_language() {
	script=$1
	cp "$LANGUAGES/$script" .
	gcc -O2 -fno-ipa-icf -shared -fPIC "$LANGUAGES/leaves.c" -o leaves.so
	chains=("${@:2}" "$script")
}

# profile ARGUMENT...: records with BPF, unless the arguments say otherwise. It leaves out.folded,
# and in language.folded the same samples by their language frames and their innermost user frame.
profile() {
	[[ $* == *--pause* ]] || need_bpf
	unspool record -F 3999 -o out.unspool -o out.folded --stats stats.json "$@"
	unspool report out.unspool --annotate --no-inline -o - | sed -E 's/;[^;]*_\[k\]//g' >user.folded
	awk '{
		count = $NF; sub(/ [0-9]+$/, ""); n = split($0, frames, ";"); kept = ""
		for (i = 2; i <= n; i++)
			if (sub(/_\[j\]$/, "", frames[i]) || frames[i] ~ /^\[incomplete/ || i == n) kept = kept ";" frames[i]
		print substr(kept, 2), count
	}' user.folded >language.folded
}

# assert_all FILE AMONG TRUE [LEAST]: 99.9% of the samples that match one pattern match the other.
assert_all() {
	local among true_ones
	grep -E -- "$2" "$1" >among.folded
	among=$(weight among.folded .)
	true_ones=$(weight among.folded "$3")
	echo "$true_ones of $among match $3. The others:"
	grep -Ev -- "$3" among.folded | cut -c1-700 | head -n 10
	[ "$among" -ge "${4:-200}" ]
	[ $((true_ones * 1000)) -ge $((among * 999)) ]
}

# assert_chain FRAMES [LEAF]: the language frames of the samples in that native function.
assert_chain() {
	assert_all language.folded "(^|;)${2:-leaf} [0-9]+\$" "^$1;${2:-leaf} "
}

# It leaves out the samples that came before unspool saw a new interpreter: see docs/languages.md.
assert_mostly_whole() {
	local too_early
	too_early=$(weight <(unspool report out.unspool --to 50ms -o - 2>/dev/null) 'language frames not copied')
	grep incomplete language.folded | cut -c1-300 | head -n 10
	assert_json stats.json ".samples > 500 and .whole >= ${1:-0.995} * (.samples - $too_early)"
}

# at NAME: a pattern for that function's frame under --lines, with the line that is marked for it.
at() {
	echo "[^;]*${1//\{/[{]} \\([^;]*$script:$(grep -nF "at: $1" "$script" | grep -F -m 1 -- "at: $1" | cut -d: -f1)\\)"
}

# assert_lines AMONG NAME...: those functions follow each other, each at its marked line.
assert_lines() {
	local name pattern=''
	for name in "${@:2}"; do
		pattern+=";$(at "$name")"
	done
	unspool report out.unspool --lines --focus "$1" --frames language -o lines.folded
	assert_all lines.folded . "${pattern}[; ]"
}

# assert_no_mixup FIRST SECOND: only FIRST calls leaf_a, and only SECOND calls leaf_b.
assert_no_mixup() {
	grep -E ';leaf_[ab] ' language.folded | grep -v '^\[incomplete: language' >leaves.folded
	[ "$(weight leaves.folded "$1;${FOREIGN}leaf_a ")" -ge "${LEAST_LEAVES:-200}" ]
	[ "$(weight leaves.folded "$2;${FOREIGN}leaf_b ")" -ge "${LEAST_LEAVES:-200}" ]
	run ! grep -Ev "$1;${FOREIGN}leaf_a |$2;${FOREIGN}leaf_b " leaves.folded
}

# take_turns OPTION...: the two functions alternate every few microseconds.
take_turns() {
	profile -F 9999 "$@" -- "${chains[@]}" turns "${TURN_SECONDS:-1.5}"
	assert_no_mixup first second
	assert_mostly_whole 0.99
}

# assert_stack_command COUNT [FUNCTION]: `unspool stack` shows that many threads in `nap`, live and in a core.
assert_stack_command() {
	local source
	start_ready "${chains[@]}" naps 60
	sleep 0.3
	gcore -o core "$target" >/dev/null 2>&1
	for source in "$target" "--core=core.$target"; do
		unspool stack "$source" | tee stack.txt
		[ "$(grep -cE " ${2:-nap} at .*$script:$(grep -n 'at: nap' "$script" | cut -d: -f1) " stack.txt)" = "$1" ]
		run ! grep incomplete stack.txt
	done
}

assert_depths() {
	profile -F 499 -- "${chains[@]}" deep 0.8 1500
	[ "$(grep -m 1 ';leaf ' language.folded | grep -o ';descend' | wc -l)" = 1501 ]
	assert_all language.folded ';leaf [0-9]+$' '^[^[].*;deep;descend;' 50
	profile -F 499 -- "${chains[@]}" deep 0.8 2500
	assert_all language.folded ';leaf [0-9]+$' '^(\[[^;]*\];)?\[incomplete: language frames too deep\];descend;.*;checkout;' 50
	assert_json stats.json '.whole <= .samples - 50'
}
