#include "unwind/profile/lookup.h"

#include "unwind/analysis/analysis.h"
#include "unwind/base/sized.h"
#include "unwind/cfi/program.h"
#include "unwind/image/image.h"

#define MAX_RULE_TEXT 1024

struct found_row {
	const struct rule *rule;
	uint64_t end;
};

/* Caches a profile that was just built, or frees it and returns NULL. */
static struct profile *keep(struct unspool_image *image, struct map *cache, uint64_t key,
			    struct profile *profile)
{
	if (profile && map_add(cache, key, profile)) {
		image->profile_bytes += sizeof(*profile) + profile->row_count * sizeof(struct row) +
					profile->entry_count * sizeof(uint64_t);
		return profile;
	}
	free(profile);
	return NULL;
}

/* `profile` may be NULL. It is freed unless it is cached. */
static void take_row(struct profile *profile, uint64_t address, bool is_cached,
		     struct found_row *row)
{
	uint64_t end = row->end;

	if (profile && address < profile->end)
		row->rule = profile_rule(profile, address, &end);
	row->end = MIN(row->end, end);
	if (!is_cached)
		free(profile);
}

/* Lowers `row->end` to where the table's answer changes. */
static void find_in_table(struct cfi_table *table, uint64_t address, bool use_cache,
			  struct found_row *row)
{
	size_t after = cfi_count_up_to(table, address);
	struct profile *profile = use_cache ? map_get(&table->profiles, after) : NULL;
	uint64_t end = after < table->index.count ? table->index.items[after].start : UINT64_MAX;
	struct fde fde;

	if (!profile && after && cfi_entry(table, after - 1, &fde) && address < fde.end) {
		profile = cfi_build_profile(&fde);
		if (use_cache)
			profile = keep(table->image, &table->profiles, after, profile);
	}
	row->end = MIN(row->end, end);
	take_row(profile, address, use_cache, row);
}

static struct profile *analysed_profile(struct unspool_image *image, uint64_t address,
					bool use_cache)
{
	struct code_range range;
	struct profile *profile;
	uint64_t key;

	if (!image_has_decoder(image) || !image_code_range(image, address, &range))
		return NULL;
	if (!use_cache)
		return analyse_range(image, &range);
	for (key = range.start; (profile = map_get(&image->analysed_profiles, key)); key++) {
		if (profile->start == range.start && profile->end == range.end)
			return profile;
	}
	return keep(image, &image->analysed_profiles, key, analyse_range(image, &range));
}

const struct profile *image_analysed_profile(struct unspool_image *image, uint64_t address)
{
	return analysed_profile(image, address, true);
}

static void find_by_analysis(struct unspool_image *image, uint64_t address, bool use_cache,
			     struct found_row *row)
{
	take_row(analysed_profile(image, address, use_cache), address, use_cache, row);
}

static void find_in_go_table(struct unspool_image *image, uint64_t address, bool use_cache,
			     struct found_row *row)
{
	struct go_function function;
	struct profile *profile;
	struct found_row analysed;

	if (!go_function_find(image, address, &function))
		return;
	profile = use_cache ? map_get(&image->go.profiles, function.position) : NULL;
	if (!profile) {
		profile = go_build_profile(image, &function);
		if (use_cache)
			profile = keep(image, &image->go.profiles, function.position, profile);
	}
	take_row(profile, address, use_cache, row);
	if (!row->rule || !(row->rule->flags & RULE_GO_SWITCHES))
		return;
	/* Only the code tells whether the switch has happened yet. */
	analysed = (struct found_row){ .end = row->end };
	find_by_analysis(image, address, use_cache, &analysed);
	row->end = analysed.end;
	if (analysed.rule && (analysed.rule->depth || rule_is_root(analysed.rule)))
		row->rule = analysed.rule;
}

static void find_in_sframe(struct unspool_image *image, uint64_t address, bool use_cache,
			   struct found_row *row)
{
	const struct sframe_function *function = sframe_find(image, address);
	struct profile *profile =
		function && use_cache ? map_get(&image->sframe.profiles, function->start) : NULL;

	if (function && !profile) {
		profile = sframe_build_profile(image, function);
		if (use_cache)
			profile = keep(image, &image->sframe.profiles, function->start, profile);
	}
	take_row(profile, address, use_cache, row);
}

