#include "agent/serve/imported_files.h"

#include <ftw.h>
#include <sys/stat.h>

#include "agent/base/clock.h"
#include "agent/base/file.h"
#include "agent/format/format.h"
#include "agent/format/window_name.h"
#include "agent/modes/mode_table.h"
#include "agent/profile/requests.h"
#include "agent/reader/folder.h"
#include "agent/reader/profile_file.h"

#define OPEN_FOLDERS 8

struct import {
	struct reader *reader;
	bool has_slow_requests;
};

static bool has_windows(const char *folder)
{
	g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);

	for (const char *name; entries && (name = g_dir_read_name(entries));)
		if (window_name_is_valid(name))
			return true;
	return false;
}

bool imported_files_are_needless(const char *path)
{
	g_autoptr(GDir) entries = g_dir_open(path, 0, NULL);

	if (!entries || has_windows(path))
		return entries;

	g_autoptr(GPtrArray) others = folder_list_profiles(path, NULL, 0, 0, NULL);

	return !others;
}

static bool keep(void *context, const struct stack_sample *sample)
{
	struct import *import = context;

	import->has_slow_requests |= request_stamp_read(sample->labels, sample->label_count,
							&(struct request_stamp){ 0 });
	return reader_keep(import->reader, sample);
}

static const char *mode_of(const struct profile *profile)
{
	for (const struct mode_type *const *row = mode_table; *row; row++)
		if ((*row)->measures == profile->kind)
			return (*row)->name;
	return NULL;
}

// Two recordings may have begun in the same millisecond.
static char *free_path(const char *folder, int64_t start_ns, const char *mode)
{
	for (;; start_ns += NS_PER_MS) {
		g_autofree char *name = window_name_new(start_ns, mode);
		g_autofree char *path = g_build_filename(folder, name, NULL);

		if (!g_file_test(path, G_FILE_TEST_EXISTS))
			return g_steal_pointer(&path);
	}
}

static bool import_file(const char *folder, const char *path, GError **error)
{
	const struct reader_options options = { .keeps_request_counts = true };
	struct import import = { 0 };
	g_autoptr(reader_t) reader = import.reader = reader_new(&options, keep, &import);
	struct profile *profile = reader_profile(reader);
	struct stat status;

	if (!profile_file_read(reader, path, error))
		return false;

	const char *mode = import.has_slow_requests ? WINDOW_SLOW_MODE : mode_of(profile);

	if (!mode || reader_summary(reader)->has_negative_values)
		return fail(error,
			    "%s is of none of the agent's modes, so it has no place in a history: "
			    "`rbloupe report %s -o page.html` shows it",
			    path, path);
	if (!profile->start_ns)
		profile->start_ns = stat(path, &status) == 0 ? status.st_mtime * NS_PER_SECOND
							     : clock_ns(CLOCK_REALTIME);

	g_autofree char *window = free_path(folder, profile->start_ns, mode);

	return file_write_with(
		window, format_run_job,
		&(struct format_job){ .format = format_by_name("pprof"), .profile = profile },
		FILE_UNSYNCED, error);
}

static bool import_path(const char *folder, const char *path, GError **error)
{
	if (!g_file_test(path, G_FILE_TEST_IS_DIR))
		return import_file(folder, path, error);
	if (has_windows(path))
		return fail(error, "%s is an agent's folder, which is served only by itself", path);

	g_autoptr(GPtrArray) files = folder_list_profiles(path, NULL, 0, 0, error);

	for (guint i = 0; files && i < files->len; i++)
		if (!import_file(folder, files->pdata[i], error))
			return false;
	return files;
}

char *imported_files_new(const GPtrArray *paths, GError **error)
{
	char *folder = g_dir_make_tmp("rbloupe-serve-XXXXXX", error);

	for (guint i = 0; folder && i < paths->len; i++)
		if (!import_path(folder, paths->pdata[i], error))
			g_clear_pointer(&folder, imported_files_remove);
	return folder;
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
			int type G_GNUC_UNUSED, struct FTW *place G_GNUC_UNUSED)
{
	return remove(path);
}

void imported_files_remove(char *folder)
{
	if (folder)
		nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
	g_free(folder);
}
