#include "readers/pytorch/pt_modules.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "readers/pytorch/modules/pytorch.h"

#define INTEGER(value) \
  { DPF_PY_INTEGER, value, value, .text = "" }
#define REAL(value) \
  { DPF_PY_FLOAT, .number = (value), .text = "" }
#define TEXT(value) \
  { DPF_PY_TEXT, .text = (value) }

static const dpf_py no = INTEGER(0), yes = INTEGER(1), linear = TEXT("linear");

/* These are the constructors' defaults, which DeePMD-kit too takes when it loads a checkpoint. A
 * training input's differ, but are written out before it is saved. */
typedef struct {
  const char *key;
  dpf_py value;
} default_setting;

static const default_setting descriptor_defaults[] = {
    {"activation_function", TEXT("tanh")}, {"env_protection", REAL(0)}, {0}};
static const default_setting se_a_defaults[] = {{"type_one_side", INTEGER(1)}, {0}};
static const default_setting dpa1_defaults[] = {{"type_one_side", INTEGER(0)},
                                                {"tebd_input_mode", TEXT("concat")},
                                                {"smooth_type_embedding", INTEGER(1)},
                                                {"concat_output_tebd", INTEGER(1)},
                                                {"use_econf_tebd", INTEGER(0)},
                                                {"attn_layer", INTEGER(2)},
                                                {"attn_dotr", INTEGER(1)},
                                                {"normalize", INTEGER(1)},
                                                {"scaling_factor", REAL(1)},
                                                {"ln_eps", REAL(1e-5)},
                                                {0}};
static const default_setting fitting_defaults[] = {{"activation_function", TEXT("tanh")},
                                                   {"resnet_dt", INTEGER(1)},
                                                   {"numb_fparam", INTEGER(0)},
                                                   {"numb_aparam", INTEGER(0)},
                                                   {0}};

static void put_defaults(dpf_tree *tree, dpf_py *module, const default_setting *defaults) {
  for (; defaults->key; defaults++) dpf_put(tree, module, defaults->key, &defaults->value);
}

static const dpf_py *get(const dpf_py *settings, const char *key) {
  return settings ? dpf_attribute(settings, key) : &dpf_absent;
}

static dpf_py *with_defaults(dpf_tree *tree, const dpf_py *given, const default_setting *defaults) {
  dpf_py *settings = dpf_make(tree, (dpf_py){.kind = DPF_PY_OBJECT});
  dpf_put_all(tree, settings, given);
  put_defaults(tree, settings, defaults);
  return settings;
}

static void pass_on(dpf_tree *tree, dpf_py *module, const dpf_py *settings, const char *key) {
  dpf_put(tree, module, key, get(settings, key));
}

static const char *type_of(const dpf_py *settings, const char *otherwise) {
  const dpf_py *type = get(settings, "type");
  return type->kind == DPF_PY_TEXT ? type->text : otherwise;
}

/* For a type that has no constructor here: a class that will be refused by this name. */
static void name_by_type(dpf_tree *tree, dpf_py *module, const char *family, const char *type) {
  char name[64];
  (void)snprintf(name, sizeof name, "%s:%.40s", family, type);
  const char *copy = dpf_pickle_copy(tree->pickle, name, strlen(name), tree->view->file);
  if (module && copy) module->text = copy;
}

static int64_t count_of(const dpf_py *list) { return list ? dpf_member_count(list) : 0; }

/* The readers take a list of excluded types in the place of a mask. */
static void construct_mask(dpf_tree *tree, dpf_py *module, const char *key, const dpf_py *types) {
  if (types->kind != DPF_PY_LIST && types->kind != DPF_PY_NONE)
    (void)DPF_CORRUPT(tree->view->file, "its excluded types are not a list");
  dpf_put(tree, dpf_name_child(tree, module, key, "ExcludeMask"), "type_mask", types);
}

/* ---- Nets ---- */

typedef struct {
  const dpf_py *activation;
  bool resnet, resnet_dt, needs_bias;
} layer_options;

static const layer_options projection = {&linear, .needs_bias = true};

static void construct_layer(dpf_tree *tree, dpf_py *layer, layer_options options) {
  if (!layer) return;
  const dpf_tensor matrix = tree->view->measure(get(layer, "matrix"));
  const bool has_idt =
      options.resnet_dt && (matrix.columns == matrix.rows || matrix.columns == 2 * matrix.rows);
  if (has_idt != dpf_is_set(get(layer, "idt")) ||
      (options.needs_bias && !dpf_is_set(get(layer, "bias"))))
    (void)DPF_CORRUPT(tree->view->file, "a layer's weights do not match its settings");
  dpf_put(tree, dpf_name_child(tree, layer, "activate", "ActivationFn"), "activation",
          options.activation);
  dpf_put(tree, layer, "resnet", options.resnet ? &yes : &no);
}

