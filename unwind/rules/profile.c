#include "unwind/rules/profile.h"

#include <string.h>

void profile_add_row(struct profile_builder *builder, uint64_t start, const struct rule *rule)
{
	if (builder->rows.count && builder->rows.items[builder->rows.count - 1].start == start)
		builder->rows.count--;
	if (builder->rows.count && builder->rows.items[builder->rows.count - 1].rule == rule)
		return;
	if (!vector_push(&builder->rows, (struct row){ start, rule }))
		builder->out_of_memory = true;
}

void profile_add_rule(struct profile_builder *builder, struct rule_set *rules, uint64_t start,
		      const struct rule *rule)
{
	const struct rule *interned = rule ? rule_set_intern(rules, rule) : NULL;

	builder->out_of_memory |= rule && !interned;
	profile_add_row(builder, start, interned);
}

struct profile *profile_finish(struct profile_builder *builder, uint64_t start, uint64_t end)
{
	size_t rows_size = builder->rows.count * sizeof(struct row);
	size_t entries_size = builder->entries.count * sizeof(uint64_t);
	struct profile *profile = NULL;

	if (!builder->out_of_memory)
		profile = malloc(sizeof(*profile) + rows_size + entries_size);
	if (profile) {
		*profile = (struct profile){
			.start = start,
			.end = end,
			.row_count = (uint32_t)builder->rows.count,
			.entry_count = (uint32_t)builder->entries.count,
		};
		if (rows_size)
			memcpy(profile->rows, builder->rows.items, rows_size);
		vector_sort(&builder->entries, compare_keys);
		if (entries_size)
			profile->entries = memcpy(profile->rows + profile->row_count,
						  builder->entries.items, entries_size);
	}
	free(builder->rows.items);
	free(builder->entries.items);
	*builder = (struct profile_builder){ 0 };
	return profile;
}

size_t profile_size(const struct profile *profile)
{
	return sizeof(*profile) + profile->row_count * sizeof(struct row) +
	       profile->entry_count * sizeof(uint64_t);
}

const struct rule *profile_rule(const struct profile *profile, uint64_t address, uint64_t *end_ret)
{
	size_t after = count_up_to(profile->rows, profile->row_count, sizeof(struct row), address);

	*end_ret = after < profile->row_count ? profile->rows[after].start : profile->end;
	return after ? profile->rows[after - 1].rule : NULL;
}
