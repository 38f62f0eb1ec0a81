/* Reads DPA-2 from PyTorch's files. */
#include "graph/models/dpa2.h"

#include <string.h>

#include "graph/ops.h"
#include "model/net.h"
#include "readers/pytorch/modules/message_passing.h"

#define REPINIT "repinit|repinit_variable"
#define THREE_BODY "repinit_three_body|repinit_three_body_variable"
#define REPFORMERS "repformers|repformers_variable"

typedef struct {
  dpf_pytorch *pytorch;
  const dpf_view *view;
  const dpf_py *module, *repinit_settings, *repformer_settings;
  dpf_message_passing *descriptor;
  dpf_dpa2 *model;
  int g1_dim, g2_dim, hidden;
} reader;

static bool check_options(const reader *self) {
  static const char *const needed[] = {"update_g1_has_conv", "update_g1_has_grrg",
                                       "update_g1_has_drrd", "g1_out_conv", "g1_out_mlp"};
  const dpf_view *view = self->view;
  if (!dpf_check_class(view, self->module, DPF_CLASS_DPA2) ||
      !dpf_check_class(view, self->repinit_settings, DPF_CLASS_REPINIT_SETTINGS) ||
      !dpf_check_class(view, self->repformer_settings, DPF_CLASS_REPFORMERS))
    return false;
  for (size_t n = 0; n < sizeof needed / sizeof *needed; n++)
    if (!dpf_is_set(dpf_field(view, self->repformer_settings, needed[n])))
      return DPF_REFUSE(view->file, DPF_ERROR_UNSUPPORTED,
                        "the model is a DPA-2 without %s, which is not supported", needed[n]);
  return dpf_is_set(dpf_field(view, self->module, "smooth")) ||
         DPF_UNSUPPORTED(view->file, "a DPA-2 that is not smooth");
}

/* ---- The first g1 ---- */

static bool read_net(const reader *self, const dpf_py *block, const char *path, int inputs,
                     dpf_net *net) {
  const dpf_py *nets = dpf_list_nets(self->pytorch, dpf_field(self->view, block, path), 1);
  return nets &&
         dpf_read_dense_net(self->pytorch, dpf_member(nets, 0), DPF_CLASS_EMBEDDING_NET, net) &&
         (net->layers->inputs == inputs ||
          DPF_CORRUPT(self->view->file, "an embedding net has %d inputs", net->layers->inputs));
}

/* `vector_count` type vectors join each number. */
static bool read_embedding(const reader *self, const dpf_py *block, int vector_count,
                           dpf_typed_embedding *embedding) {
  const dpf_view *view = self->view;
  if (!self->pytorch->ignores_tables && (dpf_is_set(dpf_field(view, block, "compress")) ||
                                         dpf_is_set(dpf_field(view, block, "geo_compress"))))
    return DPF_REFUSE(view->file, DPF_ERROR_UNSUPPORTED,
                      "the model is a compressed DPA-2, which is not supported; give the file that "
                      "it was compressed from");
  const char *mode = dpf_field(view, self->repinit_settings, "tebd_input_mode")->text;
  const int type_inputs = vector_count * self->model->tebd_dim;
  if (strcmp(mode, "concat") == 0)
    return read_net(self, block, "filter_layers|embeddings", 1 + type_inputs, &embedding->net);
  if (strcmp(mode, "strip") != 0)
    return DPF_REFUSE(view->file, DPF_ERROR_UNSUPPORTED,
                      "the model uses the tebd_input_mode '%.40s', which is not supported", mode);
  return read_net(self, block, "filter_layers|embeddings", 1, &embedding->net) &&
         read_net(self, block, "filter_layers_strip|embeddings_strip", type_inputs,
                  &embedding->gate) &&
         (dpf_last_layer(&embedding->gate)->outputs == dpf_last_layer(&embedding->net)->outputs ||
          DPF_CORRUPT(view->file, "the net for its type vectors does not fit its descriptor"));
}

/* A block that does not mask its empty slots needs the R that it reads of them to be 0. */
static bool check_empty_slots(const reader *self, const dpf_edge_set *set, int first_column) {
  for (int v = 0; v < 4 * self->pytorch->model->type_count; v++)
    if (v % 4 >= first_column && set->avg[v] != 0)
      return DPF_UNSUPPORTED(self->view->file, "a repinit with set_davg_zero off");
  return true;
}

