/* Runs a stage, one chunk of centers or sources at a time on each thread. */
#ifndef DPF_HOST_CHUNKS_H
#define DPF_HOST_CHUNKS_H

#include "host/graph_runner.h"
#include "host/stage_layout.h"

typedef struct {
  const dpf_op_kernels *kernels;
  const dpf_binding *binding;
  const dpf_stage_layout *planned;
  const dpf_host_edges *edges;
  int thread_count;
  char *thread_memory; /* [thread][thread_bytes]: a chunk's arrays, and then the kernels' scratch */
  size_t thread_bytes;
} dpf_chunk_runner;

/* The most rows of each kind that a chunk has. */
void dpf_count_chunk_rows(const dpf_host_edges *edges, int64_t counts[DPF_ROW_KINDS]);
/* Any stage but an exchange. */
void dpf_run_stage(const dpf_chunk_runner *runner, const dpf_stage *stage);

#endif
