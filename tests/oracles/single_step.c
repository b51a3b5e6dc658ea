/*
 * Single-steps a program, unwinds a snapshot at every instruction, and compares the result with a
 * shadow stack. The snapshot is what perf would give: nothing below the stack pointer.
 *
 *   single-step [-v] [-n INSTRUCTIONS] COMMAND...
 *
 * Prints one JSON object. It follows the first thread only.
 */
#include <capstone.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "profiler/processes/processes.h"
#include "profiler/target/describe.h"
#include "tests/oracles/direct_walk.h"
#include "tests/oracles/shadow_stack.h"

#define MAX_STACK ((size_t)1 << 20)
#define METHODS 3
#define MAX_DOUBTS 100000
/* Marks a doubt, in place of its stack pointer. */
#define FALSELY_WHOLE 1

/* A stack other than the thread's own must be one aligned block of this size. */
#define OTHER_STACK_SIZE (64 << 10)
#define LARGEST_OWN_STACK (8 << 20)

enum step_kind {
	STEP_OTHER,
	STEP_CALL,
	/* Into a retpoline in the same function. It is a call once that jumps to its target. */
	STEP_INLINE_CALL,
	STEP_TRANSFER,
	STEP_SYSCALL,
};

struct method_tally {
	const char *name;
	/* NULL for the direct walk. */
	struct unspool_walker *walker;
	/* The same method, by the cursor alone. */
	struct unspool_walker *cursor;
	uint64_t whole_and_true, short_and_true, wrong, paths_differ;
	/* Of the wrong ones, those whose frames are true but which are called whole too soon. */
	uint64_t falsely_whole;
	/* Stacks that will be true if a longjmp or an exception is under way. */
	GPtrArray *doubts;
};

struct oracle {
	pid_t pid;
	bool is_verbose;
	csh capstone;
	/* From a pc to its step_kind plus one. */
	GHashTable *kinds;
	struct binaries *binaries;
	struct processes *processes;
	const struct unspool_space *space;
	GHashTable *reported;
	ShadowStack *shadow;
	/* By the stack that each began on: the shadows of the contexts that are not running. */
	GHashTable *suspended;
	uint64_t context;
	/* The return address of an inline retpoline that is under way, or 0. */
	uint64_t inline_call;
	struct user_regs_struct now;
	uint64_t stack_top;
	uint64_t instructions;
	struct method_tally methods[METHODS];
	uint8_t stack[MAX_STACK];
	uint8_t own_stack[MAX_STACK];
};

static size_t read_target(const struct oracle *oracle, uint64_t address, void *buffer, size_t size)
{
	struct iovec local = { buffer, size }, remote = { (void *)address, size };
	ssize_t copied = process_vm_readv(oracle->pid, &local, 1, &remote, 1, 0);

	return copied < 0 ? 0 : (size_t)copied;
}

static uint64_t read_word(const struct oracle *oracle, uint64_t address)
{
	uint64_t word = 0;

	read_target(oracle, address, &word, sizeof(word));
	return word;
}

static void load_mappings(struct oracle *oracle)
{
	g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func(event_free);

	describe_process(oracle->pid, events);
	for (guint i = 0; i < events->len; i++) {
		struct event *event = events->pdata[i];

		if (event->kind == EVENT_MAPPING)
			event->mapping.binary = binaries_open(oracle->binaries, event);
		processes_apply(oracle->processes, event);
		oracle->space = processes_thread(oracle->processes, event)->process->space;
	}
	g_hash_table_remove_all(oracle->kinds);
}

/* The call at the start of a retpoline or a return thunk: speculation is trapped after it. */
static bool is_thunk_call(const struct oracle *oracle, uint64_t pc)
{
	uint8_t code[8];

	return read_target(oracle, pc, code, sizeof(code)) == sizeof(code) && code[0] == 0xe8 &&
	       memcmp(code + 5, "\xf3\x90\x0f", 3) == 0;
}

