/* What a .pth and a .pt file share: a pickle, and each tensor's numbers in an entry of their own,
 * which is read only if the tensor is. */
#ifndef DPF_READERS_PYTORCH_CONTAINER_STORAGES_H
#define DPF_READERS_PYTORCH_CONTAINER_STORAGES_H

#include "readers/pytorch/container/archive.h"
#include "readers/pytorch/container/module_view.h"

/* Fills a zeroed pickle. Free that even if this fails. */
bool dpf_parse_saved(dpf_archive *archive, dpf_pickle *pickle, dpf_reading *file);
dpf_view dpf_storage_view(dpf_archive *archive, dpf_reading *file);

#endif
