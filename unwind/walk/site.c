#include "unwind/walk/site.h"

#include <inttypes.h>

#include "unwind/image/lookup.h"
#include "unwind/walk/generated.h"

/* The bytes of a call instruction on x86. */
#define SHORTEST_SLED 5

/* The code on both sides of an address. */
struct surroundings {
	uint8_t bytes[2 * CODE_PEEK];
	size_t before;
	size_t after;
};

static void read_surroundings(const struct site_query *query, struct surroundings *code)
{
	const struct mapping *mapping = query->mapping;
	size_t size;

	/* If a segment begins inside its mapping, fewer bytes can be read before the pc. */
	code->before = MIN(CODE_PEEK, query->pc - mapping->start);
	for (;; code->before--) {
		size = code_blocks_read(query->finder->blocks, query->space, mapping,
					query->pc - code->before, code->bytes,
					code->before + CODE_PEEK);
		if (size || !code->before || !mapping->image)
			break;
	}
	if (size < code->before)
		size = code->before = 0;
	code->after = size - code->before;
}

static size_t read_image_code(void *context, uint64_t address, void *buffer, size_t size)
{
	const struct site_query *query = context;

	return code_blocks_read(query->finder->blocks, query->space, query->mapping,
				address + query->mapping->bias, buffer, size);
}

/* From a table that was added to the space, or else from the mapping's image. */
static const struct rule *rule_in_image(const struct site_query *query, enum unspool_method method,
					uint64_t address)
{
	struct unspool_image *table = space_find_table(query->space, address);
	const struct rule *rule =
		table ? image_rule(table, UNSPOOL_METHOD_CFI, address, true) : NULL;

	if (rule || !query->mapping->image)
		return rule;
	if (query->scratch && method == UNSPOOL_METHOD_AUTO &&
	    image_rule_from_header(query->mapping->image, address - query->mapping->bias,
				   address != query->pc, read_image_code, (void *)query,
				   query->scratch))
		return query->scratch;
	return (address == query->pc ? image_rule : image_rule_at_call)(
		query->mapping->image, method, address - query->mapping->bias,
		!query->finder->options.no_profile_cache);
}

/* A chain of frame pointers has no reliable end, so the root is still taken from the tables. */
static const struct rule *frame_pointer_rule(const struct site_query *query)
{
	const struct rule *from_tables =
		rule_in_image(query, UNSPOOL_METHOD_CFI, query->pc - query->is_return_address);
	struct rule rule;

	if (from_tables && rule_is_root(from_tables))
		return from_tables;
	rule_init_frame_pointer(&rule, query->space->arch);
	return rule_set_intern(&query->finder->rules, &rule);
}

/*
 * Where the architecture's code is not analysed, nothing has checked its tables outside calls, and
 * they seldom describe epilogues.
 */
static const struct rule *check_by_epilogue(const struct site_query *query, const struct rule *rule)
{
	const struct rule *at_calls = rule && (rule->flags & RULE_ONLY_AT_CALLS) ? rule : NULL;
	const struct rule *followed;

	if (query->finder->options.method == UNSPOOL_METHOD_PROLOGUE) {
		rule = rule_in_image(query, UNSPOOL_METHOD_CFI,
				     query->pc - query->is_return_address);
		rule = rule && rule_is_root(rule) ? rule : NULL;
	}
	if (rule &&
	    (query->is_return_address || rule_is_root(rule) || (rule->flags & RULE_SIGNAL_FRAME)))
		return rule;
	if (query->finder->options.method == UNSPOOL_METHOD_CFI && !at_calls)
		return rule;
	followed = image_rule_from_epilogue(query->mapping->image, query->pc - query->mapping->bias,
					    query->is_return_address, at_calls);
	return followed || at_calls ? followed : rule;
}

static struct site site_by_method(const struct site_query *query)
{
	enum unspool_method method = query->finder->options.method;
	const struct mapping *mapping = query->mapping;
	enum follow_start start = query->is_return_address ? FOLLOW_AFTER_CALL : FOLLOW_INTERRUPTED;
	const struct rule *rule;

