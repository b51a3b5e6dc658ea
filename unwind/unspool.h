/*
 * libunspool: call stacks from register and stack snapshots.
 *
 * An image is one ELF or Mach-O file. A space is the executable mappings of one process. A walker
 * turns snapshots, taken in a space, into stacks.
 *
 * The library never prints, exits or aborts. It trusts no byte of an image or a snapshot. Its only
 * global state is where each thread's stack lies.
 *
 * Threads: an image may be used by any number of threads at once. A space may be walked by many
 * threads while none changes it. A walker or a cursor belongs to one thread at a time. Only
 * unspool_backtrace and unspool_backtrace_context are safe in a signal handler.
 *
 * An output is written only on success. A pointer may be NULL only where that is said.
 *
 * A struct that begins with `size` may gain members: zero it, then set `size` to its sizeof.
 */
#ifndef UNSPOOL_H
#define UNSPOOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum unspool_error {
	UNSPOOL_OK = 0,
	UNSPOOL_ERROR_NO_MEMORY,
	UNSPOOL_ERROR_INVALID_ARGUMENT,
	UNSPOOL_ERROR_NOT_A_FILE,
	UNSPOOL_ERROR_NOT_ELF,
	UNSPOOL_ERROR_MALFORMED,
	UNSPOOL_ERROR_NOT_LOADABLE,
	UNSPOOL_ERROR_ARCHITECTURE,
	UNSPOOL_ERROR_NOT_FOUND,
	/* The frame does not know the register's value. */
	UNSPOOL_ERROR_UNAVAILABLE,
	/* An accessor that is needed is missing, or failed. */
	UNSPOOL_ERROR_ACCESS,
};

/* A static phrase, such as "not an ELF file". */
const char *unspool_error_text(enum unspool_error error);

/* Reads the target's memory, and returns how many of the leading bytes it read. */
typedef size_t unspool_read_function(void *context, uint64_t address, void *buffer, size_t size);

/* Architectures. Descriptors are static. Registers go by their DWARF numbers. */

struct unspool_arch;

/* "x86_64", "i386", "aarch64", "arm" or "ppc". NULL for any other name. */
const struct unspool_arch *unspool_arch_find(const char *name);
const char *unspool_arch_name(const struct unspool_arch *arch);
unsigned unspool_arch_word_size(const struct unspool_arch *arch);
bool unspool_arch_is_big_endian(const struct unspool_arch *arch);
/* How many registers a snapshot has. On PowerPC the last is the link register, DWARF's 65. */
unsigned unspool_arch_register_count(const struct unspool_arch *arch);
/* The name of a general, floating-point or vector register. NULL for any other number. */
const char *unspool_arch_register_name(const struct unspool_arch *arch, unsigned number);

enum unspool_flow {
	UNSPOOL_FLOW_NEXT = 0,
	/* A conditional jump. */
	UNSPOOL_FLOW_BRANCH,
	UNSPOOL_FLOW_JUMP,
	UNSPOOL_FLOW_CALL,
	UNSPOOL_FLOW_RETURN,
	UNSPOOL_FLOW_TRAP,
};

struct unspool_instruction {
	size_t size;
	unsigned length;
	enum unspool_flow flow;
	/* Of a direct branch, jump or call. Otherwise 0. */
	uint64_t target;
	/* These two are for x86-64 and AArch64. By how many bytes a push, a pop or a small constant
	 * lowers the stack pointer. */
	int stack_growth;
	/* It reloads the frame pointer from the stack. */
	bool pops_frame_pointer;
};

/* Describes the instruction that `code` begins with, which lies at `address` in the target. */
enum unspool_error unspool_arch_scan(const struct unspool_arch *arch, const void *code, size_t size,
				     uint64_t address, struct unspool_instruction *ret);

/*
 * Images. Addresses here are ELF addresses, as `objdump` prints them. For Mach-O they are those of
 * `llvm-objdump`, the build id is the UUID, and in a fat file, offsets count from the image's
 * start.
 */

struct unspool_image;

