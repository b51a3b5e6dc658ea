/* Reads PHP's chain of frames. A run ends at a user function that has the flag ZEND_CALL_TOP. */
#include "profiler/runtimes/php/layout.h"
#include "profiler/runtimes/runtime.h"

#define CALL_TOP (1 << 17)
/* Builds by gcc keep the running frame and its opline in r14 and r15. */
#define FRAME_REGISTER 14
#define OPLINE_REGISTER 15
#define CURRENT_FRAME_IN_GLOBALS 488

static bool detect(struct elf_file *file, struct interpreter_build *build)
{
	static const struct {
		const char *version;
		struct php_layout layout;
	} known[] = {
		{ "8.2.", { 0, 72, 80, 88, 152 } },
		{ "8.3.", { 0, 72, 76, 80, 144 } },
		{ "8.4.", { 0, 88, 96, 104, 168 } },
	};
	uint64_t globals;

	if (!elf_file_symbol(file, "zend_execute_ex") ||
	    !(build->evaluator = elf_file_symbol(file, "execute_ex")))
		return false;
	globals = elf_file_symbol(file, "executor_globals");
	g_strlcpy(build->version,
		  elf_file_text_after(file, "X-Powered-By: PHP/") ?: "of no version",
		  sizeof(build->version));
	build->problem = "is not a version from 8.2 to 8.4";
	for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
		struct php_layout layout = known[i].layout;

		if (!g_str_has_prefix(build->version, known[i].version))
			continue;
		layout.current_frame = globals + CURRENT_FRAME_IN_GLOBALS;
		memcpy(build->plan.layout, &layout, sizeof(layout));
		build->problem = globals ? NULL : "is a thread-safe build (ZTS)";
	}
	return true;
}

static const struct php_layout *layout_of(const struct chain_plan *plan)
{
	return (const void *)plan->layout;
}

/* There is one chain for the whole process, which no other thread must be given. */
static uint64_t find_root(const struct chain_plan *plan, const struct chain_thread *thread,
			  struct chain_memory *memory G_GNUC_UNUSED)
{
	return thread->is_main ? layout_of(plan)->current_frame + plan->bias : 0;
}

static bool append_string(const struct chain_reading *reading, uint64_t string)
{
	uint8_t head[PHP_STRING_TEXT];
	char text[MAX_NAME_BYTES];
	size_t size;

	if (!memory_fetch_lasting(reading->memory, string, head, sizeof(head)))
		return false;
	size = MIN(word_at(head, PHP_STRING_LENGTH), sizeof(text));
	if (!memory_fetch_lasting(reading->memory, string + PHP_STRING_TEXT, text, size))
		return false;
	chain_append(reading->chain, text, size);
	return true;
}

/* "Class::method", "function", or "{main}" for the code of a file. */
static bool append_name(const struct chain_reading *reading, const uint8_t *function)
{
	uint64_t name = word_at(function, PHP_FUNCTION_NAME),
		 class = word_at(function, PHP_FUNCTION_CLASS), class_name;

	if (!name) {
		g_string_append(reading->chain->text, "{main}");
		return true;
	}
	if (class) {
		if (!memory_fetch_lasting(reading->memory, class + PHP_CLASS_NAME, &class_name,
					  8) ||
		    !append_string(reading, class_name))
			return false;
		g_string_append(reading->chain->text, "::");
	}
	return append_string(reading, name);
}

static uint32_t line_of(const struct chain_reading *reading, const uint8_t *function,
			uint64_t opline)
{
	const struct php_layout *layout = layout_of(reading->plan);
	uint64_t offset = opline - word_at(function, layout->function_oplines);
	uint32_t line;

	return offset % PHP_OPLINE_SIZE == 0 &&
			       offset / PHP_OPLINE_SIZE <
				       int_at(function, layout->function_opline_count) &&
			       memory_fetch_lasting(reading->memory, opline + PHP_OPLINE_LINE,
						    &line, sizeof(line))
		       ? line
		       : 0;
}

