/* A tensor model's last layer, in place of the energy's. Such a model runs only in double. */
#ifndef DPF_CPU_LOCAL_TENSOR_H
#define DPF_CPU_LOCAL_TENSOR_H

#include "cpu/local/fitting.h"

typedef struct {
  line *outputs;
  double *q, *grad_q;                     /* [M][3], and that for each center */
  double (*values)[DPF_MOST_TENSOR_SIZE]; /* by center */
} tensor_work;

static void allocate_tensor_work(tensor_work *work, const fitting_plan *plan, dpf_pool *pool) {
  work->outputs =
      dpf_pool_take(pool, whole_panels(dpf_last_layer(plan->net)->outputs), sizeof(line));
  work->values = dpf_pool_take(pool, LINE_LANES, sizeof *work->values);
  work->q = dpf_pool_take(pool, plan->layout->width, sizeof(double[3]));
  work->grad_q = dpf_pool_take(pool, plan->layout->width, sizeof(double[LINE_LANES][3]));
}

/* Follows the hidden layers. With weights, it gives the energies and starts the way back. */
static void form_tensors(const fitting_plan *plan, fitting_work *fitting, tensor_work *work,
                         const dpf_batch *batch, int type) {
  const dpf_tensor_fitting *tensor = &plan->model->tensor;
  const dpf_layer *last = dpf_last_layer(plan->net);
  const linear_map *weights = &plan->weights[plan->net->layer_count - 1];
  const double *given = batch->frame->tensor_weights;
  const size_t rows = plan->layout->width, size = dpf_tensor_size(tensor->form);
  for (int n = 0; n < last->outputs; n++) fill(&work->outputs[n], (real)last->bias[n]);
  multiply(&weights->forward, fitting->state, work->outputs, batch->count, ADD);
  for (int i = 0; i < batch->count; i++) {
    for (size_t n = 0; n < 3 * rows; n++) work->q[n] = fitting->t[n / 3][1 + n % 3].lanes[i];
    const dpf_tensor_terms terms = {tensor->form,
                                    (int)rows,
                                    work->q,
                                    (double *)work->outputs + i,
                                    LINE_LANES,
                                    given ? given + batch->centers[i] * size : NULL,
                                    work->grad_q + i * 3 * rows};
    memcpy(work->values[i], tensor->shifts + type * size, size * sizeof(double));
    dpf_add_tensor_rows(&terms, 0, 1, work->values[i]);
    fitting->energies[i] = dpf_tensor_energy(&terms, work->values[i]);
  }
  if (given) multiply(&weights->backward, work->outputs, fitting->state, batch->count, OVERWRITE);
}

static void add_gradient_by_q(const tensor_work *work, fitting_work *fitting, size_t rows,
                              int count) {
  for (int i = 0; i < count; i++)
    for (size_t n = 0; n < 3 * rows; n++)
      fitting->grad_t[n / 3][1 + n % 3].lanes[i] += (real)work->grad_q[i * 3 * rows + n];
}

#endif
