// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Tells one request from the next. A request or job is the outermost label frame that names one,
// and is known by that frame's object: a controller, a job, or the Array of with_labels. Each call
// has an object of its own, which the VM stack pins, so compaction does not move it.
#pragma once

#include "bpf/shared.h"
#include "bpf/walker/platform.h"

union short_key {
	char text[8]; // with no zero at its end if it is full
	__u64 word;
};

// Whether `text` is a key of with_labels that names a request, as every framework's label does.
// It is followed by its bytes, padded with zeros.
WALKER_INLINE bool label_key_names_request(const struct label_text *text)
{
	if (text->field != LABEL_KEY)
		return false;

	const __u64 key = *(const __u64 *)(text + 1);

	return text->length <= sizeof(key) && (key == (union short_key){ "endpoint" }.word ||
					       key == (union short_key){ "job" }.word ||
					       key == (union short_key){ "route" }.word ||
					       key == (union short_key){ "test" }.word);
}
