// One process's Ruby VM: found without symbols, and checked against a layout.
#pragma once

#include "agent/ruby/binary.h"
#include "bpf/walker/view.h"

#define MAX_C_STRING 32
#define MAX_KNOWN_ENCODINGS 8

struct known_encoding {
	uint16_t index; // 0 in a free slot
	char name[MAX_C_STRING + 1];
};

// Every read goes through `view`, so only one thread at a time may use a VM.
struct ruby_vm {
	struct view view;
	struct memory memory;
	struct memory_file file; // of `memory`
	struct ruby_version version;
	const struct ruby_layout *layout;

	uint64_t data_start, data_size; // its binary's globals
	uint64_t encodings_global; // the global's address, as compaction moves the Array
	struct known_encoding encodings[MAX_KNOWN_ENCODINGS];

	uint64_t shapes; // from 3.2, the array of rb_shape_t (shape.h)

	uint64_t id_to_thread_pointer; // from a pthread_t to that thread's TLS register

	// Offsets in rb_ractor_t (ractor_core.h), which move within a series: of its list of
	// threads, and of its node in the VM's list of Ractors.
	uint64_t ractor_threads;
	uint64_t ractor_node;
};

// Finds the VM of `binary` in `memory`; the caller frees it. Fails with ERROR_NOT_READY while the
// VM is starting, and also if no layout of its series ever will fit it.
struct ruby_vm *ruby_vm_find(const struct memory *memory, const struct ruby_binary *binary,
			     GError **error);

// A copy of `vm` that reads its forked child `pid`. The caller frees it.
struct ruby_vm *ruby_vm_fork(const struct ruby_vm *vm, pid_t pid);

void ruby_vm_free(struct ruby_vm *vm);

static inline uint64_t vm_word(const struct ruby_vm *vm, uint64_t address)
{
	return view_read_word(&vm->view, address);
}

// Gives 0 for memory that cannot be read.
static inline uint32_t vm_int(const struct ruby_vm *vm, uint64_t address)
{
	uint32_t value;

	return view_read(&vm->view, address, &value, sizeof(value)) ? value : 0;
}

typedef struct ruby_vm ruby_vm_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ruby_vm_t, ruby_vm_free)
