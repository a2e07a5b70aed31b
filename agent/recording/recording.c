// Puts the pipeline together, and takes it apart.
#include <malloc.h>
#include <sys/resource.h>

#include "agent/base/clock.h"
#include "agent/recording/internal.h"

static void on_process(void *context, const struct event *event)
{
	targets_on_event(((struct recording *)context)->targets, event);
}

static void on_target_begin(void *context, struct target *target)
{
	g_ptr_array_foreach(((struct recording *)context)->sources, (GFunc)source_add_target,
			    target);
}

static void on_target_end(void *context, struct target *target)
{
	g_ptr_array_foreach(((struct recording *)context)->sources, (GFunc)source_remove_target,
			    target);
}

struct source *recording_add_source(struct recording *recording,
				    const struct source_options *options, struct tally *tally,
				    struct source *host, GError **error)
{
	struct source *source =
		source_open(options, recording->sampler, recording->targets, tally, host, error);
	g_autoptr(GList) targets = targets_list(recording->targets);

	malloc_trim(0); // libbpf has just parsed and freed the kernel's BTF
	if (!source)
		return NULL;
	g_ptr_array_add(recording->sources, source);
	for (const GList *at = targets; at; at = at->next)
		if (((struct target *)at->data)->state == TARGET_PROFILED)
			source_add_target(source, at->data);
	return source;
}

static bool add_kind(struct recording *recording, const struct source_kind *kind,
		     struct source *host, GError **error)
{
	const struct recording_options *options = &recording->options;
	const struct source_options source = { .kind = kind,
					       .period_ns = sampler_period_ns(recording->sampler),
					       .continuous = options->continuous,
					       .probes = options->probes,
					       .program = options->program,
					       .collector = options->collector };

	return recording_add_source(recording, &source, &recording->tally, host, error);
}

static bool add_sources(struct recording *recording, GError **error)
{
	const struct recording_options *options = &recording->options;

	for (guint i = 0; i < options->modes->len; i++)
		if (!add_kind(recording, options->modes->pdata[i], NULL, error))
			return false;

	struct source *first = recording->sources->pdata[0];

	for (guint i = 0; options->markers && i < options->markers->len; i++)
		if (!add_kind(recording, options->markers->pdata[i], first, error))
			return false;
	return !options->native || add_kind(recording, &source_native, first, error);
}

// Each probe in each process takes one, and so does each thread of a process that is captured.
static void allow_many_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

struct recording *recording_open(const struct recording_options *options, GError **error)
{
	g_autoptr(recording_t) recording = g_new0(struct recording, 1);
	const struct sampler_options sampling = {
		.period_ns = NS_PER_SECOND / options->rate_hz,
		.follow_all = options->follow_all,
		.patient = options->continuous,
		.many_processes = options->continuous || options->follow_all,
		.native = options->native,
		.tally = &recording->tally,
		.bursts = options->probes && options->probes->len,
		.on_process = on_process,
		.context = recording,
	};
	const struct target_listener listener = { on_target_begin, on_target_end, recording };

	allow_many_descriptors();
	recording->options = *options;
	recording->sources = g_ptr_array_new_with_free_func((GDestroyNotify)source_close);
	recording->sampler = sampler_open(&sampling, error);
	if (!recording->sampler)
		return NULL;
	recording->targets =
		targets_new(recording->sampler, &recording->tally, &options->policy, &listener);
	return add_sources(recording, error) ? g_steal_pointer(&recording) : NULL;
}

void recording_close(struct recording *recording)
{
	if (!recording)
		return;
	g_ptr_array_unref(recording->sources);
	targets_free(recording->targets);
	sampler_close(recording->sampler);
	g_free(recording);
}

const struct sampler *recording_sampler(const struct recording *recording)
{
	return recording->sampler;
}

const struct tally *recording_tally(const struct recording *recording)
{
	return &recording->tally;
}

struct targets *recording_targets(const struct recording *recording)
{
	return recording->targets;
}
