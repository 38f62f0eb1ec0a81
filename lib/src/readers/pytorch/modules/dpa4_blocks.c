/* Reads DPA-4's interaction blocks, and the nets that read out their features. */
#include "readers/pytorch/modules/dpa4_reading.h"

typedef dpf_dpa4_reader reader;

/* Entries of the settings that are lists. */
enum { MESSAGE_NODE_GRID = 1, FFN_GRID, GRIDS };
enum { BEFORE_CONVOLUTION, AFTER_CONVOLUTION, BEFORE_FFN, AFTER_FFN, SANDWICH_NORMS };

static const dpf_py *member_of(const reader *self, const dpf_py *module, const char *path,
                               int index) {
  return dpf_member(dpf_field(self->view, module, path), index);
}

/* An SO3Linear, whose rows are [degree][input]. */
static dpf_matrix take_by_degree(const reader *self, const dpf_py *owner, const char *key,
                                 int degrees, int inputs, int outputs) {
  return dpf_take_adapted(self, dpf_attribute(owner, key),
                          (dpf_lora_paths){"weight", "A_by_l", "B_by_l"}, degrees, inputs, outputs);
}

/* ---- Nets on atoms ---- */

static dpf_dpa4_norm read_norm(const reader *self, const dpf_py *module, int place) {
  const dpf_dpa4 *model = self->model;
  if (!dpf_listed_setting(self, "sandwich_norm", place, SANDWICH_NORMS,
                          place == AFTER_CONVOLUTION || place == BEFORE_FFN))
    return (dpf_dpa4_norm){0};
  return (dpf_dpa4_norm){
      dpf_take_matrix(self, module, "adam_scale", model->lmax + 1, model->channels),
      dpf_take_vector(self, module, "bias", model->channels),
      place == AFTER_CONVOLUTION && !dpf_has_edge_norm(self, DPF_RADIAL_NORM) ? 1 : 1e-5};
}

typedef struct {
  int branches; /* if it has any, it is no MLP */
  bool is_mlp;
} grid_op;

static grid_op grid_op_at(const reader *self, int place) {
  return (grid_op){dpf_listed_setting(self, "grid_branch", place, GRIDS, 0),
                   dpf_listed_setting(self, "grid_mlp", place, GRIDS, 0)};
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
  const int asked = dpf_count_setting(self, "ffn_neurons", 0);
  const int hidden = asked ? asked : dpf_usual_gated_width(channels);
  const int spread = (frames ? frames : 1) * hidden;
  const dpf_matrix both =
      take_by_degree(self, module, "so3_linear_1", degrees, channels, 2 * spread);
  if (!both.values) return (dpf_dpa4_grid_net){0};
  dpf_dpa4_grid_net net = {
      frames, dpf_column_part(both, 0, 2), dpf_column_part(both, 1, 2),
      .contract = take_by_degree(self, module, "so3_linear_2", degrees, spread, channels)};
  if (!frames) return net;
  net.gate = dpf_take_matrix(self, module, "act.scalar_gate.weight", 2 * hidden, hidden);
  read_grid_op(self, dpf_attribute(module, "act"), op, hidden, 2, &net);
  return net;
}

static void read_message_node(const reader *self, const dpf_py *module, dpf_dpa4_block *block) {
  if (!dpf_count_setting(self, "message_node_so3", 0)) return;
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
  const int rank = mode == DEGREE ? 1 : dpf_count_setting(self, "radial_so2_rank", 1);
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
  block->layers = dpf_keep_for(self, model->mixing_layer_count, sizeof *block->layers);
  for (int k = 0; block->layers && k < model->mixing_layer_count; k++) {
    const dpf_py *given = member_of(self, module, "so2_linears", k);
    block->layers[k].m0 = dpf_take_adapted(
        self, given, (dpf_lora_paths){"weight_m0", "A_m0", "B_m0"}, 1, m0, model->streams * m0);
    block->layers[k].m1 =
        dpf_take_adapted(self, given, (dpf_lora_paths){"weight_m.0", "A_m.0", "B_m.0"}, 1, m1,
                         model->streams * 2 * m1);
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
  if (dpf_has_edge_norm(self, DPF_FOCUS_NORM))
    block->compete_scale = dpf_take_vector(self, module, "focus_compete_norm.adam_scale", all);
}

static void read_block(const reader *self, const dpf_py *module, dpf_dpa4_block *block) {
  const dpf_dpa4 *model = self->model;
  const dpf_py *convolution = dpf_attribute(module, "so2_conv");
  const int all = model->streams * model->stream_width, degrees = model->lmax + 1;
  block->before = read_norm(self, dpf_attribute(module, "pre_so2_norm"), BEFORE_CONVOLUTION);
  block->after = read_norm(self, dpf_attribute(module, "post_so2_norm"), AFTER_CONVOLUTION);
  block->pre_focus_mix =
      take_by_degree(self, convolution, "pre_focus_mix", degrees, model->channels, all);
  block->post_focus_mix =
      take_by_degree(self, convolution, "post_focus_mix", degrees, all, model->channels);
  read_radial_mixer(self, convolution, block);
  read_mixing_layers(self, convolution, block);
  read_attention(self, convolution, block);
  read_message_node(self, dpf_attribute(convolution, "message_node_grid_product"), block);
  const int frames = dpf_count_setting(self, "ffn_so3_grid", 0) ? DPF_WIGNER_ROWS : 1;
  block->ffns = dpf_keep_for(self, model->ffn_count, sizeof *block->ffns);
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
  model->readouts = dpf_keep_for(self, model->readout_count, sizeof *model->readouts);
  for (int r = 0; model->readouts && r < model->readout_count; r++)
    model->readouts[r] =
        read_ffn(self,
                 r < model->readout_count - 1 ? member_of(self, module, "readout_pre_layers", r)
                                              : dpf_attribute(module, "output_ffn"),
                 kind == NONE ? 0 : DPF_WIGNER_ROWS, (grid_op){.is_mlp = kind == MLP});
}

void dpf_read_dpa4_blocks(const reader *self, const dpf_py *module) {
  dpf_dpa4 *model = self->model;
  model->blocks = dpf_keep_for(self, model->block_count, sizeof *model->blocks);
  for (int n = 0; n < model->block_count && !dpf_has_failed(self); n++)
    read_block(self, member_of(self, module, "blocks", n), &model->blocks[n]);
  read_readouts(self, module);
}
