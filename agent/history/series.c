#include "agent/history/series.h"

#include <inttypes.h>
#include <string.h>

#include "agent/format/json.h"
#include "agent/history/marks.h"
#include "agent/history/runs.h"
#include "agent/history/window_summary.h"
#include "agent/profile/label_filter.h"

#define SHOWN_SERIES 10
#define SERIES_BYTES 512 // beside its points
#define MAX_KEYS 256
#define DAY_NS (24 * NS_PER_HOUR)

// Each is divided by the slots of the levels that it needs.
static const int step_seconds[] = { 1,	 2,   5,    10,	  15,	30,    60,    120,  300,
				    600, 900, 1800, 3600, 7200, 10800, 21600, 43200 };

struct series {
	char *value; // interned; NULL for the samples without the label
	int64_t total;
	GHashTable *pids; // a set
	double points[];
};

struct chart {
	const struct history_query *query;
	const struct catalog_mode *mode;
	int64_t since_ns;
	int64_t step_ns;
	unsigned int steps;
	int64_t resolution_ns;
	double *covered_ns;
	GHashTable *series; // by their value
	GHashTable *sizes; // from a pid to its RSS times nanoseconds in each step
	GHashTable *keys; // a set
	struct marks *marks;
	struct memory_lease lease;
};

static void series_free(void *data)
{
	struct series *series = data;

	g_clear_pointer(&series->value, interned_release);
	g_hash_table_unref(series->pids);
	g_free(series);
}

static struct series *series_new(const struct chart *chart, char *value)
{
	struct series *series = g_malloc0(sizeof(*series) + chart->steps * sizeof(double));

	series->value = value ? interned_acquire(value) : NULL;
	series->pids = g_hash_table_new(NULL, NULL);
	return series;
}

static bool hold(struct chart *chart, GError **error)
{
	const size_t rows = g_hash_table_size(chart->series) + g_hash_table_size(chart->sizes) + 1;

	return memory_lease_try(&chart->lease,
				rows * (SERIES_BYTES + chart->steps * sizeof(double)) +
					marks_bytes(chart->marks),
				MEMORY_FOR_DETAIL) ||
	       fail_with(error, ERROR_BUSY,
			 "there is no memory left for that chart: split it by a label with fewer "
			 "values, choose a shorter range, or raise --memory-budget");
}

// Shares `amount` out among the steps that `slot` lies in.
static void spread(const struct chart *chart, double *points, const struct summary_slot *slot,
		   double amount)
{
	const int64_t start_ns = slot->start_ns - chart->since_ns;
	const int64_t length_ns = MAX(slot->end_ns - slot->start_ns, 1);

	for (int64_t step = MAX(start_ns / chart->step_ns, 0);
	     step < chart->steps && step * chart->step_ns < start_ns + length_ns; step++) {
		const int64_t shared_ns = MIN((step + 1) * chart->step_ns, start_ns + length_ns) -
					  MAX(step * chart->step_ns, start_ns);

		points[step] += amount * (double)shared_ns / (double)length_ns;
	}
}

static double covered_of(const struct summary_slot *slot)
{
	return slot->windows ? (double)MAX(slot->covered_ns, 1) : 0;
}

// A level is weighed by how long it held. `sum` is of all the slot's windows.
static void spread_level(const struct chart *chart, double *points, const struct summary_slot *slot,
			 int64_t sum)
{
	spread(chart, points, slot, (double)sum / (double)MAX(slot->windows, 1) * covered_of(slot));
}

// A new reference to the value that splits the chart, or NULL.
static char *value_in(const char *key, const struct profile_label *labels, size_t count)
{
	for (size_t i = 0; key && i < count; i++) {
		if (!label_answers_to(&labels[i], key))
			continue;

		g_autofree char *digits = g_strdup_printf("%" PRId64, labels[i].number);

		return interned_new(labels[i].text ? labels[i].text : digits);
	}
	return NULL;
}

// NULL if the filter leaves these labels out.
static struct series *series_of(struct chart *chart, const struct profile_label *labels,
				size_t count)
{
	if (!label_filter_passes(chart->query->labels, labels, count))
		return NULL;

	g_autoptr(interned_t) value = value_in(chart->query->by, labels, count);
	struct series *series = g_hash_table_lookup(chart->series, value);
	const struct profile_label *pid = labels_find(labels, count, "pid");

	if (!series)
		g_hash_table_insert(chart->series, value, series = series_new(chart, value));
	if (pid && !pid->text && chart->mode->kind->if_unexplained)
		g_hash_table_add(series->pids, GSIZE_TO_POINTER(pid->number));
	for (size_t i = 0; i < count && g_hash_table_size(chart->keys) < MAX_KEYS; i++)
		if (!g_hash_table_contains(chart->keys, labels[i].key) &&
		    !summary_key_is_noisy(labels[i].key))
			g_hash_table_add(chart->keys, interned_acquire(labels[i].key));
	return series;
}

