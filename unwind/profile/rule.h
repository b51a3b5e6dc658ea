/*
 * A rule says how to get from one instruction of a function to its caller's registers. Every
 * source of profiles produces this one type. The CFA is the caller's stack pointer at the call.
 */
#pragma once

#include "unwind/arch/arch.h"
#include "unwind/base/map.h"

enum place_kind {
	/* Lost. For a return address: there is no caller. */
	PLACE_UNDEFINED,
	/* The value is cfa + offset. */
	PLACE_CFA,
	/* The value is [cfa + offset]. */
	PLACE_AT_CFA,
	/* The value is base + offset. */
	PLACE_REGISTER,
	/* The value is [base + offset] + addend. */
	PLACE_AT_REGISTER,
	PLACE_EXPRESSION,
	PLACE_AT_EXPRESSION,
};

enum place_flag {
	/* The register itself still holds the saved value. */
	PLACE_ALSO_LIVE = 1,
	/* Saved below the stack pointer on purpose, so the register may have been reused. */
	PLACE_RED_ZONE = 2,
};

/* Places and rules have no padding, so that they can be hashed and compared as bytes. */
struct place {
	uint8_t kind;
	uint8_t flags;
	uint8_t base;
	/* In a rule's `saved`: the register whose value this is. */
	uint8_t number;
	union {
		int32_t addend;
		uint32_t expression_size;
	};
	union {
		int64_t offset;
		/* Lives as long as the image. */
		const uint8_t *expression;
	};
};

enum rule_source {
	SOURCE_EH_FRAME,
	SOURCE_DEBUG_FRAME,
	SOURCE_SFRAME,
	SOURCE_GO,
	SOURCE_ANALYSIS,
	SOURCE_FRAME_POINTER,
};

enum rule_flag {
	/* The caller was interrupted, so its address is not a return address. */
	RULE_SIGNAL_FRAME = 1,
	/* Just after clone: the new thread, whose result is 0, has no caller. */
	RULE_ROOT_IN_CHILD = 2,
	/* The function saves the registers that pass an exception to its handler. */
	RULE_MAY_THROW = 4,
	/* A function of Go's runtime has left the stack that the rule is for: walk/go_stacks.c. */
	RULE_GO_SYSTEM_STACK = 8,
	RULE_GO_MORE_STACK = 16,
	RULE_GO_CALLBACK = 32,
	RULE_GO_BORROWED_STACK = 64,
	RULE_GO_SCHEDULER = 128,
	RULE_GO_UNKNOWN_STACK = 256,
	/* HotSpot's interpreter, whose code does not tell whether its frame is set up yet. */
	RULE_INTERPRETER = 512,
	/* Of a generated prologue: it ends in a call to a routine that builds the frame. */
	RULE_BUILT_BY_CALL = 1024,
};

#define RULE_GO_SWITCHES                                                                         \
	(RULE_GO_SYSTEM_STACK | RULE_GO_MORE_STACK | RULE_GO_CALLBACK | RULE_GO_BORROWED_STACK | \
	 RULE_GO_SCHEDULER | RULE_GO_UNKNOWN_STACK)

struct rule {
	struct place cfa;
	struct place return_address;
	/* From analysis: the CFA is also the stack pointer plus this. 0 if that is not known. */
	int32_t depth;
	uint16_t flags;
	uint8_t source;
	uint8_t saved_count;
	/* Registers that are not listed keep their values. A stored rule has only those in use. */
	struct place saved[MAX_SAVED];
};

/* A rule with no caller. */
void rule_init(struct rule *rule, enum rule_source source);
/* Each register at most once. */
void rule_save(struct rule *rule, uint8_t number, struct place place);
/* Says that the registers in the mask cannot be recovered. */
void rule_lose(struct rule *rule, uint64_t registers);
/* NULL if the register keeps its value. */
const struct place *rule_find(const struct rule *rule, uint8_t number);
/* The rule of a frame that links to its caller's by the frame pointer. */
void rule_init_frame_pointer(struct rule *rule, const struct unspool_arch *arch);

/* The rule at a function's first instruction. */
void rule_init_entry(struct rule *rule, const struct unspool_arch *arch);

static inline bool rule_is_root(const struct rule *rule)
{
	return rule->return_address.kind == PLACE_UNDEFINED;
}

static inline bool rule_is_from_tables(const struct rule *rule)
{
	return rule->source < SOURCE_ANALYSIS;
}

/* Holds one copy of each distinct rule: most functions share theirs. A zeroed set is empty. */
struct rule_set {
	struct map by_hash;
};

/* The copy lives as long as the set. NULL if memory ran out. */
const struct rule *rule_set_intern(struct rule_set *set, const struct rule *rule);
void rule_set_clear(struct rule_set *set);

/* For both, `rule` may be NULL. */
const char *rule_source_name(const struct rule *rule);
void rule_format(const struct rule *rule, const struct unspool_arch *arch, char *text, size_t size);
