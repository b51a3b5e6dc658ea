#!/usr/bin/env bats
# Real services in Python and PHP, as Debian ships them, under load.
# shellcheck disable=SC2154 # The helpers set these variables.
# bats file_tags=alone

load languages

load_and_profile() {
	wait_until curl -sf --noproxy '*' "http://127.0.0.1:$port/"
	start wrk -t1 -c4 -d100 "http://127.0.0.1:$port/"
	sleep 0.5
	profile -F 999 -p "$1" -d 3
	assert_mostly_whole 0.995
}

# php_fpm SETTING...
php_fpm() {
	need_bpf
	enter_user_directory
	port=$(free_port)
	cp "$PROGRAMS/servers/shop.php" .
	# opcache leaves out a file that is only seconds old.
	touch -d yesterday shop.php
	cat >fpm.conf <<-EOF
		[global]
		error_log = $PWD/fpm.log
		[shop]
		listen = $PWD/fpm.socket
		listen.mode = 0666
		pm = static
		pm.max_children = 2
		pm.max_requests = 2000
	EOF
	cat >nginx.conf <<-EOF
		daemon off; pid nginx.pid; error_log stderr; events {}
		http {
			access_log off; client_body_temp_path .; proxy_temp_path .;
			fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			server { listen 127.0.0.1:$port; location / {
				fastcgi_pass unix:$PWD/fpm.socket; fastcgi_param REQUEST_METHOD GET;
				fastcgi_param SCRIPT_FILENAME $PWD/shop.php;
			} }
		}
	EOF
	start /usr/sbin/nginx -e stderr -p "$PWD" -c nginx.conf
	start "${as_user[@]}" /usr/sbin/php-fpm[0-9]* -F -y fpm.conf "${@/#/-d}"
	load_and_profile $!
	assert_share ';[{]main};checkout;Cart::total;usort;' . 10 100
	[ "$(weight language.folded '_a;md5;')" -gt 20 ]
	run ! grep -E '_a;sha1|_b;md5' language.folded
}

@test "Django under gunicorn, with its workers" {
	need_bpf
	port=$(free_port)
	PYTHONDONTWRITEBYTECODE=1 start /usr/bin/gunicorn --chdir "$PROGRAMS/servers" -w 2 -b "127.0.0.1:$port" shop:application
	server=$!
	load_and_profile "$server"
	assert_share ';WSGIHandler.__call__;.*;checkout;' . 30 100
	grep -E ';checkout_\[j\];price_\[j\];.*sort_\[j\];.*(_multiarray_umath|sort)' user.folded >/dev/null
}

@test "a script under php-fpm and nginx, with opcache" { php_fpm opcache.enable=1; }
@test "a script under php-fpm, whose functions are freed after each request" { php_fpm opcache.enable=0; }
