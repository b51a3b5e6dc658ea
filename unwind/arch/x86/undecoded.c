/* What an instruction that capstone does not know can do to the general registers. */
#include "unwind/arch/x86/x86.h"

/* `field` is ModRM's reg or rm, and `extended` is the REX bit that goes with it. */
static void clobber_encoded(struct instruction *out, unsigned field, bool extended)
{
	static const uint8_t by_encoding[] = { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI };

	out->clobbers |= REGISTER_BIT(extended ? R8 + (field & 7) : by_encoding[field & 7]);
}

void x86_translate_undecoded(const struct x86_encoding *encoding, struct instruction *out)
{
	bool writes_reg = false, writes_rm = false;

	/* Each case is 0xMOO: the opcode map, then the opcode. */
	switch (encoding->map << 8 | encoding->opcode) {
	case 0x101: /* rdpkru and other system instructions */
		out->clobbers = REGISTER_BIT(RAX) | REGISTER_BIT(RCX) | REGISTER_BIT(RDX);
		break;
	case 0x12c ... 0x12d: /* conversions to integers */
	case 0x52c ... 0x52d:
	case 0x150: /* mask and element moves */
	case 0x193:
	case 0x1c5:
	case 0x1d7:
	case 0x2f0 ... 0x2f7: /* bit manipulation */
	case 0x3f0:
		writes_reg = true;
		break;
	case 0x11e: /* rdssp */
		writes_rm = (encoding->modrm & 0x38) == 8;
		break;
	case 0x17e:
	case 0x57e:
	case 0x1c7: /* rdpid */
	case 0x314 ... 0x317:
		writes_rm = true;
		break;
	default:
		break;
	}
	if (writes_reg)
		clobber_encoded(out, encoding->modrm >> 3, encoding->rex & 4);
	if (writes_rm && encoding->modrm >= 0xc0)
		clobber_encoded(out, encoding->modrm, encoding->rex & 1);
}
