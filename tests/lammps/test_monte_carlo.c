/* The energies that Monte Carlo fixes see must equal separate evaluations. */
#include <math.h>

#include "library.h"
#include "support/session.h"

/* Monte Carlo fixes call post_force after each trial's energy, so fix external can watch them. */
typedef struct {
  int count;
  double energies[64];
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
  ASSERT_LOGGED("LAMMPS's list, because pairs are excluded");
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

SUITE(monte_carlo) {
  RUN_TESTp(two_deletions_in_one_step_of_a_first_run, WATER_PAIR, "frame.txt", "");
  RUN_TESTp(two_deletions_in_one_step_of_a_first_run, WATER_PAIR, "frame.txt", "full_energy");
  RUN_TESTp(two_deletions_in_one_step_of_a_first_run, DPA3_PAIR, "dpa3_frame.txt", "");
  RUN_TEST1(insertions_see_the_new_atom, WATER_PAIR);
  RUN_TEST1(insertions_see_the_new_atom, DPA3_PAIR);
  RUN_TEST1(widom_sees_its_trial_atom, DPA3_PAIR);
}
