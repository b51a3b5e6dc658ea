#include "profiler/runtimes/hotspot/layout.h"

#include "profiler/base/clock.h"
#include "profiler/runtimes/hotspot/counters.h"

#define OLDEST_VERSION 8
#define NEWEST_VERSION 25
#define MAX_ROWS 8192
#define MAX_ROW_SIZE 128
#define LONGEST_NAME 96
#define RETRY_INTERVAL_NS NS_PER_MS

/* libjvm's variables that locate the two tables and their columns. Each begins with gHotSpotVM. */
enum variable {
	FIELDS,
	FIELD_STRIDE,
	FIELD_OWNER,
	FIELD_NAME,
	FIELD_TYPE,
	FIELD_IS_STATIC,
	FIELD_OFFSET,
	FIELD_ADDRESS,
	TYPES,
	TYPE_STRIDE,
	TYPE_NAME,
	TYPE_SIZE,
	VARIABLE_COUNT,
};

static const char *const variable_names[VARIABLE_COUNT] = {
	"Structs",
	"StructEntryArrayStride",
	"StructEntryTypeNameOffset",
	"StructEntryFieldNameOffset",
	"StructEntryTypeStringOffset",
	"StructEntryIsStaticOffset",
	"StructEntryOffsetOffset",
	"StructEntryAddressOffset",
	"Types",
	"TypeEntryArrayStride",
	"TypeEntryTypeNameOffset",
	"TypeEntrySizeOffset",
};

static const struct {
	size_t member;
	const char *names;
} wanted[] = {
#define X(name, names) { offsetof(struct layout, name), " " names " " },
	HOTSPOT_FIELDS(X)
#undef X
};

struct hotspot_build {
	struct vm_build head;
	/* ELF addresses. */
	uint64_t variables[VARIABLE_COUNT];
};

static void note_variable(void *context, const char *name, const GElf_Sym *symbol)
{
	struct hotspot_build *build = context;

	for (size_t i = 0; i < VARIABLE_COUNT; i++) {
		if (strcmp(name, variable_names[i]) == 0)
			build->variables[i] = symbol->st_value;
	}
}

struct vm_build *hotspot_detect(struct elf_file *file)
{
	struct hotspot_build build = { 0 };

	elf_file_symbols(file, "gHotSpotVM", note_variable, &build);
	return build.variables[FIELDS] ? g_memdup2(&build, sizeof(build)) : NULL;
}

/* The member of `layout` that goes by this name, or NULL. */
static struct field *wanted_field(struct layout *layout, const char *name)
{
	char word[2 * LONGEST_NAME + 8];

	g_snprintf(word, sizeof(word), " %s ", name);
	for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
		if (strstr(wanted[i].names, word))
			return (struct field *)((char *)layout + wanted[i].member);
	}
	return NULL;
}

/* A struct that is embedded in another counts as a word, as only its offset is used. */
static uint8_t width_of(const char *type)
{
	static const char *const narrow[] = { [1] = " bool u1 ",
					      [2] = " u2 int16_t uint16_t short unsigned short ",
					      [4] = " int u4 jint int32_t uint32_t " };
	g_autofree char *word = g_strdup_printf(" %s ", type);

	for (uint8_t width = 1; width <= 4; width *= 2) {
		if (strstr(narrow[width], word))
			return width;
	}
	return sizeof(uint64_t);
}

/* Copies a table's row. False at its end. */
static bool read_row(struct remote *remote, const uint64_t *table, size_t index, uint8_t *row)
{
	uint64_t address = table[0], stride = table[1], name_column = table[2];

	return index < MAX_ROWS && remote_read(remote, address + index * stride, row, stride) &&
	       number_at(row, name_column, sizeof(uint64_t));
}

static const char *text_in_row(struct remote *remote, const uint8_t *row, uint64_t column,
			       char text[LONGEST_NAME])
{
	return remote_string(remote, number_at(row, column, sizeof(uint64_t)), text, LONGEST_NAME);
}

/* Each field is static in all versions or in none. A static one is never read from a copy. */
static bool is_static_field(const struct layout *layout, const struct field *field)
{
	return field == &layout->heaps || field == &layout->only_heap ||
	       field == &layout->major_version || field == &layout->old_version ||
	       field == &layout->call_stub_return || field == &layout->counters_start ||
	       field == &layout->counters_end;
}

static void read_fields(struct hotspot *jvm, const uint64_t *values)
{
	struct remote *remote = &jvm->vm.remote;
	uint8_t row[MAX_ROW_SIZE + sizeof(uint64_t)] = { 0 };
	char owner[LONGEST_NAME], text[LONGEST_NAME], name[2 * LONGEST_NAME + 2];
	struct field *field;

	for (size_t i = 0; read_row(remote, values + FIELDS, i, row); i++) {
		bool is_static = number_at(row, values[FIELD_IS_STATIC], sizeof(int32_t));
		uint64_t place = number_at(row, values[is_static ? FIELD_ADDRESS : FIELD_OFFSET],
					   sizeof(uint64_t));

		g_snprintf(name, sizeof(name), "%s::%s",
			   text_in_row(remote, row, values[FIELD_OWNER], owner),
			   text_in_row(remote, row, values[FIELD_NAME], text));
		if ((field = wanted_field(&jvm->layout, name)) &&
		    (place <= MAX_STRUCT_SIZE - sizeof(uint64_t) ||
		     is_static_field(&jvm->layout, field)))
			*field = (struct field){
				place, width_of(text_in_row(remote, row, values[FIELD_TYPE], text))
			};
	}
	for (size_t i = 0; read_row(remote, values + TYPES, i, row); i++) {
		uint64_t size = number_at(row, values[TYPE_SIZE], sizeof(uint64_t));

		field = wanted_field(&jvm->layout,
				     text_in_row(remote, row, values[TYPE_NAME], text));
		if (field && size && size <= MAX_STRUCT_SIZE)
			*field = (struct field){ size, 1 };
	}
}

