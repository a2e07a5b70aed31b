#include "agent/sampler/timer_watch.h"

#include "agent/base/clock.h"

#define SLOWEST_JIFFY_NS (10 * NS_PER_MS)
#define READ_INTERVAL_NS (NS_PER_SECOND / 2)

void timer_watch_cpus(struct timer_watch *watch, struct timers *timers, uint32_t cpu_changes,
		      struct tally *tally)
{
	if (cpu_changes == watch->cpu_changes)
		return;
	watch->cpu_changes = cpu_changes;
	tally->losses[LOSS_CPU_ONLINE] += timers_renew(timers);
	for (const GSList *at = watch->further; at; at = at->next)
		timers_renew(at->data);
}

void timer_watch_add(struct timer_watch *watch, struct timers *further)
{
	watch->further = g_slist_prepend(watch->further, further);
}

void timer_watch_remove(struct timer_watch *watch, struct timers *further)
{
	watch->further = g_slist_remove(watch->further, further);
}

// The limit holds for each jiffy, and is rounded up (update_perf_cpu_limits() in the kernel).
static double passing_share(int64_t period_ns)
{
	struct timespec jiffy;

	clock_getres(CLOCK_MONOTONIC_COARSE, &jiffy);

	const int64_t jiffies = (NS_PER_SECOND + jiffy.tv_nsec / 2) / jiffy.tv_nsec;
	const int64_t in_jiffy = (timers_highest_rate() + jiffies - 1) / jiffies;

	return MIN((double)in_jiffy * (double)period_ns / (double)jiffy.tv_nsec, 1);
}

void timer_watch_limit(struct timer_watch *watch, struct tally *tally)
{
	if (watch->period_ns >= SLOWEST_JIFFY_NS)
		return;
	if (monotonic_ns() >= watch->next_read_ns) {
		watch->passing_share = passing_share(watch->period_ns);
		watch->next_read_ns = monotonic_ns() + READ_INTERVAL_NS;
	}

	const uint64_t lost = (uint64_t)((double)watch->samples * (1 / watch->passing_share - 1));

	// A few samples may stand for less than one that was lost.
	if (lost || watch->passing_share == 1)
		watch->samples = 0;
	tally->losses[LOSS_THROTTLED] += lost;
}
