/* DPA-2 to DPA-4: ghosts take their owners' features on one rank, and are sent them on several. */
#include <math.h>

#include "library.h"
#include "support/session.h"

#define OVERFLOWING OWN_MODELS "overflowing.pt"
/* On four ranks, only the third has atoms. */
#define FAR_UP \
  "processors 1 1 *\nvariable triclinic index 0\n" CELL "change_box all z final -45 35\n"

TEST matches_deepmd(const char *setting, const char *deck, double slack) {
  session_start();
  RUN("%s\ninclude " DECKS "%s.in", setting, deck);
  ASSERT_AS_DEEPMD(deck, slack);
  ASSERT_ROWS_AS_DEEPMD(deck, slack);
  PASS();
}

TEST lammps_list_gives_the_same(void) {
  setenv("DPFORCE_NEIGHBORS", "lammps", 1);
  return matches_deepmd("", "dpa_deviation", TRAJECTORY_SLACK);
}

/* LAMMPS needs IDs in a triclinic box. The cell is thinner than the cutoff. */
TEST ghosts_need_no_ids(void) {
  double energies[2];
  for (int k = 0; k < 2; k++) {
    session_start();
    RUN("units metal\natom_modify id %s\nregion cell block 0 3.1 0 3.0 0 3.2\n"
        "create_box 2 cell\nmass 1 16\nmass 2 1\ncreate_atoms 1 single 1.5 1.6 1.4\n"
        "create_atoms 2 single 2.35 1.9 1.7\ncreate_atoms 2 single 1.0 2.4 1.55\n%s\n" DPA3_PAIR
        "run 0",
        k ? "no" : "yes map yes", k ? "" : "replicate 2 2 2");
    energies[k] = session_value("pe/atoms");
  }
  ASSERT_NEAR(energies[0], energies[1], energy_tolerance());
  PASS();
}

/* Ranks of unequal shapes then have several partners in each direction. */
TEST tiled_supercell_equals_its_cell(const char *newton) {
  const char *per_atom = "compute nine all centroid/stress/atom NULL virial\nrun 0";
  double virials[9];
  session_start();
  RUN(CELL DPA3_PAIR "%s", per_atom);
  for (int c = 0; c < 9; c++) virials[c] = session_value(text_of("C_nine[5][%d]/v_nktv2p", c + 1));
  session_start();
  RUN("comm_style tiled\nnewton %s\n" CELL "replicate 3 2 1\nbalance 0.9 rcb\n" DPA3_PAIR "%s",
      newton, per_atom);
  const record *deepmd = reference_record("dpa3_frame.txt");
  ASSERT_NEAR(record_value(deepmd, "energy", 0), session_value("pe/atoms"), energy_tolerance());
  for (int id = 5; id <= 6 * 24; id += 24) {
    ASSERT_NEAR(record_value(deepmd, "fy", 4), session_value(text_of("fy[%d]", id)),
                force_tolerance());
    for (int c = 0; c < 9; c++)
      ASSERT_NEAR(virials[c], session_value(text_of("C_nine[%d][%d]/v_nktv2p", id, c + 1)),
                  2 * force_tolerance() * fmax(1, fabs(virials[c])));
  }
  PASS();
}

/* Atoms are sorted anew and change ranks, so each ghost's owner changes. */
TEST owners_follow_every_rebuild(void) {
  session_start();
  RUN(CELL DPA3_PAIR
      "atom_modify sort 1 2.0\nneigh_modify every 1 delay 0 check no\n"
      "fix drift all move linear 6.4 0 0\ntimestep 0.25\nrun 4\n" RECORD);
  const record *deepmd = reference_record("dpa3_frame.txt"), *moved = session_record("out");
  ASSERT_NEAR(record_value(deepmd, "energy", 0), record_value(moved, "energy", 0),
              energy_tolerance());
  for (int i = 0; i < 24; i++)
    ASSERT_NEAR(record_value(deepmd, "fz", i), record_value(moved, "fz", i), force_tolerance());
  PASS();
}

