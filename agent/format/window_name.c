#include "agent/format/window_name.h"

#include <glib.h>
#include <string.h>

#include "agent/base/clock.h"

#define PREFIX "window-"
#define TIME_SHAPE "00000000T000000.000Z" // with 0 for any digit
#define SUFFIX ".pb.gz"

#define FIRST_YEAR 1900
#define LAST_YEAR 2199 // much later ones would overflow
#define JULIAN_DAY_OF_EPOCH 719163 // as GDate counts

char *window_name_new(int64_t start_ns, const char *mode)
{
	g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(start_ns / NS_PER_SECOND);
	const bool is_default = strcmp(mode, WINDOW_DEFAULT_MODE) == 0;
	int year;
	int month;
	int day;

	// g_date_time_format() would take most of the time of listing a folder.
	g_date_time_get_ymd(start, &year, &month, &day);
	return g_strdup_printf(PREFIX "%d%02d%02dT%02d%02d%02d.%03dZ%s%s" SUFFIX, year, month, day,
			       g_date_time_get_hour(start), g_date_time_get_minute(start),
			       g_date_time_get_second(start),
			       (int)(start_ns % NS_PER_SECOND / NS_PER_MS), is_default ? "" : ".",
			       is_default ? "" : mode);
}

static int number_at(const char *digits, int count)
{
	int number = 0;

	for (int i = 0; i < count; i++)
		number = 10 * number + digits[i] - '0';
	return number;
}

// By hand, as a folder may have a million names and GDateTime takes microseconds for each.
static bool parse_time(const char *text, int64_t *start_ns)
{
	for (size_t i = 0; i < strlen(TIME_SHAPE); i++)
		if (TIME_SHAPE[i] == '0' ? !g_ascii_isdigit(text[i]) : text[i] != TIME_SHAPE[i])
			return false;

	const int year = number_at(text, 4);
	const int month = number_at(text + 4, 2);
	const int day = number_at(text + 6, 2);
	const int hour = number_at(text + 9, 2);
	const int minute = number_at(text + 11, 2);
	const int second = number_at(text + 13, 2);
	GDate date = { 0 };

	if (year < FIRST_YEAR || year > LAST_YEAR || !g_date_valid_dmy(day, month, year) ||
	    hour > 23 || minute > 59 || second > 59)
		return false;
	g_date_set_dmy(&date, day, month, year);

	const int64_t days = (int64_t)g_date_get_julian(&date) - JULIAN_DAY_OF_EPOCH;

	*start_ns = (((days * 24 + hour) * 60 + minute) * 60 + second) * NS_PER_SECOND +
		    number_at(text + 16, 3) * NS_PER_MS;
	return true;
}

bool window_name_parse(const char *name, int64_t *start_ns, char **mode)
{
	if (!g_str_has_prefix(name, PREFIX) || !parse_time(name + strlen(PREFIX), start_ns))
		return false;

	const char *rest = name + strlen(PREFIX TIME_SHAPE);
	size_t letters = 0;

	if (strcmp(rest, SUFFIX) == 0) {
		*mode = g_strdup(WINDOW_DEFAULT_MODE);
		return true;
	}
	while (*rest == '.' && g_ascii_islower(rest[1 + letters]))
		letters++;
	if (!letters || strcmp(rest + 1 + letters, SUFFIX) != 0)
		return false;
	*mode = g_strndup(rest + 1, letters);
	return true;
}

bool window_name_is_valid(const char *name)
{
	g_autofree char *mode = NULL;

	return window_name_parse(name, &(int64_t){ 0 }, &mode);
}