static bool read_repinit(const reader *self) {
  static const dpf_edge_set_paths paths = {"repinit", "repinit.rcut|repinit_args.rcut",
                                           "repinit.rcut_smth|repinit_args.rcut_smth",
                                           "repinit.nnei|repinit_args.nsel", REPINIT};
  const dpf_view *view = self->view;
  const dpf_py *block = dpf_field(view, self->module, REPINIT);
  dpf_dpa2 *model = self->model;
  bool one_side;
  if (!dpf_check_class(view, block, DPF_CLASS_REPINIT) ||
      !dpf_get_flag(view, self->repinit_settings, "type_one_side", &one_side))
    return false;
  if (dpf_is_set(dpf_field(view, block, "attn_layer")))
    return DPF_UNSUPPORTED(view->file, "a repinit with attention");
  const dpf_edge_set *set =
      dpf_read_edge_set(self->pytorch, self->module, &paths, self->descriptor);
  if (!set) return false;
  model->repinit.divisor = set->sel;
  return check_empty_slots(self, set, 0) &&
         read_embedding(self, block, one_side ? 1 : 2, &model->repinit) &&
         dpf_get_axis(view, self->repinit_settings, dpf_last_layer(&model->repinit.net)->outputs,
                      &model->repinit_axis);
}

static bool are_alike(const dpf_edge_set *a, const dpf_edge_set *b, int type_count) {
  bool alike = a->cutoff.radius == b->cutoff.radius && a->cutoff.start == b->cutoff.start &&
               a->sel == b->sel;
  for (int v = 0; v < 4 * type_count; v++)
    alike &= a->avg[v] == b->avg[v] && a->std[v] == b->std[v];
  return alike;
}

/* After the repformers, whose edges it usually shares. */
static bool read_three_body(const reader *self) {
  static const dpf_edge_set_paths paths = {
      "three_body", "repinit_three_body.rcut|repinit_args.three_body_rcut",
      "repinit_three_body.rcut_smth|repinit_args.three_body_rcut_smth",
      "repinit_three_body.nnei|repinit_args.three_body_sel", THREE_BODY};
  const dpf_view *view = self->view;
  const dpf_py *block = dpf_field(view, self->module, THREE_BODY);
  dpf_message_passing *descriptor = self->descriptor;
  dpf_typed_embedding *embedding = &self->model->three_body;
  if (!dpf_is_set(dpf_field(view, self->module, "use_three_body|repinit_args.use_three_body")))
    return !dpf_is_set(block) ||
           DPF_CORRUPT(view->file, "it has a three-body block, and use_three_body is off");
  if (!dpf_check_class(view, block, DPF_CLASS_THREE_BODY_BLOCK)) return false;
  dpf_edge_set *set = dpf_read_edge_set(self->pytorch, self->module, &paths, descriptor);
  if (!set) return false;
  if (are_alike(set, set - 1, self->pytorch->model->type_count)) {
    descriptor->edge_set_count--;
    set[-1].kind = "repformer and three_body";
  }
  embedding->edge_set = descriptor->edge_set_count - 1;
  embedding->divisor = (double)set->sel * set->sel;
  return check_empty_slots(self, set, 1) && read_embedding(self, block, 2, embedding);
}

static bool read_identity(const reader *self, dpf_layer *layer) {
  const size_t width = self->g1_dim;
  *layer = (dpf_layer){.inputs = self->g1_dim,
                       .outputs = self->g1_dim,
                       .weights = dpf_keep(self->view->file, width * width, sizeof(double))};
  for (size_t n = 0; layer->weights && n < width; n++) layer->weights[n * width + n] = 1;
  return layer->weights &&
         dpf_check_class(self->view, dpf_field(self->view, self->module, "g1_shape_tranform"),
                         DPF_CLASS_IDENTITY);
}

static bool read_transforms(const reader *self) {
  dpf_dpa2 *model = self->model;
  const int64_t entries =
      (int64_t)model->repinit_axis * dpf_last_layer(&model->repinit.net)->outputs +
      (model->three_body.net.layers ? dpf_last_layer(&model->three_body.net)->outputs : 0);
  const bool ok = entries == self->g1_dim
                      ? read_identity(self, &model->g1_transform)
                      : dpf_read_linear(self->pytorch, self->module, "g1_shape_tranform", entries,
                                        self->g1_dim, DPF_WITHOUT_BIAS, &model->g1_transform);
  return ok && (!dpf_is_set(dpf_field(self->view, self->module, "add_tebd_to_repinit_out")) ||
                dpf_read_linear(self->pytorch, self->module, "tebd_transform", model->tebd_dim,
                                self->g1_dim, DPF_WITHOUT_BIAS, &model->tebd_transform));
}

