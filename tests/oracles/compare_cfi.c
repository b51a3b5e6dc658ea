/*
 * Compares, at every instruction of a binary, the rule from analysis with the compiler's.
 *
 *   compare-cfi [-v] [-s SEED -n FUNCTIONS] BINARY
 *
 * Prints one JSON object. -v also lists each function that has a difference.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "unwind/image/image.h"
#include "unwind/image/lookup.h"
#include "unwind/sources/cfi/expression.h"

enum outcome {
	AGREE,
	UNKNOWN,
	WRONG,
	PADDING,
	NO_CFI_RULE,
	UNDECODED,
	TRANSFER,
	FAULTY_TABLE,
	OUTCOME_COUNT
};

struct comparison {
	struct unspool_image *image;
	/* The same file, for analysis. With -b, it has no tables or symbols to give bounds. */
	struct unspool_image *analysed;
	bool is_verbose;
	uint64_t counts[OUTCOME_COUNT];
	uint64_t functions;
	uint64_t agree_in_faulty;
};

static const struct unspool_arch *arch;

static bool same_place(const struct place *a, const struct place *b)
{
	return a->kind == b->kind && a->base == b->base && a->offset == b->offset &&
	       a->addend == b->addend;
}

/* The table of a PLT computes its CFA from the pc. With sp at 0, that gives the offset. */
static bool read_for_plt(void *pc, uint64_t number, uint64_t *ret)
{
	*ret = number == arch->pc_column ? *(const uint64_t *)pc : 0;
	return number == arch->pc_column || number == arch->sp;
}

static bool read_nothing(void *context, uint64_t address, size_t size, uint64_t *ret)
{
	(void)context, (void)address, (void)size;
	*ret = 0;
	return false;
}

static struct place plain_cfa(const struct rule *truth, uint64_t pc)
{
	struct expression_inputs inputs = { arch, 0, NULL, read_for_plt, read_nothing, &pc };
	uint64_t offset;

	if (truth->cfa.kind != PLACE_EXPRESSION ||
	    !expression_evaluate(truth->cfa.expression, truth->cfa.expression_size, &inputs,
				 &offset))
		return truth->cfa;
	return (struct place){ .kind = PLACE_REGISTER,
			       .base = arch->sp,
			       .offset = (int64_t)offset };
}

/* Where a frame has both, the compiler may count from sp and the analysis from fp. */
static bool same_cfa(const struct place *truth, const struct rule *analysed)
{
	return same_place(truth, &analysed->cfa) ||
	       (truth->kind == PLACE_REGISTER && truth->base == arch->sp && analysed->depth &&
		truth->offset == analysed->depth);
}

static bool same_fp(const struct rule *truth, const struct rule *analysed)
{
	const struct place *expected = rule_find(truth, arch->fp);
	const struct place *found = rule_find(analysed, arch->fp);

	/* Between a save and the next write, the slot and the register hold the same value. */
	if (!expected)
		return !found || (found->flags & PLACE_ALSO_LIVE);
	return found && same_place(expected, found);
}

static bool same_return_address(const struct place *truth, const struct place *found)
{
	return same_place(truth, found) ||
	       (truth->kind == PLACE_REGISTER && truth->base == arch->link &&
		(found->flags & PLACE_ALSO_LIVE));
}

static enum outcome judge(const struct rule *truth, const struct rule *analysed, uint64_t pc)
{
	const struct place *fp = analysed ? rule_find(analysed, arch->fp) : NULL;
	struct place cfa = plain_cfa(truth, pc);

	/* In longjmp, the table gives the stack that is about to be. The one that still is, is true
	 * too. */
	if (rule_find(truth, arch->sp) && !(truth->flags & RULE_SIGNAL_FRAME))
		return TRANSFER;
	if (!analysed)
		return UNKNOWN;
	if (rule_is_root(truth) || rule_is_root(analysed))
		return rule_is_root(truth) == rule_is_root(analysed) ? AGREE : WRONG;
	if (!same_cfa(&cfa, analysed) ||
	    !same_return_address(&truth->return_address, &analysed->return_address))
		return WRONG;
	if (same_fp(truth, analysed))
		return AGREE;
	return fp && fp->kind == PLACE_UNDEFINED ? UNKNOWN : WRONG;
}

