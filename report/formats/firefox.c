/*
 * The profiler upgrades old versions of the format on loading, so this writes the one that its own
 * importers do. A sample there has no weight. Any other amount is written as repeated samples, each
 * of one quantum, and those of a wait are spread over the time that it lasted.
 */
#include "report/formats/firefox.h"

#include <inttypes.h>
#include <string.h>

#include "report/model/levels.h"
#include "report/model/text.h"
#include "report/model/values.h"

#define GECKO_VERSION 24
/* Past about this many, the quantum grows. */
#define MOST_REPEATS 2000000
#define NS_PER_US 1000
#define NS_PER_MS 1e6

enum category { OTHER, NATIVE, KERNEL, LANGUAGE, INLINED };

struct tick {
	uint64_t time;
	uint32_t node;
};

/* The samples of a thread, under all the names that it had. */
struct track {
	const struct profile_thread *thread;
	GArray *ticks;
};

struct writer {
	const struct profile *profile;
	struct call_tree *tree;
	uint64_t quantum;
	uint64_t interval_ns;
	GArray *tracks;
	/* From a thread's ids to its track. */
	struct pair_table *track_ids;
	/* From a track and a node to an index in `remainders`: the weight not yet written. */
	struct pair_table *remainder_ids;
	GArray *remainders;
	FILE *out;
};

static void choose_quantum(struct writer *writer, const GArray *samples)
{
	const struct profile *profile = writer->profile;
	uint64_t usual =
		profile->period_bytes && profile->unit == UNIT_BYTES ? profile->period_bytes : 1;

	writer->interval_ns = profile->period_ns ?: (uint64_t)NS_PER_MS;
	if (profile->unit == UNIT_MICROSECONDS)
		usual = MAX(writer->interval_ns / NS_PER_US, 1);
	else if (profile->unit != UNIT_SAMPLES && profile_has_timeline(profile))
		usual = MAX(usual, profile->total_weight / MAX(samples->len, 1));
	writer->quantum = MAX(usual, profile->total_weight / MAX(samples->len, MOST_REPEATS));
	if (profile->unit == UNIT_MICROSECONDS)
		writer->interval_ns = writer->quantum * NS_PER_US;
}

static uint32_t find_track(struct writer *writer, uint32_t thread_id)
{
	const struct profile_thread *thread = profile_thread(writer->profile, thread_id);
	uint64_t key = thread->tid ? pair_key(thread->pid, thread->tid) : pair_key(thread_id, 0);
	uint32_t id;

	if (!pair_table_find(writer->track_ids, key, &id)) {
		struct track track = { .ticks = g_array_new(false, false, sizeof(struct tick)) };

		id = pair_table_add(writer->track_ids, key,
				    g_array_append_val(writer->tracks, track)->len - 1);
	}
	g_array_index(writer->tracks, struct track, id).thread = thread;
	return id;
}

/* Each stack keeps its own remainder, so that its total is right to within half a quantum. */
static uint64_t count_repeats(struct writer *writer, uint64_t key, uint64_t weight)
{
	uint64_t *remainder, half = writer->quantum / 2;
	uint32_t index;

	if (writer->quantum == 1)
		return weight;
	if (!pair_table_find(writer->remainder_ids, key, &index))
		index = pair_table_add(writer->remainder_ids, key,
				       g_array_append_val(writer->remainders, half)->len - 1);
	remainder = &g_array_index(writer->remainders, uint64_t, index);
	weight += *remainder;
	*remainder = weight % writer->quantum;
	return weight / writer->quantum;
}

static void add_sample(struct writer *writer, const struct profile_sample *sample)
{
	const struct profile *profile = writer->profile;
	struct value_type type = profile_value_at(profile, sample->value);
	uint32_t id = find_track(writer, sample->thread),
		 node = call_tree_node(writer->tree, profile, sample->thread, sample->stack);
	GArray *ticks = g_array_index(writer->tracks, struct track, id).ticks;

	for (uint64_t left = count_repeats(writer, pair_key(id, node), sample->weight);
	     left-- > 0;) {
		uint64_t back = value_is_span(&type) ? left * writer->interval_ns : 0;
		struct tick tick = { sample->time - MIN(back, sample->time), node };

		if (!profile_has_timeline(profile))
			tick.time = ticks->len * writer->interval_ns;
		g_array_append_val(ticks, tick);
	}
}

static int compare_ticks(gconstpointer a, gconstpointer b)
{
	const struct tick *left = a, *right = b;

	return (left->time > right->time) - (left->time < right->time);
}

/* Each thread has tables of its own, with ids of its own for the nodes and labels that it uses. */
struct local_ids {
	struct pair_table *ids;
	GArray *order;
};

