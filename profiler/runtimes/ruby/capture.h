/* For the BPF program: copies what ruby.c will read of a thread. */
#pragma once

#include "profiler/bpf/chain_copier.h"
#include "profiler/runtimes/ruby/layout.h"

static __always_inline const struct ruby_layout *ruby_layout(const struct chain_copier *copier)
{
	return (const void *)copier->plan.layout;
}

VERIFIED_ONCE int ruby_take_string(struct chain_copier *copier, __u64 string)
{
	__u64 flags;

	if (!copier || !is_new(copier, string) || !take(copier, string, RUBY_OBJECT_SIZE))
		return 0;
	flags = taken_word(copier, 0);
	take_text(copier,
		  ruby_text_address(ruby_layout(copier), string, flags,
				    taken_word(copier, RUBY_STRING_POINTER)),
		  ruby_text_length(ruby_layout(copier), flags,
				   taken_word(copier, RUBY_STRING_LENGTH)));
	return 0;
}

/* It is a string, or an array of the path as given and the real one. */
VERIFIED_ONCE int ruby_take_path(struct chain_copier *copier, __u64 path)
{
	__u64 flags;

	if (!copier || !take(copier, path, RUBY_OBJECT_SIZE))
		return 0;
	flags = taken_word(copier, 0);
	if ((flags & RUBY_TYPE_MASK) == RUBY_ARRAY) {
		if (flags & RUBY_EMBEDDING_FLAG)
			path = taken_word(copier, RUBY_ARRAY_EMBEDDED);
		else if (take(copier, taken_word(copier, RUBY_ARRAY_POINTER), 8))
			path = taken_word(copier, 0);
	}
	return ruby_take_string(copier, path);
}

VERIFIED_ONCE int ruby_take_iseq(struct chain_copier *copier, __u64 iseq, __u64 pc)
{
	__u64 instructions, position, entries, index, label, path, rank = 1;
	__u32 lines;

	if (!copier || !take(copier, iseq, RUBY_ISEQ_SIZE))
		return 0;
	lines = ruby_layout(copier)->body_lines;
	if (!take(copier, taken_word(copier, RUBY_ISEQ_BODY), lines + RUBY_LINES_SIZE))
		return 0;
	instructions = taken_word(copier, RUBY_BODY_INSTRUCTIONS);
	position = ruby_position(pc, instructions);
	entries = taken_word(copier, lines);
	index = taken_word(copier, lines + RUBY_LINES_INDEX);
	label = taken_word(copier, RUBY_BODY_LABEL);
	path = taken_word(copier, RUBY_BODY_PATH);
	if (taken_int(copier, lines + RUBY_LINES_COUNT) > 1 &&
	    take(copier, index + ruby_index_part(position), ruby_index_part_size(position)))
		rank = ruby_rank(taken_at(copier, 0), position);
	take(copier, entries + (rank - 1) * RUBY_LINE_ENTRY_SIZE, 4);
	if (is_new(copier, iseq)) {
		take(copier, instructions, 8);
		ruby_take_string(copier, label);
		ruby_take_path(copier, path);
	}
	return 0;
}

VERIFIED_ONCE int ruby_take_class(struct chain_copier *copier, __u64 class)
{
	const struct ruby_layout *layout;

	if (!copier || !is_new(copier, class))
		return 0;
	layout = ruby_layout(copier);
	if (!layout->class_name || !take(copier, class, layout->class_name + 8))
		return 0;
	if (!(taken_word(copier, 0) & layout->singleton_flag) ||
	    take(copier, taken_word(copier, layout->class_attached), layout->class_name + 8))
		ruby_take_string(copier, taken_word(copier, layout->class_name));
	return 0;
}

