#include "readers/pytorch/pt_settings.h"

#include <stdio.h>
#include <string.h>

const dpf_py dpf_no = DPF_INTEGER(0), dpf_yes = DPF_INTEGER(1);
static const dpf_py linear = DPF_TEXT("linear");

void dpf_put_defaults(dpf_tree *tree, dpf_py *module, const dpf_default_setting *defaults) {
  for (; defaults->key; defaults++) dpf_put(tree, module, defaults->key, &defaults->value);
}

const dpf_py *dpf_setting(const dpf_py *settings, const char *key) {
  return settings ? dpf_attribute(settings, key) : &dpf_absent;
}

dpf_py *dpf_with_defaults(dpf_tree *tree, const dpf_py *given,
                          const dpf_default_setting *defaults) {
  dpf_py *settings = dpf_make(tree, (dpf_py){.kind = DPF_PY_OBJECT});
  dpf_put_all(tree, settings, given);
  dpf_put_defaults(tree, settings, defaults);
  return settings;
}

void dpf_pass_on(dpf_tree *tree, dpf_py *module, const dpf_py *settings, const char *key) {
  dpf_put(tree, module, key, dpf_setting(settings, key));
}

const char *dpf_type_of(const dpf_py *settings, const char *otherwise) {
  const dpf_py *type = dpf_setting(settings, "type");
  return type->kind == DPF_PY_TEXT ? type->text : otherwise;
}

void dpf_name_by_type(dpf_tree *tree, dpf_py *module, const char *family, const char *type) {
  char name[64];
  (void)snprintf(name, sizeof name, "%s:%.40s", family, type);
  const char *copy = dpf_pickle_copy(tree->pickle, name, strlen(name), tree->view->file);
  if (module && copy) module->text = copy;
}

bool dpf_check_model_settings(dpf_tree *tree, const dpf_py *given, dpf_class expected) {
  dpf_py *settings = dpf_make(tree, (dpf_py){.kind = DPF_PY_OBJECT});
  dpf_name_by_type(tree, settings, "Model", dpf_type_of(given, "standard"));
  dpf_put_all(tree, settings, given);
  return tree->view->file->status == DPF_OK && dpf_check_class(tree->view, settings, expected);
}

int64_t dpf_count_of(const dpf_py *list) { return list ? dpf_member_count(list) : 0; }

void dpf_construct_mask(dpf_tree *tree, dpf_py *module, const char *key, const dpf_py *types) {
  if (types->kind != DPF_PY_LIST && types->kind != DPF_PY_NONE)
    (void)DPF_CORRUPT(tree->view->file, "its excluded types are not a list");
  dpf_put(tree, dpf_name_child(tree, module, key, "ExcludeMask"), "type_mask", types);
}

void dpf_construct_types(dpf_tree *tree, dpf_py *atomic, const dpf_py *settings) {
  dpf_pass_on(tree, atomic, settings, "type_map");
  dpf_construct_mask(tree, atomic, "atom_excl", dpf_setting(settings, "atom_exclude_types"));
  dpf_construct_mask(tree, atomic, "pair_excl", dpf_setting(settings, "pair_exclude_types"));
}

/* ---- Nets ---- */

typedef struct {
  const dpf_py *activation;
  bool resnet, resnet_dt, needs_bias;
} layer_options;

static const layer_options projection = {&linear, .needs_bias = true};

static void construct_layer(dpf_tree *tree, dpf_py *layer, layer_options options) {
  if (!layer) return;
  const dpf_tensor matrix = tree->view->measure(dpf_setting(layer, "matrix"));
  const bool has_idt =
      options.resnet_dt && (matrix.columns == matrix.rows || matrix.columns == 2 * matrix.rows);
  if (has_idt != dpf_is_set(dpf_setting(layer, "idt")) ||
      (options.needs_bias && !dpf_is_set(dpf_setting(layer, "bias"))))
    (void)DPF_CORRUPT(tree->view->file, "a layer's weights do not match its settings");
  dpf_put(tree, dpf_name_child(tree, layer, "activate", "ActivationFn"), "activation",
          options.activation);
  dpf_put(tree, layer, "resnet", options.resnet ? &dpf_yes : &dpf_no);
}

void dpf_construct_linear(dpf_tree *tree, dpf_py *owner, const char *key, bool needs_bias) {
  construct_layer(tree, dpf_name_child(tree, owner, key, "MLPLayer"),
                  (layer_options){&linear, .needs_bias = needs_bias});
}

