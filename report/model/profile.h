/*
 * A profile: the samples of a recording, with the stacks, threads, locations and binaries that they
 * refer to. An id is an index into one of the profile's arrays, and stays valid as they grow.
 * Strings are interned in the profile, so they compare by address, and are never NULL.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "report/model/pair_table.h"

#define PROFILE_ERROR g_quark_from_static_string("unspool-profile")

/* The values of these two enums are stored in .unspool files: do not renumber them. */

enum profile_unit {
	UNIT_SAMPLES,
	UNIT_MICROSECONDS,
	UNIT_EVENTS,
	UNIT_BYTES,
	UNIT_OBJECTS,
	UNIT_COUNT,
};

enum location_kind {
	LOCATION_NATIVE,
	LOCATION_KERNEL,
	/* JIT code. */
	LOCATION_GENERATED,
	/* A pseudo-frame, such as "[incomplete: no rule]" or "[stitched]". */
	LOCATION_REMARK,
	/* A function of an interpreted language, which has no machine code of its own. */
	LOCATION_LANGUAGE,
	LOCATION_KIND_COUNT,
};

#define MAX_VALUE_TYPES 32

/* One thing that samples measure, such as running time, waiting time, or an event's count. */
struct value_type {
	const char *name;
	enum profile_unit unit;
	/* The CPU time that one sample stands for, or 0. */
	uint64_t period_ns;
	/* Graphs and tables sum the shown types, which share one unit, and ignore the rest. */
	bool is_shown;
	/* It is an amount that is held, such as memory in use. Releases take its samples back. */
	bool is_level;
};

/* Binary 0 stands for none. */
struct profile_binary {
	const char *path;
	/* In hexadecimal. */
	const char *build_id;
	/* The ELF address range of its code, and the file offset of the start. 0 if unknown. */
	uint64_t text_start;
	uint64_t text_end;
	uint64_t text_offset;
	/* From .gnu_debuglink: how a binary without a build id is matched with its debug file. */
	const char *debug_link;
	uint32_t debug_link_crc;
	/* The language runtime that it implements, such as "python". */
	const char *runtime;
};

/* A function, real or inlined, and a source position in it. */
struct profile_line {
	const char *function;
	const char *file;
	uint32_t number;
};

/* One code address, or one pseudo-frame. */
struct profile_location {
	/* An ELF address, where there is a binary. */
	uint64_t address;
	uint32_t binary;
	/*
	 * Its entries in `lines`, innermost first: the inlined functions, then the function that
	 * they were inlined into. The count is 0 until the location is named.
	 */
	uint32_t first_line;
	uint16_t line_count;
	uint8_t kind;
};

/* Stacks form a prefix tree: each is its innermost location plus the stack of its callers. */
struct profile_stack {
	uint32_t callers;
	uint32_t location;
	/*
	 * The first stack whose `callers` is this one, or 0. Most stacks have at most one, so only
	 * the later ones cost an entry in `stack_ids`.
	 */
	uint32_t first_callee;
	uint32_t first_callee_location;
};

#define EMPTY_STACK 0
/* File readers refuse a larger sum of weights, so sums and percentages cannot overflow. */
#define MAX_TOTAL_WEIGHT (UINT64_C(1) << 62)

/* A thread gets a new entry when it or its process is renamed. */
struct profile_thread {
	uint32_t pid;
	uint32_t tid;
	const char *process_name;
	const char *name;
	/* Of its process. Each is empty if it is not known. */
	const char *command;
	const char *cgroup;
	/* The pid of its parent, then of that one's parent and so on, with spaces between. */
	const char *ancestors;
};

/* A sample with several values is stored once for each, with the same time, thread and stack. */
struct profile_sample {
	/* Nanoseconds since the recording began. */
	uint64_t time;
	uint64_t weight;
	uint32_t thread;
	uint32_t stack;
	uint32_t cpu;
	/* What `weight` measures: an index into the profile's `values`. */
	uint32_t value;
};

/* The end of a sample of a level, such as the free of an allocation. */
struct profile_release {
	uint64_t time;
	/* As it was added, but for its CPU. */
	struct profile_sample sample;
};

/* The summed weight of all samples with this thread, stack and value type. */
struct profile_total {
	uint32_t thread;
	uint32_t stack;
	uint64_t weight;
	uint32_t value;
};

struct profile {
	/* The unit and the name of the sum of the shown values. */
	enum profile_unit unit;
	const char *event;
	/* What was profiled, for a heading. */
	const char *title;
	/* The CPU time that one sample stands for. 0 if the event is not a clock. */
	uint64_t period_ns;
	/* Nanoseconds since 1970, or 0. */
	uint64_t start_time;
	uint64_t duration_ns;
	uint64_t lost;
	/* Frees that were not seen, so that the levels may be too high. */
	uint64_t lost_releases;
	/* The mean number of bytes between two sampled allocations, or 0. */
	uint64_t period_bytes;
	/* The input had fractional counts, so the weights are 10 to this power times those. */
	unsigned decimals;

	/*
	 * Of struct value_type. If empty, there is one implicit type, with id 0, and it is shown.
	 */
	GArray *values;
	GArray *binaries;
	GArray *locations;
	GArray *lines;
	GArray *stacks;
	GArray *threads;
	/* One for each distinct thread, stack and value. */
	GArray *totals;
	/* The summed weights of the shown value types, and of the hidden ones. */
	uint64_t total_weight;
	uint64_t hidden_weight;
	/* For each value type, over the weights of all its samples. They tell the sampling noise.
	 */
	struct {
		double sum;
		double squares;
	} moments[MAX_VALUE_TYPES];
	/* Every sample, if `keeps_timeline` is set: only then does memory grow with time. */
	GArray *timeline;
	/* Kept with the timeline, which still has their samples. The totals do not. */
	GArray *releases;
	bool keeps_timeline;
	/* Some samples came without times, as those of a folded file do. */
	bool lacks_times;
	/* Some location is a LOCATION_LANGUAGE. */
	bool has_language_frames;

