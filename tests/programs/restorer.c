/* For i386. Spins in a signal handler that returns through a trampoline with no unwind tables. */
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "chain.h"

#define HAS_RESTORER 0x04000000

void restore_plain(void);
void restore_with_info(void);

__asm__(".text\n"
	".type restore_plain, @function\n"
	"restore_plain: pop %eax; mov $119, %eax; int $0x80\n"
	".size restore_plain, . - restore_plain\n"
	".type restore_with_info, @function\n"
	"restore_with_info: mov $173, %eax; int $0x80\n"
	".size restore_with_info, . - restore_with_info\n");

FRAME void handler(int number)
{
	outer();
	sink += number;
}

int main(int argc, char **argv)
{
	int has_info = argc > 1 && strcmp(argv[1], "restore_with_info") == 0;
	/* The C library would put in its own trampoline, so this is the kernel's struct. */
	struct {
		void (*handler)(int number);
		unsigned long flags;
		void (*restorer)(void);
		unsigned long mask[2];
	} action = { handler,
		     HAS_RESTORER | (has_info ? SA_SIGINFO : 0),
		     has_info ? restore_with_info : restore_plain,
		     { 0 } };

	seconds = 0.3;
	syscall(SYS_rt_sigaction, SIGUSR1, &action, NULL, sizeof(action.mask));
	kill(getpid(), SIGUSR1);
	return 0;
}
