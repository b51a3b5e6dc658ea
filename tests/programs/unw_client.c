/*
 * A user of libunwind's interface: unw_client local | remote | resume | registered
 * What it prints holds no address, so two libraries can be compared.
 */
#include <libunwind-ptrace.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static const int callee_saved[] = { UNW_X86_64_RBX, UNW_X86_64_RBP, UNW_X86_64_R12,
				    UNW_X86_64_R13, UNW_X86_64_R14, UNW_X86_64_R15 };
static void (*action)(void);

/*
 * `marked` puts 0x5eed00 + N in each callee-saved register, and calls `spoiler`, which saves and
 * overwrites them and calls its argument. `marked` returns how many are wrong afterwards, plus rax.
 */
long marked(void (*callee)(void));
__asm__(".macro function name, base, callee\n"
	".type \\name, @function; \\name: .cfi_startproc\n"
	".set n, 0\n"
	".irp r, rbx, rbp, r12, r13, r14, r15\n"
	"push %\\r; .cfi_adjust_cfa_offset 8; .cfi_rel_offset \\r, 0\n"
	"mov $\\base + n, %\\r; .set n, n + 1\n"
	".endr\n"
	"push %rax; .cfi_adjust_cfa_offset 8\n"
	"call \\callee\n"
	".set n, 0\n"
	".irp r, rbx, rbp, r12, r13, r14, r15\n"
	"cmp $\\base + n, %\\r; je 1f; inc %rax; 1: .set n, n + 1\n"
	".endr\n"
	".irp r, rcx, r15, r14, r13, r12, rbp, rbx\n"
	"pop %\\r; .cfi_adjust_cfa_offset -8\n"
	".endr\n"
	"ret; .cfi_endproc; .size \\name, . - \\name\n"
	".endm\n"
	".pushsection .text\n"
	"function marked, 0x5eed00, spoiler\n"
	"function spoiler, 0xbad00, *%rdi\n"
	".popsection");

/* It pushes two arguments for its call, and returns 7 from its landing pad, where they are gone. */
long with_landing_pad(void (*callee)(void));
extern char landing_pad[];
__asm__(".pushsection .text\n"
	".type with_landing_pad, @function; with_landing_pad: .cfi_startproc\n"
	"push $7; push $1; push $2; .cfi_adjust_cfa_offset 24; .cfi_escape 0x2e, 16\n"
	"call *%rdi; ud2\n"
	"landing_pad: pop %rax; ret\n"
	".cfi_endproc; .size with_landing_pad, . - with_landing_pad\n"
	".popsection");

static bool is_in(unw_cursor_t *cursor, const char *function)
{
	char name[64] = "";

	unw_get_proc_name(cursor, name, sizeof(name), NULL);
	return strcmp(name, function) == 0;
}

static void print_marked(unw_cursor_t cursor)
{
	unw_word_t value, sp;
	unw_proc_info_t procedure;
	unw_save_loc_t save;
	char cut[4];
	int result = unw_get_proc_name(&cursor, cut, sizeof(cut), NULL);

	unw_get_proc_info(&cursor, &procedure);
	unw_get_reg(&cursor, UNW_REG_SP, &sp);
	/* libunwind 1.8 gives another error for a name that is cut. */
	printf("%s %d, starts right %d, %lu bytes\n", cut, result < 0,
	       procedure.start_ip == (uintptr_t)marked, procedure.end_ip - procedure.start_ip);
	for (size_t i = 0; i < sizeof(callee_saved) / sizeof(*callee_saved); i++) {
		unw_get_reg(&cursor, callee_saved[i], &value);
		unw_get_save_loc(&cursor, callee_saved[i], &save);
		printf("%s=%lx kind %d at sp%ld\n", unw_regname(callee_saved[i]), value, save.type,
		       (long)(save.u.addr - sp));
	}
	printf("errors %d %d\n", unw_get_reg(&cursor, 99, &value),
	       unw_set_reg(&cursor, UNW_REG_SP, sp));
}

/* Frames in the C library show only their offset in a page: the two libraries name them apart. */
static void print_stack(unw_cursor_t *cursor)
{
	unw_word_t pc;
	int result;

	do {
		unw_word_t offset = 0;
		char name[64] = "";

		unw_get_reg(cursor, UNW_REG_IP, &pc);
		if (pc - (uintptr_t)marked + 0x10000 < 0x20000)
			unw_get_proc_name(cursor, name, sizeof(name), &offset);
		printf("%03lx %s+%lu %d\n", pc % 4096, name, offset,
		       unw_is_signal_frame(cursor) > 0);
		if (is_in(cursor, "marked"))
			print_marked(*cursor);
	} while ((result = unw_step(cursor)) > 0);
	unw_get_reg(cursor, UNW_REG_IP, &pc);
	printf("ends with %d at %lx\n", result, pc);
}

