/*
 * A rule says how to get from one instruction of a function to its caller's registers. Every
 * rule source produces this one type. As in DWARF, most values are found from the canonical frame
 * address (CFA), which is the caller's stack pointer before the call.
 */
#pragma once

#include "unwind/base/map.h"

/* Rules number registers as DWARF does. These are the general ones of the largest architecture. */
#define MAX_REGISTERS 33
/* After those come the callee-saved floating-point registers. */
#define MAX_SAVED (MAX_REGISTERS + 18)
#define NO_REGISTER UINT8_MAX

#define REGISTER_BIT(number) (UINT64_C(1) << (number))

/* How to get one of the caller's values: DWARF's register rules, and its rules for the CFA. */
enum place_kind {
	/* The value cannot be recovered. For a return address: there is no caller. */
	PLACE_UNDEFINED,
	/* The value is cfa + offset. */
	PLACE_CFA,
	/* The value is [cfa + offset]. */
	PLACE_AT_CFA,
	/* The value is base + offset. */
	PLACE_REGISTER,
	/* The value is [base + offset] + addend. */
	PLACE_AT_REGISTER,
	/* The value is the result of a DWARF expression. */
	PLACE_EXPRESSION,
	/* The value is in memory, at the address that a DWARF expression gives. */
	PLACE_AT_EXPRESSION,
};

enum place_flag {
	/* The register itself still holds the saved value. */
	PLACE_ALSO_LIVE = 1,
	/*
	 * The slot is below the stack pointer because it is in the red zone, and not because it was
	 * popped. The register may have been reused.
	 */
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

/* An image asks its sources in this order, and takes the first rule that it gets. */
enum rule_source {
	/* Ahead of .eh_frame, which a Mach-O image uses only where this sends it there. */
	SOURCE_COMPACT_UNWIND,
	SOURCE_EH_FRAME,
	/* Ahead of .debug_frame, because Go's marks neither root functions nor stack switches. */
	SOURCE_GO,
	SOURCE_DEBUG_FRAME,
	SOURCE_SFRAME,
	SOURCE_EXIDX,
	SOURCE_ANALYSIS,
	/* Asked apart from those: corrected rules for a function whose CFI contradicts its code. */
	SOURCE_AUDIT,
	/* The sources above read an object. The frame-pointer rule is the same everywhere. */
	OBJECT_SOURCE_COUNT,
	SOURCE_FRAME_POINTER = OBJECT_SOURCE_COUNT,
};

enum rule_flag {
	/* The next frame was interrupted, so its pc is exact and not a return address. */
	RULE_SIGNAL_FRAME = 1,
	/*
	 * Just after the clone system call. If its result is 0, this is the new thread, which has
	 * no caller.
	 */
	RULE_ROOT_IN_CHILD = 2,
	/*
	 * The function saves the registers that pass an exception to a landing pad, so it probably
	 * ends in __builtin_eh_return. See runtimes/libgcc.
	 */
	RULE_EH_RETURN = 4,
	/*
	 * The function may have switched stacks, as Go's systemstack does. The rule describes its
	 * frame on the stack that it was called on, and only its runtime knows where that is.
	 */
	RULE_OTHER_STACK = 8,
	/* It describes the complete frame, so it is wrong in the prologue and the epilogues. */
	RULE_ONLY_AT_CALLS = 16,
};

struct rule {
	struct place cfa;
	struct place return_address;
	/*
	 * From analysis: the CFA less the stack pointer, even if `cfa` is based on another
	 * register. 0 if that is not known.
	 */
	int32_t depth;
	uint16_t flags;
	uint8_t source;
	uint8_t saved_count;
	/*
	 * Registers that are not listed keep their values. An interned rule is allocated with room
	 * for only `saved_count` of these, so it must not be copied as a struct.
	 */
	struct place saved[MAX_SAVED];
};

/* Starts a rule whose return address is undefined, which marks the root of a stack. */
void rule_init(struct rule *rule, enum rule_source source);
/* Records where the caller's value of a register is. At most once for each register. */
void rule_save(struct rule *rule, uint8_t number, struct place place);
/* Says that the registers in the mask cannot be recovered. */
void rule_lose(struct rule *rule, uint64_t registers);
/* NULL if the register keeps its value. */
const struct place *rule_find(const struct rule *rule, uint8_t number);
/* `from` may be interned. */
void rule_copy(struct rule *to, const struct rule *from);
bool rule_has_expression(const struct rule *rule);

static inline bool rule_is_root(const struct rule *rule)
{
	return rule->return_address.kind == PLACE_UNDEFINED;
}

static inline bool rule_is_from_tables(const struct rule *rule)
{
	return rule->source < SOURCE_ANALYSIS;
}

static inline bool rule_is_from_cfi(const struct rule *rule)
{
	return rule->source == SOURCE_EH_FRAME || rule->source == SOURCE_DEBUG_FRAME;
}

static inline bool rule_tracks_wide_registers(const struct rule *rule)
{
	return rule_is_from_cfi(rule) || rule->source == SOURCE_COMPACT_UNWIND ||
	       rule->source == SOURCE_EXIDX;
}

/* Holds one copy of each distinct rule: most functions share theirs. A zeroed set is empty. */
struct rule_set {
	struct map by_hash;
};

/* The copy lives as long as the set. NULL if memory ran out. */
const struct rule *rule_set_intern(struct rule_set *set, const struct rule *rule);
void rule_set_clear(struct rule_set *set);

/* "none" for NULL. */
const char *rule_source_name(const struct rule *rule);
