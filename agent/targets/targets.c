#include "agent/targets/targets.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/base/cleanup.h"
#include "agent/base/clock.h"
#include "agent/base/log.h"
#include "agent/process/proc.h"
#include "agent/process/process_tree.h"
#include "agent/targets/inspection.h"

// After an exec, the dynamic linker has yet to load libruby, and then the VM has to start. Should
// that take longer than these inspections, the first timer tick in the process prompts another.
#define INSPECTIONS_AFTER_EXEC 3
#define FIRST_DELAY_NS (2 * NS_PER_MS)

#define MAX_DELAY_NS (10 * NS_PER_SECOND)
#define USUAL_START_NS (250 * NS_PER_MS)
#define START_PATIENCE_NS (3 * NS_PER_SECOND)
#define INSPECTING_AT_A_TIME_NS (10 * NS_PER_MS)
#define MAX_REPORTED_OBSTACLES 32
#define LATE_SAMPLES_NS (100 * NS_PER_MS)
#define MAX_TREE_SCANS 8
#define REPAIR_INTERVAL_NS NS_PER_SECOND

// A server that has booted seldom changes its name or its cgroup, and asking /proc about each of
// hundreds in every window would cost as much as their samples.
#define SETTLED_NS (PROCESS_SETTLED_SECONDS * NS_PER_SECOND)

struct targets {
	struct sampler *sampler;
	struct process_table *processes;
	struct tally *tally;
	struct target_listener listener;
	struct inspector *inspector;
	GHashTable *by_pid;
	GHashTable *due; // the set of targets that have a next inspection
	bool exits_are_in_doubt; // events were lost since the last review
	int repairs_left;
	int64_t next_repair_ns; // no repair comes sooner
	unsigned int ever_profiled;
	char *latest_obstacle;
	GHashTable *reported_obstacles; // NULL until reporting begins
};

static void target_free(void *data)
{
	struct target *target = data;

	inspection_abandon(target);
	ruby_namer_free(target->namer);
	g_clear_pointer(&target->labels, g_array_unref);
	g_free(target->obstacle);
	g_free(target);
}

GList *targets_list(const struct targets *targets)
{
	return g_hash_table_get_values(targets->by_pid);
}

static struct target *find(const struct targets *targets, pid_t pid)
{
	return g_hash_table_lookup(targets->by_pid, GINT_TO_POINTER(pid));
}

struct target *targets_find(const struct targets *targets, pid_t pid, uint64_t serial)
{
	struct target *target = find(targets, pid);

	return target && target->serial == serial ? target : NULL;
}

struct target_counts targets_count(const struct targets *targets)
{
	g_autoptr(GList) all = targets_list(targets);
	struct target_counts counts = { .ever_profiled = targets->ever_profiled };

	for (const GList *at = all; at; at = at->next) {
		const struct target *target = at->data;

		counts.in_state[target->state]++;
	}
	return counts;
}

static void count_lost_ticks(struct targets *targets, enum loss loss, uint32_t ticks, uint32_t from)
{
	if (ticks > from)
		targets->tally->losses[loss] += ticks - from;
}

static void count_ticks_before_attach(struct targets *targets, const struct target *target,
				      uint32_t ticks)
{
	count_lost_ticks(targets, LOSS_BEFORE_ATTACH, ticks,
			 MAX(target->ticks_before_load, target->ticks_before_start));
}

static bool is_stuck(const struct target *target)
{
	return target->state == TARGET_REFUSED ||
	       (target->state == TARGET_STARTING &&
		monotonic_ns() - target->starting_since_ns > START_PATIENCE_NS);
}

// By its CPU time: on a crowded machine, a Ruby that is only starting can be slow to do so.
static bool should_have_started(const struct targets *targets, const struct target *target,
				uint32_t idle_ticks)
{
	return target->state == TARGET_STARTING &&
	       ((int64_t)idle_ticks - target->ticks_before_load) *
			       sampler_period_ns(targets->sampler) >
		       USUAL_START_NS;
}

