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
	--format) words='unspool folded svg html pprof speedscope firefox' ;;
	--frames) words='mixed all native language' ;;
	--group-by) words='function line file binary thread process command cgroup' ;;
	--sort) words='self total' ;;
	-e | --event) words=$(unspool events --open | awk 'NR > 1 { print $2 }') ;;
	-p | --pid | stack) [[ $word == -* ]] || words=$(cd /proc && echo [0-9]*) ;;
	esac
	if [[ $1 != *-bench && ($COMP_CWORD == 1 || ${COMP_WORDS[1]} == help) ]]; then
		words=$("$1" --help | awk '/^  [a-z]+  / { print $1 }')
	elif [[ $word == -* ]]; then
		words=$("${asked[@]}" --help 2>/dev/null | sed -En 's/^  (-., )?(--[a-z-]+).*/\2/p')
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word" | sort -u)
}
complete -o default -F _unspool unspool unspool-bench
