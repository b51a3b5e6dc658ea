#!/usr/bin/env bats
# Real programs, as Debian ships them.
# shellcheck disable=SC2030,SC2031,SC2154 # The helpers set these variables.
# bats file_tags=alone

load helpers
load services

@test "redis-server under load, attached" {
	port=$(free_port)
	start redis-server --bind 127.0.0.1 --port "$port" --save ''
	server=$!
	wait_until redis-cli -p "$port" ping
	start redis-benchmark -h 127.0.0.1 -p "$port" -n 3000000 -q
	unspool record -p "$server" -d 4 -o out.folded --stats stats.json
	assert_json stats.json '.samples > 300 and .whole >= 0.999 * .samples and .lost == 0'
	grep -q ';main;aeMain;' out.folded
	[ "$(redis-cli -p "$port" ping)" = PONG ]
	run --separate-stderr flamegraph out.folded
	[ -z "$stderr" ]
	[[ $output == *aeMain* ]]
}

@test "python3" {
	cat >job.py <<-'EOF'
		import json, re, time
		while time.process_time() < 4:
		    re.findall(r"\d+", json.dumps(json.loads(json.dumps({"a": sorted(range(500), key=str)}))))
	EOF
	unspool record -o out.folded --stats stats.json -- /usr/bin/python3 job.py
	assert_json stats.json '.samples > 1000 and .whole >= 0.999 * .samples and .lost == 0'
	LC_ALL=C sort -c out.folded
	[ "$(weight out.folded .)" -eq "$(jq .samples stats.json)" ]
	[ -z "$(sed 's/ [0-9]*$//' out.folded | sort | uniq -d)" ]
	run --separate-stderr flamegraph out.folded
	[ -z "$stderr" ]
}

@test "openssl's RSA" {
	unspool record -o out.folded --stats stats.json -- openssl speed -seconds 1 rsa2048
	assert_json stats.json '.samples > 300 and .whole >= 0.99 * .samples'
}

@test "GMP's assembly" {
	gcc -O2 "$PROGRAMS/big_numbers.c" -lgmp -o big_numbers
	unspool record -d 1.5 -o out.folded --stats stats.json -- ./big_numbers 100000
	assert_json stats.json '.samples > 300 and .whole >= 0.99 * .samples'
	grep -q ';main;__gmpz_powm;__gmpn_powm;' out.folded
}

@test "nginx with its workers" {
	port=$(free_port)
	cat >nginx.conf <<-EOF
		daemon off; worker_processes 2; pid nginx.pid; error_log stderr; events {}
		http {
			access_log off; client_body_temp_path .; proxy_temp_path .;
			fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			server { listen 127.0.0.1:$port; location / { return 200 "hello"; } }
		}
	EOF
	# shellcheck disable=SC2016
	serve 0.2 sh -c 'exec /usr/sbin/nginx -e stderr -p "$PWD" -c nginx.conf'
	assert_whole 0.999 '^nginx;_start;.*;main;ngx_master_process_cycle;.*ngx_process_events_and_timers'
}

@test "PostgreSQL with its backends" {
	enter_user_directory
	bin=$(dirname "$(find /usr/lib/postgresql -name initdb | sort | tail -n 1)")
	port=$(free_port)
	"${as_user[@]}" "$bin/initdb" --no-sync -U test data >/dev/null
	start "${as_user[@]}" "$bin/postgres" -D data -h 127.0.0.1 -p "$port" -k "$PWD" -F
	server=$!
	export PGHOST=127.0.0.1 PGPORT=$port PGUSER=test PGDATABASE=postgres
	wait_until "$bin/pgbench" -i -q
	start "$bin/pgbench" -c 4 -T 100
	sleep 0.5
	assert_whole 0.999 '^postgres;_start;.*;PostmasterMain;.*;PostgresMain;'
	kill -QUIT "$server"
	wait "$server" || true
}

@test "python3 as a server" {
	serve 0.2 /usr/bin/python3 -m http.server -b 127.0.0.1 
	assert_whole 0.999 '_PyEval_EvalFrameDefault' --frames all
	assert_share ';BaseHTTPRequestHandler.handle_\[j\];' . 5 100
}

@test "a Rust service" {
	rustc -O "$SERVERS/server.rs" -o server
	serve 0.2 ./server
	assert_whole 0.999 ';server::handle;'
}

@test "a Go service, stripped" {
	"${GO:-go}" build -ldflags='-s -w' -o server "$SERVERS/server.go"
	serve 0.2 ./server
	assert_whole 0.99 ';net/http.\(\*conn\).serve;.*;main.handle;'
}
