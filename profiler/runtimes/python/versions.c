#include "profiler/runtimes/python/versions.h"

#include "profiler/runtimes/python/layout.h"

#define OLDEST_MINOR 8
#define FIRST_WITH_TABLE 13
#define NEWEST_MINOR 15
#define FINAL_RELEASE 0xf
#define UNKNOWN_VERSION "is not a release from 3.8 to 3.15"
/* No frame, code object or string header is larger. */
#define LARGEST_OBJECT 512

G_STATIC_ASSERT(sizeof(struct python_layout) <= sizeof(((struct chain_plan *)0)->layout));

static struct python_layout fixed_layout(unsigned minor)
{
	struct python_layout layout = {
		.interpreters = 32,
		.interpreter_threads = 8,
		.thread_next = 8,
		.thread_interpreter = 16,
		.thread_id = 176,
		.thread_frame = 24,
		.frame_previous = 24,
		.frame_code = 32,
		.frame_position = minor == 10 ? 96 : 104,
		.code_name = 112,
		.code_file = 104,
		.code_lines = 120,
		.code_first_line = 40,
		.code_size = 128,
		.object_type = 8,
		.object_length = 16,
		.bytes_data = 32,
		.string_state = 32,
		.string_ascii = 48,
	};

	if (minor >= 11) {
		layout.interpreters = 40;
		layout.interpreter_threads = 16;
		layout.thread_id = 152;
		layout.thread_frame = 56;
		layout.cframe_frame = 8;
		layout.cframe_previous = 16;
		layout.frame_previous = 48;
		layout.frame_position = 56;
		layout.code_name = 128;
		layout.code_file = 112;
		layout.code_lines = 136;
		layout.code_first_line = 72;
		layout.code_size = 184;
	}
	if (minor >= 12) {
		layout.interpreter_threads = 72;
		layout.thread_id = 136;
		layout.cframe_frame = 0;
		layout.cframe_previous = 8;
		layout.frame_previous = 8;
		layout.frame_code = 0;
		layout.frame_owner = 70;
		layout.code_first_line = 68;
		layout.code_size = 192;
		layout.string_ascii = 40;
	}
	return layout;
}

/* _Py_DebugOffsets publishes the offsets. These are their places in it, for 3.13, 3.14 and 3.15. */
#define DEBUG_COOKIE "xdebugpy"
#define DEBUG_FREE_THREADED 16
#define DEBUG_INTERPRETERS 40
#define DEBUG_SIZE 744
#define MEMBER(name) offsetof(struct python_layout, name)

static const struct {
	size_t member;
	uint16_t places[NEWEST_MINOR - FIRST_WITH_TABLE + 1];
} published[] = {
	{ MEMBER(interpreter_next), { 64, 64, 64 } },
	{ MEMBER(interpreter_threads), { 72, 72, 72 } },
	{ MEMBER(thread_next), { 168, 192, 192 } },
	{ MEMBER(thread_interpreter), { 176, 200, 200 } },
	{ MEMBER(thread_frame), { 184, 208, 208 } },
	{ MEMBER(thread_id), { 192, 216, 240 } },
	{ MEMBER(frame_previous), { 232, 256, 320 } },
	{ MEMBER(frame_code), { 240, 264, 328 } },
	{ MEMBER(frame_position), { 248, 272, 336 } },
	{ MEMBER(frame_owner), { 264, 288, 352 } },
	{ MEMBER(frame_copy), { 0, 304, 368 } },
	{ MEMBER(code_file), { 280, 320, 384 } },
	{ MEMBER(code_name), { 296, 336, 400 } },
	{ MEMBER(code_lines), { 304, 344, 408 } },
	{ MEMBER(code_first_line), { 312, 352, 416 } },
	{ MEMBER(code_size), { 344, 384, 448 } },
	{ MEMBER(code_copies), { 0, 392, 456 } },
	{ MEMBER(object_length), { 520, 600, 696 } },
	{ MEMBER(bytes_data), { 528, 608, 704 } },
	{ MEMBER(string_state), { 544, 624, 720 } },
	{ MEMBER(string_ascii), { 560, 640, 736 } },
};

