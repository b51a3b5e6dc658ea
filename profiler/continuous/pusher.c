#include "profiler/continuous/pusher.h"

#include <inttypes.h>

#include "profiler/base/clock.h"
#include "profiler/base/error.h"
#include "profiler/continuous/http.h"
#include "report/formats/pprof.h"

/*
 * Pyroscope's default limits on a profile: its size, samples, stack depth, and age from its start.
 * The size is the ingestion burst of 2 MiB, less room for the labels, which count too.
 */
#define MAX_BYTES ((2 << 20) - (64 << 10))
#define MAX_SAMPLES 16000
#define MAX_FRAMES 1000
#define MAX_AGE_NS (3600 * NS_PER_SECOND)
/* A profile is dated no earlier than this before its end, so that it has time to arrive. */
#define LONGEST_SPAN_NS (1800 * NS_PER_SECOND)
/* After so many 429s in a row, a part may be larger than the server's burst, and is halved. */
#define PATIENCE 3
#define SMALLEST_HALVED (32 << 10)

#define MAX_QUEUED 16
#define FIRST_DELAY_US (G_USEC_PER_SEC / 4)
#define LONGEST_DELAY_US (60 * G_USEC_PER_SEC)
#define FINAL_WAIT_US (5 * G_USEC_PER_SEC)

enum { STATUS_TIMEOUT = 408, STATUS_TOO_LARGE = 413, STATUS_INVALID = 422, STATUS_SLOW_DOWN = 429 };

struct pusher {
	const struct push_arguments *arguments;
	const char *endpoint;
	char *target;
	struct view_options view;
	struct http *http;
	GThread *thread;

	GMutex lock;
	GCond changed;
	GQueue waiting;
	/* 0 until pusher_finish sets the time at which to give up. */
	gint64 deadline;
	unsigned added;
	unsigned sent;
};

static bool is_past_deadline(void *context)
{
	struct pusher *pusher = context;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pusher->lock);

	return pusher->deadline && g_get_monotonic_time() >= pusher->deadline;
}

/*
 * Sleeps for about `*delay` and doubles it. If pusher_finish is called meanwhile, wakes at once and
 * resets the delay. It never wakes sooner than `least_us`, which the server asked for. Returns
 * false once the deadline has passed.
 */
static bool back_off(struct pusher *pusher, gint64 *delay, gint64 least_us)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pusher->lock);
	/* Jitter, so that many profilers do not all retry at once after an outage. */
	gint64 until = g_get_monotonic_time() +
		       (gint64)((double)*delay * g_random_double_range(0.75, 1.25));
	gint64 earliest = g_get_monotonic_time() + least_us;
	bool had_deadline = pusher->deadline;

	while (had_deadline == !!pusher->deadline &&
	       g_cond_wait_until(&pusher->changed, &pusher->lock,
				 MIN(until, pusher->deadline ?: until)))
		continue;
	*delay = had_deadline == !!pusher->deadline ? MIN(*delay * 2, LONGEST_DELAY_US)
						    : FIRST_DELAY_US;
	while (g_cond_wait_until(&pusher->changed, &pusher->lock,
				 MIN(earliest, pusher->deadline ?: earliest)))
		continue;
	return !pusher->deadline || g_get_monotonic_time() < pusher->deadline;
}

enum outcome { SENT, TOO_LARGE, FAILED };

/* A 422 covers every fault of a profile. Servers before 2.2.0 give it for their rate limit too. */
static long true_status(const struct http_reply *reply)
{
	return reply->status == STATUS_INVALID && strstr(reply->message, "rate limit")
		       ? STATUS_SLOW_DOWN
		       : reply->status;
}

static enum outcome post(struct pusher *pusher, const char *name, const struct profile *profile,
			 GBytes *body, size_t size, bool can_split)
{
	uint64_t from = profile->start_time / NS_PER_SECOND,
		 until = (profile->start_time + profile->duration_ns) / NS_PER_SECOND;
	g_autofree char *url = g_strdup_printf("%s?name=%s&from=%" PRIu64 "&until=%" PRIu64
					       "&format=pprof&spyName=unspool",
					       pusher->endpoint, name, from, MAX(until, from + 1));
	gint64 delay = FIRST_DELAY_US;

	for (unsigned tries = 0, refusals = 0;; tries++) {
		struct http_reply reply = http_post(pusher->http, url, body);
		g_autofree char *message = reply.message;
		long status = true_status(&reply);
		bool is_transient = !status || status == STATUS_TIMEOUT ||
				    status == STATUS_SLOW_DOWN || status >= 500;
		uint64_t wait_ns =
			MIN(reply.retry_after, MAX_AGE_NS / NS_PER_SECOND) * NS_PER_SECOND;
		bool is_too_old =
			clock_ns(CLOCK_REALTIME) + wait_ns > profile->start_time + MAX_AGE_NS;

		refusals = status == STATUS_SLOW_DOWN && !wait_ns ? refusals + 1 : 0;
		if (status / 100 == 2)
			return SENT;
		if (can_split && !is_too_old &&
		    (status == STATUS_TOO_LARGE || status == STATUS_INVALID ||
		     (refusals >= PATIENCE && size > SMALLEST_HALVED)))
			return TOO_LARGE;
		if (!is_transient || !tries || is_too_old)
			say("cannot push to %s%s: %s", pusher->endpoint,
			    is_too_old	   ? " within the hour that it allows"
			    : is_transient ? " yet"
					   : "",
			    message);
		if (!is_transient || is_too_old ||
		    !back_off(pusher, &delay, (gint64)(wait_ns / NS_PER_US)))
			return FAILED;
	}
}

