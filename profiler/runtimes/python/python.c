/*
 * Reads CPython's chain of frames. Where a run ends depends on the version:
 *
 *   to 3.10     after every frame
 *   3.11, 3.12  before the current frame of the next C frame. The run's own C frame is its anchor.
 *   from 3.13   at an entry frame, which lies on the C stack and is the anchor
 */
#include "profiler/runtimes/python/layout.h"
#include "profiler/runtimes/python/lines.h"
#include "profiler/runtimes/python/versions.h"
#include "profiler/runtimes/runtime.h"

#define FIRST_HIDDEN_OWNER 3
#define MAX_LINE_TABLE_SIZE (4 << 20)

static const struct python_layout *layout_of(const struct chain_plan *plan)
{
	return (const void *)plan->layout;
}

static uint64_t innermost_frame_now(const struct python_layout *layout, struct chain_memory *memory,
				    uint64_t state)
{
	uint64_t frame = memory_word_now(memory, state + layout->thread_frame);

	return layout->cframe_previous ? memory_word_now(memory, frame + layout->cframe_frame)
				       : frame;
}

static uint64_t find_root(const struct chain_plan *plan, const struct chain_thread *thread,
			  struct chain_memory *memory)
{
	const struct python_layout *layout = layout_of(plan);
	uint64_t next = memory_word_now(memory, layout->interpreters + plan->bias), state = 0,
		 root = 0;
	struct cycle_finder cycle = { 0 };

	for (size_t i = 0; thread->thread_pointer && (state || next) && i < PYTHON_MAX_THREADS;
	     i++) {
		if (has_cycled(&cycle, state ?: next))
			break;
		if (!state) {
			state = memory_word_now(memory, next + layout->interpreter_threads);
			next = memory_word_now(memory, next + layout->interpreter_next);
			continue;
		}
		if (memory_word_now(memory, state + layout->thread_id) == thread->thread_pointer) {
			root = state;
			if (innermost_frame_now(layout, memory, state))
				break;
		}
		state = memory_word_now(memory, state + layout->thread_next);
	}
	return root;
}

/* Appends nothing if it cannot be read. */
static void append_string(const struct chain_reading *reading, uint64_t string)
{
	const struct python_layout *layout = layout_of(reading->plan);
	uint8_t head[MAX_OBJECT_SIZE], text[MAX_NAME_BYTES];
	uint32_t state, width;
	size_t size;

	if (!memory_fetch_lasting(reading->memory, string, head, layout->string_ascii))
		return;
	state = int_at(head, layout->string_state) >> layout->string_state_shift;
	width = python_character_width(state);
	size = MIN(word_at(head, layout->object_length) * width, sizeof(text));
	if ((width != 1 && width != 2 && width != 4) ||
	    !memory_fetch_lasting(reading->memory, string + python_text_offset(layout, state), text,
				  size))
		return;
	if (python_text_offset(layout, state) == layout->string_ascii) {
		chain_append(reading->chain, (char *)text, size);
		return;
	}
	for (size_t at = 0; at < size; at += width) {
		gunichar character = 0;

		memcpy(&character, text + at, width);
		g_string_append_unichar(reading->chain->text,
					character && g_unichar_validate(character) ? character
										   : 0xfffd);
	}
}

/* The table is read in parts, of which the first is mostly enough. */
static uint32_t find_line(const struct chain_reading *reading, const uint8_t *code, int64_t offset)
{
	const struct python_layout *layout = layout_of(reading->plan);
	uint64_t table = word_at(code, layout->code_lines), size;
	uint32_t first_line = int_at(code, layout->code_first_line), line = first_line;
	uint8_t first_part[MAX_OBJECT_SIZE], *bytes = first_part;
	g_autofree uint8_t *whole = NULL;

	if (offset < 0)
		return first_line;
	if (!memory_fetch_lasting(reading->memory, table, first_part, layout->bytes_data) ||
	    (size = word_at(first_part, layout->object_length)) > MAX_LINE_TABLE_SIZE)
		return 0;
	if (size > sizeof(first_part))
		bytes = whole = g_malloc(size);
	for (size_t done = 0, part, next_try = 0; done < size;) {
		part = MIN(size - done, MAX_OBJECT_SIZE);
		if (!memory_fetch_lasting(reading->memory, table + layout->bytes_data + done,
					  bytes + done, part))
			return 0;
		done += part;
		if (done < size && done < next_try)
			continue;
		if (python_find_line(layout->minor, bytes, done, first_line, (uint64_t)offset,
				     &line))
			return line;
		next_try = 2 * done;
	}
	return layout->minor < 10 ? line : 0;
}

/* How many bytes into its code the frame is. It is below 0 before the first instruction. */
static bool find_offset(const struct chain_reading *reading, const uint8_t *frame,
			const uint8_t *code, int64_t *ret)
{
	const struct python_layout *layout = layout_of(reading->plan);
	uint64_t start = python_untag(word_at(frame, layout->frame_code)) + layout->code_size;
	uint64_t copy = layout->frame_copy ? int_at(frame, layout->frame_copy) : 0;

	if (layout->minor <= 10) {
		*ret = (int32_t)int_at(frame, layout->frame_position) *
		       (layout->minor == 10 ? 2L : 1L);
		return *ret >= -2;
	}
	if (copy)
		start = memory_word(reading->memory, word_at(code, layout->code_copies) +
							     PYTHON_FIRST_COPY + 8 * copy);
	*ret = (int64_t)(word_at(frame, layout->frame_position) - start);
	return *ret >= -2 && *ret / 2 <= (int64_t)word_at(code, layout->object_length);
}

