// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The values of the map `cpu_timers` in bpf/wall.bpf.c: what the agent has learned of each CPU's.
#pragma once

#include <linux/types.h>

struct cpu_timer {
	__u64 phase_ns; // where in a period it is due
	__u64 hrtimer; // its address in the kernel; 0 until it has sampled a Ruby
	__u64 due_ns; // as the kernel last read it from there
};
