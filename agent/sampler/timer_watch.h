// What the kernel does to the CPUs' timers behind our back. It drops the timer of a CPU that goes
// offline, gives none to one that comes online, and throttles them all if it lowers its limit.
#pragma once

#include "agent/profile/losses.h"
#include "agent/sampler/timers.h"

struct timer_watch {
	int64_t period_ns;
	GSList *further; // of struct timers at other rates, which are renewed too
	uint32_t cpu_changes; // the kernel's count, when the timers were last renewed
	uint64_t samples; // since the limit was last read; the owner counts them
	int64_t next_read_ns;
	double passing_share; // of a busy CPU's ticks, by that limit
};

void timer_watch_add(struct timer_watch *watch, struct timers *further);
void timer_watch_remove(struct timer_watch *watch, struct timers *further);

// Gives a timer to each online CPU that lacks one, if `cpu_changes` is news.
void timer_watch_cpus(struct timer_watch *watch, struct timers *timers, uint32_t cpu_changes,
		      struct tally *tally);

// Counts the ticks that throttling has cost. The kernel does not say, so this is an estimate that
// is right for a busy CPU, and too high for one that is often idle.
void timer_watch_limit(struct timer_watch *watch, struct tally *tally);
