// A capture's profile as the body of an HTTP answer, with a lease for writing it.
#pragma once

#include "agent/format/format.h"
#include "agent/http/answer_stream.h"

// The body owns `profile`.
struct answer_body profile_stream_body(const struct format *format, struct profile *profile);

// The same for a snapshot, which also owns `processes`. False, with both freed, if the budget has
// no room for it.
bool profile_stream_snapshot_body(struct answer_body *body, struct profile *profile,
				  GHashTable *processes, int64_t end_ns, bool is_json);
