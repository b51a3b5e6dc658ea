/* Reads Ruby's control frames. A run ends at a frame that has the flag VM_FRAME_FLAG_FINISH. */
#include "profiler/runtimes/ruby/layout.h"
#include "profiler/runtimes/ruby/symbols.h"
#include "profiler/runtimes/runtime.h"

/* In an environment's flags. */
#define FINISH 0x20
#define IS_C_FRAME 0x80
#define MAGIC_MASK 0x7fff0001
#define MAGIC_C_METHOD 0x55550001
#define MAGIC_DUMMY 0x79990001
/* The low bits of a method's definition. 0 is a method that `def` made. */
#define DEFINITION_TYPE_MASK 0xf
#define RUBY_CLASS 0x02
#define RUBY_MODULE 0x03

static bool detect(struct elf_file *file, struct interpreter_build *build)
{
	static const struct {
		const char *version;
		struct ruby_layout layout;
	} known[] = {
		{ "3.1.", { 64, 40, 120, 16 } },
		{ "3.2.", { 64, 48, 112, 24 } },
		{ "3.3.", { 56, 48, 112, 24, 152, 128, 0x1000 } },
		{ "3.4.", { 56, 48, 112, 24, 152, 128, 0x2000 } },
	};
	uint64_t version = elf_file_symbol(file, "ruby_version");

	if (!version || !elf_file_symbol(file, "rb_cObject"))
		return false;
	elf_file_read(file, version, build->version, sizeof("3.1.10"));
	build->evaluator = elf_file_symbol(file, "vm_exec_core");
	build->problem = "is not a version from 3.1 to 3.4";
	for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
		if (g_str_has_prefix(build->version, known[i].version)) {
			memcpy(build->plan.layout, &known[i].layout, sizeof(known[i].layout));
			build->problem = NULL;
		}
	}
	return true;
}

static const struct ruby_layout *layout_of(const struct chain_plan *plan)
{
	return (const void *)plan->layout;
}

static bool is_context(const uint8_t *context)
{
	return ruby_is_context(word_at(context, RUBY_CONTEXT_STACK),
			       word_at(context, RUBY_CONTEXT_STACK_WORDS),
			       word_at(context, RUBY_CONTEXT_FRAME));
}

static uint64_t find_root(const struct chain_plan *plan, const struct chain_thread *thread,
			  struct chain_memory *memory)
{
	for (uint64_t i = 1; thread->thread_pointer && i <= RUBY_TLS_WORDS; i++) {
		uint64_t candidate = memory_word_now(memory, thread->thread_pointer - 8 * i);
		uint8_t context[RUBY_CONTEXT_SIZE];

		if (memory_read_now(memory, candidate, context, sizeof(context)) &&
		    is_context(context) &&
		    memory_word_now(memory, word_at(context, RUBY_CONTEXT_THREAD) +
						    layout_of(plan)->thread_context) == candidate)
			return candidate;
	}
	return 0;
}

/*
 * Gives "" on failure. The collector can move a string, so its head must have been copied. Its text
 * may lie in the binary.
 */
static void read_string(const struct chain_reading *reading, uint64_t string,
			char text[static MAX_NAME_BYTES + 1])
{
	const struct ruby_layout *layout = layout_of(reading->plan);
	uint8_t head[RUBY_OBJECT_SIZE];
	uint64_t flags, length;

	text[0] = '\0';
	if (!memory_fetch(reading->memory, string, head, sizeof(head)) ||
	    ((flags = word_at(head, 0)) & RUBY_TYPE_MASK) != RUBY_STRING)
		return;
	length = MIN(ruby_text_length(layout, flags, word_at(head, RUBY_STRING_LENGTH)),
		     MAX_NAME_BYTES);
	if (!memory_fetch_lasting(
		    reading->memory,
		    ruby_text_address(layout, string, flags, word_at(head, RUBY_STRING_POINTER)),
		    text, length) ||
	    !memory_confirm(reading->memory, string, head, sizeof(head)))
		length = 0;
	text[length] = '\0';
}

static uint64_t path_string(struct chain_memory *memory, uint64_t path)
{
	uint8_t head[RUBY_OBJECT_SIZE];

	if (!memory_fetch(memory, path, head, sizeof(head)) ||
	    (word_at(head, 0) & RUBY_TYPE_MASK) != RUBY_ARRAY)
		return path;
	return word_at(head, 0) & RUBY_EMBEDDING_FLAG
		       ? word_at(head, RUBY_ARRAY_EMBEDDED)
		       : memory_word(memory, word_at(head, RUBY_ARRAY_POINTER));
}

