/* Joins a live recording to a pipeline. */
#pragma once

#include "profiler/pipeline/pipeline.h"
#include "profiler/sources/bpf/bpf_sampler.h"
#include "profiler/sources/live/recording.h"

static inline void send_plan(void *bpf, uint32_t pid, const struct copy_plan *plan)
{
	bpf_sampler_set_plan(bpf, pid, plan);
}

static inline struct pipeline *live_pipeline(const struct recording *recording,
					     struct profile *profile,
					     struct pipeline_options options)
{
	options.is_live = true;
	options.start_time = monotonic_ns();
	options.context = recording->sampler->bpf;
	options.set_plan = options.context ? send_plan : NULL;
	options.stack_size = recording->options.sampling.stack_size ?: DEFAULT_BPF_STACK_SIZE;
	return pipeline_new(profile, &options);
}
