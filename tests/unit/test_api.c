/* tests/cli/promises.bats also builds this with the first release's header, so it uses nothing
 * newer. */
/* The public cursor and the space's accessors, on code and stacks that are written out by hand. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "tests/unit/unit.h"
#include "unwind/unspool.h"

enum { RAX = 0, RBX = 3, RBP = 6, RSP = 7, XMM0 = 17 };

#define CODE 0x10000
#define CALLER (CODE + 0x20)
#define STACK 0x7000
#define INJECTED 0x999

/* A function that pushes rbx and calls, and one that has called it. */
static const uint8_t code[0x40] = {
	0x53, 0xff, 0xd0, 0x5b, 0xc3, [0x20] = 0x55, 0xff, 0xd0, 0x5d, 0xc3
};

struct target {
	uint64_t stack[8];
	uint64_t registers[16];
	unsigned written_register;
	unsigned timed_messages;
	struct unspool_space *space;
	struct unspool_cursor *cursor;
};

static size_t read_memory(void *context, uint64_t address, void *buffer, size_t size)
{
	const struct target *target = context;
	bool is_code = address >= CODE;
	size_t offset = address - (is_code ? CODE : STACK),
	       end = is_code ? sizeof(code) : sizeof(target->stack);

	if (offset >= end)
		return 0;
	size = size < end - offset ? size : end - offset;
	memcpy(buffer, (is_code ? code : (const uint8_t *)target->stack) + offset, size);
	return size;
}

static bool write_memory(void *context, uint64_t address, const void *bytes, size_t size)
{
	return memcpy((char *)((struct target *)context)->stack + (address - STACK), bytes, size);
}

static bool write_register(void *context, unsigned number, const void *bytes, size_t size)
{
	((struct target *)context)->written_register = number;
	return bytes && size;
}

static bool read_register(void *context __attribute__((unused)), unsigned number, void *bytes,
			  size_t size)
{
	return memset(bytes, (int)number, size);
}

static bool find_mapping(void *context __attribute__((unused)), uint64_t address,
			 struct unspool_mapping *ret)
{
	ret->start = CODE;
	ret->end = CODE + sizeof(code);
	return address - CODE < sizeof(code);
}

static bool find_procedure(void *context __attribute__((unused)), uint64_t address,
			   struct unspool_procedure *ret)
{
	ret->start = address < CALLER ? CODE : CALLER;
	ret->end = ret->start + 5;
	ret->name = address < CALLER ? "callee" : "caller";
	return true;
}

static bool is_special_frame(void *context __attribute__((unused)), uint64_t pc)
{
	return pc == INJECTED;
}

static bool leave_special_frame(void *context __attribute__((unused)), uint64_t *pc,
				uint64_t *registers, uint64_t *known)
{
	*pc = CALLER;
	registers[RAX] = 77;
	*known |= 1 << RAX;
	return true;
}

static void log_message(void *context, enum unspool_log_level level, const char *message,
			uint64_t nanoseconds)
{
	((struct target *)context)->timed_messages +=
		level == UNSPOOL_LOG_DEBUG && message[0] && nanoseconds;
}

static void start(struct target *target, const struct unspool_cursor_options *options)
{
	struct unspool_snapshot snapshot = { target->space, CODE + 1, target->registers, 0xffff };

	unspool_cursor_destroy(target->cursor);
	assert_int_equal(unspool_cursor_create(&snapshot, options, &target->cursor), UNSPOOL_OK);
}

static int set_up(void **state)
{
	struct target *target = *state = calloc(1, sizeof(*target));
	struct unspool_space_options options = { sizeof(options),  .context = target,
						 read_memory,	   write_memory,
						 find_mapping,	   find_procedure,
						 is_special_frame, leave_special_frame,
						 log_message,	   UNSPOOL_LOG_DEBUG };

	*target = (struct target){ { 111, CALLER + 3, 222, INJECTED },
				   { [RAX] = 5, [RBP] = 6, [RSP] = STACK } };
	return unspool_space_create(unspool_arch_find("x86_64"), &options, &target->space);
}

static int tear_down(void **state)
{
	struct target *target = *state;

	unspool_cursor_destroy(target->cursor);
	unspool_space_destroy(target->space);
	free(target);
	return 0;
}

static uint64_t get(const struct unspool_cursor *cursor, unsigned number)
{
	uint64_t value = 0;

	assert_int_equal(unspool_cursor_get(cursor, number, &value), UNSPOOL_OK);
	return value;
}

