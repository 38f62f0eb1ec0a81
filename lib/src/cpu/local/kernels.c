/* One batch, from candidates to forces. The build names each copy through DPF_KERNELS. */
#include "cpu/local/kernels.h"

#include "cpu/local/dpa4c.h"
#include "cpu/local/fitting.h"
#include "cpu/local/part.h"
#include "cpu/local/tensor.h"
#include "formulas/fp64_fallback.h"
#include "host/soft_min_switch.h"

struct dpf_plan {
  const dpf_model *model;
  const dpf_active_types *active_types;
  double closest; /* A: the tables end here */
  int list_count; /* of pairs: one for each part. DPA4C uses the first part's, and its selection. */
  part_plan parts[DPF_MAX_PARTS];
  dpa4c_plan dpa4c;
  t_layout layout;
  fitting_plan *fittings; /* by active type */
};

struct dpf_workspace {
  const dpf_plan *plan;
  dpf_pool *pool;
  bool falls_back[LINE_LANES]; /* by center */
  dpf_center_sums sums[LINE_LANES];
  dpf_soft_min soft_mins[LINE_LANES]; /* by center, with a short-range table */
  dpf_result overflow;                /* only what dpf_note_overflow sets is used */
  part_work *parts;
  tensor_work tensor;
  dpa4c_work dpa4c;
  fitting_work fitting;
};

static dpf_plan *make_plan(const dpf_model *model, const dpf_active_types *active_types,
                           const dpf_tables *tables, dpf_pool *pool) {
  dpf_plan *plan = dpf_pool_take(pool, 1, sizeof *plan);
  if (!plan) return NULL;
  *plan = (dpf_plan){
      .model = model,
      .active_types = active_types,
      .closest = 1 / tables->largest_inverse_r,
      .list_count = model->dpa4c ? 1 : model->part_count,
      .layout = lay_out_t(model, tables),
      .fittings = dpf_pool_take(pool, active_types->active_count, sizeof *plan->fittings)};
  bool ok = plan->fittings;
  if (model->dpa4c) {
    plan->parts[0].selection = dpf_selection_of_all(model->rcut, active_types);
    ok = ok && plan_dpa4c(&plan->dpa4c, model, active_types, tables->dpa4c, pool);
  }
  for (int p = 0; ok && p < model->part_count; p++)
    ok = plan_part(&plan->parts[p], &tables->parts[p], active_types, pool);
  for (int active_type = 0; ok && active_type < active_types->active_count; active_type++) {
    plan->fittings[active_type] =
        (fitting_plan){.model = model,
                       .net = &model->fittings[active_types->model_type_of[active_type]],
                       .layout = &plan->layout};
    ok = plan_fitting(&plan->fittings[active_type], plan->fittings, tables, pool);
  }
  return ok ? plan : NULL;
}

/* With attention, what a center keeps for the way back is large, and a batch's should stay in the
 * last-level cache. */
static int batch_capacity(const dpf_plan *plan) {
  for (int p = 0; p < plan->model->part_count; p++)
    if (plan->model->parts[p].attention.layer_count > 0) return LINE_LANES / 4;
  return LINE_LANES;
}

static dpf_workspace *make_workspace(const dpf_plan *plan, dpf_pool *pool) {
  dpf_workspace *work = dpf_pool_take(pool, 1, sizeof *work);
  part_work *parts = dpf_pool_take(pool, plan->list_count, sizeof *parts);
  if (pool->exhausted) return NULL;
  *work = (dpf_workspace){.plan = plan, .pool = pool, .parts = parts};
  for (int p = 0; p < plan->model->part_count; p++)
    allocate_part_work(&parts[p], &plan->parts[p], pool);
  if (plan->model->dpa4c) allocate_dpa4c_work(&work->dpa4c, &plan->dpa4c, pool);
  allocate_fitting_work(&work->fitting, plan->fittings, pool);
  if (plan->model->tensor.form) allocate_tensor_work(&work->tensor, plan->fittings, pool);
  return pool->exhausted ? NULL : work;
}

