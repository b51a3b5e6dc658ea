#include "profiler/stack/listing.h"

#include <inttypes.h>
#include <stdio.h>

/* The wait itself is in a helper or two of the function that locks. */
#define FRAMES_TO_LOCK 4

/* One function of a stack, inlined or not, or a remark. */
struct frame {
	const struct profile_line *line;
	const struct profile_location *location;
	uint64_t address;
	bool is_inlined;
};

/* An array of struct frame, innermost first. */
static GArray *list_frames(const struct listing *listing, const struct kept_thread *kept)
{
	const struct profile *profile = listing->profile;
	g_autoptr(GArray) shown = g_array_new(false, false, sizeof(bool));
	GArray *frames = g_array_new(false, false, sizeof(struct frame));
	const uint64_t *address = kept->addresses;
	unsigned index = 0;

	frames_choose(profile, kept->stack, listing->style->view, shown);
	for (uint32_t id = kept->stack; id != EMPTY_STACK;
	     id = profile_stack(profile, id)->callers, index++) {
		const struct profile_location *location =
			profile_location(profile, profile_stack(profile, id)->location);

		for (unsigned i = listing->shows_inlines ? 0 : location->line_count - 1U;
		     i < location->line_count && g_array_index(shown, bool, index); i++) {
			/* A language frame has the address of the native frame that runs it. */
			struct frame frame = { profile_line(profile, location->first_line + i),
					       location,
					       address < kept->addresses + kept->count ? *address
										       : 0,
					       i + 1 < location->line_count };

			g_array_append_val(frames, frame);
		}
		address += location->kind != LOCATION_LANGUAGE && location->kind != LOCATION_REMARK;
	}
	return frames;
}

static void print_stack(const struct listing *listing, const struct kept_thread *kept)
{
	g_autoptr(GArray) frames = list_frames(listing, kept);

	for (unsigned i = 0, number = 0; i < frames->len; i++) {
		const struct frame *frame = &g_array_index(frames, struct frame, i);
		uint32_t binary = frame->location->binary;

		if (frame->location->kind == LOCATION_REMARK) {
			printf("     %s\n", frame->line->function);
			continue;
		}
		printf("#%-3u 0x%0*" PRIx64 " %s", number++, listing->address_digits,
		       frame->address, frame->line->function);
		if (frame->line->file[0])
			printf(" at %s:%" PRIu32, frame->line->file, frame->line->number);
		printf(" (%s)\n",
		       frame->is_inlined ? "inlined"
		       : binary ? file_name_of(profile_binary(listing->profile, binary)->path)
				: "no mapping");
	}
}

static bool waits_for_mutex(const struct profile *profile, const struct kept_thread *kept)
{
	uint32_t id = kept->wait.owner ? kept->stack : EMPTY_STACK;

	for (int depth = 0; id != EMPTY_STACK && depth < FRAMES_TO_LOCK;
	     depth++, id = profile_stack(profile, id)->callers) {
		const struct profile_location *location =
			profile_location(profile, profile_stack(profile, id)->location);

		for (uint32_t i = 0; i < location->line_count; i++) {
			if (is_mutex_function(
				    profile_line(profile, location->first_line + i)->function))
				return true;
		}
	}
	return false;
}

/* `threads` has them all, by id. */
static void print_heading(const struct listing *listing, const struct kept_thread *kept,
			  GHashTable *threads)
{
	const struct kept_thread *owner =
		g_hash_table_lookup(threads, GINT_TO_POINTER(kept->wait.owner));

	printf("Thread %d (%s)\n", kept->tid, kept->name);
	if (!waits_for_mutex(listing->profile, kept))
		return;
	printf("     waits for the mutex at 0x%" PRIx64 ", held by thread %d (%s)\n",
	       kept->wait.mutex, kept->wait.owner,
	       owner ? owner->name : "which has ended, or is another process's");
}

