/* What a thread waits for, judged by the names of the functions that it is blocked in. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define UNKNOWN_CAUSE SIZE_MAX

/* Returns the better of `cause` and the one that the function's name suggests. */
size_t wait_cause_refine(size_t cause, const char *function);
/* Such as "lock" or "I/O". */
const char *wait_cause_name(size_t cause);
