/*
 * On AArch64, a static glibc calls main through a stub that lies inside _start, after the call that
 * never returns. The tables take it for part of the root.
 *
 *	    bl abort
 *	__wrap_main:
 *	    nop (or bti c)
 *	    b main
 */
#include "unwind/walk/runtime.h"

#define INSTRUCTION_SIZE 4
#define STUB_LENGTH 2

static uint8_t flow_at(const struct site_query *query, uint64_t address)
{
	struct instruction_info info = { .flow = FLOW_TRAP };
	uint8_t code[INSTRUCTION_SIZE];

	if (space_read_code(query->space, query->mapping, address, code, sizeof(code)) ==
	    sizeof(code))
		arch_aarch64.scan(code, sizeof(code), address, &info);
	return info.flow;
}

static void examine(const struct site_query *query, struct site *site)
{
	struct rule entry;

	if (query->is_return_address || !site->rule || !rule_is_root(site->rule))
		return;
	for (uint64_t i = 0, start = query->pc; i < STUB_LENGTH; i++, start -= INSTRUCTION_SIZE) {
		if (flow_at(query, start - INSTRUCTION_SIZE) == FLOW_CALL &&
		    flow_at(query, start) == FLOW_NEXT &&
		    flow_at(query, start + INSTRUCTION_SIZE) == FLOW_JUMP) {
			rule_init_entry(&entry, &arch_aarch64);
			site->rule = rule_set_intern(&query->finder->rules, &entry);
		}
	}
}

const struct runtime runtime_glibc = { .arch = &arch_aarch64, .examine = examine };
