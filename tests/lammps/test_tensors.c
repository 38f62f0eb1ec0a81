/* compute deeptensor/atom and compute deepmd/fparam/dedn. */
#include <math.h>

#include "support/session.h"

#define TENSOR_MODELS "tests/fixtures/tensors/"
#define DIPOLE TENSOR_MODELS "dipole.pb"
#define TENSORS "include " PARTS "tensors.in\n"
#define SWAP_TYPES \
  "group oxygen type 1\nset group all type 1\nset group oxygen type 2\nmass 1 1\nmass 2 16\n"
#define SHORT_PAIR "pair_style lj/cut 1.5\npair_coeff * * 0.01 0.5\nneighbor 0.1 bin\n"
#define SW_PAIR "pair_style sw\npair_coeff * * ${scratch}/water.sw "

enum { ATOMS = 24, COLUMNS = 3 + 9 };

/* DeePMD-kit's values for the cell as it starts, in the first `columns` of each row. */
static const char *differs_from_first_frame(const record *got, int columns, double unit) {
  const record *expected = reference_record("tensors.txt");
  if (got->count != ATOMS * columns) return text_of("%d numbers were written", got->count);
  for (int k = 0; k < got->count; k++) {
    const double value = expected->entries[k / columns * COLUMNS + k % columns].value;
    const char *problem = numbers_differ("a tensor", value, got->entries[k].value / unit, 1e-8);
    if (problem) return problem;
  }
  return NULL;
}

TEST it_matches_deepmd(const char *deck) {
  session_start();
  RUN("include " DECKS "%s.in", deck);
  ASSERT_AS_DEEPMD(deck, TRAJECTORY_SLACK);
  PASS();
}

static bool write_sw_file(void) {
  bool ok = session_run("print '' file ${scratch}/water.sw");
  for (int k = 0; ok && k < 8; k++)
    ok =
        session_run("print '%c %c %c 0.1 1 1.8 21 1.2 -0.3 7 0.6 4 0 0' append ${scratch}/water.sw",
                    "OH"[k / 4], "OH"[k / 2 % 2], "OH"[k % 2]);
  return ok;
}

TEST it_runs_beside(const char *commands) {
  session_start();
  ASSERT(write_sw_file());
  RUN(CELL "%s\n" TENSORS "run 0", commands);
  ASSERT_NO(differs_from_first_frame(session_record("out"), COLUMNS, 1));
  PASS();
}

TEST its_own_names_win(void) {
  session_start();
  RUN("variable types index 3\n" CELL SWAP_TYPES
      "group real type 1 2\ncreate_atoms 3 single 3 3 3\n" SHORT_PAIR
      "compute dipole all deeptensor/atom " DIPOLE
      " H O NULL\ndump d real custom 1 ${out} c_dipole[*]\n"
      "dump_modify d header no sort id format float %%.13g\nrun 0");
  ASSERT_NO(differs_from_first_frame(session_record("out"), 3, 1));
  PASS();
}

TEST lengths_are_in_the_decks_unit(void) {
  session_start();
  RUN("variable units index nano\nvariable A index 0.1\n" CELL TENSORS "run 0");
  ASSERT_NO(differs_from_first_frame(session_record("out"), COLUMNS, 0.1));
  PASS();
}

TEST it_works_after_ghosts_were_dropped(void) {
  session_start();
  RUN(CELL SHORT_PAIR "compute dipole all deeptensor/atom " DIPOLE
                      "\nrun 0\ndisplace_atoms all move 1.3 -2.1 0.7\n"
                      "write_dump all custom ${out} c_dipole[*] modify header no sort id "
                      "format float %%.13g");
  ASSERT_NO(differs_from_first_frame(session_record("out"), 3, 1));
  PASS();
}

