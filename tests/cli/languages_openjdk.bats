#!/usr/bin/env bats
# Java's frames. JAVA_FLAGS chooses a collector or a compiler for the tests that say "any flags".
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # Class names hold $. The helpers set these variables.
# bats file_tags=alone

load virtual_machines

CHECKOUT='Chains.checkout;Chains.Cart.total;Chains.price;Chains.leaf'
SHOP="Chains.main;Chains.shop;$CHECKOUT"
read -ra FLAGS <<<"${JAVA_FLAGS:-}"

setup_file() {
	cd "$BATS_FILE_TMPDIR" || return
	javac -encoding utf8 -nowarn -d . "$LANGUAGES/Chains.java" "$SERVERS/Server.java"
	gcc -O2 -D_GNU_SOURCE -shared -fPIC "$LANGUAGES/chains_jni.c" -o chains_jni.so
}

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	script=Chains.java
	cp "$BATS_FILE_TMPDIR"/*.{class,so} "$LANGUAGES/$script" .
	chains=(java "${FLAGS[@]}" Chains)
}

need_java() {
	[ "$(javac -version 2>&1 | sed -En 's/^javac (1\.)?([0-9]+).*/\2/p')" -ge "$1" ] || skip "it takes JDK $1"
}

@test "Java: a known chain has its true methods and lines, with any flags" {
	sample -- "${chains[@]}" shop 1.5
	assert_true_chain "$SHOP"
	assert_share "$SHOP" Chains.shop 95 100
	assert_all out.folded 'Chains.leaf' ";JavaMain;.*;$SHOP"
	assert_lines '^Chains.leaf$' Chains.main Chains.shop Chains.checkout Cart.total Chains.price
	[ "$(weight lines.folded "$(at Chains.leaf)")" -ge $(($(weight lines.folded .) * 9 / 10)) ]
}

@test "Java: inlined methods are marked, and the native view has none" {
	start_ready java -XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Chains::{checkout,leaf} Chains shop 60
	sleep 1.5
	sample -p "$target" -d 0.5
	unspool report out.unspool --annotate -o marked.folded
	assert_all marked.folded 'Chains.leaf' 'checkout_\[j\];Chains.Cart.total_\[i\];Chains.price_\[i\];Chains.leaf_\[j\]'
	unspool report out.unspool --frames native -o native.folded
	run ! grep Chains native.folded
	grep -q ';JavaMain;.*;Interpreter;.*nmethod' native.folded
}

@test "Java: prologues, epilogues and dispatch stubs have true callers, with any flags" {
	start_ready java "${FLAGS[@]}" -XX:CompileCommand=quiet -XX:CompileCommand='dontinline,Chains*::*' Chains calls 60
	sample -p "$target" -d 1.5
	assert_named 0.995
	assert_all language.folded 'Chains.tiny ' ';Chains.main;Chains.calls;Chains.dispatch;Chains\$\$Lambda.next;(Chains.lambda\$calls\$[0-2];)?Chains.tiny ' 50
	assert_all language.folded 'Lambda.next ' ';Chains.main;Chains.calls;Chains.dispatch;Chains\$\$Lambda.next ' 50
}

@test "Java: so have intrinsics and exceptions, with any flags" {
	start_ready "${chains[@]}" stubs 60
	sample -p "$target" -d 1.5
	assert_named 0.995
	assert_all language.folded 'sun.security.provider.SHA2|Chains.(digest|fail)' ';Chains.main;Chains.stubs;'
}

@test "Java: JNI calls go both ways, with any flags" {
	sample -- "${chains[@]}" jni 1
	assert_all out.folded 'Chains.leaf' ";Chains.main;Chains.jni;Chains.throughC;Java_Chains_throughC;call_back;Chains.fromC;$CHECKOUT"
}

@test "Java: no leaf has the wrong caller while code and classes are freed, with any flags" {
	assert_turns Left.applyAsLong Rite.applyAsLong -- java "${FLAGS[@]}" -XX:ReservedCodeCacheSize=4m -Xbatch \
		-XX:CompileThreshold=500 -XX:CompileCommand=quiet -XX:CompileCommand='dontinline,Chains::leaf*' Chains
}

