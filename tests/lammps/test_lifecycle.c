/* Restart files, a second pair_style or pair_coeff, and clear. */
#include "support/session.h"

#define COMMITTEE "deepmd " TWO_WATERS " out_freq 5 out_file ${out}.devi"
#define RECORDER "include " PARTS "recorder.in\n"

/* The bytes that follow the style's name in a restart file. */
static const char *after_style_name(const char *path) {
  size_t size = 0;
  char *bytes = read_file(path, &size);
  const char *name = find_bytes(bytes, bytes + size, "deepmd");
  return name ? name + sizeof "deepmd" : NULL;
}

/* DeePMD-kit's file is from a later LAMMPS, which older ones cannot read. Both must go straight
 * from the style's name to the end of the force fields and the start of the atoms' layout. */
TEST restart_file_is_as_deepmd_writes_it(void) {
  session_start();
  RUN("include " DECKS "restart.in");
  ASSERT_AS_DEEPMD("restart", TRAJECTORY_SLACK);
  const char *expected = after_style_name(REFERENCES "restart.txt.restart");
  const char *actual = after_style_name(scratch("out.restart"));
  ASSERT(expected && actual);
  ASSERT_MEM_EQ(expected, actual, 4 * sizeof(int));

  session_start();
  RUN("read_restart ${out}.restart\n" RECORDER);
  ASSERT_REFUSED("repeat pair_style and pair_coeff", "pair_coeff * * O H");
  RUN(WATER_PAIR "run 0\n" RECORD);
  ASSERT_AS_DEEPMD("restart", TRAJECTORY_SLACK);
  PASS();
}

TEST restart_appends_to_the_deviation_file(const char *pair) {
  session_start();
  RUN(CELL "%s\ninclude " PARTS
           "dynamics.in\nwrite_restart ${scratch}/restart\n"
           "run 5\nshell mv ${out}.devi ${scratch}/first.devi",
      pair);
  const char *before = session_text("first.devi");
  session_start();
  RUN("shell mv ${scratch}/first.devi ${out}.devi\nread_restart ${scratch}/restart\n"
      "%s\nfix dynamics all nve\nrun 5",
      pair);
  const char *after = session_text("out.devi");
  ASSERT_EQ(0, strncmp(before, after, strlen(before)));
  ASSERT_EQ(1, count_in(after, "#"));
  const record *rows = record_parse(after);
  ASSERT_EQ_FMT(5 + 2, record_count(rows, "step"), "%d");
  ASSERT_NEAR(15, record_value(rows, "step", 6), 0);
  ASSERT_NEAR(record_value(rows, "avg_devi_f", 4), record_value(rows, "avg_devi_f", 6),
              1e-7 + TRAJECTORY_SLACK * force_tolerance());
  PASS();
}

TEST fresh_run_replaces_the_deviation_file(void) {
  session_start();
  RUN("print stale file ${out}.devi\n" CELL "pair_style " COMMITTEE);
  const char *text = session_text("out.devi");
  ASSERT_EQ('#', text[0]);
  ASSERT_EQ(1, count_in(text, "\n"));
  PASS();
}

TEST second_pair_style_takes_over(void) {
  session_start();
  RUN(CELL "pair_style deepmd " MODELS "fparam.pb " MODELS
           "fparam.pb out_file ${out}.devi "
           "fparam_from_compute thermo_temp relative_v 1 relative 1\npair_coeff * * O H\nrun 0\n"
           "pair_style deepmd " TWO_WATERS " " MODELS "water-2.pb " MODELS
           "water-3.pb "
           "out_file ${out}.devi\ninclude " PARTS "per_atom.in");
  ASSERT_AS_DEEPMD("frame", 1);
  ASSERT_EQ(1, count_in(session_text("out.devi"), "#"));
  const record *expected = reference_record("deviation.txt.devi");
  const record *rows = session_record("out.devi");
  for (const char *kind = "vf"; *kind; kind++) {
    const char *column = text_of("avg_devi_%c", *kind);
    ASSERT_NEAR(record_value(expected, column, 0), record_value(rows, column, 1),
                1e-7 + force_tolerance());
  }
  PASS();
}

TEST second_pair_coeff_resets_map_and_scale(void) {
  session_start();
  RUN(CELL "pair_style deepmd " WATER
           "\npair_coeff * * NULL H\nvariable half equal 0.5\n"
           "fix adapt all adapt 0 pair deepmd scale * * v_half\nrun 0\nunfix adapt\n"
           "pair_coeff * * O H\ninclude " PARTS "per_atom.in");
  ASSERT_AS_DEEPMD("frame", 1);
  PASS();
}

/* `clear` unloads plugins, and LAMMPS loads those on the path again. */
TEST clear_reloads_from_the_plugin_path(void) {
  session_start();
  RUN(CELL WATER_PAIR "run 0");
  setenv("LAMMPS_PLUGIN_PATH", folder_of(session_plugin()), 1);
  const bool cleared = session_run("clear");
  unsetenv("LAMMPS_PLUGIN_PATH");
  ASSERTm(session_error(), cleared);
  RUN("include " DECKS "frame.in");
  ASSERT_AS_DEEPMD("frame", 1);
  PASS();
}

/* LAMMPS moves its arrays as they grow, while a GPU may have them page-locked. */
TEST arrays_may_grow_between_runs(void) {
  session_start();
  RUN(CELL WATER_PAIR "run 0\nreplicate 2 1 1\nrun 0\ncomm_modify cutoff 28\nrun 0");
  ASSERT_NEAR(record_value(reference_record("frame.txt"), "energy", 0), session_value("pe/atoms"),
              energy_tolerance());
  ASSERT_NEAR(record_value(reference_record("frame.txt"), "fx", 0), session_value("fx[1]"),
              force_tolerance());
  PASS();
}

SUITE(lifecycle) {
  RUN_TEST(restart_file_is_as_deepmd_writes_it);
  RUN_TEST1(restart_appends_to_the_deviation_file, "pair_style " COMMITTEE "\npair_coeff * *");
  RUN_TEST1(restart_appends_to_the_deviation_file, "pair_style hybrid/overlay " COMMITTEE
                                                   " zero 2\n"
                                                   "pair_coeff * * deepmd\npair_coeff * * zero");
  RUN_TEST(fresh_run_replaces_the_deviation_file);
  RUN_TEST(second_pair_style_takes_over);
  RUN_TEST(second_pair_coeff_resets_map_and_scale);
  RUN_TEST(clear_reloads_from_the_plugin_path);
  RUN_TEST(arrays_may_grow_between_runs);
}