static void print_difference(uint64_t function, uint64_t pc, enum outcome outcome,
			     const struct rule *truth, const struct rule *analysed)
{
	char expected[512], found[512];

	rule_format(truth, arch, expected, sizeof(expected));
	rule_format(analysed, arch, found, sizeof(found));
	fprintf(stderr, "%s in %" PRIx64 " at %" PRIx64 "\n\ttable:    %s\n\tanalysis: %s\n",
		outcome == WRONG ? "wrong" : "unknown", function, pc, expected, found);
}

static bool counts_from_sp(const struct rule *rule)
{
	return rule && !rule_is_root(rule) && rule->cfa.kind == PLACE_REGISTER &&
	       rule->cfa.base == arch->sp;
}

/* By how much the instruction lowers the stack pointer, if that is all that it does to it. */
static int64_t growth(const struct instruction *instruction)
{
	int64_t sum = 0;

	for (size_t i = 0; i < instruction->operation_count; i++) {
		const struct operation *operation = &instruction->operations[i];

		if (operation->kind == OPERATION_ADD && operation->value == arch->sp &&
		    operation->base == arch->sp && operation->index == NO_REGISTER)
			sum -= operation->constant;
	}
	return sum;
}

/*
 * Hand-written tables can be false on their face: they leave a frame at a return, or do not follow
 * a push. Each instruction is judged alone, with no help from the analysis.
 */
static bool table_contradicts_code(struct unspool_image *image, const struct fde *fde,
				   const uint8_t *code)
{
	struct instruction instruction;

	for (uint64_t pc = fde->start;
	     analyser_decoder(&image->sources.analyser) && pc < fde->end &&
	     arch->decode(image->sources.analyser.decoder, code + (pc - fde->start), fde->end - pc,
			  pc, &instruction);
	     pc += instruction.info.length) {
		const struct rule *before = image_rule(image, UNSPOOL_METHOD_CFI, pc, true);
		const struct rule *after =
			image_rule(image, UNSPOOL_METHOD_CFI, pc + instruction.info.length, true);

		if (!counts_from_sp(before))
			continue;
		if (instruction.info.flow == FLOW_RETURN
			    ? before->cfa.offset != arch->call_push
			    : growth(&instruction) && pc + instruction.info.length < fde->end &&
				      counts_from_sp(after) &&
				      after->cfa.offset - before->cfa.offset !=
					      growth(&instruction))
			return true;
	}
	return false;
}

/* GNU as begins long padding with a jump over the rest of it. `code` follows that jump. */
static bool jumps_over_padding(const struct instruction_info *jump, const uint8_t *code,
			       size_t size, uint64_t address)
{
	struct instruction_info info;
	size_t length = jump->target - address, at = 0;

	if (jump->flow != FLOW_JUMP || length < 15 || length > size || jump->target % 16)
		return false;
	while (at < length && arch->scan(code + at, length - at, 0, &info) && info.is_padding)
		at += info.length;
	return at == length;
}

static void compare_function(struct comparison *comparison, const struct fde *fde)
{
	struct unspool_image *image = comparison->image;
	size_t size = fde->end - fde->start;
	const uint8_t *code = object_load(&image->object, fde->start, &size);
	uint64_t counts[OUTCOME_COUNT] = { 0 };
	struct instruction_info info;
	bool may_be_padding = false;

	for (size_t at = 0; code && at < size; at += info.length) {
		uint64_t pc = fde->start + at;
		const struct rule *truth = image_rule(image, UNSPOOL_METHOD_CFI, pc, true);
		const struct rule *analysed =
			image_rule(comparison->analysed, UNSPOOL_METHOD_PROLOGUE, pc, true);
		enum outcome outcome = truth ? judge(truth, analysed, pc) : NO_CFI_RULE;

		if (!image->object.arch->scan(code + at, size - at, pc, &info)) {
			info = (struct instruction_info){ .length = 1 };
			outcome = UNDECODED;
		} else if (may_be_padding &&
			   (info.is_padding ||
			    jumps_over_padding(&info, code + at + info.length,
					       size - at - info.length, pc + info.length))) {
			outcome = PADDING;
		}

		if (outcome != PADDING)
			may_be_padding = !falls_through(&info) && !is_call(&info);
		if (!counts[outcome]++ && comparison->is_verbose &&
		    (outcome == WRONG || outcome == UNKNOWN))
			print_difference(fde->start, pc, outcome, truth, analysed);
	}
	if ((counts[WRONG] || counts[UNKNOWN]) && table_contradicts_code(image, fde, code)) {
		counts[FAULTY_TABLE] = counts[AGREE] + counts[UNKNOWN] + counts[WRONG];
		comparison->agree_in_faulty += counts[AGREE];
		counts[AGREE] = counts[UNKNOWN] = counts[WRONG] = 0;
	}
	if (comparison->is_verbose && (counts[WRONG] || counts[UNKNOWN]))
		fprintf(stderr, "total in %" PRIx64 ": %" PRIu64 " wrong, %" PRIu64 " unknown\n",
			fde->start, counts[WRONG], counts[UNKNOWN]);
	for (size_t outcome = 0; outcome < OUTCOME_COUNT; outcome++)
		comparison->counts[outcome] += counts[outcome];
	comparison->functions++;
	unspool_image_evict(image);
}

