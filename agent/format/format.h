// The output formats. A new one is one file, and one row in format.c.
//
// Writers stream. A writer may hold format_writing_bytes(), which is what the agent sets aside for
// it, and tests/bench/writers.c measures that. A writer gives up soon after its stream has failed.
#pragma once

#include <stdio.h>

#include "agent/profile/profile.h"

struct profile_diff;

struct format {
	const char *name;
	const char *const extensions[3]; // the usual one first
	const char *content_type; // for HTTP
	bool needs_timeline; // to show time; without a timeline the format has only counts
	bool has_markers; // such as a probe's hits
	// Any number of threads may write one profile at once, each to its own stream, and all get
	// the same bytes. A failure shows in ferror(out). The caller flushes.
	void (*write)(const struct profile *profile, FILE *out);
	void (*write_diff)(const struct profile_diff *diff, FILE *out); // may be NULL
};

extern const struct format format_table[]; // ended by a row that has no name

// The format that has `name` as its name or extension, or whose extension ends `path`, in any
// letter case; or NULL.
const struct format *format_by_name(const char *name);
const struct format *format_by_path(const char *path);

// Such as "pprof, folded". The caller frees it.
char *format_names(void);

// Such as "pprof (.pb.gz, .pprof), folded (.folded)". The caller frees it.
char *format_list(void);

// What any format may take while it writes a profile of so many profile_bytes().
static inline size_t format_writing_bytes(size_t bytes)
{
	return (512U << 10) + bytes / 2; // the first part is for buffers and a compressor
}

// A format and the profile or diff to write in it.
struct format_job {
	const struct format *format;
	const struct profile *profile; // or NULL, for the diff
	const struct profile_diff *diff;
};

// Writes a struct format_job. It has the signature that file_write_with() calls.
void format_run_job(FILE *out, const void *job);

// The whole output in memory. Most formats can be many times the size of the profile; pprof cannot.
GBytes *format_render(const struct format *format, const struct profile *profile);
GBytes *pprof_render(const struct profile *profile);

void pprof_write(const struct profile *profile, FILE *out);
void folded_write(const struct profile *profile, FILE *out);
void text_table_write(const struct profile *profile, FILE *out);
void html_write(const struct profile *profile, FILE *out);
void svg_write(const struct profile *profile, FILE *out);
void firefox_write(const struct profile *profile, FILE *out);
void speedscope_write(const struct profile *profile, FILE *out);
void stackprof_write(const struct profile *profile, FILE *out);
void callgrind_write(const struct profile *profile, FILE *out);

void html_write_diff(const struct profile_diff *diff, FILE *out);
void svg_write_diff(const struct profile_diff *diff, FILE *out);
