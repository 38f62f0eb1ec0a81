/* Each deck must write what it wrote in DeePMD-kit's LAMMPS; see make_references.sh. */
#include "support/session.h"

TEST matches_deepmd(const char *deck, double slack) {
  session_start();
  RUN("include " DECKS "%s.in", deck);
  ASSERT_AS_DEEPMD(deck, slack);
  ASSERT_ROWS_AS_DEEPMD(deck, slack);
  PASS();
}

static void run_decks(const char *const *decks, int count, double slack) {
  for (int k = 0; k < count; k++) RUN_TESTp(matches_deepmd, decks[k], slack);
}

SUITE(trajectories) {
  static const char *const decks[] = {"nve",  "nvt",  "npt",      "triclinic", "thin",
                                      "null", "slab", "minimize", "dpa4c_nve"};
  run_decks(decks, COUNT(decks), TRAJECTORY_SLACK);
}

SUITE(drop_in) {
  static const char *const frames[] = {"frame",
                                       "heat_flux",
                                       "swap",
                                       "scaled",
                                       "kspace",
                                       "exclude",
                                       "parameters",
                                       "vectors_from_computes",
                                       "deviation_relative"};
  static const char *const runs[] = {"deviation",
                                     "adapt",
                                     "fep",
                                     "hybrid",
                                     "overlay",
                                     "fparam_from_compute",
                                     "fparam_from_fix",
                                     "fparam_from_fix_scalar",
                                     "aparam_from_compute"};
  run_decks(frames, COUNT(frames), 1);
  run_decks(runs, COUNT(runs), TRAJECTORY_SLACK);
}
