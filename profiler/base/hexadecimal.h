#pragma once

#include <stddef.h>
#include <stdint.h>

/* Free it with g_free. NULL if `size` is 0. */
char *hexadecimal(const uint8_t *bytes, size_t size);
/* Returns how many bytes the digits stand for, or 0 if they are no such thing or do not fit. */
size_t from_hexadecimal(const char *digits, uint8_t *bytes, size_t room);