TEST instances_of_a_hybrid_add_up(void) {
  const record *deepmd = reference_record("dpa3_frame.txt");
  session_start();
  RUN(CELL "pair_style hybrid/scaled 0.25 deepmd " DPA3 " 1 zero 7.0 0.75 dpforce " DPA3
           "\npair_coeff * * deepmd O H\npair_coeff * * zero\npair_coeff * * dpforce O H\nrun 0");
  ASSERT_NEAR(record_value(deepmd, "energy", 0), session_value("pe/atoms"), energy_tolerance());
  ASSERT_NEAR(record_value(deepmd, "fx", 0), session_value("fx[1]"), force_tolerance());
  ASSERT_NEAR(record_value(deepmd, "xy", 0), session_value("c_virial[4]*v_per_atom"),
              force_tolerance());
  PASS();
}

/* No message may pass through an atom that the model does not see. */
TEST hidden_atoms_are_as_if_deleted(const char *hiding) {
  const char *system =
      "variable types index 3\n" CELL "group kept id 4:21\ngroup rest id 1:3 22:24";
  session_start();
  RUN("%s\ndelete_atoms group rest compress no\n" DPA3_PAIR "run 0", system);
  const double energy = session_value("pe"), force = session_value("fx[4]");
  session_start();
  RUN("%s\n%s\nrun 0", system, hiding);
  ASSERT_NEAR(energy, session_value("pe"), 18 * energy_tolerance());
  ASSERT_NEAR(force, session_value("fx[4]"), force_tolerance());
  PASS();
}

/* The ranks without atoms learn the cause, and LAMMPS can go on. */
TEST failure_is_told_by_every_rank(const char *models, int infinite_columns) {
  session_start();
  RUN(FAR_UP
      "pair_style deepmd %s out_file ${out}.devi\npair_coeff * *\nrun 0\n"
      "create_atoms 2 single $(x[4]) $(y[4]) $(z[4])",
      models);
  ASSERT_REFUSED("coincides with another atom", "run 0");
  ASSERT(strstr(session_error(), "dpforce, step 0: "));
  ASSERT_EQ_FMT(infinite_columns, count_in(session_text("out.devi"), " inf"), "%d");
  PASS();
}

TEST failed_member_gives_an_infinite_row(const char *first) {
  session_start();
  RUN(FAR_UP "pair_style deepmd %s\npair_coeff * *\nrun 0", first);
  const double energy = session_value("pe/atoms");
  RUN("pair_style deepmd %s " OVERFLOWING " " DPA2
      " out_freq 1 out_file ${out}.devi\n"
      "pair_coeff * *",
      first);
  ASSERTm(session_error(), session_run_capturing_stderr("run 1"));
  ASSERT_NEAR(energy, session_value("pe/atoms"), energy_tolerance());
  ASSERT_EQ_FMT(2 * 6, count_in(session_text("out.devi"), " inf"), "%d");
  ASSERT_LOGGED("the deviation was written as inf (" OVERFLOWING ": atom ");
  PASS();
}

TEST ranks_of_different_precisions_are_refused(void) {
  if (session_rank_count() == 1) SKIPm("this needs several ranks");
  const bool mixed = precision_is_mixed();
  session_start();
  setenv("DPFORCE_PRECISION", session_rank() == 1 ? "mixed" : "double", 1);
  const bool accepted = session_run(CELL DPA3_PAIR);
  setenv("DPFORCE_PRECISION", mixed ? "mixed" : "double", 1);
  ASSERT_FALSE(accepted);
  ASSERTm(session_error(), strstr(session_error(), "all ranks need one precision"));
  PASS();
}

