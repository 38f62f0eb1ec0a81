/* One batch, from candidates to forces. The build names each copy through DPF_KERNELS. */
#include "kernels.h"

#include "fitting.h"
#include "moments.h"

struct dpf_plan {
  const dpf_model *model;
  const dpf_kinds *kinds;
  dpf_selection selection;
  double closest;         /* A: the tables end here */
  moments_plan *moments;  /* by centre kind */
  fitting_plan *fittings; /* by centre kind */
};

struct dpf_workspace {
  const dpf_plan *plan;
  bool deferred[LINE_LANES]; /* by centre */
  pair_list pairs;
  environment environment;
  moments_work moments;
  fitting_work fitting;
};

static dpf_plan *make_plan(const dpf_model *model, const dpf_kinds *kinds, const dpf_tables *tables,
                           dpf_pool *pool) {
  dpf_plan *plan = dpf_pool_take(pool, 1, sizeof *plan);
  if (!plan) return NULL;
  *plan = (dpf_plan){model,
                     kinds,
                     dpf_selection_by_kind(model->parts, kinds),
                     1 / tables->largest_inverse_r,
                     dpf_pool_take(pool, kinds->kind_count, sizeof *plan->moments),
                     dpf_pool_take(pool, kinds->kind_count, sizeof *plan->fittings)};
  bool ok = plan->moments && plan->fittings;
  for (int kind = 0; ok && kind < kinds->kind_count; kind++)
    ok = plan_moments(&plan->moments[kind], model, kinds, tables, kind, pool) &&
         plan_fitting(&plan->fittings[kind], model, tables->parts, kinds->type_of_kind[kind], pool);
  return ok ? plan : NULL;
}

static dpf_workspace *make_workspace(const dpf_plan *plan, dpf_pool *pool) {
  dpf_workspace *work = dpf_pool_take(pool, 1, sizeof *work);
  if (!work) return NULL;
  work->plan = plan;
  const moments_plan *largest = plan->moments;
  for (int kind = 0; kind < plan->kinds->kind_count; kind++)
    if (plan->moments[kind].line_count > largest->line_count) largest = &plan->moments[kind];
  const bool ok =
      allocate_pairs(&work->pairs, &plan->selection, pool) &&
      allocate_environment(&work->environment, &plan->selection, pool) &&
      allocate_moments_work(&work->moments, largest, most_pairs(&plan->selection), pool) &&
      allocate_fitting_work(&work->fitting, plan->model, pool);
  return ok ? work : NULL;
}

static dpf_status embed_centre(dpf_workspace *work, const dpf_batch *batch, int i,
                               dpf_neighbours *neighbours, dpf_error *error) {
  const dpf_plan *plan = work->plan;
  const int centre = batch->centres[i];
  DPF_TRY(dpf_select_neighbours(batch->scene, &plan->selection, centre, neighbours, error));
  dpf_note_overflow(neighbours, plan->kinds, &work->pairs.overflow);
  work->deferred[i] = neighbours->nearest_r2 < plan->closest * plan->closest;
  /* A deferred centre keeps its lane, as a lone atom. */
  for (int kind = 0; work->deferred[i] && kind < plan->kinds->kind_count; kind++)
    neighbours->of_type[kind].count = 0;
  list_pairs(&work->pairs, batch, i, neighbours);
  find_environment(&plan->model->parts->cutoff, &work->pairs, i, &work->environment);
  add_moments(&plan->moments[batch->kind], &work->moments, &work->pairs, i, work->environment.rows);
  return DPF_OK;
}

static range centres_of_group(const dpf_batch *batch, int group) {
  return (range){group * GROUP_CENTRES, smaller((group + 1) * GROUP_CENTRES, batch->count)};
}

static dpf_status embed_group(dpf_workspace *work, const dpf_batch *batch, int group,
                              dpf_neighbours *neighbours, dpf_error *error) {
  const moments_plan *plan = &work->plan->moments[batch->kind];
  const range centres = centres_of_group(batch, group);
  memset(reached_by(plan, &work->moments, group), 0, plan->kind_count * sizeof(int));
  dpf_status status = DPF_OK;
  for (int i = centres.begin; status == DPF_OK && i < centres.end; i++)
    status = embed_centre(work, batch, i, neighbours, error);
  /* Also after a fault, to leave the moments clear. */
  moments_to_t(plan, &work->moments, group, centres.end - centres.begin, work->fitting.t);
  return status;
}

static void find_group_forces(dpf_workspace *work, const dpf_batch *batch, int group) {
  const moments_plan *plan = &work->plan->moments[batch->kind];
  const range centres = centres_of_group(batch, group);
  t_to_moments_gradient(plan, &work->moments, group, centres.end - centres.begin,
                        work->fitting.by_t);
  for (int i = centres.begin; i < centres.end; i++) {
    find_environment(&work->plan->model->parts->cutoff, &work->pairs, i, &work->environment);
    find_row_gradients(plan, &work->moments, &work->pairs, i, work->environment.rows,
                       work->environment.by_rows);
    find_pair_forces(&work->plan->model->parts->cutoff, &work->environment, &work->pairs, i);
    work->deferred[i] |=
        sizeof(real) == sizeof(float) && dpf_too_steep_for_float((float)steepness2(&work->pairs, i),
                                                                 batch->scene->list.centre_count);
  }
}

static dpf_status evaluate_batch(dpf_workspace *work, const dpf_batch *batch,
                                 dpf_neighbours *neighbours, dpf_error *error) {
  const int group_count = divide_up(batch->count, GROUP_CENTRES);
  work->pairs.overflow = (dpf_result){0};
  for (int group = 0; group < group_count; group++)
    DPF_TRY(embed_group(work, batch, group, neighbours, error));
  fit_forward(&work->plan->fittings[batch->kind], &work->fitting, batch);
  fit_backward(&work->plan->fittings[batch->kind], &work->fitting, batch);
  for (int group = 0; group < group_count; group++) find_group_forces(work, batch, group);
  return DPF_OK;
}

static dpf_status tally_batch(const dpf_workspace *work, const dpf_batch *batch, dpf_result *result,
                              dpf_centres *deferred, dpf_error *error) {
  for (int type = 0; type < work->plan->model->type_count; type++)
    result->sel_needed[type] =
        larger(result->sel_needed[type], work->pairs.overflow.sel_needed[type]);
  for (int i = 0; i < batch->count; i++) {
    const int centre = batch->centres[i];
    if (work->deferred[i]) {
      deferred->centres[deferred->count++] = centre;
      continue;
    }
    const dpf_centre_sums sums = tally_pairs(&work->pairs, i, result);
    if (!dpf_tally_centre(result, &sums, centre, work->fitting.energies[i]))
      return dpf_scene_fault(batch->scene, DPF_FAULT_FORCE, centre, error);
  }
  return DPF_OK;
}

const dpf_kernels DPF_KERNELS = {LANES,          LINE_LANES,     make_plan,
                                 make_workspace, evaluate_batch, tally_batch};
