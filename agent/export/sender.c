#include "agent/export/sender.h"

#include <inttypes.h>
#include <signal.h>

#include "agent/base/clock.h"
#include "agent/base/log.h"
#include "agent/export/backoff.h"
#include "agent/export/client.h"
#include "agent/export/spool.h"

// A piece is given up once it has failed this often with others getting through in between.
// A rate limit lets pieces through by chance, and so says little about the one that it stops.
#define MAX_TRIES 10
#define MAX_THROTTLED_TRIES 100
#define TOO_MANY_REQUESTS 429
#define REPEAT_MESSAGE_NS (600 * NS_PER_SECOND)

// Keeps each kind of trouble from being logged again and again.
struct hush {
	int64_t until_ns[OUTCOME_CODES];
};

struct sender {
	struct client *client;
	GThread *thread;
	GMutex lock; // over all that follows
	GCond changed;
	struct spool *spool;
	struct export_stats stats;
	uint64_t lost_at_last_flush;
	uint64_t failures_in_a_row;
	int64_t backoff_until_ns;
	int64_t retry_after_until_ns;
	struct hush failure_hush;
	struct hush refusal_hush;
	bool owes_good_news;
	bool settings_are_wrong;
	bool stopping;
};

static bool may_log(struct hush *hush, int code)
{
	int64_t *until_ns = &hush->until_ns[code % OUTCOME_CODES];

	if (monotonic_ns() < *until_ns)
		return false;
	*until_ns = monotonic_ns() + REPEAT_MESSAGE_NS;
	return true;
}

// False once the time has passed. GLib's clock is the monotonic one too.
static bool wait_for_change(struct sender *sender, int64_t until_ns)
{
	return g_cond_wait_until(&sender->changed, &sender->lock, until_ns / NS_PER_US + 1);
}

static void settle_delivery(struct sender *sender, struct spool_entry *entry)
{
	if (sender->owes_good_news)
		log_message("uploads to %s work again", client_address(sender->client));
	sender->owes_good_news = false;
	sender->failures_in_a_row = 0;
	sender->stats.uploaded++;
	spool_remove(sender->spool, entry);
}

static void settle_refusal(struct sender *sender, struct spool_entry *entry,
			   const struct outcome *outcome)
{
	sender->stats.refused++;
	if (may_log(&sender->refusal_hush, outcome->code))
		log_message("%s refused a profile (%" PRIu64 " so far): %s",
			    client_address(sender->client), sender->stats.refused, outcome->reason);
	spool_remove(sender->spool, entry);
}

// The piece goes to the back of the retries, so that all of them get their turn.
static void settle_failure(struct sender *sender, struct spool_entry *entry,
			   const struct outcome *outcome)
{
	const int64_t now_ns = monotonic_ns();

	sender->settings_are_wrong = outcome->verdict == VERDICT_WRONG_SETTINGS;
	sender->backoff_until_ns = now_ns + backoff_ns(++sender->failures_in_a_row);
	sender->retry_after_until_ns = now_ns + retry_after_ns(outcome->retry_after_seconds);
	entry->strikes += entry->uploaded_at_last_failure != sender->stats.uploaded;
	entry->uploaded_at_last_failure = sender->stats.uploaded;
	if (entry->strikes >=
	    (outcome->code == TOO_MANY_REQUESTS ? MAX_THROTTLED_TRIES : MAX_TRIES)) {
		settle_refusal(sender, entry, outcome);
		return;
	}
	if (may_log(&sender->failure_hush, outcome->code)) {
		log_message("cannot upload to %s for now: %s", client_address(sender->client),
			    outcome->reason);
		sender->owes_good_news = true;
	}
	sender->stats.retries++;
	spool_requeue(sender->spool, entry);
}

// Only a file that is known to be damaged is deleted. The others get a turn in the next run.
static void settle_unreadable(struct sender *sender, struct spool_entry *entry, GBytes *file,
			      const GError *error)
{
	g_autofree char *path = spool_path(sender->spool, entry);

	sender->stats.unreadable++;
	if (!file && error->code == G_FILE_ERROR_NOENT) {
		log_message("someone has removed %s", path);
		spool_remove(sender->spool, entry);
	} else if (!file) {
		log_message("skipping a spooled profile: %s", error->message);
		spool_set_aside(sender->spool, entry);
	} else if (spool_file_is_from_later_release(file)) {
		log_message("skipping %s, which a later release wrote: upgrade to send it", path);
		spool_set_aside(sender->spool, entry);
	} else {
		log_message("deleting %s, which is damaged", path);
		spool_remove(sender->spool, entry);
	}
}

