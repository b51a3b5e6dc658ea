#include "report/model/frames.h"

const char *const frames_view_names[] = { "mixed", "all", "native", "language", NULL };

bool frames_may_be_hidden(const struct profile *profile, enum frames_view view)
{
	return view == FRAMES_MIXED ? profile->has_language_frames : view != FRAMES_ALL;
}

static bool is_about_language(const struct profile *profile,
			      const struct profile_location *location)
{
	return location->kind == LOCATION_LANGUAGE ||
	       (location->kind == LOCATION_REMARK && location->line_count &&
		g_str_has_prefix(profile_line(profile, location->first_line)->function,
				 "[incomplete: " LANGUAGE_FRAMES));
}

/* Going outwards, what is known of the frames so far. */
struct inner_frames {
	bool has_language;
	bool ends_with_language;
	/* How many language frames are still to come. */
	size_t language_left;
};

static bool is_shown(const struct profile *profile, const struct profile_location *location,
		     enum frames_view view, const struct inner_frames *inner)
{
	bool is_native = location->kind == LOCATION_NATIVE || location->kind == LOCATION_GENERATED;

	switch (view) {
	case FRAMES_MIXED:
		return !is_native || !(inner->ends_with_language ||
				       (inner->has_language && inner->language_left &&
					(location->kind == LOCATION_GENERATED ||
					 profile_binary(profile, location->binary)->runtime[0])));
	case FRAMES_NATIVE:
		return !is_about_language(profile, location);
	case FRAMES_LANGUAGE:
		return location->kind == LOCATION_LANGUAGE || location->kind == LOCATION_REMARK;
	default:
		return true;
	}
}

static const struct profile_location *innermost(const struct profile *profile, uint32_t stack)
{
	return profile_location(profile, profile_stack(profile, stack)->location);
}

void frames_choose(const struct profile *profile, uint32_t stack, enum frames_view view,
		   GArray *shown)
{
	struct inner_frames inner = { 0 };
	guint count = 0;

	for (uint32_t id = stack; id != EMPTY_STACK;
	     id = profile_stack(profile, id)->callers, count++)
		inner.language_left += innermost(profile, id)->kind == LOCATION_LANGUAGE;
	g_array_set_size(shown, count);
	for (guint i = 0; i < count; i++, stack = profile_stack(profile, stack)->callers) {
		g_array_index(shown, bool, i) =
			is_shown(profile, innermost(profile, stack), view, &inner);
		inner.ends_with_language = innermost(profile, stack)->kind == LOCATION_LANGUAGE;
		inner.has_language |= inner.ends_with_language;
		inner.language_left -= inner.ends_with_language;
	}
}

void frames_list(const struct profile *profile, uint32_t stack, enum frames_view view,
		 GArray *locations)
{
	g_autoptr(GArray) shown = g_array_new(false, false, sizeof(bool));

	frames_choose(profile, stack, view, shown);
	g_array_set_size(locations, 0);
	for (guint i = 0; i < shown->len; i++, stack = profile_stack(profile, stack)->callers) {
		if (g_array_index(shown, bool, i))
			g_array_append_val(locations, profile_stack(profile, stack)->location);
	}
}
