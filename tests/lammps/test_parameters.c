/* Sources of fparam and aparam that DeePMD-kit gives no reference for. */
#include <math.h>

#include "support/session.h"

/* DeePMD-kit refreshes the compute only after thermo output. */
TEST compute_is_fresh_without_thermo_output(void) {
  session_start();
  RUN("variable thermo index 0\ninclude " DECKS "fparam_from_compute.in");
  ASSERT_AS_DEEPMD("fparam_from_compute", TRAJECTORY_SLACK);
  PASS();
}

/* The force call reads the temperature in the middle of a step. */
TEST reading_a_compute_leaves_output_alone(void) {
  session_start();
  RUN(CELL
      "pair_style deepmd " MODELS
      "fparam.pb fparam_from_compute thermo_temp\n"
      "pair_coeff * *\ncompute again all temp\ncompute pressure all pressure again\n"
      "thermo_style custom press c_pressure\nvelocity all create 1 1\nfix move all nve\nrun 3");
  ASSERT_NEAR(session_value("c_pressure"), session_value("press"), 1e-6);
  PASS();
}

/* LAMMPS has not yet counted the degrees of freedom at a run's first force call. */
TEST temperature_is_right_from_the_first_call(void) {
  session_start();
  RUN(CELL "pair_style deepmd " MODELS
           "fparam.pb fparam_from_compute warmth\n"
           "pair_coeff * *\ncompute warmth all temp\nvelocity all create 1.5 1\nrun 0");
  const double energy = session_value("pe/atoms");
  RUN("pair_style deepmd " MODELS "fparam.pb fparam 1.5\nrun 0");
  ASSERT_NEAR(session_value("pe/atoms"), energy, energy_tolerance());
  PASS();
}

TEST the_default_stands_in_for_fparam(void) {
  session_start();
  RUN(CELL "pair_style deepmd " MODELS "pth-dpa1.pth fparam 0.25 1.5\npair_coeff * *\nrun 0");
  const double energy = session_value("pe/atoms");
  RUN("pair_style deepmd " MODELS "pth-dpa1.pth fparam 1 1\nrun 0");
  ASSERT(fabs(session_value("pe/atoms") - energy) > 1e-3);
  RUN("pair_style deepmd " MODELS "pth-dpa1.pth\nrun 0");
  ASSERT_NEAR(session_value("pe/atoms"), energy, energy_tolerance());
  PASS();
}

/* A grid of 2 x 3 x 4 cells at 0.1 ix + 0.2 iy + 0.3 iz, counted from 0, so the first is at 0. */
static bool start_with_electron_grid(void) {
  session_start();
  bool ok = session_run("variable triclinic index 0\n" CELL "print '' file ${scratch}/grid");
  for (int k = 0; ok && k < 24; k++) {
    const int x = k % 2, y = k / 2 % 3, z = k / 6;
    ok = session_run("print '%d %d %d %g' append ${scratch}/grid", x + 1, y + 1, z + 1,
                     0.1 * x + 0.2 * y + 0.3 * z);
  }
  return ok && session_run(
                   "group coupled id 1:20\n"
                   "fix electrons coupled ttm 1 1e-4 1 1e-6 1 0 0 2 3 4 infile ${scratch}/grid");
}

TEST ttm_equals(const char *model, const char *other_source) {
  ASSERTm(session_error(), start_with_electron_grid());
  RUN("variable local atom (id<=20)*(0.1*floor(2*x/lx)+0.2*floor(3*y/ly)+0.3*floor(4*z/lz))\n"
      "fix stored all property/atom d_local\nset group all d_local v_local\n"
      "compute local all property/atom d_local\n"
      "pair_style deepmd %s %s\npair_coeff * *\nrun 0",
      model, other_source);
  const double expected = session_value("pe/atoms");
  RUN("pair_style deepmd %s ttm electrons\npair_coeff * *", model);
#ifndef LAMMPS_HAS_TTM_HEADER
  ASSERT_REFUSED("lack fix_ttm.h", "run 0");
  SKIPm("the keyword ttm needs LAMMPS's source");
#endif
  RUN("run 0");
  ASSERT_NEAR(expected, session_value("pe/atoms"), energy_tolerance());
  PASS();
}

TEST unfit_sources_are_named(void) {
  static const struct {
    const char *arguments, *cause;
  } cases[] = {
      {"fparam.pb fparam_from_compute absent", "'absent' is not the ID of a compute"},
      {"fparam.pb fparam_from_compute center", "'center' has no scalar"},
      {"fparam.pb fparam_from_fix absent", "'absent' is not the ID of a fix"},
      {"fparam.pb fparam_from_fix spring 5", "'spring' has too short a vector"},
      {"fparam.pb ttm spring", "'spring' is not a fix of style ttm"},
      {"aparam.pb aparam_from_compute center", "'center' has no per-atom values"},
      {"aparam.pb aparam_from_compute place", "'place' has no per-atom vector"},
      {"fparam-aparam.pb fparam 1 2 aparam_from_compute place", "has too few per-atom columns"},
  };
  for (int k = 0; k < COUNT(cases); k++) {
    session_start();
    RUN(CELL "pair_style deepmd " MODELS
             "%s device reference\npair_coeff * *\n"
             "compute center all com\ncompute place all property/atom x y\n"
             "fix spring all spring tether 1 0 0 0 0",
        cases[k].arguments);
    ASSERT_REFUSED(cases[k].cause, "run 0");
  }
  PASS();
}

SUITE(parameters) {
  RUN_TEST(compute_is_fresh_without_thermo_output);
  RUN_TEST(reading_a_compute_leaves_output_alone);
  RUN_TEST(temperature_is_right_from_the_first_call);
  RUN_TEST(the_default_stands_in_for_fparam);
  RUN_TESTp(ttm_equals, MODELS "aparam.pb", "aparam_from_compute local");
  /* The 24 cells sum to 16.8, and one is at zero. */
  RUN_TESTp(ttm_equals, MODELS "fparam.pb", "fparam $(16.8/23)");
  RUN_TEST(unfit_sources_are_named);
}
