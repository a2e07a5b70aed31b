#include "agent/process/service_name.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#include "agent/process/cgroup.h"

#define MAX_NAME_BYTES 63

// Deploy tools keep a project in shop/current, or in shop/releases/20260101120000.
static bool names_no_project(const char *folder)
{
	return !folder[strspn(folder, G_CSET_DIGITS "-_")] || strcmp(folder, "current") == 0 ||
	       strcmp(folder, "releases") == 0;
}

static char *working_folder(pid_t pid)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/cwd", pid);

	return g_file_read_link(link, NULL);
}

char *service_name_of_folder(pid_t pid)
{
	g_autofree char *path = working_folder(pid);
	const char *slash = path ? strrchr(path, '/') : NULL;

	return slash && slash[1] ? g_utf8_make_valid(slash + 1, -1) : NULL;
}

static char *from_project_folder(pid_t pid)
{
	g_autofree char *gemfile = g_strdup_printf("/proc/%d/cwd/Gemfile", pid);
	g_autofree char *path =
		g_file_test(gemfile, G_FILE_TEST_EXISTS) ? working_folder(pid) : NULL;

	for (char *slash; path && (slash = strrchr(path, '/')); *slash = '\0')
		if (!names_no_project(slash + 1))
			return g_strdup(slash + 1);
	return NULL;
}

// The script or, if the process has given itself a title, that title's first word.
static char *from_command_line(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", pid);
	g_autofree char *words = NULL;
	gsize size = 0;

	if (!g_file_get_contents(path, &words, &size, NULL))
		return NULL;

	for (const char *word = words; word < words + size; word += strlen(word) + 1) {
		if (strcmp(word, "-e") == 0)
			break;
		if (g_strv_contains((const char *[]){ "-I", "-r", "-C", NULL }, word)) {
			word += word + strlen(word) + 1 < words + size ? strlen(word) + 1 : 0;
			continue;
		}

		g_autofree char *first = g_strndup(word, strcspn(word, word == words ? " :" : ""));
		g_autofree char *name = g_path_get_basename(first);

		if (*first && *word != '-' && (word != words || !g_str_has_prefix(name, "ruby")))
			return g_strndup(name,
					 strlen(name) - (g_str_has_suffix(name, ".rb") ? 3 : 0));
	}
	return NULL;
}

char *service_name_guess(pid_t pid, const char *cgroups)
{
	g_autofree char *name = cgroups ? cgroup_parse_systemd_service(cgroups) : NULL;

	if (!name)
		name = from_project_folder(pid);
	if (!name)
		name = from_command_line(pid);
	return g_strcanon(g_strndup(name && *name ? name : "ruby", MAX_NAME_BYTES),
			  G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-@", '_');
}
