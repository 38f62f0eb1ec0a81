/* Reads DPA-4 (DescrptSeZM) from a checkpoint. */
#include <stdio.h>

#include "readers/pytorch/modules/dpa4_reading.h"
#include "readers/pytorch/modules/message_passing.h"

typedef dpf_dpa4_reader reader;

static const char known_settings[] =
    "sel rcut env_exp channels basis_type n_radial radial_mlp edge_norm use_env_seed random_gamma "
    "lmax mmax kmax n_blocks mixing_layers so2_layers radial_so2_mode radial_so2_rank n_focus "
    "focus_dim n_atten_head ffn_neurons grid_mlp grid_branch ffn_blocks sandwich_norm "
    "s2_activation ffn_so3_grid message_node_so3 so3_readout readout_layers lebedev_quadrature "
    "glu_activation use_amp exclude_types eps add_chg_spin_ebd default_chg_spin";
static const char unset_settings[] =
    "edge_cartesian node_cartesian l_schedule m_schedule extra_node_l so2_norm so2_attn_res "
    "atten_f_mix atten_v_proj atten_o_proj mlp_bias layer_scale full_attn_res block_attn_res "
    "node_wise_s2 node_wise_so3 message_node_s2 use_spin inner_clamp_r_inner inner_clamp_r_outer";

/* Entries of the settings that are lists. */
enum { MESSAGE_NODE_GRID = 1, FFN_GRID };
enum { BEFORE_CONVOLUTION, AFTER_CONVOLUTION, BEFORE_FFN, AFTER_FFN };

static int count_of(const reader *self, const char *key, int usual) {
  return dpf_count_setting(self, key, 0, usual);
}

static int count_within(const reader *self, const char *key, int usual, int least, int most) {
  const int count = count_of(self, key, usual);
  return dpf_require(self, key, count >= least && count <= most) ? count : least;
}

static const dpf_py *member_of(const reader *self, const dpf_py *module, const char *path,
                               int index) {
  return dpf_member(dpf_field(self->view, module, path), index);
}

static void *keep(const reader *self, int count, size_t size) {
  return dpf_keep(self->view->file, count, size);
}

static int at_least(int count, int least) { return count > least ? count : least; }
static int at_most(int count, int most) { return count < most ? count : most; }

static bool has_edge_norms(const reader *self) { return count_of(self, "edge_norm", 1); }

static bool read_sizes(const reader *self) {
  enum { MOST_WIDTH = 1024 };
  dpf_dpa4 *model = self->model;
  model->channels = count_within(self, "channels", 64, 2, MOST_WIDTH);
  model->lmax = count_within(self, "lmax", 3, 1, DPF_MOST_DEGREE);
  model->streams = count_within(self, "n_focus", 1, 1, DPF_MAX_LAYERS);
  model->stream_width = count_within(self, "focus_dim", 0, 0, MOST_WIDTH);
  if (!model->stream_width) model->stream_width = model->channels;
  model->heads = count_within(self, "n_atten_head", 1, 1, model->stream_width);
  model->block_count = count_within(self, "n_blocks", 3, 1, DPF_MAX_LAYERS);
  const bool old_name = dpf_attribute(self->settings, "so2_layers")->kind != DPF_PY_NONE;
  model->mixing_layer_count =
      count_within(self, old_name ? "so2_layers" : "mixing_layers", 4, 1, DPF_MAX_LAYERS);
  model->ffn_count = count_within(self, "ffn_blocks", 1, 1, DPF_MAX_LAYERS);
  model->readout_count = count_within(self, "readout_layers", 1, 1, DPF_MAX_LAYERS);
  /* DeePMD-kit also adds its square to those of distances, which that leaves as they are. */
  model->eps = dpf_real_setting(self, "eps", 1e-7);
  const dpf_py *mmax = dpf_attribute(self->settings, "mmax"); /* None stands for lmax */
  const bool keeps_all = mmax != &dpf_absent && mmax->kind == DPF_PY_NONE;
  const int orders = keeps_all ? model->lmax : at_most(count_of(self, "mmax", 1), model->lmax);
  const bool on_rotations = count_of(self, "ffn_so3_grid", 0);
  return dpf_require(self, "mmax", orders == 1) &&
         dpf_require(self, "kmax", at_most(count_of(self, "kmax", 1), model->lmax) == 1) &&
         dpf_require(self, "n_atten_head", model->stream_width % model->heads == 0) &&
         dpf_require(self, "eps", model->eps > 0 && model->eps <= 1e-6) &&
         dpf_require(self, "glu_activation", count_of(self, "glu_activation", 1)) &&
         dpf_require(self, "s2_activation",
                     !count_of(self, "s2_activation", 0) &&
                         (on_rotations || dpf_count_setting(self, "s2_activation", 1, 1))) &&
         dpf_require(self, "lebedev_quadrature",
                     on_rotations || dpf_count_setting(self, "lebedev_quadrature", 1, 1)) &&
         !dpf_has_failed(self);
}

