#include "agent/history/range_profile.h"

#include <string.h>

#include "agent/analysis/request_summary.h"
#include "agent/base/timestamp.h"
#include "agent/format/format.h"
#include "agent/format/window_name.h"
#include "agent/history/window_summary.h"
#include "agent/profile/label_filter.h"
#include "agent/profile/requests.h"

// Beyond this many distinct samples, labels are left out: most formats spell each one's stack out.
#define MAX_ENTRIES 20000

// Of a range with more windows of slow requests, only those with the longest are read.
#define MAX_SLOW_WINDOWS 120
#define MAX_SLOW_BYTES (2U << 20)
#define LONGEST_OF_EACH_NAME 10
#define MAX_LONGEST 60

static const char *const request_modes[] = { "wall", "cpu", "alloc", "queries" };

struct gathering {
	struct summary *sum;
	const GArray *filter;
};

static struct block_range range_of(const struct catalog_mode *mode, enum summary_part part,
				   const struct history_query *query)
{
	return (struct block_range){ .mode = mode,
				     .part = part,
				     .since_ns = query->since_ns,
				     .until_ns = query->until_ns,
				     .filter = query->labels };
}

static bool gather(void *context, const struct summary *more, GError **error)
{
	const struct gathering *gathering = context;

	return summary_add(gathering->sum, more, gathering->filter, error);
}

static struct summary *add_up(struct blocks *blocks, struct block_range range, const char *key,
			      GError **error)
{
	g_autoptr(summary_t) sum = summary_new(range.mode, SUMMARY_STACKS);

	range.keys = (const char *const[]){ key, NULL };
	sum->needed_key = key;
	sum->max_entries = range.mode->is_slow ? 0 : MAX_ENTRIES;
	if (!blocks_walk(blocks, &range, gather, &(struct gathering){ sum, range.filter }, error))
		return NULL;
	return g_steal_pointer(&sum);
}

struct search {
	const GArray *filter;
	int64_t last_ns; // the end of the last window with samples that pass it
	GHashTable *longest; // from a request's name to a GArray of its longest, as struct request
};

struct request {
	int64_t start_ns;
	int64_t end_ns;
	guint rank; // among those of its name
};

static int longest_first(const void *left, const void *right)
{
	const struct request *a = left;
	const struct request *b = right;
	const int64_t lead = (a->end_ns - a->start_ns) - (b->end_ns - b->start_ns);

	return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank)
				  : (lead < 0) - (lead > 0);
}

static void offer_request(GHashTable *longest, char *name, const struct summary_entry *entry)
{
	const struct request request = { entry->values[CHART_FIRST_NS],
					 entry->values[CHART_LAST_NS], 0 };
	GArray *list = g_hash_table_lookup(longest, name);
	guint position = 0;

	if (!list)
		g_hash_table_insert(longest, interned_acquire(name),
				    list = g_array_new(false, false, sizeof(request)));
	for (; position < list->len; position++) {
		const struct request *known = &g_array_index(list, struct request, position);

		// Its samples may have several sets of labels.
		if (known->start_ns == request.start_ns && known->end_ns >= request.end_ns)
			return;
		if (longest_first(&request, known) < 0)
			break;
	}
	g_array_insert_val(list, position, request);
	g_array_set_size(list, MIN(list->len, LONGEST_OF_EACH_NAME));
}

static bool search_chart(void *context, const struct summary *chart, GError **error G_GNUC_UNUSED)
{
	struct search *search = context;

	for (guint i = 0; i < chart->amounts.entries->len; i++) {
		const struct summary_entry *entry = summary_table_at(&chart->amounts, i);
		size_t count;
		const struct profile_label *labels =
			profile_labels(chart->label_sets, entry->labels, &count);
		const struct profile_label *name =
			search->longest ? request_name_label(labels, count) : NULL;

		if (!label_filter_passes(search->filter, labels, count))
			continue;
		search->last_ns = MAX(search->last_ns, entry->values[CHART_LAST_NS]);
		if (name)
			offer_request(search->longest, name->text, entry);
	}
	return true;
}

