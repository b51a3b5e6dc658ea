#include "unwind/arch/x86/retpoline.h"

#include "unwind/base/reader.h"

#define CALL 0xe8
#define CALL_LENGTH 5
#define SHORT_JUMP 0xeb
#define INT3 0xcc
/* The speculation trap, and any padding after it. */
#define LONGEST_TRAP 20

uint8_t x86_retpoline_store(const uint8_t *code, size_t size)
{
	static const uint8_t by_encoding[] = { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI,
					       R8,  R9,	 R10, R11, R12, R13, R14, R15 };

	if (size <= RETPOLINE_STORE_LENGTH || (code[0] & ~4) != 0x48 || code[1] != 0x89 ||
	    (code[2] & 0xc7) != 4 || code[3] != 0x24 || code[4] != 0xc3)
		return NO_REGISTER;
	return by_encoding[(code[0] & 4) << 1 | code[2] >> 3];
}

size_t x86_return_thunk_end(const uint8_t *bytes, size_t size)
{
	struct reader code = reader_over(bytes, size, false);

	if (READER_MATCH(&code, 0x48, 0x8d, 0x64, 0x24, 8, 0xc3) ||
	    READER_MATCH(&code, 0x48, 0x83, 0xc4, 8, 0xc3))
		return (size_t)(code.at - bytes);
	return 0;
}

/* From the first call to the ret. Returns its length, or 0. */
static size_t match_sequence(const uint8_t *bytes, size_t size, uint8_t *target_ret)
{
	struct reader code = reader_over(bytes, size, false);
	uint64_t distance = READER_MATCH(&code, CALL) ? reader_unsigned(&code, 4) : 0;
	size_t tail = CALL_LENGTH + distance, end;

	if (distance - 1 >= LONGEST_TRAP || tail >= size ||
	    !(READER_MATCH(&code, 0xf3, 0x90) || READER_MATCH(&code, 0x0f, 0xae, 0xe8) ||
	      READER_MATCH(&code, INT3)))
		return 0;
	*target_ret = x86_retpoline_store(bytes + tail, size - tail);
	end = *target_ret != NO_REGISTER ? RETPOLINE_STORE_LENGTH + 1
					 : x86_return_thunk_end(bytes + tail, size - tail);
	return end ? tail + end : 0;
}

static size_t match_inline_call(const uint8_t *code, size_t size, uint8_t *target_ret)
{
	size_t call = 2 + code[1], length = match_sequence(code + 2, size - 2, target_ret);

	/* -mharden-sls puts an int3 after the ret. */
	if (!length || *target_ret == NO_REGISTER || code[1] - length > 1 ||
	    call + CALL_LENGTH > size || code[call] != CALL ||
	    (int32_t)load_unsigned(code + call + 1, 4, false) != -(code[1] + CALL_LENGTH))
		return 0;
	return call + CALL_LENGTH;
}

bool x86_match_thunk(const uint8_t *code, size_t size, struct instruction_info *ret,
		     uint8_t *target_ret)
{
	enum flow_kind flow = FLOW_CALL_INDIRECT;
	size_t length = 0;

	if (size < 3)
		return false;
	if (code[0] == SHORT_JUMP && code[2] == CALL) {
		length = match_inline_call(code, size, target_ret);
	} else if (code[0] == CALL && !code[2]) {
		length = match_sequence(code, size, target_ret);
		flow = length && *target_ret == NO_REGISTER ? FLOW_RETURN : FLOW_JUMP_INDIRECT;
	}
	if (length)
		*ret = (struct instruction_info){ .length = (uint8_t)length,
						  .flow = flow,
						  .is_thunk = true };
	return length;
}

bool x86_ends_in_thunk(const uint8_t *code, size_t size)
{
	const size_t length = RETPOLINE_STORE_LENGTH + 1;

	return size >= length && x86_retpoline_store(code + size - length, length) != NO_REGISTER;
}
