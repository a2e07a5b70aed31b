// GET /targets: each Ruby that was found, and why it is not profiled if it is not.
#include "agent/daemon/state.h"
#include "agent/format/json.h"

const char *target_state_name(enum target_state state)
{
	static const char *const names[TARGET_STATES] = { [TARGET_STARTING] = "starting",
							  [TARGET_REFUSED] = "refused",
							  [TARGET_EXCLUDED] = "excluded",
							  [TARGET_PROFILED] = "profiled" };

	return names[state];
}

static json_t *describe(struct daemon *daemon, const struct target *target)
{
	const struct ruby_version *version = &target->version;
	g_autofree char *ruby = version->major ? g_strdup_printf("%u.%u.%u", version->major,
								 version->minor, version->patch)
					       : NULL;
	g_autofree char *reason = target->obstacle ? g_utf8_make_valid(target->obstacle, -1) : NULL;
	g_autoptr(GArray) labels =
		target->labels ? labeler_complete(&daemon->labeler, LABELS_OF(target->labels))
			       : NULL;
	json_t *texts = json_object();

	for (guint i = 0; labels && i < labels->len; i++) {
		const struct profile_label *label = &g_array_index(labels, struct profile_label, i);

		json_object_set_new(texts, label->key, json_string(label->text));
	}
	return json_pack("{s:i, s:s?, s:s, s:s?, s:o}", "pid", target->pid, "ruby", ruby, "state",
			 target_state_name(target->state), "reason", reason, "labels", texts);
}

static int by_pid(const void *left, const void *right)
{
	return ((const struct target *)left)->pid - ((const struct target *)right)->pid;
}

void targets_page_answer(struct evhttp_request *request, void *context)
{
	struct daemon *daemon = context;
	json_auto_t *page = json_pack("{s:[]}", "targets");

	daemon_catch_up(daemon);

	g_autoptr(GList) targets =
		g_list_sort(targets_list(recording_targets(daemon->recording)), by_pid);

	for (const GList *at = targets; at; at = at->next)
		if (target_state_name(((const struct target *)at->data)->state))
			json_array_append_new(json_object_get(page, "targets"),
					      describe(daemon, at->data));

	g_autoptr(GBytes) body = json_render(page, JSON_STYLE_FOR_PEOPLE);

	server_reply_bytes(request, "application/json", body);
}
