#include "report/formats/foreign.h"

#include <glib.h>
#include <stdbool.h>

#include "report/model/text.h"

#define UNPACK_IT ". Unpack it first: only gzip and zstd are read"
#define MAGIC(offset, bytes) offset, bytes, sizeof(bytes) - 1

static const struct {
	size_t offset;
	const char *bytes;
	size_t size;
	const char *what;
} binary_formats[] = {
	{ MAGIC(0, "\177ELF"), "a program or a core file. For a core, use `unspool stack --core`" },
	{ MAGIC(0, "\3757zXZ\0"), "compressed with xz" UNPACK_IT },
	{ MAGIC(0, "BZh91AY"), "compressed with bzip2" UNPACK_IT },
	{ MAGIC(0, "\x04\x22\x4d\x18"), "compressed with lz4" UNPACK_IT },
	{ MAGIC(0, "PK\3\4"), "a zip archive" UNPACK_IT },
	{ MAGIC(257, "ustar"), "a tar archive. Unpack it first" },
	{ MAGIC(0, "\x1f\x8b"), "compressed twice. Unpack it once" },
	{ MAGIC(0, "FLR\0"), "a Java Flight Recorder file. Convert it to folded stacks or pprof" },
	{ MAGIC(0, "Nettrace"), "a .NET trace" },
	{ MAGIC(0, "PERFFILE"), "a perf.data from before Linux 3.4" },
	{ MAGIC(0, "DTiJ"), "a jitdump file, which holds names and no samples" },
	{ MAGIC(0, "gmon"), "gprof's output" },
	{ MAGIC(0, "\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"),
	  "a gperftools profile. Convert it with `pprof -proto`" },
	{ MAGIC(0, "\x89PNG"), "a PNG picture" },
	{ MAGIC(0, "%PDF-"), "a PDF document" },
	{ MAGIC(0, "SQLite format 3"), "an SQLite database" },
};

/* The first that matches counts. Each is tried after any white space at the start. */
static const struct {
	const char *pattern;
	const char *what;
} text_formats[] = {
	{ "\\{\\s*\"(?s:.*)speedscope", "a speedscope profile" },
	{ "\\{\\s*\"(?s:.*)\"(stringArray|stringTable|preprocessedProfileVersion|startTime\": "
	  "*[\\d.]+, *\"processType)\"",
	  "a profile for the Firefox Profiler" },
	{ "\\{\\s*\"(?s:.*)\"callFrame\"", "a V8 CPU profile" },
	{ "\\{\\s*\"traceEvents\"", "a Chrome trace" },
	{ "\\{\\s*\"|\\[\\s*\\{", "JSON" },
	{ "(<\\?xml[^>]*>\\s*)?(<!DOCTYPE svg|<svg)",
	  "an SVG picture. Give the profile that it was drawn from" },
	{ "(?i)<!doctype html|<html", "an HTML page. Give the profile that it was made from" },
	{ "<\\?xml", "XML" },
	{ "# callgrind format|version: 1\\s+creator: ", "callgrind's output" },
	{ "heap profile: ",
	  "a heap profile in pprof's old text format. Convert it with `pprof -proto`" },
	{ "(#.*\\n)*# (Overhead|Children) ",
	  "the text of `perf report`. Give its perf.data, or the text of `perf script`" },
};

const char *foreign_format(const char *start, size_t size)
{
	const char *text = after_byte_order_mark((char *)start);
	/* Folded stacks may begin with any word. */
	bool is_binary = !g_utf8_validate(start, (gssize)size, NULL) || !strchr(start, ';');

	for (size_t i = 0; i < G_N_ELEMENTS(binary_formats); i++) {
		if (binary_formats[i].offset + binary_formats[i].size <= size &&
		    memcmp(start + binary_formats[i].offset, binary_formats[i].bytes,
			   binary_formats[i].size) == 0 &&
		    is_binary)
			return binary_formats[i].what;
	}
	text += strspn(text, " \t\r\n");
	for (size_t i = 0; i < G_N_ELEMENTS(text_formats); i++) {
		if (g_regex_match_simple(text_formats[i].pattern, text,
					 G_REGEX_RAW | G_REGEX_ANCHORED, 0))
			return text_formats[i].what;
	}
	return NULL;
}
