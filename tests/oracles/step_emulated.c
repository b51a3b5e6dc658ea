/*
 * Single-steps a static program under qemu-user, and unwinds a snapshot at every instruction. The
 * truth is a shadow stack of its calls, with the callee-saved registers that each was made with.
 *
 *   step-emulated [-v] PROGRAM [IMAGE]
 *
 * IMAGE is a file that the program holds at that file's own addresses. Prints one JSON object.
 */
#include <capstone.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>

#include "tests/oracles/gdb_remote.h"
#include "unwind/unspool.h"

#define MOST_REGISTERS 33
#define MOST_STACK 65536
#define METHODS 3
#define THUMB_FLAG 0x20

static const struct machine {
	const char *name;
	cs_arch arch;
	cs_mode mode;
	/* The first is a DWARF number, and the second a position in gdb's order. */
	unsigned sp, pc;
	uint64_t callee_saved;
	unsigned calls[4];
	/* The DWARF numbers of gdb's first registers, where they differ. */
	const char *numbers;
} machines[] = {
	{ "x86_64", CS_ARCH_X86, CS_MODE_64, 7, 16, 0xf048, { X86_INS_CALL }, "\0\3\2\1" },
	{ "aarch64",
	  CS_ARCH_ARM64,
	  CS_MODE_ARM,
	  31,
	  32,
	  0x3ff80000,
	  { ARM64_INS_BL, ARM64_INS_BLR } },
	{ "arm", CS_ARCH_ARM, CS_MODE_ARM, 13, 15, 0xff0, { ARM_INS_BL, ARM_INS_BLX } },
};

struct state {
	uint64_t pc;
	uint64_t registers[MOST_REGISTERS];
	bool is_thumb;
	/*
	 * For a call, by method. They count once it returns: a function that never does need not
	 * save any register.
	 */
	uint64_t wrong_registers[METHODS];
};

struct tally {
	const char *name;
	enum unspool_method method;
	struct unspool_walker *walker;
	uint64_t whole, cut_short, wrong, wrong_registers, paths_differ;
};

struct oracle {
	const struct machine *machine;
	struct gdb_remote remote;
	struct unspool_space *space;
	csh capstone;
	bool is_verbose;
	struct state now;
	/* The state at each call under way, with its return address as the pc. Outermost first. */
	GArray *calls;
	uint64_t stack_top;
	uint64_t instructions;
	struct tally tallies[METHODS];
};

static void read_state(struct oracle *oracle)
{
	const struct machine *machine = oracle->machine;
	size_t word = unspool_arch_word_size(unspool_space_arch(oracle->space));
	uint8_t bytes[1024];
	size_t size = gdb_remote_registers(&oracle->remote, bytes, sizeof(bytes));

	oracle->now = (struct state){ .is_thumb = word == 4 && (bytes[size - 4] & THUMB_FLAG) };
	for (size_t i = 0; i < machine->pc; i++)
		memcpy(&oracle->now
				.registers[machine->numbers && i < 4 ? (size_t)machine->numbers[i]
								     : i],
		       bytes + i * word, word);
	memcpy(&oracle->now.pc, bytes + machine->pc * word, word);
}

/* By capstone, so that the truth owes nothing to the unwinder. 0 unless it is a call. */
static uint64_t return_address(struct oracle *oracle, const struct state *state)
{
	uint64_t address = 0;
	uint8_t code[16];
	cs_insn *decoded;

	if (oracle->machine->arch == CS_ARCH_ARM)
		cs_option(oracle->capstone, CS_OPT_MODE,
			  state->is_thumb ? CS_MODE_THUMB : CS_MODE_ARM);
	if (!cs_disasm(oracle->capstone, code,
		       gdb_remote_read(&oracle->remote, state->pc, code, sizeof(code)), state->pc,
		       1, &decoded))
		return 0;
	for (const unsigned *call = oracle->machine->calls; *call; call++)
		address = decoded->id == *call ? state->pc + decoded->size : address;
	cs_free(decoded, 1);
	return address;
}

static struct state *call_at(const struct oracle *oracle, size_t depth)
{
	return &g_array_index(oracle->calls, struct state, oracle->calls->len - depth);
}

/* On AArch64 a store-exclusive always fails while it is stepped, so its loop would never end. */
static bool has_failed_to_store(struct oracle *oracle, uint64_t branch)
{
	uint32_t word;

	return oracle->machine->arch == CS_ARCH_ARM64 && branch - oracle->now.pc <= 32 &&
	       gdb_remote_read(&oracle->remote, branch - 4, (uint8_t *)&word, 4) &&
	       (word & 0x3fe00000) == 0x08000000;
}

