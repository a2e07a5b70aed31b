// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The processes that have probes, and what every probe does first.
#pragma once

#include "bpf/heap/shared.h"
#include "bpf/processes.h"

const volatile struct heap_settings heap_settings;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1); // the agent sets the size
	__type(key, __u32);
	__type(value, struct heap_process);
} heaps SEC(".maps");

static __always_inline struct heap_process *heap_of(__u32 pid)
{
	return bpf_map_lookup_elem(&heaps, &pid);
}

// A probe outlives an exec, until the agent has heard of it.
static __always_inline bool heap_is_sampled(const struct heap_process *heap,
					    const struct process *process)
{
	return process && heap && heap->view.serial == process->serial && !heap->ending;
}

// The element of `listed_pages` for the page of `slot`.
static __always_inline __u32 *listed_count(struct heap_process *heap, __u64 slot)
{
	return &heap->listed_pages[slot / heap->layout.page_bytes % PAGE_HASHES];
}

// These add a page to `map`, unless it is there, and remove it. The agent removes pages too, and
// leaves the count too high.
static __always_inline void page_list(struct heap_process *heap, void *map,
				      const struct page_key *key, const void *empty)
{
	if (bpf_map_update_elem(map, key, empty, BPF_NOEXIST) == 0)
		__sync_fetch_and_add(listed_count(heap, key->page), 1);
}

static __always_inline void page_unlist(struct heap_process *heap, void *map,
					const struct page_key *key)
{
	if (bpf_map_delete_elem(map, key) == 0)
		__sync_fetch_and_add(listed_count(heap, key->page), -1);
}

// The verifier allows only fixed offsets in a program's context.
static __always_inline __u64 register_at(const struct probe_registers *registers, __u16 place)
{
	__u64 value = 0;

	bpf_probe_read_kernel(&value, sizeof(value), (const char *)registers + place);
	return value;
}

// False if the probe is on a branch that goes the other way this time.
static __always_inline bool leads_to_site(const struct site_use *use, __u64 flags)
{
	return ((flags & use->flags) != 0) == use->if_set;
}
