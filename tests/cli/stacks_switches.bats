#!/usr/bin/env bats
# Stacks that go on in another piece of memory, and calls and returns that are not what they seem.

load helpers

# BPF learns to copy the other stack after a few samples. Until then, the reason must be the true one.
assert_continues() {
	local cut='^detours;\[incomplete: snapshot ended\];(on_[a-z_]*;)+outer;middle;leaf'

	program detours
	record -- ./detours "$1" 1
	cat out.folded
	if [ "$(jq -r .capture stats.json)" = bpf ]; then
		assert_share "^detours;$TO_MAIN;$2;outer;middle;leaf" ';leaf' 50 100
	fi
	assert_share "$cut|^detours;$TO_MAIN;$2;outer;middle;leaf" ';leaf' 100 100
}

@test "a call on another stack, which CFI describes" { assert_continues tabled on_stack; }
@test "a call on another stack, with no table" { assert_continues untabled on_stack_untabled; }
@test "three stacks" { assert_continues twice 'on_stack;on_second_stack;on_stack'; }

@test "two contexts that jump to each other" {
	program detours
	record -- ./detours contexts 0.5
	cat out.folded
	assert_share "^detours;($TO_MAIN;resumer|yielder);jump_context" ';jump_context' 99 100
}

@test "a zero in place of a return address, below real callers, ends no fiber" {
	program detours
	record -- ./detours zero 0.2
	assert_leaf_stack out.folded 'detours;\[incomplete: bad frame\];forgetful;outer;middle'
}

@test "retpolines and return thunks, with and without tables" {
	for tables in -fasynchronous-unwind-tables -fno-asynchronous-unwind-tables; do
		gcc -O2 "$tables" -fcf-protection=none -mindirect-branch=thunk -mfunction-return=thunk \
			-x c - -o thunks <<-'END'
				static volatile long sink;
				__attribute__((noinline)) void tiny(void) { sink++; }
				void (*volatile pointer)(void) = tiny;
				__attribute__((noinline)) void loop(void) { while (sink < 8000000) pointer(); }
				int main(void) { loop(); return 0; }
			END
		record -e cpu-clock:u -- ./thunks
		cat out.folded
		assert_share "^thunks;$TO_MAIN;loop(;tiny)?(;__x86_[a-z_]*)? " 'loop|tiny|__x86' 100 100
	done
}
