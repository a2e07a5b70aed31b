// Waits that begin just before a tick. The kernel samples each as it begins, and sends a correction
// if the thread wakes before the tick; so the sample is held until the tick has passed.
#include "agent/sources/wall_parts.h"

struct short_wait {
	struct thread_key key;
	enum thread_state state;
	struct sample *sample; // its time is the tick's
};

struct short_waits {
	struct wall *wall;
	GHashTable *held; // a set of struct short_wait
	int64_t until_ns; // the arguments of short_waits_settle()
	pid_t ended;
};

static guint key_hash(const void *key)
{
	const struct thread_key *thread = key;

	return g_int64_hash(&(uint64_t){ thread->serial ^ thread->thread_pointer });
}

static gboolean key_equal(const void *left, const void *right)
{
	const struct thread_key *a = left;
	const struct thread_key *b = right;

	return a->serial == b->serial && a->thread_pointer == b->thread_pointer;
}

static void wait_free(void *wait)
{
	g_free(((struct short_wait *)wait)->sample);
	g_free(wait);
}

struct short_waits *short_waits_new(struct wall *wall)
{
	struct short_waits *waits = g_new(struct short_waits, 1);

	*waits = (struct short_waits){
		.wall = wall, .held = g_hash_table_new_full(key_hash, key_equal, wait_free, NULL)
	};
	return waits;
}

void short_waits_free(struct short_waits *waits)
{
	g_hash_table_unref(waits->held);
	g_free(waits);
}

void short_waits_on_sample(void *context, const struct sample *sample)
{
	struct short_waits *waits = context;
	const struct event *event = sample->event;
	const struct short_wait wait = { { event->serial, event->sample.thread_pointer },
					 event->sample.details[0],
					 sample_copy(sample) };
	const struct short_wait *earlier = g_hash_table_lookup(waits->held, &wait.key);

	source_pass_over(&waits->wall->source, sample);
	if (earlier && earlier->sample->event->sample.time_ns != event->sample.time_ns)
		wall_emit(waits->wall, earlier->sample, earlier->state, 1);
	g_hash_table_add(waits->held, g_memdup2(&wait, sizeof(wait)));
}

void short_waits_on_note(void *context, const void *bytes, size_t size G_GNUC_UNUSED)
{
	struct short_waits *waits = context;
	const struct wait_note *note = bytes;
	struct short_wait *wait = g_hash_table_lookup(waits->held, &note->key);

	if (!wait || wait->sample->event->sample.time_ns != note->tick_ns)
		return;
	if (note->state == THREAD_RUNNING)
		g_hash_table_remove(waits->held, wait);
	else if (wait->state == THREAD_BLOCKED)
		wait->state = note->state;
}

static gboolean emit_if_settled(void *key, void *value G_GNUC_UNUSED, void *context)
{
	const struct short_waits *waits = context;
	const struct short_wait *wait = key;
	const struct event *event = wait->sample->event;

	if ((int64_t)event->sample.time_ns > waits->until_ns && (pid_t)event->pid != waits->ended)
		return false;
	wall_emit(waits->wall, wait->sample, wait->state, 1);
	return true;
}

void short_waits_settle(struct short_waits *waits, int64_t until_ns, pid_t ended)
{
	waits->until_ns = until_ns;
	waits->ended = ended;
	g_hash_table_foreach_remove(waits->held, emit_if_settled, waits);
}
