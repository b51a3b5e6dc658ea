/* What an image knows of its functions: their bounds, names and source lines. */
#include <unistd.h>

#include "unwind/base/sized.h"
#include "unwind/image/lookup.h"

#define MAX_INLINE_DEPTH 256

/* Narrows an unbounded range to one of the functions that analysis found in it. */
static void narrow_to_entry(struct unspool_image *image, uint64_t address, struct code_range *range)
{
	const struct profile *profile = image_analysed_profile(image, address);
	size_t after;

	if (!profile)
		return;
	after = count_up_to(profile->entries, profile->entry_count, sizeof(uint64_t), address);
	if (after)
		range->start = profile->entries[after - 1];
	if (after < profile->entry_count)
		range->end = profile->entries[after];
}

static bool find_function(struct unspool_image *image, uint64_t address,
			  struct unspool_function *ret)
{
	const struct symbol_table *symbols = object_symbols(&image->object);
	const struct symbol *symbol = symbol_covering(symbols, address);
	const struct stub *stub =
		symbol ? NULL : stub_find(&image->stubs, &image->sources.analyser, address);
	struct code_range range;

	if (symbol) {
		*ret = (struct unspool_function){ sizeof(*ret), symbol->start, symbol->end,
						  symbol->name[0] ? symbol->name : NULL };
		return true;
	}
	if (stub) {
		*ret = (struct unspool_function){ sizeof(*ret), stub->start, stub->end,
						  stub->name };
		return true;
	}
	if (!find_code_range(&image->sources.analyser, address, &range))
		return false;
	if (range.is_plt)
		stubs_narrow(&image->stubs, address, &range);
	else if (range.kind == RANGE_UNBOUNDED)
		narrow_to_entry(image, address, &range);
	symbol = symbol_or_label_at(symbols, range.start);
	/*
	 * A signal trampoline's FDE begins a byte before its symbol, so that unwinders find it when
	 * they look up the return address less one.
	 */
	if (!symbol && range.kind == RANGE_FDE)
		symbol = symbol_or_label_at(symbols, range.start + 1);
	*ret = (struct unspool_function){ sizeof(*ret), range.start, range.end,
					  symbol && symbol->end == symbol->start ? symbol->name
										 : NULL };
	return true;
}

enum unspool_error unspool_image_function(struct unspool_image *image, uint64_t address,
					  struct unspool_function *ret)
{
	struct unspool_function function;
	bool found;

	pthread_mutex_lock(&image->lock);
	found = find_function(image, address, &function);
	pthread_mutex_unlock(&image->lock);
	if (!found)
		return UNSPOOL_ERROR_NOT_FOUND;
	sized_write(ret, &function, sizeof(function));
	return UNSPOOL_OK;
}

/* The first address, from `address` on, that holds code other than padding. 0 if there is none. */
static uint64_t skip_padding(struct unspool_image *image, uint64_t address)
{
	for (size_t i = 0; i < image->object.code.count; i++) {
		const struct code_section *section = &image->object.code.items[i];

		for (address = MAX(address, section->start); address < section->end;) {
			struct code_range range;
			struct instruction_info info;
			size_t size = MAX_INSTRUCTION_LENGTH;
			const uint8_t *code = object_load(&image->object, address, &size);

			if (!code ||
			    !find_declared_range(&image->sources.analyser, address, &range) ||
			    range.kind != RANGE_UNBOUNDED)
				return address;
			if (!image->object.arch->scan(code, MIN(size, range.end - address), address,
						      &info))
				info = (struct instruction_info){ .length = 1,
								  .is_padding = code[0] == 0 };
			if (!info.is_padding)
				return address;
			address += info.length;
		}
	}
	return 0;
}

enum unspool_error unspool_image_next_function(struct unspool_image *image, uint64_t address,
					       struct unspool_function *ret)
{
	pthread_mutex_lock(&image->lock);
	address = skip_padding(image, address);
	pthread_mutex_unlock(&image->lock);
	return address ? unspool_image_function(image, address, ret) : UNSPOOL_ERROR_NOT_FOUND;
}

enum unspool_error unspool_image_symbol(struct unspool_image *image, const char *name,
					uint64_t *ret)
{
	const struct symbol *symbol;

	pthread_mutex_lock(&image->lock);
	symbol = symbol_named(object_symbols(&image->object), name);
	if (symbol)
		*ret = symbol->start;
	pthread_mutex_unlock(&image->lock);
	return symbol ? UNSPOOL_OK : UNSPOOL_ERROR_NOT_FOUND;
}

enum unspool_error unspool_image_add_symbols(struct unspool_image *image, int fd)
{
	enum unspool_error error;

	pthread_mutex_lock(&image->lock);
	error = object_add_symbols(&image->object, fd);
	/* The new symbols may bound functions that were analysed without. */
	if (!error)
		profile_index_clear(&image->profiles);
	pthread_mutex_unlock(&image->lock);
	close(fd);
	return error;
}

enum unspool_error unspool_image_source(struct unspool_image *image, uint64_t address,
					void (*visit)(void *context,
						      const struct unspool_source *source),
					void *context)
{
	struct unspool_source lines[MAX_INLINE_DEPTH + 1];
	size_t count;

	pthread_mutex_lock(&image->lock);
	count = go_source_lines(&image->sources.go, address, lines, ARRAY_SIZE(lines));
	pthread_mutex_unlock(&image->lock);
	for (size_t i = 0; i < count; i++)
		visit(context, &lines[i]);
	return count ? UNSPOOL_OK : UNSPOOL_ERROR_NOT_FOUND;
}
