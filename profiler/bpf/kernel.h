/* The few members of the kernel's types that we read. The loader finds their offsets (CO-RE). */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define PF_IO_WORKER 0x10
#define PF_KTHREAD 0x200000
#define TASK_DEAD 0x80
#define VM_EXEC 4
#define MAX_PID_LEVEL 32
#define FIRST_PID_NAMESPACE 0xeffffffc

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
	unsigned inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned level;
	struct upid numbers[1];
};

struct qstr {
	const char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
};

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct super_block {
	unsigned s_dev;
};

struct inode {
	unsigned long i_ino;
	struct super_block *i_sb;
};

struct file {
	struct path f_path;
	struct inode *f_inode;
};

struct fs_struct {
	struct path root;
};

struct vm_special_mapping {
	const char *name;
};

struct vm_area_struct {
	unsigned long vm_start;
	unsigned long vm_end;
	unsigned long vm_flags;
	unsigned long vm_pgoff;
	struct file *vm_file;
	void *vm_private_data;
};

#ifdef __aarch64__
struct pt_regs {
	int syscallno;
};

struct thread_struct {
	struct {
		unsigned long tp_value;
	} uw;
};

#define system_call_of(registers) ((registers)->syscallno)
#define thread_pointer_of(task) BPF_CORE_READ(task, thread.uw.tp_value)
#else
struct pt_regs {
	unsigned long orig_ax;
};

struct thread_struct {
	unsigned long fsbase;
};

#define system_call_of(registers) ((registers)->orig_ax)
#define thread_pointer_of(task) BPF_CORE_READ(task, thread.fsbase)
#endif

struct mm_struct {
	unsigned long start_code;
	unsigned long start_stack;
	struct {
		void *vdso;
	} context;
};

struct rq {
	unsigned nr_running;
};

struct cfs_rq {
	struct rq *rq;
};

struct sched_entity {
	struct cfs_rq *cfs_rq;
};

struct task_struct {
	unsigned __state;
	unsigned flags;
	int pid;
	int tgid;
	struct sched_entity se;
	struct task_struct *group_leader;
	struct task_struct *real_parent;
	struct pid *thread_pid;
	struct mm_struct *mm;
	struct fs_struct *fs;
	unsigned long sas_ss_sp;
	unsigned long sas_ss_size;
	__u64 start_time;
	char comm[16];
	struct thread_struct thread;
};

#pragma clang attribute pop
