/* For `unspool annotate`: a function's hot spots, with the source and the instructions around them.
 */
#pragma once

#include <stdio.h>

#include "profiler/annotate/disassembly.h"
#include "profiler/annotate/source_files.h"
#include "profiler/binaries/recorded.h"
#include "profiler/names/binary_names.h"

struct annotation_options {
	struct recorded_search search;
	char **source_directories;
	/* Show each function's code whole, and not only what lies near a sample. */
	bool is_full;
	/* The most lines, and parts of each kind, to write. 0 for all. */
	uint64_t limit;
};

/* A binary of the profile. Both are NULL if its file is not found. */
struct annotated_binary {
	struct binary *binary;
	struct binary_names *names;
};

/* A run of one file's lines. */
struct source_part {
	struct weights weights;
	const char *file;
	const GPtrArray *lines;
	uint32_t first;
	uint32_t last;
};

/* A run of one function's instructions. Where the code cannot be read, they have no text. */
struct code_part {
	struct weights weights;
	uint32_t binary;
	/* The function that the code is in, into which the annotated one may be inlined. */
	const char *function;
	GArray *instructions;
	guint first;
	guint last;
};

struct annotation {
	const struct profile *profile;
	struct annotation_options options;
	struct hot_spots spots;
	/* Both hottest first. */
	GArray *source_parts;
	GArray *code_parts;

	struct naming_options naming;
	/* From an id in the profile to a struct annotated_binary. */
	GHashTable *binaries;
	struct source_files *sources;
	GStringChunk *strings;
	/* Owns the parts' instructions. */
	GPtrArray *functions;
};

/* `names` is from find_function_names. It says which sources and binaries are missing. */
struct annotation *annotation_new(const struct profile *profile, GHashTable *names,
				  const struct annotation_options *options);
void annotation_free(struct annotation *annotation);

/* The text of a line, or NULL. `binary` and `address` are of some code that it was compiled to. */
const char *annotation_source(struct annotation *annotation, const struct profile_line *line,
			      uint32_t binary, uint64_t address);
const char *annotation_source_of_spot(struct annotation *annotation, const struct spot *spot);
/* Fills `lines` with an instruction's struct profile_line, innermost first. It may have none. */
void annotation_locate(struct annotation *annotation, const struct code_part *part,
		       const struct instruction *instruction, GArray *lines);
/* "name+0x1c" for the target of a jump or a call, or NULL. Free it with g_free. */
char *annotation_name_target(struct annotation *annotation, const struct code_part *part,
			     const struct instruction *instruction);

/* `title` names the function. */
void annotation_write_text(struct annotation *annotation, const char *title, FILE *out);
void annotation_write_json(struct annotation *annotation, const char *title, FILE *out);
