/* The reference back end: the model's formulas as model.h states them, one atom at a time, in
 * float64 and with no splines. The other back ends are tested against it. */
#include "graph/plain_ops.h"
#include "host/graph_runner.h"
#include "host/neighbors.h"
#include "host/soft_min_switch.h"
#include "reference/center.h"
#include "reference/dpa4c.h"

typedef struct {
  dpf_backend base;
  const dpf_setup *setup;
  dpf_host_frame host_frame;
  dpf_neighbors neighbors;
  dpf_pool work; /* of one center */
  dpf_pool call; /* of one call */
  dpf_graph_runner graphs;
} reference;

/* Without a part, these are DPA4C's: all within `rcut`, and with their active types. */
static dpf_status list_neighbors(reference *self, const dpf_descriptor *part, double rcut, int atom,
                                 dpf_descriptor_work *description, dpf_result *result,
                                 dpf_error *error) {
  const dpf_active_types *active_types = &self->setup->active_types;
  const dpf_site *sites = self->host_frame.sites;
  const dpf_selection selection = part ? dpf_selection_by_active_type(part, active_types)
                                       : dpf_selection_of_all(rcut, active_types);
  DPF_TRY(dpf_select_neighbors(&self->host_frame, &selection, atom, &self->neighbors, error));
  dpf_note_overflow(&self->neighbors, active_types, result);
  description->neighbors =
      dpf_pool_take(&self->work, self->host_frame.list.row_lengths[atom], sizeof(dpf_neighbor));
  if (!description->neighbors) return DPF_OUT_OF_MEMORY(error);
  for (int k = 0; k < active_types->active_count; k++)
    for (int n = 0; n < self->neighbors.of_type[k].count; n++) {
      dpf_neighbor *next = &description->neighbors[description->count++];
      *next = (dpf_neighbor){.type = part ? active_types->model_type_of[k] : k,
                             .atom = DPF_KEY_INDEX(self->neighbors.of_type[k].keys[n]),
                             .copies = 1};
      dpf_separation(&sites[atom], &sites[next->atom], next->d);
    }
  return DPF_OK;
}

static dpf_status soft_min(reference *self, dpf_center *center, int atom, double *nets_share,
                           dpf_center_sums *sums, dpf_result *result, dpf_error *error) {
  const dpf_descriptor_work *kept = &center->parts[center->model->short_range.part];
  int *atoms = dpf_pool_take(&self->work, kept->count, sizeof *atoms);
  if (!atoms) return DPF_OUT_OF_MEMORY(error);
  for (int n = 0; n < kept->count; n++) atoms[n] = kept->neighbors[n].atom;
  const dpf_close_range range = {
      center->model, &self->setup->active_types, &self->host_frame, atom, kept->count, atoms};
  dpf_soft_min switched;
  DPF_TRY(dpf_find_soft_min(&range, center->energy, &switched, error));
  dpf_tally_soft_min(&range, &switched, sums, result);
  center->energy = switched.energy;
  *nets_share = 1 - switched.share;
  return DPF_OK;
}

static dpf_center center_at(const reference *self, const dpf_model *model, const dpf_frame *frame,
                            int atom) {
  return (dpf_center){
      .model = model,
      .type = self->setup->active_types.model_type_of[self->host_frame.sites[atom].type],
      .fparam = frame->fparam,
      .aparam = frame->aparam ? frame->aparam + (size_t)atom * model->aparam_count : NULL};
}

static dpf_status evaluate_center(reference *self, const dpf_model *model, const dpf_frame *frame,
                                  int atom, dpf_result *result, dpf_error *error) {
  static const double zeros[DPF_MOST_TENSOR_SIZE];
  dpf_center center = center_at(self, model, frame, atom);
  if (!dpf_selects(model, center.type)) return DPF_OK;
  center.tensor_weights =
      frame->tensor_weights
          ? frame->tensor_weights + (size_t)atom * dpf_tensor_size(model->tensor.form)
          : zeros;
  dpf_pool_free(&self->work);
  for (int p = 0; p < model->part_count; p++)
    DPF_TRY(list_neighbors(self, &model->parts[p], 0, atom, &center.parts[p], result, error));
  if (!dpf_evaluate_center(&center, &self->work)) return DPF_OUT_OF_MEMORY(error);

  dpf_center_sums sums = {0};
  double nets_share = 1;
  if (model->short_range.cubics)
    DPF_TRY(soft_min(self, &center, atom, &nets_share, &sums, result, error));
  for (int p = 0; p < model->fparam_count; p++)
    dpf_tally_fparam_gradient(result, model, atom, p, nets_share * center.grad_fparam[p]);
  for (dpf_descriptor_work *part = center.parts; part < center.parts + model->part_count; part++) {
    dpf_find_neighbor_gradients(part);
    for (int i = 0; i < part->seen_count; i++) {
      dpf_neighbor *neighbor = part->seen[i];
      for (int c = 0; c < 3; c++) neighbor->grad_d[c] *= nets_share;
      dpf_tally_pair(result, &sums, neighbor->atom, neighbor->d, neighbor->grad_d);
    }
  }
  if (dpf_tally_tensor(result, model, atom, center.tensor) &&
      dpf_tally_center(result, &sums, atom, center.energy))
    return DPF_OK;
  return dpf_host_frame_fault(&self->host_frame, DPF_FAULT_FORCE, atom, error);
}

