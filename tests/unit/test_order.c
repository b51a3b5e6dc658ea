#include "profiler/events/order.h"
#include "tests/unit/unit.h"

static void note(void *released, struct event *event)
{
	g_string_append_c(released, (char)event->pid);
	event_free(event);
}

static void add(struct order *order, uint64_t time, char name)
{
	struct event *event = event_new(EVENT_FORK, 0);

	event->time = time;
	event->pid = (uint32_t)name;
	order_add(order, event);
}

UNIT_TEST(an_event_may_come_a_round_late)
{
	g_autoptr(GString) released = g_string_new(NULL);
	struct order order;

	order_init(&order, note, released);
	add(&order, 20, 'b');
	add(&order, 20, 'c');
	order_end_round(&order);
	assert_string_equal(released->str, "");
	add(&order, 30, 'd');
	add(&order, 10, 'a');
	order_end_round(&order);
	assert_string_equal(released->str, "abc");
	order_release_all(&order);
	assert_string_equal(released->str, "abcd");
	order_clear(&order);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(an_event_may_come_a_round_late) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
