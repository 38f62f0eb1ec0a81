#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void add_to_kind(dpf_model *model, const char *term) {
  const size_t used = strlen(model->kind);
  (void)snprintf(model->kind + used, sizeof model->kind - used, "%s%s", used ? " + " : "", term);
}

void dpf_model_complete(dpf_model *model) {
  for (int p = 0; p < model->part_count; p++) {
    const dpf_descriptor *part = &model->parts[p];
    model->rcut = fmax(model->rcut, part->cutoff.radius);
    model->part_infos[p] = (dpf_part_info){.kind = part->kind,
                                           .sel = part->sel,
                                           .shares_sel = part->shares_slots,
                                           .rcut = part->cutoff.radius,
                                           .rcut_smth = part->cutoff.start,
                                           .attention_layers = part->attention.layer_count};
    add_to_kind(model, part->kind);
  }
  if (model->short_range.cubics) add_to_kind(model, "short-range table");
}

dpf_model_info dpf_model_describe(const dpf_model *model) {
  const dpf_part_info *widest = model->part_infos;
  while (widest->rcut < model->rcut) widest++;
  return (dpf_model_info){.kind = model->kind,
                          .type_count = model->type_count,
                          .type_names = (const char *const *)model->type_names,
                          .sel = widest->sel,
                          .rcut = widest->rcut,
                          .rcut_smth = widest->rcut_smth,
                          .fparam_count = model->fparam_count,
                          .aparam_count = model->aparam_count,
                          .float32 = model->float32,
                          .default_fparam = model->default_fparam,
                          .part_count = model->part_count,
                          .parts = model->part_infos};
}

void dpf_model_free(dpf_model *model) {
  if (!model) return;
  dpf_pool_free(&model->memory);
  free(model);
}