/* ---- Repformers ---- */

static bool read_attention(const reader *self, const dpf_py *module, dpf_repformer_layer *layer) {
  const dpf_view *view = self->view;
  dpf_pytorch *pytorch = self->pytorch;
  dpf_dpa2 *model = self->model;
  const dpf_py *map = dpf_field(view, module, "attn2g_map");
  const dpf_py *heads = dpf_field(view, module, "attn2_mh_apply");
  const dpf_py *norm = dpf_field(view, module, "attn2_lm");
  const int64_t g2 = self->g2_dim, values = g2 * model->heads;
  double floor;
  if (!dpf_check_class(view, map, DPF_CLASS_ATTENTION_MAP) ||
      !dpf_check_class(view, heads, DPF_CLASS_ATTENTION_HEADS) ||
      !dpf_check_class(view, norm, DPF_CLASS_LAYER_NORM) ||
      !dpf_get_number(view, norm, "eps", &floor))
    return false;
  if (floor < 0) return DPF_CORRUPT(view->file, "ln_eps is %g", floor);
  if (dpf_field(view, map, "attnw_shift")->number != DPF_LOGIT_SHIFT)
    return DPF_UNSUPPORTED(view->file, "an attnw_shift other than 20");
  if (layer > model->layers && floor != model->variance_floor)
    return DPF_UNSUPPORTED(view->file, "attention layers whose settings differ");
  model->variance_floor = floor;
  layer->norm_scale = dpf_get_array(view, norm, "matrix|w", g2);
  layer->norm_shift = dpf_get_array(view, norm, "bias|b", g2);
  return layer->norm_scale && layer->norm_shift &&
         dpf_read_linear(pytorch, map, "mapqk", g2, 2 * (int64_t)self->hidden * model->heads,
                         DPF_WITHOUT_BIAS, &layer->map_qk) &&
         dpf_read_linear(pytorch, heads, "mapv", g2, values, DPF_WITHOUT_BIAS, &layer->map_v) &&
         dpf_read_linear(pytorch, heads, "head_map", values, g2, DPF_WITH_BIAS, &layer->head_map);
}

static bool read_layer(const reader *self, const dpf_py *module, dpf_repformer_layer *layer) {
  dpf_pytorch *pytorch = self->pytorch;
  const dpf_dpa2 *model = self->model;
  const int g1 = self->g1_dim, g2 = self->g2_dim;
  const bool attends = model->heads > 0;
  if (!dpf_check_class(self->view, module, DPF_CLASS_REPFORMER_LAYER) ||
      !dpf_read_linear(pytorch, module, "g1_self_mlp", g1, g1, DPF_WITH_BIAS, &layer->g1_self) ||
      !dpf_read_linear(pytorch, module, "proj_g1g2", g2, g1, DPF_WITHOUT_BIAS, &layer->proj_g1g2) ||
      !dpf_read_linear(pytorch, module, "linear1", (int64_t)model->axis * (g1 + g2), g1,
                       DPF_WITH_BIAS, &layer->linear_1) ||
      !dpf_read_residuals(self->view, module, "g1_residual", 3, g1, layer->g1_residuals))
    return false;
  if (layer == &model->layers[model->layer_count - 1]) return true;
  return dpf_read_linear(pytorch, module, "linear2", g2, g2, DPF_WITH_BIAS, &layer->linear_2) &&
         dpf_read_residuals(self->view, module, "g2_residual", 1 + attends, g2,
                            layer->g2_residuals) &&
         (!attends || read_attention(self, module, layer));
}

static bool read_repformer_settings(reader *self) {
  const dpf_view *view = self->view;
  const dpf_py *settings = self->repformer_settings;
  dpf_dpa2 *model = self->model;
  if (!dpf_name_activation(view->file, dpf_field(view, settings, "activation_function")->text,
                           &model->activation) ||
      !dpf_get_width(view, settings, "g1_dim", &self->g1_dim) ||
      !dpf_get_width(view, settings, "g2_dim", &self->g2_dim) ||
      !dpf_get_axis(view, settings, self->g1_dim < self->g2_dim ? self->g1_dim : self->g2_dim,
                    &model->axis))
    return false;
  if (!dpf_is_set(dpf_field(view, settings, "update_g2_has_attn"))) return true;
  if (self->g2_dim > DPF_ATTENTION_MOST_WIDTH)
    return DPF_UNSUPPORTED(view->file, "update_g2_has_attn with a g2_dim above 64");
  return dpf_get_width(view, settings, "attn2_nhead", &model->heads) &&
         dpf_get_width(view, settings, "attn2_hidden", &self->hidden) &&
         dpf_get_flag(view, settings, "attn2_has_gate", &model->attention_has_gate);
}

