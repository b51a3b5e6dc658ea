#include "report/model/copy.h"

#include "report/model/pair_table.h"

void stack_copier_init(struct stack_copier *copier, const struct profile *from,
		       struct profile *into)
{
	*copier = (struct stack_copier){ from, into, pair_table_new(), pair_table_new(),
					 pair_table_new() };
	pair_table_add(copier->stacks, EMPTY_STACK, EMPTY_STACK);
	pair_table_add(copier->binaries, 0, 0);
}

void stack_copier_clear(struct stack_copier *copier)
{
	pair_table_free(copier->binaries);
	pair_table_free(copier->locations);
	pair_table_free(copier->stacks);
}

static uint32_t copy_location(struct stack_copier *copier, uint32_t id)
{
	const struct profile_location *location = profile_location(copier->from, id);
	uint32_t copy, binary;

	if (pair_table_find(copier->locations, id, &copy))
		return copy;
	if (!pair_table_find(copier->binaries, location->binary, &binary))
		binary = pair_table_add(
			copier->binaries, location->binary,
			profile_add_binary(copier->into,
					   profile_binary(copier->from, location->binary)));
	copy = profile_add_location(copier->into, location->kind, binary, location->address);
	profile_name_location(copier->into, copy, profile_line(copier->from, location->first_line),
			      location->line_count);
	return pair_table_add(copier->locations, id, copy);
}

uint32_t stack_copy(struct stack_copier *copier, uint32_t stack)
{
	g_autoptr(GArray) path = g_array_new(false, false, sizeof(uint32_t));
	uint32_t copy;

	for (; !pair_table_find(copier->stacks, stack, &copy);
	     stack = profile_stack(copier->from, stack)->callers)
		g_array_append_val(path, stack);
	for (guint i = path->len; i-- > 0;) {
		stack = g_array_index(path, uint32_t, i);
		copy = pair_table_add(
			copier->stacks, stack,
			profile_push_frame(
				copier->into, copy,
				copy_location(copier,
					      profile_stack(copier->from, stack)->location)));
	}
	return copy;
}

void stack_copier_copy_names(const struct stack_copier *copier)
{
	for (uint32_t id = 0, copy; id < copier->from->locations->len; id++) {
		const struct profile_location *location = profile_location(copier->from, id);

		if (pair_table_find(copier->locations, id, &copy) &&
		    !profile_location(copier->into, copy)->line_count)
			profile_name_location(copier->into, copy,
					      profile_line(copier->from, location->first_line),
					      location->line_count);
	}
}
