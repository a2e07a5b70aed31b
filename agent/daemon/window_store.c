#include "agent/daemon/window_store.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "agent/base/cleanup.h"
#include "agent/base/file.h"
#include "agent/base/log.h"
#include "agent/base/user.h"
#include "agent/daemon/upkeep_thread.h"
#include "agent/format/format.h"
#include "agent/format/window_name.h"
#include "agent/history/runs.h"
#include "agent/history/upkeep.h"
#include "agent/reader/merge_journal.h"

#define MAX_REMOVALS_FOR_ROOM 16

// Merging begins and ends at these shares of the size limit, so that the limit finds nothing to do.
#define MERGE_FROM_PERCENT 95
#define MERGE_UNTIL_PERCENT 93

#define MAX_SUMMARY_PERCENT 25 // where they would take the place of windows
#define SPARE_DISK_BYTES (16U << 20) // that summaries leave to the windows

struct entry {
	int64_t written_ns;
	uint64_t size;
	char name[];
};

struct window_store {
	struct window_store_options options;
	struct history *history;
	struct upkeep_thread *upkeep;
	bool is_merging; // the upkeep thread's
	atomic_bool is_out_of_merges;

	// What the folder may hold while a first round of merging brings it under the limit; or 0.
	_Atomic uint64_t grace_bytes;

	GMutex changing; // guards the folder's windows, and what follows
	GQueue entries; // oldest first
	struct window_store_stats stats; // but for the summaries
	bool failing; // and has said so
	struct run run;
	int64_t forgotten_block; // the last whose summaries were removed with a window
	int64_t next_tidying_ns;
	GHashTable *rss_due_ns; // by the name of a mode

	GMutex lock; // guards `published`, and is never held across a call to the file system
	struct window_store_stats published;
};

static void publish_stats(struct window_store *store)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&store->lock);

	store->published = store->stats;
	store->published.files = store->entries.length;
}

static char *path_of(const struct window_store *store, const char *name)
{
	return g_build_filename(store->options.folder, name, NULL);
}

static struct entry *read_entry(const char *folder, const char *name)
{
	g_autofree char *path = g_build_filename(folder, name, NULL);
	struct stat status;

	if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return NULL;

	struct entry *entry = g_malloc(sizeof(*entry) + strlen(name) + 1);

	entry->written_ns = status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
	entry->size = status.st_size;
	g_strlcpy(entry->name, name, strlen(name) + 1);
	return entry;
}

struct window_store_survey window_store_survey(const char *folder)
{
	g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
	struct window_store_survey survey = { 0 };

	for (const char *name; listing && (name = g_dir_read_name(listing));) {
		g_autofree struct entry *entry =
			window_name_is_valid(name) ? read_entry(folder, name) : NULL;

		if (!entry)
			continue;
		if (!survey.files || entry->written_ns < survey.oldest_ns)
			survey.oldest_ns = entry->written_ns;
		survey.newest_ns = MAX(survey.newest_ns, entry->written_ns);
		survey.files++;
		survey.bytes += entry->size;
	}
	return survey;
}

static void remember(struct window_store *store, const char *name)
{
	struct entry *entry = read_entry(store->options.folder, name);

	if (!entry)
		return;
	g_queue_push_tail(&store->entries, entry);
	store->stats.bytes += entry->size;
}

static uint64_t bytes_with_summaries(const struct window_store *store)
{
	return store->stats.bytes + summary_cache_bytes(history_cache(store->history));
}

static void forget_summaries_of(struct window_store *store, const char *name)
{
	g_autofree char *mode = NULL;
	int64_t start_ns;

	if (!window_name_parse(name, &start_ns, &mode) ||
	    start_ns / block_levels[0].length_ns == store->forgotten_block)
		return;
	store->forgotten_block = start_ns / block_levels[0].length_ns;
	summary_cache_forget_until(history_cache(store->history), start_ns);
}

static void remove_oldest(struct window_store *store)
{
	g_autofree struct entry *entry = g_queue_pop_head(&store->entries);
	g_autofree char *path = path_of(store, entry->name);

	forget_summaries_of(store, entry->name);
	unlink(path);
	store->stats.bytes -= entry->size;
}

static int by_name(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
	return strcmp(((const struct entry *)left)->name, ((const struct entry *)right)->name);
}

// A profile shows the code of every user's processes, so the folder is not for all to read.
static bool make_folder(const char *folder, GError **error)
{
	struct user user;

	if (g_file_test(folder, G_FILE_TEST_IS_DIR))
		return true;

	g_autofree char *parent = g_path_get_dirname(folder);

	if (g_mkdir_with_parents(parent, 0755) != 0 || g_mkdir_with_parents(folder, 0750) != 0 ||
	    (user_behind_sudo(&user) && chown(folder, user.uid, user.gid) != 0))
		return fail(error, "cannot create %s: %s; choose another --output-dir", folder,
			    g_strerror(errno));
	return true;
}

