// Converts Ruby's other encodings to UTF-8 in the static binary, which cannot load iconv's modules.
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct __attribute__((packed)) character {
	uint32_t bytes; // the first is the most significant
	uint16_t code_point;
};

// A run of characters[], sorted by bytes.
struct charset {
	char name[32];
	uint32_t first, count;
};

#include "charsets.inc"

static int compare(const void *bytes, const void *character)
{
	const uint32_t left = *(const uint32_t *)bytes;
	const uint32_t right = ((const struct character *)character)->bytes;

	return (left > right) - (left < right);
}

static char *convert(const struct charset *charset, const char *text, size_t size, gsize *written)
{
	GString *converted = g_string_new(NULL);
	uint32_t pending = 0;

	for (size_t i = 0; i < size && pending >> 24 == 0; i++) {
		pending = pending << 8 | (uint8_t)text[i];

		const struct character *found = bsearch(&pending, characters + charset->first,
							charset->count, sizeof(*found), compare);

		if (found || pending < 0x80) {
			g_string_append_unichar(converted, found ? found->code_point : pending);
			pending = 0;
		}
	}
	*written = converted->len;
	return g_string_free(converted, pending != 0);
}

// NOLINTBEGIN(*-reserved-identifier): the linker's names
__typeof__(g_convert) __real_g_convert, __wrap_g_convert;

char *__wrap_g_convert(const char *text, gssize size, const char *to, const char *from, gsize *read,
		       gsize *written, GError **error)
{
	const bool is_for_a_name = size >= 0 && !read && written && !error && !strcmp(to, "UTF-8");

	for (size_t i = 0; is_for_a_name && i < G_N_ELEMENTS(charsets); i++) {
		if (strcmp(charsets[i].name, from) == 0)
			return convert(&charsets[i], text, size, written);
	}
	return __real_g_convert(text, size, to, from, read, written, error);
}
// NOLINTEND(*-reserved-identifier)
