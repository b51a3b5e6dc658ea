/* What the BPF program copies of a process beside a thread's own stack. The walks decide it. */
#pragma once

#include <linux/types.h>

#define MAX_EXTRA_STACKS 8
/* Copied from the top of a thread's own stack while it runs on another, which may lead back there.
 */
#define HOME_STACK_SIZE (32 << 10)
/*
 * What is copied at first of a stack whose top is not known. All of --stack-size, from a fiber in a
 * large heap, would fill the ring before the first walk could say that less will do.
 */
#define FIRST_GUESS (128 << 10)

/* Memory that one thread's stack has gone on in. */
struct extra_stack {
	__u64 start;
	/* 0 if the entry is not in use. */
	__u32 size;
	__u32 tid;
};

/* A zeroed plan is the default. */
struct copy_plan {
	/* How much to copy of a stack whose top is not known, such as a fiber's. 0 for
	 * FIRST_GUESS. */
	__u32 unknown_size;
	__u32 skips_home;
	struct extra_stack extras[MAX_EXTRA_STACKS];
};