static bool read_repformers(reader *self) {
  static const dpf_edge_set_paths paths = {"repformer", "repformers.rcut|repformer_args.rcut",
                                           "repformers.rcut_smth|repformer_args.rcut_smth",
                                           "repformers.nnei|repformer_args.nsel", REPFORMERS};
  const dpf_view *view = self->view;
  const dpf_py *block = dpf_field(view, self->module, REPFORMERS);
  const dpf_py *layers = dpf_field(view, block, "layers|repformer_layers");
  dpf_dpa2 *model = self->model;
  bool by_root;
  if (!dpf_check_class(view, block, DPF_CLASS_REPFORMERS) || !read_repformer_settings(self) ||
      !dpf_get_flag(view, self->repformer_settings, "use_sqrt_nnei", &by_root) ||
      !dpf_count_layers(view, self->repformer_settings, layers, &model->layer_count))
    return false;
  model->edge_set = self->descriptor->edge_set_count;
  const dpf_edge_set *set =
      dpf_read_edge_set(self->pytorch, self->module, &paths, self->descriptor);
  model->layers = dpf_keep(view->file, (size_t)model->layer_count, sizeof *model->layers);
  if (!set || !model->layers) return false;
  model->convolution_divisor = set->sel;
  model->symmetrize_divisor = by_root ? set->sel : (double)set->sel * set->sel;
  for (int l = 0; l < model->layer_count; l++)
    if (!read_layer(self, dpf_member(layers, l), &model->layers[l])) return false;
  return dpf_read_linear(self->pytorch, block, "g2_embd", 1, self->g2_dim, DPF_WITH_BIAS,
                         &model->g2_embedding);
}

/* All neighbors count, and sel is left only in the divisors. Past sel, the attention of that code
 * takes terms out of its softmax by a rule of its own. */
static bool drop_slots(const reader *self) {
  if (self->model->three_body.net.layers)
    return DPF_UNSUPPORTED(self->view->file, "a neighbor graph with use_three_body");
  if (self->model->heads > 0 && self->model->layer_count > 1)
    return DPF_REFUSE(self->view->file, DPF_ERROR_UNSUPPORTED,
                      "the model uses update_g2_has_attn on a neighbor graph, as `dp --pt-expt` "
                      "runs a DPA-2 without use_three_body, which is not supported");
  for (int s = 0; s < self->descriptor->edge_set_count; s++) {
    dpf_edge_set *set = &self->descriptor->edge_sets[s];
    set->sel = DPF_MAX_SLOTS;
    for (int t = 0; t < self->pytorch->model->type_count; t++) set->sel_by_type[t] = set->sel;
  }
  return true;
}

bool dpf_read_dpa2(dpf_pytorch *pytorch, const dpf_py *module, const bool *absent_pairs) {
  const dpf_view *view = &pytorch->view;
  reader self = {.pytorch = pytorch,
                 .view = view,
                 .module = module,
                 .repinit_settings = dpf_field(view, module, "repinit|repinit_args"),
                 .repformer_settings = dpf_field(view, module, "repformers|repformer_args")};
  dpf_type_vectors vectors;
  bool gives_type_vector;
  if (!check_options(&self) ||
      !dpf_get_flag(view, module, "concat_output_tebd", &gives_type_vector) ||
      !dpf_read_type_vectors(pytorch, dpf_field(view, module, "type_embedding"),
                             pytorch->model->type_count, &vectors))
    return false;
  self.descriptor = dpf_begin_message_passing(
      pytorch, module, "repformers.emask.type_mask|exclude_types", absent_pairs);
  self.model = dpf_keep(view->file, 1, sizeof *self.model);
  if (!self.descriptor || !self.model) return false;
  *self.model = (dpf_dpa2){.tebd_dim = vectors.size, .type_vectors = vectors.values};
  if (!read_repinit(&self) || !read_repformers(&self) || !read_three_body(&self) ||
      !read_transforms(&self))
    return false;
  self.descriptor->kind = "dpa2";
  self.descriptor->forward = dpf_dpa2_forward;
  self.descriptor->weights = self.model;
  pytorch->input_count = self.descriptor->entry_count = self.g1_dim;
  if (gives_type_vector) dpf_give_type_vectors(pytorch, &vectors);
  return !pytorch->on_graph || drop_slots(&self);
}
