#include "model.h"

#include <stdlib.h>

dpf_model_info dpf_model_describe(const dpf_model *model) {
  return (dpf_model_info){.kind = "se_e2_a",
                          .type_count = model->type_count,
                          .type_names = (const char *const *)model->type_names,
                          .sel = model->descriptor.sel,
                          .rcut = model->descriptor.cutoff.radius,
                          .rcut_smth = model->descriptor.cutoff.start,
                          .fparam_count = model->fparam_count,
                          .aparam_count = model->aparam_count,
                          .float32 = model->float32};
}

static void free_net(dpf_net *net) {
  for (int l = 0; l < net->layer_count; l++) {
    free(net->layers[l].weights);
    free(net->layers[l].bias);
    free(net->layers[l].idt);
  }
  free(net->layers);
}

void dpf_model_free(dpf_model *model) {
  if (!model) return;
  for (int t = 0; model->fittings && t < model->type_count; t++) free_net(&model->fittings[t]);
  free(model->fittings);
  for (int e = 0; e < model->descriptor.embedding_count; e++) {
    free_net(&model->descriptor.embeddings[e].net);
    free(model->descriptor.embeddings[e].table.coefficients);
  }
  free(model->descriptor.embeddings);
  free(model->descriptor.pairs);
  free(model->descriptor.sel);
  for (int t = 0; model->type_names && t < model->type_count; t++) free(model->type_names[t]);
  free(model->type_names);
  free(model->name);
  free(model);
}
