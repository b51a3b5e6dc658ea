/* Libraries that are mapped straight from an uncompressed archive, such as an APK. */
#pragma once

#include <stdint.h>

/* Where the ELF file begins that holds `offset`. 0 if the whole file is one, or none does. */
uint64_t find_in_archive(int archive, uint64_t offset);
/* That ELF file, as a file of its own, or -1. */
int copy_from_archive(int archive, uint64_t start);
