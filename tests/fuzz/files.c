/* The readers of files. */
#include <fcntl.h>
#include <unistd.h>

#include "profiler/base/files.h"
#include "profiler/cli/input_file.h"
#include "profiler/names/dwarf_package.h"
#include "profiler/runtimes/jitdump/dump_file.h"
#include "profiler/runtimes/perf_map/map_file.h"
#include "profiler/sources/core/core_file.h"
#include "profiler/sources/perf_data/perf_data.h"
#include "report/capture/capture.h"
#include "report/capture/chunks.h"
#include "report/formats/folded.h"
#include "report/formats/foreign.h"
#include "report/formats/formats.h"
#include "report/formats/perf_script.h"
#include "report/formats/pprof.h"
#include "tests/fuzz/fuzz.h"

static FILE *stream_of(const uint8_t *bytes, size_t size)
{
	return fdopen(file_from_bytes(bytes, size), "r+");
}

/* What a reader accepts, every writer must be able to write. */
static void write_out(const struct profile *profile, size_t choice)
{
	static const char *const names[] = { "unspool", "folded", "svg",
					     "html",	"pprof",  "speedscope" };
	FILE *out = fopen("/dev/null", "w");

	format_by_name(names[choice % G_N_ELEMENTS(names)])
		->write(profile, &(struct view_options){ .lines = true, .threads = true }, out);
	fclose(out);
}

static void fuzz_reader(bool (*read)(FILE *in, const char *path, struct profile *profile,
				     GError **error),
			const uint8_t *bytes, size_t size)
{
	g_autoptr(Profile) profile = profile_new();
	FILE *in = stream_of(bytes, size);

	rewind(in);
	profile->keeps_timeline = true;
	if (read(in, "input", profile, NULL))
		write_out(profile, size);
	fclose(in);
}

static void fuzz_folded(const uint8_t *bytes, size_t size)
{
	fuzz_reader(folded_read, bytes, size);
}

static void fuzz_pprof(const uint8_t *bytes, size_t size)
{
	pprof_recognise(bytes, size);
	fuzz_reader(pprof_read, bytes, size);
}

static void fuzz_perf_script(const uint8_t *bytes, size_t size)
{
	fuzz_reader(perf_script_read, bytes, size);
}

static void fuzz_compressed(const uint8_t *bytes, size_t size)
{
	int fd = file_from_bytes(bytes, size);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
	struct input_file input = { 0 };
	char block[4096];

	if (input_file_open(&input, path, NULL)) {
		foreign_format(input.head, input.head_size);
		perf_script_recognise(input.head);
		for (int i = 0; i < 100 && fread(block, 1, sizeof(block), input.stream); i++)
			continue;
	}
	input_file_close(&input);
	close(fd);
}

/* Checksums would turn away nearly every change, so what is no file is taken as a chunk's records.
 */
static void fuzz_capture(const uint8_t *bytes, size_t size)
{
	bool is_file = size && bytes[0] == CAPTURE_MAGIC[0];
	g_autoptr(Profile) profile = profile_new();
	FILE *in = stream_of(bytes, is_file ? size : 0);
	g_autofree char *warning = NULL;
	static ZSTD_CCtx *compressor;

	compressor = compressor ?: ZSTD_createCCtx();
	if (!is_file) {
		chunks_write_header(in);
		chunks_write(in, compressor, &(GByteArray){ (uint8_t *)bytes, (guint)size });
	}
	rewind(in);
	profile->keeps_timeline = true;
	if (capture_read(in, "input", profile, &warning, NULL))
		write_out(profile, size);
	fclose(in);
}

/* Reads every byte that the event says it has. */
static void take_event(void *context __attribute__((unused)), struct event *event)
{
	if (event->kind == EVENT_SAMPLE)
		g_free(g_memdup2(event_stack(event), event->sample.stack_size));
	else if (event->kind == EVENT_MAPPING || event->kind == EVENT_NAME)
		g_free(g_strdup(event_text(event)));
	event_free(event);
}

static void end_round(void *context __attribute__((unused)))
{
}

