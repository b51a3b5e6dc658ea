#include "report/model/pair_table.h"

#include <string.h>
#include <sys/mman.h>

#define FIRST_SIZE 16
#define HUGE_PAGE ((uintptr_t)2 << 20)

struct pair_table *pair_table_new(void)
{
	struct pair_table *table = g_new0(struct pair_table, 1);

	pair_table_clear(table);
	return table;
}

void pair_table_free(struct pair_table *table)
{
	g_free(table->slots);
	g_free(table);
}

void pair_table_clear(struct pair_table *table)
{
	g_free(table->slots);
	*table = (struct pair_table){ g_new0(struct pair_slot, FIRST_SIZE), FIRST_SIZE - 1, 0 };
}

void pair_table_empty(struct pair_table *table)
{
	if (table->mask > 1024 && table->count < table->mask / 16) {
		pair_table_clear(table);
		return;
	}
	memset(table->slots, 0, (table->mask + 1) * sizeof(struct pair_slot));
	table->count = 0;
}

/* A large table is probed at random, and would miss the TLB nearly every time. */
static void use_huge_pages(void *start, size_t size)
{
	size_t skipped = -(uintptr_t)start % HUGE_PAGE;

	if (size >= skipped + HUGE_PAGE)
		madvise((char *)start + skipped, (size - skipped) & -HUGE_PAGE, MADV_HUGEPAGE);
}

static void grow(struct pair_table *table)
{
	g_autofree struct pair_slot *old = table->slots;
	size_t old_size = table->mask + 1;

	table->slots = g_new(struct pair_slot, 2 * old_size);
	/* A page from calloc would fault twice, as each slot is read before it is written. */
	explicit_bzero(table->slots, 2 * old_size * sizeof(struct pair_slot));
	table->mask = 2 * old_size - 1;
	use_huge_pages(table->slots, 2 * old_size * sizeof(struct pair_slot));
	for (size_t i = 0; i < old_size; i++) {
		if (old[i].stored)
			*pair_table_slot(table, old[i].key) = old[i];
	}
}

uint32_t pair_table_add(struct pair_table *table, uint64_t key, uint32_t id)
{
	struct pair_slot *slot = pair_table_slot(table, key);

	table->count += !slot->stored;
	*slot = (struct pair_slot){ key, id + 1 };
	if (table->count > table->mask / 2)
		grow(table);
	return id;
}
