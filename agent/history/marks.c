#include "agent/history/marks.h"

#include <inttypes.h>

#include "agent/format/json.h"
#include "agent/history/blocks.h"
#include "agent/history/runs.h"
#include "agent/profile/labels.h"
#include "agent/profile/requests.h"

#define MAX_MARKS 500
#define MIN_GAP_NS NS_PER_SECOND
#define MIN_LOSS_PERCENT 1
#define MIN_LOST_SAMPLES 5 // each new process loses one or two before it is found
#define BYTES_PER_SPAN 128

// A version that has had no samples for this long is new again, as after a rollback.
#define VERSION_RETURNS_NS (5 * NS_PER_MINUTE)

// One process follows another if it is first seen from a little before the other's last sample to
// a while after.
#define MAX_OVERLAP_NS NS_PER_MINUTE
#define MAX_DOWNTIME_NS (10 * NS_PER_MINUTE)
#define MAX_RESTARTS 40 // a service with more forks for its work, and none of them is news

// When a process or a version had samples.
struct span {
	int64_t first_ns;
	int64_t last_ns;
	int64_t pid;
	char *version; // NULL for a process
	bool has_requests;
};

struct service {
	char *name;
	GHashTable *processes; // by pid
	GPtrArray *versions;
	GHashTable *latest; // of `versions`, by the version
};

struct mark {
	int64_t time_ns;
	json_t *json;
};

struct marks {
	int64_t since_ns;
	int64_t step_ns;
	unsigned int steps;
	struct summary_slot *sums; // the counts of each step
	GArray *holes; // of struct run: where there is no window, between two
	int64_t end_ns; // of the slots so far
	GHashTable *services;
	size_t spans;
	GArray *found;
};

static void span_free(void *data)
{
	struct span *span = data;

	g_clear_pointer(&span->version, interned_release);
	g_free(span);
}

static void service_free(void *data)
{
	struct service *service = data;

	g_clear_pointer(&service->name, interned_release);
	g_hash_table_unref(service->processes);
	g_ptr_array_unref(service->versions);
	g_hash_table_unref(service->latest);
	g_free(service);
}

static void mark_clear(void *mark)
{
	json_decref(((struct mark *)mark)->json);
}

struct marks *marks_new(int64_t since_ns, int64_t step_ns, unsigned int steps)
{
	struct marks *marks = g_new(struct marks, 1);

	*marks = (struct marks){
		.since_ns = since_ns,
		.step_ns = step_ns,
		.steps = steps,
		.sums = g_new0(struct summary_slot, steps),
		.holes = g_array_new(false, false, sizeof(struct run)),
		.services = g_hash_table_new_full(NULL, NULL, NULL, service_free),
		.found = g_array_new(false, false, sizeof(struct mark)),
	};
	g_array_set_clear_func(marks->found, mark_clear);
	return marks;
}

void marks_free(struct marks *marks)
{
	g_free(marks->sums);
	g_array_unref(marks->holes);
	g_hash_table_unref(marks->services);
	g_array_unref(marks->found);
	g_free(marks);
}

size_t marks_bytes(const struct marks *marks)
{
	return marks->spans * BYTES_PER_SPAN + marks->holes->len * sizeof(struct run);
}

static int64_t step_of(const struct marks *marks, int64_t time_ns)
{
	return CLAMP((time_ns - marks->since_ns) / marks->step_ns, 0, (int64_t)marks->steps - 1);
}

static void add_losses(struct summary_slot *sum, const struct summary_slot *slot)
{
	sum->damaged_windows = bounded_sum(sum->damaged_windows, slot->damaged_windows);
	sum->expected_samples = bounded_sum(sum->expected_samples, slot->expected_samples);
	sum->lost_samples = bounded_sum(sum->lost_samples, slot->lost_samples);
}

void marks_add_slot(struct marks *marks, const struct summary_slot *slot)
{
	const struct run hole = { marks->end_ns, slot->start_ns };

	add_losses(&marks->sums[step_of(marks, slot->start_ns)], slot);
	if (!slot->windows)
		return;
	if (marks->end_ns && hole.end_ns - hole.start_ns >= MAX(MIN_GAP_NS, marks->step_ns / 2))
		g_array_append_val(marks->holes, hole);
	marks->end_ns = MAX(marks->end_ns, slot->end_ns);
}

static struct service *service_of(struct marks *marks, char *name)
{
	struct service *service = g_hash_table_lookup(marks->services, name);

