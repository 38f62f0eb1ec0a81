/* The neighbor formatter against a brute-force sort. In `mixed`, positions and outputs are float.
 */
#include <stdlib.h>

#include "support/atoms.h"

#define RCUT 6.0
#define RCUT_SMTH 1.5

static bool in_float(void) { return tested_precision == DPF_PRECISION_MIXED; }

typedef struct {
  int type_count, slot_count;
  const int *sel;
  dpf_formatter *formatter;
} layout;

static void release_formatter(void *formatter) { dpf_formatter_free(formatter); }

static layout new_layout(const int *sel, int type_count) {
  const dpf_formatter_options options = {
      .device = tested_device == DPF_DEVICE_GPU ? DPF_DEVICE_GPU : DPF_DEVICE_CPU,
      .float32 = in_float(),
      .type_count = type_count,
      .sel = sel,
      .rcut = RCUT,
      .rcut_smth = RCUT_SMTH};
  layout self = {.type_count = type_count, .sel = sel};
  for (int t = 0; t < type_count; t++) self.slot_count += sel[t];
  dpf_error error;
  if (dpf_formatter_create(&options, &self.formatter, &error) != DPF_OK)
    give_up("%s", error.message);
  own(self.formatter, release_formatter);
  return self;
}

static dpf_atoms atoms_to_format(const sample *atoms, const test_list *list) {
  dpf_atoms given = frame_of(atoms, list).atoms;
  if (in_float()) given.positions = narrowed_positions(atoms);
  return given;
}

static dpf_formatted new_output(const layout *self, int center_count) {
  const size_t slots = (size_t)center_count * self->slot_count, row = sizeof(double[4]);
  return (dpf_formatted){memset(zeros(slots, sizeof(dpf_key)), 1, slots * sizeof(dpf_key)),
                         memset(zeros(slots, row), 0xff, slots * row),
                         memset(zeros(slots, 3 * row), 0xff, slots * 3 * row)};
}

typedef struct {
  double rank[5]; /* squared distance, ID and position */
  int index;
} neighbor;

static int compare_neighbors(const void *left, const void *right) {
  const neighbor *a = left, *b = right;
  for (int r = 0; r < COUNT_OF(a->rank); r++)
    if (a->rank[r] != b->rank[r]) return a->rank[r] < b->rank[r] ? -1 : 1;
  return 0;
}

static neighbor neighbor_of(const sample *atoms, int center, int index) {
  const double *x = atoms->x[index];
  neighbor result = {{0, atoms->ids[index], x[0], x[1], x[2]}, index};
  for (int c = 0; c < 3; c++) result.rank[0] += pow(x[c] - atoms->x[center][c], 2);
  return result;
}

static int sort_by_brute_force(const sample *atoms, const test_list *list, int center, int type,
                               neighbor *sorted) {
  int count = 0;
  for (int e = 0; e < list->row_lengths[center] && atoms->types[center] >= 0; e++) {
    const int index = list->rows[center][e] & ~list->view.flag_bits;
    sorted[count] = neighbor_of(atoms, center, index);
    count += atoms->types[index] == type && sorted[count].rank[0] <= RCUT * RCUT;
  }
  qsort(sorted, count, sizeof *sorted, compare_neighbors);
  return count;
}

/* Component c of the environment, with `shift` added to d[axis]. */
static long double environment(const vector from, const vector to, int c, int axis,
                               long double shift) {
  long double d[3];
  for (int a = 0; a < 3; a++) d[a] = (long double)to[a] - from[a] + (a == axis ? shift : 0);
  const long double r = sqrtl(d[0] * d[0] + d[1] * d[1] + d[2] * d[2]);
  const long double u = fminl(1, fmaxl(0, (r - RCUT_SMTH) / (RCUT - RCUT_SMTH)));
  const long double s = (1 + u * u * u * (-10 + u * (15 - 6 * u))) / r;
  return c == 0 ? s : s * d[c - 1] / r;
}

static double read_real(const void *array, size_t index) {
  return in_float() ? ((const float *)array)[index] : ((const double *)array)[index];
}

/* `to` is NULL for an empty slot. */
static enum greatest_test_res check_environment(const dpf_formatted *out, size_t slot,
                                                const double *from, const double *to) {
  const long double step = 1e-6L;
  const double value_limit = !to ? 0 : in_float() ? 2e-6 : 1e-14;
  const double slope_limit = !to ? 0 : in_float() ? 1e-5 : 1e-9;
  for (int c = 0; c < 4; c++) {
    const double value = to ? (double)environment(from, to, c, 0, 0) : 0;
    ASSERT(is_near(value, read_real(out->environment, 4 * slot + c), value_limit));
    for (int a = 0; a < 3; a++) {
      const long double rise =
          to ? environment(from, to, c, a, step) - environment(from, to, c, a, -step) : 0;
      ASSERT(is_near((double)(rise / (2 * step)), read_real(out->derivative, 12 * slot + 3 * c + a),
                     slope_limit));
    }
  }
  PASS();
}

