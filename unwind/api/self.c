/* The calling process as a target. */
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/uio.h>
#include <unistd.h>

#include "unwind/base/sized.h"
#include "unwind/local/prepared.h"
#include "unwind/local/walk.h"

/* How much of the stack is copied in one system call. The rest is read a word at a time. */
#define COPIED_STACK 16384
#define TALLY_BITS 4

struct own_space {
	struct own_process process;
	struct space_extension extension;
	struct prepared_rules prepared;
	/* Threads count in cache lines of their own. Two that share one may lose a count. */
	struct tally {
		_Atomic uint64_t frames;
		_Atomic uint64_t misses;
		uint8_t padding[48];
	} tallies[1 << TALLY_BITS];
};

static struct own_space *own_space_of(const struct space_extension *extension)
{
	return (void *)((char *)extension - offsetof(struct own_space, extension));
}

/* Through the kernel, so that a wild address is an error and not a crash. */
static size_t read_own_memory(void *context __attribute__((unused)), uint64_t address, void *buffer,
			      size_t size)
{
	struct iovec local = { buffer, size }, remote = { (void *)(uintptr_t)address, size };
	ssize_t copied = process_vm_readv(getpid(), &local, 1, &remote, 1, 0);

	return copied < 0 ? 0 : (size_t)copied;
}

/*
 * Prefers the file, which has more symbols than the loaded image, if it is the one that was loaded:
 * /proc/self/exe, or a library with the same build id.
 */
static struct unspool_image *open_image(const char *path, uint64_t header)
{
	struct unspool_image *loaded = NULL, *file = NULL;
	int fd = open(own_file_path(path), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	bool is_same;

	unspool_image_open_loaded(header, read_own_memory, NULL, NULL, &loaded);
	if (fd >= 0)
		unspool_image_open_fd(fd, NULL, &file);
	is_same = file &&
		  ((!path[0] && getauxval(AT_BASE)) ||
		   (loaded && loaded->object.build_id_size &&
		    memcmp(loaded->object.build_id, file->object.build_id, MAX_BUILD_ID) == 0));
	unspool_image_unref(is_same ? loaded : file);
	return is_same ? file : loaded;
}

/* For dl_iterate_phdr. On entry, the mapping's `start` holds the address that is sought. */
static int find_in_object(struct dl_phdr_info *object, size_t size __attribute__((unused)),
			  void *context)
{
	struct unspool_mapping *mapping = context;
	uint64_t header = 0;

	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uint64_t start = object->dlpi_addr + segment->p_vaddr;

		if (segment->p_type != PT_LOAD)
			continue;
		header = header ?: start - segment->p_offset;
		if ((segment->p_flags & PF_X) && mapping->start - start < segment->p_memsz) {
			*mapping = (struct unspool_mapping){
				mapping->size, start, start + segment->p_memsz, segment->p_offset,
				open_image(object->dlpi_name, header)
			};
			return 1;
		}
	}
	return 0;
}

static bool find_own_mapping(void *context __attribute__((unused)), uint64_t address,
			     struct unspool_mapping *ret)
{
	ret->start = address;
	return dl_iterate_phdr(find_in_object, ret);
}

static bool find_prepared_rule(struct own_process *process, const struct own_object *object,
			       uint64_t address, struct rule *ret)
{
	return object &&
	       prepared_rules_find(&((struct own_space *)process)->prepared, object, address, ret);
}

static void flush(struct unspool_space *space)
{
	struct own_space *own = own_space_of(space->extension);

	prepared_rules_update(&own->prepared, space);
	own->process.generation++;
}

static void count_lookups(const struct space_extension *extension,
			  struct unspool_counters *counters)
{
	const struct own_space *own = own_space_of(extension);

	for (size_t i = 0; i < ARRAY_SIZE(own->tallies); i++) {
		uint64_t misses = own->tallies[i].misses, frames = own->tallies[i].frames;

		counters->hits += frames - MIN(frames, misses);
		counters->misses += misses;
	}
}

static void destroy(struct space_extension *extension)
{
	struct own_space *own = own_space_of(extension);

	prepared_rules_clear(&own->prepared);
	free(own);
}

/* Whether the options ask for anything that only a cursor does. */
static bool needs_cursor(const struct unspool_space_options *options)
{
	return options->read_code || options->find_procedure || options->is_special_frame ||
	       options->classify_code || options->log || options->memory_budget ||
	       options->address_bits || options->caching == UNSPOOL_CACHING_NONE;
}

enum unspool_error unspool_space_create_self(const struct unspool_space_options *options,
					     struct unspool_space **ret)
{
	struct unspool_space_options given;
	struct own_space *own = NULL;
	enum unspool_error error;

	sized_read(&given, sizeof(given), options);
	given.size = sizeof(given);
	given.read_memory = read_own_memory;
	given.find_mapping = find_own_mapping;
	if (!needs_cursor(&given) && !(own = calloc(1, sizeof(*own))))
		return UNSPOOL_ERROR_NO_MEMORY;
	error = unspool_space_create(HOST_ARCH, &given, ret);
	if (error || !own) {
		free(own);
		return error;
	}
	own->process.find_other_rule = find_prepared_rule;
	own->extension = (struct space_extension){ flush, count_lookups, destroy };
	(*ret)->extension = &own->extension;
	flush(*ret);
	return UNSPOOL_OK;
}

