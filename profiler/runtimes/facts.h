/*
 * What has been read of a running virtual machine's objects, such as a compiled method. A sample is
 * walked some time after it was taken, and by then the object may be freed and its address reused.
 *
 * So each fact has *witnesses*: words of the process's memory that stay the same only while the
 * object lives. A fact holds for a sample if it was read before the sample, and its witnesses were
 * unchanged after it. The sample's time is that of code_view, in processes/live_code.h.
 */
#pragma once

#include "profiler/runtimes/remote.h"

/* The head of a larger struct, which is from g_malloc. A reader sets the first five members. */
struct fact {
	/* The addresses that it is about. */
	uint64_t start;
	uint64_t end;
	/* Two facts with the same one are about the same object. */
	uint64_t identity;
	/* The memory that it takes. */
	size_t bytes;
	/* It is of a kind that programs make and drop in quick succession. */
	bool is_transient;

	GArray *witnesses;
	uint32_t id;
	bool is_in_use;
	/* Its address has held another object. */
	bool is_successor;
	uint64_t first_seen;
	/* Earlier samples may have been in another object at this address. */
	uint64_t trusted_from;
	uint64_t confirmed_at;
	/* When a witness was first found changed or unreadable, or 0. */
	uint64_t refuted_at;
	/* It was unreadable, as when a machine gives its memory back on its way out. */
	bool is_unmapped;
	/* The time of the latest sample that it served. */
	uint64_t used_at;
};

struct fact_kind {
	/* Reads the object that has `address` now. NULL if there is none. */
	struct fact *(*read)(void *context, uint64_t address, const void *hint);
	/* Frees what the larger struct points to. */
	void (*clear)(struct fact *fact);
	/* Its reader can fail although another object has taken the address. */
	bool may_miss_successor;
	/* An object can leave and come back with the same witnesses: made anew, or moved twice. */
	bool may_recur;
	/* Its user has better evidence than `trusted_from`, for facts that are not transient. */
	bool is_checked_by_user;
};

/* The facts of one kind, in one process. It needs its machine's lock. */
struct facts;

struct facts *facts_new(const struct fact_kind *kind, void *context, struct remote *remote);
void facts_free(struct facts *facts);
/* Frees the facts that were replaced, and all if they take too much. No fact may be in use. */
void facts_tidy(struct facts *facts);

/*
 * The fact that held at `address` at the sample's time, or NULL. It lasts until facts_tidy.
 * `hint` is passed to the reader.
 */
void *facts_find(struct facts *facts, uint64_t address, const void *hint);
/* The fact that holds now, or NULL: for an object that another one keeps alive. */
void *facts_find_now(struct facts *facts, uint64_t address);

/* Whether something may have been at the address, although facts_find gives nothing. */
bool facts_are_unsure(struct facts *facts, uint64_t address);
/* Whether its object still lives, so that what was just read of it is its own. */
bool facts_still_hold(struct facts *facts, const struct fact *fact);

/* Counts memory that a fact has taken since it was read. */
void facts_charge(struct facts *facts, const struct fact *fact, size_t bytes);
/* For a fact that other evidence has shown to be wrong. facts_find then reads the object anew. */
void facts_refute(struct fact *fact);
/* Whether, lately, objects have been replaced within a fraction of a second. */
bool facts_are_wary(const struct facts *facts);

/*
 * For a machine that counts, at that address, the classes that it has unloaded. A new fact then
 * does not hold for samples from before the count rose, as its address may have been one of theirs.
 */
void facts_follow_unloads(struct remote *remote, uint64_t address);

/* Numbers that were worked out from a fact, each under a key of the caller's. */
bool facts_recall(const struct facts *facts, const struct fact *fact, uint32_t key, uint32_t *ret);
/* Returns `value`, which must be less than UINT32_MAX. */
uint32_t facts_remember(struct facts *facts, const struct fact *fact, uint32_t key, uint32_t value);

/* For readers. Witnesses that are added in the order of their addresses are checked fastest. */
void fact_witness(struct fact *fact, uint64_t address, const void *bytes, size_t size);
/* Reads a number, which then is a witness too. */
uint64_t fact_read_witness(struct fact *fact, struct remote *remote, uint64_t address, size_t size);
/* Frees a fact that a reader could not complete, and returns NULL. */
struct fact *fact_discard(struct fact *fact, const struct fact_kind *kind);
