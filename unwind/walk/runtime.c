#include "unwind/walk/runtime.h"

static bool serves(const struct runtime *runtime, const struct unspool_arch *arch)
{
	return !runtime->arch || runtime->arch == arch;
}

void runtimes_examine(const struct site_query *query, struct site *site)
{
	for (const struct runtime *const *each = runtimes; *each && !site->leave; each++) {
		if ((*each)->examine && serves(*each, query->space->arch))
			(*each)->examine(query, site);
	}
}

bool runtimes_match_prologue(const struct unspool_arch *arch, const uint8_t *code, size_t size,
			     struct prologue *ret)
{
	ret->ends_in_call = false;
	if (arch->frame_pointer_prologue &&
	    (ret->length = arch->frame_pointer_prologue(code, size))) {
		rule_init_frame_record(&ret->body, arch);
		return true;
	}
	for (const struct runtime *const *each = runtimes; *each; each++) {
		if ((*each)->match_prologue && serves(*each, arch) &&
		    (*each)->match_prologue(code, size, ret))
			return true;
	}
	return false;
}

bool runtimes_match_interpreter(const struct site_query *query, const struct code_window *code,
				bool is_resume_point, struct site *ret)
{
	struct rule rule;

	for (const struct runtime *const *each = runtimes; *each; each++) {
		if ((*each)->match_interpreter && serves(*each, query->space->arch) &&
		    (*each)->match_interpreter(code, is_resume_point, &rule)) {
			*ret = (struct site){ .rule = rule_set_intern(&query->finder->rules,
								      &rule) };
			ret->leave = ret->rule ? (*each)->leave_interpreter : NULL;
			return true;
		}
	}
	return false;
}

bool runtimes_guess(struct attempt *attempt)
{
	for (const struct runtime *const *each = runtimes; *each; each++) {
		if ((*each)->guess && serves(*each, attempt->arch) && (*each)->guess(attempt))
			return true;
	}
	return false;
}
