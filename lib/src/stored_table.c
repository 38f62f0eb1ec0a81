#include "stored_table.h"

static double row_start(const dpf_stored_table *table, int row) {
  return row < table->fine_count ? row * table->fine_step + table->lower
                                 : (row - table->fine_count) * table->coarse_step + table->upper;
}

static double row_step(const dpf_stored_table *table, int row) {
  return row < table->fine_count ? table->fine_step : table->coarse_step;
}

static const double *quintic(const dpf_stored_table *table, int row, int m) {
  return table->coefficients + ((size_t)row * table->width + m) * DPF_QUINTIC_TERMS;
}

void dpf_stored_table_evaluate(const dpf_stored_table *table, double input, double *values,
                               double *slopes) {
  const double held = fmin(fmax(input, table->lower), table->limit);
  const bool fine = held < table->upper;
  const double start = fine ? table->lower : table->upper;
  const double step = fine ? table->fine_step : table->coarse_step;
  const int first = fine ? 0 : table->fine_count;
  const int passed = (int)fmin((held - start) / step, table->row_count - 1 - first);
  const double offset = held - (passed * step + start);
  for (int m = 0; m < table->width; m++) {
    const double *terms = quintic(table, first + passed, m);
    double value = 0, slope = 0;
    for (int power = DPF_QUINTIC_TERMS - 1; power >= 0; power--) {
      slope = slope * offset + value;
      value = value * offset + terms[power];
    }
    values[m] = value + slope * (input - held);
    slopes[m] = slope;
  }
}

/* A row of width h misses a smooth curve by c t^3 (h - t)^3. That peaks at c h^6 / 64, and makes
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
