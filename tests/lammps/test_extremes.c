/* Collisions, crushed cells, sparse clusters and large runs. */
#include <math.h>

#include "../shortening.h"
#include "support/session.h"

#define WITH_TABLE "pair_style deepmd " MODELS "short-range.pb\npair_coeff * * O H"
#define WITH_ZBL                              \
  "pair_style hybrid/overlay deepmd " WATER   \
  " zbl 0.6 0.9\npair_coeff * * deepmd O H\n" \
  "pair_coeff 1 1 zbl 8 8\npair_coeff 1 2 zbl 8 1\npair_coeff 2 2 zbl 1 1"

static void forget_neighbor_source(void *unused) {
  (void)unused;
  unsetenv("DPFORCE_NEIGHBORS");
}

/* Oxygen atom 1 gets 1 keV, and heads for a point at `miss` from oxygen atom 4. */
static bool strike(const char *pair, double miss) {
  session_start();
  return session_run(
      CELL
      "%s\ngroup struck id 1\nvariable dx equal x[4]-x[1]\nvariable dy equal y[4]-y[1]+%g\n"
      "variable dz equal z[4]-z[1]\n"
      "variable rate equal sqrt(2*1000/15.999/1.0364269e-4/(v_dx^2+v_dy^2+v_dz^2))\n"
      "velocity struck set $(v_rate*v_dx) $(v_rate*v_dy) $(v_rate*v_dz)\n"
      "fix move all nve\nfix pace all dt/reset 1 NULL 0.0001 0.003 units box\n"
      "thermo_style custom step pe ke etotal\nrun 0",
      pair, miss);
}

TEST knock_on_conserves_energy(const char *pair, double miss, double limit) {
  ASSERTm(session_error(), strike(pair, miss));
  ASSERT_NEAR(1000, session_value("ke"), 0.01);
  const double start = session_value("etotal");
  for (int leg = 0; leg < 15; leg++) {
    ASSERTm(session_error(), session_run_capturing_stderr("run 100"));
    ASSERT_NEAR(start, session_value("etotal"), limit);
  }
  ASSERT_LOGGED("in this run, atoms 1 and 4 were 0.");
  PASS();
}

TEST collision_below_the_table_is_an_error(void) {
  if (session_rank_count() > 1) SKIPm("this ends all ranks");
  ASSERTm(session_error(), strike(WITH_TABLE, 0));
  ASSERT_FALSE(session_run_capturing_stderr("run 1500"));
  ASSERTm(session_error(), strstr(session_error(), "than the model's short-range table starts"));
  ASSERT(strstr(session_error(), ": atom 1 ") || strstr(session_error(), ": atom 4 "));
  PASS();
}

/* In the end each atom has some 3,000 neighbors, and 5,000 entries in LAMMPS's list. */
TEST crushed_cell_matches_the_reference(const char *source) {
  setenv("DPFORCE_NEIGHBORS", source, 1);
  session_start();
  RUN("variable triclinic index 0\n" CELL WATER_PAIR
      "neigh_modify one 20000 page 200000 every 1 check no\n"
      "fix crush all deform 1 x scale 0.25 y scale 0.25 z scale 0.25");
  ASSERTm(session_error(), session_run_capturing_stderr("run 6\nunfix crush\nrun 0\n" RECORD));
  ASSERT_EQ(1, count_in(session_text("stderr"), "the model's sel is too small"));
  const record *got = session_record("out");
  RUN("variable out delete\nvariable out index ${scratch}/expected\nprint '' file ${out}\n"
      "pair_style deepmd " WATER " device reference\npair_coeff * *");
  ASSERTm(session_error(), session_run_capturing_stderr("run 0\n" RECORD));
  ASSERT_NO(records_differ(session_record("expected"), got, 1));
  PASS();
}

