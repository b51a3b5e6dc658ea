#include "profiler/runtimes/facts.h"

#include <errno.h>
#include <sys/uio.h>

#include "profiler/base/clock.h"
#include "profiler/processes/live_code.h"
#include "report/model/pair_table.h"

#define MAX_BYTES ((size_t)48 << 20)
#define MAX_MISSES 65536
#define BYTES_PER_ENTRY (3 * sizeof(struct pair_slot))
/* A process that is younger may well end soon. */
#define YOUTH_NS (60 * NS_PER_SECOND)
/* Witnesses within this many bytes are read as one piece. */
#define MAX_PIECE 512
#define MAX_PIECES 64
/* A fact that was confirmed, or used, within this time of a sample counts as current. */
#define RECENT_NS NS_PER_SECOND
#define SHORT_LIFE_NS (250 * NS_PER_MS)
/* For how long the reuse of one address makes us wary of all. */
#define WARY_NS (5 * NS_PER_SECOND)
/* The next object may live so many times shorter than the shortest yet. */
#define SAFETY_FACTOR 4
/* For an address to go to another object and back takes two collections, and so this long. */
#define SHORTEST_RECURRENCE_NS (25 * NS_PER_MS)

struct witness {
	uint64_t address;
	uint64_t value;
	size_t size;
};

struct facts {
	const struct fact_kind *kind;
	void *context;
	struct remote *remote;
	/* By id, with NULL for those that were replaced, and by their addresses. */
	GPtrArray *by_id;
	GTree *by_range;
	/* From an address that was looked up to the id that it had then. */
	struct pair_table *ids;
	/* From an address to the tick at which nothing was found there. */
	struct pair_table *misses;
	struct pair_table *notes;
	/* Those that were used since the last confirmation, and will likely be used again. */
	GPtrArray *in_use;
	GPtrArray *replaced;
	size_t bytes;
};

/* Overlapping ranges compare equal. */
static gint compare_ranges(gconstpointer a, gconstpointer b)
{
	const struct fact *left = a, *right = b;

	return (left->start >= right->end) - (left->end <= right->start);
}

struct facts *facts_new(const struct fact_kind *kind, void *context, struct remote *remote)
{
	struct facts facts = { kind,
			       context,
			       remote,
			       g_ptr_array_new(),
			       g_tree_new(compare_ranges),
			       pair_table_new(),
			       pair_table_new(),
			       pair_table_new(),
			       g_ptr_array_new(),
			       g_ptr_array_new() };

	return g_memdup2(&facts, sizeof(facts));
}

struct fact *fact_discard(struct fact *fact, const struct fact_kind *kind)
{
	kind->clear(fact);
	g_clear_pointer(&fact->witnesses, g_array_unref);
	g_free(fact);
	return NULL;
}

static void discard_all(const struct facts *facts, GPtrArray *list)
{
	for (guint i = 0; i < list->len; i++) {
		if (list->pdata[i])
			fact_discard(list->pdata[i], facts->kind);
	}
	g_ptr_array_set_size(list, 0);
}

void facts_free(struct facts *facts)
{
	discard_all(facts, facts->by_id);
	discard_all(facts, facts->replaced);
	g_ptr_array_unref(facts->by_id);
	g_tree_unref(facts->by_range);
	pair_table_free(facts->ids);
	pair_table_free(facts->misses);
	pair_table_free(facts->notes);
	g_ptr_array_unref(facts->in_use);
	g_ptr_array_unref(facts->replaced);
	g_free(facts);
}

void facts_tidy(struct facts *facts)
{
	if (facts->replaced->len)
		discard_all(facts, facts->replaced);
	if (facts->misses->count > MAX_MISSES)
		pair_table_clear(facts->misses);
	if (facts->bytes + (facts->ids->count + facts->notes->count) * BYTES_PER_ENTRY <= MAX_BYTES)
		return;
	discard_all(facts, facts->by_id);
	g_tree_remove_all(facts->by_range);
	pair_table_clear(facts->ids);
	pair_table_clear(facts->notes);
	g_ptr_array_set_size(facts->in_use, 0);
	facts->bytes = 0;
}