	if (method == UNSPOOL_METHOD_FRAME_POINTER)
		return (struct site){ .rule = frame_pointer_rule(query) };
	rule = rule_in_image(query, method, query->pc - query->is_return_address);
	if (mapping->image && !query->space->arch->decode)
		return (struct site){ .rule = check_by_epilogue(query, rule) };
	/* Halfway through a switch of context, the frames that count are those being resumed. */
	if (rule && rule->source == SOURCE_ANALYSIS && (rule->flags & RULE_OTHER_STACK) &&
	    !query->is_return_address)
		start = FOLLOW_AFTER_SWITCH;
	else if (rule || method == UNSPOOL_METHOD_CFI)
		return (struct site){ .rule = rule };
	if (!mapping->image)
		return generated_site(query);
	return (struct site){ .rule = image_rule_by_following(mapping->image,
							      query->pc - mapping->bias, start) };
}

/* The rule of a signal trampoline whose code begins `back` bytes before the pc, or NULL. */
static const struct rule *trampoline_rule(const struct site_query *query,
					  const struct surroundings *code, size_t back)
{
	const struct unspool_arch *arch = query->space->arch;
	struct rule rule;

	if (!arch->signal_trampoline || arch->signal_trampoline(code->bytes + code->before - back,
								back + code->after, &rule) <= back)
		return NULL;
	return rule_set_intern(&query->finder->rules, &rule);
}

/* In the next three, site_find has already filled in `code` if the mapping has no image. */

static struct site interrupted_site(const struct site_query *query, struct surroundings *code)
{
	struct site site = site_by_method(query);
	const struct rule *trampoline = NULL;

	if (site.rule && rule_is_from_tables(site.rule))
		return site;
	if (query->mapping->image)
		read_surroundings(query, code);
	/* The pc may be partway through a signal trampoline that has no CFI. */
	for (size_t back = 0; !trampoline && back <= MIN(code->before, 8); back++)
		trampoline = trampoline_rule(query, code, back);
	return trampoline ? (struct site){ .rule = trampoline } : site;
}

/*
 * A return address that follows no call is false, unless an interpreter, the kernel or a fiber
 * library is known to have put it on the stack.
 */
static struct site site_without_call(const struct site_query *query,
				     const struct surroundings *code)
{
	const struct mapping *mapping = query->mapping;
	const struct rule *rule = rule_in_image(query, UNSPOOL_METHOD_CFI, query->pc);
	struct code_window window = { code->bytes + code->before, code->before, code->after };
	struct site site;

	if (!mapping->image && runtimes_match_interpreter(query, &window, true, &site))
		return site;
	if (rule && (rule->flags & RULE_SIGNAL_FRAME))
		return (struct site){ .kind = SITE_TRAMPOLINE, .rule = rule };
	if ((rule && rule_is_root(rule)) ||
	    (mapping->image && image_never_returns(mapping->image, query->pc - mapping->bias)))
		return (struct site){ .kind = SITE_FIBER_END };
	return (struct site){ .kind = SITE_IMPOSSIBLE };
}

/*
 * Whether the `size` bytes from a function's start up to the pc end in room for a call, with at
 * most one other instruction before that: an endbr64, or XRay's jump over the nops.
 */
static bool is_entry_sled(const struct unspool_arch *arch, const uint8_t *code, size_t size)
{
	struct instruction_info info;
	size_t nops = 0, at = 0;

	for (; at < size && arch->scan(code + at, size - at, 0, &info); at += info.length) {
		bool is_nop = info.is_padding && info.flow == FLOW_NEXT && code[at];

		if (!is_nop && at)
			return false;
		nops += is_nop ? info.length : 0;
	}
	return at == size && nops >= SHORTEST_SLED;
}

/*
 * Tracers and live patches write calls into a file's code at run time, over nops that the compiler
 * left. The target's memory shows such a call. If it cannot be read, or the patch is gone again,
 * the nops at a function's entry are still a place for one.
 */
static bool follows_patched_call(const struct site_query *query, const struct surroundings *code,
				 struct instruction_info *ret)
{
	const struct unspool_space *space = query->space;
	uint64_t address = query->pc - query->mapping->bias;
	struct unspool_function function = { .size = sizeof(function) };
	uint8_t live[CODE_PEEK];
	size_t offset;

