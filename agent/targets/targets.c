#include <unistd.h>

#include "agent/process/family.h"
#include "agent/process/proc.h"
#include "agent/targets/internal.h"

#define MAX_FAMILY_SCANS 8
#define STRAGGLERS_NS (100 * NS_PER_MS)

static void target_free(void *data)
{
	struct target *target = data;

	ruby_namer_free(target->namer);
	g_clear_pointer(&target->labels, g_array_unref);
	g_free(target->obstacle);
	g_free(target);
}

struct targets *targets_new(struct sampler *sampler, struct tally *tally,
			    const struct target_policy *policy,
			    const struct target_listener *listener)
{
	struct targets *targets = g_new(struct targets, 1);

	*targets = (struct targets){ .sampler = sampler,
				     .tally = tally,
				     .policy = *policy,
				     .listener = *listener,
				     .finder = ruby_finder_new(),
				     .by_pid = g_hash_table_new_full(NULL, NULL, NULL, target_free),
				     .due = g_hash_table_new(NULL, NULL) };
	return targets;
}

void targets_free(struct targets *targets)
{
	if (!targets)
		return;
	ruby_finder_free(targets->finder);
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

void targets_forget(struct targets *targets, pid_t pid, uint32_t idle_ticks)
{
	struct target *target = find(targets, pid);

	if (!target)
		return;
	look_settle_losses(targets, target, idle_ticks);
	look_end_profiling(targets, target);
	g_hash_table_remove(targets->due, target);
	g_hash_table_remove(targets->by_pid, GINT_TO_POINTER(pid));
}

// A newer serial is a new process, or a new program, under the same id.
static struct target *adopt(struct targets *targets, pid_t pid, uint64_t serial)
{
	struct target *target = targets_find(targets, pid, serial);

	if (target)
		return target;
	targets_forget(targets, pid, 0);
	target = g_new(struct target, 1);
	*target = (struct target){ .pid = pid, .serial = serial };
	g_hash_table_insert(targets->by_pid, GINT_TO_POINTER(pid), target);
	return target;
}

static struct target *add(struct targets *targets, pid_t pid)
{
	struct process process;

	if (!sampler_add_process(targets->sampler, pid)) {
		targets->tally->losses[LOSS_PROCESS_TABLE_FULL]++;
		return NULL;
	}
	// Had it ended just before, no exit would ever remove it.
	if (!proc_is_running(pid))
		sampler_remove_process(targets->sampler, pid);
	if (!sampler_get_process(targets->sampler, pid, &process))
		return NULL;
	return adopt(targets, pid, process.serial);
}

void targets_add_family(struct targets *targets, pid_t root)
{
	bool grew = true;

	// A process can fork between the scan and its being added.
	for (int scan = 0; scan < MAX_FAMILY_SCANS && grew; scan++) {
		g_autoptr(GArray) family = family_list(root);

		grew = false;
		for (guint i = 0; i < family->len; i++) {
			const pid_t pid = g_array_index(family, pid_t, i);
			struct process known;

			if (pid == getpid() || sampler_get_process(targets->sampler, pid, &known))
				continue;

			struct target *target = add(targets, pid);

			if (target)
				look_now(targets, target);
			grew |= target != NULL;
		}
	}
}

void targets_add_all(struct targets *targets)
{
	g_autoptr(GArray) all = proc_list("/proc");

	for (guint i = 0; i < all->len; i++) {
		struct target *target = add(targets, g_array_index(all, pid_t, i));

		if (target)
			look_after(targets, target, 0);
	}
}

void targets_add_child(struct targets *targets, pid_t pid)
{
	add(targets, pid);
}

static void on_fork(struct targets *targets, const struct event *event)
{
	const struct process_event *origin = &event->process;
	struct target *child = adopt(targets, (pid_t)event->pid, event->serial);
	const struct target *parent =
		targets_find(targets, (pid_t)origin->parent_pid, origin->parent_serial);

	if (!parent || !parent->namer || child->namer)
		return;
	child->parent_pid = parent->pid;
	child->parent_serial = parent->serial;
	child->labels = parent->labels ? g_array_ref(parent->labels) : NULL;
	look_begin_profiling(targets, child, ruby_vm_fork(target_vm(parent), child->pid), parent);
	targets->listener.on_begin(targets->listener.context, child);
}

static void on_exec(struct targets *targets, const struct event *event)
{
	const pid_t pid = (pid_t)event->pid;
	struct process process;

	// A look that ended just as the process execed has put the old program's entry back.
	if (sampler_get_process(targets->sampler, pid, &process) && process.serial < event->serial)
		sampler_set_process(targets->sampler, pid,
				    &(struct process){ .serial = event->serial });

	if (targets_find(targets, pid, event->serial))
		return;
	targets_forget(targets, pid, event->process.idle_ticks);

	struct target *target = adopt(targets, pid, event->serial);

	// News of an exec that was not urgent may be old enough for one look to settle it.
	target->looks_left = monotonic_ns() - (int64_t)event->serial < FIRST_LOOK_DELAY_NS
									       << LOOKS_AFTER_EXEC
				     ? LOOKS_AFTER_EXEC
				     : 1;
	look_after(targets, target, FIRST_LOOK_DELAY_NS);
}

static void on_new_code(struct targets *targets, const struct event *event)
{
	struct target *target = adopt(targets, (pid_t)event->pid, event->serial);

	if (target->state == TARGET_OTHER)
		target->ticks_before_load = event->process.idle_ticks - 1;
	if (target->state != TARGET_PROFILED && target->state != TARGET_EXCLUDED)
		look_after(targets, target, 0);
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
		targets_forget(targets, (pid_t)event->pid, event->process.idle_ticks);
}

void targets_recover(struct targets *targets)
{
	g_autoptr(GList) all = targets_list(targets);
	g_autoptr(GArray) pids = sampler_list_processes(targets->sampler);
	struct process process;

	for (const GList *at = all; at; at = at->next) {
		const struct target *target = at->data;

		if (!sampler_get_process(targets->sampler, target->pid, &process))
			targets_forget(targets, target->pid, 0);
	}

	// A process that only sleeps would never come up in a sample.
	for (guint i = 0; i < pids->len; i++) {
		const pid_t pid = g_array_index(pids, pid_t, i);

		if (sampler_get_process(targets->sampler, pid, &process) &&
		    !targets_find(targets, pid, process.serial))
			look_after(targets, adopt(targets, pid, process.serial), 0);
	}
}

void targets_finish(struct targets *targets)
{
	g_autoptr(GList) all = targets_list(targets);

	for (const GList *at = all; at; at = at->next) {
		const struct target *target = at->data;
		struct process process;

		if (sampler_get_process(targets->sampler, target->pid, &process))
			look_settle_losses(targets, target, process.idle_ticks);
	}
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

const char *targets_latest_obstacle(const struct targets *targets)
{
	return targets->latest_obstacle;
}

struct target *targets_of_sample(struct targets *targets, const struct event *event)
{
	struct target *target = targets_find(targets, (pid_t)event->pid, event->serial);

	if (target && (target->namer || target->has_ended))
		return target;

	// The kernel has its Ruby from a fork that we did not hear of.
	target = adopt(targets, (pid_t)event->pid, event->serial);
	if (target->state == TARGET_OTHER)
		look_now(targets, target);

	// Or the sample was being taken as another thread told of the exit, which is not told
	// twice.
	struct process process;

	if (!target->namer && !sampler_get_process(targets->sampler, target->pid, &process)) {
		target->has_ended = true;
		look_after(targets, target, STRAGGLERS_NS);
	}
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