void fact_witness(struct fact *fact, uint64_t address, const void *bytes, size_t size)
{
	if (!fact->witnesses)
		fact->witnesses = g_array_new(false, false, sizeof(struct witness));
	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		size_t count = MIN(size - at, sizeof(uint64_t));

		g_array_append_val(
			fact->witnesses,
			((struct witness){ address + at, number_at(bytes, at, count), count }));
	}
}

uint64_t fact_read_witness(struct fact *fact, struct remote *remote, uint64_t address, size_t size)
{
	uint64_t number = remote_number(remote, address, size);

	fact_witness(fact, address, &number, size);
	return number;
}

/* Pieces of the process's memory that one system call reads, and the witnesses in each. */
struct inquiry {
	size_t count;
	size_t bytes;
	struct iovec pieces[MAX_PIECES];
	struct {
		struct fact *fact;
		const struct witness *first;
		const struct witness *end;
	} of[MAX_PIECES];
	uint8_t copy[MAX_PIECES * MAX_PIECE];
};

static void check_piece(const struct inquiry *inquiry, size_t index, const uint8_t *copy,
			uint64_t now)
{
	const struct witness *first = inquiry->of[index].first;
	struct fact *fact = inquiry->of[index].fact;

	fact->is_unmapped |= !copy;
	for (const struct witness *each = first; each < inquiry->of[index].end; each++) {
		if (!copy ||
		    number_at(copy, each->address - first->address, each->size) != each->value)
			fact->refuted_at = now;
	}
}

static void inquire(struct remote *remote, struct inquiry *inquiry, uint64_t now)
{
	/* The system call stops at the first piece that it cannot read. */
	for (size_t index = 0; index < inquiry->count;) {
		struct iovec local = { inquiry->copy, inquiry->bytes };
		ssize_t got = remote->refusal ? -1
					      : process_vm_readv(remote->tid, &local, 1,
								 inquiry->pieces + index,
								 inquiry->count - index, 0);
		size_t at = 0;

		if (got < 0 && !remote->refusal && errno == ESRCH)
			remote->refusal = ESRCH;
		for (; index < inquiry->count &&
		       (ssize_t)(at + inquiry->pieces[index].iov_len) <= got;
		     at += inquiry->pieces[index++].iov_len)
			check_piece(inquiry, index, inquiry->copy + at, now);
		if (index < inquiry->count)
			check_piece(inquiry, index++, NULL, now);
	}
	inquiry->count = inquiry->bytes = 0;
}

static void add_to_inquiry(struct remote *remote, struct inquiry *inquiry, struct fact *fact,
			   uint64_t now)
{
	const struct witness *at = (void *)fact->witnesses->data, *end = at + fact->witnesses->len;

	while (at < end) {
		const struct witness *first = at;
		size_t size = 0;

		for (; at < end && at->address - first->address <= MAX_PIECE - at->size; at++)
			size = MAX(size, at->address - first->address + at->size);
		if (inquiry->count == MAX_PIECES)
			inquire(remote, inquiry, now);
		inquiry->of[inquiry->count] = (typeof(inquiry->of[0])){ fact, first, at };
		inquiry->pieces[inquiry->count++] =
			(struct iovec){ (void *)(uintptr_t)first->address, size };
		inquiry->bytes += size;
	}
}

/* How far from a reading of an address a sample may lie, for no reuse to be likely in between. */
static uint64_t safe_distance(const struct facts *facts, uint64_t now)
{
	return facts->remote->reused_at && now < facts->remote->reused_at + WARY_NS
		       ? facts->remote->shortest_life / SAFETY_FACTOR
		       : UINT64_MAX;
}

/* Whether it may be one of the objects that come and go, if there are such. */
static bool is_short_lived(const struct facts *facts, const struct fact *fact, uint64_t now)
{
	return fact->confirmed_at && facts_are_wary(facts) &&
	       (fact->is_successor || fact->first_seen + RECENT_NS > now);
}

