#include "profiler/runtimes/interpreters.h"

#include <unistd.h>

#include "profiler/base/error.h"
#include "profiler/runtimes/runtime.h"
#include "profiler/target/proc.h"

/* More than an interpreter takes to start. */
#define ENOUGH_SAMPLES 100

struct binary_interpreter {
	struct interpreter_build build;
	struct evaluator evaluator;
	/* How many of its processes' samples were read, and whether any had a chain. */
	uint64_t samples;
	bool has_given_chain;
};

static bool is_own_binary(const struct binary *binary, const struct interpreter *interpreter)
{
	g_autofree char *name = g_path_get_basename(binary->path);
	size_t skipped = g_str_has_prefix(name, "lib") ? 3 : 0;

	return g_str_has_prefix(name + skipped, interpreter->program);
}

void interpreters_detect(struct binary *binary, struct elf_file *file)
{
	for (const struct runtime *const *each = known_runtimes; *each; each++) {
		struct binary_interpreter found = { .build.interpreter = (*each)->interpreter };

		if (!found.build.interpreter ||
		    !found.build.interpreter->detect(file, &found.build))
			continue;
		if (unspool_image_arch(binary->image) != unspool_arch_find("x86_64"))
			found.build.problem = "is not built for x86-64";
		found.build.segments = file->segments;
		found.build.plan.kind = found.build.interpreter->kind;
		binary->interpreter = g_memdup2(&found, sizeof(found));
		if (is_own_binary(binary, found.build.interpreter))
			binary->runtime = found.build.interpreter->program;
		return;
	}
}

const struct interpreter_build *interpreter_build_of(const struct binary *binary)
{
	return &binary->interpreter->build;
}

static bool plan_for(const struct binary *binary, uint64_t start, uint64_t offset,
		     struct chain_plan *ret)
{
	const struct interpreter_build *build =
		binary && binary->interpreter ? &binary->interpreter->build : NULL;

	if (!build || build->problem)
		return false;
	*ret = build->plan;
	ret->bias = elf_segments_bias(&build->segments, start, offset);
	return true;
}

bool chain_plan_of_mapping(const struct mapping_event *mapping, struct chain_plan *ret)
{
	return !mapping->is_data && plan_for(mapping->binary, mapping->start, mapping->offset, ret);
}

bool chain_plan_of_process(const struct process *process, struct chain_plan *ret)
{
	return chain_plan_of_mapping(&process->interpreter, ret);
}

void chain_reader_init(struct chain_reader *reader)
{
	*reader = (struct chain_reader){ .memory = chain_memory_new(), .copy = g_byte_array_new() };
	chain_init(&reader->chain);
}

void chain_reader_clear(struct chain_reader *reader)
{
	chain_clear(&reader->chain);
	chain_memory_free(reader->memory);
	g_byte_array_unref(reader->copy);
}

static const struct interpreter *interpreter_of_plan(const struct chain_plan *plan)
{
	const struct runtime *const *each = known_runtimes;

	while (!(*each)->interpreter || (*each)->interpreter->kind != plan->kind)
		each++;
	return (*each)->interpreter;
}

uint64_t chain_reader_copy(struct chain_reader *reader, const struct chain_plan *plan,
			   const struct chain_thread *thread, struct memory_reader target)
{
	const struct interpreter *interpreter = interpreter_of_plan(plan);
	struct chain_reading reading = { plan, thread, 0, reader->memory, &reader->chain };

	chain_empty(&reader->chain);
	chain_memory_record(reader->memory, target, reader->copy);
	reading.root = interpreter->find_root(plan, thread, reader->memory);
	if (reading.root)
		interpreter->read_chain(&reading);
	return reading.root;
}

struct event *chain_reader_extend(struct chain_reader *reader, const struct chain_plan *plan,
				  struct event *sample, uint64_t thread_pointer)
{
	struct chain_thread thread = { thread_pointer, sample->pid == sample->tid,
				       sample->sample.registers, sample->sample.known_registers };
	uint64_t root = chain_reader_copy(
		reader, plan, &thread,
		(struct memory_reader){ process_read_by_id, GUINT_TO_POINTER(sample->tid) });
	size_t size = sample->size - sizeof(*sample);
	struct event *extended;

