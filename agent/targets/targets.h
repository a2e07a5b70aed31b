// The processes in scope: which of them are Ruby, kept up to date by the kernel's events. The table
// and its targets belong to the sampling thread.
#pragma once

#include "agent/base/background.h"
#include "agent/sampler/sampler.h"
#include "agent/targets/target.h"

struct targets;

// Hears when a Ruby begins to be profiled, and when it ends, execs or is excluded.
struct target_listener {
	void (*on_begin)(void *context, struct target *target);
	void (*on_end)(void *context, struct target *target);
	void *context;
};

// Counts in `tally` the samples that Rubies lose by being found late or refused. Processes are
// inspected on `background`, or at once if it is NULL.
struct targets *targets_new(struct sampler *sampler, struct tally *tally,
			    struct background *background, const struct target_policy *policy,
			    const struct target_listener *listener);
void targets_free(struct targets *targets);

// The sampler's struct native, or NULL without --native. Any thread may call it.
struct native *targets_native(const struct targets *targets);

// Adds the running process `root` and its descendants, and inspects each.
void targets_add_process_tree(struct targets *targets, pid_t root);

// Adds every running process. targets_inspect_due() then inspects them.
void targets_add_all(struct targets *targets);

// Adds a child of ours that has yet to exec.
void targets_add_child(struct targets *targets, pid_t pid);

void targets_on_event(struct targets *targets, const struct event *event);

// Inspects the processes whose turn has come. Gives the monotonic time of the next turn, or NEVER.
int64_t targets_inspect_due(struct targets *targets);

// Asks the policy again about each Ruby that is due, and counts what the refused ones have lost so
// far.
void targets_review(struct targets *targets);

// Has targets_inspect_due() make up for the forks, execs and exits that the kernel has skipped, or
// that were lost with a full ring buffer.
void targets_recover(struct targets *targets);

// Counts the ticks lost by the Rubies that are still running, and were never profiled.
void targets_finish(struct targets *targets);

// Every struct target. The caller frees only the list.
GList *targets_list(const struct targets *targets);

struct target_counts {
	unsigned int in_state[TARGET_STATES];
	unsigned int ever_profiled;
};

struct target_counts targets_count(const struct targets *targets);

// Why the latest attempt to profile a Ruby failed, or NULL if none has.
const char *targets_latest_obstacle(const struct targets *targets);

// From now on, says on stderr when a Ruby is refused, and says it of those that already are.
void targets_report_refusals(struct targets *targets);

// NULL if the process with `pid` and `serial` has ended or execed.
struct target *targets_find(const struct targets *targets, pid_t pid, uint64_t serial);

// The target that `event` is from, which is added if it is unknown. Never NULL.
struct target *targets_of_sample(struct targets *targets, const struct event *event);

// Names `frame` with ruby_namer_find(). If `target` is a fork that has ended, its parent is read
// instead.
const struct ruby_code *targets_name_frame(struct targets *targets, struct target *target,
					   const struct frame *frame,
					   const struct sample_event *sample, enum loss *loss);