/* Reads the witnesses of those facts again. */
static void confirm(const struct facts *facts, gpointer *list, size_t count)
{
	struct remote *remote = facts->remote;
	uint64_t now = monotonic_ns();
	struct inquiry inquiry;

	inquiry.count = inquiry.bytes = 0;
	for (size_t i = 0; remote->tid && i < count; i++) {
		struct fact *fact = list[i];

		if (!fact->refuted_at && fact->witnesses)
			add_to_inquiry(remote, &inquiry, fact, now);
	}
	inquire(remote, &inquiry, now);
	for (size_t i = 0; i < count; i++) {
		struct fact *fact = list[i];

		if (fact->refuted_at)
			continue;
		if (facts->kind->may_recur && now - fact->confirmed_at > SHORTEST_RECURRENCE_NS &&
		    is_short_lived(facts, fact, now))
			fact->trusted_from = now;
		fact->confirmed_at = now;
	}
}

/* Consecutive samples mostly need the same facts, and one system call can confirm many. */
static void confirm_with_others(struct facts *facts, struct fact *fact)
{
	GPtrArray *in_use = facts->in_use;

	if (!fact->is_in_use) {
		confirm(facts, (gpointer[]){ fact }, 1);
		return;
	}
	confirm(facts, in_use->pdata, in_use->len);
	for (guint i = 0; i < in_use->len; i++)
		((struct fact *)in_use->pdata[i])->is_in_use = false;
	g_ptr_array_set_size(in_use, 0);
}

static void replace(struct facts *facts, struct fact *old, struct fact *fresh)
{
	uint64_t now = fresh->confirmed_at, life = now - old->first_seen;

	if (old->identity == fresh->identity && old->start == fresh->start) {
		fresh->trusted_from = facts->kind->may_recur
					      ? MAX(fresh->trusted_from, old->trusted_from)
					      : old->trusted_from;
		fresh->is_successor |= old->is_successor;
		fresh->first_seen = old->first_seen;
	} else {
		fresh->is_successor = true;
		if (life / SAFETY_FACTOR <= safe_distance(facts, now)) {
			facts->remote->shortest_life = life;
			facts->remote->reused_at = now;
		}
		if (old->used_at + RECENT_NS > code_view.first)
			fresh->trusted_from = now;
	}
	g_tree_remove(facts->by_range, old);
	if (old->is_in_use)
		g_ptr_array_remove_fast(facts->in_use, old);
	facts->by_id->pdata[old->id] = NULL;
	facts->bytes -= old->bytes;
	g_ptr_array_add(facts->replaced, old);
}

/* A coarse time that fits a pair_table. It wraps after weeks. */
static uint32_t tick_of(uint64_t time)
{
	return (uint32_t)(time >> 20) << 1;
}

void facts_follow_unloads(struct remote *remote, uint64_t address)
{
	remote->unloads.address = address;
	/*
	 * If we attached to the process, its unloads so far are taken to precede our samples. If it
	 * started while we were sampling, they may not, so its count starts at 0.
	 */
	if (address && !remote->started_at)
		remote->unloads.count = remote_word(remote, address);
}

/* A time since which nothing has been unloaded. */
static uint64_t last_unload(struct remote *remote, uint64_t now)
{
	uint64_t count = remote->unloads.address ? remote_word(remote, remote->unloads.address) : 0;

	if (count > remote->unloads.count) {
		remote->unloads.count = count;
		remote->unloads.rose_at = now;
	}
	return remote->unloads.rose_at;
}

static struct fact *learn(struct facts *facts, uint64_t address, const void *hint)
{
	uint64_t now = monotonic_ns();
	struct fact *fact, *old;
	uint32_t missed_at;

	if (pair_table_find(facts->misses, address, &missed_at) &&
	    (int32_t)(missed_at - tick_of(code_view.last)) > 0)
		return NULL;
	fact = facts->kind->read(facts->context, address, hint);
	/* Reading sooner helps if the process may end, or if the hint may have gone stale. */
	code_view.surprises +=
		(facts->remote->started_at && now < facts->remote->started_at + YOUTH_NS) ||
		(!fact && hint);
	/* Another hint may do better. */
	if (!fact && !hint)
		pair_table_add(facts->misses, address, tick_of(now));
	if (!fact)
		return NULL;
	/* The object may have changed while it was being read. */
	confirm(facts, (gpointer[]){ fact }, 1);
	if (fact->refuted_at || address < fact->start || address >= fact->end)
		return fact_discard(fact, facts->kind);
	now = fact->confirmed_at;
	fact->first_seen = now;
	fact->trusted_from = fact->is_transient ? now : now - MIN(safe_distance(facts, now), now);
	fact->trusted_from = MAX(fact->trusted_from, last_unload(facts->remote, now));
	while ((old = g_tree_lookup(facts->by_range, fact)))
		replace(facts, old, fact);
	fact->id = facts->by_id->len;
	fact->bytes += fact->witnesses ? fact->witnesses->len * sizeof(struct witness) : 0;
	facts->bytes += fact->bytes + sizeof(fact);
	g_ptr_array_add(facts->by_id, fact);
	g_tree_insert(facts->by_range, fact, fact);
	return fact;
}

