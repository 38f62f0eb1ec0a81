/* A rank must take up the types that only other ranks hold, which few models' results would show.
 */
#include "setup/census.h"
#include "support/harness.h"

/* Another rank holds atoms of the type that `context` points to. */
static void merge_with_other_rank(void *context, double *present, int count) {
  const int type = *(const int *)context;
  if (type <= count) present[type - 1] = 1;
}

TEST types_of_other_ranks_count_until_all_are_in_use(void) {
  int model_types[] = {-1, 0, 1, -1, 1, 2}, elsewhere = 2;
  const dpp_type_map map = {.model_types = model_types, .type_count = 5, .given_count = 5};
  const dpp_host host = {.context = &elsewhere, .max = merge_with_other_rank};
  const int owned[] = {1, 3, 1};
  dpp_census census;
  dpf_error error;
  bool grew = false;
  ASSERT(dpp_census_create(&census, &map, &error));
  ASSERT(dpp_census_take(&census, &map, owned, COUNT_OF(owned), &host, &grew, &error) && grew);
  ASSERT_MEM_EQ(((bool[]){false, true, true, false, true, false}), census.in_use, 6 * sizeof(bool));
  elsewhere = 4; /* the same element */
  ASSERT(dpp_census_take(&census, &map, owned, COUNT_OF(owned), &host, &grew, &error) && !grew);
  ASSERT(dpp_census_is_open(&census, &map));
  elsewhere = 5;
  ASSERT(dpp_census_take(&census, &map, NULL, 0, &host, &grew, &error) && grew);
  ASSERT_FALSE(dpp_census_is_open(&census, &map));
  dpp_census_clear(&census);
  PASS();
}

SUITE(tests) { RUN_TEST(types_of_other_ranks_count_until_all_are_in_use); }