static dpf_status evaluate_dpa4c(reference *self, const dpf_model *model, const dpf_frame *frame,
                                 dpf_result *result, dpf_error *error) {
  const dpf_host_frame *host_frame = &self->host_frame;
  const dpf_active_types *active_types = &self->setup->active_types;
  dpf_pool_free(&self->call);
  dpf_dpa4c_state state;
  if (!dpf_make_dpa4c_state(model->dpa4c, active_types, &state, &self->call))
    return DPF_OUT_OF_MEMORY(error);
  dpf_dpa4c_condition(model->dpa4c, frame->charge_spin, &state);
  for (int c = 0; c < host_frame->list.centre_count; c++) {
    const int atom = host_frame->list.centres[c], type = host_frame->sites[atom].type;
    if (type < 0) continue;
    dpf_center center = center_at(self, model, frame, atom);
    dpf_pool_free(&self->work);
    DPF_TRY(list_neighbors(self, NULL, model->rcut, atom, center.parts, result, error));
    if (!dpf_evaluate_dpa4c_center(&center, &state, type, &self->work))
      return DPF_OUT_OF_MEMORY(error);
    for (int p = 0; p < model->fparam_count; p++)
      dpf_tally_fparam_gradient(result, model, atom, p, center.grad_fparam[p]);
    dpf_center_sums sums = {0};
    for (int n = 0; n < center.parts->count; n++) {
      const dpf_neighbor *neighbor = &center.parts->neighbors[n];
      dpf_tally_pair(result, &sums, neighbor->atom, neighbor->d, neighbor->grad_d);
    }
    if (!dpf_tally_center(result, &sums, atom, center.energy))
      return dpf_host_frame_fault(host_frame, DPF_FAULT_FORCE, atom, error);
  }
  return DPF_OK;
}

static dpf_status evaluate(dpf_backend *base, int model, const dpf_frame *frame, dpf_result *result,
                           dpf_error *error) {
  reference *self = (reference *)base;
  const dpf_host_frame *host_frame = &self->host_frame;
  DPF_TRY(dpf_host_frame_update(&self->host_frame, self->setup, frame, result, error));
  dpf_tally_begin(result, &frame->atoms);
  dpf_clear_model_arrays(result, self->setup->models[model], frame->atoms.owned_count);
  if (self->setup->models[model]->message_passing)
    return dpf_run_graph(&self->graphs, model, host_frame, frame, result, error);
  if (self->setup->models[model]->dpa4c)
    return evaluate_dpa4c(self, self->setup->models[model], frame, result, error);
  for (int c = 0; c < host_frame->list.centre_count; c++) {
    const int atom = host_frame->list.centres[c];
    if (host_frame->sites[atom].type < 0) continue;
    DPF_TRY(evaluate_center(self, self->setup->models[model], frame, atom, result, error));
  }
  return DPF_OK;
}

static void destroy(dpf_backend *base) {
  reference *self = (reference *)base;
  dpf_host_frame_free(&self->host_frame);
  free(self->neighbors.buffer.data);
  dpf_pool_free(&self->work);
  dpf_pool_free(&self->call);
  dpf_graph_runner_free(&self->graphs);
  free(self);
}

dpf_status dpf_reference_create(const dpf_setup *setup, dpf_backend **backend, dpf_error *error) {
  reference *self = calloc(1, sizeof *self);
  if (!self) return DPF_OUT_OF_MEMORY(error);
  self->base = (dpf_backend){.evaluate = evaluate, .destroy = destroy, .hardware = "CPU"};
  self->setup = setup;
  static const dpf_op_kernels plain = {sizeof(real),       false,       plain_constant,
                                       plain_scratch_size, run_plainly, NULL};
  self->graphs = (dpf_graph_runner){.setup = setup, .thread_count = 1, .in_double = &plain};
  *backend = &self->base;
  return DPF_OK;
}
