// Another process's memory, read while it runs.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "agent/base/error.h"

// The process's /proc/PID/mem, which is opened at the first read. It starts out as zeros, and is
// for one thread at a time.
//
// From Linux 5.19, process_vm_readv() makes a process take its own copy of each page that is read,
// if it shares that page with its parent or forks. Reading this file does not.
struct memory_file {
	enum {
		MEMORY_FILE_UNTRIED,
		MEMORY_FILE_OPEN,
		MEMORY_FILE_UNAVAILABLE,
	} state;
	int fd;
};

// For a caller that would rather fail than have a read do without the file.
bool memory_file_open(struct memory_file *file, pid_t pid, GError **error);
void memory_file_close(struct memory_file *file);

struct memory {
	pid_t pid;
	// Replaces the live process if set, for replaying a memory image.
	bool (*read)(const struct memory *memory, uint64_t address, void *to, size_t size);
	void *image;
	struct memory_file *file; // borrowed; NULL will do for pages that the process writes to
};

// False unless all `size` bytes were read.
bool memory_read(const struct memory *memory, uint64_t address, void *to, size_t size);

struct memory_range {
	uint64_t address;
	size_t size;
};

#define MAX_MEMORY_RANGES 64

// Copies up to MAX_MEMORY_RANGES ranges, one after another, with one system call. False unless all
// were read. It cannot use `file`, so it is only for pages that the process writes to, or for few.
bool memory_read_ranges(const struct memory *memory, const struct memory_range *ranges,
			size_t count, void *to);

// Tries `address`, which should be mapped, and says in *error why it cannot be read. `memory` has
// no `file`.
bool memory_check(const struct memory *memory, uint64_t address, GError **error);