struct unspool_image_options {
	size_t size;
	/*
	 * Called at most once, when symbols or .debug_frame are first needed. Returns a descriptor
	 * of the image's separate debug file, which the image then owns, or -1. Of the image's
	 * functions, it may call only those for the build id, the debug link and the descriptor.
	 */
	int (*open_debug_file)(void *context, struct unspool_image *image);
	void *context;
	/*
	 * If set, unspool_image_open_fd reads the symbol tables at once and closes its descriptor.
	 * For each later read, on any thread, this returns a new descriptor of the same file, or
	 * -1.
	 */
	int (*reopen_file)(void *context);
	/*
	 * Which image to take from a fat Mach-O file. NULL takes the first that the library knows.
	 * If it is set, an image for any other architecture is an error.
	 */
	const struct unspool_arch *arch;
};

/*
 * The image owns `fd` from here on, and closes it on failure too. The file is never mapped: if it
 * is truncated or rewritten, the parts not yet read count as missing. `options` may be NULL.
 * A separate debug file opens too, as an image that has functions and names, but no code.
 */
enum unspool_error unspool_image_open_fd(int fd, const struct unspool_image_options *options,
					 struct unspool_image **ret);
/* Copies `bytes`, which hold a whole file, such as the vDSO. */
enum unspool_error unspool_image_open_memory(const void *bytes, size_t size,
					     const struct unspool_image_options *options,
					     struct unspool_image **ret);
/*
 * For an image whose file cannot be had: `address` is where its ELF header lies in the target.
 * Its tables are searched in place, so `read` must work until the image is freed or detached, and
 * may be called from any thread that uses the image.
 */
enum unspool_error unspool_image_open_loaded(uint64_t address, unspool_read_function *read,
					     void *context,
					     const struct unspool_image_options *options,
					     struct unspool_image **ret);
/* Copies what is still only in the target's memory. `read` is not called after that. */
void unspool_image_detach(struct unspool_image *image);
/* Returns the image. */
struct unspool_image *unspool_image_ref(struct unspool_image *image);
/* Accepts NULL. */
void unspool_image_unref(struct unspool_image *image);

const struct unspool_arch *unspool_image_arch(const struct unspool_image *image);
/* Still the image's own: use pread on it, and do not close it. -1 if it holds none. */
int unspool_image_fd(const struct unspool_image *image);
/* Returns the length, 0 if there is none. The bytes live as long as the image. */
size_t unspool_image_build_id(const struct unspool_image *image, const uint8_t **ret);
/* The file name in .gnu_debuglink, or NULL. */
const char *unspool_image_debug_link(const struct unspool_image *image, uint32_t *crc_ret);
/* The addresses that the executable segments span, and the file offset of the first byte. */
void unspool_image_text(const struct unspool_image *image, uint64_t *start_ret, uint64_t *end_ret,
			uint64_t *offset_ret);
/* Whether an executable segment has any of the `size` bytes at that offset in the file. */
bool unspool_image_has_code(const struct unspool_image *image, uint64_t offset, uint64_t size);
/* Adds the symbols of a debug file that was found later. The image owns `fd`, on failure too. */
enum unspool_error unspool_image_add_symbols(struct unspool_image *image, int fd);
/* Frees the cached profiles. They are built again when they are needed. */
void unspool_image_evict(struct unspool_image *image);

struct unspool_function {
	size_t size;
	uint64_t start;
	uint64_t end;
	/* As in the symbol table, NAME@plt for a stub, or NULL. Lives as long as the image. */
	const char *name;
};

/* The function that holds `address`: from symbols, unwind tables or, failing both, the code. */
enum unspool_error unspool_image_function(struct unspool_image *image, uint64_t address,
					  struct unspool_function *ret);
/* The first function that ends after `address`. */
enum unspool_error unspool_image_next_function(struct unspool_image *image, uint64_t address,
					       struct unspool_function *ret);

/* The address of a function, by any of its symbols, without a version. */
enum unspool_error unspool_image_symbol(struct unspool_image *image, const char *name,
					uint64_t *ret);

