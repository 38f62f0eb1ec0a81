#include "readers/pytorch/pt_dpa4.h"

#include <string.h>
#include <strings.h>

#define DPA4_TYPES "dpa4 DPA4 sezm SeZM"

/* An input asks for ZBL by a bridging_method, or by a linear_ener with an inner_potential. */
typedef struct {
  const dpf_py *learned; /* the settings that hold the descriptor */
  int index;             /* of that term */
  const dpf_py *method, *r_inner, *r_outer;
} terms;

/* Its place among the models of a linear_ener, or -1. */
static int find_inner_potential(const dpf_py *settings) {
  const dpf_py *models = dpf_setting(settings, "models");
  for (int m = 0; m < 2 && dpf_count_of(models) == 2; m++)
    if (strcmp(dpf_type_of(dpf_member(models, m), ""), "inner_potential") == 0) return m;
  return -1;
}

bool dpf_is_dpa4(const dpf_tree *tree, const dpf_py *settings) {
  const char *descriptor = dpf_type_of(dpf_setting(settings, "descriptor"), "");
  return dpf_is_one_of(dpf_type_of(settings, ""), DPA4_TYPES) ||
         find_inner_potential(settings) >= 0 ||
         ((tree->exportable || dpf_is_bridged(settings)) && dpf_is_one_of(descriptor, DPA4_TYPES));
}

bool dpf_is_bridged(const dpf_py *settings) {
  const dpf_py *method = dpf_setting(settings, "bridging_method");
  return dpf_is_set(method) && strcasecmp(method->text, "none") != 0;
}

static bool read_terms(dpf_tree *tree, const dpf_py *settings, terms *found) {
  static const dpf_py zbl = DPF_TEXT("zbl");
  const int place = find_inner_potential(settings);
  if (place < 0) {
    *found = (terms){
        settings, 0, dpf_is_bridged(settings) ? dpf_setting(settings, "bridging_method") : NULL,
        dpf_setting(settings, "bridging_r_inner"), dpf_setting(settings, "bridging_r_outer")};
    return true;
  }
  const dpf_py *models = dpf_setting(settings, "models"), *inner = dpf_member(models, place);
  const dpf_py *mode = dpf_setting(inner, "mode");
  *found = (terms){dpf_member(models, !place), !place, dpf_is_set(mode) ? mode : &zbl,
                   dpf_setting(inner, "r_inner"), dpf_setting(inner, "r_outer")};
  return dpf_check_model_settings(tree, settings, DPF_CLASS_SUM_SETTINGS) &&
         dpf_check_model_settings(tree, inner, DPF_CLASS_REPULSION_SETTINGS) &&
         (strcmp(dpf_setting(settings, "weights")->text, "sum") == 0 ||
          DPF_UNSUPPORTED(tree->view->file, DPF_OTHER_BRIDGE));
}

static void construct_learned(dpf_tree *tree, dpf_py *atomic, const terms *given) {
  static const dpf_default_setting radii[] = {
      {"r_inner", DPF_REAL(0.5)}, {"r_outer", DPF_REAL(0.8)}, {0}};
  dpf_py *descriptor = dpf_name_child(tree, atomic, "descriptor", DPF_DPA4_CLASS);
  dpf_put(tree, descriptor, "config", dpf_setting(given->learned, "descriptor"));
  const dpf_py *fitting = dpf_setting(given->learned, "fitting_net");
  const bool is_standard = strcmp(dpf_type_of(given->learned, "standard"), "standard") == 0;
  if (is_standard && !given->method && strcmp(dpf_type_of(fitting, "ener"), "ener") == 0)
    dpf_construct_fitting(tree, atomic, fitting, true);
  else
    dpf_put(tree, dpf_name_child(tree, atomic, "fitting_net", DPF_DPA4_CLASS), "config", fitting);
  if (!given->method) return;
  dpf_py *bridge = dpf_name_child(tree, descriptor, "bridge", "dict");
  dpf_put(tree, bridge, "r_inner", given->r_inner);
  dpf_put(tree, bridge, "r_outer", given->r_outer);
  dpf_put_defaults(tree, bridge, radii);
}

/* Its atomic numbers only repeat the type map. */
static void check_potential(dpf_tree *tree, dpf_py *owner, const char *key) {
  const dpf_py *potential = dpf_name_child(tree, owner, key, "InnerPotential");
  if (potential) (void)dpf_check_class(tree->view, potential, DPF_CLASS_ATOMIC_NUMBERS);
}

/* `dp --pt-expt` makes a module of each term. */
static void construct_sum(dpf_tree *tree, dpf_py *atomic, const dpf_py *settings,
                          const terms *given) {
  dpf_py *models = dpf_name_child(tree, atomic, "models", "ModuleList");
  dpf_py *learned = dpf_name_member(tree, models, given->index, "DPAtomicModel");
  dpf_py *repulsion = dpf_name_member(tree, models, !given->index, "InnerPotentialAtomicModel");
  if (dpf_count_of(models) != 2) (void)DPF_CORRUPT(tree->view->file, "a ZBL model needs two terms");
  construct_learned(tree, learned, given);
  dpf_construct_types(tree, learned, given->learned);
  dpf_pass_on(tree, learned, settings, "type_map");
  dpf_pass_on(tree, repulsion, settings, "type_map");
  check_potential(tree, repulsion, "potential");
}

bool dpf_construct_dpa4(dpf_tree *tree, dpf_py *root, const dpf_py *settings) {
  dpf_reading *file = tree->view->file;
  terms given;
  if (!read_terms(tree, settings, &given) ||
      !dpf_check_model_settings(tree, given.learned, DPF_CLASS_MODEL_SETTINGS))
    return false;
  if (given.method && strcasecmp(given.method->text, "zbl") != 0)
    return DPF_UNSUPPORTED(file, "a bridging_method other than ZBL");
  if (dpf_setting(given.learned, "use_srtab") != &dpf_absent)
    return DPF_UNSUPPORTED(file, "use_srtab with DPA-4");
  const bool is_sum = given.method && tree->exportable;
  dpf_py *atomic = dpf_name_child(tree, root, "atomic_model",
                                  is_sum ? "LinearEnergyAtomicModel" : "DPEnergyAtomicModel");
  if (is_sum) construct_sum(tree, atomic, settings, &given);
  else construct_learned(tree, atomic, &given);
  if (given.method && !is_sum) check_potential(tree, root, "inter_potential");
  dpf_construct_types(tree, atomic, settings);
  return file->status == DPF_OK;
}
