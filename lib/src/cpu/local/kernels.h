/* What the CPU back end asks of kernels.c, which is compiled for each instruction set and
 * precision. An atom's result does not depend on the batch that it is in, to the last bit. */
#ifndef DPF_CPU_LOCAL_KERNELS_H
#define DPF_CPU_LOCAL_KERNELS_H

#include "base/pool.h"
#include "host/neighbors.h"
#include "tables/tables.h"

/* A model's tables and nets, laid out for the kernels. Threads share it. */
typedef struct dpf_plan dpf_plan;
/* One thread's arrays for one plan. */
typedef struct dpf_workspace dpf_workspace;

/* Centers of one active type. */
typedef struct {
  const dpf_host_frame *host_frame;
  const dpf_frame *frame;
  int active_type, count;
  const int *centers;
  bool want_virial;
} dpf_batch;

typedef struct {
  int count;
  int *centers;
} dpf_centers;

typedef struct {
  int lanes; /* a batch costs as much as the next multiple of this */
  /* A plan or a workspace lies in the pool, and is NULL if memory has run out. */
  dpf_plan *(*plan)(const dpf_model *model, const dpf_active_types *active_types,
                    const dpf_tables *tables, dpf_pool *pool);
  int (*batch_capacity)(const dpf_plan *plan); /* a multiple of `lanes` */
  /* It goes on taking from the pool, so each thread needs its own. */
  dpf_workspace *(*workspace)(const dpf_plan *plan, dpf_pool *pool);
  /* Leaves the batch's energies and pair forces in the workspace. `neighbors` is scratch. */
  dpf_status (*evaluate)(dpf_workspace *work, const dpf_batch *batch, dpf_neighbors *neighbors,
                         dpf_error *error);
  /* Adds them to the result, center by center. A center that is beyond this precision
   * (fp64_fallback.h) is appended to `fallbacks` instead. */
  dpf_status (*tally)(const dpf_workspace *work, const dpf_batch *batch, dpf_result *result,
                      dpf_centers *fallbacks, dpf_error *error);
} dpf_kernels;

#endif
