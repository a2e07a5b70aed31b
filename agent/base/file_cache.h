// What has been read from files, so that each is read once for all the processes that map it.
#pragma once

#include <glib.h>

// The owner sets the first four, and leaves the rest as zeros.
struct file_cache {
	void *(*read)(int fd, const void *variant); // never gives NULL
	GDestroyNotify free;
	size_t (*weigh)(const void *value); // if NULL, each weighs 1
	size_t max_weight; // at which everything is forgotten

	GHashTable *by_identity;
	size_t weight;
};

// Reads the file unless it is known, unchanged, with this `variant`. The value lasts until the next
// call.
const void *file_cache_get(struct file_cache *cache, int fd, const void *variant);

void file_cache_clear(struct file_cache *cache);
