// What the files of this folder share.
#pragma once

#include "agent/recording/recording.h"

struct recording {
	struct sampler *sampler;
	struct targets *targets;
	struct recording_options options;
	GPtrArray *sources; // the modes', in their order, then the markers', then the captures' own
	struct tally tally;
	struct tally captures_tally; // they mostly see the same samples, which count only once
	int64_t retry_until_ns;
};

// Opens a source, and tells it of the Rubies that are there.
struct source *recording_add_source(struct recording *recording,
				    const struct source_options *options, struct tally *tally,
				    struct source *host, GError **error);

// Takes in everything that has happened so far.
void recording_catch_up(struct recording *recording);
