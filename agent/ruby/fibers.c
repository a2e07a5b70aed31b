#include "agent/ruby/fibers.h"

#include <string.h>

#include "bpf/walker/fingerprint.h"

#define SEARCH_WORDS 2048
#define SMALLEST_PAGE 4096
#define MAX_STACK_BYTES (1U << 30)
#define MAX_ALLOCATIONS 1024

// rb_fiber_start() keeps the fiber or its ec this near the top of the machine stack.
#define TOP_WORDS 128
#define MAX_FIBER_WORDS 192
#define MAX_HASHED_BYTES (128U << 10) // of each end of a VM stack; the leaf's end counts
#define EC_HEAD_BYTES 64
#define COPIED_RANGES 3

// In an rb_fiber_t's flags.
#define FIBER_STATUS_MASK 0x3
#define FIBER_SUSPENDED 2
#define FIBER_BLOCKING 0x8

// struct fiber_pool_allocation: `count` stacks, each after a guard page. A stack has the machine's
// frames, and above them the VM stack.
struct allocation {
	uint64_t base, size, stride, count, pool, next;
};

struct fiber_pool {
	uint64_t address;
	uint64_t stack_bytes;
	uint64_t vm_stack_bytes;
	uint64_t latest_allocation;
	GArray *bases; // of each stack

	// These depend on the compiler, and are learnt from the first fiber.
	int owner_word; // the position, among the TOP_WORDS, of a pointer to the fiber; or -1
	uint64_t owner_to_ec; // what that pointer lacks of the ec's address
	unsigned int base_word; // the position of `stack.base` in an rb_fiber_t; or 0

	// What hash_of() has read last.
	GByteArray *copy;
	struct memory_range copied[COPIED_RANGES];
	struct memory overlay;
	const struct memory *source;
};

static bool read_allocation(const struct ruby_vm *vm, uint64_t pool, uint64_t address,
			    struct allocation *allocation)
{
	return is_pointer(address) &&
	       view_read(&vm->view, address, allocation, sizeof(*allocation)) &&
	       allocation->pool == pool && allocation->size < allocation->stride &&
	       allocation->stride < MAX_STACK_BYTES;
}

// shared_fiber_pool begins with its latest allocation, which points back at it, a list of vacant
// stacks, and a stack's size.
static struct fiber_pool *try_global(const struct ruby_vm *vm, uint64_t address,
				     const uint64_t words[3])
{
	struct allocation allocation;

	if (!words[2] || words[2] % SMALLEST_PAGE || words[2] >= MAX_STACK_BYTES ||
	    !read_allocation(vm, address, words[0], &allocation) || allocation.size != words[2])
		return NULL;

	const struct fiber_pool pool = {
		.address = address,
		.stack_bytes = allocation.size,
		.vm_stack_bytes = vm_word(vm, address + vm->layout->fiber_pool_vm_stack_size),
		.owner_word = -1,
	};

	if (!pool.vm_stack_bytes || pool.vm_stack_bytes >= pool.stack_bytes)
		return NULL;
	return g_memdup2(&pool, sizeof(pool));
}

struct fiber_pool *fiber_pool_find(const struct ruby_vm *vm)
{
	const uint64_t end = vm->data_start + vm->data_size / 8 * 8;
	struct fiber_pool *pool = NULL;
	uint64_t words[SEARCH_WORDS + 2];

	for (uint64_t at = vm->data_start; at < end && !pool; at += SEARCH_WORDS * 8ULL) {
		const size_t count = MIN(end - at, sizeof(words)) / 8;

		if (!view_read(&vm->view, at, words, count * 8))
			continue;
		for (size_t i = 0; i + 2 < count && !pool; i++)
			pool = try_global(vm, at + i * 8, &words[i]);
	}
	if (pool) {
		pool->bases = g_array_new(false, false, sizeof(uint64_t));
		pool->copy = g_byte_array_new();
	}
	return pool;
}

void fiber_pool_free(struct fiber_pool *pool)
{
	if (!pool)
		return;
	g_array_unref(pool->bases);
	g_byte_array_unref(pool->copy);
	g_free(pool);
}

