// `rbloupe record --upload`: one profile, and a bounded wait for the collector.
#pragma once

#include "agent/export/exporter.h"

// Says how it went.
bool record_upload(struct exporter *exporter, const struct export_options *options,
		   const struct profile *profile);