/* A fitting net ends in one more layer than `neuron` has. */
static void construct_nets(dpf_tree *tree, dpf_py *owner, const char *key, const dpf_py *settings,
                           bool is_fitting) {
  enum { DEFAULT_DEPTH = 3 };
  const dpf_py *widths = get(settings, "neuron");
  const int64_t depth = widths == &dpf_absent ? DEFAULT_DEPTH : count_of(widths);
  const layer_options hidden = {get(settings, "activation_function"), true,
                                dpf_is_set(get(settings, "resnet_dt")), true};
  dpf_py *collection = dpf_name_child(tree, owner, key, "NetworkCollection");
  dpf_py *nets = dpf_name_child(tree, collection, "networks", "ModuleList");
  for (int64_t n = 0, count = count_of(nets); n < count; n++) {
    dpf_py *net = dpf_name_member(tree, nets, n, is_fitting ? "FN" : "EN");
    dpf_py *layers = dpf_name_child(tree, net, "layers", "ModuleList");
    if (count_of(layers) != depth + is_fitting) {
      (void)DPF_CORRUPT(tree->view->file, "a net's layers do not match its 'neuron'");
      return;
    }
    for (int64_t l = 0; l < depth + is_fitting; l++)
      construct_layer(tree, dpf_name_member(tree, layers, l, "MLPLayer"),
                      l < depth ? hidden : projection);
  }
}

/* The 3.0 betas gave it a bias with no setting for that. */
static void construct_type_embedding(dpf_tree *tree, dpf_py *owner, const dpf_py *settings) {
  dpf_py *holder = dpf_name_child(tree, owner, "type_embedding", "TypeEmbedNet");
  if (tree->exportable) dpf_nest(tree, holder, "embedding");
  dpf_py *module = dpf_name_child(tree, holder, "embedding", "TypeEmbedNetConsistent");
  dpf_py *net = dpf_name_child(tree, module, "embedding_net", "EN");
  dpf_py *layers = dpf_name_child(tree, net, "layers", "ModuleList");
  construct_layer(
      tree, dpf_name_member(tree, layers, 0, "MLPLayer"),
      (layer_options){&linear, true, false, dpf_is_set(get(settings, "use_tebd_bias"))});
  pass_on(tree, module, settings, "use_econf_tebd");
}

/* ---- Descriptors ---- */

static void construct_attention(dpf_tree *tree, dpf_py *block, const dpf_py *settings) {
  dpf_py *attention = dpf_name_child(tree, block, "dpa1_attention", "NeighborGatedAttention");
  dpf_py *rounds = dpf_name_child(tree, attention, "attention_layers", "ModuleList");
  dpf_put(tree, attention, "layer_num", get(settings, "attn_layer"));
  for (int64_t r = 0, count = count_of(rounds); r < count; r++) {
    dpf_py *round = dpf_name_member(tree, rounds, r, "NeighborGatedAttentionLayer");
    dpf_py *gated = dpf_name_child(tree, round, "attention_layer", "GatedAttentionLayer");
    construct_layer(tree, dpf_name_child(tree, gated, "in_proj", "MLPLayer"), projection);
    construct_layer(tree, dpf_name_child(tree, gated, "out_proj", "MLPLayer"), projection);
    dpf_put(tree, gated, "num_heads", &yes);
    dpf_put(tree, gated, "smooth", get(settings, "smooth_type_embedding"));
    dpf_put(tree, gated, "dotr", get(settings, "attn_dotr"));
    pass_on(tree, gated, settings, "normalize");
    pass_on(tree, gated, settings, "temperature");
    pass_on(tree, gated, settings, "scaling_factor");
    dpf_put(tree, dpf_name_child(tree, round, "attn_layer_norm", "LayerNorm"), "eps",
            get(settings, "ln_eps"));
  }
}

static void construct_dpa1(dpf_tree *tree, dpf_py *module, dpf_py *block, dpf_py *settings) {
  static const dpf_py strip = TEXT("strip"), concat = TEXT("concat");
  if (!block) return;
  const dpf_py *stripped = get(settings, "stripped_type_embedding");
  if (stripped->kind != DPF_PY_NONE)
    dpf_put(tree, block, "tebd_input_mode", dpf_is_set(stripped) ? &strip : &concat);
  if (dpf_is_of_class(tree->view, module, DPF_CLASS_DPA1_V2))
    dpf_put(tree, block, "tebd_input_mode", &strip);
  put_defaults(tree, settings, dpa1_defaults);
  construct_type_embedding(tree, module, settings);
  construct_nets(tree, block, "filter_layers_strip", settings, false);
  construct_attention(tree, block, settings);
  pass_on(tree, module, settings, "concat_output_tebd");
  dpf_put(tree, block, "smooth", get(settings, "smooth_type_embedding"));
  dpf_py *sel = (dpf_py *)get(settings, "sel");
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
  static const dpf_py axes[] = {INTEGER(16), INTEGER(8)}; /* by `exportable` */
  dpf_py *settings = with_defaults(tree, given, descriptor_defaults), *block = module;
  module->text = kind->class_name;
  if (kind->block_key) {
    if (tree->exportable && !kind->is_dpa1) dpf_nest(tree, module, kind->block_key);
    block = dpf_name_child(tree, module, kind->block_key, kind->block_class);
  }
  if (kind->has_axis) dpf_put(tree, settings, "axis_neuron", &axes[tree->exportable]);
  if (kind->is_dpa1) construct_dpa1(tree, module, block, settings);
  else put_defaults(tree, settings, se_a_defaults);
  construct_nets(tree, block, "filter_layers", settings, false);
  construct_mask(tree, block, "emask", get(settings, "exclude_types"));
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
  name_by_type(tree, module, "Descriptor", type);
  dpf_put_all(tree, module, settings);
  return true;
}

