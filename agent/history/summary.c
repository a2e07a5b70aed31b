#include "agent/history/summary.h"

#include <string.h>

#include "agent/base/id_pair.h"
#include "agent/profile/label_filter.h"
#include "agent/profile/memory_account.h"
#include "agent/profile/request_counts.h"
#include "agent/profile/requests.h"
#include "agent/reader/limits.h"

#define MAX_NODES (1U << 25)
#define MAX_LABEL_SETS 16384
#define INDEX_ENTRY_BYTES 32
#define ACCOUNT_BYTES 200
#define REQUEST_LENGTH_BYTES 32
#define ENTRIES_PER_LEASE 4096
#define SHARE_OF_BUDGET 2

#define REJECTED UINT32_MAX // in place of a set of labels that does not pass the filter

// Beside these, the details of a slow request's stamp.
static const char *const noisy_keys[] = { "thread",  UNNAMED_THREAD_KEY, "trace_id",
					  "span_id", REQUEST_ID_KEY,	 NULL };

// Analyses go by these, or they follow from the stack and so cost little.
static const char *const lasting_keys[] = { "service_name", "version", "endpoint", "job",   "test",
					    "route",	    "state",   "wait",	   "peer",  "query",
					    "class",	    "page",    "lock",	   "probe", NULL };

static struct summary_table table_new(void)
{
	return (struct summary_table){ g_array_new(false, false, sizeof(struct summary_entry)),
				       g_hash_table_new(id_pair_hash, NULL) };
}

static void table_clear(struct summary_table *table)
{
	g_array_unref(table->entries);
	g_hash_table_unref(table->index);
}

static size_t table_bytes(const struct summary_table *table)
{
	return table->entries->len * sizeof(struct summary_entry) +
	       g_hash_table_size(table->index) * (size_t)INDEX_ENTRY_BYTES;
}

struct summary_entry *summary_table_entry(struct summary_table *table, uint32_t place,
					  uint32_t labels)
{
	guint end = GPOINTER_TO_UINT(g_hash_table_lookup(table->index, id_pair(place, labels)));

	if (!end) {
		const struct summary_entry entry = { .place = place, .labels = labels };

		end = g_array_append_val(table->entries, entry)->len;
		g_hash_table_insert(table->index, id_pair(place, labels), GUINT_TO_POINTER(end));
	}
	return &g_array_index(table->entries, struct summary_entry, end - 1);
}

struct summary *summary_new(const struct catalog_mode *mode, enum summary_part part)
{
	struct summary *summary = g_new(struct summary, 1);

	*summary = (struct summary){
		.mode = mode,
		.part = part,
		.profile = profile_new(mode->kind, 0),
		.label_sets = profile_new(mode->kind, 0),
		.left_out = g_ptr_array_new_with_free_func((GDestroyNotify)interned_release),
		.amounts = table_new(),
		.slots = g_array_new(false, true, sizeof(struct summary_slot)),
		.sizes = table_new(),
		.lease.use = MEMORY_CAPTURES,
		.max_bytes = memory_budget_bytes() / SHARE_OF_BUDGET,
	};
	summary->profile->max_entries = MAX_NODES;
	return summary;
}

void summary_free(struct summary *summary)
{
	if (!summary)
		return;
	profile_free(summary->profile);
	profile_free(summary->label_sets);
	g_ptr_array_unref(summary->left_out);
	table_clear(&summary->amounts);
	g_array_unref(summary->slots);
	table_clear(&summary->sizes);
	memory_lease_set(&summary->lease, 0);
	g_free(summary);
}

static size_t account_bytes(const struct profile *profile)
{
	const GPtrArray *counts = profile->request_counts;
	size_t bytes = profile->memory_account
			       ? g_hash_table_size(profile->memory_account) * (size_t)ACCOUNT_BYTES
			       : 0;

	for (guint i = 0; counts && i < counts->len; i++)
		bytes += ACCOUNT_BYTES +
			 g_hash_table_size(((struct request_count *)counts->pdata[i])->lengths) *
				 (size_t)REQUEST_LENGTH_BYTES;
	return bytes;
}

static bool fail_as_too_large(struct summary *summary, GError **error)
{
	summary->max_bytes = 0;
	return fail_with(error, ERROR_BUSY,
			 "that range has more distinct stacks or labels than fit in memory: choose "
			 "a shorter one, add a label, or raise --memory-budget");
}

