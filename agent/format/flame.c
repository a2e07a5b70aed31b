#include "agent/format/flame.h"

#include "agent/base/id_pair.h"

#define NARROWEST 0.5

static struct flame_frame *frame_at(const struct flame *flame, uint32_t id)
{
	return &g_array_index(flame->frames, struct flame_frame, id);
}

static void merge_side(struct flame *flame, const struct subject *subject, unsigned int side,
		       GHashTable *ids)
{
	const struct profile *profile = subject->sides[side].profile;
	const uint32_t *methods = subject->sides[side].methods;
	g_autofree uint32_t *frames = g_new0(uint32_t, profile->nodes->len);

	for (uint32_t node = PROFILE_ROOT + 1; node < profile->nodes->len; node++) {
		struct flame_frame frame = {
			.parent = frames[profile_node(profile, node)->parent],
			.method = methods[profile_function_id_at(profile, node)]
		};
		void *key = id_pair(frame.parent, frame.method);

		frames[node] = GPOINTER_TO_UINT(g_hash_table_lookup(ids, key));
		if (frames[node])
			continue;
		frame.row = frame_at(flame, frame.parent)->row + 1;
		frames[node] = g_array_append_val(flame->frames, frame)->len - 1;
		g_hash_table_insert(ids, key, GUINT_TO_POINTER(frames[node]));
	}
	for (uint32_t i = 0; i < profile->samples->len; i++) {
		const struct profile_sample *sample = profile_sample(profile, i);

		frame_at(flame, frames[sample->stack])->weights[side] += sample->values[0];
	}
}

double flame_share(const struct flame *flame, const struct flame_frame *frame, unsigned int side)
{
	const int64_t total = frame_at(flame, 0)->weights[side];

	return total ? (double)frame->weights[side] / (double)total : 0;
}

static int by_row_and_width(const void *left, const void *right)
{
	const struct flame_frame *a = *(struct flame_frame *const *)left;
	const struct flame_frame *b = *(struct flame_frame *const *)right;

	if (a->row != b->row)
		return a->row < b->row ? -1 : 1;
	return (a->width < b->width) - (a->width > b->width);
}

// In a diff a width is the mean of the two shares, so that what has gone shows as well as what has
// come.
static void place(struct flame *flame, double left, double width)
{
	const struct flame_frame *root = frame_at(flame, 0);
	GPtrArray *shown = flame->shown;

	for (uint32_t id = flame->frames->len - 1; id > 0; id--)
		for (int side = 0; side < 2; side++)
			frame_at(flame, frame_at(flame, id)->parent)->weights[side] +=
				frame_at(flame, id)->weights[side];

	const double whole = MAX(flame_share(flame, root, 0) + flame_share(flame, root, 1), 1);

	for (uint32_t id = 0; id < flame->frames->len; id++) {
		struct flame_frame *frame = frame_at(flame, id);

		frame->left = left;
		frame->width = (flame_share(flame, frame, 0) + flame_share(flame, frame, 1)) /
			       whole * width;
		if (frame->width >= NARROWEST)
			g_ptr_array_add(shown, frame);
	}
	g_ptr_array_sort(shown, by_row_and_width);
	for (guint i = 1; i < shown->len; i++) {
		struct flame_frame *frame = shown->pdata[i];
		struct flame_frame *parent = frame_at(flame, frame->parent);

		frame->left = parent->left + parent->taken;
		parent->taken += frame->width;
	}
}

struct flame flame_lay_out(const struct subject *subject, double left, double width)
{
	g_autoptr(GHashTable) ids = g_hash_table_new(id_pair_hash, NULL);
	struct flame flame = { g_array_new(false, true, sizeof(struct flame_frame)),
			       g_ptr_array_new() };

	g_array_set_size(flame.frames, 1);
	for (unsigned int side = 0; side < subject->side_count; side++)
		merge_side(&flame, subject, side, ids);
	place(&flame, left, width);
	return flame;
}

void flame_clear(struct flame *flame)
{
	g_ptr_array_unref(flame->shown);
	g_array_unref(flame->frames);
}
