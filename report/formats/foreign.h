/* Recognises files that unspool does not read, so that a message can say what they are. */
#pragma once

#include <stddef.h>

/* Such as "a core file. Use ...", or NULL. `start` has the first bytes, and then a NUL. */
const char *foreign_format(const char *start, size_t size);