	if (service)
		return service;
	service = g_new(struct service, 1);
	*service = (struct service){ name ? interned_acquire(name) : NULL,
				     g_hash_table_new_full(NULL, NULL, NULL, span_free),
				     g_ptr_array_new_with_free_func(span_free),
				     g_hash_table_new(NULL, NULL) };
	g_hash_table_insert(marks->services, name, service);
	return service;
}

static struct span *span_new(struct marks *marks, int64_t pid, char *version)
{
	const struct span span = { .first_ns = INT64_MAX,
				   .pid = pid,
				   .version = version ? interned_acquire(version) : NULL };

	marks->spans++;
	return g_memdup2(&span, sizeof(span));
}

static void widen(struct span *span, const struct summary_entry *entry)
{
	span->first_ns = MIN(span->first_ns, entry->values[CHART_FIRST_NS]);
	span->last_ns = MAX(span->last_ns, entry->values[CHART_LAST_NS]);
}

void marks_add_entry(struct marks *marks, const struct summary_entry *entry,
		     const struct profile_label *labels, size_t count)
{
	struct service *service =
		service_of(marks, (char *)labels_text(labels, count, "service_name"));
	const struct profile_label *pid = labels_find(labels, count, "pid");
	char *version = (char *)labels_text(labels, count, "version");
	struct span *span;

	if (pid && !pid->text) {
		void *key = GSIZE_TO_POINTER(pid->number);

		if (!(span = g_hash_table_lookup(service->processes, key)))
			g_hash_table_insert(service->processes, key,
					    span = span_new(marks, pid->number, NULL));
		widen(span, entry);
		span->has_requests |= request_name_label(labels, count) != NULL;
	}
	if (!version)
		return;
	span = g_hash_table_lookup(service->latest, version);
	if (!span || entry->values[CHART_FIRST_NS] - span->last_ns > VERSION_RETURNS_NS) {
		g_ptr_array_add(service->versions, span = span_new(marks, 0, version));
		g_hash_table_insert(service->latest, version, span);
	}
	widen(span, entry);
}

// Takes `text`. `until_ns` is 0 for an instant.
static void add_mark(struct marks *marks, const char *kind, int64_t time_ns, int64_t until_ns,
		     char *text, const char *value)
{
	g_autofree char *owned = text;
	const int64_t end_ns = marks->since_ns + marks->steps * marks->step_ns;

	if (MAX(time_ns, until_ns) < marks->since_ns || time_ns > end_ns ||
	    marks->found->len >= MAX_MARKS)
		return;

	const struct mark mark = { time_ns,
				   json_pack("{so so* ss ss ss*}", "time", json_seconds(time_ns),
					     "until", until_ns ? json_seconds(until_ns) : NULL,
					     "kind", kind, "text", owned, "value", value) };

	g_array_append_val(marks->found, mark);
}

static int ascending(int64_t a, int64_t b)
{
	return (a > b) - (a < b);
}

static int by_first(const void *a, const void *b)
{
	return ascending(((const struct span *)a)->first_ns, ((const struct span *)b)->first_ns);
}

static int by_last(const void *a, const void *b)
{
	return ascending(((const struct span *)a)->last_ns, ((const struct span *)b)->last_ns);
}

static int pointed_by_first(const void *a, const void *b)
{
	return by_first(*(void *const *)a, *(void *const *)b);
}

static const char *title_of(const struct service *service)
{
	return service->name ? service->name : "ruby";
}

static void mark_versions(struct marks *marks, const struct service *service)
{
	g_ptr_array_sort(service->versions, pointed_by_first);
	for (guint i = 1; i < service->versions->len; i++) {
		const struct span *before = service->versions->pdata[i - 1];
		const struct span *span = service->versions->pdata[i];

		if (span->version != before->version && span->first_ns > before->first_ns)
			add_mark(marks, "version", span->first_ns, 0,
				 g_strdup_printf("%s: first samples of version %s, after %s",
						 title_of(service), span->version, before->version),
				 span->version);
	}
}

static bool follows(const struct span *new, const struct span *old)
{
	return old->first_ns < new->first_ns && old->last_ns < new->last_ns &&
	       old->last_ns - new->first_ns <= MIN(MAX_OVERLAP_NS, new->last_ns - old->last_ns);
}

// A preforking server's master loads the application and then falls silent, as if it had ended. It
// differs from a worker that has ended in that it never had a request.
static bool is_master_of(const struct span *old, const struct span *new)
{
	return new->has_requests && !old->has_requests &&follows(new, old);
}