/* No row of the list is full, which is where an unsorted list goes unnoticed. */
TEST sparse_cluster_ignores_the_skin_and_the_order(const char *model, const char *source) {
  setenv("DPFORCE_NEIGHBORS", source, 1);
  static const char *const settings[] = {"neighbor 0 bin\natom_modify sort 0 0",
                                         "neighbor 1 bin\natom_modify sort 1 0.9",
                                         "neighbor 3 bin\natom_modify sort 1 2.3"};
  const record *records[COUNT(settings)];
  for (int s = 0; s < COUNT(settings); s++) {
    session_start();
    RUN(CELL
        "change_box all x final -9 15 y final -9 15 z final -9 15\n%s\n"
        "pair_style deepmd " MODELS "%s\npair_coeff * * O H",
        settings[s], model);
    ASSERTm(session_error(), session_run_capturing_stderr("run 0\n" RECORD));
    records[s] = session_record("out");
    ASSERT_NO(records_differ(records[0], records[s], 1));
  }
  PASS();
}

TEST runaway_atom_is_named(const char *force) {
  if (session_rank_count() > 1) SKIPm("this ends all ranks; test_program.c covers that");
  session_start();
  RUN(CELL WATER_PAIR
      "group runaway id 5\n"
      "variable push equal ternary(step<3,0,%s)\nfix push runaway addforce v_push 0 0\n"
      "fix move all nve\nneigh_modify every 10 check no",
      force);
  ASSERT_REFUSED("step 4: atom 5 has a position that is not finite", "run 9");
  PASS();
}

TEST closest_pair_of_all_ranks_is_logged(void) {
  session_start();
  RUN("variable types index 3\n" CELL "pair_style deepmd " WATER
      "\npair_coeff * * O H NULL\nreset_timestep 7\nset atom 2 x $(x[1]+0.4) y $(y[1]) z $(z[1])\n"
      "set atom 23 x $(x[22]) y $(y[22]) z $(z[22]+0.3)\n"
      "create_atoms 3 single $(x[22]+0.1) $(y[22]) $(z[22]+0.1)");
  ASSERTm(session_error(), session_run_capturing_stderr("run 2"));
  ASSERT_EQ(1, count_in(session_text("stderr"), "atoms 22 and 23 were 0.3 A apart at step 7"));
  RUN("group close id 2 23\ndelete_atoms group close\nrun 2");
  ASSERT_EQ(1, count_in(session_text("log"), "A apart"));
  ASSERT_LOGGED("in this run, atoms 22 and 23 were 0.3 A apart at step 7");
  PASS();
}

/* A GPU takes 405,600 atoms. Its per-atom arrays appear amid a run, and are used now and then. */
TEST atom_energies_join_a_large_run(void) {
  const int first_steps = 1 + 9 / shortening(), period = 2 + 98 / shortening();
  session_start();
  RUN(CELL "replicate %s\n" WATER_PAIR
           "velocity all create 330 1\ntimestep 0.00002\nfix move all nve\nrun %d\n"
           "compute energy all pe/atom\ncompute sum all reduce sum c_energy\n"
           "variable excess equal abs(c_sum-pe)/atoms\nfix excesses all vector %d v_excess\n"
           "run %d upto",
      device_is("gpu") ? "26 26 25" : "2 2 2", first_steps, period, 2 * period);
  for (int sample = 1; sample <= 2; sample++)
    ASSERT_NEAR(0, session_value(text_of("f_excesses[%d]", sample)), energy_tolerance());
  PASS();
}

SUITE(extremes) {
  SET_TEARDOWN(forget_neighbor_source, NULL);
  RUN_TESTp(knock_on_conserves_energy, WITH_ZBL, 0, 0.02);
  RUN_TESTp(knock_on_conserves_energy, WITH_TABLE, 0.4, 0.001);
  RUN_TEST(collision_below_the_table_is_an_error);
  static const char *const sources[] = {"lammps", "own"};
  for (int r = 0; r < COUNT(sources); r++) {
    RUN_TEST1(crushed_cell_matches_the_reference, sources[r]);
    RUN_TESTp(sparse_cluster_ignores_the_skin_and_the_order, "pth-compressed.pth", sources[r]);
    RUN_TESTp(sparse_cluster_ignores_the_skin_and_the_order, "pth-overflow.pth", sources[r]);
  }
  RUN_TEST1(runaway_atom_is_named, "1e300*1e300");
  RUN_TEST1(runaway_atom_is_named, "0*(1e300*1e300)");
  RUN_TEST(closest_pair_of_all_ranks_is_logged);
  RUN_TEST(atom_energies_join_a_large_run);
}
