/* Samples the allocations of running processes, with uprobes on their allocators' functions. */
#pragma once

#include "profiler/sources/bpf/bpf_sampler.h"

struct allocators;

/* Probes every allocator that the processes or their descendants have mapped. */
struct allocators *allocators_probe(struct bpf_sampler *bpf, const GArray *pids, GError **error);
/* Only after the sampler has stopped. */
void allocators_free(struct allocators *allocators);
/* What a probed call takes on this machine. */
uint64_t allocators_call_ns(const struct allocators *allocators);
