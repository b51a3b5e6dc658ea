/* Stands in for the loaders in a build without BPF, where nothing is ever loaded. */
#include "config.h"
#include "profiler/bpf/bpf_names.h"
#include "profiler/bpf/bpf_sampler.h"
#include "profiler/error.h"

#ifndef HAVE_LIBBPF
#pragma GCC diagnostic ignored "-Wunused-parameter"

struct bpf_sampler *bpf_sampler_new(const struct sampling *sampling,
				    const struct perf_event_attr *attr, const GArray *cpus,
				    GError **error)
{
	fail(error, "it was left out of this build. On x86-64, install libbpf-dev and clang, and "
		    "build again");
	return NULL;
}

void bpf_sampler_free(struct bpf_sampler *bpf)
{
	g_assert_not_reached();
}

bool bpf_sampler_track(struct bpf_sampler *bpf)
{
	g_assert_not_reached();
}

bool bpf_sampler_follow(struct bpf_sampler *bpf, int pid, int tid, bool is_sampled, GError **error)
{
	g_assert_not_reached();
}

bool bpf_sampler_follow_cpus(struct bpf_sampler *bpf, int cgroup, GError **error)
{
	g_assert_not_reached();
}

void bpf_sampler_stop(struct bpf_sampler *bpf)
{
	g_assert_not_reached();
}

int bpf_sampler_fd(const struct bpf_sampler *bpf)
{
	g_assert_not_reached();
}

bool bpf_sampler_read(struct bpf_sampler *bpf, void (*take)(void *context, struct event *event),
		      void *context)
{
	g_assert_not_reached();
}

void bpf_sampler_set_reach(struct bpf_sampler *bpf, uint32_t pid, uint32_t bytes)
{
	g_assert_not_reached();
}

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

GArray *bpf_sampler_new_waiters(struct bpf_sampler *bpf, uint64_t time)
{
	g_assert_not_reached();
}

void bpf_sampler_add_totals(const struct bpf_sampler *bpf, struct sampler_totals *totals)
{
	g_assert_not_reached();
}
#endif