// Counts the ticks that a Ruby has lost by never being profiled.
static void settle_losses(struct targets *targets, const struct target *target, uint32_t idle_ticks)
{
	if (is_stuck(target) || should_have_started(targets, target, idle_ticks))
		count_lost_ticks(targets, LOSS_REFUSED_RUBY, idle_ticks, target->ticks_before_load);
	else if (target->state == TARGET_STARTING)
		count_ticks_before_attach(targets, target, idle_ticks);
}

// Takes over `vm`.
static void begin_profiling(struct targets *targets, struct target *target, struct ruby_vm *vm,
			    const struct target *relative)
{
	struct ruby_namer *earlier = target->namer;

	target->namer = ruby_namer_new(vm, target->serial, relative ? relative->namer : NULL);
	target->version = vm->version;
	target->state = TARGET_PROFILED;
	targets->ever_profiled += !earlier;
	ruby_namer_free(earlier);
	g_clear_pointer(&target->obstacle, g_free);
	g_hash_table_remove(targets->due, target);
}

static void end_profiling(struct targets *targets, struct target *target)
{
	if (target->state == TARGET_PROFILED)
		targets->listener.on_end(targets->listener.context, target);
}

static void forget(struct targets *targets, pid_t pid, uint32_t idle_ticks)
{
	struct target *target = find(targets, pid);

	if (!target)
		return;
	settle_losses(targets, target, idle_ticks);
	end_profiling(targets, target);
	g_hash_table_remove(targets->due, target);
	g_hash_table_remove(targets->by_pid, GINT_TO_POINTER(pid));
}

// Finds the target or adds it. A newer serial is a new process, or a new program, under the same
// id.
static struct target *adopt(struct targets *targets, pid_t pid, uint64_t serial)
{
	struct target *target = targets_find(targets, pid, serial);

	if (target)
		return target;
	forget(targets, pid, 0);
	target = g_new(struct target, 1);
	*target = (struct target){ .pid = pid, .serial = serial };
	g_hash_table_insert(targets->by_pid, GINT_TO_POINTER(pid), target);
	return target;
}

static void inspect_after(struct targets *targets, struct target *target, int64_t delay_ns)
{
	target->next_inspection_ns = monotonic_ns() + delay_ns;
	g_hash_table_add(targets->due, target);
}

static void inspect_now(struct targets *targets, struct target *target)
{
	if (target->inspection) {
		inspect_after(targets, target, 0);
		return;
	}
	g_hash_table_remove(targets->due, target);
	if (target->pid != getpid() && target->state != TARGET_PROFILED)
		inspection_begin(targets->inspector, target, false);
}

// Not at once, as its last samples and its exit may be in the ring buffer.
static void forget_soon_if_without_entry(struct targets *targets, struct target *target)
{
	struct process process;

	if ((target->has_ended && g_hash_table_contains(targets->due, target)) ||
	    process_table_get(targets->processes, target->pid, &process))
		return;
	target->has_ended = true;
	inspect_after(targets, target, LATE_SAMPLES_NS);
}

// Makes the kernel's table agree with its tasks, and the targets with the table.
static void repair(struct targets *targets)
{
	g_autoptr(GList) all = targets_list(targets);
	g_autoptr(GArray) pids = process_table_list(targets->processes);
	struct process process;

	for (const GList *at = all; at; at = at->next)
		forget_soon_if_without_entry(targets, at->data);

	// A process that only sleeps would never come up in a sample.
	for (guint i = 0; i < pids->len; i++) {
		const pid_t pid = g_array_index(pids, pid_t, i);

		if (process_table_get(targets->processes, pid, &process) &&
		    !targets_find(targets, pid, process.serial))
			inspect_after(targets, adopt(targets, pid, process.serial), 0);
	}
	process_table_repair(targets->processes);
}

