#include "agent/base/file_cache.h"

#include "agent/base/file.h"

const void *file_cache_get(struct file_cache *cache, int fd, const void *variant)
{
	g_autofree char *file = file_identity(fd);
	g_autofree char *identity = g_strdup_printf("%s %p", file, variant);
	void *value = cache->by_identity ? g_hash_table_lookup(cache->by_identity, identity) : NULL;

	if (value)
		return value;
	if (cache->weight >= cache->max_weight)
		file_cache_clear(cache);
	if (!cache->by_identity)
		cache->by_identity =
			g_hash_table_new_full(g_str_hash, g_str_equal, g_free, cache->free);
	value = cache->read(fd, variant);
	cache->weight += cache->weigh ? cache->weigh(value) : 1;
	g_hash_table_insert(cache->by_identity, g_steal_pointer(&identity), value);
	return value;
}

void file_cache_clear(struct file_cache *cache)
{
	g_clear_pointer(&cache->by_identity, g_hash_table_unref);
	cache->weight = 0;
}
