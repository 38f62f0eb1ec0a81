/* Reads DPA-4 (DescrptSeZM): its sizes, and what comes before its blocks. */
#include <stdio.h>

#include "readers/pytorch/modules/dpa4_reading.h"
#include "readers/pytorch/modules/electrons.h"
#include "readers/pytorch/modules/message_passing.h"

typedef dpf_dpa4_reader reader;

static const char known_settings[] =
    "sel rcut env_exp channels basis_type n_radial radial_mlp edge_norm use_env_seed random_gamma "
    "lmax mmax kmax n_blocks mixing_layers so2_layers radial_so2_mode radial_so2_rank n_focus "
    "focus_dim n_atten_head ffn_neurons grid_mlp grid_branch ffn_blocks sandwich_norm "
    "s2_activation ffn_so3_grid message_node_so3 so3_readout readout_layers lebedev_quadrature "
    "glu_activation use_amp exclude_types eps add_chg_spin_ebd default_chg_spin l_schedule "
    "m_schedule inner_clamp_r_inner inner_clamp_r_outer";
static const char unset_settings[] =
    "edge_cartesian node_cartesian extra_node_l so2_norm so2_attn_res "
    "atten_f_mix atten_v_proj atten_o_proj mlp_bias layer_scale full_attn_res block_attn_res "
    "node_wise_s2 node_wise_so3 message_node_s2 use_spin";

/* Entries of the settings that are lists. */
enum { OF_CONVOLUTION, OF_FFN, S2_PLACES };
enum { OF_BASIS, OF_EDGES, ENVELOPES };

static int count_within(const reader *self, const char *key, int usual, int least, int most) {
  const int count = dpf_count_setting(self, key, usual);
  return dpf_require(self, key, count >= least && count <= most) ? count : least;
}

static int at_least(int count, int least) { return count > least ? count : least; }
static int at_most(int count, int most) { return count < most ? count : most; }

/* A schedule overrides the setting that it stands for. Its blocks must all be alike. */
static int scheduled(const reader *self, const char *key, int otherwise) {
  if (dpf_attribute(self->settings, key)->kind == DPF_PY_NONE) return otherwise;
  const int blocks = self->model->block_count, first = dpf_listed_setting(self, key, 0, blocks, 0);
  for (int n = 1; n < blocks; n++)
    (void)dpf_require(self, key, dpf_listed_setting(self, key, n, blocks, 0) == first);
  return first;
}

static bool read_degrees(const reader *self) {
  dpf_dpa4 *model = self->model;
  const bool has_schedule = dpf_attribute(self->settings, "l_schedule")->kind != DPF_PY_NONE;
  model->block_count =
      has_schedule ? dpf_width_count(self, "l_schedule") : dpf_count_setting(self, "n_blocks", 3);
  if (!dpf_require(self, "n_blocks",
                   model->block_count >= 1 && model->block_count <= DPF_MAX_LAYERS))
    return false;
  const int lmax = model->lmax = scheduled(self, "l_schedule", dpf_count_setting(self, "lmax", 3));
  const dpf_py *mmax = dpf_attribute(self->settings, "mmax"); /* None stands for lmax */
  const bool keeps_all = mmax != &dpf_absent && mmax->kind == DPF_PY_NONE;
  const int orders = keeps_all ? lmax : at_most(dpf_count_setting(self, "mmax", 1), lmax);
  return dpf_require(self, "lmax", lmax >= 1 && lmax <= DPF_MOST_DEGREE) &&
         dpf_require(self, "mmax", scheduled(self, "m_schedule", orders) == 1) &&
         dpf_require(self, "kmax", at_most(dpf_count_setting(self, "kmax", 1), lmax) == 1);
}

static bool read_sizes(const reader *self) {
  enum { MOST_WIDTH = 1024 };
  dpf_dpa4 *model = self->model;
  model->channels = count_within(self, "channels", 64, 2, MOST_WIDTH);
  model->streams = count_within(self, "n_focus", 1, 1, DPF_MAX_LAYERS);
  model->stream_width = count_within(self, "focus_dim", 0, 0, MOST_WIDTH);
  if (!model->stream_width) model->stream_width = model->channels;
  model->heads = count_within(self, "n_atten_head", 1, 1, model->stream_width);
  const bool old_name = dpf_attribute(self->settings, "so2_layers")->kind != DPF_PY_NONE;
  model->mixing_layer_count =
      count_within(self, old_name ? "so2_layers" : "mixing_layers", 4, 1, DPF_MAX_LAYERS);
  model->ffn_count = count_within(self, "ffn_blocks", 1, 1, DPF_MAX_LAYERS);
  model->readout_count = count_within(self, "readout_layers", 1, 1, DPF_MAX_LAYERS);
  /* DeePMD-kit also adds its square to those of distances, which that leaves as they are. */
  model->eps = dpf_real_setting(self, "eps", 1e-7);
  const bool on_rotations = dpf_count_setting(self, "ffn_so3_grid", 0);
  (void)dpf_choice_setting(self, "activation_function", (const char *[]){"silu", NULL});
  return read_degrees(self) &&
         dpf_require(self, "n_atten_head", model->stream_width % model->heads == 0) &&
         dpf_require(self, "eps", model->eps > 0 && model->eps <= 1e-6) &&
         dpf_require(self, "glu_activation", dpf_count_setting(self, "glu_activation", 1)) &&
         dpf_require(self, "s2_activation",
                     !dpf_listed_setting(self, "s2_activation", OF_CONVOLUTION, S2_PLACES, 0) &&
                         (on_rotations ||
                          dpf_listed_setting(self, "s2_activation", OF_FFN, S2_PLACES, 1))) &&
         dpf_require(self, "lebedev_quadrature",
                     on_rotations ||
                         dpf_listed_setting(self, "lebedev_quadrature", OF_FFN, S2_PLACES, 1)) &&
         !dpf_has_failed(self);
}

