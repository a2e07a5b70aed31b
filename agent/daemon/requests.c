#include "agent/daemon/requests.h"

#include <sys/random.h>

#include "agent/base/clock.h"
#include "agent/daemon/allowance.h"
#include "agent/daemon/local_socket.h"
#include "agent/daemon/message.h"
#include "agent/daemon/shelf.h"
#include "agent/daemon/state.h"

#define MAX_PROFILED_SECONDS 60
#define MAX_REQUEST_SECONDS 600

static const struct rate starts_of_process = { 30, NS_PER_SECOND };
static const struct rate starts_of_all = { 100, NS_PER_SECOND / 10 };
static const struct rate fetches_of_all = { 200, NS_PER_SECOND / 20 };

struct requests {
	struct daemon *daemon;
	struct local_socket *socket;
	struct shelf *shelf;
	GHashTable *starts_by_pid; // these three are allowances
	int64_t starts;
	int64_t fetches;
	struct request_stats stats;
};

// A peer's state, from `start` on.
struct request {
	char id[REQUEST_ID_LENGTH + 1];
	struct request_mark mark;
	struct recording_capture *capture; // NULL once it has ended
	bool is_kept;
};

static bool is_profiled(const struct daemon *daemon, pid_t pid)
{
	g_autoptr(GList) targets = targets_list(recording_targets(daemon->recording));

	for (const GList *at = targets; at; at = at->next) {
		const struct target *target = at->data;

		if (target->pid == pid && target->state == TARGET_PROFILED)
			return true;
	}
	return false;
}

static bool may_start(struct requests *requests, pid_t pid)
{
	const int64_t now_ns = monotonic_ns();
	const int64_t *known = g_hash_table_lookup(requests->starts_by_pid, GINT_TO_POINTER(pid));
	int64_t own = known ? *known : 0;

	if (!allowance_is_left(own, &starts_of_process, now_ns) ||
	    !allowance_is_left(requests->starts, &starts_of_all, now_ns))
		return false;
	allowance_use(&own, &starts_of_process, now_ns);
	allowance_use(&requests->starts, &starts_of_all, now_ns);
	g_hash_table_insert(requests->starts_by_pid, GINT_TO_POINTER(pid),
			    g_memdup2(&own, sizeof(own)));
	return true;
}

static bool make_id(char id[REQUEST_ID_LENGTH + 1], GError **error)
{
	uint8_t random[REQUEST_ID_LENGTH];

	if (getentropy(random, sizeof(random)) != 0)
		return fail(error, "the kernel gives no random bytes: let seccomp allow getrandom");
	for (int i = 0; i < REQUEST_ID_LENGTH; i++)
		id[i] = "0123456789abcdef"[random[i] % 16];
	return true;
}

static void refuse(struct requests *requests, struct local_peer *peer, int status, const char *why)
{
	requests->stats.refused++;
	local_peer_reply_text(peer, status, why);
}

static void start(struct requests *requests, struct local_peer *peer,
		  const struct capture_query *query)
{
	g_autofree struct request *request = g_new0(struct request, 1);
	struct source_options options = query_to_source(query);
	g_autoptr(GError) error = NULL;

	request->mark.id = request->id;
	options.only_pid = peer->credentials.pid;
	options.collector.request = &request->mark;
	options.collector.timeline = true; // any format may be fetched
	daemon_catch_up(requests->daemon);
	if (!is_profiled(requests->daemon, options.only_pid)) {
		refuse(requests, peer, HTTP_NOTFOUND,
		       "the agent does not profile this process: its /targets says why");
	} else if (!may_start(requests, options.only_pid)) {
		refuse(requests, peer, HTTP_TOO_MANY_REQUESTS,
		       "too many requests are being profiled: try again in a few seconds");
	} else if (!make_id(request->id, &error) ||
		   !(request->capture = daemon_begin_capture(requests->daemon, options, &error))) {
		refuse(requests, peer, HTTP_INTERNAL, error->message);
	} else {
		g_autofree char *name =
			g_strconcat(request->id, query->format->extensions[0], NULL);

		peer->state = g_steal_pointer(&request);
		local_peer_reply_text(peer, HTTP_OK, name);
		local_peer_wait(peer, MAX_PROFILED_SECONDS);
	}
}

static void keep(struct requests *requests, const struct local_peer *peer)
{
	struct daemon *daemon = requests->daemon;
	struct request *request = peer->state;
	g_autoptr(profile_t) profile =
		recording_end_capture(daemon->recording, g_steal_pointer(&request->capture));

	request->is_kept = shelf_add(requests->shelf, request->id, peer->credentials.uid,
				     profile_relabel(profile, labeler_complete, &daemon->labeler));
	requests->stats.profiled++;
}

