/* Evaluation: DeePMD-kit's arrays, in double or float, as one batch. */
#include <math.h>
#include <stdlib.h>

#include "handle.h"

#define SKIN 1.0 /* A: these programs step one system */

enum { POSITIONS, CELL, FPARAM, APARAM, CHARGE_SPIN, INPUT_COUNT };
enum { FORCES, VIRIAL, ATOM_ENERGIES, ATOM_VIRIALS, OUTPUT_COUNT };

typedef struct {
  int frame_count, count;
  const int *types;
  bool float32; /* of the inputs and outputs */
  const void *inputs[INPUT_COUNT];
  double *energies;
  void *outputs[OUTPUT_COUNT];
} request;

/* A request's arrays as dpforce takes them. Those in double are the caller's own. */
typedef struct {
  int *counts, *types;
  double *inputs[INPUT_COUNT], *outputs[OUTPUT_COUNT];
} arrays;

static size_t input_size(const request *call, const dpf_model_info *info, int input) {
  const size_t count = call->count;
  const size_t in_a_frame[] = {3 * count, 9, info->fparam_count, count * info->aparam_count,
                               info->takes_charge_spin ? 2 : 0};
  return call->frame_count * in_a_frame[input];
}

static size_t output_size(const request *call, int output) {
  const size_t count = call->count, in_a_frame[] = {3 * count, 9, count, 9 * count};
  return call->frame_count * in_a_frame[output];
}

static bool list_types(const request *call, int type_count, arrays *own) {
  const size_t count = call->count;
  own->counts = calloc((size_t)call->frame_count + 1, sizeof(int));
  own->types = calloc(call->frame_count * count + 1, sizeof(int));
  if (!own->counts || !own->types) return false;
  for (int frame = 0; frame < call->frame_count; frame++) {
    own->counts[frame] = call->count;
    for (size_t i = 0; call->types && i < count; i++)
      own->types[frame * count + i] = dpc_engine_type(call->types[i], type_count);
  }
  return true;
}

static bool widen(const request *call, const dpf_model_info *info, arrays *own) {
  for (int input = 0; input < INPUT_COUNT; input++) {
    const size_t size = input_size(call, info, input);
    const float *narrow = call->inputs[input];
    if (!narrow) continue;
    double *wide = own->inputs[input] =
        call->float32 ? calloc(size + 1, sizeof(double)) : (double *)call->inputs[input];
    if (!wide) return false;
    for (size_t v = 0; call->float32 && v < size; v++) wide[v] = narrow[v];
  }
  for (int output = 0; output < OUTPUT_COUNT; output++) {
    if (!call->outputs[output]) continue;
    own->outputs[output] = call->float32 ? calloc(output_size(call, output) + 1, sizeof(double))
                                         : call->outputs[output];
    if (!own->outputs[output]) return false;
  }
  return true;
}

static void release(const request *call, const arrays *own) {
  free(own->counts);
  free(own->types);
  for (int input = 0; call->float32 && input < INPUT_COUNT; input++) free(own->inputs[input]);
  for (int output = 0; call->float32 && output < OUTPUT_COUNT; output++) free(own->outputs[output]);
}

/* DeePMD-kit's virials have the force's component first. */
static void transpose_all(double *matrices, size_t size) {
  for (size_t first = 0; matrices && first < size; first += 9)
    for (size_t a = 0; a < 3; a++)
      for (size_t b = 0; b < a; b++) {
        const double upper = matrices[first + 3 * b + a];
        matrices[first + 3 * b + a] = matrices[first + 3 * a + b];
        matrices[first + 3 * a + b] = upper;
      }
}

static void hand_over(const request *call, const arrays *own) {
  transpose_all(own->outputs[VIRIAL], output_size(call, VIRIAL));
  transpose_all(own->outputs[ATOM_VIRIALS], output_size(call, ATOM_VIRIALS));
  for (int output = 0; call->float32 && output < OUTPUT_COUNT; output++) {
    float *narrow = call->outputs[output];
    for (size_t v = 0; narrow && v < output_size(call, output); v++)
      narrow[v] = (float)own->outputs[output][v];
  }
}

/* Some programs never ask for errors, and would go on with the last step's forces. */
static void spoil_outputs(const request *call) {
  for (int frame = 0; call->energies && frame < call->frame_count; frame++)
    call->energies[frame] = NAN;
  for (int output = 0; output < OUTPUT_COUNT; output++)
    for (size_t v = 0; call->outputs[output] && v < output_size(call, output); v++) {
      if (call->float32) ((float *)call->outputs[output])[v] = NAN;
      else ((double *)call->outputs[output])[v] = NAN;
    }
}

