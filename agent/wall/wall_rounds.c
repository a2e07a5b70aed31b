#include "agent/wall/wall_rounds.h"

#include <string.h>
#include <sys/prctl.h>

#include "agent/base/clock.h"
#include "agent/wall/wall_fibers.h"
#include "agent/wall/wall_thread.h"

#define MAX_KEPT_BYTES (32U << 20)

// Rounds are spaced out to keep within this part of a CPU.
#define CPU_SHARE_DIVISOR 5
#define CONTINUOUS_CPU_SHARE_DIVISOR 50

// The fibers of all processes get this part of a CPU, or at a high rate this much of each round.
#define FIBERS_CPU_SHARE_DIVISOR 250
#define MIN_FIBERS_NS 40000

// In a brief recording, a few fibers are worth following more closely.
#define FEW_FIBER_STACKS 512
#define FEW_FIBERS_FACTOR 4

// Reading them for the first time gets more of each round, and most of the last.
#define FIRST_TURNS_NS (10 * NS_PER_MS)
#define CONTINUOUS_FIRST_TURNS_NS (2 * NS_PER_MS)
#define LAST_FIRST_TURNS_NS (500 * NS_PER_MS)
#define SNAPSHOT_FIRST_TURNS_NS (10 * NS_PER_SECOND)

// A round that came before its CPU's timer would displace the thread that the timer is to find.
#define AFTER_TICK_NS 50000

// More than a busy scheduler delays a round by. What came earlier says nothing of such a gap.
#define LATE_NS (100 * NS_PER_MS)

// Every thread's part in a tick is known this many rounds later: see may_be_running() in
// wall_thread.c.
#define ROUNDS_UNTIL_SETTLED 4
#define SETTLE_INTERVAL_NS (500 * NS_PER_MS)

// For one process: those that are listed, and those that have just ended.
#define MAX_THREADS (2 * MAX_LISTED_THREADS)

struct watched {
	const struct target *target;
	GHashTable *threads; // of struct wall_thread, by address
	struct read_plan plan; // for listing them
	struct wall_fibers *fibers; // NULL until a thread has a fiber scheduler
	int64_t looked_ns;
	bool was_looked_at;
	uint64_t switches; // the kernel's count, when all were found waiting
	bool all_waiting;
};

struct wall_rounds {
	struct wall_sink sink;
	struct sampler *sampler;
	struct tally *tally;
	bool continuous;
	struct wall_maps maps;
	struct switch_tables *switch_tables;
	struct kept_samples *kept; // of all threads
	struct off_cpu_reader *reader;
	GHashTable *watched; // by process id
	size_t thread_count; // in all of them
	unsigned int with_fibers; // how many of them have `fibers`
	GArray *listed; // of struct ruby_thread, for one process at a time
	int64_t started_ns; // both NEVER until then
	int64_t stopped_ns;
	int64_t latest_ns;
	int64_t next_ns;
	int64_t spaced_cpu_from_ns; // our CPU time past this puts the next round off
	int64_t earlier_ns[ROUNDS_UNTIL_SETTLED]; // of the rounds before the latest, oldest first
	int64_t settled_ns;
};

static void watched_free(void *watched)
{
	g_hash_table_unref(((struct watched *)watched)->threads);
	wall_fibers_free(((struct watched *)watched)->fibers);
	read_plan_clear(&((struct watched *)watched)->plan);
	g_free(watched);
}

struct wall_rounds *wall_rounds_new(const struct wall_sink *sink, struct sampler *sampler,
				    struct tally *tally, bool continuous)
{
	struct wall_rounds *rounds = g_new(struct wall_rounds, 1);

	*rounds = (struct wall_rounds){
		.sink = *sink,
		.sampler = sampler,
		.tally = tally,
		.continuous = continuous,
		.kept = kept_samples_new(MAX_KEPT_BYTES),
		.watched = g_hash_table_new_full(NULL, NULL, NULL, watched_free),
		.listed = g_array_new(false, false, sizeof(struct ruby_thread)),
		.started_ns = NEVER,
		.stopped_ns = NEVER,
	};
	return rounds;
}

