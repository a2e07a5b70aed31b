#include "agent/profile/requests.h"

#include <string.h>

#include "agent/profile/labels.h"

#define FORMAT 1
#define FORMAT_KEY "__request_format"
#define START_KEY "__request_start_ns"
#define LENGTH_KEY "__request_length_ns"
#define AT_KEY "__request_at_ns"
#define RUNNING_KEY "__request_running"
#define USUAL_KEY "__request_usual" // plus one, as pprof's tools drop a label that is 0
#define YIELDED_ID_KEY "rbloupe_" REQUEST_ID_KEY

#define MAX_TIME_NS (INT64_MAX / 2) // so that a start and a length can be added

const char *const request_name_keys[] = { "endpoint", "job", "test", "route", NULL };

const struct profile_label *request_name_label(const struct profile_label *labels, size_t count)
{
	const struct profile_label *route = NULL;

	// The application's labels are listed from the innermost out.
	for (size_t left = count; left > 0; left--) {
		const struct profile_label *label = &labels[left - 1];

		if (!label->text || !*label->text ||
		    !g_strv_contains(request_name_keys, label->key))
			continue;
		if (!request_name_is_provisional(label))
			return label;
		route = label;
	}
	return route;
}

bool request_name_is_provisional(const struct profile_label *name)
{
	return strcmp(name->key, "route") == 0;
}

void request_id_new(char id[REQUEST_ID_SIZE])
{
	g_snprintf(id, REQUEST_ID_SIZE, "r%04x%08x", g_random_int() & 0xffff, g_random_int());
}

bool request_is_id(const char *text)
{
	return *text == 'r' && strlen(text) == REQUEST_ID_SIZE - 1 &&
	       strspn(text + 1, "0123456789abcdef") == REQUEST_ID_SIZE - 2;
}

static void add_number(GArray *labels, const char *key, int64_t number)
{
	if (!number)
		return;

	const struct profile_label label = { .key = interned_new(key), .number = number };

	g_array_append_val(labels, label);
}

void request_stamp_add(GArray *labels, const struct request_stamp *stamp)
{
	const bool is_taken = labels_find(LABELS_OF(labels), REQUEST_ID_KEY);

	labels_offer(labels, is_taken ? YIELDED_ID_KEY : REQUEST_ID_KEY, stamp->id);
	add_number(labels, FORMAT_KEY, FORMAT);
	add_number(labels, START_KEY, stamp->start_ns);
	add_number(labels, LENGTH_KEY, stamp->length_ns);
	add_number(labels, AT_KEY, stamp->at_ns);
	add_number(labels, RUNNING_KEY, stamp->is_running);
	add_number(labels, USUAL_KEY, stamp->usual_share + 1);
}

static int64_t number_of(const struct profile_label *labels, size_t count, const char *key,
			 int64_t most)
{
	const struct profile_label *label = labels_find(labels, count, key);

	return label && !label->text ? CLAMP(label->number, 0, most) : 0;
}

static const char *id_of(const struct profile_label *labels, size_t count)
{
	if (number_of(labels, count, FORMAT_KEY, INT64_MAX) != FORMAT)
		return NULL;

	const char *yielded = labels_text(labels, count, YIELDED_ID_KEY);

	return yielded ? yielded : labels_text(labels, count, REQUEST_ID_KEY);
}

bool request_stamp_read(const struct profile_label *labels, size_t count,
			struct request_stamp *stamp)
{
	stamp->id = id_of(labels, count);
	if (!stamp->id)
		return false;
	stamp->start_ns = number_of(labels, count, START_KEY, MAX_TIME_NS);
	stamp->length_ns = number_of(labels, count, LENGTH_KEY, MAX_TIME_NS);
	stamp->at_ns = number_of(labels, count, AT_KEY, stamp->length_ns);
	stamp->is_running = number_of(labels, count, RUNNING_KEY, 1);
	stamp->usual_share = number_of(labels, count, USUAL_KEY, USUAL_SHARE_WHOLE + 1) - 1;
	return true;
}

bool request_stamp_has_id(const struct profile_label *labels, size_t count,
			  const struct profile_label *label)
{
	return label->text && label->text == id_of(labels, count);
}

bool request_stamp_is_detail(const struct profile_label *label)
{
	return g_str_has_prefix(label->key, "__request_");
}

void kept_request_free(void *data)
{
	struct kept_request *request = data;

	g_clear_pointer(&request->name.key, interned_release);
	g_clear_pointer(&request->name.text, interned_release);
	g_array_unref(request->samples);
	g_free(request);
}

static uint32_t track_of(struct timeline *timeline, const struct profile_label *labels,
			 size_t count, const char *id)
{
	const struct profile_label *name = request_name_label(labels, count);
	g_autofree char *title = g_strjoin(" ", id, name ? name->text : NULL, NULL);
	g_autoptr(interned_t) interned = interned_new(title);
	const struct timeline_thread track = { .pid = number_of(labels, count, "pid", UINT32_MAX),
					       .name = interned };

	return timeline_find_thread(timeline, &track, 0);
}

static void add_to_timeline(struct profile *profile, const struct profile_sample *sample)
{
	struct request_stamp stamp;
	size_t count;
	const struct profile_label *labels = profile_labels(profile, sample->labels, &count);

	if (!request_stamp_read(labels, count, &stamp)) {
		profile->timeline->left_out++;
		return;
	}

	const struct timeline_sample timed = {
		.time_ns = MAX(stamp.start_ns + stamp.at_ns - profile->start_ns, 0),
		.values = { sample->values[0], sample->values[1] },
		.thread = track_of(profile->timeline, labels, count, stamp.id),
		.stack = sample->stack,
		.labels = sample->labels,
	};
	const struct timeline_marker state = {
		.start_ns = MAX(timed.time_ns - MAX(sample->values[1], 0), 0),
		.end_ns = timed.time_ns,
		.name = (char *)labels_text(labels, count, "state"),
		.thread = timed.thread,
		.kind = MARKER_STATE,
	};

	if (timeline_add_sample(profile->timeline, &timed) && state.name &&
	    profile->kind->measures_time)
		timeline_add_marker(profile->timeline, &state);
}

void profile_time_requests(struct profile *profile, bool fits_times)
{
	int64_t start_ns = INT64_MAX;
	int64_t end_ns = -1;

	for (guint set = 0; set < profile->label_sets->len; set++) {
		struct request_stamp stamp;
		size_t count;
		const struct profile_label *labels = profile_labels(profile, set, &count);

		if (!request_stamp_read(labels, count, &stamp))
			continue;
		start_ns = MIN(start_ns, stamp.start_ns);
		end_ns = MAX(end_ns, stamp.start_ns + stamp.length_ns);
	}
	if (end_ns < 0 || profile->timeline)
		return;
	if (fits_times) {
		profile->start_ns = start_ns;
		profile->duration_ns = end_ns - start_ns;
	}
	profile->timeline = timeline_new();
	for (guint i = 0; i < profile->samples->len; i++)
		add_to_timeline(profile, profile_sample(profile, i));
	profile_finish_timeline(profile);
}
