/* Each option and file form of DPA-4 and DPA4C through the pair style, on any number of ranks.
 * tests/fixtures/README.md describes the cases. */
#include <math.h>
#include <string.h>

#include "support/session.h"

enum { MOST_ATOMS = 64, MOST_PARAMETERS = 2, CHECKED_EVERY = 3 };

typedef struct {
  double type, x[3], aparam[MOST_PARAMETERS], energy, force[3], virial[9];
} case_atom;

typedef struct {
  char model[256];
  int count, fparam_count, aparam_count;
  double cell[9], fparam[MOST_PARAMETERS], energy, virial[9];
  case_atom atoms[MOST_ATOMS];
} fixture;

static void read_numbers(char **at, double *values, int count) {
  for (int v = 0; v < count; v++) values[v] = strtod(*at, at);
}

static bool read_fixture(const char *name, fixture *loaded) {
  const char *path = text_of("tests/fixtures/%s.txt", name);
  size_t size;
  char *text = read_file(path, &size), *at = strchr(text, '\n');
  if (!at) return false;
  (void)snprintf(loaded->model, sizeof loaded->model, "%s/%.*s", folder_of(path), (int)(at - text),
                 text);
  double counts[3];
  read_numbers(&at, counts, 3);
  if (counts[0] > MOST_ATOMS || fmax(counts[1], counts[2]) > MOST_PARAMETERS) return false;
  loaded->count = (int)counts[0];
  loaded->fparam_count = (int)counts[1];
  loaded->aparam_count = (int)counts[2];
  read_numbers(&at, loaded->cell, 9);
  read_numbers(&at, loaded->fparam, loaded->fparam_count);
  read_numbers(&at, &loaded->energy, 1);
  read_numbers(&at, loaded->virial, 9);
  for (case_atom *atom = loaded->atoms; atom < loaded->atoms + loaded->count; atom++) {
    read_numbers(&at, &atom->type, 1);
    read_numbers(&at, atom->x, 3);
    read_numbers(&at, atom->aparam, loaded->aparam_count);
    read_numbers(&at, &atom->energy, 1);
    read_numbers(&at, atom->force, 3);
    read_numbers(&at, atom->virial, 9);
  }
  return loaded->count > 0;
}

TEST create_atoms(const fixture *given) {
  const double *cell = given->cell;
  double last_type = 0;
  for (int i = 0; i < given->count; i++) last_type = fmax(last_type, given->atoms[i].type);
  RUN("units metal\natom_modify map yes\n"
      "region cell prism 0 %.17g 0 %.17g 0 %.17g %.17g %.17g %.17g\n"
      "create_box %g cell\nmass * 1\nfix own all property/atom d_first d_second\n"
      "compute given all property/atom d_first %s",
      cell[0], cell[4], cell[8], cell[3], cell[6], cell[7], last_type + 1,
      given->aparam_count > 1 ? "d_second" : "");
  for (int i = 0; i < given->count; i++) {
    const case_atom *atom = &given->atoms[i];
    RUN("create_atoms %g single %.17g %.17g %.17g remap yes\n"
        "set atom %d d_first %.17g d_second %.17g",
        atom->type + 1, atom->x[0], atom->x[1], atom->x[2], i + 1, atom->aparam[0],
        atom->aparam[1]);
  }
  PASS();
}

TEST atom_matches(const case_atom *atom, int id, double tolerance) {
  static const int lammps_order[] = {0, 4, 8, 1, 2, 5, 3, 6, 7};
  const double *force = atom->force;
  const double limit = tolerance * fmax(1, hypot(force[0], hypot(force[1], force[2])));
  ASSERT_NEAR(atom->energy, session_value(text_of("C_own[%d]", id)), limit);
  for (int c = 0; c < 3; c++)
    ASSERT_NEAR(force[c], session_value(text_of("f%c[%d]", "xyz"[c], id)), limit);
  for (int c = 0; c < 9; c++) {
    const double virial = atom->virial[lammps_order[c]];
    ASSERT_NEAR(virial, session_value(text_of("-C_nine[%d][%d]/1.6021765e6", id, c + 1)),
                2 * tolerance * fmax(1, fabs(virial)));
  }
  PASS();
}

/* DeePMD-kit's values for a float32 model have its rounding. */
TEST matches_deepmd(const char *name, bool float32) {
  fixture given = {0};
  ASSERTm(name, read_fixture(name, &given));
  session_start();
  CHECK_CALL(create_atoms(&given));
  const char *fparam = given.fparam_count > 0 ? "fparam" : "";
  for (int p = 0; p < given.fparam_count; p++)
    fparam = text_of("%s %.17g", fparam, given.fparam[p]);
  RUN("pair_style deepmd %s %s %s\npair_coeff * *\ncompute own all pe/atom\n"
      "compute nine all centroid/stress/atom NULL virial\nrun 0",
      given.model, fparam, given.aparam_count > 0 ? "aparam_from_compute given" : "");
  ASSERT_NEAR(given.energy / given.count, session_value("pe/atoms"),
              float32 ? 1e-5 : energy_tolerance());
  for (int i = 0; i < given.count; i += CHECKED_EVERY)
    CHECK_CALL(atom_matches(&given.atoms[i], i + 1, float32 ? 1e-4 : force_tolerance()));
  PASS();
}

/* Its name has it run wherever the suite message_passing does. */
SUITE(message_passing_fixtures) {
  static const char *const in_float64[] = {"cases/passing/dpa4-axes",
                                           "cases/passing/dpa4-charge",
                                           "cases/passing/dpa4-degree-6",
                                           "cases/passing/dpa4-expt",
                                           "cases/passing/dpa4-expt-standard",
                                           "cases/passing/dpa4-expt-zbl",
                                           "cases/passing/dpa4-one-envelope",
                                           "cases/passing/dpa4-parameters",
                                           "cases/passing/dpa4-scalar",
                                           "cases/passing/dpa4-streams",
                                           "cases/passing/dpa4-zbl",
                                           "checkpoints/dpa4-converted-pt2",
                                           "checkpoints/dpa4-expt-zbl-pt2",
                                           "checkpoints/dpa4-lora",
                                           "cases/dpa4c-charge",
                                           "cases/dpa4c-options"};
  static const char *const in_float32[] = {"cases/passing/dpa4-float32",
                                           "checkpoints/dpa4-expt-pt2", "cases/dpa4c-compressed",
                                           "cases/dpa4c-float32"};
  for (int k = 0; k < COUNT(in_float64); k++) RUN_TESTp(matches_deepmd, in_float64[k], false);
  for (int k = 0; k < COUNT(in_float32); k++) RUN_TESTp(matches_deepmd, in_float32[k], true);
}
