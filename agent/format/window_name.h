// The names of the agent's files. They hold the window's start in UTC, so that they sort by time:
// window-20260101T120000.000Z.pb.gz, or with a mode, window-20260101T120000.000Z.wall.pb.gz.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The mode that file names leave out.
#define WINDOW_DEFAULT_MODE "cpu"

// In place of a mode, in the name of the file with a window's slow requests.
#define WINDOW_SLOW_MODE "slow"

char *window_name_new(int64_t start_ns, const char *mode);

// Sets `start_ns`, to the millisecond, and `mode`, which the caller frees. False if `name` is not
// a window's.
bool window_name_parse(const char *name, int64_t *start_ns, char **mode);

bool window_name_is_valid(const char *name);