static bool evaluate(DP_DeepPot *dp, const request *call, arrays *own) {
  if (!list_types(call, dp->info.type_count, own) || !widen(call, &dp->info, own))
    return dpc_fail(dp, "out of host memory");
  const dpf_frame_batch batch = {.frame_count = call->frame_count,
                                 .counts = own->counts,
                                 .positions = own->inputs[POSITIONS],
                                 .types = call->types ? own->types : NULL,
                                 .vectors = own->inputs[CELL],
                                 .fparam = own->inputs[FPARAM],
                                 .aparam = own->inputs[APARAM],
                                 .charge_spin = own->inputs[CHARGE_SPIN],
                                 .skin = SKIN};
  dpf_batch_result result = {.energies = call->energies,
                             .forces = own->outputs[FORCES],
                             .virials = own->outputs[VIRIAL],
                             .atom_energies = own->outputs[ATOM_ENERGIES],
                             .atom_virials = own->outputs[ATOM_VIRIALS]};
  dpf_error error;
  if (dpf_evaluate_batch(dp->engine, &batch, &result, &error) != DPF_OK)
    return dpc_fail(dp, "%s", error.message);
  hand_over(call, own);
  return true;
}

static void compute(DP_DeepPot *dp, request call) {
  const bool is_usable = dpc_begin_call(dp), has_sizes = call.frame_count >= 0 && call.count >= 0;
  if (is_usable && !has_sizes)
    dpc_fail(dp, "there cannot be %d frames of %d atoms", call.frame_count, call.count);
  if (call.frame_count < 0) return;
  if (call.count < 0) call.count = 0;
  arrays own = {0};
  if (!is_usable || !has_sizes || !evaluate(dp, &call, &own)) spoil_outputs(&call);
  release(&call, &own);
}

void DP_DeepPotCompute3(DP_DeepPot *dp, int frame_count, int count, const double *positions,
                        const int *types, const double *cell, const double *fparam,
                        const double *aparam, const double *charge_spin, double *energy,
                        double *forces, double *virial, double *atom_energies,
                        double *atom_virials) {
  compute(dp, (request){frame_count,
                        count,
                        types,
                        false,
                        {positions, cell, fparam, aparam, charge_spin},
                        energy,
                        {forces, virial, atom_energies, atom_virials}});
}

void DP_DeepPotCompute2(DP_DeepPot *dp, int frame_count, int count, const double *positions,
                        const int *types, const double *cell, const double *fparam,
                        const double *aparam, double *energy, double *forces, double *virial,
                        double *atom_energies, double *atom_virials) {
  DP_DeepPotCompute3(dp, frame_count, count, positions, types, cell, fparam, aparam, NULL, energy,
                     forces, virial, atom_energies, atom_virials);
}

void DP_DeepPotCompute(DP_DeepPot *dp, int count, const double *positions, const int *types,
                       const double *cell, double *energy, double *forces, double *virial,
                       double *atom_energies, double *atom_virials) {
  DP_DeepPotCompute3(dp, 1, count, positions, types, cell, NULL, NULL, NULL, energy, forces, virial,
                     atom_energies, atom_virials);
}

void DP_DeepPotComputef3(DP_DeepPot *dp, int frame_count, int count, const float *positions,
                         const int *types, const float *cell, const float *fparam,
                         const float *aparam, const float *charge_spin, double *energy,
                         float *forces, float *virial, float *atom_energies, float *atom_virials) {
  compute(dp, (request){frame_count,
                        count,
                        types,
                        true,
                        {positions, cell, fparam, aparam, charge_spin},
                        energy,
                        {forces, virial, atom_energies, atom_virials}});
}

void DP_DeepPotComputef2(DP_DeepPot *dp, int frame_count, int count, const float *positions,
                         const int *types, const float *cell, const float *fparam,
                         const float *aparam, double *energy, float *forces, float *virial,
                         float *atom_energies, float *atom_virials) {
  DP_DeepPotComputef3(dp, frame_count, count, positions, types, cell, fparam, aparam, NULL, energy,
                      forces, virial, atom_energies, atom_virials);
}

void DP_DeepPotComputef(DP_DeepPot *dp, int count, const float *positions, const int *types,
                        const float *cell, double *energy, float *forces, float *virial,
                        float *atom_energies, float *atom_virials) {
  DP_DeepPotComputef3(dp, 1, count, positions, types, cell, NULL, NULL, NULL, energy, forces,
                      virial, atom_energies, atom_virials);
}
