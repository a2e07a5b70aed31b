// The samples of the next seconds, over HTTP: as Go's net/http/pprof serves them, and as
// app_profiler's server does. Also a process's snapshot, and its heap.
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <unistd.h>

#include "agent/base/clock.h"
#include "agent/daemon/heap_capture.h"
#include "agent/daemon/http_routes.h"
#include "agent/daemon/profile_stream.h"
#include "agent/format/loss_text.h"
#include "agent/format/snapshot_processes.h"
#include "agent/serve/download_name.h"

#define MAX_SLOW_CAPTURES 8
#define MAX_FAST_CAPTURES 4

struct http_capture {
	struct daemon *daemon;
	struct evhttp_request *request;
	struct capture_query query;
	struct capture *capture; // until its profile has come
	struct heap_capture *heap; // in place of that
	bool is_sampling;
	struct answer_stream *stream; // after that
	struct event *timer; // the end of the sampling
};

// Those of /profile have timers of their own. The others share the agent's.
static bool is_fast(const struct http_capture *capture)
{
	return capture->query.interval;
}

static void clear_timer(struct http_capture *capture)
{
	const int client = capture->timer ? event_get_fd(capture->timer) : -1;

	g_clear_pointer(&capture->timer, event_free);
	if (client >= 0)
		close(client);
}

static void http_capture_free(void *context)
{
	struct http_capture *capture = context;
	struct daemon *daemon = capture->daemon;

	daemon->http_captures = g_list_remove(daemon->http_captures, capture);
	g_clear_pointer(&capture->capture, capture_abandon);
	g_clear_pointer(&capture->heap, heap_capture_abandon);
	g_clear_pointer(&capture->stream, answer_stream_close);
	clear_timer(capture);
	capture_query_clear(&capture->query);
	g_free(capture);
}

// Gives the request, for the last call that answers it.
static struct evhttp_request *finish(void *context)
{
	struct http_capture *capture = context;
	struct evhttp_request *request = capture->request;

	connections_release(server_connections(capture->daemon->server), request);
	http_capture_free(capture);
	return request;
}

static void add_loss_headers(struct evhttp_request *request, const struct tally *tally)
{
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	g_autofree char *samples = g_strdup_printf("%" G_GUINT64_FORMAT, tally->samples);
	g_autofree char *losses = loss_text_counts(tally);

	evhttp_add_header(headers, "X-Profile-Samples", samples);
	evhttp_add_header(headers, "X-Profile-Losses", *losses ? losses : "none");
	if (evhttp_find_header(headers, "Access-Control-Allow-Origin"))
		evhttp_add_header(headers, "Access-Control-Expose-Headers",
				  "X-Profile-Samples, X-Profile-Losses");
}

static void send_body(struct http_capture *capture, const struct answer_body *body)
{
	answer_stream_send(&capture->stream, capture->daemon->writing, capture->request, body,
			   finish, capture);
}

static void on_profile(void *context, struct profile *profile, bool may_lack G_GNUC_UNUSED)
{
	struct http_capture *capture = context;
	const struct format *format = capture->query.format;
	g_autofree char *name =
		download_name_new(capture->capture ? capture->query.mode->name : "heap",
				  profile->start_ns, format->extensions[0]);
	const struct answer_body body = profile_stream_body(format, profile);

	if (capture->capture)
		add_loss_headers(capture->request, &profile->tally);
	capture->capture = NULL;
	capture->heap = NULL;
	server_set_file_name(capture->request, name);
	send_body(capture, &body);
}