static enum step_kind kind_of_call(const struct oracle *oracle, const cs_insn *call)
{
	uint64_t target = strtoull(call->op_str, NULL, 16);

	if (is_thunk_call(oracle, call->address))
		return STEP_OTHER;
	return call->address - target < 20 && is_thunk_call(oracle, target) ? STEP_INLINE_CALL
									    : STEP_CALL;
}

/* By capstone itself, so that the truth owes nothing to the unwinder's decoder. */
static enum step_kind kind_of_step(struct oracle *oracle, uint64_t pc)
{
	guint known = GPOINTER_TO_UINT(g_hash_table_lookup(oracle->kinds, (void *)pc));
	enum step_kind kind = STEP_OTHER;
	uint8_t code[16];
	cs_insn *decoded;

	if (known)
		return known - 1;
	if (cs_disasm(oracle->capstone, code, read_target(oracle, pc, code, sizeof(code)), pc, 1,
		      &decoded)) {
		if (decoded->id == X86_INS_CALL)
			kind = kind_of_call(oracle, decoded);
		else if (decoded->id == X86_INS_RET || decoded->id == X86_INS_JMP)
			kind = STEP_TRANSFER;
		else if (decoded->id == X86_INS_SYSCALL)
			kind = STEP_SYSCALL;
		cs_free(decoded, 1);
	}
	g_hash_table_insert(oracle->kinds, (void *)pc, GUINT_TO_POINTER(kind + 1));
	return kind;
}

static void print_address(const struct oracle *oracle, uint64_t address)
{
	struct unspool_location location = { .size = sizeof(location) };

	if (unspool_space_locate(oracle->space, address, &location) == UNSPOOL_OK)
		fprintf(stderr, "%s+0x%" PRIx64 "\n", ((const struct binary *)location.tag)->path,
			location.address);
	else
		fprintf(stderr, "0x%" PRIx64 "\n", address);
}

static void print_stack(const struct oracle *oracle, const struct unspool_stack *stack)
{
	for (uint32_t i = 1; i < stack->frame_count; i++) {
		fputs("\tfrom ", stderr);
		print_address(oracle, stack->frames[i]);
	}
}

/* Each fault once. Returns whether it printed. */
static bool report(struct oracle *oracle, const struct method_tally *method, const char *what,
		   uint64_t pc)
{
	if (!oracle->is_verbose ||
	    !g_hash_table_add(oracle->reported,
			      g_strdup_printf("%s %s %" PRIx64, method->name, what, pc)))
		return false;
	fprintf(stderr, "%s: %s at ", method->name, what);
	print_address(oracle, pc);
	return true;
}

/* Counts the stack if it is true of the shadow stack's first `depth` frames. */
static bool count_if_true(struct oracle *oracle, struct method_tally *method,
			  const struct unspool_stack *stack, size_t depth)
{
	size_t callers = stack->frame_count - 1;

	if (shadow_matching(oracle->shadow, depth, stack->frames + 1, callers) != callers ||
	    (stack->stop == UNSPOOL_STOP_WHOLE && callers != depth))
		return false;
	if (stack->stop == UNSPOOL_STOP_WHOLE) {
		method->whole_and_true++;
	} else {
		method->short_and_true++;
		report(oracle, method, unspool_stop_text(stack->stop), stack->frames[callers]);
	}
	return true;
}

static void free_doubt(gpointer stack)
{
	g_free((void *)((struct unspool_stack *)stack)->frames);
	g_free(stack);
}

/*
 * `depth` is that of the frame that a longjmp or an exception has just reached, or 0. On the way
 * there, the stack after is as true as the stack before. Its top is the frame that is reached.
 */
