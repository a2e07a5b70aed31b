// Makes some of a profile's samples fit a collector's limits.
#pragma once

#include "agent/export/options.h"
#include "agent/profile/profile.h"

// GBytes of gzipped pprof that hold each of the samples once. In place of its labels, a sample has
// the list that `labels` has for that set. Only a piece with a single stack can be over the limit
// in bytes.
GPtrArray *split_to_pprofs(const struct profile *profile, const GArray *samples,
			   const GPtrArray *labels, const struct export_options *options);
