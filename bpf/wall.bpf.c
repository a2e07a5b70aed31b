// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Follows Ruby's threads on and off the CPUs, tells of each wait that a tick fell in, and samples
// those that may be too short for the agent to read.
// docs/architecture.md says how the parts of wall time add up.
#include "bpf/cost.h"
#include "bpf/native/sleepers.h"
#include "bpf/sample.h"
#include "bpf/waits/cause.h"
#include "bpf/waits/cpu_timer.h"
#include "bpf/waits/schedules.h"
#include "bpf/waits/switch_tables.h"
#include "bpf/walker/gvl.h"

#define LONGEST_HOLD_UP_NS 1000000000

// Nothing is ever deleted. The entries that go to make room are those of threads that have ended or
// slept for long, and a thread with no entry is taken to be asleep.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1); // the agent sets the size
	__type(key, struct thread_key);
	__type(value, struct thread_schedule);
} schedules SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); // the agent sets the number of CPUs
	__type(key, __u32);
	__type(value, struct cpu_timer);
} cpu_timers SEC(".maps");

struct switch_tables switch_tables;
struct schedules_query schedules_query;
__u64 period_ns;
__u64 short_wait_ns;
__u64 counted_until_ns; // the agent's latest round
bool timers_follow_threads; // each counts one thread's time on the CPUs, and has no phase
bool takes_samples;

static __always_inline __u32 id_of(const struct task_struct *task)
{
	return settings.agent_pid_namespace ? process_id(task) : (__u32)task->tgid;
}

// Most of a machine's switches end at this, which calls no helper.
static __always_inline bool is_stranger(__u32 pid)
{
	return *stranger_slot(&switch_tables, pid) == pid || (only_pid && pid != only_pid);
}

static __always_inline __u64 next_switch_of(__u32 pid)
{
	return switching_ruby_of(&switch_tables, pid)->count + 1;
}

// The entry of `pid` if it is a Ruby, one of whose threads wakes or switches.
static __always_inline const struct process *switching_process(__u32 pid)
{
	const struct process *process = ruby_process(pid);
	struct switching_ruby *ruby = switching_ruby_of(&switch_tables, pid);

	if (!process) {
		*stranger_slot(&switch_tables, pid) = pid;
		return NULL;
	}
	ruby->count++;
	ruby->serial = process->serial;
	ruby->check = process->serial ^ pid;
	return process;
}

// The same for its serial alone, or 0, and mostly with no look-up. After an exec the serial is out
// of date until a thread leaves its CPU, but until then the kernel has begun no wait either.
static __always_inline __u64 switching_serial(__u32 pid)
{
	struct switching_ruby *ruby = switching_ruby_of(&switch_tables, pid);
	const __u64 serial = *(volatile __u64 *)&ruby->serial;

	if ((ruby->check ^ serial) == pid) {
		ruby->count++;
		return serial;
	}

	const struct process *process = switching_process(pid);

	return process ? process->serial : 0;
}

static __always_inline struct thread_key key_of(__u64 serial, const struct task_struct *task)
{
	return (struct thread_key){ serial, task->THREAD_POINTER };
}

static __always_inline struct thread_schedule *schedule_of(const struct thread_key *key)
{
	struct thread_schedule *schedule = bpf_map_lookup_elem(&schedules, key);

	if (schedule)
		return schedule;
	bpf_map_update_elem(&schedules, key, &(struct thread_schedule){ 0 }, BPF_NOEXIST);
	return bpf_map_lookup_elem(&schedules, key);
}

static __always_inline __u64 ticks_until(const struct thread_wait *wait, __u64 time_ns)
{
	return time_ns < wait->first_tick_ns ? 0 : (time_ns - wait->first_tick_ns) / period_ns + 1;
}

// A timer is periods late when a hypervisor has taken the CPU. But one that is throttled or closed
// stands still, and gives none of those ticks later.
static __always_inline bool is_held_up(const struct hrtimer *hrtimer, __u64 late_ns)
{
	return late_ns < LONGEST_HOLD_UP_NS && bpf_core_field_exists(hrtimer->state) &&
	       BPF_CORE_READ(hrtimer, state) == HRTIMER_STATE_ENQUEUED;
}

static __attribute__((noinline)) __u64 read_next_tick(struct cpu_timer *timer, __u64 now)
{
	const struct hrtimer *hrtimer = (const struct hrtimer *)timer->hrtimer;
	const __u64 due_ns = hrtimer ? BPF_CORE_READ(hrtimer, _softexpires) : 0;

	if (due_ns <= now + period_ns &&
	    (due_ns + period_ns > now || is_held_up(hrtimer, now - due_ns)))
		return timer->due_ns = due_ns;
	return now + period_ns - (now - timer->phase_ns) % period_ns;
}

// When the tick is due that this CPU's timer has not given yet, which can be before `now`. Then
// only the timer itself can say: its interrupt is late by a varying time, and often ends a sleep.
static __always_inline __u64 next_tick_here(__u64 now)
{
	struct cpu_timer *timer =
		bpf_map_lookup_elem(&cpu_timers, &(__u32){ bpf_get_smp_processor_id() });

	if (!timer)
		return now;
	return timer->due_ns > now ? timer->due_ns : read_next_tick(timer, now);
}

