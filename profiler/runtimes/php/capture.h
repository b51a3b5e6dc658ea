/* For the BPF program: copies what php.c will read of a thread. */
#pragma once

#include "profiler/bpf/chain_copier.h"
#include "profiler/runtimes/php/layout.h"

VERIFIED_ONCE int php_take_string(struct chain_copier *copier, __u64 string)
{
	if (copier && is_new(copier, string) && take(copier, string, PHP_STRING_TEXT))
		take_text(copier, string + PHP_STRING_TEXT, taken_word(copier, PHP_STRING_LENGTH));
	return 0;
}

VERIFIED_ONCE int php_take_function(struct chain_copier *copier, __u64 function)
{
	const struct php_layout *layout;
	__u64 name, class;

	if (!copier || !is_new(copier, function))
		return 0;
	layout = (const void *)copier->plan.layout;
	if (!take(copier, function, layout->function_handler + 8))
		return 0;
	name = taken_word(copier, PHP_FUNCTION_NAME);
	class = taken_word(copier, PHP_FUNCTION_CLASS);
	if ((__u8)taken_int(copier, 0) != PHP_INTERNAL_FUNCTION &&
	    take(copier, function, layout->function_file + 8))
		php_take_string(copier, taken_word(copier, layout->function_file));
	php_take_string(copier, name);
	if (take(copier, class + PHP_CLASS_NAME, 8))
		php_take_string(copier, taken_word(copier, 0));
	return 0;
}

/* A bpf_loop callback: returning 1 ends the loop. */
static long php_take_frame(__u32 index __attribute__((unused)), struct chain_copier **context)
{
	struct chain_copier *copier = *context;
	__u64 function, opline;

	if (!take(copier, copier->at, PHP_FRAME_SIZE))
		return 1;
	copier->at = taken_word(copier, PHP_FRAME_PREVIOUS);
	function = taken_word(copier, PHP_FRAME_FUNCTION);
	opline = taken_word(copier, PHP_FRAME_OPLINE);
	php_take_function(copier, function);
	if (is_new(copier, opline + PHP_OPLINE_LINE))
		take(copier, opline + PHP_OPLINE_LINE, 4);
	return 0;
}

VERIFIED_ONCE int php_capture(struct chain_copier *copier)
{
	const struct php_layout *layout;

	if (!copier || copier->head.pid != copier->head.tid)
		return 0;
	layout = (const void *)copier->plan.layout;
	copier->root = layout->current_frame + copier->plan.bias;
	if (!take(copier, copier->root, 8))
		return 0;
	copier->at = taken_word(copier, 0);
#ifndef __aarch64__
	if (copier->at == copier->registers[PT_R14])
		take(copier, copier->registers[PT_R15] + PHP_OPLINE_LINE, 4);
#endif
	bpf_loop(MAX_CHAIN_LINKS, php_take_frame, &copier, 0);
	return 0;
}