bool summary_hold(struct summary *summary, size_t more_bytes, GError **error)
{
	const size_t bytes = profile_bytes(summary->profile) + account_bytes(summary->profile) +
			     profile_bytes(summary->label_sets) + table_bytes(&summary->amounts) +
			     table_bytes(&summary->sizes) +
			     summary->slots->len * sizeof(struct summary_slot);

	if (bytes > summary->max_bytes)
		return fail_as_too_large(summary, error);
	return memory_lease_try(&summary->lease, bytes + more_bytes, MEMORY_FOR_STACKS) ||
	       fail_with(error, ERROR_BUSY,
			 "there is no memory left to read that range: try again later, choose a "
			 "shorter one, or raise --memory-budget");
}

static void add_times(const struct summary *summary, int64_t *sum, const int64_t *more)
{
	const bool is_new = !sum[CHART_LAST_NS];

	if (is_new ||
	    (summary->mode->is_slow && more[CHART_LAST_NS] - more[CHART_FIRST_NS] >
					       sum[CHART_LAST_NS] - sum[CHART_FIRST_NS])) {
		sum[CHART_FIRST_NS] = more[CHART_FIRST_NS];
		sum[CHART_LAST_NS] = more[CHART_LAST_NS];
	} else if (!summary->mode->is_slow) {
		sum[CHART_FIRST_NS] = MIN(sum[CHART_FIRST_NS], more[CHART_FIRST_NS]);
		sum[CHART_LAST_NS] = MAX(sum[CHART_LAST_NS], more[CHART_LAST_NS]);
	}
}

void summary_add_entry(struct summary *summary, const struct summary_entry *more)
{
	int64_t *sum = summary_table_entry(&summary->amounts, more->place, more->labels)->values;

	sum[0] = bounded_sum(sum[0], more->values[0]);
	if (summary->part == SUMMARY_CHART)
		add_times(summary, sum, more->values);
	else
		sum[1] = bounded_sum(sum[1], more->values[1]);
}

// Where the application has taken one of our keys, ours has a prefix.
static bool is_among(const char *const *keys, const char *key)
{
	return g_strv_contains(keys,
			       g_str_has_prefix(key, "rbloupe_") ? strchr(key, '_') + 1 : key);
}

bool summary_key_is_noisy(const char *key)
{
	return is_among(noisy_keys, key) ||
	       request_stamp_is_detail(&(struct profile_label){ .key = (char *)key });
}

static bool is_left_out(const struct summary *summary, const char *key)
{
	return g_ptr_array_find(summary->left_out, key, NULL);
}

bool summary_lacks(const struct summary *summary, const char *key)
{
	for (guint i = 0; i < summary->left_out->len; i++)
		if (label_answers_to(&(struct profile_label){ .key = summary->left_out->pdata[i] },
				     key))
			return true;
	return false;
}

// The id in `summary` of what it keeps of the set `id` in `sets`.
static uint32_t adopt_labels(struct summary *summary, const struct profile *sets, uint32_t id)
{
	size_t count;
	const struct profile_label *labels = profile_labels(sets, id, &count);
	g_autofree struct profile_label *kept = g_new(struct profile_label, count + 1);
	size_t kept_count = 0;

	for (size_t i = 0; i < count; i++)
		if (!is_left_out(summary, labels[i].key))
			kept[kept_count++] = labels[i];
	return profile_intern_labels(summary->label_sets, kept, kept_count);
}

// Takes the keys in `left_out` from every set of labels, and joins the entries that become equal.
static void regroup(struct summary *summary)
{
	g_autoptr(profile_t) sets = summary->label_sets;
	g_autoptr(GArray) entries = g_array_ref(summary->amounts.entries);
	g_autofree uint32_t *ids = g_new(uint32_t, sets->label_sets->len);

	g_array_unref(summary->amounts.entries);
	g_hash_table_unref(summary->amounts.index);
	summary->amounts = table_new();
	summary->label_sets = profile_new(sets->kind, 0);
	for (guint id = 0; id < sets->label_sets->len; id++)
		ids[id] = adopt_labels(summary, sets, id);
	for (guint i = 0; i < entries->len; i++) {
		struct summary_entry entry = g_array_index(entries, struct summary_entry, i);

		entry.labels = ids[entry.labels];
		summary_add_entry(summary, &entry);
	}
}

