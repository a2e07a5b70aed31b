#include "agent/reader/merge_journal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "agent/base/cleanup.h"
#include "agent/base/file.h"
#include "agent/format/window_name.h"

#define JOURNAL ".merging" // the names to remove, one on each line
#define MERGED ".merged" // the new window; the journal counts once this has been renamed

#define MAX_JOURNAL_BYTES (16 << 20)
#define PAUSE_US 10000
#define READERS_TRIES 1000
#define AGENTS_TRIES 100

static int lock_folder(const char *folder, int kind, int tries)
{
	AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	// A file system that has no locks must not keep the agent from merging.
	while (fd >= 0 && flock(fd, kind | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
		if (!--tries)
			return -1;
		g_usleep(PAUSE_US);
	}
	return g_steal_fd(&fd);
}

int merge_journal_lock(const char *folder)
{
	return lock_folder(folder, LOCK_SH, READERS_TRIES);
}

int merge_journal_lock_out_readers(const char *folder)
{
	return lock_folder(folder, LOCK_EX, AGENTS_TRIES);
}

void merge_journal_parse(const char *text, size_t size, GHashTable *names)
{
	for (const char *end = text + size; text < end;) {
		const char *newline = memchr(text, '\n', end - text);
		const size_t length = (newline ? newline : end) - text;
		g_autofree char *name = g_strndup(text, length);

		if (strlen(name) == length && window_name_is_valid(name))
			g_hash_table_add(names, g_steal_pointer(&name));
		text += length + (newline != NULL);
	}
}

static GHashTable *names_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

// False if there may be a journal that counts, but it cannot be read for now.
static bool read_committed(const char *folder, GHashTable *names)
{
	g_autofree char *journal = g_build_filename(folder, JOURNAL, NULL);
	g_autofree char *merged = g_build_filename(folder, MERGED, NULL);
	g_autofree char *text = NULL;
	struct stat status;
	size_t size;

	if (lstat(journal, &status) != 0)
		return errno == ENOENT;
	if (!S_ISREG(status.st_mode) || status.st_size > MAX_JOURNAL_BYTES ||
	    lstat(merged, &status) == 0)
		return true;
	if (errno != ENOENT || !g_file_get_contents(journal, &text, &size, NULL))
		return false;
	merge_journal_parse(text, size, names);
	return true;
}

GHashTable *merge_journal_replaced(const char *folder)
{
	GHashTable *replaced = names_new();

	read_committed(folder, replaced);
	return replaced;
}

// Each step is synced before the next, as a disk may otherwise keep only the later one. The journal
// stays while any window that it names does, which would then be counted twice.
bool merge_journal_recover(const char *folder, int lock)
{
	g_autoptr(GHashTable) names = names_new();
	bool is_clear = read_committed(folder, names);
	GHashTableIter each;

	g_hash_table_iter_init(&each, names);
	for (void *name; g_hash_table_iter_next(&each, &name, NULL);)
		is_clear &= unlinkat(lock, name, 0) == 0 || errno == ENOENT || errno == EISDIR;
	if (!is_clear)
		return false;
	if (g_hash_table_size(names))
		fsync(lock);
	if (unlinkat(lock, JOURNAL, 0) == 0)
		fsync(lock);
	else if (errno != ENOENT)
		return false;
	unlinkat(lock, MERGED, 0);
	return true;
}

static bool write_synced(const char *folder, int lock, const char *name, GBytes *contents,
			 GError **error)
{
	g_autofree char *path = g_build_filename(folder, name, NULL);

	if (!file_write(path, contents, FILE_SYNCED, error))
		return false;
	fsync(lock);
	return true;
}

static bool put_in_place(const char *folder, int lock, char *const *names, GBytes *contents,
			 GError **error)
{
	char *lines = g_strjoinv("\n", (char **)names + 1);
	g_autoptr(GBytes) journal = g_bytes_new_take(lines, strlen(lines));
	struct stat first = { 0 };

	for (guint left = g_strv_length((char **)names); left > 0; left--)
		if (fstatat(lock, names[left - 1], &first, 0) != 0)
			return fail_with(error, ERROR_BUSY, "%s is gone", names[left - 1]);
	if (!write_synced(folder, lock, MERGED, contents, error) ||
	    !write_synced(folder, lock, JOURNAL, journal, error))
		return false;

	// --output-max-age goes by this time.
	utimensat(lock, MERGED, (struct timespec[]){ first.st_mtim, first.st_mtim },
		  AT_SYMLINK_NOFOLLOW);
	if (renameat(lock, MERGED, lock, names[0]) != 0)
		return fail(error, "cannot replace %s: %s", names[0], g_strerror(errno));
	fsync(lock);
	return true;
}

bool merge_journal_commit(const char *folder, int lock, char *const *names, GBytes *contents,
			  GError **error)
{
	if (!merge_journal_recover(folder, lock))
		return fail(error, "cannot finish the merge that %s/" JOURNAL " describes", folder);

	const bool is_in_place = put_in_place(folder, lock, names, contents, error);

	merge_journal_recover(folder, lock);
	return is_in_place;
}