/* ---- The start ---- */

/* Under `dp --pt`, the edges' envelope has its cutoff in float32, in any precision. */
static void read_radial(const reader *self, const dpf_py *module, double rcut) {
  dpf_dpa4 *model = self->model;
  int inputs = count_of(self, "n_radial", 16);
  const double spacing = rcut / at_least(inputs - 1, 1);
  model->basis = (dpf_function_terms){
      dpf_choice_setting(self, "basis_type", (const char *[]){"bessel", "gaussian", NULL})
          ? DPF_GAUSSIAN
          : DPF_BESSEL,
      inputs, -0.5 / (spacing * spacing),
      dpf_take_vector(self, module, "radial_basis.adam_freqs", inputs)};
  model->basis_envelope = (dpf_function_terms){DPF_ENVELOPE, .factor = rcut,
                                               .count = count_within(self, "env_exp", 7, 1, 64)};
  model->envelope =
      (dpf_function_terms){DPF_ENVELOPE, .factor = self->pytorch->exportable ? rcut : (float)rcut,
                           .count = dpf_count_setting(self, "env_exp", 1, 5)};
  (void)dpf_require(self, "env_exp", model->envelope.count >= 1 && model->envelope.count <= 64);
  const int count = model->radial_layer_count = dpf_width_count(self, "radial_mlp") + 1;
  const int step = has_edge_norms(self) ? 3 : 2; /* a layer, its norm and its activation */
  model->radial_layers = keep(self, count, sizeof *model->radial_layers);
  for (int l = 0; l < count && !dpf_has_failed(self); l++) {
    const bool is_last = l == count - 1;
    const int asked =
        is_last ? (model->lmax + 1) * model->channels : dpf_count_setting(self, "radial_mlp", l, 0);
    const int outputs = asked ? asked : model->channels;
    char path[64];
    (void)snprintf(path, sizeof path, "radial_embedding.net.%d.matrix", step * l);
    model->radial_layers[l].weights = dpf_take_matrix(self, module, path, inputs, outputs);
    (void)snprintf(path, sizeof path, "radial_embedding.net.%d.adam_scale", step * l + 1);
    if (!is_last && has_edge_norms(self))
      model->radial_layers[l].norm_scale = dpf_take_vector(self, module, path, outputs);
    inputs = outputs;
  }
}

static void read_env_seed(const reader *self, const dpf_py *module) {
  static const char *const paths[][2] = {{"film_scale_strength_log", "film_scale_norm.adam_scale"},
                                         {"film_shift_strength_log", "film_shift_norm.adam_scale"}};
  if (!count_of(self, "use_env_seed", 1)) return;
  dpf_dpa4_env_seed *seed = &self->model->env_seed;
  const dpf_py *given = dpf_attribute(module, "env_seed_embedding");
  const int channels = self->model->channels, width = at_most(channels, 128);
  const int type_width = at_most(at_least(channels / 4, 8), 32);
  const int basis_width = at_least(width - 2 * type_width, 32);
  const int inputs = basis_width + 2 * type_width;
  const int hidden = at_most(at_least(2 * width, inputs), 256);
  seed->axis = at_most(width < 64 ? 4 : 8, width - 1);
  seed->basis_layers[0] =
      dpf_take_matrix(self, given, "rbf_proj_layer1.matrix", self->model->basis.count, basis_width);
  seed->basis_layers[1] =
      dpf_take_matrix(self, given, "rbf_proj_layer2.matrix", basis_width, basis_width);
  seed->type_vectors = dpf_take_matrix(self, given, "env_type_embed.adam_type_embedding",
                                       self->pytorch->model->type_count + 1, type_width);
  seed->layers[0] = dpf_take_matrix(self, given, "g_layer1.matrix", inputs, hidden);
  seed->layers[1] = dpf_take_matrix(self, given, "g_layer2.matrix", hidden, width);
  seed->output =
      dpf_take_matrix(self, given, "output_proj.matrix", width * seed->axis, 2 * channels);
  for (int i = 0; i < 2; i++) {
    const double *log_strength = dpf_take_vector(self, module, paths[i][0], 1);
    seed->strengths[i] = log_strength ? exp(*log_strength) : 0;
    if (has_edge_norms(self))
      seed->norm_scales[i] = dpf_take_vector(self, module, paths[i][1], channels);
  }
}

