/*
 * For tables that hold only at calls: compares, at every call of a binary, their rule with one from
 * elsewhere. That is the compiler's .debug_frame on ARM, and analysis of the code for Mach-O. On
 * ARM, the rule from following the code is compared too.
 *
 *   compare-calls [-v] BINARY
 *
 * Prints one JSON object.
 */
#include <capstone.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "unwind/image/lookup.h"
#include "unwind/sources/cfi/program.h"

struct tally {
	uint64_t agree, unknown, wrong;
};

static struct unspool_image *image;
static const struct unspool_arch *arch;
static struct tally table_tally, followed_tally;
static bool is_verbose;

static bool same_place(const struct place *a, const struct place *b)
{
	return a && b ? a->kind == b->kind && a->base == b->base && a->offset == b->offset : a == b;
}

/* Where a frame has both, one side may count from sp and the other from a frame pointer. */
static bool agrees(const struct rule *truth, const struct rule *found)
{
	bool is_same =
		(truth->cfa.base != found->cfa.base || same_place(&truth->cfa, &found->cfa)) &&
		same_place(&truth->return_address, &found->return_address);

	for (uint8_t number = 0; number < MAX_REGISTERS; number++) {
		const struct place *place = rule_find(found, number);

		if ((arch->callee_saved & REGISTER_BIT(number)) && (!place || place->kind))
			is_same &= same_place(rule_find(truth, number), place);
	}
	return is_same;
}

static void judge(struct tally *tally, uint64_t pc, const struct rule *truth,
		  const struct rule *found)
{
	char expected[512], got[512];

	if (!found) {
		tally->unknown++;
	} else if (agrees(truth, found)) {
		tally->agree++;
	} else {
		tally->wrong++;
		rule_format(truth, arch, expected, sizeof(expected));
		rule_format(found, arch, got, sizeof(got));
		if (is_verbose)
			fprintf(stderr, "%" PRIx64 ": %s\n\t%s: %s\n", pc, expected,
				rule_source_name(found), got);
	}
}

static void compare_call(uint64_t pc, uint64_t return_address)
{
	enum rule_source source = arch == &arch_arm ? SOURCE_EXIDX : SOURCE_COMPACT_UNWIND;
	const struct rule *truth = image_rule(image, UNSPOOL_METHOD_PROLOGUE, pc, true);
	struct profile *profile;
	struct rule from_cfi;
	struct fde fde;
	uint64_t end;

	if (arch == &arch_arm)
		truth = image_find_fde(image, pc, &fde) && cfi_rule_at(&fde, pc, &from_cfi, &end)
				? &from_cfi
				: NULL;
	if (!truth || rule_is_root(truth) ||
	    !source_build_profile(&image->sources, source, pc, &SPAN_ALL, &profile))
		return;
	judge(&table_tally, pc, truth, profile ? profile_rule(profile, pc, &end) : NULL);
	free(profile);
	if (arch == &arch_arm)
		judge(&followed_tally, pc, truth,
		      image_rule_from_epilogue(image, return_address, true, NULL));
}

/* A call to outside the code is data that was taken for one. */
static size_t measure_arm(csh decoder, const uint8_t *code, size_t size, uint64_t pc,
			  bool *is_call_ret)
{
	cs_insn *decoded;
	size_t length = 2;

	*is_call_ret = false;
	if (cs_disasm(decoder, code, size, pc, 1, &decoded)) {
		length = decoded->size;
		*is_call_ret = (decoded->id == ARM_INS_BL || decoded->id == ARM_INS_BLX) &&
			       (decoded->op_str[0] != '#' ||
				object_code_section(&image->object,
						    strtoull(decoded->op_str + 1, NULL, 0)));
		cs_free(decoded, 1);
	}
	return length;
}

static void compare_function(const struct symbol *symbol, csh decoder)
{
	size_t size = symbol->end - symbol->start;
	const uint8_t *code = object_load(&image->object, symbol->start, &size);

	cs_option(decoder, CS_OPT_MODE, symbol->mode ? CS_MODE_THUMB : CS_MODE_ARM);
	for (size_t at = 0, length; code && at < size; at += length) {
		uint64_t pc = symbol->start + at;
		struct instruction_info info;
		bool calls;

		if (arch == &arch_arm) {
			length = MAX(measure_arm(decoder, code + at, size - at, pc, &calls),
				     symbol->mode ? 2U : 4U);
		} else if (arch->scan(code + at, size - at, pc, &info)) {
			length = info.length;
			calls = is_call(&info);
		} else {
			return;
		}
		if (calls)
			compare_call(pc, pc + length);
	}
}

static void print_tally(const char *before, const struct tally *tally)
{
	printf("%s{\"agree\": %" PRIu64 ", \"unknown\": %" PRIu64 ", \"wrong\": %" PRIu64 "}",
	       before, tally->agree, tally->unknown, tally->wrong);
}

int main(int argc, char **argv)
{
	const struct symbol_table *symbols;
	csh decoder;

	is_verbose = argc == 3 && strcmp(argv[1], "-v") == 0;
	if (argc != 2 + is_verbose ||
	    unspool_image_open_fd(open(argv[argc - 1], O_RDONLY), NULL, &image) ||
	    cs_open(CS_ARCH_ARM, CS_MODE_ARM, &decoder)) {
		fputs("usage: compare-calls [-v] BINARY\n", stderr);
		return 2;
	}
	arch = image->object.arch;
	symbols = object_symbols(&image->object);
	for (size_t i = 0; i < symbols->sorted.count; i++)
		compare_function(&symbols->sorted.items[i], decoder);
	print_tally("{\"table\": ", &table_tally);
	print_tally(", \"followed\": ", &followed_tally);
	puts("}");
	cs_close(&decoder);
	unspool_image_unref(image);
	return 0;
}
