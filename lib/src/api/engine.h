/* What the engine's other files may know of it. */
#ifndef DPF_API_ENGINE_H
#define DPF_API_ENGINE_H

#include "backend/backend.h"

const dpf_setup *dpf_engine_setup(const dpf_engine *engine);

#endif
