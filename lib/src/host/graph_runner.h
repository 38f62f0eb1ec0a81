/* Runs a message-passing model's program on the host, with a back end's kernels. */
#ifndef DPF_HOST_GRAPH_RUNNER_H
#define DPF_HOST_GRAPH_RUNNER_H

#include "graph/bound_op.h"
#include "host/edges.h"

/* Of one precision. An item's result must not depend on which others are run with it. */
typedef struct {
  size_t real_size;
  bool fuses; /* as in dpf_program_options */
  /* It lies in the pool, or is the constant's own values. NULL if memory has run out. */
  const void *(*prepare)(const dpf_constant *constant, dpf_pool *pool);
  size_t (*scratch_size)(int widest_array, int most_edges); /* reals, for each thread */
  /* Any op but an exchange. */
  void (*run)(const dpf_bound_op *op, int begin, int end, void *scratch);
  /* Adds some edges' terms of a product by source to its output, one after another. Kernels that
   * have this are run in stages (stages.h); the others, one whole op at a time on one thread. */
  void (*scatter)(const dpf_bound_op *op, int begin, int end, void *scratch);
} dpf_op_kernels;

/* Set the first four members, and zero the rest. */
typedef struct {
  const dpf_setup *setup;
  int thread_count;
  const dpf_op_kernels *in_double, *in_mixed;

  struct dpf_prepared_program *programs; /* [model][in double, in mixed] */
  dpf_host_edges edges;
  dpf_pool memory; /* holds the workspace */
  char *workspace;
  size_t workspace_bytes;
  dpf_buffer ghost_gradients;
} dpf_graph_runner;

dpf_status dpf_run_graph(dpf_graph_runner *runner, int model, const dpf_host_frame *host_frame,
                         const dpf_frame *frame, dpf_result *result, dpf_error *error);
void dpf_graph_runner_free(dpf_graph_runner *runner);

#endif