	if (!query->mapping->image)
		return false;
	if (space->options.read_code &&
	    space->options.read_code(space->options.context, query->pc - code->before, live,
				     code->before) == code->before &&
	    space->arch->ends_in_call(live, code->before, query->pc, ret))
		return true;
	ret->target = 0;
	if (unspool_image_function(query->mapping->image, address, &function))
		return false;
	offset = address - function.start;
	return offset <= code->before &&
	       is_entry_sled(space->arch, code->bytes + code->before - offset, offset);
}

static struct site return_site(const struct site_query *query, struct surroundings *code)
{
	const struct rule *trampoline;
	struct instruction_info call;
	bool is_patched;
	struct site site;

	if (query->mapping->image)
		read_surroundings(query, code);
	if (code->before + code->after == 0) {
		site = site_by_method(query);
		site.kind = SITE_UNCHECKED;
		return site;
	}
	trampoline = trampoline_rule(query, code, 0);
	if (trampoline)
		return (struct site){ .kind = SITE_TRAMPOLINE, .rule = trampoline };
	is_patched = !query->space->arch->ends_in_call(code->bytes, code->before, query->pc, &call);
	if (is_patched && !follows_patched_call(query, code, &call))
		return site_without_call(query, code);
	site = site_by_method(query);
	site.callee = call.target;
	site.is_patched = is_patched;
	return site;
}

static enum unspool_code classify(const struct site_query *query)
{
	const struct unspool_space_options *options = &query->space->options;

	return options->classify_code
		       ? options->classify_code(options->context, query->pc,
						query->is_return_address, !query->mapping->image)
		       : UNSPOOL_CODE_NATIVE;
}

/* A virtual machine's built-in routines are in its image, but they have no unwind tables. */
static bool is_labelled_in_image(const struct site_query *query, const struct site *site)
{
	return !(site->rule && rule_is_from_tables(site->rule)) &&
	       classify(query) == UNSPOOL_CODE_LABELLED &&
	       !rule_in_image(query, UNSPOOL_METHOD_CFI, query->pc - query->is_return_address);
}

/* The uncached lookup. */
static struct site examine(const struct site_query *query, struct surroundings *code)
{
	const struct unspool_space *space = query->space;
	uint64_t since = space_logs(space, UNSPOOL_LOG_DEBUG) ? space_now() : 0;
	struct site site =
		query->is_return_address ? return_site(query, code) : interrupted_site(query, code);

	site.is_generated = !query->mapping->image;
	if (!site.is_generated && is_labelled_in_image(query, &site))
		site.code = UNSPOOL_CODE_LABELLED;
	runtimes_examine(query, &site);
	query->finder->misses++;
	space_log(space, UNSPOOL_LOG_DEBUG, since, "the rule at %#" PRIx64 " is from: %s",
		  query->pc, rule_source_name(site.rule));
	space_enforce_budget(space, query->mapping->image);
	return site;
}

/* `code` is that around the pc. */
static uint64_t hash_code(const struct site_query *query, const struct surroundings *code,
			  const struct site *site)
{
	uint64_t hash = hash_bytes(code->bytes, code->before + code->after);
	struct site_query there = *query;
	struct surroundings evidence;

	there.pc += (uint64_t)site->evidence;
	if (!site->evidence ||
	    there.pc - query->mapping->start >= query->mapping->end - query->mapping->start)
		return hash;
	read_surroundings(&there, &evidence);
	return hash * HASH_MULTIPLIER +
	       hash_bytes(evidence.bytes, evidence.before + evidence.after);
}

static struct cached_site *slot_for(struct site_finder *finder, const struct unspool_space *space,
				    uint64_t pc, bool is_return_address, uint64_t *key_ret)
{
	/* Cursors with several methods share a finder. */
	*key_ret =
		site_key(space, pc, is_return_address) + ((uint64_t)finder->options.method << 60);
	return &finder->cache[*key_ret * HASH_MULTIPLIER >> (64 - SITE_CACHE_BITS)];
}

