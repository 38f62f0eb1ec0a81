/* The deviation file where DeePMD-kit is at fault or gives no reference. */
#include <math.h>

#include "support/session.h"

static bool prepare_overflowing_model(void) {
  return session_rank() != 0 || write_overflowing_model(WATER, scratch("overflowing.pb"));
}

TEST no_file_without_a_committee_or_a_frequency(void) {
  session_start();
  RUN(CELL "pair_style deepmd " WATER
           " out_freq 1 atomic out_file ${out}.devi\n"
           "pair_coeff * *\nrun 0\n"
           "pair_style deepmd " TWO_WATERS
           " out_freq 0 out_file ${out}.devi\npair_coeff * *\n"
           "include " PARTS "per_atom.in");
  ASSERT_AS_DEEPMD("frame", 1);
  ASSERT_NEAR(0, session_value(text_of("is_file(%s)", scratch("out.devi"))), 0);
  PASS();
}

/* With two models, an atom's deviation is half the distance between their forces. */
TEST atomic_columns_follow_atoms_that_come_and_go(void) {
  session_start();
  RUN("variable triclinic index 0\n" CELL
      "change_box all z final 0 40\n"
      "pair_style deepmd " TWO_WATERS
      " out_freq 1 atomic out_file ${out}.devi\npair_coeff * *\n"
      "region above block 1 5 1 5 8 9\nfix rain all deposit 3 2 1 5 region above near 1\nrun 3\n"
      "unfix rain\ngroup gone id 1 7 26\ndelete_atoms group gone compress no\nrun 0");
  const char *rows = session_text("out.devi");
  ASSERT_EQ_FMT(1 + 5, count_in(rows, "\n"), "%d");
  const record *table = record_parse(rows);
  const int last_row = 24 + 25 + 26 + 27;
  ASSERT_EQ_FMT(last_row + 24, record_count(table, "atm_devi_f(N)"), "%d");

  RUN("pair_style deepmd " WATER "\npair_coeff * *\nrun 0\n" RECORD "pair_style deepmd " MODELS
      "water-1.pb\npair_coeff * *\nrun 0\n" RECORD);
  const record *forces = session_record("out");
  for (int i = 0; i < 24; i++) {
    double squared = 0;
    for (const char *axis = "xyz"; *axis; axis++) {
      const char *name = text_of("f%c", *axis);
      squared += pow(record_value(forces, name, i) - record_value(forces, name, 24 + i), 2);
    }
    ASSERT_NEAR(sqrt(squared) / 2, record_value(table, "atm_devi_f(N)", last_row + i),
                1e-6 * sqrt(squared) + force_tolerance());
  }
  PASS();
}

TEST empty_ranks_add_nothing(void) {
  const record *rows[2];
  for (int k = 0; k < 2; k++) {
    session_start();
    RUN("processors %s\n" CELL
        "change_box all z final -8 72\n"
        "pair_style deepmd " TWO_WATERS " atomic out_file ${out}.devi\npair_coeff * *\nrun 0",
        k ? "1 1 *" : "* * 1");
    rows[k] = session_record("out.devi");
  }
  ASSERT(record_value(rows[1], "min_devi_f", 0) > 0);
  ASSERT_NO(records_differ(rows[0], rows[1], 1));
  PASS();
}

/* The first model drives on, the later members still get candidates, and every number is inf. */
TEST failed_member_never_looks_accurate(void) {
  session_start();
  ASSERT(prepare_overflowing_model());
  RUN(CELL "pair_style deepmd " WATER " ${scratch}/overflowing.pb " MODELS
           "water-1.pb "
           "out_freq 5 atomic relative 1 out_file ${out}.devi\npair_coeff * *");
  ASSERTm(session_error(), session_run_capturing_stderr("include " PARTS "dynamics.in"));
  ASSERT_AS_DEEPMD("restart", TRAJECTORY_SLACK);
  ASSERT_EQ_FMT(3 * (6 + 24), count_in(session_text("out.devi"), " inf"), "%d");
  ASSERT_EQ(1, count_in(session_text("stderr"), "the deviation was written as inf"));
  ASSERT_LOGGED("in this run, a model gave no finite forces");
  PASS();
}

TEST failed_first_model_stops_after_its_row(void) {
  if (session_rank_count() > 1) SKIPm("this ends all ranks; test_program.c covers that");
  session_start();
  ASSERT(prepare_overflowing_model());
  RUN(CELL "pair_style deepmd ${scratch}/overflowing.pb " WATER
           " out_file ${out}.devi\n"
           "pair_coeff * *");
  ASSERT_REFUSED("overflowing.pb: atom", "run 0");
  ASSERT_EQ(6, count_in(session_text("out.devi"), " inf"));
  PASS();
}

SUITE(deviation) {
  RUN_TEST(no_file_without_a_committee_or_a_frequency);
  RUN_TEST(atomic_columns_follow_atoms_that_come_and_go);
  RUN_TEST(empty_ranks_add_nothing);
  RUN_TEST(failed_member_never_looks_accurate);
  RUN_TEST(failed_first_model_stops_after_its_row);
}
