#pragma once

/* A symbol as its language writes it (C++, Rust), without its version. Free it with g_free. */
char *demangle(const char *symbol);
