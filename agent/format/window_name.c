#include "agent/format/window_name.h"

#include <fnmatch.h>
#include <glib.h>
#include <string.h>

#include "agent/base/clock.h"

#define PREFIX "window-"
#define TIME_EXAMPLE "20260101T120000.000Z"
#define SUFFIX ".pb.gz"

// Later years would overflow.
#define PATTERN PREFIX "@(19|2[01])??????T??????.???Z?(.+([a-z]))" SUFFIX

char *window_name_new(int64_t start_ns, const char *mode)
{
	g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(start_ns / NS_PER_SECOND);
	g_autofree char *seconds = g_date_time_format(start, "%Y%m%dT%H%M%S");
	const bool is_default = strcmp(mode, WINDOW_DEFAULT_MODE) == 0;

	return g_strdup_printf(PREFIX "%s.%03dZ%s%s" SUFFIX, seconds,
			       (int)(start_ns % NS_PER_SECOND / NS_PER_MS), is_default ? "" : ".",
			       is_default ? "" : mode);
}

bool window_name_parse(const char *name, int64_t *start_ns, char **mode)
{
	if (fnmatch(PATTERN, name, FNM_EXTMATCH) != 0)
		return false;

	g_autofree char *time = g_strndup(name + strlen(PREFIX), strlen(TIME_EXAMPLE));
	g_autoptr(GDateTime) start = g_date_time_new_from_iso8601(time, NULL);
	const char *rest = name + strlen(PREFIX TIME_EXAMPLE);

	if (!start)
		return false;
	*start_ns = g_date_time_to_unix(start) * NS_PER_SECOND;
	*mode = strcmp(rest, SUFFIX) == 0 ? g_strdup(WINDOW_DEFAULT_MODE)
					  : g_strndup(rest + 1, strcspn(rest + 1, "."));
	return true;
}
