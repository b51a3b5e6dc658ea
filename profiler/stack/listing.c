#include "profiler/stack/listing.h"

#include <inttypes.h>
#include <stdio.h>

/* The wait itself is in a helper or two of the function that locks. */
#define FRAMES_TO_LOCK 4

static void print_line(const struct profile_line *line, unsigned number, int digits,
		       uint64_t address, const char *where)
{
	printf("#%-3u 0x%0*" PRIx64 " %s", number, digits, address, line->function);
	if (line->file[0])
		printf(" at %s:%" PRIu32, line->file, line->number);
	printf(" (%s)\n", where);
}

/* Returns the number of the next frame. */
static unsigned print_frame(const struct listing *listing, const struct profile_location *location,
			    unsigned number, uint64_t address)
{
	const struct profile *profile = listing->profile;
	g_autofree char *binary =
		g_path_get_basename(profile_binary(profile, location->binary)->path);

	for (unsigned i = listing->shows_inlines ? 0 : location->line_count - 1U;
	     i < location->line_count; i++)
		print_line(profile_line(profile, location->first_line + i), number++,
			   listing->address_digits, address,
			   i + 1 < location->line_count ? "inlined"
			   : location->binary		? binary
							: "no mapping");
	return number;
}

static void print_stack(const struct listing *listing, const struct kept_thread *kept)
{
	const struct profile *profile = listing->profile;
	g_autoptr(GArray) shown = g_array_new(false, false, sizeof(bool));
	const uint64_t *address = kept->addresses;
	unsigned number = 0, index = 0;

	frames_choose(profile, kept->stack, listing->view, shown);
	for (uint32_t id = kept->stack; id != EMPTY_STACK;
	     id = profile_stack(profile, id)->callers) {
		const struct profile_location *location =
			profile_location(profile, profile_stack(profile, id)->location);
		bool is_shown = g_array_index(shown, bool, index++);

		if (is_shown && location->kind == LOCATION_REMARK)
			printf("     %s\n", profile_line(profile, location->first_line)->function);
		/* A language frame has the address of the native frame that runs it. */
		else if (is_shown)
			number =
				print_frame(listing, location, number,
					    address < kept->addresses + kept->count ? *address : 0);
		address += location->kind != LOCATION_LANGUAGE && location->kind != LOCATION_REMARK;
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
