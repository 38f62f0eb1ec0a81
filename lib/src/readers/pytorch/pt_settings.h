/* Gives a checkpoint's modules the attributes that their constructors would, from its settings. As
 * in state_dict.h, these take NULL for a module, and leave any failure in the file's status. */
#ifndef DPF_READERS_PYTORCH_PT_SETTINGS_H
#define DPF_READERS_PYTORCH_PT_SETTINGS_H

#include "readers/pytorch/container/state_dict.h"
#include "readers/pytorch/modules/pytorch.h"

#define DPF_INTEGER(value) \
  { DPF_PY_INTEGER, value, value, .text = "" }
#define DPF_REAL(value) \
  { DPF_PY_FLOAT, .number = (value), .text = "" }
#define DPF_TEXT(value) \
  { DPF_PY_TEXT, .text = (value) }

extern const dpf_py dpf_no, dpf_yes;

/* These are the constructors' defaults, which DeePMD-kit too takes when it loads a checkpoint. A
 * training input's differ, but are written out before it is saved. A list of them ends in {0}. */
typedef struct {
  const char *key;
  dpf_py value;
} dpf_default_setting;

const dpf_py *dpf_setting(const dpf_py *settings, const char *key);
const char *dpf_type_of(const dpf_py *settings, const char *otherwise);
/* For a type that has no constructor here: a class that will be refused by this name. */
void dpf_name_by_type(dpf_tree *tree, dpf_py *module, const char *family, const char *type);
/* Checks the settings of a model as the attributes of a class. */
bool dpf_check_model_settings(dpf_tree *tree, const dpf_py *given, dpf_class expected);
int64_t dpf_count_of(const dpf_py *list);
void dpf_put_defaults(dpf_tree *tree, dpf_py *module, const dpf_default_setting *defaults);
dpf_py *dpf_with_defaults(dpf_tree *tree, const dpf_py *given, const dpf_default_setting *defaults);
void dpf_pass_on(dpf_tree *tree, dpf_py *module, const dpf_py *settings, const char *key);

/* The readers take a list of excluded types in the place of a mask. */
void dpf_construct_mask(dpf_tree *tree, dpf_py *module, const char *key, const dpf_py *types);
/* An atomic model's type map and exclusions. */
void dpf_construct_types(dpf_tree *tree, dpf_py *atomic, const dpf_py *settings);
void dpf_construct_fitting(dpf_tree *tree, dpf_py *atomic, const dpf_py *given, bool mixed_types);
void dpf_construct_linear(dpf_tree *tree, dpf_py *owner, const char *key, bool needs_bias);
/* A fitting net ends in one more layer than `neuron` has. */
void dpf_construct_nets(dpf_tree *tree, dpf_py *owner, const char *key, const dpf_py *settings,
                        bool is_fitting);
void dpf_construct_type_embedding(dpf_tree *tree, dpf_py *owner, const char *key,
                                  const dpf_py *settings);

#endif
