# Shared by the tests of real services.
# shellcheck disable=SC2034,SC2154
SERVERS=$PROGRAMS/servers

# serve SECONDS_TO_WARM COMMAND...: starts it on $port, which follows the command, under load.
serve() {
	port=${port:-$(free_port)}
	start "${@:2}" "$port"
	server=$!
	wait_until curl -s --noproxy '*' "http://127.0.0.1:$port/"
	start wrk -t1 -c8 -d100 "http://127.0.0.1:$port/"
	sleep "$1"
}

# assert_whole SHARE PATTERN [OPTION...]: attaches to the server. A twentieth of its samples must match.
assert_whole() {
	record -p "$server" -F 1999 -d 2 "${@:3}"
	rm -f "/tmp/perf-$server.map"
	grep incomplete out.folded | cut -c1-200 | head -n 20
	assert_json stats.json ".samples > 300 and .whole >= $1 * .samples"
	assert_share "$2" . 5 100
}
