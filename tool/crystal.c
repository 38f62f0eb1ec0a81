#include "crystal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define FILLED_SHARE 0.5  /* of the neighbor slots */
#define MOST_DENSITY 0.08 /* atoms per cubic angstrom, as in a dense metal */
#define SHAKE 0.05        /* of a cube's edge, either way along each axis */

#define WIDEST_SPACING 0.8 /* of the cutoff */
#define SPACING_STEP 0.93
#define MOST_STRAIN_ENERGY 0.5 /* eV per atom */
#define MOST_RMS_FORCE 3       /* eV/A */

static int slots_of(const int *sel, const type_list *types) {
  int slots = 0;
  for (int t = 0; t < types->count; t++) slots += sel[types->model_types[t]];
  return slots;
}

/* In proportion to `sel`, which follows the make-up of the training data. */
static int draw_type(const dpf_model_info *model, const type_list *types, double uniform) {
  double slot = uniform * slots_of(model->sel, types);
  int t = 0;
  while (t < types->count - 1 && (slot -= model->sel[types->model_types[t]]) >= 0) t++;
  return t;
}

/* In atoms per cubic angstrom: no part of the descriptor runs out of slots. */
static double density_for(const dpf_model_info *model, const type_list *types) {
  double density = MOST_DENSITY;
  for (const dpf_part_info *part = model->parts; part < model->parts + model->part_count; part++) {
    const int slots = part->shares_sel ? part->sel[0] : slots_of(part->sel, types);
    density = fmin(density, FILLED_SHARE * fmax(1, slots) / (4 * M_PI / 3 * pow(part->rcut, 3)));
  }
  return density;
}

bool make_crystal(const dpf_model_info *model, const type_list *types, double spacing, int side,
                  dpf_cell *crystal) {
  static const double neutral_singlet[] = {0, 1};
  const double edge = M_SQRT2 * spacing;
  const int count = CRYSTAL_COUNT(side);
  double *positions = calloc(count, sizeof(double[3]));
  int *atom_types = calloc(count, sizeof(int));
  double *zeros =
      calloc(1 + model->fparam_count + (size_t)count * model->aparam_count, sizeof(double));
  const size_t weight_count = (size_t)count * model->tensor_size;
  double *weights = weight_count ? calloc(weight_count, sizeof(double)) : NULL;
  *crystal = (dpf_cell){
      .count = count,
      .positions = positions,
      .types = atom_types,
      .vectors = {{side * edge}, {0, side * edge}, {0, 0, side * edge}},
      .fparam = model->default_fparam ? model->default_fparam : zeros,
      .aparam = zeros,
      .tensor_weights = weights,
      .charge_spin = model->default_charge_spin ? model->default_charge_spin : neutral_singlet};
  if (!positions || !atom_types || !zeros || (weight_count && !weights)) return false;

  unsigned short seed[3] = {1, 2, 3};
  for (int i = 0; i < count; i++) {
    const int site = i % 4, cube[3] = {i / 4 % side, i / 4 / side % side, i / 4 / side / side};
    for (int c = 0; c < 3; c++) {
      const double on_face = site < 3 && site != c ? 0.5 : 0;
      positions[3 * i + c] = edge * (cube[c] + on_face + SHAKE * (2 * erand48(seed) - 1));
    }
    atom_types[i] = draw_type(model, types, erand48(seed));
  }
  for (size_t v = 0; v < weight_count; v++) weights[v] = 2 * erand48(seed) - 1;
  return true;
}

void free_crystal(const dpf_cell *crystal) {
  free((void *)crystal->positions);
  free((void *)crystal->types);
  free((void *)crystal->aparam);
  free((void *)crystal->tensor_weights);
}

typedef struct {
  double energy, rms_force; /* the energy is per atom */
} response;

static dpf_status probe(const dpf_model_info *model, const type_list *types, dpf_engine *engine,
                        double spacing, response *found, dpf_error *error) {
  enum { SIDE = 2, COUNT = CRYSTAL_COUNT(SIDE) };
  double forces[3 * COUNT] = {0}, squares = 0;
  dpf_result result = {.forces = forces, .force_scale = 1};
  dpf_cell crystal;
  dpf_status status = DPF_ERROR_MEMORY;
  if (make_crystal(model, types, spacing, SIDE, &crystal))
    status = dpf_evaluate_cell(engine, 0, &crystal, &result, error);
  else (void)snprintf(error->message, sizeof error->message, "out of host memory");
  free_crystal(&crystal);
  for (int v = 0; v < 3 * COUNT; v++) squares += forces[v] * forces[v];
  *found = (response){result.energy / COUNT, sqrt(squares / (3 * COUNT))};
  return status;
}

/* sel only bounds the density, since it may be generous. So this squeezes a wide crystal until the
 * model pushes back. Past that wall a model has seen no data, and its energy may even fall. */
bool choose_spacing(const dpf_model_info *model, const type_list *types, dpf_engine *engine,
                    double *spacing, dpf_error *error) {
  const double closest = cbrt(M_SQRT2 / density_for(model, types));
  const int steps = (int)fmax(0, log(closest / (WIDEST_SPACING * model->rcut)) / log(SPACING_STEP));
  double lowest = INFINITY;
  for (int step = steps; step >= 0; step--) {
    const double next = closest / pow(SPACING_STEP, step);
    response found;
    if (probe(model, types, engine, next, &found, error) != DPF_OK) return false;
    if (step < steps &&
        (found.energy > lowest + MOST_STRAIN_ENERGY || found.rms_force > MOST_RMS_FORCE))
      break;
    lowest = fmin(lowest, found.energy);
    *spacing = next;
  }
  return true;
}
