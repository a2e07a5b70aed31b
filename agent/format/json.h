// What the JSON formats share.
#pragma once

#include <glib.h>
#include <jansson.h>

#include "agent/base/clock.h"

// Fifteen digits hold a year in microseconds, and show no binary rounding.
#define JSON_STYLE (JSON_COMPACT | JSON_REAL_PRECISION(15))
#define JSON_STYLE_FOR_PEOPLE JSON_INDENT(2)

// To the millisecond.
static inline json_t *json_seconds(int64_t ns)
{
	const int64_t ms = ns / NS_PER_MS;

	return ms % 1000 ? json_real((double)ms / 1000) : json_integer(ms / 1000);
}

static inline int json_append_to_text(const char *part, size_t size, void *text)
{
	g_string_append_len(text, part, (gssize)size);
	return 0;
}

static inline GBytes *json_render(const json_t *document, size_t style)
{
	GString *text = g_string_new(NULL);

	json_dump_callback(document, json_append_to_text, text, style);
	return g_string_free_to_bytes(g_string_append_c(text, '\n'));
}
