/* The two sources of neighbor candidates, and ghosts under newton off. */
#include "support/session.h"

TEST source_matches_deepmd(const char *wish, const char *deck, const char *banner) {
  setenv("DPFORCE_NEIGHBORS", wish, 1);
  session_start();
  RUN("variable hybrid index hybrid\ninclude " DECKS "%s.in", deck);
  ASSERT_LOGGED(banner);
  ASSERT_ROWS_AS_DEEPMD(deck, TRAJECTORY_SLACK);
  ASSERT_AS_DEEPMD(deck, TRAJECTORY_SLACK);
  PASS();
}

TEST default_source_follows_the_device(void) {
  session_start();
  RUN(CELL WATER_PAIR "run 0");
  ASSERT_LOGGED(device_is("gpu")         ? "neighbors: found on the GPU"
                : device_is("reference") ? "neighbors: LAMMPS's list, because of device reference"
                                         : "neighbors: found by dpforce");
  PASS();
}

/* Hot atoms in a shrinking box, with many rebuilds. */
TEST sources_give_the_same_forces(void) {
  static const char *const sources[] = {"lammps", "own"};
  const record *records[2];
  for (int r = 0; r < 2; r++) {
    setenv("DPFORCE_NEIGHBORS", sources[r], 1);
    session_start();
    RUN(CELL WATER_PAIR
        "neighbor 0.4 bin\nvelocity all create 3000 1\ntimestep 0.0005\nfix move all nve\n"
        "fix squeeze all deform 1 x scale 0.97\nrun 30\n" RECORD);
    ASSERT(session_value("nbuild") >= 3);
    records[r] = session_record("out");
  }
  ASSERT_NO(records_differ(records[0], records[1], TRAJECTORY_SLACK));
  PASS();
}

TEST sources_agree_on_a_frame(const char *deck) {
  const record *records[2];
  for (int r = 0; r < 2; r++) {
    setenv("DPFORCE_NEIGHBORS", r ? "own" : "lammps", 1);
    session_start();
    RUN("units metal\n%s\nmass * 1\npair_coeff * *\ninclude " PARTS "recorder.in\nrun 0\n" RECORD,
        deck);
    records[r] = session_record("out");
  }
  ASSERT_NO(records_differ(records[0], records[1], 1));
  PASS();
}

/* sel cuts through a shell, and LAMMPS sorts the atoms out of the order of their IDs. */
#define TIES                                                                                    \
  "atom_modify sort 1 1.0\nlattice fcc 2.6\nregion cell block 0 3 0 3 0 3\ncreate_box 2 cell\n" \
  "create_atoms 1 box\ndisplace_atoms all move 1 2 1\npair_style deepmd " MODELS                \
  "compressed-original-sel.pb"
/* The box is thin and periodic along z, but LAMMPS makes no images there. */
#define PLANE                                                                             \
  "dimension 2\nlattice hex 2.5\nregion cell block 0 3 0 2 -0.5 0.5\ncreate_box 2 cell\n" \
  "create_atoms 1 box\npair_style deepmd " WATER

TEST include_group_hides_the_other_atoms(void) {
  setenv("DPFORCE_NEIGHBORS", "own", 1);
  session_start();
  RUN(CELL WATER_PAIR
      "group kept id 4:21\natom_modify first kept\nneigh_modify include kept\nrun 0");
  ASSERT_LOGGED("neighbors: found");
  const double energy = session_value("pe");
  session_start();
  RUN(CELL WATER_PAIR "group rest id 1:3 22:24\ndelete_atoms group rest\nrun 0");
  ASSERT_NEAR(session_value("pe"), energy, 18 * energy_tolerance());
  PASS();
}

