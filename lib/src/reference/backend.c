/* The reference back end: the model's formulas as model.h states them, one atom at a time, in
 * float64 and with no splines. The other back ends are tested against it. */
#include "host/graph_runner.h"
#include "host/neighbors.h"
#include "host/soft_min_switch.h"
#include "reference/center.h"
#include "reference/ops.h"

typedef struct {
  dpf_backend base;
  const dpf_setup *setup;
  dpf_scene scene;
  dpf_neighbours neighbours;
  dpf_pool work; /* of one centre */
  dpf_graph_runner graphs;
} reference;

static dpf_status list_neighbours(reference *self, const dpf_descriptor *part, int atom,
                                  dpf_description *description, dpf_result *result,
                                  dpf_error *error) {
  const dpf_kinds *kinds = &self->setup->kinds;
  const dpf_site *sites = self->scene.sites;
  const dpf_selection selection = dpf_selection_by_kind(part, kinds);
  DPF_TRY(dpf_select_neighbours(&self->scene, &selection, atom, &self->neighbours, error));
  dpf_note_overflow(&self->neighbours, kinds, result);
  description->neighbours =
      dpf_pool_take(&self->work, self->scene.list.row_lengths[atom], sizeof(dpf_neighbour));
  if (!description->neighbours) return DPF_OUT_OF_MEMORY(error);
  for (int k = 0; k < kinds->kind_count; k++)
    for (int n = 0; n < self->neighbours.of_type[k].count; n++) {
      dpf_neighbour *next = &description->neighbours[description->count++];
      *next = (dpf_neighbour){.type = kinds->type_of_kind[k],
                              .atom = DPF_KEY_INDEX(self->neighbours.of_type[k].keys[n]),
                              .copies = 1};
      dpf_separation(&sites[atom], &sites[next->atom], next->d);
    }
  return DPF_OK;
}

static dpf_status blend(reference *self, dpf_centre *centre, int atom, double *nets_share,
                        dpf_centre_sums *sums, dpf_result *result, dpf_error *error) {
  const dpf_description *kept = &centre->parts[centre->model->short_range.part];
  int *atoms = dpf_pool_take(&self->work, kept->count, sizeof *atoms);
  if (!atoms) return DPF_OUT_OF_MEMORY(error);
  for (int n = 0; n < kept->count; n++) atoms[n] = kept->neighbours[n].atom;
  const dpf_close_range range = {centre->model, &self->setup->kinds, &self->scene,
                                 atom,          kept->count,         atoms};
  dpf_blend blended;
  DPF_TRY(dpf_find_blend(&range, centre->energy, &blended, error));
  dpf_tally_blend(&range, &blended, sums, result);
  centre->energy = blended.energy;
  *nets_share = 1 - blended.share;
  return DPF_OK;
}

static dpf_status evaluate_centre(reference *self, const dpf_model *model, const dpf_frame *frame,
                                  int atom, dpf_result *result, dpf_error *error) {
  dpf_centre centre = {
      .model = model,
      .type = self->setup->kinds.type_of_kind[self->scene.sites[atom].type],
      .fparam = frame->fparam,
      .aparam = frame->aparam ? frame->aparam + (size_t)atom * model->aparam_count : NULL};
  dpf_pool_free(&self->work);
  for (int p = 0; p < model->part_count; p++)
    DPF_TRY(list_neighbours(self, &model->parts[p], atom, &centre.parts[p], result, error));
  if (!dpf_evaluate_centre(&centre, &self->work)) return DPF_OUT_OF_MEMORY(error);

  dpf_centre_sums sums = {0};
  double nets_share = 1;
  if (model->short_range.cubics)
    DPF_TRY(blend(self, &centre, atom, &nets_share, &sums, result, error));
  for (dpf_description *part = centre.parts; part < centre.parts + model->part_count; part++) {
    dpf_find_neighbour_gradients(part);
    for (int i = 0; i < part->seen_count; i++) {
      dpf_neighbour *neighbour = part->seen[i];
      for (int c = 0; c < 3; c++) neighbour->by_d[c] *= nets_share;
      dpf_tally_pair(result, &sums, neighbour->atom, neighbour->d, neighbour->by_d);
    }
  }
  if (dpf_tally_centre(result, &sums, atom, centre.energy)) return DPF_OK;
  return dpf_scene_fault(&self->scene, DPF_FAULT_FORCE, atom, error);
}

static dpf_status evaluate(dpf_backend *base, int model, const dpf_frame *frame, dpf_result *result,
                           dpf_error *error) {
  reference *self = (reference *)base;
  const dpf_scene *scene = &self->scene;
  DPF_TRY(dpf_scene_from_frame(&self->scene, self->setup, frame, result, error));
  dpf_tally_begin(result, &frame->atoms);
  if (self->setup->models[model]->message_passing)
    return dpf_run_graph(&self->graphs, model, scene, frame, result, error);
  for (int c = 0; c < scene->list.centre_count; c++) {
    const int atom = scene->list.centres[c];
    if (scene->sites[atom].type < 0) continue;
    DPF_TRY(evaluate_centre(self, self->setup->models[model], frame, atom, result, error));
  }
  return DPF_OK;
}

static void destroy(dpf_backend *base) {
  reference *self = (reference *)base;
  dpf_scene_free(&self->scene);
  free(self->neighbours.buffer.data);
  dpf_pool_free(&self->work);
  dpf_graph_runner_free(&self->graphs);
  free(self);
}

dpf_status dpf_reference_create(const dpf_setup *setup, dpf_backend **backend, dpf_error *error) {
  reference *self = calloc(1, sizeof *self);
  if (!self) return DPF_OUT_OF_MEMORY(error);
  self->base = (dpf_backend){.evaluate = evaluate, .destroy = destroy, .hardware = "CPU"};
  self->setup = setup;
  static const dpf_op_kernels plain = {sizeof(real), false, plain_constant, plain_scratch_size,
                                       run_plainly};
  self->graphs = (dpf_graph_runner){.setup = setup, .thread_count = 1, .in_double = &plain};
  *backend = &self->base;
  return DPF_OK;
}