static bool note_left_out(struct summary *summary, char *key)
{
	if (is_left_out(summary, key))
		return false;
	g_ptr_array_add(summary->left_out, interned_acquire(key));
	return true;
}

// From each key to the set of its values.
static GHashTable *values_by_key(const struct profile *sets)
{
	GHashTable *keys =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);

	for (guint id = 0; id < sets->label_sets->len; id++) {
		size_t count;
		const struct profile_label *labels = profile_labels(sets, id, &count);

		for (size_t i = 0; i < count; i++) {
			const struct profile_label *label = &labels[i];
			GHashTable *values = g_hash_table_lookup(keys, label->key);

			if (!values)
				g_hash_table_insert(keys, label->key,
						    values = g_hash_table_new(NULL, NULL));
			g_hash_table_add(values, label->text ? label->text
							     : GSIZE_TO_POINTER(label->number));
		}
	}
	return keys;
}

static bool is_needed(const struct summary *summary, char *key)
{
	return summary->needed_key &&
	       label_answers_to(&(struct profile_label){ .key = key }, summary->needed_key);
}

static bool note_noisy_keys(struct summary *summary, const struct profile *sets)
{
	g_autoptr(GHashTable) keys = values_by_key(sets);
	GHashTableIter each;
	bool has_any = false;

	g_hash_table_iter_init(&each, keys);
	for (void *key; g_hash_table_iter_next(&each, &key, NULL);)
		if (summary_key_is_noisy(key) && !is_needed(summary, key))
			has_any |= note_left_out(summary, key);
	return has_any;
}

void summary_leave_out_noisy_keys(struct summary *summary)
{
	if (note_noisy_keys(summary, summary->label_sets))
		regroup(summary);
}

static bool note_most_varied_key(struct summary *summary)
{
	g_autoptr(GHashTable) keys = values_by_key(summary->label_sets);
	GHashTableIter each;
	char *chosen = NULL;
	guint most = 1;

	g_hash_table_iter_init(&each, keys);
	for (void *key, *values; g_hash_table_iter_next(&each, &key, &values);) {
		const guint count = g_hash_table_size(values);

		if (is_among(lasting_keys, key) || is_needed(summary, key) || count < most ||
		    (count == most && (!chosen || strcmp(key, chosen) < 0)))
			continue;
		chosen = key;
		most = count;
	}
	return chosen && note_left_out(summary, chosen);
}

static void shed_labels(struct summary *summary)
{
	while (summary->max_entries &&
	       (summary->amounts.entries->len > summary->max_entries ||
		summary->label_sets->label_sets->len > MAX_LABEL_SETS) &&
	       (note_noisy_keys(summary, summary->label_sets) || note_most_varied_key(summary)))
		regroup(summary);
}

// One call of summary_add(). The arrays give one more than the id in `sum` for each id in `more`,
// or 0 until that is needed.
struct adding {
	struct summary *sum;
	const struct summary *more;
	const GArray *filter;
	uint32_t *labels;
	uint32_t *places;
	uint32_t *locations;
	uint32_t *path; // a stack's nodes, leaf first
};

static uint32_t map_labels(const struct adding *adding, uint32_t id)
{
	if (adding->labels[id])
		return adding->labels[id] == REJECTED ? REJECTED : adding->labels[id] - 1;

	size_t count;
	const struct profile_label *labels = profile_labels(adding->more->label_sets, id, &count);
	struct profile *profile = adding->sum->profile;

	if (!label_filter_passes(adding->filter, labels, count)) {
		profile->tally_basis.is_filtered = true;
		return adding->labels[id] = REJECTED;
	}

	const struct process_memory *process =
		adding->filter
			? memory_account_find(adding->more->profile->memory_account, labels, count)
			: NULL;

	if (process)
		memory_account_add(&profile->memory_account, process);
	adding->labels[id] = adopt_labels(adding->sum, adding->more->label_sets, id) + 1;
	return adding->labels[id] - 1;
}

static uint32_t map_location(const struct adding *adding, uint32_t id)
{
	const struct profile *from = adding->more->profile;

	if (!adding->locations[id])
		adding->locations[id] =
			1 + profile_locate(adding->sum->profile, profile_function_of(from, id),
					   profile_location(from, id)->line);
	return adding->locations[id] - 1;
}