/* Equally distant neighbors may come in any order, but the right ones must be kept. */
static enum greatest_test_res check_key(dpf_key key, int type, neighbor *sorted, int place,
                                        int kept) {
  ASSERT(key != DPF_KEY_EMPTY);
  ASSERT_EQ_FMT(type, DPF_KEY_TYPE(key), "%d");
  const double r2 = sorted[place].rank[0], steps = 1 << DPF_KEY_DISTANCE_BITS;
  const dpf_key distance = key >> DPF_KEY_INDEX_BITS & ((1 << DPF_KEY_DISTANCE_BITS) - 1);
  ASSERT(is_near(r2 / (RCUT * RCUT), (double)distance / steps, 1e-6));
  int match = place;
  while (match > 0 && sorted[match - 1].rank[0] == r2) match--;
  while (match < kept && sorted[match].index != DPF_KEY_INDEX(key)) match++;
  ASSERT(match < kept && sorted[match].rank[0] == r2);
  sorted[match].index = -1; /* so that it cannot be kept twice */
  PASS();
}

static enum greatest_test_res check_format(const layout *self, const sample *atoms,
                                           const test_list *list) {
  const dpf_atoms given = atoms_to_format(atoms, list);
  const int center_count = list->view.centre_count;
  const dpf_formatted out = new_output(self, center_count);
  const dpf_formatted keys_only = {.keys = new_output(self, center_count).keys};
  dpf_error error;
  ASSERT(succeeded(dpf_format(self->formatter, &given, &out, &error), &error));
  ASSERT(succeeded(dpf_format(self->formatter, &given, &keys_only, &error), &error));
  neighbor *sorted = zeros(atoms->count, sizeof *sorted);
  size_t slot = 0;
  for (int c = 0; c < center_count; c++)
    for (int type = 0; type < self->type_count; type++) {
      const int center = list->centers[c], sel = self->sel[type];
      const int found = sort_by_brute_force(atoms, list, center, type, sorted);
      for (int n = 0; n < sel; n++, slot++) {
        const dpf_key key = out.keys[slot];
        ASSERT(key == keys_only.keys[slot]);
        if (n < found) CHECK_CALL(check_key(key, type, sorted, n, found < sel ? found : sel));
        else ASSERT(key == DPF_KEY_EMPTY);
        CHECK_CALL(check_environment(&out, slot, atoms->x[center],
                                     n < found ? atoms->x[DPF_KEY_INDEX(key)] : NULL));
      }
    }
  PASS();
}

/* Each center has ghosts of its own: lengths[i] within the cutoff, and `outside` past it. No two
 * are equally far from it. */
static sample make_stars(const int *lengths, int center_count, int outside, int type_count,
                         test_list **list) {
  int count = center_count;
  for (int i = 0; i < center_count; i++) count += lengths[i] + outside;
  sample atoms = new_sample(count);
  atoms.owned_count = center_count;
  *list = new_list(center_count);
  for (int i = 0, first = center_count; i < center_count; i++) {
    const int length = lengths[i] + outside, *shells = random_order(length);
    for (int c = 0; c < 3; c++) atoms.x[i][c] = random_between(-4, 4);
    (*list)->row_lengths[i] = length;
    (*list)->rows[i] = random_order(length);
    for (int e = 0; e < length; e++) {
      const double r = shells[e] < lengths[i] ? 0.6 + (RCUT - 0.6) * shells[e] / lengths[i]
                                              : random_between(RCUT + 0.001, RCUT + 2);
      const double z = random_between(-1, 1), angle = random_between(0, 2 * M_PI);
      const vector unit = {sqrt(1 - z * z) * cos(angle), sqrt(1 - z * z) * sin(angle), z};
      for (int c = 0; c < 3; c++) atoms.x[first + e][c] = atoms.x[i][c] + r * unit[c];
      atoms.types[first + e] = (int)random_between(0, type_count);
      (*list)->rows[i][e] += first;
    }
    first += length;
  }
  return atoms;
}

static enum greatest_test_res check_stars(const layout *self, const int *lengths, int center_count,
                                          int outside) {
  test_list *list;
  const sample atoms = make_stars(lengths, center_count, outside, self->type_count, &list);
  return check_format(self, &atoms, list);
}

static const int edge_lengths[] = {0,   1,   31,  32,  33,  63,  64,   65,  127,
                                   128, 129, 255, 256, 257, 512, 1024, 5000};

