// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The kernel's fields that lead from a thread to what it waits on, as in bpf/kernel_types.h.
#pragma once

#include "bpf/kernel_types.h"

#define TASK_INTERRUPTIBLE 1
#define TASK_UNINTERRUPTIBLE 2

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFREG 0100000
#define S_IFBLK 0060000
#define S_IFIFO 0010000

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct super_block {
	unsigned long s_magic;
};

struct inode {
	unsigned short i_mode;
	struct super_block *i_sb;
};

struct file {
	struct inode *f_inode;
	void *private_data;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct in6_addr {
	int in6_u;
};

struct sock_common {
	__u32 skc_daddr;
	__u32 skc_rcv_saddr;
	__u16 skc_dport;
	__u16 skc_num;
	unsigned short skc_family;
	struct in6_addr skc_v6_daddr;
	struct in6_addr skc_v6_rcv_saddr;
};

struct sock {
	struct sock_common __sk_common; // NOLINT(*-reserved-identifier)
	__u32 sk_max_ack_backlog;
};

struct socket {
	struct sock *sk;
};

struct sockaddr_un {
	char sun_path[108];
};

typedef struct refcount_struct {
	atomic_t refs;
} refcount_t;

struct unix_address {
	refcount_t refcnt;
	int len;
	struct sockaddr_un name[1];
};

struct unix_sock {
	struct unix_address *addr;
	struct sock *peer;
};

struct hlist_node {
	struct hlist_node *next;
};

struct hlist_head {
	struct hlist_node *first;
};

struct pid___waits {
	struct hlist_head tasks[1];
};

struct proc_inode {
	struct pid___waits *pid;
	struct inode vfs_inode;
};

struct rq {
	__u64 clock;
	__u64 clock_task;
};

struct cfs_rq {
	struct rq *rq;
};

struct sched_entity___waits {
	__u64 exec_start;
	struct cfs_rq *cfs_rq;
};

struct task_struct___waits {
	struct sched_entity___waits se;
	unsigned int in_iowait : 1;
	struct hlist_node pid_links[1];
	struct files_struct *files;
};

#if ARCH_ARM64
struct pt_regs___call {
	unsigned long long regs[31];
	unsigned long long orig_x0;
	int syscallno;
};
#else
struct pt_regs___call {
	unsigned long di, si, dx, r10, orig_ax;
};
#endif

#pragma clang attribute pop