static void read_charge_and_spin(const reader *self, const dpf_py *module,
                                 dpf_message_passing *descriptor) {
  if (!count_of(self, "add_chg_spin_ebd", 0)) return;
  dpf_dpa4 *model = self->model;
  const dpf_py *given = dpf_attribute(module, "charge_spin_embedding");
  const int channels = model->channels;
  descriptor->takes_charge_spin = true;
  if (dpf_is_set(dpf_attribute(self->settings, "default_chg_spin")))
    descriptor->default_charge_spin =
        dpf_get_array(self->view, self->settings, "default_chg_spin", 2);
  model->charge_vectors = dpf_take_matrix(self, given, "charge_embedding.adam_type_embedding",
                                          DPF_CHARGE_COUNT, channels);
  model->spin_vectors =
      dpf_take_matrix(self, given, "spin_embedding.adam_type_embedding", DPF_SPIN_COUNT, channels);
  model->charge_spin_mix = dpf_take_matrix(self, given, "mix_layer.matrix", 2 * channels, channels);
  model->charge_spin_bias = dpf_take_vector(self, given, "mix_layer.bias", channels);
}

/* ---- Nets on atoms ---- */

static dpf_dpa4_norm read_norm(const reader *self, const dpf_py *module, int place) {
  const dpf_dpa4 *model = self->model;
  if (!dpf_count_setting(self, "sandwich_norm", place,
                         place == AFTER_CONVOLUTION || place == BEFORE_FFN))
    return (dpf_dpa4_norm){0};
  return (dpf_dpa4_norm){
      dpf_take_matrix(self, module, "adam_scale", model->lmax + 1, model->channels),
      dpf_take_vector(self, module, "bias", model->channels),
      place == AFTER_CONVOLUTION && !has_edge_norms(self) ? 1 : 1e-5};
}

typedef struct {
  int branches; /* if it has any, it is no MLP */
  bool is_mlp;
} grid_op;

static grid_op grid_op_at(const reader *self, int place) {
  return (grid_op){dpf_count_setting(self, "grid_branch", place, 0),
                   dpf_count_setting(self, "grid_mlp", place, 0)};
}

/* An MLP's projections each take `mlp_inputs` of the two inputs. */
static void read_grid_op(const reader *self, const dpf_py *module, grid_op op, int hidden,
                         int mlp_inputs, dpf_dpa4_grid_net *net) {
  if (!op.branches && !op.is_mlp) return;
  const int inputs = op.branches ? hidden : mlp_inputs * hidden;
  const int width = (op.branches ? op.branches : 2) * hidden;
  net->left_projection = dpf_take_matrix(self, module, "grid_op.left_proj.weight", inputs, width);
  net->right_projection = dpf_take_matrix(self, module, "grid_op.right_proj.weight", inputs, width);
  net->out_projection = dpf_take_matrix(self, module, "grid_op.out_proj.weight",
                                        op.branches ? hidden : width, hidden);
  if (op.branches)
    net->router = dpf_take_matrix(self, module, "grid_op.router.weight", 2 * hidden, op.branches);
}

