#include "agent/process/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/uio.h>
#include <unistd.h>

#include "agent/base/log.h"

void memory_file_close(struct memory_file *file)
{
	if (file->state == MEMORY_FILE_OPEN)
		close(file->fd);
	file->state = MEMORY_FILE_UNTRIED;
}

static bool explain_failed_open(const char *path, int code, GError **error)
{
	if (code == ENOENT || code == ESRCH)
		return fail_with(error, ERROR_PROCESS_GONE, "it has ended");
	if (code == EMFILE)
		return fail(error, "too many files are open for %s: raise `ulimit -n`", path);
	return fail(error, "%s cannot be opened: %s; grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
		    path, g_strerror(code));
}

bool memory_file_open(struct memory_file *file, pid_t pid, GError **error)
{
	if (file->state == MEMORY_FILE_OPEN)
		return true;

	g_autofree char *path = g_strdup_printf("/proc/%d/mem", pid);

	file->state = MEMORY_FILE_UNAVAILABLE;
	file->fd = open(path, O_RDONLY | O_CLOEXEC);
	if (file->fd < 0)
		return explain_failed_open(path, errno, error);
	// A crowd of processes must leave descriptors for the probes and the output.
	if (file->fd > sysconf(_SC_OPEN_MAX) / 2) {
		close(file->fd);
		return explain_failed_open(path, EMFILE, error);
	}
	file->state = MEMORY_FILE_OPEN;
	return true;
}

// Without the file, names cost a fork a few megabytes. That is better than having none.
static bool can_use(struct memory_file *file, pid_t pid)
{
	static atomic_flag has_warned = ATOMIC_FLAG_INIT;
	g_autoptr(GError) error = NULL;

	if (file->state == MEMORY_FILE_UNTRIED && !memory_file_open(file, pid, &error) &&
	    error->code != ERROR_PROCESS_GONE && !atomic_flag_test_and_set(&has_warned))
		log_message("forks will stop sharing the pages that rbloupe reads, as %s",
			    error->message);
	return file->state == MEMORY_FILE_OPEN;
}

bool memory_read(const struct memory *memory, uint64_t address, void *to, size_t size)
{
	const struct iovec local = { .iov_base = to, .iov_len = size };
	const struct iovec remote = { .iov_base = (void *)address, .iov_len = size };

	if (memory->read)
		return memory->read(memory, address, to, size);
	if (memory->file && can_use(memory->file, memory->pid))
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
