#!/usr/bin/env bats
# What all interpreters share: the views and outputs, waiting time, --pause, and what cannot be read.
# shellcheck disable=SC2154 # The helpers set these variables.
# bats file_tags=alone

load languages

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	use_language chains.py "$PYTHON"
}

@test "--frames chooses among the frames that a .unspool file holds" {
	profile --frames language -- "${chains[@]}" checkout 0.5
	for view in mixed all native language; do
		unspool report out.unspool --frames "$view" --focus '^leaf$' -o "$view.folded"
	done
	assert_all mixed.folded . ';Py_RunMain;.*;<module>;checkout;Cart.total;price;.*;leaf'
	assert_all all.folded . ';PyEval_EvalCode;(.*;)?_PyEval_EvalFrameDefault;<module>;checkout;'
	assert_all language.folded . '^python3;<module>;checkout;Cart.total;price '
	grep -q '^python3;<module>;checkout;Cart.total;price [0-9]*$' out.folded
	run ! grep _PyEval_EvalFrameDefault mixed.folded
	sed -E 's/;(<module>|checkout|Cart.total|price)//g' all.folded | cmp - native.folded
	run -2 unspool report out.unspool --frames python
	[[ $output == *"mixed, all, native or language"* ]]
}

@test "every output has the language's frames" {
	profile -o out.pb.gz -o out.svg -o out.html -o out.speedscope.json -- "${chains[@]}" checkout 0.5
	pprof -traces -lines out.pb.gz | grep -E " Cart.total .*chains.py:$(grep -n 'at: total' chains.py | cut -d: -f1)\$"
	run ! bash -c 'go tool pprof -symbolize=none -focus=^leaf$ -traces out.pb.gz | grep EvalFrame'
	grep -q 'Cart.total' out.svg
	grep -q 'Cart.total' out.html
	jq -e '.shared.frames | any(.name == "Cart.total")' out.speedscope.json
	unspool report out.unspool --sort total -n 0 | grep -E ' Cart.total$'
}

@test "functions of one name in two files stay apart" {
	for name in one two; do
		printf 'def work():\n    for _ in range(5000000): pass\n' >"$name.py"
	done
	profile -- "$PYTHON" -B -c 'import one, two; one.work(); two.work()'
	unspool report out.unspool | tee table.txt
	grep -E ' work \(.*/one.py\)$' table.txt
	grep -E ' work \(.*/two.py\)$' table.txt
	[ -z "$(sed 's/ [0-9]*$//' out.folded | sort | uniq -d)" ]
}

@test "a program that has ended before its samples are read keeps its names" {
	profile -- sh -c "for i in 1 2 3 4 5 6 7 8; do ${chains[*]} checkout 0.04; done"
	assert_chain '<module>;checkout;Cart.total;price'
}

@test "top shows them" {
	need_bpf
	start_ready "${chains[@]}" interpreted 60
	export TMUX_TMPDIR=$PWD
	on_screen() { tmux capture-pane -p | grep -Eq "$1"; }
	tmux new-session -d -x 100 -y 30 "unspool top -p $target" 3>&-
	wait_until on_screen '[0-9]% .* interpreted.<locals>.count$'
	tmux kill-server
}

@test "--push sends them" {
	need_bpf
	port=$(free_port)
	start_ready /usr/bin/python3 "$BATS_TEST_DIRNAME/../push/server.py" "$port" .
	no_proxy=127.0.0.1 unspool record --push "http://127.0.0.1:$port" --every 500ms -- "${chains[@]}" checkout 1.3
	pushed=(pushed-*.pb.gz)
	pprof -top "${pushed[1]}" | grep ' Cart.total$'
}

@test "waiting time is under the function that waits" {
	need_root "sample context switches"
	for how in --capture=bpf "${PAUSE[*]}"; do
		# shellcheck disable=SC2086
		profile --wall $how -- "${chains[@]}" work_and_rest 1
		assert_share ';work_and_rest;work_and_rest.<locals>.rest;.*nanosleep' nanosleep 90 100
		run ! grep -Ev 'incomplete|[.]rest;' <(grep nanosleep out.folded)
	done
	start_ready "${chains[@]}" naps 60
	sleep 0.2
	for how in --capture=bpf "${PAUSE[*]}"; do
		# shellcheck disable=SC2086
		profile --off-cpu $how -p "$target" -d 0.5
		assert_share ';<module>;naps;nap;' . 49 51
		assert_share ';Thread.run;nap;' . 49 51
	done
}

