/* Interpreters' chains. The input is a small memory, in which every pointer leads somewhere. */
#include "profiler/runtimes/interpreters.h"
#include "profiler/runtimes/php/layout.h"
#include "profiler/runtimes/python/layout.h"
#include "profiler/runtimes/python/lines.h"
#include "profiler/runtimes/ruby/layout.h"
#include "tests/fuzz/fuzz.h"

#define PYTHON_COMMON                                                                          \
	.interpreter_threads = 8, .thread_next = 8, .thread_id = 16, .thread_frame = 24,       \
	.frame_previous = 8, .frame_position = 16, .frame_size = 32, .code_first_line = 24,    \
	.code_name = 32, .code_file = 40, .code_lines = 48, .code_size = 64, .object_type = 8, \
	.object_length = 16, .bytes_data = 24, .string_state = 24, .string_ascii = 32,         \
	.code_type = 8

struct memory {
	const uint8_t *bytes;
	size_t size;
};

static size_t read_around(void *context, uint64_t address, void *buffer, size_t size)
{
	const struct memory *memory = context;

	for (size_t i = 0; i < size; i++)
		((uint8_t *)buffer)[i] = memory->bytes[(address + i) % memory->size];
	return size;
}

static struct chain_plan plan_number(unsigned number)
{
	static const struct python_layout pythons[] = {
		{ PYTHON_COMMON, .minor = 8 },
		{ PYTHON_COMMON, .minor = 10 },
		{ PYTHON_COMMON, .minor = 12, .cframe_previous = 8, .frame_owner = 28 },
		{ PYTHON_COMMON, .minor = 14, .frame_owner = 28, .frame_copy = 24,
		  .code_copies = 56 },
	};
	struct chain_plan plan = { .kind = INTERPRETER_PYTHON, .bias = 8 };

	if (number < G_N_ELEMENTS(pythons)) {
		memcpy(plan.layout, &pythons[number], sizeof(*pythons));
	} else if (number == G_N_ELEMENTS(pythons)) {
		plan.kind = INTERPRETER_PHP;
		memcpy(plan.layout, &(struct php_layout){ 0, 24, 32, 40, 48 },
		       sizeof(struct php_layout));
	} else {
		plan.kind = INTERPRETER_RUBY;
		memcpy(plan.layout,
		       &(struct ruby_layout){ 56, 48, 112, 16 + number % 2 * 8, 32, 24, 0x1000 },
		       sizeof(struct ruby_layout));
	}
	return plan;
}

static void fuzz_chain(const uint8_t *bytes, size_t size)
{
	struct memory memory = { bytes, size };
	struct memory_reader target = { read_around, &memory };
	uint64_t registers[EVENT_REGISTERS] = { 0 };
	struct chain_reader reader;
	struct chain_plan plan;
	uint32_t line;

	if (size < 8)
		return;
	plan = plan_number(bytes[0] % 7);
	chain_reader_init(&reader);
	chain_reader_copy(&reader, &plan,
			  &(struct chain_thread){ 8 << 10, true, registers, 0xffff }, target);
	chain_memory_replay(reader.memory, bytes, size, target, target);
	memory_word(reader.memory, word_at(bytes, 0) & OBJECT_ADDRESS_MASK);
	chain_reader_clear(&reader);
	python_find_line(9 + bytes[0] % 3, bytes, size, 1, bytes[1] * 16UL, &line);
}

const struct fuzz_target chain_targets[] = { { "chain", fuzz_chain }, { NULL } };
