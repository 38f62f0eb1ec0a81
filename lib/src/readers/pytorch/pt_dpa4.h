/* Constructs a checkpoint's DPA-4, with any bridge to ZBL. */
#ifndef DPF_READERS_PYTORCH_PT_DPA4_H
#define DPF_READERS_PYTORCH_PT_DPA4_H

#include "readers/pytorch/pt_settings.h"

/* Both take a model's settings. */
bool dpf_is_dpa4(const dpf_tree *tree, const dpf_py *settings);
bool dpf_is_bridged(const dpf_py *settings);

bool dpf_construct_dpa4(dpf_tree *tree, dpf_py *root, const dpf_py *settings);

#endif
