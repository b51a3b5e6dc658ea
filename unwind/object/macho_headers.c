/* What Mach-O's load commands say: segments, code, unwind tables and the UUID. */
#include "unwind/object/object.h"

#define MAGIC_32 0xfeedface
#define MAGIC_64 0xfeedfacf
#define FAT_MAGIC 0xcafebabe
#define FAT_MAGIC_64 0xcafebabf
/* A Java class has the same magic number, followed by a version of 45 or more. */
#define MOST_SLICES 32
#define HEADER_SIZE 32
#define NAME_SIZE 16
#define UUID_SIZE 16

#define CPU_X86_64 0x01000007
#define CPU_ARM64 0x0100000c
#define PROTECTION_WRITE 2
#define PROTECTION_EXECUTE 4
#define SECTION_SYMBOL_STUBS 8
#define SECTION_HAS_INSTRUCTIONS 0x80000400

enum { FILE_EXECUTABLE = 2, FILE_LIBRARY = 6, FILE_LINKER = 7, FILE_BUNDLE = 8 };
enum {
	COMMAND_SYMBOLS = 0x2,
	COMMAND_THREAD = 0x5,
	COMMAND_SEGMENT = 0x19,
	COMMAND_UUID = 0x1b,
	COMMAND_FUNCTION_STARTS = 0x26,
};

/* One architecture's part of the file. */
struct slice {
	uint64_t position;
	uint64_t size;
};

static struct reader read_file(struct mirror *file, uint64_t position, uint64_t size,
			       bool big_endian)
{
	return reader_over(mirror_load(file, position, size), size, big_endian);
}

static uint32_t word(struct reader *reader)
{
	return (uint32_t)reader_unsigned(reader, 4);
}

bool is_macho(struct mirror *file)
{
	struct reader start = read_file(file, 0, 8, true);
	uint32_t magic = word(&start);

	if (magic == FAT_MAGIC || magic == FAT_MAGIC_64)
		return word(&start) <= MOST_SLICES;
	return __builtin_bswap32(magic) == MAGIC_32 || __builtin_bswap32(magic) == MAGIC_64;
}

static const struct unspool_arch *arch_for_cpu(uint32_t cpu)
{
	if (cpu == CPU_X86_64)
		return &arch_x86_64;
	return cpu == CPU_ARM64 ? &arch_aarch64 : NULL;
}

static enum unspool_error find_slice(struct object *object, struct slice *ret)
{
	struct reader fat = read_file(&object->file, 0, 8, true);
	uint32_t magic = word(&fat), count = word(&fat);
	size_t number_size = magic == FAT_MAGIC ? 4 : 8, entry_size = magic == FAT_MAGIC ? 20 : 32;

	*ret = (struct slice){ 0, object->file.size };
	if (magic != FAT_MAGIC && magic != FAT_MAGIC_64)
		return UNSPOOL_OK;
	for (uint32_t i = 0; i < count; i++) {
		struct reader entry =
			read_file(&object->file, 8 + i * entry_size, entry_size, true);
		const struct unspool_arch *arch = arch_for_cpu(word(&entry));

		word(&entry);
		ret->position = reader_unsigned(&entry, number_size);
		ret->size = reader_unsigned(&entry, number_size);
		if (entry.failed || ret->position > object->file.size ||
		    ret->size > object->file.size - ret->position)
			return UNSPOOL_ERROR_MALFORMED;
		if (arch && (!object->arch || arch == object->arch))
			return UNSPOOL_OK;
	}
	return UNSPOOL_ERROR_ARCHITECTURE;
}

static bool is_named(const uint8_t *field, const char *name)
{
	return field && strncmp((const char *)field, name, NAME_SIZE) == 0;
}

static bool read_section(struct object *object, struct reader *command)
{
	const uint8_t *name = reader_take(command, 2 * NAME_SIZE);
	uint64_t address = reader_unsigned(command, 8), size = reader_unsigned(command, 8);
	struct section_addresses *sections = &object->sections;
	uint32_t flags;

	reader_take(command, 16);
	flags = word(command);
	reader_take(command, 12);
	if (is_named(name, "__unwind_info")) {
		sections->compact_unwind = address;
		sections->compact_unwind_size = size;
	} else if (is_named(name, "__eh_frame")) {
		sections->eh_frame = address;
		sections->eh_frame_size = size;
	} else if (is_named(name, "__text")) {
		sections->text = address;
	}
	return !(flags & SECTION_HAS_INSTRUCTIONS) ||
	       object_add_code(object, address, size,
			       (flags & 0xff) == SECTION_SYMBOL_STUBS ||
				       is_named(name, "__stub_helper"));
}

