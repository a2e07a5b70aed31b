#include "agent/process/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

void memory_file_close(struct memory_file *file)
{
	if (file->state == MEMORY_FILE_OPEN)
		close(file->fd);
	file->state = MEMORY_FILE_UNTRIED;
}

static bool is_open(struct memory_file *file, pid_t pid)
{
	if (file->state != MEMORY_FILE_UNTRIED)
		return file->state == MEMORY_FILE_OPEN;

	g_autofree char *path = g_strdup_printf("/proc/%d/mem", pid);

	file->fd = open(path, O_RDONLY | O_CLOEXEC);
	// A crowd of processes must leave descriptors for the probes and the output.
	if (file->fd > sysconf(_SC_OPEN_MAX) / 2) {
		close(file->fd);
		file->fd = -1;
	}
	file->state = file->fd < 0 ? MEMORY_FILE_UNAVAILABLE : MEMORY_FILE_OPEN;
	return file->state == MEMORY_FILE_OPEN;
}

bool memory_read(const struct memory *memory, uint64_t address, void *to, size_t size)
{
	const struct iovec local = { .iov_base = to, .iov_len = size };
	const struct iovec remote = { .iov_base = (void *)address, .iov_len = size };

	if (memory->read)
		return memory->read(memory, address, to, size);
	if (memory->file && is_open(memory->file, memory->pid))
		return pread(memory->file->fd, to, size, (off_t)address) == (ssize_t)size;
	return process_vm_readv(memory->pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

bool memory_read_ranges(const struct memory *memory, const struct memory_range *ranges,
			size_t count, void *to)
{
	struct iovec local = { .iov_base = to };
	struct iovec remote[MAX_MEMORY_RANGES];

	for (size_t i = 0; i < count; i++) {
		if (memory->read && !memory->read(memory, ranges[i].address,
						  (char *)to + local.iov_len, ranges[i].size))
			return false;
		remote[i] = (struct iovec){ (void *)ranges[i].address, ranges[i].size };
		local.iov_len += ranges[i].size;
	}
	return memory->read ||
	       process_vm_readv(memory->pid, &local, 1, remote, count, 0) == (ssize_t)local.iov_len;
}

bool memory_check(const struct memory *memory, uint64_t address, GError **error)
{
	char byte;

	errno = 0;
	if (memory_read(memory, address, &byte, 1))
		return true;
	if (errno == ESRCH)
		return fail_with(error, ERROR_PROCESS_GONE, "it has ended");
	if (errno == EPERM || errno == ENOSYS)
		return fail(error,
			    "its memory cannot be read: grant CAP_SYS_PTRACE, and let seccomp, "
			    "AppArmor or SELinux allow process_vm_readv");
	return fail_with(error, ERROR_NOT_READY, "its Ruby is still being loaded");
}