uint32_t fiber_pool_refresh(struct fiber_pool *pool, const struct ruby_vm *vm)
{
	const uint64_t latest = vm_word(vm, pool->address);
	const guint known = pool->bases->len;
	struct allocation allocation = { .next = latest };

	for (int i = 0; allocation.next != pool->latest_allocation; i++) {
		if (i == MAX_ALLOCATIONS ||
		    !read_allocation(vm, pool->address, allocation.next, &allocation))
			return g_array_set_size(pool->bases, known)->len;
		for (uint64_t n = 1; n <= allocation.count && pool->bases->len < MAX_FIBER_STACKS;
		     n++) {
			const uint64_t base =
				allocation.base + n * allocation.stride - allocation.size;

			g_array_append_val(pool->bases, base);
		}
	}
	pool->latest_allocation = latest;
	return pool->bases->len;
}

static uint64_t base_of(const struct fiber_pool *pool, uint32_t index)
{
	return g_array_index(pool->bases, uint64_t, index);
}

static uint64_t vm_stack_of(const struct fiber_pool *pool, uint32_t index)
{
	return base_of(pool, index) + pool->stack_bytes - pool->vm_stack_bytes;
}

static struct memory_range near_leaf(uint64_t address, uint64_t size, bool leaf_is_last)
{
	const uint64_t kept = MIN(size, MAX_HASHED_BYTES);

	return (struct memory_range){ leaf_is_last ? address + size - kept : address, kept };
}

static uint64_t copied_word(const struct fiber_pool *pool, uint64_t offset)
{
	return ((const uint64_t *)pool->copy->data)[offset / 8];
}

// Copies what would change if `look` came out of date, the head of its ec first, and hashes that.
static uint64_t hash_of(struct fiber_pool *pool, const struct ruby_vm *vm, uint32_t index,
			const struct fiber_look *look)
{
	const uint64_t start = vm_stack_of(pool, index);
	struct memory_range ranges[COPIED_RANGES] = {
		{ look->ec, look->ec ? EC_HEAD_BYTES : 0 },
		near_leaf(start + pool->vm_stack_bytes - look->frame_bytes, look->frame_bytes,
			  false),
		near_leaf(start, look->value_bytes, true),
	};
	const bool is_vacant = !look->frame_bytes;
	uint64_t hash = 1;

	if (is_vacant)
		ranges[1] = (struct memory_range){ start - TOP_WORDS * 8ULL, TOP_WORDS * 8ULL };
	memcpy(pool->copied, ranges, sizeof(ranges));
	g_byte_array_set_size(pool->copy, ranges[0].size + ranges[1].size + ranges[2].size);
	if (!memory_read_ranges(vm->view.memory, ranges, COPIED_RANGES, pool->copy->data))
		return 0;
	// On a vacant stack, the next fiber may be at the last one's address, and then only its ec
	// shows it. Until then that memory is in other use.
	if (is_vacant && look->ec && copied_word(pool, vm->view.target.layout.ec_vm_stack) == start)
		return 0;
	for (uint64_t at = is_vacant ? ranges[0].size : 0; at < pool->copy->len; at += 8)
		hash = hash_add(hash, copied_word(pool, at));
	return hash | 1;
}

bool fiber_pool_is_unchanged(struct fiber_pool *pool, const struct ruby_vm *vm, uint32_t index,
			     const struct fiber_look *look)
{
	return look->hash && hash_of(pool, vm, index, look) == look->hash;
}

static bool read_overlaid(const struct memory *overlay, uint64_t address, void *to, size_t size)
{
	const struct fiber_pool *pool = overlay->image;
	const guint8 *bytes = pool->copy->data;

	for (int i = 0; i < COPIED_RANGES; bytes += pool->copied[i++].size) {
		const uint64_t offset = address - pool->copied[i].address;

		if (offset < pool->copied[i].size && size <= pool->copied[i].size - offset) {
			memcpy(to, bytes + offset, size);
			return true;
		}
	}
	return memory_read(pool->source, address, to, size);
}

const struct memory *fiber_pool_overlay(struct fiber_pool *pool, const struct memory *source)
{
	pool->source = source;
	pool->overlay = (struct memory){ .pid = source->pid, .read = read_overlaid, .image = pool };
	return &pool->overlay;
}

static bool is_ec_on(const struct ruby_vm *vm, uint64_t ec, uint64_t vm_stack)
{
	return is_pointer(ec) && vm_word(vm, ec + vm->view.target.layout.ec_vm_stack) == vm_stack;
}

