/* The banner, warnings and errors. */
#include "library.h"
#include "support/session.h"

TEST banner_names_the_setup(void) {
  session_start();
  RUN("variable types index 3\n" CELL "pair_style deepmd " MODELS
      "float32.pb precision model\n"
      "pair_coeff * * O NULL H");
  ASSERT_LOGGED("dpforce model: " MODELS "float32.pb (se_e2_a, rcut 5 A), precision mixed");
  ASSERT_LOGGED("dpforce types: 1 = O, 2 = NULL, 3 = H");
  ASSERT_LOGGED(device_is("gpu") ? "dpforce device: GPU" : "dpforce device: CPU");
  /* LAMMPS 29 Aug 2024 warns as it starts on several ranks with no input file. */
  const char *since_loading = strstr(session_text("log"), "Loading plugin");
  ASSERT(since_loading);
  ASSERT_FALSE(strstr(since_loading, "Step "));
  ASSERT_FALSE(strstr(since_loading, "WARNING"));
  PASS();
}

TEST keywords_win_over_the_environment(void) {
  session_start();
  RUN(CELL WATER_PAIR);
  ASSERT_LOGGED(precision_is_mixed() ? "precision mixed" : "precision double");
  RUN("pair_style deepmd " WATER " device cpu precision %s\npair_coeff * *",
      precision_is_mixed() ? "double" : "mixed");
  ASSERT_LOGGED(precision_is_mixed() ? "precision double" : "precision mixed");
  ASSERT_LOGGED("dpforce device: CPU");
  PASS();
}

TEST package_omp_sets_the_threads(void) {
  if (!lammps_config_accelerator("OPENMP", "api", "openmp"))
    SKIPm("this LAMMPS has no OPENMP package with threads");
  session_start();
  RUN("package omp 3\n" CELL "pair_style deepmd " WATER
      " device cpu\npair_coeff * *\n"
      "include " PARTS "per_atom.in");
  ASSERT_LOGGED("3 threads");
  ASSERT_AS_DEEPMD("frame", 1);
  PASS();
}

TEST bad_pair_styles_are_named(void) {
  static const struct {
    const char *arguments, *cause;
  } cases[] = {
      {"", "the first argument must be a model file"},
      {"out_freq 10", "the first argument must be a model file"},
      {"absent.pb", "absent.pb"},
      {PARTS "cell.in", "cell.in"},
      {WATER " out_frq 10",
       "'out_frq' is neither a model file nor a keyword; the keywords are: out_freq"},
      {WATER " out_freq 10 atomc",
       "unknown keyword 'atomc' after out_freq; the keywords are: out_freq"},
      {WATER " out_freq", "out_freq needs a value"},
      {WATER " out_freq ten", "not 'ten'"},
      {WATER " out_freq -1", "not '-1'"},
      {WATER " out_freq 1.5", "not '1.5'"},
      {WATER " out_freq nan", "not 'nan'"},
      {WATER " relative 1e", "'1e' after relative"},
      {WATER " relative_v nan", "'nan' after relative_v"},
      {WATER " precision single", "precision is 'single', but must be one of: model double mixed"},
      {WATER " device tpu", "device is 'tpu', but must be one of: auto cpu gpu reference"},
      {WATER " spin_norm 1", "unknown keyword '1' after spin_norm"},
      {WATER " fparam 1", "fparam is given, but the model takes no fparam"},
      {MODELS "fparam.pb", "the model takes 1 fparam value(s); use one of"},
      {MODELS "fparam.pb fparam 1 2", "takes 1 fparam value(s), but fparam gives 2"},
      {MODELS "fparam.pb fparam 1,5", "'1,5' after fparam"},
      {MODELS "fparam.pb fparam 1 fparam_from_fix a", "fparam and fparam_from_fix cannot"},
      {MODELS "fparam.pb fparam_from_fix a 0", "not '0'"},
      {MODELS "aparam.pb ttm a aparam 1", "ttm and aparam cannot"},
      {WATER " " MODELS "five-elements.pb", "has O H, but " MODELS "five-elements.pb has Cr Mn"},
      {WATER " " MODELS "fparam.pb", "takes 0 fparam and 0 aparam values, but"},
      {TWO_WATERS " out_file absent/rows", "cannot write out_file absent/rows: No such file"},
      {TWO_WATERS " out_file /dev/full", "cannot write out_file /dev/full: No space left"},
  };
  session_start();
  RUN(CELL);
  for (int k = 0; k < COUNT(cases); k++)
    ASSERT_REFUSED(cases[k].cause, "pair_style deepmd %s", cases[k].arguments);
  setenv("DPFORCE_NEIGHBORS", "mine", 1);
  const bool accepted = session_run(WATER_PAIR);
  unsetenv("DPFORCE_NEIGHBORS");
  ASSERT_FALSE(accepted);
  ASSERT(strstr(session_error(), "DPFORCE_NEIGHBORS is 'mine', but must be one of: auto lammps"));
  PASS();
}

