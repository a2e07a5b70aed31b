// What one or more windows of a mode add up to. It comes in two parts, since a chart needs no
// stacks and a flame graph no times. Each part leaves out labels when it would grow too large.
#pragma once

#include "agent/history/catalog.h"

#define SUMMARY_MAX_VALUE (INT64_MAX / 2) // of a time or a sum, so that two can be added

static inline int64_t bounded_sum(int64_t a, int64_t b)
{
	return MIN(a + b, SUMMARY_MAX_VALUE);
}

enum summary_part {
	SUMMARY_CHART,
	SUMMARY_STACKS,
	SUMMARY_PARTS,
};

// The windows that start in one stretch of a chart's time.
struct summary_slot {
	int64_t start_ns;
	int64_t end_ns;
	int64_t covered_ns; // their lengths together
	int64_t longest_ns;
	int64_t windows;
	int64_t damaged_windows; // which count in nothing else
	int64_t expected_samples;
	int64_t lost_samples;
};

// The values of a chart's entry. For slow requests the times are those of the longest.
enum {
	CHART_AMOUNT,
	CHART_FIRST_NS, // the start of the first window that has these labels
	CHART_LAST_NS, // the end of the last
	SUMMARY_VALUES,
};

struct summary_entry {
	uint32_t place; // a node of the profile, or in a chart a slot
	uint32_t labels; // an id in `label_sets`; in `sizes`, a pid
	int64_t values[SUMMARY_VALUES]; // a sample's; or as above; or in `sizes` the summed RSS
};

struct summary_table {
	GArray *entries;
	GHashTable *index; // lacks the entries that were read from a file
};

struct summary {
	const struct catalog_mode *mode;
	enum summary_part part;
	struct profile *profile; // with the stacks, times, tally and accounts, but no samples
	int64_t end_ns;
	int64_t totals[PROFILE_VALUES];
	struct profile *label_sets; // and nothing else
	GPtrArray *left_out; // interned keys, which no set of labels has any longer
	struct summary_table amounts;
	GArray *slots; // in order of time
	struct summary_table sizes;
	struct memory_lease lease;

	// Its owner may change these before summary_add().
	int64_t slot_ns; // 0 for a slot for each window
	const char *needed_key; // is never left out; or NULL
	guint max_entries; // beyond which labels are left out; 0 to keep them all
	size_t max_bytes;
};

struct summary *summary_new(const struct catalog_mode *mode, enum summary_part part);
void summary_free(struct summary *summary);

// Brings the lease up to date, with `more_bytes` beside. Fails with ERROR_BUSY, and sets
// `max_bytes` to 0 if it was that limit, which waiting does not change.
bool summary_hold(struct summary *summary, size_t more_bytes, GError **error);

// Gives the entry of `table` for `place` and `labels`, which is new and has zeros if need be.
struct summary_entry *summary_table_entry(struct summary_table *table, uint32_t place,
					  uint32_t labels);

static inline const struct summary_entry *summary_table_at(const struct summary_table *table,
							   guint position)
{
	return &g_array_index(table->entries, struct summary_entry, position);
}

// Adds the amount of `more` to `summary`, whose ids `more` has.
void summary_add_entry(struct summary *summary, const struct summary_entry *more);

// Adds what passes `filter`, which may be NULL, of the same part of later windows.
bool summary_add(struct summary *sum, const struct summary *more, const GArray *filter,
		 GError **error);

// Whether the key is a thread's, a trace's or a slow request's, which stored summaries never have.
bool summary_key_is_noisy(const char *key);

void summary_leave_out_noisy_keys(struct summary *summary);

// Whether `summary` has left out a label that answers to `key`.
bool summary_lacks(const struct summary *summary, const char *key);

// Sorts the entries by place. Nothing can be added afterwards.
void summary_finish(struct summary *summary);

// Frees the stacks in `summary`, and gives them as a profile that holds a lease.
struct profile *summary_to_profile(struct summary *summary);

typedef struct summary summary_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(summary_t, summary_free)
