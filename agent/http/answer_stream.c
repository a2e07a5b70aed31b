#include "agent/http/answer_stream.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <unistd.h>

#define CHUNK_BYTES 65536
#define MAX_SENDING_SECONDS 300

struct answer_stream {
	struct evhttp_request *request;
	struct event *readable; // of the pipe
	struct event *deadline;
	struct evhttp_request *(*finish)(void *context);
	void *context;
};

// The worker's half, which may outlive the other.
struct writing {
	struct answer_body body;
	FILE *pipe;
};

static void write_body(void *data)
{
	struct writing *writing = data;

	writing->body.write(writing->pipe, writing->body.data);
	writing->body.free(writing->body.data);
	fclose(writing->pipe);
}

static void on_chunk_sent(struct evhttp_connection *connection G_GNUC_UNUSED, void *stream)
{
	event_add(((struct answer_stream *)stream)->readable, NULL);
}

// While libevent listens for a hang-up, its timeout for reading would end a long answer.
static void stop_reading(struct evhttp_request *request)
{
	bufferevent_disable(
		evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)), EV_READ);
}

static void on_readable(int fd, short what G_GNUC_UNUSED, void *context)
{
	struct answer_stream *stream = context;
	char bytes[CHUNK_BYTES];
	const ssize_t size = read(fd, bytes, sizeof(bytes));

	if (size <= 0) {
		evhttp_send_reply_end(stream->finish(stream->context));
		return;
	}

	struct evbuffer *chunk = evbuffer_new();

	evbuffer_add(chunk, bytes, size);
	evhttp_send_reply_chunk_with_cb(stream->request, chunk, on_chunk_sent, stream);
	evbuffer_free(chunk);
	stop_reading(stream->request);
}

void answer_stream_hang_up(struct answer_stream *stream)
{
	evhttp_connection_free(evhttp_request_get_connection(stream->request));
}

static void on_deadline(int fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *stream)
{
	answer_stream_hang_up(stream);
}

void answer_stream_send(struct answer_stream **opened, struct background *writers,
			struct evhttp_request *request, const struct answer_body *body,
			struct evhttp_request *(*finish)(void *context), void *context)
{
	int ends[2];

	if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD) {
		body->free(body->data);
		server_reply(finish(context), HTTP_OK, body->type, "", 0);
		return;
	}
	if (pipe2(ends, O_CLOEXEC) != 0) {
		const char *reason = g_strerror(errno);

		body->free(body->data);
		server_reply_text(finish(context), HTTP_INTERNAL,
				  "cannot open a pipe: %s; raise `ulimit -n`", reason);
		return;
	}

	struct event_base *events =
		evhttp_connection_get_base(evhttp_request_get_connection(request));
	struct answer_stream *stream = *opened = g_new(struct answer_stream, 1);
	struct writing *writing = g_new(struct writing, 1);
	struct evkeyvalq *asked = evhttp_request_get_input_headers(request);
	const char *connection = evhttp_find_header(asked, "Connection");

	*stream =
		(struct answer_stream){ request,
					event_new(events, ends[0], EV_READ, on_readable, stream),
					evtimer_new(events, on_deadline, stream), finish, context };
	*writing = (struct writing){ *body, fdopen(ends[1], "w") };
	// HTTP/1.0 has no chunks, so only a closed connection can end the answer. Asked to keep it
	// alive, libevent would announce an empty one.
	if (connection && g_ascii_strcasecmp(connection, "close") != 0)
		evhttp_remove_header(asked, "Connection");
	server_set_type(request, body->type);
	evhttp_send_reply_start(request, HTTP_OK, NULL);
	stop_reading(request);
	event_add(stream->readable, NULL);
	event_add(stream->deadline, &(struct timeval){ .tv_sec = MAX_SENDING_SECONDS });
	background_run(writers, write_body, g_free, writing);
}

void answer_stream_close(struct answer_stream *stream)
{
	const int fd = event_get_fd(stream->readable);

	event_free(stream->readable);
	event_free(stream->deadline);
	close(fd);
	g_free(stream);
}
