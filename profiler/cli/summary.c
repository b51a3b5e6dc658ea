#include "profiler/cli/summary.h"

#include <inttypes.h>
#include <jansson.h>
#include <sys/resource.h>

#include "profiler/cli/output_file.h"

/* A smaller gap between CPU time and sampled time is noise, and is not reported. */
#define NOTABLE_SHARE 0.05
#define NOTABLE_SECONDS 0.03

static double own_cpu_seconds(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
	       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

static json_int_t own_peak_memory(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return (json_int_t)usage.ru_maxrss * 1024;
}

static void print_reasons(const struct pipeline_counts *counts)
{
	g_autoptr(GString) reasons = g_string_new(NULL);
	struct pipeline_counts left = *counts;

	left.by_stop[UNSPOOL_STOP_WHOLE] = 0;
	for (;;) {
		unsigned commonest = UNSPOOL_STOP_WHOLE;

		for (unsigned stop = 0; stop < STOP_COUNT; stop++) {
			if (left.by_stop[stop] > left.by_stop[commonest])
				commonest = stop;
		}
		if (commonest == UNSPOOL_STOP_WHOLE)
			break;
		g_string_append_printf(reasons, "%s%" PRIu64 " %s", reasons->len ? ", " : "",
				       left.by_stop[commonest], stop_text(commonest));
		left.by_stop[commonest] = 0;
	}
	if (reasons->len)
		say("incomplete: %s", reasons->str);
}

void summary_add(struct summary *summary, const struct pipeline_counts *counts,
		 const struct profile *profile)
{
	summary->counts.samples += counts->samples;
	summary->counts.stitched += counts->stitched;
	for (unsigned stop = 0; stop < STOP_COUNT; stop++)
		summary->counts.by_stop[stop] += counts->by_stop[stop];
	summary->duration_ns += profile->duration_ns;
	summary->totals.lost_samples += profile->lost;
}

static unsigned stop_of(const struct profile *profile, uint32_t id)
{
	const struct profile_location *location = profile_location(profile, id);

	for (unsigned stop = UNSPOOL_STOP_WHOLE + 1;
	     location->kind == LOCATION_REMARK && location->line_count && stop < STOP_COUNT;
	     stop++) {
		if (strstr(profile_line(profile, location->first_line)->function, stop_text(stop)))
			return stop;
	}
	return UNSPOOL_STOP_WHOLE;
}

struct summary summary_of_profile(const struct profile *profile)
{
	struct summary summary = { .counts.samples = profile->total_weight,
				   .event = profile->event,
				   .capture = "file",
				   .duration_ns = profile->duration_ns,
				   .totals.lost_samples = profile->lost,
				   .totals.lost_frees = profile->lost_releases };
	g_autofree uint8_t *stops = g_new0(uint8_t, profile->stacks->len);

	for (guint id = EMPTY_STACK + 1; id < profile->stacks->len; id++) {
		const struct profile_stack *stack = profile_stack(profile, id);

		stops[id] = stops[stack->callers] ?: stop_of(profile, stack->location);
	}
	for (guint i = 0; i < profile->totals->len; i++) {
		const struct profile_total *total = profile_total(profile, i);

		if (profile_shows(profile, total->value))
			summary.counts.by_stop[stops[total->stack]] += total->weight;
	}
	return summary;
}

struct summary summary_of_recording(const struct recording *recording,
				    const struct pipeline_counts *counts,
				    const struct profile *profile)
{
	const struct sampler *sampler = recording->sampler;

	return (struct summary){
		.counts = *counts,
		.event = profile->event,
		.capture = sampler->preload ? "preload"
			   : sampler->bpf   ? "bpf"
					    : "perf",
		.alloc_interval = sampler->sampling.alloc_interval,
		.duration_ns = recording->stop_time - recording->start_time,
		.totals = recording->totals,
		.period_ns = sampler->sampling.counts_running ? profile->period_ns : 0,
		.cpu = recording->cpu_used,
		.stolen_ns = recording->stolen_ns,
		.kernel_is_hidden = sampler->attributes.kernel_is_hidden,
		.why_not_bpf = sampler->why_not_bpf,
		.pause_was_refused = sampler->pauser && pauser_was_refused(sampler->pauser),
	};
}

/*
 * /proc loses the CPU time of a process once something outside the target has reaped it. If most of
 * the time is missing there, the count of the clock event is used.
 */
static double target_cpu_seconds(const struct summary *summary)
{
	uint64_t accounted = summary->cpu.user_ns + summary->cpu.system_ns;

	return (double)(accounted > summary->totals.clock_ns / 2 ? accounted
								 : summary->totals.clock_ns) /
	       1e9;
}

static double sampled_seconds(const struct summary *summary, uint64_t samples)
{
	return (double)samples * (double)summary->period_ns / 1e9;
}

/* Explains the CPU time that the samples do not account for. */
static void print_unsampled_time(const struct summary *summary)
{
	double used = target_cpu_seconds(summary),
	       seen = sampled_seconds(summary, summary->counts.running);
	double hidden = summary->kernel_is_hidden ? (double)summary->cpu.system_ns / 1e9 : 0;
	double lost = sampled_seconds(summary, summary->totals.lost_samples +
						       summary->totals.skipped_samples),
	       rest = used - seen - hidden - lost;

	if (summary->period_ns && used > seen * (1 + NOTABLE_SHARE) + NOTABLE_SECONDS)
		say("the samples stand for %.2f s of the %.2f s of CPU time that the target used",
		    seen, used);
	if (used > 0 && seen > used * (1 + NOTABLE_SHARE) + NOTABLE_SECONDS &&
	    (double)summary->stolen_ns / 1e9 > (seen - used) / 2)
		say("the samples stand for %.2f s, and the target was charged %.2f s: the sampling "
		    "timer "
		    "ran on while the hypervisor held this machine's CPUs, for %.2f s in all",
		    seen, used, (double)summary->stolen_ns / 1e9);
	if (summary->kernel_is_hidden)
		say("time in the kernel (%.2f s) was not sampled: that takes root, or "
		    "kernel.perf_event_paranoid=1",
		    hidden);
	if (summary->totals.skipped_samples)
		say("the kernel skipped %" PRIu64
		    " samples, though there was room for them. A busy virtual machine and a high "
		    "-F make it do so",
		    summary->totals.skipped_samples);
	if (summary->totals.throttles)
		say("the kernel throttled sampling %" PRIu64 " times. Lower -F",
		    summary->totals.throttles);
	else if (summary->period_ns && rest > used * NOTABLE_SHARE + NOTABLE_SECONDS &&
		 strcmp(summary->capture, "perf") == 0)
		say("%.2f s went unseen, as time does in threads that run too briefly for their "
		    "own timers to fire. --capture bpf sees them",
		    rest);
	else if (summary->period_ns && rest > used * NOTABLE_SHARE + NOTABLE_SECONDS)
		say("%.2f s went unseen, though no sample was lost. Time is missed when the "
		    "timer's "
		    "interrupt is held up, and in very short bursts of work",
		    rest);
}

static void print_allocations(const struct summary *summary)
{
	const struct sampler_totals *totals = &summary->totals;
	bool is_preloaded = strcmp(summary->capture, "preload") == 0;

	if (!summary->counts.samples && is_preloaded && !totals->preloaded_programs)
		say("no samples: the command did not load the library. It has to be linked "
		    "dynamically with glibc");
	else if (!summary->counts.samples)
		say("no samples: too few calls of malloc were seen for an --alloc-interval of "
		    "%" PRIu64 " bytes%s",
		    summary->alloc_interval,
		    is_preloaded ? ". Any child that is static, setuid or written in Go was not "
				   "seen, nor one that ran as another user or without LD_PRELOAD"
				 : "");
	if (totals->lost_samples)
		say("the totals lack the lost samples. To lose fewer, raise --alloc-interval");
	if (totals->lost_frees)
		say("%" PRIu64
		    " frees were lost, so memory that is shown as in use may have been freed",
		    totals->lost_frees);
	if (totals->foreign_processes)
		say("%" PRIu64
		    " processes were left out, as they have a pid namespace of their own",
		    totals->foreign_processes);
	if (totals->unfollowed_samples)
		say("%" PRIu64 " samples are of the allocator's own operator new, whose result no "
		    "probe can safely see. They count as allocated, but never as in use",
		    totals->unfollowed_samples);
	if (!is_preloaded)
		say("the probes trapped %" PRIu64 " calls, which cost the target about %.2f s of "
		    "CPU. `--alloc -- COMMAND` costs far less",
		    totals->probed_calls, (double)totals->probing_ns / 1e9);
}

void summary_print(const struct summary *summary)
{
	const struct pipeline_counts *counts = &summary->counts;
	bool is_live = summary->totals.ring_bytes;
	bool are_many_cut = counts->by_stop[UNSPOOL_STOP_SNAPSHOT_ENDED] > counts->samples / 100;

	say("%" PRIu64 " samples in %.1f s%s%s, %.2f%% whole stacks, %" PRIu64
	    " lost; the profiler used %.2f s of CPU",
	    counts->samples, (double)summary->duration_ns / 1e9, is_live ? " by " : "",
	    is_live ? summary->capture : "", pipeline_percent_whole(counts),
	    summary->totals.lost_samples, own_cpu_seconds());
	print_reasons(counts);
	if (counts->stitched)
		say("%" PRIu64 " of those were completed by inference, and are marked [stitched]",
		    counts->stitched);
	if (are_many_cut && is_live && strcmp(summary->capture, "perf") != 0)
		say("a larger --stack-size may complete them, unless the program keeps stacks of "
		    "its own");
	else if (are_many_cut && summary->why_not_bpf)
		say("deeper stacks take BPF, which was not used: %s%s", summary->why_not_bpf,
		    counts->stitched ? "" : ". Without it, try --stitch");
	if (summary->pause_was_refused)
		say("some threads could not be paused. That takes root or "
		    "kernel.yama.ptrace_scope=0, and "
		    "no debugger on them");
	if (summary->alloc_interval)
		print_allocations(summary);
	else if (!counts->samples)
		say("no samples: the target was idle, or ended too soon for '%s' to fire",
		    summary->event);
	if (summary->totals.lost_samples && is_live && !summary->alloc_interval)
		say("to lose fewer, lower -F or --stack-size, raise -c, or allow larger buffers "
		    "with `ulimit "
		    "-l`");
	if (summary->totals.lost_tracking)
		say("%" PRIu64
		    " records of mappings and threads were lost, so some stacks are cut short",
		    summary->totals.lost_tracking);
	print_unsampled_time(summary);
}

bool summary_write_json(const struct summary *summary, const char *path, GError **error)
{
	const struct pipeline_counts *counts = &summary->counts;
	g_autofree char *event = g_utf8_make_valid(summary->event, -1);
	json_auto_t *root = NULL;
	json_t *incomplete = json_object();
	struct output_file file;
	bool is_written = false;

	for (unsigned stop = UNSPOOL_STOP_WHOLE + 1; stop < STOP_COUNT; stop++)
		json_object_set_new(incomplete, stop_text(stop),
				    json_integer((json_int_t)counts->by_stop[stop]));
	root = json_pack("{sI sI so sI sI ss ss sf sf sI sI}", "samples",
			 (json_int_t)counts->samples, "whole",
			 (json_int_t)counts->by_stop[UNSPOOL_STOP_WHOLE], "incomplete", incomplete,
			 "lost", (json_int_t)summary->totals.lost_samples, "lost_tracking",
			 (json_int_t)summary->totals.lost_tracking, "capture", summary->capture,
			 "event", event, "duration_seconds", (double)summary->duration_ns / 1e9,
			 "profiler_cpu_seconds", own_cpu_seconds(), "profiler_peak_bytes",
			 own_peak_memory(), "ring_bytes", (json_int_t)summary->totals.ring_bytes);
	json_object_update_new(
		root,
		json_pack("{sI sI sI sI sf sf sf sf}", "stitched", (json_int_t)counts->stitched,
			  "skipped", (json_int_t)summary->totals.skipped_samples, "throttles",
			  (json_int_t)summary->totals.throttles, "sample_bytes",
			  (json_int_t)summary->totals.sample_bytes, "sampled_cpu_seconds",
			  sampled_seconds(summary, counts->running), "target_cpu_seconds",
			  target_cpu_seconds(summary), "target_system_seconds",
			  (double)summary->cpu.system_ns / 1e9, "stolen_seconds",
			  (double)summary->stolen_ns / 1e9));
	json_object_update_new(
		root, json_pack("{sI sI sf}", "lost_frees", (json_int_t)summary->totals.lost_frees,
				"probed_calls", (json_int_t)summary->totals.probed_calls,
				"probe_cpu_seconds", (double)summary->totals.probing_ns / 1e9));
	if (output_file_open(&file, path, error)) {
		json_dumpf(root, file.stream, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
		fputc('\n', file.stream);
		is_written = output_file_publish(&file, error);
	}
	output_file_close(&file);
	return is_written;
}
