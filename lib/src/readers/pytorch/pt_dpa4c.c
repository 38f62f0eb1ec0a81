#include "readers/pytorch/pt_dpa4c.h"

static const dpf_default_setting defaults[] = {
    {"channels", DPF_INTEGER(32)},      {"lmax", DPF_INTEGER(2)},
    {"basis_type", DPF_TEXT("bessel")}, {"n_radial", DPF_INTEGER(16)},
    {"radial_modes", DPF_INTEGER(0)},   {0}};

static void name_layers(dpf_tree *tree, dpf_py *owner, const char *key) {
  dpf_py *list = dpf_name_child(tree, owner, key, "ModuleList");
  for (size_t at = 0; list && at < list->count && at / 2 < DPF_MAX_ATTRIBUTES; at += 2)
    dpf_name_child(tree, list, list->items[at]->text, "MLPLayer");
}

static void name_swiglu(dpf_tree *tree, dpf_py *owner, const char *key) {
  name_layers(tree, dpf_name_child(tree, owner, key, "SwiGLUMLP"), "layers");
}

void dpf_construct_dpa4c(dpf_tree *tree, dpf_py *module, const dpf_py *settings) {
  module->text = "DescrptDPA4C";
  dpf_name_child(tree, module, "type_embedding", "SeZMTypeEmbedding");
  dpf_name_child(tree, module, "radial_basis", "RadialBasis");
  name_swiglu(tree, module, "radial_embedding");
  name_swiglu(tree, dpf_name_child(tree, module, "pair_film", "OrderedPairFiLM"), "network");
  if (dpf_is_set(dpf_setting(module, "radial_mode_head")))
    dpf_name_child(tree, module, "radial_mode_head", "MLPLayer");
  dpf_py *readout = dpf_name_child(tree, module, "readout", "InvariantReadout");
  name_layers(tree, readout, "channel_alignment");
  name_layers(tree, readout, "probe_projections");
  if (dpf_is_set(dpf_setting(module, "charge_spin_embedding"))) {
    dpf_py *state = dpf_name_child(tree, module, "charge_spin_embedding", "ChargeStateEmbedding");
    dpf_name_child(tree, state, "charge_embedding", "SeZMTypeEmbedding");
    dpf_name_child(tree, state, "spin_embedding", "SeZMTypeEmbedding");
    name_swiglu(tree, state, "network");
  }
  dpf_construct_mask(tree, module, "emask", dpf_setting(settings, "exclude_types"));
  dpf_put_all(tree, module, dpf_with_defaults(tree, settings, defaults));
}
