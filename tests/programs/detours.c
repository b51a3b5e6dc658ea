/* Reaches `outer` by a way that no ordinary call describes: detours MODE SECONDS. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "chain.h"
#include "stack_switches.h"

static void *home, *fiber;

/* A function that starts with room for a call, as -fpatchable-function-entry and XRay leave. */
void patchable(void);
__asm__(".text; .p2align 4; .globl patchable; .type patchable, @function\n"
	"patchable: .cfi_startproc; .byte 0x0f, 0x1f, 0x44, 0, 0\n"
	"	ret; .cfi_endproc; .size patchable, . - patchable\n");

static char *new_stack(void)
{
	return (char *)mmap(NULL, OTHER_STACK_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) +
	       OTHER_STACK_SIZE;
}

FRAME void on_second_stack(void)
{
	on_stack(outer, new_stack());
	sink++;
}

FRAME void yielder(void)
{
	for (;;)
		jump_context(&fiber, home);
}

FRAME void resumer(void)
{
	fiber = new_context(yielder, new_stack());
	while (cpu_seconds() < seconds) {
		for (int i = 0; i < 100000; i++)
			jump_context(&home, fiber);
	}
}

__attribute__((force_align_arg_pointer)) FRAME void tracer(void)
{
	outer();
	sink += 2;
}

static void patch(void)
{
	unsigned char *code = (unsigned char *)patchable;
	int32_t distance = (int32_t)((uintptr_t)tracer - (uintptr_t)code - 5);

	if (mprotect(code - (uintptr_t)code % 4096, 4096, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
		abort();
	code[0] = 0xe8;
	memcpy(code + 1, &distance, sizeof(distance));
}

/* Its caller's callers are real, so the zero in place of its return address ends no fiber. */
FRAME void forgetful(void)
{
	static void *volatile kept;
	void *volatile *slot = (void **)__builtin_frame_address(0) + 1;

	kept = *slot;
	*slot = NULL;
	outer();
	*slot = kept;
}

/* It lies far from all other code, so its bytes and its CFI are first read after the touch. */
void far_away(void (*function)(void));

FRAME void after_touch(const char *path)
{
	leaf(100000000);
	usleep(1500000);
	utimensat(AT_FDCWD, path, NULL, 0);
	far_away(outer);
	sink++;
}

__asm__(".text; .rept 4000; .cfi_startproc; .skip 63, 0x90; ret; .cfi_endproc; .endr\n"
	".globl far_away; .type far_away, @function\n"
	"far_away: .cfi_startproc; push %rax; .cfi_def_cfa_offset 16; call *%rdi\n"
	"	pop %rax; .cfi_def_cfa_offset 8; ret; .cfi_endproc; .size far_away, . - far_away\n"
	".rept 4000; .cfi_startproc; .skip 63, 0x90; ret; .cfi_endproc; .endr");

int main(int argc, char **argv)
{
	const char *mode = argv[1];

	seconds = strtod(argv[argc - 1], NULL);
	if (strcmp(mode, "tabled") == 0) {
		on_stack(outer, new_stack());
	} else if (strcmp(mode, "untabled") == 0) {
		on_stack_untabled(outer, new_stack());
	} else if (strcmp(mode, "twice") == 0) {
		on_stack(on_second_stack, new_stack());
	} else if (strcmp(mode, "contexts") == 0) {
		resumer();
	} else if (strcmp(mode, "patched") == 0) {
		patch();
		patchable();
	} else if (strcmp(mode, "zero") == 0) {
		forgetful();
	} else if (strcmp(mode, "touched") == 0) {
		after_touch(argv[0]);
	}
	return (int)(sink * 0);
}
