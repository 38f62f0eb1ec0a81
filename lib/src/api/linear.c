#include "api/linear.h"

#include <stdlib.h>
#include <string.h>

#include "backend/cell_space.h"
#include "base/buffer.h"
#include "host/neighbors.h"

typedef struct {
  dpf_backend calls;
  const dpf_setup *whole;
  dpf_setup setup; /* with each model's members in its place */
  int *firsts;     /* [whole->model_count + 1] where those start */
  dpf_backend *inner;
  dpf_cell_space *device; /* only to copy arrays that lie on the GPU */
  dpf_buffer sums, staged;
} linear_backend;

/* Each member overwrites these arrays of the caller's, so they are summed on the host. */
enum { ENERGIES, VIRIALS, FPARAM_GRADIENTS, ARRAY_COUNT };
typedef struct {
  double *given, *sum;
  size_t size;
} array;

static dpf_status copy(linear_backend *self, bool on_device, void *to, const void *from,
                       size_t size, dpf_error *error) {
  if (!on_device) {
    memcpy(to, from, size * sizeof(double));
    return DPF_OK;
  }
  if (!self->device) DPF_TRY(dpf_gpu_cell_space_create(self->whole, &self->device, error));
  DPF_TRY(self->device->copy(self->device, to, from, size * sizeof(double), error));
  return self->device->wait(self->device, error);
}

static dpf_status start_sums(linear_backend *self, array *arrays, dpf_error *error) {
  size_t total = 1;
  for (array *next = arrays; next < arrays + ARRAY_COUNT; next++) {
    if (!next->given) next->size = 0;
    total += next->size;
  }
  DPF_TRY(dpf_reserve(&self->sums, total, sizeof(double), error));
  double *sum = memset(self->sums.data, 0, total * sizeof(double));
  for (int a = 0; a < ARRAY_COUNT; sum += arrays[a++].size) arrays[a].sum = sum;
  return DPF_OK;
}

static dpf_status add_array(linear_backend *self, bool on_device, const array *next,
                            dpf_error *error) {
  const double *terms = next->given;
  if (on_device && next->size > 0) {
    DPF_TRY(dpf_reserve(&self->staged, next->size, sizeof(double), error));
    DPF_TRY(copy(self, true, self->staged.data, next->given, next->size, error));
    terms = self->staged.data;
  }
  for (size_t i = 0; i < next->size; i++) next->sum[i] += terms[i];
  return DPF_OK;
}

static void add_totals(const dpf_result *own, dpf_result *sum) {
  sum->energy += own->energy;
  for (int c = 0; c < 9; c++) sum->virial[c / 3][c % 3] += own->virial[c / 3][c % 3];
  sum->moved_past_half_skin |= own->moved_past_half_skin;
  dpf_merge_overflow(own, sum);
}

static dpf_status evaluate_members(linear_backend *self, int model, dpf_frame frame,
                                   dpf_result *result, dpf_error *error) {
  const size_t owned = frame.atoms.owned_count;
  const bool on_device = frame.atoms.on_device;
  const dpf_result blank = *result;
  array arrays[ARRAY_COUNT] = {
      [ENERGIES] = {result->atom_energies, .size = owned},
      [VIRIALS] = {result->atom_virials, .size = 9 * (size_t)frame.atoms.count},
      [FPARAM_GRADIENTS] = {result->fparam_gradients,
                            .size = owned * self->whole->models[model]->fparam_count}};
  DPF_TRY(start_sums(self, arrays, error));
  for (int m = self->firsts[model]; m < self->firsts[model + 1]; m++) {
    dpf_result own = blank;
    if (self->setup.models[m]->fparam_count == 0) own.fparam_gradients = NULL;
    DPF_TRY(self->inner->evaluate(self->inner, m, &frame, &own, error));
    add_totals(&own, result);
    for (int a = 0; a < (own.fparam_gradients ? ARRAY_COUNT : FPARAM_GRADIENTS); a++)
      DPF_TRY(add_array(self, on_device, &arrays[a], error));
    frame.change = DPF_ATOMS_SAME;
  }
  for (const array *next = arrays; next < arrays + ARRAY_COUNT; next++)
    if (next->size > 0) DPF_TRY(copy(self, on_device, next->given, next->sum, next->size, error));
  return DPF_OK;
}

static dpf_status evaluate(dpf_backend *calls, int model, const dpf_frame *frame,
                           dpf_result *result, dpf_error *error) {
  linear_backend *self = (linear_backend *)calls;
  self->setup.joined = self->whole->joined;
  if (self->whole->models[model]->members)
    return evaluate_members(self, model, *frame, result, error);
  return self->inner->evaluate(self->inner, self->firsts[model], frame, result, error);
}

static void unlock_arrays(dpf_backend *calls) {
  dpf_backend *inner = ((linear_backend *)calls)->inner;
  if (inner->unlock_arrays) inner->unlock_arrays(inner);
}

static void destroy(dpf_backend *calls) {
  linear_backend *self = (linear_backend *)calls;
  if (self->inner) self->inner->destroy(self->inner);
  if (self->device) self->device->destroy(self->device);
  free(self->setup.models);
  free(self->setup.precisions);
  free(self->firsts);
  free(self->sums.data);
  free(self->staged.data);
  free(self);
}

static int count_of(const dpf_model *model) { return model->members ? model->member_count : 1; }

static dpf_status list_members(linear_backend *self, dpf_error *error) {
  const dpf_setup *whole = self->whole;
  dpf_setup *setup = &self->setup;
  const size_t most = (size_t)whole->model_count * DPF_MAX_PARTS;
  setup->models = malloc(most * sizeof(dpf_model *));
  setup->precisions = malloc(most * sizeof *setup->precisions);
  self->firsts = calloc(whole->model_count + 1, sizeof *self->firsts);
  if (!setup->models || !setup->precisions || !self->firsts) return DPF_OUT_OF_MEMORY(error);
  setup->model_count = 0;
  for (int w = 0; w < whole->model_count; w++) {
    const dpf_model *model = whole->models[w];
    for (int m = 0; m < count_of(model); m++) {
      setup->models[setup->model_count] = model->members ? &model->members[m] : model;
      setup->precisions[setup->model_count++] = whole->precisions[w];
    }
    self->firsts[w + 1] = setup->model_count;
  }
  return DPF_OK;
}

dpf_status dpf_create_with_members(dpf_backend_creator *create, const dpf_setup *setup,
                                   dpf_backend **backend, dpf_error *error) {
  bool has_members = false;
  for (int m = 0; m < setup->model_count; m++) has_members |= setup->models[m]->members != NULL;
  if (!has_members) return create(setup, backend, error);
  linear_backend *self = malloc(sizeof *self);
  if (!self) return DPF_OUT_OF_MEMORY(error);
  *self = (linear_backend){
      .calls = {.evaluate = evaluate, .unlock_arrays = unlock_arrays, .destroy = destroy},
      .whole = setup,
      .setup = *setup};
  dpf_backend *inner;
  dpf_status status = list_members(self, error);
  if (status == DPF_OK) status = create(&self->setup, &inner, error);
  if (status != DPF_OK) {
    destroy(&self->calls);
    return status;
  }
  self->inner = inner;
  *backend = &self->calls;
  return DPF_OK;
}
