// A whole heap from damaged memory: never a crash, a hang, a large allocation or a lease left over.
#include "tests/unit/unit.h"

#include "agent/format/text_table.h"
#include "agent/heap_graph/heap_profile.h"
#include "tests/unit/heap_image.h"

#define ROUNDS 8
#define DAMAGES_PER_ROUND 500
#define MOST_READS 1000000

const char *__asan_default_options(void); // NOLINT(*-reserved-identifier)
const char *__asan_default_options(void) // NOLINT(*-reserved-identifier)
{
	return "max_allocation_size_mb=16";
}

static struct image *image;

TEST(damage_is_survived_and_leaves_nothing_behind)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
	const int64_t whole = heap_image_count_objects(image);

	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < DAMAGES_PER_ROUND; i++)
			image_damage_at_random(image, random);
		image->reads = 0;
		assert_true(heap_image_count_objects(image) < 2 * whole);
		assert_in_range(image->reads, 1, MOST_READS);
		assert_int_equal(memory_budget_leased_bytes(MEMORY_CAPTURES), 0);
		image_repair(image);
	}
	assert_int_equal(heap_image_count_objects(image), whole);
}

TEST(a_heap_past_the_budget_is_refused_before_its_objects_are_read)
{
	const size_t budget = memory_budget_bytes();
	g_autoptr(GError) error = NULL;

	memory_budget_set(1U << 20);
	image->reads = 0;
	assert_null(heap_profile_of_vm(image->vm, &image->binary, NULL, &error));
	memory_budget_set(budget);
	assert_int_equal(error->code, ERROR_BUSY);
	assert_in_range(image->reads, 1, 300);
}

// As if a minor GC ran each time that the GC's state is looked at.
static bool read_between_collections(const struct memory *memory, uint64_t address, void *to,
				     size_t size)
{
	const struct walk_layout *layout = &image->vm->layout->walk;
	const uint64_t objspace = image->vm->view.target.objspace;
	const uint64_t counts[] = { objspace + layout->objspace_count,
				    objspace + layout->objspace_minor_count };

	for (size_t i = 0; counts[0] - address < size && i < G_N_ELEMENTS(counts); i++)
		image_damage(image, counts[i], memory_word(&image->memory, counts[i]) + 1);
	return image->memory.read(memory, address, to, size);
}

static bool has_line(const char *pattern)
{
	g_autoptr(profile_t) profile = heap_profile_of_vm(image->vm, &image->binary, NULL, NULL);
	g_autofree char *table = text_table_of_heap(profile, UINT_MAX, false);

	return g_regex_match_simple(pattern, table, 0, 0);
}

TEST(young_objects_have_no_holder_if_the_gc_runs_meanwhile)
{
	assert_false(has_line("changed while read"));
	image->vm->memory.read = read_between_collections;
	assert_true(has_line("(?s) 20000  LIST .*[0-9]{3}  .changed while read"));
	image->vm->memory.read = image->memory.read;
	image_repair(image);
}

TEST(a_cancelled_read_reads_nothing)
{
	const atomic_bool is_cancelled = true;
	g_autoptr(GError) error = NULL;

	image->reads = 0;
	assert_null(heap_profile_of_vm(image->vm, &image->binary, &is_cancelled, &error));
	assert_int_equal(image->reads, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(damage_is_survived_and_leaves_nothing_behind),
		cmocka_unit_test(a_heap_past_the_budget_is_refused_before_its_objects_are_read),
		cmocka_unit_test(young_objects_have_no_holder_if_the_gc_runs_meanwhile),
		cmocka_unit_test(a_cancelled_read_reads_nothing),
	};

	image = heap_image_new();

	const int failures = cmocka_run_group_tests(tests, NULL, NULL);

	image_free(image);
	return failures;
}
