// Sends the body of an HTTP answer as a worker writes it. The worker writes into a pipe, which is
// read no faster than the client takes it, so only a few kilobytes of the body exist at a time.
#pragma once

#include <stdio.h>

#include "agent/base/background.h"
#include "agent/http/server.h"

struct answer_stream;

struct answer_body {
	const char *type;
	void (*write)(FILE *out, const void *data); // on the worker
	GDestroyNotify free; // on any thread, and before the client has the answer's end
	void *data;
};

// Answers `request` with `body`, and owns its data. `finish` is called once, for the last call that
// answers the request. It gives the request, and must first close `*opened` if that is set: at once
// for a HEAD or an error, and otherwise after the last byte. The connection of a client that has
// not taken all within five minutes is closed.
void answer_stream_send(struct answer_stream **opened, struct background *writers,
			struct evhttp_request *request, const struct answer_body *body,
			struct evhttp_request *(*finish)(void *context), void *context);

// Call it before `finish` only if the request's connection is closing. The worker then gives up.
void answer_stream_close(struct answer_stream *stream);

// Closes the connection. Without its last chunk, the client can tell that the answer is not whole.
void answer_stream_hang_up(struct answer_stream *stream);
