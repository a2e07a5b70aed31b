// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The values of the map `schedules` in bpf/wall.bpf.c, and the agent's question about several.
#pragma once

#include "bpf/shared.h"

// What the scheduler has done with a native thread.
struct thread_schedule {
	struct thread_wait wait;
	__u64 until_tick_ns; // what its previous wait left of a period

	// As of when it last left a CPU.
	__u64 latest_thread; // its rb_thread_t, or 0
	__u64 tls_slot; // the address of the variable that led there
	__u64 thread_id;
};

#define MAX_QUERIED_SCHEDULES 64

struct schedules_query {
	__u64 serial; // of their process
	__u64 count;
	struct queried_schedule {
		__u64 thread_pointer;
		__u64 is_known;
		struct thread_schedule schedule;
	} threads[MAX_QUERIED_SCHEDULES];
};
