#!/usr/bin/env bats
# --alloc, against allocations that are known by construction, and against heaptrack.
# shellcheck disable=SC2030,SC2031,SC2154 # The helpers set these variables.

load helpers

MIB=1048576
FLAGS=(-O2 -w -fno-builtin -pthread "$PROGRAMS/allocations.c")

setup_file() {
	gcc "${FLAGS[@]}" -o "$BATS_FILE_TMPDIR/allocations"
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	started=()
	cp "$BATS_FILE_TMPDIR/allocations" .
}

# allocate ARGUMENT...: leaves the bytes that were allocated in out.folded, and those in use in kept.folded.
allocate() {
	unspool record --alloc -o out.unspool -o out.folded --stats stats.json "$@"
	unspool report out.unspool --value inuse_space -o kept.folded
}

# near VALUE TRUTH PERCENT
near() {
	echo "$1 against $2"
	[ $((($1 - $2) * 100)) -le $(($2 * $3)) ] && [ $((($2 - $1) * 100)) -le $(($2 * $3)) ]
}

# assert_sites ROUNDS
assert_sites() {
	local sites='(small|medium|large)_site'
	assert_json stats.json '.whole == .samples and .lost == 0 and .lost_frees == 0'
	assert_share small_site "$sites" 8 12
	assert_share medium_site "$sites" 18 22
	assert_share large_site "$sites" 68 72
	near "$(weight out.folded "$sites")" $(($1 * 20 * MIB)) 2
	[ "$(weight kept.folded "$sites")" = 0 ]
	unspool report out.unspool --value alloc_objects -o objects.folded
	near "$(weight objects.folded small_site)" $(($1 * 2 * MIB / 16)) 8
	[ "$(weight objects.folded large_site)" = $(($1 * 7)) ]
}

# 5% of the leak is over six standard deviations.
assert_allocator() {
	[ "$1" = gcc ] || plain_build_only
	"$@" -o sites
	allocate -- ./sites sites 100
	assert_sites 100
	near "$(weight kept.folded leaking_site)" 400000000 5
	unspool report out.unspool -n 1 | grep -E ' 1\.4 GiB .*large_site$'
}

@test "three sites and a leak: glibc" { assert_allocator gcc "${FLAGS[@]}"; }
@test "three sites and a leak: libstdc++'s new" { assert_allocator g++ -x c++ "${FLAGS[@]}"; }
@test "three sites and a leak: jemalloc" { assert_allocator gcc "${FLAGS[@]}" -l:libjemalloc.so.2; }
@test "three sites and a leak: jemalloc's new" { assert_allocator g++ -x c++ "${FLAGS[@]}" -Wl,--no-as-needed -l:libjemalloc.so.2; }
@test "three sites and a leak: tcmalloc" { assert_allocator gcc "${FLAGS[@]}" -l:libtcmalloc_minimal.so.4; }
@test "three sites and a leak: tcmalloc's new" { assert_allocator g++ -x c++ "${FLAGS[@]}" -Wl,--no-as-needed -l:libtcmalloc_minimal.so.4; }
@test "three sites and a leak: Rust" { assert_allocator rustc -O "$PROGRAMS/allocations.rs"; }

@test "three sites and a leak: an allocator that the user preloads" {
	plain_build_only
	LD_PRELOAD=libjemalloc.so.2 allocate -- sh -c 'grep -q jemalloc /proc/self/maps && exec ./allocations sites 100'
	assert_sites 100
}

assert_family() {
	local member
	for member in malloc calloc realloc reallocarray aligned_alloc memalign posix_memalign valloc pvalloc; do
		[ "$(weight out.folded ";main;by_${member}[; ]")/$(weight kept.folded ";main;by_${member}[; ]")" = 20000/10000 ]
	done
	[ "$(weight out.folded ';by_resizing ')/$(weight kept.folded ';by_resizing ')" = 60000/30000 ]
}

@test "each function of the malloc family counts once, in its caller" {
	allocate --alloc-interval 1 -- ./allocations family
	assert_family
}

