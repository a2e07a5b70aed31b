#include "agent/sampler/sampler.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/native/native.h"
#include "agent/sampler/loaded_objects.h"
#include "agent/sampler/map_usage.h"
#include "agent/sampler/native_maps.h"
#include "agent/sampler/skipped_runs.h"
#include "agent/sampler/timer_watch.h"
#include "agent/sampler/timers.h"
#include "timer.skel.h"

#define INITIAL_PID_NAMESPACE 0xeffffffcU
#define MIN_RING_BYTES (1U << 20)
#define BURST_RING_BYTES (8U << 20)
#define RING_BYTES_PER_CPU (32U << 10)
#define MAX_PROCESSES 4096
#define TABLE_BUCKETS 8192
#define MANY_PROCESSES_SCALE 4
#define EVENTS_PER_DRAIN 4096
#define PROGRAM_BYTES (512U << 10) // an object's code, in the kernel and in libbpf

struct sampler {
	struct sampler_options options;
	struct timer_bpf *bpf; // the first object, which owns the shared maps
	struct loaded_objects *objects;
	struct process_table *processes;
	struct ring_buffer *ring;
	struct timers *timers;
	struct timer_watch timer_watch;
	struct skipped_runs skipped_runs;
	struct native *native;
	GPtrArray *listeners; // the timer's
	int events_left;
	int lock_readers; // of the listeners
	_Atomic bool is_started; // so any further object is for a capture
};

// Every other map is its object's own.
static const char *const shared_maps[] = { "events",	    "processes",     "frame_cache",
					   "announced",	    "native_cells",  "native_rules",
					   "native_spaces", "native_signals" };

static int G_GNUC_PRINTF(2, 0)
	print_if_asked(enum libbpf_print_level level, const char *format, va_list arguments)
{
	return level != LIBBPF_DEBUG && getenv("RBLOUPE_DEBUG")
		       ? vfprintf(stderr, format, arguments)
		       : 0;
}

// The largest power of two within the budget.
static uint32_t ring_bytes(const struct sampler *sampler)
{
	const gulong budget = (gulong)libbpf_num_possible_cpus() * RING_BYTES_PER_CPU;

	return MAX(sampler->options.bursts ? BURST_RING_BYTES : MIN_RING_BYTES,
		   1U << (g_bit_storage(budget) - 1));
}

static uint32_t scale(const struct sampler *sampler)
{
	return sampler->options.many_processes ? MANY_PROCESSES_SCALE : 1;
}

static uint32_t max_processes(const struct sampler *sampler)
{
	return MAX_PROCESSES * scale(sampler);
}

static uint32_t own_pid_namespace(void)
{
	struct stat status;

	if (stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == INITIAL_PID_NAMESPACE)
		return 0;
	return status.st_ino;
}

static int on_record(void *context, void *record, size_t size)
{
	struct sampler *sampler = context;
	const struct record_end *end = channel_record_end(record, size);

	if (end->kind != EVENT_SAMPLE && end->kind != EVENT_ATTACHMENT && end->kind != EVENT_NOTE)
		sampler->options.on_process(sampler->options.context, record);
	else
		loaded_objects_receive(sampler->objects, record, size);
	// libbpf stops at an error, and would otherwise go on for as long as events keep coming.
	return --sampler->events_left ? 0 : -EAGAIN;
}

static void on_tick(void *context, const struct sample *sample)
{
	struct sampler *sampler = context;
	const GPtrArray *listeners = sampler->listeners;

	for (guint i = 0; i < listeners->len; i++) {
		const struct channel_listener *listener = listeners->pdata[i];

		listener->on_sample(listener->context, sample);
	}
}

bool sampler_explain(const char *action, GError **error)
{
	if (errno == EPERM)
		return fail(error,
			    "the kernel refused to %s: let seccomp, AppArmor, SELinux or lockdown "
			    "allow bpf(); before Linux 5.11, also grant CAP_SYS_RESOURCE or raise "
			    "`ulimit -l`",
			    action);
	return fail(error, "cannot %s: %s; RBLOUPE_DEBUG=1 shows the kernel's reasons", action,
		    g_strerror(errno));
}

static bool share_maps(const struct bpf_object *first, struct bpf_object *object)
{
	for (size_t i = 0; i < G_N_ELEMENTS(shared_maps) && object != first; i++) {
		struct bpf_map *map = bpf_object__find_map_by_name(object, shared_maps[i]);

		if (map && bpf_map__autocreate(map) &&
		    bpf_map__reuse_fd(map, bpf_object__find_map_fd_by_name(first, shared_maps[i])))
			return false;
	}
	return true;
}

