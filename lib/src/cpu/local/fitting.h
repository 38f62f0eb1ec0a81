/* From T to a batch's energies and back to dE/dT: the descriptor and the fitting net. */
#ifndef DPF_CPU_LOCAL_FITTING_H
#define DPF_CPU_LOCAL_FITTING_H

#include <string.h>

#include "cpu/local/kernels.h"
#include "cpu/simd/activate.h"
#include "cpu/simd/gemm.h"
#include "model/net.h"

/* The descriptor is never whole in memory. Each slice of it goes through the first layer while it
 * is in the first-level cache, and so does its gradient. */
enum { SLICE_ENTRIES = 96 };

/* The parts' T lie side by side. */
typedef struct {
  int first_columns[DPF_MAX_PARTS + 1], width;
  int slice_capacity;
} t_layout;

typedef struct {
  int first_column, axis; /* of its part */
  range rows; /* of the part's entries; row m has [m][a] for a <= m, as they are folded */
  linear_map weights;
} descriptor_slice;

typedef struct {
  const dpf_model *model;
  const dpf_net *net;
  const t_layout *layout;
  int slice_count;
  descriptor_slice *slices; /* the first layer */
  linear_map *weights;      /* by layer, for those after the first but an energy's last */
} fitting_plan;

typedef struct {
  line (*t)[4], (*grad_t)[4]; /* [width] */
  line *slice;
  line *state;       /* a layer's outputs, and on the way back the gradient by them */
  line **act_slopes; /* by layer: its pre-activations, then the outputs' slopes by them */
  double energies[LINE_LANES];
  line sums2; /* in mixed precision: the squares of the first pre-activations, added up */
} fitting_work;

static t_layout lay_out_t(const dpf_model *model, const dpf_tables *tables) {
  t_layout layout = {.slice_capacity = larger(SLICE_ENTRIES, model->dpa4c_entry_count)};
  for (int p = 0; p < tables->part_count; p++) {
    layout.width += tables->parts[p].width;
    layout.first_columns[p + 1] = layout.width;
    layout.slice_capacity = larger(layout.slice_capacity, tables->parts[p].axis);
  }
  return layout;
}

static int entries_in_row(const descriptor_slice *slice, int m) {
  return smaller(m + 1, slice->axis);
}

/* `folded` is scratch for the weights of one slice. */
static bool plan_slices(fitting_plan *plan, const dpf_part_tables *tables, int first_column,
                        double *folded, dpf_pool *pool) {
  const dpf_layer *first = &plan->net->layers[0];
  for (int m = 0; m < tables->width;) {
    descriptor_slice *slice = &plan->slices[plan->slice_count++];
    *slice = (descriptor_slice){first_column, tables->axis, .rows = {.begin = m}};
    int entries = 0;
    for (; m < tables->width && entries + entries_in_row(slice, m) <= plan->layout->slice_capacity;
         m++)
      for (int a = 0; a < entries_in_row(slice, m); a++, entries++)
        for (int n = 0; n < first->outputs; n++)
          folded[entries * first->outputs + n] = dpf_folded_weight(first, tables, m, a, n);
    slice->rows.end = m;
    if (!plan_linear_map(&slice->weights, folded, entries, first->outputs, pool)) return false;
  }
  return true;
}

static bool share_weights(const dpf_net *a, const dpf_net *b) {
  for (int l = 0; l < a->layer_count - 1; l++)
    if (a->layers[l].weights != b->layers[l].weights) return false;
  return true;
}

/* Packs the weights, unless those of `first` will do. The plan's other fields must be set. */
static bool plan_fitting(fitting_plan *plan, const fitting_plan *first, const dpf_tables *tables,
                         dpf_pool *pool) {
  const dpf_net *net = plan->net;
  const t_layout *layout = plan->layout;
  if (plan != first && !plan->model->tensor.form && share_weights(net, first->net)) {
    *plan = *first;
    plan->net = net;
    return true;
  }
  plan->slices = dpf_pool_take(pool, layout->width + 1, sizeof *plan->slices);
  plan->weights = dpf_pool_take(pool, net->layer_count, sizeof *plan->weights);
  double *folded = malloc((size_t)layout->slice_capacity * net->layers[0].outputs * sizeof *folded);
  bool ok = plan->slices && plan->weights && folded;
  for (int p = 0; ok && p < tables->part_count; p++)
    ok = plan_slices(plan, &tables->parts[p], layout->first_columns[p], folded, pool);
  free(folded);
  /* DPA4C's entries are one slice with no rows to form: the caller fills and reads work->slice. */
  if (ok && plan->model->dpa4c)
    ok = plan_linear_map(&plan->slices[plan->slice_count++].weights, net->layers[0].weights,
                         plan->model->dpa4c_entry_count, net->layers[0].outputs, pool);
  for (int l = 1; ok && l < net->layer_count - !plan->model->tensor.form; l++)
    ok = plan_layer(&plan->weights[l], &net->layers[l], pool);
  return ok;
}

