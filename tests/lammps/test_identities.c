/* Results that follow from finite differences, symmetry or a change of units. */
#include <math.h>

#include "library.h"
#include "support/session.h"

#define ATOM_COUNT 24

static const char *const axes[] = {"x", "y", "z"};

/* A central difference: the step balances the energy's rounding against its third derivative. */
static double step_size(void) { return precision_is_mixed() ? 1e-2 : 1e-4; }
static double slope_tolerance(void) { return precision_is_mixed() ? 1e-2 : 1e-5; }

/* Each unit style's eV (by its Boltzmann constant), angstrom and g/mol. */
typedef struct {
  const char *name;
  double boltzmann, angstrom, dalton;
} unit_style;

TEST units_give_the_same_physics(const unit_style *units) {
  session_start();
  RUN("units %s", units->name);
  RUN("variable units index %s\nvariable eV index %.17g\nvariable A index %.17g\n"
      "variable gmol index %.17g\nvariable nktv2p index %.17g\ninclude " DECKS "frame.in",
      units->name, units->boltzmann / 8.617343e-5, units->angstrom, units->dalton,
      *(double *)lammps_extract_global(session_lammps(), "nktv2p"));
  ASSERT_AS_DEEPMD("frame", 1);
  ASSERT_FALSE(strstr(session_text("log"), "masses contradict"));
  PASS();
}

TEST stress_per_atom_is_the_symmetric_part(void) {
  static const char *const names[][2] = {{"wxx", "wxx"}, {"wyy", "wyy"}, {"wzz", "wzz"},
                                         {"wxy", "wyx"}, {"wxz", "wzx"}, {"wyz", "wzy"}};
  const record *deepmd = reference_record("frame.txt");
  session_start();
  RUN(CELL WATER_PAIR "compute stress all stress/atom NULL virial");
  for (int pass = 0; pass < 2; pass++) {
    RUN("%s\nrun 0", pass ? "compute both all centroid/stress/atom NULL virial" : "");
    for (int c = 0; c < 6; c++) {
      for (int i = 0; i < ATOM_COUNT; i++) {
        const double expected =
            (record_value(deepmd, names[c][0], i) + record_value(deepmd, names[c][1], i)) / 2;
        ASSERT_NEAR(expected, session_value(text_of("-C_stress[%d][%d]/v_nktv2p", i + 1, c + 1)),
                    force_tolerance() * fmax(1, fabs(expected)));
      }
    }
  }
  PASS();
}

TEST atom_sums_give_the_totals(const char *pair) {
  session_start();
  RUN(CELL
      "%srun 0\ncompute energy all pe/atom\ncompute stress all stress/atom NULL virial\n"
      "compute sums all reduce sum c_energy c_stress[*]\nreplicate 2 1 1\nrun 0",
      pair);
  ASSERT_NEAR(session_value("pe/atoms"), session_value("c_sums[1]/atoms"), energy_tolerance());
  for (int c = 1; c <= 6; c++)
    ASSERT_NEAR(session_value(text_of("c_virial[%d]*v_per_atom", c)),
                session_value(text_of("-c_sums[%d]/v_nktv2p/atoms", c + 1)), force_tolerance());
  PASS();
}

/* W[a][b] of atom j is the sum over centers i of (r_j - r_i)_a (-dE_i/dr_j)_b. In a cluster each
 * center meets j once. */
TEST centroid_virial_follows_from_atom_energies(void) {
  static const int column[3][3] = {{1, 4, 5}, {7, 2, 6}, {8, 9, 3}};
  const int j = 8;
  session_start();
  RUN(CELL WATER_PAIR
      "change_box all x final -9 15 y final -9 15 z final -9 15\ngroup moved id %d\n"
      "compute energy all pe/atom\ncompute centroid all centroid/stress/atom NULL virial",
      j);
  for (int b = 0; b < 3; b++) {
    double expected[3] = {0}, levers[ATOM_COUNT][3];
    for (int i = 0; i < ATOM_COUNT; i++)
      for (int a = 0; a < 3; a++)
        levers[i][a] = session_value(text_of("%s[%d]-%s[%d]", axes[a], j, axes[a], i + 1));
    const double moves[] = {step_size(), -2 * step_size(), step_size()}, signs[] = {1, -1, 0};
    for (int m = 0; m < 3; m++) {
      RUN("displace_atoms moved move %g %g %g\nrun 0", moves[m] * (b == 0), moves[m] * (b == 1),
          moves[m] * (b == 2));
      for (int i = 0; i < ATOM_COUNT; i++) {
        const double energy = session_value(text_of("C_energy[%d]", i + 1));
        for (int a = 0; a < 3; a++)
          expected[a] -= signs[m] * levers[i][a] * energy / (2 * step_size());
      }
    }
    for (int a = 0; a < 3; a++)
      ASSERT_NEAR(expected[a],
                  session_value(text_of("-C_centroid[%d][%d]/v_nktv2p", j, column[a][b])),
                  slope_tolerance());
  }
  PASS();
}

