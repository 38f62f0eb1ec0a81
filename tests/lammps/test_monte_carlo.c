/* The energies that Monte Carlo fixes see must equal separate evaluations. */
#include <math.h>

#include "library.h"
#include "support/session.h"

/* Monte Carlo fixes call post_force after each trial's energy, so fix external can watch them. */
typedef struct {
  int count;
  double energies[128];
} trials;

static void note_energy(void *caller, int64_t step, int owned, int *ids, double **x, double **f) {
  (void)step, (void)ids, (void)x;
  trials *seen = caller;
  for (int i = 0; i < owned; i++) f[i][0] = f[i][1] = f[i][2] = 0;
  const double energy = lammps_get_thermo(session_lammps(), "evdwl");
  if (seen->count < COUNT(seen->energies)) seen->energies[seen->count++] = energy;
}

static bool watch_one_step(trials *seen) {
  if (!session_run("fix watch all external pf/callback 1 1")) return false;
  lammps_set_fix_external_callback(session_lammps(), "watch",
                                   (FixExternalFnPtr)(void (*)(void))note_energy, seen);
  return session_run("run 1\nunfix watch");
}

static double energy_without(const char *pair, const char *ids) {
  session_start();
  const bool ok = session_run(CELL "%sgroup gone id %s\ndelete_atoms group gone\nrun 0", pair, ids);
  return ok ? session_value("pe") : NAN;
}

static double nearest(double value, double a, double b) {
  return fabs(value - a) < fabs(value - b) ? a : b;
}

/* fix gcmc adds its exclusion after the pair style's init, and builds many lists in one step. The
 * chemical potential makes every deletion succeed, and `max` forbids insertions. */
TEST two_deletions_in_one_step_of_a_first_run(const char *pair, const char *frame,
                                              const char *option) {
  const double without_2 = energy_without(pair, "2"), without_15 = energy_without(pair, "15");
  const double without_both = energy_without(pair, "2 15");
  const double tolerance = 24 * energy_tolerance();
  setenv("DPFORCE_NEIGHBORS", "own", 1);
  session_start();
  const bool ready = session_run(CELL "%s", pair);
  unsetenv("DPFORCE_NEIGHBORS");
  ASSERTm(session_error(), ready);
  RUN("group gas id 2 15\nfix exchange gas gcmc 1 20 0 2 77 1e6 -5000 0 max 0 %s", option);
  trials seen = {0};
  ASSERTm(session_error(), watch_one_step(&seen));
  ASSERT_LOGGED("neighbors: found");
  ASSERT_NEAR(22, session_value("atoms"), 0);

  /* The setup, the state before the moves, two trials, and the step itself. */
  ASSERT_EQ_FMT(5, seen.count, "%d");
  ASSERT_NEAR(24 * record_value(reference_record(frame), "energy", 0), seen.energies[1], tolerance);
  ASSERT_NEAR(nearest(seen.energies[2], without_2, without_15), seen.energies[2], tolerance);
  ASSERT_NEAR(without_both, seen.energies[3], tolerance);
  ASSERT_NEAR(without_both, seen.energies[4], tolerance);
  PASS();
}

/* Every insertion succeeds, and `min` forbids deletions. */
TEST insertions_see_the_new_atom(const char *pair) {
  session_start();
  RUN("variable triclinic index 0\n" CELL
      "%sgroup gas empty\nfix exchange gas gcmc 1 12 0 2 77 1e6 5000 0 min 99",
      pair);
  trials seen = {0};
  ASSERTm(session_error(), watch_one_step(&seen));
  const int inserted = (int)session_value("atoms") - 24;
  ASSERT(inserted >= 2);
  ASSERT_EQ_FMT(inserted + 3, seen.count, "%d");
  RUN("unfix exchange");
  for (int k = inserted; k > 0; k--) {
    RUN("run 0");
    ASSERT_NEAR(session_value("pe"), seen.energies[1 + k], 36 * energy_tolerance());
    RUN("group newest id %d\ndelete_atoms group newest compress no", 24 + k);
  }
  PASS();
}

