/* Places a sequence's arrays in one workspace. Those that never live at once share memory. */
#ifndef DPF_GRAPH_PLANNER_H
#define DPF_GRAPH_PLANNER_H

#include "graph/program.h"

DPF_BEGIN_C

/* All zeros is empty. */
typedef struct {
  const dpf_sequence *sequence;
  size_t *offsets; /* by array; bytes */
  size_t bytes;
  dpf_pool memory;
} dpf_layout;

/* For at most `capacities` rows of each kind. Takes the sequence that stores if that needs no more
 * than `budget` bytes, and otherwise the one that recomputes. */
dpf_status dpf_plan_layout(const dpf_program *program, const int capacities[DPF_ROW_KINDS],
                           size_t real_size, size_t budget, dpf_layout *layout, dpf_error *error);
void dpf_layout_free(dpf_layout *layout);

DPF_END_C

#endif