TEST pressure_is_the_slope_of_the_energy(const char *pair) {
  session_start();
  RUN(CELL "%s\nrun 0", pair);
  const double virial = session_value("(c_virial[1]+c_virial[2]+c_virial[3])*v_per_atom");
  const double h = step_size() / 4, factors[] = {1 + h, (1 - h) / (1 + h)};
  double energies[2];
  for (int k = 0; k < 2; k++) {
    RUN("variable s equal %.17g\nchange_box all x scale ${s} y scale ${s} z scale ${s} "
        "xy final $(xy*v_s) xz final $(xz*v_s) yz final $(yz*v_s) remap\nrun 0",
        factors[k]);
    energies[k] = session_value("pe/atoms");
  }
  ASSERT_NEAR(-(energies[0] - energies[1]) / (2 * h), virial, slope_tolerance());
  PASS();
}

TEST tiny_scale_stays_linear(void) {
  session_start();
  RUN(CELL WATER_PAIR
      "variable lambda equal 1e-9\nfix adapt all adapt 1 pair deepmd scale * * v_lambda\n"
      "variable eV delete\nvariable eV index 1e-9\ninclude " PARTS "per_atom.in");
  ASSERT_AS_DEEPMD("frame", 1);
  PASS();
}

TEST thin_cell_equals_its_supercell(void) {
  session_start();
  RUN("units metal\nregion cell prism 0 3.1 0 3.3 0 3.0 1.5 -1.4 1.6\ncreate_box 2 cell\n"
      "mass 1 16\nmass 2 1\ncreate_atoms 1 single 1.5 2 1.5\ncreate_atoms 2 single 2.1 2.5 "
      "1\n" WATER_PAIR "thermo_style custom pe pxx pxy\nrun 0");
  const double energy = session_value("pe/atoms"), shear = session_value("pxy*vol/atoms/1.6e6");
  RUN("replicate 4 3 3\nrun 0");
  ASSERT_NEAR(energy, session_value("pe/atoms"), energy_tolerance());
  ASSERT_NEAR(shear, session_value("pxy*vol/atoms/1.6e6"), force_tolerance());
  PASS();
}

TEST names_follow_their_types(void) {
  session_start();
  RUN("variable types index 3\n" CELL
      "set type 1 type 3\nset atom 1*12 type 1\nset atom 1 type 3\nset atom 4 type 3\n"
      "set atom 7 type 3\nset atom 10 type 3\nmass 1 1\nmass 3 16\n"
      "pair_style dpforce " WATER "\npair_coeff 1*3 * H H O O\ninclude " PARTS "per_atom.in");
  ASSERT_AS_DEEPMD("frame", 1);
  PASS();
}

TEST lone_atoms_feel_nothing(void) {
  session_start();
  RUN("units metal\nregion cell block 0 40 0 40 0 40\ncreate_box 2 cell\nmass 1 16\nmass 2 1\n"
      "pair_style deepmd " TWO_WATERS
      " atomic out_file ${out}.devi\npair_coeff * *\n"
      "thermo_style custom pe fmax\nrun 1");
  ASSERT_NEAR(0, session_value("pe"), 0);
  ASSERT_EQ(7, session_record("out.devi")->count);
  ASSERT_NEAR(0, record_value(session_record("out.devi"), "min_devi_f", 0), 0);
  RUN("create_atoms 1 single 1 2 3\nrun 0");
  const double lone = session_value("pe");
  RUN("create_atoms 1 single 31 22 13\nrun 0");
  ASSERT_NEAR(2 * lone, session_value("pe"), 2 * energy_tolerance());
  ASSERT_NEAR(0, session_value("fmax"), 0);
  PASS();
}

TEST rerun_equals_separate_runs(void) {
  static const char *const frames[] = {"x scale 1.04 xy final -1", "z scale 0.95 yz final 2",
                                       "y scale 1.1"};
  double energies[COUNT(frames)];
  session_start();
  RUN(CELL WATER_PAIR);
  for (int f = 0; f < COUNT(frames); f++) {
    RUN("change_box all %s remap\ndisplace_atoms all random 0.1 0.1 0.1 %d\nreset_timestep %d\n"
        "run 0\nwrite_dump all custom ${scratch}/frames id x y z "
        "modify append %s sort %d format float %%.17g",
        frames[f], f + 1, f, f ? "yes" : "no", f + 2);
    energies[f] = session_value("pe/atoms");
  }
  for (int f = 0; f < COUNT(frames); f++) {
    RUN("rerun ${scratch}/frames last %d dump x y z", f);
    ASSERT_NEAR(energies[f], session_value("pe/atoms"), energy_tolerance());
  }
  PASS();
}

