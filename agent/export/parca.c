// Parca's WriteRaw, through its JSON gateway, where the HTTP status is the verdict.
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "agent/export/protocol.h"
#include "agent/export/wire_labels.h"

static GBytes *encode(const Spool__Piece *piece)
{
	g_autoptr(GPtrArray) labels = wire_labels_for_prometheus(piece);
	g_autofree char *pprof = g_base64_encode(piece->pprof.data, piece->pprof.len);
	json_t *pairs = json_array();

	for (guint i = 0; i < labels->len; i++) {
		const Spool__Label *label = labels->pdata[i];

		json_array_append_new(
			pairs, json_pack("{s:s, s:s}", "name", label->name, "value", label->value));
	}

	json_auto_t *request = json_pack("{s:[{s:{s:o}, s:[{s:s}]}]}", "series", "labels", "labels",
					 pairs, "samples", "rawProfile", pprof);
	char *text = json_dumps(request, JSON_COMPACT);

	return text ? g_bytes_new_with_free_func(text, strlen(text), free, text) : NULL;
}

const struct protocol protocol_parca = {
	.name = "parca",
	.route = "/api/profiles/writeraw",
	.headers = { "Content-Type: application/json" },
	.limits = ROOMY_LIMITS,
	.sums_what_has_duration = true,
	.encode = encode,
};