// Called with the lock, which it lets go of for all that is slow.
static void send_next(struct sender *sender)
{
	struct spool_entry *entry = spool_take(sender->spool);

	g_mutex_unlock(&sender->lock);

	g_autoptr(GError) error = NULL;
	g_autoptr(GBytes) file = spool_read(sender->spool, entry, &error);
	g_autoptr(Spool__Piece) piece = file ? spool_file_decode(file) : NULL;
	const struct outcome outcome = piece ? client_post(sender->client, piece)
					     : (struct outcome){ .verdict = VERDICT_DAMAGED };

	g_mutex_lock(&sender->lock);
	if (outcome.verdict == VERDICT_DELIVERED)
		settle_delivery(sender, entry);
	else if (outcome.verdict == VERDICT_REFUSED)
		settle_refusal(sender, entry, &outcome);
	else if (outcome.verdict == VERDICT_DAMAGED)
		settle_unreadable(sender, entry, file, error);
	else if (!sender->stopping)
		settle_failure(sender, entry, &outcome);
	g_free(outcome.reason);
	g_cond_broadcast(&sender->changed);
}

static void *run(void *data)
{
	struct sender *sender = data;
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&sender->lock);

	while (!sender->stopping) {
		// First attempts are no more load than a healthy collector gets. If they backed off
		// too, one series that always fails would hold up all the others.
		const int64_t due_ns =
			MAX(spool_has_untried(sender->spool) ? 0 : sender->backoff_until_ns,
			    sender->retry_after_until_ns);

		if (!spool_has_work(sender->spool))
			g_cond_wait(&sender->changed, &sender->lock);
		else if (monotonic_ns() < due_ns)
			wait_for_change(sender, due_ns);
		else
			send_next(sender);
	}
	return NULL;
}

// Signals are for the caller's thread, whenever it comes to block or catch them.
static bool start_thread(struct sender *sender, GError **error)
{
	sigset_t all, original;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &original);
	sender->thread = g_thread_try_new("rbloupe-upload", run, sender, error);
	pthread_sigmask(SIG_SETMASK, &original, NULL);
	return sender->thread;
}

static void sender_free(struct sender *sender)
{
	spool_close(sender->spool);
	client_close(sender->client);
	g_cond_clear(&sender->changed);
	g_mutex_clear(&sender->lock);
	g_free(sender);
}

struct sender *sender_start(const struct export_options *options, GError **error)
{
	struct sender *sender = g_new0(struct sender, 1);

	g_mutex_init(&sender->lock);
	g_cond_init(&sender->changed);
	if ((sender->client = client_open(options, error)) &&
	    (sender->spool = spool_open(options->spool_dir, options->spool_max_bytes,
					&sender->stats, error)) &&
	    start_thread(sender, error))
		return sender;
	sender_free(sender);
	return NULL;
}

void sender_enqueue(struct sender *sender, GBytes *spool_file)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&sender->lock);

	spool_add(sender->spool, spool_file);
	g_cond_broadcast(&sender->changed);
}

struct export_stats sender_stats(struct sender *sender)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&sender->lock);

	return sender->stats;
}

bool sender_flush(struct sender *sender, int64_t timeout_ns)
{
	const int64_t now_ns = monotonic_ns();
	const int64_t deadline_ns = now_ns + MIN(timeout_ns, NEVER - now_ns);
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&sender->lock);
	const uint64_t lost_before = sender->lost_at_last_flush;

	sender->backoff_until_ns = 0;
	sender->failures_in_a_row = 0;
	sender->settings_are_wrong = false;
	g_cond_broadcast(&sender->changed);
	while (spool_has_work(sender->spool) && !sender->settings_are_wrong &&
	       sender->retry_after_until_ns < deadline_ns && wait_for_change(sender, deadline_ns))
		continue;
	sender->lost_at_last_flush = sender->stats.refused + sender->stats.dropped;
	return !spool_has_work(sender->spool) && sender->lost_at_last_flush == lost_before;
}

void sender_stop(struct sender *sender)
{
	g_mutex_lock(&sender->lock);
	sender->stopping = true;
	g_cond_broadcast(&sender->changed);
	g_mutex_unlock(&sender->lock);
	client_cancel(sender->client);
	g_thread_join(sender->thread);
	sender_free(sender);
}
