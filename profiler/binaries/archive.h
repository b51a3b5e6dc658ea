/* Libraries that are mapped straight from an uncompressed archive, such as an APK. */
#pragma once

#include <stdint.h>

/*
 * The offset of the embedded ELF file that contains `offset`. 0 if there is none, or if `archive`
 * is itself an ELF file.
 */
uint64_t find_in_archive(int archive, uint64_t offset);
/* Copies the ELF file at `start` to a memfd. Returns -1 on failure. */
int copy_from_archive(int archive, uint64_t start);
