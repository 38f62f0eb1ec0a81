#include "reference/center.h"

#include <string.h>

#include "model/net.h"

/* Finds the tensor and the energy, and starts each part's grad_t. Returns the gradient by the
 * outputs, or NULL if memory has run out. */
static const double *form_tensor(dpf_center *center, const double *outputs, dpf_pool *pool) {
  static const double ones[DPF_MOST_TENSOR_SIZE] = {1, 1, 1, 1, 1, 1, 1, 1, 1};
  const dpf_model *model = center->model;
  const size_t count = dpf_last_layer(model->fittings)->outputs,
               size = dpf_tensor_size(model->tensor.form);
  double *gradient = dpf_pool_take(pool, count, sizeof *gradient);
  double *q = dpf_pool_take(pool, count, sizeof(double[3]));
  double *grad_q = dpf_pool_take(pool, count, sizeof(double[3]));
  if (!gradient || !q || !grad_q) return NULL;
  memcpy(gradient, outputs, count * sizeof *gradient);
  dpf_tensor_terms terms = {model->tensor.form,
                            0,
                            q,
                            gradient,
                            1,
                            center->tensor_weights ? center->tensor_weights : ones,
                            grad_q};
  for (int p = 0; p < model->part_count; terms.rows += model->parts[p++].width)
    for (int n = 0; n < 3 * model->parts[p].width; n++)
      *q++ = center->parts[p].t[n / 3 * 4 + 1 + n % 3];
  memcpy(center->tensor, model->tensor.shifts + center->type * size, size * sizeof(double));
  dpf_add_tensor_rows(&terms, 0, 1, center->tensor);
  center->energy = dpf_tensor_energy(&terms, center->tensor);
  for (int p = 0; p < model->part_count; p++)
    for (int n = 0; n < 3 * model->parts[p].width; n++)
      center->parts[p].grad_t[n / 3 * 4 + 1 + n % 3] = *grad_q++;
  return gradient;
}

bool dpf_evaluate_center(dpf_center *center, dpf_pool *pool) {
  const dpf_model *model = center->model;
  const dpf_net *net = &model->fittings[center->type];
  double *inputs = center->inputs = dpf_pool_take(pool, net->layers[0].inputs, sizeof(double));
  double *scratch = dpf_pool_take(pool, dpf_net_scratch_size(net), sizeof(double));
  if (!inputs || !scratch) return false;
  for (int p = 0; p < model->part_count; p++) {
    dpf_descriptor_work *description = &center->parts[p];
    description->model = model;
    description->part = &model->parts[p];
    description->center = center->type;
    if (!dpf_descriptor_forward(description, pool, inputs + dpf_first_entry(model, p)))
      return false;
  }
  double *parameters = inputs + dpf_first_entry(model, model->part_count);
  for (int p = 0; center->fparam && p < model->fparam_count; p++) parameters[p] = center->fparam[p];
  for (int p = 0; center->aparam && p < model->aparam_count; p++)
    parameters[model->fparam_count + p] = center->aparam[p];

  const double *outputs = dpf_net_forward(net, inputs, scratch);
  center->energy = *outputs;
  const double *grad_outputs =
      model->tensor.form ? form_tensor(center, outputs, pool) : &(double){1};
  if (!grad_outputs) return false;
  const double *grad_inputs = dpf_net_backward(net, grad_outputs, scratch);
  center->grad_fparam = grad_inputs + dpf_first_entry(model, model->part_count);
  for (int p = 0; p < model->part_count; p++)
    dpf_descriptor_backward(&center->parts[p], grad_inputs + dpf_first_entry(model, p));
  return true;
}
