#include "agent/serve/history_routes.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <sys/socket.h>

#include "agent/format/history_page.h"
#include "agent/serve/history_answer.h"

// With the captures, they are fewer than the server's connections, so a probe always gets in.
#define MAX_QUERIES 12

struct history_routes {
	struct server *server;
	_Atomic(struct history *) history;
	struct background *reading;
	struct background *writing;
	GList *queries;
};

struct query {
	struct history_routes *routes;
	struct evhttp_request *request; // NULL once it is answered, or its client has gone
	struct event *hangup; // while it is read
	struct answer_stream *stream; // after that
	bool is_being_read;

	// The worker's, while it is read.
	struct history_answer *answer;
	atomic_bool is_abandoned;
	int status;
	GError *error;
};

// Every connection sends the same copy.
static void answer_page(struct evhttp_request *request, void *context G_GNUC_UNUSED)
{
	static GBytes *page;
	static char *policy;
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

	if (!page) {
		page = history_page_render();
		policy = history_page_policy();
	}
	evhttp_add_header(headers, "Content-Security-Policy", policy);
	evhttp_add_header(headers, "Cross-Origin-Opener-Policy", "same-origin");
	evhttp_add_header(headers, "Referrer-Policy", "no-referrer");
	evhttp_add_header(headers, "Cache-Control", "no-cache");
	server_set_type(request, "text/html; charset=utf-8");
	if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
		evbuffer_add_reference(evhttp_request_get_output_buffer(request),
				       g_bytes_get_data(page, NULL), g_bytes_get_size(page), NULL,
				       NULL);
	evhttp_send_reply(request, HTTP_OK, NULL, NULL);
}

// The query lives on until the worker that reads for it has noticed.
static void drop(void *context)
{
	struct query *query = context;

	query->request = NULL;
	query->is_abandoned = true;
	g_clear_pointer(&query->hangup, event_free);
	g_clear_pointer(&query->stream, answer_stream_close);
	if (query->is_being_read)
		return;
	query->routes->queries = g_list_remove(query->routes->queries, query);
	history_answer_free(query->answer);
	g_clear_error(&query->error);
	g_free(query);
}

// Gives the request, for the last call that answers it.
static struct evhttp_request *finish(void *context)
{
	struct query *query = context;
	struct evhttp_request *request = query->request;

	connections_release(server_connections(query->routes->server), request);
	drop(query);
	return request;
}

// libevent does not watch a connection whose request waits for its answer.
static void on_client_readable(int fd, short what G_GNUC_UNUSED, void *query)
{
	if (recv(fd, &(char){ 0 }, 1, MSG_PEEK | MSG_DONTWAIT) <= 0)
		server_reply_text(finish(query), HTTP_BADREQUEST,
				  "the query ended as the client stopped sending: keep the "
				  "connection open until the answer");
}

static void read_history(void *data)
{
	struct query *query = data;

	if (!query->is_abandoned)
		query->status = history_answer_read(query->answer, query->routes->history,
						    &query->is_abandoned, &query->error);
}

static void send_answer(struct query *query)
{
	history_answer_add_headers(query->answer, query->request);

	const struct answer_body body = history_answer_body(g_steal_pointer(&query->answer));

	answer_stream_send(&query->stream, query->routes->writing, query->request, &body, finish,
			   query);
}

static void on_read(void *data)
{
	struct query *query = data;
	g_autoptr(GError) error = g_steal_pointer(&query->error);
	const int status = query->status;

	query->is_being_read = false;
	g_clear_pointer(&query->hangup, event_free);
	if (!query->request)
		drop(query);
	else if (error)
		server_reply_text(finish(query), status, "%s", error->message);
	else
		send_answer(query);
}

static void begin_query(struct history_routes *routes, struct evhttp_request *request,
			struct history_answer *answer)
{
	struct evhttp_connection *connection = evhttp_request_get_connection(request);
	struct query *query = g_new(struct query, 1);