static bool fetch_internal(struct chain_memory *memory, uint64_t address, uint64_t type,
			   uint8_t *object, size_t size)
{
	return memory_fetch(memory, address, object, size) &&
	       (word_at(object, 0) & RUBY_INTERNAL_MASK) == type;
}

struct method {
	uint64_t owner;
	uint8_t definition[RUBY_OBJECT_SIZE];
};

/* A block's environment leads outwards to that of the method which it is written in. */
static bool find_method(struct chain_memory *memory, uint64_t address, struct method *ret)
{
	uint8_t environment[RUBY_ENVIRONMENT_SIZE], entry[RUBY_OBJECT_SIZE];

	for (int depth = 0;
	     depth < RUBY_MAX_BLOCK_DEPTH && memory_fetch(memory, address - RUBY_ENVIRONMENT_FLAGS,
							  environment, sizeof(environment));
	     depth++) {
		address = word_at(environment, RUBY_ENVIRONMENT_METHOD);
		if (fetch_internal(memory, address, RUBY_SVAR, entry, sizeof(entry)))
			address = word_at(entry, RUBY_SVAR_METHOD);
		if (fetch_internal(memory, address, RUBY_METHOD_ENTRY, entry, sizeof(entry))) {
			ret->owner = word_at(entry, RUBY_METHOD_OWNER);
			return memory_fetch(memory, word_at(entry, RUBY_METHOD_DEFINITION),
					    ret->definition, sizeof(ret->definition));
		}
		if (word_at(environment, RUBY_ENVIRONMENT_FLAGS) & RUBY_IS_LOCAL)
			break;
		address = word_at(environment, RUBY_ENVIRONMENT_OUTER) & ~UINT64_C(3);
	}
	return false;
}

static bool fetch_class(const struct chain_reading *reading, uint64_t address, uint8_t *class)
{
	size_t name = layout_of(reading->plan)->class_name;

	return name && memory_fetch(reading->memory, address, class, name + 8) &&
	       ((class[0] & RUBY_TYPE_MASK) == RUBY_CLASS ||
		(class[0] & RUBY_TYPE_MASK) == RUBY_MODULE);
}

/* "Class#", or "Class." for a singleton method. Nothing for Object, or a class with no name. */
static void append_owner(const struct chain_reading *reading, uint64_t owner)
{
	const struct ruby_layout *layout = layout_of(reading->plan);
	char name[MAX_NAME_BYTES + 1];
	uint8_t class[MAX_OBJECT_SIZE];
	bool is_singleton;

	if (!fetch_class(reading, owner, class))
		return;
	is_singleton = (class[0] & RUBY_TYPE_MASK) == RUBY_CLASS &&
		       word_at(class, 0) & layout->singleton_flag;
	if (is_singleton && !fetch_class(reading, word_at(class, layout->class_attached), class))
		return;
	read_string(reading, word_at(class, layout->class_name), name);
	if (name[0] && name[0] != '#' && (is_singleton || strcmp(name, "Object") != 0))
		g_string_append_c(g_string_append(reading->chain->text, name),
				  is_singleton ? '.' : '#');
}

static uint32_t find_line(struct chain_memory *memory, const uint8_t *lines, uint64_t position)
{
	__u64 part[RUBY_BLOCK_SIZE / 8], count = int_at(lines, RUBY_LINES_COUNT), rank = 1;
	uint32_t line;

	if (count > 1)
		rank = memory_fetch(memory,
				    word_at(lines, RUBY_LINES_INDEX) + ruby_index_part(position),
				    part, ruby_index_part_size(position))
			       ? ruby_rank(part, position)
			       : 0;
	return rank - 1 < count &&
			       memory_fetch(memory,
					    word_at(lines, 0) + (rank - 1) * RUBY_LINE_ENTRY_SIZE,
					    &line, sizeof(line)) &&
			       line <= INT32_MAX
		       ? line
		       : 0;
}

static enum chain_fault add_ruby_frame(const struct chain_reading *reading, const uint8_t *frame)
{
	size_t lines = layout_of(reading->plan)->body_lines;
	uint8_t iseq[RUBY_ISEQ_SIZE], body[MAX_OBJECT_SIZE];
	uint64_t pc = word_at(frame, RUBY_FRAME_PC), instructions;
	struct chain_memory *memory = reading->memory;
	struct chain *chain = reading->chain;
	char text[MAX_NAME_BYTES + 1];
	struct method method;
	const char *name;