static dpf_status list_batch(dpf_workspace *work, const dpf_batch *batch, dpf_neighbors *neighbors,
                             dpf_error *error) {
  const dpf_plan *plan = work->plan;
  const int active_count = plan->active_types->active_count;
  work->overflow = (dpf_result){0};
  for (int i = 0; i < batch->count; i++) {
    const int center = batch->centers[i];
    work->falls_back[i] = false;
    for (int p = 0; p < plan->list_count; p++) {
      DPF_TRY(dpf_select_neighbors(batch->host_frame, &plan->parts[p].selection, center, neighbors,
                                   error));
      dpf_note_overflow(neighbors, plan->active_types, &work->overflow);
      work->falls_back[i] |= neighbors->nearest_r2 < plan->closest * plan->closest;
      /* A center that falls back to double keeps its lane, as a lone atom. */
      for (int active_type = 0; work->falls_back[i] && active_type < active_count; active_type++)
        neighbors->of_type[active_type].count = 0;
      if (!list_pairs(&work->parts[p].pairs[i], batch->host_frame->sites, center, neighbors,
                      active_count, work->pool))
        return DPF_OUT_OF_MEMORY(error);
    }
  }
  return DPF_OK;
}

static bool run_dpa4c(dpf_workspace *work, const dpf_batch *batch) {
  const dpf_plan *plan = work->plan;
  pair_list *pairs = work->parts[0].pairs;
  if (!dpa4c_forward(&plan->dpa4c, &work->dpa4c, batch, pairs, work->fitting.slice, work->pool))
    return false;
  fit_forward(&plan->fittings[batch->active_type], &work->fitting, batch);
  form_energies(&plan->fittings[batch->active_type], &work->fitting);
  fit_backward(&plan->fittings[batch->active_type], &work->fitting, batch);
  dpa4c_backward(&plan->dpa4c, &work->dpa4c, batch, pairs, work->fitting.slice);
  /* Its moments are normalized, so crowding does not count. */
  for (int i = 0; sizeof(real) == sizeof(float) && i < batch->count; i++)
    work->falls_back[i] |=
        dpf_needs_double((float)steepness2(&pairs[i]), (dpf_crowding){0},
                         dpf_host_centers_in_frame(batch->host_frame, batch->centers[i]));
  return true;
}

static bool has_forces(const dpf_plan *plan, const dpf_batch *batch) {
  return !plan->model->tensor.form || batch->frame->tensor_weights;
}

static bool run_nets(dpf_workspace *work, const dpf_batch *batch) {
  const dpf_plan *plan = work->plan;
  const int *first_columns = plan->layout.first_columns;
  for (int p = 0; p < plan->model->part_count; p++)
    if (!part_forward(&plan->parts[p], &work->parts[p], batch, work->fitting.t + first_columns[p],
                      work->pool))
      return false;
  const fitting_plan *fitting = &plan->fittings[batch->active_type];
  const bool is_tensor = plan->model->tensor.form;
  fit_forward(fitting, &work->fitting, batch);
  if (!is_tensor) form_energies(fitting, &work->fitting);
  else
    form_tensors(fitting, &work->fitting, &work->tensor, batch,
                 plan->active_types->model_type_of[batch->active_type]);
  if (!has_forces(plan, batch)) return true;
  fit_backward(fitting, &work->fitting, batch);
  if (is_tensor) add_gradient_by_q(&work->tensor, &work->fitting, plan->layout.width, batch->count);
  for (int p = 0; p < plan->model->part_count; p++)
    if (!part_backward(&plan->parts[p], &work->parts[p], batch,
                       work->fitting.grad_t + first_columns[p], work->pool))
      return false;
  return true;
}

/* After any soft-min switch, since only the nets' share of the energy is in float32. */
static void mark_steep_and_crowded(dpf_workspace *work, const dpf_batch *batch) {
  const dpf_plan *plan = work->plan;
  line responses2 = {0}, steepnesses2 = {0};
  for (int p = 0; p < plan->model->part_count; p++) {
    const line own = grad_log_t2(&plan->layout, &work->fitting, p);
    for (int i = 0; i < batch->count; i++) {
      const pair_list *pairs = &work->parts[p].pairs[i];
      responses2.lanes[i] += (real)pairs->count * own.lanes[i];
      steepnesses2.lanes[i] += steepness2(pairs);
    }
  }
  const real neurons = (real)plan->fittings->net->layers[0].outputs;
  for (int i = 0; i < batch->count; i++) {
    const double share = 1 - work->soft_mins[i].share;
    const dpf_crowding crowding = {(float)(work->fitting.sums2.lanes[i] / neurons),
                                   (float)(share * share * responses2.lanes[i])};
    work->falls_back[i] |=
        dpf_needs_double((float)steepnesses2.lanes[i], crowding,
                         dpf_host_centers_in_frame(batch->host_frame, batch->centers[i]));
  }
}