@test "threads, a fork and an exec" {
	allocate -- ./allocations relatives
	[ "$(weight out.folded ';in_thread ')/$(weight kept.folded ';in_thread ')" = $((2 * MIB))/$MIB ]
	[ "$(weight kept.folded "^allocations;$TO_MAIN;in_child ")" = $((2 * MIB)) ]
	[ "$(weight kept.folded "^allocations;$TO_MAIN;in_new_program ")" = $((4 * MIB)) ]
	assert_json stats.json '.whole == .samples'
}

@test "a signal stack, a fiber and a deep stack" {
	allocate -- ./allocations stacks
	grep -E "$TO_MAIN;.*;on_other_stack $MIB" out.folded
	grep "in_fiber;on_other_stack $MIB" out.folded
	assert_json stats.json '.whole == .samples'
	allocate -- ./allocations deep 2000
	[ "$(grep -E "$TO_MAIN;descend" out.folded | grep -o ';descend' | wc -l)" = 2001 ]
}

@test "C++ in a library that is loaded later: its frames, alignment and exceptions" {
	g++ -O2 -shared -fPIC "$PROGRAMS/plugin.cpp" -o plugin.so
	allocate -- ./allocations ./plugin.so >said
	diff said <(./allocations ./plugin.so)
	grep thrown said
	[ "$(weight out.folded "$TO_MAIN;run ")/$(weight kept.folded "$TO_MAIN;run ")" = $((3 * MIB))/$MIB ]
}

@test "a program that is built with a sanitizer runs as before" {
	for sanitizer in address thread; do
		gcc "${FLAGS[@]}" -fsanitize=$sanitizer -o sanitized
		ASAN_OPTIONS=detect_leaks=0 setarch -R unspool record --alloc -o out.folded -- ./sanitized deep 10 2>said
		run ! grep Sanitizer said
		[ "$(weight out.folded ';descend ')" = $MIB ]
	done
}

@test "Python's frames" {
	cat >grow.py <<-'END'
		import time
		def remember(): return bytearray(1 << 20)
		def forget(): bytearray(1 << 20)
		time.sleep(0.5)
		kept = [(remember(), forget()) for _ in range(50)]
		import os; os._exit(0)
	END
	allocate -- /usr/bin/python3 grow.py
	near "$(weight out.folded ';<module>;.*forget[; ]')" $((50 * MIB)) 2
	near "$(weight kept.folded ';<module>;.*remember[; ]')" $((50 * MIB)) 2
	[ "$(weight kept.folded forget)" = 0 ]
	unspool report out.unspool --value inuse_space -n 1 | grep ' remember$'
}

@test "--to shows the heap of an earlier moment, and --from what was allocated since" {
	allocate -- ./allocations hold
	unspool report out.unspool -o copy.unspool --ignore nothing
	for file in out.unspool copy.unspool; do
		unspool report "$file" --value inuse_space --to 0.9 -o held.folded -o held.speedscope.json
		[ "$(weight held.folded ';hold ')" = $((50 * MIB)) ]
		assert_json held.speedscope.json "[.profiles[].weights[]] | add == $(weight held.folded .)"
		for range in --to=0.4 --from=0 '--from=0.8 --to=0.9'; do
			# shellcheck disable=SC2086
			unspool report "$file" --value inuse_space $range -o none.folded -o none.speedscope.json
			run ! grep hold none.folded
			assert_json none.speedscope.json "[.profiles[].weights[]] | (add // 0) == $(weight none.folded .)"
		done
	done
}

@test "pprof has the four heap types" {
	allocate -o heap.pb.gz -- ./allocations sites 20
	pprof -raw heap.pb.gz >raw
	grep -x 'alloc_objects/count alloc_space/bytes\[dflt\] inuse_objects/count inuse_space/bytes' raw
	grep -x 'PeriodType: space bytes' raw
	grep -x 'Period: 524288' raw
	pprof -top -unit B heap.pb.gz | grep "of $(weight out.folded .)B total"
	pprof -top -unit B -sample_index inuse_space heap.pb.gz | grep "of $(weight kept.folded .)B total"
}

