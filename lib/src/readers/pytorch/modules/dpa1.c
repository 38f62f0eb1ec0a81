/* Reads what DPA-1 adds to a descriptor: type vectors, gates and attention. */
#include <stdlib.h>
#include <string.h>

#include "model/net.h"
#include "readers/pytorch/modules/pytorch.h"

/* The net takes the neighbor's type vector, or that and then the center's. */
static bool read_gates(dpf_pytorch *self, const dpf_py *block, const dpf_type_vectors *vectors,
                       bool one_side, dpf_descriptor *part) {
  dpf_reading *file = self->view.file;
  const dpf_py *nets =
      dpf_list_nets(self, dpf_field(&self->view, block, "filter_layers_strip|embeddings_strip"), 1);
  dpf_net net;
  if (!nets || !dpf_read_dense_net(self, dpf_member(nets, 0), DPF_CLASS_EMBEDDING_NET, &net))
    return false;
  const int row = self->model->type_count + 1, count = self->model->type_count * row;
  const size_t size = vectors->size, input_size = (one_side ? 1 : 2) * size;
  if ((size_t)net.layers[0].inputs != input_size || dpf_last_layer(&net)->outputs != part->width)
    return DPF_CORRUPT(file, "the net for its type vectors does not fit its descriptor");
  double *inputs = dpf_allocate(file, count * input_size, sizeof *inputs);
  if (!inputs) return false;
  for (int p = 0; p < count; p++) {
    double *input = inputs + p * input_size;
    memcpy(input, vectors->values + p % row * size, size * sizeof *input);
    if (!one_side) memcpy(input + size, vectors->values + p / row * size, size * sizeof *input);
  }
  part->gates = dpf_apply_type_net(file, &net, inputs, count, 0);
  free(inputs);
  return part->gates != NULL;
}

static bool read_scale(const dpf_view *view, const dpf_py *gated, int hidden, double *scale) {
  if (dpf_field(view, gated, "temperature")->kind != DPF_PY_NONE)
    return dpf_get_number(view, gated, "temperature", scale);
  double factor;
  if (!dpf_get_number(view, gated, "scaling_factor", &factor)) return false;
  *scale = 1 / sqrt(hidden * factor);
  return true;
}

/* Fills `settings` from this round alone. */
static bool read_round(dpf_pytorch *self, const dpf_py *round, const dpf_descriptor *part,
                       dpf_attention_layer *layer, dpf_attention *settings) {
  const dpf_view *view = &self->view;
  if (!dpf_check_class(view, round, DPF_CLASS_ATTENTION_ROUND)) return false;
  const dpf_py *gated = dpf_field(view, round, "attention_layer");
  const dpf_py *norm = dpf_field(view, round, "attn_layer_norm");
  bool smooth;
  int heads;
  if (!dpf_check_class(view, gated, DPF_CLASS_GATED_ATTENTION) ||
      !dpf_check_class(view, norm, DPF_CLASS_LAYER_NORM) ||
      !dpf_read_dense_layer(self, dpf_field(view, gated, "in_proj"), &layer->project) ||
      !dpf_read_dense_layer(self, dpf_field(view, gated, "out_proj"), &layer->output) ||
      !dpf_get_count(view, gated, "num_heads", &heads) ||
      !dpf_get_flag(view, gated, "smooth", &smooth) ||
      !dpf_get_flag(view, gated, "normalize", &settings->normalise) ||
      !dpf_get_flag(view, gated, "dotr", &settings->by_angle) ||
      !dpf_get_number(view, norm, "eps", &settings->variance_floor) ||
      !read_scale(view, gated, layer->output.inputs, &settings->scale))
    return false;
  if (heads != 1) return DPF_UNSUPPORTED(view->file, "attention with several heads");
  if (smooth != (part->smoothing.kind == DPF_BY_SWITCH))
    return DPF_UNSUPPORTED(view->file, "attention that is not smoothed as its descriptor is");
  settings->hidden = layer->output.inputs;
  settings->softmax_slots = smooth ? part->slot_count : 0;
  layer->norm_scale = dpf_get_array(view, norm, "matrix|w", part->width);
  layer->norm_shift = dpf_get_array(view, norm, "bias|b", part->width);
  return view->file->status == DPF_OK;
}

