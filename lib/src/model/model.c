#include "model/model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/dpa4c.h"
#include "model/embedding.h"

static void add_to_kind(dpf_model *model, const char *term) {
  const size_t used = strlen(model->kind);
  (void)snprintf(model->kind + used, sizeof model->kind - used, "%s%s", used ? " + " : "", term);
}

/* As a neighbor passes the cutoff, its slot turns empty. Both must have one R and one G, unless
 * neither adds anything. */
static bool slot_jumps(const dpf_descriptor *part, const dpf_type_pair *pair,
                       const dpf_type_pair *empty) {
  if (pair->exclusion == DPF_AS_EMPTY) return false;
  bool adds = part->form == DPF_RADIAL, differs = pair->embedding != empty->embedding;
  for (int c = 0; c < 4; c++) {
    const double at_cutoff = -pair->avg[c] / pair->std[c],
                 unfilled = -empty->avg[c] / empty->std[c];
    const double last = pair->exclusion == DPF_AS_FIXED ? pair->fixed[c] : at_cutoff;
    adds |= last != 0 || (unfilled != 0 && empty->embedding != DPF_NO_EMBEDDING);
    differs |= last != unfilled;
  }
  if (pair->embedding != DPF_NO_EMBEDDING) {
    const bool takes_type = dpf_embedding_takes_types(&part->embeddings[pair->embedding]);
    differs |= (takes_type && pair != empty) || (part->gates && part->smoothing.kind == DPF_ABRUPT);
  }
  return adds && differs;
}

static bool jumps_at_cutoff(const dpf_model *model, const dpf_descriptor *part) {
  if (part->form == DPF_TRIPLETS) return false;
  bool jumps = part->attention.layer_count > 0 && part->smoothing.kind == DPF_ABRUPT;
  for (int center = 0; center < model->type_count; center++)
    for (int type = 0; type < model->type_count; type++)
      jumps |= slot_jumps(
          part, dpf_pair_of(model, part, center, type),
          dpf_pair_of(model, part, center, part->shares_slots ? model->type_count : type));
  return jumps;
}

static void describe_edge_sets(dpf_model *model, const dpf_message_passing *descriptor) {
  model->info_count = descriptor->edge_set_count;
  model->rcut = descriptor->edge_sets->cutoff.radius;
  model->jumps_at_cutoff = descriptor->jumps_at_cutoff;
  add_to_kind(model, descriptor->kind);
  for (int s = 0; s < descriptor->edge_set_count; s++) {
    const dpf_edge_set *set = &descriptor->edge_sets[s];
    model->part_infos[s] = (dpf_part_info){.kind = set->kind,
                                           .sel = set->sel_by_type,
                                           .shares_sel = true,
                                           .rcut = set->cutoff.radius,
                                           .rcut_smth = set->cutoff.start};
  }
}

static void describe_dpa4c(dpf_model *model, const dpf_dpa4c *descriptor) {
  model->info_count = 1;
  model->rcut = descriptor->rcut;
  model->part_infos[0] = (dpf_part_info){
      .kind = "dpa4c", .sel = descriptor->sel, .shares_sel = true, .rcut = descriptor->rcut};
  add_to_kind(model, model->part_infos[0].kind);
}

static void describe_members(dpf_model *model) {
  for (int m = 0; m < model->member_count; m++) {
    const dpf_model *member = &model->members[m];
    const bool is_table = strcmp(member->part_infos->kind, DPF_PAIR_TABLE) == 0;
    const size_t used = strlen(model->kind);
    (void)snprintf(model->kind + used, sizeof model->kind - used, "%s%.200s",
                   used ? ", " : "linear_ener of ", is_table ? DPF_PAIR_TABLE : member->kind);
    for (int p = 0; p < member->info_count; p++)
      model->part_infos[model->info_count++] = member->part_infos[p];
    model->rcut = fmax(model->rcut, member->rcut);
    model->jumps_at_cutoff |= member->jumps_at_cutoff;
    model->passes_messages |= member->passes_messages;
  }
}

void dpf_model_complete(dpf_model *model) {
  model->info_count = model->part_count;
  model->passes_messages = model->message_passing != NULL;
  describe_members(model);
  if (model->message_passing) describe_edge_sets(model, model->message_passing);
  if (model->dpa4c) describe_dpa4c(model, model->dpa4c);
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
    model->jumps_at_cutoff |= jumps_at_cutoff(model, part);
  }
  if (model->short_range.cubics) add_to_kind(model, "short-range table");
}

dpf_model_info dpf_model_describe(const dpf_model *model) {
  const dpf_part_info *widest = model->part_infos;
  while (widest->rcut < model->rcut) widest++;
  const dpf_message_passing *passing = model->message_passing;
  const dpf_dpa4c *dpa4c = model->dpa4c;
  return (dpf_model_info){
      .kind = model->kind,
      .head = model->head,
      .type_count = model->type_count,
      .type_names = (const char *const *)model->type_names,
      .sel = widest->sel,
      .rcut = widest->rcut,
      .rcut_smth = widest->rcut_smth,
      .fparam_count = model->fparam_count,
      .aparam_count = model->aparam_count,
      .float32 = model->float32,
      .default_fparam = model->default_fparam,
      .part_count = model->info_count,
      .parts = model->part_infos,
      .jumps_at_cutoff = model->jumps_at_cutoff,
      .default_charge_spin = passing ? passing->default_charge_spin
                             : dpa4c ? dpa4c->default_charge_spin
                                     : NULL,
      .takes_charge_spin = passing ? passing->takes_charge_spin && !passing->charge_spin_in_fparam
                                   : dpa4c && dpa4c->charge_vectors,
      .passes_messages = model->passes_messages,
      .tensor_size = dpf_tensor_size(model->tensor.form),
      .sel_type = model->tensor.selected,
      .long_range = model->long_range.dipole ? &model->long_range : NULL};
}

void dpf_model_free(dpf_model *model) {
  if (!model) return;
  dpf_model_free((dpf_model *)model->long_range.dipole);
  dpf_pool_free(&model->memory);
  free(model);
}
