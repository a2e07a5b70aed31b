#include "agent/wall/wall_phases.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <glib.h>
#include <sched.h>

#include "bpf/waits/cpu_timer.h"

struct wall_phases {
	int map_fd;
	int64_t period_ns;
	bool is_known;
	unsigned int cpu_count;
	struct cpu_timer timers[]; // by CPU
};

static void set_timer(struct wall_phases *phases, unsigned int cpu, struct cpu_timer timer)
{
	phases->timers[cpu] = timer;
	bpf_map_update_elem(phases->map_fd, &cpu, &timer, BPF_ANY);
}

struct wall_phases *wall_phases_new(int map_fd, int64_t period_ns)
{
	const unsigned int cpus = libbpf_num_possible_cpus();
	struct wall_phases *phases = g_malloc0(sizeof(*phases) + cpus * sizeof(*phases->timers));

	phases->map_fd = map_fd;
	phases->period_ns = period_ns;
	phases->cpu_count = cpus;
	for (unsigned int cpu = 0; cpu < cpus; cpu++)
		set_timer(phases, cpu, (struct cpu_timer){ 0 });
	return phases;
}

void wall_phases_free(struct wall_phases *phases)
{
	g_free(phases);
}

void wall_phases_learn(struct wall_phases *phases, unsigned int cpu, int64_t due_ns,
		       uint64_t hrtimer)
{
	const struct cpu_timer timer = { .phase_ns = due_ns % phases->period_ns,
					 .hrtimer = hrtimer };

	// The timers were started together, so the first tick is a good guess for them all.
	for (unsigned int other = 0; other < phases->cpu_count && !phases->is_known; other++)
		set_timer(phases, other, (struct cpu_timer){ .phase_ns = timer.phase_ns });
	phases->is_known = true;
	if (phases->timers[cpu].phase_ns != timer.phase_ns ||
	    phases->timers[cpu].hrtimer != hrtimer)
		set_timer(phases, cpu, timer);
}

int64_t wall_phases_next(const struct wall_phases *phases, int64_t time_ns)
{
	const int64_t phase_ns = (int64_t)phases->timers[MAX(sched_getcpu(), 0)].phase_ns;

	return time_ns + phases->period_ns - (time_ns - phase_ns) % phases->period_ns;
}
