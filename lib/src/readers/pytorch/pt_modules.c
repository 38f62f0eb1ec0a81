#include "readers/pytorch/pt_modules.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "readers/pytorch/modules/pytorch.h"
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
static const dpf_default_setting fitting_defaults[] = {{"activation_function", DPF_TEXT("tanh")},
                                                       {"resnet_dt", DPF_INTEGER(1)},
                                                       {"numb_fparam", DPF_INTEGER(0)},
                                                       {"numb_aparam", DPF_INTEGER(0)},
                                                       {0}};

static const char *type_of(const dpf_py *settings, const char *otherwise) {
  const dpf_py *type = dpf_setting(settings, "type");
  return type->kind == DPF_PY_TEXT ? type->text : otherwise;
}

/* For a type that has no constructor here: a class that will be refused by this name. */
static void name_by_type(dpf_tree *tree, dpf_py *module, const char *family, const char *type) {
  char name[64];
  (void)snprintf(name, sizeof name, "%s:%.40s", family, type);
  const char *copy = dpf_pickle_copy(tree->pickle, name, strlen(name), tree->view->file);
  if (module && copy) module->text = copy;
}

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
  const char *type = type_of(settings, "");
  for (size_t k = 0; module && k < sizeof descriptor_kinds / sizeof *descriptor_kinds; k++)
    if (dpf_is_one_of(type, descriptor_kinds[k].types)) {
      construct_local(tree, module, settings, &descriptor_kinds[k]);
      return descriptor_kinds[k].is_dpa1;
    }
  if (module && strcmp(type, "dpa2") == 0) dpf_construct_dpa2(tree, module, settings);
  else if (module && strcmp(type, "dpa3") == 0) dpf_construct_dpa3(tree, module, settings);
  else if (module && strcmp(type, "dpa4c") == 0) dpf_construct_dpa4c(tree, module, settings);
  else name_by_type(tree, module, "Descriptor", type);
  dpf_put_all(tree, module, settings);
  return true;
}

static bool construct_descriptor(dpf_tree *tree, dpf_py *atomic, const dpf_py *settings) {
  dpf_py *module = dpf_name_child(tree, atomic, "descriptor", "DescrptHybrid");
  if (strcmp(type_of(settings, ""), "hybrid") != 0) return construct_part(tree, module, settings);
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

/* For each entry of atom_ener, whether it has a value. */
static const dpf_py *flag_energies(dpf_tree *tree, const dpf_py *energies) {
  if (energies->kind != DPF_PY_LIST) return energies;
  dpf_py *flags = dpf_make(tree, (dpf_py){.kind = DPF_PY_LIST});
  for (size_t t = 0; flags && t < energies->count; t++) {
    dpf_py *flag = (dpf_py *)(energies->items[t]->kind == DPF_PY_NONE ? &dpf_no : &dpf_yes);
    if (!dpf_pickle_append(tree->pickle, flags, &flag, 1, tree->view->file)) return NULL;
  }
  return flags;
}

static void construct_fitting(dpf_tree *tree, dpf_py *atomic, const dpf_py *given,
                              bool mixed_types) {
  dpf_py *module = dpf_name_child(tree, atomic, "fitting_net", "EnergyFittingNet");
  const char *type = type_of(given, "ener");
  if (strcmp(type, "ener") != 0) {
    name_by_type(tree, module, "Fitting", type);
    return;
  }
  const dpf_py *settings = dpf_with_defaults(tree, given, fitting_defaults);
  dpf_construct_nets(tree, module, "filter_layers", settings, true);
  dpf_construct_mask(tree, module, "emask", dpf_setting(settings, "exclude_types"));
  dpf_put(tree, module, "mixed_types", mixed_types ? &dpf_yes : &dpf_no);
  dpf_put(tree, module, "default_fparam_tensor", dpf_setting(settings, "default_fparam"));
  dpf_put(tree, module, "remove_vaccum_contribution",
          flag_energies(tree, dpf_setting(settings, "atom_ener")));
  dpf_put_all(tree, module, settings);
}

/* Of the types of model that are not refused. */
static bool is_dpa4(const dpf_py *settings) {
  return strcmp(type_of(settings, "standard"), "standard") != 0;
}

static void construct_dpa4(dpf_tree *tree, const dpf_py *root, dpf_py *atomic,
                           const dpf_py *settings) {
  if (dpf_is_set(dpf_setting(atomic, "models")))
    (void)DPF_UNSUPPORTED(tree->view->file, "a bridging_method under `dp --pt-expt`");
  dpf_py *descriptor = dpf_name_child(tree, atomic, "descriptor", DPF_DPA4_CLASS);
  dpf_name_child(tree, atomic, "fitting_net", DPF_DPA4_CLASS);
  dpf_put(tree, descriptor, "settings", settings);
  if (dpf_is_set(dpf_setting(root, "inter_potential")))
    dpf_pass_on(tree, descriptor, root, "inter_potential");
}

static void construct_learned(dpf_tree *tree, dpf_py *atomic, const dpf_py *settings) {
  const bool mixed_types = construct_descriptor(tree, atomic, dpf_setting(settings, "descriptor"));
  construct_fitting(tree, atomic, dpf_setting(settings, "fitting_net"), mixed_types);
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

static bool check_model_settings(dpf_tree *tree, const dpf_py *given) {
  dpf_py *settings = dpf_make(tree, (dpf_py){.kind = DPF_PY_OBJECT});
  name_by_type(tree, settings, "Model", type_of(given, "standard"));
  dpf_put_all(tree, settings, given);
  if (tree->view->file->status != DPF_OK ||
      !dpf_check_class(tree->view, settings, DPF_CLASS_MODEL_SETTINGS))
    return false;
  const char *bridging = dpf_setting(given, "bridging_method")->text;
  return bridging[0] == '\0' || strcasecmp(bridging, "none") == 0 ||
         (is_dpa4(given) && strcasecmp(bridging, "zbl") == 0) ||
         DPF_UNSUPPORTED(tree->view->file, "a bridging_method");
}

bool dpf_construct_model(dpf_tree *tree, dpf_py *root, const dpf_py *settings) {
  if (!check_model_settings(tree, settings)) return false;
  const bool zbl = dpf_setting(settings, "use_srtab") != &dpf_absent;
  root->text = "EnergyModel";
  dpf_py *atomic = dpf_name_child(tree, root, "atomic_model",
                                  zbl ? "DPZBLLinearEnergyAtomicModel" : "DPEnergyAtomicModel");
  if (zbl && is_dpa4(settings)) return DPF_UNSUPPORTED(tree->view->file, "use_srtab with DPA-4");
  if (zbl) construct_zbl(tree, atomic, settings);
  else if (is_dpa4(settings)) construct_dpa4(tree, root, atomic, settings);
  else construct_learned(tree, atomic, settings);
  dpf_pass_on(tree, atomic, settings, "type_map");
  dpf_construct_mask(tree, atomic, "atom_excl", dpf_setting(settings, "atom_exclude_types"));
  dpf_construct_mask(tree, atomic, "pair_excl", dpf_setting(settings, "pair_exclude_types"));
  return tree->view->file->status == DPF_OK;
}
