/*
 * What was sampled, with every address resolved. Things refer to each other by their index in
 * the profile's arrays, which only ever grow. Strings belong to the profile and are never NULL.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define PROFILE_ERROR g_quark_from_static_string("unspool-profile")

/* The numbers of these two enums are in files. */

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
	LOCATION_GENERATED,
	/* Not code but a remark on the stack, such as why it is incomplete. */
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
	/* As in the profile. */
	uint64_t period_ns;
	/* Views add up the types that are shown, which have one unit, and leave out the others. */
	bool is_shown;
};

/* Binary 0 stands for none. */
struct profile_binary {
	const char *path;
	/* In hexadecimal. */
	const char *build_id;
	/* The ELF addresses of its code, and where that begins in the file. 0 if not known. */
	uint64_t text_start;
	uint64_t text_end;
	uint64_t text_offset;
	/* From .gnu_debuglink: how a binary without a build id is matched with its debug file. */
	const char *debug_link;
	uint32_t debug_link_crc;
	/* The language runtime that it implements, such as "python". */
	const char *runtime;
};

struct profile_line {
	const char *function;
	const char *file;
	uint32_t number;
};

struct profile_location {
	/* An ELF address, where there is a binary. */
	uint64_t address;
	uint32_t binary;
	/* Innermost first: all but the last were inlined. None until the location is named. */
	uint32_t first_line;
	uint16_t line_count;
	uint8_t kind;
};

/* A stack is its innermost location, and the stack of that frame's callers. */
struct profile_stack {
	uint32_t callers;
	uint32_t location;
	/* The first stack that was built on it. Only the later ones are in `stack_ids`. */
	uint32_t first_callee;
};

#define EMPTY_STACK 0
/* No reader takes more weight in all, so sums and percentages cannot overflow. */
#define MAX_TOTAL_WEIGHT (UINT64_C(1) << 62)

/* A thread that is renamed, or whose process is, counts as another. */
struct profile_thread {
	uint32_t pid;
	uint32_t tid;
	const char *process_name;
	const char *name;
};

/* A sample with several values is one of these for each, with the same time, thread and stack. */
struct profile_sample {
	/* Nanoseconds since the recording began. */
	uint64_t time;
	uint64_t weight;
	uint32_t thread;
	uint32_t stack;
	uint32_t cpu;
	/* The type of the weight. */
	uint32_t value;
};

struct profile_total {
	uint32_t thread;
	uint32_t stack;
	uint64_t weight;
	uint32_t value;
};

struct profile {
	/* What the shown values add up to. */
	enum profile_unit unit;
	const char *event;
	/* What was profiled, for a heading. */
	const char *title;
	/* The CPU time that one sample stands for. 0 if the event is no clock. */
	uint64_t period_ns;
	/* Nanoseconds since 1970, or 0. */
	uint64_t start_time;
	uint64_t duration_ns;
	uint64_t lost;

	/* Of struct value_type. If it is empty, all samples have value 0, which is shown. */
	GArray *values;
	GArray *binaries;
	GArray *locations;
	GArray *lines;
	GArray *stacks;
	GArray *threads;
	/* One for each distinct thread, stack and value. */
	GArray *totals;
	/* Of the shown values, and of the others. */
	uint64_t total_weight;
	uint64_t hidden_weight;
	/* Every sample, if `keeps_timeline` is set: only then does memory grow with time. */
	GArray *timeline;
	bool keeps_timeline;
	/* Some samples came without times, as those of a folded file do. */
	bool lacks_times;

	GStringChunk *strings;
	GHashTable *stack_ids;
	GHashTable *thread_ids;
	GHashTable *total_ids;
	GHashTable *remark_ids;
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

struct profile *profile_new(void);
/* An empty one of the same recording. */
struct profile *profile_new_like(const struct profile *model);
void profile_free(struct profile *profile);
typedef struct profile Profile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profile, profile_free)

/* The profile's copy of `text`, as valid UTF-8 with no control characters. NULL gives "". */
const char *profile_string(struct profile *profile, const char *text);

/* These two always add. The caller knows which of its binaries and addresses are the same. */
uint32_t profile_add_binary(struct profile *profile, const struct profile_binary *binary);
uint32_t profile_add_location(struct profile *profile, enum location_kind kind, uint32_t binary,
			      uint64_t address);
void profile_name_location(struct profile *profile, uint32_t location,
			   const struct profile_line *lines, size_t count);

/* These return the id of an equal item, if there is one. */
uint32_t profile_remark(struct profile *profile, const char *text);
uint32_t profile_push_frame(struct profile *profile, uint32_t callers, uint32_t location);
uint32_t profile_add_thread(struct profile *profile, const struct profile_thread *thread);

void profile_add_sample(struct profile *profile, const struct profile_sample *sample);
/* Each sample if there is a timeline. Otherwise each total, as a sample at time 0. */
size_t profile_sample_count(const struct profile *profile);
struct profile_sample profile_sample_at(const struct profile *profile, size_t index);
bool profile_has_timeline(const struct profile *profile);
/* How much more weight a reader may add. */
uint64_t profile_weight_left(const struct profile *profile);

static inline bool profile_shows(const struct profile *profile, uint32_t value)
{
	return !profile->values->len || profile_value(profile, value)->is_shown;
}

/* Drops the samples, and keeps what they referred to. */
void profile_clear_samples(struct profile *profile);

/* "1234 samples of cpu-clock in 10.0 s". Free it with g_free. */
char *profile_describe(const struct profile *profile);
/* "worker (redis, 1234)". Free it with g_free. */
char *profile_thread_title(const struct profile_thread *thread);
const char *profile_unit_name(enum profile_unit unit);
/* "BASENAME+0xADDRESS", the name of code that has none. Free it with g_free. */
char *name_by_address(const char *path, uint64_t address);
