#include "tests/unit/unit.h"

#include "agent/daemon/shelf.h"

#define SAMPLES_PER_MEGABYTE 21845
#define QUIET 1000
#define BUSY 1001

// Its id is the number.
static bool add(struct shelf *shelf, int number, uid_t owner, int megabytes)
{
	g_autofree char *id = g_strdup_printf("%d", number);
	struct profile *profile = profile_new(&profile_kind_cpu, 1);

	profile->timeline = timeline_new();
	g_array_set_size(profile->timeline->samples, megabytes * SAMPLES_PER_MEGABYTE);
	return shelf_add(shelf, id, owner, profile);
}

TEST(many_profiles_push_out_only_their_owners_oldest)
{
	struct shelf *shelf = shelf_new();

	assert_true(add(shelf, 0, QUIET, 1));
	for (int i = 1; i <= 300; i++)
		assert_true(add(shelf, i, BUSY, 0));
	assert_non_null(shelf_find(shelf, "0", QUIET));
	assert_null(shelf_find(shelf, "201", BUSY));
	assert_non_null(shelf_find(shelf, "202", BUSY));

	assert_true(add(shelf, 301, QUIET, 0));
	assert_non_null(shelf_find(shelf, "0", QUIET));
	assert_null(shelf_find(shelf, "202", BUSY));
	shelf_free(shelf);
}

TEST(large_profiles_push_out_only_their_owners)
{
	struct shelf *shelf = shelf_new();

	for (int i = 0; i < 5; i++)
		assert_true(add(shelf, i, QUIET, 1));
	assert_true(add(shelf, 5, BUSY, 20));
	assert_true(add(shelf, 6, BUSY, 20));
	assert_null(shelf_find(shelf, "5", BUSY));
	assert_false(add(shelf, 7, BUSY, 30));
	assert_null(shelf_find(shelf, "7", BUSY));
	assert_non_null(shelf_find(shelf, "0", QUIET));
	shelf_free(shelf);
}

TEST(a_profile_that_is_alone_may_be_of_any_size)
{
	struct shelf *shelf = shelf_new();

	assert_true(add(shelf, 0, BUSY, 1));
	assert_true(add(shelf, 1, BUSY, 40));
	assert_null(shelf_find(shelf, "0", BUSY));
	assert_non_null(shelf_find(shelf, "1", BUSY));
	shelf_free(shelf);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(many_profiles_push_out_only_their_owners_oldest),
		cmocka_unit_test(large_profiles_push_out_only_their_owners),
		cmocka_unit_test(a_profile_that_is_alone_may_be_of_any_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
