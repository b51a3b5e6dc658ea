#include "profiler/preload/sampled.h"

#include <sys/mman.h>

#define SLOTS_PER_BUCKET 4
/* An address lies in one of this many slots, from its bucket's first on. */
#define SEARCHED_SLOTS 32
#define FEWEST_BUCKET_BITS 16
#define MOST_BUCKET_BITS 22
/* Within those bounds, there is a bucket for each sample of a heap of this size. */
#define EXPECTED_HEAP (UINT64_C(32) << 30)

static _Atomic uint8_t no_counts[2];

struct sampled_set sampled = { no_counts, 63 };

void *map_unforked(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return memory != MAP_FAILED && madvise(memory, size, MADV_WIPEONFORK) == 0 ? memory : NULL;
}

bool sampled_init(uint64_t interval)
{
	unsigned bits = FEWEST_BUCKET_BITS;
	size_t buckets, slots;
	uint8_t *memory;

	while (bits < MOST_BUCKET_BITS && interval << bits < EXPECTED_HEAP)
		bits++;
	buckets = (size_t)1 << bits;
	slots = buckets * SLOTS_PER_BUCKET + SEARCHED_SLOTS;
	memory = map_unforked(buckets + slots * sizeof(uintptr_t));
	if (memory)
		sampled = (struct sampled_set){ (void *)memory, 64 - bits,
						(void *)(memory + buckets) };
	return memory;
}

static bool replace(size_t bucket, uintptr_t old, uintptr_t new)
{
	_Atomic uintptr_t *slots = sampled.slots + bucket * SLOTS_PER_BUCKET;

	for (size_t i = 0; i < SEARCHED_SLOTS; i++) {
		uintptr_t expected = old;

		if (slots[i] == old && atomic_compare_exchange_strong(&slots[i], &expected, new))
			return true;
	}
	return false;
}

bool sampled_add(const void *block)
{
	if (!replace(sampled_bucket(block), 0, (uintptr_t)block))
		return false;
	sampled.counts[sampled_bucket(block)]++;
	return true;
}

bool sampled_remove(const void *block)
{
	if (!block || !may_be_sampled(block) ||
	    !replace(sampled_bucket(block), (uintptr_t)block, 0))
		return false;
	sampled.counts[sampled_bucket(block)]--;
	return true;
}
