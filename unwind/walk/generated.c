#include "unwind/walk/generated.h"

#include <string.h>

#include "unwind/image/lookup.h"

#define PAGE 4096
#define LONGEST_FUNCTION (128 << 10)
/* How many bytes on each side of an address are searched for an interpreter's dispatch. */
#define INTERPRETER_SEARCH 2048
#define LONGEST_PROLOGUE 32
/* In instructions. */
#define LONGEST_EPILOGUE 5
/* No instruction holds so many zeros in a row, but the headers between functions do. */
#define ZEROS_BETWEEN_FUNCTIONS 20

/* The code around `pc`, which is read backwards as it is needed. */
struct window {
	const struct unspool_space *space;
	uint64_t pc;
	/* The copy of the byte at `pc`, with `before` valid bytes below and `after` from it on. */
	uint8_t *here;
	size_t before;
	size_t after;
	/* How far before the pc find_prologue found one. */
	size_t prologue_back;
};

static size_t read_code(void *context, uint64_t address, void *buffer, size_t size)
{
	const struct unspool_space *space = context;
	const struct mapping *mapping = space_find(space, address);

	return mapping ? space_read_code(space, mapping, address, buffer, size) : 0;
}

/* Reads further back, to the previous page boundary. */
static bool extend(struct window *window)
{
	uint64_t end = window->pc - window->before;
	size_t size = (end - 1) % PAGE + 1;

	if (window->before + size > LONGEST_FUNCTION ||
	    read_code((void *)window->space, end - size, window->here - window->before - size,
		      size) != size)
		return false;
	window->before += size;
	return true;
}

/*
 * Checks a candidate prologue that ends `back` bytes before the pc. Decoding from there must land
 * exactly on the pc, and cross no zero fill or run of traps, which lie between functions. If the
 * rule's CFA is based on sp, it is adjusted for the registers that were pushed on the way.
 */
static bool leads_to_pc(const struct window *window, size_t back, struct rule *rule)
{
	const uint8_t *at = window->here - back, *end = window->here + window->after;
	struct instruction_info info;
	bool was_trap = false;
	int64_t pushed = 0;

	for (; at < window->here; at += info.length) {
		if (!window->space->arch->scan(at, (size_t)(end - at), 0, &info) ||
		    (info.is_padding && at[0] == 0) ||
		    (was_trap && info.flow == FLOW_TRAP && info.length == 1))
			return false;
		was_trap = info.flow == FLOW_TRAP;
		pushed = info.flow == FLOW_RETURN || was_trap ? 0 : MAX(pushed + info.pushes, 0);
	}
	if (rule->cfa.base == window->space->arch->sp)
		rule->cfa.offset += pushed * window->space->arch->word_size;
	return at == window->here;
}

/* Searches backwards from the pc for its function's prologue, and gives the rule at the pc. */
static bool find_prologue(struct window *window, bool is_return_address, struct rule *ret)
{
	const struct unspool_arch *arch = window->space->arch;
	struct prologue prologue;
	size_t zeros = 0;

	for (size_t back = 0;
	     zeros < ZEROS_BETWEEN_FUNCTIONS && (back <= window->before || extend(window));
	     back++) {
		const uint8_t *at = window->here - back;

		zeros = *at ? 0 : zeros + 1;
		if (!runtimes_match_prologue(arch, at, MIN(back + window->after, LONGEST_PROLOGUE),
					     &prologue))
			continue;
		window->prologue_back = back;
		/* The call that builds the frame has not returned, so there is no frame yet. */
		if (prologue.ends_in_call && back < prologue.length + is_return_address) {
			rule_init_entry(ret, arch);
			return true;
		}
		*ret = prologue.body;
		/* Only the frame pointer is pushed, so the stack pointer is what it will be. */
		if (back == 1 && arch->frame_pointer_prologue(at, back + window->after)) {
			ret->cfa.base = arch->sp;
			return true;
		}
		return prologue.length <= back && leads_to_pc(window, back - prologue.length, ret);
	}
	return false;
}

/*
 * Whether a return, or an indirect jump that may be a tail call, comes within a few instructions.
 * The frame may be partly gone then, so the body's rule cannot be trusted.
 */