/* The region is so small that the trial's place is known. */
TEST widom_sees_its_trial_atom(const char *pair) {
  session_start();
  RUN("variable triclinic index 0\n" CELL
      "%sregion spot block 3 3.000000000001 3 3.000000000001 3.5 3.500000000001\n"
      "fix probe all widom 1 1 2 77 300 region spot",
      pair);
  trials seen = {0};
  ASSERTm(session_error(), watch_one_step(&seen));
  RUN("unfix probe\ncreate_atoms 2 single 3 3 3.5\nrun 0");
  ASSERT_NEAR(session_value("pe"), seen.energies[2], 25 * energy_tolerance());
  PASS();
}

/* Large enough for each rank to evaluate only what has changed. With LAMMPS's list it does not. */
static bool start_large(const char *source, bool triclinic) {
  const int side = (device_is("gpu") ? 8 : 4) + (session_rank_count() > 1 ? 2 : 0);
  setenv("DPFORCE_NEIGHBORS", source, 1);
  session_start();
  return session_run(
      "variable triclinic index %d\nvariable types index 3\n" CELL
      "set atom 2*3 type 3\nreplicate %d %d %d\ngroup gas type 2\npair_style deepmd " WATER
      "\npair_coeff * * O H O\n",
      triclinic, side, side, side);
}

TEST trials_equal_whole_evaluations(const char *fix, bool triclinic) {
  if (strstr(fix, "sgcmc") && session_rank_count() > 1) SKIPm("fix sgcmc needs one rank");
  trials seen[2] = {{0}};
  double energies[2], pressures[2];
  for (int own = 0; own < 2; own++) {
    ASSERTm(session_error(), start_large(own ? "own" : "lammps", triclinic));
    RUN("velocity all create 300 1 loop geom\ntimestep 0.0005\nfix move all nve\nfix trial %s",
        fix);
    RUN("thermo_style custom step pe press");
    ASSERTm(session_error(), watch_one_step(&seen[own]));
    RUN("run 3");
    energies[own] = session_value("pe");
    pressures[own] = session_value("press");
    ASSERT_EQ(own, strstr(session_text("log"), "evaluated only what had changed") != NULL);
  }
  const double tolerance = session_value("atoms") * energy_tolerance();
  ASSERT_EQ_FMT(seen[0].count, seen[1].count, "%d");
  for (int k = 0; k < seen[0].count; k++)
    ASSERT_NEAR(seen[0].energies[k], seen[1].energies[k], tolerance);
  ASSERT_NEAR(energies[0], energies[1], tolerance);
  const double bars_per_force = 1.6e5; /* over 1 A, with 10 A^3 for each atom */
  ASSERT_NEAR(pressures[0], pressures[1], bars_per_force * force_tolerance());
  PASS();
}

/* So many trials that their forces are given up. The step's own call must get them back. */
TEST steps_between_long_series_of_trials_have_forces(const char *fix) {
  const record *records[2];
  for (int own = 0; own < 2; own++) {
    ASSERTm(session_error(), start_large(own ? "own" : "lammps", false));
    RUN("group first id 1:24\nvariable watched delete\nvariable watched index first\n"
        "timestep 0.0005\nfix move all nve\nfix trial %s\nrun 2\n" RECORD,
        fix);
    records[own] = session_record("out");
  }
  ASSERT_LOGGED("evaluated only what had changed");
  ASSERT_NO(records_differ(records[0], records[1], 1));
  PASS();
}

TEST ties_without_ids_equal_whole_evaluations(void) {
  double energies[2];
  for (int own = 0; own < 2; own++) {
    setenv("DPFORCE_NEIGHBORS", own ? "own" : "lammps", 1);
    session_start();
    RUN("variable cells index 14\ninclude " PARTS
        "ties.in\n"
        "fix trial all atom/swap 1 2 7 1e9 ke no types 1 2\nthermo_style custom step pe\nrun 1");
    energies[own] = session_value("pe/atoms");
  }
  ASSERT_NEAR(energies[0], energies[1], energy_tolerance());
  PASS();
}