/* Finds the query's mapping. False, with the site, if there is no code to examine. */
static bool begin_query(struct site_query *query, struct site *ret)
{
	const struct unspool_space *space = query->space;
	uint64_t pc = query->pc;

	*ret = (struct site){ .kind = SITE_SPECIAL };
	if (space->options.is_special_frame &&
	    space->options.is_special_frame(space->options.context, pc))
		return false;
	ret->kind = SITE_UNMAPPED;
	/* A call may be the last instruction of a mapping, and a trampoline the first. */
	query->mapping = space_find(space, pc - query->is_return_address) ?: space_find(space, pc);
	return query->mapping;
}

/* Examines the site, unless it is in the cache and its code is still the same. */
static struct site find_and_cache(struct site_query *query, enum unspool_code generated_code)
{
	struct site_finder *finder = query->finder;
	struct surroundings code = { .before = 0 };
	uint64_t key;
	struct cached_site *cached =
		slot_for(finder, query->space, query->pc, query->is_return_address, &key);
	struct site site;

	if (!query->mapping->image) {
		read_surroundings(query, &code);
		if (cached->key == key && !finder->options.no_profile_cache &&
		    cached->code_hash == hash_code(query, &code, &cached->site)) {
			cached->checked_in = finder->call;
			cached->site.code = generated_code;
			finder->hits++;
			return cached->site;
		}
	}
	site = examine(query, &code);
	if (site.is_generated)
		site.code = generated_code;
	if (site.rule && site.rule == query->scratch &&
	    !(site.rule = rule_set_intern(&finder->rules, site.rule)))
		site.leave = NULL;
	*cached = (struct cached_site){ key, site.is_generated ? hash_code(query, &code, &site) : 0,
					finder->call, site };
	return site;
}

static struct site find_in_generated_code(struct site_query *query)
{
	enum unspool_method method = query->finder->options.method;
	enum unspool_code code = classify(query);
	struct site site = { .kind = SITE_IMPOSSIBLE, .is_generated = true };

	if (code == UNSPOOL_CODE_NO_RETURN && query->is_return_address)
		return site;
	if (code == UNSPOOL_CODE_MANAGED &&
	    (method == UNSPOOL_METHOD_AUTO || method == UNSPOOL_METHOD_PROLOGUE))
		return (struct site){ .is_generated = true, .code = UNSPOOL_CODE_MANAGED };
	return find_and_cache(query, code ? UNSPOOL_CODE_LABELLED : UNSPOOL_CODE_NATIVE);
}

struct site site_find(struct site_finder *finder, const struct unspool_space *space, uint64_t pc,
		      bool is_return_address)
{
	uint64_t key;
	const struct cached_site *cached = slot_for(finder, space, pc, is_return_address, &key);
	struct rule scratch;
	struct site_query query = {
		finder, space, NULL, pc, is_return_address, finder->blocks ? &scratch : NULL
	};
	struct site site;

	if (cached->key == key && !finder->options.no_profile_cache &&
	    (!cached->site.is_generated || (finder->call && cached->checked_in == finder->call))) {
		finder->hits++;
		return cached->site;
	}
	if (!begin_query(&query, &site))
		return site;
	return query.mapping->image ? find_and_cache(&query, UNSPOOL_CODE_NATIVE)
				    : find_in_generated_code(&query);
}

struct site site_find_in_image(struct site_finder *finder, const struct unspool_space *space,
			       uint64_t pc, bool is_return_address, struct rule *scratch)
{
	struct site_query query = { finder, space, NULL, pc, is_return_address, scratch };
	struct surroundings code = { .before = 0 };
	struct site site;

	if (!begin_query(&query, &site))
		return site;
	return query.mapping->image ? examine(&query, &code)
				    : (struct site){ .is_generated = true };
}

bool site_finder_verify(struct site_finder *finder)
{
	if (!finder->blocks || code_blocks_verify(finder->blocks))
		return true;
	memset(finder->cache, 0, sizeof(finder->cache));
	return false;
}

void site_finder_clear(struct site_finder *finder)
{
	if (finder->decoder)
		finder->decoder_arch->decoder_destroy(finder->decoder);
	rule_set_clear(&finder->rules);
	free(finder->window);
	free(finder->blocks);
}