static void note_return(struct oracle *oracle)
{
	for (size_t i = 0; i < G_N_ELEMENTS(oracle->tallies); i++)
		oracle->tallies[i].wrong_registers += call_at(oracle, 1)->wrong_registers[i];
	g_array_set_size(oracle->calls, oracle->calls->len - 1);
}

static bool step(struct oracle *oracle)
{
	struct state before = oracle->now;
	unsigned sp = oracle->machine->sp;

	if (!gdb_remote_step(&oracle->remote))
		return false;
	read_state(oracle);
	if (has_failed_to_store(oracle, before.pc) && gdb_remote_run_to(&oracle->remote, before.pc))
		read_state(oracle);
	/* A call that is taken goes far, or else changes sp or the link register beside it. */
	if (oracle->now.pc - before.pc > 16 || oracle->now.registers[sp] != before.registers[sp] ||
	    oracle->now.registers[sp - 1] != before.registers[sp - 1] ||
	    oracle->now.registers[sp + 1] != before.registers[sp + 1]) {
		before.pc = return_address(oracle, &before);
		if (before.pc && before.pc != oracle->now.pc)
			g_array_append_val(oracle->calls, before);
	}
	if (oracle->calls->len && call_at(oracle, 1)->pc == oracle->now.pc &&
	    call_at(oracle, 1)->registers[sp] <= oracle->now.registers[sp])
		note_return(oracle);
	return true;
}

static void count(const struct oracle *oracle, const struct tally *tally, uint64_t *counter,
		  const char *what, uint64_t last)
{
	++*counter;
	if (oracle->is_verbose)
		fprintf(stderr, "%s: %s at %" PRIx64 ", last at %" PRIx64 "\n", tally->name, what,
			oracle->now.pc, last);
}

static bool has_true_registers(const struct oracle *oracle, const struct unspool_cursor *cursor,
			       const struct state *call)
{
	uint64_t checked = oracle->machine->callee_saved | UINT64_C(1) << oracle->machine->sp,
		 value;

	for (unsigned number = 0; number < MOST_REGISTERS; number++) {
		if ((checked >> number & 1) && !unspool_cursor_get(cursor, number, &value) &&
		    value != call->registers[number])
			return false;
	}
	return true;
}

static void check_by_cursor(const struct oracle *oracle, struct tally *tally,
			    const struct unspool_snapshot *snapshot,
			    const struct unspool_stack *stack)
{
	struct unspool_cursor_options options = { sizeof(options), tally->method };
	struct unspool_cursor *cursor;
	enum unspool_stop stop;
	uint32_t depth = 1;

	if (unspool_cursor_create(snapshot, &options, &cursor))
		g_error("out of memory");
	for (; unspool_cursor_step(cursor, &stop); depth++) {
		if (depth == stack->frame_count ||
		    unspool_cursor_address(cursor) != stack->frames[depth]) {
			depth = 0;
			break;
		}
		if (!has_true_registers(oracle, cursor, call_at(oracle, depth)))
			count(oracle, tally,
			      &call_at(oracle, depth)->wrong_registers[tally - oracle->tallies],
			      "a wrong register", stack->frames[depth - 1]);
	}
	if (depth != stack->frame_count || stop != stack->stop)
		count(oracle, tally, &tally->paths_differ, "the walker and the cursor differ",
		      depth);
	unspool_cursor_destroy(cursor);
}

static void check_method(const struct oracle *oracle, struct tally *tally,
			 const struct unspool_snapshot *snapshot)
{
	struct unspool_stack stack;
	uint32_t depth = 1;

	if (unspool_walk(tally->walker, snapshot, 1, &stack))
		g_error("out of memory");
	while (depth < stack.frame_count && depth <= oracle->calls->len &&
	       stack.frames[depth] + 1 == call_at(oracle, depth)->pc)
		depth++;
	if (depth < stack.frame_count ||
	    (stack.stop == UNSPOOL_STOP_WHOLE && depth <= oracle->calls->len)) {
		count(oracle, tally, &tally->wrong, "wrong", stack.frames[depth - 1]);
		return;
	}
	if (stack.stop == UNSPOOL_STOP_WHOLE)
		tally->whole++;
	else
		count(oracle, tally, &tally->cut_short, unspool_stop_text(stack.stop),
		      stack.frames[depth - 1]);
	check_by_cursor(oracle, tally, snapshot, &stack);
}

