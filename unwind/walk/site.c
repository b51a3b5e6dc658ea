#include "unwind/walk/site.h"

#include <inttypes.h>

#include "unwind/profile/lookup.h"
#include "unwind/walk/generated.h"

#define LONGEST_THROW_ENDING 192

/* The code on both sides of an address. */
struct surroundings {
	uint8_t bytes[2 * CODE_PEEK];
	size_t before;
	size_t after;
};

struct query {
	struct site_finder *finder;
	const struct unspool_space *space;
	const struct mapping *mapping;
	uint64_t pc;
	bool is_return_address;
	struct surroundings code;
};

static void read_surroundings(struct query *query)
{
	const struct mapping *mapping = query->mapping;
	struct surroundings *code = &query->code;
	size_t size;

	/* A segment may begin inside its mapping. */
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

static const struct rule *rule_in_image(const struct query *query, enum unspool_method method,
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

/* The tables alone say where a chain of frame pointers ends. */
static const struct rule *frame_pointer_rule(const struct query *query)
{
	const struct rule *from_tables =
		rule_in_image(query, UNSPOOL_METHOD_CFI, query->pc - query->is_return_address);
	struct rule rule;

	if (from_tables && rule_is_root(from_tables))
		return from_tables;
	rule_init_frame_pointer(&rule, query->space->arch);
	return rule_set_intern(&query->finder->rules, &rule);
}

static const struct rule *find_rule(struct query *query)
{
	enum unspool_method method = query->finder->options.method;
	const struct mapping *mapping = query->mapping;
	const struct rule *rule;

	if (method == UNSPOOL_METHOD_FRAME_POINTER)
		return frame_pointer_rule(query);
	rule = rule_in_image(query, method, query->pc - query->is_return_address);
	if (rule || method == UNSPOOL_METHOD_CFI)
		return rule;
	if (!mapping->image)
		return generated_rule(query->finder, query->space, query->pc,
				      query->is_return_address);
	return image_rule_by_following(mapping->image, query->pc - mapping->bias,
				       query->is_return_address);
}

/* The rule of a signal trampoline that begins `back` bytes before the address, going by its code.
 */
static const struct rule *trampoline_rule(const struct query *query, size_t back)
{
	const struct surroundings *code = &query->code;
	struct rule rule;

	if (!query->space->arch->signal_trampoline ||
	    query->space->arch->signal_trampoline(code->bytes + code->before - back,
						  back + code->after, &rule) <= back)
		return NULL;
	return rule_set_intern(&query->finder->rules, &rule);
}

static struct site interrupted_site(struct query *query)
{
	struct site site = { .rule = find_rule(query) };
	const struct surroundings *code = &query->code;
	bool is_from_tables = site.rule && rule_is_from_tables(site.rule);
	const struct rule *trampoline = NULL;
	struct rule jump;

	if (is_from_tables && !(site.rule->flags & RULE_MAY_THROW))
		return site;
	if (query->mapping->image)
		read_surroundings(query);
	if (query->space->arch->enters_handler &&
	    query->space->arch->enters_handler(code->bytes, code->before + code->after,
					       code->before, &jump))
		return (struct site){ .rule = rule_set_intern(&query->finder->rules, &jump) };
	if (is_from_tables)
		return site;
	for (size_t back = 0; !trampoline && back <= MIN(query->code.before, 8); back++)
		trampoline = trampoline_rule(query, back);
	site.rule = trampoline ? trampoline : site.rule;
	return site;
}

static struct site planted_site(struct query *query)
{
	const struct mapping *mapping = query->mapping;
	const struct rule *rule = rule_in_image(query, UNSPOOL_METHOD_CFI, query->pc);
	const struct unspool_arch *arch = query->space->arch;
	struct rule resumed;

	if (!mapping->image && arch->interpreter &&
	    arch->interpreter(query->code.bytes + query->code.before, query->code.after, true,
			      &resumed))
		return (struct site){ .rule = rule_set_intern(&query->finder->rules, &resumed) };
	if (rule && (rule->flags & RULE_SIGNAL_FRAME))
		return (struct site){ .kind = SITE_TRAMPOLINE, .rule = rule };
	if ((rule && rule_is_root(rule)) ||
	    (mapping->image && image_never_returns(mapping->image, query->pc - mapping->bias)))
		return (struct site){ .kind = SITE_FIBER_END };
	return (struct site){ .kind = SITE_IMPOSSIBLE };
}

static struct site return_site(struct query *query)
{
	const struct surroundings *code = &query->code;
	const struct rule *trampoline;
	struct outline call;

	if (query->mapping->image)
		read_surroundings(query);
	if (code->before + code->after == 0)
		return (struct site){ .kind = SITE_UNCHECKED, .rule = find_rule(query) };
	trampoline = trampoline_rule(query, 0);
	if (trampoline)
		return (struct site){ .kind = SITE_TRAMPOLINE, .rule = trampoline };
	if (!query->space->arch->ends_in_call(code->bytes, code->before, query->pc, &call))
		return planted_site(query);
	return (struct site){ .rule = find_rule(query), .callee = call.target };
}

static bool is_throwing(const struct query *query, const struct rule *rule)
{
	uint8_t code[LONGEST_THROW_ENDING];

	if (!rule || !query->mapping->image || !query->space->arch->leads_to_handler ||
	    (rule->source != SOURCE_ANALYSIS && !(rule->flags & RULE_MAY_THROW)))
		return false;
	return query->space->arch->leads_to_handler(
		code, space_read_code(query->space, query->mapping, query->pc, code, sizeof(code)));
}

static struct site examine(struct query *query)
{
	const struct unspool_space *space = query->space;
	uint64_t since = space_logs(space, UNSPOOL_LOG_DEBUG) ? space_now() : 0;
	struct site site = query->is_return_address ? return_site(query) : interrupted_site(query);

	site.is_volatile = !query->mapping->image;
	site.is_throwing = is_throwing(query, site.rule);
	query->finder->misses++;
	space_log(space, UNSPOOL_LOG_DEBUG, since, "the rule at %#" PRIx64 " is from: %s",
		  query->pc, rule_source_name(site.rule));
	space_keep_budget(space, query->mapping->image);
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
	struct query query = { finder, space, NULL, pc, is_return_address, { .before = 0 } };

	if (!is_cached && space->options.is_special_frame &&
	    space->options.is_special_frame(space->options.context, pc))
		return (struct site){ .kind = SITE_SPECIAL };
	if (!is_cached || cached->site.is_volatile) {
		query.mapping = space_find(space, pc - is_return_address) ?: space_find(space, pc);
		if (!query.mapping)
			return (struct site){ .kind = SITE_UNMAPPED };
		if (!query.mapping->image) {
			read_surroundings(&query);
			code_hash =
				hash_bytes(query.code.bytes, query.code.before + query.code.after);
		}
		if (!is_cached || cached->code_hash != code_hash) {
			*cached = (struct cached_site){ key, code_hash, examine(&query) };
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
