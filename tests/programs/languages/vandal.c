/* Overwrites the type of a Python object for a while, with values that lead nowhere or astray. */
#include <stdint.h>

#define TYPE_WORD 1

static __attribute__((noinline)) void while_broken(void)
{
	for (volatile int left = 30000000; left > 0; left--)
		continue;
}

void vandalize(volatile uintptr_t *object)
{
	uintptr_t type = object[TYPE_WORD], values[] = { 0, 1, (uintptr_t)object, UINTPTR_MAX };

	for (unsigned i = 0; i < sizeof(values) / sizeof(*values); i++) {
		object[TYPE_WORD] = values[i];
		while_broken();
		while_broken();
	}
	object[TYPE_WORD] = type;
}
