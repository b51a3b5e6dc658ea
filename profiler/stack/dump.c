#include "profiler/stack/dump.h"

#include <inttypes.h>
#include <stdio.h>

#include "profiler/base/clock.h"
#include "profiler/pipeline/interner.h"

struct kept_thread {
	int tid;
	uint32_t stack;
	/* Innermost first. */
	uint64_t *addresses;
};

struct dump {
	struct pipeline_options options;
	int pid;
	struct profile *profile;
	struct binaries *binaries;
	struct processes *processes;
	struct namer *namer;
	struct runtimes *runtimes;
	struct interner *interner;
	struct unspool_walker *walker;
	struct unspool_stack last;
	GArray *threads;
};

struct dump *dump_new(const struct pipeline_options *options, int pid, unspool_read_function *read,
		      void *context)
{
	struct unspool_walker_options walker_options = { .size = sizeof(walker_options),
							 .method = options->method };
	struct dump *dump = g_new(struct dump, 1);

	*dump = (struct dump){ *options,
			       pid,
			       profile_new(),
			       binaries_new(options->is_live, options->naming.debug_directories),
			       processes_new(options->is_live),
			       namer_new(&dump->options.naming),
			       runtimes_new(options->is_live),
			       .threads = g_array_new(false, false, sizeof(struct kept_thread)) };
	dump->processes->read_memory = read;
	dump->processes->context = context;
	dump->interner = interner_new(dump->profile, dump->binaries, dump->namer, dump->runtimes);
	if (unspool_walker_create(&walker_options, &dump->walker) != UNSPOOL_OK)
		g_error("out of memory");
	return dump;
}

void dump_free(struct dump *dump)
{
	for (guint i = 0; i < dump->threads->len; i++)
		g_free(g_array_index(dump->threads, struct kept_thread, i).addresses);
	g_array_unref(dump->threads);
	unspool_walker_destroy(dump->walker);
	interner_free(dump->interner);
	runtimes_free(dump->runtimes);
	namer_free(dump->namer);
	processes_free(dump->processes);
	binaries_free(dump->binaries);
	profile_free(dump->profile);
	g_free(dump);
}

struct binaries *dump_binaries(const struct dump *dump)
{
	return dump->binaries;
}

static struct thread *thread_of(const struct dump *dump, int tid)
{
	return processes_thread(dump->processes, &(struct event){ .pid = (uint32_t)dump->pid,
								  .tid = (uint32_t)tid });
}

void dump_apply(struct dump *dump, struct event *event)
{
	if (event->kind == EVENT_MAPPING && !event->mapping.binary) {
		event->mapping.binary = binaries_open(dump->binaries, event);
		runtimes_detect(dump->runtimes, event);
	}
	processes_apply(dump->processes, event);
	event_free(event);
}

const struct unspool_space *dump_space(const struct dump *dump)
{
	const struct process *process =
		g_hash_table_lookup(dump->processes->by_pid, GINT_TO_POINTER(dump->pid));

	return (process ?: thread_of(dump, dump->pid)->process)->space;
}

const struct unspool_stack *dump_walk(struct dump *dump, const struct unspool_snapshot *snapshot)
{
	if (unspool_walk(dump->walker, snapshot, 1, &dump->last) != UNSPOOL_OK)
		g_error("out of memory");
	return &dump->last;
}

static uint32_t remark(struct dump *dump, const char *text)
{
	g_autofree char *bracketed = g_strdup_printf("[incomplete: %s]", text);

	return profile_push_frame(dump->profile, EMPTY_STACK,
				  profile_remark(dump->profile, bracketed));
}

void dump_keep(struct dump *dump, int tid)
{
	const struct unspool_stack *last = &dump->last;
	uint32_t callers = last->stop == UNSPOOL_STOP_WHOLE
				   ? EMPTY_STACK
				   : remark(dump, unspool_stop_text(last->stop));
	struct kept_thread kept = { tid,
				    interner_push(dump->interner, callers,
						  thread_of(dump, tid)->process, monotonic_ns(),
						  last->frames, last->frame_count),
				    g_memdup2(last->frames, last->frame_count * sizeof(uint64_t)) };

	g_array_append_val(dump->threads, kept);
}

void dump_keep_remark(struct dump *dump, int tid, const char *text)
{
	g_array_append_val(dump->threads, ((struct kept_thread){ tid, remark(dump, text) }));
}

static void print_line(const struct profile_line *line, unsigned number, int digits,
		       uint64_t address, const char *where)
{
	printf("#%-3u 0x%0*" PRIx64 " %s", number, digits, address, line->function);
	if (line->file[0])
		printf(" at %s:%" PRIu32, line->file, line->number);
	printf(" (%s)\n", where);
}

static void print_thread(struct dump *dump, const struct kept_thread *kept, bool shows_inlined)
{
	const struct profile *profile = dump->profile;
	int digits = 2 * (int)unspool_arch_word_size(unspool_space_arch(dump_space(dump)));
	const uint64_t *address = kept->addresses;
	unsigned number = 0;

	printf("Thread %d (%s)\n", kept->tid,
	       profile_string(dump->profile, thread_of(dump, kept->tid)->name));
	for (uint32_t id = kept->stack; id != EMPTY_STACK;
	     id = profile_stack(profile, id)->callers) {
		const struct profile_location *location =
			profile_location(profile, profile_stack(profile, id)->location);
		g_autofree char *binary =
			g_path_get_basename(profile_binary(profile, location->binary)->path);

		if (location->kind == LOCATION_REMARK) {
			printf("     %s\n", profile_line(profile, location->first_line)->function);
			break;
		}
		for (unsigned i = shows_inlined ? 0 : location->line_count - 1U;
		     i < location->line_count; i++)
			print_line(profile_line(profile, location->first_line + i), number++,
				   digits, *address,
				   i + 1 < location->line_count ? "inlined"
				   : location->binary		? binary
								: "no mapping");
		address++;
	}
}

void dump_print(struct dump *dump, bool shows_inlined)
{
	runtimes_settle(dump->runtimes, dump->profile);
	namer_finish(dump->namer, dump->profile);
	for (guint i = 0; i < dump->threads->len; i++) {
		if (i > 0)
			putchar('\n');
		print_thread(dump, &g_array_index(dump->threads, struct kept_thread, i),
			     shows_inlined);
	}
	fflush(stdout);
	binaries_report(dump->binaries);
}
