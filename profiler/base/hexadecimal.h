/* Converts bytes, such as a build id, to and from hexadecimal text. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Free it with g_free. NULL if `size` is 0. */
char *hexadecimal(const uint8_t *bytes, size_t size);
/* Returns the number of bytes decoded, or 0 if `digits` is malformed or needs more than `room`. */
size_t from_hexadecimal(const char *digits, uint8_t *bytes, size_t room);