static enum chain_fault add_frame(const struct chain_reading *reading, const uint8_t *frame)
{
	const struct python_layout *layout = layout_of(reading->plan);
	uint64_t address = python_untag(word_at(frame, layout->frame_code)), name, file;
	struct chain *chain = reading->chain;
	uint8_t code[MAX_OBJECT_SIZE];
	int64_t offset;
	uint32_t line;

	if (!memory_fetch(reading->memory, address, code, layout->code_size) ||
	    word_at(code, layout->object_type) != layout->code_type + reading->plan->bias ||
	    !find_offset(reading, frame, code, &offset))
		return CHAIN_TORN;
	name = word_at(code, layout->code_name);
	file = word_at(code, layout->code_file);
	append_string(reading, name);
	chain_end_name(chain);
	/* From 3.13, a call of a class has a frame of this name and file. Python hides it too. */
	if (name == file && strcmp(chain->text->str + chain->next_text, "__init__") == 0) {
		chain_discard_text(chain);
		return CHAIN_WHOLE;
	}
	append_string(reading, file);
	line = find_line(reading, code, offset);
	/* These members include the pointers to all three, and from 3.12 a serial number. */
	if (!memory_confirm(reading->memory, address + layout->code_first_line,
			    code + layout->code_first_line,
			    (size_t)layout->code_lines + 8 - layout->code_first_line)) {
		chain_discard_text(chain);
		chain_end_name(chain);
		line = 0;
	}
	return chain_add_frame(chain, line, 0) ? CHAIN_WHOLE : CHAIN_TOO_DEEP;
}

/* The C frame of the run being read, and that of the next run. */
struct cframes {
	uint64_t own;
	uint64_t outer;
	/* The first frame that belongs to `outer`. */
	uint64_t outer_frame;
};

/* Returns false if the outer one cannot be read. */
static bool step_cframes(const struct chain_reading *reading, struct cframes *cframes)
{
	const struct python_layout *layout = layout_of(reading->plan);
	uint8_t cframe[PYTHON_CFRAME_SIZE];

	cframes->own = cframes->outer;
	cframes->outer_frame = 0;
	if (!memory_fetch(reading->memory, cframes->own, cframe, sizeof(cframe)))
		return false;
	cframes->outer = word_at(cframe, layout->cframe_previous);
	if (cframes->outer && memory_fetch(reading->memory, cframes->outer, cframe, sizeof(cframe)))
		cframes->outer_frame = word_at(cframe, layout->cframe_frame);
	return true;
}

static enum chain_fault read_frames(const struct chain_reading *reading, uint64_t address,
				    struct cframes cframes)
{
	const struct python_layout *layout = layout_of(reading->plan);
	struct cycle_finder frames_met = { 0 }, cframes_met = { 0 };
	uint8_t frame[MAX_OBJECT_SIZE];
	enum chain_fault fault = CHAIN_WHOLE;

	while (!fault) {
		uint64_t previous;

		if (cframes.outer && address == cframes.outer_frame) {
			chain_end_run(reading->chain, cframes.own);
			if (has_cycled(&cframes_met, cframes.outer) ||
			    !step_cframes(reading, &cframes))
				return CHAIN_TORN;
			continue;
		}
		if (!address)
			return cframes.outer ? CHAIN_TORN : CHAIN_WHOLE;
		if (has_cycled(&frames_met, address) ||
		    !memory_fetch(reading->memory, address, frame, layout->frame_size))
			return CHAIN_TORN;
		previous = word_at(frame, layout->frame_previous);
		if (!layout->frame_owner || frame[layout->frame_owner] < FIRST_HIDDEN_OWNER)
			fault = add_frame(reading, frame);
		else if (layout->cframe_previous && previous != cframes.outer_frame)
			return CHAIN_TORN;
		/* From 3.15, the last frame belongs to the thread and not to a call. */
		else if (!layout->cframe_previous && (previous || layout->minor < 15))
			chain_end_run(reading->chain, address);
		if (layout->minor <= 10)
			chain_end_run(reading->chain, 0);
		address = previous;
	}
	return fault;
}

/* The evaluator links its C frame in some instructions before it fills it. */
static enum chain_fault read_runs(const struct chain_reading *reading, uint64_t first_cframe)
{
	struct cframes cframes = { .outer = first_cframe };
	uint8_t cframe[PYTHON_CFRAME_SIZE];
	enum chain_fault fault;
	uint64_t outer_frame;

	if (!memory_fetch(reading->memory, first_cframe, cframe, sizeof(cframe)) ||
	    !step_cframes(reading, &cframes))
		return CHAIN_TORN;
	fault = read_frames(reading, word_at(cframe, layout_of(reading->plan)->cframe_frame),
			    cframes);
	outer_frame = cframes.outer_frame;
	if (fault != CHAIN_TORN || memory_is_full(reading->memory) ||
	    !step_cframes(reading, &cframes))
		return fault;
	chain_empty(reading->chain);
	reading->chain->lacks_first_run = true;
	return read_frames(reading, outer_frame, cframes);
}

static enum chain_fault read_chain(const struct chain_reading *reading)
{
	const struct python_layout *layout = layout_of(reading->plan);
	uint64_t first;

	if (!memory_fetch(reading->memory, reading->root + layout->thread_frame, &first,
			  sizeof(first)))
		return CHAIN_NOT_COPIED;
	return layout->cframe_previous ? read_runs(reading, first)
				       : read_frames(reading, first, (struct cframes){ 0 });
}

static const struct interpreter python = {
	.kind = INTERPRETER_PYTHON,
	.name = "Python",
	.program = "python",
	.fiber_library = "/_greenlet.",
	.detect = python_detect,
	.find_root = find_root,
	.read_chain = read_chain,
};

const struct runtime python_runtime = { .interpreter = &python };
