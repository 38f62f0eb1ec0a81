/* Places a sequence's arrays in one workspace. Those that never live at once share memory. */
#ifndef DPF_GRAPH_PLANNER_H
#define DPF_GRAPH_PLANNER_H

#include "graph/program.h"

DPF_BEGIN_C

typedef struct {
  size_t begin, end; /* bytes */
} dpf_extent;

/* All zeros is empty. */
typedef struct {
  const dpf_sequence *sequence;
  dpf_extent *extents; /* by array */
  size_t bytes, real_size;
  /* If not 0, each run of ops on owned atoms takes this many at a time. The arrays that live within
   * a run then have room only for those. */
  int chunk_atoms;
  bool *in_chunk; /* by array */
  dpf_pool memory;
} dpf_layout;

typedef struct {
  const int *capacities; /* [DPF_ROW_KINDS] */
  size_t real_size;
  size_t storing_limit; /* bytes; past it, the sequence that recomputes is taken */
  int overlap;          /* memory is not used again for this many ops, which may run side by side */
  int chunk_atoms;      /* for a program that recomputes atoms */
} dpf_layout_options;

dpf_status dpf_plan_layout(const dpf_program *program, dpf_layout_options options,
                           dpf_layout *layout, dpf_error *error);
/* The end of the run of ops on owned atoms that this one starts, or else the next op. */
int dpf_end_of_run(const dpf_sequence *sequence, int op);
void dpf_layout_free(dpf_layout *layout);

DPF_END_C

#endif