@test "each interval has the whole heap, a merge counts it once, and it can be pushed" {
	port=$(free_port)
	start_ready /usr/bin/python3 "$BATS_TEST_DIRNAME/../push/server.py" "$port" .
	no_proxy=127.0.0.1 unspool record --alloc --every 500ms -d 2.2 -o '%s.unspool' --push "http://127.0.0.1:$port" \
		-- sh -c 'exec /usr/bin/python3 -c "import time; kept = bytearray(50 << 20); time.sleep(9)"'
	files=([0-9]*.unspool)
	[ ${#files[@]} -ge 3 ]
	near "$(weight <(unspool report "${files[-1]}" --value inuse_space -o -) .)" $((52 * MIB)) 10
	[ "$(weight <(unspool report "${files[-1]}" -o -) .)" = 0 ]
	near "$(weight <(unspool report "${files[@]}" --value inuse_space -o -) .)" $((52 * MIB)) 10
	pprof -top -unit B pushed-*.pb.gz | grep "of $(weight <(unspool report "${files[@]}" -o -) .)B total"
}

@test "top shows what is in use" {
	export TMUX_TMPDIR=$PWD LC_ALL=C.UTF-8
	on_screen() { tmux capture-pane -p | grep -Eq "$1"; }
	tmux new-session -d -x 100 -y 30 "unspool top --alloc --value inuse_space -- sh -c './allocations sites 10; sleep 9'" 3>&-
	wait_until on_screen '(100|9[0-9])\.[0-9]% .* leaking_site$'
	sleep 2
	on_screen 'inuse_space: [34][0-9]\.[0-9] MiB'
	run ! on_screen large_site
	tmux kill-server
}

@test "it takes no privilege, and no perf_event_open" {
	enter_user_directory
	cp "$BUILD/libunspool-alloc.so" "$BATS_FILE_TMPDIR/allocations" .
	ASAN_OPTIONS=detect_leaks=0 "${as_user[@]}" strace -f -qq -e perf_event_open,bpf -e signal=none -o calls \
		./unspool record --alloc -o out.folded -- ./allocations sites 5
	[ "$(weight out.folded "$TO_MAIN;sites;large_site ")" = $((70 * MIB)) ]
	[ ! -s calls ]
}

@test "a sample makes no system call, uses no descriptor and keeps errno" {
	allocate -- ./allocations sandboxed
	[ "$(weight out.folded ';sandboxed ')" = $((102 * MIB)) ]
}

has_passed_round() {
	[ "$(awk 'END { print $3 }' started.log)" -ge "$1" ]
}

@test "the target runs on while unspool is stopped, and after it is killed" {
	start_ready unspool record --alloc --alloc-interval 1 -- sh -c './allocations flood && exec ./allocations sites'
	flood=$(awk '{ print $2; exit }' started.log)
	started+=("$flood")
	kill -STOP "$target"
	wait_until has_passed_round 20
	kill -KILL "$target"
	wait_until has_passed_round 40
	kill -USR1 "$flood"
	wait_until grep -q '^done' started.log
	run ! grep -v '^ready\|^done' started.log
}

@test "lost frees are counted, and said wherever the profile is shown" {
	start_ready unspool record --alloc --alloc-interval 1 --stack-size 8 --stats stats.json -o out.unspool -- ./allocations hoard 350000
	kill -STOP "$target"
	kill -USR1 "$(awk '{ print $2; exit }' started.log)"
	wait_until grep -q '^done' started.log
	kill -CONT "$target"
	wait "$target"
	assert_json stats.json '.lost_frees > 0'
	grep 'frees were lost' started.log
	unspool report out.unspool --value inuse_objects -o kept.folded -o kept.svg -o kept.pb.gz 2>&1 | grep 'frees were lost'
	[ "$(weight kept.folded .)" -le $(($(jq .lost_frees stats.json) + 10)) ]
	grep -q 'frees were lost' kept.svg
	pprof -comments kept.pb.gz | grep 'Frees lost'
}

@test "a target that overwrites the shared memory harms only its own profile" {
	cat >vandal.py <<-'END'
		import mmap, os, random, struct, time
		shared = mmap.mmap(os.open(os.environ["UNSPOOL_ALLOC"].split(":")[1], os.O_RDWR), 0)
		lanes = len(shared) - 32 * (2 << 20)
		for lane in range(1, 32):
		    at = start = lanes + lane * (2 << 20)
		    for _ in range(200):
		        body = random.choice([random.randbytes, bytes, lambda size: b"1-2" * size])(random.randrange(400))
		        message = struct.pack("IIIIQQ", 32 + len(body), random.randrange(6), os.getpid(), os.getpid(), 1, 1) + body
		        shared[at:at + len(message)] = message
		        at += len(message)
		    struct.pack_into("Q", shared, 128 + 128 * lane + 8, at - start + (lane == 31))
		time.sleep(0.3)
	END
	allocate -- /usr/bin/python3 vandal.py
	assert_json stats.json '.sample_bytes > 1000000 and .lost_frees == 1'
}

@test "a static, setuid or Go program is refused with the reason" {
	gcc "${FLAGS[@]}" -static -o static
	run -125 unspool record --alloc -- ./static sites
	[[ $output == *'./static is linked statically'* && ! -e profile.unspool ]]
	AWAIT_SIGNAL=1 run -0 unspool record --alloc -d 1 -- sh -c 'exec ./static sites'
	[[ $output == *'/static is linked statically'* ]]
	run -125 unspool record --alloc -- gofmt -h
	[[ $output == *'gofmt is a Go program'* ]]
	need_root "give a file to another user"
	chown 65534 allocations
	chmod u+s allocations
	run -125 unspool record --alloc -- ./allocations sites
	[[ $output == *'./allocations is setuid'* ]]
}

@test "--alloc goes with no other kind of sampling" {
	for options in '-e cycles' --wall -a '-F 99' '--alloc-interval 0'; do
		# shellcheck disable=SC2086
		run -2 unspool record --alloc $options -- true
		[[ $output == *--alloc* ]]
	done
}

# attach ARGUMENT...: starts the program, and lets it go once it is probed.
attach() {
	need_bpf
	AWAIT_SIGNAL=1 start_ready "${@:2}"
	unspool record --alloc --alloc-interval "$1" -p "$target" -o out.unspool -o out.folded --stats stats.json 2>summary.txt 3>&- &
	wait_until test -s out.unspool
	kill -USR1 "$target"
	wait $!
	cat summary.txt
	unspool report out.unspool --value inuse_space -o kept.folded
}

@test "-p: the malloc family, with the probes' cost" {
	attach 1 ./allocations family
	assert_family
	grep 'the probes trapped [0-9]* calls, which cost the target about' summary.txt
}

@test "-p: three sites and a leak, on glibc and on jemalloc" {
	plain_build_only
	gcc "${FLAGS[@]}" -l:libjemalloc.so.2 -o with_jemalloc
	for program in allocations with_jemalloc; do
		rm -f out.unspool
		attach 16384 "./$program" sites 1
		assert_sites 1
		near "$(weight kept.folded leaking_site)" 4000000 5
		assert_json stats.json '.probed_calls > 260000 and .probe_cpu_seconds > 0.01'
	done
}

# assert_like_heaptrack FUNCTION: that runs the work under the command that it is given.
assert_like_heaptrack() {
	plain_build_only
	"$1" heaptrack -o theirs >/dev/null
	"$1" unspool record --alloc --alloc-interval 16384 --frames native --no-inline -o ours.folded --
	zstdcat theirs.* >unpacked
	/usr/bin/python3 "$BATS_TEST_DIRNAME/../oracles/heap_sites.py" unpacked ours.folded 16384
}

run_redis() {
	port=$(free_port)
	start "$@" redis-server --bind 127.0.0.1 --port "$port" --save ''
	wait_until redis-cli -p "$port" ping
	redis-benchmark -h 127.0.0.1 -p "$port" -c 4 -P 16 -n 20000 -d 200 -r 1000000 -t set,lpush,sadd -q
	redis-cli -p "$port" shutdown nosave
	wait $!
}

run_python() {
	PYTHONMALLOC=malloc PYTHONHASHSEED=0 "$@" /usr/bin/python3 -c '
import json
for i in range(60): json.loads(json.dumps([{"id": k, "text": "x" * k} for k in range(500)]))'
}

@test "redis-server's leading sites agree with heaptrack's" { assert_like_heaptrack run_redis; }
@test "python3's leading sites agree with heaptrack's" { assert_like_heaptrack run_python; }

@test "the manual's recipe for a leak" {
	cp allocations service
	run_recipe 'A leak' 's|COMMAND|./service sites 100|; s/--from 1m/--from 1ms/; s/--to 10m/--to 9s/' >said
	cat said
	grep -E '^(100|9[0-9])\.[0-9]+% +[0-9.]+ MiB .* leaking_site$' said
}
