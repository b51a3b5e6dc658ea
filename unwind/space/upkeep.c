/* A space's memory budget, flushes, counters and log. */
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "unwind/base/map.h"
#include "unwind/base/sized.h"
#include "unwind/space/space.h"

#define LONGEST_MESSAGE 200

uint64_t space_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void space_log(const struct unspool_space *space, enum unspool_log_level level, uint64_t since,
	       const char *format, ...)
{
	char message[LONGEST_MESSAGE];
	uint64_t duration;
	va_list arguments;

	if (!space_logs(space, level))
		return;
	duration = since ? space_now() - since : 0;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	space->options.log(space->options.context, level, message, duration);
}

/* The memory that the profiles of a space's images take, with each image counted once. */
struct profile_usage {
	struct map seen;
	size_t bytes;
	/* The least recently used of the images that have profiles. */
	struct unspool_image *least_used;
};

static void count_image(struct profile_usage *usage, struct unspool_image *image)
{
	if (!image || !image->profiles.bytes || map_get(&usage->seen, (uintptr_t)image))
		return;
	map_add(&usage->seen, (uintptr_t)image, image);
	usage->bytes += image->profiles.bytes;
	if (!usage->least_used || image->last_used < usage->least_used->last_used)
		usage->least_used = image;
}

static struct profile_usage measure_usage(const struct unspool_space *space)
{
	struct profile_usage usage = { 0 };

	for_each_mapping(each, &space->mappings)
		count_image(&usage, each->image);
	for (size_t i = 0; i < space->tables.count; i++)
		count_image(&usage, space->tables.items[i].image);
	for (const struct found_mapping *found = space->shared->found; found; found = found->next)
		count_image(&usage, found->mapping.image);
	map_clear(&usage.seen);
	return usage;
}

static void evict_down_to(const struct unspool_space *space, size_t budget)
{
	for (struct profile_usage usage; (usage = measure_usage(space)).bytes > budget;) {
		space_log(space, UNSPOOL_LOG_INFO, 0, "evicting %zu bytes of profiles",
			  (size_t)usage.least_used->profiles.bytes);
		unspool_image_evict(usage.least_used);
		space->shared->evictions++;
	}
}

void space_enforce_budget(const struct unspool_space *space, struct unspool_image *used)
{
	if (!space->options.memory_budget)
		return;
	if (used)
		used->last_used = space_now();
	evict_down_to(space, space->options.memory_budget);
}

void unspool_space_flush(struct unspool_space *space)
{
	evict_down_to(space, 0);
	space_forget_found(space, NULL);
	space_renew_version(space);
	if (space->extension)
		space->extension->flush(space);
}

void unspool_space_flush_image(struct unspool_space *space, struct unspool_image *image)
{
	uint64_t end = 0;

	unspool_image_evict(unspool_image_ref(image));
	for (const struct mapping *each; (each = mappings_next(&space->mappings, end));) {
		end = each->end;
		if (each->image == image)
			mappings_cut(&space->mappings, each->start, end);
	}
	space_forget_found(space, image);
	space_renew_version(space);
	unspool_image_unref(image);
}

void unspool_space_counters(const struct unspool_space *space, struct unspool_counters *ret)
{
	struct unspool_counters counters = { sizeof(counters),
					     .evictions = space->shared->evictions,
					     .profile_bytes = measure_usage(space).bytes };

	for (struct space_cache *cache = space->shared->caches; cache; cache = cache->next) {
		pthread_mutex_lock(&cache->lock);
		counters.hits += cache->hits;
		counters.misses += cache->misses;
		pthread_mutex_unlock(&cache->lock);
	}
	if (space->extension)
		space->extension->count(space->extension, &counters);
	sized_write(ret, &counters, sizeof(counters));
}
