/* A profile is the rules of one function, as sorted rows. It never changes once it is built. */
#pragma once

#include "unwind/base/vector.h"
#include "unwind/rules/rule.h"

struct row {
	uint64_t start;
	/* NULL where the rule is unknown. */
	const struct rule *rule;
};

/* One allocation: free it with free. */
struct profile {
	uint64_t start;
	uint64_t end;
	/* Sorted entry points that analysis found in code that no symbol or FDE divides. */
	const uint64_t *entries;
	uint32_t entry_count;
	uint32_t row_count;
	/*
	 * Set by analysis if the code's FDE marks a signal frame. The instructions do not show that
	 * frame's layout, so the FDE's rules should be used instead.
	 */
	bool is_signal_trampoline;
	struct row rows[];
};

/* A zeroed builder is empty. */
struct profile_builder {
	VECTOR(struct row) rows;
	VECTOR(uint64_t) entries;
	bool out_of_memory;
};

/* Rows come in rising order. A later row at the same address replaces the earlier one. */
void profile_add_row(struct profile_builder *builder, uint64_t start, const struct rule *rule);
/* The same, for a rule that is not interned yet. */
void profile_add_rule(struct profile_builder *builder, struct rule_set *rules, uint64_t start,
		      const struct rule *rule);
/* Empties the builder. NULL if memory ran out at any point. */
struct profile *profile_finish(struct profile_builder *builder, uint64_t start, uint64_t end);

/* In bytes. */
size_t profile_size(const struct profile *profile);
/* The rule at `address`, which lies in the profile, and the address where its row ends. */
const struct rule *profile_rule(const struct profile *profile, uint64_t address, uint64_t *end_ret);