	if (!fetch_internal(memory, word_at(frame, RUBY_FRAME_ISEQ), RUBY_ISEQ, iseq,
			    sizeof(iseq)) ||
	    !memory_fetch(memory, word_at(iseq, RUBY_ISEQ_BODY), body, lines + RUBY_LINES_SIZE))
		return CHAIN_TORN;
	instructions = word_at(body, RUBY_BODY_INSTRUCTIONS);
	if ((pc - instructions) / 8 > int_at(body, RUBY_BODY_LENGTH))
		return CHAIN_TORN;
	/* The code is direct-threaded: an instruction begins with an address in the evaluator. */
	chain->evaluator = chain->evaluator ?: memory_word(memory, instructions);
	read_string(reading, word_at(body, RUBY_BODY_LABEL), text);
	/* The class goes before the method's own name, as in "block in Cart#total". */
	name = strrchr(text, ' ') ? strrchr(text, ' ') + 1 : text;
	chain_append(chain, text, (size_t)(name - text));
	if (text[0] && find_method(memory, word_at(frame, RUBY_FRAME_ENVIRONMENT), &method) &&
	    !(method.definition[0] & DEFINITION_TYPE_MASK))
		append_owner(reading, method.owner);
	chain_append(chain, name, MAX_NAME_BYTES);
	chain_end_name(chain);
	read_string(reading, path_string(memory, word_at(body, RUBY_BODY_PATH)), text);
	chain_append(chain, text, MAX_NAME_BYTES);
	return chain_add_frame(chain,
			       find_line(memory, body + lines, ruby_position(pc, instructions)), 0)
		       ? CHAIN_WHOLE
		       : CHAIN_TOO_DEEP;
}

/* One whose name cannot be read is left out. The native stack has its C function. */
static enum chain_fault add_c_frame(const struct chain_reading *reading, const uint8_t *frame)
{
	struct method method;
	const char *name;

	if (!find_method(reading->memory, word_at(frame, RUBY_FRAME_ENVIRONMENT), &method))
		return CHAIN_WHOLE;
	append_owner(reading, method.owner);
	name = reading->notes
		       ? ruby_symbol_name(reading, word_at(method.definition, RUBY_DEFINITION_ID))
		       : NULL;
	if (!name) {
		chain_discard_text(reading->chain);
		return CHAIN_WHOLE;
	}
	chain_append(reading->chain, name, MAX_NAME_BYTES);
	chain_end_name(reading->chain);
	return chain_add_frame(reading->chain, 0,
			       word_at(method.definition, RUBY_DEFINITION_FUNCTION))
		       ? CHAIN_WHOLE
		       : CHAIN_TOO_DEEP;
}

static enum chain_fault add_frame(const struct chain_reading *reading, const uint8_t *frame)
{
	uint8_t environment[RUBY_ENVIRONMENT_SIZE];
	enum chain_fault fault;
	uint64_t flags;

	if (!memory_fetch(reading->memory,
			  word_at(frame, RUBY_FRAME_ENVIRONMENT) - RUBY_ENVIRONMENT_FLAGS,
			  environment, sizeof(environment)))
		return CHAIN_TORN;
	flags = word_at(environment, RUBY_ENVIRONMENT_FLAGS);
	if ((flags & MAGIC_MASK) == MAGIC_C_METHOD)
		return add_c_frame(reading, frame);
	/* An extension is loaded under a frame that has no pc, and runs nothing. */
	if (!word_at(frame, RUBY_FRAME_PC) || flags & IS_C_FRAME ||
	    (flags & MAGIC_MASK) == MAGIC_DUMMY)
		return CHAIN_WHOLE;
	fault = add_ruby_frame(reading, frame);
	if (!fault && flags & FINISH)
		chain_end_run(reading->chain, 0);
	return fault;
}

static enum chain_fault read_chain(const struct chain_reading *reading)
{
	uint8_t context[RUBY_CONTEXT_SIZE], frame[RUBY_FRAME_HEAD];
	enum chain_fault fault = CHAIN_WHOLE;
	uint64_t address, end;

	if (!memory_fetch(reading->memory, reading->root, context, sizeof(context)) ||
	    !is_context(context))
		return CHAIN_NOT_COPIED;
	address = word_at(context, RUBY_CONTEXT_FRAME);
	end = word_at(context, RUBY_CONTEXT_STACK) + 8 * word_at(context, RUBY_CONTEXT_STACK_WORDS);
	for (size_t links = 0; address < end && !fault;
	     address += layout_of(reading->plan)->frame_size) {
		if (++links > MAX_CHAIN_LINKS)
			return CHAIN_TOO_DEEP;
		if (!memory_fetch(reading->memory, address, frame, sizeof(frame)))
			return CHAIN_TORN;
		fault = add_frame(reading, frame);
	}
	return fault;
}

static const struct interpreter ruby = {
	.kind = INTERPRETER_RUBY,
	.name = "Ruby",
	.program = "ruby",
	.has_unstarted_runs = true,
	.detect = detect,
	.find_root = find_root,
	.read_chain = read_chain,
};

const struct runtime ruby_runtime = { .interpreter = &ruby };
