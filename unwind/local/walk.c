#include "unwind/local/walk.h"

#include "unwind/local/memory.h"

#if defined(__x86_64__)
#define IS_RETURN_PUSHED true
#define ADDRESS_MASK UINT64_MAX
#define TAKE_REGISTERS                                                 \
	"mov (%rsp), %rax; mov %rax, (%rdi)\n"                         \
	"lea 8(%rsp), %rax; mov %rax, 8(%rdi); mov %rbp, 16(%rdi)\n"   \
	"mov %rbx, 24(%rdi); mov %r12, 32(%rdi); mov %r13, 40(%rdi)\n" \
	"mov %r14, 48(%rdi); mov %r15, 56(%rdi)\n"
#else
#define IS_RETURN_PUSHED false
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1)
#define TAKE_REGISTERS                                       \
	"mov x1, sp; stp x30, x1, [x0]; str x29, [x0, 16]\n" \
	"stp x19, x20, [x0, 24]; stp x21, x22, [x0, 40]\n"   \
	"stp x23, x24, [x0, 56]; stp x25, x26, [x0, 72]; stp x27, x28, [x0, 88]\n"
#endif

/* getcontext would cost a system call, for the signal mask. */
__asm__(".pushsection .text\n"
	".balign 16\n"
	".globl own_registers_take\n"
	".hidden own_registers_take\n"
	".type own_registers_take, %function\n"
	"own_registers_take: .cfi_startproc\n" TAKE_REGISTERS "ret\n"
	".cfi_endproc\n"
	".size own_registers_take, . - own_registers_take\n"
	".popsection");

/* All that the quick walk knows of a frame. Its pc is a return address. */
struct position {
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
};

/* A frame that the quick walk passes has only the part of its brief that is needed. */
static inline bool find_brief(struct brief_cache *cache, uint64_t pc, uint64_t key,
			      union brief *ret)
{
	return IS_RETURN_PUSHED ? brief_cache_find_half(cache, pc, key, 0, &ret->words[0])
				: brief_cache_find(cache, pc, key, ret);
}

/*
 * Goes on while the callers' rules are cached and simple. The frame at `position` is already in the
 * stack, or is to be left out. Returns whether it reached the root.
 */
static inline __attribute__((always_inline)) bool run_quickly(struct own_target *target,
							      struct position *position,
							      union brief brief,
							      struct own_stack *stack)
{
	struct brief_cache *cache = &target->process->cache;
	uint64_t *out = stack->frames + stack->count, *end = stack->frames + stack->room;
	uint64_t pc = position->pc, sp = position->sp, fp = position->fp;
	uint64_t stack_end = readable_span(sp).end, into_call = !stack->has_return_addresses;
	const struct salted_span *object = target->recent;

	/* A wild stack pointer could make the sums below wrap. */
	if (sp >= stack_end)
		return false;
	while (brief.kind == BRIEF_SIMPLE && out < end) {
		uint64_t cfa = sp + brief.cfa_offset, caller;
		union brief next = { .words = { 0 } };

		if (brief.from_fp) {
			if (fp < sp || fp > stack_end)
				break;
			cfa = fp + brief.cfa_offset;
		}
		if (cfa > stack_end)
			break;
		caller = load_own(cfa + (uint64_t)(IS_RETURN_PUSHED ? -8 : brief.return_offset)) &
			 ADDRESS_MASK;
		if (__builtin_expect(caller - 1 - object->start >= object->size, false) &&
		    !(object = own_target_object(target, caller - 1))->salt)
			break;
		if (!find_brief(cache, caller, brief_key(object->salt, caller, true), &next) ||
		    next.kind > BRIEF_ROOT)
			break;
		if (brief.fp_offset)
			fp = load_own(cfa + (uint64_t)brief.fp_offset);
		pc = caller;
		sp = cfa;
		brief = next;
		*out++ = pc - into_call;
	}
	stack->count = (size_t)(out - stack->frames);
	*position = (struct position){ pc, sp, fp };
	return brief.kind == BRIEF_ROOT;
}

