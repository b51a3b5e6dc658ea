/* Joins a live recording to a pipeline. */
#pragma once

#include "profiler/pipeline/pipeline.h"
#include "profiler/sources/bpf/bpf_sampler.h"
#include "profiler/sources/live/recording.h"

static inline void send_plan(void *sampler, uint32_t pid, const struct copy_plan *plan)
{
	bpf_sampler_set_plan(((struct sampler *)sampler)->bpf, pid, plan);
}

static inline void send_chain_plan(void *sampler, uint32_t pid, const struct chain_plan *plan)
{
	sampler_set_chain_plan(sampler, pid, plan);
}

static inline struct pipeline *live_pipeline(const struct recording *recording,
					     struct profile *profile,
					     struct pipeline_options options)
{
	options.is_live = true;
	options.start_time = monotonic_ns();
	options.context = recording->sampler;
	options.set_plan = recording->sampler->bpf ? send_plan : NULL;
	if (sampler_copies_chains(recording->sampler))
		options.set_chain_plan = send_chain_plan;
	else if (recording->sampler->why_not_bpf)
		options.chain_advice = "give --pause, which stops the thread for each sample, or "
				       "use BPF: `unspool doctor` says how";
	else
		options.chain_advice = "give --capture bpf, or else --pause, which stops the "
				       "thread for each sample";
	options.stack_size = recording->options.sampling.stack_size ?: DEFAULT_BPF_STACK_SIZE;
	return pipeline_new(profile, &options);
}
