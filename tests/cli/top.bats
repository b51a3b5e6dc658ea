#!/usr/bin/env bats
# unspool top, in a terminal.

load helpers

export LC_ALL=C.UTF-8

teardown() {
	tmux kill-server || true
	# shellcheck disable=SC2154 # The helpers set it.
	kill "${started[@]}" 2>/dev/null || true
}

on_screen() {
	tmux capture-pane -p | grep -Eq -- "$1"
}

# open_terminal COMMAND
open_terminal() {
	export TMUX_TMPDIR=$PWD
	tmux new-session -d -x 100 -y 30 "$1" 3>&-
}

@test "top follows a resize, and restores the terminal" {
	build chains gcc -O2
	start ./chains plain 60
	open_terminal "stty -g >before; unspool top -p $!; stty -g >after; echo ended; sleep 20"
	wait_until on_screen '[0-9]% .* leaf$'
	tmux resize-window -x 8 -y 2
	sleep 0.3
	tmux resize-window -x 60 -y 12
	tmux send-keys Enter
	wait_until on_screen 'CALLERS OF leaf'
	on_screen ' middle$'
	tmux send-keys q
	wait_until on_screen '^ended'
	run ! on_screen leaf
	cmp before after
}

@test "top searches, lists callees and threads, pauses and saves" {
	build chains gcc -O2
	start ./chains threads 60
	open_terminal "unspool top -p $!"
	wait_until on_screen '[0-9]% .* leaf$'
	tmux send-keys p / q BSpace MIDDLE Enter
	wait_until on_screen "FUNCTION, matching 'MIDDLE'"
	run ! on_screen ' leaf$'
	tmux send-keys c
	wait_until on_screen 'CALLEES OF middle'
	on_screen ' leaf$'
	tmux send-keys Tab
	wait_until on_screen '% .* outer$'
	tmux send-keys t / second Enter
	wait_until on_screen '% .* second \(chains, [0-9]+\)$'
	tmux send-keys Enter
	wait_until on_screen 'FUNCTION, in second'
	tmux capture-pane -p | sed -n 2p >paused
	tmux send-keys w C-u shown.folded Enter w C-u shown.txt Enter w C-u nowhere/shown.txt Enter
	wait_until on_screen '^Not saved: .*nowhere'
	sleep 1.1
	tmux capture-pane -p | sed -n 2p | cmp paused -
	grep -Eq "^\(paused\) .*cpu-clock: $(weight shown.folded .)( |\$)" paused
	run ! grep -F ';main;' shown.folded
	sed -n 4p shown.txt | grep -E '% +leaf$'
}
