#include "unwind/image/lookup.h"

#include "unwind/sources/analysis/spot_check.h"
#include "unwind/sources/cfi/program.h"

#define MAX_RULE_TEXT 1024

/*
 * The index's entry for the address, which is built and added if it is missing. The caller holds
 * the lock. NULL if memory ran out.
 */
static const struct index_entry *publish(struct unspool_image *image, enum rule_source source,
					 uint64_t address)
{
	const struct index_entry *entry = profile_index_find(&image->profiles, source, address);
	struct span span = SPAN_ALL;
	struct profile *profile;

	if (entry || !source_build_profile(&image->sources, source, address, &span, &profile))
		return entry;
	return profile_index_add(&image->profiles, source, address, span, profile);
}

static struct found_row row_from_source(struct unspool_image *image, enum rule_source source,
					uint64_t address, bool use_cache)
{
	struct found_row row = { .end = UINT64_MAX };
	const struct index_entry *entry;
	struct span span = SPAN_ALL;
	struct profile *profile;

	if (use_cache && profile_index_row(&image->profiles, source, address, &row))
		return row;
	pthread_mutex_lock(&image->lock);
	if (!use_cache) {
		source_build_profile(&image->sources, source, address, &span, &profile);
		row = row_in_profile(profile, span, address);
		free(profile);
	} else if ((entry = publish(image, source, address))) {
		row = row_in_profile(entry->profile, entry->span, address);
	}
	pthread_mutex_unlock(&image->lock);
	return row;
}

/*
 * Go's table marks a whole function as switching stacks. Where analysis still knows the depth, the
 * switch has not happened, and its ordinary rule applies. The same goes for a root.
 */
static void refine_other_stack(struct unspool_image *image, uint64_t address, bool use_cache,
			       struct found_row *row)
{
	struct found_row analysed = row_from_source(image, SOURCE_ANALYSIS, address, use_cache);

	row->end = MIN(row->end, analysed.end);
	if (analysed.rule && (analysed.rule->depth || rule_is_root(analysed.rule) ||
			      (analysed.rule->cfa.kind == PLACE_REGISTER &&
			       analysed.rule->cfa.base == image->object.arch->sp)))
		row->rule = analysed.rule;
}

/*
 * The first rule that a source before `end` has. The row ends where any source that was asked may
 * change its answer.
 */
static struct found_row first_row(struct unspool_image *image, enum rule_source end,
				  uint64_t address, bool use_cache)
{
	struct found_row row = { .end = UINT64_MAX };

	for (enum rule_source source = 0; source < end && !row.rule; source++) {
		struct found_row next = row_from_source(image, source, address, use_cache);

		row.rule = next.rule;
		row.end = MIN(row.end, next.end);
	}
	if (row.rule && (row.rule->flags & RULE_OTHER_STACK))
		refine_other_stack(image, address, use_cache, &row);
	return row;
}

static void apply_audit(struct unspool_image *image, uint64_t address, bool use_cache,
			struct found_row *row)
{
	struct found_row audited;

	if (!row->rule || !rule_is_from_cfi(row->rule) || rule_is_root(row->rule))
		return;
	audited = row_from_source(image, SOURCE_AUDIT, address, use_cache);
	row->rule = audited.has_profile ? audited.rule : row->rule;
	row->end = MIN(row->end, audited.end);
}

static bool is_same_place(const struct place *a, const struct place *b)
{
	return a && b ? a->kind == b->kind && a->base == b->base && a->offset == b->offset : a == b;
}

static bool has_same_frame(const struct rule *table, const struct rule *analysed,
			   const struct unspool_arch *arch)
{
	bool is_same = is_same_place(&table->cfa, &analysed->cfa) &&
		       is_same_place(&table->return_address, &analysed->return_address);

	for (uint64_t left = arch->callee_saved; left; left &= left - 1) {
		uint8_t number = (uint8_t)__builtin_ctzll(left);

		is_same &= is_same_place(rule_find(table, number), rule_find(analysed, number));
	}
	return is_same;
}

/* Keeps a rule that holds only at calls where analysis shows that the frame is complete. */
static void limit_to_body(struct unspool_image *image, uint64_t address, bool use_cache,
			  struct found_row *row)
{
	const struct unspool_arch *arch = image->object.arch;
	struct found_row analysed;

	if (!row->rule || !(row->rule->flags & RULE_ONLY_AT_CALLS) || !arch->decode)
		return;
	analysed = row_from_source(image, SOURCE_ANALYSIS, address, use_cache);
	row->end = MIN(row->end, analysed.end);
	if (!analysed.rule || !has_same_frame(row->rule, analysed.rule, arch))
		row->rule = analysed.rule;
}

struct found_row image_row(struct unspool_image *image, enum unspool_method method,
			   uint64_t address, bool use_cache)
{
	struct found_row row;

	switch (method) {
	case UNSPOOL_METHOD_FRAME_POINTER:
		return (struct found_row){ &image->frame_pointer_rule, UINT64_MAX };
	case UNSPOOL_METHOD_CFI:
		row = first_row(image, SOURCE_ANALYSIS, address, use_cache);
		limit_to_body(image, address, use_cache, &row);
		return row;
	case UNSPOOL_METHOD_PROLOGUE:
		row = row_from_source(image, SOURCE_ANALYSIS, address, use_cache);
		if (!row.is_signal_trampoline)
			return row;
		break;
	default:
		break;
	}
	row = first_row(image, SOURCE_ANALYSIS + 1, address, use_cache);
	if (method == UNSPOOL_METHOD_AUTO)
		apply_audit(image, address, use_cache, &row);
	limit_to_body(image, address, use_cache, &row);
	return row;
}

