/* Atom types that have no atoms at first, and atoms that no pair style acts on. */
#include "support/session.h"

#define THREE_TYPES "variable types index 3\nvariable triclinic index 0\n" CELL
#define WITH_A_THIRD THREE_TYPES "set atom 4 type 3\n"
#define NO_STYLE "no pair style acts on the atoms of type 3"

TEST atoms_left_out_are_refused(const char *pair, const char *cause) {
  session_start();
  RUN(THREE_TYPES "%s\nrun 0", pair);
  ASSERT_FALSE(strstr(session_text("log"), "WARNING: dpforce"));
  ASSERT_REFUSED(NO_STYLE, "set atom 4 type 3\nrun 0");
  ASSERTm(session_error(), strstr(session_error(), cause) && strstr(session_error(), "NULL"));
  PASS();
}

TEST atoms_that_appear_are_refused(const char *arrival) {
  session_start();
  RUN(THREE_TYPES WATER_PAIR "region all_of_it block 0 6 0 6 0 6\ngroup none empty\nrun 1");
  ASSERT_REFUSED(NO_STYLE, "%s", arrival);
  PASS();
}

/* Whatever else acts on atom 4 here adds no energy. */
TEST atoms_that_are_provided_for_pass(const char *pair) {
  session_start();
  RUN(CELL WATER_PAIR "group gone id 4\ndelete_atoms group gone\nrun 0");
  const double energy = session_value("pe");
  session_start();
  RUN(WITH_A_THIRD
      "change_box all triclinic xy final 0.9 xz final -0.6 yz final 0.4 remap\n%s\nrun 0",
      pair);
  ASSERT_NEAR(energy, session_value("pe"), 24 * energy_tolerance());
  PASS();
}

/* These commands compute forces, but skip the pair style's setup. */
TEST types_are_judged_alike_without_a_run(const char *pair, const char *command) {
  session_start();
  RUN(THREE_TYPES "group one id 1\nwrite_dump all atom ${scratch}/frame\n%s\n%s", pair, command);
  ASSERT_LOGGED("dpforce neighbors: ");
  ASSERT_REFUSED(NO_STYLE, "set atom 4 type 3\n%s", command);
  PASS();
}

/* Two of five elements, in a box so long that some of four ranks never see a newcomer. */
#define ALLOY                                                                   \
  "variable types index 5\nvariable triclinic index 0\nprocessors 1 1 *\n" CELL \
  "change_box all x scale 1.6 y scale 1.6 z scale 1.6 remap\nreplicate 1 1 4\n" \
  "region low block 0 8 0 8 3 4\n"
#define ALLOY_PAIR(device) "pair_style deepmd %s" device "\npair_coeff * * %s\n"

/* The reference back end has no tables. */
TEST new_element_gets_its_tables(const char *model, const char *elements, const char *source,
                                 const char *arrival) {
  setenv("DPFORCE_NEIGHBORS", source, 1);
  session_start();
  RUN(ALLOY ALLOY_PAIR("") "run 1\n%s\n" RECORD
                           "variable new atom type>2\n"
                           "group new variable new",
      model, elements, arrival);
  ASSERT(session_value("count(new)") > 0);
  const record *grown = session_record("out");
  RUN("unfix arrive\nshell rm ${out}\n" ALLOY_PAIR(" device reference") "run 0\n" RECORD, model,
      elements);
  ASSERT_NO(records_differ(session_record("out"), grown, 1));
  PASS();
}

#define OVER(other) "pair_style hybrid/overlay deepmd " WATER " " other "\n"

SUITE(types) {
  static const char *const sources[] = {"lammps", "own"};
  static const char *const arrivals[] = {
      "fix arrive all deposit 2 5 2 7 region low near 1.5\nrun 4",
      "group gas empty\nfix arrive gas gcmc 1 4 0 4 7 1e6 5000 0 region low min 99\nrun 1",
      "fix arrive all atom/swap 1 4 7 1e6 semi-grand yes types 1 2 3 mu 0 0 5000\nrun 1",
      "fix arrive all nve\nneigh_modify check no\nrun 0\nset atom 4 type 3\nrun 1 pre no"};
  static const char *const without_setup[] = {
      "rerun ${scratch}/frame dump x y z",
      "dynamical_matrix one regular 0.01 file ${scratch}/matrix",
      "third_order one regular 0.01 file ${scratch}/matrix"};
  SET_TEARDOWN(session_forget_neighbor_source, NULL);
  RUN_TESTp(atoms_left_out_are_refused, WATER_PAIR, "pair_coeff names only 2 of the 3");
  RUN_TESTp(atoms_left_out_are_refused, "pair_style deepmd " WATER "\npair_coeff * *",
            "the model covers only 2 of the 3");
  RUN_TESTp(atoms_left_out_are_refused,
            OVER("zero 2") "pair_coeff * * deepmd O H\npair_coeff 1 2 zero", "names only 2");
  RUN_TESTp(atoms_left_out_are_refused,
            OVER("dpforce " WATER) "pair_coeff * * deepmd O\npair_coeff * * dpforce O H",
            "names only 1");
  RUN_TEST1(atoms_that_appear_are_refused, "fix add all deposit 1 3 2 7 region all_of_it\nrun 3");
  RUN_TEST1(atoms_that_appear_are_refused, "fix add none gcmc 1 9 0 3 7 300 0 0\nrun 1");
  RUN_TEST1(atoms_that_appear_are_refused, "set atom 4 type 3\nrun 1 pre no");
  RUN_TEST1(atoms_that_are_provided_for_pass,
            "pair_style deepmd " WATER "\npair_coeff * * O H NULL");
  RUN_TEST1(atoms_that_are_provided_for_pass,
            OVER("lj/cut 3") "pair_coeff * * deepmd\npair_coeff 1 3 lj/cut 0 1");
  RUN_TEST1(atoms_that_are_provided_for_pass,
            "pair_style hybrid/scaled 1 deepmd " WATER " 0 dpforce " WATER
            "\npair_coeff * * deepmd O H\npair_coeff * * dpforce NULL NULL O");
  for (int k = 0; k < COUNT(without_setup); k++) {
    RUN_TESTp(types_are_judged_alike_without_a_run, WATER_PAIR, without_setup[k]);
    RUN_TESTp(types_are_judged_alike_without_a_run,
              OVER("zero 2") "pair_coeff * * deepmd O H\npair_coeff 1 1 zero", without_setup[k]);
    RUN_TESTp(types_are_judged_alike_without_a_run,
              OVER("dpforce " WATER) "pair_coeff * * deepmd O\npair_coeff * * dpforce O H",
              without_setup[k]);
  }
  for (int r = 0; r < COUNT(sources); r++)
    for (int k = 0; k < COUNT(arrivals); k++)
      RUN_TESTp(new_element_gets_its_tables, MODELS "five-elements.pb", "", sources[r],
                arrivals[k]);
  for (int k = 0; k < COUNT(arrivals); k++)
    RUN_TESTp(new_element_gets_its_tables, DPA3, "O O H H H", "own", arrivals[k]);
}
