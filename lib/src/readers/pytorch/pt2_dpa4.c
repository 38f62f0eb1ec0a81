#include "readers/pytorch/pt2_dpa4.h"

#include <string.h>
#include <strings.h>

#include "readers/pytorch/modules/pytorch.h"

/* Every value from JSON has its own memory, so it can be replaced where it lies. */
static dpf_py *replace(const dpf_py *module, const dpf_py *fresh) {
  if (!fresh) return NULL;
  dpf_py *own = (dpf_py *)module;
  *own = *fresh;
  return own;
}

static void adapt_fitting(dpf_tree *tree, const dpf_py *given) {
  const dpf_view *view = tree->view;
  const dpf_py *collection = dpf_attribute(given, "nets");
  const dpf_py *nets = dpf_attribute(collection, "networks"), *net = dpf_member(nets, 0);
  if (!dpf_check_class(view, given, DPF_CLASS_DPA4_FITTING) ||
      !dpf_check_class(view, collection, DPF_CLASS_NETS))
    return;
  if (dpf_member_count(nets) != 1 || net->kind != DPF_PY_OBJECT) {
    (void)DPF_UNSUPPORTED(view->file, "DPA-4 without one fitting net for all types");
    return;
  }
  net = dpf_grow_arrays(tree, net);
  if (!net || !dpf_check_class(view, net, DPF_CLASS_GATED_NET)) return;
  dpf_py *module = dpf_make(tree, (dpf_py){DPF_PY_OBJECT, .text = DPF_DPA4_CLASS});
  dpf_py *list = dpf_name_child(tree, dpf_name_child(tree, module, "filter_layers", "dict"),
                                "networks", "dict");
  dpf_py *layers = dpf_name_child(tree, list, "0", "dict");
  dpf_put(tree, layers, "output_layer", dpf_attribute(net, "output_layer"));
  if (dpf_is_set(dpf_attribute(net, "hidden_layers")))
    dpf_put(tree, layers, "hidden_layers", dpf_attribute(net, "hidden_layers"));
  for (size_t at = 0; at < given->count; at += 2)
    if (given->items[at + 1]->kind == DPF_PY_ARRAY)
      dpf_put(tree, module, given->items[at]->text, given->items[at + 1]);
  dpf_put(tree, module, "config", dpf_make(tree, *given));
  (void)replace(given, module);
}

/* Returns the descriptor if that is a DPA-4. */
static dpf_py *adapt_learned(dpf_tree *tree, const dpf_py *atomic) {
  const dpf_py *given = dpf_attribute(atomic, "descriptor");
  const dpf_py *fitting = dpf_attribute(atomic, "fitting");
  if (!dpf_is_of_class(tree->view, given, DPF_CLASS_DPA4)) return NULL;
  if (dpf_is_of_class(tree->view, fitting, DPF_CLASS_DPA4_FITTING)) adapt_fitting(tree, fitting);
  dpf_py *descriptor = replace(given, dpf_grow_arrays(tree, given));
  if (descriptor) descriptor->text = DPF_DPA4_CLASS;
  return descriptor;
}

/* An inner_potential is run only in a sum with DPA-4. */
static void adapt_sum(dpf_tree *tree, const dpf_py *sum) {
  const dpf_view *view = tree->view;
  const dpf_py *terms = dpf_attribute(sum, "models");
  const bool swapped = dpf_is_of_class(view, dpf_member(terms, 0), DPF_CLASS_REPULSION);
  const dpf_py *repulsion = dpf_member(terms, !swapped);
  dpf_py *descriptor = adapt_learned(tree, dpf_member(terms, swapped));
  if (!descriptor || dpf_member_count(terms) != 2 ||
      !dpf_is_of_class(view, repulsion, DPF_CLASS_REPULSION) ||
      strcmp(dpf_attribute(sum, "weights")->text, "sum") != 0) {
    (void)DPF_UNSUPPORTED(view->file, DPF_OTHER_BRIDGE);
    return;
  }
  const dpf_py *config = dpf_attribute(descriptor, "config");
  if (strcasecmp(dpf_attribute(repulsion, "mode")->text, "zbl") != 0)
    (void)DPF_UNSUPPORTED(view->file, "a bridging_method other than ZBL");
  if (dpf_attribute(repulsion, "rcut")->number != dpf_attribute(config, "rcut")->number)
    (void)DPF_UNSUPPORTED(view->file, "a ZBL term with an rcut of its own");
  dpf_py *bridge = dpf_name_child(tree, descriptor, "bridge", "dict");
  dpf_put(tree, bridge, "r_inner", dpf_attribute(config, "inner_clamp_r_inner"));
  dpf_put(tree, bridge, "r_outer", dpf_attribute(config, "inner_clamp_r_outer"));
}

const dpf_py *dpf_adapt_dpa4(dpf_tree *tree, const dpf_py *model) {
  const dpf_view *view = tree->view;
  /* `dp convert-backend` keeps the outer class of a `dp --pt` checkpoint. */
  if (dpf_is_of_class(view, model, DPF_CLASS_SEZM_MODEL) &&
      dpf_check_class(view, model, DPF_CLASS_SEZM_MODEL))
    model = dpf_attribute(model, "atomic_model");
  if (dpf_is_linear(view, model)) return model;
  if (dpf_is_of_class(view, model, DPF_CLASS_SUM)) adapt_sum(tree, model);
  else (void)adapt_learned(tree, model);
  return view->file->status == DPF_OK ? model : NULL;
}
