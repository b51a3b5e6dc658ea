#include "profiler/runtimes/v8/layout.h"

/* As a hundred times the major version plus the minor one: those of node 18 and node 24. */
#define OLDEST_VERSION 1002
#define NEWEST_VERSION 1306
/* A small integer is in the upper half of a word, unless pointers are compressed. */
#define FULL_SMI_SHIFT 31
/* No offset, index or instance type that we use is larger. */
#define LARGEST_CONSTANT 4096

static const struct {
	size_t member;
	const char *names;
	int32_t fallback;
} wanted[] = {
#define X(name, names, fallback) { offsetof(struct v8_build, name), " " names " ", fallback },
	V8_CONSTANTS(X)
#undef X
};

struct search {
	struct elf_file *file;
	struct v8_build *build;
	bool has_constants;
};

static int32_t *member_of(struct v8_build *build, size_t index)
{
	return (int32_t *)((char *)build + wanted[index].member);
}

/* A variable that the file has no bytes for is 0. */
static int32_t value_at(const struct elf_file *file, uint64_t address)
{
	int32_t value;

	return address && elf_file_read(file, address, &value, sizeof(value)) ? value : 0;
}

static void note_constant(void *context, const char *name, const GElf_Sym *symbol)
{
	struct search *search = context;
	const char *type = g_strrstr(name, "__");
	g_autofree char *word =
		g_strdup_printf(" %.*s ", type ? (int)(type + 2 - name) : INT_MAX, name);

	search->has_constants = true;
	for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
		if (strstr(wanted[i].names, word))
			*member_of(search->build, i) = value_at(search->file, symbol->st_value);
	}
}

static void note_bytecode_sizes(void *context, const char *rest, const GElf_Sym *symbol)
{
	struct search *search = context;
	struct v8_build *build = search->build;

	if (!*rest && symbol->st_size <= sizeof(build->bytecode_sizes) &&
	    elf_file_read(search->file, symbol->st_value, build->bytecode_sizes, symbol->st_size))
		build->bytecode_count = symbol->st_size / OPERAND_SCALES;
}

struct vm_build *v8_detect(struct elf_file *file)
{
	g_autofree struct v8_build *build = g_new0(struct v8_build, 1);
	struct search search = { file, build };
	g_autofree char *text = NULL;
	int64_t major, minor;

	for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++)
		*member_of(build, i) = wanted[i].fallback;
	elf_file_symbols(file, "v8dbg_", note_constant, &search);
	if (!search.has_constants)
		return NULL;
	elf_file_symbols(file, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE",
			 note_bytecode_sizes, &search);
	major = value_at(file, elf_file_symbol(file, "_ZN2v88internal7Version6major_E"));
	minor = value_at(file, elf_file_symbol(file, "_ZN2v88internal7Version6minor_E"));
	text = g_strdup_printf("%d.%d", (int)major, (int)minor);
	build->head.version = g_intern_string(text);
	for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
		if (*member_of(build, i) < -LARGEST_CONSTANT ||
		    *member_of(build, i) > LARGEST_CONSTANT)
			build->head.problem =
				"does not describe all the structures that unspool reads";
	}
	if (build->smi_shift != FULL_SMI_SHIFT)
		build->head.problem = "is built with compressed pointers";
	if (major * 100 + minor < OLDEST_VERSION || major * 100 + minor > NEWEST_VERSION)
		build->head.problem =
			"is not a version that unspool knows (those of node 18 to 24)";
	return (struct vm_build *)g_steal_pointer(&build);
}
