/* The last step of reading any format: checks what model.h guarantees to the back ends. The sizes
 * of arrays are the reader's to get right. */
#include "model/net.h"
#include "readers/common/reading.h"

static bool check_net(dpf_reading *file, const dpf_net *net, const char *role) {
  for (int l = 0; l < net->layer_count; l++) {
    const dpf_layer *layer = &net->layers[l];
    if (l > 0 && layer->inputs != layer[-1].outputs)
      return DPF_CORRUPT(file, "a layer of %s does not fit the one before it", role);
    if (layer->residual && layer->outputs != layer->inputs && layer->outputs != 2 * layer->inputs)
      return DPF_CORRUPT(file, "a residual layer of %s does not fit its input", role);
  }
  return true;
}

static bool check_embedding(dpf_reading *file, const dpf_descriptor *part, int index) {
  if (index < 0 || index >= part->embedding_count)
    return DPF_CORRUPT(file, "an embedding is missing");
  const dpf_embedding *embedding = &part->embeddings[index];
  if (embedding->table.coefficients)
    return embedding->table.width == part->width ||
           DPF_CORRUPT(file, "its embeddings differ in width");
  const dpf_net *net = &embedding->net;
  if (net->layer_count < 1) return DPF_CORRUPT(file, "an embedding is missing");
  const int extra = net->layers[0].inputs - 1, size = part->type_vector_size;
  if (extra != 0 && extra != size && extra != 2 * size)
    return DPF_CORRUPT(file, "an embedding net has %d inputs", extra + 1);
  if (dpf_last_layer(net)->outputs != part->width)
    return DPF_CORRUPT(file, "its embeddings differ in width");
  return check_net(file, net, "an embedding net");
}

static bool check_pairs(dpf_reading *file, const dpf_model *model, const dpf_descriptor *part) {
  for (int p = 0; p < model->type_count * (model->type_count + 1); p++)
    if (part->pairs[p].embedding != DPF_NO_EMBEDDING &&
        !check_embedding(file, part, part->pairs[p].embedding))
      return false;
  if (part->form == DPF_ANGULAR && (part->axis < 1 || part->axis > part->width))
    return DPF_CORRUPT(file, "axis_neuron is %d", part->axis);
  return (part->divisor > 0 && isfinite(part->divisor)) ||
         DPF_CORRUPT(file, "a descriptor is divided by %g", part->divisor);
}

static bool check_triplets(dpf_reading *file, const dpf_model *model, const dpf_descriptor *part) {
  if (part->shares_slots || part->gates || part->type_vectors)
    return DPF_UNSUPPORTED(file, "se_e3 with a type embedding");
  for (int a = 0; a < model->type_count; a++)
    for (int b = 0; b < model->type_count; b++) {
      const double *avg = dpf_pair_of(model, part, a, b)->avg;
      if (avg[1] != 0 || avg[2] != 0 || avg[3] != 0)
        return DPF_UNSUPPORTED(file, "se_e3 with a mean direction that is not zero");
      if (a <= b && !check_embedding(file, part, a * model->type_count + b)) return false;
    }
  return true;
}

static bool is_linear(const dpf_layer *layer, int inputs, int64_t outputs) {
  return layer->inputs == inputs && layer->outputs == outputs && !layer->residual && !layer->idt &&
         layer->activation.kind == DPF_LINEAR;
}

static bool check_attention(dpf_reading *file, const dpf_descriptor *part) {
  const dpf_attention *attention = &part->attention;
  if (attention->layer_count == 0) return true;
  if (part->form != DPF_ANGULAR || !part->shares_slots)
    return DPF_UNSUPPORTED(file, "attention outside se_atten");
  for (int l = 0; l < attention->layer_count; l++)
    if (!is_linear(&attention->layers[l].project, part->width, 3 * (int64_t)attention->hidden) ||
        !is_linear(&attention->layers[l].output, attention->hidden, part->width))
      return DPF_CORRUPT(file, "an attention layer does not fit its descriptor");
  return (isfinite(attention->scale) && attention->length_floor > 0 &&
          attention->variance_floor >= 0) ||
         DPF_CORRUPT(file, "a scale or an epsilon of the attention layers is out of range");
}

static bool check_part(dpf_reading *file, const dpf_model *model, const dpf_descriptor *part) {
  if (part->width < 1) return DPF_UNSUPPORTED(file, "a descriptor that excludes every pair");
  return (part->form == DPF_TRIPLETS ? check_triplets(file, model, part)
                                     : check_pairs(file, model, part)) &&
         check_attention(file, part);
}