/* The strings last as long as the image. Either may be NULL. */
struct unspool_source {
	const char *function;
	const char *file;
	uint32_t line;
};

/*
 * For Go code, from its own table: calls `visit` for each function that is inlined at `address`,
 * innermost first, and last for the function that holds them.
 */
enum unspool_error unspool_image_source(struct unspool_image *image, uint64_t address,
					void (*visit)(void *context,
						      const struct unspool_source *source),
					void *context);

/*
 * Unwind profiles. A rule says how to recover the caller's registers at one instruction. A profile
 * is one function's rules, as rows that each cover a range of addresses.
 */

enum unspool_method {
	/* For each frame, the best source that has a rule. */
	UNSPOOL_METHOD_AUTO = 0,
	/* Unwind tables alone. */
	UNSPOOL_METHOD_CFI,
	/*
	 * Analysis of the machine code. Tables give only function bounds, landing pads and signal
	 * frames.
	 */
	UNSPOOL_METHOD_PROLOGUE,
	/* The chain of frame pointers, which skips every function that keeps none. */
	UNSPOOL_METHOD_FRAME_POINTER,
};

/* One row of a profile, for people to read. The strings last until the callback returns. */
struct unspool_row {
	uint64_t start;
	uint64_t end;
	/*
	 * ".eh_frame", ".debug_frame", ".sframe", ".gopclntab", ".ARM.exidx", "__unwind_info",
	 * "analysis", "frame pointer" or "none".
	 */
	const char *source;
	/* Such as "cfa=rsp+16 ra=[cfa-8] rbx=[cfa-16]". */
	const char *rule;
};

/* Calls `visit` for each row from `start` to `end`, in order. */
enum unspool_error unspool_image_rows(struct unspool_image *image, enum unspool_method method,
				      uint64_t start, uint64_t end,
				      void (*visit)(void *context, const struct unspool_row *row),
				      void *context);

/* Address spaces. */

struct unspool_space;

/* A copy of the target's memory. */
struct unspool_range {
	uint64_t address;
	uint64_t size;
	const void *bytes;
};

struct unspool_mapping {
	size_t size;
	uint64_t start;
	uint64_t end;
	/* The file offset that is mapped at `start`. */
	uint64_t offset;
	/* NULL for JIT code and for a file that cannot be had. The space takes a reference. */
	struct unspool_image *image;
	/* The caller's own; unspool_space_locate gives it back. */
	void *tag;
};

struct unspool_location {
	size_t size;
	struct unspool_image *image;
	/* The ELF address, or the address as it was given where there is no image. */
	uint64_t address;
	void *tag;
};

/* A function, by its addresses in the target. What is not known is 0 or NULL. */
struct unspool_procedure {
	size_t size;
	uint64_t start;
	uint64_t end;
	/* It lasts as long as its image, or as the accessor that gave it says. */
	const char *name;
	/* The frame's pc less `start`. */
	uint64_t offset;
	/* The first instruction that runs with the frame complete. */
	uint64_t prologue_end;
	/* The language-specific data area, and the personality routine that reads it. */
	uint64_t lsda;
	uint64_t personality;
	/* Where the frame's rule came from, as in struct unspool_row. */
	const char *source;
};

/* Where cursors remember rules. A walker has a cache of its own, whatever this says. */
enum unspool_caching {
	/* One cache for the space, which cursors share under a lock. */
	UNSPOOL_CACHING_GLOBAL = 0,
	/* One for each thread that creates cursors. They last as long as the space. */
	UNSPOOL_CACHING_PER_THREAD,
	UNSPOOL_CACHING_NONE,
};

enum unspool_log_level {
	/* A cursor stopped short of the root. */
	UNSPOOL_LOG_WARNING = 0,
	/* An image was found on demand, or its profiles were evicted. */
	UNSPOOL_LOG_INFO,
	/* A rule was looked up. */
	UNSPOOL_LOG_DEBUG,
};

