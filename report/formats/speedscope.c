/* The format lists every frame of every sample, so the JSON is streamed, not built in memory. */
#include "report/formats/speedscope.h"

#include <inttypes.h>

#include "report/model/levels.h"
#include "report/model/text.h"

/* A run of consecutive samples with the same stack. */
struct entry {
	uint32_t node;
	uint64_t weight;
};

/* One thread's samples, which speedscope calls a "profile". */
struct track {
	uint32_t thread;
	uint64_t weight;
	GArray *entries;
};

static int compare_tracks(const void *a, const void *b)
{
	const struct track *left = a, *right = b;

	if (left->weight != right->weight)
		return left->weight < right->weight ? 1 : -1;
	return left->thread < right->thread ? -1 : 1;
}

static void add_sample(struct track *track, uint32_t node, uint64_t weight)
{
	guint count = track->entries->len;

	if (count && g_array_index(track->entries, struct entry, count - 1).node == node)
		g_array_index(track->entries, struct entry, count - 1).weight += weight;
	else
		g_array_append_val(track->entries, ((struct entry){ node, weight }));
	track->weight += weight;
}

static void write_track(const struct profile *profile, const struct call_tree *tree,
			const struct track *track, FILE *out)
{
	const struct profile_thread *thread = profile_thread(profile, track->thread);
	g_autofree char *name = profile_thread_title(thread);
	g_autoptr(GArray) labels = g_array_new(false, false, sizeof(uint32_t));
	const struct entry *entries = (const void *)track->entries->data;

	fputs("{\"type\":\"sampled\",\"name\":", out);
	write_json_string(name, out);
	fprintf(out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%" PRIu64 ",\"samples\":[",
		profile->unit == UNIT_MICROSECONDS || profile->unit == UNIT_BYTES
			? profile_unit_name(profile->unit)
			: "none",
		track->weight);
	for (guint i = 0; i < track->entries->len; i++) {
		call_tree_path(tree, entries[i].node, labels);
		fputs(i ? ",[" : "[", out);
		for (guint k = 0; k < labels->len; k++)
			fprintf(out, k ? ",%" PRIu32 : "%" PRIu32,
				g_array_index(labels, uint32_t, k) - 1);
		fputc(']', out);
	}
	fputs("],\"weights\":[", out);
	for (guint i = 0; i < track->entries->len; i++)
		fprintf(out, i ? ",%" PRIu64 : "%" PRIu64, entries[i].weight);
	fputs("]}", out);
}

void speedscope_write(const struct profile *profile, const struct view_options *options, FILE *out)
{
	g_autoptr(CallTree) tree = call_tree_new(options, NULL);
	guint track_count = profile->threads->len;
	g_autofree struct track *tracks = g_new(struct track, track_count + 1);
	g_autoptr(GArray) samples = profile_shown_samples(profile);

	for (guint id = 0; id < track_count; id++)
		tracks[id] =
			(struct track){ id, 0, g_array_new(false, false, sizeof(struct entry)) };
	for (guint i = 0; i < samples->len; i++) {
		struct profile_sample sample = g_array_index(samples, struct profile_sample, i);

		g_assert(sample.thread < track_count);
		add_sample(&tracks[sample.thread],
			   call_tree_node(tree, profile, sample.thread, sample.stack),
			   sample.weight);
	}
	qsort(tracks, track_count, sizeof(*tracks), compare_tracks);
	fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
	      "\"exporter\":\"unspool\",\"activeProfileIndex\":0,\"name\":",
	      out);
	write_json_string(profile->title, out);
	fputs(",\"shared\":{\"frames\":[", out);
	/* Label 0, the root's, is left out, so a frame's index is its label id less one. */
	for (guint id = 1; id < tree->labels->len; id++) {
		fputs(id > 1 ? ",{\"name\":" : "{\"name\":", out);
		write_json_string(tree_label(tree, id)->text, out);
		fputc('}', out);
	}
	fputs("]},\"profiles\":[", out);
	for (guint i = 0; i < track_count; i++) {
		if (tracks[i].weight) {
			fputs(i ? ",\n" : "\n", out);
			write_track(profile, tree, &tracks[i], out);
		}
		g_array_unref(tracks[i].entries);
	}
	fputs("]}\n", out);
}