/* Copies an environment. Returns the next to search for the method entry, or 0. */
VERIFIED_ONCE __u64 ruby_take_environment(struct chain_copier *copier, __u64 environment)
{
	__u64 outer, entry, owner;

	if (!copier || !take(copier, environment - RUBY_ENVIRONMENT_FLAGS, RUBY_ENVIRONMENT_SIZE))
		return 0;
	outer = taken_word(copier, RUBY_ENVIRONMENT_FLAGS) & RUBY_IS_LOCAL
			? 0
			: taken_word(copier, RUBY_ENVIRONMENT_OUTER) & ~3ULL;
	entry = taken_word(copier, RUBY_ENVIRONMENT_METHOD);
	if (was_seen(copier, entry))
		return 0;
	if (!take(copier, entry, RUBY_OBJECT_SIZE))
		return outer;
	if ((taken_word(copier, 0) & RUBY_INTERNAL_MASK) == RUBY_SVAR &&
	    !take(copier, taken_word(copier, RUBY_SVAR_METHOD), RUBY_OBJECT_SIZE))
		return outer;
	if ((taken_word(copier, 0) & RUBY_INTERNAL_MASK) != RUBY_METHOD_ENTRY)
		return outer;
	set_seen(copier, entry);
	owner = taken_word(copier, RUBY_METHOD_OWNER);
	take(copier, taken_word(copier, RUBY_METHOD_DEFINITION), RUBY_OBJECT_SIZE);
	ruby_take_class(copier, owner);
	return 0;
}

/* The bpf_loop callbacks below end their loops by returning 1. */

/* `at` is a control frame, and `outer` the end of them. */
static long ruby_take_frame(__u32 index __attribute__((unused)), struct chain_copier **context)
{
	struct chain_copier *copier = *context;
	__u64 environment, pc;

	if (copier->at >= copier->outer || !take(copier, copier->at, RUBY_FRAME_HEAD))
		return 1;
	copier->at += ruby_layout(copier)->frame_size;
	environment = taken_word(copier, RUBY_FRAME_ENVIRONMENT);
	pc = taken_word(copier, RUBY_FRAME_PC);
	if (pc && is_new(copier, pc))
		ruby_take_iseq(copier, taken_word(copier, RUBY_FRAME_ISEQ), pc);
	for (int depth = 0; environment && depth < RUBY_MAX_BLOCK_DEPTH; depth++)
		environment = ruby_take_environment(copier, environment);
	return 0;
}

static long ruby_try_tls_word(__u32 index, struct chain_copier **context)
{
	struct chain_copier *copier = *context;
	__u64 candidate = read_word(copier->thread_pointer - 8 * ((__u64)index + 1));

	if (!candidate ||
	    read_word(read_word(candidate + RUBY_CONTEXT_THREAD) +
		      ruby_layout(copier)->thread_context) != candidate ||
	    !take(copier, candidate, RUBY_CONTEXT_SIZE) ||
	    !ruby_is_context(taken_word(copier, RUBY_CONTEXT_STACK),
			     taken_word(copier, RUBY_CONTEXT_STACK_WORDS),
			     taken_word(copier, RUBY_CONTEXT_FRAME)))
		return 0;
	copier->root = candidate;
	/* No thread need search any further than this, least of all one that has no context. */
	copier->plan.learned = (__u64)index + 1;
	return 1;
}

/*
 * It must be inlined. Linux 6.1 allows a BPF program eight call frames, and the path through here
 * to a class's name uses all of them.
 */
static __always_inline void ruby_capture(struct chain_copier *copier)
{
	bpf_loop(copier->plan.learned ?: RUBY_TLS_WORDS, ruby_try_tls_word, &copier, 0);
	if (!copier->root)
		return;
	copier->at = taken_word(copier, RUBY_CONTEXT_FRAME);
	copier->outer = taken_word(copier, RUBY_CONTEXT_STACK) +
			8 * taken_word(copier, RUBY_CONTEXT_STACK_WORDS);
	bpf_loop(MAX_CHAIN_LINKS, ruby_take_frame, &copier, 0);
}
