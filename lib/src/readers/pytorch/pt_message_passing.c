#include "readers/pytorch/pt_message_passing.h"

#include "readers/pytorch/pt_settings.h"

/* The readers take a flag that is absent for one that is off. */
static const dpf_default_setting dpa2_defaults[] = {{"concat_output_tebd", DPF_INTEGER(1)},
                                                    {"smooth", DPF_INTEGER(1)},
                                                    {"env_protection", DPF_REAL(0.0)},
                                                    {0}};
static const dpf_default_setting repinit_defaults[] = {{"axis_neuron", DPF_INTEGER(16)},
                                                       {"tebd_input_mode", DPF_TEXT("concat")},
                                                       {"activation_function", DPF_TEXT("tanh")},
                                                       {"type_one_side", DPF_INTEGER(0)},
                                                       {"set_davg_zero", DPF_INTEGER(1)},
                                                       {"three_body_sel", DPF_INTEGER(40)},
                                                       {"three_body_rcut", DPF_REAL(4.0)},
                                                       {"three_body_rcut_smth", DPF_REAL(0.5)},
                                                       {0}};
static const dpf_default_setting repformer_defaults[] = {{"nlayers", DPF_INTEGER(3)},
                                                         {"g1_dim", DPF_INTEGER(128)},
                                                         {"g2_dim", DPF_INTEGER(16)},
                                                         {"axis_neuron", DPF_INTEGER(4)},
                                                         {"update_g1_has_conv", DPF_INTEGER(1)},
                                                         {"update_g1_has_drrd", DPF_INTEGER(1)},
                                                         {"update_g1_has_grrg", DPF_INTEGER(1)},
                                                         {"update_g1_has_attn", DPF_INTEGER(1)},
                                                         {"update_g2_has_g1g1", DPF_INTEGER(1)},
                                                         {"update_g2_has_attn", DPF_INTEGER(1)},
                                                         {"attn2_hidden", DPF_INTEGER(16)},
                                                         {"attn2_nhead", DPF_INTEGER(4)},
                                                         {"attn2_has_gate", DPF_INTEGER(0)},
                                                         {"activation_function", DPF_TEXT("tanh")},
                                                         {"update_style", DPF_TEXT("res_avg")},
                                                         {"use_sqrt_nnei", DPF_INTEGER(1)},
                                                         {"set_davg_zero", DPF_INTEGER(1)},
                                                         {"g1_out_conv", DPF_INTEGER(1)},
                                                         {"g1_out_mlp", DPF_INTEGER(1)},
                                                         {"ln_eps", DPF_REAL(1e-05)},
                                                         {0}};
static const dpf_default_setting dpa3_defaults[] = {{"concat_output_tebd", DPF_INTEGER(0)},
                                                    {"activation_function", DPF_TEXT("silu")},
                                                    {"env_protection", DPF_REAL(0.0)},
                                                    {0}};
static const dpf_default_setting repflow_defaults[] = {{"n_dim", DPF_INTEGER(128)},
                                                       {"e_dim", DPF_INTEGER(64)},
                                                       {"a_dim", DPF_INTEGER(64)},
                                                       {"nlayers", DPF_INTEGER(6)},
                                                       {"e_rcut", DPF_REAL(6.0)},
                                                       {"e_rcut_smth", DPF_REAL(5.0)},
                                                       {"e_sel", DPF_INTEGER(120)},
                                                       {"a_rcut", DPF_REAL(4.0)},
                                                       {"a_rcut_smth", DPF_REAL(3.5)},
                                                       {"a_sel", DPF_INTEGER(20)},
                                                       {"a_compress_rate", DPF_INTEGER(0)},
                                                       {"a_compress_e_rate", DPF_INTEGER(1)},
                                                       {"n_multi_edge_message", DPF_INTEGER(1)},
                                                       {"axis_neuron", DPF_INTEGER(4)},
                                                       {"update_angle", DPF_INTEGER(1)},
                                                       {"update_style", DPF_TEXT("res_residual")},
                                                       {"sel_reduce_factor", DPF_REAL(10.0)},
                                                       {0}};

static bool has_weights(const dpf_py *module, const char *key) {
  return dpf_setting(module, key)->kind == DPF_PY_OBJECT;
}

/* Each child with a matrix of two dimensions. The readers check that it is the one they need. */
static void construct_linear_children(dpf_tree *tree, dpf_py *module) {
  for (size_t at = 0; module && at < module->count && at / 2 < DPF_MAX_ATTRIBUTES; at += 2)
    if (tree->view->measure(dpf_attribute(module->items[at + 1], "matrix")).columns > 0)
      dpf_construct_linear(tree, module, module->items[at]->text, false);
}

/* Before any settings join the module, so that only tensors are taken for weights. */
static dpf_py *construct_child(dpf_tree *tree, dpf_py *owner, const char *key,
                               const char *class_name) {
  dpf_py *child = dpf_name_child(tree, owner, key, class_name);
  construct_linear_children(tree, child);
  return child;
}

/* ---- DPA-2 ---- */