/* A new run searches afresh. */
TEST kept_candidates_lose_no_neighbor(int every) {
  session_start();
  RUN(CELL SHORT_PAIR "neighbor 0.6 bin\ncompute dipole all deeptensor/atom " DIPOLE
                      "\ncompute sum all reduce sumsq c_dipole[1]\nthermo_style custom step c_sum\n"
                      "thermo %d\nvelocity all create 3000 1 loop geom\nfix move all nve\nrun 23",
      every);
  ASSERT(session_value("nbuild") >= 2);
  const double kept = session_value("c_sum");
  RUN("run 0");
  ASSERT_NEAR(session_value("c_sum"), kept, 1e-10);
  PASS();
}

/* The compute `t` is a scalar. A new run makes new ghosts. */
TEST ghosts_follow_a_deformation(const char *commands) {
  session_start();
  RUN(CELL "%s\nthermo_style custom c_t\nfix squeeze all deform 1 x scale 0.98 remap x\nrun 2",
      commands);
  const double during = session_value("c_t");
  RUN("unfix squeeze\nrun 0");
  ASSERT_NEAR(session_value("c_t"), during, 1e-6);
  PASS();
}

/* With no atom map, delete_atoms leaves the old ghosts. */
TEST ghosts_follow_a_command(const char *command) {
  const char *write =
      "write_dump all custom ${scratch}/%s c_dipole[*] modify header no sort id format float "
      "%%.13g";
  session_start();
  RUN("units metal\nlattice sc 1.9\nregion cell block 0 3 0 3 0 3\ncreate_box 2 cell\n"
      "create_atoms 1 box\nmass 1 16\nmass 2 1\nset atom 10* type 2\n" SHORT_PAIR
      "compute dipole all deeptensor/atom " DIPOLE "\nrun 0\n%s",
      command);
  RUN(write, "at_once");
  RUN("run 0");
  RUN(write, "after_run");
  const record *got = session_record("at_once"), *expected = session_record("after_run");
  ASSERT(got->count > 0 && expected->count == got->count);
  for (int k = 0; k < got->count; k++)
    ASSERT_NEAR(expected->entries[k].value, got->entries[k].value, 1e-10);
  PASS();
}

TEST an_atom_set_outside_the_box_is_refused(void) {
  session_start();
  RUN(CELL SHORT_PAIR "compute dipole all deeptensor/atom " DIPOLE "\nrun 0\nset atom 1 x -3");
  ASSERT_REFUSED("use run 0 first", "write_dump all custom ${out} c_dipole[1]");
  PASS();
}

TEST wrong_uses_are_refused(const char *cause, const char *commands) {
  session_start();
  ASSERT_REFUSED(cause, "variable types index 3\n" CELL "%s\nrun 0", commands);
  PASS();
}

static double energy_with(double fparam) {
  return session_run("pair_style deepmd " MODELS "fparam.pb precision double fparam %.17g\nrun 0",
                     fparam)
             ? session_value("pe")
             : NAN;
}

TEST slope_is_that_of_the_energy(const char *source) {
  const double at = 0.5, step = 1e-4;
  session_start();
  RUN("variable units index real\n" CELL "pair_style deepmd " MODELS
      "fparam.pb fparam 0\n"
      "pair_coeff * *\nvariable half equal 0.5\nvariable share atom 0.5/24\n"
      "compute one all reduce sum v_share\ncompute two all reduce sum x v_share\n"
      "fix one all ave/time 1 1 1 v_half\nfix two all ave/time 1 1 1 c_two[*]");
  const double rise = energy_with(at + step) - energy_with(at - step);
  RUN("compute slope all deepmd/fparam/dedn %s\nthermo_style custom pe c_slope\nrun 0", source);
  ASSERT(fabs(rise) > 1e-5);
  ASSERT_NEAR(rise / (2 * step), session_value("c_slope"), 1e-6 * fabs(rise / step));
  PASS();
}

