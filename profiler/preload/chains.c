/* It runs the same code that the BPF program does. */
#include "profiler/preload/chains.h"

#include <pthread.h>

#include "profiler/preload/snapshot.h"
#include "profiler/runtimes/php/capture.h"
#include "profiler/runtimes/python/capture.h"
#include "profiler/runtimes/ruby/capture.h"

#define USUAL_CHAIN_BYTES (256 << 10)

/* The writer of a lane has its outbox to itself. */
static struct outbox {
	struct chain_copier copier;
	struct draft *draft;
} outboxes[LANE_COUNT];

/* Written once. The child of a fork keeps it. */
static struct chain_plan plan;
static atomic_bool has_plan;

long native_read(void *buffer, __u64 size, const void *address)
{
	return read_safely(buffer, (uintptr_t)address, size) ? 0 : -1;
}

long native_send(void *message, __u64 size, bool may_wake)
{
	struct outbox *outbox = (void *)((char *)message - offsetof(struct outbox, copier.head));

	(void)may_wake;
	return !draft_append(outbox->draft, outbox->copier.bytes,
			     size - sizeof(struct message_head));
}

size_t chain_room(void)
{
	static atomic_flag is_taken;
	const struct plan_slot *slot = &process.ring->plans[process.pid % PLAN_SLOTS];
	uint64_t set_at = slot->set_at;

	/* An older plan is for the program that this process ran before. */
	if (!has_plan && set_at > process.started_at && slot->pid == process.pid &&
	    !atomic_flag_test_and_set(&is_taken)) {
		plan = slot->plan;
		atomic_thread_fence(memory_order_acquire);
		if (slot->set_at == set_at)
			has_plan = true;
		else
			atomic_flag_clear(&is_taken);
	}
	return has_plan ? USUAL_CHAIN_BYTES : 0;
}

bool chain_append(struct draft *draft, uint64_t *root_ret)
{
	static THREAD_LOCAL uint64_t learned, remembered;
	struct chain_copier *copier = &outboxes[draft->lane].copier;

	if (!has_plan)
		return true;
	outboxes[draft->lane].draft = draft;
	copier->plan = plan;
	copier->plan.learned = learned;
	copier->remembered = remembered;
	copier->thread_pointer = (uintptr_t)pthread_self();
	copier->head = (struct message_head){ now_ns(), process.pid, thread_id() };
	copier->root = copier->used = copier->sent = copier->is_lost = 0;
	if (plan.kind == INTERPRETER_PYTHON)
		python_capture(copier);
	else if (plan.kind == INTERPRETER_PHP)
		php_capture(copier);
	else if (plan.kind == INTERPRETER_RUBY)
		ruby_capture(copier);
	send_objects(copier);
	learned = copier->plan.learned;
	remembered = copier->remembered;
	*root_ret = copier->root;
	return !copier->is_lost;
}