/*
 * A virtual machine knows more of its frames than their code tells: how large each is, and which
 * function it runs. Whoever can read that may step out of such frames, and give them labels.
 */
enum unspool_code {
	UNSPOOL_CODE_NATIVE = 0,
	/* The library unwinds it, and label_frame says what it runs. */
	UNSPOOL_CODE_LABELLED,
	/* The last two are only for code in no image. leave_managed_frame unwinds this one. */
	UNSPOOL_CODE_MANAGED,
	/* It was asked about as a return address, and cannot be one. */
	UNSPOOL_CODE_NO_RETURN,
};

/* A label is a number from 1 to UINT32_MAX. In a stack, it is added to this, which is no address.
 */
#define UNSPOOL_LABEL_BASE (UINT64_C(1) << 63)

struct unspool_frame;
struct unspool_step;

/*
 * The callbacks here are called accessors, and each may be NULL. Each gets `context`, runs on the
 * thread that is walking, and must not use the space. What they answer about code is cached until
 * the space is flushed.
 */
struct unspool_space_options {
	size_t size;
	/* Reads code that no image holds, such as a JIT's. It is never asked for stack memory. */
	unspool_read_function *read_code;
	void *context;
	/* Reads memory that snapshots, added ranges and images lack. Only for a stopped target. */
	unspool_read_function *read_memory;
	/* For unspool_cursor_set. */
	bool (*write_memory)(void *context, uint64_t address, const void *bytes, size_t size);
	/*
	 * Finds the mapping of an address that lies in no known one. The space takes over the
	 * reference to the image.
	 */
	bool (*find_mapping)(void *context, uint64_t address, struct unspool_mapping *ret);
	/*
	 * For code in no image: sets `start` and `end`, which let it be analysed, and perhaps
	 * `name`.
	 */
	bool (*find_procedure)(void *context, uint64_t address, struct unspool_procedure *ret);
	/*
	 * Set both or neither. A special frame is one that only the library's user can unwind, such
	 * as that of a call which a debugger injected.
	 */
	bool (*is_special_frame)(void *context, uint64_t pc);
	/*
	 * Replaces the special frame's pc and registers, laid out as in a snapshot, with those of
	 * the code that it interrupted.
	 */
	bool (*leave_special_frame)(void *context, uint64_t *pc, uint64_t *registers,
				    uint64_t *known_registers);
	/* Gets one line, with how long the work took, or 0. */
	void (*log)(void *context, enum unspool_log_level level, const char *message,
		    uint64_t nanoseconds);
	/* The most detailed level that is wanted. */
	enum unspool_log_level log_level;
	enum unspool_caching caching;
	/*
	 * The most bytes that the profiles of the space's images may take, or 0 for no limit. Those
	 * of the least recently used image are evicted first.
	 */
	size_t memory_budget;
	/*
	 * On AArch64, how many low bits of a return address are the address. The rest may hold a
	 * pointer authentication code. 0 means 48.
	 */
	unsigned address_bits;
	/*
	 * Set all three or none. The first is asked about code that no unwind table covers. Its
	 * answers are cached, unless the code is generated: that is, in no image.
	 */
	enum unspool_code (*classify_code)(void *context, uint64_t pc, bool is_return_address,
					   bool is_generated);
	/* Returns a label or 0. `cfa` is the caller's stack pointer, or 0 if the step failed. */
	uint32_t (*label_frame)(void *context, const struct unspool_frame *frame, uint64_t cfa);
	/* Returns whether it found the caller. The walk still checks that caller's pc. */
	bool (*leave_managed_frame)(void *context, const struct unspool_frame *frame,
				    struct unspool_step *ret);
};

struct unspool_counters {
	size_t size;
	/* Lookups in the cursors' caches. */
	uint64_t hits;
	uint64_t misses;
	uint64_t evictions;
	uint64_t profile_bytes;
};

/* `options` may be NULL. */
enum unspool_error unspool_space_create(const struct unspool_arch *arch,
					const struct unspool_space_options *options,
					struct unspool_space **ret);
