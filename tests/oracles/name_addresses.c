/*
 * Names each hexadecimal address on the standard input, as the profiler would:
 *
 *   name-addresses BINARY
 *
 * Prints "ADDRESS <tab> FUNCTION <tab> FILE <tab> LINE" for each frame, innermost first.
 */
#include <stdio.h>

#include "profiler/names/binary_names.h"

int main(int argc, char **argv)
{
	const struct naming_options options = { .with_inlines = true, .with_lines = true };
	g_autoptr(GArray) lines = g_array_new(false, false, sizeof(struct profile_line));
	struct binary_names *names;
	struct binary *binary;
	char address[32];

	if (argc != 2)
		return 2;
	binary = binary_new(argv[1], NULL);
	binary_open_file(binary, open_regular_file(argv[1]));
	if (!binary->image)
		g_error("cannot read %s", argv[1]);
	names = binary_names_new(binary, &options);
	while (fgets(address, sizeof(address), stdin)) {
		g_array_set_size(lines, 0);
		binary_names_find(names, strtoull(g_strchomp(address), NULL, 16), lines);
		for (guint i = 0; i < lines->len; i++) {
			const struct profile_line *line =
				&g_array_index(lines, struct profile_line, i);

			printf("%s\t%s\t%s\t%u\n", address, line->function, line->file ?: "",
			       line->number);
		}
	}
	binary_names_free(names);
	binary_free(binary);
	return 0;
}
