#include "profiler/runtimes/chain.h"

#include "report/model/frames.h"

void chain_init(struct chain *chain)
{
	*chain = (struct chain){ g_array_new(false, false, sizeof(struct language_frame)),
				 g_string_new(NULL) };
}

void chain_clear(struct chain *chain)
{
	g_array_unref(chain->frames);
	g_string_free(chain->text, true);
}

void chain_empty(struct chain *chain)
{
	g_array_set_size(chain->frames, 0);
	*chain = (struct chain){ chain->frames, chain->text };
	chain_discard_text(chain);
}

void chain_append(struct chain *chain, const char *text, size_t size)
{
	g_string_append_len(chain->text, text, (gssize)strnlen(text, size));
}

void chain_end_name(struct chain *chain)
{
	if (chain->text->len == chain->next_text)
		g_string_append(chain->text, UNKNOWN_FUNCTION);
	g_string_append_c(chain->text, '\0');
}

void chain_discard_text(struct chain *chain)
{
	g_string_truncate(chain->text, chain->next_text);
}

bool chain_add_frame(struct chain *chain, uint32_t line, uint64_t native_function)
{
	struct language_frame frame = { .text_start = (uint32_t)chain->next_text,
					.line = line,
					.native_function = native_function };

	if (chain->frames->len == MAX_CHAIN_FRAMES)
		return false;
	chain->next_text = g_string_append_c(chain->text, '\0')->len;
	g_array_append_val(chain->frames, frame);
	return true;
}

void chain_end_run(struct chain *chain, uint64_t anchor)
{
	struct language_frame *last =
		chain->frames->len ? chain_frame(chain, chain->frames->len - 1) : NULL;

	if (last && !last->ends_run) {
		last->ends_run = true;
		last->anchor = anchor;
	} else {
		chain->empty_runs++;
	}
}

const char *chain_fault_text(enum chain_fault fault)
{
	static const char *const texts[CHAIN_FAULT_COUNT] = {
		[CHAIN_WHOLE] = "whole",
		[CHAIN_TORN] = LANGUAGE_FRAMES " torn",
		[CHAIN_TOO_DEEP] = LANGUAGE_FRAMES " too deep",
		[CHAIN_NOT_COPIED] = LANGUAGE_FRAMES " not copied",
		[CHAIN_IN_HEAP] = LANGUAGE_FRAMES " in the heap",
	};

	return texts[fault];
}
