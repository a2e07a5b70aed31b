#include "agent/heap_graph/heap_profile.h"

#include "agent/base/clock.h"
#include "agent/heap_graph/paths.h"
#include "agent/heap_graph/references.h"
#include "agent/heap_graph/roots.h"
#include "agent/process/rss.h"
#include "agent/profile/kinds.h"
#include "agent/profile/memory_account.h"
#include "agent/ruby/object_size.h"
#include "bpf/heap/objects.h"

#define ATTEMPTS 3
#define LONGEST_REPEATED_NS NS_PER_SECOND

// What happened while the objects were read.
struct census {
	uint64_t slot_bytes;
	uint64_t buffer_bytes;
	enum collection collection;
	bool has_seen_compaction;
};

static void add_object(struct scan *scan, const struct slot *slot, uint32_t number,
		       struct census *census)
{
	const uint32_t promoted = scan->vm->layout->walk.promoted_mask;
	struct object_size size;
	uint32_t kind;
	const bool has_size = object_size_of_copy(scan->vm, slot->words, slot->bytes, &size);
	const bool has_references = references_add(scan, slot, &kind);

	census->slot_bytes += size.slot_bytes;
	census->buffer_bytes += size.buffer_bytes;
	graph_add_object(
		scan->graph, number,
		(struct object){ .bytes = size.slot_bytes + size.buffer_bytes,
				 .kind = kind,
				 .is_young = (slot->words[0] & promoted) != promoted,
				 .was_young = !pages_slot_was_old(&scan->graph->pages, number),
				 .is_torn = !has_size || !has_references });
}

static void watch_gc(struct scan *scan, const struct gc_state *first, struct census *census)
{
	struct gc_state now;

	block_cache_forget(scan->cache);
	if (!gc_state_read(&scan->vm->view, &now))
		return;
	if (now.epoch.any != first->epoch.any)
		census->collection =
			now.epoch.major != first->epoch.major ? COLLECTION_MAJOR : COLLECTION_MINOR;
	census->has_seen_compaction |= now.compacting;
}

static void add_pages(struct scan *scan, const struct gc_state *first, struct census *census)
{
	const GArray *pages = scan->graph->pages.list;
	g_autofree uint64_t *words = g_malloc(MAX_PAGE_BYTES);

	for (guint i = 0; i < pages->len && graph_has_room(scan->graph); i++) {
		const struct page *page = &g_array_index(pages, struct page, i);

		watch_gc(scan, first, census);
		if (census->has_seen_compaction)
			return;
		if (!pages_copy(scan->vm, page, words))
			continue;
		for (uint32_t at = 0; at < page->slot_count; at++) {
			const size_t offset = (size_t)at * page->slot_bytes;
			const struct slot slot = { page->start + offset, &words[offset / 8],
						   page->slot_bytes };

			if (holds_object(slot.words[0]))
				add_object(scan, &slot, page->first_slot + at, census);
		}
		block_cache_forget(scan->cache);
	}
}

static bool read_graph(struct ruby_vm *vm, struct block_cache *cache,
		       const struct ruby_binary *binary, struct graph *graph, struct census *census,
		       GError **error)
{
	struct gc_state first = { 0 };

	*census = (struct census){ 0 };
	block_cache_forget(cache);
	gc_state_read(&vm->view, &first);
	if (!graph_open(graph, vm, error))
		return false;

	g_autoptr(GHashTable) threads = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) data_readers = g_hash_table_new(NULL, NULL);
	struct scan scan = { .vm = vm,
			     .cache = cache,
			     .graph = graph,
			     .ivars = ivars_new(vm, graph),
			     .threads = threads,
			     .data_readers = data_readers };

	scan.classes = classes_new(vm, graph, scan.ivars);
	roots_add_threads(&scan);
	add_pages(&scan, &first, census);
	roots_add_globals(&scan, binary);
	watch_gc(&scan, &first, census);
	classes_free(scan.classes);
	ivars_free(scan.ivars);
	return graph_has_room(graph) || graph_fail_for_room(graph, error);
}

// A process that has ended, or has become another program, reads as a heap with pages missing.
static bool check_whole(struct ruby_vm *vm, struct block_cache *cache, uint64_t vm_object,
			GError **error)
{
	block_cache_forget(cache);
	if (vm_word(vm, vm->view.target.vm) == vm_object)
		return true;
	if (cache->has_given_up)
		return fail(error, "its heap was not read within %d s: give rbloupe more CPU time",
			    HEAP_PROFILE_SECONDS);
	return fail_with(error, ERROR_PROCESS_GONE, "it ended while its heap was read");
}