static void fuzz_perf_data(const uint8_t *bytes, size_t size)
{
	g_autoptr(Profile) profile = profile_new();
	g_autoptr(GError) error = NULL;
	FILE *in = stream_of(bytes, size);
	struct perf_data *data;

	rewind(in);
	data = perf_data_open(in, "input", NULL, &error);
	if (data &&
	    perf_data_read(data, &(struct event_sink){ take_event, end_round }, NULL, NULL, &error))
		perf_data_describe(data, profile);
	g_clear_pointer(&data, perf_data_free);
	fclose(in);
}

/* The file is read when half of it is there, and again when all is. */
static void read_growing(const uint8_t *bytes, size_t size, bool is_dump)
{
	int fd = file_from_bytes(bytes, size / 2);
	struct perf_map map = { 0 };
	struct jit_dump dump = { 0 };
	struct code_table table;

	code_table_init(&table);
	for (int round = 0; round < 2; round++) {
		if (is_dump)
			jit_dump_read(&dump, fd, (uint64_t)round, &table);
		else
			perf_map_read(&map, fd, (uint64_t)round, round, &table);
		if (write(fd, bytes + size / 2, size - size / 2) < 0)
			abort();
	}
	for (guint i = 0; i < table.functions->len; i++)
		code_table_find(
			&table,
			g_array_index(table.functions, struct generated_function, i).end - 1, 0);
	code_table_clear(&table);
	close(fd);
}

static void fuzz_perf_map(const uint8_t *bytes, size_t size)
{
	read_growing(bytes, size, false);
}

static void fuzz_jit_dump(const uint8_t *bytes, size_t size)
{
	read_growing(bytes, size, true);
}

static void fuzz_core(const uint8_t *bytes, size_t size)
{
	int fd = file_from_bytes(bytes, size);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
	struct core_file core;
	uint8_t word[8];

	if (core_file_open(&core, path, NULL))
		core_file_read(&core, g_array_index(core.threads, struct thread_state, 0).sp, word,
			       sizeof(word));
	core_file_close(&core);
	close(fd);
}

static int read_text(Dwarf_Attribute *attribute, void *package)
{
	dwarf_package_text(package, attribute);
	return DWARF_CB_OK;
}

static void read_split_unit(struct dwarf_package *package, Dwarf_Die die)
{
	g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct code_range));

	for (int i = 0; i < 64 && dwarf_package_has(package, &die); i++) {
		dwarf_package_ranges(package, &die, ranges);
		dwarf_getattrs(&die, read_text, package, 0);
		if ((i ? dwarf_siblingof(&die, &die) : dwarf_child(&die, &die)) != 0)
			break;
	}
}

/* seed.py leaves the program that has the skeleton unit. */
static void fuzz_package(const uint8_t *bytes, size_t size)
{
	static Dwarf *program;
	g_autofree char *copy = g_memdup2(bytes, size);
	struct dwarf_package *package;
	Dwarf_Die skeleton, unit;
	Elf *elf;

	program = program ?: dwarf_begin(open("corpus/split", O_RDONLY), DWARF_C_READ);
	if (dwarf_get_units(program, NULL, &(Dwarf_CU *){ NULL }, NULL, NULL, &skeleton, NULL) != 0)
		abort();
	elf = elf_memory(copy, size);
	package = dwarf_package_open(elf, dwarf_getelf(program));
	if (package && dwarf_package_unit(package, &skeleton, &unit))
		read_split_unit(package, unit);
	if (package)
		dwarf_package_free(package);
	elf_end(elf);
}

const struct fuzz_target file_targets[] = {
	{ "folded", fuzz_folded },
	{ "pprof", fuzz_pprof },
	{ "perf_script", fuzz_perf_script },
	{ "compressed", fuzz_compressed },
	{ "capture", fuzz_capture },
	{ "perf_data", fuzz_perf_data },
	{ "perf_map", fuzz_perf_map },
	{ "jit_dump", fuzz_jit_dump },
	{ "core", fuzz_core },
	{ "dwp", fuzz_package },
	{ NULL },
};
