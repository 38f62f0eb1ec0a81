#include "readers/common/linear.h"

#include "model/dpa4c.h"
#include "readers/common/fittings.h"
#include "readers/common/parts.h"

bool dpf_begin_members(dpf_reading *file, int64_t count, dpf_model *model) {
  if (count < 1) return DPF_CORRUPT(file, "its linear_ener has no models");
  if (count > DPF_MAX_PARTS) return DPF_UNSUPPORTED(file, "a linear_ener of over 8 models");
  model->members = dpf_keep(file, count, sizeof *model->members);
  if (!model->members) return false;
  model->member_count = (int)count;
  for (int m = 0; m < count; m++) {
    model->members[m].type_count = model->type_count;
    model->members[m].type_names = model->type_names;
  }
  return true;
}

static bool make_layer(dpf_reading *file, int inputs, int outputs, dpf_activation_kind kind,
                       dpf_layer *layer) {
  *layer = (dpf_layer){.inputs = inputs,
                       .outputs = outputs,
                       .weights = dpf_keep(file, (size_t)inputs * outputs, sizeof(double)),
                       .bias = dpf_keep(file, outputs, sizeof(double)),
                       .activation.kind = kind};
  return layer->weights && layer->bias;
}

enum { IDLE_WIDTH = 4 };

static bool add_idle_part(dpf_reading *file, double rcut, int64_t sel, dpf_model *member) {
  const dpf_cutoff cutoff = {rcut, rcut / 2, rcut / 2, 0};
  dpf_descriptor *part = dpf_add_part(file, DPF_PAIR_TABLE, DPF_ANGULAR, cutoff, member);
  if (!part || !dpf_set_shared_sel(file, sel, member, part)) return false;
  const int pair_count = member->type_count * (member->type_count + 1);
  dpf_layer *layer = dpf_keep(file, 1, sizeof *layer);
  part->pairs = dpf_keep(file, pair_count, sizeof *part->pairs);
  part->embeddings = dpf_keep(file, 1, sizeof *part->embeddings);
  if (!layer || !part->pairs || !part->embeddings ||
      !make_layer(file, 1, IDLE_WIDTH, DPF_TANH, layer))
    return false;
  for (int p = 0; p < pair_count; p++) part->pairs[p] = (dpf_type_pair){.std = {1, 1, 1, 1}};
  for (int n = 0; n < IDLE_WIDTH; n++) layer->weights[n] = 1;
  part->embeddings->net = (dpf_net){1, layer};
  part->embedding_count = 1;
  part->width = part->axis = IDLE_WIDTH;
  part->divisor = (double)sel;
  return true;
}

/* The back ends know a table only as a short-range one. So this has nets that give a constant, and
 * a switch that lies past any cutoff and leaves the table its whole share. */
bool dpf_begin_pair_table(dpf_reading *file, double rcut, int64_t sel, dpf_model *member) {
  dpf_layer layers[2];
  member->short_range =
      (dpf_short_range){.biases = dpf_keep(file, member->type_count, sizeof(double)),
                        .softness = DPF_MAX_RCUT,
                        .sw_rmin = 2 * DPF_MAX_RCUT,
                        .sw_rmax = 3 * DPF_MAX_RCUT};
  return member->short_range.biases && add_idle_part(file, rcut, sel, member) &&
         make_layer(file, IDLE_WIDTH * IDLE_WIDTH, IDLE_WIDTH, DPF_TANH, &layers[0]) &&
         make_layer(file, IDLE_WIDTH, 1, DPF_LINEAR, &layers[1]) &&
         dpf_make_fittings(file, &(dpf_net){2, layers}, 1, NULL, 0, member);
}

static bool weigh(dpf_reading *file, double weight, dpf_model *member) {
  const dpf_short_range *table = &member->short_range;
  const size_t types = member->type_count;
  for (size_t t = 0; t < types; t++) {
    if (!dpf_scale_outputs(file, &member->fittings[t], weight)) return false;
    if (table->cubics) table->biases[t] *= weight;
  }
  for (size_t i = 0; table->cubics && i < 4 * types * types * table->row_count; i++)
    table->cubics[i] *= weight;
  return true;
}

static bool join_count(dpf_reading *file, int own, int *shared) {
  if (*shared == 0) *shared = own;
  return own == 0 || own == *shared ||
         DPF_CORRUPT(file, "the models of its linear_ener differ in numb_fparam or numb_aparam");
}

/* The model has a default only if all members that take fparam have that one. */
static bool join_inputs(dpf_reading *file, const dpf_model *member, dpf_model *model) {
  if (member->message_passing ? member->message_passing->takes_charge_spin
                              : member->dpa4c && member->dpa4c->charge_vectors)
    return DPF_UNSUPPORTED(file, "add_chg_spin_ebd within a linear_ener");
  if (model->fparam_count == 0) model->default_fparam = member->default_fparam;
  if (!join_count(file, member->fparam_count, &model->fparam_count) ||
      !join_count(file, member->aparam_count, &model->aparam_count))
    return false;
  for (int f = 0; model->default_fparam && f < member->fparam_count; f++)
    if (!member->default_fparam || member->default_fparam[f] != model->default_fparam[f])
      model->default_fparam = NULL;
  model->float32 |= member->float32;
  return true;
}

bool dpf_end_members(dpf_reading *file, const double *weights, dpf_model *model) {
  int info_count = 0;
  for (int m = 0; m < model->member_count; m++) {
    dpf_model *member = &model->members[m];
    if (!weigh(file, weights[m], member) || !join_inputs(file, member, model)) return false;
    info_count += member->message_passing ? member->message_passing->edge_set_count
                                          : member->part_count + (member->dpa4c != NULL);
  }
  return info_count <= DPF_MAX_PARTS ||
         DPF_UNSUPPORTED(file, "a linear_ener of over 8 descriptors");
}
