/* Inlined calls, files and lines from Go's table. */
#include "unwind/go/table.h"
#include "unwind/image/image.h"

#define MAX_INLINE_DEPTH 256
/* The words of the module's record where the base of functions' data has been, by version. */
#define FIRST_BASE_WORD 38
#define LAST_BASE_WORD 48
#define FUNCTIONS_TRIED 16
#define NO_BASE UINT64_MAX

struct inlined_call {
	uint32_t name;
	/* An instruction that has the call's own source position. */
	uint64_t address;
};

static int32_t value_at(struct unspool_image *image, const struct go_function *function,
			uint32_t table, uint64_t address)
{
	struct go_values values = go_values_of(image, function, table);

	while (go_values_next(&values)) {
		if (address < values.end)
			return values.value;
	}
	return -1;
}

static bool read_call(struct unspool_image *image, uint64_t base,
		      const struct go_function *function, uint32_t index, struct inlined_call *ret)
{
	uint64_t size = image->go.is_before_1_20 ? 20 : 16;
	struct reader call =
		image_reader(image, base + function->inlined_calls + index * size, size);

	reader_take(&call, image->go.is_before_1_20 ? 12 : 4);
	ret->name = (uint32_t)reader_unsigned(&call, 4);
	ret->address = function->start + reader_unsigned(&call, 4);
	return !call.failed && ret->address < function->end;
}

static bool is_start_of_name(struct unspool_image *image, uint32_t offset)
{
	const char *before = offset ? go_string(image, GO_NAMES, offset - 1) : NULL;

	return before && !before[0] &&
	       offset < image->go.parts[GO_UNITS] - image->go.parts[GO_NAMES];
}

static bool is_base(struct unspool_image *image, uint64_t base)
{
	struct go_function function;
	struct inlined_call call;
	unsigned tried = 0;

	for (uint32_t i = 0; i < image->go.function_count && tried < FUNCTIONS_TRIED &&
			     go_function_at(image, i, &function);
	     i++) {
		if (function.inlined_calls == UINT32_MAX)
			continue;
		if (!read_call(image, base, &function, 0, &call) ||
		    !is_start_of_name(image, call.name))
			return false;
		tried++;
	}
	return tried;
}

static uint64_t function_data(struct unspool_image *image)
{
	struct go_table *table = &image->go;

	for (unsigned word = FIRST_BASE_WORD; !table->function_data; word++) {
		uint64_t base = image_pointer(image, table->module + word * image->arch->word_size);

		if (!table->module || word > LAST_BASE_WORD)
			table->function_data = NO_BASE;
		else if (is_base(image, base))
			table->function_data = base;
	}
	return table->function_data;
}

static struct unspool_source source_at(struct unspool_image *image,
				       const struct go_function *function, uint64_t address,
				       uint32_t name)
{
	int32_t file = value_at(image, function, function->files, address);
	int32_t line = value_at(image, function, function->lines, address);
	struct reader unit = image_reader(
		image, image->go.parts[GO_UNITS] + 4 * ((uint64_t)function->unit + (uint32_t)file),
		4);
	uint32_t offset = (uint32_t)reader_unsigned(&unit, 4);

	return (struct unspool_source){ go_string(image, GO_NAMES, name),
					file < 0 || unit.failed
						? NULL
						: go_string(image, GO_FILES, offset),
					(uint32_t)MAX(line, 0) };
}

enum unspool_error unspool_image_source(struct unspool_image *image, uint64_t address,
					void (*visit)(void *context,
						      const struct unspool_source *source),
					void *context)
{
	struct unspool_source sources[MAX_INLINE_DEPTH + 1];
	struct go_function function;
	size_t count = 0;

	pthread_mutex_lock(&image->lock);
	if (go_function_find(image, address, &function) && function.frame_sizes) {
		struct inlined_call call;

		for (int32_t index;
		     count < MAX_INLINE_DEPTH &&
		     (index = value_at(image, &function, function.inlined_indexes, address)) >= 0 &&
		     function_data(image) != NO_BASE &&
		     read_call(image, function_data(image), &function, (uint32_t)index, &call);
		     address = call.address)
			sources[count++] = source_at(image, &function, address, call.name);
		sources[count++] = source_at(image, &function, address, function.name);
	}
	pthread_mutex_unlock(&image->lock);
	for (size_t i = 0; i < count; i++)
		visit(context, &sources[i]);
	return count ? UNSPOOL_OK : UNSPOOL_ERROR_NOT_FOUND;
}