static void settle_doubts(struct oracle *oracle, size_t depth)
{
	for (struct method_tally *method = oracle->methods; method < oracle->methods + METHODS;
	     method++) {
		for (guint i = 0; i < method->doubts->len; i++) {
			struct unspool_stack *doubt = method->doubts->pdata[i], after = *doubt;

			after.frames++;
			after.frame_count--;
			if (depth && after.frame_count &&
			    after.frames[0] + 1 - oracle->now.rip <= 1 &&
			    count_if_true(oracle, method, &after, depth - 1))
				continue;
			method->wrong++;
			method->falsely_whole += doubt->outer_sp == FALSELY_WHOLE;
			if (report(oracle, method, "wrong", doubt->frames[0]))
				print_stack(oracle, doubt);
		}
		g_ptr_array_set_size(method->doubts, 0);
	}
}

static void check_method(struct oracle *oracle, struct method_tally *method,
			 const struct unspool_snapshot *snapshot)
{
	struct unspool_stack stack, by_cursor;

	if (!method->walker)
		stack = by_cursor = direct_walk(snapshot);
	else if (unspool_walk(method->walker, snapshot, 1, &stack) ||
		 unspool_walk(method->cursor, snapshot, 1, &by_cursor))
		g_error("out of memory");
	if (stack.stop != by_cursor.stop || stack.frame_count != by_cursor.frame_count ||
	    memcmp(stack.frames, by_cursor.frames, stack.frame_count * sizeof(uint64_t)) != 0) {
		method->paths_differ++;
		report(oracle, method, "the cached walk and the cursor differ", snapshot->pc);
	}
	if (count_if_true(oracle, method, &stack, oracle->shadow->len))
		return;
	stack.outer_sp = shadow_matching(oracle->shadow, oracle->shadow->len, stack.frames + 1,
					 stack.frame_count - 1) == stack.frame_count - 1
				 ? FALSELY_WHOLE
				 : 0;
	stack.frames = g_memdup2(stack.frames, stack.frame_count * sizeof(uint64_t));
	g_ptr_array_add(method->doubts, g_memdup2(&stack, sizeof(stack)));
	if (method->doubts->len == MAX_DOUBTS)
		settle_doubts(oracle, 0);
}

/* 0 for the thread's own stack. */
static uint64_t stack_of(const struct oracle *oracle, uint64_t sp)
{
	return oracle->stack_top - sp < LARGEST_OWN_STACK ? 0 : sp - sp % OTHER_STACK_SIZE;
}

/* The innermost frame's stack pointer on that stack, or 0 if the running context has none there. */
static uint64_t innermost_on(const struct oracle *oracle, uint64_t stack)
{
	for (guint i = oracle->shadow->len; i-- > 0;) {
		uint64_t sp = g_array_index(oracle->shadow, struct shadow_frame, i).sp;

		if (stack_of(oracle, sp) == stack)
			return sp;
	}
	return 0;
}

static void check(struct oracle *oracle)
{
	const struct user_regs_struct *now = &oracle->now;
	const uint64_t registers[] = { now->rax, now->rdx, now->rcx, now->rbx, now->rsi, now->rdi,
				       now->rbp, now->rsp, now->r8,  now->r9,  now->r10, now->r11,
				       now->r12, now->r13, now->r14, now->r15 };
	uint64_t stack = stack_of(oracle, now->rsp),
		 top = stack ? stack + OTHER_STACK_SIZE : oracle->stack_top;
	struct unspool_range ranges[] = { { now->rsp, 0, oracle->stack },
					  { 0, 0, oracle->own_stack } };
	struct unspool_snapshot snapshot = {
		oracle->space, now->rip, registers, 0xffff, ranges, 1
	};

	ranges[0].size =
		read_target(oracle, now->rsp, oracle->stack, MIN(top - now->rsp, MAX_STACK));
	/* BPF gives the thread's own stack too. The function that left it has pushed a little. */
	if (stack && innermost_on(oracle, 0)) {
		ranges[1].address = innermost_on(oracle, 0) - 64;
		ranges[1].size = read_target(oracle, ranges[1].address, oracle->own_stack,
					     MIN(oracle->stack_top - ranges[1].address, MAX_STACK));
		snapshot.range_count++;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(oracle->methods); i++)
		check_method(oracle, &oracle->methods[i], &snapshot);
	oracle->instructions++;
}