static void place_frame(struct direct_frame *frame, const struct position *position)
{
	*frame = (struct direct_frame){ position->pc, position->sp, .is_caller = true,
					.descents = frame->descents };
	frame->holders[HOST_ARCH->fp] = HELD_AS_VALUE;
	frame->places[HOST_ARCH->fp] = position->fp;
}

static bool append(struct own_stack *stack, const struct direct_frame *frame)
{
	if (stack->count == stack->room) {
		stack->stop = UNSPOOL_STOP_SNAPSHOT_ENDED;
		return false;
	}
	stack->frames[stack->count++] =
		stack->has_return_addresses ? frame->pc : direct_address(frame);
	return true;
}

/* Returns whether it left a register behind, which a later rule may have lacked. */
static bool run(struct own_target *target, struct direct_frame *frame, bool may_hurry,
		struct own_stack *stack)
{
	bool has_hurried = false;

	while (direct_step(&target->head, frame, &stack->stop) && append(stack, frame)) {
		struct position position = { frame->pc, frame->sp };

		if (!may_hurry || frame->brief.kind != BRIEF_SIMPLE ||
		    !direct_register(&target->head, frame, HOST_ARCH->fp, &position.fp))
			continue;
		run_quickly(target, &position, frame->brief, stack);
		if (position.sp != frame->sp) {
			place_frame(frame, &position);
			has_hurried = true;
		}
	}
	return has_hurried;
}

void own_frame_from_registers(struct direct_frame *frame, const struct own_registers *registers)
{
	const uint64_t *value = registers->others;

	*frame = (struct direct_frame){ registers->pc, registers->sp, .is_caller = true };
	for (uint64_t left = HOST_ARCH->callee_saved; left; left &= left - 1) {
		int number = __builtin_ctzll(left);

		frame->holders[number] = HELD_AS_VALUE;
		frame->places[number] = number == HOST_ARCH->fp ? registers->fp : *value++;
	}
}

/* The cached rules were not enough. `position` is where they led, or NULL. */
static __attribute__((noinline)) void finish_callers(struct own_target *target,
						     const struct own_registers *registers,
						     const struct position *position,
						     struct own_stack *stack)
{
	struct direct_frame frame = { 0 };

	if (position)
		place_frame(&frame, position);
	else
		own_frame_from_registers(&frame, registers);
	if ((run(target, &frame, true, stack) || position) && stack->stop == UNSPOOL_STOP_NO_RULE) {
		stack->count = 0;
		own_frame_from_registers(&frame, registers);
		run(target, &frame, false, stack);
	}
	stack->misses = target->head.misses;
}

/* The library's own code stays while the cache does, so its key needs no object's salt. */
static uint64_t entry_key(uint64_t pc)
{
	return brief_key(HASH_MULTIPLIER / 3, pc, true);
}

static __attribute__((noinline)) void remember_entry(struct own_target *target, uint64_t pc)
{
	struct rule scratch;
	union brief brief = direct_brief(&target->head, pc, true, &scratch);

	brief_cache_add(target->head.cache, pc, entry_key(pc), true, &brief);
}

void own_walk_callers(struct own_process *process, const volatile struct own_registers *registers,
		      struct own_stack *stack)
{
	struct position position = { registers->pc, registers->sp, registers->fp };
	union brief brief = { .words = { 0 } };
	struct own_target target;
	bool is_cached = find_brief(&process->cache, position.pc, entry_key(position.pc), &brief);

	own_target_init(&target, process);
	stack->count = stack->misses = 0;
	stack->stop = UNSPOOL_STOP_WHOLE;
	if (!is_cached)
		remember_entry(&target, position.pc);
	else if (run_quickly(&target, &position, brief, stack))
		return;
	finish_callers(&target, (const struct own_registers *)registers,
		       is_cached ? &position : NULL, stack);
}

void own_walk_context(struct own_process *process, const ucontext_t *context,
		      struct own_stack *stack)
{
	struct direct_frame frame;
	struct own_target target;

	own_target_init(&target, process);
	for (bool may_hurry = true;; may_hurry = false) {
		stack->count = 0;
		own_frame_init(&frame, context, false);
		if (!append(stack, &frame) || !run(&target, &frame, may_hurry, stack) ||
		    stack->stop != UNSPOOL_STOP_NO_RULE)
			break;
	}
	stack->misses = target.head.misses;
}