static void construct_embedding(dpf_tree *tree, dpf_py *block, const dpf_py *settings) {
  dpf_construct_nets(tree, block, "filter_layers", settings, false);
  dpf_construct_nets(tree, block, "filter_layers_strip", settings, false);
}

static void construct_three_body(dpf_tree *tree, dpf_py *module, const dpf_py *repinit) {
  dpf_py *block = dpf_name_child(tree, module, "repinit_three_body", "DescrptBlockSeTTebd");
  dpf_put(tree, block, "rcut", dpf_setting(repinit, "three_body_rcut"));
  dpf_put(tree, block, "rcut_smth", dpf_setting(repinit, "three_body_rcut_smth"));
  dpf_put(tree, block, "nnei", dpf_setting(repinit, "three_body_sel"));
  dpf_put(tree, block, "neuron", dpf_setting(repinit, "three_body_neuron"));
  dpf_pass_on(tree, block, repinit, "activation_function");
  dpf_pass_on(tree, block, repinit, "resnet_dt");
  construct_embedding(tree, block, block);
}

static void construct_repinit(dpf_tree *tree, dpf_py *module, const dpf_py *given) {
  const dpf_py *settings = dpf_with_defaults(tree, given, repinit_defaults);
  dpf_py *block = dpf_name_child(tree, module, "repinit", "DescrptBlockSeAtten");
  construct_embedding(tree, block, settings);
  dpf_put(tree, block, "nnei", dpf_setting(settings, "nsel"));
  dpf_put_all(tree, block, settings);
  if (dpf_is_set(dpf_setting(settings, "use_three_body")))
    construct_three_body(tree, module, settings);
  dpf_pass_on(tree, module, settings, "use_three_body");
}

static void construct_repformers(dpf_tree *tree, dpf_py *module, const dpf_py *given,
                                 const dpf_py *excluded) {
  static const dpf_py shift = DPF_REAL(DPF_LOGIT_SHIFT);
  const dpf_py *settings = dpf_with_defaults(tree, given, repformer_defaults);
  dpf_py *block = construct_child(tree, module, "repformers", "DescrptBlockRepformers");
  dpf_py *layers = dpf_name_child(tree, block, "layers", "ModuleList");
  for (int64_t l = 0, count = dpf_count_of(layers); l < count; l++) {
    dpf_py *layer = dpf_name_member(tree, layers, l, "RepformerLayer");
    construct_linear_children(tree, layer);
    if (!has_weights(layer, "attn2_mh_apply")) continue;
    construct_child(tree, layer, "attn2_mh_apply", "Atten2MultiHeadApply");
    dpf_put(tree, construct_child(tree, layer, "attn2g_map", "Atten2Map"), "attnw_shift", &shift);
    dpf_put(tree, dpf_name_child(tree, layer, "attn2_lm", "LayerNorm"), "eps",
            dpf_setting(settings, "ln_eps"));
  }
  dpf_construct_mask(tree, block, "emask", excluded);
  dpf_put(tree, block, "nnei", dpf_setting(settings, "nsel"));
  dpf_put_all(tree, block, settings);
}

void dpf_construct_dpa2(dpf_tree *tree, dpf_py *module, const dpf_py *given) {
  const dpf_py *settings = dpf_with_defaults(tree, given, dpa2_defaults);
  module->text = "DescrptDPA2";
  construct_linear_children(tree, module);
  if (!has_weights(module, "g1_shape_tranform"))
    dpf_name_child(tree, module, "g1_shape_tranform", "Identity");
  dpf_construct_type_embedding(tree, module, "type_embedding", settings);
  construct_repinit(tree, module, dpf_setting(settings, "repinit"));
  construct_repformers(tree, module, dpf_setting(settings, "repformer"),
                       dpf_setting(settings, "exclude_types"));
  dpf_put_all(tree, module, settings);
}

/* ---- DPA-3 ---- */

void dpf_construct_dpa3(dpf_tree *tree, dpf_py *module, const dpf_py *given) {
  const dpf_py *settings = dpf_with_defaults(tree, given, dpa3_defaults);
  module->text = "DescrptDPA3";
  construct_linear_children(tree, module);
  dpf_construct_type_embedding(tree, module, "type_embedding", settings);
  if (dpf_is_set(dpf_setting(settings, "add_chg_spin_ebd"))) {
    dpf_construct_type_embedding(tree, module, "chg_embedding", NULL);
    dpf_construct_type_embedding(tree, module, "spin_embedding", NULL);
  }
  dpf_py *block = construct_child(tree, module, "repflows", "DescrptBlockRepflows");
  dpf_py *layers = dpf_name_child(tree, block, "layers", "ModuleList");
  for (int64_t l = 0, count = dpf_count_of(layers); l < count; l++)
    construct_linear_children(tree, dpf_name_member(tree, layers, l, "RepFlowLayer"));
  dpf_construct_mask(tree, block, "emask", dpf_setting(settings, "exclude_types"));
  dpf_put_all(tree, block,
              dpf_with_defaults(tree, dpf_setting(settings, "repflow"), repflow_defaults));
  dpf_put_all(tree, module, settings);
}