static enum unspool_error read_segment(struct object *object, const struct slice *slice,
				       struct reader *command)
{
	struct segment segment;
	uint32_t protection, section_count;

	reader_take(command, NAME_SIZE);
	segment.address = reader_unsigned(command, 8);
	reader_take(command, 8);
	segment.offset = reader_unsigned(command, 8);
	segment.file_size = reader_unsigned(command, 8);
	word(command);
	protection = word(command);
	section_count = word(command);
	word(command);
	if (!segment.file_size)
		return UNSPOOL_OK;
	if (segment.offset > slice->size || segment.file_size > slice->size - segment.offset ||
	    segment.address > UINT64_MAX - segment.file_size)
		return UNSPOOL_ERROR_MALFORMED;
	segment.position = slice->position + segment.offset;
	segment.flags = PF_R | (protection & PROTECTION_WRITE ? PF_W : 0) |
			(protection & PROTECTION_EXECUTE ? PF_X : 0);
	if (!segment.offset)
		object->macho.header_address = segment.address;
	if (!vector_push(&object->segments, segment))
		return UNSPOOL_ERROR_NO_MEMORY;
	while (section_count-- && !command->failed) {
		if (!read_section(object, command))
			return UNSPOOL_ERROR_NO_MEMORY;
	}
	return UNSPOOL_OK;
}

/* Only the dynamic linker and static programs start this way. LC_MAIN's function has a caller. */
static void read_thread(struct object *object, struct reader *command)
{
	/* After the flavour and the count, the pc is the 17th register, or the 33rd. */
	reader_take(command, 8 + 8 * (object->arch == &arch_x86_64 ? 16 : 32));
	object->entry = reader_unsigned(command, 8);
	object->has_fixed_address = true;
}

static enum unspool_error read_command(struct object *object, const struct slice *slice,
				       uint32_t kind, struct reader *command)
{
	struct macho_tables *tables = &object->macho;

	if (kind == COMMAND_SEGMENT)
		return read_segment(object, slice, command);
	if (kind == COMMAND_THREAD) {
		read_thread(object, command);
	} else if (kind == COMMAND_UUID && reader_left(command) >= UUID_SIZE) {
		memcpy(object->build_id, command->at, UUID_SIZE);
		object->build_id_size = UUID_SIZE;
	} else if (kind == COMMAND_SYMBOLS) {
		tables->symbols = slice->position + word(command);
		tables->symbol_count = word(command);
		tables->strings = slice->position + word(command);
		tables->strings_size = word(command);
	} else if (kind == COMMAND_FUNCTION_STARTS) {
		tables->function_starts = slice->position + word(command);
		tables->function_starts_size = word(command);
	}
	return UNSPOOL_OK;
}

static enum unspool_error read_commands(struct object *object, const struct slice *slice,
					uint32_t count, uint32_t size)
{
	struct reader commands =
		read_file(&object->file, slice->position + HEADER_SIZE, size, false);
	enum unspool_error error = UNSPOOL_OK;

	while (count-- && !error) {
		uint32_t kind = word(&commands), body_size = word(&commands) - 8;
		struct reader body =
			reader_over(reader_take(&commands, body_size), body_size, false);

		error = read_command(object, slice, kind, &body);
		if (!error && body.failed)
			error = UNSPOOL_ERROR_MALFORMED;
	}
	object_sort_code(object);
	return error || object->segments.count ? error : UNSPOOL_ERROR_MALFORMED;
}

enum unspool_error macho_read_headers(struct object *object)
{
	struct slice slice;
	enum unspool_error error = find_slice(object, &slice);
	struct reader header;
	uint32_t magic, type, count;

	if (error)
		return error;
	header = read_file(&object->file, slice.position, HEADER_SIZE, false);
	magic = word(&header);
	object->arch = arch_for_cpu(word(&header));
	word(&header);
	type = word(&header);
	count = word(&header);
	if (magic != MAGIC_64 && magic != MAGIC_32)
		return UNSPOOL_ERROR_MALFORMED;
	if (magic == MAGIC_32 || !object->arch)
		return UNSPOOL_ERROR_ARCHITECTURE;
	if (type != FILE_EXECUTABLE && type != FILE_LIBRARY && type != FILE_LINKER &&
	    type != FILE_BUNDLE)
		return UNSPOOL_ERROR_NOT_LOADABLE;
	return read_commands(object, &slice, count, word(&header));
}