/*
 * A copy of the mappings, as after fork, with options of its own. The two share cached rules until
 * one changes.
 */
enum unspool_error unspool_space_fork(struct unspool_space *parent,
				      const struct unspool_space_options *options,
				      struct unspool_space **ret);
/* Accepts NULL. */
void unspool_space_destroy(struct unspool_space *space);
/* Adds executable memory, in place of whatever it overlaps. */
enum unspool_error unspool_space_map(struct unspool_space *space,
				     const struct unspool_mapping *mapping);
enum unspool_error unspool_space_unmap(struct unspool_space *space, uint64_t start, uint64_t end);
enum unspool_error unspool_space_locate(const struct unspool_space *space, uint64_t address,
					struct unspool_location *ret);
/*
 * The first mapping from unspool_space_map that ends after `address`. No reference to its image is
 * taken.
 */
enum unspool_error unspool_space_next_mapping(const struct unspool_space *space, uint64_t address,
					      struct unspool_mapping *ret);
/*
 * A key for caching results of unspool_space_locate. An address that it found has the same location
 * wherever the version is the same, in this space or in another.
 */
uint64_t unspool_space_version(const struct unspool_space *space);
const struct unspool_arch *unspool_space_arch(const struct unspool_space *space);

/*
 * Adds memory that every walk may read, such as a core's. The bytes are not copied, and must last
 * until they are removed.
 */
enum unspool_error unspool_space_add_memory(struct unspool_space *space,
					    const struct unspool_range *range);
/* `address` is that of the range that was added. */
enum unspool_error unspool_space_remove_memory(struct unspool_space *space, uint64_t address);
/*
 * Registers entries in the format of .eh_frame for the generated code from `start` to `end`, which
 * need not be mapped. They are copied. Their relative pointers count from the table's address.
 */
enum unspool_error unspool_space_add_table(struct unspool_space *space, uint64_t start,
					   uint64_t end, const struct unspool_range *table);
enum unspool_error unspool_space_remove_table(struct unspool_space *space, uint64_t start);

/*
 * Forgets every rule and profile, and what accessors have said. It counts as a change to the space,
 * so cursors must be reset.
 */
void unspool_space_flush(struct unspool_space *space);
/* For an image that the target has unloaded: removes its mappings, and forgets its profiles. */
void unspool_space_flush_image(struct unspool_space *space, struct unspool_image *image);
void unspool_space_counters(const struct unspool_space *space, struct unspool_counters *ret);

/* Walks. */

struct unspool_snapshot {
	const struct unspool_space *space;
	uint64_t pc;
	/* One value for each general register, by DWARF number. */
	const uint64_t *registers;
	/* Bit N is set if registers[N] is known. */
	uint64_t known_registers;
	/* In any order. They may leave holes and cover several stacks. */
	const struct unspool_range *ranges;
	size_t range_count;
};

/* Reads as a walk does: from the snapshot, or else from its space. An accessor may call it. */
bool unspool_snapshot_read(const struct unspool_snapshot *snapshot, uint64_t address, void *buffer,
			   size_t size);

enum unspool_stop {
	/* The walk reached the first function of its thread or fiber. */
	UNSPOOL_STOP_WHOLE = 0,
	/* The next frame lies in memory that the snapshot lacks. */
	UNSPOOL_STOP_SNAPSHOT_ENDED,
	/* No source says how to leave the last frame. */
	UNSPOOL_STOP_NO_RULE,
	/* An address lies outside the space's mappings. */
	UNSPOOL_STOP_NO_MAPPING,
	/* A rule gave a caller that cannot be true. */
	UNSPOOL_STOP_BAD_FRAME,
	/* The snapshot has no stack pointer. */
	UNSPOOL_STOP_NO_USER_STACK,
};

/* "whole", "snapshot ended", "no rule", "no mapping", "bad frame" or "no user stack". */
const char *unspool_stop_text(enum unspool_stop stop);

/* The library allocates these two for accessors, and may add members. */