/* ---- The start ---- */

static dpf_function_terms read_envelope(const reader *self, int place, double cutoff) {
  const int exponent =
      dpf_listed_setting(self, "env_exp", place, ENVELOPES, place == OF_BASIS ? 7 : 5);
  (void)dpf_require(self, "env_exp", exponent >= 1 && exponent <= 64);
  return (dpf_function_terms){DPF_ENVELOPE, .factor = cutoff, .count = exponent};
}

/* A lone env_exp is the edges', and the basis then has an envelope that never falls. Under
 * `dp --pt`, the edges' envelope has its cutoff in float32, in any precision. */
static void read_basis(const reader *self, const dpf_py *module, double rcut) {
  dpf_dpa4 *model = self->model;
  const int count = dpf_count_setting(self, "n_radial", 16);
  const double spacing = rcut / at_least(count - 1, 1);
  const dpf_py *kind = dpf_attribute(self->settings, "basis_type");
  bool gaussian = false;
  if (kind->kind != DPF_PY_NONE) (void)dpf_name_basis(self->view->file, kind->text, &gaussian);
  model->basis =
      (dpf_function_terms){gaussian ? DPF_GAUSSIAN : DPF_BESSEL, count, -0.5 / (spacing * spacing),
                           dpf_take_vector(self, module, "radial_basis.adam_freqs", count)};
  const bool is_bare = dpf_attribute(self->settings, "env_exp")->kind == DPF_PY_INTEGER;
  model->basis_envelope = read_envelope(self, OF_BASIS, is_bare ? INFINITY : rcut);
  model->envelope = read_envelope(self, OF_EDGES, self->pytorch->exportable ? rcut : (float)rcut);
}

static void read_radial_net(const reader *self, const dpf_py *module) {
  dpf_dpa4 *model = self->model;
  int inputs = model->basis.count;
  const int count = model->radial_layer_count = dpf_width_count(self, "radial_mlp") + 1;
  const int step =
      dpf_has_edge_norm(self, DPF_RADIAL_NORM) ? 3 : 2; /* a layer, its norm and its activation */
  model->radial_layers = dpf_keep_for(self, count, sizeof *model->radial_layers);
  for (int l = 0; l < count && !dpf_has_failed(self); l++) {
    const bool is_last = l == count - 1;
    const int asked = is_last ? (model->lmax + 1) * model->channels
                              : dpf_listed_setting(self, "radial_mlp", l, count - 1, 0);
    const int outputs = asked ? asked : model->channels;
    char path[64];
    (void)snprintf(path, sizeof path, "radial_embedding.net.%d.matrix", step * l);
    model->radial_layers[l].weights = dpf_take_matrix(self, module, path, inputs, outputs);
    (void)snprintf(path, sizeof path, "radial_embedding.net.%d.adam_scale", step * l + 1);
    if (!is_last && dpf_has_edge_norm(self, DPF_RADIAL_NORM))
      model->radial_layers[l].norm_scale = dpf_take_vector(self, module, path, outputs);
    inputs = outputs;
  }
}

static void read_env_seed(const reader *self, const dpf_py *module) {
  static const char *const paths[][2] = {{"film_scale_strength_log", "film_scale_norm.adam_scale"},
                                         {"film_shift_strength_log", "film_shift_norm.adam_scale"}};
  if (!dpf_count_setting(self, "use_env_seed", 1)) return;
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
    if (dpf_has_edge_norm(self, DPF_FILM_NORM))
      seed->norm_scales[i] = dpf_take_vector(self, module, paths[i][1], channels);
  }
}