static bool are_alike(const dpf_layer *a, const dpf_layer *b) {
  return a->outputs == b->outputs && a->residual == b->residual && !a->idt == !b->idt &&
         a->activation.kind == b->activation.kind &&
         a->activation.threshold == b->activation.threshold &&
         a->activation.steepness == b->activation.steepness &&
         a->activation.height == b->activation.height &&
         a->activation.cubic_error == b->activation.cubic_error;
}

static int64_t output_count(const dpf_model *model) {
  int64_t rows = 0;
  for (int p = 0; p < model->part_count; p++) rows += model->parts[p].width;
  return !model->tensor.form ? 1 : model->tensor.form == DPF_FULL_POLAR ? rows * rows : rows;
}

static bool check_tensor(dpf_reading *file, const dpf_model *model) {
  bool is_angular = model->part_count > 0 && !model->short_range.cubics;
  for (int p = 0; p < model->part_count; p++) is_angular &= model->parts[p].form == DPF_ANGULAR;
  return !model->tensor.form || is_angular ||
         DPF_UNSUPPORTED(file, "a tensor on a descriptor other than se_e2_a or DPA-1");
}

static bool check_fitting(dpf_reading *file, const dpf_model *model, const dpf_net *net) {
  if (net->layer_count < 2) return DPF_UNSUPPORTED(file, "a fitting net with no hidden layer");
  const int entries = model->message_passing ? model->message_passing->entry_count
                                             : dpf_first_entry(model, model->part_count);
  if (net->layers[0].inputs != entries + model->fparam_count + model->aparam_count)
    return DPF_CORRUPT(file, "a fitting net does not fit its descriptor, fparam and aparam");
  const dpf_layer *last = dpf_last_layer(net);
  if (last->outputs != output_count(model))
    return DPF_CORRUPT(file, "a fitting net has %s outputs",
                       model->tensor.form ? "the wrong number of" : "several");
  if (!is_linear(last, last->inputs, last->outputs))
    return DPF_UNSUPPORTED(file, "a fitting net whose last layer is not linear");
  for (int l = 0; l < net->layer_count; l++) {
    const dpf_layer *layer = &net->layers[l];
    if (layer->residual && !model->message_passing && (l == 0 || layer->outputs != layer->inputs))
      return DPF_UNSUPPORTED(file, "a first or a widening fitting layer that is residual");
    if (net->layer_count != model->fittings->layer_count ||
        !are_alike(layer, &model->fittings->layers[l]))
      return DPF_UNSUPPORTED(file, "fitting nets whose shapes differ between types");
  }
  return check_net(file, net, "a fitting net");
}

static bool check_short_range(dpf_reading *file, const dpf_model *model) {
  const dpf_short_range *table = &model->short_range;
  if (!table->cubics) return true;
  if (table->part < 0 || table->part >= model->part_count || table->row_count < 1 ||
      !isfinite(table->start) || !(table->step > 0 && isfinite(1 / table->step)))
    return DPF_CORRUPT(file, "the short-range table starts at %g in %d steps of %g", table->start,
                       table->row_count, table->step);
  return (table->softness > 0 && isfinite(table->softness) && table->sw_rmin < table->sw_rmax &&
          isfinite(table->sw_rmax - table->sw_rmin)) ||
         DPF_CORRUPT(file, "smin_alpha is %g, sw_rmin is %g and sw_rmax is %g", table->softness,
                     table->sw_rmin, table->sw_rmax);
}

dpf_status dpf_check_model(dpf_model *model, dpf_error *error) {
  dpf_reading file = dpf_begin_reading(0, model, error);
  bool ok = model->part_count > 0 || model->message_passing || model->dpa4c ||
            DPF_CORRUPT(&file, "it has no descriptor");
  ok = ok && check_tensor(&file, model);
  for (int p = 0; ok && p < model->part_count; p++) ok = check_part(&file, model, &model->parts[p]);
  for (int t = 0; ok && t < model->type_count; t++)
    ok = check_fitting(&file, model, &model->fittings[t]);
  if (ok && model->message_passing && model->message_passing->charge_spin_in_fparam &&
      model->fparam_count < 2)
    ok = DPF_CORRUPT(&file, "add_chg_spin_ebd has neither default_chg_spin nor two of fparam");
  if (ok) (void)check_short_range(&file, model);
  return file.status;
}