@test "without BPF, there are native frames and one line of advice" {
	run -0 unspool record --capture perf -o out.folded --stats stats.json -- "${chains[@]}" checkout 0.5
	[ "$(grep -c -- "Python's functions.*--pause" <<<"$output")" = 1 ]
	grep -q ';_PyEval_EvalFrameDefault;.*;leaf' out.folded
	run ! grep -E 'checkout|language frames' out.folded
}

@test "an ordinary user gets the frames with --pause" {
	enter_user_directory
	use_language chains.py "$PYTHON"
	"${as_user[@]}" ./unspool record --pause -o out.folded -- "${chains[@]}" checkout 0.7
	assert_all out.folded ';leaf [0-9]+$' ';<module>;checkout;Cart.total;price;'
}

@test "--pause leaves the target unharmed, even when unspool is killed" {
	gcc -O2 -shared -fPIC "$LANGUAGES/witness.c" -o witness.so
	start_ready "$PYTHON" -c 'import ctypes; ctypes.CDLL("./witness.so").watch()'
	for signal in KILL KILL KILL KILL KILL KILL TERM INT; do
		start unspool record "${PAUSE[@]}" -F 9999 -p "$target" -o out.folded
		sleep "0.$((RANDOM % 200 + 200))"
		kill "-$signal" $!
		wait $! || true
		grep -E '^State:.[RS]' "/proc/$target/status"
		grep -E '^TracerPid:.0$' "/proc/$target/status"
	done
	grep -q ';<module>;.*;watch' out.folded
	kill "$target"
	wait "$target"
}

@test "--pause keeps a stopped target stopped, and a command's exit status" {
	start_ready "${chains[@]}" checkout 60
	start unspool record "${PAUSE[@]}" -F 9999 -p "$target" -d 1 -o out.folded
	sleep 0.5
	kill -STOP "$target"
	wait $!
	grep -E '^State:.T' "/proc/$target/status"
	kill -KILL "$target"
	run -7 unspool record "${PAUSE[@]}" -F 9999 -o out.folded -- "$PYTHON" -c 'import os; sum(range(9000000)); os._exit(7)'
}

@test "an unknown version gives native frames and a line" {
	need_bpf
	"$PYTHON" - "$PYTHON" <<-'EOF'
		import subprocess, sys
		image = bytearray(open(sys.argv[1], "rb").read())
		address = next(int(line.split()[0], 16) for line in subprocess.getoutput(f"nm -D {sys.argv[1]}").splitlines() if line.endswith(" Py_Version"))
		# Debian's python3 is not position-independent, and is loaded at 4 MiB.
		assert image[address - 0x400000 + 3] == 3
		image[address - 0x400000 + 2] = 99
		open("python3.99", "wb").write(image)
	EOF
	chmod +x python3.99
	PYTHONHOME=/usr run -0 unspool record -o out.folded -- ./python3.99 chains.py checkout 0.4
	[[ $output == *"only native frames are shown for"*"Python 3.99"* ]]
	grep -q ';_PyEval_EvalFrameDefault;.*;leaf' out.folded
	run ! grep checkout out.folded
}

@test "a chain that makes no sense gives native frames, and is counted" {
	need_bpf
	gcc -O2 -shared -fPIC "$LANGUAGES/vandal.c" -o vandal.so
	run -0 unspool record -F 4999 -o out.folded -- "$PYTHON" -c 'import ctypes
def victim(): ctypes.PyDLL("./vandal.so").vandalize(ctypes.py_object(victim.__code__))
victim()'
	[[ $output == *"incomplete: "*" language frames torn"* ]]
	assert_all out.folded ';while_broken' '^python3;\[incomplete: language frames torn\];_start;'
	run ! grep -E '(victim|<module>);.*while_broken' out.folded
}

@test "an interpreter in a container" {
	need_root "make namespaces"
	mkdir private
	profile -- unshare --mount --pid --fork --mount-proc sh -ec "mount -t tmpfs none private
		cp $PYTHON private/python3; PYTHONHOME=/usr private/python3 chains.py threads 1"
	assert_no_mixup run_first\;first run_second\;second
}
