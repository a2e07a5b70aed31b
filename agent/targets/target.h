// One process in scope. It belongs to the sampling thread, and is read-only outside agent/targets/.
#pragma once

#include "agent/ruby/namer.h"

enum target_state {
	TARGET_OTHER, // not Ruby, as far as we know
	TARGET_STARTING, // a Ruby with no VM that fits; it is inspected again and again
	TARGET_REFUSED,
	TARGET_EXCLUDED, // a Ruby that the policy does not admit
	TARGET_PROFILED,
	TARGET_STATES,
};

struct target {
	pid_t pid;
	uint64_t serial; // tells apart the processes and programs that have had this pid
	enum target_state state;
	struct ruby_version version; // zeros until a Ruby is found
	char *obstacle; // why a Ruby is not profiled
	struct ruby_namer *namer; // set once it has been profiled
	GArray *labels; // the policy's, or NULL
	pid_t parent_pid;
	uint64_t parent_serial;

	struct inspection *inspection; // the one under way, or NULL
	bool has_execed; // and is about to be forgotten
	bool has_ended; // and is forgotten at `next_inspection_ns`
	int inspections_left;
	int64_t next_inspection_ns;
	int64_t starting_since_ns;
	int64_t reviewed_ns; // when the policy was last asked again

	// Of the process's `idle_ticks` in the kernel, how many are known to be from before Ruby
	// was loaded, and from before its VM had started.
	uint32_t ticks_before_load;
	uint32_t ticks_before_start;
};

struct target_policy {
	// Gives NULL to have the Ruby `pid` profiled, or else why not. It may set or replace
	// *labels, which go on the samples of the process and its forks. It runs on worker threads,
	// for several processes at once. If `admit` is NULL, every Ruby is profiled.
	const char *(*admit)(void *context, pid_t pid, GArray **labels);
	void *context;
};

// NULL if `target` has never been profiled, as when it ended before it could be read.
static inline struct ruby_vm *target_vm(const struct target *target)
{
	return target->namer ? ruby_namer_vm(target->namer) : NULL;
}
