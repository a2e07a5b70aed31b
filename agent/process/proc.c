#include "agent/process/proc.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool proc_check(GError **error)
{
	g_autofree char *seen = g_file_read_link("/proc/self", NULL);
	g_autofree char *own = g_strdup_printf("%d", getpid());

	return g_strcmp0(seen, own) == 0 ||
	       fail(error, "/proc does not show this PID namespace: mount it anew, as "
			   "`unshare --mount-proc` does");
}

char *proc_read(pid_t pid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
	char *text = NULL;

	g_file_get_contents(path, &text, NULL, NULL);
	return text;
}

GArray *proc_list(const char *folder)
{
	g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
	GArray *numbers = g_array_new(false, false, sizeof(int));

	for (const char *name; entries && (name = g_dir_read_name(entries));)
		if (g_ascii_isdigit(*name))
			g_array_append_vals(numbers, &(int){ (int)g_ascii_strtoll(name, NULL, 10) },
					    1);
	return numbers;
}

GArray *proc_list_threads(pid_t pid)
{
	g_autofree char *folder = g_strdup_printf("/proc/%d/task", pid);

	return proc_list(folder);
}

uint64_t proc_field(const char *text, const char *key)
{
	g_autofree char *start = g_strconcat("\n", key, ":", NULL);
	const char *line = text ? strstr(text, start) : NULL;

	return line ? g_ascii_strtoull(line + strlen(start), NULL, 10) : 0;
}

uint64_t proc_status(pid_t pid, const char *key)
{
	g_autofree char *status = proc_read(pid, "status");

	return proc_field(status, key);
}

char *proc_name(pid_t pid)
{
	char *name = proc_read(pid, "comm");

	return name ? g_strchomp(name) : g_strdup("?");
}

bool proc_parse_stat(const char *text, struct proc_stat *stat)
{
	// The name before it may hold spaces and parentheses.
	const char *rest = strrchr(text, ')');
	char state;

	if (!rest)
		return false;
	// NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers
	if (sscanf(rest, ") %c %9d %*s %*s %*s %*s %10u", &state, &stat->parent, &stat->flags) != 3)
		return false;
	stat->is_stopped = state == 'T' || state == 't';
	return state != 'Z' && state != 'X';
}

bool proc_read_stat(pid_t pid, struct proc_stat *stat)
{
	g_autofree char *text = proc_read(pid, "stat");

	return text && proc_parse_stat(text, stat);
}

bool proc_is_running(pid_t pid)
{
	return proc_read_stat(pid, &(struct proc_stat){ 0 });
}