static uint32_t local_id(struct local_ids *local, uint32_t id)
{
	uint32_t known;

	return pair_table_find(local->ids, id, &known)
		       ? known
		       : pair_table_add(local->ids, id,
					g_array_append_val(local->order, id)->len - 1);
}

/* A thread's own node only stands in for an empty stack, or for a folded stack's first frame. */
static bool has_prefix(const struct writer *writer, const struct track *track, uint32_t node)
{
	uint32_t parent = tree_node(writer->tree, node)->parent;

	return parent != TREE_ROOT &&
	       (!track->thread->pid || tree_node(writer->tree, parent)->parent != TREE_ROOT);
}

/* A stack's prefix must come before it. */
static uint32_t stack_id(const struct writer *writer, const struct track *track,
			 struct local_ids *stacks, uint32_t node)
{
	g_autoptr(GArray) missing = NULL;
	uint32_t id;

	if (pair_table_find(stacks->ids, node, &id))
		return id;
	missing = g_array_new(false, false, sizeof(uint32_t));
	for (bool goes_on = true; goes_on && !pair_table_find(stacks->ids, node, &id);
	     node = tree_node(writer->tree, node)->parent) {
		g_array_append_val(missing, node);
		goes_on = has_prefix(writer, track, node);
	}
	for (guint i = missing->len; i-- > 0;)
		id = local_id(stacks, g_array_index(missing, uint32_t, i));
	return id;
}

static enum category category_of(const struct label *label)
{
	static const enum category by_kind[LABEL_THREAD + 1] = {
		[LABEL_NATIVE] = NATIVE,
		[LABEL_KERNEL] = KERNEL,
		[LABEL_GENERATED] = LANGUAGE,
		[LABEL_INLINED] = INLINED,
	};

	return label->language ? LANGUAGE : by_kind[label->kind];
}

/* Without " (in LIBRARY)", the profiler would take some names for addresses or for URLs. */
static void write_location(const struct writer *writer, const struct track *track,
			   const struct label *label)
{
	g_auto(GStrv) keys = g_strsplit(label->text, GROUP_SEPARATOR, 2);
	bool is_thread = label->kind >= LABEL_PROCESS;
	g_autofree char *place = g_strdup(label->file && label->file[0] ? label->file : keys[1]);
	g_autofree char *text = g_strdup_printf(
		"%s (in %s)", is_thread ? track->thread->process_name : keys[0],
		is_thread ? "[process]" : g_strdelimit(g_strdelimit(place, "(", '['), ")", ']'));

	write_json_string(text, writer->out);
}

static void write_frames(const struct writer *writer, const struct track *track,
			 const GArray *labels)
{
	FILE *out = writer->out;

	fputs("\"frameTable\":{\"schema\":{\"location\":0,\"relevantForJS\":1,\"innerWindowID\":2,"
	      "\"implementation\":3,\"optimizations\":4,\"line\":5,\"column\":6,\"category\":7,"
	      "\"subcategory\":8},\"data\":[",
	      out);
	for (guint i = 0; i < labels->len; i++) {
		const struct label *label =
			tree_label(writer->tree, g_array_index(labels, uint32_t, i));

		fprintf(out, "%s[%u,%s,0,null,null,null,null,%d,0]", i ? "," : "", i,
			label->language ? "true" : "false", category_of(label));
	}
	fputs("]},\"stringTable\":[", out);
	for (guint i = 0; i < labels->len; i++) {
		fputs(i ? "," : "", out);
		write_location(writer, track,
			       tree_label(writer->tree, g_array_index(labels, uint32_t, i)));
	}
	fputc(']', out);
}

