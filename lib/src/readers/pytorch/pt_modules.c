#include "readers/pytorch/pt_modules.h"

#include <string.h>

#include "readers/pytorch/pt_dpa4.h"
#include "readers/pytorch/pt_dpa4c.h"
#include "readers/pytorch/pt_message_passing.h"
#include "readers/pytorch/pt_settings.h"

static const dpf_default_setting descriptor_defaults[] = {
    {"activation_function", DPF_TEXT("tanh")}, {"env_protection", DPF_REAL(0)}, {0}};
static const dpf_default_setting se_a_defaults[] = {{"type_one_side", DPF_INTEGER(1)}, {0}};
static const dpf_default_setting dpa1_defaults[] = {{"type_one_side", DPF_INTEGER(0)},
                                                    {"tebd_input_mode", DPF_TEXT("concat")},
                                                    {"smooth_type_embedding", DPF_INTEGER(1)},
                                                    {"concat_output_tebd", DPF_INTEGER(1)},
                                                    {"attn_layer", DPF_INTEGER(2)},
                                                    {"attn_dotr", DPF_INTEGER(1)},
                                                    {"normalize", DPF_INTEGER(1)},
                                                    {"scaling_factor", DPF_REAL(1)},
                                                    {"ln_eps", DPF_REAL(1e-5)},
                                                    {0}};

/* ---- Descriptors ---- */

static void construct_attention(dpf_tree *tree, dpf_py *block, const dpf_py *settings) {
  dpf_py *attention = dpf_name_child(tree, block, "dpa1_attention", "NeighborGatedAttention");
  dpf_py *rounds = dpf_name_child(tree, attention, "attention_layers", "ModuleList");
  dpf_put(tree, attention, "layer_num", dpf_setting(settings, "attn_layer"));
  for (int64_t r = 0, count = dpf_count_of(rounds); r < count; r++) {
    dpf_py *round = dpf_name_member(tree, rounds, r, "NeighborGatedAttentionLayer");
    dpf_py *gated = dpf_name_child(tree, round, "attention_layer", "GatedAttentionLayer");
    dpf_construct_linear(tree, gated, "in_proj", true);
    dpf_construct_linear(tree, gated, "out_proj", true);
    dpf_put(tree, gated, "num_heads", &dpf_yes);
    dpf_put(tree, gated, "smooth", dpf_setting(settings, "smooth_type_embedding"));
    dpf_put(tree, gated, "dotr", dpf_setting(settings, "attn_dotr"));
    dpf_pass_on(tree, gated, settings, "normalize");
    dpf_pass_on(tree, gated, settings, "temperature");
    dpf_pass_on(tree, gated, settings, "scaling_factor");
    dpf_put(tree, dpf_name_child(tree, round, "attn_layer_norm", "LayerNorm"), "eps",
            dpf_setting(settings, "ln_eps"));
  }
}

static void construct_dpa1(dpf_tree *tree, dpf_py *module, dpf_py *block, dpf_py *settings) {
  static const dpf_py strip = DPF_TEXT("strip"), concat = DPF_TEXT("concat");
  if (!block) return;
  const dpf_py *stripped = dpf_setting(settings, "stripped_type_embedding");
  if (stripped->kind != DPF_PY_NONE)
    dpf_put(tree, block, "tebd_input_mode", dpf_is_set(stripped) ? &strip : &concat);
  if (dpf_is_of_class(tree->view, module, DPF_CLASS_DPA1_V2))
    dpf_put(tree, block, "tebd_input_mode", &strip);
  dpf_put_defaults(tree, settings, dpa1_defaults);
  dpf_construct_type_embedding(tree, module, "type_embedding", settings);
  dpf_construct_nets(tree, block, "filter_layers_strip", settings, false);
  construct_attention(tree, block, settings);
  dpf_pass_on(tree, module, settings, "concat_output_tebd");
  dpf_put(tree, block, "smooth", dpf_setting(settings, "smooth_type_embedding"));
  dpf_py *sel = (dpf_py *)dpf_setting(settings, "sel");
  if (sel->kind != DPF_PY_INTEGER) return;
  dpf_py *list = dpf_make(tree, (dpf_py){.kind = DPF_PY_LIST});
  if (list && dpf_pickle_append(tree->pickle, list, &sel, 1, tree->view->file))
    dpf_put(tree, block, "sel", list);
}

