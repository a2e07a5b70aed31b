// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The few kernel fields that we read. libbpf finds their real offsets in the kernel's BTF.
#pragma once

#include "bpf/arch.h"

#define PF_EXITING 0x4
#define PF_KTHREAD 0x200000
#define TASK_NEW 0x800
#define HRTIMER_STATE_ENQUEUED 1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct percpu_counter {
	__s64 count;
};

struct mm_struct {
	unsigned long exec_vm;
	struct percpu_counter rss_stat[1];
};

// An array of atomic longs.
struct mm_rss_stat {
};

struct mm_struct___before_6_2 {
	struct mm_rss_stat rss_stat;
};

#if ARCH_ARM64
struct thread_struct {
	struct {
		unsigned long tp_value;
	} uw;
};

#define THREAD_POINTER thread.uw.tp_value
#else
struct thread_struct {
	unsigned long fsbase;
};

#define THREAD_POINTER thread.fsbase
#endif

typedef struct {
	int counter;
} atomic_t;

struct signal_struct {
	atomic_t live;
};

struct sched_entity {
	__u64 sum_exec_runtime;
	__u64 prev_sum_exec_runtime;
};

struct task_struct___before_5_14 {
	long state;
};

struct task_struct {
	unsigned int __state; // NOLINT(*-reserved-identifier)
	unsigned int flags;
	void *stack;
	struct sched_entity se;
	unsigned int in_execve : 1;
	int pid;
	int tgid;
	struct mm_struct *mm;
	unsigned long min_flt;
	unsigned long maj_flt;
	__u64 parent_exec_id;
	__u64 self_exec_id;
	struct task_struct *real_parent;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct signal_struct *signal;
	struct thread_struct thread;
};

struct bpf_iter__task { // NOLINT(*-reserved-identifier)
	struct task_struct *task;
};

struct hrtimer {
	__s64 _softexpires;
	__u8 state;
};

struct hw_perf_event {
	struct hrtimer hrtimer;
};

struct perf_event {
	struct hw_perf_event hw;
};

// What a perf_event program's argument really points to.
struct bpf_perf_event_data_kern {
	struct perf_event *event;
};

#pragma clang attribute pop
