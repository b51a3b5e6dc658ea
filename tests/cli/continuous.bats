#!/usr/bin/env bats
# --every, --keep and --push.

load helpers

export no_proxy=127.0.0.1

# pyroscope [FAULT [CERTIFICATE]]: its address is then in $server.
pyroscope() {
	port=$(free_port)
	start_ready /usr/bin/python3 "$BATS_TEST_DIRNAME/../push/server.py" "$port" . "$@"
	server=http${2:+s}://127.0.0.1:$port
	program chains
}

assert_all_pushed() {
	pprof -sample_index=samples -top pushed-*.pb.gz | grep " $(jq .samples stats.json) total"
}

@test "intervals are self-contained, and add up to the total" {
	program lives
	program chains
	unspool record --every 500ms -d 2.2 -o 'day-%j/%H%M%S.unspool' --stats stats.json -- ./lives parent 0.05
	files=(day-*/*.unspool)
	[ ${#files[@]} -ge 3 ]
	unspool report "${files[-2]}" -o - | grep -E "^chains;$TO_MAIN;outer;middle;leaf"
	unspool report "${files[@]}" -o out.folded
	[ "$(weight out.folded .)" -eq "$(jq .samples stats.json)" ]
}

@test "a wait is shared out among the intervals that it lasts through" {
	need_root "sample context switches"
	start sleep 30
	unspool record --wall --every 1 -d 3 -p $! -o '%s.folded' --stats stats.json
	cat ./*.folded >all
	[ "$(grep -l nanosleep ./*.folded | wc -l)" -ge 3 ]
	assert_json stats.json "(.duration_seconds - $(weight all '^sleep;[^[].*nanosleep') / 1e6 | fabs) < 0.2"
}

@test "--keep removes only this run's oldest files" {
	echo mine >0.folded
	unspool record --every 500ms --keep 2 -d 2.2 -o '%s.folded' -- sleep 30
	files=(./*.folded)
	[ ${#files[@]} -eq 3 ]
	[ "$(cat 0.folded)" = mine ]
	run -2 unspool record --every 1 -o same.folded -- true
}

@test "a push has its labels, tenant and credentials, and every sample" {
	pyroscope
	printf '\xef\xbb\xbfme:secret\r\n\r\n' >credentials
	unspool record --every 500ms --push "$server/" --label 'zone=a b&c' --label k.2=v --tenant team \
		--credentials credentials --stats stats.json -- ./chains plain 1.2
	jq -se 'length >= 2 and all(.name == "chains{zone=a b&c,k.2=v}" and ."X-Scope-OrgID" == "team" and
		.Authorization == "Basic " + ("me:secret" | @base64))' requests.json
	assert_all_pushed
	[ ! -e profile.unspool ]
}

@test "a profile that is too large is split" {
	pyroscope small
	UNSPOOL_PUSH_CREDENTIALS=token unspool record --push "$server" --service a/b --stats stats.json -- ./chains shares 0.3
	jq -se 'length > 1 and all(.name == "a/b{}" and .Authorization == "Bearer token")' requests.json
	assert_all_pushed
}

@test "a stack that is too deep keeps its leaf, and a busy server is tried again" {
	pyroscope busy
	unspool record --push "$server" --stats stats.json -- ./chains deep 0.2
	assert_all_pushed
	pprof -top pushed-*.pb.gz | grep -E ' leaf$'
}

@test "a profile over the server's burst is split, though the answer is only 429" {
	pyroscope narrow
	# shellcheck disable=SC2016
	unspool record --push "$server" --every 3 -d 5 -F 4999 --stats stats.json -- \
		sh -c 'g++ -O1 -fsyntax-only "$0"; sleep 5' "$PROGRAMS/inlined.cpp"
	grep -q ' 429 ' started.log
	assert_all_pushed
}

@test "a proxy's Retry-After is honoured" {
	pyroscope proxy
	unspool record --push "$server" --stats stats.json -- ./chains plain 0.1
	[ "$(grep -c POST started.log)" = 2 ]
	assert_all_pushed
}

@test "a server that hangs does not stall sampling" {
	pyroscope hang
	run -125 unspool record --every 500ms --push "$server" -o '%s.folded' --stats stats.json -- ./chains plain 1.2
	[[ $output == *"pushed 0 of"* ]]
	assert_json stats.json '.lost == 0 and .sampled_cpu_seconds > 1'
}

@test "a refusal is reported, and not retried" {
	pyroscope deny
	run -125 unspool record --push "$server" -- ./chains plain 0.1
	[[ $output == *"status 401"* ]]
	[ "$(grep -c POST started.log)" = 1 ]
}

@test "TLS is verified" {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
		-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem 2>/dev/null
	cat key.pem ca.pem >server.pem
	pyroscope none server.pem
	run -125 unspool record --push "$server" -- ./chains plain 0.1
	[[ $output == *certificate* && ! -e requests.json ]]
	unspool record --push "$server" --ca-file ca.pem --stats stats.json -- ./chains plain 0.1
	assert_all_pushed
}

@test "what the server would refuse is refused first" {
	for wrong in --label=a,b=c --label=a=b,c '--service=a b' $'--tenant=a\nb: c' --push=file:///x --push=http://u:p@127.0.0.1:1; do
		run -2 unspool record --push http://127.0.0.1:1 "$wrong" -- true
	done
	run -2 unspool record --label a=b -- true
}

@test "a name lookup that stalls does not hold up the walk" {
	build chains gcc -O2 -s
	port=$(free_port)
	# It accepts, and answers only once the target has ended.
	start /usr/bin/python3 -c "import os, socket, time
server = socket.create_server(('127.0.0.1', $port))
while True:
    client = server.accept()[0]
    open('asked', 'w')
    while not os.path.exists('ended'): time.sleep(0.1)
    client.recv(4096); client.sendall(b'HTTP/1.0 404 No\r\n\r\n'); client.close()"
	no_proxy='*' DEBUGINFOD_URLS=http://127.0.0.1:$port DEBUGINFOD_CACHE_PATH=$PWD/cache \
		unspool record --capture perf --stack-size 65528 -F 2999 --every 1s --stats stats.json \
		-o '%s.folded' -- sh -c './chains deep 5; touch ended'
	[ -e asked ]
	assert_json stats.json '.samples > 5000 and .lost <= 0.05 * .samples'
}
