#include "profiler/bpf/bpf_names.h"

#include "config.h"

#ifdef HAVE_LIBBPF
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <glib.h>

#include "profiler/bpf/shared.h"

static const unsigned char program[] __attribute__((aligned(8))) = {
#include "profiler/bpf/program/names.bpf.o.inc"
};

struct bpf_names {
	struct bpf_object *object;
	char name[KERNEL_NAME_SIZE];
};

struct bpf_names *bpf_names_new(void)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "unspool");
	struct bpf_names *names = g_new(struct bpf_names, 1);

	libbpf_set_print(NULL);
	names->object = bpf_object__open_mem(program, sizeof(program), &options);
	if (!names->object || bpf_object__load(names->object) != 0)
		g_clear_pointer(&names, bpf_names_free);
	return names;
}

void bpf_names_free(struct bpf_names *names)
{
	bpf_object__close(names->object);
	g_free(names);
}

const char *bpf_names_find(struct bpf_names *names, uint64_t address)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));

	if (bpf_prog_test_run_opts(bpf_program__fd(bpf_object__next_program(names->object, NULL)),
				   &run) != 0 ||
	    bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(names->object, ".bss"),
				&(uint32_t){ 0 }, names->name) != 0 ||
	    g_str_has_prefix(names->name, "0x"))
		return NULL;
	/* A module's name follows. */
	names->name[strcspn(names->name, " ")] = '\0';
	return names->name;
}
#endif