static void registers_are_found_located_and_set(void **state)
{
	struct target *target = *state;
	struct unspool_cursor_options options = { sizeof(options), .read_register = read_register,
						  write_register, target };
	uint8_t wide[UNSPOOL_MAX_REGISTER_SIZE];
	struct unspool_save save;
	uint64_t value;
	size_t size;

	start(target, &options);
	assert_int_equal(get(target->cursor, RAX), 5);
	assert_int_equal(unspool_cursor_get_wide(target->cursor, XMM0, wide, &size), UNSPOOL_OK);
	assert_true(size == 16 && wide[15] == XMM0);
	assert_true(unspool_cursor_step(target->cursor, NULL));
	assert_int_equal(get(target->cursor, RBX), 111);
	assert_int_equal(get(target->cursor, UNSPOOL_REGISTER_SP), STACK + 16);
	assert_int_equal(unspool_cursor_get(target->cursor, RAX, &value),
			 UNSPOOL_ERROR_UNAVAILABLE);
	assert_int_equal(unspool_cursor_get_wide(target->cursor, XMM0, wide, &size),
			 UNSPOOL_ERROR_UNAVAILABLE);
	assert_int_equal(unspool_cursor_where(target->cursor, UNSPOOL_REGISTER_PC, &save),
			 UNSPOOL_OK);
	assert_true(save.kind == UNSPOOL_SAVED_IN_MEMORY && save.where == STACK + 8);
	assert_int_equal(unspool_cursor_set(target->cursor, RBX, 333), UNSPOOL_OK);
	assert_int_equal(target->stack[0], 333);
	assert_int_equal(unspool_cursor_set(target->cursor, RBP, 444), UNSPOOL_OK);
	assert_int_equal(target->written_register, RBP);
	assert_int_equal(unspool_cursor_set(target->cursor, RSP, 0), UNSPOOL_ERROR_UNAVAILABLE);
}

static void the_callers_numbers_are_mapped(void **state)
{
	static const unsigned map[] = { RBP, RBX };
	struct target *target = *state;
	struct unspool_cursor_options options = { sizeof(options), .write_register = write_register,
						  target, map, 2 };
	uint64_t value;

	start(target, &options);
	assert_true(unspool_cursor_step(target->cursor, NULL));
	assert_int_equal(get(target->cursor, 1), 111);
	target->written_register = 9;
	assert_int_equal(unspool_cursor_set(target->cursor, 0, 1), UNSPOOL_OK);
	assert_int_equal(target->written_register, 0);
	assert_int_equal(unspool_cursor_get(target->cursor, 2, &value),
			 UNSPOOL_ERROR_INVALID_ARGUMENT);
	assert_string_equal(unspool_arch_register_name(unspool_arch_find("ppc"), 65), "lr");
	assert_string_equal(unspool_arch_register_name(unspool_arch_find("aarch64"), 72), "v8");
}

static void accessors_name_functions_and_leave_special_frames(void **state)
{
	struct unspool_procedure procedure = { .size = sizeof(procedure) };
	struct target *target = *state;

	start(target, NULL);
	assert_true(unspool_cursor_step(target->cursor, NULL));
	assert_int_equal(unspool_cursor_procedure(target->cursor, &procedure), UNSPOOL_OK);
	assert_string_equal(procedure.name, "caller");
	assert_int_equal(procedure.offset, 3);
	assert_true(unspool_cursor_step(target->cursor, NULL));
	assert_true(unspool_cursor_is_signal_frame(target->cursor));
	assert_true(unspool_cursor_step(target->cursor, NULL));
	assert_int_equal(unspool_cursor_address(target->cursor), CALLER);
	assert_int_equal(get(target->cursor, RAX), 77);
	assert_true(target->timed_messages > 0);
}

static void a_registered_table_goes_first_until_it_is_withdrawn(void **state)
{
	/* A common entry that says cfa=rsp+32 ra=[cfa-8], and an entry for five bytes at CODE. */
	static const uint8_t table[] = { 14,  0,  0,	0, 0,  0, 0, 0, 1,  0, 1, 0x78, 16, 0x0c,
					 RSP, 32, 0x90, 1, 20, 0, 0, 0, 22, 0, 0, 0,	0,  0,
					 1,   0,  0,	0, 0,  0, 5, 0, 0,  0, 0, 0,	0,  0 };
	struct unspool_range range = { 0x5000, sizeof(table), table };
	struct target *target = *state;

	assert_int_equal(unspool_space_add_table(target->space, CODE, CODE + 5, &range),
			 UNSPOOL_OK);
	start(target, NULL);
	assert_true(unspool_cursor_step(target->cursor, NULL));
	assert_int_equal(get(target->cursor, UNSPOOL_REGISTER_PC), INJECTED);
	assert_int_equal(unspool_space_remove_table(target->space, CODE), UNSPOOL_OK);
	start(target, NULL);
	assert_true(unspool_cursor_step(target->cursor, NULL));
	assert_int_equal(get(target->cursor, UNSPOOL_REGISTER_PC), CALLER + 3);
	range.size = 10;
	assert_int_equal(unspool_space_add_table(target->space, CODE, CODE + 5, &range),
			 UNSPOOL_ERROR_MALFORMED);
}

static void added_memory_goes_before_the_accessor(void **state)
{
	static const uint64_t saved = 555;
	struct target *target = *state;

	assert_int_equal(unspool_space_add_memory(target->space,
						  &(struct unspool_range){ STACK, 8, &saved }),
			 UNSPOOL_OK);
	start(target, NULL);
	assert_true(unspool_cursor_step(target->cursor, NULL));
	assert_int_equal(get(target->cursor, RBX), saved);
	assert_int_equal(unspool_space_remove_memory(target->space, STACK), UNSPOOL_OK);
	assert_int_equal(unspool_space_remove_memory(target->space, STACK),
			 UNSPOOL_ERROR_NOT_FOUND);
}

