#include "partitions/requests.h"

#include <stdlib.h>
#include <string.h>

#include "support/gather.h"

#define SKIN 1.0 /* A; the engine sees by itself when its candidates no longer serve */

/* The last three follow once for each model. */
enum {
  COUNTS,
  VECTORS,
  FPARAM,
  CHARGE_SPIN,
  POSITIONS,
  TYPES,
  APARAM,
  ATOM_ENERGIES,
  ATOM_VIRIALS,
  ENERGIES,
  VIRIALS,
  FORCES,
  ARRAY_COUNT
};

struct dpp_request {
  int atom_count, model_count;
  bool wants_atom_energies, wants_atom_virials;
  int sel_needed[DPF_MAX_TYPES], shared_sel_needed;
  double arrays[];
};

/* Numbers of frames and of atoms, or bytes for each of them. */
typedef struct {
  size_t frames, atoms;
} extent;

/* A request's arrays and a batch's lie alike. Those of int have the room of as many double. */
typedef struct {
  extent widths[ARRAY_COUNT], starts[ARRAY_COUNT + 1];
} layout;

static size_t bytes_of(extent width, extent size) {
  return width.frames * size.frames + width.atoms * size.atoms;
}

static size_t in_doubles(size_t bytes) {
  return (bytes + sizeof(double) - 1) / sizeof(double) * sizeof(double);
}

static layout layout_of(const dpp_request_form *form) {
  layout self = {.widths = {[COUNTS].frames = sizeof(int),
                            [VECTORS].frames = sizeof(double[9]),
                            [FPARAM].frames = form->fparam_count * sizeof(double),
                            [CHARGE_SPIN].frames = form->charge_spin_count * sizeof(double),
                            [POSITIONS].atoms = sizeof(double[3]),
                            [TYPES].atoms = sizeof(int),
                            [APARAM].atoms = form->aparam_count * sizeof(double),
                            [ATOM_ENERGIES].atoms = sizeof(double),
                            [ATOM_VIRIALS].atoms = sizeof(double[9]),
                            [ENERGIES].frames = sizeof(double),
                            [VIRIALS].frames = sizeof(double[9]),
                            [FORCES].atoms = sizeof(double[3])}};
  for (int a = 0; a < ARRAY_COUNT; a++)
    self.starts[a + 1] = (extent){self.starts[a].frames + in_doubles(self.widths[a].frames),
                                  self.starts[a].atoms + in_doubles(self.widths[a].atoms)};
  return self;
}

typedef struct {
  const layout *layout;
  char *start;
  extent size;
} block;

static size_t offset_of(const layout *arrays, extent size, int array, int model) {
  const size_t of_a_model =
      bytes_of(arrays->starts[ARRAY_COUNT], size) - bytes_of(arrays->starts[ENERGIES], size);
  return bytes_of(arrays->starts[array], size) + model * of_a_model;
}

static void *array_of(const block *self, int array, int model) {
  return self->start + offset_of(self->layout, self->size, array, model);
}

static block block_of(const dpp_request *request, const layout *arrays) {
  return (block){arrays, (char *)request->arrays, {1, request->atom_count}};
}

size_t dpp_request_bytes(const dpp_request_form *form, int atom_count) {
  const layout arrays = layout_of(form);
  return sizeof(dpp_request) +
         offset_of(&arrays, (extent){1, atom_count}, ENERGIES, form->model_count);
}

/* ---- A partition's side ---- */

static inline void scatter(char *to, const char *from, const int *order, int count, size_t width) {
  for (int i = 0; to && i < count; i++) memcpy(to + order[i] * width, from + i * width, width);
}

void dpp_request_write(dpp_request *request, const dpp_request_form *form, const dpp_job *job,
                       const int *order) {
  const dpf_frame *frame = job->frame;
  const int count = request->atom_count = frame->atoms.owned_count;
  request->model_count = job->model_count;
  request->wants_atom_energies = job->wants_atom_energies;
  request->wants_atom_virials = job->wants_atom_virials;
  const layout arrays = layout_of(form);
  const block own = block_of(request, &arrays);
  const void *by_frame[] = {[COUNTS] = &count,
                            [VECTORS] = job->vectors,
                            [FPARAM] = frame->fparam,
                            [CHARGE_SPIN] = frame->charge_spin};
  for (int a = 0; a < POSITIONS; a++)
    if (arrays.widths[a].frames) memcpy(array_of(&own, a, 0), by_frame[a], arrays.widths[a].frames);
  dpp_gather(array_of(&own, POSITIONS, 0), frame->atoms.positions, order, count, sizeof(double[3]));
  dpp_gather(array_of(&own, TYPES, 0), frame->atoms.types, order, count, sizeof(int));
  dpp_gather(array_of(&own, APARAM, 0), frame->aparam, order, count, arrays.widths[APARAM].atoms);
}

