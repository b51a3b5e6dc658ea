#include "profiler/target/blocked.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "profiler/base/clock.h"
#include "profiler/base/files.h"
#include "profiler/events/sampling.h"
#include "profiler/target/describe.h"
#include "profiler/target/proc.h"

/* A thread's control block is aligned to this, and has its robust futex list near its start. */
#define TCB_ALIGNMENT 64
#define TCB_SEARCH_SIZE 1024

/* /proc/TID/syscall holds "NUMBER ARGUMENTS... SP PC", "-1 SP PC" or "running". */
static bool parse_sp_and_pc(const char *line, uint64_t *sp_ret, uint64_t *pc_ret)
{
	g_auto(GStrv) words = g_strsplit(line ?: "", " ", -1);
	guint count = g_strv_length(words);

	if (count < 3)
		return false;
	*sp_ret = strtoull(words[count - 2], NULL, 16);
	*pc_ret = strtoull(words[count - 1], NULL, 16);
	return *sp_ret != 0;
}

bool blocked_position(int tid, uint64_t *sp_ret, uint64_t *pc_ret)
{
	g_autofree char *line = read_proc(tid, "syscall");

	return parse_sp_and_pc(line, sp_ret, pc_ret);
}

uint64_t blocked_argument(int tid)
{
	g_autofree char *line = read_proc(tid, "syscall");

	return line && g_ascii_isdigit(line[0]) ? strtoull(line + strcspn(line, " "), NULL, 16) : 0;
}

/* The control block is known by its first word, which points to itself. */
uint64_t blocked_thread_pointer(int tid)
{
	uint64_t list = 0, size, words[TCB_SEARCH_SIZE / 8], start;

	if (syscall(SYS_get_robust_list, tid, &list, &size) != 0 || list < sizeof(words))
		return 0;
	start = list - list % TCB_ALIGNMENT - sizeof(words);
	if (process_read(tid, start, words, sizeof(words)) != sizeof(words))
		return 0;
	for (size_t at = sizeof(words); at > 0;) {
		at -= TCB_ALIGNMENT;
		if (words[at / 8] == start + at)
			return start + at;
	}
	return 0;
}

static uint64_t end_of_mapping(const GArray *ends, uint64_t address)
{
	guint low = 0, high = ends->len;

	while (low < high) {
		guint middle = (low + high) / 2;

		if (g_array_index(ends, uint64_t, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low < ends->len ? g_array_index(ends, uint64_t, low) : address;
}

static struct event *take_snapshot(const struct waiter *waiter, const GArray *ends,
				   uint32_t stack_size, extend_function *extend, void *context)
{
	uint64_t switches = status_field(waiter->tid, "voluntary_ctxt_switches"), sp, pc, size;
	g_autofree char *before = read_proc(waiter->tid, "syscall"), *after = NULL;
	g_autoptr(Event) event = NULL;

	if (!parse_sp_and_pc(before, &sp, &pc))
		return NULL;
	size = MIN(end_of_mapping(ends, sp) - sp, stack_size ?: DEFAULT_BPF_STACK_SIZE);
	event = event_new(EVENT_SAMPLE, size);
	event->pid = (uint32_t)waiter->pid;
	event->tid = (uint32_t)waiter->tid;
	event->time = monotonic_ns();
	event->sample = (struct sample_event){
		.user_state = USER_STATE_SNAPSHOT,
		.role = ROLE_WAITING,
		.wait_ns = event->time - MIN(waiter->since, event->time),
		.stack_address = sp,
		.stack_size = (uint32_t)process_read(waiter->tid, sp, event->data, size),
		.pc = pc,
		.known_registers = UINT64_C(1) << SAMPLED_SP,
		.registers[SAMPLED_SP] = sp,
	};
	if (extend)
		event = extend(context, event);
	/* If the thread ran during the copy, it is either running still or has blocked again. */
	after = read_proc(waiter->tid, "syscall");
	if (g_strcmp0(before, after) != 0 ||
	    switches != status_field(waiter->tid, "voluntary_ctxt_switches"))
		return NULL;
	return g_steal_pointer(&event);
}

static int compare_processes(gconstpointer a, gconstpointer b)
{
	return ((const struct waiter *)a)->pid - ((const struct waiter *)b)->pid;
}

void snapshot_blocked(GArray *waiters, uint32_t stack_size, extend_function *extend, void *context,
		      GPtrArray *events)
{
	g_autoptr(GArray) ends = NULL;

	g_array_sort(waiters, compare_processes);
	for (guint i = 0; i < waiters->len; i++) {
		const struct waiter *waiter = &g_array_index(waiters, struct waiter, i);
		struct event *event;

		if (!ends || !ends->len || waiter->pid != waiter[-1].pid) {
			g_clear_pointer(&ends, g_array_unref);
			ends = list_mapping_ends(waiter->tid);
		}
		event = ends->len ? take_snapshot(waiter, ends, stack_size, extend, context) : NULL;
		if (event)
			g_ptr_array_add(events, event);
	}
}
