/* Makes a checkpoint's flat table of tensors into the tree of modules that a .pth has, and lets
 * the caller give those modules their classes and settings. All lives as long as the pickle.
 *
 * After a failure these return NULL, and they take NULL for a module. So the caller need only look
 * at the file's status in the end. */
#ifndef DPF_READERS_PYTORCH_CONTAINER_STATE_DICT_H
#define DPF_READERS_PYTORCH_CONTAINER_STATE_DICT_H

#include "readers/pytorch/container/module_view.h"

typedef struct {
  const dpf_view *view;
  dpf_pickle *pickle;
  bool exportable; /* from `dp --pt-expt`, whose names the tree trades for those of `dp --pt` */
} dpf_tree;

/* The tensors whose keys start with "model.", the head, and a dot. Sets `exportable`. */
dpf_py *dpf_grow_tree(dpf_tree *self, const dpf_py *state_dict, const char *head);
/* A copy of an object from JSON whose arrays have such keys, less that start. */
dpf_py *dpf_grow_arrays(dpf_tree *self, const dpf_py *module);

/* A new value; its text must outlast the tree. */
dpf_py *dpf_make(dpf_tree *self, dpf_py value);
/* Gives a class to the module at `key`, which is made if it has no tensors. */
dpf_py *dpf_name_child(dpf_tree *self, dpf_py *parent, const char *key, const char *class_name);
/* The same for a list's member, which must be there. */
dpf_py *dpf_name_member(dpf_tree *self, dpf_py *list, int64_t index, const char *class_name);
/* Moves all that a module has into a new child. */
void dpf_nest(dpf_tree *self, dpf_py *module, const char *key);

/* Each leaves alone an attribute that the module has already, unless that is None. */
void dpf_put(dpf_tree *self, dpf_py *module, const char *key, const dpf_py *value);
void dpf_put_all(dpf_tree *self, dpf_py *module, const dpf_py *settings);

#endif
