#include "profiler/names/namer.h"

#include "profiler/base/clock.h"
#include "profiler/base/error.h"
#include "profiler/names/binary_names.h"
#include "profiler/names/kernel_symbols.h"

#define MOST_BINARIES_LISTED 5

struct request {
	uint64_t address;
	const struct binary *binary;
	uint32_t location;
	uint32_t line_count;
};

/* Goes to the naming thread and comes back with the lines of each request in turn. */
struct job {
	struct profile *profile;
	GArray *requests;
	GArray *lines;
};

struct namer {
	const struct naming_options *options;
	GArray *unsent;
	GThread *thread;
	GAsyncQueue *to_do;
	GAsyncQueue *done;
	/* The profile of each job that has not come back, oldest first. */
	GQueue pending;

	/* Only the naming thread uses the rest. It owns the strings in the jobs' lines. */
	GHashTable *by_binary;
	bool has_read_kernel;
	struct kernel_symbols *kernel;
	/* What to add to a recorded kernel address, as KASLR moves the text at each boot. */
	uint64_t kernel_shift;
};

static const char *name_in_kernel(struct namer *namer, uint64_t address)
{
	const struct kernel_reference *reference = namer->options->kernel;
	const char *name;

	if (!namer->has_read_kernel && !(reference && reference->is_foreign)) {
		namer->kernel = kernel_symbols_read();
		if (namer->kernel && reference && reference->text_address)
			namer->kernel_shift =
				kernel_symbols_text(namer->kernel) - reference->text_address;
	}
	namer->has_read_kernel = true;
	/* After a reboot, modules and BPF programs have not moved by the same amount. */
	if (reference && namer->kernel_shift &&
	    (address < reference->text_address || address >= reference->text_end))
		return "[kernel]";
	name = namer->kernel ? kernel_symbols_find(namer->kernel, address + namer->kernel_shift)
			     : NULL;
	return name ? name : "[kernel]";
}

static void name_request(struct namer *namer, const struct request *request, GArray *lines)
{
	struct binary_names *names;

	if (!request->binary) {
		struct profile_line line = { .function = name_in_kernel(namer, request->address) };

		g_array_append_val(lines, line);
		return;
	}
	names = g_hash_table_lookup(namer->by_binary, request->binary);
	if (!names) {
		names = binary_names_new(request->binary, namer->options);
		g_hash_table_insert(namer->by_binary, (gpointer)request->binary, names);
	}
	binary_names_find(names, request->address, lines);
}

static gpointer naming_thread(gpointer context)
{
	struct namer *namer = context;

	for (struct job *job; (job = g_async_queue_pop(namer->to_do)) != context;) {
		for (guint i = 0; i < job->requests->len; i++) {
			struct request *request = &g_array_index(job->requests, struct request, i);
			guint before = job->lines->len;

			name_request(namer, request, job->lines);
			request->line_count = job->lines->len - before;
		}
		g_async_queue_push(namer->done, job);
	}
	return NULL;
}

static void job_free(gpointer pointer)
{
	struct job *job = pointer;

	g_array_unref(job->requests);
	g_array_unref(job->lines);
	g_free(job);
}

struct namer *namer_new(const struct naming_options *options)
{
	struct namer *namer = g_new0(struct namer, 1);

	namer->options = options;
	namer->unsent = g_array_new(false, false, sizeof(struct request));
	namer->to_do = g_async_queue_new();
	namer->done = g_async_queue_new_full(job_free);
	namer->by_binary =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)binary_names_free);
	namer->thread = g_thread_new("names", naming_thread, namer);
	return namer;
}

void namer_free(struct namer *namer)
{
	/* The namer's own address is the sentinel that ends the thread. */
	g_async_queue_push(namer->to_do, namer);
	g_thread_join(namer->thread);
	g_queue_clear(&namer->pending);
	g_array_unref(namer->unsent);
	g_async_queue_unref(namer->to_do);
	g_async_queue_unref(namer->done);
	g_hash_table_unref(namer->by_binary);
	g_clear_pointer(&namer->kernel, kernel_symbols_free);
	g_free(namer);
}

