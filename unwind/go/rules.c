/* Rules from Go's frame sizes, and from what the runtime's special functions are known to do. */
#include "unwind/go/table.h"
#include "unwind/image/image.h"

static const struct {
	const char *name;
	uint16_t flags;
} special_functions[] = {
	/* A signal handler makes it look as if the interrupted instruction had called these. */
	{ "runtime.asyncPreempt", RULE_SIGNAL_FRAME },
	{ "runtime.sigpanic0", RULE_SIGNAL_FRAME },
	{ "runtime.debugCallV2", RULE_SIGNAL_FRAME },
	{ "runtime.systemstack", RULE_GO_SYSTEM_STACK },
	{ "runtime.asmcgocall", RULE_GO_SYSTEM_STACK },
	{ "runtime.morestack", RULE_GO_MORE_STACK },
	{ "runtime.cgocallback", RULE_GO_CALLBACK },
	{ "runtime.nanotime1", RULE_GO_BORROWED_STACK },
	{ "runtime.walltime", RULE_GO_BORROWED_STACK },
	{ "time.now", RULE_GO_BORROWED_STACK },
	/* The goroutine that these leave may be running elsewhere already. */
	{ "runtime.mcall", RULE_GO_SCHEDULER },
	{ "runtime.clone", RULE_GO_SCHEDULER },
	{ "runtime.gogo", RULE_GO_SCHEDULER },
	{ "gogo", RULE_GO_SCHEDULER },
};

static uint16_t flags_of(const struct go_function *function, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(special_functions); i++) {
		if (strcmp(name, special_functions[i].name) == 0)
			return special_functions[i].flags;
	}
	return function->flags & GO_WRITES_SP ? RULE_GO_UNKNOWN_STACK : 0;
}

static void make_rule(const struct unspool_arch *arch, int32_t frame_size, struct rule *rule)
{
	int64_t word = arch->word_size, size = (int64_t)frame_size + arch->call_push;

	rule->cfa = (struct place){ .kind = PLACE_REGISTER, .base = arch->sp, .offset = size };
	if (size)
		rule->return_address = (struct place){ .kind = PLACE_AT_CFA,
						       .offset = arch->call_push ? -word : -size };
	else
		rule->return_address = (struct place){ .kind = PLACE_REGISTER, .base = arch->link };
	/* Go keeps no register for its callers, but for the frame pointer and the goroutine. */
	rule_lose(rule, arch->callee_saved & ~REGISTER_BIT(arch->fp) &
				~REGISTER_BIT(MIN(arch->goroutine, MAX_REGISTERS)));
	if (frame_size && word == 8)
		rule_save(rule, arch->fp,
			  (struct place){ .kind = PLACE_AT_CFA,
					  .offset = arch->call_push ? -2 * word : -size - word });
}

struct profile *go_build_profile(struct unspool_image *image, const struct go_function *function)
{
	struct go_values sizes = go_values_of(image, function, function->frame_sizes);
	const char *name = go_string(image, GO_NAMES, function->name) ?: "";
	/* Go's own tracebacks end at a signal, but the kernel's frame leads on. */
	bool is_root = (function->flags & GO_TOP_FRAME) && !strstr(name, "igtramp");
	struct profile_builder builder = { 0 };

	while (go_values_next(&sizes) && sizes.start < function->end && sizes.value >= 0) {
		const struct rule *stored;
		struct rule rule;

		rule_init(&rule, SOURCE_GO);
		if (!is_root) {
			make_rule(image->arch, sizes.value, &rule);
			rule.flags = flags_of(function, name);
		}
		stored = rule_set_intern(&image->rules, &rule);
		builder.out_of_memory |= !stored;
		profile_add_row(&builder, sizes.start, stored);
		profile_add_row(&builder, MIN(sizes.end, function->end), NULL);
	}
	return profile_finish(&builder, function->start, function->end);
}
