#include <spawn.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "profiler/target/proc.h"
#include "tests/unit/unit.h"

#define CHILDREN 1000

/* The child to watch: 0 before the first, and -1 after the last. */
static atomic_int watched;

static gpointer count_wrong_parents(gpointer wrong)
{
	for (int child; (child = watched) >= 0;) {
		uint64_t parent;

		if (child && stat_fields(child, 0, STAT_PARENT, 1, &parent))
			*(int *)wrong += parent != (uint64_t)getpid();
	}
	return NULL;
}

UNIT_TEST(a_process_that_is_being_reaped_has_its_parent_or_is_gone)
{
	int wrong = 0;
	GThread *reader = g_thread_new("reader", count_wrong_parents, &wrong);

	for (int i = 0; i < CHILDREN; i++) {
		char *const command[] = { "/bin/true", NULL };
		int child;

		/* Not fork, which is slow to copy AddressSanitizer's shadow memory. */
		assert_int_equal(posix_spawn(&child, *command, NULL, NULL, command, environ), 0);
		watched = child;
		assert_int_equal(waitpid(child, NULL, 0), child);
	}
	watched = -1;
	g_thread_join(reader);
	assert_int_equal(wrong, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		a_process_that_is_being_reaped_has_its_parent_or_is_gone) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
