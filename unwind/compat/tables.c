/* .eh_frame, as far as access_mem shows it: one table entry and one FDE at a time. */
#include "unwind/compat/compat.h"
#include "unwind/sources/cfi/program.h"

#define LARGEST_ENTRY (1 << 20)

size_t read_through(unw_addr_space_t space, void *argument, uint64_t address, void *buffer,
		    size_t size)
{
	size_t done = 0;

	while (done < size) {
		size_t skipped = (address + done) % sizeof(unw_word_t);
		size_t part = MIN(size - done, sizeof(unw_word_t) - skipped);
		unw_word_t word;

		/* perf's accessor may fail with a positive number. */
		if (space->accessors.access_mem(space, address + done - skipped, &word, 0,
						argument))
			break;
		memcpy((char *)buffer + done, (char *)&word + skipped, part);
		done += part;
	}
	return done;
}

/* `ret` gets the entry's length, and its CIE id or CIE pointer. */
static bool read_head(unw_addr_space_t space, void *argument, uint64_t address, uint32_t ret[2])
{
	return read_through(space, argument, address, ret, 8) == 8 && ret[0] >= 4 &&
	       ret[0] <= LARGEST_ENTRY && address + ret[0] + 4 > address;
}

bool fetch_fde(unw_addr_space_t space, void *argument, uint64_t address, struct fetched_fde *ret)
{
	struct segment *cie = &ret->segments[0], *fde = &ret->segments[1];
	uint32_t fde_head[2], cie_head[2];

	ret->copy = NULL;
	if (!read_head(space, argument, address, fde_head) ||
	    !read_head(space, argument, address + 4 - fde_head[1], cie_head))
		return false;
	*cie = (struct segment){ address + 4 - fde_head[1], cie_head[0] + 4 };
	*fde = (struct segment){ address, fde_head[0] + 4, .position = address - cie->address };
	if (space != &local_space) {
		fde->position = cie->file_size;
		ret->copy = malloc(cie->file_size + fde->file_size);
		for (struct segment *each = cie; each <= fde; each++) {
			if (!ret->copy ||
			    read_through(space, argument, each->address, ret->copy + each->position,
					 each->file_size) != each->file_size)
				return false;
		}
	}
	object_view(&ret->view, &arch_x86_64, ret->copy ?: (const uint8_t *)cie->address, cie, 2);
	ret->table = (struct cfi_table){ &ret->view, SOURCE_EH_FRAME, .size = UINT64_MAX };
	return cfi_entry_at(&ret->table, address, &ret->fde);
}

bool rule_from_procedure(unw_addr_space_t space, void *argument, const unw_proc_info_t *procedure,
			 uint64_t address, struct rule *ret, uint8_t **copy_ret)
{
	struct fetched_fde fetched;
	uint64_t end;
	bool is_fetched;

	*copy_ret = NULL;
	if (procedure->format == FORMAT_RULE && procedure->unwind_info) {
		rule_copy(ret, procedure->unwind_info);
		return true;
	}
	if (procedure->format != UNW_INFO_FORMAT_REMOTE_TABLE)
		return false;
	is_fetched = fetch_fde(space, argument, (uintptr_t)procedure->unwind_info, &fetched);
	*copy_ret = fetched.copy;
	return is_fetched && address >= fetched.fde.start && address < fetched.fde.end &&
	       cfi_rule_at(&fetched.fde, address, ret, &end);
}

uint64_t pushed_arguments_at(unw_addr_space_t space, void *argument, uint64_t address)
{
	unw_proc_info_t procedure = { 0 };
	struct fetched_fde fetched = { 0 };
	uint64_t size = 0;

	if (space->accessors.find_proc_info(space, address, &procedure, 1, argument) < 0)
		return 0;
	if (procedure.format == FORMAT_RULE)
		return (uint64_t)procedure.unwind_info_size;
	if (procedure.format == UNW_INFO_FORMAT_REMOTE_TABLE &&
	    fetch_fde(space, argument, (uintptr_t)procedure.unwind_info, &fetched))
		size = cfi_argument_size_at(&fetched.fde, address);
	if (fetched.copy)
		free(fetched.copy);
	return size;
}

/* The address of the last FDE whose function starts at or before `address`, or 0. */
static uint64_t search(unw_addr_space_t space, void *argument, const unw_dyn_info_t *table,
		       uint64_t address)
{
	const unw_dyn_remote_table_info_t *entries = &table->u.rti;
	uint64_t base =
		table->format == UNW_INFO_FORMAT_IP_OFFSET ? table->start_ip : entries->segbase;
	uint64_t low = 0, high = entries->table_len, found = 0;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		/* The function's start and its FDE. */
		int32_t pair[2];

		if (read_through(space, argument, entries->table_data + middle * sizeof(pair), pair,
				 sizeof(pair)) != sizeof(pair))
			return 0;
		if (pair[0] <= (int64_t)(address - base)) {
			found = entries->segbase + (uint64_t)pair[1];
			low = middle + 1;
		} else {
			high = middle;
		}
	}
	return found;
}

int _Ux86_64_dwarf_search_unwind_table(unw_addr_space_t space, unw_word_t address,
				       unw_dyn_info_t *table, unw_proc_info_t *ret,
				       int needs_unwind_info, void *argument)
{
	struct fetched_fde fetched;
	const struct fde *fde = &fetched.fde;
	uint64_t entry;
	bool is_fetched;

	if (table->format != UNW_INFO_FORMAT_REMOTE_TABLE &&
	    table->format != UNW_INFO_FORMAT_IP_OFFSET)
		return -UNW_EINVAL;
	entry = search(space, argument, table, address);
	if (!entry)
		return -UNW_ENOINFO;
	is_fetched = fetch_fde(space, argument, entry, &fetched);
	if (fetched.copy)
		free(fetched.copy);
	if (!is_fetched || address < fde->start || address >= fde->end)
		return -UNW_ENOINFO;
	*ret = (unw_proc_info_t){ .start_ip = fde->start,
				  .end_ip = fde->end,
				  .lsda = fde->lsda,
				  .handler = fde->personality,
				  .gp = table->gp,
				  .format = UNW_INFO_FORMAT_REMOTE_TABLE,
				  .unwind_info = needs_unwind_info ? (void *)entry : NULL };
	if (fde->is_personality_indirect &&
	    read_through(space, argument, fde->personality, &ret->handler, 8) != 8)
		ret->handler = 0;
	return 0;
}
ALSO_LOCAL_ONLY(dwarf_search_unwind_table);