TEST box_relaxes_to_zero_force(void) {
  if (precision_is_mixed()) SKIPm("mixed precision cannot resolve 1e-6 eV/A");
  if (session_rank_count() > 1)
    SKIPm("thousands of force calls are slow on ranks that share a GPU");
  session_start();
  RUN("units metal\nregion cell prism 0 3.1 0 3.0 0 3.2 0.4 -0.3 0.2\ncreate_box 2 cell\n"
      "mass 1 16\nmass 2 1\ncreate_atoms 1 single 1.5 1.6 1.4\ncreate_atoms 2 single 2.35 1.9 1.7\n"
      "create_atoms 2 single 1.0 2.4 1.55\n"
      "pair_style deepmd examples/water/water.pb\npair_coeff * * O H\n"
      "thermo_style custom pe fmax press pxy\nfix relax all box/relax tri 0 vmax 0.01");
  /* fix box/relax measures strain from the box at the start, so it takes more than one round. */
  for (int round = 0; round < 4; round++) RUN("minimize 0 1e-7 1000 10000");
  ASSERT_NEAR(0, session_value("fmax"), 1e-6);
  ASSERT_NEAR(0, session_value("press*vol/1.6e6"), 1e-5);
  ASSERT_NEAR(0, session_value("pxy*vol/1.6e6"), 1e-5);
  PASS();
}

/* With four copies on four ranks, atom 25 is not within one cutoff of the rank of atom 49. */
TEST dynamical_matrix_is_the_slope_of_the_forces(const char *pair, int copies) {
  const int moved = copies > 1 ? 25 : 1, other = copies > 1 ? 49 : 20;
  const char *command = "dynamical_matrix both regular 0.01 file ${scratch}/matrix";
  session_start();
  RUN("processors 1 1 *\nvariable triclinic index 0\n" CELL
      "replicate 1 1 %d\n%smass * 1\nneighbor 0.1 bin\ngroup moved id %d\ngroup both id %d %d\nrun "
      "0",
      copies, pair, moved, moved, other);
  const int ghost_count = lammps_extract_setting(session_lammps(), "nghost");
  if (copies > 1 && strstr(pair, DPA3) && session_rank_count() > 1) {
    ASSERT_REFUSED("dynamical_matrix leaves out atoms", "%s", command);
    PASS();
  }
  RUN("%s\nrun 0", command);
  ASSERT_EQ(ghost_count, lammps_extract_setting(session_lammps(), "nghost"));
  const record *matrix = session_record("matrix");
  ASSERT_EQ(36, matrix->count);
  double slopes[6] = {0};
  for (int sign = 1; sign >= -1; sign -= 2) {
    RUN("displace_atoms moved move %g 0 0\nrun 0", sign > 0 ? 0.01 : -0.02);
    for (int k = 0; k < 6; k++)
      slopes[k] -=
          sign * session_value(text_of("f%s[%d]", axes[k % 3], k < 3 ? moved : other)) / 0.02;
  }
  for (int k = 0; k < 6; k++)
    ASSERT_NEAR(slopes[k], matrix->entries[k].value, 1e-8 + force_tolerance() / 0.01);
  PASS();
}

SUITE(identities) {
  static const unit_style units[] = {
      {"real", 0.0019872067, 1, 1},
      {"si", 1.3806504e-23, 1e-10, 1.6605e-27},
      {"cgs", 1.3806504e-16, 1e-8, 1.6605e-24},
      {"electron", 3.16681534e-6, 1.88972612, 1},
      {"micro", 1.3806504e-8, 1e-4, 1.6605e-12},
      {"nano", 0.013806504, 0.1, 1.6605e-6},
  };
  for (int k = 0; k < COUNT(units); k++) {
    RUN_TEST1(units_give_the_same_physics, &units[k]);
  }
  RUN_TEST(stress_per_atom_is_the_symmetric_part);
  RUN_TEST1(atom_sums_give_the_totals, WATER_PAIR);
  RUN_TEST1(atom_sums_give_the_totals, DPA3_PAIR);
  RUN_TEST(centroid_virial_follows_from_atom_energies);
  RUN_TEST1(pressure_is_the_slope_of_the_energy, WATER_PAIR);
  RUN_TEST1(pressure_is_the_slope_of_the_energy,
            "pair_style hybrid/scaled 0.7 deepmd " WATER
            " 1.0 soft 3.0\n"
            "pair_coeff * * deepmd O H\npair_coeff * * soft 0.1");
  RUN_TEST(tiny_scale_stays_linear);
  RUN_TEST(thin_cell_equals_its_supercell);
  RUN_TEST(names_follow_their_types);
  RUN_TEST(lone_atoms_feel_nothing);
  RUN_TEST(rerun_equals_separate_runs);
  RUN_TEST(box_relaxes_to_zero_force);
  RUN_TESTp(dynamical_matrix_is_the_slope_of_the_forces, WATER_PAIR, 1);
  RUN_TESTp(dynamical_matrix_is_the_slope_of_the_forces, WATER_PAIR, 4);
  RUN_TESTp(dynamical_matrix_is_the_slope_of_the_forces,
            "pair_style hybrid/overlay deepmd " WATER " dpforce " WATER
            "\npair_coeff * * deepmd O H\npair_coeff * * dpforce O H\n",
            4);
  RUN_TESTp(dynamical_matrix_is_the_slope_of_the_forces, DPA3_PAIR, 1);
  RUN_TESTp(dynamical_matrix_is_the_slope_of_the_forces, DPA3_PAIR, 6);
}