	*query = (struct query){
		.routes = routes,
		.request = request,
		.hangup =
			event_new(evhttp_connection_get_base(connection),
				  bufferevent_getfd(evhttp_connection_get_bufferevent(connection)),
				  EV_READ, on_client_readable, query),
		.is_being_read = true,
		.answer = answer,
	};
	routes->queries = g_list_prepend(routes->queries, query);
	connections_hold(server_connections(routes->server),
			 &(struct held_request){ request, drop, query, true });
	event_add(query->hangup, NULL);
	background_run(routes->reading, read_history, on_read, query);
}

static void answer(struct history_routes *routes, struct evhttp_request *request,
		   enum history_route route)
{
	const char *text = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
	g_autoptr(GError) error = NULL;
	struct history_answer *parsed;

	if (!routes->history)
		server_reply_text(request, HTTP_SERVUNAVAIL, "the agent is starting: try again");
	else if (g_list_length(routes->queries) >= MAX_QUERIES)
		server_reply_text(request, HTTP_TOO_MANY_REQUESTS,
				  "%d queries are waiting or being sent: try again later",
				  MAX_QUERIES);
	else if (!(parsed = history_answer_parse(route, text, &error)))
		server_reply_text(request, HTTP_BADREQUEST, "%s", error->message);
	else
		begin_query(routes, request, parsed);
}

static void answer_profile(struct evhttp_request *request, void *routes)
{
	answer(routes, request, HISTORY_PROFILE);
}

static void answer_series(struct evhttp_request *request, void *routes)
{
	answer(routes, request, HISTORY_SERIES);
}

static void answer_requests(struct evhttp_request *request, void *routes)
{
	answer(routes, request, HISTORY_REQUESTS);
}

struct history_routes *history_routes_add(struct server *server, struct mailbox *mailbox)
{
	static const struct route list[] = {
		{ "/", answer_page, ROUTE_PUBLIC },
		{ "/history", answer_profile, ROUTE_SECRET },
		{ "/history/series", answer_series, ROUTE_SECRET },
		{ "/history/requests", answer_requests, ROUTE_SECRET },
		{ 0 },
	};
	struct history_routes *routes = g_new(struct history_routes, 1);

	*routes = (struct history_routes){ .server = server,
					   .reading = background_new(mailbox, 1),
					   .writing = background_new(mailbox, MAX_QUERIES) };
	server_add_routes(server, list, routes);
	return routes;
}

static void answer_no_folder(struct evhttp_request *request, void *context G_GNUC_UNUSED)
{
	server_reply_text(
		request, HTTP_NOTFOUND,
		"this agent only uploads, and keeps no history: look in the collector, or "
		"start the agent with --output-dir too");
}

void history_routes_add_without_folder(struct server *server)
{
	static const struct route list[] = {
		{ "/", answer_page, ROUTE_PUBLIC },
		{ "/history", answer_no_folder, ROUTE_PUBLIC },
		{ "/history/series", answer_no_folder, ROUTE_PUBLIC },
		{ "/history/requests", answer_no_folder, ROUTE_PUBLIC },
		{ 0 },
	};

	server_add_routes(server, list, NULL);
}

void history_routes_begin(struct history_routes *routes, struct history *history)
{
	routes->history = history;
}

void history_routes_abort(struct history_routes *routes)
{
	g_autoptr(GList) queries = routes ? g_list_copy(routes->queries) : NULL;

	for (const GList *at = queries; at; at = at->next) {
		struct query *query = at->data;

		if (query->stream)
			answer_stream_hang_up(query->stream);
		else if (query->request)
			server_reply_text(finish(query), HTTP_SERVUNAVAIL,
					  "the server is stopping");
	}
}

bool history_routes_are_idle(const struct history_routes *routes)
{
	return !routes ||
	       (!background_pending(routes->reading) && !background_pending(routes->writing));
}

void history_routes_free(struct history_routes *routes)
{
	if (!routes)
		return;
	background_free(routes->reading);
	background_free(routes->writing);
	g_free(routes);
}