static void on_snapshot(void *context, struct profile *profile, GHashTable *processes,
			int64_t end_ns)
{
	struct http_capture *capture = context;
	const bool is_json = capture->query.is_json;
	const bool is_empty = !profile->samples->len;
	g_autofree char *name =
		download_name_new("snapshot", profile->start_ns, is_json ? ".json" : ".txt");
	struct answer_body body;

	add_loss_headers(capture->request, &profile->tally);
	capture->capture = NULL;
	if (!profile_stream_snapshot_body(&body, profile, processes, end_ns, is_json)) {
		server_reply_text(finish(capture), HTTP_SERVUNAVAIL, NO_ROOM_FOR_CAPTURE);
	} else if (is_empty) {
		body.free(body.data);
		server_reply_text(finish(capture), HTTP_NOTFOUND,
				  "that Ruby ended before its threads were read");
	} else {
		server_set_file_name(capture->request, name);
		send_body(capture, &body);
	}
}

static void on_time_up(int fd G_GNUC_UNUSED, short what, void *context)
{
	struct http_capture *capture = context;

	// A client that has closed only its own half still reads, and must not take less for all.
	if (what & EV_CLOSED) {
		server_reply_text(finish(capture), HTTP_BADREQUEST,
				  "the capture ended as the client stopped sending: keep the "
				  "connection open until the answer");
		return;
	}
	clear_timer(capture);
	capture->is_sampling = false;
	capture_end(capture->capture);
}

// A fast capture also ends when its client hangs up, as it stands in the way of others.
static void wait_for_end(struct http_capture *capture)
{
	struct bufferevent *connection =
		evhttp_connection_get_bufferevent(evhttp_request_get_connection(capture->request));
	const int client =
		is_fast(capture) ? fcntl(bufferevent_getfd(connection), F_DUPFD_CLOEXEC, 0) : -1;
	const struct timeval wait = timeval_of(capture->query.duration_ns);

	capture->timer = event_new(capture->daemon->events, client, client < 0 ? 0 : EV_CLOSED,
				   on_time_up, capture);
	event_base_update_cache_time(capture->daemon->events);
	event_add(capture->timer, &wait);
}

static void on_begun(void *context, int status, const char *reason)
{
	struct http_capture *capture = context;

	capture->heap = NULL;
	if (status)
		server_reply_text(finish(capture), status, "%s", reason);
	else
		wait_for_end(capture);
}

// Gives the status with which a secret mode is refused to this client, or 0.
static int secrecy(const struct http_capture *capture, GError **error)
{
	if (!capture->query.mode->is_secret)
		return 0;

	const struct access_refusal refusal =
		server_check_secret(capture->daemon->server, capture->request);

	if (refusal.status)
		(void)fail(error, "%s", refusal.reason);
	return refusal.status;
}

// Gives the status with which the other captures keep this one from starting, or 0.
static int conflict(const struct http_capture *capture, GError **error)
{
	GList *others = capture->daemon->http_captures;
	unsigned int alike = 0;

	for (const GList *at = others; at; at = at->next) {
		const struct http_capture *other = at->data;

		if (!other->is_sampling || is_fast(other) != is_fast(capture))
			continue;
		alike++;
		if (capture->query.is_snapshot || other->query.is_snapshot)
			continue;
		if (is_fast(capture) && (!other->query.pid || !capture->query.pid ||
					 other->query.pid == capture->query.pid)) {
			(void)fail(error, "that Ruby is being profiled already: try again later");
			return HTTP_CONFLICT;
		}
	}
	if (alike >= (is_fast(capture) ? MAX_FAST_CAPTURES : MAX_SLOW_CAPTURES)) {
		(void)fail(error, "%u captures are running already: try again later", alike);
		return is_fast(capture) ? HTTP_CONFLICT : HTTP_TOO_MANY_REQUESTS;
	}
	if (g_list_length(others) < MAX_HTTP_CAPTURES)
		return 0;
	(void)fail(error, "%d captures are running or being sent: try again later",
		   MAX_HTTP_CAPTURES);
	return HTTP_TOO_MANY_REQUESTS;
}

static void hold(struct http_capture *capture)
{
	struct daemon *daemon = capture->daemon;

	daemon->http_captures = g_list_prepend(daemon->http_captures, capture);
	connections_hold(
		server_connections(daemon->server),
		&(struct held_request){ capture->request, http_capture_free, capture, true });
}