static bool narrow_to_last_window(struct blocks *blocks, struct block_range *range, GError **error)
{
	struct block_range chart = *range;
	struct search search = { .filter = range->filter };

	chart.part = SUMMARY_CHART;
	if (!blocks_walk(blocks, &chart, search_chart, &search, error))
		return false;

	// Well within the window, as its neighbours' times may differ from its own by a little.
	if (search.last_ns) {
		const guint end =
			MAX(catalog_search(range->mode, search.last_ns - 10 * NS_PER_MS), 1);
		const int64_t start_ns = catalog_window(range->mode, end - 1)->start_ns;

		range->since_ns = range->until_ns = start_ns + (search.last_ns - start_ns) / 2;
	}
	return true;
}

static bool check_something_is_left(const struct summary *sum, const struct history_query *query,
				    GError **error)
{
	g_autofree char *since = query->since_ns ? timestamp_describe(query->since_ns) : NULL;
	g_autofree char *until = query->until_ns ? timestamp_describe(query->until_ns) : NULL;

	if (!sum->end_ns)
		return fail_with(error, ERROR_MISMATCH, "there is no %s profile from %s to %s",
				 sum->mode->name, since ? since : "the beginning",
				 until ? until : "now");
	if (!sum->amounts.entries->len && query->labels && query->labels->len)
		return fail_with(error, ERROR_MISMATCH, "no sample in that range has those labels");
	return true;
}

static int by_text(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

static char *list_left_out(struct summary *sum)
{
	GString *list = g_string_new(NULL);

	g_ptr_array_sort(sum->left_out, by_text);
	for (guint i = 0; i < sum->left_out->len; i++)
		g_string_append_printf(list, "%s%s", i ? ", " : "",
				       (char *)sum->left_out->pdata[i]);
	return g_string_free(list, !list->len);
}

struct profile *range_profile(struct blocks *blocks, const struct catalog_mode *mode,
			      const struct history_query *query, char **left_out, GError **error)
{
	struct block_range range = range_of(mode, SUMMARY_STACKS, query);

	if (mode->kind->is_gauge && !narrow_to_last_window(blocks, &range, error))
		return NULL;

	g_autoptr(summary_t) sum = add_up(blocks, range, query->by, error);

	if (!sum || !check_something_is_left(sum, query, error) ||
	    !summary_hold(sum, format_writing_bytes(sum->lease.bytes), error))
		return NULL;
	if (left_out)
		*left_out = list_left_out(sum);

	struct profile *profile = summary_to_profile(g_steal_pointer(&sum));

	profile_time_requests(profile, true);
	memory_lease_set(&profile->lease,
			 profile_bytes(profile) + format_writing_bytes(profile_bytes(profile)));
	return profile;
}

struct feeding {
	struct request_summary *requests;
	const struct profile *profile;
};

static void feed_sample(void *context, const struct stack_sample *sample)
{
	const struct feeding *feeding = context;

	request_summary_add(feeding->requests, feeding->profile, sample);
}

static void feed(struct request_summary *requests, struct summary *sum)
{
	const int64_t end_ns = sum->end_ns;
	g_autoptr(profile_t) profile = summary_to_profile(sum);

	profile->duration_ns = end_ns - profile->start_ns;
	profile_each_stack(profile, feed_sample, &(struct feeding){ requests, profile });
	request_summary_end_file(requests, profile);
}

// Every name's longest, then every name's second, and so on.
static GArray *choose_requests(GHashTable *longest)
{
	GArray *chosen = g_array_new(false, false, sizeof(struct request));
	GHashTableIter each;

	g_hash_table_iter_init(&each, longest);
	for (GArray *list; g_hash_table_iter_next(&each, NULL, (void **)&list);) {
		for (guint i = 0; i < list->len; i++)
			g_array_index(list, struct request, i).rank = i;
		g_array_append_vals(chosen, list->data, list->len);
	}
	g_array_sort(chosen, longest_first);
	g_array_set_size(chosen, MIN(chosen->len, MAX_LONGEST));
	return chosen;
}

// A merged window has far more requests than the ones that it is read for.
static void keep_only(struct summary *window, const GArray *chosen)
{
	GArray *entries = window->amounts.entries;
	guint kept = 0;

	for (guint i = 0; i < entries->len; i++) {
		const struct summary_entry entry = g_array_index(entries, struct summary_entry, i);
		struct request_stamp stamp;
		size_t count;
		const struct profile_label *labels =
			profile_labels(window->label_sets, entry.labels, &count);
		const bool has_stamp = request_stamp_read(labels, count, &stamp);
		bool is_chosen = false;

		// Each of a request's windows works its start out anew from the clocks.
		for (guint other = 0; has_stamp && other < chosen->len; other++)
			is_chosen |= ABS(stamp.start_ns -
					 g_array_index(chosen, struct request, other).start_ns) <
				     NS_PER_MS;
		if (is_chosen)
			g_array_index(entries, struct summary_entry, kept++) = entry;
	}
	g_array_set_size(entries, kept);
}

static bool add_windows_of(struct blocks *blocks, const struct block_range *range,
			   const GArray *chosen, struct summary *sum, GError **error)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < chosen->len; i++) {
		const struct request *request = &g_array_index(chosen, struct request, i);
		const guint end = catalog_search(range->mode, request->end_ns + 1);

		for (guint at = MAX(catalog_search(range->mode, request->start_ns + 1), 1) - 1;
		     at < end && g_hash_table_size(seen) < MAX_SLOW_WINDOWS; at++) {
			if (!g_hash_table_add(seen, GUINT_TO_POINTER(at)))
				continue;

			struct summary *parts[SUMMARY_PARTS] = {
				[SUMMARY_STACKS] = summary_new(range->mode, SUMMARY_STACKS)
			};
			const bool is_read =
				blocks_check_wanted(blocks, error) &&
				window_summary_read(blocks->catalog, range->mode, at, parts, error);
			g_autoptr(summary_t) window = parts[SUMMARY_STACKS];

			keep_only(window, chosen);
			if (!is_read || !summary_add(sum, window, range->filter, error))
				return false;
		}
	}
	return true;
}

