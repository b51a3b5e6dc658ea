#include "profiler/annotate/disassembly.h"

#include <capstone.h>
#include <gelf.h>
#include <unistd.h>

#include "profiler/base/by_address.h"

#define LARGEST_FUNCTION (4 << 20)

static const struct machine {
	const char *name;
	cs_arch arch;
	cs_mode mode;
	/* How many bytes to skip if they do not decode. */
	unsigned alignment;
} machines[] = {
	{ "x86_64", CS_ARCH_X86, CS_MODE_64, 1 },
	{ "i386", CS_ARCH_X86, CS_MODE_32, 1 },
	{ "aarch64", CS_ARCH_ARM64, CS_MODE_ARM, 4 },
	{ "ppc", CS_ARCH_PPC, CS_MODE_32 | CS_MODE_BIG_ENDIAN, 4 },
};

static const struct machine *machine_of(const struct binary *binary)
{
	for (size_t i = 0; i < G_N_ELEMENTS(machines); i++) {
		if (unspool_arch_find(machines[i].name) == unspool_image_arch(binary->image))
			return &machines[i];
	}
	return NULL;
}

/* NULL unless a segment has all those bytes in the file, which a debug file's does not. */
static uint8_t *read_code(const struct binary *binary, uint64_t address, size_t size)
{
	int fd = unspool_image_fd(binary->image);
	Elf *elf = size <= LARGEST_FUNCTION ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
	uint8_t *code = NULL;
	GElf_Phdr segment;

	for (int i = 0; !code && gelf_getphdr(elf, i, &segment); i++) {
		uint64_t offset = address - segment.p_vaddr;

		if (segment.p_type != PT_LOAD || offset >= segment.p_filesz ||
		    size > segment.p_filesz - offset)
			continue;
		code = g_malloc(size);
		if (pread(fd, code, size, (off_t)(segment.p_offset + offset)) != (ssize_t)size)
			g_clear_pointer(&code, g_free);
	}
	elf_end(elf);
	return code;
}

struct decoder {
	csh handle;
	cs_insn *decoded;
	const struct machine *machine;
	GStringChunk *strings;
};

/* Returns its length. */
static size_t decode(const struct decoder *decoder, const uint8_t *code, size_t size,
		     struct instruction *instruction)
{
	struct unspool_instruction scanned = { .size = sizeof(scanned) };
	bool is_scanned = unspool_arch_scan(unspool_arch_find(decoder->machine->name), code, size,
					    instruction->address, &scanned) == UNSPOOL_OK;
	uint64_t address = instruction->address;
	g_autofree char *text = NULL;

	instruction->target = is_scanned ? scanned.target : 0;
	instruction->text = "(unknown instruction)";
	/* The library can measure the newer vector instructions, which capstone 4 lacks. */
	if (!cs_disasm_iter(decoder->handle, &code, &size, &address, decoder->decoded))
		return is_scanned && scanned.length ? scanned.length : decoder->machine->alignment;
	text = g_strdup_printf("%-7s %s", decoder->decoded->mnemonic, decoder->decoded->op_str);
	instruction->text = g_string_chunk_insert_const(decoder->strings, g_strchomp(text));
	return decoder->decoded->size;
}

static void mark_targets(GArray *instructions)
{
	for (guint i = 0; i < instructions->len; i++) {
		uint64_t target = instruction_at(instructions, i)->target;
		guint after = count_starting_by(instructions, target);

		if (after && instruction_at(instructions, after - 1)->address == target)
			instruction_at(instructions, after - 1)->is_target = true;
	}
}

GArray *disassemble(const struct binary *binary, const struct unspool_function *function,
		    GArray *starts, GStringChunk *strings)
{
	GArray *instructions = g_array_new(false, false, sizeof(struct instruction));
	g_autofree uint8_t *code =
		read_code(binary, function->start, function->end - function->start);
	struct decoder decoder = { .machine = machine_of(binary), .strings = strings };
	guint next = 0;

	if (!code || !decoder.machine ||
	    cs_open(decoder.machine->arch, decoder.machine->mode, &decoder.handle) != CS_ERR_OK)
		return instructions;
	if (decoder.machine->arch == CS_ARCH_X86)
		cs_option(decoder.handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
	decoder.decoded = cs_malloc(decoder.handle);
	for (uint64_t address = function->start; address < function->end;) {
		struct instruction instruction = { address };
		uint64_t end = function->end;

		while (next < starts->len && g_array_index(starts, uint64_t, next) <= address)
			next++;
		if (next < starts->len)
			end = MIN(end, g_array_index(starts, uint64_t, next));
		address += decode(&decoder, code + (address - function->start), end - address,
				  &instruction);
		address = MIN(address, end);
		g_array_append_val(instructions, instruction);
	}
	cs_free(decoder.decoded, 1);
	cs_close(&decoder.handle);
	mark_targets(instructions);
	return instructions;
}