static void print_own_stack(void)
{
	unw_context_t context;
	unw_cursor_t cursor;
	void *frames[64];
	int count = unw_backtrace(frames, 64);

	for (int i = 0; i < count; i++)
		printf("%03lx ", (uintptr_t)frames[i] % 4096);
	printf("and %d of 2\n", unw_backtrace(frames, 2));
	unw_getcontext(&context);
	unw_init_local(&cursor, &context);
	print_stack(&cursor);
}

static void on_signal(int number __attribute__((unused)))
{
	action();
}

static void through_signal(void)
{
	raise(SIGUSR1);
}

static void resume_in_marked(unw_cursor_t *cursor)
{
	while (!is_in(cursor, "marked") && unw_step(cursor) > 0)
		continue;
	unw_set_reg(cursor, UNW_X86_64_RAX, 100);
	unw_resume(cursor);
}

static void resume_own_thread(void)
{
	unw_context_t context;
	unw_cursor_t cursor;

	unw_getcontext(&context);
	unw_init_local(&cursor, &context);
	resume_in_marked(&cursor);
	abort();
}

static void resume_at_landing_pad(void)
{
	unw_context_t context;
	unw_cursor_t cursor;

	unw_getcontext(&context);
	unw_init_local(&cursor, &context);
	unw_step(&cursor);
	unw_set_reg(&cursor, UNW_REG_IP, (uintptr_t)landing_pad);
	unw_resume(&cursor);
	abort();
}

static void stop(void)
{
	__asm__ volatile("int3");
}

static void trace(void)
{
	unw_addr_space_t space = unw_create_addr_space(&_UPT_accessors, 0);
	pid_t child = fork();
	unw_cursor_t cursor;
	void *tracee;
	int status;

	if (!child) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		_exit((int)marked(stop));
	}
	waitpid(child, &status, 0);
	tracee = _UPT_create(child);
	for (int policy = UNW_CACHE_NONE; policy <= UNW_CACHE_PER_THREAD; policy++) {
		unw_set_caching_policy(space, policy);
		unw_init_remote(&cursor, space, tracee);
		print_stack(&cursor);
		unw_flush_cache(space, 0, 0);
	}
	unw_init_remote(&cursor, space, tracee);
	resume_in_marked(&cursor);
	waitpid(child, &status, 0);
	fprintf(stderr, "resumed with %d\n", WIFEXITED(status) ? WEXITSTATUS(status) : -1);
	_UPT_destroy(tracee);
	unw_destroy_addr_space(space);
}

/* Generated code that never returns, so only its registered table can say how to leave it. */
static void call_registered(void)
{
	static const uint8_t image[] = { /* 0: sub $40, %rsp; call *%rdi; ud2 */
					 0x48, 0x83, 0xec, 40, 0xff, 0xd7, 0x0f, 0x0b,
					 /* 8: a CIE */
					 20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1,
					 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0,
					 /* 32: the FDE */
					 20, 0, 0, 0, 28, 0, 0, 0, 0xd8, 0xff, 0xff, 0xff, 8, 0, 0,
					 0, 0, 0x44, 0x0e, 48, 0, 0, 0, 0,
					 /* 56: the table */
					 0, 0, 0, 0, 32, 0, 0, 0
	};
	void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unw_word_t start = (uintptr_t)memcpy(code, image, sizeof(image));
	unw_dyn_info_t table = { .start_ip = start,
				 .end_ip = start + 8,
				 .format = UNW_INFO_FORMAT_REMOTE_TABLE,
				 .u.rti = { 0, start, 1, start + 56 } };

	_U_dyn_register(&table);
	((void (*)(void (*)(void)))code)(resume_own_thread);
	abort();
}

int main(int argc, char **argv)
{
	const char *mode = argc == 2 ? argv[1] : "";

	signal(SIGUSR1, on_signal);
	if (strcmp(mode, "local") == 0) {
		action = print_own_stack;
		marked(print_own_stack);
		marked(through_signal);
	} else if (strcmp(mode, "remote") == 0) {
		trace();
	} else if (strcmp(mode, "resume") == 0) {
		action = resume_own_thread;
		printf("%ld ", with_landing_pad(resume_at_landing_pad));
		printf("%ld ", marked(resume_own_thread));
		/* The second signal comes only if the first handler was left properly. */
		printf("%ld ", marked(through_signal));
		printf("%ld\n", marked(through_signal));
	} else {
		printf("%ld\n", marked(call_registered));
	}
	return 0;
}