static struct summary *add_up_longest(struct blocks *blocks, const struct block_range *range,
				      GError **error)
{
	g_autoptr(GHashTable) longest = g_hash_table_new_full(
		NULL, NULL, (GDestroyNotify)interned_release, (GDestroyNotify)g_array_unref);
	g_autoptr(summary_t) sum = summary_new(range->mode, SUMMARY_STACKS);
	struct block_range chart = *range;

	chart.part = SUMMARY_CHART;
	if (!blocks_walk(blocks, &chart, search_chart,
			 &(struct search){ .filter = range->filter, .longest = longest }, error))
		return NULL;

	g_autoptr(GArray) chosen = choose_requests(longest);

	return add_windows_of(blocks, range, chosen, sum, error) ? g_steal_pointer(&sum) : NULL;
}

static bool has_few_windows(const struct block_range *range)
{
	uint64_t bytes = 0;
	guint first;
	guint end;

	blocks_find_windows(range, &first, &end);
	for (guint i = first; i < end; i++)
		bytes += catalog_window(range->mode, i)->size;
	return end <= first + MAX_SLOW_WINDOWS && bytes <= MAX_SLOW_BYTES;
}

json_t *range_requests(struct blocks *blocks, const struct history_query *query, GError **error)
{
	g_autoptr(request_summary_t) requests = request_summary_new();
	const struct block_range slow =
		range_of(catalog_mode(blocks->catalog, WINDOW_SLOW_MODE), SUMMARY_STACKS, query);
	const bool has_all = has_few_windows(&slow);
	struct summary *sum;

	for (size_t i = 0; i < G_N_ELEMENTS(request_modes); i++) {
		const struct catalog_mode *mode = catalog_mode(blocks->catalog, request_modes[i]);

		if (!(sum = add_up(blocks, range_of(mode, SUMMARY_STACKS, query), NULL, error)))
			return NULL;
		feed(requests, sum);
	}
	if (!(sum = has_all ? add_up(blocks, slow, NULL, error)
			    : add_up_longest(blocks, &slow, error)))
		return NULL;
	feed(requests, sum);

	json_t *document = request_summary_json(requests, G_MAXUINT);

	if (!has_all)
		json_object_del(document, "slow_requests");
	return document;
}