static dpf_close_range close_range_of(const dpf_workspace *work, const dpf_batch *batch, int i) {
  const dpf_model *model = work->plan->model;
  const pair_list *pairs = &work->parts[model->short_range.part].pairs[i];
  return (dpf_close_range){
      model,        work->plan->active_types, batch->host_frame, batch->centers[i],
      pairs->count, pairs->neighbors};
}

static dpf_status switch_center(dpf_workspace *work, const dpf_batch *batch, int i,
                                dpf_error *error) {
  const dpf_close_range close = close_range_of(work, batch, i);
  dpf_soft_min *soft_min = &work->soft_mins[i];
  DPF_TRY(dpf_find_soft_min(&close, work->fitting.energies[i], soft_min, error));
  work->fitting.energies[i] = soft_min->energy;
  for (int p = 0; soft_min->share > 0 && p < work->plan->model->part_count; p++)
    scale_pair_forces(&work->parts[p].pairs[i], (real)(1 - soft_min->share));
  return DPF_OK;
}

static dpf_status evaluate_batch(dpf_workspace *work, const dpf_batch *batch,
                                 dpf_neighbors *neighbors, dpf_error *error) {
  work->pool->exhausted = false; /* an earlier call may have asked for too much */
  DPF_TRY(list_batch(work, batch, neighbors, error));
  const bool is_dpa4c = work->plan->model->dpa4c;
  if (!(is_dpa4c ? run_dpa4c(work, batch) : run_nets(work, batch))) return DPF_OUT_OF_MEMORY(error);
  for (int i = 0; has_forces(work->plan, batch) && i < batch->count; i++) {
    if (!work->falls_back[i] && work->plan->model->short_range.cubics)
      DPF_TRY(switch_center(work, batch, i, error));
    work->sums[i] = (dpf_center_sums){0};
    for (int p = 0; p < work->plan->list_count; p++)
      sum_pairs(&work->parts[p].pairs[i], batch->want_virial, &work->sums[i]);
  }
  if (sizeof(real) == sizeof(float) && !is_dpa4c) mark_steep_and_crowded(work, batch);
  return DPF_OK;
}

static dpf_status tally_batch(const dpf_workspace *work, const dpf_batch *batch, dpf_result *result,
                              dpf_centers *fallbacks, dpf_error *error) {
  const dpf_model *model = work->plan->model;
  dpf_merge_overflow(&work->overflow, result);
  for (int i = 0; i < batch->count; i++) {
    const int center = batch->centers[i];
    if (work->falls_back[i]) {
      fallbacks->centers[fallbacks->count++] = center;
      continue;
    }
    if (model->tensor.form && !dpf_tally_tensor(result, model, center, work->tensor.values[i]))
      return dpf_host_frame_fault(batch->host_frame, DPF_FAULT_FORCE, center, error);
    if (!has_forces(work->plan, batch)) continue;
    for (int p = 0; result->fparam_gradients && p < model->fparam_count; p++)
      dpf_tally_fparam_gradient(
          result, model, center, p,
          (1 - work->soft_mins[i].share) *
              fparam_gradient(&work->plan->fittings[batch->active_type], &work->fitting, i, p));
    dpf_center_sums sums = work->sums[i];
    if (model->short_range.cubics) {
      const dpf_close_range close = close_range_of(work, batch, i);
      dpf_tally_soft_min(&close, &work->soft_mins[i], &sums, result);
    }
    for (int p = 0; p < work->plan->list_count; p++)
      tally_neighbors(&work->parts[p].pairs[i], result);
    if (!dpf_tally_center(result, &sums, center, work->fitting.energies[i]))
      return dpf_host_frame_fault(batch->host_frame, DPF_FAULT_FORCE, center, error);
  }
  return DPF_OK;
}

const dpf_kernels DPF_KERNELS = {LANES,          make_plan,      batch_capacity,
                                 make_workspace, evaluate_batch, tally_batch};
