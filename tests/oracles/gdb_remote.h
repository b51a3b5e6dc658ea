/* A program that runs under qemu-user, driven through its gdb stub. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct gdb_remote {
	GPid pid;
	int socket;
	GString *reply;
};

/* It is stopped before its first instruction. */
void gdb_remote_start(struct gdb_remote *remote, const char *emulator, const char *program);
/* False once the program has ended. */
bool gdb_remote_step(struct gdb_remote *remote);
bool gdb_remote_run_to(struct gdb_remote *remote, uint64_t address);
/* Both return how many bytes they read. The registers are in gdb's order. */
size_t gdb_remote_registers(struct gdb_remote *remote, uint8_t *buffer, size_t size);
size_t gdb_remote_read(struct gdb_remote *remote, uint64_t address, uint8_t *buffer, size_t size);
void gdb_remote_end(struct gdb_remote *remote);