typedef struct {
  const char *types; /* as an input may name it */
  const char *class_name, *block_key, *block_class;
  bool has_axis, is_dpa1;
} descriptor_kind;

static const descriptor_kind descriptor_kinds[] = {
    {"se_e2_a se_a", "DescrptSeA", "sea", "DescrptBlockSeA", true, false},
    {"se_e2_r se_r", "DescrptSeR", NULL, NULL, false, false},
    {"se_e3 se_at se_a_3be", "DescrptSeT", "seat", "DescrptBlockSeT", false, false},
    {"se_atten dpa1", "DescrptDPA1", "se_atten", "DescrptBlockSeAtten", true, true},
    {"se_atten_v2", "DescrptSeAttenV2", "se_atten", "DescrptBlockSeAtten", true, true}};

static void construct_local(dpf_tree *tree, dpf_py *module, const dpf_py *given,
                            const descriptor_kind *kind) {
  static const dpf_py axes[] = {DPF_INTEGER(16), DPF_INTEGER(8)}; /* by `exportable` */
  dpf_py *settings = dpf_with_defaults(tree, given, descriptor_defaults), *block = module;
  module->text = kind->class_name;
  if (kind->block_key) {
    if (tree->exportable && !kind->is_dpa1) dpf_nest(tree, module, kind->block_key);
    block = dpf_name_child(tree, module, kind->block_key, kind->block_class);
  }
  if (kind->has_axis) dpf_put(tree, settings, "axis_neuron", &axes[tree->exportable]);
  if (kind->is_dpa1) construct_dpa1(tree, module, block, settings);
  else dpf_put_defaults(tree, settings, se_a_defaults);
  dpf_construct_nets(tree, block, "filter_layers", settings, false);
  dpf_construct_mask(tree, block, "emask", dpf_setting(settings, "exclude_types"));
  dpf_put_all(tree, block, settings);
}

/* Returns whether all types share its slots, and so the fitting net. */
static bool construct_part(dpf_tree *tree, dpf_py *module, const dpf_py *settings) {
  const char *type = dpf_type_of(settings, "");
  for (size_t k = 0; module && k < sizeof descriptor_kinds / sizeof *descriptor_kinds; k++)
    if (dpf_is_one_of(type, descriptor_kinds[k].types)) {
      construct_local(tree, module, settings, &descriptor_kinds[k]);
      return descriptor_kinds[k].is_dpa1;
    }
  if (module && strcmp(type, "dpa2") == 0) dpf_construct_dpa2(tree, module, settings);
  else if (module && strcmp(type, "dpa3") == 0) dpf_construct_dpa3(tree, module, settings);
  else if (module && strcmp(type, "dpa4c") == 0) dpf_construct_dpa4c(tree, module, settings);
  else dpf_name_by_type(tree, module, "Descriptor", type);
  dpf_put_all(tree, module, settings);
  return true;
}

static bool construct_descriptor(dpf_tree *tree, dpf_py *atomic, const dpf_py *settings) {
  dpf_py *module = dpf_name_child(tree, atomic, "descriptor", "DescrptHybrid");
  if (strcmp(dpf_type_of(settings, ""), "hybrid") != 0)
    return construct_part(tree, module, settings);
  dpf_py *parts = dpf_name_child(tree, module, "descrpt_list", "ModuleList");
  const dpf_py *list = dpf_setting(settings, "list");
  const int64_t count = dpf_count_of(list);
  if (count != dpf_count_of(parts) || list->kind != DPF_PY_LIST)
    return DPF_CORRUPT(tree->view->file, "a hybrid's weights do not match its list");
  bool mixed_types = false;
  for (int64_t p = 0; p < count && tree->view->file->status == DPF_OK; p++)
    mixed_types |=
        construct_part(tree, dpf_name_member(tree, parts, p, "descriptor"), dpf_member(list, p));
  dpf_put_all(tree, module, settings);
  return mixed_types;
}

/* ---- Models ---- */

static void construct_learned(dpf_tree *tree, dpf_py *atomic, const dpf_py *settings) {
  const bool mixed_types = construct_descriptor(tree, atomic, dpf_setting(settings, "descriptor"));
  dpf_construct_fitting(tree, atomic, dpf_setting(settings, "fitting_net"), mixed_types);
}

