#include "profiler/bpf/bpf_names.h"

#include "config.h"

#ifdef HAVE_LIBBPF
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <glib.h>
#include <sys/mman.h>

#include "profiler/bpf/shared.h"

static const unsigned char program[] __attribute__((aligned(8))) = {
#include "profiler/bpf/program/names.bpf.o.inc"
};

struct bpf_names {
	struct bpf_object *object;
	/* The program's own memory, where it writes its answer. */
	char *name;
};

struct bpf_names *bpf_names_new(void)
{
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "unspool");
	struct bpf_names *names = g_new0(struct bpf_names, 1);

	if (!g_getenv("UNSPOOL_BPF_LOG"))
		libbpf_set_print(NULL);
	names->object = bpf_object__open_mem(program, sizeof(program), &options);
	names->name = names->object && bpf_object__load(names->object) == 0
			      ? mmap(NULL, KERNEL_NAME_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
				     bpf_object__find_map_fd_by_name(names->object, ".bss"), 0)
			      : MAP_FAILED;
	if (names->name == MAP_FAILED)
		g_clear_pointer(&names, bpf_names_free);
	return names;
}

void bpf_names_free(struct bpf_names *names)
{
	if (names->name != MAP_FAILED)
		munmap(names->name, KERNEL_NAME_SIZE);
	bpf_object__close(names->object);
	g_free(names);
}

const char *bpf_names_find(struct bpf_names *names, uint64_t address, uint64_t *start,
			   uint64_t *size)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));
	char *place;

	/* "NAME+0xOFFSET/0xSIZE", and then a module's name. */
	if (bpf_prog_test_run_opts(bpf_program__fd(bpf_object__next_program(names->object, NULL)),
				   &run) != 0 ||
	    !(place = strstr(names->name, "+0x")))
		return NULL;
	*place = '\0';
	*start = address - strtoull(place + 1, &place, 16);
	*size = strtoull(place + (*place == '/'), NULL, 16);
	return names->name;
}
#endif
