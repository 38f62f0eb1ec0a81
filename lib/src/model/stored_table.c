#include "model/stored_table.h"

/* The rows of one step. */
typedef struct {
  int first_row, row_count;
  double start, step;
} stretch;

static stretch stretch_at(const dpf_stored_table *table, int index) {
  const int coarse_first = table->low_count + table->fine_count;
  /* Rounding, or a step that does not divide a stretch, may carry an input to the row after it. */
  if (index == 0) return (stretch){0, table->low_count + 1, table->floor, table->coarse_step};
  if (index == 1)
    return (stretch){table->low_count, table->fine_count + 1, table->lower, table->fine_step};
  return (stretch){coarse_first, table->row_count - coarse_first, table->upper, table->coarse_step};
}

static stretch stretch_of_row(const dpf_stored_table *table, int row) {
  return stretch_at(table,
                    (row >= table->low_count) + (row >= table->low_count + table->fine_count));
}

static double row_start(const dpf_stored_table *table, int row) {
  const stretch rows = stretch_of_row(table, row);
  return (row - rows.first_row) * rows.step + rows.start;
}

static double row_step(const dpf_stored_table *table, int row) {
  return stretch_of_row(table, row).step;
}

/* `input` must lie within the table. */
static int find_row(const dpf_stored_table *table, double input, double *offset) {
  const stretch rows = stretch_at(table, (input >= table->lower) + (input >= table->upper));
  const int passed = (int)fmin((input - rows.start) / rows.step, rows.row_count - 1);
  *offset = input - (passed * rows.step + rows.start);
  return rows.first_row + passed;
}

int dpf_stored_table_row(const dpf_stored_table *table, double input) {
  double offset;
  if (input < table->floor) return -1;
  return input > table->limit ? table->row_count : find_row(table, input, &offset);
}

static const double *quintic(const dpf_stored_table *table, int row, int m) {
  return table->coefficients + ((size_t)row * table->width + m) * DPF_QUINTIC_TERMS;
}

void dpf_stored_table_evaluate(const dpf_stored_table *table, double input, double *values,
                               double *slopes) {
  const double held = fmin(fmax(input, table->floor), table->limit);
  double offset;
  const int row = find_row(table, held, &offset);
  for (int m = 0; m < table->width; m++) {
    const double *terms = quintic(table, row, m);
    double value = 0, slope = 0;
    for (int power = DPF_QUINTIC_TERMS - 1; power >= 0; power--) {
      slope = slope * offset + value;
      value = value * offset + terms[power];
    }
    values[m] = value + slope * (input - held);
    slopes[m] = slope;
  }
}

/* A row of width h misses a smooth function by c t^3 (h - t)^3. That peaks at c h^6 / 64, and makes
 * the cubic term jump by 2 c h^3 at a seam. */
dpf_seam dpf_stored_table_seam(const dpf_stored_table *table, int row) {
  const double before = row_step(table, row - 1), step = fmax(before, row_step(table, row));
  double jump2 = 0;
  for (int m = 0; m < table->width; m++) {
    const double *left = quintic(table, row - 1, m);
    const double jump =
        quintic(table, row, m)[3] - (left[3] + (4 * left[4] + 10 * left[5] * before) * before);
    jump2 += jump * jump;
  }
  return (dpf_seam){row_start(table, row), step, sqrt(jump2) * step * step * step / 128};
}
