# Shared by the tests of Java and of node. VM_BIN is a folder with another version than Debian's.
# shellcheck disable=SC2034,SC2154
load languages
load services

PATH=${VM_BIN:+$VM_BIN:}$PATH

# sample ARGUMENT...: leaves out.folded, and in language.folded the same samples by their language frames.
sample() {
	unspool record -F 3999 -o out.unspool -o out.folded --stats stats.json "$@" 2>&1 | tee summary.txt
	unspool report out.unspool --frames language -o language.folded
}

# assert_named LEAST_WHOLE: that share of the stacks is whole, and 99% of the language frames have names.
assert_named() {
	grep incomplete out.folded | cut -c1-200 | head -n 10
	jq -r '"\(.whole) of \(.samples) stacks are whole"' stats.json
	assert_json stats.json ".samples > 500 and .whole >= $1 * .samples"
	awk '{
		count = $NF; sub(/ [0-9]+$/, ""); n = split($0, frames, ";")
		for (i = 2; i <= n; i++) if (frames[i] !~ /^\[incomplete/) { all += count; unknown += count * (frames[i] == "[unknown]") }
	} END { print all - unknown " of " all " frames have names"; exit !(all > 1000 && unknown <= all / 100) }' language.folded
}

# assert_service PATTERN: attaches to $server. A twentieth of its samples must match.
assert_service() {
	sample -p "$server" -F 1999 -d 2
	assert_named 0.995
	assert_share "$1" . 5 100
}

# assert_true_chain FRAMES: 99.9% of the samples in its last function have exactly these frames.
assert_true_chain() {
	assert_all language.folded ";${1##*;} [0-9]+\$" ";$1 [0-9]+\$"
}

# assert_turns LEFT RITE OPTION...: only LEFT calls leafA, and only RITE calls leafB.
assert_turns() {
	sample -F 9999 "${@:3}" turns "${TURN_SECONDS:-4}"
	echo "Of $(weight language.folded 'leaf[AB]') samples in a leaf, $(weight language.folded "($1|$2);.*leaf[AB]") name its caller"
	[ "$(weight language.folded "$1;[^;]*leafA")" -ge 100 ]
	[ "$(weight language.folded "$2;[^;]*leafB")" -ge 100 ]
	run ! grep -E "$1;.*leafB|$2;.*leafA" language.folded
}

# assert_contained CHAIN: attaches to a program that has process ids and a /tmp of its own.
assert_contained() {
	need_root "make a container"
	start_ready unshare --pid --kill-child --mount-proc "${chains[@]}" shop 20
	sample -p "$(pgrep -P "$target")" -d 0.5
	kill -KILL "$target"
	assert_true_chain "$1"
}

# assert_unprivileged CHAIN FILE...: the program consists of those files.
assert_unprivileged() {
	local files
	mapfile -t files < <(realpath "${@:2}")
	enter_user_directory
	cp "${files[@]}" .
	"${as_user[@]}" test -x "$(command -v "${chains[0]}")" || skip "an ordinary user cannot reach ${chains[0]}"
	"${as_user[@]}" ./unspool record -F 1999 --frames language -o language.folded -- "${chains[@]}" shop 2.5
	assert_true_chain "$1"
}