static const struct summary_slot *slot_at(const struct summary *summary, guint position)
{
	return &g_array_index(summary->slots, struct summary_slot, position);
}

static bool add_amounts(struct chart *chart, const struct summary *summary, GError **error)
{
	const guint set_count = summary->label_sets->label_sets->len;
	g_autofree struct series **series = g_new0(struct series *, set_count);
	size_t count;

	for (guint id = 0; id < set_count; id++) {
		const struct profile_label *labels =
			profile_labels(summary->label_sets, id, &count);

		series[id] = series_of(chart, labels, count);
		if (!hold(chart, error))
			return false;
	}
	for (guint i = 0; i < summary->amounts.entries->len; i++) {
		const struct summary_entry *entry = summary_table_at(&summary->amounts, i);
		const struct summary_slot *slot = slot_at(summary, entry->place);
		const int64_t amount = entry->values[CHART_AMOUNT];
		const struct profile_label *labels =
			profile_labels(summary->label_sets, entry->labels, &count);
		struct series *own = series[entry->labels];

		if (!own)
			continue;
		own->total = bounded_sum(own->total, amount);
		if (chart->mode->kind->is_gauge)
			spread_level(chart, own->points, slot, amount);
		else
			spread(chart, own->points, slot, (double)amount);
		if (!chart->mode->is_slow)
			marks_add_entry(chart->marks, entry, labels, count);
	}
	return true;
}

static bool add_summary(void *context, const struct summary *summary, GError **error)
{
	struct chart *chart = context;

	for (guint i = 0; i < summary->slots->len; i++) {
		const struct summary_slot *slot = slot_at(summary, i);

		spread(chart, chart->covered_ns, slot, covered_of(slot));
		chart->resolution_ns = MAX(chart->resolution_ns, slot->longest_ns);
		if (!chart->mode->is_slow)
			marks_add_slot(chart->marks, slot);
	}
	for (guint i = 0; i < summary->sizes.entries->len; i++) {
		const struct summary_entry *size = summary_table_at(&summary->sizes, i);
		void *pid = GSIZE_TO_POINTER(size->labels);
		double *points = g_hash_table_lookup(chart->sizes, pid);

		if (!points)
			g_hash_table_insert(chart->sizes, pid,
					    points = g_new0(double, chart->steps));
		spread_level(chart, points, slot_at(summary, size->place), size->values[0]);
		if (!hold(chart, error))
			return false;
	}
	return add_amounts(chart, summary, error);
}

static json_t *whole(double amount)
{
	return json_integer((json_int_t)(CLAMP(amount, 0, (double)SUMMARY_MAX_VALUE) + 0.5));
}

// A few counts spread over many steps must not be rounded away.
static json_t *point_of(double amount)
{
	const int64_t thousandths = (int64_t)(CLAMP(amount, 0, 1e6) * 1000 + 0.5);

	return amount < 1e3 && thousandths % 1000 ? json_real((double)thousandths / 1000)
						  : whole(amount);
}

static double mean_level(const struct chart *chart, const double *points, unsigned int step)
{
	return chart->covered_ns[step] > 0 ? points[step] / chart->covered_ns[step] : 0;
}

// An idle agent writes a window now and then for the RSS alone, which holds until the next.
static json_t *describe_rss(const struct chart *chart, const struct series *series, bool is_of_all)
{
	g_autofree double *sum = g_new0(double, chart->steps);
	json_t *list = json_array();
	GHashTableIter each;
	double bytes = 0;
	int64_t unseen_ns = 0;

	g_hash_table_iter_init(&each, chart->sizes);
	for (void *pid, *points; g_hash_table_iter_next(&each, &pid, &points);)
		if (is_of_all || g_hash_table_contains(series->pids, pid))
			for (unsigned int step = 0; step < chart->steps; step++)
				sum[step] += ((double *)points)[step];
	for (unsigned int step = 0; step < chart->steps; step++) {
		unseen_ns = chart->covered_ns[step] > 0 ? 0 : unseen_ns + chart->step_ns;
		if (!unseen_ns || unseen_ns > HISTORY_RSS_EVERY_NS)
			bytes = mean_level(chart, sum, step);
		json_array_append_new(list, bytes > 0 ? whole(bytes) : json_null());
	}
	return list;
}

static bool has_all_samples(const struct history_query *query)
{
	return !query->by && !(query->labels && query->labels->len);
}