struct unspool_frame {
	const struct unspool_snapshot *snapshot;
	uint64_t pc;
	bool is_return_address;
	bool is_generated;
	/* As in a snapshot. In a caller, perhaps only the stack and frame pointers are known. */
	const uint64_t *registers;
	uint64_t known_registers;
};

struct unspool_step {
	/* Of the frame that is left, or 0. It counts even if the step fails. */
	uint32_t label;
	/* Why the step failed. It starts as UNSPOOL_STOP_NO_RULE. */
	enum unspool_stop stop;
	/* The caller's. Its other registers count as lost. */
	uint64_t return_address;
	uint64_t sp;
	uint64_t fp;
};

struct unspool_stack {
	/*
	 * Innermost first. Each address lies inside the instruction that its frame is executing, so
	 * it can be looked up as it is: for a caller, it is the return address less one. They last
	 * until the walker's next walk. A frame's label, if an accessor gave one, comes before it.
	 */
	const uint64_t *frames;
	uint32_t frame_count;
	enum unspool_stop stop;
	/* The stack pointer of the outermost frame. */
	uint64_t outer_sp;
};

struct unspool_walker;

struct unspool_walker_options {
	size_t size;
	enum unspool_method method;
	/* Skip the rule cache and take the full-register cursor for every frame. */
	bool no_rule_cache;
	/* Build each frame's profile anew. Implies no_rule_cache. */
	bool no_profile_cache;
};

/* `options` may be NULL. */
enum unspool_error unspool_walker_create(const struct unspool_walker_options *options,
					 struct unspool_walker **ret);
/* Accepts NULL. */
void unspool_walker_destroy(struct unspool_walker *walker);

/*
 * Fills stacks[i] from snapshots[i]. Walks are interleaved, so batches of 64 or more are fastest.
 * Where the rules are cached, it neither allocates nor reads a file.
 */
enum unspool_error unspool_walk(struct unspool_walker *walker,
				const struct unspool_snapshot *snapshots, size_t count,
				struct unspool_stack *stacks);

/*
 * For a stack that something else found by frame pointers, such as the kernel: cuts it before the
 * first caller that cannot be true, and sets its `stop`.
 */
void unspool_check_chain(struct unspool_walker *walker, const struct unspool_space *space,
			 struct unspool_stack *stack);

/*
 * Cursors: one frame at a time, with its registers. A cursor must be reset or destroyed after its
 * space has changed, and destroyed before its space is.
 */

struct unspool_cursor;

/* These stand for a register on any architecture, and under any map. */
#define UNSPOOL_REGISTER_PC 0x10000U
#define UNSPOOL_REGISTER_SP 0x10001U
#define UNSPOOL_MAX_REGISTER_SIZE 16

struct unspool_cursor_options {
	size_t size;
	enum unspool_method method;
	/*
	 * Access the thread's live registers, as bytes in the target's order. Either may be NULL.
	 * `read_register` is asked only for floating-point and vector registers.
	 */
	bool (*read_register)(void *context, unsigned number, void *bytes, size_t size);
	bool (*write_register)(void *context, unsigned number, const void *bytes, size_t size);
	void *context;
	/*
	 * If not NULL, the cursor's functions and accessors use the library user's own register
	 * numbers, and register_map[N] is the DWARF number of N. It must last as long as the
	 * cursor.
	 */
	const unsigned *register_map;
	size_t register_map_count;
};

enum unspool_save_kind {
	/* It is still in a register of the thread. */
	UNSPOOL_SAVED_IN_REGISTER = 0,
	UNSPOOL_SAVED_IN_MEMORY,
	/* The value is computed, as a caller's stack pointer is, and cannot be set. */
	UNSPOOL_SAVED_NOWHERE,
};

struct unspool_save {
	enum unspool_save_kind kind;
	/* An address, or a register's number. */
	uint64_t where;
};

/* At the innermost frame. The snapshot's ranges must last while it steps. `options` may be NULL. */
enum unspool_error unspool_cursor_create(const struct unspool_snapshot *snapshot,
					 const struct unspool_cursor_options *options,
					 struct unspool_cursor **ret);