static void read_charge_and_spin(const reader *self, const dpf_py *module,
                                 dpf_message_passing *descriptor) {
  if (!dpf_count_setting(self, "add_chg_spin_ebd", 0)) return;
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

/* ---- The whole ---- */

/* Versions 1.1 and 1.2 differ only in per-atom spin. A file with none is of 1.0. */
static bool check_version(const reader *self, const dpf_py *module) {
  const bool stated = dpf_is_set(dpf_attribute(module, "version_tensor"));
  const double *version =
      stated ? dpf_take_vector(self, module, "version_tensor", 1) : &(double){1};
  if (version && self->view->format == DPF_PT2)
    version = &dpf_attribute(module, "@version")->number;
  return version && (*version == 1.1 || *version == 1.2 ||
                     DPF_REFUSE(self->view->file, DPF_ERROR_UNSUPPORTED,
                                "the model is not supported: its DPA-4 has version %g, and those "
                                "known are 1.1 and 1.2",
                                *version));
}

/* All neighbors count, unless `dp --pt-expt` runs on a list in place of a graph. */
static int read_sel(const reader *self, const dpf_py *module) {
  const char *flag = "graph_lower_disabled";
  const double *disabled =
      dpf_is_set(dpf_attribute(module, flag)) ? dpf_take_vector(self, module, flag, 1) : NULL;
  if (self->view->format == DPF_PT2 ? self->pytorch->on_graph : !disabled || *disabled == 0)
    return DPF_MAX_SLOTS;
  const dpf_py *list = dpf_attribute(self->settings, "sel");
  const int length = list->kind == DPF_PY_LIST ? (int)list->count : 1;
  int sel = 0;
  for (int t = 0; t < length && sel < DPF_MAX_SLOTS; t++)
    sel += dpf_listed_setting(self, "sel", t, length, 0);
  (void)dpf_require(self, "sel",
                    sel > 0 && sel < DPF_MAX_SLOTS && !dpf_is_set(dpf_attribute(module, "bridge")));
  return sel;
}

static bool read_edge_set(const reader *self, const dpf_py *module,
                          dpf_message_passing *descriptor) {
  const int types = self->pytorch->model->type_count;
  const double rcut = dpf_real_setting(self, "rcut", 6);
  dpf_edge_set *set = &descriptor->edge_sets[descriptor->edge_set_count++];
  *set = (dpf_edge_set){.kind = descriptor->kind,
                        .cutoff = {.radius = rcut, .width = rcut},
                        .sel = read_sel(self, module),
                        .sel_by_type = dpf_keep_for(self, types, sizeof(int))};
  for (int t = 0; set->sel_by_type && t < types; t++) set->sel_by_type[t] = set->sel;
  return !dpf_has_failed(self) && dpf_check_cutoff(self->view->file, set->cutoff);
}

/* `dp --pt` drops an excluded atom's pairs. `dp --pt-expt` only drops its half, with the rest of
 * its energy. */
static void read_bridge(const reader *self, const dpf_py *atomic, dpf_message_passing *descriptor) {
  const dpf_py *radii = dpf_field(self->view, atomic, "descriptor.bridge");
  if (!dpf_is_set(radii)) {
    (void)dpf_require(self, "inner_clamp_r_inner",
                      !dpf_is_set(dpf_attribute(self->settings, "inner_clamp_r_inner")));
    return;
  }
  const dpf_model *whole = self->pytorch->model;
  const bool *excluded = dpf_read_excluded_types(self->pytorch, atomic, "atom_excl.type_mask");
  dpf_dpa4_bridge *bridge = &self->model->bridge;
  bridge->charges = dpf_keep_for(self, whole->type_count, sizeof *bridge->charges);
  if (!dpf_get_number(self->view, radii, "r_inner", &bridge->inner) ||
      !dpf_get_number(self->view, radii, "r_outer", &bridge->outer) ||
      !dpf_require(self, "bridging_r_inner", bridge->inner > 0 && bridge->inner < bridge->outer))
    return;
  for (int t = 0; t < whole->type_count && !dpf_has_failed(self); t++) {
    const int number = dpf_atomic_number(whole->type_names[t]);
    if (number == 0)
      (void)DPF_CORRUPT(self->view->file, "ZBL needs elements, and '%.40s' is none",
                        whole->type_names[t]);
    bridge->charges[t] = excluded[t] && !self->pytorch->exportable ? 0 : number;
  }
  descriptor->jumps_at_cutoff = true;
}

bool dpf_read_dpa4(dpf_pytorch *pytorch, const dpf_py *atomic, const bool *absent_pairs) {
  const dpf_py *module = dpf_attribute(atomic, "descriptor");
  const dpf_py *fitting = dpf_field(&pytorch->view, atomic, "fitting_net|fitting");
  dpf_dpa4 *model = dpf_keep(pytorch->view.file, 1, sizeof *model);
  reader self = {pytorch, &pytorch->view, model, dpf_attribute(module, "config")};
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
  read_basis(&self, module, descriptor->edge_sets->cutoff.radius);
  read_radial_net(&self, module);
  read_env_seed(&self, module);
  dpf_read_dpa4_blocks(&self, module);
  read_bridge(&self, atomic, descriptor);
  if (!dpf_check_all_taken(&self, module)) return false;
  self.settings = dpf_attribute(fitting, "config");
  return dpf_read_dpa4_fitting(&self, fitting, &descriptor->entry_count);
}
