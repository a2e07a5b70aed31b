// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What wall mode knows of processes with no look-up in a map. The agent has it mapped. Ids that
// share a slot cost only time.
#pragma once

#include <linux/types.h>

#define STRANGER_SLOTS 4096
#define SWITCHING_RUBIES 1024

// A cache line for one Ruby.
struct switching_ruby {
	__u64 count; // rises whenever one of its threads wakes or switches
	__u64 serial; // as of when one last left a CPU
	__u64 check; // `serial` ^ its id, so a slot that two processes write at once is only a miss
	__u64 padding[5];
};

struct switch_tables {
	struct switching_ruby rubies[SWITCHING_RUBIES];
	__u32 strangers[STRANGER_SLOTS]; // ids that were found to be no Ruby's
};

static inline struct switching_ruby *switching_ruby_of(struct switch_tables *tables, __u32 pid)
{
	return &tables->rubies[pid % SWITCHING_RUBIES];
}

static inline __u32 *stranger_slot(struct switch_tables *tables, __u32 pid)
{
	return &tables->strangers[pid % STRANGER_SLOTS];
}

// Call it when `pid` may have become a Ruby's.
static inline void switch_tables_admit(struct switch_tables *tables, __u32 pid)
{
	if (*stranger_slot(tables, pid) == pid)
		*stranger_slot(tables, pid) = 0;
}

// Call it when `pid` may have become another process's, or another program's.
static inline void switch_tables_forget(struct switch_tables *tables, __u32 pid)
{
	switch_tables_admit(tables, pid);
	switching_ruby_of(tables, pid)->check = 0;
}