/* NULL if the space has options, mappings, tables or memory that only a cursor heeds. */
static struct own_space *for_direct_walk(const struct unspool_space *space)
{
	return space->extension && !space->tables.count && !space->memory.count &&
			       !mappings_next(&space->mappings, 0)
		       ? own_space_of(space->extension)
		       : NULL;
}

static void add_relaxed(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
			      memory_order_relaxed);
}

static enum unspool_error finish(struct own_space *own, const struct own_stack *stack,
				 size_t *count, enum unspool_stop *stop_ret)
{
	uint64_t thread = (uintptr_t)__builtin_thread_pointer();
	struct tally *tally = &own->tallies[thread * HASH_MULTIPLIER >> (64 - TALLY_BITS)];

	add_relaxed(&tally->frames, stack->count);
	add_relaxed(&tally->misses, stack->misses);
	*count = stack->count;
	*stop_ret = stack->stop;
	return UNSPOOL_OK;
}

/* The snapshot lacks only its ranges. */
static enum unspool_error walk_by_cursor(struct unspool_snapshot snapshot, bool skips_first,
					 uint64_t *frames, size_t *count,
					 enum unspool_stop *stop_ret)
{
	void *copy = malloc(COPIED_STACK);
	struct unspool_range stack = { snapshot.registers[HOST_ARCH->sp], .bytes = copy };
	enum unspool_error error = UNSPOOL_ERROR_NO_MEMORY;
	struct unspool_cursor *cursor;

	snapshot.ranges = &stack;
	snapshot.range_count = 1;
	if (copy) {
		stack.size = read_own_memory(NULL, stack.address, copy, COPIED_STACK);
		error = snapshot.space->options.find_mapping == find_own_mapping
				? unspool_cursor_create(&snapshot, NULL, &cursor)
				: UNSPOOL_ERROR_INVALID_ARGUMENT;
	}
	if (!error) {
		size_t room = *count;

		*stop_ret = UNSPOOL_STOP_SNAPSHOT_ENDED;
		*count = 0;
		if (!skips_first && room)
			frames[(*count)++] = snapshot.pc;
		while (unspool_cursor_step(cursor, stop_ret) && *count < room)
			frames[(*count)++] = unspool_cursor_address(cursor);
		unspool_cursor_destroy(cursor);
	}
	free(copy);
	return error;
}

static __attribute__((noinline)) enum unspool_error
callers_by_cursor(const struct unspool_space *space, const struct own_registers *taken,
		  uint64_t *frames, size_t *count, enum unspool_stop *stop_ret)
{
	uint64_t registers[MAX_REGISTERS] = { 0 };
	uint64_t known = HOST_ARCH->callee_saved | REGISTER_BIT(HOST_ARCH->sp);
	struct direct_frame frame;

	own_frame_from_registers(&frame, taken);
	memcpy(registers, frame.places, sizeof(registers));
	registers[HOST_ARCH->sp] = frame.sp;
	return walk_by_cursor((struct unspool_snapshot){ space, frame.pc, registers, known }, true,
			      frames, count, stop_ret);
}

__attribute__((noinline)) enum unspool_error unspool_backtrace(const struct unspool_space *space,
							       uint64_t *frames, size_t *count,
							       enum unspool_stop *stop_ret)
{
	struct own_space *own = for_direct_walk(space);
	struct own_stack stack = { frames, *count };
	struct own_registers registers;

	own_registers_take(&registers);
	if (!own)
		return callers_by_cursor(space, &registers, frames, count, stop_ret);
	own_walk_callers(&own->process, &registers, &stack);
	return finish(own, &stack, count, stop_ret);
}

static __attribute__((noinline)) enum unspool_error
context_by_cursor(const struct unspool_space *space, const ucontext_t *context, uint64_t *frames,
		  size_t *count, enum unspool_stop *stop_ret)
{
	uint64_t registers[MAX_REGISTERS] = { 0 };
	struct unspool_snapshot snapshot = { space,
					     *context_register(context, HOST_ARCH->pc_column),
					     registers,
					     REGISTER_BIT(HOST_ARCH->register_count) - 1 };

	for (unsigned number = 0; number < HOST_ARCH->register_count; number++)
		registers[number] = *context_register(context, number);
	return walk_by_cursor(snapshot, false, frames, count, stop_ret);
}

enum unspool_error unspool_backtrace_context(const struct unspool_space *space, const void *context,
					     uint64_t *frames, size_t *count,
					     enum unspool_stop *stop_ret)
{
	struct own_space *own = for_direct_walk(space);
	struct own_stack stack = { frames, *count };

	if (!own)
		return context_by_cursor(space, context, frames, count, stop_ret);
	own_walk_context(&own->process, context, &stack);
	return finish(own, &stack, count, stop_ret);
}
