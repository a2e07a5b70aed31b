#include "agent/analysis/request_text.h"

#include <string.h>

#include "agent/analysis/table.h"
#include "agent/base/clock.h"
#include "agent/base/colour.h"
#include "agent/base/text.h"
#include "agent/profile/requests.h"

#define MIN_SHOWN_PERCENT 1
#define MAX_SHOWN_ACTIVITIES 8
#define MAX_QUERY_CHARACTERS 200

struct page {
	GString *text;
	const json_t *document;
	const json_t *endpoints;
	unsigned int limit;
	bool coloured;
};

static double number(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static const char *string(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

static void append_printable(const struct page *page, const char *before, const char *text)
{
	g_autofree char *printable = text_printable(text);

	g_string_append_printf(page->text, "%s%s", before, printable);
}

static void append_name(const struct page *page, const char *before, const json_t *entry)
{
	for (const char *const *key = request_name_keys; *key; key++)
		if (json_object_get(entry, *key))
			append_printable(page, before, string(entry, *key));
}

// "-" for a figure that `object` lacks.
static const char *time_of(char buffer[TABLE_AMOUNT_SIZE], const json_t *object, const char *key)
{
	if (!json_object_get(object, key))
		return "-";
	return table_amount(buffer, (int64_t)MIN(number(object, key) * NS_PER_MS, 9e18),
			    "nanoseconds");
}

static void append_time(const struct page *page, const json_t *object, const char *key)
{
	g_string_append_printf(page->text, "%9s",
			       time_of((char[TABLE_AMOUNT_SIZE]){ 0 }, object, key));
}

static void append_heading(const struct page *page, const char *heading)
{
	if (page->text->len)
		g_string_append_c(page->text, '\n');
	colour_append(page->text, page->coloured, COLOUR_BOLD, "%s", heading);
	g_string_append_c(page->text, '\n');
}

static void append_more(const struct page *page, size_t count)
{
	if (count > page->limit)
		g_string_append_printf(page->text, "and %zu more: see --limit all\n",
				       count - page->limit);
}

static bool any_has(const json_t *list, const char *key)
{
	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *value = json_object_get(json_array_get(list, i), key);

		if (value && (!json_is_array(value) || json_array_size(value)))
			return true;
	}
	return false;
}

static void append_activities(const struct page *page, const json_t *endpoint)
{
	const json_t *activities = json_object_get(endpoint, "activities");
	const double whole = number(endpoint, "time_ms");
	size_t shown = 0;

	for (; whole && shown < MIN(json_array_size(activities), MAX_SHOWN_ACTIVITIES); shown++) {
		const json_t *activity = json_array_get(activities, shown);
		const double percent = 100 * number(activity, "ms") / whole;

		if (shown && percent < MIN_SHOWN_PERCENT)
			break;
		g_string_append_printf(page->text, "%s%.0f%%", shown ? ", " : "           ",
				       percent);
		append_printable(page, " ", string(activity, "activity"));
	}
	if (shown)
		g_string_append_c(page->text, '\n');
}

static void append_per_request(const struct page *page, const json_t *each)
{
	g_autoptr(GStrvBuilder) parts = g_strv_builder_new();
	char amount[TABLE_AMOUNT_SIZE];
	char part[3 * TABLE_AMOUNT_SIZE];

	if (!each)
		return;
	if (json_object_get(each, "wall_ms")) {
		g_snprintf(part, sizeof(part), "%s wall", time_of(amount, each, "wall_ms"));
		g_strv_builder_add(parts, part);
	}
	if (json_object_get(each, "cpu_ms")) {
		g_snprintf(part, sizeof(part), "%s CPU", time_of(amount, each, "cpu_ms"));
		g_strv_builder_add(parts, part);
	}
	if (json_object_get(each, "objects")) {
		g_snprintf(part, sizeof(part), "%.0f objects of %s", number(each, "objects"),
			   table_amount(amount, (int64_t)number(each, "bytes"), "bytes"));
		g_strv_builder_add(parts, part);
	}
	if (json_object_get(each, "queries")) {
		g_snprintf(part, sizeof(part), "%.1f queries", number(each, "queries"));
		g_strv_builder_add(parts, part);
	}

	g_auto(GStrv) all = g_strv_builder_end(parts);
	g_autofree char *line = g_strjoinv(", ", all);

	g_string_append_printf(page->text, "           per request: %s\n", line);
}

static void append_endpoint(const struct page *page, const json_t *endpoint, bool has_counts)
{
	append_time(page, endpoint, "time_ms");
	if (has_counts) {
		if (json_object_get(endpoint, "count"))
			g_string_append_printf(page->text, "%10.0f", number(endpoint, "count"));
		else
			g_string_append_printf(page->text, "%10s", "-");
		append_time(page, endpoint, "p50_ms");
		append_time(page, endpoint, "p99_ms");
	}
	append_name(page, "  ", endpoint);
	g_string_append_c(page->text, '\n');
	append_activities(page, endpoint);
	append_per_request(page, json_object_get(endpoint, "per_request"));
}

static void append_endpoints(const struct page *page)
{
	const char *time = string(page->document, "time_of");
	const bool has_counts = any_has(page->endpoints, "count");
	g_autofree char *heading = g_strdup_printf(
		"%9s%s  ENDPOINT OR JOB%s", strcmp(time, "cpu") == 0 ? "CPU TIME" : "TIME",
		has_counts ? "  REQUESTS      P50      P99" : "",
		strcmp(time, "slow requests") == 0 ? " (the time is that of its slow requests)"
						   : "");

	append_heading(page, heading);
	for (size_t i = 0; i < MIN(json_array_size(page->endpoints), page->limit); i++)
		append_endpoint(page, json_array_get(page->endpoints, i), has_counts);
	append_more(page, json_array_size(page->endpoints));
	if (any_has(page->endpoints, "count_is_incomplete"))
		g_string_append(page->text, "Some requests came too fast to be counted, so their "
					    "endpoints have no figures per request.\n");
}

static void append_site(const struct page *page, const json_t *part)
{
	append_printable(page, "  ", string(part, "activity"));
	if (!json_object_get(part, "method")) {
		g_string_append_c(page->text, '\n');
		return;
	}
	g_string_append(page->text, " in");
	table_append_key(page->text,
			 &(struct ranking_key){ (char *)string(part, "method"),
						(char *)string(part, "file"),
						(int32_t)number(part, "line") },
			 page->coloured);
}

static void append_slow_request(const struct page *page, const json_t *request)
{
	g_autoptr(GDateTime) utc = g_date_time_new_from_iso8601(string(request, "start"), NULL);
	g_autoptr(GDateTime) local = g_date_time_to_local(utc);
	g_autofree char *start = g_date_time_format(local, "%Y-%m-%d %H:%M:%S");

	append_time(page, request, "duration_ms");
	g_string_append_printf(page->text, "  %s", start);
	append_printable(page, "  ", string(request, "request"));
	append_name(page, "  ", request);
	if (json_is_true(json_object_get(request, "running")))
		colour_append(page->text, page->coloured, COLOUR_RED, "  still running");
	g_string_append_c(page->text, '\n');
}

static void append_slowest(const struct page *page)
{
	const json_t *slowest = json_object_get(page->document, "slowest");

	if (!json_array_size(slowest))
		return;
	append_heading(page, "   LENGTH  START                REQUEST        THE SLOWEST");
	for (size_t i = 0; i < MIN(json_array_size(slowest), page->limit); i++)
		append_slow_request(page, json_array_get(slowest, i));
	append_more(page, (size_t)number(page->document, "slow_requests"));
}

static void append_differences(const struct page *page, const json_t *endpoint)
{
	const json_t *differences = json_object_get(endpoint, "differences");

	append_name(page, "", endpoint);
	g_string_append_printf(page->text, ", by its slowest %.0f:%s\n",
			       number(endpoint, "slow_requests_compared"),
			       json_array_size(differences) ? "" : " nothing stands out");
	for (size_t i = 0; i < json_array_size(differences); i++) {
		const json_t *part = json_array_get(differences, i);

		append_time(page, part, "ms_per_slow_request");
		g_string_append_printf(page->text, " %5.0f%%", number(part, "slow_percent"));
		if (json_object_get(part, "usual_percent"))
			g_string_append_printf(page->text, " %5.0f%%",
					       number(part, "usual_percent"));
		else
			g_string_append_printf(page->text, " %6s", "-");
		append_site(page, part);
	}
}

static void append_comparisons(const struct page *page)
{
	unsigned int shown = 0;

	for (size_t i = 0; i < json_array_size(page->endpoints); i++) {
		const json_t *endpoint = json_array_get(page->endpoints, i);

		if (!number(endpoint, "slow_requests_compared"))
			continue;
		if (!shown)
			append_heading(page,
				       "     EACH   SLOW  USUAL  WHAT SLOW ONES DO THAT USUAL "
				       "ONES DO NOT");
		if (shown++ < page->limit)
			append_differences(page, endpoint);
	}
	append_more(page, shown);
}

static void append_repeated_query(const struct page *page, const json_t *part)
{
	const char *query = string(part, "query");
	g_autofree char *beginning =
		g_utf8_substring(query, 0, MIN(g_utf8_strlen(query, -1), MAX_QUERY_CHARACTERS));

	g_string_append_printf(page->text, "  %.0f ×", number(part, "per_request"));
	append_printable(page, " ", beginning);
	g_string_append(page->text, strlen(beginning) < strlen(query) ? "…" : "");
	append_printable(page, " per request, from ",
			 string(part, *string(part, "file") ? "file" : "method"));
	if (number(part, "line"))
		g_string_append_printf(page->text, ":%.0f", number(part, "line"));
	g_string_append_c(page->text, '\n');
}

static void append_repeated_queries(const struct page *page)
{
	if (any_has(page->endpoints, "repeated_queries"))
		append_heading(page, "REPEATED QUERIES (N+1)");
	for (size_t i = 0; i < json_array_size(page->endpoints); i++) {
		const json_t *endpoint = json_array_get(page->endpoints, i);
		const json_t *queries = json_object_get(endpoint, "repeated_queries");

		if (!json_array_size(queries))
			continue;
		append_name(page, "", endpoint);
		g_string_append(page->text, ":\n");
		for (size_t at = 0; at < MIN(json_array_size(queries), page->limit); at++)
			append_repeated_query(page, json_array_get(queries, at));
		append_more(page, json_array_size(queries));
	}
}

void request_text_append(GString *text, const json_t *document, unsigned int limit, bool coloured)
{
	const struct page page = { text, document, json_object_get(document, "endpoints"), limit,
				   coloured };

	append_endpoints(&page);
	append_slowest(&page);
	append_comparisons(&page);
	append_repeated_queries(&page);
}
