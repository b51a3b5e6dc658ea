# Completion for unspool and unspool-bench. Commands and options come from their own --help.
_unspool() {
	local word=${COMP_WORDS[COMP_CWORD]} words='' asked=("$1") i

	[[ $1 == *-bench ]] || asked+=("${COMP_WORDS[1]}")
	for ((i = 1; i < COMP_CWORD; i++)); do
		[ "${COMP_WORDS[i]}" != -- ] || return 0
	done
	case $3 in
	--unwind) words='auto cfi prologue fp' ;;
	--capture) words='auto perf bpf' ;;
	--format) words='unspool folded svg html pprof speedscope' ;;
	--frames) words='mixed all native language' ;;
	--sort) words='self total' ;;
	-e | --event) words=$(unspool events --open | awk 'NR > 1 { print $2 }') ;;
	-p | --pid | stack) [[ $word == -* ]] || words=$(cd /proc && echo [0-9]*) ;;
	esac
	if [[ $COMP_CWORD == 1 && $1 != *-bench ]]; then
		words=$("$1" --help | awk '/^  [a-z]+  / { print $1 }')
	elif [[ $word == -* ]]; then
		words=$("${asked[@]}" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]+')
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word" | sort -u)
}
complete -o default -F _unspool unspool unspool-bench