static bool construct_descriptor(dpf_tree *tree, dpf_py *atomic, const dpf_py *settings) {
  dpf_py *module = dpf_name_child(tree, atomic, "descriptor", "DescrptHybrid");
  if (strcmp(type_of(settings, ""), "hybrid") != 0) return construct_part(tree, module, settings);
  dpf_py *parts = dpf_name_child(tree, module, "descrpt_list", "ModuleList");
  const dpf_py *list = get(settings, "list");
  const int64_t count = count_of(list);
  if (count != count_of(parts) || list->kind != DPF_PY_LIST)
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
    dpf_py *flag = (dpf_py *)(energies->items[t]->kind == DPF_PY_NONE ? &no : &yes);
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
  const dpf_py *settings = with_defaults(tree, given, fitting_defaults);
  construct_nets(tree, module, "filter_layers", settings, true);
  construct_mask(tree, module, "emask", get(settings, "exclude_types"));
  dpf_put(tree, module, "mixed_types", mixed_types ? &yes : &no);
  dpf_put(tree, module, "default_fparam_tensor", get(settings, "default_fparam"));
  dpf_put(tree, module, "remove_vaccum_contribution",
          flag_energies(tree, get(settings, "atom_ener")));
  dpf_put_all(tree, module, settings);
}

static void construct_learned(dpf_tree *tree, dpf_py *atomic, const dpf_py *settings) {
  const bool mixed_types = construct_descriptor(tree, atomic, get(settings, "descriptor"));
  construct_fitting(tree, atomic, get(settings, "fitting_net"), mixed_types);
}

static void construct_zbl(dpf_tree *tree, dpf_py *atomic, const dpf_py *settings) {
  static const dpf_py softness = REAL(0.1);
  dpf_py *terms = dpf_name_child(tree, atomic, "models", "ModuleList");
  dpf_py *learned = dpf_name_member(tree, terms, 0, "DPAtomicModel");
  construct_learned(tree, learned, settings);
  pass_on(tree, learned, settings, "type_map");
  dpf_put(tree, learned, "_observed_type", &no); /* which marks a release after 3.1.0 */
  pass_on(tree, dpf_name_member(tree, terms, 1, "PairTabAtomicModel"), settings, "type_map");
  pass_on(tree, atomic, settings, "sw_rmin");
  pass_on(tree, atomic, settings, "sw_rmax");
  /* `dp --pt` ignores this setting. */
  if (tree->exportable) pass_on(tree, atomic, settings, "smin_alpha");
  dpf_put(tree, atomic, "smin_alpha", &softness);
}

static bool check_model_settings(dpf_tree *tree, const dpf_py *given) {
  dpf_py *settings = dpf_make(tree, (dpf_py){.kind = DPF_PY_OBJECT});
  name_by_type(tree, settings, "Model", type_of(given, "standard"));
  dpf_put_all(tree, settings, given);
  if (tree->view->file->status != DPF_OK ||
      !dpf_check_class(tree->view, settings, DPF_CLASS_MODEL_SETTINGS))
    return false;
  const char *bridging = get(given, "bridging_method")->text;
  return bridging[0] == '\0' || strcasecmp(bridging, "none") == 0 ||
         DPF_UNSUPPORTED(tree->view->file, "a bridging_method");
}

bool dpf_construct_model(dpf_tree *tree, dpf_py *root, const dpf_py *settings) {
  if (!check_model_settings(tree, settings)) return false;
  const bool zbl = get(settings, "use_srtab") != &dpf_absent;
  root->text = "EnergyModel";
  dpf_py *atomic = dpf_name_child(tree, root, "atomic_model",
                                  zbl ? "DPZBLLinearEnergyAtomicModel" : "DPEnergyAtomicModel");
  if (zbl) construct_zbl(tree, atomic, settings);
  else construct_learned(tree, atomic, settings);
  pass_on(tree, atomic, settings, "type_map");
  construct_mask(tree, atomic, "atom_excl", get(settings, "atom_exclude_types"));
  construct_mask(tree, atomic, "pair_excl", get(settings, "pair_exclude_types"));
  return tree->view->file->status == DPF_OK;
}