static void construct_zbl(dpf_tree *tree, dpf_py *atomic, const dpf_py *settings) {
  static const dpf_py softness = DPF_REAL(0.1);
  dpf_py *terms = dpf_name_child(tree, atomic, "models", "ModuleList");
  dpf_py *learned = dpf_name_member(tree, terms, 0, "DPAtomicModel");
  construct_learned(tree, learned, settings);
  dpf_pass_on(tree, learned, settings, "type_map");
  dpf_put(tree, learned, "_observed_type", &dpf_no); /* which marks a release after 3.1.0 */
  dpf_pass_on(tree, dpf_name_member(tree, terms, 1, "PairTabAtomicModel"), settings, "type_map");
  dpf_pass_on(tree, atomic, settings, "sw_rmin");
  dpf_pass_on(tree, atomic, settings, "sw_rmax");
  /* `dp --pt` ignores this setting. */
  if (tree->exportable) dpf_pass_on(tree, atomic, settings, "smin_alpha");
  dpf_put(tree, atomic, "smin_alpha", &softness);
}

/* DeePMD-kit takes nothing of a member's settings but its types and its nets or table. */
static bool construct_member(dpf_tree *tree, dpf_py *members, int64_t index, const dpf_py *whole) {
  const dpf_py *settings = dpf_member(dpf_setting(whole, "models"), index);
  const bool is_table = strcmp(dpf_type_of(settings, ""), "pairtab") == 0;
  if (!dpf_check_model_settings(tree, settings,
                                is_table ? DPF_CLASS_TABLE_SETTINGS : DPF_CLASS_MODEL_SETTINGS))
    return false;
  if (dpf_is_bridged(settings)) return DPF_UNSUPPORTED(tree->view->file, "a bridging_method");
  dpf_py *member =
      dpf_name_member(tree, members, index, is_table ? "PairTabAtomicModel" : "DPAtomicModel");
  if (is_table) {
    dpf_pass_on(tree, member, settings, "rcut");
    dpf_pass_on(tree, member, settings, "sel");
  } else {
    construct_learned(tree, member, settings);
  }
  dpf_pass_on(tree, member, settings, "type_map");
  dpf_pass_on(tree, member, whole, "type_map");
  dpf_put(tree, member, "_observed_type", &dpf_no);
  return tree->view->file->status == DPF_OK;
}

static bool construct_linear(dpf_tree *tree, dpf_py *root, const dpf_py *settings) {
  if (!dpf_check_model_settings(tree, settings, DPF_CLASS_SUM_SETTINGS)) return false;
  dpf_py *atomic = dpf_name_child(tree, root, "atomic_model", "LinearEnergyAtomicModel");
  dpf_py *members = dpf_name_child(tree, atomic, "models", "ModuleList");
  const int64_t count = dpf_count_of(members);
  if (count != dpf_count_of(dpf_setting(settings, "models")))
    return DPF_CORRUPT(tree->view->file, "a linear_ener's weights do not match its models");
  for (int64_t m = 0; m < count && m <= DPF_MAX_PARTS; m++)
    if (!construct_member(tree, members, m, settings)) return false;
  dpf_pass_on(tree, atomic, settings, "weights");
  dpf_construct_types(tree, atomic, settings);
  return tree->view->file->status == DPF_OK;
}

bool dpf_construct_model(dpf_tree *tree, dpf_py *root, const dpf_py *settings) {
  root->text = "EnergyModel";
  if (dpf_is_dpa4(tree, settings)) return dpf_construct_dpa4(tree, root, settings);
  if (strcmp(dpf_type_of(settings, ""), "linear_ener") == 0)
    return construct_linear(tree, root, settings);
  if (!dpf_check_model_settings(tree, settings, DPF_CLASS_MODEL_SETTINGS)) return false;
  if (dpf_is_bridged(settings)) return DPF_UNSUPPORTED(tree->view->file, "a bridging_method");
  const bool zbl = dpf_setting(settings, "use_srtab") != &dpf_absent;
  dpf_py *atomic = dpf_name_child(tree, root, "atomic_model",
                                  zbl ? "DPZBLLinearEnergyAtomicModel" : "DPEnergyAtomicModel");
  if (zbl) construct_zbl(tree, atomic, settings);
  else construct_learned(tree, atomic, settings);
  dpf_construct_types(tree, atomic, settings);
  return tree->view->file->status == DPF_OK;
}
