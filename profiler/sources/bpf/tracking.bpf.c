/*
 * Reports mappings, names, forks and exits in place of perf's side-band records. Those need a
 * descriptor for each thread on each CPU, which a large target can put over the limit on open
 * files.
 */
#include "profiler/bpf/targets.h"

#define MAX_PATH_STEPS 64
#define EBUSY 16

static __always_inline void *reserve(__u64 size)
{
	void *message = bpf_ringbuf_reserve(&first_ring, size, 0);

	if (!message)
		__sync_fetch_and_add(&counters.lost_tracking, 1);
	return message;
}

static __always_inline int send_task(struct task_struct *task, enum message_kind kind,
				     struct task_struct *parent, const char *name, bool is_exec)
{
	struct task_message *message = is_tracked(parent) ? reserve(sizeof(*message)) : NULL;

	if (!message)
		return 0;
	*message = (struct task_message){ head_for(task, kind), process_of(parent), id_of(parent),
					  is_exec, "" };
	bpf_probe_read_kernel_str(message->name, sizeof(message->name), name);
	bpf_ringbuf_submit(message, BPF_RB_NO_WAKEUP);
	return 0;
}

SEC("tp_btf/sched_process_fork") int track_fork(__u64 *arguments)
{
	return send_task((void *)arguments[1], MESSAGE_FORK, (void *)arguments[0], NULL, false);
}

SEC("tp_btf/sched_process_exit") int track_exit(__u64 *arguments)
{
	return send_task((void *)arguments[0], MESSAGE_EXIT, (void *)arguments[0], NULL, false);
}

SEC("tp_btf/task_rename") int track_name(__u64 *arguments)
{
	return send_task((void *)arguments[0], MESSAGE_NAME, (void *)arguments[0],
			 (void *)arguments[1], false);
}

struct path_walk {
	struct mapping_message *message;
	struct dentry *entry;
	struct dentry *root;
	struct mount *mount;
};

/*
 * A bpf_loop callback that takes one step towards the root, as d_path() does: it appends a dentry's
 * name, or crosses from a mount's root to its mount point.
 */
static long walk_up_path(__u32 index __attribute__((unused)), struct path_walk *walk)
{
	struct dentry *entry = walk->entry;
	struct mount *mount = walk->mount;
	__u64 at = walk->message->path_size;
	long size;

	if (entry == walk->root || at >= MAX_PATH_SIZE)
		return 1;
	if (entry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		walk->entry = BPF_CORE_READ(mount, mnt_mountpoint);
		walk->mount = BPF_CORE_READ(mount, mnt_parent);
		return walk->mount == mount;
	}
	size = bpf_probe_read_kernel_str(walk->message->path + at, MAX_PATH_PART,
					 BPF_CORE_READ(entry, d_name.name));
	walk->message->path_size += size > 0 ? size : 0;
	walk->entry = BPF_CORE_READ(entry, d_parent);
	return walk->entry == entry;
}

static long send_mapping(struct task_struct *task, struct vm_area_struct *vma,
			 void *unused __attribute__((unused)))
{
	struct file *file = BPF_CORE_READ(vma, vm_file);
	struct mapping_message *message;
	char special[8] = "";

	if (!(BPF_CORE_READ(vma, vm_flags) & VM_EXEC) || !(message = reserve(sizeof(*message))))
		return 0;
	message->head = head_for(task, MESSAGE_MAPPING);
	message->start = BPF_CORE_READ(vma, vm_start);
	message->end = BPF_CORE_READ(vma, vm_end);
	message->page_offset = BPF_CORE_READ(vma, vm_pgoff);
	message->inode = BPF_CORE_READ(file, f_inode, i_ino);
	message->device = BPF_CORE_READ(file, f_inode, i_sb, s_dev);
	message->path_size = 0;
	if (file) {
		struct path_walk walk = { message, BPF_CORE_READ(file, f_path.dentry),
					  BPF_CORE_READ(task, fs, root.dentry),
					  (void *)BPF_CORE_READ(file, f_path.mnt) -
						  __builtin_preserve_field_info(
							  ((struct mount *)0)->mnt,
							  BPF_FIELD_BYTE_OFFSET) };

		bpf_loop(MAX_PATH_STEPS, walk_up_path, &walk, 0);
	} else {
		struct vm_special_mapping *mapping = BPF_CORE_READ(vma, vm_private_data);

		bpf_probe_read_kernel_str(special, sizeof(special), BPF_CORE_READ(mapping, name));
	}
	message->is_vdso = special[0] == '[' && special[1] == 'v' && special[2] == 'd';
	bpf_ringbuf_submit(message, BPF_RB_FORCE_WAKEUP);
	return 0;
}

static __always_inline void send_mapping_at(struct task_struct *task, __u64 address)
{
	/* bpf_find_vma fails with EBUSY if another thread holds the mmap lock for writing. */
	if (bpf_find_vma(task, address, send_mapping, NULL, 0) == -EBUSY)
		__sync_fetch_and_add(&counters.lost_tracking, 1);
}

static __always_inline __u64 user_register(struct task_struct *task, enum pt_word word)
{
	__u64 value = 0;

	bpf_probe_read_kernel(&value, sizeof(value), (__u64 *)bpf_task_pt_regs(task) + word);
	return value;
}

SEC("tp_btf/sched_process_exec") int track_exec(void *context __attribute__((unused)))
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (!is_tracked(task))
		return 0;
	send_task(task, MESSAGE_NAME, task, task->comm, true);
	/* What exec itself maps: the program, its dynamic loader (at the new pc) and the vDSO. */
	send_mapping_at(task, BPF_CORE_READ(task, mm, start_code));
	send_mapping_at(task, user_register(task, PT_IP));
	send_mapping_at(task, (__u64)BPF_CORE_READ(task, mm, context.vdso));
	return 0;
}

SEC("tp_btf/sys_exit") int track_mapping(__u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 call = system_call_of((struct pt_regs *)arguments[0]), result = arguments[1];

	/* The third argument is `prot`, where PROT_EXEC equals VM_EXEC. */
	if ((call == NR_MMAP || call == NR_MREMAP || call == NR_MPROTECT) && (long)result >= 0 &&
	    is_tracked(task) &&
	    (call == NR_MREMAP || (user_register(task, PT_ARGUMENT_3) & VM_EXEC)))
		send_mapping_at(task, call == NR_MPROTECT
					      ? user_register(task, PT_SYSTEM_ARGUMENT_1)
					      : result);
	return 0;
}
