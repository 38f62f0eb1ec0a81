/* What dpforce's own search leaves out must be what LAMMPS's list leaves out. */
#include "support/session.h"

#define MOLECULES                                                     \
  "variable style index bond\n" CELL                                  \
  "variable molecule atom ceil(id/3)\nset group all mol v_molecule\n" \
  "group some id 1:9\ngroup others id 7:20\n"
/* LAMMPS does not clear the forces of atoms that neigh_modify include leaves out. */
#define CLEAR_REST "group rest subtract all others\nfix clear rest setforce 0 0 0"
#define HOT_RUN                                                                                   \
  "\nneighbor 0.4 bin\nvelocity all create 3000 1 loop geom\ntimestep 0.0005\nfix move all nve\n" \
  "run 20\n" RECORD

static const record *record_with(const char *source, const char *pair, const char *commands) {
  setenv("DPFORCE_NEIGHBORS", source, 1);
  session_start();
  return session_run(MOLECULES "%s%s" HOT_RUN, pair, commands) ? session_record("out") : NULL;
}

TEST own_search_matches_the_list(const char *pair, const char *commands) {
  const record *expected = record_with("lammps", pair, commands);
  ASSERTm(session_error(), expected);
  const record *got = record_with("own", pair, commands);
  ASSERTm(session_error(), got);
  ASSERT_LOGGED("neighbors: found");
  ASSERT(session_value("nbuild") >= 2);
  ASSERT_NO(records_differ(expected, got, TRAJECTORY_SLACK));
  PASS();
}

/* fix atom/swap does not reneighbor, so LAMMPS's list would keep the pairs of the old types. */
TEST swap_changes_which_pairs_are_excluded(void) {
  setenv("DPFORCE_NEIGHBORS", "own", 1);
  session_start();
  RUN("variable types index 3\n" CELL
      "set atom 2 type 3\ngroup pair id 2 15\n"
      "pair_style deepmd " WATER "\npair_coeff * * O H H\nneigh_modify exclude type 1 3\nrun 0");
  const double before = session_value("pe");
  RUN("set atom 2 type 2\nset atom 15 type 3\nrun 0");
  const double after = session_value("pe");
  ASSERT(before - after > 0.01 || after - before > 0.01);
  /* Start from the higher, so that just one swap is accepted. */
  if (before > after) RUN("set atom 2 type 3\nset atom 15 type 2");
  RUN("fix swap pair atom/swap 1 4 7 1 ke no types 2 3\nrun 1");
  ASSERT_NEAR(1, session_value("f_swap[2]"), 0);
  PASS();
}

/* As with stock styles, neigh_modify takes effect only in a run that has its setup. */
TEST exclusions_last_through_pre_no(const char *source, const char *before, const char *between) {
  const record *records[2];
  setenv("DPFORCE_NEIGHBORS", source, 1);
  for (int changed = 0; changed < 2; changed++) {
    session_start();
    RUN(MOLECULES WATER_PAIR
        "%s\nneigh_modify every 1 delay 0 check no\ntimestep 0.0005\nfix move all nve\nrun 1\n"
        "%s\nrun 2 pre no\n" RECORD,
        before, changed ? between : "");
    records[changed] = session_record("out");
  }
  ASSERT_NO(records_differ(records[0], records[1], 1));
  PASS();
}

/* compute fep calls again within each step, after the group has changed. */
TEST a_dynamic_group_counts_only_at_reneighboring(void) {
  const char *commands =
      "variable chosen atom (id+step)%3>0\ngroup changing dynamic all var chosen every 1\n"
      "neigh_modify exclude molecule/inter changing\n";
  const record *expected = record_with("own", WATER_PAIR, commands);
  ASSERTm(session_error(), expected);
  const record *got = record_with(
      "own", WATER_PAIR,
      text_of("%svariable shift equal 0.1\ncompute work all fep 300 pair deepmd scale * * v_shift\n"
              "fix each all ave/time 1 1 1 c_work[1]",
              commands));
  ASSERTm(session_error(), got);
  ASSERT_NO(records_differ(expected, got, TRAJECTORY_SLACK));
  PASS();
}

TEST balancing_by_neighbors_keeps_the_list(void) {
  setenv("DPFORCE_NEIGHBORS", "own", 1);
  session_start();
  RUN(CELL WATER_PAIR
      "neigh_modify exclude type 2 2\nfix even all balance 5 1.0 shift x 5 1.0 weight neigh 1\n"
      "run 0");
  ASSERT_LOGGED("LAMMPS's list, because fix balance");
  PASS();
}

SUITE(exclusions) {
  static const char *const commands[] = {
      "neigh_modify exclude type 2 2",
      "neigh_modify exclude type 2 1 exclude group some some",
      "neigh_modify exclude group some others",
      "neigh_modify exclude molecule/intra others",
      "neigh_modify exclude molecule/inter some exclude molecule/inter others",
      ("atom_modify first others\nneigh_modify include others exclude molecule/intra "
       "some\n" CLEAR_REST),
      "neigh_modify exclude type 1 1\nrun 0\nneigh_modify exclude none"};
  static const char *const hybrids[] = {
      "pair_style hybrid deepmd " WATER
      " lj/cut 4\npair_coeff * * deepmd O H\n"
      "pair_coeff 1 1 lj/cut 0.01 3\n",
      "pair_style hybrid deepmd " WATER
      " zero 4\npair_coeff * * deepmd O H\npair_coeff 1 * zero\n"};
  SET_TEARDOWN(session_forget_neighbor_source, NULL);
  for (int k = 0; k < COUNT(commands); k++)
    RUN_TESTp(own_search_matches_the_list, WATER_PAIR, commands[k]);
  for (int k = 0; k < COUNT(hybrids); k++) RUN_TESTp(own_search_matches_the_list, hybrids[k], "");
  RUN_TESTp(own_search_matches_the_list, DPA3_PAIR, commands[5]);
  RUN_TEST(swap_changes_which_pairs_are_excluded);
  RUN_TESTp(exclusions_last_through_pre_no, "own", "neigh_modify exclude molecule/intra some",
            "neigh_modify exclude none");
  for (int own = 0; own < 2; own++)
    RUN_TESTp(exclusions_last_through_pre_no, own ? "own" : "lammps",
              "atom_modify first others\n" CLEAR_REST, "neigh_modify include others");
  RUN_TEST(a_dynamic_group_counts_only_at_reneighboring);
  RUN_TEST(balancing_by_neighbors_keeps_the_list);
}
