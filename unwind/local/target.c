#include "unwind/local/target.h"

#include "unwind/local/memory.h"
#include "unwind/local/objects.h"
#include "unwind/sources/cfi/program.h"

static bool read_word(struct direct_target *head, uint64_t address, uint64_t *ret)
{
	struct own_target *target = (struct own_target *)head;

	if (!span_holds(target->readable, address, sizeof(*ret))) {
		target->readable = readable_span(address);
		if (!span_holds(target->readable, address, sizeof(*ret)))
			return false;
	}
	*ret = load_own(address);
	return true;
}

static __attribute__((no_sanitize("address", "thread"))) size_t
read_code(void *target __attribute__((unused)), uint64_t address, void *buffer, size_t size)
{
	const volatile uint8_t *code = (const uint8_t *)(uintptr_t)address;
	uint64_t next_page = (address | (PROBED_SIZE - 1)) + 1;
	struct span span = { 0 };
	struct own_object object;

	if (own_object_find(address, &object))
		span = own_object_code(&object, address);
	else if (is_readable(address))
		span.end = address + size > next_page && is_readable(next_page) ? address + size
										: next_page;
	size = address < span.end ? MIN(size, span.end - address) : 0;
	for (size_t i = 0; i < size; i++)
		((uint8_t *)buffer)[i] = code[i];
	return size;
}

static uint64_t generation_salt(const struct own_process *process)
{
	return (atomic_load_explicit(&process->generation, memory_order_relaxed) + 1) *
	       HASH_MULTIPLIER;
}

static struct salted_span find_object(struct own_process *process, uint64_t address)
{
	struct own_object object;
	uint64_t identity, size;

	if (!own_object_find(address, &object))
		return (struct salted_span){ 0 };
	if (!object.is_permanent) {
		identity = own_object_identity(&object);
		size = object.span.end - object.span.start;
		return identity ? (struct salted_span){ object.span.start, size,
							identity + generation_salt(process) }
				: (struct salted_span){ 0 };
	}
	object.span = own_object_code(&object, address);
	size = object.span.end - object.span.start;
	/* Of several segments, the first that is met keeps the place. */
	if (size && atomic_compare_exchange_strong(&process->permanent[!object.path[0]].start,
						   &(uint64_t){ 0 }, object.span.start))
		process->permanent[!object.path[0]].size = size;
	return (struct salted_span){ object.span.start, size, size ? generation_salt(process) : 0 };
}

const struct salted_span *own_target_find_object(struct own_target *target, uint64_t address)
{
	size_t oldest = target->checked_count++ % (RECENT_OBJECTS - PERMANENT_OBJECTS);

	target->recent[PERMANENT_OBJECTS + oldest] = find_object(target->process, address);
	return &target->recent[PERMANENT_OBJECTS + oldest];
}

static uint64_t salt(struct direct_target *head, uint64_t address)
{
	return own_target_object((struct own_target *)head, address)->salt;
}

static __attribute__((noinline)) bool find_in_tables(const struct own_object *object,
						     uint64_t address, struct rule *ret,
						     uint64_t *start_ret)
{
	struct own_tables tables;
	struct fde fde;
	uint64_t end;

	own_tables_open(&tables, object);
	if (!cfi_header_find(&tables.header, address, &fde))
		return false;
	*start_ret = fde.start;
	return cfi_rule_at(&fde, address, ret, &end);
}

static bool find_rule(struct direct_target *head, uint64_t address, struct rule *ret,
		      uint64_t *start_ret)
{
	struct own_process *process = ((struct own_target *)head)->process;
	struct own_object object;
	bool has_object = own_object_find(address, &object);

	*start_ret = 0;
	if (has_object && find_in_tables(&object, address, ret, start_ret))
		return true;
	if (has_object && is_in_loader_entry(&object, address)) {
		rule_init(ret, SOURCE_ANALYSIS);
		return true;
	}
	return process->find_other_rule &&
	       process->find_other_rule(process, has_object ? &object : NULL, address, ret);
}

void own_target_init(struct own_target *target, struct own_process *process)
{
	target->head = (struct direct_target){ .arch = HOST_ARCH,
					       .cache = &process->cache,
					       .read_word = read_word,
					       .read_code = read_code,
					       .salt = salt,
					       .find_rule = find_rule };
	target->process = process;
	target->readable = (struct span){ 0 };
	target->checked_count = 0;
	for (size_t i = 0; i < PERMANENT_OBJECTS; i++) {
		target->recent[i].size = process->permanent[i].size;
		target->recent[i].start = process->permanent[i].start;
		target->recent[i].salt = generation_salt(process);
	}
	for (size_t i = PERMANENT_OBJECTS; i < RECENT_OBJECTS; i++)
		target->recent[i].start = target->recent[i].size = 0;
}

void own_frame_init(struct direct_frame *frame, const ucontext_t *context, bool is_caller)
{
	uint64_t *pc = context_register(context, HOST_ARCH->pc_column);

	*frame = (struct direct_frame){ .pc = *pc,
					.sp = *context_register(context, HOST_ARCH->sp),
					.pc_slot = (uintptr_t)pc,
					.is_caller = is_caller };
	for (unsigned number = 0; number < HOST_ARCH->register_count; number++) {
		frame->holders[number] = HELD_IN_MEMORY;
		frame->places[number] = (uintptr_t)context_register(context, number);
	}
}
