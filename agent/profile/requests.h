// Requests in a profile: their names, and the labels that a slow request's samples have on disk.
// "Request" stands for a job or a test too. docs/slow-requests.md has the format.
#pragma once

#include "agent/profile/profile.h"

#define REQUEST_ID_KEY "request"
#define REQUEST_ID_SIZE 14 // "r", twelve hexadecimal digits, and a zero
#define USUAL_SHARE_WHOLE 1000000
#define USUAL_SHARE_UNKNOWN (-1)
#define MIN_USUAL_SAMPLES 5 // fewer say nothing of what is usual

// The keys of the labels that can name a request, ended by NULL. The BPF programs have them in
// label_key_names_request().
extern const char *const request_name_keys[];

// The label that says what kind of request the sample with `labels` is part of: the outermost
// `endpoint`, `job` or `test`, or else `route`. NULL if it has none.
const struct profile_label *request_name_label(const struct profile_label *labels, size_t count);

// Whether the name is `route`, which a later sample of the same request may improve on.
bool request_name_is_provisional(const struct profile_label *name);

void request_id_new(char id[REQUEST_ID_SIZE]);
bool request_is_id(const char *text);

// What one sample says of the slow request that it is part of.
struct request_stamp {
	const char *id;
	int64_t start_ns; // since the Unix epoch
	int64_t length_ns; // so far, if it is running
	int64_t at_ns; // from the start to the end of this sample
	bool is_running;
	int64_t usual_share; // of what this sample does, in the endpoint's other requests
};

// Adds `stamp` to `labels`, a list from labels.h.
void request_stamp_add(GArray *labels, const struct request_stamp *stamp);

// False if `labels` have no stamp that this release can read. The id is borrowed from `labels`.
bool request_stamp_read(const struct profile_label *labels, size_t count,
			struct request_stamp *stamp);

// Whether `label`, one of `labels`, is the id in their stamp.
bool request_stamp_has_id(const struct profile_label *labels, size_t count,
			  const struct profile_label *label);

// Whether `label` is one of a stamp's numbers, which are of no use as a label to group by.
bool request_stamp_is_detail(const struct profile_label *label);

// Some of a request's samples, which end at `time_ns`. The ids are those of a profile.
struct request_sample {
	struct profile_sample sample;
	int64_t time_ns; // monotonic while it is followed; from the request's start once it is kept
	bool is_missed; // the stack and the application's labels may be another request's
	bool is_carried; // from an earlier profile, so this one's totals do not have it
};

// A slow request, or the part of one that falls in a profile.
struct kept_request {
	char id[REQUEST_ID_SIZE];
	struct profile_label name; // it holds references
	int64_t start_ns; // since the Unix epoch
	int64_t length_ns;
	bool is_running;
	GArray *samples; // of struct request_sample
	uint64_t lost_samples; // for lack of room
};

// Takes a struct kept_request.
void kept_request_free(void *data);

// Gives a profile that has slow requests a timeline, with a track for each. Does nothing to others.
// With `fits_times`, the profile then begins and ends with its requests.
void profile_time_requests(struct profile *profile, bool fits_times);