void wall_rounds_free(struct wall_rounds *rounds)
{
	off_cpu_reader_free(rounds->reader);
	g_hash_table_unref(rounds->watched);
	lock_delays_free(rounds->sink.delays);
	kept_samples_free(rounds->kept);
	g_array_unref(rounds->listed);
	g_free(rounds);
}

void wall_rounds_set_tables(struct wall_rounds *rounds, struct switch_tables *tables)
{
	rounds->switch_tables = tables;
}

void wall_rounds_report_delays(struct wall_rounds *rounds, lock_delay_handler on_delay,
			       void *context)
{
	rounds->sink.delays = lock_delays_new(rounds->sink.period_ns, on_delay, context);
}

static void note_fibers_delays(void *pid G_GNUC_UNUSED, void *watched, void *context G_GNUC_UNUSED)
{
	if (((struct watched *)watched)->fibers)
		wall_fibers_note_delays(((struct watched *)watched)->fibers);
}

// Call it once the threads and fibers have been flushed.
static void settle_all_delays(struct wall_rounds *rounds, uint64_t serial)
{
	if (rounds->sink.delays)
		lock_delays_settle(rounds->sink.delays, serial, monotonic_ns());
}

static void settle_old_delays(struct wall_rounds *rounds)
{
	struct lock_delays *delays = rounds->sink.delays;
	int64_t *earlier_ns = rounds->earlier_ns;

	if (!delays)
		return;
	if (earlier_ns[0] - rounds->settled_ns >= SETTLE_INTERVAL_NS ||
	    lock_delays_are_piling_up(delays)) {
		g_hash_table_foreach(rounds->watched, note_fibers_delays, NULL);
		lock_delays_settle(delays, 0, rounds->settled_ns = earlier_ns[0]);
	}
	memmove(earlier_ns, earlier_ns + 1, (ROUNDS_UNTIL_SETTLED - 1) * sizeof(*earlier_ns));
	earlier_ns[ROUNDS_UNTIL_SETTLED - 1] = rounds->latest_ns;
}

void wall_rounds_add(struct wall_rounds *rounds, const struct target *target)
{
	struct watched *watched = g_new(struct watched, 1);

	*watched = (struct watched){
		.target = target,
		.threads =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)wall_thread_free),
		.looked_ns = monotonic_ns(),
	};
	if (!g_hash_table_size(rounds->watched))
		rounds->next_ns = watched->looked_ns;
	g_hash_table_insert(rounds->watched, GINT_TO_POINTER(target->pid), watched);
	switch_tables_forget(rounds->switch_tables, target->pid);
}

static void flush_thread(void *address G_GNUC_UNUSED, void *thread, void *context G_GNUC_UNUSED)
{
	wall_thread_flush(thread);
}

static void flush_watched(void *pid G_GNUC_UNUSED, void *watched, void *context G_GNUC_UNUSED)
{
	g_hash_table_foreach(((struct watched *)watched)->threads, flush_thread, NULL);
	if (((struct watched *)watched)->fibers)
		wall_fibers_flush(((struct watched *)watched)->fibers);
}

void wall_rounds_remove(struct wall_rounds *rounds, const struct target *target)
{
	struct watched *watched =
		g_hash_table_lookup(rounds->watched, GINT_TO_POINTER(target->pid));

	flush_watched(NULL, watched, NULL);
	rounds->thread_count -= g_hash_table_size(watched->threads);
	rounds->with_fibers -= watched->fibers != NULL;
	settle_all_delays(rounds, target->serial);
	g_hash_table_remove(rounds->watched, GINT_TO_POINTER(target->pid));
}

static int64_t previous_look(const struct wall_rounds *rounds, const struct watched *watched)
{
	return MAX(watched->looked_ns, rounds->started_ns);
}