/* False if the tables cannot be read, perhaps because the loader has not filled them in yet. */
static bool read_tables(struct hotspot *jvm)
{
	const struct hotspot_build *build = (const struct hotspot_build *)jvm->vm.build;
	uint64_t values[VARIABLE_COUNT];

	for (size_t i = 0; i < VARIABLE_COUNT; i++) {
		values[i] = remote_word(&jvm->vm.remote, build->variables[i] + jvm->vm.remote.bias);
		if (i != FIELDS && i != TYPES && values[i] > MAX_ROW_SIZE)
			return false;
	}
	if (!values[FIELD_STRIDE] || !values[TYPE_STRIDE])
		return false;
	read_fields(jvm, values);
	return !jvm->vm.remote.refusal;
}

static bool has_needed_fields(const struct layout *layout)
{
	const struct field needed[] = {
		layout->heap_memory,  layout->heap_segment_map, layout->heap_segment_bits,
		layout->space_start,  layout->space_end,	layout->block_is_used,
		layout->block_size,   layout->blob_name,	layout->blob_size,
		layout->frame_words,  layout->code_start,	layout->data_start,
		layout->nmethod_size, layout->method,		layout->compile_id,
		layout->original_pc,  layout->deopt_handler,	layout->scopes,
		layout->pcs,	      layout->pc_size,		layout->pc_offset,
		layout->pc_scope,     layout->const_method,	layout->const_method_size,
		layout->constants,    layout->bytecode_size,	layout->name_index,
		layout->pool_size,    layout->pool_holder,	layout->class_name,
		layout->symbol_body,  layout->call_stub_return,
	};

	for (size_t i = 0; i < G_N_ELEMENTS(needed); i++) {
		if (!needed[i].width)
			return false;
	}
	return (layout->heaps.width || layout->only_heap.width) &&
	       (layout->metadata.width || layout->mutable_data.width) &&
	       MAX(layout->pc_offset.place + layout->pc_offset.width,
		   layout->pc_scope.place + layout->pc_scope.width) <= layout->pc_size.place;
}

static void add_heap(struct hotspot *jvm, uint64_t address)
{
	struct layout *layout = &jvm->layout;
	uint64_t memory = address + layout->heap_memory.place;
	struct code_heap heap = {
		field_read(jvm, memory, layout->space_start),
		field_read(jvm, memory, layout->space_end),
		field_read(jvm, address + layout->heap_segment_map.place, layout->space_start),
		(unsigned)field_read(jvm, address, layout->heap_segment_bits),
	};

	if (heap.start && heap.segment_map && heap.segment_bits < 16)
		layout->code_heaps[layout->heap_count++] = heap;
}

/* The JVM makes its call stub after its code heaps, and before it runs any Java. */
static bool read_heaps(struct hotspot *jvm)
{
	struct layout *layout = &jvm->layout;
	uint64_t array, data, length;

	layout->entry_return = field_read(jvm, 0, layout->call_stub_return);
	if (!layout->entry_return)
		return false;
	if (layout->only_heap.width) {
		add_heap(jvm, field_read(jvm, 0, layout->only_heap));
		return layout->heap_count;
	}
	array = field_read(jvm, 0, layout->heaps);
	data = field_read(jvm, array, layout->array_data);
	length = field_read(jvm, array, layout->array_length);
	for (size_t i = 0; i < MIN(length, MAX_CODE_HEAPS); i++)
		add_heap(jvm, remote_word(&jvm->vm.remote, data + i * sizeof(uint64_t)));
	return layout->heap_count;
}

/* Until JDK 8, the JVM had a version of its own, such as 25. */
static unsigned read_version(struct hotspot *jvm)
{
	const struct layout *layout = &jvm->layout;

	return (unsigned)(layout->old_version.width
				  ? remote_number(&jvm->vm.remote, layout->old_version.place, 1)
				  : field_read(jvm, 0, layout->major_version));
}

bool hotspot_is_ready(struct hotspot *jvm)
{
	struct vm_build *build = jvm->vm.build;
	struct layout *layout = &jvm->layout;
	char version[16];

	if (jvm->is_ready || monotonic_ns() < jvm->tried_at + RETRY_INTERVAL_NS)
		return jvm->is_ready;
	jvm->arch = unspool_arch_find("x86_64");
	jvm->has_fields = jvm->has_fields || read_tables(jvm);
	jvm->tried_at = monotonic_ns();
	if (!jvm->has_fields || jvm->vm.remote.refusal)
		return false;
	if ((layout->version = read_version(jvm))) {
		g_snprintf(version, sizeof(version), "%u", layout->version);
		build->version = g_intern_string(version);
	}
	if (layout->version &&
	    (layout->version < OLDEST_VERSION || layout->version > NEWEST_VERSION))
		build->problem = "is not a version that unspool knows (" G_STRINGIFY(
			OLDEST_VERSION) " to " G_STRINGIFY(NEWEST_VERSION) ")";
	else if (!has_needed_fields(layout))
		build->problem = "does not describe all the structures that unspool reads";
	else
		jvm->is_ready = layout->version && read_heaps(jvm);
	if (jvm->is_ready)
		facts_follow_unloads(&jvm->vm.remote,
				     counter_address(jvm, "java.cls.unloadedClasses"));
	return jvm->is_ready;
}