// Reads again if the GC got in the way. After a minor one, only if that is quick.
static bool read_calm_graph(struct ruby_vm *vm, struct block_cache *cache,
			    const struct ruby_binary *binary, struct graph *graph,
			    struct census *census, GError **error)
{
	const uint64_t vm_object = vm_word(vm, vm->view.target.vm);
	const int64_t start_ns = monotonic_ns();

	for (int attempt = 1;; attempt++) {
		if (!read_graph(vm, cache, binary, graph, census, error) ||
		    !check_whole(vm, cache, vm_object, error))
			return false;

		const bool is_quick = monotonic_ns() - start_ns < LONGEST_REPEATED_NS;

		if (attempt == ATTEMPTS ||
		    !(census->has_seen_compaction || census->collection == COLLECTION_MAJOR ||
		      (census->collection == COLLECTION_MINOR && is_quick)))
			break;
		if (census->has_seen_compaction)
			g_usleep(G_USEC_PER_SEC);
		graph_clear(graph);
	}
	return !census->has_seen_compaction ||
	       fail_with(error, ERROR_BUSY,
			 "its GC kept moving objects while its heap was read: try again");
}

static void account_for_process(struct profile *profile, pid_t pid, const struct graph *graph,
				const struct census *census)
{
	struct rss_parts rss;

	if (rss_read_parts(pid, &rss))
		memory_account_add(&profile->memory_account,
				   &(struct process_memory){
					   .pid = pid,
					   .since_ns = profile->start_ns,
					   .until_ns = profile->start_ns,
					   .rss_bytes = rss.bytes,
					   .slot_bytes = (int64_t)census->slot_bytes,
					   .buffer_bytes = (int64_t)census->buffer_bytes,
					   .free_slot_bytes = (int64_t)(graph->pages.bytes -
									census->slot_bytes),
					   .jit_bytes = rss.jit_bytes,
					   .file_bytes = rss.file_bytes,
					   .shared_bytes = rss.shared_bytes,
					   .had_major_gc = census->collection == COLLECTION_MAJOR,
				   });
}

struct profile *heap_profile_of_vm(const struct ruby_vm *vm, const struct ruby_binary *binary,
				   const atomic_bool *is_cancelled, GError **error)
{
	g_autofree struct block_cache *cache = g_new(struct block_cache, 1);
	g_autoptr(ruby_vm_t) cached = ruby_vm_fork(vm, vm->memory.pid);
	g_autoptr(profile_t) profile = profile_new(&profile_kind_heap, 1);
	g_auto(graph_t) graph = { 0 };
	struct census census;

	cache->source = vm->memory;
	cache->deadline_ns = monotonic_ns() + HEAP_PROFILE_SECONDS * NS_PER_SECOND;
	cache->is_cancelled = is_cancelled;
	block_cache_begin(cache);
	cached->view.memory = &cache->memory;
	profile->start_ns = g_get_real_time() * 1000;
	if (!read_calm_graph(cached, cache, binary, &graph, &census, error))
		return NULL;
	account_for_process(profile, vm->memory.pid, &graph, &census);
	graph_finish(&graph);
	if (!paths_fill_profile(&graph, census.collection, vm->memory.pid, profile)) {
		graph_fail_for_room(&graph, error);
		return NULL;
	}
	profile->lease.use = MEMORY_CAPTURES;
	memory_lease_set(&profile->lease, profile_bytes(profile));
	return g_steal_pointer(&profile);
}

struct profile *heap_profile_of_process(pid_t pid, const atomic_bool *is_cancelled, GError **error)
{
	struct ruby_finder *finder = ruby_finder_new();
	g_auto(ruby_binary_t) binary = { 0 };
	const bool is_ruby = ruby_binary_find(finder, pid, &binary, error);
	g_autoptr(ruby_vm_t) vm =
		is_ruby ? ruby_vm_find(&(struct memory){ .pid = pid }, &binary, error) : NULL;
	struct profile *profile = vm && memory_file_open(&vm->file, pid, error)
					  ? heap_profile_of_vm(vm, &binary, is_cancelled, error)
					  : NULL;

	ruby_finder_free(finder);
	if (!profile)
		g_prefix_error(error, "cannot read the heap of process %d: ", pid);
	return profile;
}