static struct fact *look_up(struct facts *facts, uint64_t address)
{
	struct fact *fact = NULL;
	uint32_t id;

	if (pair_table_find(facts->ids, address, &id))
		fact = facts->by_id->pdata[id];
	if (!fact &&
	    (fact = g_tree_lookup(facts->by_range, &(struct fact){ address, address + 1 })))
		pair_table_add(facts->ids, address, fact->id);
	return fact;
}

/* For an object that is gone, with nothing in its place. The sample may still have been in it. */
static bool outlived_sample(const struct facts *facts, const struct fact *fact)
{
	uint64_t since = code_view.last - MIN(fact->confirmed_at, code_view.last);

	/* A successor may have come and gone too. */
	if (fact->is_transient && since)
		return false;
	if (code_view.last >= fact->refuted_at || since > safe_distance(facts, fact->refuted_at))
		return false;
	return fact->is_unmapped ? since < RECENT_NS || !facts->remote->reused_at
				 : since < RECENT_NS && !facts->kind->may_miss_successor;
}

void *facts_find(struct facts *facts, uint64_t address, const void *hint)
{
	struct fact *fact = look_up(facts, address);

	if (fact && !fact->refuted_at && fact->confirmed_at < code_view.last)
		confirm_with_others(facts, fact);
	if (!fact || (fact->refuted_at && fact->confirmed_at < code_view.last))
		fact = learn(facts, address, hint) ?: fact;
	if (!fact)
		return NULL;
	if ((code_view.first < fact->trusted_from &&
	     (fact->is_transient || !facts->kind->is_checked_by_user)) ||
	    (fact->refuted_at && !outlived_sample(facts, fact))) {
		/* It may still hold for some of the samples that are being walked together. */
		code_view.saw_change = true;
		code_view.surprises++;
		return NULL;
	}
	fact->used_at = MAX(fact->used_at, code_view.last);
	if (!fact->is_in_use)
		g_ptr_array_add(facts->in_use, fact);
	fact->is_in_use = true;
	return fact;
}

bool facts_are_unsure(struct facts *facts, uint64_t address)
{
	return (facts->remote->refusal || look_up(facts, address)) &&
	       !facts_find(facts, address, NULL);
}

bool facts_still_hold(struct facts *facts, const struct fact *fact)
{
	confirm(facts, (gpointer[]){ (gpointer)fact }, 1);
	return !fact->refuted_at;
}

void facts_charge(struct facts *facts, const struct fact *fact, size_t bytes)
{
	((struct fact *)fact)->bytes += bytes;
	facts->bytes += bytes;
}

void facts_refute(struct fact *fact)
{
	fact->refuted_at = 1;
	fact->confirmed_at = 0;
	fact->is_unmapped = false;
}

bool facts_are_wary(const struct facts *facts)
{
	return safe_distance(facts, code_view.last) < SHORT_LIFE_NS / SAFETY_FACTOR;
}

bool facts_recall(const struct facts *facts, const struct fact *fact, uint32_t key, uint32_t *ret)
{
	return pair_table_find(facts->notes, pair_key(fact->id, key), ret);
}

uint32_t facts_remember(struct facts *facts, const struct fact *fact, uint32_t key, uint32_t value)
{
	return pair_table_add(facts->notes, pair_key(fact->id, key), value);
}

void *facts_find_now(struct facts *facts, uint64_t address)
{
	struct fact *fact = look_up(facts, address);

	if (fact && !fact->refuted_at)
		confirm(facts, (gpointer[]){ fact }, 1);
	if (!fact || fact->refuted_at)
		fact = learn(facts, address, NULL);
	return fact;
}