	if (!reader->copy->len)
		return sample;
	extended = event_new_like(sample, size + reader->copy->len);
	memcpy(mempcpy(extended->data, sample->data, size), reader->copy->data, reader->copy->len);
	extended->sample.chain_root = root;
	extended->sample.chain_size = reader->copy->len;
	event_free(sample);
	return extended;
}

struct constant_memory {
	const struct binary *binary;
	uint64_t bias;
	struct memory_reader now;
};

/* The process is tried first, as that makes the page resident for later samples. */
static size_t read_constant(void *context, uint64_t address, void *buffer, size_t size)
{
	const struct constant_memory *memory = context;
	off_t offset = elf_segments_offset(&memory->binary->interpreter->build.segments,
					   address - memory->bias, size);
	ssize_t count;
	int fd;

	if (offset < 0)
		return 0;
	if (memory->now.read(memory->now.context, address, buffer, size) == size)
		return size;
	if ((fd = binary_reopen(memory->binary)) < 0)
		return 0;
	count = pread(fd, buffer, size, offset);
	close(fd);
	return (size_t)MAX(count, 0);
}

static void find_evaluator(const struct binary *binary, uint64_t hint)
{
	struct binary_interpreter *found = binary->interpreter;

	if (!found->evaluator.count && (found->build.evaluator || hint))
		evaluator_find(&found->evaluator, binary, found->build.evaluator ?: hint);
}

enum chain_fault chain_reader_merge(struct chain_reader *reader, struct process *process,
				    const struct sampled_chain *sampled,
				    const struct unspool_snapshot *snapshot,
				    const struct unspool_stack *stack, enum unspool_method method)
{
	const struct binary *binary = process->interpreter.binary;
	const struct interpreter_build *build = &binary->interpreter->build;
	struct chain_thread thread = { .registers = snapshot->registers,
				       .known_registers = snapshot->known_registers };
	struct constant_memory constant = { binary, .now = sampled->now };
	enum chain_fault fault = CHAIN_NOT_COPIED;
	struct chain_plan plan = { 0 };

	chain_plan_of_process(process, &plan);
	constant.bias = plan.bias;
	if (!process->notes)
		process->notes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	chain_empty(&reader->chain);
	chain_memory_replay(reader->memory, sampled->copy, sampled->size, sampled->now,
			    (struct memory_reader){ read_constant, &constant });
	binary->interpreter->samples++;
	binary->interpreter->has_given_chain |= sampled->root != 0;
	if (sampled->root)
		fault = build->interpreter->read_chain(
			&(struct chain_reading){ &plan, &thread, sampled->root, reader->memory,
						 &reader->chain, build, process->notes });
	if (fault == CHAIN_TORN && memory_is_full(reader->memory))
		fault = CHAIN_TOO_DEEP;
	find_evaluator(binary, reader->chain.evaluator ? reader->chain.evaluator - plan.bias : 0);
	return merge_chain(&reader->chain, fault,
			   &(struct native_stack){ snapshot, stack, method, binary, build,
						   &binary->interpreter->evaluator, plan.bias });
}

void interpreters_report(const struct binaries *binaries, const char *advice)
{
	g_autoptr(GPtrArray) advised = g_ptr_array_new();

	for (guint i = 0; i < binaries->all->len; i++) {
		const struct binary *binary = binaries->all->pdata[i];
		const struct interpreter_build *build;

		if (!binary->interpreter || !binary->is_sampled)
			continue;
		build = &binary->interpreter->build;
		if (build->problem) {
			say("only native frames are shown for %s: %s %s %s", binary->path,
			    build->interpreter->name, build->version, build->problem);
		} else if (binary->interpreter->samples >= ENOUGH_SAMPLES &&
			   !binary->interpreter->has_given_chain) {
			say("only native frames are shown for %s: no sampled thread had a state of "
			    "%s %s's",
			    binary->path, build->interpreter->name, build->version);
		} else if (advice && !g_ptr_array_find(advised, build->interpreter, NULL)) {
			g_ptr_array_add(advised, (gpointer)build->interpreter);
			say("to see %s's functions among the native ones, %s",
			    build->interpreter->name, advice);
		}
	}
}