static struct unspool_counters count_after_walks(struct unspool_space *space, int walks)
{
	struct unspool_counters counters = { .size = sizeof(counters) };

	while (walks-- > 0) {
		enum unspool_stop stop;
		uint64_t frames[32];
		size_t count = 32;

		assert_int_equal(unspool_backtrace(space, frames, &count, &stop), UNSPOOL_OK);
		assert_int_equal(stop, UNSPOOL_STOP_WHOLE);
	}
	unspool_space_counters(space, &counters);
	return counters;
}

static void caches_count_flush_and_keep_their_budget(void **state __attribute__((unused)))
{
	struct unspool_space_options options = { .size = sizeof(options) };
	struct unspool_location location = { .size = sizeof(location) };
	struct unspool_counters counters;
	struct unspool_space *space;

	assert_int_equal(unspool_space_create_self(&options, &space), UNSPOOL_OK);
	counters = count_after_walks(space, 10);
	assert_true(counters.hits > counters.misses && counters.profile_bytes > 0 &&
		    !counters.evictions);
	assert_int_equal(unspool_space_locate(space, (uintptr_t)count_after_walks, &location),
			 UNSPOOL_OK);
	unspool_space_flush_image(space, location.image);
	assert_true(count_after_walks(space, 0).profile_bytes < counters.profile_bytes);
	unspool_space_flush(space);
	assert_int_equal(count_after_walks(space, 0).profile_bytes, 0);
	unspool_space_destroy(space);

	options.memory_budget = 300;
	assert_int_equal(unspool_space_create_self(&options, &space), UNSPOOL_OK);
	counters = count_after_walks(space, 2);
	assert_true(counters.evictions > 0 && counters.profile_bytes <= options.memory_budget);
	unspool_space_destroy(space);

	options.caching = UNSPOOL_CACHING_NONE;
	assert_int_equal(unspool_space_create_self(&options, &space), UNSPOOL_OK);
	assert_int_equal(count_after_walks(space, 2).hits, 0);
	unspool_space_destroy(space);
}

static struct {
	struct unspool_space *space;
	struct unspool_procedure handler;
	bool has_vector;
} seen;

/* The kernel's own account of the interrupted frame is the truth. */
static void on_signal(int number __attribute__((unused)), siginfo_t *info __attribute__((unused)),
		      void *interrupted)
{
	uint64_t registers[16] = { 0 };
	struct unspool_snapshot snapshot = { seen.space, 0, registers, 1 << RBP | 1 << RSP };
	uint8_t wide[UNSPOOL_MAX_REGISTER_SIZE];
	struct unspool_cursor *cursor;
	ucontext_t here;
	size_t size;

	getcontext(&here);
	snapshot.pc = (uint64_t)here.uc_mcontext.gregs[REG_RIP];
	registers[RBP] = (uint64_t)here.uc_mcontext.gregs[REG_RBP];
	registers[RSP] = (uint64_t)here.uc_mcontext.gregs[REG_RSP];
	if (unspool_cursor_create(&snapshot, NULL, &cursor) != UNSPOOL_OK)
		return;
	unspool_cursor_procedure(cursor, &seen.handler);
	while (!unspool_cursor_is_signal_frame(cursor) && unspool_cursor_step(cursor, NULL))
		continue;
	seen.has_vector =
		unspool_cursor_step(cursor, NULL) &&
		unspool_cursor_get_wide(cursor, XMM0 + 3, wide, &size) == UNSPOOL_OK &&
		memcmp(wide, &((ucontext_t *)interrupted)->uc_mcontext.fpregs->_xmm[3], size) == 0;
	unspool_cursor_destroy(cursor);
}

static void a_signal_frame_has_the_vector_registers(void **state __attribute__((unused)))
{
	seen.handler.size = sizeof(seen.handler);
	assert_int_equal(unspool_space_create_self(NULL, &seen.space), UNSPOOL_OK);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO },
		  NULL);
	raise(SIGUSR1);
	assert_true(seen.has_vector);
	assert_string_equal(seen.handler.name, "on_signal");
	assert_string_equal(seen.handler.source, ".eh_frame");
	assert_int_equal(seen.handler.start, (uintptr_t)on_signal);
	assert_in_range(seen.handler.prologue_end, seen.handler.start + 1,
			seen.handler.start + seen.handler.offset);
	unspool_space_destroy(seen.space);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(registers_are_found_located_and_set, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(the_callers_numbers_are_mapped, set_up, tear_down),
		cmocka_unit_test_setup_teardown(accessors_name_functions_and_leave_special_frames,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_registered_table_goes_first_until_it_is_withdrawn,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(added_memory_goes_before_the_accessor, set_up,
						tear_down),
		cmocka_unit_test(caches_count_flush_and_keep_their_budget),
		cmocka_unit_test(a_signal_frame_has_the_vector_registers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