TEST bad_pair_coeffs_are_named(void) {
  session_start();
  RUN(CELL "pair_style deepmd " WATER);
  ASSERT_REFUSED("must span all atom types with * *, not 1 1", "pair_coeff 1 1");
  ASSERT_REFUSED("element 'h' is not in the model; the choices are: NULL O H",
                 "pair_coeff * * O h");
  session_start();
  RUN("units lj\nregion cell block 0 9 0 9 0 9\ncreate_box 2 cell");
  ASSERT_REFUSED("units lj has no physical scale", WATER_PAIR);
  PASS();
}

TEST doubtful_type_maps_are_flagged(void) {
  session_start();
  RUN("variable types index 3\n" CELL "pair_style deepmd " WATER
      " device reference\n"
      "pair_coeff * *\nmass 2 2.014\nrun 0");
  ASSERT_FALSE(strstr(session_text("log"), "masses contradict"));
  RUN("pair_coeff * * H O");
  ASSERTm(session_error(), session_run_capturing_stderr("run 0\nrun 0"));
  ASSERT_EQ(1, count_in(session_text("log"), "masses contradict the type map: atom type 1 is H"));
  RUN("pair_style deepmd " MODELS "five-elements.pb device reference\npair_coeff * *");
  ASSERT_LOGGED("the first 3 of the model's 5: Cr Mn Fe");
  PASS();
}

/* The table runs from its heading to "Loop time", and parsers stop at any other line. */
static bool first_table_is_clean(const char *log) {
  const char *start = strstr(log, "Step "), *end = strstr(log, "Loop time");
  const char *warning = start ? strstr(start, "dpforce") : NULL;
  return start && end && (!warning || warning > end);
}

TEST sel_overflow_is_told_once_with_the_value_needed(void) {
  session_start();
  RUN(CELL "pair_style deepmd " MODELS
           "overflow.pb\npair_coeff * *\n"
           "compute near all coord/atom cutoff 4.9999 1 2\n"
           "compute most all reduce max c_near[1] c_near[2]\nthermo_style custom step c_most[*]");
  ASSERTm(session_error(), session_run_capturing_stderr("run 3\nrun 3"));
  const char *needs = text_of("O needs %.0f and has 9; H needs %.0f and has 15",
                              session_value("c_most[1]"), session_value("c_most[2]"));
  ASSERT_EQ_FMT(1, count_in(session_text("stderr"), needs), "%d");
  ASSERT_EQ_FMT(2, count_in(session_text("log"), needs), "%d");
  ASSERT(first_table_is_clean(session_text("log")));
  PASS();
}

TEST energy_that_jumps_at_the_cutoff_is_told(void) {
  session_start();
  RUN(CELL "pair_style deepmd " MODELS "dpa1-compressed.pb\npair_coeff * *");
  ASSERT_EQ(0, count_in(session_text("log"), "energy jumps"));
  RUN("pair_style deepmd " MODELS "attention.pb\npair_coeff * *");
  ASSERT_EQ(1, count_in(session_text("log"), "energy jumps as an atom crosses the cutoff"));
  PASS();
}