// Moves `now` so that the wait's ticks end just where those of this CPU's timer go on. After a move
// between CPUs whose timers are far apart, that would distort the wait.
static __always_inline __u64 end_by_timer(const struct thread_wait *wait, __u64 now)
{
	if (timers_follow_threads)
		return now;

	const __u64 due_ns = next_tick_here(now);
	const __u64 next_ns =
		wait->first_tick_ns + ticks_until(wait, due_ns - period_ns / 2) * period_ns;
	const __u64 apart_ns = next_ns > due_ns ? next_ns - due_ns : due_ns - next_ns;

	if (apart_ns > short_wait_ns || apart_ns > now - wait->since_ns)
		return now;
	if (now >= next_ns)
		return next_ns - 1;
	return now + period_ns < next_ns ? next_ns - period_ns : now;
}

static __always_inline void end_wait(struct thread_schedule *schedule, __u64 ended_ns,
				     __u64 latest_end_ns, const struct task_struct *task, __u32 pid,
				     __u64 serial)
{
	const struct thread_wait *wait = &schedule->wait;
	const __u64 ticks = ticks_until(wait, latest_end_ns);

	if (ticks && takes_samples) {
		struct {
			struct wait_note note;
			struct record_end end;
		} record = { { *wait, ended_ns, latest_end_ns, serial, pid,
			       task->pid == task->tgid },
			     record_end(EVENT_NOTE) };
		const __u64 counted = ticks_until(wait, counted_until_ns);

		if (!event_send(&record, sizeof(record), events_are_piling_up()) && ticks > counted)
			loss_add(KERNEL_LOSS_RING_FULL, ticks - counted);
	}
	schedule->until_tick_ns = wait->first_tick_ns + ticks * period_ns - ended_ns;
	schedule->wait.thread = 0;
}

// This and note_switch_out() are not inlined, as their locals would add to the walk's stack.
static __attribute__((noinline)) void note_switch_in(const struct task_struct *task, __u64 serial,
						     __u32 pid, __u64 now)
{
	const struct thread_key key = key_of(serial, task);
	struct thread_schedule *schedule = schedule_of(&key);

	if (!schedule || !schedule->wait.thread)
		return;

	const __u64 ended_ns = end_by_timer(&schedule->wait, now);

	end_wait(schedule, ended_ns, ended_ns, task, pid, key.serial);
}

// Some kernels do not trace every switch. The scheduler knows how long this turn has been, but its
// clock starts at the wake-up. So the agent gives the wait every tick that the timer has not had.
static __always_inline void end_untraced_wait(struct thread_schedule *schedule, __u64 now,
					      const struct task_struct *task, __u32 pid,
					      __u64 serial)
{
	const __u64 ended_ns = now - (task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime);

	end_wait(schedule, ended_ns,
		 timers_follow_threads ? ended_ns : end_by_timer(&schedule->wait, now), task, pid,
		 serial);
}

// The rb_thread_t that runs `ec`, or 0. A native thread goes on pointing at a Ruby thread that has
// ended, whose stack is gone, and at an M:N thread that has been parked.
static __always_inline __u64 thread_running(const struct walk_layout *layout, __u64 ec)
{
	struct walker *walker = walker_of(bpf_get_smp_processor_id()); // only for its room

	if (!walker || !view_load(&walker->view, ec, layout->ec_thread_ptr + 8) ||
	    !loaded_word(&walker->view, layout->ec_vm_stack))
		return 0;

	const __u64 thread = loaded_word(&walker->view, layout->ec_thread_ptr);

	return !layout->thread_nt || memory_word(NULL, thread + layout->thread_nt) ? thread : 0;
}

// A thread's variables stay where they are once Ruby has used them, so the way there is kept. What
// they lead to is not: a native thread that is reused can at first still point at another's ec.
static __always_inline __u64 current_ruby_thread(const struct walk_target *target,
						 const struct task_struct *task,
						 struct thread_schedule *schedule)
{
	const __u64 slot = schedule->latest_thread && schedule->thread_id == (__u64)task->pid
				   ? schedule->tls_slot
				   : tls_slot_of(target, NULL, task->THREAD_POINTER);
	const __u64 thread = thread_running(&target->layout, ec_in_tls_slot(target, NULL, slot));

	schedule->latest_thread = thread;
	schedule->tls_slot = slot;
	schedule->thread_id = task->pid;
	return thread;
}

// A wait has the ticks that the thread's timer would have given it, had it stayed on its CPU.
static __always_inline __u64 first_tick(const struct thread_schedule *schedule, __u64 now)
{
	if (!timers_follow_threads)
		return next_tick_here(now);
	return now + (schedule->until_tick_ns ?: bpf_get_prandom_u32() % period_ns + 1);
}