static void enter_handler(struct oracle *oracle)
{
	const uint64_t registers = oracle->now.rsp + 8 + offsetof(ucontext_t, uc_mcontext.gregs);

	shadow_push(oracle->shadow, read_word(oracle, registers + REG_RIP * sizeof(greg_t)),
		    read_word(oracle, registers + REG_RSP * sizeof(greg_t)), true);
	shadow_push(oracle->shadow, read_word(oracle, oracle->now.rsp), oracle->now.rsp + 8, false);
}

/* A jump or return to a stack on which the running context has no frame resumes another context. */
static bool switch_context(struct oracle *oracle)
{
	uint64_t sp = oracle->now.rsp, stack = stack_of(oracle, sp), end;
	ShadowStack *resumed;

	if (stack == oracle->context || innermost_on(oracle, stack))
		return false;
	g_hash_table_insert(oracle->suspended, (void *)oracle->context, oracle->shadow);
	resumed = g_hash_table_lookup(oracle->suspended, (void *)stack) ?: shadow_new();
	oracle->shadow = resumed;
	oracle->context = stack;
	if (resumed->len &&
	    g_array_index(resumed, struct shadow_frame, resumed->len - 1).address + 1 ==
		    oracle->now.rip)
		return true;
	/* A new fiber. It returns to the code that ends it, if there is any. */
	g_array_set_size(resumed, 0);
	end = read_word(oracle, sp);
	if (end)
		shadow_push(resumed, end, sp + 8, false);
	return true;
}

/* As when musl's sigsetjmp, which has returned once already, returns again after a longjmp. */
static bool has_returned_as_doubted(const struct oracle *oracle)
{
	const GPtrArray *doubts = oracle->methods[0].doubts;
	const struct unspool_stack *last = doubts->len ? doubts->pdata[doubts->len - 1] : NULL;

	return last && last->frame_count > 1 && last->frames[1] + 1 == oracle->now.rip;
}

static void follow_transfer(struct oracle *oracle)
{
	const struct user_regs_struct *now = &oracle->now;
	bool has_switched = switch_context(oracle);
	guint depth = oracle->shadow->len;

	if (oracle->inline_call) {
		shadow_push(oracle->shadow, oracle->inline_call - 1, now->rsp + 8, false);
		oracle->inline_call = 0;
		return;
	}
	shadow_come_back(oracle->shadow, now->rip, now->rsp);
	if (has_switched || oracle->shadow->len < depth || has_returned_as_doubted(oracle))
		settle_doubts(oracle, oracle->shadow->len + 1);
}

static void follow_step(struct oracle *oracle, enum step_kind kind, uint64_t system_call)
{
	const struct user_regs_struct *now = &oracle->now;

	if (kind == STEP_CALL) {
		shadow_push(oracle->shadow, read_word(oracle, now->rsp) - 1, now->rsp + 8, false);
	} else if (kind == STEP_INLINE_CALL) {
		oracle->inline_call = read_word(oracle, now->rsp);
	} else if (kind == STEP_TRANSFER) {
		follow_transfer(oracle);
	} else if (kind == STEP_SYSCALL && system_call == SYS_rt_sigreturn) {
		shadow_end_signal(oracle->shadow);
	} else if (kind == STEP_SYSCALL &&
		   (system_call == SYS_mmap || system_call == SYS_mprotect) &&
		   (now->rdx & PROT_EXEC)) {
		load_mappings(oracle);
	}
}