static struct wall_thread *thread_at(struct wall_rounds *rounds, struct watched *watched,
				     uint64_t address)
{
	struct wall_thread *thread =
		g_hash_table_lookup(watched->threads, GSIZE_TO_POINTER(address));

	if (!thread) {
		thread = wall_thread_new(&rounds->sink, rounds->kept, watched->target, address,
					 previous_look(rounds, watched));
		g_hash_table_insert(watched->threads, GSIZE_TO_POINTER(address), thread);
		rounds->thread_count++;
	}
	return thread;
}

// NULL if the record is of no Ruby thread that is being recorded.
static struct wall_thread *thread_of_record(struct wall_rounds *rounds, uint32_t pid,
					    uint64_t serial, uint64_t address)
{
	struct watched *watched = g_hash_table_lookup(rounds->watched, GUINT_TO_POINTER(pid));

	if (!watched || watched->target->serial != serial || rounds->started_ns == NEVER)
		return NULL;
	watched->all_waiting = false;
	if (!address || g_hash_table_size(watched->threads) >= MAX_THREADS)
		return g_hash_table_lookup(watched->threads, GSIZE_TO_POINTER(address));
	return thread_at(rounds, watched, address);
}

static struct wall_thread *thread_of_sample(struct wall_rounds *rounds, const struct event *event)
{
	return thread_of_record(rounds, event->pid, event->serial, event->sample.thread);
}

void wall_rounds_on_tick(struct wall_rounds *rounds, const struct sample *sample, int64_t ticks,
			 int64_t due_ns)
{
	struct wall_thread *thread = thread_of_sample(rounds, sample->event);

	if (!thread)
		return;
	wall_thread_on_tick(thread, sample, ticks, due_ns);

	struct kept_sample *kept =
		rounds->sink.delays ? kept_sample_new(rounds->kept, sample) : NULL;

	if (kept)
		lock_delays_note(rounds->sink.delays, kept, THREAD_RUNNING, 1, ticks, due_ns);
	kept_sample_free(kept);
}

void wall_rounds_on_wait_begun(void *context, const struct sample *sample)
{
	struct wall_rounds *rounds = context;
	struct wall_thread *thread = thread_of_sample(rounds, sample->event);

	rounds->sink.pass_over(rounds->sink.context, sample);
	if (thread)
		wall_thread_on_wait_begun(thread, sample);
}

static bool is_late(const struct wall_rounds *rounds, int64_t time_ns)
{
	return time_ns - rounds->next_ns > LATE_NS;
}

void wall_rounds_on_wait_ended(void *context, const void *bytes, size_t size G_GNUC_UNUSED)
{
	struct wall_rounds *rounds = context;
	struct wait_note note = *(const struct wait_note *)bytes;
	struct wall_thread *thread =
		thread_of_record(rounds, note.pid, note.serial, note.wait.thread);

	note.ended_ns = MIN((int64_t)note.ended_ns, rounds->stopped_ns);
	note.latest_end_ns = MIN((int64_t)note.latest_end_ns, rounds->stopped_ns);
	if (thread)
		wall_thread_on_wait_ended(thread, &note, rounds->started_ns,
					  !is_late(rounds, (int64_t)note.ended_ns));
}

static void go_on(void *address G_GNUC_UNUSED, void *thread, void *round)
{
	wall_thread_go_on(thread, round);
}

static gboolean is_gone(void *address G_GNUC_UNUSED, void *thread, void *round)
{
	return wall_thread_is_gone(thread, round);
}

static void follow_schedulers(struct wall_rounds *rounds, struct watched *watched,
			      const struct wall_round *round)
{
	const GArray *threads = rounds->listed;

	for (guint i = 0; i < threads->len && !watched->fibers; i++)
		if (g_array_index(threads, struct ruby_thread, i).scheduler) {
			watched->fibers = wall_fibers_new(&rounds->sink, rounds->kept,
							  rounds->tally, round->previous_ns);
			rounds->with_fibers++;
		}
	if (watched->fibers)
		wall_fibers_on_threads(watched->fibers, threads);
}

