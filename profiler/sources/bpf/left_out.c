/* Stubs for a build without libbpf. bpf_sampler_new always fails, so the rest are unreachable. */
#include "config.h"
#include "profiler/base/error.h"
#include "profiler/sources/bpf/bpf_sampler.h"

#ifndef HAVE_LIBBPF
#pragma GCC diagnostic ignored "-Wunused-parameter"

struct bpf_sampler *bpf_sampler_new(const struct sampling *sampling,
				    const struct perf_event_spec *const events[MAX_SAMPLED_EVENTS],
				    const struct cpus *cpus, GError **error)
{
	fail(error, "it was left out of this build. Install libbpf-dev, clang and bpftool, and "
		    "build again");
	return NULL;
}

void bpf_sampler_free(struct bpf_sampler *bpf)
{
	g_assert_not_reached();
}

void bpf_sampler_hook_allocator(struct bpf_sampler *bpf, uint64_t tracepoint, unsigned call)
{
	g_assert_not_reached();
}

uint64_t bpf_sampler_run_probed(struct bpf_sampler *bpf, uint64_t (*function)(void))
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

bool bpf_sampler_follow_cpus(struct bpf_sampler *bpf, const struct cpus *cpus, int cgroup,
			     GError **error)
{
	g_assert_not_reached();
}

void bpf_sampler_detach(struct bpf_sampler *bpf)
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

void bpf_sampler_set_plan(struct bpf_sampler *bpf, uint32_t pid, const struct copy_plan *plan)
{
	g_assert_not_reached();
}

void bpf_sampler_set_chain_plan(struct bpf_sampler *bpf, uint32_t pid,
				const struct chain_plan *plan)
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
