#include "agent/daemon/request_fetch.h"

#include "agent/format/format.h"
#include "agent/http/server.h"

struct request_fetch {
	struct local_peer *_Atomic peer; // NULL once it has gone; the worker only tests that
	const struct format *format;
	struct profile *profile;
	FILE *out;
};

// It fails past the limit, so that the format gives up.
static ssize_t count_bytes(void *size, const char *bytes G_GNUC_UNUSED, size_t count)
{
	*(uint64_t *)size += count;
	return *(uint64_t *)size >> 20 < MAX_FETCHED_MEGABYTES ? (ssize_t)count : 0;
}

// The size comes first in a reply, so the profile is written twice, and never held whole.
static void write_profile(const struct request_fetch *fetch)
{
	uint64_t size = 0;
	FILE *counter = fopencookie(&size, "w", (cookie_io_functions_t){ .write = count_bytes });

	fetch->format->write(fetch->profile, counter);
	fclose(counter);

	g_autofree char *refusal = g_strdup_printf(
		"as %s this profile is over the limit of %d MB: ask for pprof (.pb.gz) or html "
		"(.html), or for a longer interval",
		fetch->format->name, MAX_FETCHED_MEGABYTES);
	const bool fits = size >> 20 < MAX_FETCHED_MEGABYTES;
	g_autofree char *head = fits ? local_reply_head(HTTP_OK, size, fetch->format->content_type)
				     : local_reply_of_text(HTTP_NOT_ACCEPTABLE, refusal);

	fputs(head, fetch->out);
	if (fits)
		fetch->format->write(fetch->profile, fetch->out);
}

static void write_reply(void *data)
{
	struct request_fetch *fetch = data;
	struct memory_lease lease = { .use = MEMORY_CAPTURES };

	if (fetch->peer &&
	    memory_lease_try(&lease, format_writing_bytes(profile_bytes(fetch->profile)),
			     MEMORY_FOR_STACKS)) {
		write_profile(fetch);
	} else if (fetch->peer) {
		g_autofree char *reply = local_reply_of_text(HTTP_SERVUNAVAIL, NO_ROOM_FOR_CAPTURE);

		memory_budget_count_shed(SHED_CAPTURE);
		fputs(reply, fetch->out);
	}
	fclose(fetch->out);
	profile_free(fetch->profile);
	memory_lease_set(&lease, 0);
}

static void on_written(void *data)
{
	g_autofree struct request_fetch *fetch = data;

	if (fetch->peer)
		local_peer_close(fetch->peer);
}

struct request_fetch *request_fetch_begin(struct background *workers, struct local_peer *peer,
					  const struct format *format, struct profile *profile)
{
	FILE *out = local_peer_hand_over(peer);

	if (!out) {
		profile_free(profile);
		return NULL;
	}

	struct request_fetch *fetch = g_new(struct request_fetch, 1);

	*fetch = (struct request_fetch){ peer, format, profile, out };
	background_run(workers, write_reply, on_written, fetch);
	return fetch;
}

void request_fetch_abandon(struct request_fetch *fetch)
{
	fetch->peer = NULL;
}