static void allocate_fitting_work(fitting_work *work, const fitting_plan *plan, dpf_pool *pool) {
  const dpf_net *net = plan->net;
  work->act_slopes = dpf_pool_take(pool, net->layer_count, sizeof(line *));
  int widest = 0;
  for (int l = 0; work->act_slopes && l < net->layer_count - 1; l++) {
    const int lines = whole_panels(net->layers[l].outputs);
    widest = larger(widest, lines);
    work->act_slopes[l] = dpf_pool_take(pool, lines, sizeof(line));
  }
  work->state = dpf_pool_take(pool, widest, sizeof(line));
  work->slice = dpf_pool_take(pool, whole_panels(plan->layout->slice_capacity), sizeof(line));
  work->t = dpf_pool_take(pool, plan->layout->width, sizeof *work->t);
  work->grad_t = dpf_pool_take(pool, plan->layout->width, sizeof *work->grad_t);
}

static void form_entries(const descriptor_slice *slice, fitting_work *work, int vectors) {
  line(*t)[4] = work->t + slice->first_column, *entries = work->slice;
  for (int m = slice->rows.begin; m < slice->rows.end; m++) {
    const int count = entries_in_row(slice, m);
    for (int v = 0; v < vectors; v++) {
      simd own[4];
      for (int c = 0; c < 4; c++) own[c] = t[m][c].vectors[v];
      for (int a = 0; a < count; a++) {
        simd sum = own[0] * t[a][0].vectors[v];
        for (int c = 1; c < 4; c++) sum += own[c] * t[a][c].vectors[v];
        entries[a].vectors[v] = sum;
      }
    }
    entries += count;
  }
}

/* Rows must come in order: each starts its own line of the gradient, and adds to earlier ones. */
static void form_entries_backward(const descriptor_slice *slice, fitting_work *work, int vectors) {
  line(*t)[4] = work->t + slice->first_column, (*grad_t)[4] = work->grad_t + slice->first_column;
  const line *grad_entries = work->slice;
  for (int m = slice->rows.begin; m < slice->rows.end; m++) {
    const int count = entries_in_row(slice, m), earlier = smaller(count, m);
    for (int v = 0; v < vectors; v++) {
      const simd grad_square = count > m ? 2 * grad_entries[m].vectors[v] : broadcast(0);
      simd own[4], grad_own[4];
      for (int c = 0; c < 4; c++) {
        own[c] = t[m][c].vectors[v];
        grad_own[c] = grad_square * own[c];
      }
      for (int a = 0; a < earlier; a++) {
        const simd grad_entry = grad_entries[a].vectors[v];
        for (int c = 0; c < 4; c++) {
          grad_own[c] += grad_entry * t[a][c].vectors[v];
          grad_t[a][c].vectors[v] += grad_entry * own[c];
        }
      }
      for (int c = 0; c < 4; c++) grad_t[m][c].vectors[v] = grad_own[c];
    }
    grad_entries += count;
  }
}

/* The first layer's bias with its fparam and aparam terms, which can be large and cancel. */
static void start_first_layer(const fitting_plan *plan, const dpf_batch *batch, line *sums) {
  const dpf_model *model = plan->model;
  const dpf_layer *first = &plan->net->layers[0];
  const size_t outputs = first->outputs, aparam_count = model->aparam_count;
  const double *by_fparam = first->weights + outputs * dpf_first_entry(model, model->part_count);
  const double *by_aparam = by_fparam + outputs * model->fparam_count;
  for (size_t n = 0; n < outputs; n++) {
    double shared = first->bias[n];
    for (int p = 0; p < model->fparam_count; p++)
      shared += batch->frame->fparam[p] * by_fparam[p * outputs + n];
    fill(&sums[n], (real)shared);
    for (int i = 0; aparam_count > 0 && i < batch->count; i++) {
      const double *aparam = batch->frame->aparam + batch->centers[i] * aparam_count;
      double sum = shared;
      for (size_t p = 0; p < aparam_count; p++) sum += aparam[p] * by_aparam[p * outputs + n];
      sums[n].lanes[i] = (real)sum;
    }
  }
}