@test "Java: classes that are unloaded before unspool first reads the JVM lend no names" {
	TURN_SECONDS=2 assert_turns Left.applyAsLong Rite.applyAsLong -F 3999 -- \
		sh -c 'kill -STOP $PPID; (sleep 0.4; kill -CONT $PPID) & exec "$@"' - \
		java -Xbatch -XX:CompileCommand=quiet -XX:CompileCommand='dontinline,Chains::leaf*' Chains
}

@test "Java: a virtual thread is on its carrier's stack, and a remark stands for frames in the heap" {
	need_java 21
	sample -- "${chains[@]}" steady 1
	assert_all language.folded 'Chains.leaf' "ForkJoinWorkerThread.run;.*Continuation.enterSpecial;.*;Chains.steady;Chains.shop;$CHECKOUT"
	sample -- "${chains[@]}" yielding 1
	assert_all language.folded 'Chains.leaf' "ForkJoinWorkerThread.run;.*Continuation.run;(\[incomplete: language frames in the heap\]|.*enterSpecial;.*);Chains.yielding;$CHECKOUT"
	assert_json stats.json '.incomplete["language frames in the heap"] > 200'
}

@test "Java: a program that has ended before its last samples are read keeps its names" {
	# The first has to outlast the analysis of the JVM's own binary: see docs/java-and-node.md.
	sample -- sh -c "for seconds in 0.8 0.15 0.15 0.15; do ${chains[*]} letters \$seconds; done"
	assert_true_chain "Chains.main;Chains.größe𝒳;$CHECKOUT"
	assert_share ';Chains.leaf' 'Chains.main|incomplete' 80 100
}

@test "Java: a deep stack is whole" {
	need_bpf
	sample -F 999 -- "${chains[@]}" deep 0.7
	[ "$(grep -m 1 'Chains.main;.*Chains.leaf ' language.folded | grep -o ';Chains.descend' | wc -l)" = 1001 ]
}

@test "Java: waiting time is under the method that waits" {
	need_root "sample context switches"
	start_ready "${chains[@]}" naps 60
	sleep 0.3
	sample --wall -p "$target" -d 0.5
	[ "$(weight language.folded ';Chains.main;Chains.naps;Chains.nap;java.lang.Thread.sleep')" -ge 400000 ]
}

@test "Java: unspool stack shows it, live and in a core" {
	chains=(java -Xmx16m -XX:CompressedClassSpaceSize=8m -XX:ReservedCodeCacheSize=8m -XX:+UseSerialGC Chains)
	MALLOC_ARENA_MAX=1 assert_stack_command 2 Chains.nap
}

@test "Java: without root" {
	assert_unprivileged "$SHOP" Chains*.class
}

@test "Java: in a container" {
	assert_contained "$SHOP"
}

@test "Java: an unknown version has native frames, which libunspool unwinds by itself" {
	start_ready java -XX:CompileCommand=quiet -XX:CompileCommand='dontinline,Chains*::*' Chains shop 60 99
	sleep 0.5
	sample -p "$target" -d 0.5
	grep 'only native frames are shown for .*libjvm.so: HotSpot 99 is not a version' summary.txt
	run ! grep Chains out.folded
	assert_share ';JavaMain;.*;JavaCalls::call_helper[^;]*(;\[anonymous\]){7}[ ;]' . 90 100
}

@test "Java: an HTTP service, with any flags" {
	serve 3 java "${FLAGS[@]}" Server
	assert_service ';java.lang.Thread.run;.*;Server\$\$Lambda.handle;Server.handle;java.lang.String.format'
}

@test "Java: a perf map names the native frames" {
	need_java 17
	start_ready java -XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Chains::leaf Chains shop 60
	sleep 1
	jcmd "$target" Compiler.perfmap
	record -p "$target" -d 0.5 --frames native
	rm "/tmp/perf-$target.map"
	assert_share ';Interpreter_\[j\];.*long Chains.leaf\(long\)_\[j\]' . 50 100
}

@test "Java: Tomcat" {
	need_java 11
	serve 3 "$SERVERS/tomcat"
	assert_service ';org.apache.coyote.http11.Http11Processor.service;.*;org.apache.jsp.index_jsp._jspService;'
}

@test "Java: javac, compiling a large program" {
	awk -v classes="${JAVAC_CLASSES:-15}" -f "$LANGUAGES/large_program.awk"
	sample -F 1999 -- javac Part*.java
	assert_named 0.995
	assert_share ';com.sun.tools.javac.main.JavaCompiler.attribute;' 'javac.Main.main' 20 100
}
