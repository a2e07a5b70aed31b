// The kernel's side, seen from the agent: the table of processes, the ring buffer, the timer that
// always runs, and the loading of the other BPF objects that share them. It belongs to the sampling
// thread, except where a comment says otherwise.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "agent/base/error.h"
#include "agent/profile/losses.h"
#include "agent/sampler/bpf_costs.h"
#include "agent/sampler/channel.h"
#include "agent/sampler/process_table.h"

struct bpf_object_skeleton;
struct timers;

// A process of this age is taken to have booted, and needs less of the agent's attention.
#define PROCESS_SETTLED_SECONDS 60

struct sampler_options {
	int64_t period_ns;
	bool follow_all; // every process is in scope, not only those that are added
	bool defers_wakeups; // fewer wake-ups, at the risk of a process's last new names
	bool many_processes; // tables four times as large, to suit a whole machine
	bool native;
	struct tally *tally; // for the losses that are no one trigger's
	bool bursts; // a ring buffer that holds a whole second's exact probe hits
	void (*on_process)(void *context, const struct event *event);
	void *context;
};

struct sampler;

// The timer is stopped until sampler_start().
struct sampler *sampler_open(const struct sampler_options *options, GError **error);
void sampler_close(struct sampler *sampler);

void sampler_start(struct sampler *sampler);
void sampler_stop(struct sampler *sampler);

// The period of the sampler's own timer. Any thread may call it.
int64_t sampler_period_ns(const struct sampler *sampler);

// The timer takes samples while it has a listener. `listener` is borrowed until it is removed.
void sampler_add_listener(struct sampler *sampler, const struct channel_listener *listener);
void sampler_remove_listener(struct sampler *sampler, const struct channel_listener *listener);

// Adds `change` to the number of listeners that need each sample's locks. While there is none, the
// timer does not read them.
void sampler_count_lock_readers(struct sampler *sampler, int change);

// Renews `timers` with the sampler's own when a CPU comes online, until sampler_unwatch_timers().
void sampler_watch_timers(struct sampler *sampler, struct timers *timers);
void sampler_unwatch_timers(struct sampler *sampler, struct timers *timers);

// The table belongs to the sampler.
struct process_table *sampler_processes(const struct sampler *sampler);

// NULL without --native.
struct native *sampler_native(const struct sampler *sampler);

// From now on, a Ruby's fork wakes the agent.
void sampler_wake_on_fork(struct sampler *sampler);

// Loads the opened `skeleton`, with the sampler's maps in place of those of the same names.
// `settings` is the one in the skeleton's rodata. The object's records go to `listener` until
// sampler_forget(). The caller attaches the programs, and destroys the skeleton. Any thread may
// call sampler_load() and sampler_forget().
bool sampler_load(struct sampler *sampler, struct bpf_object_skeleton *skeleton,
		  struct settings *settings, const struct channel_listener *listener,
		  GError **error);
void sampler_forget(struct sampler *sampler, const struct settings *settings);

// Takes over `bpf`, a skeleton whose programs are detached, and keeps it loaded for
// sampler_pool_take(). If the pool is full, forgets it and calls `destroy`. Any thread may use the
// pool.
void sampler_pool_put(struct sampler *sampler, void *bpf, const struct settings *settings,
		      GDestroyNotify destroy);

// A skeleton that was put with the same `destroy`, or NULL. Its records now go to `listener`.
void *sampler_pool_take(struct sampler *sampler, GDestroyNotify destroy,
			const struct channel_listener *listener);
void sampler_pool_clear(struct sampler *sampler);

// Sets *error from errno after a failed call of libbpf, and is false. `action` follows "cannot".
// Any thread may call it.
bool sampler_explain(const char *action, GError **error);

// Readable when the ring buffer has an urgent event. Other events wait for the next
// sampler_drain().
int sampler_fd(const struct sampler *sampler);

// Passes a bounded number of events to the listeners. False if more are waiting.
bool sampler_drain(struct sampler *sampler);

// Adds what the kernel has lost since the last call to the listeners' tallies and the sampler's,
// and gives new CPUs their timers.
void sampler_count_losses(struct sampler *sampler);

struct sampler_usage {
	uint64_t map_bytes;
	uint64_t processes; // entries in the kernel's table
	struct bpf_costs costs;
	int64_t profiled_cpu_ns; // of the Rubies, from the timer's ticks in them
};

struct sampler_usage sampler_usage(struct sampler *sampler);

typedef struct sampler sampler_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sampler_t, sampler_close)