static void stop(struct requests *requests, struct local_peer *peer)
{
	const struct request *request = peer->state;

	if (request->capture)
		keep(requests, peer);
	if (!request->is_kept)
		refuse(requests, peer, HTTP_ENTITYTOOLARGE,
		       "the profile is too large to keep beside other users': ask for a longer "
		       "interval");
	else if (request->mark.may_be_lost)
		local_peer_reply_text(
			peer, HTTP_OK,
			"samples may be missing, as some of this process lost their outer labels: "
			"keep within 64 nested blocks, 16 labels a block and 8 KB of labels");
	else
		local_peer_reply_text(peer, HTTP_OK, "");
}

static void fetch(struct requests *requests, struct local_peer *peer, const struct message *message)
{
	const struct profile *profile =
		shelf_find(requests->shelf, message->id, peer->credentials.uid);
	const struct format *format = message->query.format;

	if (!profile) {
		local_peer_reply_text(peer, HTTP_NOTFOUND,
				      "this agent has no such profile: it has expired, or was made "
				      "on another machine");
	} else if (!allowance_is_left(requests->fetches, &fetches_of_all, monotonic_ns())) {
		refuse(requests, peer, HTTP_TOO_MANY_REQUESTS,
		       "too many profiles are being fetched: try again in a few seconds");
	} else {
		g_autoptr(GError) error = NULL;
		g_autoptr(GBytes) body = query_render(&message->query, profile, &error);

		allowance_use(&requests->fetches, &fetches_of_all, monotonic_ns());
		if (body)
			local_peer_reply(peer, HTTP_OK, format->content_type, body);
		else
			refuse(requests, peer, HTTP_NOT_ACCEPTABLE, error->message);
	}
}

static void on_line(void *context, struct local_peer *peer, const char *line, size_t length)
{
	struct requests *requests = context;
	g_autoptr(GError) error = NULL;
	struct message message;

	if (!message_parse(&message, line, length, &error)) {
		refuse(requests, peer, HTTP_BADREQUEST, error->message);
	} else if (message.verb == VERB_START && !peer->state) {
		start(requests, peer, &message.query);
	} else if (message.verb == VERB_FETCH && !peer->state) {
		fetch(requests, peer, &message);
	} else if (message.verb == VERB_STOP && peer->state) {
		stop(requests, peer);
	} else {
		refuse(requests, peer, HTTP_BADREQUEST,
		       "stop follows start, and nothing else does");
	}
}

// A long request still gets its links, to the profile of its beginning.
static void on_silence(void *context, struct local_peer *peer)
{
	const struct request *request = peer->state;

	if (request && request->capture) {
		keep(context, peer);
		local_peer_wait(peer, MAX_REQUEST_SECONDS - MAX_PROFILED_SECONDS);
	}
}

static void on_close(void *context, struct local_peer *peer)
{
	const struct requests *requests = context;
	g_autofree struct request *request = peer->state;

	if (request && request->capture)
		profile_free(recording_end_capture(requests->daemon->recording, request->capture));
}

struct requests *requests_open(struct daemon *daemon, const char *path, GError **error)
{
	g_autofree struct requests *requests = g_new0(struct requests, 1);
	const struct local_handler handler = { on_line, on_silence, on_close, requests };

	requests->socket = local_socket_open(daemon->events, path, &handler, error);
	if (!requests->socket)
		return NULL;
	requests->daemon = daemon;
	requests->shelf = shelf_new();
	requests->starts_by_pid = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return g_steal_pointer(&requests);
}

void requests_close(struct requests *requests)
{
	if (!requests)
		return;
	local_socket_close(requests->socket);
	shelf_free(requests->shelf);
	g_hash_table_unref(requests->starts_by_pid);
	g_free(requests);
}

static gboolean has_recovered(void *pid G_GNUC_UNUSED, void *recovered_ns, void *now_ns)
{
	return *(int64_t *)recovered_ns < *(int64_t *)now_ns;
}

void requests_tidy(struct requests *requests)
{
	shelf_expire(requests->shelf);
	g_hash_table_foreach_remove(requests->starts_by_pid, has_recovered,
				    &(int64_t){ monotonic_ns() });
}

struct request_stats requests_stats(const struct requests *requests)
{
	return requests->stats;
}