const struct rule *image_rule_at_call(struct unspool_image *image, enum unspool_method method,
				      uint64_t address, bool use_cache)
{
	const struct unspool_arch *arch = image->object.arch;
	struct found_row row;

	if (method == UNSPOOL_METHOD_CFI)
		return first_row(image, SOURCE_ANALYSIS, address, use_cache).rule;
	if (method != UNSPOOL_METHOD_AUTO)
		return image_rule(image, method, address, use_cache);
	row = first_row(image, SOURCE_ANALYSIS + 1, address, use_cache);
	if (row.rule && !is_sound_at_call(row.rule, arch))
		apply_audit(image, address, use_cache, &row);
	return row.rule;
}

static const struct cfi_header *header_of(struct unspool_image *image)
{
	if (!image->has_header) {
		pthread_mutex_lock(&image->lock);
		if (!image->has_header)
			cfi_header_open(&image->header, &image->object);
		image->has_header = true;
		pthread_mutex_unlock(&image->lock);
	}
	return &image->header;
}

bool image_rule_from_header(struct unspool_image *image, uint64_t address, bool is_call,
			    unspool_read_function *read, void *context, struct rule *ret)
{
	struct fde fde;
	struct cfi_spot spot = { &fde, address, ret };

	if (image->object.is_loaded || !cfi_header_find(header_of(image), address, &fde) ||
	    !cfi_rule_at(&fde, address, ret, &spot.row_end) || rule_has_expression(ret))
		return false;
	return rule_is_root(ret) || (is_call ? is_sound_at_call(ret, image->object.arch)
					     : spot_check(&spot, read, context));
}

const struct profile *image_analysed_profile(struct unspool_image *image, uint64_t address)
{
	const struct index_entry *entry = publish(image, SOURCE_ANALYSIS, address);

	return entry ? entry->profile : NULL;
}

static size_t read_code(void *object, uint64_t address, void *buffer, size_t size)
{
	return object_code_section(object, address) ? object_copy(object, address, buffer, size)
						    : 0;
}

const struct rule *image_rule_by_following(struct unspool_image *image, uint64_t address,
					   enum follow_start start)
{
	bool is_after_call = start == FOLLOW_AFTER_CALL;
	struct analyser *analyser = &image->sources.analyser;
	struct code_source code = { image->object.arch, NULL, read_code, &image->object };
	const struct rule *interned = NULL;
	struct code_range range;
	struct rule rule;

	pthread_mutex_lock(&image->lock);
	code.decoder = analyser_decoder(analyser);
	/* A call that ends its function never returns: what follows it is another function. */
	if (code.decoder && find_code_range(analyser, address - is_after_call, &range) &&
	    address < range.end && follow_to_return(&code, address, start, &rule, NULL))
		interned = rule_set_intern(&image->sources.rules, &rule);
	pthread_mutex_unlock(&image->lock);
	return interned;
}

/* The search for an epilogue reads thousands of instructions, so it keeps what it has read. */
static size_t load_code(void *object, uint64_t address, void *buffer, size_t size)
{
	const uint8_t *code =
		object_code_section(object, address) ? object_load(object, address, &size) : NULL;

	if (!code)
		return 0;
	memcpy(buffer, code, size);
	return size;
}

const struct rule *image_rule_from_epilogue(struct unspool_image *image, uint64_t address,
					    bool is_return_address, const struct rule *at_calls)
{
	struct object *object = &image->object;
	struct epilogue_query query = {
		load_code,	     object, address, is_return_address, .mode = MODE_UNKNOWN,
		.at_calls = at_calls
	};
	const struct code_section *section = object_code_section(object, address);
	const struct rule *interned = NULL;
	const struct symbol *symbol;
	struct rule rule;

	if (!section || !object->arch->rule_from_epilogue)
		return NULL;
	pthread_mutex_lock(&image->lock);
	symbol = symbol_covering(object_symbols(object), address - is_return_address);
	if (symbol && symbol->is_function) {
		query.mode = symbol->mode;
		query.function_end = symbol->end;
	}
	if (object->arch->rule_from_epilogue(&query, &rule))
		interned = rule_set_intern(&image->sources.rules, &rule);
	pthread_mutex_unlock(&image->lock);
	return interned;
}

bool image_never_returns(struct unspool_image *image, uint64_t address)
{
	bool never_returns;

	pthread_mutex_lock(&image->lock);
	never_returns = analyse_never_returns(&image->sources.analyser, address);
	pthread_mutex_unlock(&image->lock);
	return never_returns;
}

bool image_find_fde(struct unspool_image *image, uint64_t address, struct fde *ret)
{
	bool is_found;

	pthread_mutex_lock(&image->lock);
	is_found = analyser_find_fde(&image->sources.analyser, address, ret);
	pthread_mutex_unlock(&image->lock);
	return is_found;
}

enum unspool_error unspool_image_rows(struct unspool_image *image, enum unspool_method method,
				      uint64_t start, uint64_t end,
				      void (*visit)(void *context, const struct unspool_row *row),
				      void *context)
{
	char text[MAX_RULE_TEXT];

	if (method > UNSPOOL_METHOD_FRAME_POINTER)
		return UNSPOOL_ERROR_INVALID_ARGUMENT;
	while (start < end) {
		struct unspool_row row = { .start = start, .rule = text };
		struct found_row found = image_row(image, method, start, true);

		start = row.end = MIN(found.end, end);
		row.source = rule_source_name(found.rule);
		rule_format(found.rule, image->object.arch, text, sizeof(text));
		visit(context, &row);
	}
	return UNSPOOL_OK;
}
