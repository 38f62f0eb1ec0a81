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

static void free_nets(dpf_net *nets, int count) {
  for (int n = 0; nets && n < count; n++) {
    for (int l = 0; l < nets[n].layer_count; l++) {
      free(nets[n].layers[l].weights);
      free(nets[n].layers[l].bias);
      free(nets[n].layers[l].idt);
    }
    free(nets[n].layers);
  }
  free(nets);
}

void dpf_model_free(dpf_model *model) {
  if (!model) return;
  free_nets(model->fittings, model->type_count);
  free_nets(model->descriptor.embeddings, model->descriptor.embedding_count);
  free(model->descriptor.pairs);
  free(model->descriptor.sel);
  for (int t = 0; model->type_names && t < model->type_count; t++) free(model->type_names[t]);
  free(model->type_names);
  free(model->name);
  free(model);
}