static int64_t repair_if_due(struct targets *targets)
{
	if (targets->repairs_left && targets->next_repair_ns <= monotonic_ns()) {
		repair(targets);
		targets->repairs_left--;
		targets->next_repair_ns = monotonic_ns() + REPAIR_INTERVAL_NS;
	}
	return targets->repairs_left ? targets->next_repair_ns : NEVER;
}

int64_t targets_inspect_due(struct targets *targets)
{
	int64_t next_ns = repair_if_due(targets);
	g_autoptr(GList) due = g_hash_table_get_keys(targets->due);
	const int64_t began_ns = monotonic_ns();

	for (const GList *at = due; at; at = at->next) {
		struct target *target = at->data;

		if (target->has_ended && target->next_inspection_ns <= began_ns) {
			forget(targets, target->pid, 0);
			continue;
		}
		// Samples must not wait for a crowd of new processes.
		if (target->next_inspection_ns <= began_ns && !target->inspection &&
		    monotonic_ns() - began_ns < INSPECTING_AT_A_TIME_NS)
			inspect_now(targets, target);
		// The end of an inspection that is under way wakes us.
		if (!target->inspection && g_hash_table_contains(targets->due, target))
			next_ns = MIN(next_ns, target->next_inspection_ns);
	}
	return next_ns;
}

// Once for each reason: a server's workers would all say the same.
static void report_if_refused(struct targets *targets, const struct target *target)
{
	GHashTable *reported = targets->reported_obstacles;

	if (reported && is_stuck(target) && g_hash_table_size(reported) < MAX_REPORTED_OBSTACLES &&
	    g_hash_table_add(reported, g_strdup(target->obstacle)))
		log_message("process %d is not profiled: %s", target->pid, target->obstacle);
}

void targets_report_refusals(struct targets *targets)
{
	g_autoptr(GList) all = targets_list(targets);

	targets->reported_obstacles = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	for (const GList *at = all; at; at = at->next)
		report_if_refused(targets, at->data);
}

const char *targets_latest_obstacle(const struct targets *targets)
{
	return targets->latest_obstacle;
}

static void set_obstacle(struct target *target, enum target_state state, const char *obstacle)
{
	target->state = state;
	g_free(target->obstacle);
	target->obstacle = g_strdup(obstacle);
}

static void note_failure(struct targets *targets, struct target *target, const GError *error)
{
	const bool not_ready = error->code == ERROR_NOT_READY;

	if (target->state != TARGET_STARTING)
		target->starting_since_ns = monotonic_ns();
	if (not_ready)
		inspect_after(targets, target,
			      CLAMP((monotonic_ns() - target->starting_since_ns) / 4,
				    FIRST_DELAY_NS, MAX_DELAY_NS));
	set_obstacle(target, not_ready ? TARGET_STARTING : TARGET_REFUSED, error->message);
	g_free(targets->latest_obstacle);
	targets->latest_obstacle = g_strdup_printf("process %d: %s", target->pid, error->message);
	report_if_refused(targets, target);
}

// False if it has exited or execed meanwhile. That event is then on its way.
static bool read_entry(const struct targets *targets, const struct target *target,
		       struct process *process)
{
	return process_table_get(targets->processes, target->pid, process) &&
	       process->serial == target->serial;
}

static void exclude(struct targets *targets, struct target *target, const char *why_excluded)
{
	struct process process;

	if (read_entry(targets, target, &process)) {
		target->ticks_before_load = process.idle_ticks;
		if (process.target.vm) {
			process.target.vm = 0;
			process_table_set(targets->processes, target->pid, &process);
		}
	}
	end_profiling(targets, target);
	set_obstacle(target, TARGET_EXCLUDED, why_excluded);
}

// Workers that forked before we came have their VM at one address, which ASLR gives no one else.
// Without ASLR, strangers share their names too, and fingerprints keep that right.
static const struct target *find_relative(const struct targets *targets, const struct ruby_vm *vm)
{
	GHashTableIter each;
	void *other;

	g_hash_table_iter_init(&each, targets->by_pid);
	while (g_hash_table_iter_next(&each, NULL, &other))
		if (target_vm(other) && target_vm(other)->view.target.vm == vm->view.target.vm)
			return other;
	return NULL;
}