// libbpf has copied what it needs, and our memory peaks when it goes on to read the kernel's BTF.
static void release_embedded_file(const struct bpf_object_skeleton *skeleton)
{
	const size_t page = getpagesize();
	const size_t skipped = page - (uintptr_t)skeleton->data % page;

	madvise((char *)skeleton->data + skipped, (skeleton->data_sz - skipped) / page * page,
		MADV_DONTNEED);
}

// The kernel charges maps to our cgroup.
static bool lease_maps(const struct sampler *sampler, const struct bpf_object *object,
		       struct memory_lease *lease, GError **error)
{
	g_autoptr(GHashTable) shared = g_hash_table_new(NULL, NULL);

	map_usage_bytes(sampler->bpf->obj, shared);
	if (memory_lease_try(lease, PROGRAM_BYTES + map_usage_bytes(object, shared),
			     MEMORY_FOR_STACKS))
		return true;
	memory_budget_count_shed(SHED_CAPTURE);
	return fail_with(error, ERROR_BUSY, NO_ROOM_FOR_CAPTURE);
}

static bool listen_to(struct sampler *sampler, struct bpf_object *object, uint16_t channel,
		      const struct channel_listener *listener, GError **error)
{
	struct memory_lease lease = { .use = MEMORY_CAPTURES };

	if (sampler->is_started && !lease_maps(sampler, object, &lease, error))
		return false;
	if (loaded_objects_add(sampler->objects, object, channel, listener, &lease))
		return true;
	sampler_explain("map the loss counters", error);
	memory_lease_set(&lease, 0);
	return false;
}

bool sampler_load(struct sampler *sampler, struct bpf_object_skeleton *skeleton,
		  struct settings *settings, const struct channel_listener *listener,
		  GError **error)
{
	struct bpf_object *object = *skeleton->obj;
	struct bpf_map *walkers = bpf_object__find_map_by_name(object, "walkers");
	const uint16_t channel = loaded_objects_next_channel(sampler->objects);

	*settings =
		(struct settings){ .wake_at_bytes = ring_bytes(sampler) / 4,
				   .agent_pid_namespace = own_pid_namespace(),
				   .table_buckets = TABLE_BUCKETS * scale(sampler),
				   .defer_wakeups_after_seconds = sampler->options.defers_wakeups
									  ? PROCESS_SETTLED_SECONDS
									  : 0,
				   .channel = channel,
				   .follow_all = sampler->options.follow_all,
				   .native = sampler->options.native };
	if (walkers)
		bpf_map__set_max_entries(walkers, libbpf_num_possible_cpus());
	native_maps_resize(object, max_processes(sampler), sampler->options.many_processes);
	if (!settings->native)
		native_maps_leave_out(object);
	release_embedded_file(skeleton);
	if (!share_maps(sampler->bpf->obj, object) || bpf_object__load_skeleton(skeleton))
		return sampler_explain("load the BPF programs", error);
	return listen_to(sampler, object, channel, listener, error);
}

void sampler_forget(struct sampler *sampler, const struct settings *settings)
{
	loaded_objects_remove(sampler->objects, settings->channel);
}

void sampler_pool_put(struct sampler *sampler, void *bpf, const struct settings *settings,
		      GDestroyNotify destroy)
{
	loaded_objects_pool_put(sampler->objects, bpf, settings->channel, destroy);
}

void *sampler_pool_take(struct sampler *sampler, GDestroyNotify destroy,
			const struct channel_listener *listener)
{
	return loaded_objects_pool_take(sampler->objects, destroy, listener);
}

void sampler_pool_clear(struct sampler *sampler)
{
	loaded_objects_pool_clear(sampler->objects);
}

static bool load_first(struct sampler *sampler, GError **error)
{
	libbpf_set_print(print_if_asked);

	struct timer_bpf *bpf = sampler->bpf = timer_bpf__open();

	if (!bpf)
		return sampler_explain("open the BPF programs", error);

	bpf_map__set_max_entries(bpf->maps.processes, max_processes(sampler));
	bpf_map__set_max_entries(bpf->maps.frame_cache, TABLE_BUCKETS * scale(sampler));
	bpf_map__set_max_entries(bpf->maps.announced, TABLE_BUCKETS * scale(sampler) *
							      FRAME_CACHE_WAYS / ANNOUNCED_WAYS);
	bpf_map__set_max_entries(bpf->maps.events, ring_bytes(sampler));
	if (!sampler_load(sampler, bpf->skeleton, &bpf->rodata->settings,
			  &(struct channel_listener){ .on_sample = on_tick, .context = sampler },
			  error))
		return false;
	bpf->bss->omits_locks = true;
	if (timer_bpf__attach(bpf))
		return sampler_explain("follow forks, execs and exits", error);

	sampler->processes =
		process_table_new(bpf_map__fd(bpf->maps.processes),
				  bpf_link__fd(bpf->links.repair_process), max_processes(sampler));
	sampler->ring = ring_buffer__new(sampler_fd(sampler), on_record, sampler, NULL);
	return sampler->ring || sampler_explain("map the ring buffer", error);
}

