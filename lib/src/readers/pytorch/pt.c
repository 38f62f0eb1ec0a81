/* The .pt reader: a training checkpoint, with one or several heads' settings and tensors in a
 * pickle. It presents one head as the .pth that freezing would make of it. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "readers/pytorch/container/storages.h"
#include "readers/pytorch/modules/pytorch.h"
#include "readers/pytorch/pt_modules.h"

#define DEFAULT_HEAD "Default"

/* `heads` is a dict of settings. Returns the place of the first head that has this name or alias,
 * or the count of its items. */
static size_t find_head(const dpf_py *heads, const char *wanted,
                        int (*compare)(const char *, const char *)) {
  for (size_t at = 0; at < heads->count; at += 2) {
    const dpf_py *aliases = dpf_attribute(heads->items[at + 1], "model_branch_alias");
    if (compare(heads->items[at]->text, wanted) == 0) return at;
    for (size_t a = 0; a < aliases->count && a < DPF_MAX_ATTRIBUTES; a++)
      if (compare(aliases->items[a]->text, wanted) == 0) return at;
  }
  return heads->count;
}

/* Lists as many heads as the message has room for, after the file's name. */
static bool refuse_head(dpf_reading *file, const dpf_py *heads, const char *wanted,
                        const char *file_name) {
  enum { REST_LENGTH = 56 };
  char text[sizeof file->error->message];
  int length = wanted ? snprintf(text, sizeof text, "it has no head '%.40s'; its heads are", wanted)
                      : snprintf(text, sizeof text, "choose one of its heads:");
  size_t at = 0;
  for (; at < heads->count; at += 2) {
    const char *name = heads->items[at]->text;
    if (strlen(file_name) + length + strlen(name) + REST_LENGTH >= sizeof text) break;
    length += snprintf(text + length, sizeof text - length, " %s", name);
  }
  if (at < heads->count)
    (void)snprintf(text + length, sizeof text - length, " and %zu more, which `dp show` lists",
                   (heads->count - at) / 2);
  return DPF_REFUSE(file, DPF_ERROR_ARGUMENT, "%s", text);
}

typedef struct {
  const char *name;
  const dpf_py *settings;
} head;

/* As DeePMD-kit's --head does, this is ignored where there is only one task. */
static bool choose_head(dpf_reading *file, const dpf_py *settings, const char *wanted,
                        const char *file_name, head *chosen) {
  const dpf_py *heads = dpf_attribute(settings, "model_dict");
  *chosen = (head){DEFAULT_HEAD, settings};
  if (heads == &dpf_absent) return true;
  if (heads->kind != DPF_PY_DICT || heads->count == 0) return DPF_CORRUPT(file, "it has no heads");
  size_t at = find_head(heads, wanted ? wanted : DEFAULT_HEAD, strcmp);
  if (at == heads->count && wanted) at = find_head(heads, wanted, strcasecmp);
  if (at == heads->count) return refuse_head(file, heads, wanted, file_name);
  *chosen = (head){heads->items[at]->text, heads->items[at + 1]};
  return true;
}

static bool suits_a_graph(const dpf_view *view, const dpf_py *descriptor) {
  return dpf_is_set(dpf_field(view, descriptor, "se_atten")) ||
         (dpf_is_set(dpf_field(view, descriptor, "repinit.set_davg_zero")) &&
          dpf_is_set(dpf_field(view, descriptor, "repformers.set_davg_zero")) &&
          !dpf_is_set(dpf_field(view, descriptor, "use_three_body")));
}

/* `dp --pt-expt` trains and freezes such an energy model on a graph, unless a tensor says
 * otherwise. */
static bool allow_graph(dpf_pytorch *self, const dpf_py *atomic) {
  const dpf_view *view = &self->view;
  const dpf_py *descriptor = dpf_field(view, atomic, "descriptor");
  self->on_graph &= suits_a_graph(view, descriptor) &&
                    !dpf_is_tensor_fitting(view, dpf_field(view, atomic, DPF_FITTING_PATH));
  if (!dpf_is_set(dpf_field(view, descriptor, "graph_lower_disabled"))) return true;
  const double *disabled = dpf_get_array(view, descriptor, "graph_lower_disabled", 1);
  self->on_graph &= disabled && *disabled == 0;
  return disabled != NULL;
}

/* All the members of a linear_ener must allow it. */
static bool choose_graph(dpf_pytorch *self, const dpf_py *atomic) {
  self->on_graph = self->exportable;
  if (!dpf_is_linear(&self->view, atomic)) return allow_graph(self, atomic);
  const dpf_py *members = dpf_attribute(atomic, "models");
  for (int64_t m = 0, count = dpf_member_count(members); m < count; m++)
    if (!allow_graph(self, dpf_member(members, m))) return false;
  return true;
}

static bool read_checkpoint(dpf_pytorch *self, dpf_pickle *pickle, const char *wanted) {
  const dpf_view *view = &self->view;
  const dpf_py *state_dict = dpf_field(view, pickle->root, "model");
  if (state_dict == &dpf_absent) state_dict = pickle->root;
  const dpf_py *settings = dpf_field(view, state_dict, "_extra_state.model_params");
  if (settings->kind != DPF_PY_DICT)
    return DPF_REFUSE(view->file, DPF_ERROR_FILE,
                      "this is a PyTorch file, but not a checkpoint of DeePMD-kit's: it has no "
                      "_extra_state.model_params");
  head chosen;
  if (!choose_head(view->file, settings, wanted, self->model->name, &chosen)) return false;
  if (chosen.settings != settings) {
    self->model->head = dpf_copy_text(view->file, chosen.name, strlen(chosen.name));
    if (!self->model->head) return false;
  }
  dpf_tree tree = {.view = view, .pickle = pickle};
  dpf_py *root = dpf_grow_tree(&tree, state_dict, chosen.name);
  if (!root || !dpf_construct_model(&tree, root, chosen.settings)) return false;
  self->exportable = tree.exportable;
  const dpf_py *atomic = dpf_field(view, root, "atomic_model");
  return dpf_check_class(view, root, DPF_CLASS_ENERGY_MODEL) && choose_graph(self, atomic) &&
         dpf_build_pytorch_model(self, atomic);
}

void dpf_read_pt(dpf_archive *archive, const char *wanted_head, dpf_reading *file,
                 dpf_model *model) {
  dpf_pytorch pytorch = {.view = dpf_storage_view(archive, file), .model = model};
  dpf_pickle pickle = {0};
  if (dpf_parse_saved(archive, &pickle, file))
    (void)read_checkpoint(&pytorch, &pickle, wanted_head);
  dpf_pickle_free(&pickle);
}