static json_t *describe_series(const struct chart *chart, const struct series *series, bool is_rest)
{
	const bool is_level = chart->mode->kind->is_gauge;
	json_t *points = json_array();
	double weighed = 0;
	double covered_ns = 0;

	for (unsigned int step = 0; step < chart->steps; step++) {
		json_array_append_new(points,
				      point_of(is_level ? mean_level(chart, series->points, step)
							: series->points[step]));
		weighed += series->points[step];
		covered_ns += chart->covered_ns[step];
	}
	return json_pack("{ss? so* so so so*}", "value", series->value, "other",
			 is_rest ? json_true() : NULL, "total",
			 is_level ? whole(weighed / MAX(covered_ns, 1))
				  : json_integer(series->total),
			 "points", points, "rss",
			 g_hash_table_size(chart->sizes)
				 ? describe_rss(chart, series, has_all_samples(chart->query))
				 : NULL);
}

static void add_to_rest(const struct chart *chart, struct series *rest, const struct series *more)
{
	GHashTableIter each;

	rest->total = bounded_sum(rest->total, more->total);
	for (unsigned int step = 0; step < chart->steps; step++)
		rest->points[step] += more->points[step];
	g_hash_table_iter_init(&each, more->pids);
	for (void *pid; g_hash_table_iter_next(&each, &pid, NULL);)
		g_hash_table_add(rest->pids, pid);
}

static int heaviest_first(const void *left, const void *right)
{
	const struct series *a = left;
	const struct series *b = right;

	return a->total != b->total ? (a->total < b->total) - (a->total > b->total)
				    : g_strcmp0(a->value, b->value);
}

// Processes that had no samples in the whole range have no labels either.
static void add_silent_processes(struct chart *chart)
{
	const GArray *filter = chart->query->labels;
	const bool is_by_pid = g_strcmp0(chart->query->by, "pid") == 0;
	g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
	g_autoptr(interned_t) key = interned_new("pid");
	GHashTableIter each;
	GHashTableIter pids;
	void *pid;

	g_hash_table_iter_init(&each, chart->series);
	for (void *series; g_hash_table_iter_next(&each, NULL, &series);) {
		g_hash_table_iter_init(&pids, ((struct series *)series)->pids);
		while (g_hash_table_iter_next(&pids, &pid, NULL))
			g_hash_table_add(known, pid);
	}
	g_hash_table_iter_init(&each, chart->sizes);
	while ((is_by_pid || !(filter && filter->len)) && g_hash_table_iter_next(&each, &pid, NULL))
		if (!g_hash_table_contains(known, pid))
			series_of(chart,
				  &(struct profile_label){ key, NULL,
							   (int64_t)GPOINTER_TO_SIZE(pid) },
				  1);
}

static json_t *describe_all_series(struct chart *chart)
{
	g_autoptr(GList) all = g_list_sort(g_hash_table_get_values(chart->series), heaviest_first);
	const bool has_rest = g_hash_table_size(chart->series) > SHOWN_SERIES + 1;
	struct series *rest = series_new(chart, NULL);
	json_t *list = json_array();

	for (const GList *at = all; at; at = at->next)
		if (has_rest && json_array_size(list) == SHOWN_SERIES)
			add_to_rest(chart, rest, at->data);
		else
			json_array_append_new(list, describe_series(chart, at->data, false));
	if (has_rest)
		json_array_append_new(list, describe_series(chart, rest, true));
	series_free(rest);
	return list;
}

static void describe_chart(json_t *document, struct chart *chart, const char *folder)
{
	g_autoptr(GList) keys =
		g_list_sort(g_hash_table_get_keys(chart->keys), (GCompareFunc)strcmp);
	g_autoptr(GArray) runs = runs_read(folder);
	const struct value_type *type =
		&chart->mode->kind->values[chart_value_of(chart->mode->kind)];
	json_t *key_list = json_array();
	json_t *covered = json_array();

	add_silent_processes(chart);
	for (const GList *at = keys; at; at = at->next)
		json_array_append_new(key_list, json_string(at->data));
	for (unsigned int step = 0; step < chart->steps; step++)
		json_array_append_new(covered, json_seconds((int64_t)MIN(
						       chart->covered_ns[step] + NS_PER_MS / 2.0,
						       (double)SUMMARY_MAX_VALUE)));
	json_object_update_new(
		document,
		json_pack("{ss ss ss sb so so so so so so so so}", "mode", chart->mode->name,
			  "type", type->name, "unit", type->unit, "level",
			  chart->mode->kind->is_gauge, "since", json_seconds(chart->since_ns),
			  "until", json_seconds(chart->since_ns + chart->steps * chart->step_ns),
			  "step", json_seconds(chart->step_ns), "resolution",
			  json_seconds(chart->resolution_ns), "keys", key_list, "covered", covered,
			  "series", describe_all_series(chart), "marks",
			  marks_json(chart->marks, runs, chart->mode->name)));
}

static bool note_end(void *end_ns, const struct summary *summary, GError **error G_GNUC_UNUSED)
{
	*(int64_t *)end_ns = MAX(*(int64_t *)end_ns, summary->end_ns);
	return true;
}

