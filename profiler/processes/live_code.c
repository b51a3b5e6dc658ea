#include "profiler/processes/live_code.h"

#include "profiler/base/clock.h"
#include "profiler/target/proc.h"
#include "report/model/pair_table.h"

#define PAGE 4096
#define MAX_PAGES 2048
#define MAX_VERSIONS 4

struct version {
	uint64_t first_seen;
	uint64_t last_seen;
	uint8_t bytes[PAGE];
};

struct page {
	/* When it was last read, or that was tried. */
	uint64_t read_at;
	/* Oldest first, and at least one. */
	size_t count;
	struct version *versions[MAX_VERSIONS];
};

_Thread_local struct code_view code_view = { .first = UINT64_MAX, .last = UINT64_MAX };

static void page_free(gpointer pointer)
{
	struct page *page = pointer;

	for (size_t i = 0; i < page->count; i++)
		g_free(page->versions[i]);
	g_free(page);
}

static void refresh(struct page *page, int tid, const struct code_view *view, uint64_t address)
{
	struct version *newest = page->count ? page->versions[page->count - 1] : NULL, now;

	page->read_at = now.first_seen = now.last_seen = monotonic_ns();
	if (process_read(tid, address, now.bytes, PAGE) != PAGE)
		return;
	while (page->count > 1 && (page->count == MAX_VERSIONS ||
				   page->versions[1]->first_seen <= view->oldest_wanted)) {
		g_free(page->versions[0]);
		memmove(page->versions, page->versions + 1,
			--page->count * sizeof(struct version *));
	}
	if (newest && memcmp(newest->bytes, now.bytes, PAGE) == 0)
		newest->last_seen = now.last_seen;
	else
		page->versions[page->count++] = g_memdup2(&now, sizeof(now));
}

static const struct page *find_page(struct live_code *code, int tid, const struct code_view *view,
				    uint64_t address)
{
	struct page *page = g_hash_table_lookup(code->pages, GSIZE_TO_POINTER(address)),
		    fresh = { 0 };

	if (page) {
		if (page->read_at < view->fresh_since)
			refresh(page, tid, view, address);
		return page;
	}
	refresh(&fresh, tid, view, address);
	if (!fresh.count)
		return NULL;
	if (g_hash_table_size(code->pages) == MAX_PAGES)
		g_hash_table_remove_all(code->pages);
	page = g_memdup2(&fresh, sizeof(fresh));
	g_hash_table_insert(code->pages, GSIZE_TO_POINTER(address), page);
	return page;
}

/* Returns whether another version that may have held during the view has other bytes there. */
static bool copy_out(const struct page *page, const struct code_view *view, size_t offset,
		     void *buffer, size_t size)
{
	size_t before = page->count - 1, after = 0;
	bool differs = false;

	while (before > 0 && page->versions[before]->first_seen > view->first)
		before--;
	while (after + 1 < page->count && page->versions[after]->last_seen < view->last)
		after++;
	memcpy(buffer, page->versions[view->is_before ? before : after]->bytes + offset, size);
	for (size_t i = before; before < after && i <= after; i++)
		differs |= memcmp(buffer, page->versions[i]->bytes + offset, size) != 0;
	return differs;
}

size_t live_code_read(struct live_code *code, int tid, uint64_t address, void *buffer, size_t size)
{
	struct code_view *view = &code_view;
	size_t done = 0;

	g_mutex_lock(&code->lock);
	if (!code->pages)
		code->pages = g_hash_table_new_full(pair_hash, NULL, NULL, page_free);
	while (done < size) {
		size_t offset = (address + done) % PAGE, count = MIN(size - done, PAGE - offset);
		const struct page *page = find_page(code, tid, view, address + done - offset);

		if (!page)
			break;
		view->saw_change |= copy_out(page, view, offset, (char *)buffer + done, count);
		done += count;
	}
	g_mutex_unlock(&code->lock);
	return done;
}

void live_code_clear(struct live_code *code)
{
	if (code->pages)
		g_hash_table_unref(code->pages);
	code->pages = NULL;
}