/* Of one center, after the way back. */
static double fparam_gradient(const fitting_plan *plan, const fitting_work *work, int lane, int p) {
  const dpf_layer *first = &plan->net->layers[0];
  const size_t input = dpf_first_entry(plan->model, plan->model->part_count) + p;
  double sum = 0;
  for (int n = 0; n < first->outputs; n++)
    sum += first->weights[input * first->outputs + n] * work->act_slopes[0][n].lanes[lane];
  return sum;
}

static line sum_of_squares(const line *lines, int count) {
  line sum = {0};
  for (int n = 0; n < count; n++)
    for (int v = 0; v < LINE_VECTORS; v++)
      sum.vectors[v] += lines[n].vectors[v] * lines[n].vectors[v];
  return sum;
}

/* The sum of (T dE/dT)^2 over one part's entries, after the way back. */
static line grad_log_t2(const t_layout *layout, const fitting_work *work, int part) {
  line sum = {0};
  for (int m = layout->first_columns[part]; m < layout->first_columns[part + 1]; m++)
    for (int c = 0; c < 4; c++)
      for (int v = 0; v < LINE_VECTORS; v++) {
        const simd grad_log = work->t[m][c].vectors[v] * work->grad_t[m][c].vectors[v];
        sum.vectors[v] += grad_log * grad_log;
      }
  return sum;
}

/* Leaves the last hidden layer's outputs as the state. */
static void fit_forward(const fitting_plan *plan, fitting_work *work, const dpf_batch *batch) {
  const dpf_layer *layers = plan->net->layers;
  const int vectors = divide_up(batch->count, LANES);
  start_first_layer(plan, batch, work->act_slopes[0]);
  for (int s = 0; s < plan->slice_count; s++) {
    form_entries(&plan->slices[s], work, vectors);
    multiply(&plan->slices[s].weights.forward, work->slice, work->act_slopes[0], batch->count, ADD);
  }
  if (sizeof(real) == sizeof(float))
    work->sums2 = sum_of_squares(work->act_slopes[0], layers[0].outputs);
  activate(&layers[0], work->act_slopes[0], work->state, vectors);
  for (int l = 1; l < plan->net->layer_count - 1; l++) {
    for (int n = 0; n < layers[l].outputs; n++)
      fill(&work->act_slopes[l][n], (real)layers[l].bias[n]);
    multiply(&plan->weights[l].forward, work->state, work->act_slopes[l], batch->count, ADD);
    activate(&layers[l], work->act_slopes[l], work->state, vectors);
  }
}

/* Replaces that state by the gradient by it. */
static void form_energies(const fitting_plan *plan, fitting_work *work) {
  const dpf_layer *last = dpf_last_layer(plan->net);
  double sums[LINE_LANES] = {0};
  for (int n = 0; n < last->inputs; n++)
    for (int i = 0; i < LINE_LANES; i++) sums[i] += last->weights[n] * work->state[n].lanes[i];
  for (int i = 0; i < LINE_LANES; i++) work->energies[i] = sums[i] + last->bias[0];
  for (int n = 0; n < last->inputs; n++) fill(&work->state[n], (real)last->weights[n]);
}

static void fit_backward(const fitting_plan *plan, fitting_work *work, const dpf_batch *batch) {
  const dpf_layer *layers = plan->net->layers;
  const int vectors = divide_up(batch->count, LANES);
  for (int l = plan->net->layer_count - 2; l >= 0; l--) {
    for (int n = 0; n < layers[l].outputs; n++)
      for (int v = 0; v < vectors; v++)
        work->act_slopes[l][n].vectors[v] *= work->state[n].vectors[v];
    if (l > 0)
      multiply(&plan->weights[l].backward, work->act_slopes[l], work->state, batch->count,
               layers[l].residual ? ADD : OVERWRITE);
  }
  for (int s = 0; s < plan->slice_count; s++) {
    multiply(&plan->slices[s].weights.backward, work->act_slopes[0], work->slice, batch->count,
             OVERWRITE);
    form_entries_backward(&plan->slices[s], work, vectors);
  }
}

#endif
