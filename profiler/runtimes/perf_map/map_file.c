#include "profiler/runtimes/perf_map/map_file.h"

#include <unistd.h>

#include "report/model/text.h"

#define LONGEST_LINE 65536
#define LARGEST_PERF_MAP ((off_t)1 << 30)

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
