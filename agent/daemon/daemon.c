#include <malloc.h>

#include "agent/base/cleanup.h"
#include "agent/base/clock.h"
#include "agent/base/log.h"
#include "agent/base/signals.h"
#include "agent/daemon/cgroup_scope.h"
#include "agent/daemon/state.h"
#include "agent/process/family.h"

#define FLUSH_NS (3 * NS_PER_SECOND)
#define REST_AFTER_NS (900 * NS_PER_SECOND)

static void answer_ok(struct evhttp_request *request, void *context G_GNUC_UNUSED)
{
	server_reply_text(request, HTTP_OK, "ok");
}

// The loop that answers is the one that samples, and it runs only once sampling has begun. A
// collector or API server that is away changes neither: profiling goes on.
static const struct route routes[] = {
	{ "/healthz", answer_ok, ROUTE_PUBLIC },
	{ "/readyz", answer_ok, ROUTE_PUBLIC },
	{ "/metrics", metrics_answer, ROUTE_PUBLIC },
	{ "/targets", targets_page_answer, ROUTE_PRIVATE },
	{ "/debug/pprof/profile", capture_answer_pprof, ROUTE_PRIVATE },
	{ "/profile", capture_answer_profile, ROUTE_FOR_ORIGINS },
	{ 0 },
};

// Takes the profile over.
static void ship(struct daemon *daemon, const struct source_kind *mode, struct profile *recorded)
{
	g_autoptr(profile_t) window = profile_relabel(recorded, labeler_complete, &daemon->labeler);

	profile_free(recorded);
	if (daemon->store)
		store_add(daemon->store, window, mode->name);
	if (daemon->exporter)
		exporter_submit(daemon->exporter, window);
}

static void end_window(struct daemon *daemon)
{
	g_autoptr(GPtrArray) profiles = recording_cut_all(daemon->recording);

	for (guint i = 0; i < profiles->len; i++)
		ship(daemon, daemon->options->recording.modes->pdata[i],
		     g_steal_pointer(&profiles->pdata[i]));
	daemon->windows++;
}

void daemon_catch_up(struct daemon *daemon)
{
	const int64_t next_work_ns = recording_work(daemon->recording);
	const struct timeval wait =
		timeval_of(MIN(next_work_ns, daemon->window_end_ns) - monotonic_ns());

	event_add(daemon->work, &wait);
}

struct recording_capture *daemon_begin_capture(struct daemon *daemon, struct source_options options,
					       GError **error)
{
	options.collector.ignore_gc |= daemon->options->recording.collector.ignore_gc;
	options.collector.keep_plumbing = daemon->options->recording.collector.keep_plumbing;

	struct recording_capture *capture =
		recording_begin_capture(daemon->recording, options, error);

	daemon->last_capture_ns = monotonic_ns();
	daemon_catch_up(daemon);
	return capture;
}

static void say_if_family_has_ended(struct daemon *daemon)
{
	g_autoptr(GList) left = targets_list(recording_targets(daemon->recording));

	if (daemon->options->pid && !left && !daemon->family_has_ended)
		log_message("process %d and its descendants have ended, and there is nothing more "
			    "to profile: --cgroup would outlast a restart",
			    daemon->options->pid);
	daemon->family_has_ended = !left;
}

static void say_once_what_is_lacking(struct daemon *daemon)
{
	g_autoptr(GError) lack = NULL;

	if (!daemon->has_said_lack && !recording_check(daemon->recording, &lack))
		log_message("%s", lack->message);
	daemon->has_said_lack |= lack != NULL;
}

static void on_work(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
	struct daemon *daemon = context;
	const int64_t interval_ns = daemon->options->interval_ns;
	const int64_t late_ns = monotonic_ns() - daemon->window_end_ns;

	if (late_ns >= 0) {
		end_window(daemon);
		targets_review(recording_targets(daemon->recording));
		say_if_family_has_ended(daemon);
		say_once_what_is_lacking(daemon);
		if (daemon->requests)
			requests_tidy(daemon->requests);
		if (monotonic_ns() - daemon->last_capture_ns > REST_AFTER_NS)
			recording_rest(daemon->recording);
		malloc_trim(0);
		daemon->window_end_ns += (late_ns / interval_ns + 1) * interval_ns;
	}
	daemon_catch_up(daemon);
}

static void on_signal(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *events)
{
	event_base_loopbreak(events);
}

static struct event_base *events_new(void)
{
	struct event_config *config = event_config_new();

	// The coarse clock would wake us a little before a window's end, and then again.
	event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NOLOCK);

	struct event_base *events = event_base_new_with_config(config);

	event_config_free(config);
	return events;
}