/* The angles' sel is 20, and the edges' 60 is still enough. */
TEST overflow_names_its_edge_set(void) {
  session_start();
  RUN(CELL DPA3_PAIR
      "change_box all x scale 0.7 y scale 0.7 z scale 0.7 remap\n"
      "change_box all y final -9 15 z final -9 15\ncompute near all coord/atom cutoff 3.0\n"
      "compute most all reduce max c_near\nthermo_style custom step c_most");
  ASSERTm(session_error(), session_run_capturing_stderr("run 0"));
  ASSERT_LOGGED(text_of("angles, within 3 A, needs %.0f and has 20", session_value("c_most")));
  PASS();
}

TEST what_needs_a_local_model_is_refused(void) {
  const char *flux =
      "compute ke all ke/atom\ncompute pe all pe/atom\n"
      "compute nine all centroid/stress/atom NULL virial\n"
      "compute flux all heat/flux ke pe nine\nrun 0";
  session_start();
  ASSERT_REFUSED("compute flux is of style heat/flux, which is wrong for a model that passes",
                 CELL DPA3_PAIR "%s", flux);
  session_start();
  RUN(CELL "pair_style deepmd " WATER " " DPA3 " out_file ${out}.devi\npair_coeff * *\n%s", flux);
  session_start();
  ASSERT_REFUSED("third_order leaves out atoms",
                 CELL DPA3_PAIR "third_order all regular 0.01 file ${scratch}/matrix");
  PASS();
}

SUITE(message_passing) {
  static const char *const frames[] = {"dpa3_frame", "dpa2_exclude", "dpa3_swap"};
  static const char *const runs[] = {"dpa3_nve",      "dpa2_nve",    "dpa3_thin",     "dpa2_slab",
                                     "dpa3_minimize", "dpa3_hybrid", "dpa_deviation", "dpa4_nve"};
  SET_TEARDOWN(session_forget_neighbor_source, NULL);
  for (int k = 0; k < COUNT(frames); k++) RUN_TESTp(matches_deepmd, "", frames[k], 1);
  for (int k = 0; k < COUNT(runs); k++) RUN_TESTp(matches_deepmd, "", runs[k], TRAJECTORY_SLACK);
  RUN_TESTp(matches_deepmd, "newton off", "dpa3_frame", 1);
  RUN_TESTp(matches_deepmd, "newton off", "dpa_deviation", TRAJECTORY_SLACK);
  RUN_TESTp(matches_deepmd, "newton off\nvariable hybrid index hybrid", "dpa3_hybrid",
            TRAJECTORY_SLACK);
  RUN_TESTp(matches_deepmd,
            "variable units index real\nvariable eV index $(0.0019872067/8.617343e-5:%.17g)\n"
            "variable nktv2p index 68568.415",
            "dpa3_frame", 1);
  RUN_TEST(lammps_list_gives_the_same);
  RUN_TEST(ghosts_need_no_ids);
  RUN_TEST1(tiled_supercell_equals_its_cell, "on");
  RUN_TEST1(tiled_supercell_equals_its_cell, "off");
  RUN_TEST(owners_follow_every_rebuild);
  RUN_TEST(instances_of_a_hybrid_add_up);
  RUN_TEST1(hidden_atoms_are_as_if_deleted,
            "set group rest type 3\npair_style deepmd " DPA3 "\npair_coeff * * O H NULL");
  RUN_TEST1(hidden_atoms_are_as_if_deleted,
            DPA3_PAIR "atom_modify first kept\nneigh_modify include kept\ncomm_modify group kept");
  RUN_TESTp(failure_is_told_by_every_rank, DPA3, 0);
  RUN_TESTp(failure_is_told_by_every_rank, DPA3 " " WATER, 6);
  RUN_TESTp(failure_is_told_by_every_rank, WATER " " DPA3, 6);
  RUN_TEST1(failed_member_gives_an_infinite_row, WATER);
  RUN_TEST1(failed_member_gives_an_infinite_row, DPA3);
  RUN_TEST(ranks_of_different_precisions_are_refused);
  RUN_TEST(overflow_names_its_edge_set);
  RUN_TEST(what_needs_a_local_model_is_refused);
}
