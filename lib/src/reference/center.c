#include "reference/center.h"

#include "model/net.h"

bool dpf_evaluate_centre(dpf_centre *centre, dpf_pool *pool) {
  const dpf_model *model = centre->model;
  const dpf_net *net = &model->fittings[centre->type];
  double *inputs = centre->inputs = dpf_pool_take(pool, net->layers[0].inputs, sizeof(double));
  double *scratch = dpf_pool_take(pool, dpf_net_scratch_size(net), sizeof(double));
  if (!inputs || !scratch) return false;
  for (int p = 0; p < model->part_count; p++) {
    dpf_description *description = &centre->parts[p];
    description->model = model;
    description->part = &model->parts[p];
    description->centre = centre->type;
    if (!dpf_describe(description, pool, inputs + dpf_first_entry(model, p))) return false;
  }
  double *parameters = inputs + dpf_first_entry(model, model->part_count);
  for (int p = 0; centre->fparam && p < model->fparam_count; p++) parameters[p] = centre->fparam[p];
  for (int p = 0; centre->aparam && p < model->aparam_count; p++)
    parameters[model->fparam_count + p] = centre->aparam[p];

  centre->energy = *dpf_net_forward(net, inputs, scratch);
  const double *by_inputs = dpf_net_backward(net, &(double){1}, scratch);
  for (int p = 0; p < model->part_count; p++)
    dpf_describe_back(&centre->parts[p], by_inputs + dpf_first_entry(model, p));
  return true;
}