/* A program may catch an error in a trial, and go on. The fix then still says that it is active. */
TEST forces_return_after_an_error_in_a_trial(void) {
  const record *records[2];
  for (int failed = 0; failed < 2; failed++) {
    session_start();
    RUN("variable types index 3\n" CELL WATER_PAIR);
    if (failed)
      ASSERT_REFUSED("atoms of type 3",
                     "group one id 2\n"
                     "fix trial one atom/swap 1 1 7 300 semi-grand yes types 2 3 mu 0 0\nrun 1");
    RUN("pair_coeff * * O H H\ntimestep 0.0005\nfix move all nve\nthermo_style custom step pe\n"
        "run 3\nthermo_style custom step pe c_virial[*]\nrun 0\n" RECORD);
    records[failed] = session_record("out");
  }
  ASSERT_NO(records_differ(records[0], records[1], 1));
  PASS();
}

static double largest_difference(const char *a, const char *b, int *count) {
  double largest = 0;
  for (char *a_end, *b_end;; a = a_end, b = b_end, ++*count) {
    const double gap = fabs(strtod(a, &a_end) - strtod(b, &b_end));
    if (a_end == a || b_end == b) return a_end == a && b_end == b ? largest : NAN;
    if (!(gap <= largest)) largest = gap;
    if (isnan(gap)) return gap;
  }
}

/* The step is long, so that a force's tolerance also holds for its differences. */
TEST force_constants_equal_whole_evaluations(const char *command) {
  char *expected = NULL;
  for (int own = 0; own < 2; own++) {
    const bool ok = start_large(own ? "own" : "lammps", false) &&
                    session_run("group two id 1 2\n%s two regular 0.25 file ${out}", command);
    if (!ok) free(expected);
    ASSERTm(session_error(), ok);
    if (!own) expected = strdup(session_text("out"));
  }
  int count = 0;
  const double difference = largest_difference(expected, session_text("out"), &count);
  free(expected);
  ASSERT(count >= 36);
  ASSERT_NEAR(0, difference, 1e-8 + 16 * force_tolerance());
  ASSERT_LOGGED("evaluated only what had changed");
  PASS();
}

SUITE(monte_carlo) {
  /* fix sgcmc draws a number only if the energy rises, so no trial may leave that level. */
  static const char *const fixes[] = {"all atom/swap 1 8 7 20000 ke no types 2 3",
                                      "gas gcmc 1 6 4 2 7 20000 -5 0.3", "gas widom 1 6 2 7 300",
                                      "all sgcmc 1 $(10/atoms) 20000 0.1 0.2 randseed 7"};
  SET_TEARDOWN(session_forget_neighbor_source, NULL);
  for (int k = 0; k < COUNT(fixes); k++) RUN_TESTp(trials_equal_whole_evaluations, fixes[k], false);
  RUN_TESTp(trials_equal_whole_evaluations, fixes[1], true);
  RUN_TEST1(steps_between_long_series_of_trials_have_forces,
            "all atom/swap 1 30 7 20000 ke no types 2 3");
  RUN_TEST1(steps_between_long_series_of_trials_have_forces, "gas gcmc 1 20 20 2 7 20000 -5 0.3");
  RUN_TEST(ties_without_ids_equal_whole_evaluations);
  RUN_TEST(forces_return_after_an_error_in_a_trial);
  RUN_TEST1(force_constants_equal_whole_evaluations, "dynamical_matrix");
  RUN_TEST1(force_constants_equal_whole_evaluations, "third_order");
  RUN_TESTp(two_deletions_in_one_step_of_a_first_run, WATER_PAIR, "frame.txt", "");
  RUN_TESTp(two_deletions_in_one_step_of_a_first_run, WATER_PAIR, "frame.txt", "full_energy");
  RUN_TESTp(two_deletions_in_one_step_of_a_first_run, DPA3_PAIR, "dpa3_frame.txt", "");
  RUN_TEST1(insertions_see_the_new_atom, WATER_PAIR);
  RUN_TEST1(insertions_see_the_new_atom, DPA3_PAIR);
  RUN_TEST1(widom_sees_its_trial_atom, DPA3_PAIR);
}