static dpf_dpa4_grid_net read_ffn(const reader *self, const dpf_py *module, int frames,
                                  grid_op op) {
  const int channels = self->model->channels, degrees = frames ? self->model->lmax + 1 : 1;
  const int asked = count_of(self, "ffn_neurons", 0);
  const int hidden = asked ? asked : dpf_usual_gated_width(channels);
  const int spread = at_least(frames, 1) * hidden;
  const dpf_matrix both =
      dpf_take_matrix(self, module, "so3_linear_1.weight", degrees * channels, 2 * spread);
  if (!both.values) return (dpf_dpa4_grid_net){0};
  dpf_dpa4_grid_net net = {
      frames, dpf_column_part(both, 0, 2), dpf_column_part(both, 1, 2),
      .contract = dpf_take_matrix(self, module, "so3_linear_2.weight", degrees * spread, channels)};
  if (!frames) return net;
  net.gate = dpf_take_matrix(self, module, "act.scalar_gate.weight", 2 * hidden, hidden);
  read_grid_op(self, dpf_attribute(module, "act"), op, hidden, 2, &net);
  return net;
}

static void read_message_node(const reader *self, const dpf_py *module, dpf_dpa4_block *block) {
  if (!count_of(self, "message_node_so3", 0)) return;
  const int width = self->model->stream_width, all = self->model->streams * width;
  const int degrees = self->model->lmax + 1, spread = DPF_WIGNER_ROWS * width;
  dpf_dpa4_grid_net *net = &block->message_node;
  net->frames = DPF_WIGNER_ROWS;
  net->left = net->right =
      dpf_take_matrix(self, module, "frame_expand.weight", degrees * width, spread);
  net->contract = dpf_take_matrix(self, module, "frame_contract.weight", degrees * spread, width);
  net->gate = dpf_take_matrix(self, module, "scalar_gate.weight", 2 * width, all);
  block->message_node_scale = dpf_take_vector(self, module, "residual_scale", all);
  read_grid_op(self, module, grid_op_at(self, MESSAGE_NODE_GRID), width, 1, net);
}

/* ---- The convolution ---- */

static void read_radial_mixer(const reader *self, const dpf_py *module, dpf_dpa4_block *block) {
  enum { DEGREE_CHANNEL, DEGREE, NONE };
  dpf_dpa4 *model = self->model;
  const int all = model->streams * model->stream_width, degrees = model->lmax + 1;
  const int mode = dpf_choice_setting(self, "radial_so2_mode",
                                      (const char *[]){"degree_channel", "degree", "none", NULL});
  const int rank = mode == DEGREE ? 1 : count_of(self, "radial_so2_rank", 1);
  if (all != model->channels)
    block->radial_projection =
        dpf_take_matrix(self, module, "radial_hidden_proj.weight", model->channels, all);
  model->radial_mode = mode == NONE ? DPF_RADIAL_SCALES
                       : rank       ? DPF_RADIAL_MIXES
                                    : DPF_RADIAL_MIXES_BY_CHANNEL;
  if (mode == NONE) return;
  const int entries = degrees * degrees + model->lmax * model->lmax;
  block->degree_mixer = dpf_take_matrix(self, module, "radial_degree_mixer.weight", degrees * all,
                                        entries * (rank ? rank : all));
  if (mode == DEGREE_CHANNEL && rank)
    block->channel_basis =
        dpf_take_matrix(self, module, "radial_degree_mixer.channel_basis", rank, all);
}

static void read_mixing_layers(const reader *self, const dpf_py *module, dpf_dpa4_block *block) {
  const dpf_dpa4 *model = self->model;
  const int width = model->stream_width, m1 = model->lmax * width, m0 = m1 + width;
  block->layers = keep(self, model->mixing_layer_count, sizeof *block->layers);
  for (int k = 0; block->layers && k < model->mixing_layer_count; k++) {
    const dpf_py *given = member_of(self, module, "so2_linears", k);
    block->layers[k].m0 = dpf_take_matrix(self, given, "weight_m0", m0, model->streams * m0);
    block->layers[k].m1 = dpf_take_matrix(self, given, "weight_m.0", m1, model->streams * 2 * m1);
    if (k < model->mixing_layer_count - 1)
      block->layers[k].gate = dpf_take_matrix(self, member_of(self, module, "non_linearities", k),
                                              "gate_linear.weight", width, model->streams * m1);
  }
}

