// The walker and the name readers on damaged memory: never a crash, a hang or a large allocation.
#include "tests/unit/unit.h"

#include <string.h>

#include "tests/unit/image.h"

#define ROUNDS 1500
#define MOST_READS 2000000

const char *__asan_default_options(void); // NOLINT(*-reserved-identifier)
const char *__asan_default_options(void) // NOLINT(*-reserved-identifier)
{
	return "max_allocation_size_mb=16";
}

static struct image *image;

static guint count_matching(const GPtrArray *names, const char *pattern)
{
	guint count = 0;

	for (guint i = 0; i < names->len; i++)
		count += g_pattern_match_simple(pattern, g_ptr_array_index(names, i));
	return count;
}

TEST(the_whole_image_has_rubys_stack)
{
	g_autofree struct walker *walker = g_new0(struct walker, 1);

	image_walk(image, walker);

	g_autoptr(GPtrArray) names = image_name(image, walker);

	// It has gone on into IO#read, and newer Rubies do not count the rescue clause.
	assert_in_range(names->len, image->backtrace_size + 1, image->backtrace_size + 2);
	assert_int_equal(count_matching(names, "* *:*"), names->len);
	assert_int_equal(count_matching(names, "Holder.hold */mixed_stack.rb:5"), 41);
	assert_memory_equal(walker->event.sample.thread_name, "main", 4);

	g_autofree char *description = image_describe(image, walker);

	assert_true(g_pattern_match_simple(
		"2 threads, tenant caf\u00e9, endpoint Sinatra::Base GET /, a * String",
		description));
}

TEST(garbage_in_a_method_entry_costs_only_its_frames)
{
	g_autofree struct walker *whole = g_new0(struct walker, 1);
	g_autofree struct walker *damaged = g_new0(struct walker, 1);

	image_walk(image, whole);
	image_damage(image, whole->frames[1].cme, 0x4141414141414141);
	image_walk(image, damaged);

	g_autoptr(GPtrArray) names = image_name(image, damaged);

	image_repair(image);
	assert_int_equal(names->len, whole->event.sample.depth);
	assert_int_equal(count_matching(names, "*Holder.hold*"), 0);
	assert_int_equal(count_matching(names, "Range#each <cfunc>:0"), 40);
	assert_in_range(count_matching(names, "frame_unreadable"), 121, 122);
}

TEST(code_that_changed_after_the_sample_is_not_named)
{
	g_autofree struct walker *walker = g_new0(struct walker, 1);
	const struct walk_layout *layout = &image->vm->layout->walk;

	image_walk(image, walker);

	const uint64_t root = vm_word(image->vm, walker->frames[0].iseq + layout->iseq_body);
	const uint64_t hold = vm_word(image->vm, walker->frames[1].iseq + layout->iseq_body);

	image_damage(image, hold + layout->body_label,
		     vm_word(image->vm, root + layout->body_label));

	g_autoptr(GPtrArray) names = image_name(image, walker);

	image_repair(image);
	assert_string_equal(g_ptr_array_index(names, 1), "code_gone");
}

TEST(random_damage_is_survived)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
	g_autofree struct walker *walker = g_new0(struct walker, 1);
	int rounds_with_losses = 0;

	for (int round = 0; round < ROUNDS; round++) {
		memset(&walker->event, 0, sizeof(walker->event));
		for (int i = 1 << g_rand_int_range(random, 0, 7); i > 0; i--)
			image_damage_at_random(image, random);
		image->reads = 0;
		image_walk(image, walker);
		if (round % 2)
			image_damage_at_random(image, random);
		if (round % 50 == 0)
			ruby_vm_free(ruby_vm_find(&image->memory, &image->binary, NULL));

		g_autoptr(GPtrArray) names = image_name(image, walker);
		g_autofree char *description = image_describe(image, walker);

		image_repair(image);
		assert_true(g_utf8_validate(description, -1, NULL));
		assert_in_range(image->reads, 1, MOST_READS);
		for (guint i = 0; i < names->len; i++)
			assert_true(g_utf8_validate(g_ptr_array_index(names, i), -1, NULL));
		rounds_with_losses += count_matching(names, "* *:*") < names->len;
	}
	assert_in_range(rounds_with_losses, ROUNDS / 10, ROUNDS);
}

// The kernel leans on its previous sample and the frame cache. That must never change what it
// finds.
TEST(a_walk_after_another_equals_a_fresh_one)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
	g_autofree struct walker *warm = g_new0(struct walker, 1);
	g_autofree struct frame_cache_bucket *cache =
		g_new0(struct frame_cache_bucket, USER_TABLE_BUCKETS);
	const struct walk_layout *layout = &image->vm->layout->walk;
	const uint64_t field = image->ec + layout->ec_cfp;
	const uint64_t leaf = vm_word(image->vm, field);
	int shared = 0;

	warm->frame_cache = cache;
	for (int round = 0; round < 200; round++) {
		g_autofree struct walker *fresh = g_new0(struct walker, 1);
		g_autofree struct walker *before = g_memdup2(warm, sizeof(*warm));
		const uint64_t top =
			leaf + (uint64_t)g_rand_int_range(random, 0, 200) * layout->cfp_size;

		// It returns from some frames, and one below has moved on.
		image_damage(image, field, top);
		image_damage(image,
			     top + (uint64_t)g_rand_int_range(random, 0, 20) * layout->cfp_size,
			     8 * (uint64_t)g_rand_int_range(random, 1, 1000));
		if (round % 4 == 3)
			warm->event.pid = 0; // another process has had this CPU since
		image_walk(image, warm);
		image_walk(image, fresh);
		image_repair(image);

		assert_int_equal(warm->event.sample.depth, fresh->event.sample.depth);
		assert_memory_equal(warm->frames, fresh->frames,
				    fresh->event.sample.depth * sizeof(struct frame));
		assert_int_equal(warm->labels.size, fresh->labels.size);
		assert_memory_equal(warm->buffers.texts, fresh->buffers.texts, fresh->labels.size);
		assert_memory_equal(warm->frames, before->frames,
				    warm->event.sample.shared * sizeof(struct frame));
		shared += warm->event.sample.shared;
	}
	assert_in_range(shared, 200 * 20, G_MAXINT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_whole_image_has_rubys_stack),
		cmocka_unit_test(garbage_in_a_method_entry_costs_only_its_frames),
		cmocka_unit_test(code_that_changed_after_the_sample_is_not_named),
		cmocka_unit_test(random_damage_is_survived),
		cmocka_unit_test(a_walk_after_another_equals_a_fresh_one),
	};

	image = image_new();

	const int failures = cmocka_run_group_tests(tests, NULL, NULL);

	image_free(image);
	return failures;
}