static void answer(struct daemon *daemon, struct evhttp_request *request,
		   const struct capture_query *defaults, const char *const *allowed)
{
	const char *text = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
	struct http_capture *capture = g_new(struct http_capture, 1);
	g_autoptr(GError) error = NULL;

	*capture = (struct http_capture){
		.daemon = daemon, .request = request, .query = *defaults, .is_sampling = true
	};
	if (!capture->query.mode) {
		capture->query.mode = &mode_cpu;
		capture->query.duration_ns = DEFAULT_CAPTURE_SECONDS * NS_PER_SECOND;
	}

	const bool is_sound = capture_query_parse(&capture->query, text, allowed, &error) &&
			      (capture->query.pid || !capture->query.is_snapshot ||
			       fail(&error, "say whose threads: ?pid=PID, from /targets"));
	const int status =
		is_sound ? secrecy(capture, &error) ?: conflict(capture, &error) : HTTP_BADREQUEST;

	if (status) {
		server_reply_text(finish(capture), status, "%s", error->message);
		return;
	}
	hold(capture);
	capture->capture = capture_begin(
		daemon, &capture->query, NULL,
		&(struct capture_listener){ on_begun, on_profile, capture, on_snapshot });
}

void http_capture_answer_pprof(struct evhttp_request *request, void *context)
{
	answer(context, request, &(struct capture_query){ .format = format_by_name("pprof") },
	       (const char *const[]){ "seconds", "pid", "pod", NULL });
}

void http_capture_answer_profile(struct evhttp_request *request, void *context)
{
	answer(context, request,
	       &(struct capture_query){ .format = format_by_name("stackprof"),
					.interval = DEFAULT_INTERVAL_US,
					.min_interval = MIN_HTTP_INTERVAL_US },
	       (const char *const[]){ "duration", "mode", "interval", "pid", "format", "ignore_gc",
				      NULL });
}

void http_capture_answer_snapshot(struct evhttp_request *request, void *context)
{
	answer(context, request,
	       &(struct capture_query){ .mode = &mode_wall,
					.duration_ns = SNAPSHOT_DURATION_NS,
					.interval = G_USEC_PER_SEC / SNAPSHOT_RATE_HZ,
					.is_snapshot = true },
	       (const char *const[]){ "pid", "format", NULL });
}

void http_capture_answer_heap(struct evhttp_request *request, void *context)
{
	struct daemon *daemon = context;
	const char *text = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
	struct http_capture *capture = g_new(struct http_capture, 1);
	g_autoptr(GError) error = NULL;

	*capture = (struct http_capture){ .daemon = daemon,
					  .request = request,
					  .query.format = format_by_name("pprof") };
	if (!capture_query_parse(&capture->query, text,
				 (const char *const[]){ "pid", "format", NULL }, &error) ||
	    !capture->query.pid) {
		server_reply_text(finish(capture), HTTP_BADREQUEST, "%s",
				  error ? error->message
					: "say whose heap: ?pid=PID, from /targets");
	} else if (daemon->is_reading_heap ||
		   g_list_length(daemon->http_captures) >= MAX_HTTP_CAPTURES) {
		server_reply_text(finish(capture), HTTP_TOO_MANY_REQUESTS,
				  "another heap is being read, or too many captures run: try again "
				  "later");
	} else {
		hold(capture);
		capture->heap = heap_capture_begin(
			daemon, (pid_t)capture->query.pid,
			&(struct capture_listener){ on_begun, on_profile, capture, NULL });
	}
}

void http_captures_abort(struct daemon *daemon)
{
	while (daemon->http_captures) {
		struct http_capture *capture = daemon->http_captures->data;

		if (capture->stream)
			answer_stream_hang_up(capture->stream);
		else
			server_reply_text(finish(capture), HTTP_SERVUNAVAIL,
					  "the agent is stopping");
	}
}
