#include "agent/daemon/profile_stream.h"

#include "agent/format/snapshot.h"

#define SNAPSHOT_BYTES_PER_FRAME 768 // as a JSON object, and as text

struct writing {
	const struct format *format;
	struct profile *profile;
	struct memory_lease lease;

	// In place of `format`, for a snapshot.
	GHashTable *processes;
	int64_t end_ns;
	bool is_json;
};

static void write_profile(FILE *out, const void *data)
{
	const struct writing *writing = data;

	writing->format->write(writing->profile, out);
}

static void writing_free(void *data)
{
	g_autofree struct writing *writing = data;

	profile_free(writing->profile);
	g_clear_pointer(&writing->processes, g_hash_table_unref);
	memory_lease_set(&writing->lease, 0);
}

struct answer_body profile_stream_body(const struct format *format, struct profile *profile)
{
	struct writing *writing = g_new(struct writing, 1);

	*writing = (struct writing){ .format = format,
				     .profile = profile,
				     .lease.use = MEMORY_CAPTURES };
	memory_lease_set(&writing->lease, format_writing_bytes(profile_bytes(profile)));
	return (struct answer_body){ format->content_type, write_profile, writing_free, writing };
}

static void write_snapshot(FILE *out, const void *data)
{
	const struct writing *writing = data;
	json_auto_t *snapshot = snapshot_new(writing->profile, writing->processes, writing->end_ns);

	(writing->is_json ? snapshot_write_json : snapshot_write_text)(out, snapshot);
}

// Equal stacks share their frames.
static size_t count_frames(const struct profile *profile)
{
	g_autofree bool *is_counted = g_new0(bool, profile->nodes->len);
	size_t frames = 0;

	for (uint32_t i = 0; i < profile->samples->len; i++) {
		const uint32_t stack = profile_sample(profile, i)->stack;

		for (uint32_t at = stack; !is_counted[stack] && at != PROFILE_ROOT;
		     at = profile_node(profile, at)->parent)
			frames++;
		is_counted[stack] = true;
	}
	return frames;
}

bool profile_stream_snapshot_body(struct answer_body *body, struct profile *profile,
				  GHashTable *processes, int64_t end_ns, bool is_json)
{
	struct writing *writing = g_new(struct writing, 1);

	*writing = (struct writing){ .profile = profile,
				     .lease.use = MEMORY_CAPTURES,
				     .processes = processes,
				     .end_ns = end_ns,
				     .is_json = is_json };
	*body = (struct answer_body){ is_json ? "application/json" : "text/plain; charset=utf-8",
				      write_snapshot, writing_free, writing };
	if (memory_lease_try(&writing->lease, count_frames(profile) * SNAPSHOT_BYTES_PER_FRAME,
			     MEMORY_FOR_STACKS))
		return true;
	memory_budget_count_shed(SHED_CAPTURE);
	writing_free(writing);
	return false;
}
