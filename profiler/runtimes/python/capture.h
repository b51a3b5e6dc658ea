/* For the BPF program: copies what python.c will read of a thread. */
#pragma once

#include "profiler/bpf/chain_copier.h"
#include "profiler/runtimes/python/layout.h"

/* A longer line table is rare, and its rest is read later. */
#define PYTHON_LINE_TABLE_PARTS 4

static __always_inline const struct python_layout *python_layout(const struct chain_copier *copier)
{
	return (const void *)copier->plan.layout;
}

VERIFIED_ONCE int python_take_string(struct chain_copier *copier, __u64 string)
{
	const struct python_layout *layout;
	__u32 state;

	if (!copier || !is_new(copier, string))
		return 0;
	layout = python_layout(copier);
	if (!take(copier, string, layout->string_ascii))
		return 0;
	state = taken_int(copier, layout->string_state) >> layout->string_state_shift;
	take_text(copier, string + python_text_offset(layout, state),
		  taken_word(copier, layout->object_length) * python_character_width(state));
	return 0;
}

VERIFIED_ONCE int python_take_code(struct chain_copier *copier, __u64 code)
{
	const struct python_layout *layout;
	__u64 name, file, table, size;

	if (!copier || !is_new(copier, code))
		return 0;
	layout = python_layout(copier);
	if (!take(copier, code, layout->code_size) ||
	    taken_word(copier, layout->object_type) != layout->code_type + copier->plan.bias)
		return 0;
	name = taken_word(copier, layout->code_name);
	file = taken_word(copier, layout->code_file);
	table = taken_word(copier, layout->code_lines);
	python_take_string(copier, name);
	python_take_string(copier, file);
	if (!take(copier, table, layout->bytes_data))
		return 0;
	size = taken_word(copier, layout->object_length);
	for (__u64 done = 0; done < PYTHON_LINE_TABLE_PARTS * MAX_OBJECT_SIZE && done < size;
	     done += MAX_OBJECT_SIZE)
		take(copier, table + layout->bytes_data + done, size - done);
	return 0;
}

/* The bpf_loop callbacks below end their loops by returning 1. */

static long python_take_frame(__u32 index __attribute__((unused)), struct chain_copier **context)
{
	struct chain_copier *copier = *context;
	const struct python_layout *layout = python_layout(copier);
	__u64 code, copy;

	if (!is_new(copier, copier->at) || !take(copier, copier->at, layout->frame_size))
		return 1;
	copier->at = taken_word(copier, layout->frame_previous);
	code = python_untag(taken_word(copier, layout->frame_code));
	copy = taken_int(copier, layout->frame_copy);
	python_take_code(copier, code);
	if (layout->frame_copy && copy)
		take(copier, read_word(code + layout->code_copies) + PYTHON_FIRST_COPY + 8 * copy,
		     8);
	return 0;
}

static long python_take_cframe(__u32 index __attribute__((unused)), struct chain_copier **context)
{
	struct chain_copier *copier = *context;

	if (!take(copier, copier->at, PYTHON_CFRAME_SIZE))
		return 1;
	copier->at = taken_word(copier, python_layout(copier)->cframe_previous);
	return 0;
}

VERIFIED_ONCE __u64 python_innermost_frame(const struct chain_copier *copier, __u64 state)
{
	const struct python_layout *layout;
	__u64 frame;

	if (!copier)
		return 0;
	layout = python_layout(copier);
	frame = read_word(state + layout->thread_frame);
	return layout->cframe_previous ? read_word(frame + layout->cframe_frame) : frame;
}

/*
 * `at` is a thread state, and `outer` the next interpreter. A thread has a state in each
 * interpreter that it has entered, so one that has frames is preferred.
 */
static long python_try_state(__u32 index __attribute__((unused)), struct chain_copier **context)
{
	struct chain_copier *copier = *context;
	const struct python_layout *layout = python_layout(copier);

	if (!copier->at) {
		copier->at = read_word(copier->outer + layout->interpreter_threads);
		copier->outer = read_word(copier->outer + layout->interpreter_next);
		return !copier->at && !copier->outer;
	}
	if (read_word(copier->at + layout->thread_id) == copier->thread_pointer) {
		copier->root = copier->at;
		if (python_innermost_frame(copier, copier->at))
			return 1;
	}
	copier->at = read_word(copier->at + layout->thread_next);
	return 0;
}

/* Whether the state is still this thread's, and in the list of the only interpreter. */
static __always_inline bool python_is_current(const struct chain_copier *copier, __u64 state)
{
	const struct python_layout *layout = python_layout(copier);
	__u64 previous = read_word(state), link = previous + layout->thread_next;

	if (!previous)
		link = copier->outer + layout->interpreter_threads;
	return read_word(state + layout->thread_id) == copier->thread_pointer &&
	       read_word(link) == state && !read_word(copier->outer + layout->interpreter_next);
}

VERIFIED_ONCE int python_find_root(struct chain_copier *copier)
{
	__u64 root;

	if (!copier)
		return 0;
	root = copier->remembered;
	copier->at = 0;
	copier->outer = read_word(python_layout(copier)->interpreters + copier->plan.bias);
	if (root && python_is_current(copier, root) && python_innermost_frame(copier, root)) {
		copier->root = root;
		return 0;
	}
	bpf_loop(PYTHON_MAX_THREADS, python_try_state, &copier, 0);
	copier->remembered = copier->root;
	return 0;
}

VERIFIED_ONCE int python_capture(struct chain_copier *copier)
{
	const struct python_layout *layout;

	python_find_root(copier);
	if (!copier)
		return 0;
	layout = python_layout(copier);
	if (!take(copier, copier->root + layout->thread_frame, 8))
		return 0;
	copier->at = taken_word(copier, 0);
	copier->outer = 0;
	if (layout->cframe_previous) {
		copier->outer = read_word(read_word(copier->at + layout->cframe_previous) +
					  layout->cframe_frame);
		bpf_loop(MAX_CHAIN_LINKS, python_take_cframe, &copier, 0);
	}
	copier->at = python_innermost_frame(copier, copier->root);
	bpf_loop(MAX_CHAIN_LINKS, python_take_frame, &copier, 0);
	/* The innermost C frame may not be filled in yet. If it is, this loop ends at once. */
	copier->at = copier->outer;
	bpf_loop(MAX_CHAIN_LINKS, python_take_frame, &copier, 0);
	return 0;
}