#define USED "\ncompute sum all reduce sum c_t[1]\nthermo_style custom c_sum"
#define FPARAM_PAIR "pair_style deepmd " MODELS "fparam.pb fparam 1\npair_coeff * *\n"
#define SLOPE_OF(source) "compute s all deepmd/fparam/dedn " source "\nthermo_style custom c_s"

SUITE(tensors) {
  RUN_TESTp(it_matches_deepmd, "tensors");
  static const char *const neighbors[] = {
      "",
      SHORT_PAIR,
      SHORT_PAIR "neigh_modify exclude type 1 2",
      SWAP_TYPES "pair_style deepmd " WATER "\npair_coeff * * H O",
      SWAP_TYPES SW_PAIR "H O",
      SWAP_TYPES "pair_style hybrid/overlay zero 2 dpforce " WATER
                 "\npair_coeff * * zero\npair_coeff * * dpforce H O"};
  for (int k = 0; k < COUNT(neighbors); k++) RUN_TESTp(it_runs_beside, neighbors[k]);
  RUN_TEST(its_own_names_win);
  RUN_TEST(lengths_are_in_the_decks_unit);
  RUN_TEST(it_works_after_ghosts_were_dropped);
  RUN_TESTp(kept_candidates_lose_no_neighbor, 1);
  RUN_TESTp(kept_candidates_lose_no_neighbor, 7);
  RUN_TESTp(ghosts_follow_a_command, "set atom 2 x 1.94\nset atom 3 type 2");
  if (session_rank_count() == 1) /* else the atom would change ranks */
    RUN_TESTp(ghosts_follow_a_command,
              "neighbor 0.2 bin\nreplicate 4 1 1\nrun 0\nset atom 41 x 0.9 y 0.9 z 0.9");
  RUN_TEST(an_atom_set_outside_the_box_is_refused);
  RUN_TESTp(ghosts_follow_a_command, "group one id 2\ndelete_atoms group one");
  RUN_TESTp(ghosts_follow_a_deformation, SHORT_PAIR "compute d all deeptensor/atom " DIPOLE
                                                    "\ncompute t all reduce sumsq c_d[1]");
  RUN_TESTp(ghosts_follow_a_deformation,
            "pair_style deepmd " MODELS
            "fparam.pb precision double fparam 1\npair_coeff * *\ncompute t all deepmd/fparam/dedn "
            "v_one\nvariable one equal 1");

  RUN_TESTp(it_matches_deepmd, "fparam_slope");
  static const char *const sources[] = {"v_half", "c_one", "c_two[2]", "f_one", "f_two[2] 1e-6"};
  for (int k = 0; k < COUNT(sources); k++) RUN_TESTp(slope_is_that_of_the_energy, sources[k]);

  static const char *const refusals[][2] = {
      {"is a dipole model", "pair_style deepmd " DIPOLE},
      {"is a polarizability model", "pair_style deepmd " TENSOR_MODELS "polar.pb"},
      {"gives energies", "compute t all deeptensor/atom " WATER},
      {"model file is missing", "compute t all deeptensor/atom"},
      {"'Xe' is not in the model", "compute t all deeptensor/atom " DIPOLE " O Xe"},
      {"type 3 have no element", "set atom 2 type 3\ncompute t all deeptensor/atom " DIPOLE USED},
      {"must take one fparam", WATER_PAIR SLOPE_OF("v_eV")},
      {"needs pair_style deepmd", SHORT_PAIR SLOPE_OF("v_eV")},
      {"is not v_NAME", FPARAM_PAIR SLOPE_OF("c_virial[0]")},
      {"past the end", FPARAM_PAIR SLOPE_OF("c_virial[7]")},
      {"f_none does not exist", FPARAM_PAIR SLOPE_OF("f_none")},
      {"not an equal-style", FPARAM_PAIR SLOPE_OF("v_x")}};
  for (int k = 0; k < COUNT(refusals); k++)
    RUN_TESTp(wrong_uses_are_refused, refusals[k][0], refusals[k][1]);
}
