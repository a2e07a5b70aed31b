// What sampler.c shares with process_table.c, usage.c and native_maps.c.
#pragma once

#include "agent/native/maps.h"
#include "agent/sampler/sampler.h"
#include "agent/sampler/skipped_runs.h"
#include "agent/sampler/timer_watch.h"

#define MAX_SPARES 4

// A BPF object that is loaded.
struct loaded {
	struct bpf_object *object;
	struct channel *channel;
};

struct sampler {
	struct sampler_options options;
	struct timer_bpf *bpf; // the first object, which owns the shared maps
	int processes_fd;
	uint32_t max_processes;
	struct ring_buffer *ring;
	struct timers *timers;
	struct timer_watch timer_watch;
	struct skipped_runs skipped_runs;
	struct native *native;
	GPtrArray *listeners; // the timer's
	GHashTable *loaded; // by channel number
	GPtrArray *spares;
	uint16_t last_channel;
	int events_left;
	const volatile uint64_t *losses; // the kernel's
	uint64_t counted_losses[KERNEL_LOSS_KINDS];
};

void native_maps_prepare(const struct sampler *sampler, const struct bpf_object *object);
struct native_maps native_maps_of(const struct bpf_object *object);