static uint32_t map_stack(const struct adding *adding, uint32_t leaf)
{
	const struct profile *from = adding->more->profile;
	uint32_t *path = adding->path;
	uint32_t depth = 0;
	uint32_t at = leaf;

	for (; !adding->places[at]; at = profile_node(from, at)->parent)
		path[depth++] = at;

	uint32_t stack = adding->places[at] - 1;

	while (depth--) {
		const uint32_t location =
			map_location(adding, profile_node(from, path[depth])->location);

		stack = profile_push_location(adding->sum->profile, stack, location);
		adding->places[path[depth]] = stack + 1;
	}
	return stack;
}

static uint32_t add_slot(struct summary *sum, const struct summary_slot *more)
{
	GArray *slots = sum->slots;
	struct summary_slot *last =
		slots->len ? &g_array_index(slots, struct summary_slot, slots->len - 1) : NULL;

	if (!last || !sum->slot_ns ||
	    last->start_ns / sum->slot_ns != more->start_ns / sum->slot_ns)
		return g_array_append_vals(slots, more, 1)->len - 1;
	last->end_ns = MAX(last->end_ns, more->end_ns);
	last->covered_ns = bounded_sum(last->covered_ns, more->covered_ns);
	last->longest_ns = MAX(last->longest_ns, more->longest_ns);
	last->windows = bounded_sum(last->windows, more->windows);
	last->damaged_windows = bounded_sum(last->damaged_windows, more->damaged_windows);
	last->expected_samples = bounded_sum(last->expected_samples, more->expected_samples);
	last->lost_samples = bounded_sum(last->lost_samples, more->lost_samples);
	return slots->len - 1;
}

static void add_slots(const struct adding *adding)
{
	const struct summary *more = adding->more;

	for (guint i = 0; i < more->slots->len; i++)
		adding->places[i] =
			1 +
			add_slot(adding->sum, &g_array_index(more->slots, struct summary_slot, i));
	for (guint i = 0; i < more->sizes.entries->len; i++) {
		const struct summary_entry *size = summary_table_at(&more->sizes, i);
		int64_t *bytes = summary_table_entry(&adding->sum->sizes,
						     adding->places[size->place] - 1, size->labels)
					 ->values;

		*bytes = bounded_sum(*bytes, size->values[0]);
	}
}

static void add_request_counts(struct profile *sum, const GPtrArray *more)
{
	g_autoptr(GHashTable) by_name = g_hash_table_new(NULL, NULL);

	for (guint i = 0; sum->request_counts && i < sum->request_counts->len; i++) {
		struct request_count *count = sum->request_counts->pdata[i];

		g_hash_table_insert(by_name, count->name.text, count);
	}
	for (guint i = 0; i < more->len; i++) {
		const struct request_count *count = more->pdata[i];
		struct request_count *same = g_hash_table_lookup(by_name, count->name.text);

		if (!same || same->name.key != count->name.key) {
			profile_add_request_count(sum, same = request_count_new(0, &count->name));
			g_hash_table_insert(by_name, same->name.text, same);
		}
		request_count_add(same, count);
	}
}

// All that a profile has beside its samples, by the rules of reader.c.
static void add_accounts(struct profile *sum, const struct profile *more, bool is_filtered)
{
	static const struct tally none;
	g_autoptr(GPtrArray) processes = memory_account_list(more);
	struct tally_basis *basis = &sum->tally_basis;

	sum->period = MAX(sum->period, more->period);
	sum->duration_ns = bounded_sum(sum->duration_ns, more->duration_ns);
	if (more->start_ns && (!sum->start_ns || more->start_ns < sum->start_ns))
		sum->start_ns = more->start_ns;
	if (memcmp(&sum->tally, &none, sizeof(none)) == 0)
		basis->timer_hz = more->tally_basis.timer_hz;
	else if (memcmp(&more->tally, &none, sizeof(none)) != 0 &&
		 basis->timer_hz != more->tally_basis.timer_hz)
		basis->timer_hz = 0;
	basis->is_filtered |= more->tally_basis.is_filtered;
	basis->is_partial |= more->tally_basis.is_partial;
	tally_add(&sum->tally, &more->tally);
	for (guint i = 0; !is_filtered && i < processes->len; i++)
		memory_account_add(&sum->memory_account, processes->pdata[i]);
	if (!is_filtered && more->request_counts)
		add_request_counts(sum, more->request_counts);
}

