/* Names the methods that are written in C. They have only an ID in Ruby's table of symbols. */
#pragma once

#include "profiler/runtimes/interpreter.h"

/* NULL if it cannot be read. A method's ID is never freed, so it may be read at any time. */
const char *ruby_symbol_name(const struct chain_reading *reading, uint64_t id);
