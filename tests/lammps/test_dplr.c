/* fix dplr, with the long-range part on. */
#include <math.h>

#include "support/session.h"

#define DPLR "include " PARTS "dplr.in\n"
#define SITES "include " PARTS "sites.in\n"
#define PAIR "pair_style deepmd ${dplr} precision double\npair_coeff * *\n"
#define FIX_FOR(keywords) "fix sites all dplr model ${dplr} " keywords "\n"
#define FIX FIX_FOR("type_associate 1 3 bond_type 1")
#define FIX_IN_FIELD \
  FIX_FOR("type_associate 1 3 bond_type 1 efield 0.3 -0.5 0.4") "fix_modify sites energy yes\n"
/* So fine that PPPM's forces are the slope of its energy. The fix supplies gewald. */
#define KSPACE "kspace_style pppm/dplr 1e-5\nkspace_modify mesh 20 20 20 order 7\n"
#define UPRIGHT "variable triclinic index 0\n"
#define START_MOVING "velocity real create 330 2718 loop geom\n"
#define MOVE "timestep 0.0005\nfix dynamics real nve\n"

TEST it_matches_deepmd(const char *deck) {
  session_start();
  RUN("include " DECKS "%s.in", deck);
  ASSERT_AS_DEEPMD(deck, TRAJECTORY_SLACK);
  PASS();
}

TEST the_trajectory_stays_with(const char *commands) {
  session_start();
  RUN(DPLR START_MOVING MOVE "%s\nrun 10\n" RECORD, commands);
  ASSERT_AS_DEEPMD("dplr_nve", TRAJECTORY_SLACK);
  PASS();
}

/* Sites are then where their dipoles put them, some on other ranks than their owners. */
TEST a_restart_goes_on(void) {
  session_start();
  RUN(DPLR START_MOVING MOVE "run 6\nwrite_restart ${scratch}/restart");
  session_start();
  RUN("atom_modify map yes\nread_restart ${scratch}/restart\ninclude " PARTS
      "recorder.in\nvariable dplr index tests/fixtures/tensors/dplr.pb\n"
      "neighbor 3 bin\nneigh_modify every 3 delay 0 check no\nbond_style zero\nbond_coeff *\n" PAIR
      "kspace_style pppm/dplr 1e-5\nkspace_modify mesh 10 9 12\n" FIX MOVE "run 4\n" RECORD);
  ASSERT_AS_DEEPMD("dplr_nve", TRAJECTORY_SLACK);
  PASS();
}

TEST writing_data_changes_nothing(void) {
  session_start();
  RUN(SITES PAIR KSPACE "write_data ${scratch}/data\n" FIX "run 0");
  const char *offset = "(z[25]-z[1])^2";
  const double before = session_value(offset);
  RUN("write_data ${scratch}/data");
  ASSERT(before > 1e-4);
  ASSERT_NEAR(before, session_value(offset), 1e-12);
  PASS();
}

static double energy_after(const char *format, double step) {
  return session_run(format, step) && session_run("run 0") ? session_value("pe") : NAN;
}

TEST forces_are_the_slope_of_the_energy(const char *deck) {
  static const char *const moves[] = {"displace_atoms one move %.17g 0 0",
                                      "displace_atoms one move 0 %.17g 0",
                                      "displace_atoms one move 0 0 %.17g"};
  const double step = 1e-4;
  session_start();
  RUN("%s\nrun 0\n" RECORD, deck);
  const record *start = session_record("out");
  for (int n = 0; n < 3; n++) {
    const int id = (int[]){4, 14, 22}[n];
    RUN("group one id %d", id);
    const double rise = energy_after(moves[n], step) - energy_after(moves[n], -2 * step);
    RUN(moves[n], step);
    RUN("group one clear");
    ASSERT_NEAR(-rise / (2 * step), record_value(start, text_of("f%c", "xyz"[n]), id - 1), 2e-5);
  }
  ASSERT_NEAR(0, record_value(start, "fz", 25), 0);
  PASS();
}

TEST pressure_is_the_slope_of_the_energy(const char *commands) {
  static const char *const strains[][2] = {{"x final 0 $(6.4", "xx"}, {"y final 0 $(6.2", "yy"},
                                           {"z final 0 $(6.6", "zz"}, {"xy final $(6.2", "xy"},
                                           {"xz final $(6.6", "xz"},  {"yz final $(6.6", "yz"}};
  const double step = 1e-5;
  session_start();
  RUN(UPRIGHT SITES "change_box all triclinic\n%s\nrun 0\n" RECORD, commands);
  const record *start = session_record("out");
  for (int c = 0; c < 6; c++) {
    const char *strain = text_of("change_box all %s*(%d+%%.17g)) remap", strains[c][0], c < 3);
    const double rise = energy_after(strain, step) - energy_after(strain, -step);
    RUN(strain, 0.0);
    ASSERT_NEAR(-rise / (2 * step), 32 * record_value(start, strains[c][1], 0), 1e-4);
  }
  PASS();
}

