#include "agent/base/text.h"

#include <stdbool.h>
#include <string.h>

static bool steers_terminal(gunichar character)
{
	const GUnicodeType type = g_unichar_type(character);

	return type == G_UNICODE_CONTROL || type == G_UNICODE_LINE_SEPARATOR ||
	       type == G_UNICODE_PARAGRAPH_SEPARATOR ||
	       (character >= 0x202a && character <= 0x202e) ||
	       (character >= 0x2066 && character <= 0x2069);
}

char *text_printable(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	GString *printable = g_string_sized_new(strlen(valid));

	for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
		const gunichar character = g_utf8_get_char(at);

		if (!steers_terminal(character))
			g_string_append_unichar(printable, character);
		else
			g_string_append_printf(printable, character < 0x80 ? "\\x%02x" : "\\u%04x",
					       character);
	}
	return g_string_free(printable, false);
}

char *text_printable_vprintf(const char *format, va_list arguments)
{
	g_autofree char *text = g_strdup_vprintf(format, arguments);

	return text_printable(text);
}