static void read_attention(const reader *self, const dpf_py *module, dpf_dpa4_block *block) {
  const dpf_dpa4 *model = self->model;
  const int width = model->stream_width, all = model->streams * width;
  const int heads = model->streams * model->heads;
  block->query_scale = dpf_take_vector(self, module, "attn_qk_norm.adam_scale", all);
  block->query = dpf_take_matrix(self, module, "attn_q_proj.weight", width, all);
  block->key = dpf_take_matrix(self, module, "attn_k_proj.weight", width, all);
  block->logit = dpf_take_matrix(self, module, "adamw_attn_logit_w", width, heads);
  block->gate_scale = dpf_take_vector(self, module, "attn_output_gate_norm.adam_scale", all);
  block->head_gate = dpf_take_matrix(self, module, "adamw_attn_gate_w", width, heads);
  double *raw = block->empty_weights =
      dpf_take_vector(self, module, "adamw_attn_z_bias_raw", heads);
  for (int h = 0; raw && h < heads; h++) /* PyTorch's softplus */
    raw[h] = (raw[h] > 20 ? raw[h] : log1p(exp(raw[h]))) + model->eps;
  if (model->streams == 1) return;
  block->compete = dpf_take_matrix(self, module, "adamw_focus_compete_w", width, model->streams);
  if (has_edge_norms(self))
    block->compete_scale = dpf_take_vector(self, module, "focus_compete_norm.adam_scale", all);
}

static void read_block(const reader *self, const dpf_py *module, dpf_dpa4_block *block) {
  const dpf_dpa4 *model = self->model;
  const dpf_py *convolution = dpf_attribute(module, "so2_conv");
  const int all = model->streams * model->stream_width, degrees = model->lmax + 1;
  block->before = read_norm(self, dpf_attribute(module, "pre_so2_norm"), BEFORE_CONVOLUTION);
  block->after = read_norm(self, dpf_attribute(module, "post_so2_norm"), AFTER_CONVOLUTION);
  block->pre_focus_mix =
      dpf_take_matrix(self, convolution, "pre_focus_mix.weight", degrees * model->channels, all);
  block->post_focus_mix =
      dpf_take_matrix(self, convolution, "post_focus_mix.weight", degrees * all, model->channels);
  read_radial_mixer(self, convolution, block);
  read_mixing_layers(self, convolution, block);
  read_attention(self, convolution, block);
  read_message_node(self, dpf_attribute(convolution, "message_node_grid_product"), block);
  const int frames = count_of(self, "ffn_so3_grid", 0) ? DPF_WIGNER_ROWS : 1;
  block->ffns = keep(self, model->ffn_count, sizeof *block->ffns);
  for (int n = 0; block->ffns && n < model->ffn_count; n++)
    block->ffns[n] = (dpf_dpa4_ffn){
        read_norm(self, member_of(self, module, "pre_ffn_norms", n), BEFORE_FFN),
        read_norm(self, member_of(self, module, "post_ffn_norms", n), AFTER_FFN),
        read_ffn(self, member_of(self, module, "ffns", n), frames, grid_op_at(self, FFN_GRID))};
}

static void read_readouts(const reader *self, const dpf_py *module) {
  enum { NONE, GLU, MLP };
  dpf_dpa4 *model = self->model;
  const int kind =
      dpf_choice_setting(self, "so3_readout", (const char *[]){"none", "glu", "mlp", NULL});
  model->readouts = keep(self, model->readout_count, sizeof *model->readouts);
  for (int r = 0; model->readouts && r < model->readout_count; r++)
    model->readouts[r] =
        read_ffn(self,
                 r < model->readout_count - 1 ? member_of(self, module, "readout_pre_layers", r)
                                              : dpf_attribute(module, "output_ffn"),
                 kind == NONE ? 0 : DPF_WIGNER_ROWS, (grid_op){.is_mlp = kind == MLP});
}

/* ---- The whole ---- */

/* Versions 1.1 and 1.2 differ only in per-atom spin. A file with none is of 1.0. */
static bool check_version(const reader *self, const dpf_py *module) {
  const bool stated = dpf_is_set(dpf_attribute(module, "version_tensor"));
  const double *version =
      stated ? dpf_take_vector(self, module, "version_tensor", 1) : &(double){1};
  return version && (*version == 1.1 || *version == 1.2 ||
                     DPF_REFUSE(self->view->file, DPF_ERROR_UNSUPPORTED,
                                "the model is not supported: its DPA-4 has version %g, and those "
                                "known are 1.1 and 1.2",
                                *version));
}