static bool is_fuller_than(struct window_store *store, uint64_t percent)
{
	return window_store_stats(store).bytes > store->options.max_bytes / 100 * percent;
}

static bool has_room_for_summary(void *context, uint64_t bytes)
{
	struct window_store *store = context;
	const struct window_store_stats stats = window_store_stats(store);
	const uint64_t max_bytes = store->options.max_bytes;
	struct statvfs disk;

	if (statvfs(store->options.folder, &disk) == 0 && disk.f_blocks &&
	    (uint64_t)disk.f_bavail * disk.f_frsize < bytes + SPARE_DISK_BYTES)
		return false;
	return stats.bytes + bytes <= max_bytes ||
	       (store->is_out_of_merges &&
		stats.summary_bytes + bytes <= max_bytes / 100 * MAX_SUMMARY_PERCENT);
}

// `names` are in order, and the first has the merged window.
static void note_merge(struct window_store *store, char *const *names, uint64_t size)
{
	g_autoptr(GHashTable) gone = g_hash_table_new(g_str_hash, g_str_equal);

	for (char *const *name = names; *name; name++)
		g_hash_table_add(gone, *name);
	for (GList *at = store->entries.head, *next; at && g_hash_table_size(gone); at = next) {
		struct entry *entry = at->data;

		next = at->next;
		if (!g_hash_table_remove(gone, entry->name))
			continue;
		store->stats.bytes -= entry->size;
		if (g_strcmp0(entry->name, names[0]) == 0) {
			store->stats.bytes += entry->size = size;
			continue;
		}
		g_queue_delete_link(&store->entries, at);
		g_free(entry);
		store->stats.merged++;
	}
	publish_stats(store);
}

enum merge_outcome {
	MERGE_MADE, // or a stretch of windows was passed over
	MERGE_PUT_OFF, // for a reader
	MERGE_NONE, // there is nothing to merge, or no room for it
};

static enum merge_outcome commit(struct window_store *store, const struct merge *merge)
{
	AUTO_CLOSE const int lock = merge_journal_lock_out_readers(store->options.folder);
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&store->changing);

	if (lock < 0)
		return MERGE_PUT_OFF;
	if (!merge_journal_commit(store->options.folder, lock, merge->names, merge->contents, NULL))
		return MERGE_NONE;
	note_merge(store, merge->names, g_bytes_get_size(merge->contents));
	return MERGE_MADE;
}

static enum merge_outcome merge_once(struct window_store *store)
{
	g_auto(merge_t) merge = { 0 };

	if (!history_next_merge(store->history, &merge))
		return MERGE_NONE;

	const enum merge_outcome outcome = merge.names ? commit(store, &merge) : MERGE_MADE;

	if (outcome != MERGE_MADE)
		history_take_back_merge(store->history);
	return outcome;
}

static bool keep_up(void *context)
{
	struct window_store *store = context;

	store->is_merging =
		is_fuller_than(store, store->is_merging ? MERGE_UNTIL_PERCENT : MERGE_FROM_PERCENT);

	const enum merge_outcome outcome = store->is_merging ? merge_once(store) : MERGE_NONE;

	store->is_out_of_merges = store->is_merging && outcome == MERGE_NONE;
	if (outcome != MERGE_NONE)
		return true;
	store->grace_bytes = 0;
	return history_summarize(store->history) ||
	       (!store->is_out_of_merges && is_fuller_than(store, MERGE_FROM_PERCENT));
}

static void finish_last_merge(const char *folder)
{
	AUTO_CLOSE const int lock = merge_journal_lock_out_readers(folder);

	if (lock >= 0)
		merge_journal_recover(folder, lock);
}

struct window_store *window_store_open(const struct window_store_options *options, GError **error)
{
	if (!make_folder(options->folder, error))
		return NULL;
	finish_last_merge(options->folder);

	g_autoptr(GDir) folder = g_dir_open(options->folder, 0, NULL);

	// Not file_check_writable(): a full disk must not keep the agent from making room.
	if (!folder || access(options->folder, W_OK) != 0) {
		(void)fail(error, "cannot write in %s: %s; choose another --output-dir",
			   options->folder, g_strerror(errno));
		return NULL;
	}

	struct window_store *store = g_new0(struct window_store, 1);