/* Starts again, on another snapshot of the same space. */
enum unspool_error unspool_cursor_reset(struct unspool_cursor *cursor,
					const struct unspool_snapshot *snapshot);
/* Accepts NULL. */
void unspool_cursor_destroy(struct unspool_cursor *cursor);

/*
 * Moves to the caller. If it cannot, it stays where it is and returns false, with the reason in
 * `stop_ret`, which may be NULL.
 */
bool unspool_cursor_step(struct unspool_cursor *cursor, enum unspool_stop *stop_ret);
/* An address inside the instruction that the frame is executing, as in struct unspool_stack. */
uint64_t unspool_cursor_address(const struct unspool_cursor *cursor);
/* The label of the frame that the last step left, or failed to leave. 0 if it has none. */
uint32_t unspool_cursor_last_label(const struct unspool_cursor *cursor);
/* After a step that stopped because the snapshot ended: the address that it lacked, or else 0. */
uint64_t unspool_cursor_missing_address(const struct unspool_cursor *cursor);
/*
 * Whether the frame is a signal trampoline or a special frame, so that the next frame was
 * interrupted and its pc is not a return address.
 */
bool unspool_cursor_is_signal_frame(const struct unspool_cursor *cursor);
enum unspool_error unspool_cursor_procedure(const struct unspool_cursor *cursor,
					    struct unspool_procedure *ret);

/* For a general register. */
enum unspool_error unspool_cursor_get(const struct unspool_cursor *cursor, unsigned number,
				      uint64_t *ret);
/* Writes where the register is saved. A snapshot's copy of that memory stays as it was. */
enum unspool_error unspool_cursor_set(struct unspool_cursor *cursor, unsigned number,
				      uint64_t value);
/*
 * For a floating-point or vector register, as bytes in the target's order. `bytes` has room for
 * UNSPOOL_MAX_REGISTER_SIZE. A caller may know only a register's low part.
 */
enum unspool_error unspool_cursor_get_wide(const struct unspool_cursor *cursor, unsigned number,
					   void *bytes, size_t *size_ret);
enum unspool_error unspool_cursor_set_wide(struct unspool_cursor *cursor, unsigned number,
					   const void *bytes, size_t size);
/* For a register of either kind. */
enum unspool_error unspool_cursor_where(const struct unspool_cursor *cursor, unsigned number,
					struct unspool_save *ret);

/* The calling process. */

#define UNSPOOL_BACKTRACE_STACK 8192

/*
 * A space that finds the process's images and reads its memory by itself. `options` may be NULL,
 * and its `read_memory` and `find_mapping` are ignored. It analyses the loaded code that has no
 * .eh_frame, and a flush does so for what was loaded since. Flush it after dlclose, too, before
 * using a cursor, a walker or unspool_space_locate. Backtraces need no flush, and may run during
 * one.
 */
enum unspool_error unspool_space_create_self(const struct unspool_space_options *options,
					     struct unspool_space **ret);
/*
 * The calling thread's stack, from the caller outwards, in a space from unspool_space_create_self.
 * `*count` is the room in `frames`, and then how many there are. If they do not fit, `*stop_ret`
 * says that the snapshot ended.
 *
 * It is async-signal-safe from its first call on: it takes no lock, allocates nothing, keeps errno,
 * survives a damaged stack, and uses at most UNSPOOL_BACKTRACE_STACK bytes of stack. That holds for
 * a space that was created with NULL options, and given no mapping, table or memory. In any other,
 * it may use a cursor.
 */
enum unspool_error unspool_backtrace(const struct unspool_space *space, uint64_t *frames,
				     size_t *count, enum unspool_stop *stop_ret);
/*
 * The same, from the instruction that a signal interrupted. `context` is the handler's third
 * argument, a ucontext_t.
 */
enum unspool_error unspool_backtrace_context(const struct unspool_space *space, const void *context,
					     uint64_t *frames, size_t *count,
					     enum unspool_stop *stop_ret);

#ifdef __cplusplus
}
#endif

#endif