/* All neighbors count, whatever sel is, unless `dp --pt-expt` is kept from running on a graph. */
static bool read_edge_set(const reader *self, const dpf_py *module,
                          dpf_message_passing *descriptor) {
  const char *flag = "graph_lower_disabled";
  const double *on_list =
      dpf_is_set(dpf_attribute(module, flag)) ? dpf_take_vector(self, module, flag, 1) : NULL;
  (void)dpf_require(self, flag, !on_list || *on_list == 0);
  const int types = self->pytorch->model->type_count;
  const double rcut = dpf_real_setting(self, "rcut", 6);
  dpf_edge_set *set = &descriptor->edge_sets[descriptor->edge_set_count++];
  *set = (dpf_edge_set){.kind = descriptor->kind,
                        .cutoff = {.radius = rcut, .width = rcut},
                        .sel = DPF_MAX_SLOTS,
                        .sel_by_type = keep(self, types, sizeof(int))};
  for (int t = 0; set->sel_by_type && t < types; t++) set->sel_by_type[t] = set->sel;
  return !dpf_has_failed(self) && dpf_check_cutoff(self->view->file, set->cutoff);
}

static void read_bridge(const reader *self, const dpf_py *atomic, dpf_message_passing *descriptor) {
  if (!dpf_choice_setting(self, "bridging_method", (const char *[]){"none", "zbl", NULL})) return;
  const int types = self->pytorch->model->type_count;
  const bool *excluded = dpf_read_excluded_types(self->pytorch, atomic, "atom_excl.type_mask");
  dpf_dpa4_bridge *bridge = &self->model->bridge;
  *bridge = (dpf_dpa4_bridge){
      dpf_real_setting(self, "bridging_r_inner", 0.5),
      dpf_real_setting(self, "bridging_r_outer", 0.8),
      dpf_take_vector(self, atomic, "descriptor.inter_potential.atomic_numbers", types)};
  (void)dpf_require(self, "bridging_r_inner", bridge->inner > 0 && bridge->inner < bridge->outer);
  for (int t = 0; t < types && !dpf_has_failed(self); t++)
    if (dpf_require(self, "atomic_numbers", bridge->charges[t] >= 1) && excluded[t])
      bridge->charges[t] = 0;
  descriptor->jumps_at_cutoff = true;
}

bool dpf_read_dpa4(dpf_pytorch *pytorch, const dpf_py *atomic, const bool *absent_pairs) {
  const dpf_py *module = dpf_attribute(atomic, "descriptor");
  const dpf_py *fitting = dpf_attribute(atomic, "fitting_net");
  dpf_dpa4 *model = dpf_keep(pytorch->view.file, 1, sizeof *model);
  const dpf_py *settings = dpf_attribute(module, "settings");
  reader self = {pytorch, &pytorch->view, model, dpf_attribute(settings, "descriptor")};
  dpf_message_passing *descriptor =
      dpf_begin_message_passing(pytorch, self.settings, "exclude_types", absent_pairs);
  if (!model || !descriptor) return false;
  descriptor->kind = "dpa4";
  descriptor->forward = dpf_dpa4_forward;
  descriptor->weights = model;
  model->halves_virials = !pytorch->exportable;
  (void)dpf_choice_setting(&self, "type", (const char *[]){"dpa4", "sezm", NULL});
  if (!check_version(&self, module) ||
      !dpf_check_dpa4_settings(&self, known_settings, unset_settings) || !read_sizes(&self) ||
      !read_edge_set(&self, module, descriptor))
    return false;
  model->type_vectors = dpf_take_matrix(&self, module, "type_embedding.adam_type_embedding",
                                        pytorch->model->type_count + 1, model->channels);
  read_charge_and_spin(&self, module, descriptor);
  read_radial(&self, module, descriptor->edge_sets->cutoff.radius);
  read_env_seed(&self, module);
  model->blocks = keep(&self, model->block_count, sizeof *model->blocks);
  for (int n = 0; n < model->block_count && !dpf_has_failed(&self); n++)
    read_block(&self, member_of(&self, module, "blocks", n), &model->blocks[n]);
  read_readouts(&self, module);
  self.settings = settings;
  read_bridge(&self, atomic, descriptor);
  if (!dpf_check_all_taken(&self, module)) return false;
  self.settings = dpf_attribute(settings, "fitting_net");
  return dpf_read_dpa4_fitting(&self, fitting, &descriptor->entry_count);
}
