#include "profiler/preload/process.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "profiler/preload/lanes.h"
#include "profiler/preload/sampled.h"

#define MAPS_BUFFER_SIZE 16384
#define NAME_SIZE 16

struct process process;

/* A page that the kernel zeroes in the child of a fork, even if no handler runs. */
static volatile bool *is_original;
static atomic_flag is_sending_mappings;

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* The id of a thread's CPU clock holds the thread's own, and takes no system call to get. */
uint32_t thread_id(void)
{
	clockid_t clock = 0;

	pthread_getcpuclockid(pthread_self(), &clock);
	return (uint32_t) ~(clock >> 3);
}

/* Unlike libc's wrappers, syscall() is no cancellation point, and nothing interposes it. */
static int open_file(const char *path, int flags)
{
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC);
}

static void send_text(enum heap_message_kind kind, const char *text, size_t size)
{
	if (!lanes_send(&(struct heap_message){ .kind = kind, .time = now_ns() }, text, size))
		process.ring->lost_tracking++;
}

/* Sends the executable mappings among the whole lines. Returns how many bytes those lines had. */
static size_t send_code_lines(char *text, size_t size)
{
	char *line = text, *kept = text, *rights = NULL;

	for (char *at = text; at < text + size; at++) {
		if (*at == ' ' && !rights)
			rights = at;
		if (*at != '\n')
			continue;
		if (rights && rights + 3 < at && rights[3] == 'x') {
			copy_bytes(kept, line, (size_t)(at + 1 - line));
			kept += at + 1 - line;
		}
		line = at + 1;
		rights = NULL;
	}
	if (kept > text)
		send_text(HEAP_MAPS, text, (size_t)(kept - text));
	return (size_t)(line - text);
}

void process_send_new_mappings(void)
{
	static char buffer[MAPS_BUFFER_SIZE];
	size_t held = 0, used;
	long count;
	int fd;

	if (!process.has_new_mappings || atomic_flag_test_and_set(&is_sending_mappings))
		return;
	process.has_new_mappings = _r_debug.r_state != RT_CONSISTENT;
	fd = open_file("/proc/thread-self/maps", O_RDONLY);
	while ((count = syscall(SYS_read, fd, buffer + held, sizeof(buffer) - held)) > 0) {
		held += (size_t)count;
		used = send_code_lines(buffer, held);
		copy_bytes(buffer, buffer + used, held -= used);
	}
	syscall(SYS_close, fd);
	atomic_flag_clear(&is_sending_mappings);
}

static void begin_child(uint32_t pid)
{
	uint32_t parent = process.pid;

	*is_original = true;
	process.pid = pid;
	atomic_flag_clear(&is_sending_mappings);
	/* An ordinary fork cannot give the first id, but the start of a pid namespace does. */
	if (pid == 1) {
		process.ring->foreign_processes++;
		process.ring = NULL;
	} else if (!lanes_send(&(struct heap_message){ .kind = HEAP_FORK,
						       .time = now_ns(),
						       .subject = parent },
			       NULL, 0)) {
		process.ring->lost_tracking++;
	}
}

static void after_fork(void)
{
	if (process.ring && !*is_original)
		begin_child(thread_id());
}

bool process_is_profiled(void)
{
	if (process.ring && !*is_original)
		begin_child((uint32_t)getpid());
	return process.ring && !process.ring->is_closed;
}

/* If the profiler is gone, its pid may be another program's, whose files must not be opened. */
static struct heap_ring *map_ring(const char *variable)
{
	char *path;
	uint64_t inode = strtoull(variable, &path, 10);
	struct heap_ring *ring;
	struct stat status;
	int fd;

	if (*path++ != ':' || stat(path, &status) != 0 || status.st_ino != inode ||
	    !S_ISREG(status.st_mode) || (size_t)status.st_size < sizeof(*ring))
		return NULL;
	fd = open_file(path, O_RDWR);
	ring = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	syscall(SYS_close, fd);
	if (ring == MAP_FAILED)
		return NULL;
	/* It holds other processes' stacks. */
	madvise(ring, (size_t)status.st_size, MADV_DONTDUMP);
	return ring->settings.version == HEAP_RING_VERSION ? ring : NULL;
}

static void find_loader(void)
{
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_BASE);
	const ElfW(Phdr) *segments =
		header ? (const void *)((char *)header + header->e_phoff) : NULL;

	for (size_t i = 0; header && i < header->e_phnum; i++) {
		if (segments[i].p_type == PT_LOAD && (segments[i].p_flags & PF_X)) {
			process.loader_start = (uintptr_t)header + segments[i].p_vaddr;
			process.loader_size = segments[i].p_memsz;
		}
	}
}

static void join(struct heap_ring *ring)
{
	char name[NAME_SIZE] = "";
	struct stat namespace;

	if (stat("/proc/self/ns/pid", &namespace) == 0 &&
	    namespace.st_ino != ring->settings.pid_namespace) {
		ring->foreign_processes++;
		return;
	}
	process.settings = ring->settings;
	is_original = map_unforked(sizeof(*is_original));
	if (!is_original || !sampled_init(process.settings.interval))
		return;
	*is_original = true;
	process.pid = (uint32_t)getpid();
	process.started_at = now_ns();
	process.first_thread = (uintptr_t)pthread_self();
	process.has_new_mappings = true;
	process.ring = ring;
	find_loader();
	prctl(PR_GET_NAME, name);
	send_text(HEAP_START, name, sizeof(name));
	process_send_new_mappings();
}

bool process_start(void)
{
	static atomic_flag has_begun;
	static atomic_bool is_done;
	const char *variable;
	struct heap_ring *ring;

	if (is_done || !environ || atomic_flag_test_and_set(&has_begun))
		return is_done;
	variable = secure_getenv(HEAP_RING_VARIABLE);
	if (variable && (ring = map_ring(variable)))
		join(ring);
	is_done = true;
	return true;
}

/* Other libraries' constructors run first, and their first malloc may have started us already. */
__attribute__((constructor)) static void on_load(void)
{
	int saved_errno = errno;

	process_start();
	pthread_atfork(NULL, NULL, after_fork);
	errno = saved_errno;
}
