/* Recognises a build of CPython, and finds its layout. */
#pragma once

#include "profiler/runtimes/interpreter.h"

bool python_detect(struct elf_file *file, struct interpreter_build *build);
