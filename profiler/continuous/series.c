#include "profiler/continuous/series.h"

#include <time.h>
#include <unistd.h>

#include "profiler/base/error.h"

struct pattern {
	char *text;
	/* Its last expansion, and how many intervals in a row have had that. */
	char *last;
	unsigned repeats;
	/* The paths written, oldest first. */
	GQueue written;
};

struct series {
	struct outputs *outputs;
	uint64_t keep;
	struct pattern patterns[];
};

struct series *series_new(struct outputs *outputs, uint64_t keep, GError **error)
{
	struct series *series =
		g_malloc0(sizeof(*series) + outputs->list->len * sizeof(struct pattern));

	series->outputs = outputs;
	series->keep = keep;
	for (guint i = 0; i < outputs->list->len; i++) {
		const char *path = output_at(outputs, i)->path;

		series->patterns[i].text = g_strdup(path);
		if (!strchr(path, '%') && strcmp(path, "-") != 0 && keep != 1) {
			fail_usage(error,
				   "with --every, each interval would overwrite %s. Put a time in "
				   "the name, as in %s, or give --keep 1",
				   path, DEFAULT_SERIES);
			series_free(series);
			return NULL;
		}
	}
	series_name(series);
	return series;
}

void series_free(struct series *series)
{
	for (guint i = 0; i < series->outputs->list->len; i++) {
		g_free(series->patterns[i].text);
		g_free(series->patterns[i].last);
		g_queue_clear_full(&series->patterns[i].written, g_free);
	}
	g_free(series);
}

/* If the pattern expands as it did last time, adds _2, _3 and so on before the file's extension. */
static char *next_path(struct pattern *pattern, const char *ending, const struct tm *now)
{
	char name[PATH_MAX] = "";
	int stem;

	strftime(name, sizeof(name), pattern->text, now);
	pattern->repeats = strchr(pattern->text, '%') && g_strcmp0(name, pattern->last) == 0
				   ? pattern->repeats + 1
				   : 1;
	g_free(pattern->last);
	pattern->last = g_strdup(name);
	stem = (int)(strlen(name) - (g_str_has_suffix(name, ending) ? strlen(ending) : 0));
	return pattern->repeats == 1
		       ? g_strdup(name)
		       : g_strdup_printf("%.*s_%u%s", stem, name, pattern->repeats, name + stem);
}

void series_name(struct series *series)
{
	struct tm now;

	localtime_r(&(time_t){ time(NULL) }, &now);
	for (guint i = 0; i < series->outputs->list->len; i++) {
		struct output *output = output_at(series->outputs, i);
		g_autofree char *directory = NULL;

		g_free(output->path);
		output->path = next_path(&series->patterns[i], output->format->ending, &now);
		/* A pattern such as %F/%H.svg names new directories. The open reports a failure. */
		directory = g_path_get_dirname(output->path);
		if (strchr(series->patterns[i].text, '%') <
			    strrchr(series->patterns[i].text, '/') &&
		    strchr(series->patterns[i].text, '%'))
			g_mkdir_with_parents(directory, 0777);
	}
}

void series_prune(struct series *series, const struct outputs *outputs)
{
	for (guint i = 0; series->keep && i < series->outputs->list->len; i++) {
		GQueue *written = &series->patterns[i].written;
		const char *path = output_at(outputs, i)->path;

		/* A pattern such as %H repeats its names. */
		if (!g_queue_find_custom(written, path, (GCompareFunc)strcmp))
			g_queue_push_tail(written, g_strdup(path));
		if (written->length > series->keep) {
			g_autofree char *oldest = g_queue_pop_head(written);

			unlink(oldest);
		}
	}
}
