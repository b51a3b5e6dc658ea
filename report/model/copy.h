/* Copies single stacks from one profile to another. */
#pragma once

#include "report/model/profile.h"

struct stack_copier {
	const struct profile *from;
	struct profile *into;
	/* From ids in `from` to ids in `into`. */
	struct pair_table *binaries;
	struct pair_table *locations;
	struct pair_table *stacks;
};

void stack_copier_init(struct stack_copier *copier, const struct profile *from,
		       struct profile *into);
void stack_copier_clear(struct stack_copier *copier);
/* Copies a stack with its locations and binaries, and returns its id in `into`. */
uint32_t stack_copy(struct stack_copier *copier, uint32_t stack);

/* Copies the names that locations have gained since they were copied. */
void stack_copier_copy_names(const struct stack_copier *copier);
