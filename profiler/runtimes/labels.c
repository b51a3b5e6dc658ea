#include "profiler/runtimes/labels.h"

#include "profiler/runtimes/chain.h"
#include "report/model/pair_table.h"

#define MAX_BYTES ((size_t)128 << 20)
/* What the tables take for each label or text, beside its own size. */
#define OVERHEAD 48

struct labels {
	GPtrArray *by_number;
	GHashTable *numbers;
	GHashTable *texts;
	size_t bytes;
};

static guint hash_label(gconstpointer key)
{
	const struct label *label = key;

	return pair_hash(GSIZE_TO_POINTER((uintptr_t)label->function * 31 + (uintptr_t)label->file +
					  (uintptr_t)label->code +
					  pair_key(label->line, label->outer) * 8191));
}

static gboolean labels_equal(gconstpointer a, gconstpointer b)
{
	return memcmp(a, b, sizeof(struct label)) == 0;
}

struct labels *labels_new(void)
{
	struct labels *labels = g_new0(struct labels, 1);

	labels->by_number = g_ptr_array_new_with_free_func(g_free);
	labels->numbers = g_hash_table_new(hash_label, labels_equal);
	labels->texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_ptr_array_add(labels->by_number, NULL);
	labels_add(labels, &(struct label){ UNKNOWN_FUNCTION, UNKNOWN_FUNCTION });
	labels_add(labels, &(struct label){ "return barrier" });
	return labels;
}

void labels_free(struct labels *labels)
{
	g_hash_table_unref(labels->numbers);
	g_hash_table_unref(labels->texts);
	g_ptr_array_unref(labels->by_number);
	g_free(labels);
}

const char *labels_text(struct labels *labels, const char *text)
{
	char *copy = g_hash_table_lookup(labels->texts, text);

	if (copy || labels->bytes > MAX_BYTES)
		return copy ?: UNKNOWN_FUNCTION;
	labels->bytes += strlen(text) + OVERHEAD;
	g_hash_table_add(labels->texts, copy = g_strdup(text));
	return copy;
}

uint32_t labels_add(struct labels *labels, const struct label *label)
{
	uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(labels->numbers, label));
	struct label *copy;

	if (number || labels->bytes > MAX_BYTES)
		return number ?: LABEL_UNKNOWN;
	labels->bytes += sizeof(*label) + OVERHEAD;
	number = labels->by_number->len;
	g_ptr_array_add(labels->by_number, copy = g_memdup2(label, sizeof(*label)));
	g_hash_table_insert(labels->numbers, copy, GUINT_TO_POINTER(number));
	return number;
}

const struct label *labels_get(const struct labels *labels, uint32_t number)
{
	return labels->by_number
		->pdata[number && number < labels->by_number->len ? number : LABEL_UNKNOWN];
}

static size_t depth_of(const struct labels *labels, uint32_t number)
{
	size_t depth = 0;

	for (; number; number = labels_get(labels, number)->outer)
		depth++;
	return depth;
}

uint32_t labels_common_part(struct labels *labels, uint32_t first, uint32_t second)
{
	size_t first_depth = depth_of(labels, first), second_depth = depth_of(labels, second);

	for (; first_depth > second_depth; first_depth--)
		first = labels_get(labels, first)->outer;
	for (; second_depth > first_depth; second_depth--)
		second = labels_get(labels, second)->outer;
	while (labels_get(labels, first)->outer != labels_get(labels, second)->outer) {
		first = labels_get(labels, first)->outer;
		second = labels_get(labels, second)->outer;
	}
	return labels_get(labels, first)->function == labels_get(labels, second)->function
		       ? second
		       : labels_get(labels, second)->outer;
}