	/* These find an existing string, stack, thread, total or remark by its contents. */
	GStringChunk *strings;
	bool borrows_strings;
	/* It is only on its way into a merge, which finds equal stacks and totals anyway. */
	bool allows_duplicates;
	struct pair_table *stack_ids;
	GHashTable *thread_ids;
	struct pair_table *total_ids;
	struct pair_table *remark_ids;
	struct pair_table *outer_ids;
};

#define profile_value(profile, id) (&g_array_index((profile)->values, struct value_type, id))
#define profile_binary(profile, id) (&g_array_index((profile)->binaries, struct profile_binary, id))
#define profile_location(profile, id) \
	(&g_array_index((profile)->locations, struct profile_location, id))
#define profile_line(profile, id) (&g_array_index((profile)->lines, struct profile_line, id))
#define profile_stack(profile, id) (&g_array_index((profile)->stacks, struct profile_stack, id))
#define profile_thread(profile, id) (&g_array_index((profile)->threads, struct profile_thread, id))
#define profile_total(profile, id) (&g_array_index((profile)->totals, struct profile_total, id))
#define profile_sample(profile, id) (&g_array_index((profile)->timeline, struct profile_sample, id))
#define profile_release(profile, id) \
	(&g_array_index((profile)->releases, struct profile_release, id))

struct profile *profile_new(void);
/* An empty profile with the same description and value types, which keeps the same. */
struct profile *profile_new_like(const struct profile *original);
/* Gives an empty profile that description and those value types. */
void profile_describe_like(struct profile *profile, const struct profile *original);
/* An empty profile whose strings are the lender's, which must outlive it. */
struct profile *profile_new_borrowing(struct profile *lender);
void profile_free(struct profile *profile);
typedef struct profile Profile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profile, profile_free)

/* The profile's copy of `text`, as valid UTF-8 with no control characters. NULL gives "". */
const char *profile_string(struct profile *profile, const char *text);

/* These two never look for an equal item: the caller must avoid duplicates itself. */
uint32_t profile_add_binary(struct profile *profile, const struct profile_binary *binary);
uint32_t profile_add_location(struct profile *profile, enum location_kind kind, uint32_t binary,
			      uint64_t address);
void profile_name_location(struct profile *profile, uint32_t location,
			   const struct profile_line *lines, size_t count);
/* The same, for lines whose strings are the profile's own already. */
void profile_set_lines(struct profile *profile, uint32_t location, const struct profile_line *lines,
		       size_t count);

/* Whether a frame of this name, in a format that has only names, is a pseudo-frame. */
bool is_remark(const char *name);

/* These intern: each returns the id of an equal item, which it adds if there is none. */
uint32_t profile_remark(struct profile *profile, const char *text);
/* A named location without that many of its innermost lines. */
uint32_t profile_outer_location(struct profile *profile, uint32_t location, uint32_t dropped);
uint32_t profile_push_frame(struct profile *profile, uint32_t callers, uint32_t location);
uint32_t profile_add_thread(struct profile *profile, const struct profile_thread *thread);

/* Prepares the CPU's cache for a profile_push_frame. */
static inline void profile_prefetch_frame(const struct profile *profile, uint32_t callers,
					  uint32_t location)
{
	__builtin_prefetch(profile_stack(profile, callers));
	pair_table_prefetch(profile->stack_ids, pair_key(callers, location));
}

void profile_add_sample(struct profile *profile, const struct profile_sample *sample);
void profile_add_release(struct profile *profile, const struct profile_release *release);
void profile_prefetch_sample(const struct profile *profile, const struct profile_sample *sample);
/* Iterate over the timeline or, without one, over the totals, as samples at time 0. */
size_t profile_sample_count(const struct profile *profile);
struct profile_sample profile_sample_at(const struct profile *profile, size_t index);
bool profile_has_timeline(const struct profile *profile);
/* How much weight can still be added before the sum passes MAX_TOTAL_WEIGHT. */
uint64_t profile_weight_left(const struct profile *profile);

/* Multiplies every total, to keep at least that many decimals. False if their sum would overflow.
 */
bool profile_raise_decimals(struct profile *profile, unsigned decimals);

static inline bool profile_shows(const struct profile *profile, uint32_t value)
{
	return !profile->values->len || profile_value(profile, value)->is_shown;
}

/* Drops the timeline, and the totals but those of levels. Every id of another kind stays valid. */
void profile_clear_samples(struct profile *profile);

/* "1234 samples of cpu-clock in 10.0 s; 56 samples were lost". Free it with g_free. */
char *profile_describe(const struct profile *profile);
/* "1234", or for a time or a size, "1.23 s" and "12.3 MiB". Free it with g_free. */
char *profile_amount(enum profile_unit unit, uint64_t amount);
/* "worker (redis, 1234)". Free it with g_free. */
char *profile_thread_title(const struct profile_thread *thread);
/* "redis (1234)". Free it with g_free. */
char *profile_process_title(const struct profile_thread *thread);
/* What follows the last slash. */
const char *file_name_of(const char *path);
const char *profile_unit_name(enum profile_unit unit);
/* "BASENAME+0xADDRESS", for code that has no symbol. Free it with g_free. */
char *name_by_address(const char *path, uint64_t address);
