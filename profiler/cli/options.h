/* Command-line parsing that several commands share. */
#pragma once

#include "profiler/base/error.h"
#include "profiler/pipeline/pipeline.h"
#include "profiler/sources/live/recording.h"
#include "report/model/call_tree.h"
#include "unwind/unspool.h"

#define EXIT_USAGE 2

/* Initialisers of a GOptionEntry. The FILENAME types keep GLib from converting values by locale. */
#define FLAG_OPTION(name, letter, target, help)                        \
	{                                                              \
		name, letter, 0, G_OPTION_ARG_NONE, target, help, NULL \
	}
#define TEXT_OPTION(name, letter, target, placeholder, help)                      \
	{                                                                         \
		name, letter, 0, G_OPTION_ARG_FILENAME, target, help, placeholder \
	}
#define LIST_OPTION(name, letter, target, placeholder, help)                            \
	{                                                                               \
		name, letter, 0, G_OPTION_ARG_FILENAME_ARRAY, target, help, placeholder \
	}
/* The callback gets the command line's `data`. */
#define CALLBACK_OPTION(name, letter, callback, placeholder, help)                           \
	{                                                                                    \
		name, letter, G_OPTION_FLAG_FILENAME, G_OPTION_ARG_CALLBACK, callback, help, \
			placeholder                                                          \
	}

#define FRAMES_OPTION(target) \
	TEXT_OPTION("frames", 0, target, "WHICH", "mixed (the default), all, native or language")
#define VALUE_OPTION(target)                \
	TEXT_OPTION(                        \
		"value", 0, target, "NAME", \
		"Which value to show, such as waiting under --wall, or inuse_space under --alloc")
#define JSON_OPTION(target) FLAG_OPTION("json", 0, target, "Print JSON in place of text")

struct command_line {
	/* What follows "unspool" in the usage line. */
	const char *synopsis;
	const char *summary;
	const char *examples;
	/* Options end at the first operand, as those after it are another program's. */
	bool runs_command;
	GArray *entries;
	void *data;
};

void command_line_add(struct command_line *line, const GOptionEntry *entries, size_t count);
/* Returns the operands, for g_strfreev, or NULL. For --help it prints the help and exits. */
char **command_line_parse(struct command_line *line, char **arguments, GError **error);
/* Prints the error. Returns EXIT_USAGE for a mistake on the command line, and else `status`. */
int exit_with(const GError *error, int status);

/* Each leaves `*ret` alone if `text` is NULL. `option` is for the message. */
bool parse_number(const char *option, const char *text, uint64_t least, uint64_t most,
		  uint64_t *ret, GError **error);
bool parse_time(const char *option, const char *text, uint64_t *ns_ret, GError **error);
/* Appends the ids of lists such as "12,34" to an array of int. `texts` may be NULL. */
bool parse_ids(const char *option, char **texts, GArray *ids, GError **error);
bool parse_method(const char *text, enum unspool_method *ret, GError **error);
bool parse_frames(const char *text, enum frames_view *ret, GError **error);
bool parse_grouping(const char *text, struct grouping *ret, GError **error);
bool parse_percent(const char *option, const char *text, double *ret, GError **error);
bool check_directories(const char *option, char **paths, GError **error);

/*
 * Each group of options below has `_add` to register it, `_read` to convert it after parsing, and
 * `_clear` to free it. This one says how frames are shown.
 */
struct view_arguments {
	gboolean no_inline;
	gboolean lines;
	gboolean annotate;
	gboolean threads;
	char *value;
	char *frames;
	/* `frames`, once parse_frames has read it. */
	enum frames_view frames_view;
	/* For a table alone. */
	struct grouping grouping;
};

void view_arguments_add(struct view_arguments *arguments, struct command_line *line);
struct view_options view_arguments_read(const struct view_arguments *arguments);
/* Applies --value. `source` names the profile in a message. */
bool view_arguments_select(const struct view_arguments *arguments, struct profile *profile,
			   const char *source, GError **error);
void view_arguments_clear(struct view_arguments *arguments);

/* How stacks are found and named. */
struct unwind_arguments {
	char *method;
	char **debug_directories;
	gboolean stitch;
};

void unwind_arguments_add(struct unwind_arguments *arguments, struct command_line *line);
/* For the commands that see many samples of a thread. */
void unwind_arguments_add_stitch(struct unwind_arguments *arguments, struct command_line *line);
bool unwind_arguments_read(const struct unwind_arguments *arguments, struct pipeline_options *ret,
			   GError **error);
void unwind_arguments_clear(struct unwind_arguments *arguments);

/* What is sampled, and for how long. */
struct target_arguments {
	char **pid_lists;
	char **tid_lists;
	char *cgroup;
	gboolean all_cpus;
	gboolean wall;
	gboolean off_cpu;
	char *duration;
	char **event_lists;
	char *frequency;
	char *period;
	char *stack_size;
	char *capture;
	gboolean pause;
	gboolean alloc;
	char *alloc_interval;
	gboolean call_graph;
	GArray *ids;
	char **events;
};

void target_arguments_add(struct target_arguments *arguments, struct command_line *line);
/* `ret` points into the arguments and the command. */
bool target_arguments_read(struct target_arguments *arguments, char **command,
			   struct recording_options *ret, GError **error);
void target_arguments_clear(struct target_arguments *arguments);