static struct found_row find_row(struct unspool_image *image, enum unspool_method method,
				 uint64_t address, bool use_cache)
{
	struct found_row row = { .end = UINT64_MAX };
	struct rule frame_pointer;
	struct fde fde;

	if (method == UNSPOOL_METHOD_FRAME_POINTER) {
		rule_init_frame_pointer(&frame_pointer, image->arch);
		row.rule = rule_set_intern(&image->rules, &frame_pointer);
		return row;
	}
	if (method != UNSPOOL_METHOD_PROLOGUE ||
	    (image_find_fde(image, address, &fde) && fde.is_signal_frame)) {
		find_in_table(&image->eh_frame, address, use_cache, &row);
		/* Go's .debug_frame knows nothing of roots, or of switches between stacks. */
		if (!row.rule)
			find_in_go_table(image, address, use_cache, &row);
		if (!row.rule)
			find_in_table(&image->debug_frame, address, use_cache, &row);
		if (!row.rule)
			find_in_sframe(image, address, use_cache, &row);
	}
	if (!row.rule && method != UNSPOOL_METHOD_CFI)
		find_by_analysis(image, address, use_cache, &row);
	return row;
}

const struct rule *image_rule(struct unspool_image *image, enum unspool_method method,
			      uint64_t address, bool use_cache)
{
	struct found_row row;

	pthread_mutex_lock(&image->lock);
	row = find_row(image, method, address, use_cache);
	pthread_mutex_unlock(&image->lock);
	return row.rule;
}

static size_t read_code(void *image, uint64_t address, void *buffer, size_t size)
{
	return image_code_section(image, address) ? image_copy(image, address, buffer, size) : 0;
}

const struct rule *image_rule_by_following(struct unspool_image *image, uint64_t address,
					   bool is_after_call)
{
	const struct rule *stored = NULL;
	struct code_range range;
	struct rule rule;

	pthread_mutex_lock(&image->lock);
	/* A call that ends its function does not return. */
	if (image_has_decoder(image) && image_code_range(image, address - is_after_call, &range) &&
	    address < range.end) {
		struct code_source code = { image->arch, image->decoder, read_code, image };

		if (follow_to_return(&code, address, is_after_call, &rule))
			stored = rule_set_intern(&image->rules, &rule);
	}
	pthread_mutex_unlock(&image->lock);
	return stored;
}

bool image_never_returns(struct unspool_image *image, uint64_t address)
{
	bool never_returns;

	pthread_mutex_lock(&image->lock);
	never_returns = image_has_decoder(image) && analyse_dead_end(image, address);
	pthread_mutex_unlock(&image->lock);
	return never_returns;
}

size_t image_read_constant(struct unspool_image *image, uint64_t address, void *buffer, size_t size)
{
	const struct segment *segment = image_segment(image, address);

	if (!segment || (segment->flags & (PF_W | PF_X)) == PF_W)
		return 0;
	pthread_mutex_lock(&image->lock);
	size = image_copy(image, address, buffer, size);
	pthread_mutex_unlock(&image->lock);
	return size;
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
		struct found_row found;

		pthread_mutex_lock(&image->lock);
		found = find_row(image, method, start, true);
		pthread_mutex_unlock(&image->lock);
		start = row.end = MIN(found.end, end);
		row.source = rule_source_name(found.rule);
		rule_format(found.rule, image->arch, text, sizeof(text));
		visit(context, &row);
	}
	return UNSPOOL_OK;
}

static bool has_call(struct unspool_image *image, uint64_t start, uint64_t end)
{
	struct reader code = image_reader(image, start, end - start);
	struct outline outline = { 0 };

	while (reader_left(&code) && !is_call(&outline) &&
	       image->arch->scan(code.at, reader_left(&code), 0, &outline))
		reader_take(&code, outline.length);
	return is_call(&outline);
}

/* A prologue builds the frame up, one row after another. */
static bool builds_on(const struct rule *before, const struct rule *after,
		      const struct unspool_arch *arch)
{
	return before && after && after->saved_count >= before->saved_count &&
	       (after->cfa.base == before->cfa.base ? after->cfa.offset >= before->cfa.offset
						    : before->cfa.base == arch->sp) &&
	       !(after->return_address.kind == PLACE_REGISTER &&
		 before->return_address.kind != PLACE_REGISTER);
}

uint64_t image_prologue_end(struct unspool_image *image, uint64_t start, uint64_t end)
{
	enum unspool_method method =
		image->arch->decode ? UNSPOOL_METHOD_PROLOGUE : UNSPOOL_METHOD_CFI;
	struct found_row row, next;

	pthread_mutex_lock(&image->lock);
	for (row = find_row(image, method, start, true); row.end < end; row = next) {
		next = find_row(image, method, row.end, true);
		/* Past a call, it is only pushing arguments. */
		if (!builds_on(row.rule, next.rule, image->arch) || has_call(image, start, row.end))
			break;
		start = row.end;
	}
	pthread_mutex_unlock(&image->lock);
	return start;
}
