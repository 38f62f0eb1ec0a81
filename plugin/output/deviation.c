#include "output/deviation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What is summed over the ranks. Each model's nine virial components follow. */
enum { SUM_OF_DEVIATIONS, SUM_OF_ATOMS, SUM_OF_FAILURES, SUM_OF_VIRIALS };

/* The RMS distance from their mean of `count` vectors that lie `stride` apart. DeePMD-kit takes
 * the level of a relative deviation for an energy, for forces too. */
static inline double spread(const double *vectors, size_t stride, int count, int width,
                            dpp_relative relative, const dpp_units *units) {
  double variance = 0, mean_squared = 0;
  for (int c = 0; c < width; c++) {
    double mean = 0;
    for (int m = 0; m < count; m++) mean += vectors[m * stride + c];
    mean /= count;
    mean_squared += mean * mean;
    for (int m = 0; m < count; m++) {
      const double offset = vectors[m * stride + c] - mean;
      variance += offset * offset;
    }
  }
  double deviation = sqrt(variance / count);
  if (relative.on && deviation != 0)
    deviation /= sqrt(mean_squared) + relative.level / units->energy;
  return isfinite(deviation) && isfinite(mean_squared) ? deviation : INFINITY;
}

static void measure_virials(double *virials, int model_count, double atom_count,
                            dpp_relative relative, const dpp_units *units, double columns[3]) {
  for (int k = 0; k < 9 * model_count; k++) virials[k] /= atom_count;
  double max = 0, min = INFINITY, squares = 0;
  for (int c = 0; c < 9; c++) {
    const double deviation =
        spread(virials + c, 9, model_count, 1, relative, units) * units->energy;
    max = fmax(max, deviation);
    min = fmin(min, deviation);
    squares += deviation * deviation;
  }
  columns[0] = max;
  columns[1] = min;
  columns[2] = sqrt(squares / 9);
}

static int by_id(const void *a, const void *b) {
  const dpp_atom_deviation *first = a, *second = b;
  return (first->id > second->id) - (first->id < second->id);
}

static bool gather_atoms(int owned_count, size_t total, bool failed, const dpp_host *host,
                         dpp_deviation_memory *memory, dpp_deviation *deviation, dpf_error *error) {
  if (host->rank == 0 && !dpp_buffer_reserve(&memory->all_atoms, 2 * total, error)) return false;
  host->gather(host->context, memory->own_atoms.values, 2 * owned_count, memory->all_atoms.values);
  if (host->rank != 0) return true;
  dpp_atom_deviation *atoms = (dpp_atom_deviation *)memory->all_atoms.values;
  qsort(atoms, total, sizeof *atoms, by_id);
  for (size_t i = 0; failed && i < total; i++) atoms[i].deviation = INFINITY;
  deviation->atoms = atoms;
  deviation->atom_count = total;
  return true;
}

bool dpp_deviation_measure(const dpp_predictions *predictions, const dpp_keywords *keywords,
                           const dpp_units *units, const dpp_host *host,
                           dpp_deviation_memory *memory, dpp_deviation *deviation,
                           dpf_error *error) {
  const dpp_atom_blocks *forces = &predictions->forces;
  const int model_count = forces->block_count, owned_count = predictions->owned_count;
  const int sum_count = SUM_OF_VIRIALS + 9 * model_count;
  if (!dpp_buffer_reserve(&memory->sums, sum_count, error) ||
      !dpp_buffer_reserve(&memory->own_atoms, keywords->atomic ? 2 * (size_t)owned_count : 0,
                          error))
    return false;

  dpp_atom_deviation *own_atoms = (dpp_atom_deviation *)memory->own_atoms.values;
  double max = 0, min = INFINITY, sum = 0;
  for (int i = 0; i < owned_count; i++) {
    const double value =
        units->force * spread(forces->values + 3 * (size_t)i, 3 * (size_t)forces->atom_count,
                              model_count, 3, keywords->relative_force, units);
    if (value > max) max = value;
    if (value < min) min = value;
    sum += value;
    if (keywords->atomic)
      own_atoms[i] =
          (dpp_atom_deviation){(double)dpp_id_of(predictions->ids, predictions->id_size, i), value};
  }

  double *sums = memory->sums.values, extremes[2] = {max, -min};
  sums[SUM_OF_DEVIATIONS] = sum;
  sums[SUM_OF_ATOMS] = owned_count;
  sums[SUM_OF_FAILURES] = predictions->failed;
  memcpy(sums + SUM_OF_VIRIALS, predictions->virials, 9 * sizeof *sums * model_count);
  host->sum(host->context, sums, sum_count);
  host->max(host->context, extremes, 2);

  *deviation = (dpp_deviation){0};
  const double total = sums[SUM_OF_ATOMS];
  const bool failed = sums[SUM_OF_FAILURES] > 0;
  if (failed) {
    for (int c = 0; c < 6; c++) deviation->columns[c] = INFINITY;
  } else if (total > 0) {
    measure_virials(sums + SUM_OF_VIRIALS, model_count, total, keywords->relative_virial, units,
                    deviation->columns);
    deviation->columns[3] = extremes[0];
    deviation->columns[4] = -extremes[1];
    deviation->columns[5] = sums[SUM_OF_DEVIATIONS] / total;
  }
  return !keywords->atomic ||
         gather_atoms(owned_count, (size_t)total, failed, host, memory, deviation, error);
}

void dpp_deviation_memory_free(dpp_deviation_memory *memory) {
  dpp_buffer_free(&memory->sums);
  dpp_buffer_free(&memory->own_atoms);
  dpp_buffer_free(&memory->all_atoms);
}
