// Writes profiles of several shapes in every format, and prints a line for each pair:
//
//     SHAPE FORMAT PROFILE_BYTES RESERVED_BYTES PEAK_BYTES OUTPUT_BYTES SECONDS
#include <malloc.h>
#include <stdlib.h>

#include "agent/base/clock.h"
#include "agent/format/format.h"
#include "agent/modes/mode_table.h"
#include "agent/profile/labels.h"

#define PERIOD_NS NS_PER_MS
#define THREADS_OF_A_WORKER 16
#define ENDPOINTS 60
#define MMAP_THRESHOLD (128 << 10) // glibc's first; once it has risen, freed memory stays resident

// Each stack has a framework's frames, and then a walk through a call graph.
static const struct shape {
	const char *name;
	int threads;
	int ticks; // of each thread
	int stay; // the mean number of ticks for which a thread keeps its stack
	int methods;
	int framework_depth;
	int walk_depth; // at most
	int callees; // of a method that has more than one
	int forks_in_100; // how often a method has
	bool has_timeline;
} shapes[] = {
	{ "rails", 96, 10000, 20, 8000, 120, 160, 4, 10, true },
	{ "rails_without_timeline", 96, 10000, 20, 8000, 120, 160, 4, 10, false },
	{ "short_request", 1, 300, 1, 3000, 120, 160, 4, 10, true },
	{ "one_deep_thread", 1, 2000, 1, 200, 0, 1000, 4, 50, true },
	{ "random_calls", 1, 4000, 1, 2000, 0, 400, 2000, 100, true },
	{ "many_methods", 1, 200000, 1, 200000, 1, 1, 200000, 100, false },
};

static uint32_t push(struct profile *profile, uint32_t stack, int method, int line)
{
	char name[64];
	char file[96];

	g_snprintf(name, sizeof(name), "Shop::Model%d#method_%d", method / 10, method);
	g_snprintf(file, sizeof(file), "/usr/local/bundle/gems/shop-1.0.0/lib/shop/model_%d.rb",
		   method / 10);

	g_autoptr(interned_t) interned_name = interned_new(name);
	g_autoptr(interned_t) interned_file = interned_new(file);

	return profile_push(profile, stack,
			    &(struct profile_function){
				    .name = interned_name, .file = interned_file, .first_line = 1 },
			    line);
}

static uint32_t walk(struct profile *profile, uint32_t stack, const struct shape *shape,
		     GRand *random)
{
	int method = 0;

	for (int left = g_rand_int_range(random, 0, shape->walk_depth); left >= 0; left--) {
		const bool forks = method * 37 % 100 < shape->forks_in_100;
		const int choice = forks ? g_rand_int_range(random, 0, shape->callees) : 0;

		method = (method * 21 + 1 + choice) % shape->methods;
		stack = push(profile, stack, method, 2 + g_rand_int_range(random, 0, 50) / 49);
	}
	return stack;
}

static void add_thread(struct profile *profile, const struct shape *shape, int number,
		       uint32_t framework, GRand *random)
{
	static const char *const states[] = { "running", "gvl", "blocked", "runnable" };
	g_autofree char *name = g_strdup_printf("puma srv tp %03d", number % THREADS_OF_A_WORKER);
	const struct timeline_thread thread = { .pid = 1 + number / THREADS_OF_A_WORKER };
	const uint32_t track = timeline_find_thread(profile->timeline, &thread, number);

	for (int tick = 0; tick < shape->ticks;) {
		const int end = tick + g_rand_int_range(random, 1, 2 * shape->stay);
		g_autoptr(GArray) labels = labels_new();
		g_autoptr(interned_t) state = interned_new(states[g_rand_int_range(random, 0, 4)]);
		g_autofree char *endpoint =
			g_strdup_printf("Shop#page_%d", g_rand_int_range(random, 0, ENDPOINTS));

		labels_offer(labels, "thread", name);
		labels_offer(labels, "state", state);
		labels_offer(labels, "endpoint", endpoint);

		const struct profile_sample sample = {
			walk(profile, framework, shape, random),
			profile_intern_labels(profile, LABELS_OF(labels)),
			{ 1, PERIOD_NS },
		};

		timeline_add_marker(profile->timeline,
				    &(struct timeline_marker){ tick * PERIOD_NS, end * PERIOD_NS,
							       state, .thread = track });
		for (; tick < end; tick++) {
			if (!profile_add_sample(profile, &sample))
				g_error("the profile is full");
			timeline_add_sample(profile->timeline,
					    &(struct timeline_sample){ tick * PERIOD_NS,
								       { 1, PERIOD_NS },
								       track,
								       sample.stack,
								       sample.labels });
		}
	}
}

static struct profile *profile_of(const struct shape *shape)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct profile *profile = profile_new(mode_wall.measures, PERIOD_NS);
	uint32_t framework = PROFILE_ROOT;

	profile->timeline = timeline_new();
	for (int depth = 0; depth < shape->framework_depth; depth++)
		framework = push(profile, framework, shape->methods + depth, 2);
	for (int number = 0; number < shape->threads; number++)
		add_thread(profile, shape, number, framework, random);
	timeline_finish(profile->timeline, PERIOD_NS / 2);
	if (!shape->has_timeline)
		g_clear_pointer(&profile->timeline, timeline_free);
	return profile;
}

static long status_bytes(const char *key)
{
	g_autofree char *status = NULL;

	if (!g_file_get_contents("/proc/self/status", &status, NULL, NULL))
		g_error("cannot read /proc/self/status");
	return strtol(strstr(status, key) + strlen(key), NULL, 10) << 10;
}

// Gives back what is free, and has the peak of resident memory start again from what is left.
static long settle(void)
{
	FILE *control = fopen("/proc/self/clear_refs", "w");

	malloc_trim(0);
	if (!control || fputs("5", control) < 0 || fclose(control) != 0)
		g_error("cannot write to /proc/self/clear_refs");
	return status_bytes("VmRSS:");
}

static ssize_t count_bytes(void *total, const char *data G_GNUC_UNUSED, size_t size)
{
	*(size_t *)total += size;
	return (ssize_t)size;
}

static size_t write_to_nowhere(const struct format *format, const struct profile *profile)
{
	size_t total = 0;
	FILE *out = fopencookie(&total, "w", (cookie_io_functions_t){ .write = count_bytes });

	format->write(profile, out);
	fclose(out);
	return total;
}

int main(void)
{
	// Writing this one first brings the writers' code into memory.
	g_autoptr(profile_t) tiny =
		profile_of(&(struct shape){ "", 1, 9, 1, 9, 1, 9, 2, 50, true });

	mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
	for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
		g_autoptr(profile_t) profile = profile_of(&shapes[i]);

		for (const struct format *format = format_table; format->name; format++) {
			write_to_nowhere(format, tiny);

			const long before = settle();
			const gint64 began_us = g_get_monotonic_time();
			const size_t written = write_to_nowhere(format, profile);
			const long peak = status_bytes("VmHWM:");

			printf("%s %s %zu %zu %ld %zu %.3f\n", shapes[i].name, format->name,
			       profile_bytes(profile), format_writing_bytes(profile_bytes(profile)),
			       peak - before, written,
			       (double)(g_get_monotonic_time() - began_us) / G_USEC_PER_SEC);
		}
	}
	return 0;
}
