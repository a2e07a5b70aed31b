#include "agent/heap_graph/block_cache.h"

#include <string.h>

#include "agent/base/clock.h"

static bool read_source(struct block_cache *cache, uint64_t address, void *to, size_t size)
{
	cache->has_given_up |= monotonic_ns() > cache->deadline_ns ||
			       (cache->is_cancelled && *cache->is_cancelled);
	return !cache->has_given_up && memory_read(&cache->source, address, to, size);
}

static const char *block_at(struct block_cache *cache, uint64_t start)
{
	const size_t way = start / BLOCK_CACHE_BLOCK_SIZE % BLOCK_CACHE_BLOCKS;

	if (start && cache->starts[way] != start)
		cache->starts[way] =
			read_source(cache, start, cache->blocks[way], BLOCK_CACHE_BLOCK_SIZE)
				? start
				: 0;
	return start && cache->starts[way] ? cache->blocks[way] : NULL;
}

static bool read_cached(const struct memory *memory, uint64_t address, void *to, size_t size)
{
	struct block_cache *cache = memory->image;

	if (size > BLOCK_CACHE_BLOCK_SIZE)
		return read_source(cache, address, to, size);
	for (size_t done = 0, part; done < size; done += part) {
		const size_t offset = (address + done) % BLOCK_CACHE_BLOCK_SIZE;
		const char *block = block_at(cache, address + done - offset);

		if (!block)
			return false;
		part = MIN(size - done, BLOCK_CACHE_BLOCK_SIZE - offset);
		memcpy((char *)to + done, block + offset, part);
	}
	return true;
}

void block_cache_begin(struct block_cache *cache)
{
	cache->memory =
		(struct memory){ .pid = cache->source.pid, .read = read_cached, .image = cache };
	cache->has_given_up = false;
	block_cache_forget(cache);
}

void block_cache_forget(struct block_cache *cache)
{
	memset(cache->starts, 0, sizeof(cache->starts));
}