static bool open_socket(struct daemon *daemon, GError **error)
{
	const struct daemon_options *options = daemon->options;
	g_autoptr(GError) obstacle = NULL;

	if (!options->socket)
		return true;
	daemon->requests = requests_open(daemon, options->socket,
					 options->socket_is_optional ? &obstacle : error);
	if (obstacle)
		log_message("single requests cannot be profiled: %s", obstacle->message);
	return daemon->requests || obstacle;
}

static bool open_parts(struct daemon *daemon, GError **error)
{
	const struct daemon_options *options = daemon->options;
	struct recording_options recording = options->recording;
	AUTO_CLOSE int root = options->pid ? family_watch(options->pid, error) : -1;

	recording.follow_all = !options->pid;
	recording.continuous = true;
	recording.policy = (struct target_policy){ labeler_admit, &daemon->labeler };
	recording.collector.labels = NULL; // the labeler adds them
	if (options->pid && root < 0)
		return false;
	if (options->cgroup &&
	    !(daemon->labeler.cgroup = cgroup_scope_resolve(options->cgroup, error)))
		return false;
	if (options->server.address &&
	    !(daemon->server =
		      server_open(daemon->events, &options->server, routes, daemon, error)))
		return false;
	if (options->store.folder && !(daemon->store = store_open(&options->store, error)))
		return false;
	if (!(daemon->recording = recording_open(&recording, error)))
		return false;
	if (!open_socket(daemon, error))
		return false;
	if (options->pods.node && !(daemon->labeler.pods = pods_watch(&options->pods, error)))
		return false;
	return !options->export.url || (daemon->exporter = exporter_open(&options->export, error));
}

static void close_parts(struct daemon *daemon)
{
	server_close(daemon->server);
	requests_close(daemon->requests);
	g_clear_pointer(&daemon->work, event_free);
	recording_close(daemon->recording);
	g_clear_pointer(&daemon->exporter, exporter_close);
	g_clear_pointer(&daemon->labeler.pods, pods_free);
	store_close(daemon->store);
	g_free(daemon->labeler.cgroup);
	event_base_free(daemon->events);
}

static void announce(const struct daemon *daemon)
{
	const struct daemon_options *options = daemon->options;

	log_message("profiling at %u Hz, in windows of %g s", options->recording.rate_hz,
		    (double)options->interval_ns / NS_PER_SECOND);
	if (options->store.folder)
		log_message("keeping profiles in %s", options->store.folder);
	if (options->server.address)
		log_message("listening on %s", options->server.address);
	if (daemon->requests)
		log_message("profiling single requests for callers of %s", options->socket);
}

static void serve(struct daemon *daemon, int signals)
{
	const struct daemon_options *options = daemon->options;

	if (options->pid)
		targets_add_family(recording_targets(daemon->recording), options->pid);
	else
		targets_add_all(recording_targets(daemon->recording));
	recording_start(daemon->recording);
	announce(daemon);

	daemon->window_end_ns = monotonic_ns() + options->interval_ns;
	daemon->work = event_new(daemon->events, recording_fd(daemon->recording),
				 EV_READ | EV_PERSIST, on_work, daemon);
	on_work(-1, 0, daemon);
	event_base_once(daemon->events, signals, EV_READ, on_signal, daemon->events, NULL);
	event_base_dispatch(daemon->events);

	recording_stop(daemon->recording);
	g_clear_pointer(&daemon->requests, requests_close);
	event_del(daemon->work);
	end_window(daemon);
	captures_abort(daemon);
	event_base_loop(daemon->events, EVLOOP_NONBLOCK | EVLOOP_ONCE); // sends them the news
	captures_abort(daemon);
	if (daemon->exporter && !exporter_flush(daemon->exporter, FLUSH_NS) &&
	    exporter_stats(daemon->exporter).spooled_files)
		log_message("what is not uploaded yet stays in %s for the next start",
			    options->export.spool_dir);
}

bool daemon_run(const struct daemon_options *options, GError **error)
{
	AUTO_CLOSE int signals = signals_catch_endings(0, NULL);
	struct daemon daemon = {
		.options = options,
		.events = events_new(),
		// In a pod, the host name is the pod's.
		.labeler = { .overrides = options->labels,
			     .host = options->pods.node ? options->pods.node : g_get_host_name() },
		.started_ns = clock_ns(CLOCK_REALTIME),
	};
	const bool opened = open_parts(&daemon, error);

	if (opened)
		serve(&daemon, signals);
	close_parts(&daemon);
	return opened;
}
