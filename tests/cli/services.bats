#!/usr/bin/env bats
# Real programs, as Debian ships them.

load helpers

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
