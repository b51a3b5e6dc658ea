/* The rules that follow from an architecture's calling convention alone. */
#include "unwind/arch/arch.h"

void rule_init_frame_pointer(struct rule *rule, const struct unspool_arch *arch)
{
	int64_t word = arch->word_size;

	rule_init(rule, SOURCE_FRAME_POINTER);
	rule->cfa = (struct place){ .kind = PLACE_REGISTER, .base = arch->fp, .offset = 2 * word };
	rule->return_address = (struct place){ .kind = PLACE_AT_CFA, .offset = -word };
	rule_save(rule, arch->fp, (struct place){ .kind = PLACE_AT_CFA, .offset = -2 * word });
}

void rule_init_entry(struct rule *rule, const struct unspool_arch *arch)
{
	rule_init(rule, SOURCE_ANALYSIS);
	rule->cfa = (struct place){ .kind = PLACE_REGISTER,
				    .base = arch->sp,
				    .offset = arch->call_push };
	if (arch->call_push)
		rule->return_address =
			(struct place){ .kind = PLACE_AT_CFA, .offset = -arch->call_push };
	else
		rule->return_address = (struct place){ .kind = PLACE_REGISTER, .base = arch->link };
}

void rule_init_frame_record(struct rule *rule, const struct unspool_arch *arch)
{
	rule_init_frame_pointer(rule, arch);
	rule->source = SOURCE_ANALYSIS;
	rule_lose(rule, arch->callee_saved & ~REGISTER_BIT(arch->fp));
}