void namer_request(struct namer *namer, uint32_t location, const struct binary *binary,
		   uint64_t address)
{
	struct request request = { address, binary, location, 0 };

	g_array_append_val(namer->unsent, request);
}

static void send_requests(struct namer *namer, struct profile *profile)
{
	struct job *job;

	if (!namer->unsent->len)
		return;
	job = g_new(struct job, 1);
	job->profile = profile;
	job->requests = namer->unsent;
	job->lines = g_array_new(false, false, sizeof(struct profile_line));
	namer->unsent = g_array_new(false, false, sizeof(struct request));
	g_queue_push_tail(&namer->pending, profile);
	g_async_queue_push(namer->to_do, job);
}

static void take_names(struct namer *namer, struct job *job)
{
	const struct profile_line *lines = (const void *)job->lines->data;

	for (guint i = 0; i < job->requests->len; i++) {
		const struct request *request = &g_array_index(job->requests, struct request, i);

		profile_name_location(job->profile, request->location, lines, request->line_count);
		lines += request->line_count;
	}
	g_queue_pop_head(&namer->pending);
	job_free(job);
}

void namer_exchange(struct namer *namer, struct profile *profile)
{
	send_requests(namer, profile);
	for (struct job *job; (job = g_async_queue_try_pop(namer->done));)
		take_names(namer, job);
}

void namer_finish(struct namer *namer, struct profile *profile)
{
	send_requests(namer, profile);
	while (namer->pending.length)
		take_names(namer, g_async_queue_pop(namer->done));
}

bool namer_wait(struct namer *namer, const struct profile *profile, uint64_t longest_ns)
{
	uint64_t deadline = monotonic_ns() + longest_ns;

	while (g_queue_find(&namer->pending, profile)) {
		uint64_t now = monotonic_ns();
		struct job *job = g_async_queue_timeout_pop(
			namer->done, (deadline - MIN(now, deadline)) / NS_PER_US);

		if (!job)
			return false;
		take_names(namer, job);
	}
	return true;
}

bool namer_is_idle(const struct namer *namer)
{
	return !namer->pending.length && !namer->unsent->len;
}

void namer_forget(struct namer *namer, const struct binary *binary)
{
	g_hash_table_remove(namer->by_binary, binary);
}

static int compare_most_misses_first(gconstpointer a, gconstpointer b)
{
	size_t left = binary_names_misses(a), right = binary_names_misses(b);

	return (left < right) - (left > right);
}

void namer_report(const struct namer *namer)
{
	g_autoptr(GList) worst =
		g_list_sort(g_hash_table_get_values(namer->by_binary), compare_most_misses_first);
	g_autoptr(GString) list = g_string_new(NULL);
	unsigned count = 0;

	for (const GList *link = worst; link && binary_names_misses(link->data);
	     link = link->next) {
		if (count++ < MOST_BINARIES_LISTED)
			g_string_append_printf(list, "%s%s", count > 1 ? ", " : "",
					       binary_names_path(link->data));
	}
	if (count > MOST_BINARIES_LISTED)
		g_string_append_printf(list, " and %u more", count - MOST_BINARIES_LISTED);
	if (count)
		say("some functions have no names in %s. Install their debug packages (-dbgsym, "
		    "-debuginfo), set DEBUGINFOD_URLS, or give --debug-dir",
		    list->str);
	if (namer->has_read_kernel && !namer->kernel)
		say("kernel frames have no names: %s",
		    namer->options->kernel && namer->options->kernel->is_foreign
			    ? "the recording is from another kernel"
			    : "/proc/kallsyms hides addresses. Run as root, or `sudo sysctl "
			      "kernel.kptr_restrict=0`");
}
