/* Gives a .pt2's DPA-4 the modules that a checkpoint's has. Its JSON has their tensors in one flat
 * table. */
#ifndef DPF_READERS_PYTORCH_PT2_DPA4_H
#define DPF_READERS_PYTORCH_PT2_DPA4_H

#include "readers/pytorch/container/state_dict.h"

/* Returns the module that gives each atom's energy, or NULL after a failure. A model that is no
 * DPA-4 stays as it is. */
const dpf_py *dpf_adapt_dpa4(dpf_tree *tree, const dpf_py *model);

#endif