static void apply_finding(struct targets *targets, struct target *target,
			  struct inspection_result *result)
{
	const GError *error = result->error;
	struct process process;

	if (target->state == TARGET_PROFILED || !read_entry(targets, target, &process))
		return;

	if (result->vm) {
		if (target->state != TARGET_EXCLUDED)
			count_ticks_before_attach(targets, target, process.idle_ticks);
		begin_profiling(targets, target, result->vm, find_relative(targets, result->vm));
		process.target = g_steal_pointer(&result->vm)->view.target;
		process_table_set(targets->processes, target->pid, &process);
		targets->listener.on_begin(targets->listener.context, target);
	} else if (error->code == ERROR_NOT_RUBY) {
		set_obstacle(target, TARGET_OTHER, NULL);
		// Code that was mapped during the inspection may be a Ruby, whose ticks these are.
		if (!g_hash_table_contains(targets->due, target))
			target->ticks_before_load = process.idle_ticks;
		if (--target->inspections_left > 0)
			inspect_after(targets, target,
				      FIRST_DELAY_NS << (INSPECTIONS_AFTER_EXEC -
							 target->inspections_left));
	} else if (error->code != ERROR_PROCESS_GONE) {
		if (error->code == ERROR_NOT_READY)
			target->ticks_before_start = process.idle_ticks;
		note_failure(targets, target, error);
	}
}

static void on_inspected(void *context, struct target *target, struct inspection_result *result)
{
	struct targets *targets = context;

	if (result->is_ruby && !result->is_review)
		target->version = result->version;
	g_clear_pointer(&target->labels, g_array_unref);
	target->labels = g_steal_pointer(&result->labels);
	if (result->why_excluded)
		exclude(targets, target, result->why_excluded);
	else if (!result->is_review)
		apply_finding(targets, target, result);
	else if (target->state == TARGET_EXCLUDED)
		inspect_after(targets, target, 0);
}

struct targets *targets_new(struct sampler *sampler, struct tally *tally,
			    struct background *background, const struct target_policy *policy,
			    const struct target_listener *listener)
{
	struct targets *targets = g_new(struct targets, 1);

	*targets = (struct targets){ .sampler = sampler,
				     .processes = sampler_processes(sampler),
				     .tally = tally,
				     .listener = *listener,
				     .by_pid = g_hash_table_new_full(NULL, NULL, NULL, target_free),
				     .due = g_hash_table_new(NULL, NULL) };
	targets->inspector = inspector_new(background, policy, on_inspected, targets);
	return targets;
}

void targets_free(struct targets *targets)
{
	if (!targets)
		return;
	inspector_free(targets->inspector);
	g_hash_table_unref(targets->by_pid);
	g_hash_table_unref(targets->due);
	g_clear_pointer(&targets->reported_obstacles, g_hash_table_unref);
	g_free(targets->latest_obstacle);
	g_free(targets);
}

struct native *targets_native(const struct targets *targets)
{
	return sampler_native(targets->sampler);
}

static struct target *add(struct targets *targets, pid_t pid)
{
	struct process process;

	if (!process_table_add(targets->processes, pid)) {
		targets->tally->losses[LOSS_PROCESS_TABLE_FULL]++;
		return NULL;
	}
	// Had it ended just before, no exit would ever remove it.
	if (!proc_is_running(pid))
		process_table_remove(targets->processes, pid);
	if (!process_table_get(targets->processes, pid, &process))
		return NULL;
	return adopt(targets, pid, process.serial);
}