static int64_t first_turns_ns(const struct wall_rounds *rounds, const struct wall_round *round)
{
	if (rounds->sink.counts_fibers_once)
		return SNAPSHOT_FIRST_TURNS_NS;
	if (round->is_last)
		return LAST_FIRST_TURNS_NS;
	return rounds->continuous ? CONTINUOUS_FIRST_TURNS_NS : FIRST_TURNS_NS;
}

// Fibers keep to a budget of their own, and only a continuous recording also spaces its rounds out
// for them. A brief one must know all of them soon.
static void look_at_fibers(struct wall_rounds *rounds, struct wall_fibers *fibers,
			   const struct wall_round *round)
{
	const int64_t cpu_before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	const int64_t elapsed_ns = MIN(round->time_ns - round->previous_ns, NS_PER_SECOND);
	const int factor =
		!rounds->continuous && wall_fibers_stack_count(fibers) <= FEW_FIBER_STACKS
			? FEW_FIBERS_FACTOR
			: 1;
	const struct fibers_budget budget = {
		first_turns_ns(rounds, round) / rounds->with_fibers,
		factor * MAX(elapsed_ns / FIBERS_CPU_SHARE_DIVISOR, MIN_FIBERS_NS) /
			rounds->with_fibers,
	};

	wall_fibers_look(fibers, round, budget);
	if (!rounds->continuous)
		rounds->spaced_cpu_from_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
}

// As many of the listed threads, from `first` on, as the kernel can be asked about at once.
static void look_at_some(struct wall_rounds *rounds, struct watched *watched,
			 const struct wall_round *round, guint first)
{
	const struct ruby_thread *listed =
		&g_array_index(rounds->listed, struct ruby_thread, first);
	const guint count = MIN(rounds->listed->len - first, MAX_QUERIED_SCHEDULES);
	struct schedules_query *query = round->schedules->query;
	struct wall_thread *threads[MAX_QUERIED_SCHEDULES];

	query->serial = round->target->serial;
	query->count = count;
	for (guint i = 0; i < count; i++) {
		threads[i] = thread_at(rounds, watched, listed[i].address);
		query->threads[i].thread_pointer =
			wall_thread_on_listed(threads[i], &listed[i], round);
	}
	wall_schedules_answer(round->schedules, rounds->thread_count);
	for (guint i = 0; i < count; i++)
		watched->all_waiting &= wall_thread_look(threads[i], &query->threads[i], round);
}

// A thread that a short list lacks loses nothing: the kernel tells of its waits as they end.
static void look_at_threads(struct wall_rounds *rounds, struct watched *watched,
			    struct wall_round *round)
{
	GArray *threads = rounds->listed;
	const bool is_whole =
		off_cpu_list(rounds->reader, watched->target, &watched->plan, threads);

	watched->all_waiting = is_whole;
	for (guint first = 0; first < threads->len; first += MAX_QUERIED_SCHEDULES)
		look_at_some(rounds, watched, round, first);
	if (is_whole)
		follow_schedulers(rounds, watched, round);
	if (threads->len == MAX_LISTED_THREADS)
		rounds->tally->losses[LOSS_THREAD_MOVING] +=
			(round->time_ns - round->previous_ns) / rounds->sink.period_ns;
	if (is_whole || g_hash_table_size(watched->threads) >= MAX_THREADS)
		rounds->thread_count -=
			g_hash_table_foreach_remove(watched->threads, is_gone, round);
}

