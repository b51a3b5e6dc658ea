/* Symbolizes a kernel address with "%pS". It is never attached, but run by BPF_PROG_TEST_RUN. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "profiler/bpf/shared.h"

char program_license[] SEC("license") = "Dual MIT/GPL";
char name[KERNEL_NAME_SIZE];

SEC("raw_tp")
int name_function(__u64 *arguments)
{
	static const char format[] = "%pS";
	__u64 address = arguments[0];

	bpf_snprintf(name, sizeof(name), format, &address, sizeof(address));
	return 0;
}
