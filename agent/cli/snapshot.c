// `rbloupe snapshot`: a wall recording of a few ticks, of which each thread's first is shown. A
// running thread's stack can only be read whole in the kernel, which a recording does.
#include <argp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/base/cleanup.h"
#include "agent/base/clock.h"
#include "agent/base/file.h"
#include "agent/base/log.h"
#include "agent/cli/commands.h"
#include "agent/cli/usage.h"
#include "agent/format/snapshot.h"
#include "agent/process/family.h"
#include "agent/process/proc.h"
#include "agent/recording/recording.h"
#include "agent/sampler/host.h"

#define RATE_HZ 499
#define DURATION_NS (40 * NS_PER_MS)

enum long_option {
	OPTION_JSON = 256,
	OPTION_NATIVE,
	OPTION_ALLOW_UNSAFE_KERNEL,
};

struct snapshot_options {
	pid_t pid;
	bool json;
	bool native;
	bool allow_unsafe_kernel;
};

static const struct argp_option option_list[] = {
	{ "pid", 'p', "PID", 0, "Show every Ruby in this process and its descendants", 0 },
	{ "json", OPTION_JSON, NULL, 0, "Write JSON in place of text", 0 },
	{ "native", OPTION_NATIVE, NULL, 0, "Show C and kernel frames between Ruby's", 0 },
	{ "allow-unsafe-kernel", OPTION_ALLOW_UNSAFE_KERNEL, NULL, 0,
	  "Run on a kernel whose version has a bug that can freeze the machine", 0 },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct snapshot_options *options = state->input;

	switch (key) {
	case 'p':
		if (options->pid)
			usage_error("--pid is given twice: give the processes' common ancestor");
		options->pid = usage_parse_pid(value);
		break;
	case OPTION_JSON:
		options->json = true;
		break;
	case OPTION_NATIVE:
		options->native = true;
		break;
	case OPTION_ALLOW_UNSAFE_KERNEL:
		options->allow_unsafe_kernel = true;
		break;
	case ARGP_KEY_ARG:
		usage_error("snapshot takes no argument: use --pid %s", value);
	case ARGP_KEY_END:
		if (!options->pid)
			usage_error("say whose threads to show: --pid PID");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static void run_briefly(struct recording *recording)
{
	struct pollfd events = { recording_fd(recording), POLLIN, 0 };

	recording_start(recording);
	for (const int64_t end_ns = monotonic_ns() + DURATION_NS; monotonic_ns() < end_ns;) {
		const int64_t wake_ns = recording_work(recording);
		const int64_t wait_ns = MIN(wake_ns, end_ns) - monotonic_ns();

		ppoll(&events, 1, &(struct timespec){ .tv_nsec = MAX(wait_ns, 0) }, NULL);
	}
	recording_stop(recording);
}

static bool take_snapshot(const struct snapshot_options *options, GError **error)
{
	g_autoptr(GPtrArray) modes = g_ptr_array_new();
	AUTO_CLOSE int root = family_watch(options->pid, error);

	if (root < 0 || !host_check_all(options->allow_unsafe_kernel, error))
		return false;
	g_ptr_array_add(modes, (void *)&source_wall);

	g_autoptr(recording_t) recording =
		recording_open(&(struct recording_options){ .rate_hz = RATE_HZ,
							    .modes = modes,
							    .native = options->native,
							    .collector.timeline = true },
			       error);

	if (!recording || !recording_follow_family(recording, options->pid, error))
		return false;
	run_briefly(recording);

	g_autoptr(profile_t) profile = recording_cut(recording, 0);

	if (!profile->samples->len)
		return fail(error, "the Ruby in process %d ended before its threads were read",
			    options->pid);
	if (profile->timeline->left_out)
		log_message("only %u threads are shown: give the --pid of one worker",
			    TIMELINE_MAX_THREADS);

	char *text = (options->json ? snapshot_as_json : snapshot_as_text)(profile, proc_name);
	g_autoptr(GBytes) bytes = g_bytes_new_take(text, strlen(text));

	return file_write("-", bytes, FILE_UNSYNCED, error);
}

int snapshot_main(int argc, char **argv)
{
	static const struct argp parser = {
		.options = option_list,
		.parser = parse_option,
		.args_doc = "--pid PID",
		.doc = "Show every Ruby thread's name, state and backtrace, also in a deadlocked "
		       "or "
		       "stopped process.\v"
		       "Examples:\n"
		       "  sudo rbloupe snapshot --pid 4242\n"
		       "  sudo rbloupe snapshot --pid 4242 --json",
	};
	struct snapshot_options options = { 0 };
	g_autoptr(GError) error = NULL;

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	if (take_snapshot(&options, &error))
		return EXIT_SUCCESS;
	log_message("%s", error->message);
	return EXIT_FAILURE;
}
