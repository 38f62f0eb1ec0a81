/* Adding energies, forces and virials to a result in host memory. */
#ifndef DPF_HOST_TALLY_H
#define DPF_HOST_TALLY_H

#include <string.h>

#include "model/model.h"

/* Zeroes the arrays that a call overwrites. */
static inline void dpf_tally_begin(dpf_result *result, const dpf_atoms *atoms) {
  if (result->atom_energies)
    memset(result->atom_energies, 0, (size_t)atoms->owned_count * sizeof(double));
  if (result->atom_virials)
    memset(result->atom_virials, 0, (size_t)atoms->count * 9 * sizeof(double));
}

/* Likewise those whose rows are as wide as the model makes them. */
static inline void dpf_clear_model_arrays(dpf_result *result, const dpf_model *model,
                                          size_t owned_count) {
  if (result->atom_tensors)
    memset(result->atom_tensors, 0,
           owned_count * dpf_tensor_size(model->tensor.form) * sizeof(double));
  if (result->fparam_gradients)
    memset(result->fparam_gradients, 0, owned_count * model->fparam_count * sizeof(double));
}

static inline void dpf_tally_fparam_gradient(dpf_result *result, const dpf_model *model, int center,
                                             int p, double gradient) {
  if (result->fparam_gradients)
    result->fparam_gradients[(size_t)center * model->fparam_count + p] = gradient;
}

/* False if it is not finite. */
static inline bool dpf_tally_tensor(dpf_result *result, const dpf_model *model, int center,
                                    const double *tensor) {
  const size_t size = dpf_tensor_size(model->tensor.form);
  double sum = 0;
  for (size_t i = 0; i < size; i++) sum += tensor[i];
  if (result->atom_tensors)
    memcpy(result->atom_tensors + center * size, tensor, size * sizeof *tensor);
  return isfinite(sum);
}

/* A center's own sums over its pairs. They start at zero. */
typedef struct {
  double force[3], virial[3][3];
} dpf_center_sums;

/* `d` is the vector from the center to the neighbor, and `grad_d` the center's dE/dd. A pair adds
 * to its center's sums, and to its neighbor's force and virial. */
static inline void dpf_add_to_center(dpf_center_sums *sums, bool want_virial, const double d[3],
                                     const double grad_d[3]) {
  for (int c = 0; c < 3; c++) sums->force[c] += grad_d[c];
  if (want_virial)
    for (int a = 0; a < 3; a++)
      for (int b = 0; b < 3; b++) sums->virial[a][b] -= d[a] * grad_d[b];
}

static inline void dpf_push_neighbor(double *forces, double scale, int neighbor,
                                     const double grad_d[3]) {
  for (int c = 0; c < 3; c++) forces[3 * (size_t)neighbor + c] -= scale * grad_d[c];
}

static inline void dpf_add_neighbor_virial(double *atom_virials, int neighbor, const double d[3],
                                           const double grad_d[3]) {
  for (int a = 0; a < 3; a++)
    for (int b = 0; b < 3; b++) atom_virials[9 * (size_t)neighbor + 3 * a + b] -= d[a] * grad_d[b];
}

static inline void dpf_tally_pair(dpf_result *result, dpf_center_sums *sums, int neighbor,
                                  const double d[3], const double grad_d[3]) {
  dpf_add_to_center(sums, result->want_virial, d, grad_d);
  dpf_push_neighbor(result->forces, result->force_scale, neighbor, grad_d);
  if (result->atom_virials) dpf_add_neighbor_virial(result->atom_virials, neighbor, d, grad_d);
}

/* Moves half of a tallied pair's virial from the neighbor to the center. */
static inline void dpf_halve_virial(dpf_result *result, int center, int neighbor, const double d[3],
                                    const double grad_d[3]) {
  for (int i = 0; result->atom_virials && i < 9; i++) {
    result->atom_virials[9 * (size_t)neighbor + i] += d[i / 3] * grad_d[i % 3] / 2;
    result->atom_virials[9 * (size_t)center + i] -= d[i / 3] * grad_d[i % 3] / 2;
  }
}

/* After the center's pairs. False if the energy or one of their forces is not finite. */
static inline bool dpf_tally_center(dpf_result *result, const dpf_center_sums *sums, int center,
                                    double energy) {
  result->energy += energy;
  if (result->atom_energies) result->atom_energies[center] = energy;
  for (int a = 0; a < 3; a++) {
    result->forces[3 * (size_t)center + a] += result->force_scale * sums->force[a];
    for (int b = 0; b < 3; b++) result->virial[a][b] += sums->virial[a][b];
  }
  return isfinite(result->energy) && isfinite(sums->force[0] + sums->force[1] + sums->force[2]);
}

#endif
