#include "agent/export/split.h"

#include <string.h>

#include "agent/export/protocol.h"
#include "agent/format/format.h"
#include "agent/profile/copy.h"
#include "agent/profile/labels.h"

// NULL if it does not fit in a profile, as stacks that were cut no longer share their root ends.
static struct profile *copy_samples(const struct profile *source, const uint32_t *samples,
				    size_t count, const GPtrArray *labels, uint32_t max_depth)
{
	struct profile_copier *copier = profile_copier_new(source, max_depth);
	bool fits = true;

	for (size_t i = 0; i < count && fits; i++) {
		const struct profile_sample *sample = profile_sample(source, samples[i]);
		const GArray *own = labels->pdata[sample->labels];

		fits = profile_copier_add(copier, sample, LABELS_OF(own));
	}

	g_autoptr(profile_t) copy = profile_copier_finish(copier);

	return fits ? g_steal_pointer(&copy) : NULL;
}

// A gzip stream ends with it.
static uint32_t uncompressed_size(GBytes *gzipped)
{
	size_t length;
	const uint8_t *data = g_bytes_get_data(gzipped, &length);
	uint32_t size;

	memcpy(&size, data + length - sizeof(size), sizeof(size));
	return GUINT32_FROM_LE(size);
}

// NULL if the samples are too many for one piece.
static GBytes *render_piece(const struct profile *profile, const uint32_t *samples, size_t count,
			    const GPtrArray *labels, const struct export_options *options,
			    guint number)
{
	const struct export_limits *limits = &options->limits;
	g_autoptr(profile_t) copy = copy_samples(profile, samples, count, labels, limits->depth);

	if (!copy || copy->samples->len > limits->samples)
		return NULL;
	copy->start_ns += number * options->protocol->piece_gap_ns;
	if (copy->kind == &profile_kind_retained && options->protocol->sums_what_has_duration)
		copy->duration_ns = 0;

	g_autoptr(GBytes) pprof = pprof_render(copy);

	return copy->samples->len == 1 || uncompressed_size(pprof) <= limits->bytes
		       ? g_steal_pointer(&pprof)
		       : NULL;
}

GPtrArray *split_to_pprofs(const struct profile *profile, const GArray *samples,
			   const GPtrArray *labels, const struct export_options *options)
{
	GPtrArray *pprofs = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	size_t step = samples->len;

	// A piece's size is known only once it is rendered, so the step halves until one fits.
	for (size_t done = 0; done < samples->len && step > 0;) {
		const size_t count = MIN(step, samples->len - done);
		GBytes *pprof = render_piece(profile, &g_array_index(samples, uint32_t, done),
					     count, labels, options, pprofs->len);

		if (pprof) {
			g_ptr_array_add(pprofs, pprof);
			done += count;
			step += step / 8 + 1; // so that one huge stack does not shrink all the rest
		} else {
			step = count / 2;
		}
	}
	return pprofs;
}