// Samples do not say when a process began, only that it appears as another disappears.
static void mark_restarts(struct marks *marks, const struct service *service)
{
	g_autoptr(GList) starts =
		g_list_sort(g_hash_table_get_values(service->processes), by_first);
	g_autoptr(GList) ends = g_list_sort(g_hash_table_get_values(service->processes), by_last);
	const guint earlier_marks = marks->found->len;
	const GList *end = ends;
	int64_t marked_step = -1;

	for (const GList *start = starts; start; start = start->next) {
		const struct span *new = start->data;

		while (end &&
		       (new->first_ns - ((struct span *)end->data)->last_ns > MAX_DOWNTIME_NS ||
			is_master_of(end->data, new)))
			end = end->next;
		if (!end || !follows(new, end->data))
			continue;
		if (step_of(marks, new->first_ns) != marked_step)
			add_mark(marks, "restart", new->first_ns, 0,
				 g_strdup_printf("%s: process %" PRId64
						 " has its first samples, and "
						 "%" PRId64 " its last",
						 title_of(service), new->pid,
						 ((struct span *)end->data)->pid),
				 NULL);
		marked_step = step_of(marks, new->first_ns);
		end = end->next;
	}
	if (marks->found->len - earlier_marks > MAX_RESTARTS)
		g_array_set_size(marks->found, earlier_marks);
}

static void mark_runs(struct marks *marks, const GArray *runs)
{
	int64_t end_ns = 0;

	for (guint i = 0; i < runs->len; i++) {
		const struct run *run = &g_array_index(runs, struct run, i);

		if (end_ns && run->start_ns - end_ns >= MIN_GAP_NS)
			add_mark(marks, "gap", end_ns, run->start_ns,
				 g_strdup("the agent was not running"), NULL);
		else if (end_ns)
			add_mark(marks, "restart", run->start_ns, 0,
				 g_strdup("the agent restarted"), NULL);
		end_ns = MAX(end_ns, run->end_ns);
	}
}

// From the first run that is known, a hole is either between runs or a time with no samples.
static void mark_holes(struct marks *marks, const GArray *runs, const char *mode)
{
	const int64_t known_ns = runs->len ? g_array_index(runs, struct run, 0).start_ns : NEVER;

	for (guint i = 0; i < marks->holes->len; i++) {
		const struct run *hole = &g_array_index(marks->holes, struct run, i);

		if (known_ns - hole->start_ns >= MIN_GAP_NS)
			add_mark(marks, "gap", hole->start_ns, MIN(hole->end_ns, known_ns),
				 g_strdup_printf(
					 "no %s profiles: there were no samples, or the agent "
					 "was not running",
					 mode),
				 NULL);
	}
}

static bool has_losses(const struct summary_slot *sum)
{
	return sum->damaged_windows ||
	       (sum->lost_samples >= MIN_LOST_SAMPLES &&
		sum->lost_samples >= sum->expected_samples / 100 * MIN_LOSS_PERCENT);
}

static char *describe_losses(const struct summary_slot *sum)
{
	GString *text = g_string_new(NULL);

	if (sum->lost_samples)
		g_string_printf(text, "%" PRId64 " of %" PRId64 " samples were lost%s",
				sum->lost_samples, sum->expected_samples,
				sum->damaged_windows ? "; " : "");
	if (sum->damaged_windows)
		g_string_append_printf(text, "damaged windows are left out: %" PRId64,
				       sum->damaged_windows);
	return g_string_free(text, false);
}

// Steps in a row make one mark.
static void mark_losses(struct marks *marks)
{
	for (unsigned int first = 0, end; first < marks->steps; first = end + 1) {
		struct summary_slot sum = { 0 };

		for (end = first; end < marks->steps && has_losses(&marks->sums[end]); end++)
			add_losses(&sum, &marks->sums[end]);
		if (end > first)
			add_mark(marks, "loss", marks->since_ns + first * marks->step_ns,
				 marks->since_ns + end * marks->step_ns, describe_losses(&sum),
				 NULL);
	}
}

static int by_time(const void *a, const void *b)
{
	return ascending(((const struct mark *)a)->time_ns, ((const struct mark *)b)->time_ns);
}

// The kinds that matter most come first, as only so many marks are kept.
json_t *marks_json(struct marks *marks, const GArray *runs, const char *mode)
{
	g_autoptr(GList) services = g_hash_table_get_values(marks->services);
	json_t *list = json_array();

	for (const GList *at = services; at; at = at->next)
		mark_versions(marks, at->data);
	mark_runs(marks, runs);
	mark_losses(marks);
	for (const GList *at = services; at; at = at->next)
		mark_restarts(marks, at->data);
	mark_holes(marks, runs, mode);
	g_array_sort(marks->found, by_time);
	for (guint i = 0; i < marks->found->len; i++)
		json_array_append(list, g_array_index(marks->found, struct mark, i).json);
	return list;
}
