// The pipeline, put together: triggers, walker, ring buffer, names, profiles.
#pragma once

#include "agent/sources/source.h"

struct recording_options {
	uint32_t rate_hz;
	const GPtrArray *modes; // of struct source_kind; each gives a profile
	const GPtrArray *markers; // likewise, but only for the first mode's timeline; may be NULL
	const GPtrArray *probes;
	const char *program; // that is about to be run, or NULL
	bool native;
	bool follow_all;
	bool continuous;
	struct target_policy policy;
	struct collector_options collector;
};

struct recording;

struct recording *recording_open(const struct recording_options *options, GError **error);
void recording_close(struct recording *recording);

// Fails, with the reason, unless there is a Ruby to profile in the process or under it.
bool recording_follow_family(struct recording *recording, pid_t root, GError **error);

// Fails if the Rubies so far lack what a mode needs, such as a probe.
bool recording_check(struct recording *recording, GError **error);

void recording_start(struct recording *recording);

// Call recording_work() when this is readable, and by the monotonic time that it last gave.
int recording_fd(const struct recording *recording);
int64_t recording_work(struct recording *recording);

// Takes no more samples, and completes the tally.
void recording_stop(struct recording *recording);

// The first mode's profile since the start or the last cut, for the caller to free.
struct profile *recording_cut(struct recording *recording);

// Likewise every mode's, in the options' order.
GPtrArray *recording_cut_all(struct recording *recording);

// A further profile, from now until it is ended. It shares the samples of a mode or a capture that
// runs at the same rate, and otherwise has a source of its own. A period of 0 is the recording's.
struct recording_capture *recording_begin_capture(struct recording *recording,
						  struct source_options options, GError **error);
struct profile *recording_end_capture(struct recording *recording,
				      struct recording_capture *capture);

// Unloads what was kept to make the next capture start quickly.
void recording_rest(struct recording *recording);

const struct tally *recording_tally(const struct recording *recording);
struct targets *recording_targets(const struct recording *recording);
const struct sampler *recording_sampler(const struct recording *recording);

typedef struct recording recording_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(recording_t, recording_close)