static void write_track(const struct writer *writer, const struct track *track)
{
	g_autoptr(PairTable) stack_ids = pair_table_new(), frame_ids = pair_table_new();
	g_autoptr(GArray) nodes = g_array_new(false, false, sizeof(uint32_t)),
			  labels = g_array_new(false, false, sizeof(uint32_t));
	struct local_ids stacks = { stack_ids, nodes }, frames = { frame_ids, labels };
	const struct profile_thread *thread = track->thread;
	FILE *out = writer->out;

	g_array_sort(track->ticks, compare_ticks);
	fputs("{\"name\":", out);
	write_json_string(thread->name[0] ? thread->name : thread->process_name, out);
	fputs(",\"processName\":", out);
	write_json_string(thread->process_name, out);
	fprintf(out,
		",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32 ",\"processType\":\"default\","
		"\"registerTime\":0,\"unregisterTime\":null,"
		"\"markers\":{\"schema\":{\"name\":0,\"startTime\":1,\"endTime\":2,\"phase\":3,"
		"\"category\":4,\"data\":5},\"data\":[]},"
		"\"samples\":{\"schema\":{\"stack\":0,\"time\":1,\"responsiveness\":2},\"data\":[",
		thread->pid,
		thread->tid ?: (uint32_t)(track - (const struct track *)writer->tracks->data));
	for (guint i = 0; i < track->ticks->len; i++) {
		struct tick tick = g_array_index(track->ticks, struct tick, i);

		fprintf(out, "%s[%" PRIu32 ",%" PRIu64 ".%03u,0]", i ? "," : "",
			stack_id(writer, track, &stacks, tick.node),
			tick.time / (uint64_t)NS_PER_MS, (unsigned)(tick.time / NS_PER_US % 1000));
	}
	fputs("]},\"stackTable\":{\"schema\":{\"prefix\":0,\"frame\":1},\"data\":[", out);
	for (guint i = 0; i < nodes->len; i++) {
		uint32_t id = g_array_index(nodes, uint32_t, i);
		const struct tree_node *node = tree_node(writer->tree, id);

		fputs(i ? ",[" : "[", out);
		if (has_prefix(writer, track, id))
			fprintf(out, "%" PRIu32, local_id(&stacks, node->parent));
		else
			fputs("null", out);
		fprintf(out, ",%" PRIu32 "]", local_id(&frames, node->label));
	}
	fputs("]},", out);
	write_frames(writer, track, labels);
	fputc('}', out);
}

static char *product_name(const struct writer *writer)
{
	const struct profile *profile = writer->profile;
	g_autofree char *description = profile_describe(profile),
			*quantum = profile_amount(profile->unit, writer->quantum);
	GString *name = g_string_new(NULL);

	g_string_printf(name, "%s%s%s", profile->title, profile->title[0] ? ": " : "", description);
	if (writer->quantum > 1 || profile->unit != UNIT_SAMPLES)
		g_string_append_printf(name, "; a sample here is %s", quantum);
	return g_string_free(name, false);
}

static void write_meta(const struct writer *writer)
{
	static const char *const categories[][2] = {
		[OTHER] = { "Other", "grey" },		[NATIVE] = { "Native", "yellow" },
		[KERNEL] = { "Kernel", "orange" },	[LANGUAGE] = { "Language or JIT", "green" },
		[INLINED] = { "Inlined", "lightblue" },
	};
	g_autofree char *product = product_name(writer);
	FILE *out = writer->out;

	fprintf(out,
		"{\"meta\":{\"version\":%d,\"interval\":%.6f,\"startTime\":%.3f,\"shutdownTime\":"
		"null,"
		"\"processType\":0,\"stackwalk\":1,\"debug\":0,\"gcpoison\":0,\"asyncstack\":0,"
		"\"presymbolicated\":true,\"markerSchema\":[],\"product\":",
		GECKO_VERSION, (double)writer->interval_ns / NS_PER_MS,
		(double)writer->profile->start_time / NS_PER_MS);
	write_json_string(product, out);
	fputs(",\"categories\":[", out);
	for (size_t i = 0; i < G_N_ELEMENTS(categories); i++)
		fprintf(out, "%s{\"name\":\"%s\",\"color\":\"%s\",\"subcategories\":[\"Other\"]}",
			i ? "," : "", categories[i][0], categories[i][1]);
	fputs("]},\"libs\":[],\"processes\":[],\"pausedRanges\":[],", out);
}

void firefox_write(const struct profile *profile, const struct view_options *options, FILE *out)
{
	struct view_options view = *options;
	g_autoptr(GArray) samples = profile_shown_samples(profile),
			  tracks = g_array_new(false, false, sizeof(struct track)),
			  remainders = g_array_new(false, false, sizeof(uint64_t));
	g_autoptr(PairTable) track_ids = pair_table_new(), remainder_ids = pair_table_new();
	g_autoptr(CallTree) tree = NULL;
	struct writer writer = { profile,
				 .tracks = tracks,
				 .track_ids = track_ids,
				 .remainder_ids = remainder_ids,
				 .remainders = remainders,
				 .out = out };

	view.grouping = (struct grouping){ 2, { GROUP_FUNCTION, GROUP_BINARY } };
	writer.tree = tree = call_tree_new(&view, NULL);
	choose_quantum(&writer, samples);
	for (guint i = 0; i < samples->len; i++)
		add_sample(&writer, &g_array_index(samples, struct profile_sample, i));
	write_meta(&writer);
	fputs("\"threads\":[", out);
	for (guint i = 0; i < tracks->len; i++) {
		fputs(i ? ",\n" : "\n", out);
		write_track(&writer, &g_array_index(tracks, struct track, i));
		g_array_unref(g_array_index(tracks, struct track, i).ticks);
	}
	fputs("]}\n", out);
}
