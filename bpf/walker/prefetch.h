// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Touches the frame cache's buckets for the rest of a chunk. They have all gone cold since the last
// sample, and in one short loop the CPU waits for many of them at once.
#pragma once

#include "bpf/walker/frame.h"

WALKER_STEP int frames_prefetch(__u64 handle)
{
	struct walker *walker = walker_of(handle);

	if (!walker)
		return 0;

	const __u64 frame_size = walker->view.target.layout.frame_size;
	__u64 left = walker->chunk_left;

	walker->prefetched_ep = walker->window_first_ep;
	for (int i = 0; i < CHUNK_FRAMES && left; i++) {
		left -= frame_size;

		const struct control_frame *control = control_frame_at(walker, left);

		KEEP_IN_REGISTER(control);
		if (!window_has(walker, control->ep))
			continue;

		const struct env *env = window_env(walker, control->ep);
		const __u64 kind = env->flags >> FRAME_KIND_SHIFT;
		const __u64 key =
			frame_cache_key_of(walker, control->iseq, kind, likely_entry(walker, env));
		const struct frame_cache_bucket *bucket =
			BUCKET_OF(frame_cache, key, FRAME_CACHE_WAYS);

		if (bucket)
			(void)*(const volatile __u64 *)bucket;
	}
	return 0;
}
