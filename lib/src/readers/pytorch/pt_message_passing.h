/* Makes a checkpoint's DPA-2 or DPA-3 look like a .pth's. */
#ifndef DPF_READERS_PYTORCH_PT_MESSAGE_PASSING_H
#define DPF_READERS_PYTORCH_PT_MESSAGE_PASSING_H

#include "readers/pytorch/container/state_dict.h"

void dpf_construct_dpa2(dpf_tree *tree, dpf_py *module, const dpf_py *given);
void dpf_construct_dpa3(dpf_tree *tree, dpf_py *module, const dpf_py *given);

#endif