/* LAMMPS's constants for different units agree to some parts in 1e7. Coulomb's in SI has five
 * digits, which a dielectric makes up for. */
TEST other_units_agree(const char *variables, const char *volt_per_angstrom, const char *commands) {
  session_start();
  RUN("variable field index \"efield 0 0 1\"\n" DPLR "run 0\n" RECORD);
  const record *expected = session_record("out");
  session_start();
  RUN("%s\nvariable field index \"efield 0 0 %s\"\n" DPLR "%s\nrun 0\n" RECORD, variables,
      volt_per_angstrom, commands);
  ASSERT_NO(records_differ(expected, session_record("out"), precision_is_mixed() ? 1 : 300));
  PASS();
}

TEST atoms_energies_add_up(void) {
  session_start();
  RUN(SITES PAIR KSPACE FIX_IN_FIELD "run 0");
  const double energy = session_value("pe");
  RUN("compute each all pe/atom\ncompute sum all reduce sum c_each\nthermo_style custom c_sum\n"
      "run 0");
  ASSERT_NEAR(energy, session_value("c_sum"), 1e-8);
  PASS();
}

TEST sites_take_no_part_in_the_temperature(void) {
  session_start();
  RUN(DPLR
      "velocity all create 330 1 loop geom\ntimestep 0.0005\nfix move all nvt temp 330 330 0.1\n"
      "compute real real temp\nthermo_style custom temp c_real\nrun 7");
  ASSERT_NEAR(session_value("c_real"), session_value("temp"), 1e-8);
  PASS();
}

/* Sites are at rest, as after read_restart. */
TEST velocities_scale_before_a_run(void) {
  session_start();
  RUN(SITES PAIR KSPACE FIX
      "thermo_style custom temp\nvelocity real create 100 1\nvelocity all scale 300\nrun 0");
  ASSERT_NEAR(300, session_value("temp"), 1e-9);
  PASS();
}

TEST a_second_create_is_as_the_first(void) {
  const char *create = "thermo_style custom temp\nvelocity all create 300 1\nrun 0";
  session_start();
  RUN(SITES PAIR KSPACE FIX "%s", create);
  const double first = session_value("temp");
  RUN("%s", create);
  ASSERT_NEAR(first, session_value("temp"), 1e-9);
  PASS();
}

TEST a_rerun_gives_the_same_bits(void) {
  double energies[2];
  for (int n = 0; n < 2; n++) {
    session_start();
    RUN(DPLR START_MOVING MOVE "run 10");
    energies[n] = session_value("pe");
  }
  ASSERT_NEAR(energies[0], energies[1], 0);
  PASS();
}

TEST wrong_decks_are_refused(const char *cause, const char *commands) {
  session_start();
  ASSERT_REFUSED(cause, SITES PAIR KSPACE "%s\nrun 0", commands);
  PASS();
}

TEST force_constants_need_one_rank(void) {
  const char *command = "group one id 1\ndynamical_matrix one regular 0.01 file ${scratch}/matrix";
  session_start();
  RUN(SITES PAIR KSPACE FIX);
  if (session_rank_count() == 1) RUN("%s", command);
  else ASSERT_REFUSED("run it on one rank", "%s", command);
  PASS();
}

#define PAIR_ON_SITES                                                    \
  "pair_style hybrid/overlay deepmd ${dplr} precision double soft 2.5\n" \
  "pair_coeff * * deepmd O H\npair_coeff 2*3 3 soft 0.5\n"

