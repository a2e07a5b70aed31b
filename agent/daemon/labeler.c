#include "agent/daemon/labeler.h"

#include <string.h>

#include "agent/daemon/cgroup_scope.h"
#include "agent/process/cgroup.h"
#include "agent/process/proc.h"
#include "agent/process/service_name.h"

// Only leads to the pod, and is not kept.
#define POD_UID_KEY "rbloupe pod uid"

static struct container_ids ids_in(const struct profile_label *labels, size_t count)
{
	const char *container = labels_text(labels, count, "container_id");
	const char *pod = labels_text(labels, count, POD_UID_KEY);
	struct container_ids ids = { 0 };

	g_strlcpy(ids.container, container ? container : "", sizeof(ids.container));
	g_strlcpy(ids.pod_uid, pod ? pod : "", sizeof(ids.pod_uid));
	return ids;
}

static bool has_opted_out(const struct labeler *labeler, const struct container_ids *ids)
{
	struct pod_labels pod = { 0 };
	const bool opted_out =
		labeler->pods && pods_find(labeler->pods, ids, &pod) && pod.opted_out;

	pod_labels_clear(&pod);
	return opted_out;
}

const char *labeler_admit(void *context, pid_t pid, GArray **labels)
{
	const struct labeler *labeler = context;
	g_autofree char *cgroups = proc_read(pid, "cgroup");
	struct container_ids ids;

	// Its last samples may still be on their way, and it stays what it was.
	if (!cgroups || !proc_is_running(pid))
		return *labels ? NULL : "it has ended";
	if (labeler->cgroup && !cgroup_scope_holds(labeler->cgroup, cgroups))
		return "it is outside --cgroup";

	cgroup_parse_container(cgroups, &ids);

	// Anew each time: a server that is booting has yet to change its folder and its title.
	g_autofree char *service = service_name_guess(pid, *ids.container ? NULL : cgroups);

	g_clear_pointer(labels, g_array_unref);
	*labels = labels_new();
	labels_offer(*labels, "service_name", service);
	labels_offer(*labels, "container_id", ids.container);
	labels_offer(*labels, POD_UID_KEY, ids.pod_uid);
	return has_opted_out(labeler, &ids) ? "its pod has opted out" : NULL;
}

GArray *labeler_complete(void *context, const struct profile_label *labels, size_t count)
{
	const struct labeler *labeler = context;
	const struct container_ids ids = ids_in(labels, count);
	struct pod_labels pod = { 0 };
	GArray *complete = NULL;

	if (labeler->pods)
		pods_find(labeler->pods, &ids, &pod);
	if (!pod.opted_out) {
		complete = labels_new();
		labels_offer_all(complete, LABELS_OF(labeler->overrides));
		labels_offer(complete, "service_name", pod.service_name);
		labels_offer(complete, "version", pod.version);
		labels_offer(complete, "namespace", pod.namespace);
		labels_offer(complete, "workload", pod.workload);
		labels_offer(complete, "pod", pod.pod);
		labels_offer(complete, "container", pod.container);
		labels_offer(complete, "node", pod.node);
		labels_offer(complete, "host", labeler->host);
		for (size_t i = 0; i < count; i++)
			if (strcmp(labels[i].key, POD_UID_KEY) != 0)
				labels_offer_all(complete, &labels[i], 1);
	}
	pod_labels_clear(&pod);
	return complete;
}
