#include "reference/center.h"

#include "model/net.h"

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

  center->energy = *dpf_net_forward(net, inputs, scratch);
  const double *grad_inputs = dpf_net_backward(net, &(double){1}, scratch);
  for (int p = 0; p < model->part_count; p++)
    dpf_descriptor_backward(&center->parts[p], grad_inputs + dpf_first_entry(model, p));
  return true;
}
