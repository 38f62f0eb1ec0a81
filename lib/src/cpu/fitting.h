/* From T to a batch's energies and back to dE/dT: the descriptor and the fitting net. */
#ifndef DPF_CPU_FITTING_H
#define DPF_CPU_FITTING_H

#include <string.h>

#include "kernels.h"
#include "product.h"
#include "tanh.h"

/* The descriptor is never whole in memory. Each slice of it goes through the first layer while it
 * is in the first-level cache, and so does its gradient. */
enum { SLICE_ENTRIES = 96 };

typedef struct {
  range rows; /* of the descriptor; row m has entries [m][a] for a <= m, as they are folded */
  linear_map weights;
} descriptor_slice;

typedef struct {
  const dpf_model *model;
  const dpf_net *net;
  int slice_count;
  descriptor_slice *slices; /* the first layer */
  linear_map *weights;      /* by layer, for those between the first and the last */
} fitting_plan;

typedef struct {
  line (*t)[4], (*by_t)[4]; /* [width] */
  line *slice;
  line *state;  /* a layer's outputs, and on the way back the gradient by them */
  line **gains; /* by layer: its pre-activations, then the outputs' slopes by them */
  double energies[LINE_LANES];
} fitting_work;

static int entries_in_row(const dpf_descriptor *descriptor, int m) {
  return smaller(m + 1, descriptor->axis);
}

static int slice_capacity(const dpf_descriptor *descriptor) {
  return larger(SLICE_ENTRIES, descriptor->axis);
}

/* `folded` is scratch for the weights of one slice. */
static bool plan_slices(fitting_plan *plan, const dpf_part_tables *tables, double *folded,
                        dpf_pool *pool) {
  const dpf_descriptor *descriptor = plan->model->parts;
  const dpf_layer *first = &plan->net->layers[0];
  for (int m = 0; m < descriptor->width;) {
    descriptor_slice *slice = &plan->slices[plan->slice_count++];
    slice->rows.begin = m;
    int entries = 0;
    for (; m < descriptor->width &&
           entries + entries_in_row(descriptor, m) <= slice_capacity(descriptor);
         m++)
      for (int a = 0; a < entries_in_row(descriptor, m); a++, entries++)
        for (int n = 0; n < first->outputs; n++)
          folded[entries * first->outputs + n] = dpf_folded_weight(first, tables, m, a, n);
    slice->rows.end = m;
    if (!plan_linear_map(&slice->weights, folded, entries, first->outputs, pool)) return false;
  }
  return true;
}

static bool plan_fitting(fitting_plan *plan, const dpf_model *model, const dpf_part_tables *tables,
                         int type, dpf_pool *pool) {
  const dpf_net *net = &model->fittings[type];
  *plan = (fitting_plan){.model = model,
                         .net = net,
                         .slices = dpf_pool_take(pool, model->parts->width, sizeof *plan->slices),
                         .weights = dpf_pool_take(pool, net->layer_count, sizeof *plan->weights)};
  double *folded =
      malloc((size_t)slice_capacity(model->parts) * net->layers[0].outputs * sizeof *folded);
  bool ok = plan->slices && plan->weights && folded && plan_slices(plan, tables, folded, pool);
  free(folded);
  for (int l = 1; ok && l < net->layer_count - 1; l++) {
    const dpf_layer *layer = &net->layers[l];
    ok = plan_linear_map(&plan->weights[l], layer->weights, layer->inputs, layer->outputs, pool);
  }
  return ok;
}

static bool allocate_fitting_work(fitting_work *work, const dpf_model *model, dpf_pool *pool) {
  const dpf_net *net = &model->fittings[0];
  work->gains = dpf_pool_take(pool, net->layer_count, sizeof(line *));
  if (!work->gains) return false;
  int widest = 0;
  for (int l = 0; l < net->layer_count - 1; l++) {
    const int lines = whole_panels(net->layers[l].outputs);
    widest = larger(widest, lines);
    work->gains[l] = dpf_pool_take(pool, lines, sizeof(line));
    if (!work->gains[l]) return false;
  }
  work->state = dpf_pool_take(pool, widest, sizeof(line));
  work->slice = dpf_pool_take(pool, whole_panels(slice_capacity(model->parts)), sizeof(line));
  work->t = dpf_pool_take(pool, model->parts->width, sizeof *work->t);
  work->by_t = dpf_pool_take(pool, model->parts->width, sizeof *work->by_t);
  return work->state && work->slice && work->t && work->by_t;
}

