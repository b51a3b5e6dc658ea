#include "profiler/runtimes/jitdump/dump_file.h"

#include <sys/stat.h>
#include <unistd.h>

#define DUMP_MAGIC 0x4a695444
#define DUMP_HAS_CPU_TICKS 1
#define LONGEST_DUMP_NAME 4096

/* JIT_CODE_LOAD and JIT_CODE_MOVE, in perf's jitdump specification. */
enum { DUMP_LOAD, DUMP_MOVE };

struct dump_header {
	uint32_t magic, version, size, machine, padding, pid;
	uint64_t time, flags;
};

struct dump_record {
	uint32_t kind, size;
	uint64_t time;
	uint32_t pid, tid;
	uint64_t mapping, address;
	union {
		struct {
			uint64_t size, index;
			char name[LONGEST_DUMP_NAME];
		} load;
		struct {
			uint64_t address, size;
		} move;
	};
};

static bool read_header(struct jit_dump *dump, int fd)
{
	struct dump_header header;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header))
		return false;
	dump->is_damaged = header.magic != DUMP_MAGIC || header.size < sizeof(header);
	dump->has_foreign_clock = header.flags & DUMP_HAS_CPU_TICKS;
	dump->offset = header.size;
	return true;
}

void jit_dump_read(struct jit_dump *dump, int fd, uint64_t time, struct code_table *table)
{
	struct stat status;

	if (fstat(fd, &status) != 0 || (!dump->offset && !read_header(dump, fd)))
		return;
	while (!dump->is_damaged && !table->is_full) {
		struct dump_record record;
		ssize_t size = pread(fd, &record, sizeof(record), dump->offset);
		const struct generated_function *moved;

		if (size < (ssize_t)offsetof(struct dump_record, pid) ||
		    record.size > status.st_size - dump->offset)
			return;
		dump->is_damaged = record.size < offsetof(struct dump_record, pid);
		dump->offset += record.size;
		size = MIN(size, (ssize_t)record.size);
		if (size <= (ssize_t)offsetof(struct dump_record, load.name))
			continue;
		((char *)&record)[MIN((size_t)size, sizeof(record) - 1)] = '\0';
		record.time =
			dump->has_foreign_clock ? time : record.time - (uint64_t)dump->clock_offset;
		if (record.kind == DUMP_LOAD)
			code_table_add(table, record.address, record.load.size, record.time,
				       record.load.name);
		else if (record.kind == DUMP_MOVE &&
			 (moved = code_table_find(table, record.address, UINT64_MAX)))
			code_table_add(table, record.move.address, record.move.size, record.time,
				       moved->name);
	}
}
