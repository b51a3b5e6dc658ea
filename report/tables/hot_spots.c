#include "report/tables/hot_spots.h"

#define NO_SPOT UINT32_MAX

/* A location's spots: indexes into `lines` and `addresses`, or NO_SPOT. */
struct place {
	bool is_in_function;
	uint32_t line;
	uint32_t address;
};

struct finder {
	const struct profile *profile;
	struct hot_spots spots;
	struct place *places;
	struct pair_table *line_ids;
};

const struct profile_line *spot_line(const struct profile *profile, const struct spot *spot)
{
	return profile_line(profile,
			    profile_location(profile, spot->location)->first_line + spot->depth);
}

int compare_weights(gconstpointer a, gconstpointer b)
{
	const struct weights *left = a, *right = b;

	if (left->total != right->total)
		return left->total < right->total ? 1 : -1;
	return (left->self < right->self) - (left->self > right->self);
}

static uint32_t find_line(struct finder *finder, struct spot spot)
{
	const struct profile_line *line = spot_line(finder->profile, &spot);
	uint64_t key = hash_mix(hash_mix(0, (uintptr_t)line->file), line->number);
	GPtrArray **inlined;
	uint32_t id;

	if (!line->file[0])
		return NO_SPOT;
	if (!pair_table_find(finder->line_ids, key, &id))
		id = pair_table_add(finder->line_ids, key,
				    g_array_append_val(finder->spots.lines, spot)->len - 1);
	if (!spot.depth)
		return id;
	inlined = &spot_at(finder->spots.lines, id)->inlined;
	*inlined = *inlined ?: g_ptr_array_new();
	if (!g_ptr_array_find(*inlined, line[-1].function, NULL))
		g_ptr_array_add(*inlined, (gpointer)line[-1].function);
	return id;
}

static struct place find_place(struct finder *finder, GHashTable *names, uint32_t id)
{
	const struct profile_location *location = profile_location(finder->profile, id);

	for (struct spot spot = { .location = id }; spot.depth < location->line_count;
	     spot.depth++) {
		if (g_hash_table_contains(names, spot_line(finder->profile, &spot)->function))
			return (struct place){
				true, find_line(finder, spot),
				location->kind == LOCATION_LANGUAGE || !location->address
					? NO_SPOT
					: g_array_append_val(finder->spots.addresses, spot)->len - 1
			};
	}
	return (struct place){ false };
}

/* A recursion meets a spot several times in one stack. `counted_in` has the last total for each. */
static void add_weight(GArray *spots, uint32_t *counted_in, uint32_t id, uint32_t total,
		       struct weights weights)
{
	if (id == NO_SPOT || counted_in[id] == total + 1)
		return;
	counted_in[id] = total + 1;
	spot_at(spots, id)->weights.self += weights.self;
	spot_at(spots, id)->weights.total += weights.total;
}

/* For a stack: the nearest one, itself included, that ends in the function, and in any language
 * frame. */
struct nearest {
	uint32_t in_function;
	uint32_t in_language;
};

static void weigh(struct finder *finder, const struct nearest *nearest)
{
	const struct profile *profile = finder->profile;
	struct hot_spots *spots = &finder->spots;
	g_autofree uint32_t *lines = g_new0(uint32_t, spots->lines->len + 1),
			    *addresses = g_new0(uint32_t, spots->addresses->len + 1);

	for (guint i = 0; i < profile->totals->len; i++) {
		const struct profile_total *total = profile_total(profile, i);
		uint32_t id = nearest[total->stack].in_function;
		bool is_own = id == total->stack || id == nearest[total->stack].in_language;
		struct weights weights = { is_own ? total->weight : 0, total->weight };

		if (!id || !profile_shows(profile, total->value))
			continue;
		spots->weights.self += weights.self;
		spots->weights.total += weights.total;
		for (; id; id = nearest[profile_stack(profile, id)->callers].in_function) {
			const struct place *place =
				&finder->places[profile_stack(profile, id)->location];

			add_weight(spots->lines, lines, place->line, i, weights);
			add_weight(spots->addresses, addresses, place->address, i, weights);
			weights.self = 0;
		}
	}
}

static void clear_spot(gpointer spot)
{
	g_clear_pointer(&((struct spot *)spot)->inlined, g_ptr_array_unref);
}

static void sort_and_trim(GArray *spots)
{
	g_array_set_clear_func(spots, clear_spot);
	g_array_sort(spots, compare_weights);
	while (spots->len && !spot_at(spots, spots->len - 1)->weights.total)
		g_array_set_size(spots, spots->len - 1);
}

struct hot_spots hot_spots_find(const struct profile *profile, GHashTable *names)
{
	g_autofree struct place *places = g_new0(struct place, profile->locations->len + 1);
	g_autofree struct nearest *nearest = g_new0(struct nearest, profile->stacks->len);
	g_autoptr(PairTable) line_ids = pair_table_new();
	struct finder finder = { profile,
				 { .lines = g_array_new(false, false, sizeof(struct spot)),
				   .addresses = g_array_new(false, false, sizeof(struct spot)) },
				 places,
				 line_ids };

	for (guint id = 0; id < profile->locations->len; id++)
		places[id] = find_place(&finder, names, id);
	for (guint id = EMPTY_STACK + 1; id < profile->stacks->len; id++) {
		const struct profile_stack *stack = profile_stack(profile, id);

		nearest[id] = nearest[stack->callers];
		if (places[stack->location].is_in_function)
			nearest[id].in_function = id;
		if (profile->has_language_frames &&
		    profile_location(profile, stack->location)->kind == LOCATION_LANGUAGE)
			nearest[id].in_language = id;
	}
	weigh(&finder, nearest);
	sort_and_trim(finder.spots.lines);
	sort_and_trim(finder.spots.addresses);
	return finder.spots;
}

void hot_spots_clear(struct hot_spots *spots)
{
	g_array_unref(spots->lines);
	g_array_unref(spots->addresses);
}