static void shorten_span(struct profile *profile)
{
	if (profile->duration_ns <= LONGEST_SPAN_NS)
		return;
	say("Pyroscope refuses a profile that began an hour ago, so this one is dated as its last "
	    "30 "
	    "minutes. Use a shorter --every");
	profile->start_time += profile->duration_ns - LONGEST_SPAN_NS;
	profile->duration_ns = LONGEST_SPAN_NS;
}

/* Sends a run of the profile's totals in parts, and halves their size whenever one is too large. */
static bool send_service(struct pusher *pusher, const char *service, const struct profile *profile,
			 size_t first, size_t end)
{
	g_autofree char *name = g_uri_escape_string(service, NULL, false);
	struct pprof_part part = { .first_total = first,
				   .total_count = MAX_SAMPLES,
				   .most_frames = MAX_FRAMES,
				   .omits_ids = true };

	while (part.first_total < end) {
		g_autoptr(GBytes) body = NULL;
		enum outcome outcome = TOO_LARGE;
		size_t size;

		part.total_count = MIN(part.total_count, end - part.first_total);
		body = pprof_encode(profile, &pusher->view, &part, &size);
		if (size <= MAX_BYTES || part.total_count == 1)
			outcome = post(pusher, name, profile, body, size, part.total_count > 1);
		if (outcome == FAILED)
			return false;
		if (outcome == TOO_LARGE)
			part.total_count /= 2;
		else
			part.first_total += part.total_count;
	}
	return true;
}

/* For each thread, the name that it is pushed under, in the profile's strings. Free it with g_free.
 */
static const char **name_services(const struct pusher *pusher, struct profile *profile)
{
	const char **services = g_new(const char *, profile->threads->len + 1);
	g_autoptr(GHashTable) by_cgroup = g_hash_table_new(NULL, NULL);

	for (guint id = 0; id < profile->threads->len; id++) {
		const char *cgroup = pusher->arguments->has_service_per_unit
					     ? profile_thread(profile, id)->cgroup
					     : "";

		services[id] = g_hash_table_lookup(by_cgroup, cgroup);
		if (!services[id]) {
			g_autofree char *name =
				push_arguments_name(pusher->arguments, pusher->target, cgroup);

			services[id] = profile_string(profile, name);
			g_hash_table_insert(by_cgroup, (gpointer)cgroup, (gpointer)services[id]);
		}
	}
	return services;
}

static int compare_services(gconstpointer a, gconstpointer b, gpointer context)
{
	const char **services = context;
	const struct profile_total *left = a, *right = b;

	return strcmp(services[left->thread], services[right->thread]);
}

/* A service that the server refuses does not hold back the others. */
static bool send_profile(struct pusher *pusher, struct profile *profile)
{
	g_autofree const char **services = name_services(pusher, profile);
	bool sent_all = true;

	shorten_span(profile);
	if (pusher->arguments->has_service_per_unit)
		g_array_sort_with_data(profile->totals, compare_services, services);
	for (guint first = 0, end = 0; first < profile->totals->len; first = end) {
		const char *service = services[profile_total(profile, first)->thread];

		while (end < profile->totals->len &&
		       services[profile_total(profile, end)->thread] == service)
			end++;
		sent_all &= !is_past_deadline(pusher) &&
			    send_service(pusher, service, profile, first, end);
	}
	return sent_all;
}

static struct profile *take_next(struct pusher *pusher, bool was_sent)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pusher->lock);

	pusher->sent += was_sent;
	while (!pusher->waiting.length && !pusher->deadline)
		g_cond_wait(&pusher->changed, &pusher->lock);
	return g_queue_pop_head(&pusher->waiting);
}

static gpointer push_thread(gpointer context)
{
	bool was_sent = false;

	for (struct profile *profile; (profile = take_next(context, was_sent));
	     profile_free(profile))
		was_sent = !is_past_deadline(context) && send_profile(context, profile);
	return NULL;
}

struct pusher *pusher_new(const struct push_arguments *arguments, const char *target,
			  const struct view_options *view, GError **error)
{
	g_autofree struct pusher *pusher = g_new0(struct pusher, 1);

	pusher->http = http_new(&(struct http_options){ arguments->headers, arguments->ca_file,
							is_past_deadline, pusher },
				error);
	if (!pusher->http)
		return NULL;
	pusher->endpoint = arguments->endpoint;
	pusher->arguments = arguments;
	pusher->target = g_strdup(target);
	pusher->view = *view;
	g_mutex_init(&pusher->lock);
	g_cond_init(&pusher->changed);
	pusher->thread = g_thread_new("push", push_thread, pusher);
	return g_steal_pointer(&pusher);
}

void pusher_add(struct pusher *pusher, struct profile *profile)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pusher->lock);

	if (pusher->waiting.length == MAX_QUEUED) {
		say("%d profiles wait for %s, so the oldest is dropped", MAX_QUEUED,
		    pusher->endpoint);
		profile_free(g_queue_pop_head(&pusher->waiting));
	}
	g_queue_push_tail(&pusher->waiting, profile);
	pusher->added++;
	g_cond_signal(&pusher->changed);
}

bool pusher_finish(struct pusher *pusher)
{
	bool sent_all;

	g_mutex_lock(&pusher->lock);
	pusher->deadline = g_get_monotonic_time() + FINAL_WAIT_US;
	g_cond_signal(&pusher->changed);
	g_mutex_unlock(&pusher->lock);
	g_thread_join(pusher->thread);
	sent_all = pusher->sent == pusher->added;
	if (pusher->added)
		say("pushed %u of %u profiles to %s", pusher->sent, pusher->added,
		    pusher->endpoint);
	http_free(pusher->http);
	g_mutex_clear(&pusher->lock);
	g_cond_clear(&pusher->changed);
	g_free(pusher->target);
	g_free(pusher);
	return sent_all;
}