static void print_deadlocks(GHashTable *owners)
{
	g_autoptr(GPtrArray) cycles = find_deadlocks(owners);

	for (guint i = 0; i < cycles->len; i++) {
		const GArray *cycle = cycles->pdata[i];

		printf("\nDeadlock: thread %d", g_array_index(cycle, int, 0));
		for (guint k = 1; k <= cycle->len; k++)
			printf("%s waits for thread %d", k > 1 ? ", which" : "",
			       g_array_index(cycle, int, k % cycle->len));
		putchar('\n');
	}
}

static json_t *thread_as_json(const struct listing *listing, const struct kept_thread *kept)
{
	g_autoptr(GArray) frames = list_frames(listing, kept);
	json_t *list = json_array(), *wait = NULL;
	const char *remark = NULL;

	for (guint i = 0; i < frames->len; i++) {
		const struct frame *frame = &g_array_index(frames, struct frame, i);

		if (frame->location->kind == LOCATION_REMARK)
			remark = frame->line->function;
		else
			json_array_append_new(
				list,
				json_pack("{ss ss sI so ss sb}", "name", frame->line->function,
					  "file", frame->line->file, "line",
					  (json_int_t)frame->line->number, "address",
					  json_sprintf("0x%" PRIx64, frame->address), "binary",
					  profile_binary(listing->profile, frame->location->binary)
						  ->path,
					  "inlined", frame->is_inlined));
	}
	if (waits_for_mutex(listing->profile, kept))
		wait = json_pack("{so si}", "address", json_sprintf("0x%" PRIx64, kept->wait.mutex),
				 "owner", kept->wait.owner);
	return json_pack("{si si ss sb ss? so? so}", "pid", listing->pid, "tid", kept->tid, "name",
			 kept->name, "whole", !remark, "remark", remark, "mutex", wait, "frames",
			 list);
}

static void add_to_json(const struct listing *listing, GHashTable *owners)
{
	g_autoptr(GPtrArray) cycles = find_deadlocks(owners);

	for (guint i = 0; i < listing->threads->len; i++)
		json_array_append_new(
			json_object_get(listing->style->json, "threads"),
			thread_as_json(listing,
				       &g_array_index(listing->threads, struct kept_thread, i)));
	for (guint i = 0; i < cycles->len; i++) {
		const GArray *cycle = cycles->pdata[i];
		json_t *tids = json_array();

		for (guint k = 0; k < cycle->len; k++)
			json_array_append_new(tids, json_integer(g_array_index(cycle, int, k)));
		json_array_append_new(json_object_get(listing->style->json, "deadlocks"), tids);
	}
}

void listing_print(const struct listing *listing)
{
	g_autoptr(GHashTable) threads = g_hash_table_new(NULL, NULL),
			      owners = g_hash_table_new(NULL, NULL),
			      by_stack = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) groups =
		g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);

	for (guint i = 0; i < listing->threads->len; i++) {
		struct kept_thread *kept = &g_array_index(listing->threads, struct kept_thread, i);
		GPtrArray *group = g_hash_table_lookup(by_stack, GUINT_TO_POINTER(kept->stack));

		if (!group) {
			g_ptr_array_add(groups, group = g_ptr_array_new());
			g_hash_table_insert(by_stack, GUINT_TO_POINTER(kept->stack), group);
		}
		g_ptr_array_add(group, kept);
		g_hash_table_insert(threads, GINT_TO_POINTER(kept->tid), kept);
		if (waits_for_mutex(listing->profile, kept))
			g_hash_table_insert(owners, GINT_TO_POINTER(kept->tid),
					    GINT_TO_POINTER(kept->wait.owner));
	}
	if (listing->style->json) {
		add_to_json(listing, owners);
		return;
	}
	for (guint i = 0; i < groups->len; i++) {
		const GPtrArray *group = groups->pdata[i];

		if (i > 0)
			putchar('\n');
		for (guint k = 0; k < group->len; k++)
			print_heading(listing, group->pdata[k], threads);
		print_stack(listing, group->pdata[0]);
	}
	print_deadlocks(owners);
}
