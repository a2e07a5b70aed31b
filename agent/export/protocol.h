// The upload protocols. A new one is one file, and one row in protocol.c.
#pragma once

#include "agent/export/options.h"
#include "agent/export/spool_file.h"

// Pyroscope's defaults. The bytes are half of its burst, above which a request never gets through.
#define PYROSCOPE_LIMITS                                                                           \
	{                                                                                          \
		.samples = 16000, .depth = 1000, .bytes = 1 << 20                                  \
	}
// Of a series' profiles with one start, Pyroscope keeps the first. Its older storage compares in
// ms.
#define PYROSCOPE_PIECE_GAP_NS NS_PER_MS
// For Parca's 64 MiB, which must arrive within 5 s.
#define ROOMY_LIMITS                                                                               \
	{                                                                                          \
		.samples = UINT32_MAX, .depth = UINT32_MAX, .bytes = 16 << 20                      \
	}

// What may stay on each sample without becoming a series.
enum sample_labels {
	KEEPS_NO_LABELS,
	KEEPS_TRACE_IDS,
	KEEPS_APPLICATION_LABELS,
};

struct protocol {
	const char *name;
	const char *route; // NULL to take the URL as it is
	const char *headers[3];
	struct export_limits limits;
	enum sample_labels sample_labels;
	int64_t piece_gap_ns; // between the starts of one series' pieces
	bool sums_what_has_duration; // so a snapshot must have none

	// The request's body, or NULL if the piece is damaged. It runs on the sender's thread.
	GBytes *(*encode)(const Spool__Piece *piece);

	// Optional: the reason, if a response with a good status refuses the piece all the same.
	char *(*find_refusal)(const GString *response);
};

extern const struct protocol protocol_pyroscope, protocol_parca, protocol_otlp, protocol_http;

// Letter case does not matter. NULL if there is none such.
const struct protocol *protocol_by_name(const char *name);

// Such as "pyroscope, parca".
char *protocol_list(void);

// For the protocols' own use.
GBytes *protocol_pack(const ProtobufCMessage *message);
GBytes *protocol_pack_gzipped(const ProtobufCMessage *message);
char *protocol_piece_uuid(const Spool__Piece *piece);