struct sampler *sampler_open(const struct sampler_options *options, GError **error)
{
	g_autoptr(sampler_t) sampler = g_new(struct sampler, 1);

	*sampler = (struct sampler){ .options = *options,
				     .listeners = g_ptr_array_new(),
				     .objects = loaded_objects_new() };
	if (libbpf_num_possible_cpus() < 0) {
		(void)fail(error, "cannot count the CPUs in /sys/devices/system/cpu: mount /sys");
		return NULL;
	}
	if (!load_first(sampler, error))
		return NULL;

	const struct native_maps maps = native_maps_of(sampler->bpf->obj);

	if (options->native && !(sampler->native = native_open(&maps, options->tally, error)))
		return NULL;
	sampler->timers = timers_open(bpf_program__fd(sampler->bpf->progs.on_timer),
				      options->period_ns, 0, error);
	return sampler->timers ? g_steal_pointer(&sampler) : NULL;
}

void sampler_close(struct sampler *sampler)
{
	if (!sampler)
		return;
	timers_close(sampler->timers);
	loaded_objects_free(sampler->objects);
	native_close(sampler->native);
	ring_buffer__free(sampler->ring);
	timer_bpf__destroy(sampler->bpf);
	g_ptr_array_unref(sampler->listeners);
	process_table_free(sampler->processes);
	g_free(sampler);
}

void sampler_start(struct sampler *sampler)
{
	sampler->is_started = true;
	timers_start(sampler->timers);
}

void sampler_stop(struct sampler *sampler)
{
	timers_stop(sampler->timers);
}

int64_t sampler_period_ns(const struct sampler *sampler)
{
	return sampler->options.period_ns;
}

void sampler_add_listener(struct sampler *sampler, const struct channel_listener *listener)
{
	g_ptr_array_add(sampler->listeners, (void *)listener);
	sampler->bpf->bss->takes_samples = true;
}

void sampler_remove_listener(struct sampler *sampler, const struct channel_listener *listener)
{
	g_ptr_array_remove(sampler->listeners, (void *)listener);
	sampler->bpf->bss->takes_samples = sampler->listeners->len > 0;
}

void sampler_count_lock_readers(struct sampler *sampler, int change)
{
	sampler->lock_readers += change;
	sampler->bpf->bss->omits_locks = !sampler->lock_readers;
}

void sampler_watch_timers(struct sampler *sampler, struct timers *timers)
{
	timer_watch_add(&sampler->timer_watch, timers);
}

void sampler_unwatch_timers(struct sampler *sampler, struct timers *timers)
{
	timer_watch_remove(&sampler->timer_watch, timers);
}

struct process_table *sampler_processes(const struct sampler *sampler)
{
	return sampler->processes;
}

struct native *sampler_native(const struct sampler *sampler)
{
	return sampler->native;
}

void sampler_wake_on_fork(struct sampler *sampler)
{
	sampler->bpf->bss->forks_are_urgent = true;
}

int sampler_fd(const struct sampler *sampler)
{
	return bpf_map__fd(sampler->bpf->maps.events);
}

bool sampler_drain(struct sampler *sampler)
{
	sampler->events_left = EVENTS_PER_DRAIN;
	return ring_buffer__consume(sampler->ring) != -EAGAIN;
}

static void count_loss(void *context, const struct bpf_object *object, struct tally *tally,
		       enum loss loss, uint64_t count)
{
	const struct sampler *sampler = context;

	if (loss >= FIRST_LOSS_OF_PROCESSES) {
		sampler->options.tally->losses[loss] += count;
	} else if (object == sampler->bpf->obj) {
		for (guint i = 0; i < sampler->listeners->len; i++)
			((const struct channel_listener *)sampler->listeners->pdata[i])
				->tally->losses[loss] += count;
	} else if (tally) {
		tally->losses[loss] += count;
	}
}

void sampler_count_losses(struct sampler *sampler)
{
	struct tally *tally = sampler->options.tally;

	loaded_objects_take_losses(sampler->objects, count_loss, sampler);
	tally->losses[LOSS_PROCESS_EVENTS] +=
		skipped_runs_take(&sampler->skipped_runs, sampler->bpf);
	timer_watch_cpus(&sampler->timer_watch, sampler->timers, sampler->bpf->bss->cpu_changes,
			 tally);
}

struct sampler_usage sampler_usage(struct sampler *sampler)
{
	return (struct sampler_usage){ .map_bytes = loaded_objects_map_bytes(sampler->objects),
				       .processes = process_table_count(sampler->processes),
				       .costs = loaded_objects_costs(sampler->objects),
				       .profiled_cpu_ns = (int64_t)sampler->bpf->bss->ruby_ticks *
							  sampler->options.period_ns };
}
