/* kspace_style pppm/dplr by itself, against LAMMPS's pppm. */
#include <math.h>

#include "support/session.h"

#define CHARGED "include " PARTS "bonds.in\n"
#define UPRIGHT "variable triclinic index 0\n"
#define SLAB UPRIGHT CHARGED "change_box all z final -2 9 boundary p p f\n"
#define PAIR_WITHOUT_FORCES WATER_PAIR "pair_modify compute no\n"

typedef struct {
  const char *cell, *settings, *commands;
  bool on_host;
} mesh_case;

static const record *record_of(const mesh_case *given, const char *style) {
  session_start();
  const bool ok =
      session_run("%s" PAIR_WITHOUT_FORCES "kspace_style %s 1e-5\nkspace_modify %s\n%s\n" RECORD,
                  given->cell, style, given->settings, given->commands);
  return ok ? session_record("out") : NULL;
}

/* Per atom, for the last run. */
static double self_and_background_energy(double beta, double vacuum_factor) {
  const double pi = acos(-1), net = session_value("charge(all)");
  (void)session_run("compute squares all reduce sumsq v_q\nthermo_style custom c_squares\nrun 0");
  const double self = beta / sqrt(pi) * session_value("c_squares");
  const double volume = vacuum_factor * session_value("vol");
  return 14.399645 * (self + pi / 2 * net * net / (beta * beta * volume)) / session_value("atoms");
}

TEST it_is_pppm_without_the_self_energy(const mesh_case *given) {
  const record *stock = record_of(given, "pppm");
  ASSERTm(session_error(), stock);
  static record expected;
  expected = *stock;
  RUN("variable q atom q");
  expected.entries[0].value += self_and_background_energy(
      strtod(given->settings + strlen("gewald"), NULL), strstr(given->settings, "slab") ? 3 : 1);
  const record *got = record_of(given, "pppm/dplr");
  ASSERTm(session_error(), got);
  for (int k = 0; k < expected.count; k++)
    ASSERT_NO(numbers_differ(expected.entries[k].name, expected.entries[k].value,
                             got->entries[k].value, 1e-10));
  ASSERT_EQ(8 + 24 * 7, got->count);
  const bool on_gpu = device_is("gpu") && session_rank_count() == 1 && !given->on_host;
  ASSERT_LOGGED(on_gpu ? "mesh sum: on the GPU" : "mesh sum: LAMMPS's PPPM");
  PASS();
}

TEST atoms_energies_and_virials_add_up(void) {
  session_start();
  RUN(CHARGED PAIR_WITHOUT_FORCES
      "set atom 1 charge 0\nkspace_style pppm/dplr 1e-5\nkspace_modify gewald 0.5 mesh 12 12 12\n"
      "thermo_style custom elong c_virial[1] ebond\nbond_coeff 1 0 1\nrun 0");
  const double energy = session_value("elong"), pressure = session_value("c_virial[1]");
  RUN("compute energies all pe/atom kspace\ncompute stresses all stress/atom NULL kspace\n"
      "compute sums all reduce sum c_energies c_stresses[1]\nthermo_style custom c_sums[*]\nrun 0");
  ASSERT_NEAR(energy, session_value("c_sums[1]"), 1e-10);
  ASSERT_NEAR(pressure, session_value("-c_sums[2]/vol"), 1e-6);
  PASS();
}

#define NPT                                                                              \
  "velocity all create 300 1 loop geom\ntimestep 0.0005\nfix move all nph tri 0 0 0.1\n" \
  "run 6"

SUITE(mesh) {
  static const mesh_case cases[] = {
      {UPRIGHT CHARGED, "gewald 0.5 mesh 12 12 12", "run 0", false},
      {UPRIGHT CHARGED, "gewald 0.5", "run 0", false},
      {CHARGED, "gewald 0.5 mesh 12 9 10 order 2", "run 0", false},
      {CHARGED, "gewald 0.5 mesh 15 8 9 order 3", "run 0", false},
      {CHARGED, "gewald 0.7 mesh 8 8 8 order 4", "set atom 1 charge 2\nrun 0", false},
      {CHARGED, "gewald 1.5 mesh 4 6 4 order 6", "run 0", false}, /* with aliases */
      {UPRIGHT CHARGED, "gewald 1.5 mesh 5 4 3 order 7", "run 0", false},
      {CHARGED, "gewald 0.5 mesh 10 10 10", NPT, false},
      {CHARGED, "gewald 0.5 mesh 10 10 10", "run 0\nkspace_modify mesh 12 8 9\nrun 0", false},
      {SLAB, "gewald 0.5 mesh 10 10 48 slab 3", "set atom 1 charge 0.3\nrun 0", false},
      {UPRIGHT CHARGED, "gewald 0.5 mesh 12 12 12 diff ad", "run 0", true}};
  for (int k = 0; k < COUNT(cases); k++) RUN_TEST1(it_is_pppm_without_the_self_energy, &cases[k]);
  RUN_TEST(atoms_energies_and_virials_add_up);
}
