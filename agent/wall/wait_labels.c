#include "agent/wall/wait_labels.h"

#include "agent/wall/wall_sink.h"

static const char *const reason_names[WAIT_REASONS] = {
	[REASON_UNKNOWN] = "other",   [REASON_NETWORK] = "network", [REASON_DISK] = "disk",
	[REASON_LOCK] = "lock",	      [REASON_QUEUE] = "queue",	    [REASON_SLEEP] = "sleep",
	[REASON_PROCESS] = "process", [REASON_OTHER] = "other",
};

// Ruby's own ways to wait, which all look alike to the kernel.
static const struct {
	enum wait_reason reason;
	const char *const *names;
} waiting_methods[] = {
	{ REASON_LOCK,
	  (const char *const[]){ "Thread::Mutex#lock", "Thread::Mutex#synchronize", "Monitor#enter",
				 "Monitor#synchronize", "Monitor#mon_enter",
				 "Monitor#mon_synchronize", NULL } },
	{ REASON_QUEUE,
	  (const char *const[]){ "Thread::Queue#pop", "Thread::SizedQueue#pop",
				 "Thread::SizedQueue#push", "Thread::ConditionVariable#wait",
				 "Ractor.receive", "Ractor#receive", "Ractor.receive_if",
				 "Ractor.yield", "Ractor.select", "Ractor#take",
				 "Ractor::Port#receive", NULL } },
	{ REASON_SLEEP, (const char *const[]){ "Kernel#sleep", "Kernel.sleep", "Thread.stop",
					       "Thread::Mutex#sleep", NULL } },
	{ REASON_PROCESS,
	  (const char *const[]){ "Thread#join", "Thread#value", "Kernel#system", "Kernel.system",
				 "Kernel#`", "Kernel.`", "Process.wait", "Process.wait2",
				 "Process.waitpid", "Process.waitpid2", "Process.waitall",
				 "Process::Status.wait", NULL } },
	// From 3.3 these wait for a thread that looks the name up, in 3.4 also through a pipe.
	{ REASON_NETWORK,
	  (const char *const[]){ "TCPSocket#initialize", "Addrinfo.getaddrinfo", "Addrinfo.tcp",
				 "Addrinfo.ip", "Addrinfo#getnameinfo", "Socket.getaddrinfo",
				 "Socket.getnameinfo", "IPSocket.getaddress", "UDPSocket#connect",
				 "UDPSocket#send", "UDPSocket#bind", "Addrinfo.udp",
				 "TCPServer#initialize", "Socket.sockaddr_in",
				 "block in Socket.tcp_with_fast_fallback", NULL } },
};

struct wait_labels {
	struct targets *targets;
	struct wait_causes *causes;
	GHashTable *reasons; // by a method's interned name
	char *wait_key;
	char *peer_key;
	char *since_key; // NULL unless it is wanted
	char *since;
	char *reason_names[WAIT_REASONS];
};

struct wait_labels *wait_labels_new(struct targets *targets, struct wait_causes *causes,
				    bool with_since)
{
	struct wait_labels *labels = g_new(struct wait_labels, 1);

	*labels = (struct wait_labels){
		.targets = targets,
		.causes = causes,
		.reasons =
			g_hash_table_new_full(NULL, NULL, (GDestroyNotify)interned_release, NULL),
		.wait_key = interned_new("wait"),
		.peer_key = interned_new("peer"),
		.since_key = with_since ? interned_new(WAIT_SINCE_KEY) : NULL,
	};
	for (int reason = 0; reason < WAIT_REASONS; reason++)
		labels->reason_names[reason] = interned_new(reason_names[reason]);
	for (size_t i = 0; i < G_N_ELEMENTS(waiting_methods); i++)
		for (const char *const *name = waiting_methods[i].names; *name; name++)
			g_hash_table_insert(labels->reasons, interned_new(*name),
					    GINT_TO_POINTER(waiting_methods[i].reason));
	return labels;
}

void wait_labels_free(struct wait_labels *labels)
{
	if (!labels)
		return;
	g_hash_table_unref(labels->reasons);
	interned_release(labels->wait_key);
	interned_release(labels->peer_key);
	g_clear_pointer(&labels->since_key, interned_release);
	g_clear_pointer(&labels->since, interned_release);
	for (int reason = 0; reason < WAIT_REASONS; reason++)
		interned_release(labels->reason_names[reason]);
	g_free(labels);
}

// `from_leaf` is 0 for the leaf.
static enum wait_reason reason_of_frame(const struct wait_labels *labels,
					const struct sample *sample, unsigned int from_leaf)
{
	const struct sample_event *event = &sample->event->sample;

	if (from_leaf >= event->depth || event->flags & (SAMPLE_UNREADABLE | SAMPLE_HALF_PUSHED))
		return REASON_UNKNOWN;

	const struct ruby_code *code = targets_name_frame(
		labels->targets, targets_of_sample(labels->targets, sample->event),
		&sample->frames[event->depth - 1 - from_leaf], event, &(enum loss){ 0 });

	return code ? GPOINTER_TO_INT(g_hash_table_lookup(labels->reasons, code->function.name))
		    : REASON_UNKNOWN;
}

static enum wait_reason reason_of(const struct wait_labels *labels, const struct sample *sample,
				  enum wait_reason of_kernel)
{
	if (of_kernel == REASON_NETWORK || of_kernel == REASON_DISK)
		return of_kernel;

	const struct sample_event *event = &sample->event->sample;

	// Ruby also takes a Mutex in `require`, and at the end of ConditionVariable#wait.
	if (event->locks.awaited_mutex)
		return REASON_LOCK;

	const unsigned int leaf =
		event->flags & SAMPLE_WAITING_FIBER ? event->details[BLOCKED_SCHEDULER_FRAMES] : 0;
	const enum wait_reason of_leaf = reason_of_frame(labels, sample, leaf);

	// ConditionVariable#wait calls Mutex#sleep.
	if (of_leaf == REASON_SLEEP && reason_of_frame(labels, sample, leaf + 1) == REASON_QUEUE)
		return REASON_QUEUE;
	// Socket.tcp calls IO.select.
	if (!of_leaf && of_kernel && reason_of_frame(labels, sample, leaf + 1) == REASON_NETWORK)
		return REASON_NETWORK;
	return of_leaf ? of_leaf : of_kernel;
}

bool wait_labels_of(struct wait_labels *labels, const struct sample *sample,
		    struct profile_label to[WAIT_LABELS])
{
	const __u64 *details = sample->event->sample.details;
	const uint64_t cause = details[BLOCKED_CAUSE];
	char *peer = cause_has_peer(cause) ? wait_causes_peer(labels->causes, cause) : NULL;

	to[0] = (struct profile_label){
		.key = labels->wait_key,
		.text = labels->reason_names[reason_of(labels, sample, cause_reason(cause))]
	};
	// The process chooses its peers, so uploads bound them as they do its labels.
	to[1] = (struct profile_label){ labels->peer_key, peer, LABEL_OF_APPLICATION };
	if (labels->since_key && details[BLOCKED_SINCE]) {
		g_autofree char *since = g_strdup_printf("%llu", details[BLOCKED_SINCE]);

		g_clear_pointer(&labels->since, interned_release);
		labels->since = interned_new(since);
		to[2] = (struct profile_label){ .key = labels->since_key, .text = labels->since };
	}
	return peer || !cause_has_peer(cause);
}
