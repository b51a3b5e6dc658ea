#include "profiler/processes/live_code.h"

#include "profiler/target/proc.h"
#include "report/model/pair_table.h"

#define PAGE 4096
#define MAX_PAGES 2048

struct page {
	uint64_t epoch;
	uint8_t bytes[PAGE];
};

static const struct page *find_page(struct live_code *code, int tid, uint64_t epoch,
				    uint64_t address)
{
	struct page *page = g_hash_table_lookup(code->pages, GSIZE_TO_POINTER(address));

	if (page) {
		if (page->epoch != epoch)
			process_read(tid, address, page->bytes, PAGE);
		page->epoch = epoch;
		return page;
	}
	page = g_new(struct page, 1);
	page->epoch = epoch;
	if (process_read(tid, address, page->bytes, PAGE) != PAGE) {
		g_free(page);
		return NULL;
	}
	if (g_hash_table_size(code->pages) == MAX_PAGES)
		g_hash_table_remove_all(code->pages);
	g_hash_table_insert(code->pages, GSIZE_TO_POINTER(address), page);
	return page;
}

size_t live_code_read(struct live_code *code, int tid, uint64_t epoch, uint64_t address,
		      void *buffer, size_t size)
{
	size_t done = 0;

	if (!code->pages)
		code->pages = g_hash_table_new_full(pair_hash, NULL, NULL, g_free);
	while (done < size) {
		size_t offset = (address + done) % PAGE, count = MIN(size - done, PAGE - offset);
		const struct page *page = find_page(code, tid, epoch, address + done - offset);

		if (!page)
			break;
		memcpy((char *)buffer + done, page->bytes + offset, count);
		done += count;
	}
	return done;
}

void live_code_clear(struct live_code *code)
{
	g_clear_pointer(&code->pages, g_hash_table_unref);
}
