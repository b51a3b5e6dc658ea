/*
 * Where one build of CPython keeps what we read, as offsets. The BPF program shares this header.
 *
 *   _PyRuntime -> interpreter -> thread state [-> C frame] -> frame -> code -> name, file, lines
 *                   | next         | next          | previous   | previous
 */
#pragma once

#include <linux/types.h>

/* The most interpreters and thread states that are searched for a thread. */
#define PYTHON_MAX_THREADS 16384
/* In 3.11 and 3.12, each native call of the evaluator has a _PyCFrame on the C stack. */
#define PYTHON_CFRAME_SIZE 24
/* The first pointer in free-threaded builds' array of each thread's copy of the bytecode. */
#define PYTHON_FIRST_COPY 8

struct python_layout {
	/* ELF addresses: of the pointer to the first interpreter, and of PyCode_Type. */
	__u64 interpreters;
	__u64 code_type;
	__u16 minor;
	__u16 interpreter_next;
	__u16 interpreter_threads;
	__u16 thread_next;
	__u16 thread_interpreter;
	__u16 thread_id;
	/* It points to a C frame if there are such, or else to a frame. */
	__u16 thread_frame;
	__u16 cframe_frame;
	/* 0 if C frames are not used. */
	__u16 cframe_previous;
	__u16 frame_previous;
	__u16 frame_code;
	/* An index before 3.11, and a pointer from then on. */
	__u16 frame_position;
	/* 0 before 3.12. */
	__u16 frame_owner;
	/* This and `code_copies` are 0 unless the build is free-threaded. */
	__u16 frame_copy;
	__u16 frame_size;
	__u16 code_name;
	__u16 code_file;
	__u16 code_lines;
	__u16 code_first_line;
	__u16 code_copies;
	/* Also where the instructions begin, from 3.11. */
	__u16 code_size;
	__u16 object_type;
	/* The number of a string's characters, a bytes object's bytes or a code's instructions. */
	__u16 object_length;
	__u16 bytes_data;
	__u16 string_state;
	__u16 string_state_shift;
	__u16 string_ascii;
};

/* From 3.14 the pointer has a tag. */
static inline __u64 python_untag(__u64 reference)
{
	return reference & ~3ULL;
}

/* These take a string's state, shifted. The width is 0 for a string whose text lies elsewhere. */

static inline __u32 python_character_width(__u32 state)
{
	return state & 0x20 ? state >> 2 & 7 : 0;
}

static inline __u32 python_text_offset(const struct python_layout *layout, __u32 state)
{
	if (state & 0x40)
		return layout->string_ascii;
	return layout->string_ascii + (layout->minor < 12 ? 24 : 16);
}
