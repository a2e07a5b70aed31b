// Serves the millions of small reads of a heap's buffers from fewer, larger ones, and ends all
// reading at a deadline. Unlike a struct memory_cache, it makes room for new blocks.
#pragma once

#include <stdatomic.h>

#include "agent/process/memory.h"

#define BLOCK_CACHE_BLOCKS 64
#define BLOCK_CACHE_BLOCK_SIZE 4096

// The owner sets the first three fields, and then calls block_cache_begin().
struct block_cache {
	struct memory source;
	int64_t deadline_ns; // by the monotonic clock
	const atomic_bool *is_cancelled; // or NULL

	struct memory memory; // read through this
	bool has_given_up; // so every read fails
	uint64_t starts[BLOCK_CACHE_BLOCKS]; // 0 for a free block
	char blocks[BLOCK_CACHE_BLOCKS][BLOCK_CACHE_BLOCK_SIZE];
};

void block_cache_begin(struct block_cache *cache);

// Later reads give bytes from after this call. A buffer must not be older than the pointer to it.
void block_cache_forget(struct block_cache *cache);