void targets_add_process_tree(struct targets *targets, pid_t root)
{
	bool grew = true;

	// A process can fork between the scan and its being added.
	for (int scan = 0; scan < MAX_TREE_SCANS && grew; scan++) {
		g_autoptr(GArray) tree = process_tree_list(root);

		grew = false;
		for (guint i = 0; i < tree->len; i++) {
			const pid_t pid = g_array_index(tree, pid_t, i);
			struct process known;

			if (pid == getpid() || process_table_get(targets->processes, pid, &known))
				continue;

			struct target *target = add(targets, pid);

			if (target)
				inspect_now(targets, target);
			grew |= target != NULL;
		}
	}
	process_table_repair(targets->processes);
}

void targets_add_all(struct targets *targets)
{
	g_autoptr(GArray) all = proc_list("/proc");

	for (guint i = 0; i < all->len; i++) {
		struct target *target = add(targets, g_array_index(all, pid_t, i));

		if (target)
			inspect_after(targets, target, 0);
	}
	process_table_repair(targets->processes);
}

void targets_add_child(struct targets *targets, pid_t pid)
{
	add(targets, pid);
	process_table_repair(targets->processes);
}

static void on_fork(struct targets *targets, const struct event *event)
{
	const struct process_event *origin = &event->process;
	struct target *child = adopt(targets, (pid_t)event->pid, event->serial);
	const struct target *parent =
		targets_find(targets, (pid_t)origin->parent_pid, origin->parent_serial);
	const struct target *forker =
		g_hash_table_lookup(targets->by_pid, GUINT_TO_POINTER(origin->parent_pid));

	// It may have been made while its parent was being inspected, and then only sleep.
	if (!parent && forker && (forker->inspection || forker->state == TARGET_PROFILED))
		inspect_after(targets, child, 0);
	if (!parent || !parent->namer || child->namer)
		return;
	inspection_abandon(child);
	child->parent_pid = parent->pid;
	child->parent_serial = parent->serial;
	child->labels = parent->labels ? g_array_ref(parent->labels) : NULL;
	begin_profiling(targets, child, ruby_vm_fork(target_vm(parent), child->pid), parent);
	targets->listener.on_begin(targets->listener.context, child);
}

static void on_exec(struct targets *targets, const struct event *event)
{
	const pid_t pid = (pid_t)event->pid;
	struct process process;

	// An inspection that ended just as the process execed has put the old program's entry back.
	if (process_table_get(targets->processes, pid, &process) && process.serial < event->serial)
		process_table_set(targets->processes, pid,
				  &(struct process){ .serial = event->serial });

	if (targets_find(targets, pid, event->serial))
		return;

	struct target *before = g_hash_table_lookup(targets->by_pid, GINT_TO_POINTER(pid));

	if (before)
		before->has_execed = true;
	forget(targets, pid, event->process.idle_ticks);

	struct target *target = adopt(targets, pid, event->serial);

	// News of an exec that was not urgent may be old enough for one inspection to settle it.
	target->inspections_left =
		monotonic_ns() - (int64_t)event->serial < FIRST_DELAY_NS << INSPECTIONS_AFTER_EXEC
			? INSPECTIONS_AFTER_EXEC
			: 1;
	inspect_after(targets, target, FIRST_DELAY_NS);
}

static void on_new_code(struct targets *targets, const struct event *event)
{
	struct target *target = adopt(targets, (pid_t)event->pid, event->serial);

	if (target->state == TARGET_OTHER)
		target->ticks_before_load = event->process.idle_ticks - 1;
	if (target->state != TARGET_PROFILED && target->state != TARGET_EXCLUDED)
		inspect_after(targets, target, 0);
}

void targets_on_event(struct targets *targets, const struct event *event)
{
	if (event->end.kind == EVENT_FORK)
		on_fork(targets, event);
	else if (event->end.kind == EVENT_EXEC)
		on_exec(targets, event);
	else if (event->end.kind == EVENT_NEW_CODE)
		on_new_code(targets, event);
	else if (event->end.kind == EVENT_EXIT)
		forget(targets, (pid_t)event->pid, event->process.idle_ticks);
}