/* The opline in the running frame is stored only before something else might look at it. */
static uint32_t find_line(const struct chain_reading *reading, const uint8_t *function,
			  uint64_t address, const uint8_t *frame)
{
	const struct chain_thread *thread = reading->thread;
	uint32_t line = 0;

	if (!reading->chain->frames->len && thread->known_registers >> OPLINE_REGISTER & 1 &&
	    thread->registers[FRAME_REGISTER] == address)
		line = line_of(reading, function, thread->registers[OPLINE_REGISTER]);
	return line ?: line_of(reading, function, word_at(frame, PHP_FRAME_OPLINE));
}

static enum chain_fault add_frame(const struct chain_reading *reading, uint64_t address,
				  const uint8_t *frame, uint8_t *function)
{
	const struct php_layout *layout = layout_of(reading->plan);
	uint64_t function_address = word_at(frame, PHP_FRAME_FUNCTION);
	bool is_internal = function[0] == PHP_INTERNAL_FUNCTION;
	struct chain *chain = reading->chain;
	uint32_t line = 0;

	if (!is_internal && ((function[0] != PHP_USER_FUNCTION && function[0] != PHP_EVAL_CODE) ||
			     !memory_fetch(reading->memory, function_address, function,
					   layout->function_file + 8U)))
		return CHAIN_TORN;
	if (!append_name(reading, function))
		chain_discard_text(chain);
	chain_end_name(chain);
	if (!is_internal) {
		append_string(reading, word_at(function, layout->function_file));
		line = find_line(reading, function, address, frame);
	}
	if (!memory_confirm(reading->memory, function_address, function,
			    (is_internal ? layout->function_handler : layout->function_file) +
				    8U)) {
		chain_discard_text(chain);
		chain_end_name(chain);
		line = 0;
	}
	if (!chain_add_frame(chain, line,
			     is_internal ? word_at(function, layout->function_handler) : 0))
		return CHAIN_TOO_DEEP;
	if (!is_internal && int_at(frame, PHP_FRAME_FLAGS) & CALL_TOP)
		chain_end_run(chain, 0);
	return CHAIN_WHOLE;
}

static enum chain_fault read_chain(const struct chain_reading *reading)
{
	uint8_t frame[PHP_FRAME_SIZE], function[MAX_OBJECT_SIZE];
	enum chain_fault fault = CHAIN_WHOLE;
	uint64_t address;

	if (!memory_fetch(reading->memory, reading->root, &address, sizeof(address)))
		return CHAIN_NOT_COPIED;
	for (struct cycle_finder met = { 0 }; address && !fault;
	     address = word_at(frame, PHP_FRAME_PREVIOUS)) {
		if (has_cycled(&met, address) ||
		    !memory_fetch(reading->memory, address, frame, sizeof(frame)))
			return CHAIN_TORN;
		/* It stands for the generators that delegate to the running one. */
		if (!word_at(frame, PHP_FRAME_FUNCTION))
			continue;
		if (!memory_fetch(reading->memory, word_at(frame, PHP_FRAME_FUNCTION), function,
				  layout_of(reading->plan)->function_handler + 8U))
			return CHAIN_TORN;
		if (function[0] != PHP_INTERNAL_FUNCTION || word_at(function, PHP_FUNCTION_NAME))
			fault = add_frame(reading, address, frame, function);
		/* A fiber's first frame, where its native stack ends too, has no name or handler.
		 */
		else if (!word_at(function, layout_of(reading->plan)->function_handler))
			break;
	}
	return fault;
}

static const struct interpreter php = {
	.kind = INTERPRETER_PHP,
	.name = "PHP",
	.program = "php",
	.has_unstarted_runs = true,
	.detect = detect,
	.find_root = find_root,
	.read_chain = read_chain,
};

const struct runtime php_runtime = { .interpreter = &php };
