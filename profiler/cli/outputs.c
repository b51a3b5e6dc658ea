#include "profiler/cli/outputs.h"

#include "profiler/cli/output_file.h"

static gboolean add_output(const char *option G_GNUC_UNUSED, const char *path, gpointer data,
			   GError **error)
{
	struct outputs *outputs = data;
	struct output output = { .format = g_steal_pointer(&outputs->next_format) };

	if (!output.format)
		output.format =
			strcmp(path, "-") == 0 ? format_by_name("folded") : format_by_ending(path);
	if (!output.format) {
		g_autofree char *endings = format_list(true);

		return fail_usage(error,
				  "cannot tell a format from the name '%s'. End it in one of %s, "
				  "or put --format NAME before its -o",
				  path, endings);
	}
	output.path = g_strdup(path);
	g_array_append_val(outputs->list, output);
	return true;
}

static gboolean set_format(const char *option G_GNUC_UNUSED, const char *name, gpointer data,
			   GError **error)
{
	struct outputs *outputs = data;
	g_autofree char *names = format_list(false);

	outputs->next_format = format_by_name(name);
	return outputs->next_format ||
	       fail_usage(error, "--format takes one of %s, not '%s'", names, name);
}

void outputs_add_options(struct outputs *outputs, struct command_line *line)
{
	const GOptionEntry entries[] = {
		CALLBACK_OPTION(
			"output", 'o', add_output, "FILE",
			"Write this file, in the format of its ending. - is folded, on stdout"),
		CALLBACK_OPTION("format", 0, set_format, "NAME", "The format of the next -o"),
	};

	*outputs = (struct outputs){ .list = g_array_new(false, false, sizeof(struct output)) };
	line->data = outputs;
	command_line_add(line, entries, G_N_ELEMENTS(entries));
}

static void close_output(struct output *output)
{
	g_clear_pointer(&output->writer, capture_writer_free);
	output_file_close(&output->file);
}

void outputs_clear(struct outputs *outputs)
{
	for (guint i = 0; i < outputs->list->len; i++) {
		close_output(output_at(outputs, i));
		g_free(output_at(outputs, i)->path);
	}
	g_array_unref(outputs->list);
}

struct outputs outputs_split(struct outputs *outputs)
{
	struct outputs begun = { g_array_copy(outputs->list) };

	for (guint i = 0; i < outputs->list->len; i++) {
		struct output *output = output_at(outputs, i);

		*output = (struct output){ g_strdup(output->path), output->format };
	}
	return begun;
}

void outputs_default_to(struct outputs *outputs, const char *path)
{
	if (!outputs->list->len && !outputs->next_format)
		add_output("-o", path, outputs, NULL);
}

bool outputs_check(struct outputs *outputs, GError **error)
{
	if (outputs->next_format)
		return fail_usage(error, "--format applies to the next -o, and none follows it");

	for (guint i = 0; i < outputs->list->len; i++) {
		if (!output_file_check(output_at(outputs, i)->path, error))
			return false;
	}
	return true;
}

bool outputs_use_stdout(const struct outputs *outputs)
{
	for (guint i = 0; i < outputs->list->len; i++) {
		if (strcmp(output_at(outputs, i)->path, "-") == 0)
			return true;
	}
	return false;
}

bool outputs_need_timeline(const struct outputs *outputs)
{
	for (guint i = 0; i < outputs->list->len; i++) {
		if (output_at(outputs, i)->format->needs_timeline)
			return true;
	}
	return false;
}

void outputs_choose_naming(const struct outputs *outputs, const struct view_arguments *view,
			   struct naming_options *naming)
{
	naming->with_inlines = !view->no_inline;
	naming->with_lines = view->lines;
	for (guint i = 0; i < outputs->list->len; i++)
		naming->with_lines |= output_at(outputs, i)->format->holds_lines;
}

bool outputs_begin(struct outputs *outputs, struct profile *profile, GError **error)
{
	profile->keeps_timeline = outputs_need_timeline(outputs);
	for (guint i = 0; i < outputs->list->len; i++) {
		struct output *output = output_at(outputs, i);

		if (output->format->write != capture_write)
			continue;
		if (!output_file_open(&output->file, output->path, error)) {
			output_file_close(&output->file);
			return false;
		}
		output->writer = capture_writer_new(profile, output->file.stream);
	}
	return true;
}

bool outputs_update(struct outputs *outputs, struct profile *profile)
{
	bool must_keep_timeline = false, is_written = true;

	for (guint i = 0; i < outputs->list->len; i++) {
		struct output *output = output_at(outputs, i);

		if (output->writer) {
			capture_writer_update(output->writer);
			is_written &= output_file_show(&output->file);
		} else {
			must_keep_timeline |= output->format->needs_timeline;
		}
	}
	/* These samples are on disk now. Drop them from memory unless another format needs them. */
	if (!must_keep_timeline) {
		g_array_set_size(profile->timeline, 0);
		g_array_set_size(profile->releases, 0);
	}
	for (guint i = 0; !must_keep_timeline && i < outputs->list->len; i++) {
		if (output_at(outputs, i)->writer)
			capture_writer_rewind(output_at(outputs, i)->writer);
	}
	return is_written;
}

bool outputs_write(struct outputs *outputs, const struct profile *profile,
		   const struct view_options *view)
{
	bool wrote_all = true;

	for (guint i = 0; i < outputs->list->len; i++) {
		struct output *output = output_at(outputs, i);
		g_autoptr(GError) error = NULL;

		if (output->writer)
			capture_writer_finish(output->writer);
		else if (output_file_open(&output->file, output->path, &error))
			output->format->write(profile, view, output->file.stream);
		if (!error)
			output_file_publish(&output->file, &error);
		if (error)
			say("%s", error->message);
		close_output(output);
		wrote_all &= !error;
	}
	return wrote_all;
}

char *outputs_list(const struct outputs *outputs)
{
	GString *list = g_string_new(NULL);

	for (guint i = 0; i < outputs->list->len; i++) {
		const char *path = output_at(outputs, i)->path;

		g_string_append_printf(list, "%s%s", i ? ", " : "",
				       strcmp(path, "-") ? path : "stdout");
	}
	return g_string_free(list, false);
}