static bool read_attention(dpf_pytorch *self, const dpf_py *module, dpf_descriptor *part) {
  dpf_reading *file = self->view.file;
  if (!dpf_check_class(&self->view, module, DPF_CLASS_ATTENTION)) return false;
  const dpf_py *rounds = dpf_field(&self->view, module, "attention_layers");
  const int64_t count = dpf_member_count(rounds);
  int stated_count;
  if (!dpf_get_count(&self->view, module, "layer_num", &stated_count)) return false;
  if (count != stated_count) return DPF_CORRUPT(file, "an attention layer is missing");
  if (count > DPF_MAX_LAYERS) return DPF_UNSUPPORTED(file, "over 32 attention layers");
  if (count == 0) return true;
  dpf_attention_layer *layers = dpf_keep(file, (size_t)count, sizeof *layers);
  if (!layers) return false;
  for (int l = 0; l < count; l++) {
    const dpf_attention *before = &part->attention;
    dpf_attention next = {.layer_count = (int)count, .layers = layers, .length_floor = 1e-12};
    if (!read_round(self, dpf_member(rounds, l), part, &layers[l], &next)) return false;
    if (l > 0 && (next.normalise != before->normalise || next.by_angle != before->by_angle ||
                  next.scale != before->scale || next.variance_floor != before->variance_floor))
      return DPF_UNSUPPORTED(file, "attention layers whose settings differ");
    part->attention = next;
  }
  return true;
}

typedef struct {
  bool strip, smooth, one_side, gives_type_vector;
} options;

static bool read_options(const dpf_view *view, const dpf_py *module, const dpf_py *block,
                         options *chosen) {
  if (dpf_field(view, block, "lmax")->number > 1)
    return DPF_UNSUPPORTED(view->file, "an lmax above 1");
  /* A .pt2 does not state what se_atten_v2 fixes. */
  const bool fixed = view->format == DPF_PT2 && dpf_is_of_class(view, module, DPF_CLASS_DPA1_V2);
  const char *mode = fixed ? "strip" : dpf_field(view, block, "tebd_input_mode")->text;
  if (!dpf_is_one_of(mode, "concat strip"))
    return DPF_REFUSE(view->file, DPF_ERROR_UNSUPPORTED,
                      "the model uses the tebd_input_mode '%.40s', which is not supported", mode);
  *chosen = (options){.strip = strcmp(mode, "strip") == 0, .smooth = true};
  return (fixed || dpf_get_flag(view, block, "smooth|smooth_type_embedding", &chosen->smooth)) &&
         dpf_get_flag(view, block, "type_one_side", &chosen->one_side) &&
         dpf_get_flag(view, module, "concat_output_tebd", &chosen->gives_type_vector);
}

static bool check_semantics(dpf_pytorch *self, const dpf_py *block, const options *chosen,
                            const dpf_descriptor *part) {
  dpf_reading *file = self->view.file;
  const bool attends = part->attention.layer_count > 0;
  if (part->embeddings->table.coefficients && (attends || !chosen->strip))
    return DPF_CORRUPT(file, "it has a compressed table for a descriptor that cannot use one");
  if (self->on_graph) return true;
  /* That code lets empty slots into the softmax. */
  if (attends && !chosen->smooth && self->view.format == DPF_PT2 && !self->ignores_tables &&
      dpf_is_set(dpf_field(&self->view, block, "compress")))
    return DPF_UNSUPPORTED(file, "compression with attention that is not smooth");
  return (chosen->strip && chosen->smooth) || self->model->type_count == 1 ||
         !dpf_counts_empty_slots(self->model, part) ||
         DPF_REFUSE(file, DPF_ERROR_UNSUPPORTED,
                    "the model is not supported: it is an se_atten with set_davg_zero off, whose "
                    "empty slots take the type of whichever atom comes first, so its forces depend "
                    "on the order of the atoms");
}

bool dpf_read_dpa1(dpf_pytorch *self, const dpf_py *module, const dpf_py *block,
                   dpf_descriptor *part) {
  const dpf_view *view = &self->view;
  options chosen;
  dpf_type_vectors vectors;
  if (!read_options(view, module, block, &chosen) ||
      !dpf_read_type_vectors(self, dpf_field(view, module, "type_embedding"),
                             self->model->type_count, &vectors))
    return false;
  /* An empty slot takes the type of the first atom. That either is type 0 or does not matter. */
  memcpy(vectors.values + (size_t)self->model->type_count * vectors.size, vectors.values,
         vectors.size * sizeof(double));
  part->smoothing.kind = chosen.smooth ? DPF_BY_SWITCH : DPF_ABRUPT;
  if (!chosen.strip) {
    part->type_vector_size = vectors.size;
    part->type_vectors = vectors.values;
  }
  if (chosen.gives_type_vector) dpf_give_type_vectors(self, &vectors);
  return (!chosen.strip || read_gates(self, block, &vectors, chosen.one_side, part)) &&
         read_attention(self, dpf_field(view, block, "dpa1_attention|attention_layers"), part) &&
         check_semantics(self, block, &chosen, part);
}