	store->options = *options;
	store->history = history_new_own(options->folder, has_room_for_summary, store);
	store->rss_due_ns = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_mutex_init(&store->changing);
	g_mutex_init(&store->lock);
	for (const char *name; (name = g_dir_read_name(folder));) {
		g_autofree char *path = path_of(store, name);

		if (window_name_is_valid(name))
			remember(store, name);
		else if (fnmatch(FILE_UNFINISHED_PREFIX "??????", name, 0) == 0)
			unlink(path);
	}
	g_queue_sort(&store->entries, by_name, NULL);
	publish_stats(store);
	if (is_fuller_than(store, MERGE_FROM_PERCENT))
		store->grace_bytes = bytes_with_summaries(store) +
				     options->max_bytes / 100 * (100 - MERGE_FROM_PERCENT);
	store->upkeep = upkeep_thread_start(keep_up, store);
	return store;
}

bool window_store_stop(struct window_store *store, int64_t deadline_ns)
{
	history_cancel(store->history);
	return upkeep_thread_stop(store->upkeep, deadline_ns);
}

struct history *window_store_history(const struct window_store *store)
{
	return store->history;
}

void window_store_close(struct window_store *store)
{
	if (!store)
		return;
	window_store_stop(store, NEVER);
	upkeep_thread_free(store->upkeep);
	history_free(store->history);
	g_hash_table_unref(store->rss_due_ns);
	g_queue_clear_full(&store->entries, g_free);
	g_mutex_clear(&store->changing);
	g_mutex_clear(&store->lock);
	g_free(store);
}

static void write_window(struct window_store *store, const struct profile *profile,
			 const char *mode)
{
	g_autoptr(GBytes) contents = pprof_render(profile);
	g_autofree char *name = window_name_new(profile->start_ns, mode);
	g_autofree char *path = path_of(store, name);
	g_autoptr(GError) error = NULL;

	if (!g_file_test(store->options.folder, G_FILE_TEST_EXISTS) &&
	    make_folder(store->options.folder, NULL))
		while (store->entries.length)
			remove_oldest(store); // someone has removed them all
	for (int removed = 0; !file_write(path, contents, FILE_UNSYNCED, &error); removed++) {
		store->stats.dropped++;
		if (error->code != ERROR_DISK_FULL || !store->entries.length ||
		    removed == MAX_REMOVALS_FOR_ROOM) {
			if (!store->failing)
				log_message("windows are being lost: %s", error->message);
			store->failing = true;
			return;
		}
		remove_oldest(store);
		g_clear_error(&error);
	}
	store->failing = false;
	store->stats.written++;
	remember(store, name);
}

// The first of a quiet time waits too, as the last window with samples had the RSS.
static bool is_worth_keeping(struct window_store *store, const struct profile *profile,
			     const char *mode)
{
	const int64_t due_ns =
		(int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(store->rss_due_ns, mode));
	const bool is_kept = profile->samples->len ||
			     (profile->memory_account && due_ns && monotonic_ns() >= due_ns);

	if (is_kept || !due_ns)
		g_hash_table_insert(store->rss_due_ns, g_strdup(mode),
				    GSIZE_TO_POINTER(monotonic_ns() + HISTORY_RSS_EVERY_NS -
						     profile->duration_ns / 2));
	return is_kept;
}

static void note_run(struct window_store *store, const struct profile *profile, int64_t oldest_ns)
{
	const int64_t end_ns = profile->start_ns + profile->duration_ns;

	// Each mode's window ends at about the same time.
	if (ABS(end_ns - store->run.end_ns) > profile->duration_ns / 2)
		runs_extend(store->options.folder, &store->run, profile->start_ns, end_ns);
	if (monotonic_ns() < store->next_tidying_ns)
		return;
	store->next_tidying_ns = monotonic_ns() + NS_PER_HOUR;
	runs_forget_before(store->options.folder, oldest_ns);
}

void window_store_add(struct window_store *store, const struct profile *profile, const char *mode)
{
	const int64_t oldest_ns = clock_ns(CLOCK_REALTIME) - store->options.max_age_ns;
	const uint64_t grace_bytes = store->grace_bytes;
	const uint64_t max_bytes = MAX(store->options.max_bytes, grace_bytes);
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&store->changing);

	if (is_worth_keeping(store, profile, mode))
		write_window(store, profile, mode);
	if (strcmp(mode, WINDOW_SLOW_MODE) != 0)
		note_run(store, profile, oldest_ns);

	// The newest window stays, however small the size limit is.
	for (const struct entry *first;
	     (first = g_queue_peek_head(&store->entries)) &&
	     (first->written_ns < oldest_ns ||
	      (bytes_with_summaries(store) > max_bytes && store->entries.length > 1));) {
		remove_oldest(store);
		store->stats.expired++;
	}
	publish_stats(store);
	if (is_fuller_than(store, MERGE_FROM_PERCENT))
		upkeep_thread_hurry(store->upkeep);
}

struct window_store_stats window_store_stats(struct window_store *store)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&store->lock);
	struct window_store_stats stats = store->published;

	stats.summary_bytes = summary_cache_bytes(history_cache(store->history));
	stats.bytes += stats.summary_bytes;
	return stats;
}
