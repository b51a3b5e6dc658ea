/*
 * Where Ruby keeps what we read, as offsets. The BPF program shares this header.
 *
 *   TLS -> execution context -> array of control frames -> iseq -> body -> label, path, lines
 *                                                       -> environment -> method entry -> class
 */
#pragma once

#include <linux/types.h>

/*
 * The thread-local ruby_current_ec has no symbol from 3.3 on. It is found as the first pointer to a
 * context in this many words below the thread pointer, where the static TLS blocks lie.
 */
#define RUBY_TLS_WORDS 1024

#define RUBY_CONTEXT_STACK 0
#define RUBY_CONTEXT_STACK_WORDS 8
#define RUBY_CONTEXT_FRAME 16
#define RUBY_CONTEXT_THREAD 48
#define RUBY_CONTEXT_SIZE 56

#define RUBY_FRAME_PC 0
#define RUBY_FRAME_ISEQ 16
#define RUBY_FRAME_ENVIRONMENT 32
#define RUBY_FRAME_HEAD 40

/* An environment pointer points at the last of these three words. */
#define RUBY_ENVIRONMENT_METHOD 0
#define RUBY_ENVIRONMENT_OUTER 8
#define RUBY_ENVIRONMENT_FLAGS 16
#define RUBY_ENVIRONMENT_SIZE 24
/* It is a method's own, and has no outer one. */
#define RUBY_IS_LOCAL 0x2
#define RUBY_MAX_BLOCK_DEPTH 8

#define RUBY_ISEQ_BODY 16
#define RUBY_ISEQ_SIZE 24
#define RUBY_BODY_LENGTH 4
#define RUBY_BODY_INSTRUCTIONS 8
#define RUBY_BODY_PATH 64
#define RUBY_BODY_LABEL 80
/* These follow a body's `body_lines`, which points to the entries. */
#define RUBY_LINES_COUNT 16
#define RUBY_LINES_INDEX 24
#define RUBY_LINES_SIZE 32
#define RUBY_LINE_ENTRY_SIZE 12

/* An svar stands in a method entry's place, and points to it. */
#define RUBY_SVAR_METHOD 8
#define RUBY_METHOD_DEFINITION 16
#define RUBY_METHOD_OWNER 32
#define RUBY_DEFINITION_FUNCTION 8
#define RUBY_DEFINITION_ID 32
/* The smallest heap slot, and all that we read of most objects. */
#define RUBY_OBJECT_SIZE 40

#define RUBY_TYPE_MASK 0x1f
#define RUBY_STRING 0x05
#define RUBY_ARRAY 0x07
/* An internal object has a second type, in bits 12 to 15. */
#define RUBY_INTERNAL_MASK 0xf01f
#define RUBY_SVAR 0x201a
#define RUBY_METHOD_ENTRY 0x601a
#define RUBY_ISEQ 0x701a
/* It means "not embedded" in a string, and "embedded" in an array. */
#define RUBY_EMBEDDING_FLAG 0x2000
#define RUBY_STRING_LENGTH 16
#define RUBY_STRING_POINTER 24
#define RUBY_ARRAY_EMBEDDED 16
#define RUBY_ARRAY_POINTER 32

struct ruby_layout {
	__u16 frame_size;
	__u16 thread_context;
	__u16 body_lines;
	__u16 string_embedded;
	/* 0 before 3.3, where a class does not point to its name. */
	__u16 class_name;
	/* The object that a singleton class belongs to, and the flag that marks one. */
	__u16 class_attached;
	__u32 singleton_flag;
};

static inline _Bool ruby_is_context(__u64 stack, __u64 words, __u64 frame)
{
	return stack && words < 1ULL << 32 && frame - stack < words * 8;
}

/* These two take a string's first word, and the word that may hold the answer. */

static inline __u64 ruby_text_address(const struct ruby_layout *layout, __u64 string, __u64 flags,
				      __u64 pointer)
{
	return flags & RUBY_EMBEDDING_FLAG ? pointer : string + layout->string_embedded;
}

static inline __u64 ruby_text_length(const struct ruby_layout *layout, __u64 flags, __u64 length)
{
	/* In 3.1, embedded text lies over the length, which is in the flags. */
	if (layout->string_embedded == RUBY_STRING_LENGTH && !(flags & RUBY_EMBEDDING_FLAG))
		return flags >> 14 & 0x1f;
	return length;
}

/*
 * A position's line is in entry number RANK - 1, where RANK counts the entries that begin at or
 * before it. The index is a succinct bit vector: six words that each pack the ranks of nine
 * positions, then blocks for 512 positions each:
 *
 *   the rank before the block | seven 9-bit ranks within it | eight words of bits
 */
#define RUBY_PACKED_POSITIONS 54
#define RUBY_BLOCK_SIZE 80

static inline __u64 ruby_index_part(__u64 position)
{
	if (position < RUBY_PACKED_POSITIONS)
		return position / 9 * 8;
	return RUBY_PACKED_POSITIONS / 9 * 8 +
	       (position - RUBY_PACKED_POSITIONS) / 512 * RUBY_BLOCK_SIZE;
}

static inline __u64 ruby_index_part_size(__u64 position)
{
	return position < RUBY_PACKED_POSITIONS ? 8 : RUBY_BLOCK_SIZE;
}

static inline __u64 ruby_rank(const __u64 *part, __u64 position)
{
	__u64 bit = (position - RUBY_PACKED_POSITIONS) % 512, word = bit / 64;

	if (position < RUBY_PACKED_POSITIONS)
		return part[0] >> position % 9 * 7 & 0x7f;
	return (__u32)part[0] + (word ? part[1] >> (word - 1) * 9 & 0x1ff : 0) +
	       (__u64)__builtin_popcountll(part[2 + word] << (63 - bit % 64));
}

/* The pc has moved past the instruction that is running. */
static inline __u64 ruby_position(__u64 pc, __u64 instructions)
{
	return pc > instructions ? (pc - instructions) / 8 - 1 : 0;
}
