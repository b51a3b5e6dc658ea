/* The i386 descriptor. It uses the x86-64 decoder, and renumbers the registers. */
#include <elf.h>
#include <string.h>

#include "unwind/arch/x86/x86.h"
#include "unwind/base/reader.h"
#include "unwind/base/vector.h"
#include "unwind/rules/rule.h"

enum { EAX, ECX, EDX, EBX, ESP, EBP, ESI, EDI, REGISTER_COUNT };

#define CALLEE_SAVED (REGISTER_BIT(EBX) | REGISTER_BIT(EBP) | REGISTER_BIT(ESI) | REGISTER_BIT(EDI))
#define OPCODE_RET_IMM16 0xc2

static const char *const register_names[] = {
	"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi"
};

/* 32-bit padding: mov %esi, %esi, and lea 0(%reg), %reg with or without a SIB byte and %cs. */
static bool is_nop_move(const uint8_t *code, size_t length)
{
	static const uint8_t zeros[4];
	size_t fixed;

	if (length > 3 && code[0] == 0x2e) {
		code++;
		length--;
	}
	fixed = length > 2 && (code[1] & 7) == 4 ? 3 : 2;
	if (length == 2)
		return code[0] == 0x89 && code[1] == 0xf6;
	return length > fixed && length <= fixed + 4 && code[0] == 0x8d &&
	       (code[1] >> 3 & 7) == (code[fixed - 1] & 7) && (fixed == 2 || code[2] >> 3 == 4) &&
	       memcmp(code + fixed, zeros, length - fixed) == 0;
}

static bool scan(const uint8_t *code, size_t size, uint64_t address, struct instruction_info *ret)
{
	struct x86_encoding encoding;

	if (!x86_parse(code, size, 4, &encoding))
		return false;
	x86_classify(&encoding, code, address, ret);
	ret->is_padding |= is_nop_move(code, ret->length);
	return true;
}

static uint8_t renumber(uint8_t number)
{
	static const uint8_t numbers[] = { [RAX] = EAX, [RDX] = EDX, [RCX] = ECX, [RBX] = EBX,
					   [RSI] = ESI, [RDI] = EDI, [RBP] = EBP, [RSP] = ESP };

	return number < sizeof(numbers) ? numbers[number] : number;
}

static bool decode(void *decoder, const uint8_t *code, size_t size, uint64_t address,
		   struct instruction *ret)
{
	uint64_t clobbers = 0;

	if (!x86_decode(decoder, code, size, address, ret))
		return false;
	for (int number = 0; number < REGISTER_COUNT; number++)
		clobbers |= (ret->clobbers >> number & 1) << renumber((uint8_t)number);
	ret->clobbers = is_call(&ret->info) ? clobbers & ~CALLEE_SAVED : clobbers;
	ret->info.is_padding |= is_nop_move(code, ret->info.length);
	for (size_t i = 0; i < ret->operation_count; i++) {
		ret->operations[i].value = renumber(ret->operations[i].value);
		ret->operations[i].base = renumber(ret->operations[i].base);
		ret->operations[i].index = renumber(ret->operations[i].index);
	}
	return true;
}

static void refine_call(const uint8_t *callee, size_t size, uint64_t return_address,
			struct instruction *call)
{
	struct operation sum = {
		.kind = OPERATION_ADD, .value = ESP, .base = ESP, .index = NO_REGISTER
	};
	struct instruction_info info;

	/*
	 * __x86.get_pc_thunk is mov (%esp), %reg; ret. So the call just sets the register to its
	 * return address, from which position-independent code finds its jump tables.
	 */
	if (size >= 4 && callee[0] == 0x8b && (callee[1] & 0xc7) == 4 && callee[2] == 0x24 &&
	    callee[3] == 0xc3) {
		*call = (struct instruction){ .info.length = call->info.length,
					      .operation_count = 1,
					      .keeps_condition = true };
		call->operations[0] =
			(struct operation){ (int64_t)return_address, OPERATION_ADD, callee[1] >> 3,
					    NO_REGISTER, NO_REGISTER };
		return;
	}
	/*
	 * A function that returns a struct pops the hidden pointer to it, with ret $4. The callee's
	 * first return shows whether this one does.
	 */
	for (size_t at = 0; at < size && scan(callee + at, size - at, 0, &info);
	     at += info.length) {
		if (info.flow != FLOW_RETURN)
			continue;
		if (callee[at] == OPCODE_RET_IMM16) {
			sum.constant = callee[at + 1] | callee[at + 2] << 8;
			call->operations[call->operation_count++] = sum;
		}
		return;
	}
}

static bool ends_in_call(const uint8_t *code, size_t size, uint64_t end,
			 struct instruction_info *ret)
{
	return x86_ends_in_call(4, code, size, end, ret);
}

static size_t signal_trampoline(const uint8_t *code, size_t size, struct rule *ret)
{
	/*
	 * `context_offset` is that of the sigcontext from the stack pointer. The forms are:
	 *
	 *	pop %eax; mov $__NR_sigreturn, %eax; int $0x80
	 *	the same, once the signal's number has been popped
	 *	mov $__NR_rt_sigreturn, %eax; int $0x80
	 */
	static const struct {
		uint8_t code[8], length, context_offset;
	} forms[] = { { { 0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80 }, 8, 4 },
		      { { 0xb8, 119, 0, 0, 0, 0xcd, 0x80 }, 7, 0 },
		      { { 0xb8, 173, 0, 0, 0, 0xcd, 0x80 }, 7, 160 } };
	/* Where the kernel's struct sigcontext keeps each register. */
	static const uint8_t offsets[] = { [EDI] = 16, [ESI] = 20, [EBP] = 24, [ESP] = 28,
					   [EBX] = 32, [EDX] = 36, [ECX] = 40, [EAX] = 44 };
	enum { PC_OFFSET = 56 };
	struct place place = { .kind = PLACE_AT_REGISTER, .base = ESP };

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		if (!bytes_begin_with(code, size, forms[i].code, forms[i].length))
			continue;
		rule_init(ret, SOURCE_ANALYSIS);
		ret->flags = RULE_SIGNAL_FRAME;
		for (int number = 0; number < REGISTER_COUNT; number++) {
			place.offset = forms[i].context_offset + offsets[number];
			if (number == ESP)
				ret->cfa = place;
			else
				rule_save(ret, (uint8_t)number, place);
		}
		place.offset = forms[i].context_offset + PC_OFFSET;
		ret->return_address = place;
		return forms[i].length;
	}
	return 0;
}

static void *decoder_create(void)
{
	return x86_decoder_create(4);
}

const struct unspool_arch arch_i386 = {
	.name = "i386",
	.elf_machine = EM_386,
	.word_size = 4,
	.register_count = REGISTER_COUNT,
	.register_names = register_names,
	.wide = { x86_vector_names, 21, 8, 16 },
	.sp = ESP,
	.fp = EBP,
	.has_frame_records = true,
	.link = NO_REGISTER,
	.pc_column = 8,
	.callee_saved = CALLEE_SAVED,
	.system_call_result = EAX,
	.clone_calls = { 120, 435 },
	.call_push = 4,
	.stack_alignment = 16,
	.scan = scan,
	.decoder_create = decoder_create,
	.decoder_destroy = x86_decoder_destroy,
	.decode = decode,
	.refine_call = refine_call,
	.ends_in_call = ends_in_call,
	.signal_trampoline = signal_trampoline,
};
