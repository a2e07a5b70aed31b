// The input is changes to a real library, each two bytes of position and one of value. It is also
// read as a summary, and as the kernel's list of symbols.
#include <stdio.h>
#include <string.h>

#include "agent/native/elf_summarizer.h"
#include "agent/native/kallsyms.h"
#include "agent/native/libdw.h"
#include "agent/native/loop_callers.h"
#include "tests/unit/library.h"

// libdw leaks on some errors. It does not matter in the child process that uses it.
const char *__asan_default_options(void) // NOLINT(*-reserved-identifier)
{
	return "detect_leaks=0:allocator_may_return_null=1";
}

static void look_up_and_free(struct elf_summary *summary)
{
	for (uint32_t address = 0; summary && address < 4096; address += 13) {
		const struct elf_summary_function *function =
			elf_summary_find(summary, SUMMARY_SYMBOLS, address);
		const struct source_place place = elf_summary_find_line(
			summary, function ? function->start : address, address);

		g_free(g_strconcat(elf_summary_text(summary, function ? function->name : address),
				   place.file, NULL));
	}
	elf_summary_free(summary);
}

static void read_as_changes(const uint8_t *data, size_t size)
{
	static GBytes *library;

	if (!library && libdw_load(NULL))
		library = library_build();

	const size_t length = g_bytes_get_size(library);
	g_autofree uint8_t *bytes = g_memdup2(g_bytes_get_data(library, NULL), length);

	for (size_t i = 0; i + 3 <= size; i += 3)
		bytes[(data[i] << 8 | data[i + 1]) % length] = data[i + 2];

	Elf *elf = elf_file_open((char *)bytes, length);

	if (elf) {
		struct elf_summary *summary = elf_summarizer_parse(elf, NULL, true);

		loop_callers_read(summary, elf);
		look_up_and_free(summary);
	}
	elf_end(elf);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	FILE *list = size ? fmemopen(text, size, "r") : NULL;

	read_as_changes(data, size);
	look_up_and_free(elf_summary_read((const char *)data, size));
	elf_summary_free(kallsyms_read(list));
	if (list)
		fclose(list);
	return 0;
}
