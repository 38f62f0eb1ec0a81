/* Does for a checkpoint's tree what DeePMD-kit's constructors do with a model's settings: gives
 * each module its class, and the attributes that it has in a .pth.
 *
 * Every setting becomes an attribute, so dpf_check_class refuses those that it does not know. */
#ifndef DPF_READERS_PYTORCH_PT_MODULES_H
#define DPF_READERS_PYTORCH_PT_MODULES_H

#include "readers/pytorch/container/state_dict.h"

/* `settings` are one head's. */
bool dpf_construct_model(dpf_tree *tree, dpf_py *root, const dpf_py *settings);

#endif