static void print_result(const struct comparison *comparison)
{
	const uint64_t *counts = comparison->counts;
	uint64_t compared = counts[AGREE] + counts[UNKNOWN] + counts[WRONG];
	double percent = 100.0 / (double)MAX(compared, 1);

	printf("{\"functions\": %" PRIu64 ", \"compared\": %" PRIu64 ", \"agree\": %" PRIu64
	       ", \"unknown\": %" PRIu64 ", \"wrong\": %" PRIu64 ", ",
	       comparison->functions, compared, counts[AGREE], counts[UNKNOWN], counts[WRONG]);
	printf("\"agree_percent\": %.4f, \"wrong_percent\": %.4f, ",
	       percent * (double)counts[AGREE], percent * (double)counts[WRONG]);
	printf("\"agree_percent_with_faulty_tables\": %.4f, ",
	       100.0 * (double)(counts[AGREE] + comparison->agree_in_faulty) /
		       (double)MAX(compared + counts[FAULTY_TABLE], 1));
	printf("\"excluded\": {\"padding after a jump, return or trap\": %" PRIu64 ", ",
	       counts[PADDING]);
	printf("\"no rule in the table\": %" PRIu64 ", \"not an instruction\": %" PRIu64 ", ",
	       counts[NO_CFI_RULE], counts[UNDECODED]);
	printf("\"the table describes a longjmp's destination\": %" PRIu64 ", ", counts[TRANSFER]);
	printf("\"the table contradicts its code\": %" PRIu64 "}}\n", counts[FAULTY_TABLE]);
}

static struct unspool_image *open_without_bounds(const char *path)
{
	struct unspool_image *image;

	if (unspool_image_open_fd(open(path, O_RDONLY), NULL, &image))
		abort();
	image->sources.eh_frame.indexed = image->sources.debug_frame.indexed = true;
	image->sources.sframe.is_indexed = image->object.symbols.loaded = true;
	return image;
}

int main(int argc, char **argv)
{
	struct comparison comparison = { 0 };
	uint64_t seed = 0, wanted = UINT64_MAX;
	enum unspool_error error;
	bool hides_bounds = false;
	size_t count;

	for (int option; (option = getopt(argc, argv, "bvs:n:")) != -1;) {
		if (option == 'v')
			comparison.is_verbose = true;
		else if (option == 'b')
			hides_bounds = true;
		else if (option == 's' || option == 'n')
			*(option == 's' ? &seed : &wanted) = strtoull(optarg, NULL, 10);
		else
			return 2;
	}
	if (optind + 1 != argc) {
		fputs("usage: compare-cfi [-b] [-v] [-s SEED -n FUNCTIONS] BINARY\n", stderr);
		return 2;
	}
	error = unspool_image_open_fd(open(argv[optind], O_RDONLY), NULL, &comparison.image);
	if (error) {
		fprintf(stderr, "%s: %s\n", argv[optind], unspool_error_text(error));
		return 1;
	}
	comparison.analysed = hides_bounds ? open_without_bounds(argv[optind])
					   : unspool_image_ref(comparison.image);
	arch = comparison.image->object.arch;
	count = cfi_count_up_to(&comparison.image->sources.eh_frame, UINT64_MAX);
	for (size_t i = 0; i < count; i++) {
		uint64_t draw[] = { seed, i };
		struct fde fde;

		if (hash_bytes(draw, sizeof(draw)) % count < wanted &&
		    cfi_entry(&comparison.image->sources.eh_frame, i, &fde))
			compare_function(&comparison, &fde);
	}
	print_result(&comparison);
	unspool_image_unref(comparison.analysed);
	unspool_image_unref(comparison.image);
	return 0;
}
