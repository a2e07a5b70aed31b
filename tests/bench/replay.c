// replay PID CORES HZ: records that family's samples until a line of input, and then puts them
// through the agent's pipeline as if from that many busy cores. Prints the share of a core that
// each window took.
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/base/clock.h"
#include "agent/format/format.h"
#include "agent/modes/mode_table.h"
#include "agent/profile/copy.h"
#include "agent/profile/labels.h"
#include "agent/recording/recording.h"
#include "agent/sampler/ticks.h"

#define RECORDING_RATE_HZ 5000
#define WINDOW_SECONDS 10
#define WINDOWS 5

static struct mode *tape;
static struct ticks *ticks;
static GPtrArray *samples;

static void keep(void *mode, const struct sample *sample)
{
	mode_pass_over(mode, sample);
	g_ptr_array_add(samples, sample_copy(sample));
}

static bool tape_open(struct mode *mode, GError **error)
{
	tape = mode;
	ticks = ticks_open(mode->sampler, mode->options.period_ns, 0, false,
			   &(struct channel_listener){
				   .on_sample = keep, .context = mode, .tally = mode->tally },
			   error);
	return ticks;
}

static void tape_start(struct mode *mode G_GNUC_UNUSED)
{
	ticks_start(ticks);
}

static void tape_close(struct mode *mode G_GNUC_UNUSED)
{
	ticks_close(ticks);
}

static GArray *same_labels(void *unused G_GNUC_UNUSED, const struct profile_label *own,
			   size_t count)
{
	GArray *labels = labels_new();

	labels_offer_all(labels, own, count);
	return labels;
}

static double replay_window(struct recording *recording, uint64_t cores, uint64_t rate_hz)
{
	const int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	for (uint64_t i = 0; i < cores * rate_hz * WINDOW_SECONDS; i++)
		mode_emit(tape, samples->pdata[i % samples->len],
			  (struct measure){ .values = { 1, tape->options.period_ns } });

	g_autoptr(profile_t) window = profile_relabel(recording_cut(recording), same_labels, NULL);

	g_bytes_unref(pprof_render(window));
	return (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) / NS_PER_SECOND /
	       WINDOW_SECONDS;
}

int main(int argc, char **argv)
{
	const struct mode_type kind = { .measures = mode_cpu.measures,
					.size = sizeof(struct mode),
					.open = tape_open,
					.start = tape_start,
					.close = tape_close };
	g_autoptr(GPtrArray) kinds = g_ptr_array_new();
	g_autoptr(GError) error = NULL;

	if (argc != 4)
		return EXIT_FAILURE;
	samples = g_ptr_array_new();
	g_ptr_array_add(kinds, (void *)&kind);

	g_autoptr(recording_t) recording = recording_open(
		&(struct recording_options){ .rate_hz = RECORDING_RATE_HZ, .mode_types = kinds },
		&error);

	if (!recording ||
	    !recording_follow_process_tree(recording, (pid_t)strtol(argv[1], NULL, 10), &error)) {
		fprintf(stderr, "%s\n", error->message);
		return EXIT_FAILURE;
	}
	recording_start(recording);
	puts("recording");
	fflush(stdout);

	struct pollfd waits[] = { { 0, POLLIN, 0 }, { recording_fd(recording), POLLIN, 0 } };

	while (poll(waits, G_N_ELEMENTS(waits), -1) > 0 && !waits[0].revents)
		recording_work(recording);
	recording_stop(recording);

	for (int window = 0; window < WINDOWS && samples->len; window++)
		printf("%f ", replay_window(recording, strtoul(argv[2], NULL, 10),
					    strtoul(argv[3], NULL, 10)));
	puts("");
	return EXIT_SUCCESS;
}
