/* Finds a call's edges and angles on the host. */
#ifndef DPF_HOST_EDGES_H
#define DPF_HOST_EDGES_H

#include "graph/edges.h"
#include "host/neighbors.h"

/* All zeros is empty. */
typedef struct {
  int counts[DPF_ROW_KINDS], capacities[DPF_ROW_KINDS];
  int most_edges; /* of a center */
  dpf_edges sets[DPF_MAX_EDGE_SETS];
  dpf_buffer maps;
  dpf_buffer neighbors, center_rows; /* by owned atom */
} dpf_host_edges;

/* Notes overflows of sel, and close pairs, in the result. */
dpf_status dpf_find_edges(dpf_host_edges *edges, const dpf_model *model, const dpf_program *program,
                          const dpf_host_frame *host_frame, const dpf_frame *frame,
                          int thread_count, dpf_result *result, dpf_error *error);
/* The first row of a kind that belongs to an atom or, past the last atom, their count. */
int dpf_first_row(const dpf_host_edges *edges, int rows, int atom);
void dpf_host_edges_free(dpf_host_edges *edges);

#endif
