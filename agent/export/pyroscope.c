// Pyroscope's push route. Unlike /ingest, its statuses tell an outage from a bad profile.
#include "agent/export/protocol.h"
#include "agent/export/wire_labels.h"
#include "proto/pyroscope.pb-c.h"

static GBytes *encode(const Spool__Piece *piece)
{
	g_autoptr(GPtrArray) labels = wire_labels_for_prometheus(piece);
	g_autofree char *id = protocol_piece_uuid(piece);
	Pyroscope__Request request = PYROSCOPE__REQUEST__INIT;
	Pyroscope__Series series = PYROSCOPE__SERIES__INIT;
	Pyroscope__Sample sample = PYROSCOPE__SAMPLE__INIT;

	// A window stands alone: the server must not subtract the one before it.
	wire_labels_add(labels, "__delta__", "false");

	sample.pprof = piece->pprof;
	sample.id = id;
	series.n_labels = labels->len;
	series.labels = (Spool__Label **)labels->pdata;
	series.n_samples = 1;
	series.samples = (Pyroscope__Sample *[]){ &sample };
	request.n_series = 1;
	request.series = (Pyroscope__Series *[]){ &series };
	return protocol_pack(&request.base);
}

const struct protocol protocol_pyroscope = {
	.name = "pyroscope",
	.route = "/push.v1.PusherService/Push",
	.headers = { "Content-Type: application/proto" },
	.limits = PYROSCOPE_LIMITS,
	.sample_labels = KEEPS_TRACE_IDS,
	.piece_gap_ns = PYROSCOPE_PIECE_GAP_NS,
	.encode = encode,
};
