/* The model sees bonded neighbors, and everything else follows special_bonds as before. */
#include "support/session.h"

/* bonds.in, with bonds that add no energy. */
#define IDLE_BONDS "include " PARTS "bonds.in\nbond_coeff 1 0 1\n"
#define SOME_EXCLUDED \
  "group some id 1:9\ngroup others id 16:24\nneigh_modify exclude group some others\n"

static double deepmd_energy(const char *reference) {
  return 24 * record_value(reference_record(reference), "energy", 0);
}

TEST bonds_change_nothing(const char *source, const char *weights) {
  setenv("DPFORCE_NEIGHBORS", source, 1);
  session_start();
  RUN(IDLE_BONDS WATER_PAIR "special_bonds %s\ninclude " PARTS "per_atom.in", weights);
  ASSERT_LOGGED(strcmp(source, "own") == 0 ? "neighbors: found" : "neighbors: LAMMPS's list");
  ASSERT_AS_DEEPMD("frame", 1);
  PASS();
}

TEST exclusions_still_hide_atoms(void) {
  session_start();
  RUN(IDLE_BONDS WATER_PAIR SOME_EXCLUDED "run 0\n" RECORD);
  ASSERT_AS_DEEPMD("exclude", 1);
  PASS();
}

/* The reference is DeePMD-kit's under the default special_bonds, with no exclusion. The larger box
 * keeps each molecule's images, which share its ID, past the cutoff. */
TEST excluding_molecules_gives_what_deepmd_gives(void) {
  session_start();
  RUN("include " PARTS
      "bonds.in\nvariable molecule atom ceil(id/3)\nset group all mol v_molecule\n"
      "replicate 2 2 2\n" WATER_PAIR "neigh_modify exclude molecule/intra all\nrun 0");
  ASSERT_NEAR(deepmd_energy("special_bonds.txt"), session_value("pe/8"), 24 * energy_tolerance());
  PASS();
}

#define MODEL_COEFF "pair_coeff * * deepmd O H NULL\n"
#define WATCH "compute near all coord/atom cutoff 1.8\ncompute sum all reduce sum c_near\n"

/* `other` is a sub-style, and `coeff` its pair_coeff. Type 3 has no atoms. */
TEST hybrid_keeps_each_view(const char *source, const char *other, const char *coeff,
                            const char *more, const char *reference) {
  setenv("DPFORCE_NEIGHBORS", source, 1);
  session_start();
  RUN("variable types index 3\n" IDLE_BONDS
      "pair_style hybrid/overlay zero 5 %s\npair_coeff * * zero\npair_coeff %s\n%s" WATCH
      "thermo_style custom pe c_sum\nrun 0",
      other, coeff, more);
  const double energy = session_value("pe"), neighbors = session_value("c_sum");
  ASSERT(energy != 0);
  session_start();
  RUN("variable types index 3\n" IDLE_BONDS "pair_style hybrid/overlay deepmd " WATER
      " %s\n" MODEL_COEFF "pair_coeff %s\n%s" WATCH
      "thermo_style custom pe c_sum\nneigh_modify every 1 delay 0 check no\nrun 2",
      other, coeff, more);
  ASSERT_NEAR(energy + deepmd_energy(reference), session_value("pe"), 24 * energy_tolerance());
  ASSERT_NEAR(neighbors, session_value("c_sum"), 0);
  PASS();
}

SUITE(bonds) {
  static const char *const sources[] = {"lammps", "own"};
  static const char *const many_body = "* * sw " MANY_BODY_FILE " X X X";
  SET_TEARDOWN(session_forget_neighbor_source, NULL);
  for (int r = 0; r < COUNT(sources); r++) {
    RUN_TESTp(bonds_change_nothing, sources[r], "lj/coul 0 0 0");
    RUN_TESTp(bonds_change_nothing, sources[r], "lj/coul 0.5 0 1");
    RUN_TESTp(hybrid_keeps_each_view, sources[r], "lj/cut 4", "* * lj/cut 0.01 1.5", "",
              "frame.txt");
    RUN_TESTp(hybrid_keeps_each_view, sources[r], "sw", many_body, "", "frame.txt");
  }
  RUN_TESTp(hybrid_keeps_each_view, "own", "sw", many_body, "pair_coeff * 3 none\n", "frame.txt");
  RUN_TESTp(hybrid_keeps_each_view, "own", "sw", many_body, SOME_EXCLUDED, "exclude.txt");
  RUN_TEST(exclusions_still_hide_atoms);
  RUN_TEST(excluding_molecules_gives_what_deepmd_gives);
}