static void look_at_process(void *key G_GNUC_UNUSED, void *value, void *context)
{
	struct wall_rounds *rounds = context;
	struct watched *watched = value;
	struct wall_round round = {
		.reader = rounds->reader,
		.causes = rounds->maps.causes,
		.schedules = &rounds->maps.schedules,
		.target = watched->target,
		.started_ns = rounds->started_ns,
		.time_ns = MIN(monotonic_ns(), rounds->stopped_ns),
		.previous_ns = previous_look(rounds, watched),
		.is_first = !watched->was_looked_at,
		.is_last = rounds->stopped_ns != NEVER,
		.is_late = is_late(rounds, rounds->latest_ns),
	};
	const pid_t pid = watched->target->pid;
	const uint64_t switches =
		*(volatile __u64 *)&switching_ruby_of(rounds->switch_tables, pid)->count;
	struct process process;

	// The kernel may have marked it just as it became known.
	switch_tables_admit(rounds->switch_tables, pid);
	if (watched->all_waiting && watched->switches == switches)
		g_hash_table_foreach(watched->threads, go_on, &round);
	else if (process_table_get(sampler_processes(rounds->sampler), pid, &process) &&
		 process.serial == round.target->serial)
		look_at_threads(rounds, watched, &round);
	else
		return;
	if (watched->fibers)
		look_at_fibers(rounds, watched->fibers, &round);
	watched->switches = switches;
	watched->looked_ns = round.time_ns;
	watched->was_looked_at = true;
}

static int64_t round_after(const struct wall_rounds *rounds, int64_t time_ns)
{
	if (rounds->maps.phases)
		return wall_phases_next(rounds->maps.phases, time_ns) + AFTER_TICK_NS;
	return time_ns + rounds->sink.period_ns;
}

static void make_round(struct wall_rounds *rounds)
{
	rounds->spaced_cpu_from_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	*rounds->maps.counted_until_ns = rounds->latest_ns = monotonic_ns();
	g_hash_table_foreach(rounds->watched, look_at_process, rounds);
	settle_old_delays(rounds);

	const int64_t pause_ns =
		(clock_ns(CLOCK_THREAD_CPUTIME_ID) - rounds->spaced_cpu_from_ns) *
		(rounds->continuous ? CONTINUOUS_CPU_SHARE_DIVISOR : CPU_SHARE_DIVISOR);

	rounds->next_ns = round_after(rounds, rounds->latest_ns + MIN(pause_ns, NS_PER_SECOND));
}

static bool is_going_on(const struct wall_rounds *rounds)
{
	return rounds->started_ns != NEVER && rounds->stopped_ns == NEVER &&
	       g_hash_table_size(rounds->watched);
}

void wall_rounds_start(struct wall_rounds *rounds, const struct wall_maps *maps)
{
	rounds->maps = *maps;
	rounds->reader =
		off_cpu_reader_new(sampler_native(rounds->sampler), maps->sleeping_threads_fd);

	// With slack, the kernel would wake us together with the application's sleepers.
	prctl(PR_SET_TIMERSLACK, 1);
	rounds->next_ns = rounds->started_ns = monotonic_ns();
	make_round(rounds); // before the threads that the kernel has not seen yet can wake
}

void wall_rounds_stop(struct wall_rounds *rounds)
{
	if (rounds->started_ns == NEVER || rounds->stopped_ns != NEVER)
		return;
	rounds->stopped_ns = monotonic_ns();
	make_round(rounds);
}

int64_t wall_rounds_work(struct wall_rounds *rounds)
{
	if (!is_going_on(rounds))
		return NEVER;
	if (monotonic_ns() >= rounds->next_ns)
		make_round(rounds);
	return rounds->next_ns;
}

void wall_rounds_flush(struct wall_rounds *rounds)
{
	// Where rounds are spaced out, a profile would otherwise end up to a second short.
	if (is_going_on(rounds) && monotonic_ns() >= round_after(rounds, rounds->latest_ns))
		make_round(rounds);
	g_hash_table_foreach(rounds->watched, flush_watched, NULL);
	settle_all_delays(rounds, 0);
}