SUITE(dplr) {
  static const char *const decks[] = {"dplr_nve", "dplr_field", "dplr_minimize"};
  for (int k = 0; k < COUNT(decks); k++) RUN_TEST1(it_matches_deepmd, decks[k]);
  static const char *const changes[] = {
      "displace_atoms sites random 1.5 1.5 1.5 7",
      "neighbor 0.4 bin\nneigh_modify every 1", /* the dipole model now reaches the farthest */
      "fix even all balance 2 0.9 shift xyz 5 1.0", "pair_coeff * * O H NULL",
      "compute dipoles all deeptensor/atom ${dplr}\ndump d all custom 1 ${scratch}/d c_dipoles[*]"};
  for (int k = 0; k < COUNT(changes); k++) RUN_TEST1(the_trajectory_stays_with, changes[k]);
  RUN_TEST(a_restart_goes_on);
  RUN_TEST(writing_data_changes_nothing);

  static const char *const systems[] = {
      SITES PAIR KSPACE FIX, SITES PAIR FIX_IN_FIELD, SITES PAIR_ON_SITES KSPACE FIX,
      SITES PAIR "kspace_style ewald 1e-12\nkspace_modify gewald 0.4\n" FIX,
      UPRIGHT SITES "change_box all z final -3 10 boundary p p f\n" PAIR KSPACE
                    "kspace_modify mesh 20 20 120 slab 3\n" FIX};
  for (int k = 0; k < COUNT(systems); k++)
    RUN_TEST1(forces_are_the_slope_of_the_energy, systems[k]);
  RUN_TEST1(pressure_is_the_slope_of_the_energy, PAIR KSPACE FIX);
  RUN_TEST1(pressure_is_the_slope_of_the_energy, PAIR_ON_SITES KSPACE FIX_IN_FIELD);

  RUN_TESTp(other_units_agree,
            "variable units index real\nvariable eV equal 0.0019872067/8.617343e-5\n"
            "variable nktv2p index 68568.415",
            "1", "");
  RUN_TESTp(other_units_agree,
            "variable units index si\nvariable eV equal 1.3806504e-23/8.617343e-5\n"
            "variable e index 1.6021765e-19\nvariable A index 1e-10\n"
            "variable gmol index 1.66053907e-27\nvariable nktv2p index 1",
            "1e10", "dielectric $(8.9876e9*v_e^2/v_eV/v_A/14.399645)");
  RUN_TEST(atoms_energies_add_up);
  RUN_TEST(sites_take_no_part_in_the_temperature);
  RUN_TEST(velocities_scale_before_a_run);
  RUN_TEST(a_second_create_is_as_the_first);
  RUN_TEST(a_rerun_gives_the_same_bits);
  RUN_TEST(force_constants_need_one_rank);

  static const char *const refusals[][2] = {
      {"needs fix dplr", ""},
      {"gewald is 0.3 per A", FIX "kspace_modify gewald 0.3"},
      {"atom 26, of type 3, has a charge of -7.9 e", FIX "set atom 26 charge -7.9"},
      {"trained with 1", FIX "run 0\nset atom 23 charge 0.5"},
      {"is not a DPLR model", "fix f all dplr model " WATER " type_associate 1 3 bond_type 1"},
      {"but type_associate does not", FIX_FOR("type_associate 2 3 bond_type 1")},
      {"is not of a bond_type", FIX_FOR("type_associate 1 3 bond_type 2")},
      {"has 0 sites", "group one id 27\ndelete_atoms group one bond yes compress no\n" FIX},
      {"is bonded to 2 atoms", "create_bonds single/bond 2 25 2\n" FIX},
      {"also an element", "pair_coeff * * O H H\n" FIX},
      {"needs pairs", FIX_FOR("type_associate 1 bond_type 1")},
      {"from 1 to 3", FIX_FOR("type_associate 1 4 bond_type 1")},
      {"bond_type is missing", FIX_FOR("type_associate 1 3")},
      {"efield takes 3", FIX_FOR("efield 0 0 type_associate 1 3 bond_type 1")},
      {"variable named none", FIX_FOR("type_associate 1 3 bond_type 1 efield 0 0 v_none")},
      {"pair_deepmd_index is 2", FIX_FOR("type_associate 1 3 bond_type 1 pair_deepmd_index 2")},
      {"energy yes", FIX_FOR("type_associate 1 3 bond_type 1 efield 0 0 1") "minimize 0 0 1 1"},
      {"use the keyword efield", FIX "fix field all efield 0 0 1"},
      {"run_style verlet", FIX "run_style respa 2 2"},
      {"no common neighbor", FIX "third_order real regular 0.01 file ${scratch}/matrix"},
      {"without their sites", FIX "fix slopes real numdiff 1 1e-4"},
      {"no per-atom virial", FIX "compute s all stress/atom NULL\ncompute sum all reduce sum "
                                 "c_s[1]\nthermo_style custom c_sum"}};
  for (int k = 0; k < COUNT(refusals); k++)
    RUN_TESTp(wrong_decks_are_refused, refusals[k][0], refusals[k][1]);
}
