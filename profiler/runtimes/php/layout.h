/*
 * Where PHP keeps what we read, as offsets. The BPF program shares this header.
 *
 *   executor_globals -> frame (zend_execute_data) -> function -> name, class, file
 *                         | previous              -> opline   -> line
 */
#pragma once

#include <linux/types.h>

#define PHP_FRAME_OPLINE 0
#define PHP_FRAME_FUNCTION 24
#define PHP_FRAME_FLAGS 40
#define PHP_FRAME_PREVIOUS 48
#define PHP_FRAME_SIZE 56
#define PHP_FUNCTION_NAME 8
#define PHP_FUNCTION_CLASS 16
#define PHP_CLASS_NAME 8
#define PHP_OPLINE_LINE 24
#define PHP_OPLINE_SIZE 32
#define PHP_STRING_LENGTH 16
#define PHP_STRING_TEXT 24

/* A function's first byte. */
enum php_function_type { PHP_INTERNAL_FUNCTION = 1, PHP_USER_FUNCTION = 2, PHP_EVAL_CODE = 4 };

struct php_layout {
	/* The ELF address of executor_globals.current_execute_data. */
	__u64 current_frame;
	/* An internal function's C function. It is the last member that we read of one. */
	__u16 function_handler;
	/* These are a user function's. The file is the last. */
	__u16 function_opline_count;
	__u16 function_oplines;
	__u16 function_file;
};
