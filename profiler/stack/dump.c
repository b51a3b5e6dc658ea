#include "profiler/stack/dump.h"

#include <stdio.h>

#include "profiler/base/clock.h"
#include "profiler/pipeline/interner.h"
#include "profiler/runtimes/interpreters.h"
#include "profiler/runtimes/vms.h"
#include "profiler/target/blocked.h"
#include "profiler/target/proc.h"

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
	/* The last walk, with a copy of what its snapshot pointed to. */
	struct unspool_stack last;
	struct unspool_snapshot snapshot;
	struct unspool_range range;
	uint64_t registers[MAX_THREAD_REGISTERS];
	struct chain_reader chains;
	struct sampled_chain chain;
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
			       processes_new(options->is_live, &vm_hooks),
			       namer_new(&dump->options.naming),
			       runtimes_new(options->is_live),
			       .threads = g_array_new(false, false, sizeof(struct kept_thread)) };
	dump->processes->read_memory = read;
	dump->processes->context = context;
	chain_reader_init(&dump->chains);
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
	chain_reader_clear(&dump->chains);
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
	if (event->kind == EVENT_MAPPING)
		runtimes_search(event->mapping.binary);
	processes_apply(dump->processes, event);
	event_free(event);
}

static struct process *process_of(const struct dump *dump)
{
	return g_hash_table_lookup(dump->processes->by_pid, GINT_TO_POINTER(dump->pid))
		       ?: thread_of(dump, dump->pid)->process;
}

const struct unspool_space *dump_space(const struct dump *dump)
{
	return process_of(dump)->space;
}

bool dump_has_chains(const struct dump *dump)
{
	return chain_plan_of_process(process_of(dump), &(struct chain_plan){ 0 });
}

void dump_copy_chain(struct dump *dump, const struct thread_state *state,
		     struct memory_reader target)
{
	struct chain_thread thread = { state->thread_pointer, state->tid == dump->pid,
				       state->registers, state->known_registers };
	struct chain_plan plan;
	uint64_t root;

	if (!chain_plan_of_process(process_of(dump), &plan))
		return;
	root = chain_reader_copy(&dump->chains, &plan, &thread, target);
	dump->chain = (struct sampled_chain){ root, dump->chains.copy->data, dump->chains.copy->len,
					      target };
}

struct event *dump_extend(void *context, struct event *sample)
{
	struct dump *dump = context;
	struct chain_plan plan;

	return chain_plan_of_process(process_of(dump), &plan)
		       ? chain_reader_extend(&dump->chains, &plan, sample,
					     blocked_thread_pointer((int)sample->tid))
		       : sample;
}

void dump_use_chain(struct dump *dump, const struct event *sample)
{
	dump->chain =
		(struct sampled_chain){ sample->sample.chain_root,
					event_chain(sample),
					sample->sample.chain_size,
					{ process_read_by_id, GUINT_TO_POINTER(sample->tid) } };
}

const struct unspool_stack *dump_walk(struct dump *dump, const struct unspool_snapshot *snapshot)
{
	dump->snapshot = *snapshot;
	dump->snapshot.registers = dump->registers;
	dump->snapshot.ranges = &dump->range;
	if (snapshot->range_count)
		dump->range = snapshot->ranges[0];
	for (uint64_t known = snapshot->known_registers; known; known &= known - 1)
		dump->registers[__builtin_ctzll(known)] =
			snapshot->registers[__builtin_ctzll(known)];
	code_view.first = code_view.last = monotonic_ns();
	if (unspool_walk(dump->walker, snapshot, 1, &dump->last) != UNSPOOL_OK)
		g_error("out of memory");
	return &dump->last;
}

static uint32_t remark(struct dump *dump, uint32_t callers, const char *text)
{
	g_autofree char *bracketed = g_strdup_printf("[incomplete: %s]", text);

	return profile_push_frame(dump->profile, callers, profile_remark(dump->profile, bracketed));
}

bool dump_keep(struct dump *dump, int tid)
{
	const struct unspool_stack *last = &dump->last;
	struct process *process = thread_of(dump, tid)->process;
	struct kept_thread kept = { tid, EMPTY_STACK, g_new(uint64_t, last->frame_count) };
	enum chain_fault fault = CHAIN_WHOLE;

	for (uint32_t i = 0; i < last->frame_count; i++) {
		if (!process->vm || !label_of_entry(last->frames[i]))
			kept.addresses[kept.count++] = last->frames[i];
	}
	if (last->stop != UNSPOOL_STOP_WHOLE)
		kept.stack = remark(dump, kept.stack, unspool_stop_text(last->stop));
	if (dump_has_chains(dump))
		fault = chain_reader_merge(&dump->chains, process, &dump->chain, &dump->snapshot,
					   last, dump->options.method);
	if (fault)
		kept.stack = remark(dump, kept.stack, chain_fault_text(fault));
	kept.stack = interner_push_merged(dump->interner, kept.stack, process, monotonic_ns(), last,
					  &dump->chains.chain);
	g_array_append_val(dump->threads, kept);
	return fault != CHAIN_NOT_COPIED;
}

void dump_drop_last(struct dump *dump)
{
	g_free(g_array_index(dump->threads, struct kept_thread, dump->threads->len - 1).addresses);
	g_array_set_size(dump->threads, dump->threads->len - 1);
}

void dump_keep_remark(struct dump *dump, int tid, const char *text)
{
	g_array_append_val(dump->threads,
			   ((struct kept_thread){ tid, remark(dump, EMPTY_STACK, text) }));
}

void dump_set_wait(struct dump *dump, int tid, struct mutex_wait wait)
{
	for (guint i = dump->threads->len; i-- > 0;) {
		struct kept_thread *kept = &g_array_index(dump->threads, struct kept_thread, i);

		if (kept->tid == tid) {
			kept->wait = wait;
			return;
		}
	}
}

void dump_print(struct dump *dump, const struct listing_style *style)
{
	runtimes_settle(dump->runtimes, dump->profile);
	namer_finish(dump->namer, dump->profile);
	for (guint i = 0; i < dump->threads->len; i++) {
		struct kept_thread *kept = &g_array_index(dump->threads, struct kept_thread, i);

		kept->name = profile_string(dump->profile, thread_of(dump, kept->tid)->name);
	}
	listing_print(&(struct listing){
		(int)dump->pid, dump->profile, dump->threads, style,
		2 * (int)unspool_arch_word_size(unspool_space_arch(dump_space(dump))),
		dump->options.naming.with_inlines });
	fflush(stdout);
	binaries_report(dump->binaries);
	interpreters_report(dump->binaries, NULL);
	vms_report(dump->binaries);
}