// The first keys of the document. Sets `extent` to the times of all the folder's windows, or leaves
// it 0 if there are none.
static json_t *describe_folder(struct blocks *blocks, struct run *extent, GError **error)
{
	json_auto_t *modes = json_array();
	struct block_range newest = { .part = SUMMARY_CHART };

	for (unsigned int i = 0; i < blocks->catalog->mode_count; i++) {
		const struct catalog_mode *mode = &blocks->catalog->modes[i];

		if (!mode->windows->len)
			continue;

		const int64_t first_ns = catalog_window(mode, 0)->start_ns;
		const int64_t last_ns = catalog_window(mode, mode->windows->len - 1)->start_ns;

		json_array_append_new(modes, json_string(mode->name));
		extent->start_ns = newest.mode ? MIN(extent->start_ns, first_ns) : first_ns;
		if (!newest.mode || last_ns > newest.since_ns) {
			newest.mode = mode;
			extent->end_ns = newest.since_ns = last_ns;
		}
	}
	if (newest.mode && !blocks_walk(blocks, &newest, note_end, &extent->end_ns, error))
		return NULL;
	return json_pack("{so? so? sO}", "first",
			 newest.mode ? json_seconds(extent->start_ns) : NULL, "last",
			 newest.mode ? json_seconds(extent->end_ns) : NULL, "modes", modes);
}

// The steps lie on whole multiples of their length, so that a chart that is renewed does not shift.
static void choose_steps(struct chart *chart, const struct run *extent)
{
	const struct history_query *query = chart->query;
	const int64_t most =
		CLAMP(query->steps ? query->steps : HISTORY_USUAL_STEPS, 1, HISTORY_MAX_STEPS);
	const int64_t last_ns = extent->end_ns ? extent->end_ns : clock_ns(CLOCK_REALTIME);
	const int64_t until_ns =
		CLAMP(query->until_ns ? query->until_ns : last_ns, 1, SUMMARY_MAX_VALUE / 2);
	const int64_t first_ns = extent->end_ns ? extent->start_ns : until_ns - NS_PER_HOUR;
	const int64_t since_ns =
		CLAMP(query->since_ns ? query->since_ns : first_ns, 0, until_ns - 1);
	const int64_t least_ns = (until_ns - since_ns + most - 1) / most;

	chart->step_ns = (least_ns + DAY_NS - 1) / DAY_NS * DAY_NS;
	for (size_t left = G_N_ELEMENTS(step_seconds); left > 0; left--)
		if (step_seconds[left - 1] * NS_PER_SECOND >= least_ns)
			chart->step_ns = step_seconds[left - 1] * NS_PER_SECOND;
	chart->since_ns = since_ns - since_ns % chart->step_ns;
	chart->steps = (until_ns - chart->since_ns - 1) / chart->step_ns + 1;
}

static bool fill(struct chart *chart, struct blocks *blocks, GError **error)
{
	const struct history_query *query = chart->query;
	const bool needs_pids = chart->mode->kind->if_unexplained && !has_all_samples(query);
	const char *const keys[] = { "pid", query->by, NULL };
	const struct block_range range = { .mode = chart->mode,
					   .part = SUMMARY_CHART,
					   .since_ns = chart->since_ns,
					   .until_ns =
						   chart->since_ns + chart->steps * chart->step_ns,
					   .step_ns = chart->step_ns,
					   .filter = query->labels,
					   .keys = needs_pids ? keys : keys + 1 };

	return blocks_walk(blocks, &range, add_summary, chart, error);
}

json_t *series_json(struct blocks *blocks, const struct catalog_mode *mode,
		    const struct history_query *query, GError **error)
{
	struct run extent = { 0 };
	json_auto_t *document = describe_folder(blocks, &extent, error);
	struct chart chart = { .query = query, .mode = mode, .lease.use = MEMORY_CAPTURES };

	if (!document)
		return NULL;
	choose_steps(&chart, &extent);
	chart.covered_ns = g_new0(double, chart.steps);
	chart.series = g_hash_table_new_full(NULL, NULL, NULL, series_free);
	chart.sizes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	chart.keys = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)interned_release, NULL);
	chart.marks = marks_new(chart.since_ns, chart.step_ns, chart.steps);

	const bool is_filled = fill(&chart, blocks, error);

	if (is_filled)
		describe_chart(document, &chart, blocks->catalog->folder);
	marks_free(chart.marks);
	g_hash_table_unref(chart.keys);
	g_hash_table_unref(chart.sizes);
	g_hash_table_unref(chart.series);
	g_free(chart.covered_ns);
	memory_lease_set(&chart.lease, 0);
	return is_filled ? json_incref(document) : NULL;
}
