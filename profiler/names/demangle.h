/* Demangles C++ and Rust symbols. */
#pragma once

/* Drops a version suffix such as @GLIBC_2.2.5, but keeps @plt. Free the result with g_free. */
char *demangle(const char *symbol);
