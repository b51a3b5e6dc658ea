/* Tells ARM code from Thumb code where no symbol does. A snapshot lacks the flag that would. */
#include "unwind/arch/arm.h"
#include "unwind/base/reader.h"

/* In words. */
#define FEWEST_SAMPLED 6
#define MOST_SAMPLED 16
#define MOST_SEARCHED 128

enum { MODE_ARM, MODE_THUMB };

static uint32_t word_at(const struct epilogue_query *query, uint64_t address)
{
	uint8_t bytes[4] = { 0 };

	query->read(query->context, address, bytes, sizeof(bytes));
	return (uint32_t)load_unsigned(bytes, sizeof(bytes), false);
}

/* b, bx, a pop of the pc, or a load of it. Data or another function may follow. */
static bool ends_arm_run(uint32_t word)
{
	return word >> 24 == 0xea || word >> 4 == 0xe12fff1 || (word & 0xffff8000) == 0xe8bd8000 ||
	       (word & 0xfe50f000) == 0xe410f000;
}

/*
 * Two thirds of ARM instructions have the condition "always" in their top four bits, and a tenth of
 * the words of Thumb code do. What lies between is left undecided.
 */
static uint8_t mode_by_conditions(const struct epilogue_query *query)
{
	size_t count = 0, always = 0;
	uint32_t word = 0;

	while (count < MOST_SAMPLED && !ends_arm_run(word)) {
		word = word_at(query, query->pc + 4 * count++);
		always += word >> 28 == 0xe;
	}
	for (uint64_t at = query->pc - 4; count < FEWEST_SAMPLED && always < 3; at -= 4, count++)
		always += word_at(query, at) >> 28 == 0xe;
	if (2 * always >= count)
		return MODE_ARM;
	return 4 * always <= count ? MODE_THUMB : MODE_UNKNOWN;
}

/* bx lr, or a pop of the pc. */
static bool is_thumb_return(uint32_t halfword)
{
	return halfword == 0x4770 || halfword >> 8 == 0xbd || halfword == 0xe8bd;
}

static uint8_t mode_of_next_return(const struct epilogue_query *query)
{
	for (size_t i = 0; i < MOST_SEARCHED; i++) {
		uint32_t word = word_at(query, query->pc + 4 * i);

		if ((word & 0x0fffffff) == 0x012fff1e || (word & 0xffff8003) == 0xe8bd8000 ||
		    word == 0xe49df004)
			return MODE_ARM;
		if (is_thumb_return(word & 0xffff) ||
		    (word >> 16 != 0xe8bd && is_thumb_return(word >> 16)))
			return MODE_THUMB;
	}
	return MODE_UNKNOWN;
}

uint8_t arm_guess_mode(const struct epilogue_query *query)
{
	uint8_t mode, other;

	if (query->pc % 4)
		return MODE_THUMB;
	mode = mode_by_conditions(query);
	other = mode_of_next_return(query);
	/*
	 * Hand-written ARM code may have hardly an instruction without a condition, and the words
	 * that were sampled may be the next function's.
	 */
	return other == MODE_UNKNOWN || other == mode ? mode : MODE_UNKNOWN;
}
