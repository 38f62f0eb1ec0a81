/* What the engine asks of a back end. The engine has checked every argument. */
#ifndef DPF_BACKEND_BACKEND_H
#define DPF_BACKEND_BACKEND_H

#include "base/error.h"
#include "formulas/joined.h"
#include "model/active_types.h"
#include "model/model.h"

DPF_BEGIN_C

/* Lives as long as the back end. */
typedef struct {
  int model_count; /* 0 where the engine only tries the device */
  const dpf_model **models;
  dpf_precision *precisions; /* [model_count]; never DPF_PRECISION_MODEL */
  dpf_active_types active_types;
  double rcut; /* the largest of the models' */
  int gpu_slot;
  void *stream;
  dpf_stage_times *stage_times;
  size_t storing_limit;     /* as in dpf_engine_options */
  int thread_count;         /* these two are of the CPU back end */
  const char *instructions; /* the name of an instruction set that the processor has */
  dpf_joined joined;        /* of the present call, which then has no list */
} dpf_setup;

typedef struct dpf_backend dpf_backend;

/* The first member of each back end's own state. */
struct dpf_backend {
  /* The engine has zeroed the result's outputs, other than its arrays. */
  dpf_status (*evaluate)(dpf_backend *self, int model, const dpf_frame *frame, dpf_result *result,
                         dpf_error *error);
  void (*unlock_arrays)(dpf_backend *self); /* may be NULL */
  void (*destroy)(dpf_backend *self);
  char hardware[128];
  int gpu, gpu_count, fp32_to_fp64_ratio;
  uint64_t gpu_uuid[2];
};

dpf_status dpf_reference_create(const dpf_setup *setup, dpf_backend **backend, dpf_error *error);
dpf_status dpf_cpu_create(const dpf_setup *setup, dpf_backend **backend, dpf_error *error);
dpf_status dpf_gpu_create(const dpf_setup *setup, dpf_backend **backend, dpf_error *error);

/* NULL if this machine has a GPU, usable or not. Otherwise the reason that there is none. */
const char *dpf_gpu_absence(void);

/* The first member of each formatter's own state. Options and arguments have been checked. */
struct dpf_formatter {
  dpf_status (*format)(dpf_formatter *self, const dpf_atoms *atoms, const dpf_formatted *out,
                       dpf_error *error);
  void (*destroy)(dpf_formatter *self);
};

dpf_status dpf_gpu_formatter_create(const dpf_formatter_options *options, dpf_formatter **formatter,
                                    dpf_error *error);

DPF_END_C

#endif