void dpp_request_read(const dpp_request *request, const dpp_request_form *form, int model,
                      const dpf_atoms *atoms, const int *order, dpf_result *result) {
  const layout arrays = layout_of(form);
  const block own = block_of(request, &arrays);
  const int count = atoms->owned_count;
  const double(*forces)[3] = array_of(&own, FORCES, model);
  for (int i = 0; i < count; i++)
    for (int c = 0; c < 3; c++)
      result->forces[3 * order[i] + c] += result->force_scale * forces[i][c];
  memcpy(&result->energy, array_of(&own, ENERGIES, model), sizeof result->energy);
  memcpy(result->virial, array_of(&own, VIRIALS, model), sizeof result->virial);
  if (model > 0) return;
  scatter((char *)result->atom_energies, array_of(&own, ATOM_ENERGIES, 0), order, count,
          sizeof(double));
  if (result->atom_virials) memset(result->atom_virials, 0, atoms->count * sizeof(double[9]));
  scatter((char *)result->atom_virials, array_of(&own, ATOM_VIRIALS, 0), order, count,
          sizeof(double[9]));
  memcpy(result->sel_needed, request->sel_needed, sizeof result->sel_needed);
  result->shared_sel_needed = request->shared_sel_needed;
}

/* ---- The server's side ---- */

static bool wants(const dpp_request *request, int array, int model) {
  return array == ATOM_ENERGIES  ? model == 0 && request->wants_atom_energies
         : array == ATOM_VIRIALS ? model == 0 && request->wants_atom_virials
                                 : model < request->model_count;
}

/* Copies an input from each request to the batch, or a result to each that wants it. */
static void copy_array(void *const *requests, const block *joined, int array, int model) {
  char *in_batch = array_of(joined, array, model);
  for (size_t r = 0; r < joined->size.frames; r++) {
    const block own = block_of(requests[r], joined->layout);
    const size_t bytes = bytes_of(joined->layout->widths[array], own.size);
    if (array < ATOM_ENERGIES) memcpy(in_batch, array_of(&own, array, 0), bytes);
    else if (wants(requests[r], array, model))
      memcpy(array_of(&own, array, model), in_batch, bytes);
    in_batch += bytes;
  }
}

static double *if_any_wants(void *const *requests, const block *joined, int array, int model) {
  for (size_t r = 0; r < joined->size.frames; r++)
    if (wants(requests[r], array, model)) return array_of(joined, array, model);
  return NULL;
}

static const double *if_given(const block *joined, int array) {
  const extent width = joined->layout->widths[array];
  return width.frames || width.atoms ? array_of(joined, array, 0) : NULL;
}

static bool evaluate(void *const *requests, const block *joined, int model_count,
                     dpf_engine *engine, dpf_batch_result *results) {
  for (int a = 0; a < ATOM_ENERGIES; a++) copy_array(requests, joined, a, 0);
  const dpf_frame_batch batch = {.frame_count = (int)joined->size.frames,
                                 .counts = array_of(joined, COUNTS, 0),
                                 .positions = array_of(joined, POSITIONS, 0),
                                 .types = array_of(joined, TYPES, 0),
                                 .vectors = array_of(joined, VECTORS, 0),
                                 .fparam = if_given(joined, FPARAM),
                                 .aparam = if_given(joined, APARAM),
                                 .charge_spin = if_given(joined, CHARGE_SPIN),
                                 .skin = SKIN,
                                 .model_count = model_count};
  for (int m = 0; m < model_count; m++) {
    results[m].energies = array_of(joined, ENERGIES, m);
    results[m].virials = array_of(joined, VIRIALS, m);
    results[m].forces = array_of(joined, FORCES, m);
    results[m].atom_energies = if_any_wants(requests, joined, ATOM_ENERGIES, m);
    results[m].atom_virials = if_any_wants(requests, joined, ATOM_VIRIALS, m);
  }
  dpf_error unused;
  if (dpf_evaluate_batch(engine, &batch, results, &unused) != DPF_OK || results->has_close_pair)
    return false;
  for (int m = 0; m < model_count; m++)
    for (int a = ATOM_ENERGIES; a < ARRAY_COUNT; a++) copy_array(requests, joined, a, m);
  for (size_t r = 0; r < joined->size.frames; r++) {
    dpp_request *request = requests[r];
    memcpy(request->sel_needed, results->sel_needed, sizeof request->sel_needed);
    request->shared_sel_needed = results->shared_sel_needed;
  }
  return true;
}

bool dpp_requests_serve(void *const *requests, int count, const dpp_request_form *form,
                        dpf_engine *engine, dpp_buffer *joined) {
  extent size = {count, 0};
  int model_count = 1;
  for (int r = 0; r < count; r++) {
    const dpp_request *request = requests[r];
    size.atoms += request->atom_count;
    if (request->model_count > model_count) model_count = request->model_count;
  }
  const layout arrays = layout_of(form);
  const size_t bytes = offset_of(&arrays, size, ENERGIES, model_count);
  dpf_batch_result *results = calloc(model_count, sizeof *results);
  dpf_error unused;
  const bool ok = results && dpp_buffer_reserve(joined, bytes / sizeof(double), &unused) &&
                  evaluate(requests, &(block){&arrays, (char *)joined->values, size}, model_count,
                           engine, results);
  free(results);
  return ok;
}
