#include "profiler/annotate/source_files.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/base/error.h"
#include "profiler/base/files.h"
#include "report/model/text.h"

#define LARGEST_SOURCE (64 << 20)
/* In bytes. A minified script has everything on one line. */
#define LONGEST_LINE 300

struct source_files {
	char **directories;
	uint64_t recorded_at;
	/* From a recorded path to its lines, which are empty if it was not found. */
	GHashTable *by_path;
};

struct source_files *source_files_new(char **directories, uint64_t recorded_at)
{
	struct source_files files = { directories, recorded_at,
				      g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							    (GDestroyNotify)g_ptr_array_unref) };

	return g_memdup2(&files, sizeof(files));
}

void source_files_free(struct source_files *files)
{
	g_hash_table_unref(files->by_path);
	g_free(files);
}

static char *clean_line(char *line)
{
	g_autoptr(GString) text = g_string_new(g_strchomp(line));

	if (text->len > LONGEST_LINE)
		g_string_append(g_string_truncate(text, LONGEST_LINE), "...");
	g_string_replace(text, "\t", "    ", 0);
	return plain_text(text->str);
}

static bool try_path(const struct source_files *files, const char *directory, const char *name,
		     GPtrArray *lines)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	int fd = open_regular_file(path);
	FILE *in = fd < 0 ? NULL : fdopen(fd, "r");
	struct stat status = { 0 };
	char *line = NULL;
	size_t room = 0;

	if (!in)
		return false;
	fstat(fd, &status);
	if (status.st_size > LARGEST_SOURCE)
		say("%s is not shown, as it is larger than %d MiB", path, LARGEST_SOURCE >> 20);
	else if (files->recorded_at &&
		 (uint64_t)status.st_mtime > files->recorded_at / NS_PER_SECOND)
		say("%s is newer than the recording, so its lines may have moved", path);
	/* A file in /proc has no size, and may have no end. */
	while (status.st_size && status.st_size <= LARGEST_SOURCE && getline(&line, &room, in) >= 0)
		g_ptr_array_add(lines, clean_line(lines->len ? line : after_byte_order_mark(line)));
	free(line);
	fclose(in);
	return true;
}

/* A tree that has moved keeps some tail of each path. */
static bool try_directories(const struct source_files *files, const char *path, GPtrArray *lines)
{
	for (const char *tail = path; tail && tail[0]; tail = strchr(tail + 1, '/')) {
		for (char **directory = files->directories; directory && *directory; directory++) {
			if (try_path(files, *directory, tail, lines))
				return true;
		}
	}
	return false;
}

const GPtrArray *source_files_read(struct source_files *files, const char *path, const char *base)
{
	GPtrArray *lines = g_hash_table_lookup(files->by_path, path);

	if (!lines) {
		lines = g_ptr_array_new_with_free_func(g_free);
		g_hash_table_insert(files->by_path, g_strdup(path), lines);
		if (!try_directories(files, path, lines) &&
		    !(base && path[0] != '/' && try_path(files, base, path, lines)))
			try_path(files, "", path, lines);
	}
	return lines->len ? lines : NULL;
}

const char *source_line(const GPtrArray *lines, uint32_t number)
{
	return lines && number && number <= lines->len ? lines->pdata[number - 1] : NULL;
}
