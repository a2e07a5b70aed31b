// What a profile measures. docs/modes.md says what each kind is good for.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define PROFILE_VALUES 2

struct value_type {
	const char *name;
	const char *unit;
};

// A count, and as a rule the amount that it stands for.
struct profile_kind {
	unsigned int value_count;
	struct value_type values[PROFILE_VALUES];
	struct value_type period;
};

extern const struct profile_kind profile_kind_cpu;
extern const struct profile_kind profile_kind_wall;
extern const struct profile_kind profile_kind_alloc;
extern const struct profile_kind profile_kind_retained;
extern const struct profile_kind profile_kind_events;

// Whether its period is a time. Each sample asks, so the usual kind is spared the comparison.
static inline bool measures_time(const struct profile_kind *kind)
{
	return kind == &profile_kind_cpu || strcmp(kind->period.unit, "nanoseconds") == 0;
}

bool profile_kind_has_values(const struct profile_kind *kind, const struct value_type *values,
			     size_t count);

// The one of those above that has these values, or NULL.
const struct profile_kind *profile_kind_find(const struct value_type *values, size_t count);

// Such as "samples/count and cpu/nanoseconds".
char *profile_kind_describe(const struct profile_kind *kind);