// Gives the wait that begins, if it is to be sampled.
static __attribute__((noinline)) const struct thread_wait *
note_switch_out(const __u64 *arguments, const struct process *process, __u32 pid, __u64 now)
{
	const struct task_struct *task = (const struct task_struct *)arguments[1];
	const struct thread_key key = key_of(process->serial, task);
	struct thread_schedule *schedule = schedule_of(&key);

	if (!schedule)
		return NULL;

	struct thread_wait *wait = &schedule->wait;

	// A wait that the agent has only assumed is no wait, unless the thread was woken from it.
	if (wait->thread && (wait->runnable_ns || schedule->latest_thread))
		end_untraced_wait(schedule, now, task, pid, key.serial);
	if (task->flags & PF_EXITING) {
		*schedule = (struct thread_schedule){ 0 }; // the next thread may get the same key
		return NULL;
	}
	if (settings.native)
		native_note_sleeper(&key);

	wait->since_ns = now;
	wait->first_tick_ns = first_tick(schedule, now);
	wait->runnable_ns = (bool)arguments[0] || !traced_task_state(task) ? now : 0;
	wait->thread = current_ruby_thread(&process->target, task, schedule);
	wait->cause = wait->thread && !wait->runnable_ns && !sleeps_in_futex(task)
			      ? cause_of_current()
			      : REASON_UNKNOWN;
	return takes_samples && wait->thread && wait->first_tick_ns <= now + short_wait_ns ? wait
											   : NULL;
}

// Says whether the thread is Ruby's. Only the one that holds the GVL can be collecting.
WALKER_STEP int describe_wait(__u64 cpu)
{
	struct walker *walker = walker_of(cpu);

	if (!walker)
		return false;

	struct view *view = &walker->view;
	struct sample_event *sample = &walker->event.sample;

	if (!view_load(view, sample->thread, view->target.layout.thread_name + 8))
		return false;

	const __u64 owner = loaded_thread_gvl_owner(view);

	if (owner != sample->thread)
		sample->gc_phase = GC_PHASE_NONE;
	if (loaded_thread_waits_for_gvl(view, sample->thread, owner))
		sample->details[WAIT_STATE] = THREAD_WAITS_FOR_GVL;
	return true;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
	const struct task_struct *next = (const struct task_struct *)arguments[2];
	const __u32 next_pid = id_of(next);
	const __u32 pid = id_of((const struct task_struct *)arguments[1]);

	if (is_stranger(next_pid) && is_stranger(pid))
		return 0;

	COUNT_COST_OF_RUN(next_switch_of(is_stranger(pid) ? next_pid : pid));
	const struct process *process = is_stranger(pid) ? NULL : switching_process(pid);
	const __u64 next_serial = is_stranger(next_pid) ? 0 : switching_serial(next_pid);

	if (!next_serial && !process)
		return 0;

	const __u64 now = bpf_ktime_get_ns();

	if (next_serial)
		note_switch_in(next, next_serial, next_pid, now);

	const struct thread_wait *wait =
		process ? note_switch_out(arguments, process, pid, now) : NULL;
	struct walker *walker = wait ? sample_take(process, pid) : NULL;

	if (!walker)
		return 0;

	struct sample_event *sample = &walker->event.sample;

	sample->time_ns = wait->since_ns;
	sample->details[WAIT_FIRST_TICK] = wait->first_tick_ns;
	sample->details[WAIT_STATE] = wait->runnable_ns ? THREAD_RUNNABLE : THREAD_BLOCKED;
	sample->details[WAIT_CAUSE] = wait->cause;
	if (describe_wait(bpf_get_smp_processor_id()))
		sample_send(walker, arguments);
	else
		sample_discard(walker);
	return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(const __u64 *arguments)
{
	const struct task_struct *task = (const struct task_struct *)arguments[0];
	const __u32 pid = id_of(task);

	if (is_stranger(pid))
		return 0;

	COUNT_COST_OF_RUN(next_switch_of(pid));
	const struct thread_key key = key_of(switching_serial(pid), task);
	struct thread_schedule *schedule =
		key.serial ? bpf_map_lookup_elem(&schedules, &key) : NULL;

	if (schedule && schedule->wait.thread && !schedule->wait.runnable_ns)
		schedule->wait.runnable_ns = bpf_ktime_get_ns();
	return 0;
}

// A fork of a Ruby may get the id that a stranger or another Ruby had.
SEC("tp_btf/sched_process_fork")
int on_new_task(const __u64 *arguments)
{
	const struct task_struct *task = (const struct task_struct *)arguments[1];

	if (task->pid == task->tgid)
		switch_tables_forget(&switch_tables, id_of(task));
	return 0;
}

// The agent runs this itself, in place of a system call for each thread.
SEC("raw_tp")
int query_schedules(void)
{
	for (__u64 i = 0; i < MAX_QUERIED_SCHEDULES && i < schedules_query.count; i++) {
		struct queried_schedule *queried = &schedules_query.threads[i];
		const struct thread_key key = { schedules_query.serial, queried->thread_pointer };
		const struct thread_schedule *schedule = bpf_map_lookup_elem(&schedules, &key);

		queried->is_known = false;
		if (!schedule)
			continue;
		queried->is_known = true;
		queried->schedule = *schedule;
	}
	return 0;
}
