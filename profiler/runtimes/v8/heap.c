#include "profiler/runtimes/v8/heap.h"

#include "report/model/pair_table.h"

#define ARRAY_LENGTH 8
#define WEAK_BIT UINT64_C(2)
#define SEARCHED_FIELDS 6
#define MAX_KNOWN_MAPS 4096
#define MAX_BYTES (16 << 20)
#define LONGEST_NAME 4096
#define MAX_STRING_PARTS 4096

/* The bits of a string's instance type. */
#define NOT_A_STRING 0x80
#define IS_ONE_BYTE 8
#define IS_UNCACHED 16
#define REPRESENTATION 7
enum { SEQUENTIAL = 0, CONS = 1, EXTERNAL = 2, SLICED = 3, THIN = 5 };
/* JavaScript's own objects have this type or higher ones, and Maps that the collector frees. */
#define FIRST_JS_TYPE 1024

int heap_type_of_map(struct v8 *v8, uint64_t map)
{
	uint64_t meta_map;
	uint32_t type;

	if (!is_object(map))
		return NO_TYPE;
	if (pair_table_find(v8->types, map, &type))
		return (int)type;
	/* Every Map has a Map that is its own. */
	meta_map = heap_field(v8, map, 0);
	if (!is_object(meta_map) || heap_field(v8, meta_map, 0) != meta_map)
		return NO_TYPE;
	type = (uint32_t)remote_number(
		&v8->vm.remote, field_address(map, layout_of(v8)->instance_type), sizeof(uint16_t));
	if (type < FIRST_JS_TYPE && v8->types->count < MAX_KNOWN_MAPS && !v8->vm.remote.refusal)
		pair_table_add(v8->types, map, type);
	return (int)type;
}

int heap_type(struct v8 *v8, uint64_t object)
{
	return is_object(object) ? heap_type_of_map(v8, heap_field(v8, object, 0)) : NO_TYPE;
}

uint64_t heap_find(struct v8 *v8, uint64_t object, int type)
{
	uint64_t words[SEARCHED_FIELDS] = { 0 };

	if (!is_object(object))
		return 0;
	remote_read_some(&v8->vm.remote, field_address(object, 0), words, sizeof(words));
	words[0] = object;
	for (size_t i = 0; i < SEARCHED_FIELDS; i++) {
		if (heap_type(v8, words[i]) == type)
			return words[i];
	}
	return 0;
}

static int32_t length_of(struct v8 *v8, uint64_t array)
{
	return is_object(array) ? MAX(smi_value(heap_field(v8, array, ARRAY_LENGTH)), 0) : 0;
}

uint64_t heap_element(struct v8 *v8, uint64_t array, int64_t index)
{
	return index >= 0 && index < length_of(v8, array)
		       ? heap_field(v8, array, layout_of(v8)->array_data + index * WORD) & ~WEAK_BIT
		       : 0;
}

GBytes *heap_bytes(struct v8 *v8, uint64_t array)
{
	const struct v8_build *layout = layout_of(v8);
	int type = heap_type(v8, array);
	size_t size = type == layout->bytes_type || type == layout->trusted_bytes_type
			      ? (size_t)length_of(v8, array)
			      : 0;
	void *copy = remote_copy(&v8->vm.remote, field_address(array, layout->array_data), size,
				 MAX_BYTES);

	return g_bytes_new_take(copy, copy ? size : 0);
}

/* A stretch of a string that is still to be read. */
struct part {
	uint64_t string;
	uint32_t start;
	uint32_t count;
};

static uint32_t string_length(struct v8 *v8, uint64_t string)
{
	return (uint32_t)remote_number(&v8->vm.remote,
				       field_address(string, layout_of(v8)->string_length),
				       sizeof(uint32_t));
}

static bool append_flat(struct v8 *v8, GArray *units, uint64_t address, int type, struct part part)
{
	size_t width = type & IS_ONE_BYTE ? 1 : 2, first = units->len;
	g_autofree uint8_t *copy = remote_copy(&v8->vm.remote, address + part.start * width,
					       part.count * width, SIZE_MAX);

	g_array_set_size(units, units->len + part.count);
	for (size_t i = 0; copy && i < part.count; i++)
		g_array_index(units, gunichar2, first + i) =
			width == 1 ? copy[i] : (gunichar2)number_at(copy, 2 * i, 2);
	return copy;
}

static void push_halves(struct v8 *v8, GArray *parts, struct part part)
{
	uint64_t first = heap_field(v8, part.string, layout_of(v8)->cons_first);
	uint32_t split = string_length(v8, first);
	uint32_t in_first = MIN(part.count, split - MIN(part.start, split));
	struct part halves[] = { { heap_field(v8, part.string, layout_of(v8)->cons_second),
				   part.start - MIN(part.start, split), part.count - in_first },
				 { first, part.start, in_first } };

	g_array_append_vals(parts, halves, G_N_ELEMENTS(halves));
}

/* Appends the part to `units`, or else what it consists of to `parts`, which is a stack. */
static bool read_part(struct v8 *v8, struct part part, GArray *units, GArray *parts)
{
	const struct v8_build *layout = layout_of(v8);
	int type = heap_type(v8, part.string);

	if (type < 0 || type >= NOT_A_STRING)
		return false;
	switch (type & REPRESENTATION) {
	case SEQUENTIAL:
		return append_flat(v8, units, field_address(part.string, layout->string_chars),
				   type, part);
	case EXTERNAL:
		return !(type & IS_UNCACHED) &&
		       append_flat(v8, units,
				   heap_field(v8, part.string, layout->string_resource + WORD),
				   type, part);
	case CONS:
		push_halves(v8, parts, part);
		return true;
	case SLICED:
		part.start +=
			(uint32_t)smi_value(heap_field(v8, part.string, layout->sliced_offset));
		part.string = heap_field(v8, part.string, layout->sliced_parent);
		break;
	case THIN:
		part.string = heap_field(v8, part.string, layout->thin_actual);
		break;
	default:
		return false;
	}
	g_array_append_val(parts, part);
	return true;
}

GArray *heap_units(struct v8 *v8, uint64_t string, size_t limit)
{
	g_autoptr(GArray) units = g_array_new(false, false, sizeof(gunichar2));
	g_autoptr(GArray) parts = g_array_new(false, false, sizeof(struct part));
	int type = heap_type(v8, string);
	struct part part = { string, 0, type < 0 ? 0 : string_length(v8, string) };

	if (type < 0 || type >= NOT_A_STRING || part.count > limit)
		return NULL;
	g_array_append_val(parts, part);
	for (size_t i = 0; parts->len; i++) {
		part = g_array_index(parts, struct part, parts->len - 1);
		g_array_set_size(parts, parts->len - 1);
		if (i == MAX_STRING_PARTS || (part.count && !read_part(v8, part, units, parts)))
			return NULL;
	}
	return g_steal_pointer(&units);
}

char *heap_text(struct v8 *v8, uint64_t string)
{
	g_autoptr(GArray) units = heap_units(v8, string, LONGEST_NAME);

	return units && units->len
		       ? g_utf16_to_utf8((gunichar2 *)units->data, units->len, NULL, NULL, NULL)
		       : NULL;
}