TEST moving_past_half_the_skin_is_told_under_check_no(void) {
  session_start();
  RUN(CELL WATER_PAIR "fix move all move linear 0 0 100");
  ASSERTm(session_error(),
          session_run_capturing_stderr("run 8\nneigh_modify every 20 delay 0 check no\nrun 4"));
  ASSERT_EQ(0, count_in(session_text("stderr"), "half the skin"));
  ASSERTm(session_error(), session_run_capturing_stderr("run 8"));
  ASSERT_EQ(1, count_in(session_text("stderr"), "half the skin"));
  ASSERT_EQ(1, count_in(session_text("log"), "in this run, an atom moved more than half the skin"));
  PASS();
}

TEST coincident_atoms_stop_the_run(void) {
  if (session_rank_count() > 1) SKIPm("this ends all ranks; test_program.c covers that");
  session_start();
  RUN(CELL WATER_PAIR "reset_timestep 7\nset atom 5 x $(x[4]) y $(y[4]) z $(z[4])");
  ASSERT_REFUSED("coincides with another atom", "run 0");
  ASSERT(strstr(session_error(), "step 7: atom 4") || strstr(session_error(), "step 7: atom 5"));
  PASS();
}

#define FLUX_INPUTS                                                                    \
  "compute ke all ke/atom\ncompute pe all pe/atom\ncompute six all stress/atom NULL\n" \
  "compute nine all centroid/stress/atom NULL virial\n"
#define OVERLAY                             \
  "pair_style hybrid/overlay deepmd " WATER \
  " lj/cut 3\npair_coeff * * deepmd O H\n"  \
  "pair_coeff * * lj/cut 0.01 0.9\n"

TEST heat_flux_from_six_components_is_refused(const char *pair) {
  session_start();
  RUN(CELL "%s" FLUX_INPUTS "compute right all heat/flux ke pe nine\nrun 0", pair);
  ASSERT_REFUSED("compute wrong takes its heat flux from compute six, of style stress/atom",
                 "compute wrong all heat/flux ke pe six\nrun 0");
  ASSERT(strstr(session_error(), "use centroid/stress/atom"));
  PASS();
}

TEST tallies_that_would_miss_the_model_are_refused(void) {
  if (!lammps_config_has_package("TALLY")) SKIPm("this LAMMPS has no TALLY package");
  session_start();
  RUN(CELL OVERLAY
      "pair_modify pair deepmd compute/tally no\n"
      "compute flux all heat/flux/tally all\nrun 0");
  session_start();
  ASSERT_REFUSED("compute heat/flux/tally needs pairwise terms",
                 CELL OVERLAY "compute flux all heat/flux/tally all\nrun 0");
  PASS();
}

TEST whole_numbers_may_have_a_point(void) {
  session_start();
  RUN(CELL "pair_style deepmd " TWO_WATERS
           " out_freq 2.0 out_file ${out}.devi\npair_coeff * *\nrun 4");
  ASSERT_EQ_FMT(3, record_count(session_record("out.devi"), "step"), "%d");
  PASS();
}

SUITE(messages) {
  RUN_TEST1(heat_flux_from_six_components_is_refused, WATER_PAIR);
  RUN_TEST1(heat_flux_from_six_components_is_refused, OVERLAY);
  RUN_TEST(tallies_that_would_miss_the_model_are_refused);
  RUN_TEST(whole_numbers_may_have_a_point);
  RUN_TEST(banner_names_the_setup);
  RUN_TEST(keywords_win_over_the_environment);
  RUN_TEST(package_omp_sets_the_threads);
  RUN_TEST(bad_pair_styles_are_named);
  RUN_TEST(bad_pair_coeffs_are_named);
  RUN_TEST(doubtful_type_maps_are_flagged);
  RUN_TEST(sel_overflow_is_told_once_with_the_value_needed);
  RUN_TEST(energy_that_jumps_at_the_cutoff_is_told);
  RUN_TEST(moving_past_half_the_skin_is_told_under_check_no);
  RUN_TEST(coincident_atoms_stop_the_run);
}
