/* The calling process as a target. */
#include <fcntl.h>
#include <link.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

#include "unwind/base/sized.h"
#include "unwind/space/space.h"

/* How much of the stack is copied in one system call. The rest is read a word at a time. */
#define COPIED_STACK 16384

#if defined(__x86_64__)
#define OWN_ARCH (&arch_x86_64)

static uint64_t read_context(const mcontext_t *context, uint64_t *registers)
{
	static const uint8_t by_number[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
					     REG_RBP, REG_RSP, REG_R8,	REG_R9,	 REG_R10, REG_R11,
					     REG_R12, REG_R13, REG_R14, REG_R15 };

	for (size_t number = 0; number < sizeof(by_number); number++)
		registers[number] = (uint64_t)context->gregs[by_number[number]];
	return (uint64_t)context->gregs[REG_RIP];
}
#elif defined(__aarch64__)
#define OWN_ARCH (&arch_aarch64)

static uint64_t read_context(const mcontext_t *context, uint64_t *registers)
{
	memcpy(registers, context->regs, sizeof(context->regs));
	registers[OWN_ARCH->sp] = context->sp;
	return context->regs[OWN_ARCH->link];
}
#else
#error "libunspool runs on x86-64 and AArch64"
#endif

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
	int fd = open(path[0] ? path : "/proc/self/exe", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	bool is_same;

	unspool_image_open_loaded(header, read_own_memory, NULL, NULL, &loaded);
	if (fd >= 0)
		unspool_image_open_fd(fd, NULL, &file);
	is_same = file && (!path[0] || (loaded && loaded->object.build_id_size &&
					memcmp(loaded->object.build_id, file->object.build_id,
					       MAX_BUILD_ID) == 0));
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

enum unspool_error unspool_space_create_self(const struct unspool_space_options *options,
					     struct unspool_space **ret)
{
	struct unspool_space_options own;

	sized_read(&own, sizeof(own), options);
	own.size = sizeof(own);
	own.read_memory = read_own_memory;
	own.find_mapping = find_own_mapping;
	return unspool_space_create(OWN_ARCH, &own, ret);
}

static __attribute__((noinline)) enum unspool_error walk_from(const mcontext_t *context,
							      const struct unspool_space *space,
							      uint64_t *frames, size_t *count,
							      enum unspool_stop *stop_ret)
{
	uint64_t registers[MAX_REGISTERS] = { 0 };
	void *copy = malloc(COPIED_STACK);
	struct unspool_range stack = { .bytes = copy };
	struct unspool_snapshot snapshot = {
		space, 0, registers, OWN_ARCH->callee_saved | REGISTER_BIT(OWN_ARCH->sp), &stack, 1
	};
	enum unspool_error error = UNSPOOL_ERROR_NO_MEMORY;
	struct unspool_cursor *cursor;

	snapshot.pc = read_context(context, registers);
	stack.address = registers[OWN_ARCH->sp];
	if (copy) {
		stack.size = read_own_memory(NULL, stack.address, copy, COPIED_STACK);
		error = space->options.find_mapping == find_own_mapping
				? unspool_cursor_create(&snapshot, NULL, &cursor)
				: UNSPOOL_ERROR_INVALID_ARGUMENT;
	}
	if (!error) {
		size_t room = *count;

		*stop_ret = UNSPOOL_STOP_SNAPSHOT_ENDED;
		for (*count = 0; unspool_cursor_step(cursor, stop_ret) && *count < room;)
			frames[(*count)++] = unspool_cursor_address(cursor);
		unspool_cursor_destroy(cursor);
	}
	free(copy);
	return error;
}

__attribute__((noinline)) enum unspool_error unspool_backtrace(const struct unspool_space *space,
							       uint64_t *frames, size_t *count,
							       enum unspool_stop *stop_ret)
{
	ucontext_t context;

	getcontext(&context);
	return walk_from(&context.uc_mcontext, space, frames, count, stop_ret);
}
