#include "profiler/runtimes/remote.h"

#include <errno.h>
#include <unistd.h>

#include "profiler/target/proc.h"

#define LONGEST_CALL 7

static size_t read_core(const struct remote *remote, uint64_t address, void *buffer, size_t size)
{
	size_t count = remote->core.read(remote->core.context, address, buffer, size);
	off_t offset =
		count ? -1 : elf_segments_offset(remote->segments, address - remote->bias, 1);
	ssize_t from_file = offset < 0 ? 0 : pread(remote->fd, buffer, size, offset);

	return count ?: (size_t)MAX(from_file, 0);
}

size_t remote_read_some(struct remote *remote, uint64_t address, void *buffer, size_t size)
{
	size_t count;

	if (!remote->tid)
		return read_core(remote, address, buffer, size);
	/* The id of a process that has ended may be given to another. */
	if (remote->refusal == ESRCH)
		return 0;
	errno = 0;
	count = process_read(remote->tid, address, buffer, size);
	remote->refusal = errno == ESRCH || errno == EPERM ? errno : 0;
	return count;
}

bool remote_read(struct remote *remote, uint64_t address, void *buffer, size_t size)
{
	return remote_read_some(remote, address, buffer, size) == size;
}

uint64_t remote_number(struct remote *remote, uint64_t address, size_t size)
{
	uint64_t number = 0;

	return remote_read(remote, address, &number, size) ? number : 0;
}

void *remote_copy(struct remote *remote, uint64_t address, size_t size, size_t limit)
{
	g_autofree void *copy = size <= limit ? g_malloc(size + 1) : NULL;

	return copy && remote_read(remote, address, copy, size) ? g_steal_pointer(&copy) : NULL;
}

char *remote_string(struct remote *remote, uint64_t address, char *buffer, size_t size)
{
	buffer[remote_read_some(remote, address, buffer, size - 1)] = '\0';
	return buffer;
}

bool remote_follows_call(struct remote *remote, uint64_t pc)
{
	struct unspool_instruction call = { .size = sizeof(call) };
	uint8_t code[LONGEST_CALL];

	if (!remote_read(remote, pc - sizeof(code), code, sizeof(code)))
		return false;
	for (size_t length = 2; length <= sizeof(code); length++) {
		if (unspool_arch_scan(unspool_arch_find("x86_64"), code + sizeof(code) - length,
				      length, pc - length, &call) == UNSPOOL_OK &&
		    call.length == length && call.flow == UNSPOOL_FLOW_CALL)
			return true;
	}
	return false;
}
