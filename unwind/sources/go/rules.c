/* Rules from the frame sizes in Go's table. */
#include "unwind/sources/go/table.h"

/* On AArch64, a signal handler that injects a call pushes the link register in so many bytes. */
#define INJECTED_SIZE 16
/* asyncPreempt returns through this one, having popped those bytes too. */
#define AARCH64_TEMPORARY 27

static uint16_t flags_of(const struct go_function *function, const char *name)
{
	/* A signal handler makes it look as if the interrupted instruction had called these. */
	static const char *const injected[] = { "runtime.asyncPreempt", "runtime.sigpanic0",
						"runtime.sigpanic", "runtime.debugCallV2" };

	for (size_t i = 0; i < ARRAY_SIZE(injected); i++) {
		if (strcmp(name, injected[i]) == 0)
			return RULE_SIGNAL_FRAME;
	}
	return function->flags & GO_WRITES_SP ? RULE_OTHER_STACK : 0;
}

/* Go has no callee-saved registers, but for the frame pointer and the current goroutine. */
static uint64_t preserved_registers(const struct unspool_arch *arch)
{
	uint8_t goroutine = go_register(arch);

	return REGISTER_BIT(arch->fp) | (goroutine == NO_REGISTER ? 0 : REGISTER_BIT(goroutine));
}

/*
 * `frame_size` is how far the function has lowered the stack pointer. The frames are:
 *
 *	x86-64                              AArch64
 *	cfa - 8    return address           sp        return address
 *	cfa - 16   caller's frame pointer   sp - 8    caller's frame pointer
 *
 * With a size of 0, no frame pointer is saved, and AArch64's return address is in the link
 * register.
 */
static void make_rule(const struct unspool_arch *arch, int32_t frame_size, struct rule *rule)
{
	int64_t word = arch->word_size, size = (int64_t)frame_size + arch->call_push;

	rule->cfa = (struct place){ .kind = PLACE_REGISTER, .base = arch->sp, .offset = size };
	if (size)
		rule->return_address = (struct place){ .kind = PLACE_AT_CFA,
						       .offset = arch->call_push ? -word : -size };
	else
		rule->return_address = (struct place){ .kind = PLACE_REGISTER, .base = arch->link };
	rule_lose(rule, arch->callee_saved & ~preserved_registers(arch));
	if (frame_size && word == 8)
		rule_save(rule, arch->fp,
			  (struct place){ .kind = PLACE_AT_CFA,
					  .offset = arch->call_push ? -2 * word : -size - word });
}

/* The interrupted function may be a leaf, whose return address was only in the link register. */
static void undo_injection(const struct unspool_arch *arch, struct rule *rule)
{
	struct place link = { .kind = PLACE_AT_CFA, .offset = -INJECTED_SIZE };

	if (rule->cfa.offset < 0) {
		rule->return_address =
			(struct place){ .kind = PLACE_REGISTER, .base = AARCH64_TEMPORARY };
		rule->saved_count = 0;
		link = (struct place){ .kind = PLACE_REGISTER, .base = arch->link };
	} else if (rule->return_address.kind == PLACE_AT_CFA) {
		rule->return_address.offset -= INJECTED_SIZE;
	}
	for (size_t i = 0; i < rule->saved_count; i++)
		rule->saved[i].offset -= rule->saved[i].kind == PLACE_AT_CFA ? INJECTED_SIZE : 0;
	rule->cfa.offset += INJECTED_SIZE;
	rule_save(rule, arch->link, link);
}

struct profile *go_build_profile(struct go_table *table, const struct go_function *function,
				 struct rule_set *rules)
{
	struct go_values sizes = go_values_of(table, function, function->frame_sizes);
	const char *name = go_string(table, GO_NAMES, function->name) ?: "";
	/*
	 * sigtramp and cgoSigtramp are marked as top frames, because Go's own tracebacks end there.
	 * We can go on through the kernel's signal frame.
	 */
	bool is_root = (function->flags & GO_TOP_FRAME) && !strstr(name, "igtramp");
	const struct unspool_arch *arch = table->object->arch;
	uint16_t flags = flags_of(function, name);
	bool is_injected = (flags & RULE_SIGNAL_FRAME) && arch == &arch_aarch64;
	struct profile_builder builder = { 0 };

	while (go_values_next(&sizes) && sizes.start < function->end &&
	       sizes.value >= (is_injected ? -INJECTED_SIZE : 0)) {
		struct rule rule;

		rule_init(&rule, SOURCE_GO);
		if (!is_root) {
			make_rule(arch, sizes.value, &rule);
			rule.flags = flags;
		}
		if (!is_root && is_injected)
			undo_injection(arch, &rule);
		profile_add_rule(&builder, rules, sizes.start, &rule);
		profile_add_row(&builder, MIN(sizes.end, function->end), NULL);
	}
	return profile_finish(&builder, function->start, function->end);
}
