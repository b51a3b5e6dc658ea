/*
 * `unspool doctor`: tries each feature of a recording on this process, and explains each refusal.
 */
#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "profiler/base/error.h"
#include "profiler/base/files.h"
#include "profiler/cli/options.h"
#include "profiler/commands/commands.h"
#include "profiler/names/kernel_symbols.h"
#include "profiler/sources/bpf/bpf_sampler.h"
#include "profiler/sources/perf/perf_names.h"
#include "profiler/sources/perf/tracefs.h"
#include "profiler/target/proc.h"

/* For each CPU, enough for a few dozen of perf's snapshots. */
#define WANTED_LOCKED_KIB 2560

G_GNUC_PRINTF(3, 4) static void report(const char *what, bool is_allowed, const char *cure, ...)
{
	va_list arguments;

	printf("%-4s %s\n", is_allowed ? "yes" : "no", what);
	if (is_allowed)
		return;
	va_start(arguments, cure);
	fputs("       ", stdout);
	vprintf(cure, arguments);
	putchar('\n');
	va_end(arguments);
}

static bool has_capability(unsigned number)
{
	g_autofree char *status = read_proc(getpid(), "status");
	const char *line = strstr(status ?: "", "\nCapEff:");

	return line && strtoull(line + strlen("\nCapEff:"), NULL, 16) >> number & 1;
}

/* Reports on a feature that needs a perf_event_paranoid of `level` or less. */
static void report_perf_access(const char *what, bool is_allowed, long level)
{
	long paranoid = kernel_setting("perf_event_paranoid");

	if (paranoid > level && !has_capability(CAP_PERFMON) && !has_capability(CAP_SYS_ADMIN))
		report(what, is_allowed,
		       "kernel.perf_event_paranoid is %ld. Run as root, or: sudo sysctl "
		       "kernel.perf_event_paranoid=%ld",
		       paranoid, level);
	else if (status_field(getpid(), "Seccomp"))
		report(what, is_allowed,
		       "A seccomp filter blocks perf_event_open. With Docker, add --cap-add "
		       "PERFMON. With systemd, add SystemCallFilter=perf_event_open");
	else if (paranoid > 2)
		report(what, is_allowed,
		       "kernel.perf_event_paranoid is %ld, which CAP_PERFMON does not lift. Add "
		       "CAP_SYS_ADMIN, or: sudo sysctl kernel.perf_event_paranoid=2",
		       paranoid);
	else
		report(what, is_allowed,
		       "The kernel lacks CONFIG_PERF_EVENTS, or a security module or a user "
		       "namespace denies it. Run as the machine's own root");
}

/* Loads the BPF program and puts it on every CPU, but gives it no target. */
static void report_bpf(struct sampling sampling, const struct attributes *attributes)
{
	struct cpus cpus = cpus_online();
	g_autoptr(GError) refusal = NULL;
	struct bpf_sampler *bpf;

	bpf = bpf_sampler_new(&sampling,
			      (const struct perf_event_spec *[MAX_SAMPLED_EVENTS]){
				      &attributes->of[CHANNEL_SAMPLES] },
			      &cpus, &refusal);
	report("BPF capture, for stacks of any depth", bpf,
	       "Without it, perf's snapshots are used: %s", bpf ? "" : refusal->message);
	g_clear_pointer(&bpf, bpf_sampler_free);
}

static void report_tracepoints(void)
{
	g_autoptr(GError) refusal = NULL;
	uint64_t id;

	if (kernel_is_locked_down())
		report("tracepoints, for -e", false,
		       "The kernel is locked down for confidentiality");
	else if (tracepoint_id("sched:sched_switch", &id, &refusal))
		report_perf_access("tracepoints, for -e", perf_event_opens("sched:sched_switch"),
				   1);
	else
		report("tracepoints, for -e", false, "%c%s", g_ascii_toupper(refusal->message[0]),
		       refusal->message + 1);
}

static void report_lock_limit(void)
{
	long wanted = (long)WANTED_LOCKED_KIB * get_nprocs();
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	report("lock enough memory for the sample buffers",
	       has_capability(CAP_IPC_LOCK) || kernel_setting("perf_event_paranoid") < 0 ||
		       limit.rlim_cur / 1024 + (rlim_t)(kernel_setting("perf_event_mlock_kb") *
							get_nprocs()) >=
			       (rlim_t)wanted,
	       "Samples may be lost. Run `ulimit -l %ld`, or: sudo sysctl "
	       "kernel.perf_event_mlock_kb=%d",
	       wanted, WANTED_LOCKED_KIB);
}

static bool run_checks(void)
{
	struct sampling sampling = { (const char *[]){ DEFAULT_EVENT, NULL },
				     .counts_running = true };
	struct kernel_symbols *symbols = kernel_symbols_read();
	bool is_privileged = has_capability(CAP_PERFMON) || has_capability(CAP_SYS_ADMIN);
	long ptrace_scope = kernel_setting("yama/ptrace_scope");
	struct attributes attributes;
	bool can_sample = attributes_choose(&attributes, &sampling, NULL);

	report_perf_access("profile this user's processes", can_sample, 2);
	report_perf_access("sample the kernel, and waiting time (--wall, --off-cpu)",
			   can_sample && !attributes.kernel_is_hidden, 1);
	report_perf_access(
		"profile a cgroup or the whole machine (--cgroup, -a)",
		can_sample && (is_privileged || kernel_setting("perf_event_paranoid") <= 0), 0);
	report("profile other users' processes", can_sample && has_capability(CAP_SYS_PTRACE),
	       "Run as root, or with CAP_PERFMON, CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
	report("read an attached process's memory, for generated code and `stack`",
	       ptrace_scope <= 0 || (ptrace_scope < 3 && has_capability(CAP_SYS_PTRACE)),
	       "kernel.yama.ptrace_scope is %ld. %s", ptrace_scope,
	       ptrace_scope < 3 ? "Run as root, or: sudo sysctl kernel.yama.ptrace_scope=0"
				: "Only a reboot lowers it");
	report_bpf(sampling, &attributes);
	report_lock_limit();
	report("name the kernel's functions", symbols, "/proc/kallsyms hides addresses. %s",
	       kernel_setting("kptr_restrict") >= 2
		       ? "Run as root, after: sudo sysctl kernel.kptr_restrict=1"
		       : "Run as root, or: sudo sysctl kernel.kptr_restrict=0 "
			 "kernel.perf_event_paranoid=1");
	if (can_sample) {
		report_tracepoints();
		report("hardware events, such as -e cycles", perf_event_opens("cycles"),
		       "There is no PMU, as in most virtual machines. The default, cpu-clock, "
		       "needs none");
	}
	attributes_clear(&attributes);
	g_clear_pointer(&symbols, kernel_symbols_free);
	return can_sample;
}

int command_doctor(char **arguments)
{
	struct command_line line = {
		.synopsis = "doctor",
		.summary = "Says what this user may profile here, and what would allow more. It "
			   "fails if nothing can be.",
	};
	g_autoptr(GError) error = NULL;
	g_auto(GStrv) operands = command_line_parse(&line, arguments, &error);

	if (operands && *operands)
		fail_usage(&error, "doctor takes no argument, but got '%s'", *operands);
	if (error)
		return exit_with(error, EXIT_FAILURE);
	return run_checks() ? EXIT_SUCCESS : EXIT_FAILURE;
}