/* Whether each member that is read lies inside the part of its object that is copied. */
static bool is_consistent(const struct python_layout *layout)
{
	unsigned last_in_code = MAX(MAX(layout->code_name, layout->code_file),
				    MAX(MAX(layout->code_lines, layout->code_copies),
					MAX(layout->code_first_line, layout->object_length)));

	return layout->object_length >= 16 && last_in_code + 8 <= layout->code_size &&
	       layout->object_length + 8 <= layout->bytes_data &&
	       layout->object_length + 8 <= layout->string_ascii &&
	       layout->string_state + 4 <= layout->string_ascii &&
	       layout->code_first_line < layout->code_lines &&
	       MAX(MAX(layout->frame_previous, layout->frame_code),
		   MAX(layout->frame_position, MAX(layout->frame_owner, layout->frame_copy))) <
		       LARGEST_OBJECT &&
	       MAX(MAX(layout->code_size, layout->bytes_data), layout->string_ascii) <=
		       LARGEST_OBJECT;
}

/* Returns why not, or NULL. */
static const char *read_published(const struct elf_file *file, uint64_t runtime, unsigned minor,
				  struct python_layout *layout)
{
	uint8_t table[DEBUG_SIZE];

	if (!elf_file_read(file, runtime, table, sizeof(table)) ||
	    memcmp(table, DEBUG_COOKIE, strlen(DEBUG_COOKIE)) != 0)
		return "does not publish its layout";
	for (size_t i = 0; i < G_N_ELEMENTS(published); i++) {
		uint16_t place = published[i].places[minor - FIRST_WITH_TABLE];

		G_STRUCT_MEMBER(__u16, layout, published[i].member) =
			place ? (__u16)MIN(word_at(table, place), UINT16_MAX) : 0;
	}
	layout->interpreters = word_at(table, DEBUG_INTERPRETERS);
	layout->object_type = layout->object_length - 8;
	if (!word_at(table, DEBUG_FREE_THREADED))
		return NULL;
	/* The table does not say this. */
	layout->string_state_shift = 6;
	return minor == 14 ? NULL : "is free-threaded, which is supported only for 3.14";
}

/* Py_Version came with 3.11. Each earlier version is known by a function that it added. */
static uint32_t find_version(struct elf_file *file)
{
	static const char *const first_functions[] = { "_PyRuntime", "PyConfig_Clear",
						       "PyFrame_GetCode", "Py_NewRef" };
	uint64_t address = elf_file_symbol(file, "Py_Version");
	uint32_t version = 0;

	if (address) {
		elf_file_read(file, address, &version, sizeof(version));
		return version;
	}
	for (uint32_t i = 0; i < G_N_ELEMENTS(first_functions); i++) {
		if (elf_file_symbol(file, first_functions[i]))
			version = 3 << 24 | (7 + i) << 16 | FINAL_RELEASE << 4;
	}
	return version;
}

bool python_detect(struct elf_file *file, struct interpreter_build *build)
{
	struct python_layout layout = { 0 };
	uint64_t runtime;
	uint32_t version, minor;

	if (!elf_file_symbol(file, "PyEval_EvalFrameEx") &&
	    !elf_file_symbol(file, "_PyEval_EvalFrameDefault"))
		return false;
	runtime = elf_file_symbol(file, "_PyRuntime");
	version = find_version(file);
	minor = version >> 16 & 0xff;
	g_snprintf(build->version, sizeof(build->version), version ? "%u.%u" : "before 3.7",
		   version >> 24, minor);
	if (!runtime || version >> 24 != 3 || minor < OLDEST_MINOR || minor > NEWEST_MINOR ||
	    (version >> 4 & 0xf) != FINAL_RELEASE) {
		build->problem = UNKNOWN_VERSION;
		return true;
	}
	if (minor < FIRST_WITH_TABLE)
		layout = fixed_layout(minor);
	else
		build->problem = read_published(file, runtime, minor, &layout);
	if (!build->problem && !is_consistent(&layout))
		build->problem = "publishes a layout that makes no sense";
	layout.minor = (__u16)minor;
	layout.interpreters += runtime;
	layout.code_type = elf_file_symbol(file, "PyCode_Type");
	layout.frame_size = (__u16)MAX(
		MAX(MAX(layout.frame_previous, layout.frame_code), layout.frame_position) + 8,
		MAX(layout.frame_owner + 1, layout.frame_copy + 4));
	memcpy(build->plan.layout, &layout, sizeof(layout));
	build->evaluator = elf_file_symbol(file, "_PyEval_EvalFrameDefault");
	build->has_anchors = minor >= 11;
	return true;
}
