/* Fails each of the library's allocations in turn. It may give less, but never anything untrue. */
#include <stdlib.h>
#include <string.h>

#include "tests/unit/unit.h"
#include "unwind/unspool.h"

#define ROOM 32

static long successes_left = -1;

static bool may_allocate(void)
{
	return successes_left-- != 0;
}

/* The linker sends the library's calls here. */
#define WRAP(name, parameters, arguments)                               \
	void *__real_##name parameters;                                 \
	void *__wrap_##name parameters;                                 \
	void *__wrap_##name parameters                                  \
	{                                                               \
		return may_allocate() ? __real_##name arguments : NULL; \
	}
WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(reallocarray, (void *items, size_t count, size_t size), (items, count, size))

struct attempt {
	uint64_t frames[ROOM];
	size_t count;
	enum unspool_stop stop;
	enum unspool_error error;
};

static __attribute__((noinline)) struct attempt walk_with(long successes)
{
	struct attempt attempt = { .count = ROOM };
	struct unspool_function function = { .size = sizeof(function) };
	struct unspool_location location = { .size = sizeof(location) };
	struct unspool_space *space = NULL;

	successes_left = successes;
	attempt.error =
		unspool_space_create_self(NULL, &space)
			?: unspool_backtrace(space, attempt.frames, &attempt.count, &attempt.stop);
	if (!attempt.error && attempt.count &&
	    !unspool_space_locate(space, attempt.frames[0], &location) && location.image)
		unspool_image_function(location.image, location.address, &function);
	unspool_space_destroy(space);
	return attempt;
}

UNIT_TEST(a_failed_allocation_gives_an_error_or_a_true_part)
{
	static struct attempt truth;
	static volatile long successes = -1;

	/* One call site for all, so that the stacks can be compared. */
	for (bool is_last = false; !is_last; successes++) {
		struct attempt attempt = walk_with(successes);

		is_last = successes_left >= 0;
		successes_left = -1;
		if (successes < 0)
			truth = attempt;
		if (attempt.error) {
			assert_int_equal(attempt.error, UNSPOOL_ERROR_NO_MEMORY);
			continue;
		}
		assert_true(attempt.stop == UNSPOOL_STOP_WHOLE ? attempt.count == truth.count
							       : attempt.count <= truth.count);
		assert_memory_equal(attempt.frames, truth.frames, attempt.count * sizeof(uint64_t));
	}
	assert_true(truth.stop == UNSPOOL_STOP_WHOLE && successes > 30);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		a_failed_allocation_gives_an_error_or_a_true_part) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
