/* A cursor's registers: their values, where they are saved, and the user's numbers for them. */
#include "unwind/api/cursor.h"
#include "unwind/base/reader.h"

/* A callee preserves only this many low bytes of a floating-point or vector register. */
#define CALLEE_SAVED_SIZE 8

struct found_register {
	struct unspool_save save;
	size_t size;
	/* NULL for a floating-point or vector register. */
	const uint64_t *value;
};

/* The inverse of `register_map`: from a DWARF number to the library user's own. */
static unsigned users_number(const struct unspool_cursor *cursor, uint64_t column)
{
	for (size_t i = 0; cursor->options.register_map && i < cursor->options.register_map_count;
	     i++) {
		if (cursor->options.register_map[i] == column)
			return (unsigned)i;
	}
	return (unsigned)column;
}

static enum unspool_error find_wide(const struct unspool_cursor *cursor, unsigned column,
				    struct found_register *ret)
{
	const struct unspool_arch *arch = cursor->snapshot.space->arch;
	uint8_t number = arch_register(arch, column);

	*ret = (struct found_register){ { UNSPOOL_SAVED_IN_REGISTER, column }, arch->wide.size };
	if (cursor->signal_wide)
		ret->save = (struct unspool_save){ UNSPOOL_SAVED_IN_MEMORY,
						   cursor->signal_wide +
							   (uint64_t)(column - arch->wide.first) *
								   arch->wide.size };
	if (cursor->has_all_wide)
		return UNSPOOL_OK;
	if (number == NO_REGISTER || !(cursor->saves.wide_known & REGISTER_BIT(number)))
		return UNSPOOL_ERROR_UNAVAILABLE;
	*ret = (struct found_register){ cursor->saves.of[number], CALLEE_SAVED_SIZE };
	return UNSPOOL_OK;
}

static enum unspool_error find(const struct unspool_cursor *cursor, unsigned column,
			       struct found_register *ret)
{
	const struct unspool_arch *arch = cursor->snapshot.space->arch;
	const struct frame *frame = &cursor->cursor.frame;
	uint64_t known = frame->known;
	uint8_t number;

	if (column == UNSPOOL_REGISTER_PC) {
		*ret = (struct found_register){ cursor->saves.pc, arch->word_size, &frame->pc };
		return UNSPOOL_OK;
	}
	if (column == UNSPOOL_REGISTER_SP)
		column = arch->sp;
	else if (cursor->options.register_map)
		column = column < cursor->options.register_map_count
				 ? cursor->options.register_map[column]
				 : UINT32_MAX;
	if (column - arch->wide.first < arch->wide.count)
		return find_wide(cursor, column, ret);
	number = arch_register(arch, column);
	if (number == NO_REGISTER)
		return UNSPOOL_ERROR_INVALID_ARGUMENT;
	/* After a call, the other registers hold whatever the callee left in them. */
	if (frame->is_caller)
		known &= arch->callee_saved | REGISTER_BIT(arch->sp) | cursor->saves.restored;
	*ret = (struct found_register){ cursor->saves.of[number], arch->word_size,
					&frame->registers[number] };
	return known & REGISTER_BIT(number) ? UNSPOOL_OK : UNSPOOL_ERROR_UNAVAILABLE;
}

static enum unspool_error find_of_kind(const struct unspool_cursor *cursor, unsigned number,
				       bool is_wide, struct found_register *ret)
{
	enum unspool_error error = find(cursor, number, ret);

	return !error && is_wide != !ret->value ? UNSPOOL_ERROR_INVALID_ARGUMENT : error;
}

enum unspool_error unspool_cursor_where(const struct unspool_cursor *cursor, unsigned number,
					struct unspool_save *ret)
{
	struct found_register found;
	enum unspool_error error = find(cursor, number, &found);

	if (error)
		return error;
	*ret = found.save;
	if (ret->kind == UNSPOOL_SAVED_IN_REGISTER)
		ret->where = users_number(cursor, ret->where);
	return UNSPOOL_OK;
}

enum unspool_error unspool_cursor_get(const struct unspool_cursor *cursor, unsigned number,
				      uint64_t *ret)
{
	struct found_register found;
	enum unspool_error error = find_of_kind(cursor, number, false, &found);

	if (!error)
		*ret = *found.value;
	return error;
}

enum unspool_error unspool_cursor_get_wide(const struct unspool_cursor *cursor, unsigned number,
					   void *bytes, size_t *size_ret)
{
	const struct unspool_cursor_options *options = &cursor->options;
	struct found_register found;
	enum unspool_error error = find_of_kind(cursor, number, true, &found);

	if (error)
		return error;
	if (found.save.kind == UNSPOOL_SAVED_IN_MEMORY
		    ? !snapshot_read(&cursor->snapshot, found.save.where, bytes, found.size)
		    : !options->read_register ||
			      !options->read_register(options->context,
						      users_number(cursor, found.save.where), bytes,
						      found.size))
		return UNSPOOL_ERROR_ACCESS;
	*size_ret = found.size;
	return UNSPOOL_OK;
}

static enum unspool_error store(const struct unspool_cursor *cursor,
				const struct found_register *found, const void *bytes)
{
	const struct unspool_space_options *space = &cursor->snapshot.space->options;
	const struct unspool_cursor_options *thread = &cursor->options;
	bool is_written;

	if (found->save.kind == UNSPOOL_SAVED_NOWHERE)
		return UNSPOOL_ERROR_UNAVAILABLE;
	if (found->save.kind == UNSPOOL_SAVED_IN_MEMORY)
		is_written =
			space->write_memory &&
			space->write_memory(space->context, found->save.where, bytes, found->size);
	else
		is_written = thread->write_register &&
			     thread->write_register(thread->context,
						    users_number(cursor, found->save.where), bytes,
						    found->size);
	return is_written ? UNSPOOL_OK : UNSPOOL_ERROR_ACCESS;
}

enum unspool_error unspool_cursor_set(struct unspool_cursor *cursor, unsigned number,
				      uint64_t value)
{
	const struct unspool_arch *arch = cursor->snapshot.space->arch;
	struct found_register found;
	enum unspool_error error = find_of_kind(cursor, number, false, &found);
	uint8_t bytes[8];

	for (size_t i = 0; i < arch->word_size; i++)
		bytes[arch->big_endian ? arch->word_size - 1 - i : i] = (uint8_t)(value >> 8 * i);
	error = error ?: store(cursor, &found, bytes);
	if (!error)
		*(uint64_t *)found.value = arch_truncate(arch, value);
	return error;
}

enum unspool_error unspool_cursor_set_wide(struct unspool_cursor *cursor, unsigned number,
					   const void *bytes, size_t size)
{
	struct found_register found;
	enum unspool_error error = find_of_kind(cursor, number, true, &found);

	if (error)
		return error;
	return size == found.size ? store(cursor, &found, bytes) : UNSPOOL_ERROR_INVALID_ARGUMENT;
}
