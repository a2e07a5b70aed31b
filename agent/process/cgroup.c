#include "agent/process/cgroup.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define HEX "0123456789abcdef"
#define CONTAINER_ID_LENGTH 64
#define UUID_LENGTH 36

// The folders of a line such as "4:memory:/a/b". A colon separates too: containerd without
// systemd's driver, under a kubelet with it, makes one folder of "SLICE:cri-containerd:ID".
static char **folders_of(const char *line)
{
	const char *path = strstr(line, ":/");

	return g_strsplit_set(path ? path + 2 : "", "/:", -1);
}

static size_t length_without(const char *name, const char *suffix)
{
	return strlen(name) - (g_str_has_suffix(name, suffix) ? strlen(suffix) : 0);
}

// "ID", "RUNTIME-ID" or "RUNTIME-ID.scope". conmon runs beside the container that it is named for.
static const char *find_container_id(const char *folder)
{
	const char *dash = strrchr(folder, '-');
	const char *id = dash ? dash + 1 : folder;

	if (length_without(id, ".scope") != CONTAINER_ID_LENGTH || strstr(folder, "conmon-"))
		return NULL;
	return strspn(id, HEX) == CONTAINER_ID_LENGTH ? id : NULL;
}

// "podUID", or "kubepods-CLASS-podUID.slice" with underscores for the UID's dashes.
static char *pod_uid_of(const char *folder)
{
	const char *dash = g_str_has_suffix(folder, ".slice") ? strrchr(folder, '-') : NULL;
	const char *name = dash ? dash + 1 : folder;

	if (!g_str_has_prefix(name, "pod"))
		return NULL;

	const char *uid = name + strlen("pod");
	const size_t length = length_without(uid, ".slice");

	if ((length == UUID_LENGTH && strspn(uid, HEX "-_") == length) ||
	    (length == STATIC_POD_UID_LENGTH && strspn(uid, HEX) == length))
		return g_strdelimit(g_strndup(uid, length), "_", '-');
	return NULL;
}

static struct container_ids ids_of(const char *line)
{
	g_auto(GStrv) folders = folders_of(line);
	struct container_ids ids = { 0 };

	for (char **folder = folders; *folder; folder++) {
		g_autofree char *uid = pod_uid_of(*folder);
		const char *id = find_container_id(*folder);

		if (uid) {
			ids = (struct container_ids){ 0 };
			g_strlcpy(ids.pod_uid, uid, sizeof(ids.pod_uid));
		} else if (id && !(*ids.pod_uid && *ids.container)) {
			g_strlcpy(ids.container, id, sizeof(ids.container));
		}
	}
	return ids;
}

static int detail_of(const struct container_ids *ids)
{
	return (*ids->pod_uid ? 2 : 0) + (*ids->container ? 1 : 0);
}

void cgroup_parse_container(const char *text, struct container_ids *ids)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

	// In a hierarchy that the runtime does not manage, the process stays further out.
	*ids = (struct container_ids){ 0 };
	for (char **line = lines; *line; line++) {
		const struct container_ids found = ids_of(*line);

		if (detail_of(&found) > detail_of(ids))
			*ids = found;
	}
}

static char *service_of(const char *line)
{
	g_auto(GStrv) folders = folders_of(line);

	for (guint i = g_strv_length(folders); i-- > 0;) {
		// systemd puts an underscore before a name that could clash with the kernel's
		// files.
		const char *name = folders[i] + (folders[i][0] == '_');

		// A service above a slice only manages it, as user@1000.service does.
		if (g_str_has_suffix(name, ".slice") || g_str_has_prefix(name, "user@"))
			break;
		if (g_str_has_suffix(name, ".service") && *name != '.')
			return g_strndup(name, length_without(name, ".service"));
	}
	return NULL;
}

char *cgroup_parse_systemd_service(const char *text)
{
	g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
	const char *unified = "";

	for (char **line = lines; *line; line++) {
		if (strstr(*line, ":name=systemd:"))
			return service_of(*line);
		if (g_str_has_prefix(*line, "0::"))
			unified = *line;
	}
	return service_of(unified);
}