/* LAMMPS would trim a sub-style's list to the bare cutoff, and atoms would then move in unseen. */
TEST hybrid_list_keeps_its_skin(void) {
  static const char *const builds[] = {"once yes", "every 1 check no"};
  const record *records[2];
  setenv("DPFORCE_NEIGHBORS", "lammps", 1);
  for (int b = 0; b < 2; b++) {
    session_start();
    RUN(CELL "pair_style hybrid/overlay deepmd " WATER
             " zero 2.0\n"
             "pair_coeff * * deepmd O H\npair_coeff * * zero\npair_modify neigh/trim yes\n"
             "neighbor 2.0 bin\nneigh_modify %s\ngroup mover id 1\n"
             "fix move mover move linear 300 0 0\nrun 3\n" RECORD,
        builds[b]);
    records[b] = session_record("out");
  }
  ASSERT_NO(records_differ(records[1], records[0], 1));
  PASS();
}

/* LAMMPS would keep the stencil of the old bins, because the step has not changed. */
TEST list_follows_a_box_that_changes_within_a_step(const char *pair) {
  setenv("DPFORCE_NEIGHBORS", "lammps", 1);
  session_start();
  RUN("variable types index 3\n" CELL "%s\nrun 0", pair);
  const double energy = session_value("pe/atoms");
  RUN("replicate 2 1 1\nrun 0");
  ASSERT_NEAR(energy, session_value("pe/atoms"), energy_tolerance());
  PASS();
}

TEST newton_off_matches_newton_on(const char *setting, const char *deck) {
  session_start();
  RUN("newton %s\ninclude " DECKS "%s.in", setting, deck);
  ASSERT_AS_DEEPMD(deck, TRAJECTORY_SLACK);
  ASSERT_ROWS_AS_DEEPMD(deck, TRAJECTORY_SLACK);
  PASS();
}

TEST tiled_communication_folds_ghosts_too(void) {
  session_start();
  RUN("comm_style tiled\nnewton off\n" CELL
      "replicate 2 2 2\nbalance 0.9 rcb\n"
      "pair_style deepmd " TWO_WATERS " " MODELS "water-2.pb " MODELS
      "water-3.pb "
      "out_file ${out}.devi\npair_coeff * *\nrun 0");
  const record *expected = reference_record("deviation.txt.devi");
  const record *actual = session_record("out.devi");
  ASSERT_NEAR(record_value(expected, "avg_devi_f", 0), record_value(actual, "avg_devi_f", 0),
              1e-7 + force_tolerance());
  PASS();
}

SUITE(neighbors) {
  static const struct {
    const char *wish, *deck, *banner;
  } sources[] = {
      {"lammps", "deviation", "LAMMPS's list, because of DPFORCE_NEIGHBORS"},
      {"own", "deviation", "neighbors: found"},
      {"own", "swap", "neighbors: found"},
      {"own", "kspace", "neighbors: found"},
      {"own", "overlay", "neighbors: found"},
      {"own", "exclude", "neighbors: found"},
      {"own", "hybrid", "neighbors: found"},
      {"lammps", "exclude", "LAMMPS's list, because of DPFORCE_NEIGHBORS"},
      {"lammps", "hybrid", "LAMMPS's list, because of DPFORCE_NEIGHBORS"},
      {"lammps", "kspace", "LAMMPS's list, because of DPFORCE_NEIGHBORS"},
  };
  SET_TEARDOWN(session_forget_neighbor_source, NULL);
  for (int k = 0; k < COUNT(sources); k++) {
    RUN_TESTp(source_matches_deepmd, sources[k].wish, sources[k].deck, sources[k].banner);
  }
  RUN_TEST(default_source_follows_the_device);
  RUN_TEST(sources_give_the_same_forces);
  RUN_TEST1(sources_agree_on_a_frame, TIES);
  RUN_TEST1(sources_agree_on_a_frame, PLANE);
  RUN_TEST(include_group_hides_the_other_atoms);
  RUN_TEST(hybrid_list_keeps_its_skin);
  RUN_TEST1(list_follows_a_box_that_changes_within_a_step, WATER_PAIR);
  RUN_TEST1(list_follows_a_box_that_changes_within_a_step,
            "pair_style hybrid deepmd " WATER
            " zero 2\npair_coeff * * deepmd O H NULL\npair_coeff * 3 zero");
  RUN_TESTp(newton_off_matches_newton_on, "off", "deviation");
  RUN_TESTp(newton_off_matches_newton_on, "off on", "overlay");
  RUN_TEST(tiled_communication_folds_ghosts_too);
}