/* Runs one instruction, or enters a signal handler. False once the program has ended. */
static bool step(struct oracle *oracle)
{
	enum step_kind kind = kind_of_step(oracle, oracle->now.rip);
	uint64_t system_call = oracle->now.rax;
	int status, signal_number = 0;
	siginfo_t cause;

	for (;;) {
		ptrace(PTRACE_SINGLESTEP, oracle->pid, 0, signal_number);
		if (waitpid(oracle->pid, &status, 0) < 0 || !WIFSTOPPED(status))
			return false;
		if (WSTOPSIG(status) == SIGTRAP)
			break;
		signal_number = WSTOPSIG(status);
	}
	ptrace(PTRACE_GETREGS, oracle->pid, 0, &oracle->now);
	/* The kernel reports the entry to a handler with SIGTRAP as its code. */
	if (signal_number && ptrace(PTRACE_GETSIGINFO, oracle->pid, 0, &cause) == 0 &&
	    cause.si_code == SIGTRAP)
		enter_handler(oracle);
	else
		follow_step(oracle, kind, system_call);
	return true;
}

/* Waking a process on another CPU costs far more than a step. */
static void stay_on_one_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

static void start(struct oracle *oracle, char **command)
{
	int status;

	oracle->pid = fork();
	if (oracle->pid == 0) {
		dup2(STDERR_FILENO, STDOUT_FILENO);
		personality(ADDR_NO_RANDOMIZE);
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execvp(command[0], command);
		_exit(127);
	}
	if (waitpid(oracle->pid, &status, 0) < 0 || !WIFSTOPPED(status))
		g_error("cannot trace %s", command[0]);
	ptrace(PTRACE_SETOPTIONS, oracle->pid, 0, PTRACE_O_EXITKILL);
	ptrace(PTRACE_GETREGS, oracle->pid, 0, &oracle->now);
	oracle->stack_top = oracle->now.rsp + 64;
	load_mappings(oracle);
}

static void init_method(struct method_tally *method, const char *name, enum unspool_method id)
{
	struct unspool_walker_options options = { .size = sizeof(options), .method = id };

	method->name = name;
	method->doubts = g_ptr_array_new_with_free_func(free_doubt);
	unspool_walker_create(&options, &method->walker);
	options.no_rule_cache = true;
	unspool_walker_create(&options, &method->cursor);
}

static void print_result(const struct oracle *oracle)
{
	printf("{\"instructions\": %" PRIu64, oracle->instructions);
	for (const struct method_tally *method = oracle->methods;
	     method < oracle->methods + METHODS; method++)
		printf(", \"%s\": {\"whole\": %" PRIu64 ", \"short\": %" PRIu64
		       ", \"wrong\": %" PRIu64 ", \"falsely_whole\": %" PRIu64
		       ", \"paths_differ\": %" PRIu64 "}",
		       method->name, method->whole_and_true, method->short_and_true, method->wrong,
		       method->falsely_whole, method->paths_differ);
	puts("}");
}

int main(int argc, char **argv)
{
	static struct oracle oracle;
	uint64_t limit = UINT64_MAX;

	for (int option; (option = getopt(argc, argv, "+vn:")) != -1;) {
		if (option == 'v')
			oracle.is_verbose = true;
		else if (option == 'n')
			limit = strtoull(optarg, NULL, 10);
		else
			return 2;
	}
	if (optind == argc || cs_open(CS_ARCH_X86, CS_MODE_64, &oracle.capstone) != CS_ERR_OK) {
		fputs("usage: single-step [-v] [-n INSTRUCTIONS] COMMAND...\n", stderr);
		return 2;
	}
	oracle.kinds = g_hash_table_new(NULL, NULL);
	oracle.reported = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	oracle.binaries = binaries_new(true, NULL);
	oracle.processes = processes_new(true, NULL);
	oracle.shadow = shadow_new();
	oracle.suspended = g_hash_table_new(NULL, NULL);
	init_method(&oracle.methods[0], "auto", UNSPOOL_METHOD_AUTO);
	init_method(&oracle.methods[1], "prologue", UNSPOOL_METHOD_PROLOGUE);
	oracle.methods[2] =
		(struct method_tally){ "direct",
				       .doubts = g_ptr_array_new_with_free_func(free_doubt) };
	stay_on_one_cpu();
	start(&oracle, argv + optind);
	do
		check(&oracle);
	while (oracle.instructions < limit && step(&oracle));
	settle_doubts(&oracle, 0);
	print_result(&oracle);
	return 0;
}