static bool may_be_in_epilogue(const struct window *window, const struct rule *body)
{
	struct instruction_info info = { .flow = FLOW_NEXT };

	for (size_t count = 0, at = 0;
	     count < LONGEST_EPILOGUE && falls_through(&info) &&
	     window->space->arch->scan(window->here + at, window->after - at, 0, &info);
	     count++)
		at += info.length;
	return info.flow == FLOW_RETURN ||
	       (info.flow == FLOW_JUMP_INDIRECT && body->cfa.base == window->space->arch->fp);
}

static bool is_prologue(const struct unspool_arch *arch, const uint8_t *code, size_t size)
{
	struct prologue unused;

	return runtimes_match_prologue(arch, code, size, &unused);
}

struct site generated_site_by_following(struct site_finder *finder,
					const struct unspool_space *space, uint64_t pc,
					bool is_return_address)
{
	const struct unspool_arch *arch = space->arch;
	struct code_source code = { arch, NULL, read_code, (void *)space, is_prologue };
	struct rule rule;
	uint64_t end;

	if (finder->decoder && finder->decoder_arch != arch) {
		finder->decoder_arch->decoder_destroy(finder->decoder);
		finder->decoder = NULL;
	}
	if (!finder->decoder && arch->decoder_create)
		finder->decoder = arch->decoder_create();
	finder->decoder_arch = arch;
	code.decoder = finder->decoder;
	if (!code.decoder ||
	    !follow_to_return(&code, pc, is_return_address ? FOLLOW_AFTER_CALL : FOLLOW_INTERRUPTED,
			      &rule, &end))
		return (struct site){ 0 };
	return (struct site){ rule_set_intern(&finder->rules, &rule),
			      .evidence = (int32_t)(end - pc) };
}

/* If the accessor gives the function's bounds, its code is analysed as a temporary image. */
static const struct rule *rule_by_bounds(struct site_finder *finder,
					 const struct unspool_space *space, uint64_t address)
{
	struct unspool_procedure procedure = { .size = sizeof(procedure) };
	struct unspool_image *image = NULL;
	const struct rule *rule = NULL;
	struct unspool_range code;
	void *bytes;

	if (!space->options.find_procedure ||
	    !space->options.find_procedure(space->options.context, address, &procedure) ||
	    procedure.end - procedure.start - 1 >= LONGEST_FUNCTION)
		return NULL;
	code = (struct unspool_range){ procedure.start, procedure.end - procedure.start };
	code.bytes = bytes = malloc(code.size);
	if (bytes && read_code((void *)space, code.address, bytes, code.size) == code.size)
		image = image_without_file(space->arch, procedure.start, procedure.end, &code);
	if (image && (rule = image_rule(image, UNSPOOL_METHOD_PROLOGUE, address, true)))
		rule = rule_set_intern(&finder->rules, rule);
	unspool_image_unref(image);
	free(bytes);
	return rule;
}

/* False if the code around the pc is neither an interpreter nor the body after a prologue. */
static bool match_patterns(const struct site_query *query, struct site *ret)
{
	struct site_finder *finder = query->finder;
	struct window window = { query->space, query->pc };
	struct code_window near;
	struct rule rule;

	if (!finder->window && !(finder->window = malloc(LONGEST_FUNCTION + INTERPRETER_SEARCH)))
		return false;
	window.here = finder->window + LONGEST_FUNCTION;
	window.after = read_code((void *)query->space, query->pc, window.here, INTERPRETER_SEARCH);
	while (window.before < INTERPRETER_SEARCH && extend(&window))
		continue;
	near = (struct code_window){ window.here, MIN(window.before, INTERPRETER_SEARCH),
				     window.after };
	if (runtimes_match_interpreter(query, &near, false, ret))
		return true;
	if (!window.after || !find_prologue(&window, query->is_return_address, &rule) ||
	    (!query->is_return_address && may_be_in_epilogue(&window, &rule)))
		return false;
	ret->rule = rule_set_intern(&finder->rules, &rule);
	ret->evidence = -(int32_t)window.prologue_back;
	return true;
}

struct site generated_site(const struct site_query *query)
{
	const struct unspool_space *space = query->space;
	struct site site = { rule_by_bounds(query->finder, space,
					    query->pc - query->is_return_address) };

	if (!site.rule && !(space->arch->frame_pointer_prologue && match_patterns(query, &site)))
		site = generated_site_by_following(query->finder, space, query->pc,
						   query->is_return_address);
	return site;
}