// Says whether a living fiber has the stack, and then learns where in `top` it is.
static bool find_owner(struct fiber_pool *pool, const struct ruby_vm *vm, uint32_t index,
		       const uint64_t top[TOP_WORDS])
{
	const uint64_t vm_stack = vm_stack_of(pool, index);

	if (pool->owner_word >= 0 &&
	    is_ec_on(vm, top[pool->owner_word] + pool->owner_to_ec, vm_stack))
		return true;
	for (int i = TOP_WORDS - 1; i >= 0; i--) {
		if (!is_pointer(top[i]) || top[i] - base_of(pool, index) < pool->stack_bytes)
			continue;
		for (uint64_t to_ec = 0; to_ec <= vm->layout->fiber_ec;
		     to_ec += vm->layout->fiber_ec)
			if (is_ec_on(vm, top[i] + to_ec, vm_stack)) {
				pool->owner_word = i;
				pool->owner_to_ec = to_ec;
				return true;
			}
	}
	return false;
}

// The flags lie after two jmp_bufs, whose size depends on the build.
static bool read_flags(struct fiber_pool *pool, const struct ruby_vm *vm, uint32_t index,
		       uint64_t ec, uint32_t *flags)
{
	const uint64_t fiber = ec - vm->layout->fiber_ec;
	uint64_t words[MAX_FIBER_WORDS];

	if (!pool->base_word && view_read(&vm->view, fiber, words, sizeof(words)))
		for (unsigned int i = 0; i < MAX_FIBER_WORDS && !pool->base_word; i++)
			pool->base_word = words[i] == base_of(pool, index) ? i : 0;
	return pool->base_word &&
	       view_read(&vm->view,
			 fiber + pool->base_word * 8ULL - vm->layout->fiber_flags_before_stack,
			 flags, sizeof(*flags));
}

// The flags are read last: if the fiber is suspended then, and unchanged later, it was parked.
static struct fiber_look look_at_fiber(struct fiber_pool *pool, const struct ruby_vm *vm,
				       uint32_t index, uint64_t ec)
{
	const struct walk_layout *layout = &vm->view.target.layout;
	const uint64_t start = vm_stack_of(pool, index);
	const uint64_t cfp = vm_word(vm, ec + layout->ec_cfp);
	const uint64_t sp = vm_word(vm, cfp + offsetof(struct raw_control_frame, sp));
	const struct fiber_look moving = { .ec = ec };
	uint32_t flags;

	if (sp < start || sp > cfp || cfp >= start + pool->vm_stack_bytes || (sp | cfp) % 8)
		return moving;

	struct fiber_look look = { .ec = ec,
				   .frame_bytes = start + pool->vm_stack_bytes - cfp,
				   .value_bytes = sp - start };

	look.hash = hash_of(pool, vm, index, &look);
	if (!look.hash || copied_word(pool, layout->ec_vm_stack) != start ||
	    copied_word(pool, layout->ec_cfp) != cfp || !read_flags(pool, vm, index, ec, &flags) ||
	    (flags & FIBER_STATUS_MASK) != FIBER_SUSPENDED)
		return moving;
	look.thread = flags & FIBER_BLOCKING ? 0 : copied_word(pool, layout->ec_thread_ptr);
	return look;
}

struct fiber_look fiber_pool_look(struct fiber_pool *pool, const struct ruby_vm *vm, uint32_t index)
{
	const uint64_t vm_stack = vm_stack_of(pool, index);
	uint64_t top[TOP_WORDS];
	struct fiber_look vacant = { 0 };

	if (!view_read(&vm->view, vm_stack - sizeof(top), top, sizeof(top)))
		return vacant;
	if (find_owner(pool, vm, index, top))
		return look_at_fiber(pool, vm, index, top[pool->owner_word] + pool->owner_to_ec);

	if (pool->owner_word >= 0 && top[pool->owner_word])
		vacant.ec = top[pool->owner_word] + pool->owner_to_ec;
	else if (top[0] || memcmp(top, top + 1, sizeof(top) - 8) != 0)
		return vacant;
	vacant.hash = hash_of(pool, vm, index, &vacant);
	if (vacant.hash &&
	    memcmp(pool->copy->data + pool->copy->len - sizeof(top), top, sizeof(top)) != 0)
		vacant.hash = 0;
	return vacant;
}