void dpf_construct_nets(dpf_tree *tree, dpf_py *owner, const char *key, const dpf_py *settings,
                        bool is_fitting) {
  enum { DEFAULT_DEPTH = 3 };
  const dpf_py *widths = dpf_setting(settings, "neuron");
  const int64_t depth = widths == &dpf_absent ? DEFAULT_DEPTH : dpf_count_of(widths);
  const layer_options hidden = {dpf_setting(settings, "activation_function"), true,
                                dpf_is_set(dpf_setting(settings, "resnet_dt")), true};
  dpf_py *collection = dpf_name_child(tree, owner, key, "NetworkCollection");
  dpf_py *nets = dpf_name_child(tree, collection, "networks", "ModuleList");
  for (int64_t n = 0, count = dpf_count_of(nets); n < count; n++) {
    dpf_py *net = dpf_name_member(tree, nets, n, is_fitting ? "FN" : "EN");
    dpf_py *layers = dpf_name_child(tree, net, "layers", "ModuleList");
    if (dpf_count_of(layers) != depth + is_fitting) {
      (void)DPF_CORRUPT(tree->view->file, "a net's layers do not match its 'neuron'");
      return;
    }
    for (int64_t l = 0; l < depth + is_fitting; l++)
      construct_layer(tree, dpf_name_member(tree, layers, l, "MLPLayer"),
                      l < depth ? hidden : projection);
  }
}

/* The 3.0 betas gave it a bias with no setting for that. */
void dpf_construct_type_embedding(dpf_tree *tree, dpf_py *owner, const char *key,
                                  const dpf_py *settings) {
  dpf_py *holder = dpf_name_child(tree, owner, key, "TypeEmbedNet");
  if (tree->exportable) dpf_nest(tree, holder, "embedding");
  dpf_py *module = dpf_name_child(tree, holder, "embedding", "TypeEmbedNetConsistent");
  dpf_py *net = dpf_name_child(tree, module, "embedding_net", "EN");
  dpf_py *layers = dpf_name_child(tree, net, "layers", "ModuleList");
  construct_layer(
      tree, dpf_name_member(tree, layers, 0, "MLPLayer"),
      (layer_options){&linear, true, false, dpf_is_set(dpf_setting(settings, "use_tebd_bias"))});
  dpf_pass_on(tree, module, settings, "use_econf_tebd");
  dpf_put(tree, module, "use_econf_tebd", &dpf_no);
}

/* ---- The fitting net ---- */

static const dpf_default_setting fitting_defaults[] = {{"activation_function", DPF_TEXT("tanh")},
                                                       {"resnet_dt", DPF_INTEGER(1)},
                                                       {"numb_fparam", DPF_INTEGER(0)},
                                                       {"numb_aparam", DPF_INTEGER(0)},
                                                       {0}};

static const dpf_default_setting polar_defaults[] = {
    {"fit_diag", DPF_INTEGER(1)}, {"shift_diag", DPF_INTEGER(1)}, {"scale", DPF_REAL(1)}, {0}};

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

void dpf_construct_fitting(dpf_tree *tree, dpf_py *atomic, const dpf_py *given, bool mixed_types) {
  dpf_py *module = dpf_name_child(tree, atomic, "fitting_net", "EnergyFittingNet");
  const char *type = dpf_type_of(given, "ener");
  if (!dpf_is_one_of(type, "ener dipole polar")) {
    dpf_name_by_type(tree, module, "Fitting", type);
    return;
  }
  dpf_py *settings = dpf_with_defaults(tree, given, fitting_defaults);
  if (module && strcmp(type, "dipole") == 0) module->text = "DipoleFittingNet";
  if (module && strcmp(type, "polar") == 0) {
    module->text = "PolarFittingNet";
    dpf_put_defaults(tree, settings, polar_defaults);
  }
  dpf_construct_nets(tree, module, "filter_layers", settings, true);
  dpf_construct_mask(tree, module, "emask", dpf_setting(settings, "exclude_types"));
  dpf_put(tree, module, "mixed_types", mixed_types ? &dpf_yes : &dpf_no);
  dpf_put(tree, module, "default_fparam_tensor", dpf_setting(settings, "default_fparam"));
  dpf_put(tree, module, "remove_vaccum_contribution",
          flag_energies(tree, dpf_setting(settings, "atom_ener")));
  dpf_put_all(tree, module, settings);
}
