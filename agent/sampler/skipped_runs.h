// From Linux 7.0, a tracepoint's program can be preempted. Until it resumes, the kernel skips that
// program for other tasks on the same CPU, and only counts that it did.
#pragma once

#include <stdint.h>

struct timer_bpf;

struct skipped_runs {
	uint64_t counted;
	int64_t next_read_ns;
};

// The forks, execs and exits that were skipped since the last call. It reads at most once a second.
uint64_t skipped_runs_take(struct skipped_runs *runs, const struct timer_bpf *bpf);