/* As with perf, the snapshot has nothing below the stack pointer. */
static void check(struct oracle *oracle)
{
	static uint8_t copy[MOST_STACK];
	uint64_t sp = oracle->now.registers[oracle->machine->sp];
	struct unspool_range range = { sp, 0, copy };
	struct unspool_snapshot snapshot = { oracle->space,
					     oracle->now.pc,
					     oracle->now.registers,
					     (UINT64_C(1) << oracle->machine->pc) - 1,
					     &range,
					     1 };

	range.size =
		gdb_remote_read(&oracle->remote, sp, copy, MIN(oracle->stack_top - sp, MOST_STACK));
	for (size_t i = 0; i < G_N_ELEMENTS(oracle->tallies); i++)
		check_method(oracle, &oracle->tallies[i], &snapshot);
	oracle->instructions++;
}

static void map_file(struct oracle *oracle, const char *path)
{
	struct unspool_mapping mapping = { sizeof(mapping) };
	struct unspool_image_options options = { .size = sizeof(options) };

	options.arch = oracle->space ? unspool_space_arch(oracle->space) : NULL;
	if (unspool_image_open_fd(open(path, O_RDONLY), &options, &mapping.image))
		g_error("cannot use %s", path);
	unspool_image_text(mapping.image, &mapping.start, &mapping.end, &mapping.offset);
	if (!oracle->space)
		unspool_space_create(unspool_image_arch(mapping.image), NULL, &oracle->space);
	unspool_space_map(oracle->space, &mapping);
	unspool_image_unref(mapping.image);
}

static const struct machine *machine_for(const struct unspool_arch *arch)
{
	for (size_t i = 0; i < G_N_ELEMENTS(machines); i++) {
		if (unspool_arch_find(machines[i].name) == arch)
			return &machines[i];
	}
	g_error("cannot step %s", unspool_arch_name(arch));
}

static void print_result(const struct oracle *oracle)
{
	printf("{\"instructions\": %" PRIu64, oracle->instructions);
	for (const struct tally *each = oracle->tallies;
	     each < oracle->tallies + G_N_ELEMENTS(oracle->tallies); each++)
		printf(", \"%s\": {\"whole\": %" PRIu64 ", \"short\": %" PRIu64
		       ", \"wrong\": %" PRIu64 ", \"wrong_registers\": %" PRIu64
		       ", \"paths_differ\": %" PRIu64 "}",
		       each->name, each->whole, each->cut_short, each->wrong, each->wrong_registers,
		       each->paths_differ);
	puts("}");
}

int main(int argc, char **argv)
{
	static struct oracle oracle = { .tallies = { { "auto", UNSPOOL_METHOD_AUTO },
						     { "cfi", UNSPOOL_METHOD_CFI },
						     { "prologue", UNSPOOL_METHOD_PROLOGUE } } };
	g_autofree char *emulator = NULL;
	char **files = argv + 1;
	cpu_set_t one_cpu;

	oracle.is_verbose = argc > 1 && strcmp(*files, "-v") == 0;
	files += oracle.is_verbose;
	if (!*files) {
		fputs("usage: step-emulated [-v] PROGRAM [IMAGE]\n", stderr);
		return 2;
	}
	for (char **file = files; *file; file++)
		map_file(&oracle, *file);
	for (size_t i = 0; i < G_N_ELEMENTS(oracle.tallies); i++)
		unspool_walker_create(
			&(struct unspool_walker_options){ sizeof(struct unspool_walker_options),
							  oracle.tallies[i].method },
			&oracle.tallies[i].walker);
	oracle.machine = machine_for(unspool_space_arch(oracle.space));
	cs_open(oracle.machine->arch, oracle.machine->mode, &oracle.capstone);
	oracle.calls = g_array_new(false, false, sizeof(struct state));
	/* Waking the emulator on another CPU costs more than a step. */
	CPU_ZERO(&one_cpu);
	CPU_SET(sched_getcpu(), &one_cpu);
	sched_setaffinity(0, sizeof(one_cpu), &one_cpu);
	emulator = g_strconcat("qemu-", oracle.machine->name, NULL);
	gdb_remote_start(&oracle.remote, emulator, *files);
	read_state(&oracle);
	oracle.stack_top = oracle.now.registers[oracle.machine->sp] + 16;
	do
		check(&oracle);
	while (step(&oracle));
	gdb_remote_end(&oracle.remote);
	print_result(&oracle);
	return 0;
}
