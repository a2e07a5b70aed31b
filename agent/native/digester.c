#include "agent/native/digester.h"

#include <linux/capability.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/base/cleanup.h"
#include "agent/base/clock.h"
#include "agent/native/elf_file.h"
#include "agent/process/proc.h"

#define MAX_CPU_SECONDS 20
#define MAX_SECONDS 120
#define MAX_MORE_HEAP_BYTES (192U << 20)
#define RETRY_NS NS_PER_SECOND

struct digester {
	int fd;
	int root;
	int result;
	pid_t child; // 0 unless it runs
	char *path;
	bool all_lines;
	int64_t retry_ns; // after the child could not be started
};

struct digester *digester_new(int fd, int root, const char *path, bool all_lines)
{
	const struct digester digester = { fd, root, -1, 0, g_strdup(path), all_lines, 0 };

	return g_memdup2(&digester, sizeof(digester));
}

void digester_free(struct digester *digester)
{
	if (!digester)
		return;
	if (digester->child) {
		kill(digester->child, SIGKILL);
		waitpid(digester->child, NULL, 0);
	}
	close_if_open(&digester->fd);
	close_if_open(&digester->root);
	close_if_open(&digester->result);
	g_free(digester->path);
	g_free(digester);
}

static bool limit(int resource, rlim_t most)
{
	return setrlimit(resource, &(struct rlimit){ most, most }) == 0;
}

static rlim_t heap_bytes(void)
{
	return proc_status(getpid(), "VmData") << 10;
}

// Sockets and BPF links must end when the agent closes them.
static void close_others(const struct digester *digester)
{
	g_autoptr(GArray) fds = proc_list("/proc/self/fd");

	for (guint i = 0; i < fds->len; i++) {
		const int fd = g_array_index(fds, int, i);

		if (fd != digester->fd && fd != digester->root && fd != digester->result)
			close(fd);
	}
}

static void bound_self(void)
{
	sigset_t others;

	// The agent's handlers are not for this process.
	sigfillset(&others);
	sigdelset(&others, SIGALRM);
	sigprocmask(SIG_SETMASK, &others, NULL);
	signal(SIGALRM, SIG_DFL);
	alarm(MAX_SECONDS);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	limit(RLIMIT_CPU, MAX_CPU_SECONDS);
	limit(RLIMIT_DATA, heap_bytes() + MAX_MORE_HEAP_BYTES);
	g_file_set_contents_full("/proc/self/oom_score_adj", "1000", -1, G_FILE_SET_CONTENTS_NONE,
				 0, NULL);
}

// Drops every capability for good, but for those of the first 32 that are in `kept` and held.
static bool keep_only(uint32_t kept)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct __user_cap_data_struct left[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || syscall(SYS_capget, &header, held) != 0)
		return false;
	left[0].effective = left[0].permitted = held[0].effective & kept;
	return syscall(SYS_capset, &header, left) == 0;
}

static bool make_digest(const struct digester *digester)
{
	// A debug file may be in another user's folder.
	if (!keep_only(1U << CAP_DAC_READ_SEARCH))
		return false;

	Elf *elf = elf_file_open(digester->fd);
	Elf *debug = elf ? debug_file_open(elf, digester->root, digester->path) : NULL;

	// libdw would open any path that a .gnu_debugaltlink gives.
	return elf && keep_only(0) && limit(RLIMIT_NOFILE, 0) &&
	       digest_write(elf_file_digest(elf, debug, digester->all_lines), digester->result);
}

// A lack of memory, processes or descriptors says nothing about the file, and may pass.
static void start_child(struct digester *digester)
{
	if (monotonic_ns() < digester->retry_ns)
		return;
	if (digester->result < 0)
		digester->result = memfd_create("digest", MFD_CLOEXEC);

	const pid_t child = digester->result < 0 ? -1 : fork();

	if (!child) {
		bound_self();
		close_others(digester);
		_exit(!make_digest(digester));
	}
	digester->child = MAX(child, 0);
	digester->retry_ns = monotonic_ns() + RETRY_NS;
}

bool digester_poll(struct digester *digester, struct digest **digest)
{
	*digest = NULL;
	if (!digester->child) {
		start_child(digester);
		return false;
	}

	// An error means that SIGCHLD is ignored, and that the child has ended.
	if (!waitpid(digester->child, NULL, WNOHANG))
		return false;
	digester->child = 0;
	*digest = digest_read(digester->result);
	return true;
}
