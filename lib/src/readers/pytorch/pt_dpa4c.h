/* Gives a checkpoint's DPA4C its classes and settings. */
#ifndef DPF_READERS_PYTORCH_PT_DPA4C_H
#define DPF_READERS_PYTORCH_PT_DPA4C_H

#include "readers/pytorch/pt_settings.h"

void dpf_construct_dpa4c(dpf_tree *tree, dpf_py *module, const dpf_py *settings);

#endif