TEST exactly_full_rows(void) {
  for (int l = 1; l < COUNT_OF(edge_lengths); l++) {
    const int length = edge_lengths[l];
    const layout self = new_layout(&length, 1);
    CHECK_CALL(check_stars(&self, (int[]){length, length, length}, 3, 0));
    CHECK_CALL(check_stars(&self, (int[]){length - 1, length, length + 1}, 3, 40));
  }
  PASS();
}

/* One formatter takes short rows, then all lengths at once, then short rows again. */
TEST rows_of_many_lengths_that_overflow(void) {
  const int sel[] = {20, 0, 45, 1};
  const layout self = new_layout(sel, COUNT_OF(sel));
  CHECK_CALL(check_stars(&self, edge_lengths, 5, 3));
  CHECK_CALL(check_stars(&self, edge_lengths, COUNT_OF(edge_lengths), 0));
  CHECK_CALL(check_stars(&self, edge_lengths, 0, 0));
  return check_stars(&self, edge_lengths, 9, 100);
}

TEST long_rows_with_few_neighbors(void) {
  const int sel[] = {30, 30};
  const layout self = new_layout(sel, COUNT_OF(sel));
  return check_stars(&self, edge_lengths, 8, 5000);
}

TEST the_most_types(void) {
  int sel[DPF_MAX_TYPES];
  for (int t = 0; t < DPF_MAX_TYPES; t++) sel[t] = 1 + t % 3;
  const layout self = new_layout(sel, DPF_MAX_TYPES);
  return check_stars(&self, (int[]){300, 7, 1000}, 3, 10);
}

/* A cubic lattice whose distances are exact, one shell lying on the cutoff. In the smaller cell,
 * images of one atom tie with each other. */
TEST ties_at_every_cut(int side) {
  const double spacing = 2;
  sample site = new_sample(1);
  for (int c = 0; c < 3; c++) site.cell[c][c] = spacing;
  const sample crystal = replicate(&site, (int[]){side, side, side});
  const int *ids = random_order(crystal.count);
  for (int i = 0; i < crystal.count; i++) {
    crystal.types[i] = i % 3 == 1;
    crystal.ids[i] = 1 + ids[i];
  }
  const sample atoms = with_ghosts(&crystal, RCUT + SKIN);
  const test_list *list = list_within(&atoms, RCUT + SKIN);
  for (int cut = 1; cut < 130; cut += 1 + cut / 3) {
    const int sel[] = {cut, 1 + cut / 2};
    const layout self = new_layout(sel, COUNT_OF(sel));
    CHECK_CALL(check_format(&self, &atoms, list));
  }
  PASS();
}

TEST negative_types_flags_and_fewer_centers(void) {
  const int sel[] = {25, 35}, lengths[] = {50, 60, 70, 80, 90, 100};
  const layout self = new_layout(sel, COUNT_OF(sel));
  test_list *list;
  const sample atoms = make_stars(lengths, COUNT_OF(lengths), 10, self.type_count, &list);
  for (int i = 0; i < atoms.count; i += 4) atoms.types[i] = -1 - i % 3;
  list->view.flag_bits = 1 << 30;
  for (int i = 0; i < atoms.owned_count; i++) list->rows[i][i] |= list->view.flag_bits;
  list->view.centre_count--;
  return check_format(&self, &atoms, list);
}

TEST faults(void) {
  const int sel[] = {8}, length = 5, ghost = 1;
  const layout self = new_layout(sel, 1);
  const char *const words[] = {"1002 has a position", "1002 has a type",
                               "1001 has a neighbor index", "1001 coincides"};
  for (int fault = 0; fault < COUNT_OF(words); fault++) {
    test_list *list;
    const sample atoms = make_stars(&length, 1, 0, 1, &list);
    if (fault == 0) atoms.x[ghost][2] = NAN;
    if (fault == 1) atoms.types[ghost] = 1;
    if (fault == 2) list->rows[0][0] = atoms.count;
    if (fault == 3) memcpy(atoms.x[ghost], atoms.x[0], sizeof(vector));
    const dpf_atoms given = atoms_to_format(&atoms, list);
    const dpf_formatted out = new_output(&self, 1);
    dpf_error error;
    ASSERT(failed_with(fault == 1 || fault == 2 ? DPF_ERROR_ARGUMENT : DPF_ERROR_NUMERIC,
                       words[fault], dpf_format(self.formatter, &given, &out, &error), &error));
    CHECK_CALL(check_stars(&self, &length, 1, 0));
  }
  PASS();
}

SUITE(tests) {
  RUN_TEST(exactly_full_rows);
  RUN_TEST(rows_of_many_lengths_that_overflow);
  RUN_TEST(long_rows_with_few_neighbors);
  RUN_TEST(the_most_types);
  RUN_TEST1(ties_at_every_cut, 2);
  RUN_TEST1(ties_at_every_cut, 4);
  RUN_TEST(negative_types_flags_and_fewer_centers);
  RUN_TEST(faults);
}
