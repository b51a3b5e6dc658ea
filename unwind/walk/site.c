#include "unwind/walk/site.h"

#include <inttypes.h>

#include "unwind/image/lookup.h"
#include "unwind/walk/generated.h"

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
		size = space_read_code(query->space, mapping, query->pc - code->before, code->bytes,
				       code->before + CODE_PEEK);
		if (size || !code->before || !mapping->image)
			break;
	}
	if (size < code->before)
		size = code->before = 0;
	code->after = size - code->before;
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
	return image_rule(query->mapping->image, method, address - query->mapping->bias,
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

static struct site site_by_method(const struct site_query *query)
{
	enum unspool_method method = query->finder->options.method;
	const struct mapping *mapping = query->mapping;
	const struct rule *rule;

	if (method == UNSPOOL_METHOD_FRAME_POINTER)
		return (struct site){ .rule = frame_pointer_rule(query) };
	rule = rule_in_image(query, method, query->pc - query->is_return_address);
	if (rule || method == UNSPOOL_METHOD_CFI)
		return (struct site){ .rule = rule };
	if (!mapping->image)
		return generated_site(query);
	return (struct site){ .rule = image_rule_by_following(mapping->image,
							      query->pc - mapping->bias,
							      query->is_return_address) };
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

static struct site return_site(const struct site_query *query, struct surroundings *code)
{
	const struct rule *trampoline;
	struct instruction_info call;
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
	if (!query->space->arch->ends_in_call(code->bytes, code->before, query->pc, &call))
		return site_without_call(query, code);
	site = site_by_method(query);
	site.callee = call.target;
	return site;
}

/* The uncached lookup. */
static struct site examine(const struct site_query *query, struct surroundings *code)
{
	const struct unspool_space *space = query->space;
	uint64_t since = space_logs(space, UNSPOOL_LOG_DEBUG) ? space_now() : 0;
	struct site site =
		query->is_return_address ? return_site(query, code) : interrupted_site(query, code);

	site.is_generated = !query->mapping->image;
	runtimes_examine(query, &site);
	query->finder->misses++;
	space_log(space, UNSPOOL_LOG_DEBUG, since, "the rule at %#" PRIx64 " is from: %s",
		  query->pc, rule_source_name(site.rule));
	space_enforce_budget(space, query->mapping->image);
	return site;
}

struct site site_find(struct site_finder *finder, const struct unspool_space *space, uint64_t pc,
		      bool is_return_address)
{
	/* Cursors with several methods share a finder. */
	uint64_t key = site_key(space, pc, is_return_address) +
		       ((uint64_t)finder->options.method << 60),
		 code_hash = 0;
	struct cached_site *cached =
		&finder->cache[key * HASH_MULTIPLIER >> (64 - SITE_CACHE_BITS)];
	bool is_cached = cached->key == key && !finder->options.no_profile_cache;
	struct site_query query = { finder, space, NULL, pc, is_return_address };
	struct surroundings code;

	if (!is_cached && space->options.is_special_frame &&
	    space->options.is_special_frame(space->options.context, pc))
		return (struct site){ .kind = SITE_SPECIAL };
	if (!is_cached || cached->site.is_generated) {
		/* A call may be the last instruction of a mapping, and a trampoline the first. */
		query.mapping = space_find(space, pc - is_return_address) ?: space_find(space, pc);
		if (!query.mapping)
			return (struct site){ .kind = SITE_UNMAPPED };
		if (!query.mapping->image) {
			read_surroundings(&query, &code);
			code_hash = hash_bytes(code.bytes, code.before + code.after);
		}
		if (!is_cached || cached->code_hash != code_hash) {
			*cached = (struct cached_site){ key, code_hash, examine(&query, &code) };
			return cached->site;
		}
	}
	finder->hits++;
	return cached->site;
}

void site_finder_clear(struct site_finder *finder)
{
	if (finder->decoder)
		finder->decoder_arch->decoder_destroy(finder->decoder);
	rule_set_clear(&finder->rules);
	free(finder->window);
}