void targets_recover(struct targets *targets)
{
	targets->exits_are_in_doubt = true;
	// A second one gets the forks and execs that were under way, and the children of the found.
	targets->repairs_left = 2;
}

// Unlike a file in /proc, this cannot wait for a process that is stuck in an exec.
static bool has_ended(pid_t pid)
{
	AUTO_CLOSE int fd = (int)syscall(SYS_pidfd_open, pid, 0);

	return fd < 0 ? errno == ESRCH : poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) == 1;
}

// After lost events: the kernel keeps a process whose exit it has skipped.
static void forget_ended(struct targets *targets)
{
	if (!targets->exits_are_in_doubt)
		return;
	targets->exits_are_in_doubt = false;

	g_autoptr(GArray) pids = process_table_list(targets->processes);

	for (guint i = 0; i < pids->len; i++) {
		const pid_t pid = g_array_index(pids, pid_t, i);

		if (has_ended(pid)) {
			process_table_remove(targets->processes, pid);
			forget(targets, pid, 0);
		}
	}
}

static bool is_due_for_review(const struct target *target, int64_t now_ns)
{
	return target->state == TARGET_EXCLUDED ||
	       (target->state == TARGET_PROFILED &&
		(now_ns - (int64_t)target->serial < SETTLED_NS ||
		 now_ns - target->reviewed_ns >= SETTLED_NS));
}

void targets_review(struct targets *targets)
{
	forget_ended(targets);

	g_autoptr(GList) all = targets_list(targets);
	const int64_t now_ns = monotonic_ns();

	for (const GList *at = all; at; at = at->next) {
		struct target *target = at->data;
		struct process process;

		if (target->state != TARGET_OTHER)
			forget_soon_if_without_entry(targets, target);
		if (target->has_ended)
			continue;
		if (is_stuck(target) && read_entry(targets, target, &process)) {
			settle_losses(targets, target, process.idle_ticks);
			target->ticks_before_load = process.idle_ticks;
		}
		if (target->state == TARGET_REFUSED)
			inspect_after(targets, target,
				      0); // the obstacle may have been a passing one
		if (!target->inspection && is_due_for_review(target, now_ns)) {
			target->reviewed_ns = now_ns;
			inspection_begin(targets->inspector, target, true);
		}
	}
}

void targets_finish(struct targets *targets)
{
	g_autoptr(GList) all = targets_list(targets);

	for (const GList *at = all; at; at = at->next) {
		const struct target *target = at->data;
		struct process process;

		if (process_table_get(targets->processes, target->pid, &process))
			settle_losses(targets, target, process.idle_ticks);
	}
}

struct target *targets_of_sample(struct targets *targets, const struct event *event)
{
	struct target *target = targets_find(targets, (pid_t)event->pid, event->serial);

	if (target && (target->namer || target->has_ended))
		return target;

	// The kernel has its Ruby from a fork that we did not hear of.
	target = adopt(targets, (pid_t)event->pid, event->serial);
	if (target->state == TARGET_OTHER && !target->inspection)
		inspect_now(targets, target);

	// Or the sample was being taken as another thread told of the exit, which is not told
	// twice.
	if (!target->namer)
		forget_soon_if_without_entry(targets, target);
	return target;
}

const struct ruby_code *targets_name_frame(struct targets *targets, struct target *target,
					   const struct frame *frame,
					   const struct sample_event *sample, enum loss *loss)
{
	*loss = LOSS_PROCESS_GONE;

	const struct ruby_code *code =
		target->namer ? ruby_namer_find(target->namer, frame, sample, loss) : NULL;

	if (code || *loss != LOSS_PROCESS_GONE)
		return code;

	const struct target *parent =
		targets_find(targets, target->parent_pid, target->parent_serial);
	enum loss in_parent;

	return parent && parent->namer ? ruby_namer_find(parent->namer, frame, NULL, &in_parent)
				       : NULL;
}
