/* Joins a live recording to a pipeline. */
#pragma once

#include "profiler/pipeline/pipeline.h"
#include "profiler/sources/bpf/bpf_sampler.h"
#include "profiler/sources/live/recording.h"

static inline void tell_copy_limit(void *bpf, uint32_t pid, uint32_t bytes)
{
	bpf_sampler_set_copy_limit(bpf, pid, bytes);
}

static inline struct pipeline *live_pipeline(const struct recording *recording,
					     struct profile *profile,
					     struct pipeline_options options)
{
	options.is_live = true;
	options.start_time = monotonic_ns();
	options.context = recording->sampler->bpf;
	options.set_copy_limit = options.context ? tell_copy_limit : NULL;
	return pipeline_new(profile, &options);
}