static bool add_to_totals(struct summary *sum, const struct summary_entry *entry, GError **error)
{
	for (int i = 0; i < PROFILE_VALUES; i++) {
		if (entry->values[i] > SUMMARY_MAX_VALUE - sum->totals[i])
			return fail(error, "the values of that range are too large to add up");
		sum->totals[i] += entry->values[i];
	}
	return true;
}

static bool add_amounts(const struct adding *adding, GError **error)
{
	struct summary *sum = adding->sum;
	const struct summary_table *amounts = &adding->more->amounts;

	for (guint i = 0; i < amounts->entries->len; i++) {
		struct summary_entry entry = *summary_table_at(amounts, i);

		if (i % ENTRIES_PER_LEASE == 0 && !summary_hold(sum, 0, error))
			return false;
		if ((entry.labels = map_labels(adding, entry.labels)) == REJECTED) {
			if (sum->label_sets->label_sets->len >= sum->label_sets->max_entries)
				return fail_as_too_large(sum, error);
			continue;
		}
		if (sum->part == SUMMARY_CHART)
			entry.place = adding->places[entry.place] - 1;
		else if ((entry.place = map_stack(adding, entry.place)) == PROFILE_FULL)
			return fail_as_too_large(sum, error);
		else if (!add_to_totals(sum, &entry, error))
			return false;
		summary_add_entry(sum, &entry);
	}
	return true;
}

bool summary_add(struct summary *sum, const struct summary *more, const GArray *filter,
		 GError **error)
{
	g_autofree uint32_t *labels = g_new0(uint32_t, more->label_sets->label_sets->len);
	g_autofree uint32_t *places =
		g_new0(uint32_t, MAX(more->profile->nodes->len, more->slots->len));
	g_autofree uint32_t *locations = g_new0(uint32_t, more->profile->locations->len);
	g_autofree uint32_t *path = g_new(uint32_t, READER_MAX_DEPTH);
	const struct adding adding = { sum,    more,   filter && filter->len ? filter : NULL,
				       labels, places, locations,
				       path };
	bool lacks_more = false;

	// A label that only some of the samples still had would mislead.
	for (guint i = 0; i < more->left_out->len; i++)
		lacks_more |= note_left_out(sum, more->left_out->pdata[i]);
	if (lacks_more)
		regroup(sum);
	sum->end_ns = MAX(sum->end_ns, more->end_ns);
	if (sum->part == SUMMARY_CHART) {
		add_slots(&adding);
	} else {
		places[PROFILE_ROOT] = PROFILE_ROOT + 1;
		add_accounts(sum->profile, more->profile, adding.filter);
	}
	if (!add_amounts(&adding, error))
		return false;
	shed_labels(sum);
	return summary_hold(sum, 0, error);
}

static int by_place(const void *left, const void *right)
{
	const struct summary_entry *a = left;
	const struct summary_entry *b = right;

	return a->place != b->place ? (a->place > b->place) - (a->place < b->place)
				    : (a->labels > b->labels) - (a->labels < b->labels);
}

void summary_finish(struct summary *summary)
{
	g_hash_table_remove_all(summary->amounts.index);
	g_hash_table_remove_all(summary->sizes.index);
	g_array_sort(summary->amounts.entries, by_place);
	g_array_sort(summary->sizes.entries, by_place);
}

struct profile *summary_to_profile(struct summary *summary)
{
	struct profile *profile = profile_share(summary->profile);
	const struct profile *sets = summary->label_sets;

	summary_finish(summary);
	for (guint id = 0; id < sets->label_sets->len; id++) {
		size_t count;
		const struct profile_label *labels = profile_labels(sets, id, &count);

		profile_intern_labels(profile, labels, count);
	}
	for (guint i = 0; i < summary->amounts.entries->len; i++) {
		const struct summary_entry *entry = summary_table_at(&summary->amounts, i);

		profile_add_sample(profile, &(struct profile_sample){
						    entry->place,
						    entry->labels,
						    { entry->values[0], entry->values[1] } });
	}
	summary_free(summary);
	profile->lease.use = MEMORY_CAPTURES;
	memory_lease_set(&profile->lease, profile_bytes(profile));
	return profile;
}