static void describe(const dpf_descriptor *descriptor, range rows, fitting_work *work,
                     int vectors) {
  line(*t)[4] = work->t, *entries = work->slice;
  for (int m = rows.begin; m < rows.end; m++) {
    const int count = entries_in_row(descriptor, m);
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
static void describe_gradient(const dpf_descriptor *descriptor, range rows, fitting_work *work,
                              int vectors) {
  line(*t)[4] = work->t, (*by_t)[4] = work->by_t;
  const line *by_entries = work->slice;
  for (int m = rows.begin; m < rows.end; m++) {
    const int count = entries_in_row(descriptor, m), earlier = smaller(count, m);
    for (int v = 0; v < vectors; v++) {
      const simd by_square = count > m ? 2 * by_entries[m].vectors[v] : broadcast(0);
      simd own[4], by_own[4];
      for (int c = 0; c < 4; c++) {
        own[c] = t[m][c].vectors[v];
        by_own[c] = by_square * own[c];
      }
      for (int a = 0; a < earlier; a++) {
        const simd by_entry = by_entries[a].vectors[v];
        for (int c = 0; c < 4; c++) {
          by_own[c] += by_entry * t[a][c].vectors[v];
          by_t[a][c].vectors[v] += by_entry * own[c];
        }
      }
      for (int c = 0; c < 4; c++) by_t[m][c].vectors[v] = by_own[c];
    }
    by_entries += count;
  }
}

/* The first layer's bias with its fparam and aparam terms, which can be large and cancel. */
static void start_first_layer(const fitting_plan *plan, const dpf_batch *batch, line *sums) {
  const dpf_model *model = plan->model;
  const dpf_layer *first = &plan->net->layers[0];
  const size_t outputs = first->outputs, aparam_count = model->aparam_count;
  const double *by_fparam = first->weights + outputs * model->parts->width * model->parts->axis;
  const double *by_aparam = by_fparam + outputs * model->fparam_count;
  for (size_t n = 0; n < outputs; n++) {
    double shared = first->bias[n];
    for (int p = 0; p < model->fparam_count; p++)
      shared += batch->frame->fparam[p] * by_fparam[p * outputs + n];
    fill(&sums[n], (real)shared);
    for (int i = 0; aparam_count > 0 && i < batch->count; i++) {
      const double *aparam = batch->frame->aparam + batch->centres[i] * aparam_count;
      double sum = shared;
      for (size_t p = 0; p < aparam_count; p++) sum += aparam[p] * by_aparam[p * outputs + n];
      sums[n].lanes[i] = (real)sum;
    }
  }
}

static void activate(const dpf_layer *layer, line *gains, line *state, int vectors) {
  const bool squashed = layer->activation.kind == DPF_TANH, residual = layer->residual;
  for (int n = 0; n < layer->outputs; n++) {
    const real idt = layer->idt ? (real)layer->idt[n] : 1;
    for (int v = 0; v < vectors; v++) {
      const simd sum = gains[n].vectors[v], value = squashed ? simd_tanh(sum) : sum;
      gains[n].vectors[v] = (squashed ? 1 - value * value : broadcast(1)) * idt;
      state[n].vectors[v] = value * idt + (residual ? state[n].vectors[v] : broadcast(0));
    }
  }
}

static void fit_forward(const fitting_plan *plan, fitting_work *work, const dpf_batch *batch) {
  const dpf_layer *layers = plan->net->layers, *last = &layers[plan->net->layer_count - 1];
  const int vectors = divide_up(batch->count, LANES);
  start_first_layer(plan, batch, work->gains[0]);
  for (int s = 0; s < plan->slice_count; s++) {
    describe(plan->model->parts, plan->slices[s].rows, work, vectors);
    multiply(&plan->slices[s].weights.forward, work->slice, work->gains[0], vectors, ADD);
  }
  activate(&layers[0], work->gains[0], work->state, vectors);
  for (int l = 1; l < plan->net->layer_count - 1; l++) {
    for (int n = 0; n < layers[l].outputs; n++) fill(&work->gains[l][n], (real)layers[l].bias[n]);
    multiply(&plan->weights[l].forward, work->state, work->gains[l], vectors, ADD);
    activate(&layers[l], work->gains[l], work->state, vectors);
  }
  double sums[LINE_LANES] = {0};
  for (int n = 0; n < last->inputs; n++)
    for (int i = 0; i < LINE_LANES; i++) sums[i] += last->weights[n] * work->state[n].lanes[i];
  for (int i = 0; i < LINE_LANES; i++) work->energies[i] = sums[i] + last->bias[0];
}

static void fit_backward(const fitting_plan *plan, fitting_work *work, const dpf_batch *batch) {
  const dpf_layer *layers = plan->net->layers, *last = &layers[plan->net->layer_count - 1];
  const int vectors = divide_up(batch->count, LANES);
  for (int n = 0; n < last->inputs; n++) fill(&work->state[n], (real)last->weights[n]);
  for (int l = plan->net->layer_count - 2; l >= 0; l--) {
    for (int n = 0; n < layers[l].outputs; n++)
      for (int v = 0; v < vectors; v++) work->gains[l][n].vectors[v] *= work->state[n].vectors[v];
    if (l > 0)
      multiply(&plan->weights[l].backward, work->gains[l], work->state, vectors,
               layers[l].residual ? ADD : OVERWRITE);
  }
  for (int s = 0; s < plan->slice_count; s++) {
    multiply(&plan->slices[s].weights.backward, work->gains[0], work->slice, vectors, OVERWRITE);
    describe_gradient(plan->model->parts, plan->slices[s].rows, work, vectors);
  }
}

#endif
