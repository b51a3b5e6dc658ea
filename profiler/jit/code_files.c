#include "profiler/jit/code_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include "report/model/text.h"

#define LONGEST_LINE 65536
#define LARGEST_PERF_MAP ((off_t)1 << 30)
#define DUMP_MAGIC 0x4a695444
#define DUMP_HAS_CPU_TICKS 1
#define LONGEST_DUMP_NAME 4096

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

static void add_line(char *line, uint64_t time, struct code_table *table)
{
	char *after_start, *after_size;
	uint64_t start, size;

	line = after_byte_order_mark(line);
	start = g_ascii_strtoull(line, &after_start, 16);
	size = g_ascii_strtoull(after_start, &after_size, 16);
	if (g_ascii_isspace(*after_start) && g_ascii_isspace(*after_size))
		code_table_add(table, start, size, time, g_strstrip(after_size));
}

static void read_tail(int fd, off_t end, char *tail)
{
	off_t size = MIN(end, PERF_MAP_TAIL);

	memset(tail, 0, PERF_MAP_TAIL);
	if (pread(fd, tail, (size_t)size, end - size) < 0)
		tail[0] = '\0';
}

void perf_map_read(struct perf_map *map, int fd, uint64_t time, bool is_last,
		   struct code_table *table)
{
	g_autofree char *block = g_malloc(LONGEST_LINE + 1);

	read_tail(fd, map->offset, block);
	if (memcmp(block, map->tail, PERF_MAP_TAIL) != 0)
		map->offset = 0;
	for (ssize_t size; map->offset < LARGEST_PERF_MAP && !table->is_full &&
			   (size = pread(fd, block, LONGEST_LINE, map->offset)) > 0;) {
		char *line = block, *end = block + size;

		if (is_last && size < LONGEST_LINE)
			*end++ = '\n';
		for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));
		     line = newline + 1) {
			*newline = '\0';
			add_line(line, time, table);
		}
		if (line == block && size < LONGEST_LINE)
			break;
		map->offset += line == block ? size : MIN(line - block, size);
	}
	read_tail(fd, map->offset, map->tail);
}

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
		if (dump->has_foreign_clock)
			record.time = time;
		if (record.kind == DUMP_LOAD)
			code_table_add(table, record.address, record.load.size, record.time,
				       record.load.name);
		else if (record.kind == DUMP_MOVE &&
			 (moved = code_table_find(table, record.address, UINT64_MAX)))
			code_table_add(table, record.move.address, record.move.size, record.time,
				       moved->name);
	}
}
