/* Copies single stacks from one profile to another. */
#pragma once

#include "report/model/profile.h"

struct stack_copier {
	const struct profile *from;
	struct profile *into;
	/* From ids in one to ids in the other. */
	GHashTable *binaries;
	GHashTable *locations;
};

void stack_copier_init(struct stack_copier *copier, const struct profile *from,
		       struct profile *into);
void stack_copier_clear(struct stack_copier *copier);
uint32_t stack_copy(struct stack_copier *copier, uint32_t stack);
