#include "unwind/sources/analysis/spot_check.h"

#include "unwind/sources/cfi/program.h"

#define MOST_INSTRUCTIONS 256
#define MOST_JUMPS 16
#define WINDOW 128

/* An address, and what the CFA's offset should be there. */
struct point {
	uint64_t address;
	int64_t offset;
};

enum verdict { AGREES, DISAGREES, DEAD_END, GOES_ON };

struct path {
	const struct cfi_spot *spot;
	const struct unspool_arch *arch;
	unspool_read_function *read;
	void *context;
	struct point at;
	/* The targets of the branches that were passed, to try after a dead end. */
	size_t untried_count;
	struct point untried[MOST_JUMPS];
	/* The targets that were taken, so that a loop is run once. */
	size_t taken_count;
	uint64_t taken[MOST_JUMPS];
	/* A copy of the code. */
	uint64_t window_start;
	size_t window_size;
	uint8_t window[WINDOW];
};

static bool scan(struct path *path, struct instruction_info *ret)
{
	uint64_t at = path->at.address - path->window_start;

	if (at >= path->window_size || path->window_size - at < DECODE_WINDOW) {
		path->window_start = path->at.address;
		path->window_size =
			path->read(path->context, path->at.address, path->window, WINDOW);
		at = 0;
	}
	return path->arch->scan(path->window + at, path->window_size - at, path->at.address, ret);
}

static bool agrees_at_call(const struct path *path)
{
	const struct cfi_spot *spot = path->spot;
	const struct rule *there = spot->rule;
	struct rule other;
	uint64_t end;

	if (path->at.address < spot->address || path->at.address >= spot->row_end) {
		if (!cfi_rule_at(spot->fde, path->at.address, &other, &end))
			return false;
		there = &other;
	}
	return there->cfa.kind == PLACE_REGISTER && there->cfa.base == spot->rule->cfa.base &&
	       there->cfa.offset == path->at.offset && is_sound_at_call(there, path->arch);
}

static bool agrees_at_return(const struct path *path, const struct instruction_info *info)
{
	uint8_t code[CODE_PEEK];

	return path->at.offset == path->arch->call_push &&
	       (!path->arch->ends_in_thunk ||
		(path->read(path->context, path->at.address + info->length - CODE_PEEK, code,
			    CODE_PEEK) == CODE_PEEK &&
		 !path->arch->ends_in_thunk(code, CODE_PEEK)));
}

static bool jump(struct path *path, struct point to)
{
	const struct fde *fde = path->spot->fde;

	for (size_t i = 0; i < path->taken_count; i++) {
		if (path->taken[i] == to.address)
			return false;
	}
	if (path->taken_count == MOST_JUMPS || to.address < fde->start || to.address >= fde->end)
		return false;
	path->taken[path->taken_count++] = to.address;
	path->at = to;
	return true;
}

static enum verdict follow_instruction(struct path *path)
{
	bool is_from_sp = path->spot->rule->cfa.base == path->arch->sp;
	struct instruction_info info;

	if (path->at.address >= path->spot->fde->end || !scan(path, &info) || info.is_thunk ||
	    (is_from_sp && info.loads_stack_pointer))
		return DISAGREES;
	if (is_call(&info))
		return agrees_at_call(path) ? AGREES : DISAGREES;
	if (info.flow == FLOW_RETURN)
		return is_from_sp && agrees_at_return(path, &info) ? AGREES : DISAGREES;
	if (!is_from_sp && info.pops_frame_pointer)
		return AGREES;
	if (info.flow == FLOW_JUMP)
		return jump(path, (struct point){ info.target, path->at.offset }) ? GOES_ON
										  : DEAD_END;
	if (!falls_through(&info))
		return DEAD_END;
	if (info.flow == FLOW_BRANCH && path->untried_count < MOST_JUMPS)
		path->untried[path->untried_count++] =
			(struct point){ info.target, path->at.offset };
	path->at.offset += is_from_sp ? info.stack_growth : 0;
	path->at.address += info.length;
	return GOES_ON;
}

bool spot_check(const struct cfi_spot *spot, unspool_read_function *read, void *context)
{
	const struct unspool_arch *arch = spot->fde->program.table->object->arch;
	const struct place *cfa = &spot->rule->cfa;
	enum verdict verdict = GOES_ON;
	struct path path;

	if (cfa->kind != PLACE_REGISTER || (cfa->base != arch->sp && cfa->base != arch->fp) ||
	    !arch->scan)
		return false;
	path.spot = spot;
	path.arch = arch;
	path.read = read;
	path.context = context;
	path.at = (struct point){ spot->address, cfa->offset };
	path.window_start = path.window_size = path.untried_count = path.taken_count = 0;
	for (int count = 0; count < MOST_INSTRUCTIONS && verdict == GOES_ON; count++) {
		verdict = follow_instruction(&path);
		while (verdict == DEAD_END && path.untried_count)
			verdict = jump(&path, path.untried[--path.untried_count]) ? GOES_ON
										  : DEAD_END;
	}
	return verdict == AGREES;
}
