#include "profiler/names/bpf_names.h"

#include <glib.h>

#include "config.h"

#ifdef HAVE_LIBBPF
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "profiler/names/names.skel.h"

struct bpf_names {
	struct unspool_names *program;
};

struct bpf_names *bpf_names_new(void)
{
	struct bpf_names names;

	if (!g_getenv("UNSPOOL_BPF_LOG"))
		libbpf_set_print(NULL);
	names.program = unspool_names__open_and_load();
	return names.program ? g_memdup2(&names, sizeof(names)) : NULL;
}

void bpf_names_free(struct bpf_names *names)
{
	unspool_names__destroy(names->program);
	g_free(names);
}

const char *bpf_names_find(struct bpf_names *names, uint64_t address, uint64_t *start,
			   uint64_t *size)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));
	char *answer = names->program->bss->name, *place;

	/* "NAME+0xOFFSET/0xSIZE", and then a module's name. */
	if (bpf_prog_test_run_opts(bpf_program__fd(names->program->progs.name_function), &run) !=
		    0 ||
	    !(place = strstr(answer, "+0x")))
		return NULL;
	*place = '\0';
	*start = address - strtoull(place + 1, &place, 16);
	*size = strtoull(place + (*place == '/'), NULL, 16);
	return answer;
}
#else
#pragma GCC diagnostic ignored "-Wunused-parameter"

struct bpf_names *bpf_names_new(void)
{
	return NULL;
}

void bpf_names_free(struct bpf_names *names)
{
	g_assert_not_reached();
}

const char *bpf_names_find(struct bpf_names *names, uint64_t address, uint64_t *start,
			   uint64_t *size)
{
	g_assert_not_reached();
}

#endif
